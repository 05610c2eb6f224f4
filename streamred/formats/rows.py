"""The rows of a sheet or of delimited text, and how they fit under their header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from streamred.formats.columns import Chunk
from streamred.model.decoded import Rejection

Row = tuple[int, list[str]]  # its line, and its cells

is_total = re.compile(r"(?i)\W*(grand |sub)?(totals?|sum|summe|gesamt|合计|総計)\W*").fullmatch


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
