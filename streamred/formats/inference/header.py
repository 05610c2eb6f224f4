"""Finds the header among the first rows of a sheet.

The heading is what stands above the values. The header is the row there that names the most
columns, and a row of "min" and "max" completes its names. If another row could name the columns
too, or none names half of them, the user must say which is meant.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from streamred.formats.cells import tidy
from streamred.formats.inference.body import Body, different, filled, is_number
from streamred.formats.inference.pairing import find_pairs, is_statistic, joined_names
from streamred.formats.rows import Header, Row, usual_width
from streamred.formats.units import are_units
from streamred.model.errors import DataError

SAMPLE_ROWS = 200  # enough that the later half lies below any titles and remarks
_SETTINGS_ROWS = 20  # comparing more would slow every wide table

_UNNAMED = re.compile(r"^Unnamed: \d+(_level_\d+)?$")  # what pandas makes of an empty name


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
    body, (first, cells) = Body(rows, width), rows[0]
    top = 0 if given else _lowest_names(rows, body)
    if not given and top == 0 and body.is_data(cells):
        note = f"There is no header, so the columns are numbered. If {unit} {first} is one, "
        return Header(numbered, 0, notes=[f"{note}use --header {first}."])

    heading = [*rows[: top + 1], *takewhile(lambda r: not body.has_values(r[1]), rows[top + 1 :])]
    lines, names = _names(heading, first) if given else _sure_names(name, heading, body, unit)
    end = max(lines + [line for line, cells in heading if body.is_no_data(cells)])

    notes = []
    if lines[0] > first:
        notes.append(f"The header is {unit} {lines[0]}, and what is above it was skipped.")
    if not given and body.numeric and all(map(is_number, names[1:-1] or names)):
        notes.append(
            f"The numbers in {unit} {lines[0]} were taken as names. If not, use --header 0."
        )
    if skipped := [str(n) for n, _ in heading if lines[0] < n <= end and n not in lines]:
        notes.append(f"Skipped below the header, for lack of values: {unit} {', '.join(skipped)}.")
    return Header(_align(names, body, notes), end, dict(sample)[lines[0]], notes)


def _first_wide(rows: list[Row], body: Body) -> int:
    return len([*takewhile(lambda row: not body.is_spanned_by(row[1]), rows)])


def _lowest_names(rows: list[Row], body: Body) -> int:
    """The first wide row, or new names further down: a block of settings has numbers too."""
    upper = [cells for _, cells in rows[: min(len(rows) // 2 + 1, _SETTINGS_ROWS)] if body.numeric]
    unlike = (cells for cells in upper if body.is_no_data(cells) or body.is_axis(cells))
    return max([_first_wide(rows, body), *map(upper.index, filter(body.is_spanned_by, unlike))])


def _statistics(cells: list[str]) -> int:
    return sum(map(is_statistic, cells))


def _names(heading: list[Row], start: int | None = None) -> tuple[list[int], list[str]]:
    """The one or two lines that name the most intervals and columns, and the names."""
    parts = max(heading, key=lambda row: _statistics(row[1]))
    options = []
    for row in heading:
        (top, upper), (line, lower) = sorted([row, parts])
        options.append(([row[0]], row[1], row[1]))
        if top < line and 1 < different(upper) < len(upper):  # it lacks names, and is no title
            joined = joined_names(upper, lower)
            if _statistics(joined) == 0 < _statistics(parts[1]):
                options.append(([top, line], joined, row[1]))
    # A title is emptier than the row of "Low" and "High" below it, so it lends them no name.
    return max(
        (option for option in options if start in (None, option[0][0])),
        key=lambda own: (len(find_pairs(own[1])), different(own[1]), filled(own[2])),
    )[:2]


def _sure_names(
    name: str, heading: list[Row], body: Body, unit: str
) -> tuple[list[int], list[str]]:
    """As `_names`, where nothing else could be the header."""
    # Prose is wider than the table, though a line above it may have as many words by chance.
    near = [*takewhile(lambda row: not any(row[1][body.width :]), heading[::-1])][::-1] or heading
    top = _first_wide(near, body)
    near = [row for at, row in enumerate(near) if at <= top or not are_units(row[1])]
    lines, names = _names(near)
    rivals = [
        line
        for line, cells in near
        if line not in lines and cells != names
        if body.may_be_named_by(cells)
        or body.is_data(cells)
        or different(cells) >= different(names)
    ]
    if not rivals and body.is_spanned_by(names) and not body.may_be_data(names):
        return lines, names
    offered = sorted([lines[0], *rivals[-3:]])
    could = f": {' and '.join(f'{unit} {line}' for line in offered)} could" * bool(rivals)
    raise DataError(
        f"{name}: no {unit} clearly names its {body.width:,} columns{could}. Say which one does, "
        f"with {' or '.join(f'--header {line}' for line in offered)}, or --header 0 if none does."
    )


def _align(names: list[str], body: Body, notes: list[str]) -> list[str]:
    """One name for each field of the rows, without the # that numpy writes before them."""
    while len(names) > body.width and not names[-1]:
        names = names[:-1]
    if names[0] == "#" and len(names) > body.width:
        names = names[1:]
    elif names[0].startswith("#"):  # it stays in "# of doors"
        names = max(names, [names[0].lstrip("# "), *names[1:]], key=lambda n: len(find_pairs(n)))
    if len(names) == body.width - 1 and body.width - 1 in body.used:
        notes.append("The rows have one field more than the header; the first names the row.")
        names = ["", *names]
    return names + [""] * (body.width - len(names))
