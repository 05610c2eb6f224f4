"""Finds the wanted fields in JSON, without the GIL and without a Python object for each number.

A JSON library builds some seventy objects for a message of 24 intervals, which costs as much as
fetching it from Kafka, and one NaN in an array loses the whole array. So `scan` checks the
grammar and notes where the fields are, and `read_bounds` converts the numbers that have one exact
and cheap conversion. Every other value is handed on by `gather`, for a library to decode.

A nested field is found by the hash of its dotted path, which continues its parent's.

Each message in a buffer is followed by a zero byte. That is valid nowhere in JSON, so every
loop here stops at it and needs no test for the end.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Bytes, Floats, Ints

Hashes = NDArray[np.uint64]

# The columns of `objects`. Two objects with one SHAPE have the same names, nested in the same way.
RECORD, POSITION, START, END, DEPTH, FIRST_FIELD, LAST_FIELD, SHAPE = range(8)
SLOT, VALUE_START, VALUE_END, LEVEL = range(4)  # the columns of `fields`
MALFORMED, TOO_MANY = 1, 2  # a message's verdict; 0 is good
NOWHERE = -1

_QUOTE, _ESCAPE, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _E, _N, _U, _SPACE = b"{}[]enu "
_CLOSES = _OBJECT_END - _OBJECT  # from either opening bracket to its closing one
_LOWER = 0x20  # the bit that makes a letter lower case

# NaN and Infinity are not JSON, but Python's json module writes them.
_WORDS = np.frombuffer(b"null\0true\0false\0NaN\0Infinity\0-Infinity\0", np.uint8)
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_POWERS = np.array([float(10**power) for power in range(23)])  # all exact in float64
_MOST_PROBES = 32  # texts made to collide then count as different, and cost no more than that
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def path_hash(path: str) -> int:
    code = int(_FNV_START)
    for byte in path.encode(errors="surrogatepass"):
        code = (code ^ byte) * int(_FNV_PRIME) % 2**64
    return code


def field_table(names: Sequence[str]) -> tuple[Hashes, Ints]:
    """An open-addressed table from the hash of a name to its index."""
    size = 1 << (4 * len(names)).bit_length()
    hashes, slots = np.zeros(size, np.uint64), np.full(size, NOWHERE, np.int32)
    for slot, name in enumerate(names):
        # An escaped character beyond 16 bits reaches the hash as two surrogates.
        units = np.frombuffer(name.encode("utf-16-le"), "<u2")
        for spelling in {name, "".join(map(chr, units))}:
            code = path_hash(spelling)
            place = (code >> 32) % size
            while slots[place] != NOWHERE:
                place = (place + 1) % size
            hashes[place], slots[place] = code, slot
    return hashes, slots


@inlined
def _at(text: Bytes, at: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inlined
def _skip_space(text: Bytes, at: int) -> int:
    while _at(text, at) <= _SPACE and _at(text, at) in (9, 10, 13, 32):
        at += 1
    return at


@inlined
def _skip_digits(text: Bytes, at: int) -> int:
    while _ZERO <= _at(text, at) <= _ZERO + 9:
        at += 1
    return at


@inlined
def mix(code: np.uint64, byte: int) -> np.uint64:
    return (code ^ np.uint64(byte)) * _FNV_PRIME


@inlined
def slot_of(code: np.uint64, hashes: Hashes, slots: Ints) -> int:
    place = np.int64(code >> np.uint64(32)) & len(slots) - 1
    while slots[place] != NOWHERE and hashes[place] != code:
        place = place + 1 & len(slots) - 1
    return np.int64(slots[place])  # type: ignore[return-value]


@inlined
def _string(text: Bytes, at: int, code: np.uint64) -> tuple[int, np.uint64]:
    """The end of the string that opens here, and the hash `code` with its unescaped UTF-8 added."""
    at += 1
    while _at(text, at) != _QUOTE:
        byte = _at(text, at)
        at += 1
        if byte < _SPACE:
            return NOWHERE, code
        if byte != _ESCAPE:
            code = mix(code, byte)
        elif _UNESCAPED[_at(text, at)]:
            code = mix(code, _UNESCAPED[_at(text, at)])
            at += 1
        elif _at(text, at) != _U:
            return NOWHERE, code
        else:
            unit = 0
            for digit in range(at + 1, at + 5):
                if _HEX[_at(text, digit)] < 0:
                    return NOWHERE, code
                unit = unit * 16 + _HEX[_at(text, digit)]
            at += 5
            if unit >= 0x800:
                code = mix(mix(code, 0xE0 | unit >> 12), 0x80 | unit >> 6 & 0x3F)
            elif unit >= 0x80:
                code = mix(code, 0xC0 | unit >> 6)
            code = mix(code, unit if unit < 0x80 else 0x80 | unit & 0x3F)
    return at + 1, code


@inlined
def _skip_word(text: Bytes, at: int) -> int:
    matched = 0
    for letter in range(len(_WORDS)):
        if not _WORDS[letter]:
            if matched > 0:
                return at + matched
            matched = 0
        elif matched >= 0:
            matched = matched + 1 if _at(text, at + matched) == _WORDS[letter] else -1
    return NOWHERE


@inlined
def _skip_scalar(text: Bytes, at: int) -> int:
    """The end of the number, string or word that starts here."""
    first = at + (_at(text, at) == _MINUS)
    end = _skip_digits(text, first)
    if end == first:
        is_text = _at(text, at) == _QUOTE
        return _string(text, at, _FNV_START)[0] if is_text else _skip_word(text, at)
    if _at(text, first) == _ZERO and end > first + 1:
        return NOWHERE
    if _at(text, end) == _POINT:
        first = end + 1
        end = _skip_digits(text, first)
    if end > first and _at(text, end) | _LOWER == _E:
        first = end + 1 + (_at(text, end + 1) in (_PLUS, _MINUS))
        end = _skip_digits(text, first)
    return end if end > first else NOWHERE


@inlined
def _walk(
    text: Bytes,
    at: int,
    stack: Bytes,
    levels: Ints,
    hashes: Hashes,
    slots: Ints,
    fields: Ints,
    found: int,
) -> tuple[int, int, np.uint64, int]:
    """Check one value. Return its end, its depth, its shape, and the new count of `fields`.

    Each wanted field adds a row to `fields`. `levels` holds, for each open object that a path can
    reach, the hash of the path being read and its row.
    """
    depth = deepest = reached = 0  # the outermost `reached` open brackets are objects in `levels`
    inside, shape = 0, _FNV_START  # the innermost open bracket
    while True:
        if inside == _OBJECT:
            if _at(text, at) != _QUOTE:
                return NOWHERE, 0, shape, found
            is_nested = 1 < depth == reached
            code = mix(np.uint64(levels[depth - 1, 0]), _POINT) if is_nested else _FNV_START
            at, code = _string(text, at, code)
            if at == NOWHERE:
                return NOWHERE, 0, shape, found
            at = _skip_space(text, at)
            if _at(text, at) != _COLON:
                return NOWHERE, 0, shape, found
            at = _skip_space(text, at + 1)
            is_text = _at(text, at) == _QUOTE
            holds_json = is_text and _at(text, at + 1 + (_at(text, at + 1) == _ARRAY)) == _OBJECT
            shape = mix(shape ^ code, 2 * depth + holds_json)
            if depth == reached:
                levels[depth, 0], slot = np.int64(code), slot_of(code, hashes, slots)
                if slot != NOWHERE:
                    fields[found, SLOT], fields[found, VALUE_START] = slot, at
                    fields[found, LEVEL], levels[depth, 1] = depth, found
                    found += 1

        if _at(text, at) in (_OBJECT, _ARRAY):
            stack[depth] = inside
            inside, depth = _at(text, at), depth + 1
            deepest = max(deepest, depth)
            if inside == _OBJECT and reached + 1 == depth < len(levels):
                reached, levels[depth, 1] = depth, NOWHERE
            at = _skip_space(text, at + 1)
            if _at(text, at) != inside + _CLOSES:
                continue
        else:
            at = _skip_scalar(text, at)
            if at == NOWHERE:
                return NOWHERE, 0, shape, found

        while depth:
            if depth == reached and levels[depth, 1] != NOWHERE:
                fields[levels[depth, 1], VALUE_END], levels[depth, 1] = at, NOWHERE
            at = _skip_space(text, at)
            if _at(text, at) != inside + _CLOSES:
                break
            at, depth = at + 1, depth - 1
            inside, reached = stack[depth], min(reached, depth)
        if not depth:
            return at, deepest, shape, found
        if _at(text, at) != _COMMA:
            return NOWHERE, 0, shape, found
        at = _skip_space(text, at + 1)


@kernel
def scan(
    text: Bytes,
    ends: Ints,
    hashes: Hashes,
    slots: Ints,
    reach: int,
    most_objects: int,
    objects: Ints,
    fields: Ints,
    stack: Bytes,
    verdicts: Ints,
) -> int:
    """Fill in `verdicts`, and `objects` and `fields` for the good messages. Count the objects.

    Fields are looked for down to `reach` levels.
    """
    count = found = start = 0
    levels = np.empty((reach + 1, 2), np.int64)
    for record in range(len(ends)):
        at, before, found_before = _skip_space(text, start), count, found
        start = ends[record] + 1
        is_array = _at(text, at) == _ARRAY
        if is_array:
            at = _skip_space(text, at + 1)
        more = not (is_array and _at(text, at) == _ARRAY_END)
        while more and count - before <= most_objects:
            objects[count, RECORD] = record
            objects[count, POSITION] = count - before if is_array else NOWHERE
            objects[count, START], objects[count, FIRST_FIELD] = at, found
            at, depth, shape, found = _walk(text, at, stack, levels, hashes, slots, fields, found)
            objects[count, DEPTH], objects[count, SHAPE] = depth, np.int64(shape)
            objects[count, END], objects[count, LAST_FIELD] = at, found
            if at == NOWHERE:
                break
            count, at = count + 1, _skip_space(text, at)
            more = is_array and _at(text, at) == _COMMA
            if more:
                at = _skip_space(text, at + 1)
        if is_array and at != NOWHERE:
            at = _skip_space(text, at + 1) if _at(text, at) == _ARRAY_END else NOWHERE
        too_many = count - before > most_objects
        verdicts[record] = TOO_MANY if too_many else 0 if at == ends[record] else MALFORMED
        if verdicts[record]:
            count, found = before, found_before
    return count


@inlined
def _number(text: Bytes, at: int) -> tuple[float, int]:
    """A plain decimal, even in quotes, and its end; NOWHERE for any other value.

    Digits below 2**53 and a power of ten up to 22 are exact, so one division rounds rightly.
    """
    in_quotes = _at(text, at) == _QUOTE
    negative = _at(text, at + in_quotes) == _MINUS
    at = first = at + in_quotes + negative
    digits, point = 0, NOWHERE
    while digits < 1 << 53:
        byte = _at(text, at)
        if _ZERO <= byte <= _ZERO + 9:
            digits = digits * 10 + (byte - _ZERO)
        elif byte == _POINT and point == NOWHERE and at > first:
            point = at
        else:
            places = 0 if point == NOWHERE else at - point - 1
            ended = byte == _QUOTE if in_quotes else byte | _LOWER != _E
            if at == first or not ended or places >= len(_POWERS):
                break
            value = digits / _POWERS[places]
            return -value if negative else value, at + in_quotes
        at += 1
    return np.nan, NOWHERE


@kernel
def read_bounds(
    text: Bytes,
    objects: Ints,
    fields: Ints,
    numbers: Floats,
    plan: Ints,
    has_commas: Bools,
    spans: Ints,
    bounds: Floats,
    pending: Ints,
) -> int:
    """Fill `bounds` (2, objects, attributes), and the `spans` (slots, objects, 2) of texts.

    A row of `plan` holds an attribute's slots: its own, then pairs of a lower and an upper bound.
    Slots from `len(spans)` on are for numbers only. `numbers` is as in `Piece`. A value that is
    left for a library adds its side, object, attribute and span to `pending`; their count is
    returned.
    """
    # For each slot: its object + 1, its span, its rank, and its row of `fields`.
    slots = len(spans)
    for slot in plan.flat:  # with `max`, loading this kernel would import SciPy
        slots = max(slots, int(slot) + 1)
    seen = np.zeros((slots + 1, 5), np.int64)
    waiting = 0
    for row in range(len(objects)):
        for found in range(objects[row, FIRST_FIELD], objects[row, LAST_FIELD]):
            slot, start, end = fields[found, SLOT], fields[found, 1], fields[found, 2]
            # A field whose own name has the dots wins over a nested one.
            rank = (row + 1 << 8) - fields[found, LEVEL]
            if slot >= len(seen) - 1 or rank < seen[slot, 3]:
                continue
            seen[slot, 3], seen[slot, 4] = rank, found
            if _at(text, start) == _N:
                start = end = 0
            seen[slot, 0], seen[slot, 1], seen[slot, 2] = row + 1 if end else 0, start, end
            if slot < len(spans):
                spans[slot, row, 0], spans[slot, row, 1] = start, end
        for column in range(len(plan)):
            low = high = plan[column, 0]
            for pair in range(plan.shape[1] - 2, 0, -2):
                if seen[plan[column, pair], 0] > row or seen[plan[column, pair + 1], 0] > row:
                    low, high = plan[column, pair], plan[column, pair + 1]
            at = seen[low, 1] if seen[low, 0] > row else NOWHERE
            in_array = low == high and at != NOWHERE and _at(text, at) == _ARRAY
            if low == high and at != NOWHERE and _MINUS <= _at(text, at) <= _ZERO + 9:
                value, end = numbers[seen[low, 4]] if len(numbers) else np.nan, at
                if np.isnan(value):
                    value, end = _number(text, at)
                if end != NOWHERE:  # the usual case: one plain number
                    bounds[0, row, column] = bounds[1, row, column] = value
                    continue
            before = waiting
            for side in range(2):
                slot = high if side else low
                bounds[side, row, column] = np.nan
                if seen[slot, 0] <= row:
                    continue
                if len(numbers) and not np.isnan(numbers[seen[slot, 4]]):
                    bounds[side, row, column] = numbers[seen[slot, 4]]
                    continue
                start = _skip_space(text, at + 1) if in_array else seen[slot, 1]
                bounds[side, row, column], end = _number(text, start)
                if has_commas[column] and _at(text, start) == _QUOTE:  # "1.500" groups thousands
                    end = NOWHERE
                left = end == NOWHERE and _at(text, start) != _N
                if end == NOWHERE:
                    end = _skip_scalar(text, start) if in_array else seen[slot, 2]
                if in_array:
                    at = NOWHERE if end == NOWHERE else _skip_space(text, end)
                    if at == NOWHERE or _at(text, at) != (_ARRAY_END if side else _COMMA):
                        # Not two scalars. The whole array goes on, to be named in the rejection.
                        waiting, left, in_array = before, True, False
                        start, end = seen[slot, 1], seen[slot, 2]
                if left:
                    pending[waiting, 0], pending[waiting, 1] = side, row
                    pending[waiting, 2], pending[waiting, 3] = column, start
                    pending[waiting, 4] = end
                    waiting += 1
    return waiting


@kernel
def distinct(text: Bytes, spans: Ints) -> tuple[Ints, Ints]:
    """The spans that differ in their bytes, and for each of `spans` which of those it equals."""
    size = 2
    while size < 2 * len(spans):
        size *= 2
    table, count = np.full(size, NOWHERE, np.int32), 0
    firsts, codes = np.empty_like(spans), np.empty(len(spans), np.int64)
    for row in range(len(spans)):
        start, length, code = spans[row, 0], spans[row, 1] - spans[row, 0], _FNV_START
        for at in range(start, start + length):
            code = mix(code, _at(text, at))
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
    while same < length == end - start and _at(text, start + same) == _at(text, other + same):
        same += 1
    return same == length == end - start


@kernel
def gather(text: Bytes, spans: Ints) -> Bytes:
    """The spans as one JSON array, with "" for an empty span."""
    size = 2
    for row in range(len(spans)):
        size += spans[row, 1] - spans[row, 0] + 3
    joined = np.empty(size, np.uint8)
    joined[0], size = _ARRAY, 1
    for row in range(len(spans)):
        if row:
            joined[size] = _COMMA
            size += 1
        if spans[row, 0] == spans[row, 1]:
            joined[size] = joined[size + 1] = _QUOTE
            size += 2
        for at in range(spans[row, 0], spans[row, 1]):
            joined[size] = _at(text, at)
            size += 1
    joined[size] = _ARRAY_END
    return joined[: size + 1]
