"""The few values of an object that decide its class. Sets of rows are bit sets.

A rule's choice of values rests on how many rows are similar on each single attribute. Those lie
within a short stretch of the column once it is sorted, so only that stretch is compared.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamred.batch.covers.codes import dense_codes
from streamred.batch.covers.table import DecisionTable
from streamred.engine.relation import TIE, similar
from streamred.jit.kernels import inlined, kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Floats, Ints

COMMON = 64  # a value that one row in so many has gets its set once, for every rule
MOST_AHEAD = 256  # rows whose rules are worked out together, before it is known which are needed

Bits = NDArray[np.uint64]


class _Columns(NamedTuple):
    """Each array but the last is (attributes, rows)."""

    lo: Floats  # sorted by the middle, as `hi` and `rows` are
    hi: Floats
    rows: Ints
    ranks: Ints  # by row, as the next three are: its place in that order
    starts: Ints  # of the stretch that may be similar
    stops: Ints
    bases: Ints  # which of `sets` has the similar rows outside that stretch
    sets: Bits


def cover_with_rules(
    table: DecisionTable, reduct: Sequence[int], cores: Bools, positive: Bools
) -> Iterator[tuple[int, list[int], int]]:
    """Yield a row, its deciding columns and their support, until each positive row has a rule.

    `cores` is (rows, reduct). A row that an earlier rule decides gets none of its own.
    """
    alpha, dominance = float(table.alpha), table.relation == "dominance"
    columns, undecided = _columns(table, reduct), _packed(positive)

    @lru_cache(256)
    def of_class(label: int) -> Bits:
        return _packed(table.labels == label)

    def rules_of(rows: Ints) -> list[tuple[int, list[bool], Bits]]:
        chosen, matches = cores[rows], np.array([*map(of_class, table.labels[rows].tolist())])
        values = np.empty((len(reduct) + 1, len(undecided)), np.uint64)
        words, flags = np.empty(len(undecided), np.int64), np.empty(len(table), bool)
        _choose_each(columns, alpha, dominance, rows, chosen, matches, values, words, flags)
        return list(zip(rows.tolist(), chosen.tolist(), matches, strict=True))

    ahead, word = 1, 0
    while len(words := word + np.flatnonzero(undecided[word:])[:ahead]):
        bits = np.flatnonzero(np.unpackbits(undecided[words].view(np.uint8), bitorder="little"))
        rows, word, needed = (64 * words[bits // 64] + bits % 64)[:ahead], int(words[0]), 0
        for found in spread(rules_of, [rows[part] for part in slices(len(rows), 16)]):
            for row, chosen, matches in found:
                if int(undecided[row >> 6]) >> (row & 63) & 1:
                    undecided &= ~matches
                    needed += 1
                    deciding = [
                        column for column, is_in in zip(reduct, chosen, strict=True) if is_in
                    ]
                    yield row, deciding, int(np.bitwise_count(matches).sum())
        ahead = min(2 * ahead, MOST_AHEAD) if 4 * needed > 3 * len(rows) else max(ahead // 2, 1)


def _packed(rows: Bools) -> Bits:
    flags = np.zeros(-(-len(rows) // 64) * 64, bool)
    flags[: len(rows)] = rows
    return np.packbits(flags, bitorder="little").view(np.uint64)


def _columns(table: DecisionTable, reduct: Sequence[int]) -> _Columns:
    size, dominance, alpha = len(table), table.relation == "dominance", float(table.alpha)
    lows, highs = np.zeros((2, len(reduct), size))
    rows, ranks, starts, stops, bases = np.zeros((5, len(reduct), size), np.int32)
    sets = [_packed(np.ones(size, bool))]  # for a missing value
    for place, column in enumerate(reduct):
        lo, hi = (
            np.ascontiguousarray(side[:, column], np.float64) for side in (table.lo, table.hi)
        )
        (low_kinds, _), (high_kinds, count) = dense_codes(lo), dense_codes(hi)
        kinds, count = dense_codes(low_kinds.astype(np.int64) * count + high_kinds)
        examples, of_missing = np.zeros(count, np.int64), len(sets)
        own_sets = np.full(count, of_missing)
        examples[kinds] = np.arange(size)
        sets.append(_packed(np.isnan(lo)))
        for kind in np.flatnonzero(COMMON * np.bincount(kinds) >= size):
            own_sets[kind], value = len(sets), (lo[examples[kind]], hi[examples[kind]])
            sets.append(_packed(similar_to(lo, hi, *value, 0.0, alpha, dominance)))
        bases[place] = np.where(np.isnan(lo), 0, own_sets[kinds])
        if (is_rare := bases[place] == of_missing).any():
            middle = lo / 2 + hi / 2
            rows[place] = order = np.argsort(middle)
            lows[place], highs[place], ranks[place, order] = lo[order], hi[order], np.arange(size)
            middle, reach = middle[order], _reach(lo[order], hi[order], alpha, dominance)
            with np.errstate(over="ignore"):
                starts[place, order] = np.searchsorted(middle, middle - reach)
                stops[place, order] = np.searchsorted(middle, middle + reach, side="right")
            stops[place] *= is_rare
    return _Columns(lows, highs, rows, ranks, starts, stops, bases, np.array(sets))


def _reach(lo: Floats, hi: Floats, alpha: float, dominance: bool) -> Floats:
    """For each value, no similar one's middle is further from its own."""
    with np.errstate(over="ignore"):
        half = hi / 2 - lo / 2
        reach = (half + np.nanmax(half)) * (alpha + TIE if dominance else 1)
        if alpha and not dominance:  # the two ends together differ by less than this share
            reach = np.minimum(reach, half * (1 - alpha) / alpha)
        return np.asarray(reach * (1 + 1e-6) + 8 * np.spacing(np.maximum(hi, -lo)))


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


@kernel
def _choose_each(
    columns: _Columns,
    alpha: float,
    dominance: bool,
    rows: Ints,
    chosen: Bools,
    matches: Bits,
    values: Bits,
    words: Ints,
    flags: Bools,
) -> None:
    """For each row, `chosen` starts as its core values and `matches` as its class's rows."""
    for number in range(len(rows)):
        row = rows[number]
        for place in range(chosen.shape[1]):
            alike, base = values[place], columns.sets[columns.bases[place, row]]
            for word in range(len(alike)):
                alike[word] = base[word]
            lo, hi, rank = columns.lo[place], columns.hi[place], columns.ranks[place, row]
            start, stop = columns.starts[place, row], columns.stops[place, row]
            value, near = (lo[rank], hi[rank]), columns.rows[place][start:stop]
            _mark_similar(lo[start:stop], hi[start:stop], *value, 0.0, alpha, dominance, flags)
            for at in range(len(near)):
                other = np.uint64(near[at])
                alike[other >> np.uint64(6)] |= np.uint64(flags[at]) << (other & np.uint64(63))
        _choose(values, matches[number], values[-1], words, chosen[number], len(flags))


@inlined
def _ones(bits: np.uint64) -> int:
    count = 0
    while bits:  # the compiler turns this loop into one instruction
        bits &= bits - np.uint64(1)
        count += 1
    return count


@inlined
def _narrow(values: Bits, chosen: Bools, size: int, left: Bits, words: Ints) -> int:
    """Leave in `left` the rows that have every chosen value, and list the words that hold any."""
    for word in range(len(left)):
        left[word] = ~np.uint64(0)
    left[-1] >>= np.uint64(-size % 64)
    for place in range(len(chosen)):
        if chosen[place]:
            alike = values[place]
            for word in range(len(left)):
                left[word] &= alike[word]
    count = 0
    for word in range(len(left)):
        words[count] = word
        count += left[word] != 0
    return count


@inlined
def _tally(left: Bits, alike: Bits, own: Bits, words: Ints, count: int) -> tuple[int, int]:
    """How many of the rows in both sets have the class, and how many have another."""
    right = wrong = 0
    for at in range(count):
        word = np.uint64(words[at])
        both = left[word] & alike[word]
        right, wrong = right + _ones(both & own[word]), wrong + _ones(both & ~own[word])
    return right, wrong


@inlined
def _choose(values: Bits, own: Bits, left: Bits, words: Ints, chosen: Bools, size: int) -> None:
    """Add to the core values in `chosen` until no other class matches, then drop what is spare.

    Each step takes the value of highest information gain, which favours rules of wide support.
    `own` ends as the rows that match.
    """
    while True:
        count = _narrow(values, chosen, size, left, words)
        right, wrong = _tally(left, left, own, words, count)
        if not wrong:
            break
        best, best_gain = 0, -inf
        for place in range(len(chosen)):
            if not chosen[place]:
                still_right, still_wrong = _tally(left, values[place], own, words, count)
                gain = still_right * (log(1 + wrong / right) - log(1 + still_wrong / still_right))
                if still_wrong < wrong and gain > best_gain:
                    best, best_gain = place, gain
        chosen[best] = True
    for place in range(len(chosen)):
        if chosen[place]:
            chosen[place] = False
            count = _narrow(values, chosen, size, left, words)
            chosen[place] = _tally(left, left, own, words, count)[1] > 0
    _narrow(values, chosen, size, left, words)
    for word in range(len(own)):
        own[word] &= left[word]
