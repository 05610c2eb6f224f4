"""JSON's strings, numbers and words.

Each message in a buffer is followed by a zero byte. That is valid nowhere in JSON, so every
loop here stops at it and needs no test for the end.
"""

import numpy as np

from streamred.formats.messages.scanner.layout import NOWHERE
from streamred.formats.messages.scanner.names import FNV_START, mix
from streamred.jit.decimals import decimal
from streamred.jit.kernels import inlined
from streamred.model.arrays import Bytes

QUOTE, _ESCAPE, COMMA, COLON, MINUS, _PLUS, POINT, ZERO = b'"\\,:-+.0'
OBJECT, OBJECT_END, ARRAY, ARRAY_END, _E, _U, _SPACE = b"{}[]eu "
_LOWER = 0x20  # the bit that makes a letter lower case

# NaN and Infinity are not JSON, but Python's json module writes them.
_WORDS = np.frombuffer(b"null\0true\0false\0NaN\0Infinity\0-Infinity\0", np.uint8)
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def byte_at(text: Bytes, at: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inlined
def word_at(text: Bytes, at: int) -> np.uint64:
    """Eight bytes, little-endian. The compiler makes one load of it."""
    word = np.uint64(0)
    for byte in range(8):
        word |= np.uint64(byte_at(text, at + byte)) << np.uint64(8 * byte)
    return word


@inlined
def skip_space(text: Bytes, at: int) -> int:
    while byte_at(text, at) <= _SPACE and byte_at(text, at) in (9, 10, 13, 32):
        at += 1
    return at


@inlined
def _skip_digits(text: Bytes, at: int) -> int:
    while ZERO <= byte_at(text, at) <= ZERO + 9:
        at += 1
    return at


@inlined
def hash_string(text: Bytes, at: int, code: np.uint64) -> tuple[int, np.uint64]:
    """The end of the string that opens here, and the hash `code` with its unescaped UTF-8 added."""
    at += 1
    while byte_at(text, at) != QUOTE:
        byte = byte_at(text, at)
        at += 1
        if byte < _SPACE:
            return NOWHERE, code
        if byte != _ESCAPE:
            code = mix(code, byte)
        elif _UNESCAPED[byte_at(text, at)]:
            code = mix(code, _UNESCAPED[byte_at(text, at)])
            at += 1
        elif byte_at(text, at) != _U:
            return NOWHERE, code
        else:
            unit = 0
            for digit in range(at + 1, at + 5):
                if _HEX[byte_at(text, digit)] < 0:
                    return NOWHERE, code
                unit = unit * 16 + _HEX[byte_at(text, digit)]
            at += 5
            if unit >= 0x800:
                code = mix(mix(code, 0xE0 | unit >> 12), 0x80 | unit >> 6 & 0x3F)
            elif unit >= 0x80:
                code = mix(code, 0xC0 | unit >> 6)
            code = mix(code, unit if unit < 0x80 else 0x80 | unit & 0x3F)
    return at + 1, code


@inlined
def holds_json(text: Bytes, at: int) -> bool:
    """Whether the value is a string that starts as an object does, or an array of them."""
    is_text = byte_at(text, at) == QUOTE
    return is_text and byte_at(text, at + 1 + (byte_at(text, at + 1) == ARRAY)) == OBJECT


@inlined
def _skip_word(text: Bytes, at: int) -> int:
    matched = 0
    for letter in range(len(_WORDS)):
        if not _WORDS[letter]:
            if matched > 0:
                return at + matched
            matched = 0
        elif matched >= 0:
            matched = matched + 1 if byte_at(text, at + matched) == _WORDS[letter] else -1
    return NOWHERE


@inlined
def skip_scalar(text: Bytes, at: int) -> int:
    """The end of the number, string or word that starts here."""
    first = at + (byte_at(text, at) == MINUS)
    end = _skip_digits(text, first)
    if end == first:
        is_text = byte_at(text, at) == QUOTE
        return hash_string(text, at, FNV_START)[0] if is_text else _skip_word(text, at)
    if byte_at(text, first) == ZERO and end > first + 1:
        return NOWHERE
    if byte_at(text, end) == POINT:
        first = end + 1
        end = _skip_digits(text, first)
    if end > first and byte_at(text, end) | _LOWER == _E:
        first = end + 1 + (byte_at(text, end + 1) in (_PLUS, MINUS))
        end = _skip_digits(text, first)
    return end if end > first else NOWHERE


@inlined
def read_scalar(text: Bytes, at: int) -> tuple[float, int]:
    """As `skip_scalar`, with the value of a short decimal, and NaN for any other."""
    value, end = decimal(text, at, POINT)
    first = at + (byte_at(text, at) == MINUS)
    is_padded = (byte_at(text, first) == ZERO) & (end > first + 1)
    is_padded &= byte_at(text, first + is_padded) != POINT
    if (
        (end == at)
        | is_padded
        | (byte_at(text, end) == POINT)
        | (byte_at(text, end) | _LOWER == _E)
    ):
        return np.nan, skip_scalar(text, at)
    return value, end
