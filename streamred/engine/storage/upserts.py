"""Which row holds each id, where a repeated id replaces its object.

Of two versions of an id the later record wins, unless it is from another partition and has an
earlier time. A time in the future outranks only other such times. A record that is too late for
the age window replaces nothing.
"""

from collections.abc import Mapping
from itertools import compress
from math import isnan, nan
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.storage.clock import MAX_SKEW
from streamred.engine.storage.departures import Departures, Version
from streamred.engine.storage.store import Store
from streamred.model.arrays import Ints
from streamred.model.group import Group

UNKNOWN: Version = nan, nan
ROW_NUMBER_BYTES = 32  # as a Python int


class Upserts:
    def __init__(self, store: Store, saved: Mapping[str, NDArray[Any]]) -> None:
        self._store = store
        self._rows: dict[str, int] = {}
        self.departures = Departures(saved)

    @property
    def nbytes(self) -> int:
        """Apart from the ids' text, which is the store's."""
        return getsizeof(self._rows) + ROW_NUMBER_BYTES * len(self._rows) + self.departures.nbytes

    def apply(self, group: Group, row: int, late: set[int], now: float) -> tuple[Ints, int]:
        """Take in a group whose objects are stored from `row` on. `late` are some of those rows.

        Returns the rows that must go, and how many deletions named no object.
        """

        def listed(column: NDArray[Any] | None, absent: object) -> list[Any]:
            return [absent] * len(group) if column is None else list(column.tolist())

        rows, gone, unknown, future = self._rows, [], 0, now + MAX_SKEW
        ids, times, partitions = map(self._store.column, ("ids", "times", "partitions"))
        names, deletions = list(map(str, listed(group.ids, ""))), {}
        versions = zip(listed(group.times, nan), listed(group.partitions, nan), strict=True)
        departed = self._departed(names, group)
        for name, version, deletes in zip(names, versions, listed(group.deleted, 0), strict=True):
            old, (time, partition) = rows.get(name), version
            rival = departed.get(name, UNKNOWN) if old is None else (times[old], partitions[old])
            outdated = time < rival[0] and partition != rival[1] and not time <= future < rival[0]
            outdated = outdated or (row in late and not deletes)
            if old is not None and not outdated:
                gone.append(rows.pop(name))
            if deletes:
                unknown += old is None
                if not outdated and not isnan(time):
                    departed[name] = deletions[name] = version
                continue
            if outdated:
                gone.append(row)
            else:
                rows[ids[row]] = row
            row += 1
        self.departures.add(list(deletions), list(deletions.values()), evicted=False)
        return np.array(gone, np.int32), unknown

    def _departed(self, names: list[str], group: Group) -> dict[str, Version]:
        """Only a record that is older than some departure can lose to one."""
        if group.times is None:
            return {}
        older = compress(names, (group.times < self.departures.newest).tolist())
        return self.departures.find([name for name in older if name not in self._rows])

    def evict(self, rows: Ints, *, remember: bool) -> None:
        """Let go of the ids of rows that have left a window."""
        if not len(rows):
            return
        store = self._store
        for name in store.column("ids")[rows].tolist():
            del self._rows[name]
        if remember:
            rows = rows[~np.isnan(store.column("times")[rows])]
            times = store.column("times")[rows]
            if "stamps" in store.columns:  # a time that the clock did not believe blocks nothing
                times = np.fmin(times, store.column("stamps")[rows])
            versions = np.column_stack([times, store.column("partitions")[rows]])
            self.departures.add(store.column("ids")[rows].tolist(), versions, evicted=True)

    def reindex(self) -> Ints:
        """Start again from the store, all of whose rows live. Returns those that must go."""
        store, self._rows = self._store, {}
        ids, times = store.column("ids")[: store.size], store.column("times")[: store.size]
        order = np.argsort(np.nan_to_num(times, nan=-np.inf), kind="stable")
        self._rows = dict(zip(ids[order].tolist(), order.tolist(), strict=True))
        outdated = np.ones(store.size, np.bool_)
        outdated[list(self._rows.values())] = False
        return np.flatnonzero(outdated).astype(np.int32)
