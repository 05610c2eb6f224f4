"""Where a window is: its key, and its index among the windows since 1970."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamred.model.arrays import Floats, Ints

# numpy sorts and searches complex numbers by their real part first. So a key's code and an index
# make one value, which is exact where no integer has the bits for both.
Places = NDArray[np.complex128]

_FOREVER = 4e12  # seconds; later than any time that is read, and its microseconds fit 64 bits


def places(keys: ArrayLike, indexes: ArrayLike) -> Places:
    return np.asarray(np.asarray(keys) + 1j * np.asarray(indexes), np.complex128)


def microseconds(seconds: ArrayLike) -> Ints:
    """Whole numbers, so that a time on an edge is never rounded into the window before it."""
    counts: Floats = np.rint(np.minimum(seconds, _FOREVER) * 1e6)
    return counts.astype(np.int64)


class Grid:
    def __init__(self, every: float) -> None:
        self.length = int(microseconds(every))

    def indexes(self, times: Floats) -> Ints:
        return microseconds(times) // self.length

    def starts(self, indexes: Ints) -> Floats:
        return indexes * self.length / 1e6

    def touched(self, start: Any, end: Any) -> tuple[Any, Any]:
        """The first window that a span in microseconds reaches into, and the first after it."""
        return start // self.length, -(-end // self.length)

    def covered(self, start: int, end: int) -> tuple[int, int]:
        """Likewise, of the windows that lie wholly inside it."""
        return -(-start // self.length), end // self.length

    def texts(self, indexes: Ints) -> list[str]:
        """Each window's start in ISO 8601."""
        distinct, inverse = np.unique(indexes, return_inverse=True)
        starts = (distinct * self.length).astype("datetime64[us]")
        texts = np.datetime_as_string(starts, "ms" if self.length % 10**6 else "s", "UTC")
        return list(texts.astype(object)[inverse])
