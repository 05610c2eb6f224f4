"""Finds the header among the first rows of a sheet, and fits the other rows under it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import Literal

from streamred.formats.cells import MISSING_NUMBERS, tidy
from streamred.formats.columns import Chunk
from streamred.formats.inference.pairing import find_pairs, is_bound_word, joined_names
from streamred.model.decoded import Rejection
from streamred.model.errors import DataError

Row = tuple[int, list[str]]  # its line, and its cells

SAMPLE_ROWS = 200  # enough that the later half lies below any titles and remarks
_LEAST_ROWS = 8  # of text alone, to show that its values repeat

is_total = re.compile(r"(?i)\W*(grand |sub)?(totals?|sum|summe|gesamt|合计|総計)\W*").fullmatch
_UNNAMED = re.compile(r"^Unnamed: \d+(_level_\d+)?$")  # what pandas makes of an empty name
_looks_numeric = re.compile(r"(?=.*\d)[-+−–~\d.,;:eE \[\]()]{1,80}").fullmatch
_looks_like_unit = re.compile(r"[\[(].*[\])]|.{0,4}[°%/µ²³℃].{0,4}|deg ?[CF]?|[-–]").fullmatch


@dataclass(frozen=True)
class Header:
    names: list[str]
    line: int  # the rows start after it
    written: list[str] = field(default_factory=list)  # the header's own cells
    notes: list[str] = field(default_factory=list)

    def chunk(self, rows: Iterable[Row | Rejection], unit: Literal["line", "row"]) -> Chunk:
        """The rows that fit the header. Blank ones are dropped, and the others rejected."""
        width, lines, fitting, rejections = len(self.names), [], [], []
        needed = max((place + 1 for place, name in enumerate(self.names) if name), default=width)

        def reject(line: int, cause: str) -> None:
            rejections.append(Rejection("malformed", cause, line, unit=unit))

        for row in rows:
            if isinstance(row, Rejection):
                rejections += [row] * (row.record > self.line)
            elif row[0] > self.line and any(map(str.strip, row[1])):
                line, cells = row
                if cells == self.written:
                    reject(line, "it repeats the header.")
                elif len(cells) < needed or any(map(str.strip, cells[width:])):
                    cause = f"it has {len(cells)} fields, and the header has {needed}."
                    reject(line, f"{cause} Check its separators and quotes.")
                else:
                    lines.append(line)
                    fitting.append(cells + [""] * (width - len(cells)))
        last = fitting[-1][0] if fitting else ""
        if is_total(last) and sum(cells[0] == last for cells in fitting) == 1:
            reject(lines.pop(), "it is a row of totals.")
            fitting.pop()
        return Chunk.of_rows(fitting, lines, rejections)


def usual_width(rows: Iterable[Sequence[str]]) -> tuple[int, int]:
    """How many rows have the commonest count of fields above one, and that count."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def has_decimal_commas(sample: Iterable[Row]) -> bool:
    """Whether some cell is a number whose comma cannot group thousands."""
    return any(re.fullmatch(r"-?\d+,\d\d?", cell) for _, cells in sample for cell in cells)


class _Body:
    """What the rows of data look like, judged by the later half of a sample."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = usual_width(cells for _, cells in rows)[1]
        self.rows = [cells for _, cells in rows if len(cells) == self.width]
        self.later = self.rows[len(self.rows) // 2 :]
        self.used = max(len(cells) - cells.count("") for cells in self.later)
        votes = enumerate(map(_are_numbers, zip(*self.later[-20:], strict=True)))
        self.numeric = {place for place, own in votes if 2 * sum(own) > len(own)}
        # Merged headings repeat their cells, so what is above the first number is no value.
        self._data = [*dropwhile(lambda r: self.numeric and not any(self._numbers(r)), self.rows)]

    def spans(self, cells: list[str]) -> bool:
        """Whether the row is as wide as the data, and no title or remark."""
        is_remark = cells[0].startswith("#") or cells[0].endswith(":")
        is_wide = len(cells) >= self.width - (not is_remark) and cells[0] != "TOA5"
        return is_wide and not any(cells[self.width :]) and len({*cells[1:]} - {"", cells[0]}) > 0

    def could_name(self, cells: list[str]) -> bool:
        return self.spans(cells) and 2 * (len(cells) - cells.count("")) > self.used

    def has_values(self, cells: list[str]) -> bool:
        """Whether the row may be data, which ends a heading."""
        numbers = self._numbers(cells)
        return 2 * sum(numbers) >= max(len(numbers), 1) or any(self._labels(cells))

    def is_data(self, cells: list[str]) -> bool:
        """Whether the row is so like the data that it cannot be the header."""
        counting = [[str(first + step) for step in range(len(cells))] for first in (0, 1)]
        if len(cells) != self.width or len(self.rows) < 2 or cells in counting:
            return False
        numbers, labels = self._numbers(cells), self._labels(cells)
        return all(numbers) and 2 * sum(labels) + bool(numbers) > len(labels)

    def _numbers(self, cells: list[str]) -> list[bool]:
        return _are_numbers(cell for place, cell in enumerate(cells) if place in self.numeric)

    def _labels(self, cells: list[str]) -> list[bool]:
        """For each text in a column whose values repeat, whether a row of data has it too."""
        others = [row for row in self._data if row != cells]
        return [
            any(row[place] == cell for row in others)
            for place, cell in enumerate(cells[: self.width])
            if cell and place not in self.numeric
            if len({row[place] for row in self.rows}) < len(self.rows)
        ]


def _are_numbers(cells: Iterable[str]) -> list[bool]:
    """A missing value has no say, nor has a sign that may stand for one, such as "*"."""
    given = (cell for cell in cells if cell not in MISSING_NUMBERS and re.search(r"\w", cell))
    return [bool(_looks_numeric(cell)) for cell in given]


def find_header(name: str, sample: Sequence[Row], given: int | None, unit: str) -> Header:
    """The header at line `given`, or else the one row that looks like it."""
    rows = [
        (line, [_UNNAMED.sub("", tidy(cell)) for cell in cells])
        for line, cells in sample
        if line >= (given or 0)
    ]
    rows = [(line, cells) for line, cells in rows if any(cells)][:SAMPLE_ROWS]
    if given and (not rows or rows[0][0] != given):
        raise DataError(f"{name}: {unit} {given} is empty, or too far down for a header.")
    if usual_width(cells for _, cells in rows)[1] < 2:
        raise DataError(
            f"{name} has a single column, and a table needs an attribute and a class. "
            "If it has more, name their separator with --separator."
        )
    body = _Body(rows)
    wide = (at for at, (_, cells) in enumerate(rows) if body.could_name(cells))
    start = 0 if given else next(wide, 0)
    if given == 0 or (given is None and body.is_data(rows[start][1])):
        line, names = rows[start][0], [f"column{place + 1}" for place in range(body.width)]
        note = f"There is no header, so the columns are numbered. If {unit} {line} is one, "
        return Header(names, 0, notes=[] if given == 0 else [f"{note}use --header {line}."])

    below = [*takewhile(lambda row: not body.has_values(row[1]), rows[start + 1 :])]
    is_clear = (body.numeric or len(body.rows) >= _LEAST_ROWS) and len(below) < len(
        rows[start + 1 :]
    )
    heading = rows[: start + 1] + (below if is_clear else [])
    chosen = heading[0] if given else _row_of_names(name, heading[start:], body, unit)
    if not body.numeric:  # among text, a row that is like no other may yet be data
        heading = heading[: heading.index(chosen) + 1]
    lines, names = _with_second_row(chosen, heading, body)

    notes = []
    if lines[0] > rows[0][0]:
        notes.append(f"The header is {unit} {lines[0]}, and what is above it was skipped.")
    elif not given and body.numeric and all(map(_looks_numeric, names[1:-1] or names)):
        notes.append(
            f"The numbers in {unit} {lines[0]} were taken as names. If not, use --header 0."
        )
    if skipped := [str(line) for line, _ in heading if line > lines[0] and line not in lines]:
        notes.append(f"Skipped {unit} {', '.join(skipped)} below the header, which has no values.")
    return Header(_align(names, body, notes), heading[-1][0], dict(sample)[chosen[0]], notes)


def _row_of_names(name: str, heading: list[Row], body: _Body, unit: str) -> Row:
    """The one with the most different cells. Prose may have as many words by chance."""
    prose = [at for at, (_, cells) in enumerate(heading) if any(cells[body.width :])]
    near = heading[prose[-1] + 1 :] if prose else heading
    rows = [row for row in near if body.could_name(row[1])] or heading[:1]
    rows = rows[:1] + [row for row in rows[1:] if not _holds_units(row[1])]
    best = max(rows, key=lambda row: len({*row[1]} - {""}))
    rivals = [line for line, cells in rows if cells != best[1] and _is_complete(cells)]
    if rivals and _is_complete(best[1]):
        first, second = sorted([best[0], rivals[-1]])
        raise DataError(
            f"{name}: {unit} {first} and {unit} {second} both look like the header. Say which "
            f"one names the columns, with --header {first} or --header {second}."
        )
    return best


def _is_complete(cells: list[str]) -> bool:
    """Whether each column has a name of its own. One of row names needs none."""
    return len({*cells[1:]} - {"", cells[0]}) == len(cells) - 1


def _holds_units(cells: list[str]) -> bool:
    return 3 * sum(1 for cell in cells if _looks_like_unit(cell)) >= len(cells) - cells.count("")


def _with_second_row(chosen: Row, heading: list[Row], body: _Body) -> tuple[list[int], list[str]]:
    """The lines and the names of a header that may be split, as "Heat" above "min" and "max"."""

    def merit(header: tuple[list[int], list[str]]) -> tuple[int, int, int]:
        names = header[1]
        return len(find_pairs(names)), len({*names} - {""}), -sum(map(is_bound_word, names))

    uncommented = [chosen[1][0].lstrip("# "), *chosen[1][1:]]
    at, headers = heading.index(chosen), [([chosen[0]], own) for own in (chosen[1], uncommented)]
    if not _is_complete(chosen[1]) or any(map(is_bound_word, chosen[1])):
        for other in heading[max(at - 2, 0) : at + 3]:
            is_title = not body.spans(other[1]) and other[1].count(other[1][0]) != 2
            if other is not chosen and not is_title and not _holds_units(other[1]):
                (top, upper), (line, lower) = sorted([chosen, other])
                headers.append(([top, line], joined_names(upper, lower)))
    return max(headers, key=merit)


def _align(names: list[str], body: _Body, notes: list[str]) -> list[str]:
    """One name for each field of the rows."""
    while len(names) > body.width and not names[-1]:
        names = names[:-1]
    if len(names) > body.width and names[0] == "#":
        names = names[1:]
    if len(names) == body.width - 1 and any(cells[-1] for cells in body.later):
        notes.append("The rows have one field more than the header; the first names the row.")
        names = ["", *names]
    return names + [""] * (body.width - len(names))
