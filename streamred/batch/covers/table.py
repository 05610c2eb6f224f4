"""A whole table, on partitions where its classes form one and on the engine's index otherwise."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.batch.covers.codes import encode
from streamred.batch.covers.cover import Cover, Overlap
from streamred.batch.covers.partitions import Partition
from streamred.batch.covers.whole_index import WholeIndex
from streamred.engine.selection.choice import merits
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.settings.reduct import EXACT_ALPHA, RelationName, Settings

MERIT_SAMPLE = 4096  # rows; merits need no more, and only these are copied into floats


def sampled_rows(objects: int, most: int) -> Ints:
    """A seeded sample of row numbers, in order."""
    return np.sort(np.random.default_rng(0).choice(objects, min(objects, most), replace=False))


class DecisionTable:
    """Attributes are column numbers and objects are row numbers.

    `lo` and `hi` are (rows, attributes), already checked and widened, with NaN for a missing
    value. They may be one array, and then of any numeric type. `labels` are codes from 0.
    """

    def __init__(
        self,
        lo: NDArray[Any],
        hi: NDArray[Any],
        labels: Ints,
        relation: RelationName = Settings.relation,
        alpha: float = EXACT_ALPHA,
    ) -> None:
        self.lo, self.hi, self.relation, self.alpha = lo, hi, relation, alpha
        self.labels = np.ascontiguousarray(labels, np.int32)
        self.attributes = range(lo.shape[1])

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def nominal(self) -> bool:
        """Whether every value is a point and none is missing."""
        whole_numbers = self.lo is self.hi and self.lo.dtype.kind != "f"
        return whole_numbers or np.array_equal(self.lo, self.hi)

    @cached_property
    def intervals(self) -> tuple[Floats, Floats]:
        """The bounds as the engine takes them."""
        lo = np.asarray(self.lo, np.float64)
        return lo, lo if self.hi is self.lo else np.asarray(self.hi, np.float64)

    @cached_property
    def _index(self) -> WholeIndex:
        return WholeIndex(*self.intervals, self.labels, relation=self.relation, alpha=self.alpha)

    @cached_property
    def _whole(self) -> Cover:
        if self.nominal:
            return Partition.whole(encode(self.lo), self.labels)
        return Overlap(self._index, (), np.arange(len(self)))

    def cover(self, attributes: Iterable[int] = ()) -> Cover:
        return self._whole.refine(attributes)

    @cached_property
    def finest(self) -> Cover:
        """The cover by every attribute."""
        return self.cover(self.attributes)

    @cached_property
    def positive(self) -> Bools:
        """Which rows are in the positive region of all attributes."""
        positive = np.ones(len(self), bool)
        positive[self.finest.boundary] = False
        return positive

    def lost(self, cover: Cover) -> tuple[Ints, Ints]:
        """The positive rows that the cover leaves in the boundary, and a blocker for each."""
        lost = self.positive[cover.boundary]
        return cover.boundary[lost], cover.blockers[lost]

    def kept(self, cover: Cover) -> float:
        """The share of the positive region that the cover keeps."""
        positive = len(self) - len(self.finest.boundary)
        return (len(self) - len(cover.boundary)) / positive if positive else 1.0

    def apart(self, first: Ints, second: Ints) -> Bools:
        """(pairs, attributes): which attributes tell each pair of rows apart."""
        if self.nominal:
            return np.asarray(self.lo[first] != self.lo[second])
        return self._index.apart(first, second)

    def near_misses(self, most: int) -> Bools | None:
        """As `apart`, for the most alike of the lost pairs that `Cover.along` has newly listed.

        None if this table has no lists.
        """
        if self.nominal or not self._index.lists:
            return None
        pairs = self._index.lists.most_alike(most)
        return self.apart(*pairs[self.positive[pairs].any(axis=1)].T)

    def merits(self, costs: Floats) -> Floats:
        """Each attribute's merit under the default rule, from a seeded sample."""
        rows = sampled_rows(len(self), MERIT_SAMPLE)
        lo, hi = (np.asarray(side[rows], np.float64) for side in (self.lo, self.hi))
        sample = WholeIndex(lo, hi, self.labels[rows], self.relation, self.alpha)
        return merits(sample.table, len(rows), costs)

    def take(self, rows: Ints | slice) -> "DecisionTable":
        """The table of these rows alone, numbered from 0."""
        lo = self.lo[rows]
        hi = lo if self.hi is self.lo else self.hi[rows]
        return DecisionTable(lo, hi, self.labels[rows], self.relation, self.alpha)

    def head(self, objects: int) -> "DecisionTable":
        return self if objects >= len(self) else self.take(slice(objects))
