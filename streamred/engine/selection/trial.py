"""One sample of a table, and what it says about sets of attributes."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.selection.climb import PRICE, SWAP, Climb, without
from streamred.engine.selection.leaks import barriers
from streamred.engine.selection.needs import TO_ENTER
from streamred.engine.selection.sample import draw, has_newcomer
from streamred.engine.selection.screening import shortlist
from streamred.engine.selection.task import Selection, Task
from streamred.engine.selection.votes import Votes, electorate
from streamred.model.arrays import Attributes, Floats, Ints

CLEARLY = 2  # standard errors
BEYOND_DOUBT = 3  # while a class is new, since its next objects may well undo a change
RANKING_OBJECTS = 256  # on which the attributes that were not chosen are put in order
RANKED_KEEP = 32  # kept attributes that get a score of their own; each costs a poll on them all


class Trial:
    """Sets come and go as columns. Inside, attributes are places among those that are tried."""

    def __init__(
        self,
        task: Task,
        random: np.random.Generator,
        incumbent: Attributes = (),
        focus: Ints | None = None,
        challenger: Attributes = (),
    ) -> None:
        self._task = task
        sample = draw(task, random, focus)
        self._tried, self._untried = shortlist(task, sample, {*task.keep, *incumbent, *challenger})
        self._is_unsettled = has_newcomer(sample, len(task.rows))
        seated = electorate(task, sample, self._tried, random)
        strict, lenient = barriers(task, sample)
        self._votes = Votes(sample, seated, strict)
        self._lenient = None if lenient is None else Votes(sample, seated, lenient)
        self._costs = task.costs[self._tried] / np.median(task.costs[list(task.attributes)])
        self._keep, self._incumbent = self._places(task.keep), self._places(incumbent)
        self._climb = Climb(self._votes, self._costs, self._keep, task.size, self._incumbent)

    def best(self) -> Attributes:
        chosen = self._climb.best()
        if self._lenient and not self._incumbent:
            chosen = self._refined(chosen, self._lenient)
        return tuple(self._tried[place] for place in chosen)

    def prefers(self, challenger: Attributes) -> bool:
        """Whether it is clearly better than the incumbent, for all groups or for any one."""
        new, old, climb = self._places(challenger), self._incumbent, self._climb
        if set(new) < set(old):  # an idle attribute does no harm, so all it can lose is its price
            return not self._is_unsettled and climb.lead(new, old, errors=1) > 0
        if climb.lead(new, old, BEYOND_DOUBT if self._is_unsettled else CLEARLY) > SWAP:
            return True
        return any(climb.meets(TO_ENTER, added, old) for added in new if added not in old)

    def can_judge(self, attributes: Attributes) -> bool:
        """Not while a class is new, or if some of them did not make the shortlist."""
        return not self._is_unsettled and set(attributes) <= set(self._tried)

    def probably_leads(self, challenger: Attributes, other: Attributes) -> bool:
        """`other` is a set that it `can_judge`."""
        return self._climb.lead(self._places(challenger), self._places(other), errors=1) > SWAP

    def selection(self, attributes: Attributes) -> Selection:
        """A chosen attribute scores what the set would lose, and another what it would add."""
        votes, chosen, objects = self._votes, self._places(attributes), slice(RANKING_OBJECTS)
        others, scores = self._climb.others(chosen), votes.scores(chosen)
        losses = np.zeros(len(chosen))
        for at, attribute in enumerate(chosen):
            if attribute not in self._keep[RANKED_KEEP:]:
                losses[at] = votes.mean(scores - votes.scores(without(chosen, attribute)))
        gains = votes.mean(votes.with_each(chosen, others, objects) - scores[objects])
        first, rest = np.argsort(-losses, kind="stable"), np.argsort(-gains, kind="stable")
        order = [*(chosen[at] for at in first), *(others[at] for at in rest)]
        return self._as_columns(order, len(chosen), np.append(losses[first], gains[rest]))

    def guess(self) -> Selection:
        """For too few objects to compare sets. Each attribute scores its merit alone."""
        order, count = self._climb.guess()
        alone = self._votes.mean(self._votes.with_each([], order, slice(RANKING_OBJECTS)))
        return self._as_columns(order, count, alone - self._votes.merit([]))

    def _as_columns(self, order: list[int], count: int, scores: Floats) -> Selection:
        ranking = (*(self._tried[place] for place in order), *self._untried)
        by_column = np.full(len(self._task.costs), min(scores.min(), 0) - PRICE)
        by_column[list(ranking[: len(order)])] = np.maximum.accumulate(scores[::-1])[::-1]
        return Selection(ranking[:count], ranking, by_column)

    def _refined(self, chosen: list[int], lenient: Votes) -> list[int]:
        """A log has few runs, so the strict votes are coarse, and the lenient ones choose better.

        But those may fall for clocks. So their choice must not do clearly worse on unseen runs,
        and may be larger only if that pays there.
        """
        votes = self._votes
        climb = Climb(lenient, self._costs, self._keep, self._task.size)
        finer = climb.best()
        added = len(finer) - len(chosen)
        if added > 0 and votes.mean(votes.shares(finer) - votes.shares(chosen)) < added * PRICE:
            finer = Climb(lenient, self._costs, self._keep, len(chosen)).best()
        losses = votes.shares(chosen) - votes.shares(finer)
        is_worse = votes.mean(losses) > CLEARLY * votes.error(losses)
        return chosen if is_worse or climb.lead(finer, chosen, 0) <= 0 else finer

    def _places(self, attributes: Sequence[int]) -> list[int]:
        return [self._tried.index(attribute) for attribute in attributes]
