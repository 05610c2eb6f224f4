"""The objects, a row each, in order of acceptance.

Rows are only ever appended or marked dead, and `compact` makes new arrays. So a snapshot can read
the old ones from another thread. Each row has a *serial*, which rises from row to row, outlasts a
compaction, and never comes again. By that a snapshot knows the rows that it has stored before.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.pages import reserve
from streamred.engine.relation import TableArrays
from streamred.engine.storage.ids import as_text, packed_ids
from streamred.engine.storage.labels import Classes
from streamred.engine.storage.values import FrozenValues, Values
from streamred.jit.kernels import kernel
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.results import ObjectName, Scale
from streamred.model.settings.reduct import MAX_CLASSES, Settings

NOBODY = -1  # in place of a row
Columns = dict[str, NDArray[Any]]

GROUP_COLUMNS = "ids", "times", "partitions"  # optional; they come from a group
WINDOW_COLUMNS = "stamps", "read_at"  # optional; the age window fills them
ROWS_PER_SCAN = 256  # for a scan of the values, which would otherwise copy the table
SAMPLED_IDS = 256  # for their usual length
ALLOCATOR_BYTES = 16  # beside each id


@kernel
def _enrol(
    alive: Bools, labels: Ints, numbers: Ints, counts: Ints, start: int, stop: int, seen: int
) -> None:
    for row in range(start, stop):
        alive[row], numbers[row] = True, seen + 1 + row - start
        counts[labels[row]] += 1


class FrozenRows:
    """The living rows of one moment, which any thread may read."""

    def __init__(
        self,
        columns: Columns,
        values: FrozenValues | None,
        serials: Callable[[], Ints],
        lineage: object,
        row_bytes: int,
    ) -> None:
        self.alive = columns.pop("alive")
        self._columns, self._values, self._serials = columns, values, serials
        self.lineage = lineage  # serials compare only within one
        self.row_bytes = row_bytes  # on average

    @cached_property
    def _living(self) -> Ints | None:
        """None if all are."""
        return None if self.alive.all() else np.flatnonzero(self.alive)

    @cached_property
    def serials(self) -> Ints:
        return self._serials()[self._rows(slice(None))]

    def _rows(self, places: slice) -> slice | Ints:
        return places if self._living is None else self._living[places]

    def take(self, start: int = 0, stop: int | None = None) -> Columns:
        """From one place among the living to another."""
        rows = self._rows(places := slice(start, stop))
        columns = {name: as_text(column[rows]) for name, column in self._columns.items()}
        if self._values is None:
            return {"values": np.empty((len(columns["labels"]), 0, 2))} | columns
        is_whole = places == slice(0, None)
        values = self._values.detach() if is_whole else self._values.take(rows, places)
        return {"values": values} | columns


class Store:
    labels: Ints
    alive: Bools
    numbers: Ints  # in order of acceptance, from 1

    def __init__(
        self,
        settings: Settings,
        saved: Columns | None = None,
        classes: Iterable[str] = (),
        seen: int = 0,
        scale: Scale | None = None,
    ) -> None:
        """`saved` are the columns that `freeze` gave. It takes them over where it can."""
        self.settings, self.classes, self.seen = settings, Classes(classes), seen
        self.scale = scale or settings.stated_scale()
        saved = saved or {
            "values": np.empty((0, len(settings.attributes), 2)),
            "labels": np.empty(0, np.int32),
            "numbers": np.empty(0, np.int64),
        }
        names = ["values", "labels", "numbers", *GROUP_COLUMNS]
        names += WINDOW_COLUMNS if settings.window and settings.window.age else ()
        columns = {n: np.require(saved[n], None, ["C", "A", "W"]) for n in names if n in saved}
        if "ids" in columns:
            columns["ids"] = self._stored_ids(columns["ids"])
        self._values = Values(columns.pop("values"))
        self.size = self.held = len(columns["labels"])
        self._use(_unshared(columns) | {"alive": np.ones(self.size, np.bool_)})
        self.counts = np.bincount(self.labels, minlength=MAX_CLASSES)  # of held objects, by label
        self.valueless = list(range(self.values.shape[1]))  # attributes missing from every row
        self._note_values(0)
        self._measured_rows = self._id_bytes = 0
        self._lineage = object()
        self._serials: Ints = NO_ROWS  # of the first rows; the others' follow on from the next
        self._next_serial = 0

    @property
    def values(self) -> Floats:
        return self._values.array

    @property
    def class_count(self) -> int:
        return int(np.count_nonzero(self.counts[: len(self.classes.names)]))

    def _use(self, columns: Columns) -> None:
        self.columns, settings, scale = columns, self.settings, self.scale
        self.labels, self.alive = columns["labels"], columns["alive"]
        self.numbers = columns["numbers"]
        radius = np.array([scale.radius.get(name, 0) for name in settings.attributes], float)
        dominance = settings.relation == "dominance"
        self.table = TableArrays(
            self.values, self.labels, self.alive, radius, scale.alpha, dominance
        )

    def rescale(self, scale: Scale) -> bool:
        """Returns whether it changes which values are similar."""
        old, self.scale = self.scale, scale
        if is_changed := (old.alpha, old.radius) != (scale.alpha, scale.radius):
            self._use(self.columns)
        return is_changed

    def column(self, name: str, ids_as: Any = object) -> NDArray[Any]:
        """One of the optional columns. Rows from before it was needed have no value in it.

        Without upserts the ids may be packed, so read them through `ids`.
        """
        if name not in self.columns:
            self.columns[name] = _empty(len(self.alive), ids_as if name == "ids" else np.float64)
            self.columns[name][: self.size] = _absent(name)
            self.note_rewritten(0)
        return self.columns[name]

    def note_rewritten(self, start: int) -> None:
        """Rows from `start` on have changed in place, so no snapshot has them yet."""
        self._keep_serials(slice(start))

    def _keep_serials(self, rows: slice | Ints) -> None:
        serials = _serials(self._serials, self._next_serial, self.size)
        self._next_serial += self.size - len(self._serials)
        self._serials = serials[rows].copy()

    def append(self, group: Group, numbers: Ints | None = None) -> None:
        """Add every row, or raise DataError and add none. Objects that had `numbers` keep them."""
        start, stop = self.size, self.size + len(group)
        if stop > len(self.alive):
            self._move(slice(start), stop)
        self._write_values(group.lo, group.hi)
        self.labels[start:stop] = self.classes.encode(group.classes, self.counts)
        if group.ids is not None:
            self._write_ids(self._stored_ids(group.ids))
        for name in GROUP_COLUMNS:
            if (given := getattr(group, name)) is None and name in self.columns:
                self.columns[name][start:stop] = _absent(name)
            elif given is not None and name != "ids":
                self.column(name)[start:stop] = given
        _enrol(self.alive, self.labels, self.numbers, self.counts, start, stop, self.seen)
        self.size, self.held, self.seen = stop, self.held + len(group), self.seen + len(group)
        if numbers is not None:
            self.numbers[start:stop], self.seen = numbers, self.seen - len(group)
        self._note_values(start)

    def _stored_ids(self, ids: NDArray[Any]) -> NDArray[Any]:
        texts = list(map(str, ids.tolist()))
        if self.settings.upsert:  # as Python's strings, which the upserts' dict can share
            return np.fromiter(texts, object, len(texts))
        return packed_ids(texts)

    def _write_ids(self, ids: NDArray[Any]) -> None:
        column = self.column("ids", ids.dtype)
        if column.dtype != ids.dtype:
            if (kind := np.result_type(column, ids)) != column.dtype:
                held, column = column[: self.size], _empty(len(column), kind)
                column[: self.size] = as_text(held) if kind.hasobject else held
                self.columns["ids"], self._measured_rows, self._id_bytes = column, 0, 0
            ids = as_text(ids) if kind.hasobject else ids
        column[self.size : self.size + len(ids)] = ids

    def ids(self, rows: Ints) -> NDArray[Any] | None:
        """Their ids, as text, unless no row has one."""
        return as_text(self.columns["ids"][rows]) if "ids" in self.columns else None

    def _write_values(self, lo: Floats, hi: Floats) -> None:
        valid = self._values.write(self.size, lo, hi)
        if self.values is not self.table.values:
            self._use(self.columns)
        if not valid:
            row, column = np.argwhere((lo > hi) | np.isinf(lo) | np.isinf(hi))[0]
            raise DataError(
                f"Row {row}: {self.settings.attributes[column]!r} is [{lo[row, column]}, "
                f"{hi[row, column]}]. Give finite bounds, the lower first, or NaN if it is missing."
            )

    def _note_values(self, start: int) -> None:
        while self.valueless and start < self.size:
            rows = slice(start, start := min(start + ROWS_PER_SCAN, self.size))
            missing = np.isnan(self.values[rows, self.valueless, 0]).all(axis=0)
            self.valueless = np.compress(missing, self.valueless).tolist()

    def count_values(self, attribute: int) -> int:
        """How many of the held objects have a value for the attribute."""
        present = ~np.isnan(self.values[: self.size, attribute, 0])
        return int(np.count_nonzero(present & self.alive[: self.size]))

    def kill(self, rows: Ints) -> None:
        """`rows` are alive and distinct."""
        if len(rows):
            self.alive[rows] = False
            self.held -= len(rows)
            np.subtract.at(self.counts, self.labels[rows], 1)

    def living(self, stop: int | None = None) -> Ints:
        return np.flatnonzero(self.alive[: self.size if stop is None else stop]).astype(np.int32)

    def by_arrival(self) -> Ints:
        """The living rows, oldest first. One that was set aside has come back after newer ones."""
        rows = self.living()
        return rows[np.argsort(self.numbers[rows], kind="stable")]

    def group(self, rows: Ints) -> Group:
        """A copy of these rows."""
        ids, times = (
            self.ids(rows),
            self.columns["times"][rows] if "times" in self.columns else None,
        )
        classes = np.array(self.classes.names, object)[self.labels[rows]]
        return Group(self.values[rows, :, 0], self.values[rows, :, 1], classes, ids, times)

    def compact(self) -> Ints:
        """Drop the dead rows. Returns each old row's new number, as `renumbering` does."""
        renumbered, rows = renumbering(self.alive[: self.size]), self.living()
        self._keep_serials(rows)
        self._values.move(rows, self.held)
        self._move(rows, self.held)
        self.size, self._measured_rows, self._id_bytes = self.held, 0, 0
        return renumbered

    def _move(self, rows: slice | Ints, needed: int) -> None:
        moved = {}
        for name, column in self.columns.items():
            moved[name], kept = _empty(max(2 * needed, 64), column.dtype), column[rows]
            moved[name][: len(kept)] = kept
        self._use(moved)

    def freeze(self, *, values: bool) -> FrozenRows:
        columns = _unshared({name: column[: self.size] for name, column in self.columns.items()})
        frozen = self._values.freeze(columns["alive"]) if values else None
        serials = partial(_serials, self._serials, self._next_serial, self.size)
        ids = self.columns.get("ids", NO_ROWS)[: self.size : self.size // SAMPLED_IDS + 1]
        row_bytes = 16 * self.values.shape[1] + self.row_bytes()
        row_bytes += sum(map(len, ids)) // max(len(ids), 1)
        return FrozenRows(columns, frozen, serials, self._lineage, row_bytes)

    def row_bytes(self) -> int:
        """Of a row's columns, apart from its values and the text of its id."""
        return sum(column.itemsize for column in self.columns.values())

    def id_bytes(self) -> int:
        """Of the ids that are Python's strings. Each is measured once."""
        if "ids" in self.columns and self.columns["ids"].dtype.hasobject:
            new = self.columns["ids"][self._measured_rows : self.size].tolist()
            self._id_bytes += sum(map(getsizeof, new)) + ALLOCATOR_BYTES * len(new)
        self._measured_rows = self.size
        return self._id_bytes

    def name(self, row: int) -> ObjectName:
        given: str | bytes = self.columns["ids"][row] if "ids" in self.columns else ""
        return (given.decode() if isinstance(given, bytes) else given) or int(self.numbers[row])

    def is_named(self, rows: Ints, names: set[ObjectName]) -> Bools:
        """Whether each row has one of these ids or, lacking an id, one of these numbers."""
        numbered = np.isin(self.numbers[rows], [name for name in names if isinstance(name, int)])
        if (ids := self.ids(rows)) is None:
            return numbered
        texts = {str(name) for name in names}
        known = np.fromiter(map(texts.__contains__, ids.tolist()), np.bool_, len(ids))
        return np.where(ids == "", numbered, known)


def _serials(first: Ints, following: int, size: int) -> Ints:
    serials = np.arange(following - len(first), following - len(first) + size)
    serials[: len(first)] = first
    return serials


def _unshared(columns: Columns) -> Columns:
    """With copies of the columns whose rows are written more than once."""
    return columns | {n: columns[n].copy() for n in ("alive", *WINDOW_COLUMNS) if n in columns}


def _absent(column: str) -> str | float:
    return "" if column == "ids" else np.nan


def _empty(rows: int, dtype: Any) -> NDArray[Any]:
    return np.empty(rows, object) if np.dtype(dtype).hasobject else reserve((rows,), dtype)


def renumbering(alive: Bools) -> Ints:
    """Each row's number among the living. The dead, and NOBODY itself, map to NOBODY."""
    return np.append(np.where(alive, np.cumsum(alive) - 1, NOBODY), NOBODY).astype(np.int32)
