"""The search for the set of attributes that predicts best for its price."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.selection.votes import Votes
from streamred.model.arrays import Floats, Ints

PRICE = 0.003  # the merit that an attribute of typical cost must add
FIRST_HEAT = 128  # objects on which all candidates are tried
FINALISTS = 2
RELIEF_OBJECTS = 512
RELIEF_SURVIVORS = 6  # at least; more than any interaction that a sample this size can show
NEED = 0.1  # what one group must surely gain from an attribute to have it whatever the others lose
SURE = 3  # standard errors
SWAP = 0.5
LUCK = 0.0


class Climb:
    """Sets are lists of the attributes of `votes`."""

    def __init__(self, votes: Votes, costs: Floats, keep: Sequence[int], size: int | None) -> None:
        self.votes, self.keep = votes, list(keep)
        self.attributes = range(len(costs))
        self.most = min(size or len(costs), len(costs))
        self.prices = np.append(PRICE * costs, 0)  # `NOTHING` is free

    def worth(self, chosen: Sequence[int]) -> float:
        return self.votes.merit(chosen) - float(self.prices[list(chosen)].sum())

    def others(self, chosen: Sequence[int]) -> list[int]:
        return [attribute for attribute in self.attributes if attribute not in chosen]

    def best(self, start: Sequence[int]) -> list[int]:
        """The better of a climb from `start`, and one from attributes that work together."""
        chosen = self._grow(list(start))
        together = self._prune(self._relief(min(max(len(chosen), RELIEF_SURVIVORS), self.most)))
        if self.worth(together) > self.worth(chosen) + SWAP * PRICE:
            chosen = self._grow(together)
        return self._rescue(self._exchange(chosen))

    def is_needed(self, attribute: int, chosen: Sequence[int]) -> bool:
        """Whether some group, or its newest objects, would clearly suffer without it."""
        votes = self.votes
        gains = votes.scores([*chosen, attribute]) - votes.scores(_without(chosen, attribute))
        return bool(sure_gains(gains, votes.groups).max() > NEED)

    def _grow(self, chosen: list[int]) -> list[int]:
        while len(chosen) < self.most:
            larger = [*chosen, self._race(chosen, self.others(chosen))]
            if chosen and self._lead(larger, chosen) <= 0:
                break
            chosen = larger
        return chosen

    def _lead(self, challenger: Sequence[int], chosen: Sequence[int]) -> float:
        return self.worth(challenger) - self.worth(chosen) - LUCK * self.error(challenger, chosen)

    def error(self, first: Sequence[int], second: Sequence[int]) -> float:
        """The standard error of the difference in merit."""
        votes = self.votes
        gains, weights = votes.scores(first) - votes.scores(second), votes.weights(votes.size)
        return float(np.linalg.norm(weights * (gains - gains @ weights)))

    def _prune(self, chosen: list[int]) -> list[int]:
        while len(chosen) > 1:
            smaller = [_without(chosen, a) for a in chosen if a not in self.keep]
            best = max(smaller, key=self.worth, default=None)
            if best is None or self._lead(chosen, best) > 0:
                break
            chosen = best
        return chosen

    def _exchange(self, chosen: list[int]) -> list[int]:
        """Offer each attribute's place to the others, since an early choice may be outdone."""
        start = chosen
        for old in start:
            if old in self.keep or not self.others(chosen):
                continue
            rest = _without(chosen, old)
            swapped = [*rest, self._race(rest, self.others(chosen))]
            if self._lead(swapped, chosen) > SWAP * PRICE:
                chosen = swapped
        chosen = self._prune(chosen)
        return chosen if chosen == start else self._grow(chosen)

    def _rescue(self, chosen: list[int]) -> list[int]:
        """Add what one group needs. Among many classes, the mean would hardly notice it."""
        votes = self.votes
        count = min(votes.size, 32 * (int(votes.groups.max()) + 1))
        while len(chosen) < self.most:
            others = self.others(chosen)
            gains = votes.with_each(chosen, others, slice(count)) - votes.scores(chosen)[:count]
            sure = np.array([sure_gains(row, votes.groups[:count]).max() for row in gains])
            best = others[int(np.argmax(np.where(sure > NEED, sure / self.prices[others], sure)))]
            if not self.is_needed(best, chosen):
                break
            chosen = [*chosen, best]
        return chosen

    def _race(self, base: Sequence[int], extras: Sequence[int]) -> int:
        """The best one to add. The worse half leaves after each heat, and the next is longer."""
        votes, racing, done = self.votes, np.array(extras), 0
        scores = np.empty((len(racing), 0))
        while len(racing) > 1 and done < votes.size:
            stop = min(max(FIRST_HEAT, 2 * done), votes.size)
            scores = np.hstack([scores, votes.with_each(base, racing.tolist(), slice(done, stop))])
            order = np.argsort(self.prices[racing] - scores @ votes.weights(stop), kind="stable")
            order = order[: max(FINALISTS, (len(order) + 1) // 2)]
            racing, scores, done = racing[order], scores[order], stop
        return int(racing[0])

    def _relief(self, size: int) -> list[int]:
        """The survivors of repeated Relief. Each round's neighbours are truer than the last's."""
        left, room = self.others(self.keep), max(size - len(self.keep), 0)
        count = min(RELIEF_OBJECTS, self.votes.size)
        while len(left) > room:
            contrasts = self.votes.contrasts([*left, *self.keep], count)[: len(left)]
            order = np.argsort(-contrasts, kind="stable")[: max(room, 2 * len(left) // 3)]
            left = [left[place] for place in order]
        return [*self.keep, *left]


def sure_gains(gains: Floats, groups: Ints) -> Floats:
    """Each group's mean gain, less `SURE` standard errors.

    One imagined object that loses half a point keeps a few lucky ones from looking sure.
    """
    counts = np.bincount(groups) + 1
    means = (np.bincount(groups, gains) - 0.5) / counts
    variances = (np.bincount(groups, gains**2) + 0.25) / counts - means**2
    return np.asarray(means - SURE * np.sqrt(np.maximum(variances, 0) / counts))


def _without(chosen: Sequence[int], attribute: int) -> list[int]:
    return [other for other in chosen if other != attribute]
