"""Objects on their way to the engine, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Group:
    """Rows in the order in which they apply. Without upserts, deletions apply last."""

    lo: Floats  # (rows, attributes) in either memory order; NaN is a missing value
    hi: Floats
    classes: NDArray[Any]
    ids: NDArray[Any] | None = None  # text; a row whose id is "" has none
    times: Floats | None = None  # seconds since 1970
    deleted: Bools | None = None  # such a row deletes its id; its values and class are ignored
    partitions: Ints | None = None  # within one, a later row is a later version whatever its time
    sensors: Ints | None = None  # readings of one attribute each: its number; `lo` has one column
    clock_times: Floats | None = None  # what an age window's clock follows, in place of `times`
    retracts: Bools | None = None  # such a row says that its object's class was wrong

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Group":
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return Group(**{name: part[rows] for name, part in columns.items() if part is not None})

    def adds(self) -> Bools:
        """A new array of which rows are objects, and no deletions."""
        return np.ones(len(self), np.bool_) if self.deleted is None else ~self.deleted

    @staticmethod
    def join(groups: Sequence["Group"]) -> "Group":
        """One group from several that have the same optional columns."""
        if len(groups) == 1:
            return groups[0]
        names = [c.name for c in fields(Group) if getattr(groups[0], c.name) is not None]
        return Group(**{name: np.concatenate([getattr(g, name) for g in groups]) for name in names})
