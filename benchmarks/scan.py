"""The baseline: the papers' algorithm, which compares each new object with each held one.

It gets every advantage: compiled, vectorised, float32, tiled for the cache, on the reduct's
attributes only, each pair once, with no reading, no positive region and no proof of minimality.
It has one thread. A sample of the pairs is timed, and scaled to all of them.
"""

import time

import numpy as np
from numba import njit

TILE = 1024
SAMPLE = 131_072  # held objects; the time for a pair does not depend on how many there are
QUERIES = 1000


@njit(fastmath=True)
def _similar_pairs(lo, hi, queries, alpha):
    """lo and hi are (tiles, attributes, TILE)."""
    total, similar = 0, np.empty(TILE, np.int32)
    for tile in range(len(lo)):
        for query in range(queries):
            for held in range(TILE):
                similar[held] = 1
            for attribute in range(lo.shape[1]):
                low, high = lo[0, attribute, query], hi[0, attribute, query]
                lows, highs = lo[tile, attribute], hi[tile, attribute]
                for held in range(TILE):
                    shared = min(high, highs[held]) - max(low, lows[held])
                    similar[held] &= shared > alpha * (
                        max(high, highs[held]) - min(low, lows[held])
                    )
            for held in range(TILE):
                total += similar[held]
    return total


def seconds_per_pair(lo, hi, columns, alpha, queries=QUERIES):
    size = max(min(len(lo), SAMPLE) // TILE, 1) * TILE
    rows = np.arange(size) % len(lo)  # a table smaller than a tile is repeated
    tiles = [
        np.nan_to_num(side[rows][:, columns])
        .reshape(size // TILE, TILE, -1)
        .swapaxes(1, 2)
        .astype(np.float32, order="C")
        for side in (lo, hi)
    ]
    times = []
    for _ in range(5 if queries > 1 else 100):
        start = time.perf_counter()
        _similar_pairs(*tiles, queries, np.float32(alpha))
        times.append(time.perf_counter() - start)
    return min(times) / (queries * size)
