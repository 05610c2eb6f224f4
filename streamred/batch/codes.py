"""Nominal values as small dense codes, a row's codes side by side in whole 64-bit words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.engine.arrays import Ints
from streamred.engine.compile import kernel

SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for multiplicative hashing
CELLS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class Codes:
    """The last column is no attribute: it holds zeros, and so tells nothing apart."""

    cells: NDArray[np.unsignedinteger[Any]]  # (rows, attributes and padding)
    sizes: Ints  # for each column, a number above all its codes

    def mask(self, attributes: list[int]) -> NDArray[np.uint64]:
        """The bits that these attributes take in a row's words."""
        mask = np.zeros(self.cells.shape[1], self.cells.dtype)
        mask[attributes] = np.iinfo(mask.dtype).max
        return mask.view(np.uint64)


def encode(values: NDArray[Any]) -> Codes:
    """Code a numeric table that has no gaps."""
    rows, width = values.shape
    cells = np.zeros((rows, (width // 8 + 1) * 8), np.uint8)
    sizes = np.ones(cells.shape[1], np.int64)
    # Most nominal tables come as small whole numbers, which serve as their own codes.
    unfit = np.zeros(width, bool)
    step = CELLS_IN_CACHE // width + 1
    for start in range(0, rows, step):
        part = values[start : start + step]
        with np.errstate(invalid="ignore"):
            small = part.astype(np.uint8)
        cells[start : start + step, :width] = small
        if (changed := small != part).any():
            unfit |= changed.any(axis=0)
        if unfit.all():
            break
    sizes += _bits_in_use(cells)

    for column in np.flatnonzero(unfit):
        dense, sizes[column] = dense_codes(values[:, column])
        if sizes[column] > np.iinfo(cells.dtype).max + 1:
            cells = cells.astype(np.uint32)
        cells[:, column] = dense
    return Codes(cells, sizes)


def _bits_in_use(cells: NDArray[np.uint8]) -> NDArray[np.uint8]:
    words = cells.view(np.uint64)
    return np.array([np.bitwise_or.reduce(word) for word in words.T], np.uint64).view(np.uint8)


def dense_codes(column: NDArray[Any]) -> tuple[Ints, int]:
    """Number the distinct numbers in order of first appearance, and count them."""
    # Adding zero turns −0.0 into 0.0, so that equal numbers have equal bits.
    wide = column + np.float64(0) if column.dtype.kind == "f" else column.astype(np.int64)
    codes = np.empty(len(column), np.int32)
    slots = np.zeros(2 << len(column).bit_length(), np.int32)
    return codes, _number(wide.view(np.uint64), slots, codes)


@kernel
def _number(keys: NDArray[np.uint64], slots: Ints, codes: Ints) -> int:
    """`slots` is an open-addressed hash table of first rows, counted from 1."""
    count, last = 0, len(slots) - 1
    for row in range(len(keys)):
        key = keys[row]
        slot = np.int64(((key ^ (key >> np.uint64(32))) * SCRAMBLE) >> np.uint64(32)) & last
        while slots[slot] and keys[slots[slot] - 1] != key:
            slot = (slot + 1) & last
        if slots[slot]:
            codes[row] = codes[slots[slot] - 1]
        else:
            slots[slot], codes[row] = row + 1, count
            count += 1
    return count
