"""From a table's chunks to objects."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamred.formats.cells import (
    MISSING_NUMBERS,
    MISSING_TEXTS,
    Kind,
    read_label,
    tidy,
    without_sentinels,
)
from streamred.formats.columns import Chunk, Column, Source, Use
from streamred.formats.inference.roles import infer_layout
from streamred.formats.inference.table_profile import TableProfile
from streamred.formats.validation import (
    Candidates,
    Texts,
    category_codes,
    is_deletion,
    seconds,
    validate,
)
from streamred.model.arrays import Floats, Ints
from streamred.model.decoded import Decoded, Rejection
from streamred.model.group import Group
from streamred.model.options import ReadOptions
from streamred.model.schema import DELETED, MAX_TEXT_LENGTH


class TableReader:
    """Reads every format but JSON."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        table = TableProfile(source, options)
        self.layout, self._marks = infer_layout(table)
        self.texts: dict[float, str] = {}
        self._source, self._options = source, options
        self._places = {name: place for place, name in enumerate(table.names)}
        self._missing_texts = MISSING_TEXTS.union(options.missing)
        numbered = not table.profiles[self.layout.schema.decision].is_category
        self._missing_classes = (
            self._missing_texts | MISSING_NUMBERS if numbered else self._missing_texts
        )

    def batches(self) -> Iterator[Decoded]:
        schema = self.layout.schema
        as_text = schema.decision, schema.id, schema.time
        uses: Mapping[int, Use] = {
            self._places[name]: mark for name, mark in self._marks.items() if name not in as_text
        }
        for chunk in self._source.chunks(uses):
            group, valid, faults = validate(schema, self._candidates(chunk))
            rejections = chunk.rejections + [
                Rejection(*fault, int(chunk.lines[row]), unit=self._source.unit)
                for row, fault in faults.items()
            ]
            rejections.sort(key=lambda rejection: rejection.record)
            yield Decoded(group, rejections, chunk.lines[valid])

    def _candidates(self, chunk: Chunk) -> Candidates:
        schema = self.layout.schema

        def column(name: str, use: Use) -> Column:
            return chunk.column(self._places[name], use)

        cells = column(schema.decision, "labels")
        classes = _by_row(cells, [read_label(text, self._missing_classes) for text in cells.texts])
        ids = times = deleted = None
        if schema.id:
            cells = column(schema.id, "names")
            joined = "".join(cells.texts)  # one test for all, since ids seldom need tidying
            plain = joined.isascii() and joined.isprintable() and " " not in joined
            ids = _by_row(cells, cells.texts if plain else [*map(tidy, cells.texts)])
        if schema.time:
            cells = column(schema.time, "labels")
            times = np.array([*map(seconds, cells.texts)], np.float64)[cells.codes]
        if schema.upsert:
            deleted = np.zeros(len(classes), bool)
            if DELETED in self._places:
                cells = column(DELETED, "labels")
                flags = [is_deletion(text, from_table=True) for text in cells.texts]
                deleted = np.array(flags, bool)[cells.codes]
        unreadable: dict[tuple[int, int], object] = {}
        lo, hi = self._values(chunk, unreadable)
        return Candidates(Group(lo, hi, classes, ids, times, deleted), unreadable=unreadable)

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
                low, high, wrong = self._bounds(cells, use, name in self._options.intervals)
                sides.append((low, high))
                if len(wrong) and cells.codes is not None:
                    for row in np.flatnonzero(np.isin(cells.codes, wrong)).tolist():
                        unreadable.setdefault((row, attribute), cells.texts[cells.codes[row]])
            low, high = sides[0][0], sides[-1][1]
            if lo is hi and low is not high and not np.array_equal(low, high, equal_nan=True):
                hi = np.empty_like(lo)
                hi[:, :attribute] = lo[:, :attribute]
            lo[:, attribute] = low
            if hi is not lo:
                hi[:, attribute] = high
        return lo, hi

    def _bounds(self, cells: Column, use: Use, dashes: bool) -> tuple[Floats, Floats, Ints]:
        """Each row's bounds, and which of the column's texts cannot be read."""
        if use == "labels" or use == "names":
            labels = [read_label(text, self._missing_texts) for text in cells.texts]
            values = np.array(category_codes(labels, self.texts), np.float64)[cells.codes]
            return values, values, np.flatnonzero([len(text) > MAX_TEXT_LENGTH for text in labels])
        low, high, kinds = cells.bounds(use, self._options.missing)
        low = without_sentinels(low, high, self._options.missing)
        return low, high, np.flatnonzero(kinds >= (Kind.TEXT if dashes else Kind.DASHED))


def _by_row(cells: Column, texts: Sequence[str]) -> Texts:
    return np.array(texts, object)[cells.codes]
