"""Messages, and lines of JSON Lines: each is one flat object or an array of them."""

import json
import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streamred.formats.cells import MISSING_NUMBERS, MISSING_TEXTS, without_sentinels
from streamred.formats.messages import scanner
from streamred.formats.messages.scanner import DEPTH, END, NOWHERE, POSITION, RECORD, START
from streamred.formats.messages.values import labels, load_json, load_spans, number, plain_numbers
from streamred.formats.validation import (
    TEXT_RULE,
    Candidates,
    Fault,
    Texts,
    category_codes,
    is_deletion,
    quoted,
    seconds,
    validate,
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
    Schema,
)

_PAIR_SUFFIXES = ("_lo", "_hi"), ("_min", "_max")

_PIECE_BYTES = 1 << 20  # scanned at a time, so that it stays in the cache
_DENSE_CELLS = 1 << 22  # 64 MB; past this, the rows of deletions are left unwritten
_BRACE = ord("{")
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"{,:["))
_DELETION = b'{"deleted":true}'  # stands in for a tombstone


def split(
    messages: Sequence[bytes],
    table: tuple[scanner.Hashes, Ints],
    most_objects: int = MAX_OBJECTS_PER_MESSAGE,
) -> tuple[Bytes, Ints, Ints, Ints]:
    """The messages as one buffer, their objects, the objects' fields, and their verdicts."""
    text = np.frombuffer(b"\0".join([*messages, b"\0"]), np.uint8)
    sizes = np.fromiter(map(len, messages), np.int64, len(messages))
    ends = np.cumsum(sizes + 1) - 1
    # Enough for the densest JSON. Pages that the scanner does not reach are never touched.
    capacity = np.where(text[ends - sizes] == _BRACE, 0, np.minimum(sizes // 2, most_objects)) + 1
    objects = np.empty((capacity.sum(), 7), np.int32)
    fields = np.empty((len(text) // 4 + 1, 3), np.int32)
    stack, verdicts = np.empty(len(text), np.uint8), np.empty(len(messages), np.int32)
    count = scanner.scan(text, ends, *table, most_objects, objects, fields, stack, verdicts)
    return text, objects[:count], fields, verdicts


class JsonDecoder:
    """Stateless: what becomes of a message depends on that message alone.

    The other arguments are for files. `pairs` names further fields that bound an attribute. With
    `missing`, those spellings and the usual ones such as "?" are missing values. `texts` gains the
    text of each category's code.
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
        self._missing_numbers = frozenset() if missing is None else MISSING_NUMBERS.union(missing)
        self._missing_texts = frozenset() if missing is None else MISSING_TEXTS.union(missing)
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
        self._plan = np.full((len(schema.attributes), 1 + 2 * len(_PAIR_SUFFIXES)), NOWHERE)
        for column, name in enumerate(schema.attributes):
            if column in self._categories:
                continue
            bounds = [(name + lower, name + upper) for lower, upper in _PAIR_SUFFIXES]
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
        messages, refused = self._screen(values)
        times = None if timestamps is None else np.asarray(timestamps, np.float64).clip(0) / 1000
        names = None
        if self.schema.id == KEY:
            names = np.array([*map(_key_text, keys or [None] * len(values))], object)

        parts, width = [], len(self.schema.attributes)
        sparse = self.schema.upsert and self.estimate_objects(values).sum() * width > _DENSE_CELLS
        for first, last in _pieces(messages):
            text, objects, fields, verdicts = split(messages[first:last], self._table)
            objects[:, RECORD] += first
            for record in np.flatnonzero(verdicts).tolist():
                if first + record not in refused:
                    refused[first + record] = _explain(messages[first + record], verdicts[record])
            # "[{},{},...]" is short, and yet each of its objects gets a whole row.
            costs = objects[:, END] - objects[:, START] + len(self._slots)
            for start, end in runs(costs, 2 * _PIECE_BYTES):
                part = self._decode_objects(text, objects[start:end], fields, names, times)
                parts.append(_drop_deleted_values(part) if sparse else part)

        decoded = _restore_deleted_rows(Decoded.join(parts))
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

        def texts_of(role: str, field: str) -> Texts:
            texts, wrong = labels(text, spans[self._slots[field]])
            for row, value in wrong.items():
                cause = f"the {role} in {field!r} is {quoted(value)}. {TEXT_RULE}"
                faults.setdefault(row, ("bad_value", cause))
            return texts

        marked = np.zeros(len(objects), bool)
        if (flags := spans[self._slots[DELETED]]).any():
            marked[:] = [is_deletion(flag, from_table=False) for flag in load_spans(text, flags)]
        deleted = marked if schema.upsert else None
        if schema.upsert:
            spans[self._slots[schema.decision], marked] = 0
        times = None if times is None else times[records]
        if schema.time:
            written = load_spans(text, spans[self._slots[schema.time]])
            own = np.array([*map(seconds, written)], np.float64)
            timeless = deleted is not None and deleted & np.isnan(own)
            times = own if times is None else np.where(timeless, times, own)
        ids = None
        if schema.id:
            ids = texts_of("id", schema.id) if keys is None else keys[records]
        group = Group(bounds[0], bounds[1], texts_of("class", schema.decision), ids, times, deleted)

        found = Candidates(group, faults)
        if waiting:
            self._finish_numbers(text, pending[:waiting], bounds, found)
        if self._missing:
            bounds[0] = without_sentinels(bounds[0], bounds[1], self._missing)
        for spelling in self._missing_texts:
            group.classes[group.classes == spelling] = ""
        for column, name in self._categories.items():
            texts, wrong = labels(text, spans[self._slots[name]], fractions=True)
            bounds[:, :, column] = self._codes(texts.tolist())
            found.unreadable |= {(row, column): value for row, value in wrong.items()}

        group, valid, faults = validate(schema, found)
        rejections = []
        for row, (reason, cause) in faults.items():
            hint = " To delete, set `upsert: true`." if marked[row] and not schema.upsert else ""
            rejections.append(_rejection(text, objects[row], (reason, cause + hint)))
        return Decoded(group, rejections, records[valid])

    def _finish_numbers(self, text: Bytes, left: Ints, bounds: Floats, found: Candidates) -> None:
        """Convert what the scanner left: long numbers, exponents, and all that is wrong."""
        spans = np.ascontiguousarray(left[:, 3:])
        try:
            numbers = plain_numbers(scanner.gather(text, spans).data)
        except msgspec.DecodeError:
            numbers, values = [], load_spans(text, spans)
            for (row, column), value in zip(left[:, 1:3].tolist(), values, strict=True):
                bound = number(value)
                numbers.append(math.nan if bound is None else bound)
                is_missing = isinstance(value, str) and value in self._missing_numbers
                if bound is None and not is_missing:
                    found.unreadable.setdefault((row, column), value)
        bounds[left[:, 0], left[:, 1], left[:, 2]] = np.fromiter(numbers, np.float64, len(left))

    def _codes(self, texts: list[str]) -> list[float]:
        names = {text: "" if text in self._missing_texts else class_text(text) for text in {*texts}}
        learned = {} if self._texts is None else self._texts
        codes = dict(zip(names, category_codes([*names.values()], learned), strict=True))
        return [codes[text] for text in texts]


def _drop_deleted_values(decoded: Decoded) -> Decoded:
    """A deletion of 24 bytes has a whole row of values, which nothing reads."""
    if (group := decoded.group).deleted is not None and group.deleted.any():
        group = replace(group, lo=group.lo[~group.deleted], hi=group.hi[~group.deleted])
    return replace(decoded, group=group)


def _restore_deleted_rows(decoded: Decoded) -> Decoded:
    """The rows come back as pages that are never written, and so take no memory."""
    if (group := decoded.group).deleted is None or len(group.lo) == len(group):
        return decoded
    shape = 2, len(group), group.lo.shape[1]
    pages = mmap.mmap(-1, 8 * math.prod(shape), access=mmap.ACCESS_COPY)
    lo, hi = np.ndarray(shape, np.float64, pages)
    lo[~group.deleted], hi[~group.deleted] = group.lo, group.hi
    return replace(decoded, group=replace(group, lo=lo, hi=hi))


def _items(array: bytes) -> int:
    """Each item is an object or follows a comma, but a field or an interval has a comma too."""
    punctuation = array.translate(None, _NOT_PUNCTUATION)
    braces, commas, colons, brackets = map(punctuation.count, b"{,:[")
    return min(max(braces, commas - colons - brackets + 2, 1), MAX_OBJECTS_PER_MESSAGE)


def runs(costs: Ints, budget: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of items whose costs, after the first, are within budget."""
    cuts = (np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(costs)], strict=True)


def _pieces(messages: list[bytes]) -> Iterator[tuple[int, int]]:
    return runs(np.fromiter(map(len, messages), np.int64, len(messages)) + 1, _PIECE_BYTES)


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
        if len(message) <= _PIECE_BYTES:  # a longer one could take too much memory
            load_json(message)
    except json.JSONDecodeError as error:
        cause = f" ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
    except RecursionError:
        cause = " (brackets open without end)"
    return "malformed", f"this is not valid JSON{cause}. Send one object, or an array of them."


def _shape_faults(text: Bytes, objects: Ints) -> dict[int, Fault]:
    deep: Fault = "too_large", f"it is nested over {MAX_NESTING} deep. Send flat objects."
    other: Fault = "malformed", "this is not an object. Send one object, or an array of them."
    faults = dict.fromkeys(np.flatnonzero(text[objects[:, START]] != _BRACE).tolist(), other)
    return faults | dict.fromkeys(np.flatnonzero(objects[:, DEPTH] > MAX_NESTING).tolist(), deep)


def _rejection(text: Bytes, place: Ints, fault: Fault) -> Rejection:
    position = None if place[POSITION] == NOWHERE else int(place[POSITION])
    return Rejection(
        *fault, int(place[RECORD]), position, text[place[START] : place[END]].tobytes()
    )
