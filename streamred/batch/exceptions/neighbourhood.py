"""Each row's nearest rows, in time that grows as n·log n.

A short table compares all pairs. A long one is halved again and again, by which of two random rows
is nearer, and only rows that end in one leaf are compared. Several such trees mend each other's
seams. The neighbours are then near, if not always the nearest, which is enough for a vote.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamred.engine.evaluation.nearest import Singles, distance
from streamred.jit import simd
from streamred.jit.kernels import kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Ints

NEIGHBOURS = 16
PAIRS = 50_000_000  # compared in all, unless the table is so long that the next two ask for more
FEWEST_TREES, LEAF = 2, 192
MOST_TREES = 6


class Space(NamedTuple):
    """The distance of two rows is the weighted sum of their differences, each at most 1."""

    values: Singles  # (rows, features), scaled by their spread; NaN is missing
    weights: Singles
    nominal: Bools  # of such a feature's values only equality means anything


def nearest_rows(space: Space) -> tuple[Ints, Singles]:
    """(rows, neighbours) twice: which they are and how far, the nearest first."""
    size = len(space.values)
    shape = size, min(NEIGHBOURS, size - 1)
    found, distances = np.full(shape, -1, np.int32), np.full(shape, np.inf, np.float32)
    trees = 1 if size**2 <= PAIRS else np.clip(PAIRS // (size * LEAF), FEWEST_TREES, MOST_TREES)
    leaf = max(LEAF, PAIRS // (size * trees))

    def compare(leaves: list[Ints], part: slice) -> None:
        for rows in leaves[part]:
            columns = np.ascontiguousarray(space.values[rows].T)
            _compare(columns, space.weights, space.nominal, rows, found, distances)

    for leaves in spread(partial(_leaves, space, leaf), range(trees)):
        spread(partial(compare, leaves), slices(len(leaves), 1))
    return found, distances


def _leaves(space: Space, most: int, seed: int) -> list[Ints]:
    """Each is shuffled, or among equal rows the first few would do all the voting."""
    random, leaves = np.random.default_rng(seed), []
    waiting = [np.arange(len(space.values), dtype=np.int32)]
    while waiting:
        if len(rows := waiting.pop()) <= most:
            leaves.append(random.permutation(rows))
            continue
        leanings, half = np.empty(len(rows), np.float32), len(rows) // 2
        first, second = rows[random.integers(len(rows), size=2)]
        _lean(*space, rows, first, second, leanings)
        rows = rows[np.argpartition(leanings, half)]
        waiting += [rows[:half], rows[half:]]
    return leaves


@kernel
def _lean(
    values: Singles,
    weights: Singles,
    nominal: Bools,
    rows: Ints,
    first: int,
    second: int,
    out: Singles,
) -> None:
    """How much nearer each row is to `second` than to `first`, in squares."""
    one, other, zero = values[first], values[second], np.float32(0)
    for place in range(len(rows)):
        simd.prefetch(values, rows[min(place + 8, len(rows) - 1)] * len(weights))
        own, total = values[rows[place]], zero
        for feature in range(len(weights)):
            value, weight = own[feature], weights[feature]
            from_one, from_other = value - one[feature], value - other[feature]
            step = from_one * from_one - from_other * from_other
            if nominal[feature]:
                step = np.float32(from_one != 0) - np.float32(from_other != 0)
            total += weight * weight * step if step == step else zero
        out[place] = total


@kernel
def _compare(
    columns: Singles, weights: Singles, nominal: Bools, rows: Ints, found: Ints, distances: Singles
) -> None:
    """Improve the neighbours of one leaf's rows, whose values are (features, rows)."""
    sums, last = np.empty(len(rows), np.float32), found.shape[1] - 1
    for place in range(len(rows)):
        sums[:] = 0
        for feature in range(len(weights)):
            value, weight, is_nominal = columns[feature, place], weights[feature], nominal[feature]
            for other in range(len(rows)):
                sums[other] += weight * distance(columns[feature, other], value, is_nominal)
        row = rows[place]
        worst, is_first_tree = distances[row, last], found[row, 0] < 0
        for step in range(1, len(rows)):  # each row starts elsewhere, so that ties fall evenly
            other = place + step - (len(rows) if place + step >= len(rows) else 0)
            if sums[other] >= worst:
                continue
            is_known = False
            if not is_first_tree:
                for slot in range(last + 1):
                    is_known |= found[row, slot] == rows[other]
            if is_known:
                continue
            slot = last
            while slot > 0 and distances[row, slot - 1] > sums[other]:
                found[row, slot] = found[row, slot - 1]
                distances[row, slot] = distances[row, slot - 1]
                slot -= 1
            found[row, slot], distances[row, slot] = rows[other], sums[other]
            worst = distances[row, last]
