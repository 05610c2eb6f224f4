"""From Kafka's records to scanned objects of plain JSON, free of framing and envelopes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamred.formats.messages import envelopes, scanner
from streamred.formats.messages.paths import by_path
from streamred.formats.messages.pieces import Piece, split
from streamred.formats.messages.registry import avro_scanner
from streamred.formats.messages.registry.framing import (
    HEADER_BYTES,
    UNFRAMED,
    is_framed,
    readers_of,
    schema_ids,
    unframe,
)
from streamred.formats.messages.registry.schemas import Reader, schemas_of
from streamred.formats.messages.scanner.layout import (
    DEPTH,
    LAST_FIELD,
    NOWHERE,
    POSITION,
    RECORD,
    TOO_MANY,
)
from streamred.formats.messages.values import is_utf8, load_json
from streamred.formats.validation import Fault, Texts
from streamred.jit.blobs import Blobs
from streamred.model.arrays import Bools, Ints
from streamred.model.decoded import Rejection
from streamred.model.labels import id_text
from streamred.model.schema import (
    KEY,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    MAX_OBJECTS_PER_MESSAGE,
    MAX_PARSED_BYTES,
)
from streamred.model.settings.inputs import RegistryConfig

Values = Sequence[bytes | None]
Timestamps = Sequence[int] | Ints
Readers = Mapping[int, Reader]

PIECE_BYTES = 1 << 20  # scanned at a time, so that it stays in the cache
_BRACE, _BRACKET = b"{["
_BOM = b"\xef\xbb\xbf"
_LINE_PROTOCOL = re.compile(rb"[\w.-]{1,200}(?:,\S{1,2000})? [\w.-]{1,200}=")  # Telegraf's default
_LONG_MESSAGE_BYTES = 1000  # a shorter batch of Telegraf's has too few objects to matter
_LONGEST_KEY_BYTES = 100_000  # that is read as JSON; Connect puts a schema into each
_TOMBSTONE: Fault = (
    "tombstone",
    f"a tombstone deletes only with `upsert: true`, and `id: '{KEY}'` or the id among its key's "
    "fields.",
)


@dataclass
class Unpacked:
    """Records on their way. The message of one that is refused is empty."""

    values: Blobs
    messages: Blobs
    refused: dict[int, Fault] = field(default_factory=dict)
    keys: Texts | None = None  # where a field is the key
    schemas: dict[int, int] = field(default_factory=dict)  # as in `Decoded`
    avro: tuple[Ints, Readers] | None = None  # where the frames stay: each one's schema, and those

    def change(self, outcomes: Mapping[int, bytes | Fault]) -> None:
        """Give each of these records another message, or refuse it."""
        faults = {at: new for at, new in outcomes.items() if not isinstance(new, bytes)}
        self.refused |= faults | self.refused
        texts = {at: new if isinstance(new, bytes) else b"" for at, new in outcomes.items()}
        self.messages = self.messages.replaced(texts)

    def turn_to_json(self, ids: Ints, readers: Readers) -> None:
        """`ids` are those of the values' schemas."""
        if len(framed := np.flatnonzero(ids)):
            results = unframe(self.values[framed].items(), readers)
            self.change(dict(zip(framed.tolist(), results, strict=True)))

    def rejections(self) -> list[Rejection]:
        refused = self.refused.items()
        return [Rejection(*fault, at, raw=self.values.item(at)) for at, fault in refused]


class Unpacker:
    """The scanner finds each of `fields` in the slot of its index.

    With `deletes`, a tombstone becomes a deletion of `id`; where that is None, of whatever its key
    holds. With `machine_keys`, a key of JSON with one field stands for that field's value.
    With `flat`, nothing nested is read. `kinds` says what each field is read as, and lets Avro
    be scanned without becoming JSON.
    """

    def __init__(
        self,
        fields: Sequence[str],
        id: str | None = None,
        registry: RegistryConfig | None = None,
        *,
        decision: str = "",
        deletes: bool = False,
        machine_keys: bool = False,
        reads_key: bool = False,
        flat: bool = False,
        kinds: Sequence[int] = (),
    ) -> None:
        self._id, self._flat = id, flat
        self._registry = schemas_of(registry) if registry else None
        self._deletes, self._machine_keys, self._reads_key = deletes, machine_keys, reads_key
        names = list(dict.fromkeys([*fields, *envelopes.MARKS]))
        self._table = scanner.field_table(names)
        self._kinds = np.array([*kinds, *[avro_scanner.TEXT] * len(names)])
        self._takes_avro = bool(kinds)
        self._marks = [*map(names.index, envelopes.MARKS)]
        self._reach = 1 if flat else min(max(name.count(".") for name in names) + 1, MAX_NESTING)
        self._envelopes = envelopes.Envelopes(fields, id, decision, deletes and id is None)

    def unpack(
        self,
        values: Values,
        keys: Values | None = None,
        timestamps: Timestamps | None = None,
        schemas: Mapping[int, int] | None = None,
    ) -> Unpacked:
        """All that can be done before scanning. The arguments are those of `Decoder.decode`."""
        values = Blobs.of(values)
        keys = Blobs.of(keys) if keys else Blobs.nothing(len(values))
        unpacked, tombstones = Unpacked(values, values), _places(values.nulls)
        framed_keys: dict[bytes, bytes] = {}
        if self._registry if schemas is None else schemas:
            needed = np.full(len(keys), self._reads_key) | (values.nulls & self._deletes)
            framed_keys = self._unframe(unpacked, keys, needed, timestamps, schemas)
        if self._reads_key:
            different, codes = _distinct(keys)
            texts = [self._key_text(key, framed_keys) for key in different]
            unpacked.keys = np.array(texts, object)[codes]
        stand_ins: dict[int, bytes | Fault] = {}
        for record in tombstones:
            key = keys.item(record)
            stand_in = self._deletes and self._deletion(framed_keys.get(key, key))
            stand_ins[record] = stand_in or _TOMBSTONE
        unpacked.change(stand_ins)
        if unpacked.avro is None:
            _screen(unpacked)
        return unpacked

    def scan(self, unpacked: Unpacked) -> Iterator[Piece]:
        """The objects. It adds what is not JSON to the refused."""
        if unpacked.avro:
            return self._scan_avro(unpacked, *unpacked.avro)
        return (piece for _, piece in self._scan(unpacked))

    def _scan(self, unpacked: Unpacked) -> Iterator[tuple[Blobs, Piece]]:
        for first, last in runs(unpacked.messages.sizes + 1, PIECE_BYTES):
            messages = unpacked.messages[first:last]
            piece = split(messages, self._table, self._reach)
            if not self._flat and (opened := self._opened(piece)):
                piece = split(messages := messages.replaced(opened), self._table, self._reach)
            piece.objects[:, RECORD] += first
            for record in _places(piece.verdicts):
                if first + record not in unpacked.refused:
                    fault = _explain(messages.item(record), piece.verdicts[record])
                    unpacked.refused[first + record] = fault
            yield messages, piece

    def plain(self, values: Values) -> list[bytes]:
        """Each message as plain JSON; empty if it is none."""
        return [
            b"" if verdict else message
            for messages, piece in self._scan(self.unpack(values))
            for message, verdict in zip(messages.items(), piece.verdicts.tolist(), strict=True)
        ]

    def _unframe(
        self,
        unpacked: Unpacked,
        keys: Blobs,
        needed: Bools,
        timestamps: Timestamps | None,
        schemas: Mapping[int, int] | None,
    ) -> dict[bytes, bytes]:
        """Make framed values ready to scan. Return the JSON of the `needed` framed keys."""
        ids, key_ids = schema_ids(unpacked.values), schema_ids(keys)
        # A binary key may start with a zero too, but seldom with two. Schema ids are small.
        key_ids[~needed | (key_ids >= 1 << 24)] = 0
        written = None if timestamps is None else np.tile(np.asarray(timestamps), 2)
        readers = readers_of(np.concatenate([ids, key_ids]), written, self._registry, schemas)
        unpacked.schemas = {number: reader.digest for number, reader in readers.items()}
        if self._takes_avro and len(ids) and np.isin(ids, [*_programs(readers)]).all():
            unpacked.avro = ids, readers
        else:
            unpacked.turn_to_json(ids, readers)
        frames, _ = _distinct(keys[np.flatnonzero(key_ids)])
        of_keys = zip(frames, unframe(frames, readers), strict=True)
        return {key: result for key, result in of_keys if isinstance(result, bytes)}

    def _scan_avro(self, unpacked: Unpacked, ids: Ints, readers: Readers) -> Iterator[Piece]:
        """A piece that Avro's scanner gives up on, or that has an envelope, becomes JSON."""

        def as_json(frame: bytes) -> bytes:
            [message] = unframe([frame], readers)
            return message if isinstance(message, bytes) else frame

        shared = _programs(readers), self._table, self._kinds, as_json
        for first, last in runs(unpacked.values.sizes + 1, PIECE_BYTES):
            some = Unpacked(frames := unpacked.values[first:last], frames)
            quick = avro_scanner.split(frames, HEADER_BYTES, ids[first:last], *shared)
            if quick is None or len(envelopes.marks(quick.text, quick.fields, self._marks)):
                some.turn_to_json(ids[first:last], readers)
                _screen(some)
                quick = None
            for piece in [quick] if quick else self.scan(some):
                piece.objects[:, RECORD] += first
                yield piece
            unpacked.refused |= {first + at: fault for at, fault in some.refused.items()}

    def _key_text(self, key: bytes, framed: Mapping[bytes, bytes]) -> str:
        if key in framed or (self._machine_keys and key.startswith(b"{")):
            value = _key_value(framed.get(key, key))
            if isinstance(value, dict) and len(value) == 1:
                [value] = value.values()
            if isinstance(value, dict | list):
                return json.dumps(value, separators=(",", ":"), sort_keys=True)
            if value is not None and (text := id_text(value)).isprintable():
                return text
        try:
            return key.decode()
        except UnicodeDecodeError:  # such as Kafka's binary integers
            return f"0x{key.hex()}"

    def _deletion(self, key: bytes) -> bytes | None:
        """What stands in for a tombstone with this key."""
        if self._id == KEY:
            return envelopes.deletion(b"{}")
        value = None if self._flat else _key_value(key)
        fields = value if isinstance(value, dict) else {}
        if self._id is not None:
            if (own := by_path(fields).get(self._id)) is None:
                return None
            fields = {self._id: own}
        return envelopes.deletion(json.dumps(fields).encode())

    def _opened(self, piece: Piece) -> dict[int, bytes]:
        """The messages that have envelopes, without them."""
        objects, marks = piece.objects, envelopes.marks(piece.text, piece.fields, self._marks)
        if not len(marks):
            return {}
        rows = np.unique(np.searchsorted(objects[:, LAST_FIELD], marks, side="right"))
        changed: dict[int, bytes] = {}
        for row in rows[objects[rows, DEPTH] <= MAX_NESTING].tolist():
            source, is_alone = piece.source(row), objects[row, POSITION] == NOWHERE
            if len(source) <= MAX_PARSED_BYTES:
                opened = self._envelopes.open(source, is_alone=is_alone)
                changed |= {} if opened is source else {row: opened}
        messages = {}
        for record in np.unique(objects[list(changed), RECORD]).tolist():
            start, end = np.searchsorted(objects[:, RECORD], [record, record + 1]).tolist()
            if objects[start, POSITION] == NOWHERE:
                messages[record] = changed[start]
            else:
                items = (changed.get(row) or piece.source(row) for row in range(start, end))
                messages[record] = b"[%b]" % b",".join(items)
        return messages


def estimate_objects(values: Values) -> Ints:
    """About how many objects or rejections each message gives."""
    messages = Blobs.of(values)
    counts, sizes, firsts = np.ones(len(messages), np.int64), messages.sizes, messages.bytes_at(0)
    is_array = (firsts != _BRACE) & (sizes > 0)
    if is_array.any():
        body = messages.bytes_at(HEADER_BYTES), messages.bytes_at(HEADER_BYTES + 1)
        is_array &= (schema_ids(messages) == 0) | ((body[0] == _BRACKET) & (body[1] == _BRACE))
    for record in _places((firsts == _BRACE) & (sizes > _LONG_MESSAGE_BYTES)):
        is_array[record] = b'"metrics"' in messages.item(record)[:20]
    if is_array.any():
        items = scanner.estimate_items(messages.text, messages.starts, np.flatnonzero(is_array))
        counts[is_array] = items.clip(1, MAX_OBJECTS_PER_MESSAGE)
    return counts


def are_objects(messages: Sequence[bytes]) -> list[bool]:
    """Whether each is one valid JSON object, which could also be an item of an array."""
    unpacked = Unpacked(blobs := Blobs.of(messages), blobs)
    _screen(unpacked)
    verdicts = split(unpacked.messages, scanner.field_table([])).verdicts.tolist()
    starts = (message.startswith(b"{") and b'"metrics"' not in message[:20] for message in messages)
    return [start and not verdict for start, verdict in zip(starts, verdicts, strict=True)]


def runs(costs: Ints, budget: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of items whose costs, after the first, are within budget."""
    cuts = (np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(costs)], strict=True)


def _programs(readers: Readers) -> dict[int, Ints]:
    return {number: one.program for number, one in readers.items() if one.program is not None}


def _distinct(keys: Blobs) -> tuple[list[bytes], Ints]:
    """The different keys, and which of them each is."""
    spans = np.stack([keys.starts[:-1], keys.starts[1:] - 1], axis=1, dtype=np.int32)
    firsts, codes = scanner.distinct(keys.text, spans)
    text = keys.text.tobytes()
    return [text[start:end] for start, end in firsts.tolist()], codes


def _places(marked: Any) -> list[int]:
    return list(np.flatnonzero(marked).tolist())


def _key_value(key: bytes) -> Any:
    """What a key of JSON holds, out of Connect's envelope; None for any other key."""
    if len(key) > _LONGEST_KEY_BYTES:
        return None
    objects = split([key], scanner.field_table([])).objects
    if len(objects) != 1 or objects[0, DEPTH] > MAX_NESTING or objects[0, POSITION] != NOWHERE:
        return None
    with suppress(UnicodeDecodeError):
        return load_json(envelopes.key_payload(key) if key.startswith(b"{") else key)
    return None


def _screen(unpacked: Unpacked) -> None:
    """Refuse what cannot be scanned."""
    messages, sizes = unpacked.messages, unpacked.messages.sizes
    suspect = (sizes == 0) | (sizes > MAX_MESSAGE_BYTES) | (messages.bytes_at(0) == _BOM[0])
    if not is_utf8(messages.text):
        suspect |= np.maximum.reduceat(messages.text, messages.starts[:-1]) > 0x7F
    found = {record: messages.item(record) for record in _places(suspect)}
    unpacked.change({at: _refusal(text) or text.removeprefix(_BOM) for at, text in found.items()})


def _refusal(value: bytes) -> Fault | None:
    if not value:
        return "malformed", "the message is empty. Send a JSON object, or an array of them."
    if len(value) > MAX_MESSAGE_BYTES:
        limit = f"the limit is {MAX_MESSAGE_BYTES:,}"
        return "too_large", f"the message has {len(value):,} bytes; {limit}. Send smaller ones."
    if is_framed(value):
        return UNFRAMED
    try:
        value.decode()
    except UnicodeDecodeError as error:
        return "malformed", f"byte {error.start} is not UTF-8. Send plain JSON in UTF-8."
    return None


def _explain(message: bytes, verdict: int) -> Fault:
    if verdict == TOO_MANY:
        return "too_large", f"the array has over {MAX_OBJECTS_PER_MESSAGE:,} objects. Split it."
    if is_framed(message):
        return UNFRAMED
    if _LINE_PROTOCOL.match(message):
        remedy = 'In Telegraf, set `data_format = "json"`.'
        return "malformed", f"this looks like InfluxDB's line protocol, and not JSON. {remedy}"
    cause = ""
    try:
        if len(message) <= PIECE_BYTES:  # a longer one could take too much memory
            load_json(message)
    except json.JSONDecodeError as error:
        cause = f" ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
    except RecursionError:
        cause = " (brackets open without end)"
    return "malformed", f"this is not valid JSON{cause}. Send one object, or an array of them."
