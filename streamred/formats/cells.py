"""What a cell of a table means: a number, an interval, a missing value or text."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from enum import IntEnum
from typing import Any, Literal

import numpy as np

from streamred.model.arrays import Floats, Ints
from streamred.model.labels import class_text, label_text

Mark = Literal[".", ","]  # the decimal mark

# Among text, "NA" may be North America and "None" a kind of fault, so only these are missing.
MISSING_TEXTS = frozenset({"", "?"})
MISSING_NUMBERS = MISSING_TEXTS | {
    *("NA", "na", "N/A", "n/a", "N/a", "#N/A", "<NA>", "n.a.", "NaN", "nan", "NAN"),
    *("NaT", "null", "NULL", "Null", "None", "\\N", "-", "--", "–", "—", "."),
}


class Kind(IntEnum):
    MISSING = 0
    NUMBER = 1
    RANGE = 2
    DASHED = 3  # "10-19" is as often the name of a category
    TEXT = 4


_PLAIN = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?)"
_BOUND = r"[-+]?(?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:e[-+]?[0-9]+)?"

# These suit both Python's and polars' regular expressions.
RANGES = (
    rf"(?i)^[\[(] *({_PLAIN}) *, *({_PLAIN}) *[\])]$",
    rf"(?i)^[\[(]? *({_BOUND}) *(?:~|–|—|\.\.| to | - ) *({_BOUND}) *[\])]?$",
    rf"(?i)^[\[(] *({_BOUND})(?: *[;:] *|, +| +)({_BOUND}) *[\])]$",
)
_SHAPES = [
    *((re.compile(pattern), Kind.RANGE) for pattern in RANGES),
    (re.compile(rf"(?i)\[ *(({_BOUND})) *\]$"), Kind.NUMBER),
    (re.compile(rf"(?i)({_BOUND})-({_BOUND})$"), Kind.DASHED),
]
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}(?:[{other} '\u2019][0-9]{{3}})+(?:[{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}
_LONGEST_VALUE = 700  # two numbers with every digit of a float64 written out

EXACT_INTEGERS = 2**53  # from here on, a float cannot tell neighbouring integers apart

# As accountants write it. "(1,5)" is an interval.
_NEGATIVE = re.compile(r"\((?![0-9]+,[0-9]+\))([0-9][0-9.,']*)\)|([0-9][0-9., ']*)-")
is_plain_number = re.compile(_PLAIN, re.IGNORECASE | re.ASCII).fullmatch
_has_only_digits = re.compile(r"[-+.0-9eE ]*").fullmatch
_has_digit = re.compile(r"\d|inf", re.IGNORECASE).search


def _number(text: str, mark: Mark) -> float | None:
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(f"[^-+0-9{mark}]", "", text)
    if mark == ",":
        text = "" if "." in text else text.replace(",", ".")
    return float(text) if is_plain_number(text) else None


def read_cell(text: str, mark: Mark, missing: Collection[str] = ()) -> tuple[float, float, Kind]:
    text = text.strip()
    if text in MISSING_NUMBERS or text in missing:
        return math.nan, math.nan, Kind.MISSING
    if len(text) <= _LONGEST_VALUE and _has_digit(text):
        if not text.isascii():  # wide digits and fixed spaces; but "10²" is not 102
            text = "".join(map(_narrow, text))
        if (value := _number(text, mark)) is not None:
            return value, value, Kind.NUMBER
        found = _NEGATIVE.fullmatch(text)
        if found and (value := _number(found[1] or found[2], mark)) is not None:
            return -value, -value, Kind.NUMBER
        for shape, kind in _SHAPES:
            if found := shape.match(text):
                lo, hi = _number(found[1], mark), _number(found[2], mark)
                if lo is not None and hi is not None:
                    return lo, hi, kind
    return math.nan, math.nan, Kind.TEXT


def _narrow(character: str) -> str:
    if unicodedata.category(character) == "No":
        return character
    return unicodedata.normalize("NFKC", character).replace("−", "-")


def read_cells(
    texts: Sequence[str], mark: Mark, missing: Collection[str] = ()
) -> tuple[Floats, Floats, Ints]:
    """The bounds and the kind of each text."""
    plain = ["" if text in MISSING_NUMBERS or text in missing else text for text in texts]
    if mark == ",":
        plain = [text.replace(".", "_").replace(",", ".") for text in plain]
    if _has_only_digits("".join(plain)):
        with suppress(ValueError):  # the usual column, at a tenth of the cost
            values = np.array([float(text or "nan") for text in plain], np.float64)
            return values, values, np.where(np.isnan(values), Kind.MISSING, Kind.NUMBER)
    cells = np.array([read_cell(text, mark, missing) for text in texts], np.float64).reshape(-1, 3)
    return cells[:, 0], cells[:, 1], cells[:, 2].astype(np.intp)


def without_sentinels(lo: Floats, hi: Floats, missing: Sequence[str]) -> Floats:
    """The lower bounds, with NaN for a number such as -999 that the user has declared missing."""
    if not missing:
        return lo
    sentinels = read_cells(missing, ".")[0]
    return np.where(np.isin(lo, sentinels) | np.isin(hi, sentinels), np.nan, lo)


def tidy(text: str) -> str:
    """The text without differences that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\ufeff", "")
    return text.strip().strip("\0")


def tidied(texts: Sequence[str]) -> Sequence[str]:
    """With one test for all, since ids are many and seldom need it."""
    joined = "\n".join(texts)
    spaces = joined.startswith(" ") or joined.endswith(" ") or " \n" in joined or "\n " in joined
    is_plain = joined.isascii() and not spaces and "".join(texts).isprintable()
    return texts if is_plain else [*map(tidy, texts)]


def is_true(value: object) -> bool:
    """What a flag such as `deleted` says."""
    is_scalar = isinstance(value, str | int | float)
    return is_scalar and read_label(cell_text(value), ()).lower() in ("true", "t", "yes", "y", "1")


def unmarked(text: str) -> str:
    """Without the quote by which a spreadsheet marks a cell as text."""
    return tidy(text).removeprefix("'")


def read_label(text: str, missing: Collection[str]) -> str:
    """A class or a category; "" if it is missing. `1.0` is `1`, and `True` is `true`."""
    text = tidy(text)
    return "" if text in missing else label_text(text)


def cell_text(value: Any) -> str:
    """A typed value, from a frame or a workbook, as a file of text would hold it."""
    if isinstance(value, str):
        return value
    if type(value) is float and value % 1 > 0:  # nearly every cell of a long workbook
        return repr(value)
    if isinstance(value, np.ndarray) or (isinstance(value, np.generic) and value.dtype.kind != "M"):
        value = value.tolist()
    if value is None or isinstance(value, int | float):
        return class_text(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "left") and hasattr(value, "right"):  # pandas.Interval
        value = value.left, value.right
    if isinstance(value, list | tuple):
        parts = [*map(cell_text, value)]
        return "" if len(parts) == 2 and "" in parts else f"[{', '.join(parts)}]"
    return str(value)
