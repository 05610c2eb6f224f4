"""The texts of a table's categories, of which the engine holds only hashes."""

from collections.abc import Mapping
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.reducer import Reducer
from streamred.engine.state import State
from streamred.model.labels import category_code
from streamred.model.schema import Schema
from streamred.service.tables.aggregation import Aggregation
from streamred.service.tables.interfaces import Input

_SPARE_TEXTS = 1024  # so that a table with few categories never looks for unused ones
_ENTRY_BYTES = 100  # of a dictionary's slot and its key


class CategoryTexts:
    def __init__(self, reducer: Reducer, aggregation: Aggregation, schema: Schema) -> None:
        self._reducer, self._aggregation, self._names = reducer, aggregation, schema.categories
        self._keep({})

    @property
    def texts(self) -> Mapping[float, str]:
        """By code. It lacks those that the table has not met since it ran under release 0.1.0."""
        return self._texts

    def process(self, group: Input) -> Input:
        if len(self._texts) > self._most:
            self._forget_unused()
        texts = {**group.texts, **self._aggregation.key_texts(group.objects)}
        new = {code: text for code, text in texts.items() if code not in self._texts}
        self._texts |= new
        self.nbytes += _size(new)
        return group

    def reconfigure(self, schema: Schema) -> None:
        self._names = schema.categories
        self._forget_unused()

    def state(self) -> State | None:
        """Without the texts of deleted objects."""
        if not self._texts:
            return None
        reducer = self._reducer
        if reducer.seen > len(reducer) or reducer.unknown_deletions:  # looking reads every object
            self._forget_unused()
        return State({"texts": list(self._texts.values())}, dict)

    def restore(self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        self._keep({category_code(text): text for text in meta["texts"]})

    def _forget_unused(self) -> None:
        codes = np.fromiter(self._texts, np.float64, len(self._texts))
        used = np.isin(codes, self._aggregation.category_codes())
        for name in self._names:
            used |= np.isin(codes, self._reducer.values_of(name))
        self._keep({code: self._texts[code] for code in codes[used].tolist()})

    def _keep(self, texts: dict[float, str]) -> None:
        self._texts, self.nbytes = texts, _size(texts)
        # Looking costs as much as the table is large, so it waits for as many new texts as well.
        self._most = 2 * len(texts) + len(self._reducer) // 8 + _SPARE_TEXTS


def _size(texts: Mapping[float, str]) -> int:
    return sum(map(getsizeof, texts.values())) + _ENTRY_BYTES * len(texts)
