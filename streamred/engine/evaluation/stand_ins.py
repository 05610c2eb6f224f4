"""How well a table is predicted when other attributes stand in for one of its reduct."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamred.engine.evaluation.evidence import PLACES, verdict_of
from streamred.engine.evaluation.holdout import HoldOut, cross_validate
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.scoring import Score
from streamred.model.arrays import Bools, Floats
from streamred.model.verdicts import Substitute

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

    def score(self, columns: list[int]) -> Score:
        return self._test.score(columns)

    def needs(self, failed: int) -> dict[int, float]:
        """The recall that classes lose without the attribute, where no substitute may cost that."""
        losses, is_great = self._class_losses(self.score(self._replaced(failed, [])))
        worst_first = np.argsort(-losses, kind="stable")
        return {int(label): float(losses[label]) for label in worst_first[is_great[worst_first]]}

    def loss(self, columns: list[int]) -> float:
        """Of accuracy, with these attributes in place of the whole reduct."""
        return self._whole.accuracy - self.score(columns).accuracy

    def measure(self, failed: int, columns: list[int]) -> StandIn:
        return self._stand_in(columns, self.score(self._replaced(failed, columns)))

    def search(self, failed: int, spares: list[int]) -> list[StandIn]:
        """Every single spare that will do, best first, or else one set: good, or the least poor."""
        without = self.measure(failed, [])
        if len(spares) > SHORTLIST:
            scores = self._test.scores(self._replaced(failed, []), spares, SCREENING_ROWS)
            promise = [-score.accuracy for score in scores]
            spares = [spares[place] for place in np.argsort(promise, kind="stable")[:SHORTLIST]]
        best = without
        while len(best.columns) < LARGEST_TEAM:
            others = [a for a in spares if a not in best.columns]
            scores = self._test.scores(self._replaced(failed, best.columns), others)
            teams = [[*best.columns, a] for a in others]
            tried = sorted(map(self._stand_in, teams, scores), key=lambda one: one.loss)
            # Where little is lost anyway, noise would pass. So a spare must win back half of it.
            good = [one for one in tried if one.is_good and one.loss < without.loss / 2]
            if good and without.loss > 0:
                return good[:1] if best.columns else good
            if without.is_good or not tried or tried[0].loss >= best.loss:
                break
            best = tried[0]
        return [best]

    def _stand_in(self, columns: list[int], score: Score) -> StandIn:
        losses, is_great = self._class_losses(score)
        loss, worst = self._whole.accuracy - score.accuracy, int(losses.argmax())
        is_good = loss <= MOST_LOSS + 1 / len(self._whole.outcomes) and not is_great.any()
        return StandIn(columns, loss, worst, float(losses[worst]), is_good)

    def _class_losses(self, score: Score) -> tuple[Floats, Bools]:
        whole = self._whole
        losses = np.where(whole.counts > 0, whole.recalls[0] - score.recalls[0], -np.inf)
        return losses, losses > MOST_CLASS_LOSS + 1 / np.maximum(whole.counts, 1)

    def _replaced(self, failed: int, columns: list[int]) -> list[int]:
        return [*(a for a in self._reduct if a != failed), *columns]


class Exam:
    """A reduct, put to the test on held-out rows. `classes` has each label's name."""

    def __init__(self, objects: Objects, reduct: Sequence[int], classes: Sequence[str]) -> None:
        self.classes, self._names = classes, objects.settings.attributes
        test, self._score = cross_validate(objects, reduct)
        self.verdict = verdict_of(objects, reduct, self._score, classes)
        self.is_doubted = self._score.finding != "no_doubt"
        # None where the data cannot compare sets of attributes.
        self.audition = Audition(test, reduct) if test and self.verdict.evidence else None

    def accuracy_after(self, loss: float) -> float:
        """Of another set. It is counted from the reduct's, so as to allow for the same luck."""
        return round(min(max(self._score.accuracy - loss, 0.0), 1.0), PLACES)

    def substitutes(self, tried: list[StandIn]) -> tuple[list[Substitute], Substitute | None]:
        """The good ones and, if there are none, the least poor."""
        good = [self._named(stand_in) for stand_in in tried if stand_in.is_good]
        return good, None if good else self._named(min(tried, key=lambda one: one.loss))

    def _named(self, stand_in: StandIn) -> Substitute:
        return Substitute(
            [self._names[column] for column in stand_in.columns],
            self.accuracy_after(stand_in.loss),
            self.classes[stand_in.worst_class],
            round(max(stand_in.worst_loss, 0.0), PLACES),
        )
