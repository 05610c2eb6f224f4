"""Every row's keys, on the ranges that let the fewest rivals through.

Eight ranges make a *band*, in which each object has one cache line of keys.
"""

import numpy as np

from streamred.engine.index.keys import UNUSED, choose_origins, fill_keys, ranges_of
from streamred.engine.pages import reserve
from streamred.engine.relation import TableArrays
from streamred.jit.simd import LANES, Keys
from streamred.jit.threads import spread
from streamred.model.arrays import Floats, Ints

BAND = LANES // 2
# Ranges are chosen at most rebuilds, and only their rough order matters, so the sample is small.
SAMPLED_ROWS = 64
SAMPLED_PAIRS = 1024
ROWS_PER_PIECE = 2048  # their values stay in the cache from one band to the next
HYSTERESIS = 0.7  # a range keeps its place unless another lets this much less through

Layout = tuple[tuple[int, float], ...]  # the range at each place, and its origin
BandPlan = tuple[Ints, Floats, Ints]  # a band's ranges, their origins and their places in it


class Bands:
    def __init__(self) -> None:
        self.layout: Layout = ()  # keys from two times are comparable where this agrees
        self.keys: Keys = np.empty((0, 0, LANES), np.int32)  # (bands, rows, LANES)
        self._size = 0
        self._plans: list[BandPlan] = []

    @property
    def nbytes(self) -> int:
        return self.keys[:, : self._size].nbytes

    def choose(
        self, table: TableArrays, attributes: tuple[int, ...], bands: int, size: int
    ) -> None:
        """A range that stays keeps its place, so that older segments can still use it."""
        shares, origins = _sample_ranges(table, ranges_of(table, attributes), size)
        layout: list[tuple[int, float]] = []
        while shares and len(layout) < BAND * bands:
            old = self.layout[len(layout) : len(layout) + BAND] or ((UNUSED, 0.0),) * BAND
            favoured = {r: HYSTERESIS for r, _ in old}
            best = sorted(shares, key=lambda r: shares[r] * favoured.get(r, 1))[:BAND]
            new = iter([(r, origins[r]) for r in best if r not in favoured])
            layout += [place if place[0] in best else next(new, (UNUSED, 0.0)) for place in old]
            shares = {r: share for r, share in shares.items() if r not in best}

        changed = [p for p, place in enumerate(layout) if self.layout[p : p + 1] != (place,)]
        self.layout = tuple(layout)
        self._plans = self._plans_for(list(range(len(layout))))
        self._reserve(self.keys.shape[1])
        self._fill(table, 0, self._size, self._plans_for(changed))

    def extend(self, table: TableArrays, size: int) -> None:
        if size > self._size:
            if size > self.keys.shape[1]:
                self._reserve(len(table.values))
            self._fill(table, self._size, size, self._plans)
            self._size = size

    def _plans_for(self, places: list[int]) -> list[BandPlan]:
        """For each band, how to fill those of the places that are its own."""
        plans: list[BandPlan] = []
        for band in range(len(self.layout) // BAND):
            own = [p for p in places if p // BAND == band]
            ranges = np.array([self.layout[p][0] for p in own], np.int64)
            origins = np.array([self.layout[p][1] for p in own], np.float64)
            plans.append((ranges, origins, np.array(own, np.int64) % BAND))
        return plans

    def _reserve(self, capacity: int) -> None:
        keys, size = self.keys, self._size
        if (shape := (len(self._plans), capacity, LANES)) != keys.shape:
            self.keys = reserve(shape, np.int32)
            self.keys[: len(keys), :size] = keys[: shape[0], :size]

    def _fill(self, table: TableArrays, start: int, stop: int, plans: list[BandPlan]) -> None:
        def fill(first: int, last: int) -> None:
            rows = np.arange(first, last, dtype=np.int32)
            for band, plan in enumerate(plans):
                fill_keys(table, rows, *plan, self.keys[band, first:last])

        if stop - start <= 2 * ROWS_PER_PIECE:
            fill(start, stop)
        else:
            firsts = range(start, stop, ROWS_PER_PIECE)
            spread(lambda first: fill(first, min(first + ROWS_PER_PIECE, stop)), firsts)


def _sample_ranges(
    table: TableArrays, ranges: list[int], size: int
) -> tuple[dict[int, float], dict[int, float]]:
    """For each range, how many sampled rival pairs it lets through, and its origin."""
    rows = np.arange(0, size, size // SAMPLED_ROWS + 1, dtype=np.int32)
    numbers = np.array(ranges, np.int64)
    origins = choose_origins(table, rows, numbers)
    keys = np.empty((len(rows), 2 * len(ranges)), np.int32)
    fill_keys(table, rows, numbers, origins, np.arange(len(ranges)), keys)
    x, y = np.nonzero(table.labels[rows, None] < table.labels[rows])
    if len(x) < SAMPLED_ROWS:
        x, y = np.triu_indices(len(rows), 1)
    step = len(x) // SAMPLED_PAIRS + 1
    one, other = keys[x[::step]], keys[y[::step]]
    overlap = (one[:, ::2] <= ~other[:, 1::2]) & (other[:, ::2] <= ~one[:, 1::2])
    passing = dict(zip(ranges, (overlap.sum(axis=0) + 1.0).tolist(), strict=True))
    return passing, dict(zip(ranges, origins.tolist(), strict=True))
