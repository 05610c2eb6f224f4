"""A table's cuts, and the table with ranges in place of its numbers."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamred.batch.dataset import Dataset
from streamred.formats.writing import objects_frame, write_objects

if TYPE_CHECKING:
    import polars as pl


class Discretization:
    """`cuts` has a list for each number, and one for "lo" and one for "hi" for each interval."""

    def __init__(self, data: Dataset) -> None:
        self._data, self.cuts = data, data.cuts

    def __repr__(self) -> str:
        return f"Discretization(cuts={self.cuts})"

    def as_dict(self) -> dict[str, Any]:
        """What `streamred discretize --json` prints."""
        return {"cuts": self.cuts, "objects": len(self._data.source.group)} | self._data.reading()

    def to_frame(self) -> "pl.DataFrame":
        """The objects in polars: `id`, the attributes with each range as text, and `decision`."""
        return objects_frame(*self._objects())

    def write(self, path: str | PathLike[str]) -> None:
        """The same as a .csv or .parquet file."""
        write_objects(Path(path), *self._objects())

    def _objects(self) -> tuple[Any, ...]:
        source = self._data.source
        names = self._data.object_names(np.arange(len(source.group)))
        return source.layout.schema, source.group, names, source.texts
