"""What a JSON value means: the same as a cell of a table that holds it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamred.formats.cells import (
    MISSING_TEXTS,
    Kind,
    Mark,
    is_true,
    read_cell,
    read_label,
    tidied,
)
from streamred.formats.messages.values import Labels, labels, load_spans, number, times
from streamred.formats.times import DateOrder, iso_or_count
from streamred.formats.units import read_range
from streamred.model.arrays import Bytes, Floats, Ints
from streamred.model.labels import class_text
from streamred.model.schema import Schema

Bounds = tuple[float, float]


@dataclass(frozen=True)
class FileHints:
    """What a whole file and its options tell, and one message does not."""

    columns: Mapping[str, tuple[str, ...]]  # each attribute's one or two fields
    missing: Sequence[str] = ()
    missing_classes: frozenset[str] = MISSING_TEXTS
    date_order: DateOrder | None = None
    units: Mapping[str, str] = field(default_factory=dict)  # where a field is said to hold ranges
    marks: Mapping[str, Mark] = field(default_factory=dict)  # of a field's numbers in text


def _text_bounds(text: str, mark: Mark | None) -> Bounds | None:
    """With no `mark`, by whichever can read it. "1,500" is open, but "1.500" has JSON's point."""
    marks: tuple[Mark, ...] = (mark,) if mark else (".", ",") if "," in text else (".",)
    read = (read_cell(text, own) for own in marks)
    found = {(lo, hi) for lo, hi, kind in read if kind < Kind.DASHED}
    return found.pop() if len(found) == 1 else None


class Meanings:
    def __init__(self, schema: Schema, file: FileHints | None = None) -> None:
        self._verbatim, self._file = schema.verbatim, file or FileHints({})
        self._missing_texts = MISSING_TEXTS.union(self._file.missing)
        fields = [self._file.columns.get(name, ("",))[0] for name in schema.attributes]
        self._units = [*map(self._file.units.get, fields)]
        self._marks = [*map(self._file.marks.get, fields)]
        self.has_commas = np.array([mark == "," for mark in self._marks], bool)

    def bounds(self, value: object, column: int) -> Bounds | None:
        """NaN for a missing value, and None for one that is no number or interval."""
        if not isinstance(value, str):
            return None if (bound := number(value)) is None else (bound, bound)
        if value.strip() in self._file.missing:
            return math.nan, math.nan
        unit, mark = self._units[column], self._marks[column]
        found = _text_bounds(value, mark)
        return found or (None if unit is None else read_range(value, mark or ".", unit))

    def names(self, text: Bytes, spans: Ints) -> Labels:
        """Ids, keys and the names of sensors."""
        read = labels(text, spans)
        return read if self._verbatim else read._replace(texts=tidied(read.texts))

    def classes(self, text: Bytes, spans: Ints) -> Labels:
        return self._spelled(labels(text, spans), self._file.missing_classes)

    def categories(self, text: Bytes, spans: Ints) -> Labels:
        return self._spelled(labels(text, spans), self._missing_texts)

    def times(self, text: Bytes, spans: Ints) -> Floats:
        return times(text, spans, self._file.date_order)

    def is_true(self, value: object) -> bool:
        return is_true(value)

    def _spelled(self, read: Labels, missing: frozenset[str]) -> Labels:
        texts = [class_text(t) if self._verbatim else read_label(t, missing) for t in read.texts]
        return read._replace(texts=texts)


class ReleasedMeanings(Meanings):
    """Those of release 0.1.0. A replay of its journal must accept and reject what it did."""

    def bounds(self, value: object, column: int) -> Bounds | None:
        if (bound := number(value)) is None:
            return None
        return (math.inf, math.inf) if math.isnan(bound) else (bound, bound)

    def names(self, text: Bytes, spans: Ints) -> Labels:
        return labels(text, spans, float.is_integer)

    def classes(self, text: Bytes, spans: Ints) -> Labels:
        return self.names(text, spans)

    def categories(self, text: Bytes, spans: Ints) -> Labels:
        read = labels(text, spans, math.isfinite)
        return read._replace(texts=[*map(class_text, read.texts)])

    def times(self, text: Bytes, spans: Ints) -> Floats:
        return np.array([*map(iso_or_count, load_spans(text, spans))], np.float64)

    def is_true(self, value: object) -> bool:
        return value is True
