"""For each class, its living rows in the order of a key.

These are pairing heaps. A row that dies stays in its heap until it comes to the top.
"""

from typing import NamedTuple

import numpy as np

from streamred.engine.storage.store import NOBODY, Store
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.results import Work


class _Nodes(NamedTuple):
    """By row."""

    keys: Floats
    children: Ints  # the first of each
    siblings: Ints


@inlined
def _meld(nodes: _Nodes, a: int, b: int) -> int:
    if a == NOBODY or b == NOBODY:
        return max(a, b)
    if nodes.keys[b] < nodes.keys[a]:
        a, b = b, a
    nodes.siblings[b], nodes.children[a] = nodes.children[a], b
    return a


@inlined
def _without_top(nodes: _Nodes, top: int) -> int:
    """Meld the children in pairs, and then the pairs from the last to the first."""
    pairs, child = NOBODY, nodes.children[top]
    while child != NOBODY:
        second = nodes.siblings[child]
        rest = NOBODY if second == NOBODY else nodes.siblings[second]
        pair = _meld(nodes, child, second)
        nodes.siblings[pair], pairs, child = pairs, pair, rest
    top = NOBODY
    while pairs != NOBODY:
        rest = nodes.siblings[pairs]
        top, pairs = _meld(nodes, top, pairs), rest
    return top


@kernel
def _push(nodes: _Nodes, tops: Ints, lasts: Ints, labels: Ints, rows: Ints) -> None:
    """A row that comes in order hangs below the last, so a stream's heap is a queue."""
    for row in rows:
        heap = labels[row] if len(tops) > 1 else 0
        nodes.children[row], last = NOBODY, lasts[heap]
        if last != NOBODY and nodes.keys[last] <= nodes.keys[row]:
            _meld(nodes, last, row)
        else:
            tops[heap] = _meld(nodes, tops[heap], row)
        lasts[heap] = row


@kernel
def _pop(
    nodes: _Nodes, tops: Ints, lasts: Ints, alive: Bools, limits: Floats, counts: Ints, out: Ints
) -> tuple[int, int]:
    """Returns how many living rows it has put in `out`, and how many it has removed in all."""
    found = removed = 0
    for heap in range(len(limits)):
        while tops[heap] != NOBODY:
            top = tops[heap]
            if alive[top]:
                if found == len(out) or counts[heap] <= 0 or not nodes.keys[top] <= limits[heap]:
                    break
                out[found], found = top, found + 1
                counts[heap] -= 1
            if lasts[heap] == top:
                lasts[heap] = NOBODY
            tops[heap], removed = _without_top(nodes, top), removed + 1
    return found, removed


class Heaps:
    """One for each class or, without `per_class`, one for all. They last until a compaction."""

    def __init__(self, store: Store, work: Work, *, per_class: bool) -> None:
        self._store, self._work, self._per_class = store, work, per_class
        self._nodes = _Nodes(np.empty(0), NO_ROWS, NO_ROWS)
        self._tops, self._lasts = np.full((2, len(store.counts) if per_class else 1), NOBODY, "i4")

    @property
    def nbytes(self) -> int:
        return 16 * min(len(self._nodes.keys), self._store.size)

    @property
    def _count(self) -> int:
        return len(self._store.classes.names) if self._per_class else 1

    def push(self, rows: Ints, keys: Floats | Ints) -> None:
        """Each row may come once."""
        store, old = self._store, self._nodes
        if store.size > len(old.keys):
            room = len(store.alive)
            self._nodes = _Nodes(np.empty(room), *np.empty((2, room), np.int32))
            for array, moved in zip(old, self._nodes, strict=True):
                moved[: len(array)] = array
        self._nodes.keys[rows] = keys
        _push(self._nodes, self._tops, self._lasts, store.labels, rows)
        self._work.rows_visited += len(rows)

    def pop(self, limits: Floats | None = None, counts: Ints | None = None) -> Ints:
        """Remove each heap's first living rows: up to a key in `limits`, or `counts` of them."""
        store, heaps = self._store, self._count
        limits = np.full(heaps, np.inf) if limits is None else limits
        counts = np.full(heaps, store.size) if counts is None else counts.astype(np.int64)
        found: list[Ints] = []
        while not found or len(found[-1]) == 256 << (len(found) - 1):
            out = np.empty(256 << len(found), np.int32)
            heads = self._tops, self._lasts
            count, removed = _pop(self._nodes, *heads, store.alive, limits, counts, out)
            self._work.rows_visited += removed
            found.append(out[:count])
        return np.concatenate(found)

    def first(self) -> Ints:
        """The living row with the least key, of each heap that has one."""
        self.pop(counts=np.zeros(self._count, np.int64))
        tops: Ints = self._tops[: self._count]
        return np.compress(tops != NOBODY, tops)
