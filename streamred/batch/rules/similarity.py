"""Which values of a column are similar to one value."""

import numpy as np

from streamred.engine.relation import similar
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats


def similar_to(
    lo: Floats, hi: Floats, low: float, high: float, radius: float, alpha: float, dominance: bool
) -> Bools:
    """Which values are similar to [low, high], once all are widened."""
    out = np.empty(len(lo), bool)
    mark_similar(lo, hi, low, high, radius, alpha, dominance, out)
    return out


@kernel
def mark_similar(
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
