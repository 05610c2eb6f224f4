"""The values that are left to a library, as spans of the text."""

import numpy as np

from streamred.formats.messages.scanner.layout import NOWHERE
from streamred.formats.messages.scanner.names import FNV_START, mix
from streamred.formats.messages.scanner.tokens import ARRAY, ARRAY_END, COMMA, QUOTE, byte_at
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bytes, Ints

_MOST_PROBES = 32  # texts made to collide then count as different, and cost no more than that


@kernel
def distinct(text: Bytes, spans: Ints) -> tuple[Ints, Ints]:
    """The spans that differ in their bytes, and for each of `spans` which of those it equals."""
    size = 2
    while size < 2 * len(spans):
        size *= 2
    table, count = np.full(size, NOWHERE, np.int32), 0
    firsts, codes = np.empty_like(spans), np.empty(len(spans), np.int64)
    for row in range(len(spans)):
        start, length, code = spans[row, 0], spans[row, 1] - spans[row, 0], FNV_START
        for at in range(start, start + length):
            code = mix(code, byte_at(text, at))
        place = np.int64(mix(code ^ code >> np.uint64(29), 0) >> np.uint64(24)) & size - 1
        for _ in range(_MOST_PROBES):
            known = table[place]
            if known == NOWHERE or _equal(text, firsts[known, 0], firsts[known, 1], start, length):
                break
            place, known = place + 1 & size - 1, NOWHERE
        if known == NOWHERE:
            known = table[place] = count
            firsts[count, 0], firsts[count, 1], count = start, start + length, count + 1
        codes[row] = known
    return firsts[:count], codes


@inlined
def _equal(text: Bytes, start: int, end: int, other: int, length: int) -> bool:
    same = 0
    while same < length == end - start and byte_at(text, start + same) == byte_at(
        text, other + same
    ):
        same += 1
    return same == length == end - start


@kernel
def gather(text: Bytes, spans: Ints) -> Bytes:
    """The spans as one JSON array, with "" for an empty span."""
    size = 2
    for row in range(len(spans)):
        size += spans[row, 1] - spans[row, 0] + 3
    joined = np.empty(size, np.uint8)
    joined[0], size = ARRAY, 1
    for row in range(len(spans)):
        if row:
            joined[size] = COMMA
            size += 1
        if spans[row, 0] == spans[row, 1]:
            joined[size] = joined[size + 1] = QUOTE
            size += 2
        for at in range(spans[row, 0], spans[row, 1]):
            joined[size] = byte_at(text, at)
            size += 1
    joined[size] = ARRAY_END
    return joined[: size + 1]
