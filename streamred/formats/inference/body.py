"""What a table's rows of values look like, and how a row above them compares."""

import re
from collections.abc import Iterable
from itertools import pairwise

from streamred.formats.cells import MISSING_NUMBERS, read_cell
from streamred.formats.inference.pairing import is_statistic
from streamred.formats.rows import Row
from streamred.formats.units import are_units

# Among text alone, a row that is like no other may yet be data, unless there is this much of it.
_LEAST_ROWS, _LEAST_COLUMNS = 8, 3
_LEAST_AXIS = 100  # smaller numbers rise evenly by chance

is_number = re.compile(r"(?=.*\d)[-+−–~\d.,;:eE \[\]()]{1,80}").fullmatch
_is_rule = re.compile(r"[-=]{3,}").fullmatch  # as database shells draw it below the names


class Body:
    """It is judged by the later half of a sample."""

    def __init__(self, rows: list[Row], width: int) -> None:
        whole = [cells for _, cells in rows if len(cells) == width]
        self._later = later = whole[len(whole) // 2 :]
        self.width, self._filled = width, max(map(filled, later))
        self.used = {at for at, own in enumerate(zip(*later, strict=True)) if any(own)}
        last = enumerate(zip(*later[-20:], strict=True))
        self.numeric = {at for at, own in last if _are_numbers(own)}
        # Merged headings repeat their cells, which must not make those look like values.
        self._rows = [c for c in whole if any(is_number(c[at]) for at in self.numeric)] or whole
        columns = enumerate(zip(*self._rows, strict=True))
        self._repeating = {at for at, own in columns if len({*own}) < len(own)} - self.numeric

    def is_spanned_by(self, cells: list[str]) -> bool:
        """As by no title, even a merged one. A header may lack a field for the rows' names."""
        is_wide = len(cells) >= self.width - 1 and not any(cells[self.width :])
        is_full = 2 * filled(cells) > self._filled and different(cells) > 1
        return is_wide and is_full and not cells[0].endswith(":")

    def may_be_named_by(self, cells: list[str]) -> bool:
        """Whether it has a name for each column but the first. Merged cells and types repeat."""
        named = {at for at, cell in enumerate(cells) if cell not in MISSING_NUMBERS}
        repeats = any(cell == after != "" for cell, after in pairwise(cells))
        is_other = repeats or are_units(cells) or 2 * sum(map(is_statistic, cells)) > len(named)
        return self.is_spanned_by(cells) and self.used <= {0, *named} and not is_other

    def has_values(self, cells: list[str]) -> bool:
        """Whether the row has something in common with the others."""
        if all(map(_is_rule, cells)) or (len(cells) < self.width and not self.numeric):
            return False
        numbers, labels = self._numbers(cells), self._labels(cells)
        is_unclear = not self.numeric and len(self._rows) * len(labels) < 2 * _LEAST_ROWS
        recurs = any(labels) or self._rows.count(cells) > 1
        return is_unclear or recurs or 2 * sum(numbers) >= len(numbers or labels)

    def is_no_data(self, cells: list[str]) -> bool:
        """Whether the row is so unlike the others that it may be skipped."""
        is_large = len(self._rows) >= _LEAST_ROWS and len(self._labels(cells)) >= _LEAST_COLUMNS
        return (is_large or bool(self.numeric)) and not self.has_values(cells)

    def is_data(self, cells: list[str]) -> bool:
        """Whether the row is too like the others to name them, as "0, 1, 2" is not."""
        counting = [*map(str, range(len(cells) + 1))]
        numbers, labels = self._numbers(cells), self._labels(cells)
        is_alike = all(numbers) and 2 * sum(labels) + bool(numbers) > len(labels)
        return is_alike and self.is_spanned_by(cells) and cells not in (counting[:-1], counting[1:])

    def may_be_data(self, cells: list[str]) -> bool:
        """Also if its class is rare. Numbers that name columns are in order."""
        rises = {number < after for number, after in pairwise(self._read(cells))}
        return self.is_data(cells) or (len(rises) > 1 and all(self._numbers(cells)))

    def is_axis(self, cells: list[str]) -> bool:
        """Whether it has years or wavelengths, which rise evenly, and is like no row of values."""
        numbers = self._read(cells)
        steps = {after - number for number, after in pairwise(numbers)}
        is_even = len(numbers) > 2 and len(steps) == 1 and _LEAST_AXIS <= numbers[0] < numbers[1]
        return is_even and not any(self._labels(cells)) and not self.is_data(cells)

    def _read(self, cells: list[str]) -> list[float]:
        own = (cell for at, cell in enumerate(cells) if at in self.numeric and is_number(cell))
        return [read_cell(cell, ".")[0] for cell in own]

    def _numbers(self, cells: list[str]) -> list[bool]:
        """For each cell in a column of numbers, whether it is one, or a value such as "5more"."""
        return [
            bool(is_number(cell)) or any(row[at] == cell for row in self._later if row != cells)
            for at, cell in enumerate(cells)
            if at in self.numeric and _is_given(cell)
        ]

    def _labels(self, cells: list[str]) -> list[bool]:
        """For each text in a column whose values repeat, whether a different row has it too."""
        return [
            any(row[at] == cell for row in self._rows if row != cells)
            for at, cell in enumerate(cells)
            if cell and at in self._repeating
        ]


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def different(cells: list[str]) -> int:
    return len({*cells} - {""})


def _is_given(cell: str) -> bool:
    """A missing value has no say, nor has a sign that may stand for one, such as "*"."""
    return cell not in MISSING_NUMBERS and bool(re.search(r"\w", cell))


def _are_numbers(cells: Iterable[str]) -> bool:
    """Whether most are."""
    numbers = [bool(is_number(cell)) for cell in cells if _is_given(cell)]
    return 2 * sum(numbers) > len(numbers)
