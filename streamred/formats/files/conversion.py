"""From a table's chunks to objects."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from streamred.formats.cells import (
    MISSING_TEXTS,
    Kind,
    is_true,
    read_label,
    tidied,
    unmarked,
    without_sentinels,
)
from streamred.formats.columns import Chunk, Column, Source, Use
from streamred.formats.inference.roles import infer_layout
from streamred.formats.inference.table_profile import TableProfile
from streamred.formats.times import seconds
from streamred.formats.units import read_range
from streamred.formats.validation import (
    Candidates,
    Fault,
    category_codes,
    validate,
)
from streamred.model.arrays import Floats, Ints
from streamred.model.decoded import Decoded, Rejection
from streamred.model.group import Group
from streamred.model.schema import DELETED, MAX_TEXT_LENGTH
from streamred.model.settings.table import ReadOptions

_UNLISTED = -1  # in place of the number of a sensor's attribute


class TableReader:
    """Reads every format but JSON."""

    def __init__(self, source: Source, options: ReadOptions, window_seconds: float = 0) -> None:
        table = TableProfile(source, options)
        self.layout, self._marks = infer_layout(table)
        self.texts: dict[float, str] = {}
        self._source, self._options, self.unit = source, table.options, source.unit
        self._places = {name: place for place, name in enumerate(table.names)}
        self._missing_texts = MISSING_TEXTS.union(table.options.missing)
        self._missing_classes = table.missing_classes(self.layout.schema.decision)
        self._date_order = table.date_order(self.layout.schema.time, window_seconds)
        self.layout = replace(
            self.layout, notes=tuple(dict.fromkeys([*table.notes, *self.layout.notes]))
        )
        self._units = table.units(self.layout.columns)

    def batches(self) -> Iterator[Decoded]:
        schema = self.layout.schema
        as_text = schema.decision, schema.id, schema.time, schema.categories and schema.value
        uses: Mapping[int, Use] = {
            self._places[name]: mark for name, mark in self._marks.items() if name not in as_text
        }
        for chunk in self._source.chunks(uses):
            found = self._candidates(chunk)
            unlisted = None if found.group.sensors is None else found.group.sensors == _UNLISTED
            group, valid, faults = validate(schema, found, unlisted)
            ids, unit = found.group.ids, self._source.unit
            rejections = chunk.rejections + [
                Rejection(
                    *fault, int(chunk.lines[row]), unit=unit, id="" if ids is None else ids[row]
                )
                for row, fault in faults.items()
            ]
            rejections.sort(key=lambda rejection: rejection.record)
            yield Decoded(group, rejections, chunk.lines[valid])

    def _candidates(self, chunk: Chunk) -> Candidates:
        schema = self.layout.schema

        def column(name: str, use: Use) -> Column:
            return chunk.column(self._places[name], use)

        classes, ids, times, deleted = np.full(len(chunk.lines), "", object), None, None, None
        if schema.decision:
            cells = column(schema.decision, "labels")
            classes = cells.by_row(
                [read_label(text, self._missing_classes) for text in cells.texts]
            )
        if schema.id:
            cells = column(schema.id, "labels" if schema.raw else "names")
            ids = cells.by_row(tidied(cells.texts))
        bad_times: dict[int, object] = {}
        if schema.time:
            cells = column(schema.time, "labels")
            moments = np.array([seconds(text, self._date_order) for text in cells.texts])
            times = moments[cells.codes]
            bad_times.update(cells.where(np.flatnonzero(np.isnan(moments))))
        if schema.upsert:
            deleted = np.zeros(len(classes), bool)
            if DELETED in self._places:
                cells = column(DELETED, "labels")
                deleted = np.array([*map(is_true, cells.texts)], bool)[cells.codes]
        if schema.sensor and schema.value:
            found = self._single_values(chunk, schema.sensor, schema.value)
            group = replace(found.group, classes=classes, ids=ids, times=times)
            return replace(found, group=group, bad_times=bad_times, from_file=True)
        unreadable: dict[tuple[int, int], object] = {}
        group = Group(*self._values(chunk, unreadable), classes, ids, times, deleted)
        return Candidates(group, {}, unreadable, bad_times, from_file=True)

    def _single_values(self, chunk: Chunk, sensor: str, value: str) -> Candidates:
        """Rows that each name a sensor, and hold its value."""
        schema = self.layout.schema
        numbers = {schema.path(name): number for number, name in enumerate(schema.attributes)}
        cells = chunk.column(self._places[sensor], "labels")
        names = [*map(unmarked, cells.texts)]
        sensors = np.array([numbers.get(name, _UNLISTED) for name in names], np.int32)[cells.codes]
        nameless = np.flatnonzero(cells.by_row(names) == "")
        sensors[nameless] = 0  # or they would pass for unlisted, and nobody would hear of them
        fault: Fault = "no_sensor", f"it names no sensor in {sensor!r}."

        is_category = np.isin(sensors, [*map(schema.attributes.index, schema.categories)])
        lo, hi = np.full((2, len(sensors)), np.nan)
        unreadable: dict[tuple[int, int], object] = {}
        uses: list[Use] = [self._marks[value], "labels"]
        for use, kind in zip(uses, (~is_category, is_category), strict=True):
            if len(rows := np.flatnonzero(kind & (sensors != _UNLISTED))):
                cells = chunk.column(self._places[value], use)[rows]
                lo[rows], hi[rows], wrong = self._bounds(cells, use, unit=None)
                unreadable |= {(rows[at], sensors[rows[at]]): t for at, t in cells.where(wrong)}
        group = Group(lo[:, None], hi[:, None], sensors, sensors=sensors)
        return Candidates(group, dict.fromkeys(nameless.tolist(), fault), unreadable)

    def _values(
        self, chunk: Chunk, unreadable: dict[tuple[int, int], object]
    ) -> tuple[Floats, Floats]:
        layout, categories = self.layout, set(self.layout.schema.categories)
        # `lo` and `hi` are one array until a value has a width.
        lo = hi = np.empty((len(chunk.lines), len(layout.columns)), order="F")
        for attribute, (name, columns) in enumerate(layout.columns.items()):
            sides = []
            for column in columns:
                use: Use = "labels" if name in categories else self._marks[column]
                cells = chunk.column(self._places[column], use)
                low, high, wrong = self._bounds(cells, use, self._units.get(column))
                sides.append((low, high))
                for row, text in cells.where(wrong):
                    unreadable.setdefault((row, attribute), text)
            low, high = sides[0][0], sides[-1][1]
            if lo is hi and low is not high and not np.array_equal(low, high, equal_nan=True):
                hi = np.empty_like(lo)
                hi[:, :attribute] = lo[:, :attribute]
            lo[:, attribute] = low
            if hi is not lo:
                hi[:, attribute] = high
        return lo, hi

    def _bounds(self, cells: Column, use: Use, unit: str | None) -> tuple[Floats, Floats, Ints]:
        """Each row's bounds, and which of the column's texts cannot be read.

        A column has a `unit`, if only "", where the user has said that it holds intervals.
        """
        if use == "labels" or use == "names":
            labels = [read_label(text, self._missing_texts) for text in cells.texts]
            values = np.array(category_codes(labels, self.texts), np.float64)[cells.codes]
            return values, values, np.flatnonzero([len(text) > MAX_TEXT_LENGTH for text in labels])
        low, high, kinds = cells.bounds(use, self._options.missing)
        wrong = np.flatnonzero(kinds >= Kind.DASHED) if len(kinds) else kinds
        if unit is not None and len(wrong):
            texts = [cells.texts[at] for at in wrong.tolist()]
            ranges = {text: read_range(text, use, unit) for text in texts}
            low, high = low.copy(), high.copy()
            for row, text in cells.where(wrong):
                low[row], high[row] = ranges[text] or (np.nan, np.nan)
            wrong = wrong[[ranges[text] is None for text in texts]]
        return without_sentinels(low, high, self._options.missing), high, wrong
