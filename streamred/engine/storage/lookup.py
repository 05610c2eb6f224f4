"""Rows by a key, in a few flat arrays. A dict of lists would take ten times the memory."""

import numpy as np

from streamred.engine.storage.store import NOBODY, Store
from streamred.jit.kernels import kernel
from streamred.model.arrays import NO_ROWS, Ints
from streamred.model.results import ObjectName, Work

_KEY_RANGE = range(-(2**63), 2**63)


@kernel
def _link(keys: Ints, heads: Ints, links: Ints, start: int, stop: int) -> None:
    for entry in range(start, stop):
        bucket = keys[entry] & (len(heads) - 1)
        links[entry], heads[bucket] = heads[bucket], entry


@kernel
def _unlink(keys: Ints, heads: Ints, links: Ints, wanted: Ints) -> int:
    """Move the entries of these keys to a chain of their own, and return its first."""
    taken = NOBODY
    for key in wanted:
        bucket = key & (len(heads) - 1)
        before, entry = NOBODY, heads[bucket]
        while entry != NOBODY:
            after = links[entry]
            if keys[entry] != key:
                before = entry
            else:
                if before == NOBODY:
                    heads[bucket] = after
                else:
                    links[before] = after
                links[entry], taken = taken, entry
            entry = after
    return taken


@kernel
def _empty_chain(rows: Ints, links: Ints, first: int) -> Ints:
    count, entry = 0, first
    while entry != NOBODY:
        count, entry = count + 1, links[entry]
    found, entry = np.empty(count, np.int32), first
    for place in range(count):
        found[place], rows[entry] = rows[entry], NOBODY
        entry = links[entry]
    return found


class Multimap:
    """A hash table with chains. Any number of rows may have one key."""

    def __init__(self) -> None:
        self.size = 0  # with the entries that were taken, until it next grows
        self._keys: Ints = np.empty(0, np.int64)
        self._rows = self._links = NO_ROWS
        self._heads: Ints = np.full(1, NOBODY, np.int32)

    @property
    def nbytes(self) -> int:
        return 16 * self.size + self._heads.nbytes

    def add(self, keys: Ints, rows: Ints) -> None:
        if self.size + len(rows) > len(self._rows):
            kept = np.flatnonzero(self._rows[: self.size] != NOBODY)
            keys, rows = np.append(self._keys[kept], keys), np.append(self._rows[kept], rows)
            self.size, room = 0, 2 * len(rows)
            self._keys = np.empty(room, np.int64)
            self._rows, self._links = np.empty((2, room), np.int32)
            self._heads = np.full(1 << len(rows).bit_length(), NOBODY, np.int32)
        start, self.size = self.size, self.size + len(rows)
        self._keys[start : self.size], self._rows[start : self.size] = keys, rows
        _link(self._keys, self._heads, self._links, start, self.size)

    def take(self, keys: Ints) -> Ints:
        """Remove these keys, and return their rows in rising order, each once."""
        first = _unlink(self._keys, self._heads, self._links, keys.astype(np.int64))
        rows = _empty_chain(self._rows, self._links, first)
        return np.unique(rows) if len(rows) > 1 else rows


class Names:
    """Finds objects to delete, where ids may repeat. It is empty until the first deletion."""

    def __init__(self, store: Store, work: Work) -> None:
        self._store, self._work = store, work
        self._rows, self._indexed = Multimap(), 0

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def take(self, names: set[ObjectName]) -> Ints:
        """The living rows of these names, which the caller must kill."""
        store = self._store
        self._enter(np.arange(self._indexed, store.size, dtype=np.int32))
        self._indexed = store.size
        numbers = [name for name in names if isinstance(name, int) and name in _KEY_RANGE]
        rows = self._rows.take(np.array([*map(hash, map(str, names)), *numbers], np.int64))
        rows = rows[store.alive[rows]]
        self._work.rows_visited += len(rows)
        is_named = store.is_named(rows, names)
        self._enter(rows[~is_named])  # they only share a hash
        return rows[is_named]

    def _enter(self, rows: Ints) -> None:
        if not len(rows):
            return
        store, keys = self._store, self._store.numbers[rows]
        if (ids := store.ids(rows)) is not None:
            keys = np.where(
                ids == "", keys, np.fromiter(map(hash, ids.tolist()), np.int64, len(ids))
            )
        self._rows.add(keys, rows)
        self._work.rows_visited += len(rows)
