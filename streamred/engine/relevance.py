"""Which attributes to prefer, where a table has several reducts.

An attribute that tells many rivals apart may just be narrow and noisy, and tell everything apart.
Relevance sets that against how it treats objects of one class:

    log(share of rival pairs similar on it) / log(share of same-class pairs similar on it)
"""

import numpy as np

from streamred.engine.arrays import Floats, Ints
from streamred.engine.relation import apart
from streamred.engine.store import Store

SAMPLED_OBJECTS = 2048
SAMPLED_PAIRS = 8192


class Relevance:
    """Estimated from a seeded sample, and again once the table has changed by a third."""

    def __init__(self, store: Store) -> None:
        settings = store.settings
        self._store = store
        self._costs = np.array([settings.cost.get(name, 1.0) for name in settings.attributes])
        self._stale_at = -1
        self._merits = self._rival_shares = np.empty(0)

    def merits(self) -> Floats:
        """Each attribute's relevance for its cost."""
        self._refresh()
        return self._merits

    def rival_shares(self) -> Floats:
        """For each attribute, the share of rival pairs that it does not tell apart."""
        self._refresh()
        return self._rival_shares

    def _refresh(self) -> None:
        store = self._store
        if store.seen < self._stale_at:
            return
        rivals, friends = _sample_pairs(store)
        self._stale_at = store.seen + (store.held // 2 if len(rivals) else 0) + 1
        self._rival_shares = self._share_similar(rivals, doubt=1)
        relevance = np.log(self._rival_shares) / np.log(self._share_similar(friends, doubt=-1))
        self._merits = relevance / self._costs

    def _share_similar(self, pairs: Ints, doubt: int) -> Floats:
        """Moved a standard error against the attribute, so that a few lucky pairs earn nothing."""
        every = np.arange(len(self._costs))
        size = len(pairs) + 2
        share = (len(pairs) + 1 - apart(self._store.table, pairs, every).sum(axis=0)) / size
        share += doubt * np.sqrt(share * (1 - share) / size)
        return np.asarray(np.clip(share, 0.5 / size, 1 - 0.5 / size))


def _sample_pairs(store: Store) -> tuple[Ints, Ints]:
    """Pairs of different classes, and of one class. Rare classes get more than their share."""
    random = np.random.default_rng(store.seen)
    rows = random.choice(store.size, min(store.size, 8 * SAMPLED_OBJECTS), replace=False)
    rows = rows[store.alive[rows]]
    rows = rows[np.argsort(store.labels[rows].astype(np.int16), kind="stable")]
    _, starts, sizes = np.unique(store.labels[rows], return_index=True, return_counts=True)
    if len(sizes) < 2:
        return np.empty((0, 2), np.int32), np.empty((0, 2), np.int32)
    most = max(SAMPLED_OBJECTS // len(sizes), 8)
    rows = rows[np.arange(len(rows)) - np.repeat(starts, sizes) < most]
    sizes = np.minimum(sizes, most)

    x = np.sort(random.integers(len(rows), size=min(SAMPLED_PAIRS, len(rows) ** 2)))
    start, size = np.repeat(np.cumsum(sizes) - sizes, sizes)[x], np.repeat(sizes, sizes)[x]
    rival = (start + size + random.integers(len(rows) - size)) % len(rows)
    friend = start + (x - start + 1 + random.integers(np.maximum(size - 1, 1))) % size
    return rows[np.column_stack([x, rival])], rows[np.column_stack([x, friend])[size > 1]]
