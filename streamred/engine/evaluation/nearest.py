"""A small sample of objects that classifies others by its nearest members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamred.engine.selection.strays import tamed
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import LANES, Keys, least, load_line, lowest_bit, store, which_below
from streamred.model.arrays import Bools, Floats, Ints

Columns = Sequence[int] | Ints
Values = Floats | tuple[Floats, Floats]  # (rows, attributes, 2), or lo and hi apart
Singles = NDArray[np.float32]

NEAREST = 5  # the k of k-NN
LOOKED_AT = 20  # for each row of a sample, so many rows' classes are read, however many there are
MISSING_DISTANCE = 0.3  # about that of two values drawn at random, once they are scaled
CLEARLY_MORE = 1 + 1e-9  # or rounding, which depends on who is held out, would break a tie
NO_GUESS = -1
NOTHING = -1  # in place of an extra attribute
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
        guesses: Ints = self.guess_with_each(asked, labels, attributes, [NOTHING], positions)[0]
        return guesses

    def guess_with_each(
        self, asked: Singles, labels: Ints, attributes: Columns, extras: Columns, positions: Ints
    ) -> Ints:
        """A row of guesses for each extra attribute. The others' distances are summed only once."""
        guesses = np.full((len(extras), len(asked)), NO_GUESS)
        members = self._bounds, self._labels, self._positions.T.copy(), np.bincount(self._labels)
        objects = asked, labels.astype(np.int64), positions
        columns = np.array(attributes, np.int64), np.array(extras, np.int64)
        _guess(*members, *objects, *columns, self._nominal, guesses)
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
    extras: Ints,
    nominal: Bools,
    guesses: Ints,
) -> None:
    zero, barred = np.float32(0), np.float32(np.inf)
    distances = np.full(-(-len(labels) // STRIP) * STRIP, barred)
    keys = distances.view(np.int32)  # none is negative, so their bits are in the same order
    shared = np.empty(len(labels), np.float32)
    nearest, voters = np.empty(NEAREST + 1, np.int64), np.empty_like(class_sizes)
    tally, lowest = np.zeros(len(class_sizes)), np.empty(LANES, np.int32)
    within = np.empty(len(labels), np.int64)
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
        for attribute in attributes:
            _add_distances(bounds, asked[row], attribute, nominal, distances)
        for member in range(len(labels)):
            shared[member] = distances[member]
        for place in range(len(extras)):
            if extras[place] != NOTHING:
                _add_distances(bounds, asked[row], extras[place], nominal, distances)
            close = within[: _list_below(keys, _reach(keys, lowest), within)]
            found = _find_nearest(keys, close, nearest)
            guesses[place, row] = _vote(keys, labels, close, nearest[:found], voters, tally)
            for member in range(len(labels)):
                distances[member] = shared[member]


@inlined
def _add_distances(
    bounds: Singles, own: Singles, attribute: int, nominal: Bools, distances: Singles
) -> None:
    low, high = 2 * attribute, 2 * attribute + 1
    lows, highs, own_low, own_high = bounds[low], bounds[high], own[low], own[high]
    is_nominal = nominal[low]
    for member in range(len(lows)):
        summed = distances[member] + distance(lows[member], own_low, is_nominal)
        distances[member] = summed + distance(highs[member], own_high, is_nominal)


@inlined
def distance(one: np.float32, other: np.float32, is_nominal: bool) -> np.float32:
    """Of two scaled values, and at most 1. Of a category's codes only equality means anything."""
    difference = abs(one - other)
    difference = np.float32(1) if difference > np.float32(not is_nominal) else difference
    return difference if difference == difference else np.float32(MISSING_DISTANCE)


@inlined
def _reach(keys: Keys, lowest: Keys) -> int:
    """A bound with the nearest below it, and seldom many more. It takes no branch to find."""
    line = load_line(keys, 0)
    for first in range(LANES, len(keys), LANES):
        line = least(line, load_line(keys, first))
    store(lowest, 0, line)
    reach = _INFINITE
    for own in lowest:
        rank = 0
        for other in range(LANES):
            rank += lowest[other] <= own
        reach = min(reach, own + 1 if rank >= NEAREST else _INFINITE)
    return reach


@inlined
def _list_below(keys: Keys, bound: int, members: Ints) -> int:
    count = 0
    for first in range(0, len(keys), STRIP):
        below = which_below(keys, first, bound)
        while below:
            members[count], below = first + lowest_bit(below), below & (below - np.uint64(1))
            count += 1
    return count


@inlined
def _find_nearest(keys: Keys, close: Ints, nearest: Ints) -> int:
    """The first members with the least distances, in their order. Returns how many."""
    found = 0
    for member in close:
        slot = found
        while slot > 0 and keys[nearest[slot - 1]] > keys[member]:
            nearest[slot] = nearest[slot - 1]
            slot -= 1
        nearest[slot], found = member, min(found + 1, NEAREST)
    return found


@inlined
def _vote(keys: Keys, labels: Ints, close: Ints, nearest: Ints, voters: Ints, tally: Floats) -> int:
    """The nearer have more say. All that are as far as the last share what is left of it.

    Or else the same few would decide for every object that has a common value.
    """
    if not len(nearest):
        return NO_GUESS
    last, left, tied = keys[nearest[-1]], 0.0, 0
    for rank in range(len(nearest)):
        if keys[nearest[rank]] < last:
            tally[labels[nearest[rank]]] += 1 / (rank + 1)
        else:
            left += 1 / (rank + 1)
    for member in close:
        tied += keys[member] == last
    for member in close:
        if keys[member] == last:
            tally[labels[member]] += left / tied
    best, guess = 0.0, NO_GUESS
    for label in range(len(tally)):
        if tally[label] > best * voters[label] * CLEARLY_MORE:
            best, guess = tally[label] / voters[label], label
        tally[label] = 0
    return guess
