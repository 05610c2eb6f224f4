"""Reads a block of CSV that has no quotes, a few columns of text, and short decimals in the rest.

Most large tables of measurements are so. This takes a fraction of the time that polars does, and
spares the memory of loading it. Any other block is left to polars.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from streamred.formats.cells import Mark
from streamred.formats.columns import Chunk, Column, Use
from streamred.jit.decimals import decimal
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bytes, Floats, Ints

_LINE_END = ord("\n")
_SLOTS, _MOST_DISTINCT = 1024, 128  # so few that even cells with one hash are quickly told apart
_NUMBER = -1  # in place of a column's place among the texts


def read(
    block: bytes, lines: Ints, separator: str, mark: Mark, width: int, texts: Collection[int]
) -> Chunk | None:
    """`texts` are the columns that hold no numbers. The block is whole lines, and valid UTF-8."""
    slots = np.full(width, _NUMBER)
    slots[list(texts)] = range(len(texts))
    # An odd length keeps the columns from competing for the same cache sets.
    numbers = np.empty((width, len(lines) | 1))
    joined, sizes = np.empty((len(texts), len(block)), np.uint8), np.zeros(len(texts), np.uint64)
    characters = np.frombuffer(block, np.uint8)
    if not _read(characters, ord(separator), ord(mark), slots, numbers, joined, sizes):
        return None

    def column(place: int, use: Use) -> Column:
        if (slot := slots[place]) != _NUMBER:
            return _text_column(joined[slot, : sizes[slot]], len(lines), use)
        if use == mark:
            return Column(lo=(values := numbers[place, : len(lines)]), hi=values)
        again = read(block, lines, separator, mark, width, [*texts, place])
        assert again is not None
        return again.column(place, use)

    return Chunk(column, lines)


def _text_column(cells: Bytes, rows: int, use: Use) -> Column:
    """Each of the cells ends with a line feed."""
    codes, distinct = np.arange(rows), np.empty_like(cells)
    if use != "names" and (size := _encode(cells, np.full((_SLOTS, 2), -1), codes, distinct)):
        return Column(str(distinct[: size - 1].data, "utf-8").split("\n"), codes)
    texts = str(cells[:-1].data, "utf-8").split("\n")
    return Column(texts, codes) if use == "names" else Column.of_texts(texts)


@kernel
def _encode(cells: Bytes, table: Ints, codes: Ints, distinct: Bytes) -> int:
    """Copy each different cell once. Returns the bytes copied, or 0 if too many cells differ.

    `table` is a hash table of where each lies in `distinct`, and its code.
    """
    at = size = count = 0
    for row in range(len(codes)):
        start, slot = at, 0
        while cells[at] != _LINE_END:
            slot, at = (167 * slot + cells[at]) & (_SLOTS - 1), at + 1
        at += 1
        while table[slot, 0] >= 0:
            agreed = 0
            while (
                agreed < at - start and distinct[table[slot, 0] + agreed] == cells[start + agreed]
            ):
                agreed += 1
            if agreed == at - start:
                break
            slot = (slot + 1) & (_SLOTS - 1)
        if table[slot, 0] < 0:
            if count == _MOST_DISTINCT:
                return 0
            table[slot, 0], table[slot, 1], count = size, count, count + 1
            for place in range(start, at):
                distinct[size], size = cells[place], size + 1
        codes[row] = table[slot, 1]
    return size


@kernel
def _read(
    block: Bytes,
    separator: int,
    mark: int,
    slots: Ints,
    numbers: Floats,
    joined: Bytes,
    sizes: NDArray[np.uint64],
) -> bool:
    """Fill each column's `numbers`, or its line of `joined`. Every loop stops at a line's end."""
    one, at, row = np.uint64(1), np.uint64(0), 0
    while at < len(block):
        start = at
        for place in range(len(slots)):
            byte, slot = block[at], slots[place]
            if slot != _NUMBER:
                size = sizes[slot]
                while (byte != separator) & (byte != _LINE_END):
                    joined[slot, size] = byte
                    at, size = at + one, size + one
                    byte = block[at]
                joined[slot, size], sizes[slot] = _LINE_END, size + one
            else:
                value, end = decimal(block, np.int64(at), mark)  # type: ignore[arg-type]
                if np.isnan(value) and end != np.int64(at):
                    return False
                numbers[place, row], at = value, np.uint64(end)
                byte = block[at]
            if byte != (separator if place + 1 < len(slots) else _LINE_END):
                return False
            at += one
        if at - start == len(slots):  # a blank row
            return False
        row += 1
    return True
