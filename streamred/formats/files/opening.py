"""The one way into a table, for every command and for the library."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamred.formats.files.conversion import TableReader
from streamred.formats.files.frames import open_frame, with_classes
from streamred.formats.files.sources import Json, is_workbook, open_source
from streamred.formats.files.streams import Input
from streamred.formats.schema import LoadedTable
from streamred.formats.widening import widening_radii
from streamred.model.arrays import Bools
from streamred.model.decoded import Decoded, Rejection, Rejections
from streamred.model.errors import DataError, UsageError
from streamred.model.group import Group
from streamred.model.missing import in_gaps, too_sparse, why_rejected
from streamred.model.schema import STANDARD_INPUT, Schema
from streamred.model.settings.table import ReadOptions, TableOptions

if TYPE_CHECKING:
    from streamred.formats.files.jsonlines import JsonReader


class Reader:
    """An open table. `layout` says how it is understood, and `texts` names its categories."""

    def __init__(
        self, reader: "TableReader | JsonReader", options: ReadOptions, file: Input | None = None
    ) -> None:
        options.check_categories(reader.layout.schema.categories)
        self.layout, self.texts = reader.layout, reader.texts
        self.unit = reader.unit
        self._reader, self._file = reader, file
        if options.widen:  # this takes a pass over the table
            groups = (batch.group for batch in reader.batches())
            radii = widening_radii(self.layout, groups, options.widen)
            self.layout = replace(self.layout, radii=radii)

    @property
    def progress(self) -> float | None:
        """The share read so far, where that can be known."""
        return self._file.progress if self._file else None

    def batches(self) -> Iterator[Decoded]:
        """The rows from the start, in batches of bounded size. It is an error if all are bad."""
        accepted = 0
        first: Rejection | None = None
        for batch in self._reader.batches():
            accepted += len(batch.group)
            first = first or next(iter(batch.rejections), None)
            yield batch
        if first and not accepted:
            hint = " If another column is the class, use --decision." * (first.reason == "no_class")
            raise DataError(f"No row of {self.layout.source} can be used. The first, {first}{hint}")


def _window_seconds(options: ReadOptions) -> float:
    """The length of a window of readings, or else of an age window; 0 if there is neither."""
    if options.readings:
        return options.readings.every
    window = options.window if isinstance(options, TableOptions) else None
    return (window and window.age) or 0


def _open(path: str, options: ReadOptions) -> Reader:
    # Only a file shows all its times. A frame may be one batch of a stream.
    file, window = Input(path), _window_seconds(options)
    if not isinstance(source := open_source(file, options), Json):
        reader = TableReader(source, options, window)
        return Reader(reader, options, None if is_workbook(file) else file)
    from streamred.formats.files.jsonlines import open_json  # it needs numba, and a CSV does not

    return Reader(open_json(file, source.encoding, options, window), options, file)


def open_file(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Reader:
    """A file, to be read in bounded memory. "-" is JSON Lines, yielded as they arrive."""
    options = options or ReadOptions()
    if os.fspath(path) != STANDARD_INPUT or options.widen:  # `widen` reads it twice
        return _open(os.fspath(path), options)
    from streamred.formats.files.jsonlines import open_standard_input

    return Reader(open_standard_input(options), options)


def open_table(data: Any, options: ReadOptions, classes: Any = None) -> Reader:
    """A file, a pandas or polars frame, a mapping of columns or a numpy array.

    `classes` gives the class of each row of a frame or an array that has no column for it.
    """
    if isinstance(data, str | os.PathLike):
        if classes is not None:
            raise UsageError("A file holds its own classes. Name their column with `decision`.")
        return _open(os.fspath(data), options)
    source = open_frame(data, with_index=options.readings is not None)
    if classes is not None:
        name = "decision"
        while name in source.names:
            name += "_"
        source, options = with_classes(source, classes, name), replace(options, decision=name)
    return Reader(TableReader(source, options), options)


def read_table(data: Any, options: ReadOptions | None = None, classes: Any = None) -> LoadedTable:
    """All the rows of whatever `open_table` takes."""
    reader = open_table(data, options or ReadOptions(), classes)
    groups, records, rejections = [], [], Rejections()
    for batch in reader.batches():
        groups.append(batch.group)
        records.append(batch.records)
        rejections.extend(batch.rejections)
    group, schema = Group.join(groups), reader.layout.schema
    places = np.concatenate(records)
    if (sparse := _too_sparse(group, schema)) is not None:
        group, lines, places = group[~sparse], places[sparse].tolist(), places[~sparse]
        why = why_rejected(schema.max_missing)
        rejections.merge(Rejection("too_many_missing", why, n, unit=reader.unit) for n in lines)
    return LoadedTable(reader.layout, group, rejections, reader.texts, places, reader.unit)


def _too_sparse(group: Group, schema: Schema) -> Bools | None:
    """Only the whole table shows which sensors were out, as against missing from a broken row."""
    if not (schema.needs_screening and group.lo.size and np.isnan(group.lo.min())):
        return None
    adds = group.adds()
    absent = np.isnan(group.lo)[np.ix_(adds, ~np.isin(schema.attributes, schema.exclude))]
    adds[adds] = too_sparse(absent, in_gaps(absent, schema.max_missing), schema.max_missing)
    return adds if adds.any() else None
