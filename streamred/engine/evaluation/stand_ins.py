"""How well a table is predicted when other attributes stand in for one of its reduct."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamred.engine.evaluation.holdout import HoldOut
from streamred.engine.evaluation.scoring import Score

# What a substitute may cost, beyond one object's worth: of the accuracy, and of any class's recall.
MOST_LOSS, MOST_CLASS_LOSS = 0.03, 0.1
SHORTLIST, SCREENING_ROWS = 24, 100  # of more spares, only the best on a few rows are tried on all
LARGEST_TEAM = 3


@dataclass(frozen=True)
class StandIn:
    columns: list[int]
    loss: float  # of accuracy, against the whole reduct
    worst_class: int  # whose recall falls most
    worst_loss: float
    is_good: bool


class Audition:
    """Compares sets of attributes with a reduct, on the same held-out rows."""

    def __init__(self, test: HoldOut, reduct: Sequence[int]) -> None:
        self._test, self._reduct, self._whole = test, reduct, test.score(reduct)

    def loss(self, columns: list[int]) -> float:
        """Of accuracy, with these attributes in place of the whole reduct."""
        return self._whole.accuracy - self._test.score(columns).accuracy

    def measure(self, failed: int, columns: list[int]) -> StandIn:
        whole, score = self._whole, self._score(failed, columns)
        losses = np.where(whole.counts > 0, whole.recalls[0] - score.recalls[0], -np.inf)
        loss, worst = whole.accuracy - score.accuracy, int(losses.argmax())
        is_good = loss <= MOST_LOSS + 1 / len(whole.outcomes) and bool(
            (losses <= MOST_CLASS_LOSS + 1 / np.maximum(whole.counts, 1)).all()
        )
        return StandIn(columns, loss, worst, float(losses[worst]), is_good)

    def search(self, failed: int, spares: list[int]) -> list[StandIn]:
        """Every single spare that will do, best first, or else one set: good, or the least poor."""
        without = self.measure(failed, [])
        if len(spares) > SHORTLIST:
            promise = [-self._score(failed, [a], SCREENING_ROWS).accuracy for a in spares]
            spares = [spares[place] for place in np.argsort(promise, kind="stable")[:SHORTLIST]]
        best = without
        while len(best.columns) < LARGEST_TEAM:
            teams = [[*best.columns, a] for a in spares if a not in best.columns]
            tried = sorted((self.measure(failed, team) for team in teams), key=lambda one: one.loss)
            # Where little is lost anyway, noise would pass. So a spare must win back half of it.
            good = [one for one in tried if one.is_good and one.loss < without.loss / 2]
            if good and without.loss > 0:
                return good[:1] if best.columns else good
            if without.is_good or not tried or tried[0].loss >= best.loss:
                break
            best = tried[0]
        return [best]

    def _score(self, failed: int, columns: list[int], most: int | None = None) -> Score:
        return self._test.score([*(a for a in self._reduct if a != failed), *columns], most)
