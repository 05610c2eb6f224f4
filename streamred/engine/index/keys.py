"""Similarity as an overlap of ranges, which is what the index can search for.

Take an interval's middle m and half-width h. Two intervals are similar

  by dominance, when their ranges  m ± α·h  overlap;
  by Jaccard,   when their ranges  m ± h·(1 − α)/(1 + α)  overlap, and so do  [α·h, h].

A range is stored as two integer keys, `start` and `~end`. Then y overlaps x when each of y's keys
is at most x's *reach* there, the complement of x's other key, so no other code need tell starts
from ends. Keys round, but never out of order: they let every similar pair through, and a few more.

Under Jaccard a similar interval is at most 1/α times as wide, so its range starts no lower than
x's *floor*. That bound is the tighter one where widths vary. It follows from x's two keys.
"""

from collections.abc import Iterable
from math import inf

import numpy as np

from streamred.engine.relation import TIE, TableArrays
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys, prefetch
from streamred.model.arrays import Floats, Ints

OPEN = -(2**31)  # the key of a range without bounds, as a missing value has
SHUT = 2**31 - 1
UNUSED = -1  # in place of a range


def ranges_of(table: TableArrays, attributes: Iterable[int]) -> list[int]:
    """A range's number is 2 · attribute for the middles, and one more for the widths."""
    return [2 * a + kind for a in attributes for kind in range(1 if table.dominance else 2)]


def choose_origins(table: TableArrays, rows: Ints, ranges: Ints) -> Floats:
    """What to subtract from each range, so that values such as timestamps get distinct keys."""
    sample = np.sort(table.values[rows[:, None], ranges >> 1, 0], axis=0) / 2
    known, columns = (~np.isnan(sample)).sum(axis=0), np.arange(len(ranges))
    low, high = sample[known // 4, columns], sample[3 * known // 4, columns]
    return np.where(high - low < np.abs(low) / 64, 2 * low, 0.0)


@inlined
def _key(number: float) -> int:
    """The top half of the number's bits, as an integer that sorts as the number does."""
    top = np.float64(number).view(np.int64) >> 32
    return int(top ^ ((top >> 31) & SHUT))


@inlined
def _number(key: int) -> float:
    """A number with that key."""
    return float(np.int64((key ^ ((key >> 31) & SHUT)) << 32).view(np.float64))


def stretch_of(table: TableArrays) -> float:
    """How far a floor lies below a range, in that range's lengths."""
    return inf if table.dominance or not table.alpha else 1.0005 / table.alpha


@inlined
def floor_of(start: int, end: int, stretch: float) -> int:
    """As a key, from those of the range's start and end. A step outwards undoes their rounding."""
    low, high = _number(start - 1), _number(end + 1)
    floor = low - (high - low) * stretch
    return _key(floor) if (start != OPEN) & (floor == floor) else OPEN


@kernel
def fill_keys(
    table: TableArrays, rows: Ints, ranges: Ints, origins: Floats, places: Ints, keys: Keys
) -> None:
    """Write each range's two keys at its place."""
    values, alpha = table.values, table.alpha
    share = alpha + TIE if table.dominance else (1 - alpha) / (1 + alpha)
    for place in range(len(rows)):
        row, soon = np.uint64(rows[place]), rows[min(place + 12, len(rows) - 1)]
        for number in range(len(ranges)):
            attribute, lane = max(ranges[number] >> 1, 0), np.uint64(2 * places[number])
            prefetch(values, 2 * (soon * values.shape[1] + attribute))
            lo = (values[row, attribute, 0] - table.radius[attribute]) / 2
            hi = (values[row, attribute, 1] + table.radius[attribute]) / 2
            half = hi - lo
            # The margins cover the rounding here and in `similar`.
            if ranges[number] & 1:
                start, end = alpha * half - 1e-300, half + 1e-300
            else:
                spread = share * half + 1e-14 * (abs(lo) + abs(hi)) + 1e-300
                start, end = lo + hi - spread - origins[number], lo + hi + spread - origins[number]
            known = half < np.inf and ranges[number] != UNUSED
            keys[place, lane] = _key(start) if known else OPEN
            keys[place, lane + np.uint64(1)] = ~_key(end) if known else OPEN
