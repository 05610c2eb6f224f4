"""Codes such as -9999, which a sensor sends in place of a reading, and which dwarf its spread."""

import numpy as np

from streamred.model.arrays import Floats

LEAST_SHARE, MOST_SHARE = 0.01, 0.25  # fewer are outliers like any other, and more are a state
FAR = 3  # times the range of the other values
MARGIN = 0.5  # of that range; it still sets a code apart
MEASURED = 12  # different values; among fewer, a far one is as good as any


def tamed(values: Floats) -> Floats:
    """Along the last axis, a far least or greatest value that repeats is put beside the others."""
    with np.errstate(all="ignore"):  # what overflows is left as it is
        return -_tamed_below(-_tamed_below(values))


def _tamed_below(values: Floats) -> Floats:
    is_least = values == np.fmin.reduce(values, axis=-1, keepdims=True, initial=np.inf)
    shares = is_least.sum(axis=-1) / (values == values).sum(axis=-1)
    repeats = (is_least.sum(axis=-1) > 1) & (shares > LEAST_SHARE) & (shares <= MOST_SHARE)
    result = values.copy()
    for line in map(tuple, np.argwhere(repeats)):
        known = np.unique(values[line][values[line] == values[line]])
        if len(known) > MEASURED:
            span = known[-2] - known[1]  # the greatest may be a code too
            if known[1] - known[0] > FAR * span:
                result[line][is_least[line]] = known[1] - MARGIN * span
    return result
