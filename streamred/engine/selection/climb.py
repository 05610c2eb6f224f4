"""The search for the set of attributes that predicts best for its price."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.selection.needs import NEED, saves_objects, surest_gain
from streamred.engine.selection.votes import Votes
from streamred.model.arrays import Floats

PRICE = 0.003  # the merit that an attribute of typical cost must add
SWAP = 0.0015  # what a set must lead by to replace one that was found earlier
FIRST_HEAT = 128  # objects on which all candidates are tried
FINALISTS = 2
RELIEF_OBJECTS = 512
RELIEF_SURVIVORS = 6  # at least; more than any interaction that a sample this size can show
RESCUE_OBJECTS = 32  # of each group, on which all candidates are tried for its sake
CAUTION = 1.5  # standard errors by which each step away from an incumbent must lead


class Climb:
    """Sets are lists of the attributes of `votes`. Every one includes `keep`."""

    def __init__(
        self,
        votes: Votes,
        costs: Floats,
        keep: Sequence[int],
        size: int | None,
        incumbent: Sequence[int] = (),
    ) -> None:
        self._votes, self._prices = votes, PRICE * costs
        self._keep, self._incumbent = list(keep), list(incumbent)
        self._most = min(size or len(costs), len(costs))
        self._caution = CAUTION if incumbent else 0

    def best(self) -> list[int]:
        """The better of a greedy climb, and one from attributes that work together."""
        chosen = self._grow(self._incumbent or self._keep)
        survivors = min(max(len(chosen), RELIEF_SURVIVORS), self._most)
        together = self._prune(self._relief(survivors))
        if self.lead(together, chosen, self._caution) > SWAP:
            chosen = self._grow(together)
        return self.rescue(self._retain(self._exchange(chosen)))

    def lead(self, challenger: Sequence[int], chosen: Sequence[int], errors: float) -> float:
        """In merit less price, and less so many standard errors."""
        votes, prices = self._votes, self._prices
        gains = votes.scores(challenger) - votes.scores(chosen)
        dearer = prices[list(challenger)].sum() - prices[list(chosen)].sum()
        return float(votes.mean(gains) - dearer - errors * votes.error(gains))

    def others(self, chosen: Sequence[int]) -> list[int]:
        return [attribute for attribute in range(len(self._prices)) if attribute not in chosen]

    def is_needed(self, attribute: int, chosen: Sequence[int]) -> bool:
        """Whether some group clearly depends on having it beside the others of `chosen`."""
        return surest_gain(self._votes, self._gains(attribute, chosen)) > NEED

    def rescue(self, chosen: list[int]) -> list[int]:
        """Add what any one group needs."""
        votes = self._votes
        objects = slice(RESCUE_OBJECTS * (int(votes.groups.max()) + 1))
        while len(chosen) < self._most:
            others = self.others(chosen)
            gains = votes.with_each(chosen, others, objects) - votes.scores(chosen)[objects]
            sure = np.array([surest_gain(votes, row) for row in gains])
            best = others[int(np.argmax(np.where(sure > NEED, sure / self._prices[others], sure)))]
            if not self.is_needed(best, chosen):
                break
            chosen = [*chosen, best]
        return chosen

    def _gains(self, attribute: int, chosen: Sequence[int]) -> Floats:
        scores = self._votes.scores
        return scores([*chosen, attribute]) - scores(without(chosen, attribute))

    def _grow(self, chosen: list[int]) -> list[int]:
        while len(chosen) < self._most:
            larger = [*chosen, self._race(chosen, self.others(chosen))]
            if chosen and self.lead(larger, chosen, self._caution) <= 0:
                break
            chosen = larger
        return chosen

    def _prune(self, chosen: list[int]) -> list[int]:
        def lead_without(attribute: int) -> float:
            """The doubt is on the incumbent's side."""
            errors = 0 if attribute in self._incumbent else -self._caution
            return self.lead(without(chosen, attribute), chosen, errors)

        while len(chosen) > 1:
            spare = [attribute for attribute in chosen if attribute not in self._keep]
            worst = max(spare, key=lead_without, default=None)
            if worst is None or lead_without(worst) < 0:
                break
            chosen = without(chosen, worst)
        return chosen

    def _exchange(self, start: list[int]) -> list[int]:
        """Offer each attribute's place to the others, since an early choice may be outdone."""
        chosen = start
        for old in start:
            if old not in self._keep and (others := self.others(chosen)):
                rest = without(chosen, old)
                swapped = [*rest, self._race(rest, others)]
                if self.lead(swapped, chosen, self._caution) > SWAP:
                    chosen = swapped
        chosen = self._prune(chosen)
        return chosen if chosen == start else self._grow(chosen)

    def _retain(self, chosen: list[int]) -> list[int]:
        """Take back those of the incumbent that some group's newest objects would miss."""
        for old in self._incumbent:
            if old not in chosen and saves_objects(self._votes, self._gains(old, chosen)):
                chosen = [*chosen, old] if len(chosen) < self._most else chosen
        return chosen

    def _race(self, base: Sequence[int], extras: Sequence[int]) -> int:
        """The best one to add. The worse half leaves after each heat, and the next is longer."""
        votes, racing, done = self._votes, np.array(extras), 0
        scores = np.empty((len(racing), 0))
        while len(racing) > 1 and done < votes.size:
            stop = max(FIRST_HEAT, 2 * done)
            scores = np.hstack([scores, votes.with_each(base, racing.tolist(), slice(done, stop))])
            order = np.argsort(self._prices[racing] - votes.mean(scores), kind="stable")
            order = order[: max(FINALISTS, (len(order) + 1) // 2)]
            racing, scores, done = racing[order], scores[order], stop
        return int(racing[0])

    def _relief(self, size: int) -> list[int]:
        """The survivors of repeated Relief. Each round's neighbours are truer than the last's."""
        left, room = self.others(self._keep), max(size - len(self._keep), 0)
        while len(left) > room:
            contrasts = self._votes.contrasts([*left, *self._keep], RELIEF_OBJECTS)[: len(left)]
            order = np.argsort(-contrasts, kind="stable")[: max(room, 2 * len(left) // 3)]
            left = [left[place] for place in order]
        return [*self._keep, *left]


def without(chosen: Sequence[int], attribute: int) -> list[int]:
    return [other for other in chosen if other != attribute]
