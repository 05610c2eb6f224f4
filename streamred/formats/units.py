"""Units: in a row below the header, or in cells such as "10-12 years" and "31/22℃"."""

import re
from collections import Counter
from collections.abc import Iterable

from streamred.formats.cells import Kind, Mark, read_cell, tidy

_UNIT = re.compile(r"[$€£¥]|(?<=[\d\s\])])[^\d\s.,;:~–—+()\[\]/-][^\d()\[\]]{0,15}[23]?$")
_LONGEST_CELL = 100
_is_unit = re.compile(
    r"[\[(].*[\])]|[-–]|[^\W\d]{0,3}[°℃%/]\w{0,4}|(?i:deg ?[cf]?|rpm|psi|ppm)"
    r"|[µμmchkM]?(?:m[²³23]?|g|s|l|L|V|A|Wh?|Hz|Pa|bar|N|K)"
).fullmatch


def are_units(cells: Iterable[str]) -> bool:
    """Whether most of those that are filled are."""
    units = [bool(_is_unit(cell)) for cell in cells if cell]
    return 2 * sum(units) > len(units)


def unit_of(text: str) -> str:
    found = _UNIT.search(tidy(text)) if len(text) <= _LONGEST_CELL else None
    return found[0] if found else ""


def usual_unit(texts: Iterable[str], mark: Mark) -> str:
    """That of most cells that have one."""
    units = Counter(unit for text in sorted(texts) if read_range(text, mark, unit := unit_of(text)))
    return max(filter(None, units), key=units.__getitem__, default="")


def read_range(text: str, mark: Mark, unit: str) -> tuple[float, float] | None:
    """None unless it is a number or a range in this unit: 6 months are not 6 years."""
    if (own := unit_of(text)) and _singular(own) != _singular(unit):
        return None
    bare = tidy(text).replace(own, "")
    lo, hi, kind = read_cell(bare, mark)
    if kind == Kind.TEXT and bare.count("/") == 1:  # a forecast has the high first, a price the low
        ends = [read_cell(end, mark) for end in bare.split("/")]
        if all(end[2] == Kind.NUMBER for end in ends):
            return min(ends)[0], max(ends)[0]
    return None if kind in (Kind.TEXT, Kind.MISSING) else (lo, hi)


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 else unit  # "ms" is not "m"
