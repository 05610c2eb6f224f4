"""Which row holds each id, where a repeated id replaces its object."""

from collections import OrderedDict
from hashlib import blake2b
from math import isnan, nan

import numpy as np

from streamred.engine.arrays import Ints
from streamred.engine.group import Group
from streamred.engine.store import Store

REMEMBERED_DELETIONS = 100_000


def _digest(name: str) -> int:
    """Stands for a deleted id, which may itself be data that has to go."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)


class Upserts:
    """Of two versions of an id, the later time wins; without times, or in a tie, the later row."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[str, int] = {}
        # So that an older version, arriving late from another partition, stays deleted.
        self.deleted_at: OrderedDict[int, float] = OrderedDict()

    def apply(self, group: Group, row: int) -> tuple[Ints, int]:
        """Take in a group whose objects are stored from `row` on.

        Returns the rows that must go, and how many deletions named no object.
        """
        if group.ids is None:
            raise ValueError("upserts need ids")
        rows, stored, gone, unknown = self._rows, self._store.column("times"), [], 0
        times = [nan] * len(group) if group.times is None else group.times.tolist()
        deleted = [False] * len(group) if group.deleted is None else group.deleted.tolist()
        for name, time, deletes in zip(map(str, group.ids.tolist()), times, deleted, strict=True):
            old = rows.get(name)
            if old is not None:
                outdated = time < stored[old]
            else:
                outdated = bool(self.deleted_at) and time < self.deleted_at.get(_digest(name), nan)
            if old is not None and not outdated:
                gone.append(rows.pop(name))
            if deletes:
                unknown += old is None
                if not outdated and not isnan(time):
                    self._remember(name, time)
                continue
            if outdated:
                gone.append(row)
            else:
                rows[name] = row
            row += 1
        return np.array(gone, np.int32), unknown

    def _remember(self, name: str, time: float) -> None:
        self.deleted_at[_digest(name)] = time
        if len(self.deleted_at) > REMEMBERED_DELETIONS:
            self.deleted_at.popitem(last=False)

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
