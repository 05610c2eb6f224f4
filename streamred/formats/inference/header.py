"""Finds the header among the first rows of a sheet.

The heading is what stands above the first row of values. The header is the row there that names
the most columns, and a row of "min" and "max" completes its names. If another row names as many,
or none names half, the user must say which is meant.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from streamred.formats.cells import MISSING_NUMBERS, tidy
from streamred.formats.inference.pairing import find_pairs, is_statistic, joined_names
from streamred.formats.rows import Header, Row, usual_width
from streamred.model.errors import DataError

SAMPLE_ROWS = 200  # enough that the later half lies below any titles and remarks
_LEAST_ROWS = 8  # of text alone, to show that its values repeat

_UNNAMED = re.compile(r"^Unnamed: \d+(_level_\d+)?$")  # what pandas makes of an empty name
_is_number = re.compile(r"(?=.*\d)[-+−–~\d.,;:eE \[\]()]{1,80}").fullmatch
_is_unit = re.compile(r"[\[(].*[\])]|[-–]").fullmatch


class _Body:
    """What the rows of values look like, judged by the later half of a sample."""

    def __init__(self, rows: list[Row], width: int) -> None:
        whole = [cells for _, cells in rows if len(cells) == width]
        later = whole[len(whole) // 2 :]
        self.width, self._filled = width, max(map(_filled, later))
        self.has_last = any(cells[-1] for cells in later)
        votes = enumerate(map(_are_numbers, zip(*later[-20:], strict=True)))
        self.numeric = {place for place, own in votes if 2 * sum(own) > len(own)}
        # Merged headings repeat their cells, which must not make those look like values.
        self._rows = [c for c in whole if any(_is_number(c[at]) for at in self.numeric)] or whole

    def is_spanned_by(self, cells: list[str]) -> bool:
        """As by no title, even a merged one. A header may lack a field for the rows' names."""
        is_wide = len(cells) >= self.width - 1 and not any(cells[self.width :])
        is_full = 2 * _filled(cells) > self._filled and _different(cells) > 1
        return is_wide and is_full and not cells[0].endswith(":")

    def has_values(self, cells: list[str]) -> bool:
        """Whether the row may be data, and so must not be skipped."""
        numbers, labels = self._numbers(cells), self._labels(cells)
        is_unclear = not self.numeric and len(self._rows) < _LEAST_ROWS
        recurs = any(labels) or self._rows.count(cells) > 1
        return is_unclear or recurs or 2 * sum(numbers) >= len(numbers or labels)

    def is_data(self, cells: list[str]) -> bool:
        """Whether the row is too like the others to name them, as "0, 1, 2" is not."""
        counting = [*map(str, range(len(cells) + 1))]
        numbers, labels = self._numbers(cells), self._labels(cells)
        is_alike = all(numbers) and 2 * sum(labels) + bool(numbers) > len(labels)
        return is_alike and cells not in (counting[:-1], counting[1:])

    def _numbers(self, cells: list[str]) -> list[bool]:
        return _are_numbers(cell for place, cell in enumerate(cells) if place in self.numeric)

    def _labels(self, cells: list[str]) -> list[bool]:
        """For each text in a column whose values repeat, whether a different row has it too."""
        return [
            any(row[place] == cell for row in self._rows if row != cells)
            for place, cell in enumerate(cells[: self.width])
            if cell and place not in self.numeric
            if len({row[place] for row in self._rows}) < len(self._rows)
        ]


def _are_numbers(cells: Iterable[str]) -> list[bool]:
    """A missing value has no say, nor has a sign that may stand for one, such as "*"."""
    given = (cell for cell in cells if cell not in MISSING_NUMBERS and re.search(r"\w", cell))
    return [bool(_is_number(cell)) for cell in given]


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _different(cells: list[str]) -> int:
    return len({*cells} - {""})


def _statistics(cells: list[str]) -> int:
    return sum(map(is_statistic, cells))


def find_header(name: str, sample: Sequence[Row], given: int | None, unit: str) -> Header:
    """The header at line `given`, or else the one row that can be it."""
    rows = [(line, [_UNNAMED.sub("", tidy(cell)) for cell in cells]) for line, cells in sample]
    rows = [row for row in rows if row[0] >= (given or 0) and any(row[1])][:SAMPLE_ROWS]
    if given and given not in dict(rows):
        raise DataError(f"{name}: {unit} {given} is empty, or too far down for a header.")
    if (width := usual_width(dict(rows).values())[1]) < 2:
        raise DataError(
            f"{name} has a single column, and a table needs an attribute and a class. "
            "If it has more, name their separator with --separator."
        )
    numbered = [f"column{place + 1}" for place in range(width)]
    if given == 0:
        return Header(numbered, 0)
    body, (first, cells) = _Body(rows, width), rows[0]
    if not given and body.is_spanned_by(cells) and body.is_data(cells):
        note = f"There is no header, so the columns are numbered. If {unit} {first} is one, "
        return Header(numbered, 0, notes=[f"{note}use --header {first}."])

    top = 0 if given else len([*takewhile(lambda row: not body.is_spanned_by(row[1]), rows)])
    heading = [*rows[: top + 1], *takewhile(lambda r: not body.has_values(r[1]), rows[top + 1 :])]
    lines, names = _names(heading, first) if given else _sure_names(name, heading, body, unit)
    # Among text alone, a row that is like no other may yet be data.
    end = max(lines + [n for n, cells in heading if body.numeric and not body.has_values(cells)])

    notes = []
    if lines[0] > first:
        notes.append(f"The header is {unit} {lines[0]}, and what is above it was skipped.")
    if not given and body.numeric and all(map(_is_number, names[1:-1] or names)):
        notes.append(
            f"The numbers in {unit} {lines[0]} were taken as names. If not, use --header 0."
        )
    if skipped := [str(n) for n, _ in heading if lines[0] < n <= end and n not in lines]:
        notes.append(f"Skipped below the header, for lack of values: {unit} {', '.join(skipped)}.")
    return Header(_align(names, body, notes), end, dict(sample)[lines[0]], notes)


def _names(heading: list[Row], start: int | None = None) -> tuple[list[int], list[str]]:
    """The one or two lines that name the most intervals and columns, and the names."""
    parts = max(heading, key=lambda row: _statistics(row[1]))
    options = []
    for row in heading:
        (top, upper), (line, lower) = sorted([row, parts])
        options.append(([row[0]], row[1], row[1]))
        if top < line and 1 < _different(upper) < len(upper):  # it lacks names, and is no title
            joined = joined_names(upper, lower)
            if _statistics(joined) == 0 < _statistics(parts[1]):
                options.append(([top, line], joined, row[1]))
    # A title is emptier than the row of "Low" and "High" below it, so it lends them no name.
    return max(
        (option for option in options if start in (None, option[0][0])),
        key=lambda own: (len(find_pairs(own[1])), _different(own[1]), _filled(own[2])),
    )[:2]


def _sure_names(
    name: str, heading: list[Row], body: _Body, unit: str
) -> tuple[list[int], list[str]]:
    """As `_names`, where nothing else could be the header."""
    # Prose is wider than the table, though a line above it may have as many words by chance.
    near = [*takewhile(lambda row: not any(row[1][body.width :]), heading[::-1])][::-1] or heading
    lines, names = _names(near)
    if not body.is_spanned_by(names) or body.is_data(names):
        raise DataError(
            f"{name}: no {unit} clearly names its {body.width:,} columns. Say which one does, as "
            f"--header {heading[0][0]} would, or --header 0 if none does."
        )
    for line, cells in near:
        is_other = line not in lines and cells != names and not any(map(_is_unit, cells))
        if is_other and _different(cells) >= _different(names):
            first, second = sorted([lines[0], line])
            raise DataError(
                f"{name}: {unit} {first} and {unit} {second} both look like the header. Say which "
                f"one names the columns, with --header {first} or --header {second}."
            )
    return lines, names


def _align(names: list[str], body: _Body, notes: list[str]) -> list[str]:
    """One name for each field of the rows, without the # that numpy writes before them."""
    while len(names) > body.width and not names[-1]:
        names = names[:-1]
    if names[0] == "#" and len(names) > body.width:
        names = names[1:]
    elif names[0].startswith("#"):  # it stays in "# of doors"
        names = max(names, [names[0].lstrip("# "), *names[1:]], key=lambda n: len(find_pairs(n)))
    if len(names) == body.width - 1 and body.has_last:
        notes.append("The rows have one field more than the header; the first names the row.")
        names = ["", *names]
    return names + [""] * (body.width - len(names))
