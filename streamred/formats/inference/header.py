"""Finds the header among the first rows of a sheet, and fits the other rows under it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Literal

from streamred.formats.cells import MISSING_NUMBERS, tidy
from streamred.formats.columns import Chunk
from streamred.formats.inference.pairing import is_bound_word
from streamred.model.decoded import Rejection
from streamred.model.errors import DataError

Row = tuple[int, list[str]]  # its line, and its cells

SAMPLE_ROWS = 200  # enough that the later half lies below any titles and remarks

is_total = re.compile(r"(?i)\W*(grand |sub)?(totals?|sum|summe|gesamt|合计|総計)\W*").fullmatch
_looks_numeric = re.compile(r"(?=.*\d)[-+−–~\d.,;:eE \[\]()]{1,80}").fullmatch


@dataclass(frozen=True)
class Header:
    names: list[str]
    line: int  # the rows start after it
    written: list[str] = field(default_factory=list)  # the header's own cells
    units: int | None = None  # the line of a row of units
    notes: list[str] = field(default_factory=list)

    def chunk(self, rows: Iterable[Row | Rejection], unit: Literal["line", "row"]) -> Chunk:
        """The rows that fit the header. Blank ones are dropped, and the others rejected."""
        width, lines, fitting, rejections = len(self.names), [], [], []
        needed = max((place + 1 for place, name in enumerate(self.names) if name), default=width)

        def reject(line: int, cause: str) -> None:
            rejections.append(Rejection("malformed", cause, line, unit=unit))

        for row in rows:
            if isinstance(row, Rejection):
                rejections.append(row)
            elif row[0] > self.line and any(map(str.strip, row[1])):
                line, cells = row
                if cells == self.written:
                    reject(line, "it repeats the header.")
                elif line == self.units:
                    reject(line, "it holds units or names, and no values.")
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


class _Body:
    """What the rows of data look like, judged by the later half of a sample."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = usual_width(cells for _, cells in rows)[1]
        self.rows = [cells for _, cells in rows if len(cells) == self.width]
        self.later = self.rows[len(self.rows) // 2 :]
        self.used = max(map(_filled, self.later))
        self.numeric = set()
        for place, column in enumerate(zip(*self.later[-20:], strict=True)):
            values = [cell for cell in column if cell not in MISSING_NUMBERS]
            if 2 * sum(1 for cell in values if _looks_numeric(cell)) > len(values):
                self.numeric.add(place)

    def could_be_header(self, cells: list[str]) -> bool:
        is_remark = cells[0].startswith("#") or cells[0].endswith(":")
        is_wide = len(cells) >= self.width - (not is_remark)
        return is_wide and 2 * _filled(cells) > self.used

    def fits(self, cells: list[str], place: int) -> bool:
        """Whether the cell is like the values of its column."""
        if place in self.numeric and _looks_numeric(cells[place]):
            return True
        return any(row[place] == cells[place] != "" and row != cells for row in self.rows)

    def is_unlike_data(self, cells: list[str]) -> bool:
        return not any(self.fits(cells, place) for place in range(min(len(cells), self.width)))

    def is_data(self, cells: list[str]) -> bool:
        counting = [[str(first + step) for step in range(len(cells))] for first in (0, 1)]
        if len(cells) != self.width or len(self.rows) < 2 or cells in counting:
            return False
        given = [place for place, cell in enumerate(cells) if cell not in MISSING_NUMBERS]
        numbers = [place for place in given if place in self.numeric]
        if not all(self.fits(cells, place) for place in numbers):
            return False
        labels = [
            self.fits(cells, place)
            for place in given
            if place not in self.numeric and len({row[place] for row in self.rows}) < len(self.rows)
        ]
        return 2 * sum(labels) >= len(labels) if numbers else bool(labels) and all(labels)


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def find_header(name: str, sample: Sequence[Row], given: int | None, unit: str) -> Header:
    """The header at line `given`, or else the row that looks like one."""
    written = dict(sample)
    rows = [(line, [*map(tidy, cells)]) for line, cells in sample if line >= (given or 0)]
    rows = [(line, cells) for line, cells in rows if any(cells)][:SAMPLE_ROWS]
    if given and (not rows or rows[0][0] != given):
        raise DataError(f"{name}: {unit} {given} is empty, or too far down for a header.")
    if usual_width(cells for _, cells in rows)[1] < 2:
        raise DataError(
            f"{name} has a single column, and a table needs an attribute and a class. "
            "If it has more, name their separator with --separator."
        )
    body = _Body(rows)
    start = 0 if given else next(at for at, row in enumerate(rows) if body.could_be_header(row[1]))
    if given == 0 or (given is None and body.is_data(rows[start][1])):
        line, names = rows[start][0], [f"column{place + 1}" for place in range(body.width)]
        note = f"There is no header, so the columns are numbered. If {unit} {line} is one, "
        return Header(names, 0, notes=[] if given == 0 else [f"{note}use --header {line}."])

    # Several rows may look like a header. It is the one with the most different cells.
    below = [*takewhile(lambda row: body.is_unlike_data(row[1]), rows[start + 1 : start + 10])]
    leading = [rows[start], *(below if body.numeric and len(below) < len(rows) - start - 1 else ())]
    at = start
    if not given:
        distinct = [len({*cells} - {""}) for _, cells in leading]
        at += distinct.index(max(distinct))
    top, (line, names), notes = rows[at][0], rows[at], []
    # A row that is mostly "min" and "max" is the second half of a header.
    for second in range(max(start, 1), start + len(leading)):
        if 2 * sum(map(is_bound_word, rows[second][1])) > _filled(rows[second][1]) > 3:
            top, line, at = rows[second - 1][0], rows[second][0], second
            names = _merge(rows[second - 1][1], rows[second][1])
    if top > rows[0][0]:
        notes.append(f"The header is {unit} {top}, and what is above it was skipped.")
    elif not given and body.numeric and all(map(_looks_numeric, names[1:-1] or names)):
        notes.append(f"The numbers in {unit} {line} were taken as names. If not, use --header 0.")

    units = None  # a row of words above columns of numbers
    if at + 1 < start + len(leading) and len(body.numeric) > 1:
        next_line, cells = rows[at + 1]
        words = [p for p in body.numeric if p < len(cells) and cells[p] not in MISSING_NUMBERS]
        units = next_line if 2 * len(words) > len(body.numeric) else None
    return Header(_align(names, body, notes), line, written[line], units, notes)


def _merge(groups: list[str], bounds: list[str]) -> list[str]:
    """Names from two rows, such as "Temperature" above "min" and "max"."""
    groups = groups + [""] * (len(bounds) - len(groups))
    spanning: Iterable[str] = accumulate(groups, lambda last, cell: cell or last)
    return [
        f"{group}_{bound}" if is_bound_word(bound) else bound or own
        for own, group, bound in zip(groups, spanning, bounds, strict=False)
    ]


def _align(names: list[str], body: _Body, notes: list[str]) -> list[str]:
    """One name for each field of the rows."""
    while len(names) > body.width and not names[-1]:
        names = names[:-1]
    if len(names) == body.width - 1 and any(cells[-1] for cells in body.later):
        notes.append("The rows have one field more than the header; the first names the row.")
        names = ["", *names]
    names = names + [""] * (body.width - len(names))
    for place in range(len(names) - 2):  # the R package RSDA writes "$I;NAME;NAME"
        if names[place] == "$I":
            names[place + 1 : place + 3] = f"{names[place + 1]}_lo", f"{names[place + 1]}_hi"
    return names
