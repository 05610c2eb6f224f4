"""A small sample of objects that classifies others by its nearest members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import kernel
from streamred.model.arrays import Floats, Ints

Columns = Sequence[int] | Ints
Values = Floats | tuple[Floats, Floats]  # (rows, attributes, 2), or lo and hi apart
Singles = NDArray[np.float32]

NEAREST = 5  # the k of k-NN
LOOKED_AT = 20  # for each row of a sample, so many rows' classes are read, however many there are
ENOUGH_FOR_ID = 12  # fewer values may all differ by chance
NEARLY_ALL = 0.98  # an id may have a few repeats
MISSING_DISTANCE = 0.3  # about that of two values drawn at random, once they are scaled


class KnnSample:
    """About `size` of `rows`, as many of each class, with every bound scaled by its spread."""

    def __init__(
        self,
        values: Values,
        labels: Ints,
        rows: Ints,
        attributes: Columns,
        size: int,
        random: np.random.Generator,
    ) -> None:
        sample = balanced_sample(labels, rows, size, random)
        bounds = bounds_of(values, sample)
        self._attributes = np.array(attributes, np.int64)
        # In about nanoseconds: to sort the bounds, to draw the sample, and to list the rows.
        self.work = 25 * bounds.size + 20 * min(len(rows), LOOKED_AT * size) + len(rows)
        with np.errstate(all="ignore"):  # extreme values may overflow; the kernel caps distances
            self._centre, self._scale, distinct = _spreads(bounds)
            lo, hi = bounds[:, 0::2], bounds[:, 1::2]
            points = np.count_nonzero(lo < hi, axis=0) == 0
            self.id_like = _id_like(lo, hi, points, distinct[0::2])
        # Points may be category codes, for which only equality means anything.
        unequal = np.repeat(points / 2, 2).astype(np.float32)
        order = random.permutation(len(sample))  # or ties would favour the oldest class
        self._bounds = np.ascontiguousarray(self._scaled(bounds[order]).T)
        self._labels = labels[sample[order]].astype(np.int64)
        self._sample = self._bounds, self._labels, np.bincount(self._labels, minlength=1), unequal
        self._own_votes: dict[bytes, Ints] = {}

    def work_per_vote(self, reduct_size: int) -> float:
        """In about nanoseconds: a fixed part, and for each member its rank and its distances."""
        return 400 + len(self._labels) * (3 + 0.3 * (len(self._attributes) + reduct_size))

    def vote(self, values: Values, labels: Ints, rows: Ints, reduct: Columns) -> Ints:
        """Rows of (class, guess by the reduct, guess by all attributes).

        Objects of a class that the sample lacks are left out: nothing could get them right.
        """
        outcomes = np.empty((len(rows), 3), np.int64)
        outcomes[:, 0] = labels[rows]
        asked = self._scaled(bounds_of(values, rows))
        _guess(*self._sample, asked, np.array(reduct, np.int64), outcomes, 1, False)
        _guess(*self._sample, asked, self._attributes, outcomes, 2, False)
        return outcomes[outcomes[:, 1] >= 0]

    def vote_on_each_other(self, reduct: Columns) -> Ints:
        """As `vote`, for each member by the others. Both guesses are the reduct's."""
        columns = np.array(reduct, np.int64)
        if (key := columns.tobytes()) not in self._own_votes:
            outcomes = np.repeat(self._labels[:, None], 3, axis=1)
            _guess(*self._sample, self._bounds.T.copy(), columns, outcomes, 1, True)
            self._own_votes = {key: outcomes[:, [0, 1, 1]]}
        return self._own_votes[key]

    def _scaled(self, bounds: Floats) -> Singles:
        with np.errstate(all="ignore"):
            return ((bounds - self._centre) * self._scale).astype(np.float32, order="C")


def balanced_sample(labels: Ints, rows: Ints, size: int, random: np.random.Generator) -> Ints:
    """About `size` of `rows` in their order, with classes as nearly equal as they allow."""
    if len(rows) <= size:
        return rows
    looked_at = LOOKED_AT * size
    if len(rows) > 2 * looked_at:
        stride = len(rows) // looked_at
        rows = rows[np.arange(looked_at) * stride + random.integers(stride, size=looked_at)]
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
    return pairs.reshape(len(rows), 2 * pairs.shape[1])


def _spreads(bounds: Floats) -> tuple[Floats, Floats, Ints]:
    """Each column's median, the inverse of its spread, and its number of distinct values."""
    # The added NaN stands in for the quantiles of a column with no value.
    ranked = np.full((bounds.shape[1], len(bounds) + 1), np.nan)
    ranked[:, :-1] = bounds.T
    ranked.sort()
    present = np.count_nonzero(ranked == ranked, axis=1)
    ranks = np.outer([0, 0.05, 0.5, 0.95, 1], present - 1).round().astype(np.int64)
    least, low, median, high, most = ranked[np.arange(len(ranked)), ranks]
    spread = np.where(high > low, high - low, np.where(most > least, most - least, 1))
    return median, 1 / spread, 1 + np.count_nonzero(ranked[:, 1:] > ranked[:, :-1], axis=1)


def _id_like(lo: Floats, hi: Floats, points: NDArray[np.bool_], distinct: Ints) -> list[int]:
    """Attributes whose points all differ, or that climb from one object to the next."""
    present = np.count_nonzero(lo == lo, axis=0)
    climbs = np.count_nonzero(lo[1:] >= hi[:-1], axis=0)
    all_differ = points & (distinct >= NEARLY_ALL * present)
    counter = (climbs >= NEARLY_ALL * (len(lo) - 1)) & (distinct >= present / 2)
    return np.flatnonzero((present >= ENOUGH_FOR_ID) & (all_differ | counter)).tolist()


@kernel
def _guess(
    bounds: Singles,
    labels: Ints,
    class_sizes: Ints,
    unequal: Singles,
    asked: Singles,
    attributes: Ints,
    outcomes: Ints,
    place: int,
    leave_one_out: bool,
) -> None:
    """Write each asked row's guess to `outcomes[:, place]`; -1 where its class has no member."""
    zero, far, unknown = np.float32(0), np.float32(1), np.float32(MISSING_DISTANCE)
    distances = np.empty(len(labels), np.float32)
    nearest = np.empty(NEAREST + 1, np.int64)
    for row in range(len(asked)):
        outcomes[row, place] = -1
        if outcomes[row, 0] >= len(class_sizes) or class_sizes[outcomes[row, 0]] == 0:
            continue
        for member in range(len(labels)):
            distances[member] = zero
        for step in range(2 * len(attributes)):
            column = 2 * attributes[step // 2] + step % 2
            value, penalty = asked[row, column], unequal[column]
            for member in range(len(labels)):
                difference = abs(bounds[column, member] - value)
                difference = far if difference > far else difference
                difference = difference + penalty if difference > zero else difference
                distances[member] += difference if difference == difference else unknown
        if leave_one_out:
            distances[row] = np.inf
        found, worst = 0, np.float32(np.inf)
        for member in range(len(labels)):
            if distances[member] < worst:
                slot = found
                while slot > 0 and distances[nearest[slot - 1]] > distances[member]:
                    nearest[slot] = nearest[slot - 1]
                    slot -= 1
                nearest[slot] = member
                if found < NEAREST:
                    found += 1
                if found == NEAREST:
                    worst = distances[nearest[NEAREST - 1]]
        best = 0.0
        for candidate in range(found):
            label, votes = labels[nearest[candidate]], 0.0
            for rank in range(found):
                if labels[nearest[rank]] == label:
                    votes += 1 / (rank + 1) / class_sizes[label]
            if votes > best:
                best, outcomes[row, place] = votes, label
