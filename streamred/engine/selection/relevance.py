"""Which attributes to prefer, where a table has several reducts.

An attribute that tells many rivals apart may just be narrow and noisy, and tell everything apart.
Relevance sets that against how it treats objects of one class:

    log(share of rival pairs similar on it) / log(share of same-class pairs similar on it)

Both shares come from a ring of sampled objects, sorted by class. Turned a few steps against itself
it pairs objects of one class, and turned far it pairs rivals, with no gathering in the inner loop.
"""

import numpy as np

from streamred.engine.relation import TableArrays, similar
from streamred.jit.kernels import kernel
from streamred.model.arrays import Floats, Ints

RING = 2048
NEAR_TURNS = 16
FAR_TURNS = 24


def relevance(table: TableArrays, size: int) -> Floats:
    """Each attribute's, from a seeded sample of the table's first `size` rows."""
    rows = _ring(table, size)
    half = len(rows) // 2
    far = np.arange(1, FAR_TURNS + 1) * half // FAR_TURNS
    turns = np.array(sorted({*range(1, min(NEAR_TURNS, half) + 1), *far.tolist()} - {0}), np.int64)
    labels = np.tile(table.labels[rows], 2)
    same = np.array([labels[turn : turn + len(rows)] == labels[: len(rows)] for turn in turns])
    same = same.reshape(len(turns), len(rows)).astype(np.int64)
    counts = np.zeros((2, len(table.radius)), np.int64)
    _count_similar(table, np.tile(rows, 2), turns, same, np.empty((2, 2 * len(rows))), counts)
    friends = int(same.sum())
    of_rivals = _share(counts[0] - counts[1], same.size - friends, doubt=1)
    return np.log(of_rivals) / np.log(_share(counts[1], friends, doubt=-1))


def _share(counts: Ints, pairs: int, doubt: int) -> Floats:
    """Moved a standard error against the attribute, so that a few lucky pairs earn nothing."""
    size = pairs + 2
    share = (counts + 1) / size
    share += doubt * np.sqrt(share * (1 - share) / size)
    return np.asarray(np.clip(share, 0.5 / size, 1 - 0.5 / size))


def _ring(table: TableArrays, size: int) -> Ints:
    """Living rows by class, shuffled within it. Rare classes get more than their share."""
    random, stride = np.random.default_rng(size), size // (4 * RING) + 1
    rows = np.arange(0, size - stride + 1, stride)
    rows = random.permutation(rows + random.integers(stride, size=len(rows)))
    rows = rows[table.alive[rows]]
    rows = rows[np.argsort(table.labels[rows].astype(np.int16), kind="stable")]
    sizes = np.bincount(table.labels[rows])
    ranks = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.compress(ranks < max(RING // max(int(np.count_nonzero(sizes)), 1), 8), rows)


@kernel
def _count_similar(
    table: TableArrays, twice_round: Ints, turns: Ints, same: Ints, bounds: Floats, counts: Ints
) -> None:
    """Count each attribute's similar pairs: all of them, and those of one class."""
    lo, hi, alpha, dominance = bounds[0], bounds[1], table.alpha, table.dominance
    for attribute in range(len(table.radius)):
        for place in range(len(twice_round)):
            lo[place] = table.values[twice_round[place], attribute, 0] - table.radius[attribute]
            hi[place] = table.values[twice_round[place], attribute, 1] + table.radius[attribute]
        for turn in range(len(turns)):
            other_lo, other_hi, of_a_class = lo[turns[turn] :], hi[turns[turn] :], same[turn]
            pairs = friends = 0
            for x in range(len(of_a_class)):
                alike = similar(lo[x], hi[x], other_lo[x], other_hi[x], alpha, dominance)
                pairs += alike
                friends += alike & of_a_class[x]
            counts[0, attribute] += pairs
            counts[1, attribute] += friends
