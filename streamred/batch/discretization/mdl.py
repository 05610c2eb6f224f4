"""Fayyad and Irani's cuts: split where the classes' entropy falls most, while that pays its way."""

from math import inf, log2

import numpy as np

from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

FEWEST_DIGITS = 4  # so that a midpoint such as 2.45 stays as it is
TIE = 1e-11  # splits whose entropies differ by less than this share are equal, and the first wins


def mdl_cuts(values: Floats, labels: Ints) -> list[float]:
    """Rising. Missing values take no part. `labels` are codes from 0."""
    order = np.argsort(values)[: np.count_nonzero(values == values)]  # NaN sorts last
    values, labels = values[order], labels[order]
    rises = values[1:] > values[:-1]
    # Two values are discrete already, and may matter only together with another attribute.
    places = np.flatnonzero(rises) + 1 if rises.sum() <= 1 else sorted(_splits(labels, rises))
    return [between(values[place - 1].item(), values[place].item()) for place in places]


def between(below: float, above: float) -> float:
    """A cut with few digits, in the middle half of the gap. A value on a cut lies above it."""
    middle = below / 2 + above / 2
    for digits in range(FEWEST_DIGITS, 18):
        cut = float(f"{middle:.{digits}g}")
        if below < cut <= above and abs(cut - middle) <= above / 4 - below / 4:
            return cut
    return above


def _splits(labels: Ints, rises: Bools) -> list[int]:
    """The places at which a new range starts, among labels in the order of their values."""
    counts = np.arange(len(labels) + 1, dtype=np.float64)
    terms = counts * np.log2(np.maximum(counts, 1))
    found, waiting = [], [(0, len(labels))]
    while waiting:
        start, stop = waiting.pop()
        part = labels[start:stop]
        whole = np.bincount(part)
        if np.count_nonzero(whole) < 2:
            continue
        place = _best_split(part, rises[start:stop], terms, np.zeros_like(whole), whole.copy())
        left = np.bincount(part[:place], minlength=len(whole))
        if place and _pays(left, whole - left, terms):
            found.append(start + place)
            waiting += [(start, start + place), (start + place, stop)]
    return found


def _pays(left: Ints, right: Ints, terms: Floats) -> bool:
    """Whether the split saves more bits than it takes to describe."""
    saved, cost = 0.0, log2(left.sum() + right.sum() - 1)
    cost += log2(3 ** int(np.count_nonzero(left + right)) - 2)
    for sign, counts in (1, left + right), (-1, left), (-1, right):
        bits = terms[counts.sum()] - terms[counts].sum()
        saved += sign * bits
        cost -= sign * np.count_nonzero(counts) * bits / counts.sum()
    return bool(saved > cost)


@kernel
def _best_split(labels: Ints, rises: Bools, terms: Floats, left: Ints, right: Ints) -> int:
    """How many labels go left, or 0 if all values are equal. `terms` has n·log₂ n for each n.

    One row at a time moves left, which changes two terms whatever the number of classes.
    """
    size, best, least, moved = len(labels), 0, inf, 0.0
    for place in range(1, size):
        label = labels[place - 1]
        moved += terms[left[label] + 1] - terms[left[label]]
        moved += terms[right[label] - 1] - terms[right[label]]
        left[label] += 1
        right[label] -= 1
        bits = terms[place] + terms[size - place] - moved
        if rises[place - 1] and bits < least - TIE * terms[size]:
            best, least = place, bits
    return best
