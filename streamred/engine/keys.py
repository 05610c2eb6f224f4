"""Similarity as an overlap of ranges, which is what the index can search for.

Take an interval's middle m and half-width h. Two intervals are similar

  by dominance, when their ranges  m ± α·h  overlap;
  by Jaccard,   when their ranges  m ± h·(1 − α)/(1 + α)  overlap, and so do  [α·h, h].

A range is stored as two integer keys, its *sides*: `start` and `~end`. Then y overlaps x when
`key_y[side] <= ~key_x[side ^ 1]` on both sides, and no other code need tell the two apart.
Keys round, but never out of order, so they let every similar pair through, and a few more.
"""

import numpy as np

from streamred.engine.arrays import Floats, Ints
from streamred.engine.compile import inlined, kernel
from streamred.engine.relation import TIE, Table
from streamred.engine.simd import Keys

OPEN = -(2**31)  # a side without a bound, as a missing value has
SHUT = 2**31 - 1


def sides_per_attribute(table: Table) -> int:
    return 2 if table.dominance else 4


def choose_origins(table: Table, size: int) -> Floats:
    """What to subtract from each attribute, so that values such as timestamps get distinct keys."""
    sample = np.sort(table.values[: size : size // 32 + 1, :, 0], axis=0) / 2
    known = np.maximum((~np.isnan(sample)).sum(axis=0), 1)
    columns = np.arange(sample.shape[1])
    low, high = sample[known // 4, columns], sample[3 * known // 4, columns]
    return np.where(high - low < np.abs(low) / 64, 2 * low, 0.0)


@inlined
def _key(number: float) -> int:
    """The top half of the number's bits, as an integer that sorts as the number does."""
    top = np.float64(number).view(np.int64) >> 32
    return int(top ^ ((top >> 31) & SHUT))


@kernel
def fill_keys(table: Table, rows: Ints, attributes: Ints, origins: Floats, keys: Keys) -> None:
    values, alpha = table.values, table.alpha
    share = alpha + TIE if table.dominance else (1 - alpha) / (1 + alpha)
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for column in range(len(attributes)):
            attribute = np.uint64(attributes[column])
            lo = (values[row, attribute, 0] - table.radius[attribute]) / 2
            hi = (values[row, attribute, 1] + table.radius[attribute]) / 2
            middle, half = lo + hi, hi - lo
            # The margins cover the rounding here and in `similar`.
            reach = share * half + 1e-14 * (abs(lo) + abs(hi)) + 1e-300
            known = reach < np.inf
            side = column * (2 if table.dominance else 4)
            keys[place, side] = _key(middle - reach - origins[attribute]) if known else OPEN
            keys[place, side + 1] = ~_key(middle + reach - origins[attribute]) if known else OPEN
            if not table.dominance:
                keys[place, side + 2] = _key(alpha * half - 1e-300) if known else OPEN
                keys[place, side + 3] = ~_key(half + 1e-300) if known else OPEN
