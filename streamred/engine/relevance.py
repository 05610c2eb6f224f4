"""Which attributes to prefer, where a table has several reducts.

An attribute that tells many rivals apart may just be narrow and noisy, and tell everything apart.
Relevance sets that against how it treats objects of one class:

    log(share of rival pairs similar on it) / log(share of same-class pairs similar on it)
"""

import numpy as np

from streamred.engine.arrays import Floats, Ints
from streamred.engine.compile import kernel
from streamred.engine.relation import Table, similar_on

SAMPLED_OBJECTS = 2048
SAMPLED_PAIRS = 8192


@kernel
def _count_similar(table: Table, pairs: Ints, counts: Floats) -> None:
    for pair in range(len(pairs)):
        x, y = np.uint64(pairs[pair, 0]), np.uint64(pairs[pair, 1])
        for attribute in range(len(counts)):
            counts[attribute] += similar_on(table, x, y, attribute)


def relevance(table: Table, size: int) -> Floats:
    """Each attribute's, from a seeded sample of the table's first `size` rows."""
    rivals, friends = _sample_pairs(table, size)
    return np.log(_share(table, rivals, doubt=1)) / np.log(_share(table, friends, doubt=-1))


def _share(table: Table, pairs: Ints, doubt: int) -> Floats:
    """Moved a standard error against the attribute, so that a few lucky pairs earn nothing."""
    counts, size = np.ones(len(table.radius)), len(pairs) + 2
    _count_similar(table, pairs, counts)
    share = counts / size
    share += doubt * np.sqrt(share * (1 - share) / size)
    return np.asarray(np.clip(share, 0.5 / size, 1 - 0.5 / size))


def _sample_pairs(table: Table, count: int) -> tuple[Ints, Ints]:
    """Pairs of different classes, and of one class. Rare classes get more than their share."""
    random = np.random.default_rng(count)
    stride = count // (4 * SAMPLED_OBJECTS) + 1
    rows = np.arange(0, count - stride + 1, stride, dtype=np.int32)
    rows = random.permutation(rows + random.integers(stride, size=len(rows), dtype=np.int32))
    rows = rows[table.alive[rows]]
    rows = rows[np.argsort(table.labels[rows].astype(np.int16), kind="stable")]
    _, starts, sizes = np.unique(table.labels[rows], return_index=True, return_counts=True)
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
