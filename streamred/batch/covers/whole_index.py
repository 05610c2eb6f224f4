"""Counts each row's similar objects in the quickest of three ways, which all give the same."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from streamred.batch.covers import tiles
from streamred.batch.covers.codes import dense_codes
from streamred.batch.covers.measures import Scores
from streamred.batch.covers.pairs import PairLists, random_pairs
from streamred.batch.covers.steps import keys_in_steps
from streamred.batch.covers.tiles import ANY_RIVAL, IMPURITY
from streamred.engine.evaluation.neighbours import Neighbours
from streamred.jit.simd import Keys
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.settings.reduct import RelationName

MAX_KINDS = 1024  # distinct rows; their similarities make a square matrix
LEAST_JOINED_SHARE = 0.3  # of the rows; for more, a whole join is quicker, as it goes both ways
# Where tiles are quicker than the index, as measured.
LEAST_TILED_ROWS = 4096  # a shorter table does not repay their compiling
LEAST_TILED_SHARE = 1 / 2000  # of the pairs being similar
FEW = 4  # or more objects for each row in question; only such rows need tiles to find rivals
LEAST_SHARING = 4  # candidates, for one pass to serve them all
MOST_SHARED_NEIGHBOURS = 6000  # with more, each candidate gains by a sorting of its own
CANDIDATES_PER_PASS = 32

Term = Callable[[Ints], Scores]


class WholeIndex(Neighbours):
    """The engine's index, with short cuts for where many pairs are similar."""

    def __init__(
        self, lo: Floats, hi: Floats, labels: Ints, relation: RelationName, alpha: float
    ) -> None:
        super().__init__(lo, hi, labels, relation, alpha)
        self.labels, self._sides, self._similarity = labels, (lo, hi), (relation, alpha)

    def blockers_of(self, attributes: Sequence[int], rows: Ints) -> Ints:
        """For distinct rows, in order. They include the boundary, and so all of their blockers."""
        if len(rows) >= LEAST_JOINED_SHARE * len(self.labels):
            return self.blockers(attributes)[rows]
        if not (self._is_long and len(rows)):
            return self.blockers(attributes, rows) if len(rows) else rows
        values = self.table.values[np.ix_(rows, np.array(attributes, np.int64))]
        among = Neighbours(values[..., 0], values[..., 1], self.labels[rows], *self._similarity)
        found = among.blockers(range(len(attributes)))
        return np.where(found < 0, found, rows[found])

    @cached_property
    def lists(self) -> PairLists | None:
        """None where there are no tiles."""
        if not (self._is_long and self._keys):
            return None
        first, second = random_pairs(len(self.labels), len(self.labels))
        similar = ~self.apart(first, second).T & (self.labels[first] != self.labels[second])
        return PairLists(self.table, self._keys, np.ascontiguousarray(similar))

    def tally(self, attributes: Sequence[int], rows: Ints, goal: int, term: Term) -> Scores:
        """For each of the rows, what a goal of `tiles` asks for. They include the boundary."""
        counts = None if goal == ANY_RIVAL else self._counts_by_kind(attributes)
        if counts is None and self._is_worth_tiling(attributes, rows, goal):
            return np.asarray(self._by_tiles(attributes, [], rows, goal, term)[0])
        if goal == ANY_RIVAL:
            return self.blockers_of(attributes, rows) >= 0
        counts = (self.label_counts(attributes) if counts is None else counts)[rows]
        if goal == IMPURITY:
            return np.asarray(term(counts.sum(axis=1)) - term(counts).sum(axis=1))
        return np.asarray(counts.sum(axis=1) - counts[np.arange(len(rows)), self.labels[rows]])

    def tallies(
        self,
        chosen: Sequence[int],
        candidates: Sequence[int],
        rows: Ints,
        goal: int,
        term: Term = np.square,
    ) -> Iterator[Scores]:
        """The same with each candidate added."""
        if not len(rows):
            yield from np.zeros((len(candidates), 0), np.int64)
        elif self._is_worth_sharing(chosen, candidates):
            for first in range(0, len(candidates), CANDIDATES_PER_PASS):
                some = candidates[first : first + CANDIDATES_PER_PASS]
                yield from self._by_tiles(chosen, some, rows, goal, term)
        else:
            yield from (self.tally([*chosen, one], rows, goal, term) for one in candidates)

    def _is_worth_tiling(self, attributes: Sequence[int], rows: Ints, goal: int) -> bool:
        if not (self._is_long and attributes and len(rows)):
            return False
        are_few = goal != IMPURITY and FEW * len(rows) <= len(self.labels)
        return (are_few or self._share(attributes) >= LEAST_TILED_SHARE) and bool(self._keys)

    def _is_worth_sharing(self, chosen: Sequence[int], candidates: Sequence[int]) -> bool:
        if not (self._is_long and chosen and len(candidates) >= LEAST_SHARING):
            return False
        return self._share(chosen) * len(self.labels) <= MOST_SHARED_NEIGHBOURS and bool(self._keys)

    def _by_tiles(
        self, chosen: Sequence[int], candidates: Sequence[int], rows: Ints, goal: int, term: Term
    ) -> Scores:
        terms = term(np.arange(len(self.labels) + 1))
        floats = terms.astype(np.float64)
        among = None if goal == IMPURITY else rows  # a similar rival is in the boundary too
        found = tiles.tally(self.table, self._keys, chosen, candidates, rows, goal, floats, among)
        return found.astype(terms.dtype, copy=False)  # one row's whole numbers are exact as floats

    @property
    def _is_long(self) -> bool:
        return len(self.labels) >= LEAST_TILED_ROWS

    @cached_property
    def _keys(self) -> list[Keys]:
        return keys_in_steps(self.table)

    @cached_property
    def _sampled_pairs(self) -> Bools:
        return self.apart(*random_pairs(len(self.labels)))

    def _share(self, attributes: Sequence[int]) -> float:
        """About what share of the pairs is similar."""
        return 1 - float(self._sampled_pairs[:, list(attributes)].any(axis=1).mean())

    def _counts_by_kind(self, attributes: Sequence[int]) -> Ints | None:
        """(rows, labels), where the rows are of few kinds. Each kind is compared once."""
        kinds, count = np.zeros(len(self.labels), np.int64), 1
        for values in (side[:, attribute] for attribute in attributes for side in self._sides):
            codes, size = dense_codes(values)
            numbers, count = dense_codes(kinds * size + codes)
            kinds = numbers.astype(np.int64)
            if count > MAX_KINDS or 4 * count > len(kinds):
                return None
        examples, classes = np.zeros(count, np.int64), int(self.labels.max()) + 1
        examples[kinds] = np.arange(len(kinds))
        lo, hi = (side[examples] for side in self._sides)
        similar = Neighbours(lo, hi, np.arange(count), *self._similarity).label_counts(attributes)
        members = np.bincount(kinds * classes + self.labels, minlength=count * classes)
        return np.asarray(similar @ members.reshape(count, classes))[kinds]
