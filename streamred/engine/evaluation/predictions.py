"""A stream's evidence.

Where objects are independent, some of each group are predicted from those held before it. That
would flatter a stream in time order, whose latest objects give the next ones away, and it would go
on counting objects that were replaced. There the held table is cross-validated now and then.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Any

import numpy as np

from streamred.engine.evaluation.evidence import doubts, evidence_of, flaws
from streamred.engine.evaluation.holdout import (
    FOLDS,
    LONG_TABLE,
    WHOLE_TABLE,
    Effort,
    cross_validate,
)
from streamred.engine.evaluation.nearest import (
    LOOKED_AT,
    Columns,
    KnnSample,
    balanced_sample,
    bounds_of,
    singly,
)
from streamred.engine.evaluation.objects import Objects, usable
from streamred.engine.evaluation.scoring import Score, outcomes_of
from streamred.model.arrays import Floats, Ints
from streamred.model.results import Evidence
from streamred.model.settings.reduct import AUTO, Settings

RECENT = 1000  # predictions that a stream's evidence covers
# Objects that a stream predicts from. With fewer than a file has, it would report a lower accuracy.
SAMPLE = WHOLE_TABLE.sample_size
SAMPLE_VALUES, LEAST_SAMPLE = 200_000, 384  # a very wide table gives fewer, to bound the memory
ROUND = 24  # the fewest objects that are worth predicting at once
REVIEWED = 400  # predictions of a review, which must not delay an event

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
# A review serves until a quarter of the table has changed. A small window changes all the time, so
# its reviews grow rarer with the stream's age, up to a limit.
TABLE_SHARE, AGE_SHARE, LONGEST_WAIT, SHORTEST_WAIT = 1 / 4, 1 / 8, 20_000, 8
ORDER_CHECK_WAITS = 4  # a stream that was not in time order is looked at again after so many


@dataclass
class _Round:
    """Objects of small groups wait to be predicted together, by what was known before them all."""

    sample: KnnSample
    reduct: Columns
    bounds: list[Floats] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


class Predictions:
    """Each group earns a little credit, which predictions spend."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._attributes = usable(settings)
        self._size = min(SAMPLE, max(SAMPLE_VALUES // len(settings.attributes), LEAST_SAMPLE))
        self._score = Score()
        self._id_like: list[int] = []
        self._reduct: list[int] = []
        self._arrived = 0
        self._credit = 0.0
        self._in_time_order = False
        self._changes_left = 0  # until the next review
        self._tested_on = 0  # objects that were held when the score began
        self._is_cleared = False  # of owing its score to luck, which later objects only dilute
        self.is_void = False  # it was scored against classes that proved wrong
        self._sample: KnnSample | None = None
        self._round: _Round | None = None
        self._stale_at = 0
        self._random = np.random.default_rng(0)
        self._own_finding: dict[tuple[int, ...], str] = {}
        self._shown: tuple[Score, Sequence[str], Evidence | None] | None = None

    @property
    def _is_reviewed(self) -> bool:
        return self._in_time_order or self._settings.upsert or self._settings.hold_out is not None

    def observe(
        self,
        values: Floats,
        labels: Ints,
        held_rows: Callable[[], Ints],
        new_rows: Ints,
        reduct: Columns,
    ) -> None:
        """Predict some of `new_rows`, before they can change the reduct.

        `held_rows` lists the other objects, oldest first.
        """
        self._earn(len(new_rows))
        if not len(new_rows) or self._is_reviewed:
            return
        if self._round is None:
            if self._credit < WORK_PER_ROUND or not len(reduct):
                return
            if self._sample is None or self._arrived >= self._stale_at:
                self._sample = self._draw(Objects(values, labels, held_rows(), self._settings))
            self._round = _Round(self._sample, reduct)
        self._ask(self._round, values, labels, new_rows)

    def void(self) -> None:
        """Make a review due, however few objects have changed."""
        self.is_void = True

    def review(
        self,
        values: Floats,
        labels: Ints,
        held_rows: Callable[[], Ints],
        reduct: Columns,
        changes: int,
        *,
        is_first: bool = False,
    ) -> None:
        """Call it once the reduct fits a group of so many `changes`. It does what is due."""
        is_new, self._reduct = list(reduct) != self._reduct, list(map(int, reduct))
        self._changes_left -= changes
        self._is_cleared &= not (is_new or is_first or self.is_void)
        # An exact reduct changes often and little. A new choice may predict quite differently.
        starts_anew = is_first or (is_new and (self._is_reviewed or self._settings.alpha == AUTO))
        if not (starts_anew or self.is_void or self._changes_left <= 0):
            return
        self.is_void = False
        objects = Objects(values, labels, held_rows(), self._settings)
        if is_first:
            self._arrived, self._sample = self._arrived + len(objects.rows), None
        was_reviewed, self._in_time_order = self._is_reviewed, objects.in_time_order(reduct)
        # A young table has few neighbours to go by, and its misses say little of the grown one.
        is_outgrown = self._tested_on < min(len(objects.rows) / 1.5, self._size)
        if starts_anew or is_outgrown or was_reviewed or self._is_reviewed:
            self._tested_on = len(objects.rows)
            folds = FOLDS if len(objects.rows) < LONG_TABLE else FOLDS // 2
            effort = Effort(REVIEWED, self._size, 0 if self._is_cleared else folds)
            test, self._score = cross_validate(objects, reduct, effort)
            self._is_cleared |= test is not None and test.is_cleared
            self._id_like, self._sample, self._round = objects.id_like(), None, None
        wait = max(TABLE_SHARE * len(objects.rows), min(AGE_SHARE * self._arrived, LONGEST_WAIT))
        waits = 1 if self._is_reviewed else ORDER_CHECK_WAITS
        self._changes_left = max(int(waits * wait), SHORTEST_WAIT)

    def evidence(self, classes: Sequence[str]) -> Evidence | None:
        """`classes` has each label's name."""
        if not self._shown or self._shown[0] is not self._score or self._shown[1] != classes:
            self._shown = self._score, classes, evidence_of(self._score, classes)
        return self._shown[2]

    def warnings(self, reduct: Columns) -> list[str]:
        """Plain reasons to distrust `reduct`."""
        found = flaws(reduct, self._id_like, self._settings)
        if len(reduct) and self._score.finding != "no_doubt" and self._is_confirmed(reduct):
            found += doubts(self._score, self._settings)
        return found

    def state(self) -> dict[str, Any]:
        """JSON-able. It holds no object's values, so the sample is drawn anew after `restore`."""
        return {
            **self._score.state(),
            "id_like": self._id_like,
            "reduct": self._reduct,
            "arrived": self._arrived,
            "credit": self._credit,
            "in_time_order": self._in_time_order,
            "changes_left": self._changes_left,
            "tested_on": self._tested_on,
            "is_cleared": self._is_cleared,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], settings: Settings) -> "Predictions":
        restored = cls(settings)
        restored._score = Score.restore(state)
        restored._id_like, restored._reduct = state["id_like"], state["reduct"]
        restored._arrived, restored._credit = state["arrived"], state["credit"]
        restored._in_time_order = state.get("in_time_order", False)
        restored._changes_left = state.get("changes_left", 0)
        restored._tested_on = state.get("tested_on", SAMPLE)
        restored._is_cleared = state.get("is_cleared", False)
        return restored

    def _earn(self, count: int) -> None:
        worth: float = count
        if self._arrived < YOUNG:
            worth += YOUNG_BONUS * (sqrt(min(self._arrived + count, YOUNG)) - sqrt(self._arrived))
        self._arrived += count
        each = CREDIT_PER_OBJECT + CREDIT_PER_VALUE * len(self._attributes)
        self._credit += CREDIT_PER_GROUP + worth * each

    def _draw(self, objects: Objects) -> KnnSample:
        held = len(objects.rows)
        rows = balanced_sample(objects.labels, objects.rows, self._size, self._random)
        bounds = bounds_of(objects.values, rows)
        self._stale_at = self._arrived + held // 2 + SAMPLE_LIFE
        self._id_like, self._own_finding = objects.id_like(), {}
        # To sort the bounds, to draw the sample, and to list the rows.
        self._credit -= (
            WORK_PER_SAMPLE + 30 * bounds.size + 20 * min(held, LOOKED_AT * self._size) + held
        )
        return KnnSample(bounds, objects.labels[rows], objects.nominal, self._random, singly(rows))

    def _ask(self, current: _Round, values: Floats, labels: Ints, new_rows: Ints) -> None:
        sample, reduct = current.sample, current.reduct
        # A fixed part, and for each member its rank and its distances.
        each = 400 + len(sample) * (3 + 0.3 * (len(self._attributes) + len(reduct)))
        wanted = min(max(2 * ROUND, int(self._credit / each)), RECENT // 4)
        rows = balanced_sample(labels, new_rows, wanted, self._random)
        current.bounds.append(bounds_of(values, rows))
        current.labels += labels[rows].tolist()
        self._credit -= WORK_PER_COPY + each * len(rows)
        if len(current.labels) < ROUND:
            return
        asked, truth = sample.scaled(np.concatenate(current.bounds)), np.array(current.labels)
        guesses = (sample.guess(asked, truth, columns) for columns in (reduct, self._attributes))
        outcomes = np.concatenate([self._score.outcomes, outcomes_of(truth, *guesses)])
        self._score, self._round = Score(outcomes[-RECENT:], "later"), None
        self._credit -= WORK_PER_ROUND

    def _is_confirmed(self, reduct: Columns) -> bool:
        """Whether the sample also fails on itself. Under drift, only new objects are hard."""
        if self._sample is None or self._score.held_out != "later":
            return True
        if (key := tuple(reduct)) not in self._own_finding:
            truth, guesses = self._sample.guess_each_other(reduct)
            self._own_finding = {key: Score(outcomes_of(truth, guesses, guesses), "later").finding}
        return self._own_finding[key] == "chance"
