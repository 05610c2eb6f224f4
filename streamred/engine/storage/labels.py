"""Classes, and the codes that stand for them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Bools, Ints
from streamred.model.errors import DataError
from streamred.model.labels import class_text
from streamred.model.settings import MAX_CLASSES


class Classes:
    """A class keeps its code while any object has it. Then the code may be used again."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._codes = {name: code for code, name in enumerate(self.names) if name}

    def encode(self, classes: NDArray[Any], counts: Ints) -> Ints:
        """`counts` has the number of objects held for each code."""
        places: Ints | slice = slice(None)
        if classes.dtype.kind in "biuf" and len(classes) > 64:
            distinct = np.sort(classes)
            distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
            classes, places = distinct, np.searchsorted(distinct, classes)
        items = classes.tolist()
        if not items or type(items[0]) is not str:
            items = list(map(class_text, items))
        try:
            codes = np.fromiter(map(self._codes.__getitem__, items), np.int32, len(items))
        except (KeyError, TypeError):  # a new class, or another spelling of one
            texts = np.array(list(map(class_text, items)), object)
            if len(unlabelled := np.flatnonzero((texts == "")[places])):
                raise DataError(
                    f"Row {unlabelled[0]} has no class. Label it, or leave it out."
                ) from None
            in_use = dict.fromkeys(texts.tolist())
            self._learn([text for text in in_use if text not in self._codes], set(in_use), counts)
            codes = np.fromiter(map(self._codes.__getitem__, texts.tolist()), np.int32, len(items))
        return codes[places]

    def excess(self, classes: NDArray[Any], counts: Ints) -> Bools | None:
        """The rows whose class finds no room. New classes get it in order of first appearance."""
        room = MAX_CLASSES - np.count_nonzero(counts[: len(self.names)])
        if len(classes) <= room or len(distinct := dict.fromkeys(classes.tolist())) <= room // 2:
            return None
        # True equals 1, so each item may stand for two classes.
        texts = dict.fromkeys(
            map(class_text, distinct if _all_text(distinct) else classes.tolist())
        )
        codes = self._codes
        new = [text for text in texts if text and not (text in codes and counts[codes[text]])]
        if not (refused := set(new[room:])):
            return None
        return np.array([class_text(item) in refused for item in classes.tolist()], np.bool_)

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


def _all_text(items: Iterable[object]) -> bool:
    return all(isinstance(item, str) for item in items)
