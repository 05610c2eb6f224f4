"""The search for the set of attributes that predicts best for its price."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.selection.needs import TO_ENTER, TO_STAY, Need
from streamred.engine.selection.votes import NOTHING, Votes
from streamred.model.arrays import Floats

PRICE = 0.005  # the merit that an attribute of typical cost must add
LUCK = 1.5  # standard errors that the best of many noise attributes often adds
SWAP = 0.002  # what a set must lead by to replace one that was found earlier
FIRST_HEAT = 128  # objects on which all candidates are tried
FINALISTS = 2  # are tried on the whole sample
CONTENDERS = 4  # attributes that are offered the places of an incumbent's
RELIEF_OBJECTS = 512  # enough to find three attributes that work together among eighty
INTERACTION = 5  # the most attributes that a sample can show to matter only together
GUESSES = 8  # attributes that a guess puts in order one by one; so few objects need no more
RESCUE_OBJECTS = 32  # of each group, on which all candidates are tried for its sake
# Standard errors by which each step away from an incumbent must lead. A new fault has few
# objects, and their luck would bring in other attributes along with the one that they need.
CAUTION, GREAT_CAUTION = 0.75, 2.5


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
        self._most = max(min(size or len(costs), len(costs)), len(keep))
        self._caution = CAUTION if incumbent else 0

    def best(self) -> list[int]:
        """The better of a greedy climb, and one from attributes that work together."""
        start = self._keep
        if self._incumbent:
            start = self._rescue(self._incumbent)
            if start != self._incumbent or self._votes.is_lopsided():
                self._caution = GREAT_CAUTION
        chosen = self._grow(start)
        together = self._together(chosen)
        if self.lead(together, chosen, self._caution) > SWAP:
            chosen = self._grow(together)
        chosen = self._retain(self._exchange(chosen), start)
        return chosen if chosen == self._incumbent else self._rescue(chosen)

    def guess(self) -> tuple[list[int], int]:
        """For too few objects to compare sets: all attributes in order, and how many to take.

        The votes' favourite is then often a lucky one, so Relief has an equal say.
        """
        votes, order, left = self._votes, list(self._keep), self.others(self._keep)
        everything = range(len(self._prices))
        standing = _standard(votes.contrasts(everything, FIRST_HEAT)) - np.log(self._prices)
        while left and len(order) < len(self._keep) + GUESSES:
            merits = votes.mean(votes.with_each(order, left, slice(FIRST_HEAT)))
            ranks = np.argsort(-_standard(merits) - standing[left], kind="stable")
            best, *left = (left[at] for at in ranks)
            order.append(best)
        return [*order, *left], len(self._best_start(order))

    def lead(self, challenger: Sequence[int], chosen: Sequence[int], errors: float) -> float:
        """In merit less price, and less so many standard errors."""
        votes, prices = self._votes, self._prices
        gains = votes.scores(challenger) - votes.scores(chosen)
        dearer = prices[list(challenger)].sum() - prices[list(chosen)].sum()
        return float(votes.mean(gains) - dearer - errors * votes.error(gains))

    def others(self, chosen: Sequence[int]) -> list[int]:
        return [attribute for attribute in range(len(self._prices)) if attribute not in chosen]

    def meets(self, need: Need, attribute: int, chosen: Sequence[int]) -> bool:
        """Whether some group has that need of the attribute, beside those of `chosen`."""
        votes = self._votes
        gains = votes.scores([*chosen, attribute]) - votes.scores(chosen)
        return need.excess(gains, votes.groups, votes.newest) > 0

    def _grow(self, chosen: list[int]) -> list[int]:
        """A search from nothing looks past one step that does not pay, which may be bad luck."""
        larger, patience = chosen, 1 if self._incumbent else 2
        while len(larger) < min(len(chosen) + patience, self._most):
            larger = [*larger, self._race(larger, self.others(larger))[0]]
            if not chosen or self._surplus(larger, chosen) > 0:
                chosen = larger
        return chosen

    def _together(self, chosen: list[int]) -> list[int]:
        """The best first few by repeated Relief. Each round's neighbours are truer."""
        order = self.others(self._keep)
        left = len(order)
        while left > 1:
            contrasts = self._votes.contrasts([*order[:left], *self._keep], RELIEF_OBJECTS)
            order[:left] = [order[at] for at in np.argsort(-contrasts[:left], kind="stable")]
            left = 2 * left // 3
        return self._best_start([*self._keep, *order][: len(chosen) + INTERACTION])

    def _best_start(self, order: list[int]) -> list[int]:
        stops = range(max(len(self._keep), 1), min(len(order), self._most) + 1)
        return max((order[:stop] for stop in stops), key=self._rough_worth)

    def _rough_worth(self, chosen: list[int]) -> float:
        [scores] = self._votes.with_each(chosen, [NOTHING], slice(RELIEF_OBJECTS))
        return float(self._votes.mean(scores) - self._prices[chosen].sum())

    def _exchange(self, start: list[int]) -> list[int]:
        """Offer each attribute's place to the others, since an early choice may be outdone."""
        chosen, others = start, self.others(start)
        if self._incumbent:
            others = self._race(start, others)[:CONTENDERS]
        for old in start:
            if old not in self._keep and others:
                rest = without(chosen, old)
                new = self._race(rest, others)[0]
                if self.lead([*rest, new], chosen, self._caution) > SWAP:
                    chosen, others = [*rest, new], [*without(others, new), old]
        chosen = self._prune(chosen)
        return chosen if chosen == start else self._grow(chosen)

    def _prune(self, chosen: list[int]) -> list[int]:
        def surplus(attribute: int) -> float:
            return self._surplus(chosen, without(chosen, attribute))

        while len(chosen) > 1:
            spare = [attribute for attribute in chosen if attribute not in self._keep]
            worst = min(spare, key=surplus, default=None)
            if worst is None or surplus(worst) > 0:
                break
            chosen = without(chosen, worst)
        return chosen

    def _surplus(self, larger: list[int], smaller: list[int]) -> float:
        """What the extra attributes add, beyond their price. Newcomers must also beat luck."""
        extra = [attribute for attribute in larger if attribute not in smaller]
        if set(extra) <= set(self._incumbent):
            return self.lead(larger, smaller, 0)
        gains = self._votes.scores(larger) - self._votes.scores(smaller)
        beyond_luck = float(self._votes.mean(gains)) - LUCK * self._votes.noise(gains)
        return min(self.lead(larger, smaller, self._caution), beyond_luck)

    def _retain(self, chosen: list[int], former: list[int]) -> list[int]:
        """Take back those of the former set that any one group would miss."""
        for old in former:
            if old not in chosen and len(chosen) < self._most and self.meets(TO_STAY, old, chosen):
                chosen = [*chosen, old]
        return chosen

    def _rescue(self, chosen: list[int]) -> list[int]:
        """Add what any one group needs."""
        votes = self._votes
        first = np.arange(votes.size) < RESCUE_OBJECTS * (votes.groups.max() + 1)
        objects = np.flatnonzero(first | votes.newest)
        strata = votes.groups[objects], votes.newest[objects]
        while len(chosen) < self._most:
            others = self.others(chosen)
            gains = votes.with_each(chosen, others, objects) - votes.scores(chosen)[objects]
            excess = np.array([TO_ENTER.excess(row, *strata) for row in gains])
            best = others[np.argmax(np.where(excess > 0, excess / self._prices[others], excess))]
            if not self.meets(TO_ENTER, best, chosen):
                break
            chosen = [*chosen, best]
        return chosen

    def _race(self, base: Sequence[int], extras: Sequence[int]) -> list[int]:
        """The best to add first. The worse half leaves after each heat, and the next is longer."""
        votes, order, done = self._votes, np.array(extras, np.int64), 0
        scores = np.empty((len(order), 0))
        while len(scores) > 1 and done < votes.size:
            racing, stop = order[: len(scores)], max(FIRST_HEAT, 2 * done)
            scores = np.hstack([scores, votes.with_each(base, racing.tolist(), slice(done, stop))])
            ranks = np.argsort(self._prices[racing] - votes.mean(scores), kind="stable")
            racing[:] = racing[ranks]
            scores, done = scores[ranks[: max(FINALISTS, (len(ranks) + 1) // 2)]], stop
        return list(order.tolist())


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))


def without(chosen: Sequence[int], attribute: int) -> list[int]:
    return [other for other in chosen if other != attribute]
