"""Messages, and lines of JSON Lines: each is one flat object or an array of them."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from streamred.formats.cells import NUMBER_GAPS, TEXT_GAPS, without_sentinels
from streamred.formats.messages import scanner
from streamred.formats.messages.scanner import DEPTH, END, NOWHERE, POSITION, RECORD, START
from streamred.formats.validation import (
    TEXT_RULE,
    Candidates,
    Fault,
    Texts,
    admit,
    category_code,
    quoted,
    seconds,
)
from streamred.model.arrays import Bools, Bytes, Floats, Ints
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.group import Group
from streamred.model.labels import class_text
from streamred.model.schema import (
    DELETED,
    KEY,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    MAX_OBJECTS_PER_MESSAGE,
    MAX_TEXT_LENGTH,
    Schema,
)

PAIR_SUFFIXES = ("_lo", "_hi"), ("_min", "_max")

_PIECE_BYTES = 1 << 20  # scanned at a time, so that it stays in the cache
_PIECE_CELLS = 1 << 20  # "[{},{},...]" is short, and yet each object gets a full row
_BRACE = ord("{")
_DELETION = b'{"deleted":true}'  # stands in for a tombstone
_NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)\s*", re.I)

_plain_numbers = msgspec.json.Decoder(list[float]).decode
_plain_texts = msgspec.json.Decoder(list[Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]])


def load_json(text: bytes) -> Any:
    """Whatever the scanner lets through: NaN, lone surrogates and numbers of any length too."""
    return json.loads(text.decode(), parse_int=_integer)


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 300 else float(digits)


def label(value: object) -> str | None:
    """The text of a class, id or category; None if the value cannot be one."""
    if isinstance(value, str):
        intact = value.isascii() or not re.search("[\ud800-\udfff]", value)
        return value if intact and len(value) <= MAX_TEXT_LENGTH else None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return class_text(value)
    return None


def number(value: object) -> float | None:
    """A bound, with infinity for any that is not finite; None if the value is no number."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        try:
            bound = float(value)  # type: ignore[arg-type]
        except ValueError:  # the pattern's idea of a space is wider than float's
            return None
        return math.inf if math.isnan(bound) else bound
    return None


def split(
    messages: Sequence[bytes],
    table: tuple[scanner.Hashes, Ints],
    most_objects: int = MAX_OBJECTS_PER_MESSAGE,
) -> tuple[Bytes, Ints, Ints, Ints]:
    """The messages as one buffer, their objects, the objects' fields, and their verdicts."""
    text = np.frombuffer(b"\0".join([*messages, b"\0"]), np.uint8)
    sizes = np.fromiter(map(len, messages), np.int64, len(messages))
    ends = np.cumsum(sizes + 1) - 1
    # Room for the densest JSON. Pages that the scanner does not reach are never touched.
    room = np.where(text[ends - sizes] == ord("{"), 0, np.minimum(sizes // 2, most_objects)) + 1
    objects = np.empty((room.sum(), 7), np.int32)
    fields = np.empty((len(text) // 4 + 1, 3), np.int32)
    stack, verdicts = np.empty(len(text), np.uint8), np.empty(len(messages), np.int32)
    count = scanner.scan(text, ends, *table, most_objects, objects, fields, stack, verdicts)
    return text, objects[:count], fields, verdicts


class JsonDecoder:
    """Stateless: what becomes of a message depends on that message alone.

    A file's reader may add `pairs`, further fields that bound an attribute; `missing`, which
    makes gaps of "?" and its like and of these; and `texts`, to gather each category's text.
    """

    def __init__(
        self,
        schema: Schema,
        *,
        pairs: Mapping[str, tuple[str, ...]] | None = None,
        missing: Sequence[str] | None = None,
        texts: dict[float, str] | None = None,
    ) -> None:
        self.schema, self._missing, self._texts = schema, missing or (), texts
        self._number_gaps = frozenset() if missing is None else NUMBER_GAPS.union(missing)
        self._text_gaps = frozenset() if missing is None else TEXT_GAPS.union(missing)
        own_id = None if schema.id == KEY else schema.id
        pairs = pairs or {}
        self._categories = {
            column: pairs.get(name, (name,))[0]
            for column, name in enumerate(schema.attributes)
            if name in schema.categories
        }
        text_fields = [schema.decision, own_id, schema.time, DELETED, *self._categories.values()]
        self._slots: dict[str, int] = {}
        for name in filter(None, text_fields):
            self._slots.setdefault(name, len(self._slots))
        self._text_slots = len(self._slots)

        # "a_min" is no bound of "a" where it is an attribute itself, or has another role.
        taken = {*text_fields, *schema.attributes}
        self._plan = np.full((len(schema.attributes), 1 + 2 * len(PAIR_SUFFIXES)), NOWHERE)
        for column, name in enumerate(schema.attributes):
            if column in self._categories:
                continue
            bounds = [(name + lower, name + upper) for lower, upper in PAIR_SUFFIXES]
            names = [name, *(f for pair in bounds if taken.isdisjoint(pair) for f in pair)]
            given = tuple(dict.fromkeys(pairs.get(name, [name])))
            if given != (name,) and given not in bounds:
                names = [*given] if len(given) == 1 else [name, *given]
            slots = [self._slots.setdefault(field, len(self._slots)) for field in names]
            self._plan[column, : len(slots)] = slots
        self._table = scanner.field_table(list(self._slots))

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        timestamps: Sequence[int] | Ints | None = None,
    ) -> Decoded:
        """The objects in records with these values, keys and timestamps in milliseconds."""
        messages, refused = self._screen(values)
        times = None if timestamps is None else np.asarray(timestamps, np.float64).clip(0) / 1000
        names = None
        if self.schema.id == KEY:
            names = np.array([*map(_key_text, keys or [None] * len(values))], object)

        parts = []
        for first, last in _pieces(messages):
            text, objects, fields, verdicts = split(messages[first:last], self._table)
            objects[:, RECORD] += first
            for record in np.flatnonzero(verdicts).tolist():
                if first + record not in refused:
                    refused[first + record] = _explain(messages[first + record], verdicts[record])
            step = max(1, _PIECE_CELLS // len(self._slots))
            for row in range(0, max(len(objects), 1), step):
                part = self._decode_objects(text, objects[row : row + step], fields, names, times)
                parts.append(part)

        decoded = Decoded.join(parts)
        for record, (reason, message) in refused.items():
            decoded.rejections.append(Rejection(reason, message, record, raw=values[record] or b""))
        decoded.rejections.sort(key=lambda rejection: rejection.record)
        return decoded

    def estimate_objects(self, values: Sequence[bytes | None]) -> Ints:
        counts = (1 if not value or value[0] == _BRACE else _items(value) for value in values)
        return np.fromiter(counts, np.int64, len(values))

    def reject(
        self,
        values: Sequence[bytes | None],
        decoded: Decoded,
        rows: Bools,
        reason: Reason,
        message: str,
    ) -> Decoded:
        # Rows do not keep their place in the message, so their messages are scanned again.
        records = np.unique(decoded.records[rows])
        messages, _ = self._screen([values[record] for record in records.tolist()])
        marked = iter(rows[np.isin(decoded.records, records)].tolist())
        rejected = {(r.record, r.position) for r in decoded.rejections}
        added = []
        for first, last in _pieces(messages):
            text, objects, _, _ = split(messages[first:last], self._table)
            objects[:, RECORD] = records[first + objects[:, RECORD]]
            for place in objects:
                rejection = _rejection(text, place, (reason, message))
                if (rejection.record, rejection.position) not in rejected and next(marked):
                    added.append(rejection)
        rejections = sorted(decoded.rejections + added, key=lambda r: (r.record, r.position or 0))
        return Decoded(decoded.group[~rows], rejections, decoded.records[~rows])

    def _screen(self, values: Sequence[bytes | None]) -> tuple[list[bytes], dict[int, Fault]]:
        """The messages to scan, with an empty one for each that is refused unread."""
        messages, refused = [value or b"" for value in values], dict[int, Fault]()
        odd = [
            record
            for record, value in enumerate(values)
            if not value or len(value) > MAX_MESSAGE_BYTES or not value.isascii()
        ]
        for record in odd:
            value = values[record]
            if value is None and self.schema.upsert and self.schema.id == KEY:
                messages[record] = _DELETION
            elif fault := _refusal(value):
                messages[record], refused[record] = b"", fault
            else:
                messages[record] = messages[record].removeprefix(b"\xef\xbb\xbf")
        return messages, refused

    def _decode_objects(
        self, text: Bytes, objects: Ints, fields: Ints, keys: Texts | None, times: Floats | None
    ) -> Decoded:
        schema, records = self.schema, objects[:, RECORD].astype(np.int64)
        faults = _shape_faults(text, objects)
        objects[list(faults), scanner.LAST_FIELD] = 0  # so that nothing reads them further
        bounds = np.empty((2, len(objects), len(schema.attributes)))
        spans = np.zeros((self._text_slots, len(objects), 2), np.int32)
        pending = np.empty((bounds.size, 5), np.int32)
        waiting = scanner.read_bounds(text, objects, fields, self._plan, spans, bounds, pending)

        def values(field: str) -> bytes:
            return scanner.gather(text, spans[self._slots[field]]).tobytes()

        def labels(role: str, field: str) -> Texts:
            texts, wrong = _labels(values(field))
            for row, value in wrong.items():
                cause = f"the {role} in {field!r} is {quoted(value)}. {TEXT_RULE}"
                faults.setdefault(row, ("bad_value", cause))
            return texts

        starts, ends = spans[self._slots[DELETED]].T
        marked = (text[starts] == ord("t")) & (ends > starts)
        deleted = marked if schema.upsert else None
        if schema.upsert:
            spans[self._slots[schema.decision], marked] = 0
        times = None if times is None else times[records]
        if schema.time:
            own = np.array([*map(seconds, load_json(values(schema.time)))], np.float64)
            timeless = deleted is not None and deleted & np.isnan(own)
            times = own if times is None else np.where(timeless, times, own)
        ids = keys[records] if keys is not None else labels("id", schema.id) if schema.id else None
        group = Group(bounds[0], bounds[1], labels("class", schema.decision), ids, times, deleted)

        found = Candidates(group, faults)
        if waiting:
            self._finish_numbers(text, pending[:waiting], bounds, found)
        if self._missing:
            bounds[0] = without_sentinels(bounds[0], bounds[1], self._missing)
        for gap in self._text_gaps:
            group.classes[group.classes == gap] = ""
        for column, name in self._categories.items():
            texts, wrong = _labels(values(name), fractions=True)
            bounds[:, :, column] = self._codes(texts.tolist())
            found.unreadable |= {(row, column): value for row, value in wrong.items()}

        group, valid, faults = admit(schema, found)
        rejections = []
        for row, (reason, cause) in faults.items():
            hint = " To delete, set `upsert: true`." if marked[row] and not schema.upsert else ""
            rejections.append(_rejection(text, objects[row], (reason, cause + hint)))
        return Decoded(group, rejections, records[valid])

    def _finish_numbers(self, text: Bytes, left: Ints, bounds: Floats, found: Candidates) -> None:
        """Convert what the scanner left: long numbers, exponents, and all that is wrong."""
        values = scanner.gather(text, np.ascontiguousarray(left[:, 3:])).tobytes()
        try:
            numbers = _plain_numbers(values)
        except msgspec.DecodeError:
            numbers = []
            for (row, column), value in zip(left[:, 1:3].tolist(), load_json(values), strict=True):
                bound = number(value)
                numbers.append(math.nan if bound is None else bound)
                if bound is None and not (isinstance(value, str) and value in self._number_gaps):
                    found.unreadable.setdefault((row, column), value)
        bounds[left[:, 0], left[:, 1], left[:, 2]] = np.fromiter(numbers, np.float64, len(left))

    def _codes(self, texts: list[str]) -> list[float]:
        codes = {text: category_code(class_text(text)) for text in set(texts)}
        codes |= dict.fromkeys(self._text_gaps, math.nan)
        if self._texts is not None:
            self._texts |= {code: text for text, code in codes.items() if not math.isnan(code)}
        return [codes[text] for text in texts]


MessageDecoder = JsonDecoder


def _items(message: bytes) -> int:
    """About how long an array is. Its items need not be objects."""
    counts = np.bincount(np.frombuffer(message, np.uint8), minlength=256)
    commas, colons, brackets, braces = counts[list(b",:[{")].tolist()
    # Each field of an object accounts for one comma, and so does each interval.
    return min(max(braces, commas - colons - brackets + 2, 1), MAX_OBJECTS_PER_MESSAGE)


def _pieces(messages: list[bytes]) -> Iterator[tuple[int, int]]:
    ends = np.cumsum(np.fromiter(map(len, messages), np.int64, len(messages)) + 1)
    cuts = (np.flatnonzero(np.diff(ends // _PIECE_BYTES)) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(messages)], strict=True)


def _labels(values: bytes, fractions: bool = False) -> tuple[Texts, dict[int, object]]:
    """The texts of a JSON array's values, and by row those values that have none."""
    wrong = {}
    try:
        texts = _plain_texts.decode(values)
    except msgspec.DecodeError:
        texts = []
        for row, value in enumerate(load_json(values)):
            text = label(value)
            if text is None and fractions and isinstance(value, float) and math.isfinite(value):
                text = repr(value)
            if text is None:
                wrong[row] = value
            texts.append(text or "")
    return np.array(texts, object), wrong


def _key_text(key: bytes | None) -> str:
    try:
        return (key or b"").decode()
    except UnicodeDecodeError:  # such as Kafka's binary integers
        return f"0x{(key or b'').hex()}"


def _refusal(value: bytes | None) -> Fault | None:
    if value is None:
        return "tombstone", f"a tombstone deletes only with `upsert: true` and `id: '{KEY}'`."
    if not value:
        return "malformed", "the message is empty. Send a JSON object, or an array of them."
    if len(value) > MAX_MESSAGE_BYTES:
        limit = f"the limit is {MAX_MESSAGE_BYTES:,}"
        return "too_large", f"the message has {len(value):,} bytes; {limit}. Send smaller ones."
    try:
        value.decode()
    except UnicodeDecodeError as error:
        return "malformed", f"byte {error.start} is not UTF-8. Send plain JSON in UTF-8."
    return None


def _explain(message: bytes, verdict: int) -> Fault:
    if verdict == scanner.TOO_MANY:
        return "too_large", f"the array has over {MAX_OBJECTS_PER_MESSAGE:,} objects. Split it."
    cause = ""
    try:
        load_json(message)
    except json.JSONDecodeError as error:
        cause = f" ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
    except RecursionError:
        cause = " (brackets open without end)"
    return "malformed", f"this is not valid JSON{cause}. Send one object, or an array of them."


def _shape_faults(text: Bytes, objects: Ints) -> dict[int, Fault]:
    deep: Fault = "too_large", f"it is nested over {MAX_NESTING} deep. Send flat objects."
    other: Fault = "malformed", "this is not an object. Send one object, or an array of them."
    faults = dict.fromkeys(np.flatnonzero(text[objects[:, START]] != ord("{")).tolist(), other)
    return faults | dict.fromkeys(np.flatnonzero(objects[:, DEPTH] > MAX_NESTING).tolist(), deep)


def _rejection(text: Bytes, place: Ints, fault: Fault) -> Rejection:
    position = None if place[POSITION] == NOWHERE else int(place[POSITION])
    return Rejection(
        *fault, int(place[RECORD]), position, text[place[START] : place[END]].tobytes()
    )
