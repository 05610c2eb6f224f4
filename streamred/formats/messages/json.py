"""Objects and readings from messages, and from lines of JSON Lines, as arrays."""

import math
import mmap
from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from streamred.formats.cells import without_sentinels
from streamred.formats.messages import scanner
from streamred.formats.messages.causes import Causes
from streamred.formats.messages.meanings import FileHints, Meanings, ReleasedMeanings
from streamred.formats.messages.pieces import Piece
from streamred.formats.messages.registry.avro_scanner import NUMBER, TEXT, TIME
from streamred.formats.messages.scanner.layout import (
    END,
    FIRST_FIELD,
    LAST_FIELD,
    NOWHERE,
    POSITION,
    RECORD,
    SLOT,
    START,
)
from streamred.formats.messages.unpacking import (
    PIECE_BYTES,
    Timestamps,
    Unpacker,
    Values,
    estimate_objects,
    runs,
)
from streamred.formats.messages.values import load_spans, plain_numbers
from streamred.formats.validation import (
    TEXT_RULE,
    Candidates,
    Texts,
    category_codes,
    quoted,
    validate,
)
from streamred.jit.blobs import Blobs
from streamred.model.arrays import Bools, Bytes, Floats, Ints
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.group import Group
from streamred.model.schema import DELETED, KEY, PAIR_SUFFIXES, Schema
from streamred.model.settings.inputs import RegistryConfig

_DENSE_CELLS = 1 << 22  # 64 MB; past this, the rows of deletions are left unwritten


class Plan:
    """The fields to find, each with its slot, and which of them make each column of values.

    `pairs` names further fields that bound an attribute.
    """

    def __init__(self, schema: Schema, pairs: Mapping[str, tuple[str, ...]]) -> None:
        paths = {name: schema.path(name) for name in schema.attributes}
        self.sensors = {path: column for column, path in enumerate(paths.values())}
        self.categories = {
            column: schema.value or pairs.get(name, (path,))[0]
            for column, (name, path) in enumerate(paths.items())
            if name in schema.categories
        }
        own_id = None if schema.id == KEY else schema.id
        roles = [schema.decision, own_id, schema.time, schema.sensor, DELETED]
        texts = [*filter(None, roles), *self.categories.values()]
        self.slots = {name: slot for slot, name in enumerate(dict.fromkeys(texts))}
        self.text_slots = len(self.slots)

        if schema.value:  # one column serves all the sensors
            paths, pairs = {schema.value: schema.value}, {}
        # "a_min" is no bound of "a" where it is an attribute itself, or has another role.
        taken = {*texts, *paths.values()}
        self.columns = np.full((len(paths), 1 + 2 * len(PAIR_SUFFIXES)), NOWHERE)
        for column, (name, path) in enumerate(paths.items()):
            if column in self.categories and not schema.value:
                continue
            bounds = [(path + lower, path + upper) for lower, upper in PAIR_SUFFIXES]
            names = [path, *(f for pair in bounds if taken.isdisjoint(pair) for f in pair)]
            given = tuple(dict.fromkeys(pairs.get(name, [path])))
            if given != (path,) and given not in bounds:
                names = [*given] if len(given) == 1 else [path, *given]
            slots = [self.slots.setdefault(field, len(self.slots)) for field in names]
            self.columns[column, : len(slots)] = slots

        self.kinds = [TEXT] * self.text_slots + [NUMBER] * (len(self.slots) - self.text_slots)
        time = self.slots.get(schema.time or "")
        if time is not None and texts.count(str(schema.time)) == 1 and time not in self.columns:
            self.kinds[time] = TIME

    def holds_values(self) -> Bools:
        """For each slot, and then one for all further slots, whether it is an attribute's."""
        slots = [*self.columns.ravel(), *(self.slots[f] for f in self.categories.values())]
        return np.isin(np.arange(len(self.slots) + 1), slots)


class JsonDecoder:
    """Stateless: what becomes of a message depends on that message and its schema alone.

    `flat` is as in `decoder_for`, and `file` is what a file's options and its sample add.
    """

    def __init__(
        self,
        schema: Schema,
        registry: RegistryConfig | None = None,
        *,
        flat: bool = False,
        file: FileHints | None = None,
    ) -> None:
        self.schema, self._file = schema, file
        self._meanings = ReleasedMeanings(schema) if flat else Meanings(schema, file)
        self._plan = Plan(schema, file.columns if file else {})
        self._holds_values = self._plan.holds_values()
        self._unpacker = Unpacker(
            list(self._plan.slots),
            schema.id,
            registry,
            decision=schema.decision,
            deletes=schema.upsert,
            machine_keys=schema.raw,
            reads_key=schema.id == KEY,
            flat=flat,
            kinds=self._plan.kinds,
        )

    def decode(
        self,
        values: Values,
        keys: Values | None = None,
        timestamps: Timestamps | None = None,
        schemas: Mapping[int, int] | None = None,
    ) -> Decoded:
        unpacked = self._unpacker.unpack(values := Blobs.of(values), keys, timestamps, schemas)
        written = None if timestamps is None else np.asarray(timestamps, np.float64).clip(0) / 1000
        parts, width = [], len(self.schema.attributes)
        sparse = self.schema.upsert and estimate_objects(values).sum() * width > _DENSE_CELLS
        for piece in self._unpacker.scan(unpacked):
            # "[{},{},...]" is short, and yet each of its objects gets a whole row.
            costs = piece.objects[:, END] - piece.objects[:, START] + len(self._plan.slots)
            for start, end in runs(costs, 2 * PIECE_BYTES):
                some = piece._replace(objects=piece.objects[start:end])
                part = self._decode_objects(some, unpacked.keys, written)
                parts.append(_drop_deleted_values(part) if sparse else part)

        decoded = _restore_deleted_rows(Decoded.join(parts))
        rejections = sorted(decoded.rejections + unpacked.rejections(), key=lambda r: r.record)
        return replace(decoded, rejections=rejections, schemas=unpacked.schemas)

    def estimate_objects(self, values: Values) -> Ints:
        return estimate_objects(values)

    def reject(
        self, values: Values, decoded: Decoded, rows: Bools, reason: Reason, message: str
    ) -> Decoded:
        if decoded.positions is None:
            raise ValueError("these rows did not come from a decoder")
        # Rows do not keep their text, so their messages are scanned again.
        records = np.unique(decoded.records[rows]).tolist()
        marked = set(
            zip(decoded.records[rows].tolist(), decoded.positions[rows].tolist(), strict=True)
        )
        unpacked = self._unpacker.unpack([values[at] for at in records], schemas=decoded.schemas)
        added = []
        for piece in self._unpacker.scan(unpacked):
            piece.objects[:, RECORD] = np.take(records, piece.objects[:, RECORD])
            causes = Causes(self.schema, piece)
            for row, (record, position) in enumerate(piece.objects[:, :2].tolist()):
                if (record, position) in marked:
                    fault = causes.explain(row, (reason, message), is_deletion=False)
                    added.append(piece.rejection(row, fault))
        added += [Rejection(reason, message, records[at]) for at in unpacked.refused]  # tombstones
        return replace(
            decoded,
            group=decoded.group[~rows],
            rejections=sorted(
                decoded.rejections + added, key=lambda r: (r.record, r.position or 0)
            ),
            records=decoded.records[~rows],
            positions=decoded.positions[~rows],
        )

    def _decode_objects(self, piece: Piece, keys: Texts | None, written: Floats | None) -> Decoded:
        schema, plan, (text, objects, fields) = self.schema, self._plan, piece[:3]
        faults = piece.shape_faults()
        unread = list(faults)
        objects[unread, LAST_FIELD] = objects[unread, FIRST_FIELD]
        bounds = np.empty((2, len(objects), len(plan.columns)))
        spans = np.zeros((plan.text_slots, len(objects), 2), np.int32)
        pending = np.empty((bounds.size, 5), np.int32)
        has_commas = self._meanings.has_commas
        waiting = scanner.read_bounds(
            text, objects, fields, piece.numbers, plan.columns, has_commas, spans, bounds, pending
        )

        marked = np.zeros(len(objects), bool)
        if (flags := spans[plan.slots[DELETED]]).any():
            flags, codes = scanner.distinct(text, flags)
            marked = np.array([*map(self._meanings.is_true, load_spans(text, flags))])[codes]
        found = Candidates(
            Group(bounds[0], bounds[1], np.empty(0)), faults, from_file=bool(self._file)
        )
        found.group = self._labelled(piece, spans, found, marked, keys, written)
        if waiting:
            self._finish_numbers(text, pending[:waiting], bounds, found)
        if self._file:
            bounds[0] = without_sentinels(bounds[0], bounds[1], self._file.missing)
        texts: dict[float, str] = {}
        if schema.sensor:
            listed = self._read_sensors(text, spans, bounds, found, texts)
        else:
            self._read_categories(text, spans, bounds, found, texts)
            listed = self._has_values(piece) if schema.raw else np.ones(len(objects), bool)

        # A reading of other sensors is no fault, whatever else it lacks.
        causes, other = Causes(schema, piece), ~listed
        other[unread] = False
        misnamed = causes.misnamed(other)
        faults |= misnamed
        other[list(misnamed)] = False
        group, valid, faults = validate(schema, found, ignored=other)
        ids = found.group.ids
        rejections = [
            piece.rejection(
                row, causes.explain(row, fault, marked[row]), "" if ids is None else ids[row]
            )
            for row, fault in faults.items()
        ]
        records, positions = objects[valid, RECORD], objects[valid, POSITION]
        return Decoded(group, rejections, records, texts, {}, [], positions, int(other.sum()))

    def _labelled(
        self,
        piece: Piece,
        spans: Ints,
        found: Candidates,
        marked: Bools,
        keys: Texts | None,
        written: Floats | None,
    ) -> Group:
        """The candidates' group with its classes, ids and times."""
        schema, slots, records = self.schema, self._plan.slots, piece.objects[:, RECORD]

        def texts_of(role: str, field: str) -> Texts:
            meaning = self._meanings.classes if role == "class" else self._meanings.names
            read = meaning(piece.text, spans[slots[field]])
            for row, value in read.wrong.items():
                cause = f"the {role} in {field!r} is {quoted(value)}. {TEXT_RULE}"
                found.faults.setdefault(row, ("bad_value", cause))
            return read.by_row()

        deleted = marked if schema.upsert else None
        if schema.upsert:
            spans[slots[schema.decision], marked] = 0
        moments = None if written is None else written[records]
        if schema.time:
            own = self._meanings.times(piece.text, spans[slots[schema.time]])
            if len(rows := np.flatnonzero(np.isnan(own))):
                values = load_spans(piece.text, spans[slots[schema.time], rows])
                found.bad_times = dict(zip(rows.tolist(), values, strict=True))
            timeless = deleted is not None and deleted & np.isnan(own)
            moments = own if moments is None else np.where(timeless, moments, own)
        ids, classes = None, np.full(len(records), "", object)
        if schema.id:
            role = "key" if schema.raw else "id"
            ids = texts_of(role, schema.id) if keys is None else keys[records]
        if schema.decision:
            classes = texts_of("class", schema.decision)
        return replace(found.group, classes=classes, ids=ids, times=moments, deleted=deleted)

    def _finish_numbers(self, text: Bytes, left: Ints, bounds: Floats, found: Candidates) -> None:
        """Convert what the scanner left: long numbers, exponents, and all that is wrong."""
        spans = np.ascontiguousarray(left[:, 3:])
        try:
            numbers = plain_numbers(scanner.gather(text, spans).data)
        except msgspec.DecodeError:
            numbers, values = [], load_spans(text, spans)
            for (side, row, column), value in zip(left[:, :3].tolist(), values, strict=True):
                ends = self._meanings.bounds(value, column)
                numbers.append(math.nan if ends is None else ends[side])
                if ends is None:
                    found.unreadable.setdefault((row, column), value)
        bounds[left[:, 0], left[:, 1], left[:, 2]] = np.fromiter(numbers, np.float64, len(left))

    def _read_categories(
        self, text: Bytes, spans: Ints, bounds: Floats, found: Candidates, texts: dict[float, str]
    ) -> None:
        for column, field in self._plan.categories.items():
            read = self._meanings.categories(text, spans[self._plan.slots[field]])
            bounds[:, :, column] = np.array(category_codes(read.texts, texts))[read.codes]
            found.unreadable |= {(row, column): value for row, value in read.wrong.items()}

    def _read_sensors(
        self, text: Bytes, spans: Ints, bounds: Floats, found: Candidates, texts: dict[float, str]
    ) -> Bools:
        """Say which attribute each value is of. Return the rows that are not of another sensor."""
        plan, field = self._plan, str(self.schema.sensor)
        names = self._meanings.names(text, spans[plan.slots[field]])
        sensors = np.array([plan.sensors.get(name, NOWHERE) for name in names.texts], np.int64)
        sensors, nameless = sensors[names.codes], names.by_row() == ""
        for row in np.flatnonzero(nameless).tolist():
            found.faults.setdefault(row, ("no_sensor", f"it has no sensor's name in {field!r}."))
        nominal = np.isin(sensors, list(plan.categories))
        wrong = {row: value for (row, _), value in found.unreadable.items() if not nominal[row]}
        if len(rows := np.flatnonzero(nominal)):
            read = self._meanings.categories(text, spans[plan.slots[str(self.schema.value)], rows])
            bounds[:, rows, 0] = np.array(category_codes(read.texts, texts))[read.codes]
            wrong |= {int(rows[at]): value for at, value in read.wrong.items()}
        found.unreadable = {(row, int(sensors[row])): value for row, value in wrong.items()}
        found.group = replace(found.group, sensors=sensors)
        return np.asarray((sensors != NOWHERE) | nameless)

    def _has_values(self, piece: Piece) -> Bools:
        """Whether each object has the field of any attribute, even if that is null."""
        first, last = piece.objects[:, FIRST_FIELD], piece.objects[:, LAST_FIELD]
        holds = self._holds_values.take(piece.fields[:, SLOT], mode="clip")
        before = np.concatenate([[0], np.cumsum(holds)])
        return before[last] > before[first]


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
