"""The searches, each for any measure. Equal candidates go in column order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from streamred.batch.covers.cover import Cover
from streamred.batch.covers.measures import POSITIVE_REGION, Measure
from streamred.batch.covers.table import DecisionTable
from streamred.engine.repair import allowed_loss
from streamred.engine.selection.choice import choose, dropping_order
from streamred.model.arrays import Floats, Ints

PAIRS_PER_CHOICE = 2048  # more than the engine samples, since a round here passes over all rows
WITNESS_SAMPLE = 2048  # rows; it saves time only in a table that is 8 times as long

Action = Literal["start", "core", "add", "drop"]
Pairs = tuple[Ints, Ints]  # positive rows, and for each a row that it could be mistaken for


@dataclass(frozen=True)
class Step:
    action: Action
    attributes: list[int]
    objects: int
    positive: int  # after the step
    score: float
    significances: dict[int, float]


@dataclass
class Search:
    """A set of attributes on its way to a reduct, and the moves that take it there."""

    table: DecisionTable
    measure: Measure = POSITIVE_REGION
    keep: Sequence[int] = ()
    tolerance: float = 0.0
    steps: list[Step] = field(default_factory=list)
    # For each attribute known to be needed, positive objects that are lost without it.
    needed: dict[int, Pairs] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cover = self.table.cover(self.keep)
        boundary = len(self.table.finest.boundary)
        self.allowed_loss = allowed_loss(self.tolerance, len(self.table) - boundary)
        self._largest_boundary = boundary + self.allowed_loss

    @property
    def reduct(self) -> list[int]:
        return sorted(self.cover.attributes)

    def suffices(self, cover: Cover) -> bool:
        # Whatever preserves another measure preserves the positive region, which is cheaper.
        if len(cover.boundary) > self._largest_boundary:
            return False
        return self.measure is POSITIVE_REGION or cover.score(self.measure) <= self._target

    @cached_property
    def _target(self) -> float:
        score = self.table.finest.score(self.measure)
        return score + self.measure.slack(score, len(self.table))

    def core(self, among: Iterable[int] | None = None) -> dict[int, Pairs]:
        """The attributes, other than the kept ones, that the rest together cannot replace."""
        free = self._candidates(among, self.keep)
        return dict(self._sift(self.table.cover(self.keep), free, dropping=False))

    def start_from(self, attributes: Sequence[int]) -> "Search":
        self._move("start", self.cover.refine(attributes), attributes)
        return self

    def find_needed(self) -> "Search":
        """Find the attributes of the set that the rest of it cannot replace, and drop none."""
        if self.suffices(self.cover):
            self.needed = self.core(self.cover.attributes)
        return self

    def start_from_core(self) -> "Search":
        self.needed = self.core()
        self._move("core", self.cover.refine(self.needed), list(self.needed))
        return self

    def add_best(self, among: Sequence[int] | None = None) -> "Search":
        """Add the attribute of highest outer significance, until the set suffices."""
        while not self.suffices(self.cover):
            gains = self._significances(among)
            slack = self.measure.slack(self.cover.score(self.measure), len(self.table))
            enough = max(gains.values()) - slack
            best = [attribute for attribute, gain in gains.items() if gain >= enough]
            if len(best) > 1 and self.measure is POSITIVE_REGION:
                best = [best[self._rival_pairs_left(best).argmin()]]
            self._move("add", self.cover.refine(best[:1]), best[:1], gains)
        return self

    def add_granules(self) -> "Search":
        """In each round add the best attribute, and each next one that settles a further object."""
        while not self.suffices(self.cover):
            gains = self._significances()
            ranked = sorted(gains, key=lambda attribute: -gains[attribute])
            useful = [attribute for attribute in ranked if gains[attribute]]
            granule = self.cover.first_to_settle(useful) if useful else ranked[:1]
            self._move("add", self.cover.refine(granule), granule, gains)
        return self

    def add_by_merit(self, merits: Floats) -> "Search":
        """Add by the default rule: the best attributes that tell a sample of lost pairs apart."""
        while not self.suffices(self.cover):
            rows, blockers = self.table.lost(self.cover)
            step = len(rows) // PAIRS_PER_CHOICE + 1
            chosen = choose(self.table.apart(rows[::step], blockers[::step]), merits)
            self._move("add", self.cover.refine(chosen), chosen)
        return self

    def drop(self, *, last_added_first: bool = False, merits: Floats | None = None) -> "Search":
        """Drop redundant attributes one at a time: in column order, or the lowest merit first."""
        order = self.cover.attributes[::-1] if last_added_first else self.reduct
        if merits is not None:
            order = dropping_order(order, merits)
        self._find_easy_witnesses()
        certain = [*self.keep, *self.needed]
        doubtful = [attribute for attribute in order if attribute not in certain]
        if not doubtful:
            return self
        base = self.table.cover(certain)
        self.needed.update(self._sift(base, doubtful, dropping=True))
        if dropped := [attribute for attribute in doubtful if attribute not in self.needed]:
            self._move("drop", base.refine(self.needed), dropped)
        return self

    def witnesses(self) -> dict[int, tuple[int, int]]:
        """For each needed attribute, two rows that only it tells apart."""
        settled = np.ones(len(self.table), bool)
        settled[self.cover.boundary] = False  # under a tolerance, some rows are lost either way
        found = {}
        for attribute, (rows, blockers) in sorted(self.needed.items()):
            first = settled.take(rows).argmax()
            found[attribute] = int(rows[first]), int(blockers[first])
        return found

    def repaired_for(self, table: DecisionTable) -> "Search":
        """A search that goes on from this one's reduct and steps, on a table with more objects."""
        later = Search(table, keep=self.keep).start_from(self.reduct).add_best().drop()
        later.steps[:1] = self.steps  # they stand for its start
        return later

    def _find_easy_witnesses(self) -> None:
        """An attribute with a witness is never dropped, and a small sample often holds one."""
        step = len(self.table) // WITNESS_SAMPLE
        if step >= 8 and self.table.nominal and not self.tolerance:
            sample = Search(self.table.take(slice(0, None, step)), keep=[*self.keep, *self.needed])
            for attribute, (rows, blockers) in sample.core(self.cover.attributes).items():
                if (true := self.table.positive[rows * step]).any():
                    self.needed[attribute] = rows[true] * step, blockers[true] * step

    def _sift(
        self, others: Cover, attributes: Sequence[int], *, dropping: bool
    ) -> Iterator[tuple[int, Pairs]]:
        """Test `attributes` in order, and yield those that the rest and `others` cannot replace.

        With `dropping`, one that is replaced stays out of the later tests. Halving gives the result
        of testing them one by one: since no measure rises with an attribute, a half is redundant
        as a whole if the set suffices without it.
        """
        if not attributes or self.suffices(others):
            return
        if len(attributes) == 1:
            yield attributes[0], self.table.lost(others)
            return
        early, late = attributes[: len(attributes) // 2], attributes[len(attributes) // 2 :]
        needed = dict(self._sift(others.refine(late), early, dropping=dropping))
        yield from needed.items()
        yield from self._sift(others.refine(needed if dropping else early), late, dropping=dropping)

    def _candidates(self, among: Iterable[int] | None, chosen: Iterable[int]) -> list[int]:
        return sorted(set(self.table.attributes if among is None else among).difference(chosen))

    def _significances(self, among: Iterable[int] | None = None) -> dict[int, float]:
        candidates = self._candidates(among, self.cover.attributes)
        gains = self.cover.score(self.measure) - self.cover.scores(self.measure, candidates)
        return dict(zip(candidates, gains.tolist(), strict=True))

    def _rival_pairs_left(self, candidates: Sequence[int]) -> Ints:
        pairs = self.cover.unlike_pairs(candidates)
        if not len(self._boundary_table):
            return pairs
        # Two boundary objects are no rivals, whatever their labels.
        return pairs - self._boundary_table.cover(self.cover.attributes).unlike_pairs(candidates)

    @cached_property
    def _boundary_table(self) -> DecisionTable:
        return self.table.take(self.table.finest.boundary)

    def _move(
        self,
        action: Action,
        cover: Cover,
        attributes: Sequence[int],
        gains: dict[int, float] | None = None,
    ) -> None:
        self.cover, objects, published = cover, len(self.table), self.measure.published
        significances = {a: published(gain, objects) for a, gain in (gains or {}).items()}
        score = published(cover.score(self.measure), objects)
        positive = objects - len(cover.boundary)
        self.steps.append(Step(action, list(attributes), objects, positive, score, significances))
