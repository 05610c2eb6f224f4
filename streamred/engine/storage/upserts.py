"""Which row holds each id, where a repeated id replaces its object.

Of two versions of an id the later record wins, unless it is from another partition and has an
earlier time. A time in the future, or ahead of an age window's clock, outranks only other such
times. A record that is too late for the age window replaces nothing.
"""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from math import isnan, nan
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.storage.clock import MAX_SKEW
from streamred.engine.storage.departures import Departures, Version
from streamred.engine.storage.store import NOBODY, Store
from streamred.model.arrays import Ints
from streamred.model.group import Group

UNKNOWN: Version = nan, nan
ROW_NUMBER_BYTES = 32  # as a Python int


def outlasts(store: Store, row: int, partition: float, horizon: float) -> bool:
    """Whether a version that a record has replaced may be the true one, should the clock be wrong.

    Not if the record corrects a time that is disbelieved, from the same partition.
    """
    time = store.column("times")[row]
    if not time > horizon:
        return False
    was_believed = time <= store.column("stamps")[row] < np.inf
    return bool(was_believed or partition != store.column("partitions")[row])


class Upserts:
    def __init__(self, store: Store, saved: Mapping[str, NDArray[Any]]) -> None:
        self._store = store
        self._rows: dict[str, int] = {}
        self.departures = Departures(saved)

    @property
    def nbytes(self) -> int:
        """Apart from the ids' text, which is the store's."""
        return getsizeof(self._rows) + ROW_NUMBER_BYTES * len(self._rows) + self.departures.nbytes

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """The row that holds each id, or NOBODY."""
        return np.fromiter(map(self._rows.get, ids, repeat(NOBODY)), np.int32, len(ids))

    def apply(
        self, group: Group, row: int, late: set[int], now: float, horizon: float
    ) -> tuple[Ints, Ints, int]:
        """Take in a group whose objects are stored from `row` on. `late` are some of those rows.

        Times after `horizon` are ahead of the clock. Returns the rows that must go, those that
        must go only if the clock is right, and how many deletions named no object.
        """

        def listed(column: NDArray[Any] | None, absent: object) -> list[Any]:
            return [absent] * len(group) if column is None else list(column.tolist())

        rows, unknown, future = self._rows, 0, now + MAX_SKEW
        gone: list[int] = []
        refused: list[int] = []
        ids, times, partitions = map(self._store.column, ("ids", "times", "partitions"))
        names, deletions = list(map(str, listed(group.ids, ""))), {}
        versions = zip(listed(group.times, nan), listed(group.partitions, nan), strict=True)
        departed = self._departed(names, group)
        for name, version, deletes in zip(names, versions, listed(group.deleted, 0), strict=True):
            old, (time, partition) = rows.get(name), version
            rival = departed.get(name, UNKNOWN) if old is None else (times[old], partitions[old])
            outdated = time < rival[0] and partition != rival[1] and not time <= future < rival[0]
            is_beaten = old is not None and time <= horizon < rival[0]
            outdated = (outdated and not is_beaten) or (row in late and not deletes)
            if old is not None and not outdated:
                lasts = is_beaten and outlasts(self._store, old, partition, horizon)
                (refused if lasts else gone).append(rows.pop(name))
            if deletes:
                unknown += old is None
                if not outdated and not isnan(time):
                    departed[name] = deletions[name] = version
                continue
            if outdated:
                refused.append(row)
            else:
                rows[ids[row]] = row
            row += 1
        self.departures.add(list(deletions), list(deletions.values()), evicted=False)
        return np.array(gone, np.int32), np.array(refused, np.int32), unknown

    def readmit(self, rows: Ints, horizon: float) -> Ints:
        """Take in rows that had been set aside. Returns those that lose, of them or of the held."""
        store, losers = self._store, []
        ids, times, partitions = map(store.column, ("ids", "times", "partitions"))
        departed = self.departures.find([name for name in ids[rows] if name not in self._rows])
        for row in rows.tolist():
            if (old := self._rows.get(name := ids[row])) is None:
                time, partition = departed.get(name, UNKNOWN)
                wins = not (times[row] < time and partitions[row] != partition)
            elif times[old] > horizon:
                wins = True
            elif times[row] == times[old] or partitions[row] == partitions[old]:
                wins = store.numbers[row] > store.numbers[old]
            else:
                wins = times[row] > times[old]
            if wins:
                self._rows[name] = row
            if (loser := old if wins else row) is not None:
                losers.append(loser)
        return np.array(losers, np.int32)

    def _departed(self, names: list[str], group: Group) -> dict[str, Version]:
        """Only a record that is older than some departure can lose to one."""
        if group.times is None:
            return {}
        older = compress(names, (group.times < self.departures.newest).tolist())
        return self.departures.find([name for name in older if name not in self._rows])

    def evict(self, rows: Ints, clock: float, *, remember: bool) -> None:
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
                times = np.fmin(np.fmin(times, store.column("stamps")[rows]), clock)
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
