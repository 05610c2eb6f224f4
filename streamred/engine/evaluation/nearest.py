"""A small sample of objects that classifies others by its nearest members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamred.engine.selection.strays import tamed
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys, lowest_bit, which_below
from streamred.model.arrays import Bools, Floats, Ints

Columns = Sequence[int] | Ints
Values = Floats | tuple[Floats, Floats]  # (rows, attributes, 2), or lo and hi apart
Singles = NDArray[np.float32]

NEAREST = 5  # the k of k-NN
LOOKED_AT = 20  # for each row of a sample, so many rows' classes are read, however many there are
MISSING_DISTANCE = 0.3  # about that of two values drawn at random, once they are scaled
CLEARLY_MORE = 1 + 1e-9  # or rounding, which depends on who is held out, would break a tie
NO_GUESS = -1
STRIP = 64  # distances that are compared at once
_INFINITE = int(np.float32(np.inf).view(np.int32))
ANYWHERE = np.empty((0, 3), np.int64)  # in place of positions, where every member may vote


class KnnSample:
    """Objects that vote, with every bound scaled by its spread.

    `bounds` are as `bounds_of` gives them, and `nominal` says which attributes are categories.
    A position is an object's place in order, its block, and the gap that it keeps from voters.
    """

    def __init__(
        self,
        bounds: Floats,
        labels: Ints,
        nominal: Bools,
        random: np.random.Generator,
        positions: Ints = ANYWHERE,
    ) -> None:
        with np.errstate(all="ignore"):  # extreme values may overflow; the kernel caps distances
            self._centre, self._scale = spreads(bounds)
        self._nominal = np.repeat(nominal, 2)
        order = random.permutation(len(labels))  # or ties would favour the oldest class
        self._bounds = np.ascontiguousarray(self.scaled(bounds)[order].T)
        self._labels = labels[order].astype(np.int64)
        self._positions = positions[order] if len(positions) else positions

    def __len__(self) -> int:
        return len(self._labels)

    def scaled(self, bounds: Floats) -> Singles:
        with np.errstate(all="ignore"):
            return np.multiply(
                bounds - self._centre, self._scale, np.empty(bounds.shape, np.float32)
            )

    def guess(
        self,
        asked: Singles,
        labels: Ints,
        attributes: Columns,
        positions: Ints = ANYWHERE,
    ) -> Ints:
        """A class for each scaled object. Members in its block, or within its gap, do not vote.

        It is NO_GUESS where no voter has the object's class: nothing could get that right.
        """
        guesses, columns = np.full(len(asked), NO_GUESS), np.array(attributes, np.int64)
        members = self._bounds, self._labels, self._positions.T.copy(), np.bincount(self._labels)
        objects = asked, labels.astype(np.int64), positions
        _guess(*members, *objects, columns, self._nominal, guesses)
        return guesses

    def guess_each_other(self, attributes: Columns) -> tuple[Ints, Ints]:
        """The members' classes, and the guess at each by the others."""
        asked = self._bounds.T.copy()
        return self._labels, self.guess(asked, self._labels, attributes, self._positions)


def singly(places: Ints) -> Ints:
    """The positions of objects that are each a block of their own."""
    return np.column_stack([places, places, 0 * places]).astype(np.int64)


def thinned(rows: Ints, size: int, random: np.random.Generator) -> Ints:
    """From `size` to twice as many of `rows`, spread evenly and in their order."""
    if (stride := len(rows) // size) < 2:
        return rows
    count = len(rows) // stride
    return rows.take(np.arange(count) * stride + random.integers(stride, size=count))


def balanced_sample(labels: Ints, rows: Ints, size: int, random: np.random.Generator) -> Ints:
    """About `size` of `rows` in their order, with classes as nearly equal as they allow."""
    if len(rows) <= size:
        return rows
    rows = thinned(rows, LOOKED_AT * size, random)
    classes = labels[rows]
    counts = np.bincount(classes)
    rising = np.sort(counts[counts > 0])
    # What small classes cannot fill is shared among the larger ones.
    quota = ((size - rising.cumsum() + rising) / np.arange(len(rising), 0, -1)).max()
    chosen: Ints = rows[random.random(len(rows)) * counts[classes] < quota]
    return chosen


def bounds_of(values: Values, rows: Ints, attributes: Columns | None = None) -> Floats:
    """The rows as lo, hi, lo, hi, ..."""
    cells = rows if attributes is None else np.ix_(rows, np.array(attributes, np.int64))
    if isinstance(values, tuple):
        pairs = np.stack([values[0][cells], values[1][cells]], axis=2)
    else:
        pairs = values[cells]
    return np.asarray(pairs, np.float64).reshape(len(rows), 2 * pairs.shape[1])


def spreads(bounds: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the inverse of its spread."""
    # The added NaN stands in for the quantiles of a column with no value.
    ranked = np.full((bounds.shape[1], len(bounds) + 1), np.nan)
    ranked[:, :-1] = bounds.T
    ranked.sort()
    present = np.count_nonzero(ranked == ranked, axis=1)
    ends = np.take_along_axis(ranked, np.column_stack([present - 1, present - 2]).clip(0), axis=1)
    repeats = (ranked[:, 0] == ranked[:, min(1, len(bounds))]) | (ends[:, 0] == ends[:, 1])
    if repeats.any():  # only such an end can be a code. Taming keeps the order.
        ranked[repeats] = tamed(ranked[repeats])
    ranks = np.outer([0, 0.05, 0.5, 0.95, 1], present - 1).round().astype(np.int64)
    least, low, median, high, most = ranked[np.arange(len(ranked)), ranks]
    whole = np.where(most > least, most / 2 - least / 2, 0.5)  # halves, which cannot overflow
    return median, 0.5 / np.where(high > low, high / 2 - low / 2, whole)


@kernel
def _guess(
    bounds: Singles,
    labels: Ints,
    positions: Ints,
    class_sizes: Ints,
    asked: Singles,
    asked_labels: Ints,
    asked_positions: Ints,
    attributes: Ints,
    nominal: Bools,
    guesses: Ints,
) -> None:
    zero, far, unknown = np.float32(0), np.float32(1), np.float32(MISSING_DISTANCE)
    barred = np.float32(np.inf)
    distances = np.full(-(-len(labels) // STRIP) * STRIP, barred)
    keys = distances.view(np.int32)  # none is negative, so their bits are in the same order
    nearest, voters = np.empty(NEAREST + 1, np.int64), np.empty_like(class_sizes)
    tally = np.zeros(len(class_sizes))
    for row in range(len(asked)):
        for label in range(len(voters)):
            voters[label] = class_sizes[label]
        for member in range(len(labels)):
            distances[member] = zero
        if len(asked_positions):
            place, block, gap = asked_positions[row]
            for member in range(len(labels)):
                is_near = abs(positions[0, member] - place) <= gap
                distances[member] = barred if is_near | (positions[1, member] == block) else zero
            for first in range(0, len(labels), STRIP):
                out = ~which_below(keys, first, _INFINITE)
                while out and first + lowest_bit(out) < len(labels):
                    voters[labels[first + lowest_bit(out)]] -= 1
                    out &= out - np.uint64(1)
        if asked_labels[row] >= len(voters) or voters[asked_labels[row]] == 0:
            continue
        for step in range(2 * len(attributes)):
            column = 2 * attributes[step // 2] + step % 2
            # Of a category's codes only equality means anything.
            value, near = asked[row, column], zero if nominal[column] else far
            for member in range(len(labels)):
                difference = abs(bounds[column, member] - value)
                difference = far if difference > near else difference
                distances[member] += difference if difference == difference else unknown
        found = _find_nearest(keys, nearest)
        guesses[row] = _vote(distances, labels, nearest[:found], voters, tally)


@inlined
def _find_nearest(keys: Keys, nearest: Ints) -> int:
    """The first places of the least finite distances, in their order. Returns how many."""
    found, worst = 0, _INFINITE
    for first in range(0, len(keys), STRIP):
        nearer = which_below(keys, first, worst)
        while nearer:
            member, nearer = first + lowest_bit(nearer), nearer & (nearer - np.uint64(1))
            slot = found
            while slot > 0 and keys[nearest[slot - 1]] > keys[member]:
                nearest[slot] = nearest[slot - 1]
                slot -= 1
            nearest[slot], found = member, min(found + 1, NEAREST)
            if found == NEAREST and keys[nearest[NEAREST - 1]] < worst:
                worst = int(keys[nearest[NEAREST - 1]])
                nearer &= which_below(keys, first, worst)
    return found


@inlined
def _vote(distances: Singles, labels: Ints, nearest: Ints, voters: Ints, tally: Floats) -> int:
    """The nearer have more say. All that are as far as the last share what is left of it.

    Or else the same few would decide for every object that has a common value.
    """
    if not len(nearest):
        return NO_GUESS
    last, left, tied = distances[nearest[-1]], 0.0, 0
    for rank in range(len(nearest)):
        if distances[nearest[rank]] < last:
            tally[labels[nearest[rank]]] += 1 / (rank + 1)
        else:
            left += 1 / (rank + 1)
    for member in range(len(labels)):
        tied += distances[member] == last
    if tied == 1:
        tally[labels[nearest[-1]]] += left
    else:
        for member in range(len(labels)):
            if distances[member] == last:
                tally[labels[member]] += left / tied
    best, guess = 0.0, NO_GUESS
    for label in range(len(tally)):
        if tally[label] > best * voters[label] * CLEARLY_MORE:
            best, guess = tally[label] / voters[label], label
        tally[label] = 0
    return guess
