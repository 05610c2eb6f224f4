"""Large arrays on memory pages of their own.

numpy takes arrays of up to 32 MB from the C heap, which seldom shrinks. A table that replaces its
arrays at each compaction would leave written pages all over it. A mapping's pages cost nothing
until they are written, and go back to the system with the array.
"""

import mmap
from contextlib import suppress
from math import prod
from sys import platform
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Scalar, aligned

LEAST_MAPPED_BYTES = 128 << 10  # glibc's own threshold, before it starts to raise it
HUGE_PAGE_BYTES = 2 << 20  # such pages are faster, but each is taken whole at its first touch
LEAST_HUGE_BYTES = 2 * HUGE_PAGE_BYTES  # as in numpy

# Linux refuses a mapping that is larger than all its memory, unless it need not set any aside.
# Python names that flag from 3.13 on. Its number differs only on a few old architectures.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_PRIVATE: dict[str, Any] = (
    {"flags": mmap.MAP_PRIVATE | _NO_RESERVE}
    if platform == "linux"
    else {"access": mmap.ACCESS_COPY}
)


def reserve(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    """An empty array that starts on a cache line."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size < LEAST_MAPPED_BYTES:
        return aligned(shape, dtype)
    pages = mmap.mmap(-1, size, **_PRIVATE)
    if size >= LEAST_HUGE_BYTES:
        _advise(pages, "MADV_HUGEPAGE", size)
    return np.ndarray(shape, dtype, pages)


def release(array: NDArray[Scalar], rows: int) -> None:
    """Give back the first rows of an array from `reserve`. Nobody may read them again."""
    if isinstance(array.base, mmap.mmap):
        _advise(array.base, "MADV_DONTNEED", array[:rows].nbytes // mmap.PAGESIZE * mmap.PAGESIZE)


def _advise(pages: mmap.mmap, advice: str, size: int) -> None:
    with suppress(AttributeError, OSError):  # not every system knows it
        pages.madvise(getattr(mmap, advice), 0, size)
