"""The best single test for some weighted rows, from histograms of their bins.

`right` is the weight of the rows that have the rule's class, and `wrong` that of the others.
"""

from math import inf, sqrt

import numpy as np

from streamred.batch.rules.learning.features import BINS, MISSING
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Bytes, Floats, Ints

SMOOTHING = 0.05  # added to `wrong`, so that no rule counts as quite certain
MEMBER_PRICE = 0.15  # of each further category in a set, and of letting missing values pass
FINAL = 0.0  # in place of a precision to improve on


def gain(right: float, wrong: float) -> float:
    """The least by which a rule's vote lowers the log loss; negative if it raises it."""
    lead = sqrt(right) - sqrt(wrong + SMOOTHING)
    return lead * abs(lead)


def set_price(taken: int, count: int, each: float) -> float:
    """Of so many out of `count` categories. A test's own price covers one usual member."""
    return max(min(taken, count - taken) * each - MEMBER_PRICE, 0.0)


_gain, _set_price = inlined(gain), inlined(set_price)


@inlined
def _worth(right: float, wrong: float, precision: float) -> float:
    """The gain; or while a rule grows, how far a test lifts its precision, on how many rows."""
    if precision == FINAL:
        return _gain(right, wrong)
    return (right - precision * (right + wrong)) / sqrt(sqrt(right + wrong + SMOOTHING))


@kernel
def best_split(
    bins: Bytes,
    sizes: Ints,
    is_category: Bools,
    prices: Floats,
    member_prices: Floats,
    rows: Ints,
    weights: Floats,
    own: int,
    precision: float,
    sums: Floats,
    order: Ints,
    passing: Bools,
) -> int:
    """Return the feature, or -1, and mark in `passing` the bins that pass.

    `bins` is (features, rows). The first `own` of `rows` have the rule's class. `sums`, of
    (2, BINS), and `order`, of BINS, are scratch space.
    """
    best, chosen = -inf, -1
    right, wrong = sums[0], sums[1]
    for feature in range(len(bins)):
        column, nominal = bins[feature], is_category[feature]
        for slot in range(BINS):
            right[slot] = wrong[slot] = 0.0
        for place in range(own):
            right[column[np.uint64(rows[place])]] += weights[place]
        for place in range(own, len(rows)):
            wrong[column[np.uint64(rows[place])]] += weights[place]
        count = _line_up(right, wrong, sizes[feature], nominal, order)

        # A test takes a run of bins from either end of `order`, with or without MISSING.
        for way in range(4 if right[MISSING] > 0 else 2):
            falling, with_missing = way % 2 == 1, way > 1
            if falling and nominal:
                continue
            held_right, held_wrong = right[MISSING] * with_missing, wrong[MISSING] * with_missing
            top, length = -inf, 0
            for taken in range(count + 1):
                slot = order[count - 1 - taken if falling else taken] if taken < count else MISSING
                # No run ends before a bin that would only help it.
                if (taken == count or wrong[slot] > 0) and held_right > 0:
                    price = _set_price(taken, count, member_prices[feature]) if nominal else 0.0
                    price += MEMBER_PRICE * with_missing
                    worth = _worth(held_right, held_wrong, precision) - price
                    if worth > top:
                        top, length = worth, taken
                held_right += right[slot]
                held_wrong += wrong[slot]
            if top - prices[feature] > best:
                best, chosen = top - prices[feature], feature
                edge = order[count - length if falling else length - 1] if length else -1
                for slot in range(BINS):
                    passing[slot] = not nominal and (slot >= edge if falling else slot <= edge)
                for taken in range(length if nominal else 0):
                    passing[order[taken]] = True
                passing[MISSING] = with_missing
    return chosen


@inlined
def _line_up(right: Floats, wrong: Floats, size: int, nominal: bool, order: Ints) -> int:
    """List the bins that have rows. Categories go by precision, so the best set is a run."""
    count = 0
    for slot in range(size):
        if right[slot] + wrong[slot] > 0:
            at = count
            while nominal and at:
                before = order[at - 1]
                if right[before] * wrong[slot] >= right[slot] * wrong[before]:
                    break
                order[at] = before
                at -= 1
            order[at] = slot
            count += 1
    return count
