"""The few values of an object that decide its class. Sets of rows are bit sets."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from streamred.batch.covers.table import DecisionTable
from streamred.engine.relation import similar
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Floats

CACHED_BYTES = 64 << 20  # for the bit sets of values, which recur from rule to rule

Bits = NDArray[np.uint64]


def cover_with_rules(
    table: DecisionTable, reduct: Sequence[int], cores: Bools, positive: Bools
) -> Iterator[tuple[int, list[int], int]]:
    """Yield a row, its deciding columns and their support, until each positive row has a rule.

    `cores` is (rows, reduct). A row that an earlier rule decides gets none of its own.
    """
    lo, hi = (np.ascontiguousarray(side[:, reduct].T, np.float64) for side in (table.lo, table.hi))
    flags = np.zeros(-(-len(table) // 64) * 64, bool)

    def packed(rows: Bools) -> Bits:
        flags[: len(table)] = rows
        return np.packbits(flags, bitorder="little").view(np.uint64)

    @lru_cache(CACHED_BYTES // (len(flags) // 8 + 200))
    def alike(place: int, low: float, high: float) -> Bits:
        dominance = table.relation == "dominance"
        _mark_similar(lo[place], hi[place], low, high, 0.0, table.alpha, dominance, flags)
        return packed(flags[: len(table)])

    @lru_cache(256)
    def of_class(label: int) -> tuple[Bits, Bits]:
        return packed(table.labels == label), packed(table.labels != label)

    undecided = packed(positive)
    values = np.empty((len(reduct), len(undecided)), np.uint64)
    matches, rivals = np.empty_like(undecided), np.empty_like(undecided)
    for row in np.flatnonzero(positive).tolist():
        if not int(undecided[row >> 6]) >> (row & 63) & 1:
            continue
        for place, value in enumerate(zip(lo[:, row].tolist(), hi[:, row].tolist(), strict=True)):
            values[place] = alike(place, *value)
        chosen = cores[row].copy()
        _choose(values, *of_class(table.labels[row]), chosen, matches, rivals)
        undecided &= ~matches
        columns = [reduct[place] for place in np.flatnonzero(chosen).tolist()]
        yield row, columns, int(np.bitwise_count(matches).sum())


def similar_to(
    lo: Floats, hi: Floats, low: float, high: float, radius: float, alpha: float, dominance: bool
) -> Bools:
    """Which values are similar to [low, high], once all are widened."""
    out = np.empty(len(lo), bool)
    _mark_similar(lo, hi, low, high, radius, alpha, dominance, out)
    return out


@kernel
def _mark_similar(
    lo: Floats,
    hi: Floats,
    low: float,
    high: float,
    radius: float,
    alpha: float,
    dominance: bool,
    out: Bools,
) -> None:
    low, high = low - radius, high + radius
    for row in range(len(lo)):
        out[row] = similar(low, high, lo[row] - radius, hi[row] + radius, alpha, dominance)


@inlined
def _count_shared(first: Bits, second: Bits) -> int:
    count = 0
    for word in range(len(first)):
        bits = first[word] & second[word]
        while bits:  # the compiler turns this loop into one instruction
            bits &= bits - np.uint64(1)
            count += 1
    return count


@inlined
def _narrow(rows: Bits, values: Bits, chosen: Bools, out: Bits) -> None:
    for word in range(len(rows)):
        out[word] = rows[word]
    for place in range(len(chosen)):
        if chosen[place]:
            for word in range(len(rows)):
                out[word] &= values[place, word]


@kernel
def _choose(
    values: Bits, own: Bits, others: Bits, chosen: Bools, matches: Bits, rivals: Bits
) -> None:
    """Add to the core values in `chosen` until no other class matches, then drop what is spare.

    Each step takes the value of highest information gain, which favours rules of wide support.
    `matches` ends as the rows that match.
    """
    while True:
        _narrow(own, values, chosen, matches)
        _narrow(others, values, chosen, rivals)
        right, wrong = _count_shared(matches, own), _count_shared(rivals, others)
        if not wrong:
            break
        best, best_gain = 0, -inf
        for place in range(len(chosen)):
            still_wrong = wrong if chosen[place] else _count_shared(rivals, values[place])
            if still_wrong < wrong:
                still_right = _count_shared(matches, values[place])
                gain = still_right * (log(1 + wrong / right) - log(1 + still_wrong / still_right))
                if gain > best_gain:
                    best, best_gain = place, gain
        chosen[best] = True
    for place in range(len(chosen)):
        if chosen[place]:
            chosen[place] = False
            _narrow(others, values, chosen, rivals)
            chosen[place] = _count_shared(rivals, others) > 0
    _narrow(own, values, chosen, matches)
