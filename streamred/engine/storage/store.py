"""The objects, a row each, in order of acceptance.

Rows are only ever appended or marked dead, and `compact` makes new arrays. So a snapshot can read
the old ones from another thread without a copy.
"""

from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from streamred.engine.relation import TableArrays
from streamred.engine.storage.labels import Classes
from streamred.jit.kernels import kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.results import ObjectName
from streamred.model.settings import MAX_CLASSES, Settings

NOBODY = -1
Columns = dict[str, NDArray[Any]]

# The optional columns that come from a group, and what a row has if its group lacks one.
GROUP_COLUMNS = {"ids": "", "times": np.nan, "partitions": np.nan}
RESERVE_BYTES = 4 << 30  # of address space; a page costs nothing until it is written


@kernel
def _copy_values(lo: Floats, hi: Floats, values: Floats) -> bool:
    """Returns whether it stopped at a bad value."""
    for row in range(lo.shape[0]):
        bad = False
        for attribute in range(lo.shape[1]):
            low, high = lo[row, attribute], hi[row, attribute]
            missing = np.isnan(low) | np.isnan(high)
            bad |= (low > high) | np.isinf(low) | np.isinf(high)
            values[row, attribute, 0] = np.nan if missing else low
            values[row, attribute, 1] = np.nan if missing else high
        if bad:
            return True
    return False


@kernel
def _enrol(
    alive: Bools,
    labels: Ints,
    numbers: Ints,
    blockers: Ints,
    confusers: Ints,
    counts: Ints,
    start: int,
    stop: int,
    seen: int,
) -> None:
    for row in range(start, stop):
        alive[row], numbers[row] = True, seen + 1 + row - start
        blockers[row] = confusers[row] = NOBODY
        counts[labels[row]] += 1


class Store:
    values: Floats
    labels: Ints
    alive: Bools
    numbers: Ints  # in order of acceptance, from 1
    blockers: Ints  # a rival that is similar on every attribute, or NOBODY
    confusers: Ints  # a rival that is similar on the reduct, or NOBODY

    def __init__(
        self,
        settings: Settings,
        columns: Columns | None = None,
        classes: Classes | None = None,
        seen: int = 0,
    ) -> None:
        self.settings, self.classes, self.seen = settings, classes or Classes(), seen
        self._use(
            columns
            or {
                "values": np.empty((0, len(settings.attributes), 2)),
                "alive": np.empty(0, np.bool_),
                "numbers": np.empty(0, np.int64),
                **{name: np.empty(0, np.int32) for name in ("labels", "blockers", "confusers")},
            }
        )
        self.size = self.held = len(self.labels)
        self.counts = np.bincount(self.labels, minlength=MAX_CLASSES)  # of held objects, by label
        self.valueless = list(range(len(settings.attributes)))  # attributes missing from every row
        self._note_values(0)

    def _use(self, columns: Columns) -> None:
        """Beside the columns named above, there are optional ones once needed."""
        self.columns, settings = columns, self.settings
        self.values, self.labels, self.alive = (
            columns["values"],
            columns["labels"],
            columns["alive"],
        )
        self.numbers, self.blockers = columns["numbers"], columns["blockers"]
        self.confusers = columns["confusers"]
        radius = np.array([settings.radius.get(name, 0) for name in settings.attributes], float)
        dominance = settings.relation == "dominance"
        self.table = TableArrays(
            self.values, self.labels, self.alive, radius, float(settings.alpha), dominance
        )

    def column(self, name: str) -> NDArray[Any]:
        """One of the optional columns. Older rows have no id, and else NaN."""
        if name not in self.columns:
            self.columns[name] = np.empty(
                len(self.alive), StringDType() if name == "ids" else float
            )
            if name != "ids":
                self.columns[name][: self.size] = np.nan
        return self.columns[name]

    def append(self, group: Group) -> None:
        """Add every row, or raise DataError and add none."""
        start, stop = self.size, self.size + len(group)
        if stop > len(self.alive):
            self._move(slice(start), stop)
        self._write_values(group.lo, group.hi, self.values[start:stop])
        self.labels[start:stop] = self.classes.encode(group.classes, self.counts)
        for name, absent in GROUP_COLUMNS.items():
            if (given := getattr(group, name)) is not None or name in self.columns:
                self.column(name)[start:stop] = absent if given is None else given
        _enrol(
            self.alive,
            self.labels,
            self.numbers,
            self.blockers,
            self.confusers,
            self.counts,
            start,
            stop,
            self.seen,
        )
        self.size, self.held, self.seen = stop, self.held + stop - start, self.seen + stop - start
        if self.valueless:
            self._note_values(start)

    def _note_values(self, start: int) -> None:
        for stop in min(start + 16, self.size), self.size:  # the first few rows nearly always do
            if self.valueless:
                missing = np.isnan(self.values[start:stop, self.valueless, 0]).all(axis=0)
                self.valueless = np.compress(missing, self.valueless).tolist()

    def _write_values(self, lo: Floats, hi: Floats, values: Floats) -> None:
        if lo.size < 200_000:
            faulty = _copy_values(lo, hi, values)
        else:
            parts = slices(len(lo), 256)
            faulty = any(spread(lambda p: _copy_values(lo[p], hi[p], values[p]), parts))
        if faulty:
            row, column = np.argwhere((lo > hi) | np.isinf(lo) | np.isinf(hi))[0]
            raise DataError(
                f"Row {row}: {self.settings.attributes[column]!r} is [{lo[row, column]}, "
                f"{hi[row, column]}]. Give finite bounds, the lower first, or NaN if it is missing."
            )

    def kill(self, rows: Ints) -> None:
        """`rows` are alive and distinct."""
        if len(rows):
            self.alive[rows] = False
            self.held -= len(rows)
            np.subtract.at(self.counts, self.labels[rows], 1)

    def living(self, stop: int | None = None) -> Ints:
        return np.flatnonzero(self.alive[: self.size if stop is None else stop]).astype(np.int32)

    def compact(self) -> Ints:
        """Drop the dead rows. Returns each old row's new number, as `renumbering` does."""
        renumbered = renumbering(self.alive[: self.size])
        self._move(self.living(), self.held)
        self.size = self.held
        for partners in self.blockers, self.confusers:
            partners[: self.size] = renumbered[partners[: self.size]]
        return renumbered

    def _move(self, rows: slice | Ints, needed: int) -> None:
        reserve = RESERVE_BYTES // (16 * len(self.settings.attributes))
        capacity = max(2 * needed, min(16 * needed, reserve), 64)
        moved = {}
        for name, column in self.columns.items():
            moved[name] = np.empty((capacity, *column.shape[1:]), column.dtype)
            if isinstance(rows, slice):
                moved[name][rows] = column[rows]
            elif name == "values":  # without the temporary copy
                np.take(column, rows, axis=0, out=moved[name][: len(rows)], mode="clip")
            else:
                moved[name][: len(rows)] = column[rows]
        self._use(moved)

    def name(self, row: int) -> ObjectName:
        given = self.columns["ids"][row] if "ids" in self.columns else ""
        return str(given) or int(self.numbers[row])

    def named(self, names: set[ObjectName]) -> Ints:
        """The living rows that have one of these ids or, lacking an id, one of these numbers."""
        texts, rows = {str(name) for name in names}, self.living()
        numbered = np.isin(self.numbers[rows], [name for name in names if isinstance(name, int)])
        if "ids" not in self.columns:
            return rows[numbered]
        ids = self.columns["ids"][rows]
        known = np.fromiter(map(texts.__contains__, ids.tolist()), np.bool_, len(ids))
        return rows[np.where(ids == "", numbered, known)]


def renumbering(alive: Bools) -> Ints:
    """Each row's number among the living. The dead, and NOBODY itself, map to NOBODY."""
    return np.append(np.where(alive, np.cumsum(alive) - 1, NOBODY), NOBODY).astype(np.int32)
