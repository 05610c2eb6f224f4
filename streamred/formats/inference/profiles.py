"""What each column of a table holds, counted over as much of it as has been seen."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import numpy as np

from streamred.formats.cells import EXACT_INTEGERS, Kind, Mark, read_cell
from streamred.formats.columns import Column
from streamred.model.arrays import Floats, Ints
from streamred.model.labels import class_text

_SAMPLED_NUMBERS = 1000  # of each chunk; enough to tell codes from measurements
_FOLLOWED_TEXTS = 20_000  # a column whose values differ this far is taken to go on so
_FEW_NUMBERS = 10  # no more than this, beside text, is a scale such as 2, 3, 4, "5more"
_CLEAR_LEAD = 3  # cells by which one decimal mark must lead; one or two could be typos
_is_code = re.compile(r"\d+(\.\d+|E\d+)?", re.ASCII).fullmatch


@dataclass
class Profile:
    """One column."""

    declared: Literal["nominal", "numeric"] | None = None  # by the format
    counts: Counter[Kind] = field(default_factory=Counter)  # of cells
    examples: dict[Kind, str] = field(default_factory=dict)
    marks: Counter[Mark] = field(default_factory=Counter)  # cells that only this mark can read
    ambiguous: str = ""  # a cell that either mark can read, with different results
    texts: set[str] = field(default_factory=set)  # its first different values
    repeats: bool = False
    missing: set[str] = field(default_factory=set)  # its spellings of a missing number
    numbers: Floats = field(default_factory=lambda: np.empty(0))  # a sample, row by row
    upper_numbers: Floats = field(default_factory=lambda: np.empty(0))  # of the same cells
    rows: int = 0
    stride: int = 1  # rows from one of them to the next
    largest: float = -np.inf
    distinct: int = 0  # the most different numbers in one sample
    sampled: int = 0  # and the size of that sample
    fractional: bool = False
    too_long: str = ""  # an integer that no float holds
    twins: tuple[str, ...] = ()  # two codes that are one number, as "01" and "1"

    @property
    def filled(self) -> int:
        return self.counts.total() - self.counts[Kind.MISSING]

    @property
    def mark(self) -> Mark | None:
        return self.marks.most_common(1)[0][0] if self.marks else None

    @property
    def words(self) -> int:
        """How many cells hold text."""
        return self.counts[Kind.TEXT] + self.counts[Kind.DASHED]

    @property
    def mostly_values(self) -> bool:
        return self.declared == "numeric" if self.declared else 2 * self.words <= self.filled

    @property
    def has_codes(self) -> bool:
        """Whether different cells would become one number, and need not be the same measurement."""
        is_measured = self.counts[Kind.RANGE] or (self.fractional and self.is_continuous)
        return bool(self.too_long or self.twins) and not (is_measured or self.declared)

    @property
    def is_dummy(self) -> bool:
        """Whether it holds only 0 and 1."""
        is_other = (self.numbers != 0) & (self.numbers != 1) & ~np.isnan(self.numbers)
        return self.largest <= 1 and not (self.words or is_other.any())

    @property
    def is_category(self) -> bool:
        """Whether its text is meant, or is a few typos among numbers, to be rejected."""
        if self.declared or not self.words or not self.mostly_values or self.has_codes:
            return not self.mostly_values or self.has_codes
        # A few words among measurements are "n.d." or "#DIV/0!"; among codes they may be meant.
        measured = self.fractional or self.counts[Kind.RANGE] > 0
        typos = max(2, self.filled * (0.1 if measured else 0.01))
        return self.words > typos or not (measured or self.distinct > _FEW_NUMBERS)

    @property
    def is_interval(self) -> bool:
        """One range in twenty will do, since an interval with no width is written as a number."""
        return not self.is_category and 20 * self.counts[Kind.RANGE] >= self.filled > 0

    @property
    def is_name(self) -> bool:
        """Whether it is text that differs in every row."""
        is_text = not self.mostly_values or (self.has_codes and self.filled > _FEW_NUMBERS)
        return is_text and not (self.repeats or self.declared or self.filled < 2)

    @property
    def is_continuous(self) -> bool:
        varied = self.distinct > 2 * _FEW_NUMBERS or self.distinct == self.sampled > 4
        return varied and (self.fractional or 2 * self.distinct > self.sampled)

    @property
    def is_settled(self) -> bool:
        """Whether it is a category, and the rest of the file could not change that."""
        return not self.mostly_values and (self.repeats or len(self.texts) > _FOLLOWED_TEXTS)

    def add(self, column: Column, missing: Collection[str], given: Mark | None) -> None:
        self._count_marks(column.texts)
        lo, hi, kinds = column.bounds(given or self.mark or ".", missing)
        self.rows += len(lo)
        converted = ~np.isnan(lo)
        if column.codes is not None:
            converted &= column.codes < 0
            self._count_texts(column.texts, column.codes[column.codes >= 0], kinds)
        if count := int(np.count_nonzero(converted)):
            wide = 0 if lo is hi else int(np.count_nonzero(converted & (lo != hi)))
            wide = count if column.paired else wide
            self.counts.update({Kind.NUMBER: count - wide, Kind.RANGE: wide})
            self.repeats = True

        stride = len(lo) // _SAMPLED_NUMBERS + 1
        sample, self.largest = lo[::stride], np.fmax.reduce(lo, initial=self.largest)
        if not len(self.numbers):
            self.numbers, self.upper_numbers, self.stride = sample, hi[::stride], stride
        sample = sample[np.isfinite(sample)]
        self.fractional = self.fractional or bool((sample != np.floor(sample)).any())
        if (distinct := len(set(sample.tolist()))) > self.distinct:
            self.distinct, self.sampled = distinct, len(sample)
        if column.texts and self.mostly_values and not (self.fractional and self.is_continuous):
            self._find_codes(column.texts)

    def _count_texts(self, texts: Sequence[str], codes: Ints, kinds: Ints) -> None:
        frequency = np.bincount(codes.astype(np.intp), minlength=len(texts))
        for kind in map(Kind, set(kinds.tolist())):
            self.counts[kind] += int(frequency[kinds == kind].sum())
            self.examples.setdefault(kind, texts[int(np.argmax(kinds == kind))])
        self.missing.update(texts[code] for code in np.flatnonzero(kinds == Kind.MISSING).tolist())
        if len(self.texts) <= _FOLLOWED_TEXTS:
            filled = np.flatnonzero((kinds != Kind.MISSING) & (frequency > 0))
            expected = len(self.texts) + frequency[filled].sum()
            self.texts.update(texts[code] for code in filled.tolist())
            self.repeats = self.repeats or bool(len(self.texts) < expected)

    def _find_codes(self, texts: Sequence[str]) -> None:
        long = (text.strip() for text in texts if len(text) > 15)
        whole = (text for text in long if text.removeprefix("-").isdecimal())
        self.too_long = self.too_long or next(
            (t for t in whole if abs(float(t)) >= EXACT_INTEGERS), ""
        )
        if self.twins or not any(t[:1] == "0" or t[-1:] == "0" or "E" in t for t in self.texts):
            return
        spellings: dict[float, str] = {}
        for text in sorted(filter(_is_code, map(class_text, map(str.strip, self.texts)))):
            if spellings.setdefault(float(text), text) != text:
                self.twins = spellings[float(text)], text
                return

    def _count_marks(self, texts: Iterable[str]) -> None:
        for text in islice((text for text in texts if "," in text or "." in text), 2000):
            if abs(self.marks["."] - self.marks[","]) >= _CLEAR_LEAD:
                return
            point, comma = read_cell(text, "."), read_cell(text, ",")
            if (point[2] == Kind.TEXT) != (comma[2] == Kind.TEXT):
                self.marks["." if comma[2] == Kind.TEXT else ","] += 1
            elif point[2] not in (Kind.TEXT, Kind.MISSING) and point != comma:
                self.ambiguous = self.ambiguous or text


def reversed_share(lower: Profile, upper: Profile) -> float:
    """How often the lower bound exceeds the upper; 0 while that could be a typo or two."""
    reverse = np.count_nonzero(lower.numbers > upper.numbers)
    both = np.count_nonzero(~np.isnan(lower.numbers) & ~np.isnan(upper.numbers))
    return reverse / both if reverse > 2 else 0.0
