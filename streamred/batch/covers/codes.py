"""Nominal values as small codes, a row's codes side by side in whole 64-bit words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import kernel
from streamred.model.arrays import Ints

SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for multiplicative hashing
CELLS_IN_CACHE = 1 << 16

Unsigned = NDArray[np.unsignedinteger[Any]]


@dataclass(frozen=True)
class Codes:
    """The last column is no attribute: it holds zeros, and so tells nothing apart."""

    cells: Unsigned  # (rows, attributes and padding)
    sizes: list[int]  # for each column, a number above all its codes

    def recipes(self, attributes: Sequence[int]) -> Iterator[Unsigned]:
        """Ways to pack these attributes into exact 64-bit keys, as many to a key as fit.

        A recipe has rows of (word, mask, factor). Codes seldom fill their cells, so the masked
        words can be stacked, each cell holding several codes as the digits of one number.
        """
        bits = 8 * self.cells.itemsize
        words: dict[int, tuple[int, int]] = {}
        for attribute in attributes:
            word, shift = divmod(attribute * bits, 64)
            mask, radix = words.get(word, (0, 1))
            words[word] = mask | ((1 << bits) - 1) << shift, max(radix, self.sizes[attribute])
        recipe: list[tuple[int, int, int]] = []
        factor = 1
        for word, (mask, radix) in words.items():
            if factor * radix > 1 << bits:
                yield np.array(recipe, np.uint64)
                recipe, factor = [], 1
            recipe.append((word, mask, factor))
            factor *= radix
        yield np.array(recipe, np.uint64)

    def keys(self, recipe: Unsigned, rows: Unsigned) -> Unsigned:
        keys = np.zeros(len(rows), np.uint64)
        _pack(self.cells.view(np.uint64), recipe, rows, keys)
        return keys


def encode(values: NDArray[Any]) -> Codes:
    """Code a numeric table with no missing value."""
    rows, width = values.shape
    cells: Unsigned = np.zeros((rows, (width // 8 + 1) * 8), np.uint8)
    sizes = np.ones(cells.shape[1], np.int64)
    # Most nominal tables come as small whole numbers, which serve as their own codes.
    unfit = np.zeros(width, bool)
    step = CELLS_IN_CACHE // width + 1
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, rows, step):
            part = values[start : start + step]
            small = part.astype(np.uint8)
            cells[start : start + step, :width] = small
            if (changed := small != part).any():
                unfit |= changed.any(axis=0)
            if unfit.all():
                break
    sizes += _highest(cells)

    for column in np.flatnonzero(unfit):
        dense, sizes[column] = dense_codes(values[:, column])
        if sizes[column] > np.iinfo(cells.dtype).max + 1:
            cells = cells.astype(np.uint32)
        cells[:, column] = dense
    return Codes(cells, sizes.tolist())


def _highest(cells: Unsigned) -> Unsigned:
    """Each column's maximum. Folding 64 rows into one gives numpy runs that are worth its while."""
    whole, width = len(cells) // 64 * 64, cells.shape[1]
    folded = cells[:whole].reshape(-1, 64 * width).max(axis=0, initial=0).reshape(64, width)
    return np.asarray(np.vstack([folded, cells[whole:]]).max(axis=0))


def dense_codes(column: NDArray[Any]) -> tuple[Unsigned, int]:
    """Number the distinct numbers in order of first appearance, and count them."""
    # Adding zero turns −0.0 into 0.0, so that equal numbers have equal bits.
    wide = column + np.float64(0) if column.dtype.kind == "f" else column.astype(np.int64)
    return number_keys(wide.view(np.uint64), np.array([0, len(column)]))


def number_keys(keys: Unsigned, bounds: Ints) -> tuple[Unsigned, int]:
    """Number the distinct keys of each block, going on from the block before. Spoils `keys`."""
    numbers = np.empty(len(keys), np.uint32)
    slots = np.zeros(2 << int(np.diff(bounds).max(initial=0)).bit_length(), np.uint32)
    return numbers, _number(keys, bounds, slots, numbers)


@kernel
def _pack(words: Unsigned, recipe: Unsigned, rows: Unsigned, keys: Unsigned) -> None:
    # The first word's tight loop lets many cache misses overlap, and the others find the rows near.
    for start in range(0, len(rows), 256):
        some_rows, some_keys = rows[start : start + 256], keys[start : start + 256]
        for step in range(len(recipe)):
            word, mask, factor = recipe[step, 0], recipe[step, 1], recipe[step, 2]
            for place in range(len(some_rows)):
                some_keys[place] += (words[some_rows[place], word] & mask) * factor


@kernel
def _number(keys: Unsigned, bounds: Ints, slots: Unsigned, numbers: Unsigned) -> int:
    """`slots` is an open-addressed hash table of numbers plus one; keys[n] becomes number n's."""
    count, one, half = np.uint64(0), np.uint64(1), np.uint64(32)
    for block in range(len(bounds) - 1):
        earlier, last = count, one  # slots that earlier blocks filled count as empty
        while last + one < 2 * (bounds[block + 1] - bounds[block]):
            last += last + one
        for place in range(np.uint64(bounds[block]), np.uint64(bounds[block + 1])):
            key = keys[place]
            slot = (key ^ (key >> np.uint64(29))) * SCRAMBLE >> half & last
            while slots[slot] > earlier and keys[slots[slot] - one] != key:
                slot = (slot + one) & last
            if slots[slot] <= earlier:
                keys[count] = key
                count += one
                slots[slot] = count
            numbers[place] = slots[slot] - one
    return int(count)
