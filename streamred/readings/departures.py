"""The windows that have left the table, so that a straggler does not make a part of one anew.

They are kept as runs of windows that follow one another, so a steady key needs one. A single mark
for each key would not do: one reading from the year 2099 would block all that came after it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Bools, Floats, Ints
from streamred.readings.grid import Places, places

REMEMBERED = 100_000  # runs, and one more for each window that is still there


class Departures:
    def __init__(self, saved: Mapping[str, NDArray[Any]]) -> None:
        runs = saved.get("departures", np.empty((0, 4), np.int64))
        keys, firsts, stops, self._ages = runs.T
        self._firsts, self._stops = places(keys, firsts), places(keys, stops)

    def save(self) -> dict[str, NDArray[Any]]:
        columns = self.keys, self._firsts.imag, self._stops.imag, self._ages
        return {"departures": np.column_stack(columns).astype(np.int64)}

    @property
    def keys(self) -> Ints:
        return self._firsts.real.astype(np.int32)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self._firsts, self._stops, self._ages))

    def contain(self, windows: Places) -> Bools:
        started = self._firsts.searchsorted(windows, "right")
        return started > self._stops.searchsorted(windows, "right")

    def newest(self, keys: int) -> Floats:
        """For each of so many keys, the index of its last window that has left."""
        newest = np.full(keys, -np.inf)
        np.maximum.at(newest, self.keys, self._stops.imag - 1)
        return newest

    def add(self, firsts: Places, stops: Places, spare: int) -> None:
        """Add runs. Beyond the limit and `spare`, those that grew longest ago are forgotten."""
        if not len(firsts):
            return
        ages = np.append(self._ages + 1, np.zeros(len(firsts), np.int64))
        firsts, stops = np.append(self._firsts, firsts), np.append(self._stops, stops)
        order = np.argsort(firsts, kind="stable")
        # Sorted apart, the starts and stops of runs that overlap still describe their union.
        firsts, stops = firsts[order], np.sort(stops)
        heads = np.flatnonzero(np.append(True, firsts[1:] > stops[:-1]))
        tails, ages = np.append(heads[1:], len(firsts)) - 1, np.minimum.reduceat(ages[order], heads)
        kept = np.sort(np.argsort(ages, kind="stable")[: REMEMBERED + spare])
        self._firsts, self._stops, self._ages = firsts[heads[kept]], stops[tails[kept]], ages[kept]
