"""Similarity in whole steps, which settle nearly every pair for or against.

As in the engine's index, two values are similar when two ranges of each overlap. A range has the
keys `start` and `-end`, so it overlaps another when both sums of opposite keys are below zero.
The index's keys can only rule a pair out. These are evenly spaced, so their error is known: only a
sum within `DOUBT` of zero needs the exact test.
"""

import numpy as np

from streamred.engine.relation import TIE, TableArrays
from streamred.jit.simd import Keys
from streamred.jit.threads import spread
from streamred.model.arrays import Floats

LANES = 4  # keys of a value: two for the range of its middle, and two for that of its width
TILE = 64  # values that are compared at once
STEPS = 2**28  # from a column's lowest value to its highest
DOUBT = 3
MISSING = -(2**29) - 2 * DOUBT  # a key that passes against every other
ABSENT = 2**30  # one that passes against none
LEAST_STEPS = 256  # in a typical range; with fewer, too many pairs are in doubt


def keys_in_steps(table: TableArrays) -> list[Keys]:
    """For each attribute, (rows, LANES). Empty if values lie too far apart for their widths."""
    columns = spread(lambda column: _keys(table, column), range(table.values.shape[1]))
    sharp = [keys for keys in columns if keys is not None]
    return sharp if len(sharp) == len(columns) else []


def _keys(table: TableArrays, column: int) -> Keys | None:
    lo, hi = table.values[:, column].T.copy()
    keys = np.full((LANES, len(lo)), MISSING, np.int32)
    wide, points = lo < hi, lo == hi
    if table.dominance and wide.any():  # which may find a point similar to an interval
        wide, points = wide | points, np.zeros_like(points)
    if wide.any():
        rows = slice(None) if wide.all() else wide
        ranges = _ranges(lo[rows], hi[rows], table.alpha + TIE, table.dominance)
        if ranges is None:
            return None
        for lane, side in enumerate(ranges):
            keys[lane, rows] = -side if lane % 2 else side
    if points.any():
        # They are similar only when equal: each value gets a range, below every interval's width.
        codes = np.unique(lo[points], return_inverse=True)[1]
        if codes.max() * 4 * DOUBT > STEPS:
            return None
        keys[:2, points] = np.outer([1, -1], codes * 4 * DOUBT) - DOUBT
        keys[2:, points] = [[-STEPS - DOUBT], [STEPS - DOUBT]]
    return np.ascontiguousarray(keys.T)


def _ranges(lo: Floats, hi: Floats, alpha: float, dominance: bool) -> list[Floats] | None:
    """The start and end of each range. The relation depends on differences alone."""
    with np.errstate(all="ignore"):
        origin = lo.min()
        step = (hi.max() - origin) / STEPS
        lo, hi = (lo - origin) / step, (hi - origin) / step
    if not 1e-290 < step < 1e290:
        return None
    width = hi - lo
    if dominance:
        middle = (lo + hi) / 2
        ranges = [middle - alpha / 2 * width, middle + alpha / 2 * width]
    else:
        ranges = [(lo + alpha * hi) / 2, (hi + alpha * lo) / 2, alpha * width, width]
    lengths = (ranges[1] - ranges[0])[:: len(lo) // 1024 + 1]
    return ranges if np.median(lengths) >= LEAST_STEPS else None
