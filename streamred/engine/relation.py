"""When two values are similar. Every exact answer in the engine comes from `similar`."""

from typing import NamedTuple

import numpy as np

from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Floats, Ints

TIE = 1e-9  # so that a decimal tie does not hang on binary rounding


class TableArrays(NamedTuple):
    """Objects and their relation, as kernels take them. Arrays may be longer than the table."""

    values: Floats  # (rows, attributes, lo and hi); both are NaN where the value is missing
    labels: Ints
    alive: Bools
    radius: Floats  # for each attribute
    alpha: float
    dominance: bool  # or else Jaccard


@inlined
def similar(
    lo_x: float, hi_x: float, lo_y: float, hi_y: float, alpha: float, dominance: bool
) -> bool:
    # Equal points have an empty hull, and a missing value is no evidence of a difference.
    same = ((lo_x == lo_y) & (hi_x == hi_y)) | np.isnan(lo_x) | np.isnan(lo_y)
    if max(hi_x, hi_y) / 8 - min(lo_x, lo_y) / 8 > 1e306:  # the sums below would overflow
        lo_x, hi_x, lo_y, hi_y = lo_x / 8, hi_x / 8, lo_y / 8, hi_y / 8
    if dominance:
        shift = abs((lo_x - lo_y) + (hi_x - hi_y))
        return bool(same | (shift <= (alpha + TIE) * ((hi_x - lo_x) + (hi_y - lo_y))))
    overlap = min(hi_x, hi_y) - max(lo_x, lo_y)
    return bool(same | (overlap > (alpha + TIE) * (max(hi_x, hi_y) - min(lo_x, lo_y))))


@inlined
def similar_on(table: TableArrays, x: int, y: int, attribute: int) -> bool:
    values, radius = table.values, table.radius[attribute]
    lo_x, hi_x = values[x, attribute, 0] - radius, values[x, attribute, 1] + radius
    lo_y, hi_y = values[y, attribute, 0] - radius, values[y, attribute, 1] + radius
    return similar(lo_x, hi_x, lo_y, hi_y, table.alpha, table.dominance)


@kernel
def _fill_apart(table: TableArrays, pairs: Ints, attributes: Ints, out: Bools) -> None:
    for pair in range(len(pairs)):
        x, y = pairs[pair, 0], pairs[pair, 1]
        for column in range(len(attributes)):
            out[pair, column] = not similar_on(table, x, y, attributes[column])


def apart(table: TableArrays, pairs: Ints, attributes: Ints) -> Bools:
    """For each pair of rows, which of the attributes tell it apart."""
    out = np.empty((len(pairs), len(attributes)), np.bool_)
    _fill_apart(table, np.ascontiguousarray(pairs, np.int32), attributes, out)
    return out


def are_similar(table: TableArrays, pairs: Ints, attributes: Ints) -> Bools:
    """For each pair of rows, whether none of the attributes tells it apart."""
    places, done = np.arange(len(pairs)), 0
    while len(places) and done < len(attributes):  # most pairs differ in one of the first few
        some, done = attributes[done : 4 * done + 4], 4 * done + 4
        places = places[~apart(table, pairs[places], some).any(axis=1)]
    return np.bincount(places, minlength=len(pairs)) > 0
