"""Keys and classes, and the codes that stand for them in arrays."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamred.model.arrays import Ints


class Names:
    """A name keeps its code until `retain` lets it go. Then the code is used again."""

    def __init__(self, texts: Iterable[str | None] = ()) -> None:
        self.texts = list(texts)  # by code; None where the code is free
        self._index()

    def _index(self) -> None:
        self._codes = {text: code for code, text in enumerate(self.texts) if text is not None}
        self._free = [code for code, text in enumerate(self.texts) if text is None][::-1]

    def __len__(self) -> int:
        return len(self._codes)

    def __contains__(self, text: str) -> bool:
        return text in self._codes

    def code(self, text: str) -> int:
        if text not in self._codes:
            if not self._free:
                self._free.append(len(self.texts))
                self.texts.append(None)
            self._codes[text] = code = self._free.pop()
            self.texts[code] = text
        return self._codes[text]

    def encode(self, texts: Sequence[str]) -> Ints:
        try:
            return np.fromiter(map(self._codes.__getitem__, texts), np.int32, len(texts))
        except KeyError:
            for text in dict.fromkeys(texts):
                self.code(text)
            return self.encode(texts)

    def decode(self, codes: Ints) -> list[str]:
        return [self.texts[code] or "" for code in codes.tolist()]

    def retain(self, *codes: Ints) -> None:
        """Forget every other name. A negative code stands for none."""
        used = set(np.unique(np.concatenate(codes)).tolist())
        self.texts = [text if code in used else None for code, text in enumerate(self.texts)]
        self._index()
