"""Classes, and the codes that stand for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Bools, Ints
from streamred.model.errors import DataError
from streamred.model.labels import class_text
from streamred.model.settings.reduct import MAX_CLASSES


def _texts(items: list[Any]) -> list[str]:
    if set(map(type, items)) != {str}:  # True and 1 are one key, but two classes
        return list(map(class_text, items))
    spelt = {item: class_text(item) for item in set(items)}
    return list(map(spelt.__getitem__, items))


class Classes:
    """A class keeps its code while any object has it. Then the code may be used again."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(self.names) if name}

    def encode(self, classes: NDArray[Any], counts: Ints) -> Ints:
        """`counts` has the number of objects held for each code."""
        places: Ints | slice = slice(None)
        if classes.dtype.kind in "biuf" and len(classes) > 64:  # spell each number only once
            distinct = np.sort(classes)
            distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
            classes, places = distinct, np.searchsorted(distinct, classes)
        items = classes.tolist()
        if not items or type(items[0]) is not str:
            items = list(map(class_text, items))
        try:
            codes = np.fromiter(map(self._codes.__getitem__, items), np.int32, len(items))
        except (KeyError, TypeError):  # a new class, or another spelling of one
            texts = np.array(_texts(items), object)
            if len(unlabelled := np.flatnonzero((texts == "")[places])):
                raise DataError(
                    f"Row {unlabelled[0]} has no class. Label it, or leave it out."
                ) from None
            in_use = dict.fromkeys(texts.tolist())
            self._learn([text for text in in_use if text not in self._codes], set(in_use), counts)
            codes = np.fromiter(map(self._codes.__getitem__, texts.tolist()), np.int32, len(items))
        return codes[places]

    def excess(self, classes: NDArray[Any], counts: Ints) -> Bools | None:
        """The rows whose class is one too many. New classes count in order of first appearance."""
        places = MAX_CLASSES - np.count_nonzero(counts[: len(self.names)])
        # True and 1 are one item of a set but two classes, hence the factor.
        if len(classes) <= places or 2 * len(set(classes.tolist())) <= places:
            return None
        texts, codes = _texts(classes.tolist()), self._codes
        new = [t for t in dict.fromkeys(texts) if t and not (t in codes and counts[codes[t]])]
        refused = set(new[places:])
        return np.array([text in refused for text in texts], np.bool_) if refused else None

    def _learn(self, new: list[str], in_use: set[str], counts: Ints) -> None:
        free = list(range(len(self.names), min(len(self.names) + len(new), MAX_CLASSES)))
        if len(free) < len(new):
            unused = np.flatnonzero(counts[: len(self.names)] == 0).tolist()
            free += [code for code in unused if self.names[code] not in in_use]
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
