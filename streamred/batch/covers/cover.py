"""The tolerance classes of one set of attributes: all that a search needs to know of a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from streamred.batch.covers.codes import dense_codes
from streamred.batch.covers.measures import Measure, Scores, Total
from streamred.engine.evaluation.neighbours import Neighbours
from streamred.model.arrays import Floats, Ints
from streamred.model.settings.reduct import RelationName

MAX_KINDS = 1024  # distinct rows; their similarities make a square matrix


class Cover(ABC):
    """Attributes are column numbers and objects are row numbers."""

    attributes: tuple[int, ...]

    @property
    @abstractmethod
    def boundary(self) -> Ints:
        """The rows outside the positive region, in no promised order."""

    @property
    @abstractmethod
    def blockers(self) -> Ints:
        """For each row of `boundary`, a similar row with another label."""

    @abstractmethod
    def earliest_blockers(self) -> Ints:
        """For each row of `boundary`, the first of the similar rows with another label."""

    @abstractmethod
    def refine(self, attributes: Iterable[int]) -> "Cover":
        """The cover with these attributes added. Positive objects need no more testing."""

    @abstractmethod
    def score(self, measure: Measure) -> float:
        """The measure, before any division by the number of objects."""

    @abstractmethod
    def scores(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        """The score with each candidate added."""

    @abstractmethod
    def unlike_pairs(self, candidates: Sequence[int]) -> Ints:
        """With each candidate added, how many pairs with two labels are still similar."""

    @abstractmethod
    def first_to_settle(self, ranked: Sequence[int]) -> list[int]:
        """The candidates that make some object positive that none before them does."""

    def _new(self, attributes: Iterable[int]) -> list[int]:
        held = set(self.attributes)
        return [attribute for attribute in attributes if attribute not in held]


class WholeIndex(Neighbours):
    """The engine's index, with a short cut for attributes that take few values."""

    def __init__(
        self, lo: Floats, hi: Floats, labels: Ints, relation: RelationName, alpha: float
    ) -> None:
        super().__init__(lo, hi, labels, relation, alpha)
        self.labels, self._sides, self._similarity = labels, (lo, hi), (relation, alpha)

    def counts(self, attributes: Sequence[int]) -> Ints:
        """(rows, labels): how many objects of each label are similar to each row.

        The index visits every similar pair, and there are most where many rows are equal. So a
        few kinds of row are compared once each, and weighted by their numbers.
        """
        kinds, count = np.zeros(len(self.labels), np.int64), 1
        for values in (side[:, attribute] for attribute in attributes for side in self._sides):
            codes, size = dense_codes(values)
            numbers, count = dense_codes(kinds * size + codes)
            kinds = numbers.astype(np.int64)
            if count > MAX_KINDS or 4 * count > len(kinds):
                return self.label_counts(attributes)
        examples, classes = np.zeros(count, np.int64), int(self.labels.max()) + 1
        examples[kinds] = np.arange(len(kinds))
        lo, hi = (side[examples] for side in self._sides)
        similar = Neighbours(lo, hi, np.arange(count), *self._similarity).label_counts(attributes)
        members = np.bincount(kinds * classes + self.labels, minlength=count * classes)
        return np.asarray(similar @ members.reshape(count, classes))[kinds]


class Overlap(Cover):
    """Classes that may overlap, read from the engine's index when first asked for."""

    def __init__(self, index: WholeIndex, attributes: Sequence[int], unsettled: Ints) -> None:
        self.attributes = tuple(attributes)
        self._index, self._labels = index, index.labels
        self._unsettled = unsettled  # every other row is known to be positive
        self._children: dict[int, Overlap] = {}
        self._scores: dict[Measure, float] = {}

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        rows = self._unsettled
        asked = None if len(rows) == len(self._labels) else rows  # a whole join goes both ways
        blockers = self._index.blockers(self.attributes, asked) if len(rows) else rows
        return rows[blockers >= 0], blockers[blockers >= 0]

    @property
    def boundary(self) -> Ints:
        return self._pairs[0]

    @property
    def blockers(self) -> Ints:
        return self._pairs[1]

    def earliest_blockers(self) -> Ints:
        return self._index.blockers(self.attributes, self.boundary, earliest=True)

    def refine(self, attributes: Iterable[int]) -> "Overlap":
        added = self._new(attributes)
        if not added:
            return self
        if len(added) == 1 and added[0] in self._children:
            return self._children[added[0]]
        return Overlap(self._index, [*self.attributes, *added], self.boundary)

    def _child(self, candidate: int) -> "Overlap":
        return self._children.setdefault(candidate, self.refine([candidate]))

    def score(self, measure: Measure) -> float:
        if measure.total is Total.IMPURE_OBJECTS or not len(self._unsettled):
            return len(self.boundary)
        if measure not in self._scores:
            counts = self._index.counts(self.attributes)
            impurities = measure.term(counts.sum(axis=1)) - measure.term(counts).sum(axis=1)
            self._scores[measure] = impurities.sum().item()
        return self._scores[measure]

    def scores(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        return np.array([self._child(candidate).score(measure) for candidate in candidates])

    def unlike_pairs(self, candidates: Sequence[int]) -> Ints:
        return np.array([self._unlike_pairs(self._child(candidate)) for candidate in candidates])

    def _unlike_pairs(self, cover: Cover) -> int:
        if not len(cover.boundary):
            return 0
        counts = self._index.counts(cover.attributes)
        return int(counts.sum() - counts[np.arange(len(counts)), self._labels].sum()) // 2

    def first_to_settle(self, ranked: Sequence[int]) -> list[int]:
        taken, unsettled = [], self.boundary
        for candidate in ranked:
            still = unsettled[np.isin(unsettled, self._child(candidate).boundary)]
            if len(still) < len(unsettled):
                taken.append(candidate)
            unsettled = still
        return taken
