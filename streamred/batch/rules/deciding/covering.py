"""Gives a rule to each positive row that no earlier rule decides. Sets of rows are bit sets.

A rule's choice of values rests on how many rows are similar on each single attribute. Those lie
within a short stretch of the column once it is sorted, so only that stretch is compared. Where
most rows of a long table need a rule of their own, `tiled.py` makes the same choices sooner.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamred.batch.covers.codes import dense_codes
from streamred.batch.covers.table import DecisionTable
from streamred.batch.rules.deciding.choice import add, drop, narrow
from streamred.batch.rules.deciding.tiled import Choices, choose_in_tiles
from streamred.batch.rules.similarity import mark_similar, similar_to
from streamred.engine.relation import TIE
from streamred.jit.kernels import kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Floats, Ints

COMMON = 64  # a value that one row in so many has gets its set once, for every rule
MOST_AHEAD = 256  # rows whose rules are worked out together, before it is known which are needed
LEAST_TILED_WORK = 5e8  # comparisons still to make, which repay the arranging of tiles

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

    def deciding(chosen: list[bool]) -> list[int]:
        return [*compress(reduct, chosen)]

    def the_rest(rows: Ints, choices: Choices) -> Iterator[tuple[int, list[int], int]]:
        waiting = _unpacked(undecided)
        for number, row in enumerate(rows.tolist()):
            if waiting[row]:
                matches = choices.matches[number, : (support := int(choices.supports[number]))]
                if len(matches) < support:
                    matches = np.flatnonzero(_unpacked(rules_of(rows[number, None])[0][2]))
                waiting[matches] = False
                yield row, deciding(choices.chosen[number].tolist()), support

    ahead, word, may_tile = 1, 0, _are_mostly_rare(columns)
    while len(words := word + np.flatnonzero(undecided[word:])[:ahead]):
        if may_tile and ahead == MOST_AHEAD:  # so most of the other rows will need a rule too
            rows, may_tile = np.flatnonzero(_unpacked(undecided)), False
            work = (columns.stops - columns.starts)[:, rows].clip(0).sum(dtype=np.int64)
            if work >= LEAST_TILED_WORK and (
                choices := choose_in_tiles(table, reduct, cores, rows)
            ):
                yield from the_rest(rows, choices)
                return
        bits = np.flatnonzero(_unpacked(undecided[words]))
        rows, word, needed = (64 * words[bits // 64] + bits % 64)[:ahead], int(words[0]), 0
        for found in spread(rules_of, [rows[part] for part in slices(len(rows), 16)]):
            for row, chosen, matches in found:
                if int(undecided[row >> 6]) >> (row & 63) & 1:
                    undecided &= ~matches
                    needed += 1
                    yield row, deciding(chosen), int(np.bitwise_count(matches).sum())
        ahead = min(2 * ahead, MOST_AHEAD) if 4 * needed > 3 * len(rows) else max(ahead // 2, 1)


def _are_mostly_rare(columns: _Columns) -> bool:
    """Tiles gain nothing on a common value, whose set is ready."""
    return 2 * int(np.count_nonzero(columns.stops)) > columns.stops.size


def _unpacked(rows: Bits) -> Bools:
    return np.unpackbits(rows.view(np.uint8), bitorder="little").view(bool)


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
    """For each row, `chosen` starts as its core values and `matches` as its class's rows.

    They end as its deciding values, and the rows that match those.
    """
    for number in range(len(rows)):
        row = rows[number]
        for place in range(chosen.shape[1]):
            alike, base = values[place], columns.sets[columns.bases[place, row]]
            for word in range(len(alike)):
                alike[word] = base[word]
            lo, hi, rank = columns.lo[place], columns.hi[place], columns.ranks[place, row]
            start, stop = columns.starts[place, row], columns.stops[place, row]
            value, near = (lo[rank], hi[rank]), columns.rows[place][start:stop]
            mark_similar(lo[start:stop], hi[start:stop], *value, 0.0, alpha, dominance, flags)
            for at in range(len(near)):
                other = np.uint64(near[at])
                alike[other >> np.uint64(6)] |= np.uint64(flags[at]) << (other & np.uint64(63))
        own, left, size = matches[number], values[-1], len(flags)
        add(values, own, left, words, chosen[number], size)
        drop(values, own, left, words, chosen[number], size, 0, chosen.shape[1])
        narrow(values, chosen[number], size, left, words)
        for word in range(len(own)):
            own[word] &= left[word]
