"""The text of a class, an id or a category."""

import math
import re
from hashlib import blake2b

import numpy as np

_WHOLE = re.compile(r"(-?\d+)\.0+")
# As Python and spreadsheets write what is `true` or `false` in JSON, a frame or a workbook.
_TRUTH_VALUES = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def class_text(value: object) -> str:
    """The one spelling of a class, so that 1, 1.0 and "1" agree. Empty if there is no class."""
    if isinstance(value, str):
        return whole[1] if (whole := _WHOLE.fullmatch(value)) else str(value)
    if type(value) is int:
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | float) and value % 1 == 0:
        return str(int(value))
    if value is None or ((value == value) is not True and not isinstance(value, np.generic)):
        return ""  # None, NaN, or a frame library's own missing value
    if isinstance(value, np.generic):
        return class_text(value.item())
    return class_text(str(value))


def label_text(value: object) -> str:
    """As `class_text`, for input that is read: "True" is the text of `true` as well."""
    return _TRUTH_VALUES.get(text := class_text(value), text)


def id_text(value: object) -> str:
    """As `class_text`, but text stays as it is: "7.0" and "7" are two ids."""
    return value if isinstance(value, str) else class_text(value)


def category_code(text: str) -> float:
    """52 bits of the text's hash, which a float holds exactly. So no table of codes is stored."""
    if not text:
        return math.nan
    return float(int.from_bytes(blake2b(text.encode(), digest_size=7).digest()) >> 4)
