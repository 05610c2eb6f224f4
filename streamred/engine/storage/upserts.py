"""Which row holds each id, where a repeated id replaces its object."""

from collections import OrderedDict
from hashlib import blake2b
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.storage.store import Store
from streamred.model.arrays import Ints
from streamred.model.group import Group

REMEMBERED_DELETIONS = 100_000


def _digest(name: str) -> int:
    """Stands for a deleted id, which may itself be data that has to go."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)


Version = tuple[float, float]  # its time and its partition; NaN where unknown


class Upserts:
    """Of two versions of an id the later row wins, unless from another partition and older."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[str, int] = {}
        # So that an older version, arriving late from another partition, stays deleted.
        self.deletions: OrderedDict[int, Version] = OrderedDict()

    def apply(self, group: Group, row: int) -> tuple[Ints, int]:
        """Take in a group whose objects are stored from `row` on.

        Returns the rows that must go, and how many deletions named no object.
        """

        def listed(column: NDArray[Any] | None, absent: object) -> list[Any]:
            return [absent] * len(group) if column is None else list(column.tolist())

        rows, gone, unknown = self._rows, [], 0
        times, partitions = self._store.column("times"), self._store.column("partitions")
        versions = zip(listed(group.times, nan), listed(group.partitions, nan), strict=True)
        names, deleted = map(str, listed(group.ids, "")), listed(group.deleted, False)
        for name, (time, partition), deletes in zip(names, versions, deleted, strict=True):
            old, known = rows.get(name), (nan, nan)
            if old is not None:
                known = times[old], partitions[old]
            elif self.deletions:
                known = self.deletions.get(_digest(name), known)
            outdated = time < known[0] and partition != known[1]
            if old is not None and not outdated:
                gone.append(rows.pop(name))
            if deletes:
                unknown += old is None
                if not outdated and not isnan(time):
                    self._remember(name, (time, partition))
                continue
            if outdated:
                gone.append(row)
            else:
                rows[name] = row
            row += 1
        return np.array(gone, np.int32), unknown

    def _remember(self, name: str, version: Version) -> None:
        self.deletions[digest := _digest(name)] = version
        self.deletions.move_to_end(digest)
        if len(self.deletions) > REMEMBERED_DELETIONS:
            self.deletions.popitem(last=False)

    def forget(self, rows: Ints) -> None:
        for name in self._store.column("ids")[rows].tolist():
            del self._rows[name]

    def reindex(self) -> Ints:
        """Start again from the store, all of whose rows live. Returns those that must go."""
        store, self._rows = self._store, {}
        ids, times = store.column("ids")[: store.size], store.column("times")[: store.size]
        order = np.argsort(np.nan_to_num(times, nan=-np.inf), kind="stable")
        self._rows = dict(zip(ids[order].tolist(), order.tolist(), strict=True))
        outdated = np.ones(store.size, np.bool_)
        outdated[list(self._rows.values())] = False
        return np.flatnonzero(outdated).astype(np.int32)
