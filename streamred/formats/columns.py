"""The form in which every kind of table hands over its rows: chunks of columns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streamred.formats.cells import Mark, read_cells, tidy
from streamred.model.arrays import Floats, Ints
from streamred.model.decoded import Rejection

# What a column is wanted as: numbers with that decimal mark, text that repeats, or other text.
Use = Mark | Literal["labels", "names"]


@dataclass(frozen=True)
class Column:
    """Cells as text, or as numbers where a columnar reader has converted them already.

    A text is read once however often it occurs, which is what keeps Python fast enough here.
    """

    texts: Sequence[str] = ()
    codes: Ints | None = None  # each row's index in `texts`, or -1 where `lo` and `hi` hold it
    lo: Floats | None = None  # NaN where a value is missing
    hi: Floats | None = None
    paired: bool = False  # whether its type makes every cell an interval, even one with no width

    @staticmethod
    def of_texts(cells: Sequence[str]) -> "Column":
        index = {text: code for code, text in enumerate(dict.fromkeys(cells))}
        return Column(list(index), np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)))

    def __getitem__(self, rows: Ints) -> "Column":
        """These rows, with only the texts that they have."""
        lo, hi = (None if side is None else side[rows] for side in (self.lo, self.hi))
        if self.codes is None:
            return replace(self, lo=lo, hi=hi)
        codes = self.codes[rows].astype(np.intp)
        used = np.unique(codes[codes >= 0])
        codes = np.where(codes < 0, -1, used.searchsorted(codes))
        return Column([self.texts[code] for code in used.tolist()], codes, lo, hi, self.paired)

    def where(self, codes: Ints) -> Iterator[tuple[int, str]]:
        """The rows that have one of these texts, each with its text."""
        if len(codes) and self.codes is not None:
            for row in np.flatnonzero(np.isin(self.codes, codes)).tolist():
                yield row, self.texts[self.codes[row]]

    def by_row(self, texts: Sequence[str]) -> NDArray[np.object_]:
        """`texts` stand for its own, one for one."""
        return np.array(texts, object)[self.codes]

    def bounds(self, mark: Mark, missing: Collection[str]) -> tuple[Floats, Floats, Ints]:
        """Each row's bounds, and the kind of each of `texts`."""
        if self.codes is None and self.lo is not None and self.hi is not None:
            return self.lo, self.hi, np.empty(0, np.intp)
        lo, hi, kinds = read_cells(self.texts, mark, missing)
        if self.lo is None or self.hi is None:
            return lo[self.codes], hi[self.codes], kinds
        if self.codes is None or not len(self.texts):
            return self.lo, self.hi, kinds
        own = self.codes >= 0
        return np.where(own, lo[self.codes], self.lo), np.where(own, hi[self.codes], self.hi), kinds


@dataclass(frozen=True)
class Chunk:
    """Rows that follow one another. A column is converted only if it is asked for."""

    column: Callable[[int, Use], Column]
    lines: Ints
    rejections: list[Rejection] = field(default_factory=list)

    @staticmethod
    def of_rows(
        rows: Sequence[Sequence[str]], lines: Sequence[int], rejections: Sequence[Rejection] = ()
    ) -> "Chunk":
        @cache  # a workbook's one chunk serves every pass
        def column(index: int) -> Column:
            return Column.of_texts([row[index] for row in rows])

        return Chunk(lambda index, _: column(index), np.array(lines, np.int64), list(rejections))


@dataclass
class Source:
    """A table that can be read from its start any number of times."""

    name: str
    format: str
    names: list[str]  # as written: some may be empty, or occur twice
    # Its argument says how columns will be used, so that a reader can parse them to suit.
    chunks: Callable[[Mapping[int, Use]], Iterator[Chunk]]
    unit: Literal["line", "row"] = "line"
    nominal: Collection[int] = ()  # columns that the format declares to be categories
    numeric: Collection[int] = ()  # to be numbers
    decisions: Sequence[int] = ()  # to be classes
    left_out: Mapping[int, str] = field(default_factory=dict)  # and to be no attributes, with why
    missing: tuple[str, ...] = ()  # the format's own spellings of a missing value
    holds_features: bool = False  # the classes came apart, so a name alone leaves no column out
    comma_is_likely: bool = False  # whether "1,234" might be a fraction
    notes: list[str] = field(default_factory=list)


def unique_names(written: Sequence[str]) -> tuple[list[str], list[str]]:
    """A name of its own for every column, and the names that were written more than once."""
    names: dict[str, None] = {}
    twice: dict[str, int] = {}
    for place, name in enumerate(map(tidy, written), 1):
        unique = name = name or f"column{place}"
        while unique in names:
            twice[name] = twice.get(name, 1) + 1
            unique = f"{name} ({twice[name]})"
        names[unique] = None
    return [*names], [*twice]
