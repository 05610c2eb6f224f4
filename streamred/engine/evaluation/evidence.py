"""Whether a reduct predicts the classes of objects that it has not seen.

Dependency cannot tell: shuffled labels have as large a positive region as real ones. So objects
are classified by their nearest neighbours in a sample of other objects, once on the reduct and
once on every attribute, and the outcomes are scored with every class counting the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Any

import numpy as np

from streamred.engine.evaluation.nearest import Columns, KnnSample, Values, balanced_sample
from streamred.model.arrays import Floats, Ints
from streamred.model.results import Evidence

RECENT = 1000  # predictions that a stream's evidence covers
STREAM_SAMPLE = 384  # objects that a stream predicts from; each prediction reads them all
ROUND = 24  # the fewest objects that are worth predicting at once
FOLDS = 3  # for a table too small to spare its test objects all at once
FULL_CLASS = 10  # a class with fewer predictions counts for less, or its luck would drown the rest
USEFUL = 0.25  # the share of the way from chance to perfect that a warning must rule out

# Predictions have a budget, so that they take a small share of the engine's time. Work is counted,
# never timed, so that equal input gives equal evidence. A unit is about 1 ns, as measured.
WORK_PER_COPY = 3000
WORK_PER_ROUND = 50_000
WORK_PER_SAMPLE = 300_000
CREDIT_PER_GROUP = 700
CREDIT_PER_OBJECT = 12
CREDIT_PER_VALUE = 0.4
# A new stream should have an answer early. Its first n objects, up to YOUNG, earn as much extra
# credit as YOUNG_BONUS · √n objects would, which comes to a few milliseconds.
YOUNG = 6000
YOUNG_BONUS = 4000
SAMPLE_LIFE = 100  # a sample serves for so many new objects, and half as many as were held


@dataclass(frozen=True)
class Effort:
    """How much a review of a whole table does."""

    predictions: int
    sample_size: int


# A first group must not delay the first event. A table in a file can take a few more milliseconds.
FIRST_GROUP = Effort(predictions=300, sample_size=STREAM_SAMPLE)
WHOLE_TABLE = Effort(predictions=RECENT, sample_size=1536)


@dataclass(frozen=True)
class Verdict:
    evidence: Evidence | None
    warnings: list[str]


@dataclass
class _Round:
    """Objects of small groups wait to be predicted together, by what was known before them all."""

    sample: KnnSample
    reduct: Columns
    values: list[Floats] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


class Predictions:
    """A stream's recent predictions. Each group earns a little credit, which they spend."""

    def __init__(self) -> None:
        self._outcomes = np.empty((0, 3), np.int64)  # a class and its two guesses
        self._id_like: list[int] = []
        self._reduct: Columns = ()
        self._arrived = 0
        self._credit = 0.0
        self._sample: KnnSample | None = None
        self._round: _Round | None = None
        self._stale_at = 0
        self._random = np.random.default_rng(0)
        self._scored: tuple[Evidence | None, bool] | None = None

    def observe(
        self,
        values: Floats,
        labels: Ints,
        held_rows: Callable[[], Ints],
        new_rows: Ints,
        reduct: Columns,
        attributes: Columns,
    ) -> None:
        """Predict some of `new_rows`, before they can change the reduct.

        `held_rows` lists the other objects, oldest first.
        """
        count, width = len(new_rows), len(attributes)
        self._reduct = reduct
        worth: float = count
        if self._arrived < YOUNG:
            worth += YOUNG_BONUS * (sqrt(min(self._arrived + count, YOUNG)) - sqrt(self._arrived))
        self._arrived += count
        self._credit += CREDIT_PER_GROUP + worth * (CREDIT_PER_OBJECT + CREDIT_PER_VALUE * width)
        if not count:
            return
        if self._round is None:
            if self._credit < WORK_PER_ROUND or not len(reduct):
                return
            if self._sample is None or self._arrived >= self._stale_at:
                held = held_rows()
                self._stale_at = self._arrived + len(held) // 2 + SAMPLE_LIFE
                self._sample = KnnSample(
                    values, labels, held, attributes, STREAM_SAMPLE, self._random
                )
                self._id_like = self._sample.id_like
                self._credit -= WORK_PER_SAMPLE + self._sample.work
            self._round = _Round(self._sample, reduct)
        self._ask(self._round, values, labels, new_rows)

    def _ask(self, current: _Round, values: Floats, labels: Ints, new_rows: Ints) -> None:
        each = current.sample.work_per_vote(len(current.reduct))
        wanted = min(max(2 * ROUND, int(self._credit / each)), RECENT // 4)
        rows = balanced_sample(labels, new_rows, wanted, self._random)
        current.values.append(values[rows])
        current.labels += labels[rows].tolist()
        self._credit -= WORK_PER_COPY + each * len(rows)
        if len(current.labels) >= ROUND:
            asked = np.concatenate(current.values), np.array(current.labels)
            self._record(current.sample.vote(*asked, np.arange(len(asked[1])), current.reduct))
            self._credit -= WORK_PER_ROUND
            self._round = None

    def review(
        self,
        values: Values,
        labels: Ints,
        rows: Ints,
        reduct: Columns,
        attributes: Columns,
        *,
        effort: Effort = FIRST_GROUP,
    ) -> None:
        """Predict parts of `rows` from the rest: a first group has no earlier objects."""
        self._reduct = reduct
        self._arrived, self._round = self._arrived + len(rows), None
        if not len(reduct):
            return
        asked = balanced_sample(labels, rows, effort.predictions, self._random)
        asked = asked[np.argsort(labels[asked], kind="stable")]  # each fold gets every class
        # A large table can spare them all at once, unless that takes most of a rare class.
        whole = np.bincount(labels[rows])
        spared = (2 * np.bincount(labels[asked], minlength=len(whole)) <= whole).all()
        folds = 1 if spared else FOLDS
        for fold in range(min(folds, len(asked))):
            part = asked[fold::folds]
            others = rows[~np.isin(rows, part)]
            sample = KnnSample(values, labels, others, attributes, effort.sample_size, self._random)
            self._record(sample.vote(values, labels, part, reduct))
            self._sample, self._id_like = sample, sample.id_like
        self._stale_at = self._arrived + len(rows) // 2

    def evidence(self) -> Evidence | None:
        """None until objects of two classes have been predicted."""
        return self._score()[0]

    def warnings(self, names: Sequence[str], reduct: Columns | None = None) -> list[str]:
        """Plain reasons to distrust `reduct`, by default the one last observed."""
        chosen = self._reduct if reduct is None else reduct
        found = [
            f"{names[column]!r} behaves like an id: its values hardly ever repeat or overlap, so "
            "it tells any objects apart and says nothing of new ones. Exclude it, or, if it is a "
            "measurement, give it a width (`radius`, or --widen for a file)."
            for column in self._id_like
            if column in chosen
        ]
        evidence, at_chance = self._score()
        if evidence and at_chance and len(chosen) and self._confirmed(chosen):
            found.append(
                f"The reduct does no better than chance: {evidence.accuracy:.0%} right on "
                f"{evidence.predicted:,} unseen objects, against {evidence.chance:.0%} by guessing "
                f"and {evidence.accuracy_all:.0%} with every attribute. Check the labels and alpha "
                "before you act on it."
            )
        return found

    def state(self) -> dict[str, Any]:
        """JSON-able. It holds no object's values, so the sample is drawn anew after `restore`."""
        return {
            "outcomes": self._outcomes.tolist(),
            "id_like": self._id_like,
            "reduct": [int(column) for column in self._reduct],
            "arrived": self._arrived,
            "credit": self._credit,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Predictions":
        restored = cls()
        restored._record(np.array(state["outcomes"], np.int64).reshape(-1, 3))
        restored._id_like, restored._reduct = state["id_like"], state["reduct"]
        restored._arrived, restored._credit = state["arrived"], state["credit"]
        return restored

    def _confirmed(self, reduct: Columns) -> bool:
        """Whether the sample also fails on itself. Under drift, only new objects are hard."""
        return self._sample is None or score(self._sample.vote_on_each_other(reduct))[1]

    def _record(self, outcomes: Ints) -> None:
        self._outcomes = np.concatenate([self._outcomes, outcomes])[-RECENT:]
        self._scored = None

    def _score(self) -> tuple[Evidence | None, bool]:
        if self._scored is None:
            self._scored = score(self._outcomes)
        return self._scored


def held_out(
    lo: Floats,
    hi: Floats,
    labels: Ints,
    reduct: Columns,
    names: Sequence[str],
    attributes: Columns | None = None,
) -> Verdict:
    """Cross-validate any reduct of a whole table. `labels` are codes from 0."""
    every_row = np.arange(len(labels))
    attributes = range(len(names)) if attributes is None else attributes
    predictions = Predictions()
    predictions.review((lo, hi), labels, every_row, reduct, attributes, effort=WHOLE_TABLE)
    return Verdict(predictions.evidence(), predictions.warnings(names))


def score(outcomes: Ints) -> tuple[Evidence | None, bool]:
    """The evidence in rows of (class, guess by reduct, guess by all), and if it is mere chance.

    Accuracy is the mean of the classes' hit rates, and chance is what the best constant guess
    scores. It is mere chance when accuracy is not 3 standard errors above that, and is 2
    below `USEFUL`: a few predictions show neither, and so raise no alarm.
    """
    truth = outcomes[:, 0]
    counts = np.bincount(truth)
    if np.count_nonzero(counts) < 2:
        return None, False
    class_weights = np.minimum(counts, FULL_CLASS) / np.minimum(counts, FULL_CLASS).sum()
    weights = class_weights[truth] / counts[truth]
    accuracy, accuracy_all = weights @ (outcomes[:, 1:] == truth[:, None])
    chance = class_weights.max()
    error = sqrt(chance * (1 - chance) * (weights @ weights))
    lift = accuracy - chance
    evidence = Evidence(
        predicted=len(truth),
        accuracy=round(float(accuracy), 4),
        accuracy_all=round(float(accuracy_all), 4),
        chance=round(float(chance), 4),
    )
    return evidence, bool(lift < min(3 * error, USEFUL * (1 - chance) - 2 * error))
