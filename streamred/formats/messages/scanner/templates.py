"""A short cut through an object that differs from an earlier one only in its values.

A producer writes the same names in the same order each time. So an object that has been walked
becomes a *template*: stretches of its text, with a *hole* after each for a scalar or a pair of
them. Whatever has the same stretches, and such values between them, is valid JSON of the same
shape, with its fields in the same holes. Any other object is walked.
"""

import numpy as np

from streamred.formats.messages.scanner.layout import (
    HIGH,
    LEVEL,
    LOW,
    NOWHERE,
    SLOT,
    VALUE_END,
    VALUE_START,
)
from streamred.formats.messages.scanner.tokens import (
    ARRAY,
    ARRAY_END,
    COMMA,
    OBJECT,
    QUOTE,
    byte_at,
    holds_json,
    read_scalar,
    skip_scalar,
    skip_space,
    word_at,
)
from streamred.jit.kernels import inlined
from streamred.model.arrays import Bytes, Floats, Ints

MOST_HOLES = 2000
# A template has a row for each hole, with the stretch before it, and one for the last stretch.
_SOURCE, _SIZE, _SLOT, _LEVEL, HOLE_COLUMNS = range(5)
_WORD = 8
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(_WORD + 1)], np.uint64)


@inlined
def _repeats(text: Bytes, at: int, source: int, size: int) -> bool:
    """Whether so many bytes are those at the earlier place. Never near the end of the text."""
    if at + size + _WORD > len(text):
        return False
    while size > _WORD:
        if word_at(text, at) != word_at(text, source):
            return False
        at, source, size = at + _WORD, source + _WORD, size - _WORD
    return not (word_at(text, at) ^ word_at(text, source)) & _MASKS[np.uint64(size)]


@inlined
def _hole(text: Bytes, at: int) -> tuple[float, float, int]:
    """The bounds of the value, as in `numbers`, and its end. NOWHERE if it fits no hole."""
    if byte_at(text, at) != ARRAY:
        if holds_json(text, at):
            return np.nan, np.nan, NOWHERE  # which makes another shape
        value, at = read_scalar(text, at)
        return value, value, at
    low, at = read_scalar(text, at + 1)
    if at == NOWHERE or byte_at(text, at) != COMMA:
        return np.nan, np.nan, NOWHERE
    high, at = read_scalar(text, skip_space(text, at + 1))
    if at == NOWHERE or byte_at(text, at) != ARRAY_END:
        return np.nan, np.nan, NOWHERE
    return np.nan if np.isnan(high) else low, high, at + 1


@inlined
def learn(
    text: Bytes, at: int, end: int, fields: Ints, found: int, last: int, template: Ints
) -> int:
    """Make a template of a valid item, whose `fields` run from `found` to `last`.

    Returns the number of its holes, or 0 if it can be none.
    """
    if byte_at(text, at) != OBJECT:
        return 0
    holes, source = 0, at
    while at < end:
        if byte_at(text, at) != QUOTE:
            at += 1
            continue
        at = skip_space(text, skip_space(text, skip_scalar(text, at)) + 1)  # a name and its colon
        if byte_at(text, at) == OBJECT:
            continue
        template[holes, _SOURCE], template[holes, _SIZE] = source, at - source
        template[holes, _SLOT] = NOWHERE
        if found < last and fields[found, VALUE_START] == at:
            template[holes, _SLOT], template[holes, _LEVEL] = (
                fields[found, SLOT],
                fields[found, LEVEL],
            )
            found += 1
        source = at = _hole(text, at)[2]
        if at == NOWHERE or holes == MOST_HOLES:
            return 0
        holes += 1
    template[holes, _SOURCE], template[holes, _SIZE] = source, end - source
    return holes if found == last else 0  # or else a whole object is wanted


@inlined
def follow(
    text: Bytes, at: int, template: Ints, holes: int, fields: Ints, numbers: Floats, found: int
) -> tuple[int, int]:
    """The end of the object that starts here, or NOWHERE; and the new count of `fields`."""
    if not holes:
        return NOWHERE, found
    for hole in range(holes):
        if not _repeats(text, at, template[hole, _SOURCE], template[hole, _SIZE]):
            return NOWHERE, found
        start = at + template[hole, _SIZE]
        low, high, at = _hole(text, start)
        if at == NOWHERE:
            return NOWHERE, found
        if template[hole, _SLOT] != NOWHERE:
            row, found = np.uint64(found), found + 1
            fields[row, SLOT], fields[row, LEVEL] = template[hole, _SLOT], template[hole, _LEVEL]
            fields[row, VALUE_START], fields[row, VALUE_END] = start, at
            numbers[row, LOW], numbers[row, HIGH] = low, high
    is_closed = _repeats(text, at, template[holes, _SOURCE], template[holes, _SIZE])
    return at + template[holes, _SIZE] if is_closed else NOWHERE, found
