"""A dataset's reduct, put to the test on held-out rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamred.batch.dataset import Dataset
from streamred.engine.evaluation.evidence import PLACES, Verdict, verdict_of
from streamred.engine.evaluation.holdout import cross_validate
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.stand_ins import Audition


class Examination:
    """The dataset's table leaves out excluded attributes. The engine numbers them all."""

    def __init__(self, data: Dataset, reduct: Sequence[int]) -> None:
        self._data, group, labels = data, data.source.group, data.table.labels
        self._numbers = {name: number for number, name in enumerate(data.settings.attributes)}
        rows = np.arange(len(labels))
        examples = np.zeros(labels.max() + 1, np.int64)
        examples[labels] = rows
        self.classes = [data.class_of(row) for row in examples]

        objects = Objects((group.lo, group.hi), labels, rows, data.settings)
        columns = self.numbered(reduct)
        test, self._score = cross_validate(objects, columns)
        self.verdict: Verdict = verdict_of(objects, columns, self._score, self.classes)
        self.is_doubted = self._score.finding != "no_doubt"
        # None where the data cannot compare sets of attributes.
        self.audition = Audition(test, columns) if test and self.verdict.evidence else None

    def numbered(self, columns: Iterable[int]) -> list[int]:
        """The engine's numbers for these columns of the table."""
        return [self._numbers[name] for name in self._data.named(columns)]

    def accuracy_after(self, loss: float) -> float:
        """Of another set. It is counted from the reduct's, so as to allow for the same luck."""
        return round(min(max(self._score.accuracy - loss, 0.0), 1.0), PLACES)
