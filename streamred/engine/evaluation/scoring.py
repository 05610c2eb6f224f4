"""From guesses to figures, and to whether those show anything."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import hypot, sqrt
from typing import Any, Literal

import numpy as np

from streamred.engine.evaluation.nearest import NO_GUESS
from streamred.model.arrays import Floats, Ints
from streamred.model.results import HeldOut

Finding = Literal["no_doubt", "chance", "cannot_show"]

FULL_CLASS = 10  # a class with fewer predictions counts for less, or its luck would drown the rest
SURE = 3  # standard errors above chance that luck does not reach
FEWEST = 30  # predictions that can raise an alarm
USEFUL = 0.25  # the share of the way from chance to perfect that a stream's alarm must rule out
NEAR_CHANCE = 0.1  # a figure further from chance misleads, unless it is sure
DOUBTED_RUNS = 6  # so many runs may all come out right by luck, however well they agree


def outcomes_of(truth: Ints, by_reduct: Ints, by_all: Ints) -> Ints:
    """Rows of (class, guess by the reduct, guess by all attributes), where there is a guess."""
    return np.column_stack([truth, by_reduct, by_all]).compress(by_reduct != NO_GUESS, axis=0)


@dataclass(frozen=True)
class Score:
    """Accuracy is the mean of the classes' recalls, so that a rare class counts in full."""

    outcomes: Ints = field(default_factory=lambda: np.empty((0, 3), np.int64))
    held_out: HeldOut = "rows"
    slid: float = 0.0  # the accuracy with labels that were slid along in time, if the reduct drifts
    # Objects are right or wrong in blocks, which gives two more standard errors:
    spread: float = 0.0  # from how far the blocks disagree
    doubt: float = 0.0  # from how few they are, since a few may agree by luck
    untested: list[int] = field(default_factory=list)

    @cached_property
    def counts(self) -> Ints:
        """Of predictions, by class."""
        return np.bincount(self.outcomes[:, 0], minlength=1)

    @cached_property
    def recalls(self) -> Floats:
        """By class: with the reduct, and with all attributes."""
        truth, *guesses = self.outcomes.T
        hits = [np.bincount(truth, guess == truth, len(self.counts)) for guess in guesses]
        return np.array(hits) / np.maximum(self.counts, 1)

    @cached_property
    def _class_weights(self) -> Floats:
        counted = np.minimum(self.counts, FULL_CLASS)
        return np.asarray(counted / max(counted.sum(), 1))

    @cached_property
    def _weights(self) -> Floats:
        truth = self.outcomes[:, 0]
        return self._class_weights[truth] / self.counts[truth]

    @property
    def classes(self) -> int:
        return int(np.count_nonzero(self.counts))

    @property
    def accuracy(self) -> float:
        return float(self.recalls[0] @ self._class_weights)

    @property
    def accuracy_all(self) -> float:
        return float(self.recalls[1] @ self._class_weights)

    @property
    def matched_above(self) -> float:
        """Wrong labels that score more beat guessing, and do about as well as the true ones."""
        error = max(self.spread, self._error(self.accuracy))
        return float(max(self._class_weights.max(), self.accuracy - SURE * error))

    @property
    def is_matched(self) -> bool:
        return self.slid > self.matched_above

    @property
    def chance(self) -> float:
        """What wrong labels score if they match the true ones, or else the best constant guess."""
        return self.slid if self.is_matched else float(self._class_weights.max())

    @cached_property
    def finding(self) -> Finding:
        in_blocks = self.held_out not in ("rows", "later")
        if self.classes < 2:
            return "cannot_show" if in_blocks and self.untested else "no_doubt"
        if in_blocks and len(self.untested) > self.classes:
            return "cannot_show"
        chance, lift = self.chance, self.accuracy - self.chance
        error = max(self._error(chance), hypot(self.spread, self.doubt))
        # Some of a leak gets past any gap, so the slight lead of a reduct that drifts is no proof.
        is_sure = lift > max(SURE * error, NEAR_CHANCE if self.slid else 0)
        if is_sure or (len(self.outcomes) < FEWEST and not in_blocks):
            return "no_doubt"
        if self.held_out == "later":  # more predictions are coming, so the alarm can wait
            return "chance" if lift < USEFUL * (1 - chance) - 2 * error else "no_doubt"
        return "cannot_show" if in_blocks and abs(lift) > NEAR_CHANCE else "chance"

    def in_blocks(self, stretches: Ints, runs: Ints) -> "Score":
        """With its standard errors, given each outcome's stretch of the table and its run."""
        truth, weights = self.outcomes[:, 0], self._weights
        misses = weights * ((self.outcomes[:, 1] == truth) - self.recalls[0, truth])
        parts = np.count_nonzero(np.bincount(stretches))
        spread = (np.bincount(stretches, misses) ** 2).sum() * parts / max(parts - 1, 1)
        lumps, guessing = (np.bincount(runs, weights) ** 2).sum(), self._class_weights.max()
        doubt = guessing * (1 - guessing) * lumps * min(DOUBTED_RUNS * lumps, 1)
        return replace(self, spread=sqrt(spread), doubt=sqrt(doubt))

    def state(self) -> dict[str, Any]:
        """JSON-able."""
        state = {declared.name: getattr(self, declared.name) for declared in fields(self)}
        return state | {"outcomes": self.outcomes.tolist()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Score":
        known = {each.name: state[each.name] for each in fields(cls) if each.name in state}
        known.setdefault("held_out", "later")  # as in release 0.1.0
        return replace(cls(**known), outcomes=np.array(state["outcomes"], np.int64).reshape(-1, 3))

    def _error(self, accuracy: float) -> float:
        """The standard error of such an accuracy, if each object stood alone."""
        return sqrt(max(accuracy * (1 - accuracy), 0) * (self._weights @ self._weights))
