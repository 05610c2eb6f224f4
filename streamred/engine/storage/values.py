"""The objects' intervals, which are most of a wide table's memory."""

from collections.abc import Sequence
from threading import Lock
from weakref import WeakSet, ref

import numpy as np

from streamred.engine.pages import release, reserve
from streamred.jit.kernels import kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Floats, Ints

GROWTH = 16  # spare rows are only address space, so grow by much and move seldom
RESERVE_BYTES = 4 << 30  # beyond this it only doubles, or the system might refuse the mapping
MOVE_BYTES = 2 << 20  # a move holds this much twice, and not the whole table
PARALLEL_VALUES = 200_000  # fewer are copied sooner than a thread wakes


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


def rearranged(values: Floats, old: Sequence[str], new: Sequence[str]) -> Floats:
    """From the attributes `old` to the attributes `new`. An added one is missing throughout."""
    if new == old:
        return values
    moved = np.full((len(values), len(new), 2), np.nan)
    for column, name in enumerate(new):
        if name in old:
            moved[:, column] = values[:, old.index(name)]
    return moved


class FrozenValues:
    """Those of the rows that lived at one moment."""

    def __init__(self, values: Floats, alive: Bools) -> None:
        self._values, self._alive, self._lock = values, alive, Lock()

    def take(self, rows: slice | Ints, places: slice) -> Floats:
        """`rows` are living ones, and `places` are where they stand among the living."""
        values = self._values
        return values[places if len(values) < len(self._alive) else rows]

    def detach(self) -> Floats:
        """All of them. If some rows are dead, whoever first asks makes the copy."""
        with self._lock:
            if len(rows := np.flatnonzero(self._alive)) < len(self._values):
                living = reserve((len(rows), *self._values.shape[1:]), np.float64)
                self._values = np.take(self._values, rows, axis=0, out=living, mode="clip")
            return self._values


class Values:
    """A row is written once, so another thread can read it for a snapshot."""

    def __init__(self, array: Floats) -> None:
        self.array = array  # (rows, attributes, lo and hi), with rows to spare
        self._snapshots: WeakSet[FrozenValues] = WeakSet()
        self._views: list[ref[Floats]] = []
        self._is_ours = False  # the caller may still read the array that it gave

    def write(self, start: int, lo: Floats, hi: Floats) -> bool:
        """Returns whether all the intervals are valid. `start` is the number of rows in use."""
        if (stop := start + len(lo)) > len(self.array):
            self.move(np.arange(start), stop)
        values = self.array[start:stop]
        if lo.size < PARALLEL_VALUES:
            return not _copy_values(lo, hi, values)
        parts = slices(len(lo), 256)
        return not any(spread(lambda p: _copy_values(lo[p], hi[p], values[p]), parts))

    def freeze(self, alive: Bools) -> FrozenValues:
        """The living rows as they are now, for any thread."""
        # By way of the buffer, so that views of this view keep it alive and not only the array.
        view = np.asarray(self.array[: len(alive)].data)
        self._views = [ref(view), *(other for other in self._views if other() is not None)]
        self._snapshots.add(snapshot := FrozenValues(view, alive))
        return snapshot

    def move(self, rows: Ints, needed: int) -> None:
        """Keep these rows, which rise, in a new array of `needed` rows at least."""
        for snapshot in self._snapshots:
            snapshot.detach()  # with a copy of its own, it does not keep the old array in memory
        old, row_bytes = self.array, 16 * self.array.shape[1]
        unshared = self._is_ours and all(view() is None for view in self._views)
        capacity = max(2 * needed, min(GROWTH * needed, RESERVE_BYTES // row_bytes), 64)
        self.array, self._is_ours = reserve((capacity, *old.shape[1:]), np.float64), True
        self._snapshots, self._views = WeakSet(), []
        step = MOVE_BYTES // row_bytes
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            np.take(old, some, axis=0, out=self.array[start : start + len(some)], mode="clip")
            if unshared:
                release(old, int(some[-1]))
