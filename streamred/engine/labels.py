"""Classes, and the codes that stand for them."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.arrays import Ints
from streamred.engine.settings import MAX_CLASSES
from streamred.errors import DataError

_WHOLE = re.compile(r"(-?\d+)\.0+")


def class_text(value: object) -> str:
    """The one spelling of a class, so that 1, 1.0 and "1" agree. Empty if there is no class."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Real) and value % 1 == 0:
        return str(int(value))  # type: ignore[call-overload]
    if value is None or (value == value) is not True and not isinstance(value, np.generic):
        return ""  # None, NaN, or a frame library's own missing value
    if isinstance(value, np.generic):
        return class_text(value.item())
    text = str(value)
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


class Classes:
    """A class keeps its code while any object has it. Then the code may be used again."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(self.names) if name}

    def encode(self, classes: NDArray[Any], counts: Ints) -> list[int]:
        """`counts` has the number of objects held for each code."""
        items = classes.tolist()
        if classes.dtype == object and set(map(type, items)) != {str}:
            items = [class_text(item) for item in items]  # as keys, True and 1 would be one
        texts = {item: class_text(item) for item in dict.fromkeys(items)}
        if new := [text for text in dict.fromkeys(texts.values()) if text not in self._codes]:
            if "" in new:
                row = next(row for row, item in enumerate(items) if not class_text(item))
                raise DataError(f"Row {row} has no class. Label it, or leave it out.")
            self._learn(new, set(texts.values()), counts)
        codes = {item: self._codes[text] for item, text in texts.items()}
        return list(map(codes.__getitem__, items))

    def _learn(self, new: list[str], in_use: set[str], counts: Ints) -> None:
        free = list(range(len(self.names), min(len(self.names) + len(new), MAX_CLASSES)))
        if len(free) < len(new):
            free += [c for c, name in enumerate(self.names) if not counts[c] and name not in in_use]
        if len(free) < len(new):
            raise DataError(
                f"There are more than {MAX_CLASSES:,} classes, such as {new[-1][:80]!r}. "
                "Check that the decision is the class, not an id or a measurement."
            )
        for text, code in zip(new, free, strict=False):
            if code == len(self.names):
                self.names.append("")
            self._codes.pop(self.names[code], None)
            self.names[code], self._codes[text] = text, code
