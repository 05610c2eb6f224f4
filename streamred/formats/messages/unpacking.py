"""From Kafka's records to scanned objects of plain JSON, free of framing and envelopes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streamred.formats.messages import envelopes, scanner
from streamred.formats.messages.paths import by_path
from streamred.formats.messages.registry.framing import HEADER_BYTES, UNFRAMED, is_framed, unframe
from streamred.formats.messages.registry.schemas import schemas_of
from streamred.formats.messages.scanner import DEPTH, END, NOWHERE, POSITION, RECORD, START
from streamred.formats.messages.values import load_json
from streamred.formats.validation import Fault, Texts
from streamred.model.arrays import Bytes, Ints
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

PIECE_BYTES = 1 << 20  # scanned at a time, so that it stays in the cache
_BRACE, _BRACKET, _QUOTE = b'{["'
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"{,:["))
_LINE_PROTOCOL = re.compile(rb"[\w.-]{1,200}(?:,\S{1,2000})? [\w.-]{1,200}=")  # Telegraf's default
_LONG_MESSAGE_BYTES = 1000  # a shorter batch of Telegraf's has too few objects to matter
_LONGEST_KEY_BYTES = 100_000  # that is read as JSON; Connect puts a schema into each


class Piece(NamedTuple):
    """Some messages as one buffer, and what the scanner has found in it."""

    text: Bytes
    objects: Ints
    fields: Ints
    verdicts: Ints

    def source(self, row: int) -> bytes:
        return self.text[self.objects[row, START] : self.objects[row, END]].tobytes()

    def place(self, row: int) -> tuple[int, int | None]:
        """The object's record, and its position if it is in an array."""
        record, position = int(self.objects[row, RECORD]), int(self.objects[row, POSITION])
        return record, None if position == NOWHERE else position

    def rejection(self, row: int, fault: Fault) -> Rejection:
        return Rejection(*fault, *self.place(row), self.source(row))

    def shape_faults(self) -> dict[int, Fault]:
        """By row, the items that cannot be read as objects."""
        deep: Fault = "too_large", f"it is nested over {MAX_NESTING} deep. Send flat objects."
        faults = dict.fromkeys(np.flatnonzero(self.objects[:, DEPTH] > MAX_NESTING).tolist(), deep)
        for row in np.flatnonzero(self.text[self.objects[:, START]] != _BRACE).tolist():
            start = self.objects[row, START]
            is_quoted = self.text[start] == _QUOTE and self.text[start + 1] in (_BRACE, _BRACKET)
            cause = "JSON inside a string" if is_quoted else "not an object"
            remedy = (
                "Encode it only once." if is_quoted else "Send one object, or an array of them."
            )
            faults.setdefault(row, ("malformed", f"this is {cause}. {remedy}"))
        return faults


def split(
    messages: Sequence[bytes],
    table: tuple[scanner.Hashes, Ints],
    reach: int = 1,
    most_objects: int = MAX_OBJECTS_PER_MESSAGE,
) -> Piece:
    text = np.frombuffer(b"\0".join([*messages, b"\0"]), np.uint8)
    sizes = _sizes(messages)
    ends = np.cumsum(sizes + 1) - 1
    # Enough for the densest JSON. Pages that the scanner does not reach are never touched.
    capacity = np.where(text[ends - sizes] == _BRACE, 0, np.minimum(sizes // 2, most_objects)) + 1
    objects = np.empty((capacity.sum(), 8), np.int64)
    fields = np.empty((len(text) // 4 + 1, 4), np.int32)
    stack, verdicts = np.empty(len(text), np.uint8), np.empty(len(messages), np.int32)
    count = scanner.scan(text, ends, *table, reach, most_objects, objects, fields, stack, verdicts)
    found = objects[count - 1, scanner.LAST_FIELD] if count else 0
    return Piece(text, objects[:count], fields[:found], verdicts)


@dataclass
class Unpacked:
    """Records on their way. The message of one that is refused is empty."""

    values: Values
    messages: list[bytes]
    refused: dict[int, Fault] = field(default_factory=dict)
    keys: Texts | None = None  # where a field is the key
    schemas: dict[int, int] = field(default_factory=dict)  # as in `Decoded`

    def refuse(self, record: int, fault: Fault) -> None:
        self.messages[record] = b""
        self.refused.setdefault(record, fault)

    def rejections(self) -> list[Rejection]:
        refused = self.refused.items()
        return [Rejection(*fault, at, raw=self.values[at] or b"") for at, fault in refused]


class Unpacker:
    """The scanner finds each of `fields` in the slot of its index.

    With `deletes`, a tombstone becomes a deletion of `id`; where that is None, of whatever its key
    holds. With `machine_keys`, a key of JSON with one field stands for that field's value.
    With `flat`, nothing nested is read.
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
    ) -> None:
        self._id, self._flat = id, flat
        self._registry = schemas_of(registry) if registry else None
        self._deletes, self._machine_keys, self._reads_key = deletes, machine_keys, reads_key
        names = list(dict.fromkeys([*fields, *envelopes.MARKS]))
        self._table = scanner.field_table(names)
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
        keys = keys or [None] * len(values)
        unpacked = Unpacked(values, [value or b"" for value in values])
        tombstones = [at for at in _places(_sizes(unpacked.messages) == 0) if values[at] is None]
        framed_keys: dict[bytes, bytes] = {}
        if self._registry if schemas is None else schemas:
            needed = range(len(keys)) if self._reads_key else tombstones if self._deletes else []
            framed_keys = self._unframe(unpacked, keys, needed, timestamps, schemas)
        if self._reads_key:
            texts = {key: self._key_text(key or b"", framed_keys) for key in dict.fromkeys(keys)}
            unpacked.keys = np.fromiter(map(texts.__getitem__, keys), object, len(keys))
        for record in tombstones:
            key = keys[record] or b""
            if stand_in := self._deletes and self._deletion(framed_keys.get(key, key)):
                unpacked.messages[record] = stand_in
            else:
                need = f"`upsert: true`, and `id: '{KEY}'` or the id among its key's fields"
                unpacked.refuse(record, ("tombstone", f"a tombstone deletes only with {need}."))
        _screen(unpacked)
        return unpacked

    def scan(self, unpacked: Unpacked) -> Iterator[Piece]:
        """The objects. It refuses what is not JSON, and leaves plain JSON in `messages`."""
        messages = unpacked.messages
        for first, last in runs(_sizes(messages) + 1, PIECE_BYTES):
            piece = split(messages[first:last], self._table, self._reach)
            if not self._flat and self._open_envelopes(piece, unpacked, first):
                piece = split(messages[first:last], self._table, self._reach)
            piece.objects[:, RECORD] += first
            for record in _places(piece.verdicts):
                if first + record not in unpacked.refused:
                    fault = _explain(messages[first + record], piece.verdicts[record])
                    unpacked.refuse(first + record, fault)
            yield piece

    def plain(self, values: Values) -> list[bytes]:
        """Each message as plain JSON; empty if it is none."""
        unpacked = self.unpack(values)
        for _ in self.scan(unpacked):
            pass
        return unpacked.messages

    def _unframe(
        self,
        unpacked: Unpacked,
        keys: Values,
        needed: Sequence[int],
        timestamps: Timestamps | None,
        schemas: Mapping[int, int] | None,
    ) -> dict[bytes, bytes]:
        """Turn framed values to JSON. Return the JSON of the `needed` keys that are framed."""
        framed = [at for at, message in enumerate(unpacked.messages) if is_framed(message)]
        # A binary key may start with a zero too, but seldom with two. Schema ids are small.
        latest = {key: at for at in needed if (key := keys[at]) and is_framed(key) and not key[1]}
        frames = [*(unpacked.messages[at] for at in framed), *latest]
        written = (
            None if timestamps is None else np.asarray(timestamps)[[*framed, *latest.values()]]
        )
        results, unpacked.schemas = unframe(frames, written, self._registry, schemas)
        for record, result in zip(framed, results, strict=False):
            if isinstance(result, bytes):
                unpacked.messages[record] = result
            else:
                unpacked.refuse(record, result)
        of_keys = zip(latest, results[len(framed) :], strict=True)
        return {key: result for key, result in of_keys if isinstance(result, bytes)}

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

    def _open_envelopes(self, piece: Piece, unpacked: Unpacked, first: int) -> bool:
        """Whether any message has changed."""
        objects, marks = piece.objects, envelopes.marks(piece.text, piece.fields, self._marks)
        rows = np.unique(np.searchsorted(objects[:, scanner.LAST_FIELD], marks, side="right"))
        changed: dict[int, bytes] = {}
        for row in rows[objects[rows, DEPTH] <= MAX_NESTING].tolist():
            source, is_alone = piece.source(row), objects[row, POSITION] == NOWHERE
            if len(source) <= MAX_PARSED_BYTES:
                opened = self._envelopes.open(source, is_alone=is_alone)
                changed |= {} if opened is source else {row: opened}
        for record in np.unique(objects[list(changed), RECORD]).tolist():
            start, end = np.searchsorted(objects[:, RECORD], [record, record + 1]).tolist()
            if objects[start, POSITION] == NOWHERE:
                unpacked.messages[first + record] = changed[start]
            else:
                items = (changed.get(row) or piece.source(row) for row in range(start, end))
                unpacked.messages[first + record] = b"[%b]" % b",".join(items)
        return bool(changed)


def estimate_objects(values: Values) -> Ints:
    """About how many objects or rejections each message gives."""
    messages = [value or b"{" for value in values]
    firsts = np.frombuffer(bytes(map(itemgetter(0), messages)), np.uint8)
    counts = np.ones(len(messages), np.int64)
    for record in _places((firsts != _BRACE) | (_sizes(messages) > _LONG_MESSAGE_BYTES)):
        message = messages[record]
        if is_framed(message):
            is_array = message[HEADER_BYTES : HEADER_BYTES + 2] == b"[{"
        else:
            is_array = message[0] != _BRACE or b'"metrics"' in message[:20]
        counts[record] = _items(message) if is_array else 1
    return counts


def are_objects(messages: Sequence[bytes]) -> list[bool]:
    """Whether each is one valid JSON object, which could also be an item of an array."""
    unpacked = Unpacked(messages, [*messages])
    _screen(unpacked)
    verdicts = split(unpacked.messages, scanner.field_table([])).verdicts.tolist()
    starts = (message.startswith(b"{") and b'"metrics"' not in message[:20] for message in messages)
    return [start and not verdict for start, verdict in zip(starts, verdicts, strict=True)]


def runs(costs: Ints, budget: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of items whose costs, after the first, are within budget."""
    cuts = (np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(costs)], strict=True)


def _items(array: bytes) -> int:
    """Each item is an object or follows a comma, but a field or an interval has a comma too."""
    punctuation = array.translate(None, _NOT_PUNCTUATION)
    braces, commas, colons, brackets = map(punctuation.count, b"{,:[")
    return min(max(braces, commas - colons - brackets + 2, 1), MAX_OBJECTS_PER_MESSAGE)


def _sizes(messages: Sequence[bytes]) -> Ints:
    return np.fromiter(map(len, messages), np.int64, len(messages))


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
    messages, sizes = unpacked.messages, _sizes(unpacked.messages)
    is_ascii = np.fromiter(map(bytes.isascii, messages), bool, len(messages))
    for record in _places((sizes == 0) | (sizes > MAX_MESSAGE_BYTES) | ~is_ascii):
        if fault := _refusal(messages[record]):
            unpacked.refuse(record, fault)
        else:
            messages[record] = messages[record].removeprefix(b"\xef\xbb\xbf")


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
    if verdict == scanner.TOO_MANY:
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
