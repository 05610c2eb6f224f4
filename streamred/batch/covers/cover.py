"""The tolerance classes of one set of attributes: all that a search needs to know of a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from streamred.batch.covers.measures import POSITIVE_REGION, Measure, Scores
from streamred.batch.covers.tiles import ANY_RIVAL, IMPURITY, RIVALS
from streamred.batch.covers.whole_index import WholeIndex
from streamred.model.arrays import Ints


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

    def along(self, path: Sequence[int]) -> "Cover":
        """As `refine`, for one of many sets in a row that begin alike."""
        return self.refine(path)

    def _new(self, attributes: Iterable[int]) -> list[int]:
        held = set(self.attributes)
        return [attribute for attribute in attributes if attribute not in held]


class Overlap(Cover):
    """Classes that may overlap, read from the engine's index when first asked for."""

    def __init__(self, index: WholeIndex, attributes: Sequence[int], unsettled: Ints) -> None:
        self.attributes = tuple(attributes)
        self._index = index
        self._unsettled = unsettled  # every other row is known to be positive
        self._boundary: Ints | None = None  # as a score has shown it
        self._pairs: tuple[Ints, Ints] | None = None  # the boundary and its blockers, once sought
        self._children: dict[int, Overlap] = {}
        self._scores: dict[Measure, float] = {}

    def _find_pairs(self) -> tuple[Ints, Ints]:
        if self._pairs is None:
            rows = self._unsettled if self._boundary is None else self._boundary
            blockers = self._index.blockers_of(self.attributes, rows)
            self._pairs = rows[blockers >= 0], blockers[blockers >= 0]
        return self._pairs

    @property
    def boundary(self) -> Ints:
        return self._find_pairs()[0] if self._boundary is None else self._boundary

    @property
    def blockers(self) -> Ints:
        return self._find_pairs()[1]

    def earliest_blockers(self) -> Ints:
        return self._index.blockers(self.attributes, self.boundary, earliest=True)

    def refine(self, attributes: Iterable[int]) -> "Overlap":
        added = self._new(attributes)
        if not added:
            return self
        if len(added) == 1 and added[0] in self._children:
            return self._children[added[0]]
        return Overlap(self._index, [*self.attributes, *added], self.boundary)

    def along(self, path: Sequence[int]) -> "Overlap":
        attributes, lists = [*self.attributes, *self._new(path)], self._index.lists
        pairs = lists.confused_by(attributes) if lists and attributes else None
        return self.refine(path) if pairs is None else _Listed(self._index, attributes, pairs)

    def _child(self, candidate: int) -> "Overlap":
        return self._children.setdefault(candidate, self.refine([candidate]))

    def score(self, measure: Measure) -> float:
        # The tally shows the boundary too, so it is not sought only to learn that it is empty.
        maybe_impure = self._unsettled if self._pairs is None else self.boundary
        if measure is POSITIVE_REGION or not len(maybe_impure):
            return len(self.boundary)
        if measure not in self._scores:
            rows = self._unsettled
            self._note(measure, self._index.tally(self.attributes, rows, IMPURITY, measure.term))
        return self._scores[measure]

    def scores(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        new = [c for c in candidates if measure not in self._child(c)._scores]
        goal = ANY_RIVAL if measure is POSITIVE_REGION else IMPURITY
        tallies = self._index.tallies(self.attributes, new, self.boundary, goal, measure.term)
        for candidate, impurities in zip(new, tallies, strict=True):
            self._child(candidate)._note(measure, impurities)
        return np.array([self._child(candidate)._scores[measure] for candidate in candidates])

    def _note(self, measure: Measure, impurities: Scores) -> None:
        """Of the unsettled rows. They show the boundary too."""
        self._scores[measure] = impurities.sum().item()
        self._boundary = self._unsettled[impurities > 0]

    def unlike_pairs(self, candidates: Sequence[int]) -> Ints:
        tallies = self._index.tallies(self.attributes, candidates, self.boundary, RIVALS)
        return np.array([rivals.sum() // 2 for rivals in tallies])

    def first_to_settle(self, ranked: Sequence[int]) -> list[int]:
        taken, unsettled = [], self.boundary
        for candidate in ranked:
            still = unsettled[np.isin(unsettled, self._child(candidate).boundary)]
            if len(still) < len(unsettled):
                taken.append(candidate)
            unsettled = still
        return taken


class _Listed(Overlap):
    """Its boundary comes from a list of all the rival pairs that it confuses."""

    def __init__(self, index: WholeIndex, attributes: Sequence[int], pairs: Ints) -> None:
        rows, places = np.unique(pairs, return_index=True)
        super().__init__(index, attributes, rows)
        self._pairs = rows, pairs.ravel()[places ^ 1]
