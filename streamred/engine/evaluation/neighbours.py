"""Questions about a fixed table on any set of attributes, answered from the index."""

from collections.abc import Sequence

import numpy as np

from streamred.engine.index.confirm import BOTH_WAYS, COUNT, EARLIEST, ONE_WAY
from streamred.engine.index.matching import Index, ask
from streamred.engine.relation import TableArrays, apart
from streamred.engine.storage.store import NOBODY
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.results import Work
from streamred.model.settings.reduct import RelationName


class Neighbours:
    """`labels` are codes from 0, and attributes are column numbers."""

    def __init__(
        self,
        lo: Floats,
        hi: Floats,
        labels: Ints,
        relation: RelationName,
        alpha: float,
    ) -> None:
        size, width = lo.shape
        values = np.empty((size, width, 2))
        values[..., 0], values[..., 1] = lo, hi
        values[np.isnan(lo) | np.isnan(hi)] = np.nan
        alive, dominance = np.ones(size, np.bool_), relation == "dominance"
        self.table = TableArrays(
            values, labels.astype(np.int32), alive, np.zeros(width), float(alpha), dominance
        )
        self.work = Work()
        self._rows = np.arange(size, dtype=np.int32)
        self._nobody = np.full(size, NOBODY, np.int32)
        self._index = self._new_index(self.table)

    def blockers(
        self, attributes: Sequence[int], rows: Ints | None = None, *, earliest: bool = False
    ) -> Ints:
        """For each row, one of another label that is similar on all the attributes, or -1.

        With `earliest`, it is the first such row.
        """
        asked = self._rows if rows is None else np.asarray(rows, np.int32)
        if not len(attributes) and len(asked):  # all are similar
            labels = self.table.labels
            other = int((labels != labels[0]).argmax()) or NOBODY
            return np.where(labels[asked] == labels[0], other, 0)
        index, partners = self._ready(self._index, attributes), self._nobody.copy()
        if earliest:
            lowest = np.full((len(partners), 1), len(partners))
            index.match(asked, ask(EARLIEST, attributes, partners, tally=lowest), [])
            return np.where(lowest[asked, 0] < len(partners), lowest[asked, 0], NOBODY)
        if rows is None:
            index.match(None, ask(BOTH_WAYS, attributes, partners), [])
        else:
            index.match(np.ascontiguousarray(asked), ask(ONE_WAY, attributes, partners), [])
        return partners[asked]

    def label_counts(self, attributes: Sequence[int], labels: Ints | None = None) -> Ints:
        """For each row and label, how many objects are similar to it, itself included."""
        table = (
            self.table if labels is None else self.table._replace(labels=labels.astype(np.int32))
        )
        counts = np.zeros((len(self._rows), table.labels.max(initial=0) + 1), np.int64)
        if not len(attributes):
            return counts + np.bincount(table.labels, minlength=counts.shape[1])
        index = self._ready(self._index if labels is None else self._new_index(table), attributes)
        index.match(self._rows, ask(COUNT, attributes, self._nobody, tally=counts), [])
        return counts

    def apart(self, first_rows: Ints, second_rows: Ints) -> Bools:
        """For each pair, which of all the attributes tell it apart."""
        pairs = np.column_stack([first_rows, second_rows])
        return apart(self.table, pairs, np.arange(len(self.table.radius)))

    def _new_index(self, table: TableArrays) -> Index:
        return Index(lambda: table, self.work)

    def _ready(self, index: Index, attributes: Sequence[int]) -> Index:
        index.update(len(self._rows), self._nobody, tuple(sorted(map(int, attributes))))
        return index
