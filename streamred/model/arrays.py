"""The kinds of array that the package passes around."""

from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Attributes = tuple[int, ...]  # column numbers, in rising order
Scalar = TypeVar("Scalar", bound=np.generic)

NO_ROWS: Ints = np.empty(0, np.int32)
NO_PAIRS: Ints = np.empty((0, 2), np.int32)


def aligned(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    """An empty array that starts on a cache line, so that no vector lies across two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
