"""A dataset's reduct, put to the test on held-out rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamred.batch.dataset import Dataset
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.stand_ins import Exam
from streamred.model.settings.reduct import AUTO


class Examination(Exam):
    """The dataset's table leaves out excluded attributes. The engine numbers them all."""

    def __init__(self, data: Dataset, reduct: Sequence[int]) -> None:
        # Cuts have seen every row's class, so rows are predicted from their values as read. And
        # cuts choose attributes much as alpha auto does, so the same allowance is made for luck.
        group, labels, settings = data.uncut.source.group, data.table.labels, data.uncut.settings
        self._data, settings = data, replace(settings, alpha=AUTO) if data.cuts else settings
        self._numbers = {name: number for number, name in enumerate(data.settings.attributes)}
        rows = np.arange(len(labels))
        examples = np.zeros(labels.max() + 1, np.int64)
        examples[labels] = rows
        objects = Objects((group.lo, group.hi), labels, rows, settings)
        super().__init__(objects, self.numbered(reduct), [*map(data.class_of, examples)])

    def numbered(self, columns: Iterable[int]) -> list[int]:
        """The engine's numbers for these columns of the table."""
        return [self._numbers[name] for name in self._data.named(columns)]
