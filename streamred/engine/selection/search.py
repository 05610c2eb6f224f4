"""Which attributes predict the class: for a whole table, and again and again for a stream."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.selection.climb import PRICE, Climb
from streamred.engine.selection.sample import Sample, draw
from streamred.engine.selection.screening import associations
from streamred.engine.selection.task import Selection, Task
from streamred.engine.selection.votes import Votes, shut_out
from streamred.model.arrays import Attributes, Ints

__all__ = ["Selection", "Task", "is_measurable", "review", "select"]

FEWEST_OBJECTS = 40
FEWEST_IN_CLASS = 5
SHORTLIST = 128  # attributes that the search tries
RANKING_OBJECTS = 256
CLEARLY = 2  # standard errors
TIME = False


def is_measurable(class_counts: Ints) -> bool:
    """Whether there are enough objects to compare sets of attributes by how they predict."""
    counts = class_counts[class_counts >= FEWEST_IN_CLASS]
    return len(counts) >= 2 and int(counts.sum()) >= FEWEST_OBJECTS


def select(task: Task) -> Selection:
    """The attributes that predict best for their price."""
    if not len(task.rows):
        return _unmeasured(task, task.keep or task.attributes[:1])
    trial = _Trial(task, np.random.default_rng(0))
    return trial.selection(trial.climb.best(trial.places(task.keep)))


def review(task: Task, incumbent: Attributes, focus: Ints, seed: int) -> Selection:
    """The incumbent, unless another set is clearly better. `focus` counts as a whole class."""
    held = tuple(dict.fromkeys(a for a in (*task.keep, *incumbent) if a in task.attributes))
    if not held or len(held) > max(task.size or len(held), len(task.keep)):
        return select(task)
    if not len(task.rows):
        return _unmeasured(task, held)
    trial = _Trial(task, np.random.default_rng(seed), held, focus)
    climb, old = trial.climb, trial.places(held)
    new = climb.best(old)
    if set(new) == set(old):
        return trial.selection(old)
    lead = climb.worth(new) - climb.worth(old) - CLEARLY * climb.error(new, old)
    if lead > PRICE / 2:
        return trial.selection(new)
    needed = [a for a in new if a not in old and climb.is_needed(a, old)]
    return trial.selection([*old, *needed][: max(climb.most, len(old))])


class _Trial:
    """One sample of the table, and the attributes that are tried on it."""

    def __init__(
        self,
        task: Task,
        random: np.random.Generator,
        held: Attributes = (),
        focus: Ints | None = None,
    ) -> None:
        self._task = task
        sample = draw(task, random, focus)
        self._tried, self._untried = _shortlist(task, sample, {*task.keep, *held})
        votes = Votes(task, sample, self._tried, shut_out(task, sample, TIME), random)
        costs = task.costs[self._tried] / np.median(task.costs[list(task.attributes)])
        self.climb = Climb(votes, costs, self.places(task.keep), task.size)

    def places(self, attributes: Sequence[int]) -> list[int]:
        return [self._tried.index(attribute) for attribute in attributes]

    def selection(self, chosen: list[int]) -> Selection:
        """A chosen attribute scores what the set would lose, and another what it would add."""
        votes, others = self.climb.votes, self.climb.others(chosen)
        merit, count = votes.merit(chosen), min(RANKING_OBJECTS, votes.size)
        losses = np.array([merit - votes.merit([b for b in chosen if b != a]) for a in chosen])
        gains = votes.with_each(chosen, others, slice(count)) - votes.scores(chosen)[:count]
        gains = gains @ votes.weights(count)
        first, rest = (np.argsort(-part, kind="stable") for part in (losses, gains))
        order = [*np.take(chosen, first), *np.take(others, rest)]
        ranking = (*(self._tried[int(place)] for place in order), *self._untried)
        ranked = np.maximum.accumulate(np.concatenate([losses[first], gains[rest]])[::-1])[::-1]
        scores = np.full(len(self._task.costs), min(ranked[-1], 0) - PRICE)
        scores[list(ranking[: len(ranked)])] = ranked
        return Selection(ranking[: len(chosen)], ranking, scores)


def _shortlist(task: Task, sample: Sample, held: set[int]) -> tuple[list[int], list[int]]:
    """The attributes to try, and the others, the most promising first."""
    if len(task.attributes) <= SHORTLIST:
        return list(task.attributes), []
    order = np.argsort(-associations(task, sample), kind="stable")
    others = [a for a in np.take(task.attributes, order).tolist() if a not in held]
    return sorted([*held, *others[:SHORTLIST]]), others[SHORTLIST:]


def _unmeasured(task: Task, chosen: Attributes) -> Selection:
    others = (attribute for attribute in task.attributes if attribute not in chosen)
    return Selection(chosen, (*chosen, *others), np.zeros(len(task.costs)))
