"""Finds the wanted fields in Avro, as the scanner does in JSON, with no Python object for each.

It follows a *program*, which `avro_program.py` makes of a schema. It is a short cut for plain
values. At anything else, such as a wanted array or a damaged message, it gives up, and fastavro
turns the messages to JSON. Both ways give the same objects.

The piece's text is the frames, and after them the JSON of each wanted value. A floating-point
number is never written out: it goes to `numbers`, beside its field.
"""

from collections.abc import Callable, Mapping

import numpy as np

from streamred.formats.messages.pieces import Piece
from streamred.formats.messages.scanner.layout import (
    DEPTH,
    END,
    FIRST_FIELD,
    HIGH,
    LAST_FIELD,
    LEVEL,
    LOW,
    NOWHERE,
    POSITION,
    RECORD,
    SHAPE,
    SLOT,
    START,
    VALUE_END,
    VALUE_START,
)
from streamred.formats.messages.scanner.names import Hashes, mix, slot_of
from streamred.formats.messages.scanner.tokens import byte_at, word_at
from streamred.formats.messages.values import is_utf8
from streamred.jit.blobs import Blobs
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import copy_bytes
from streamred.jit.varints import varint
from streamred.model.arrays import Bytes, Floats, Ints
from streamred.model.schema import MAX_NESTING, MAX_PARSED_BYTES

# An instruction is an operation, the level and the hash of its value's path, an argument, and at
# most how many bytes it adds to the message's JSON. Places in a program are relative.
STEP = 5
_LEVEL, _HASH, _ARGUMENT, _COST = range(1, STEP)
UNREACHED, KEYED = 0, -1  # in place of a level: no path leads here; or the latest map key's does
(
    STOP,
    GIVE_UP,
    JUMP,  # by the argument
    BRANCH,  # of a union or an enum, to one of as many places, which follow
    NEXT,  # item of an array or map, or else jump. The level says which open one
    KEY,  # of a map, which continues the path
    NULL,
    BOOLEAN,
    LONG,
    MOMENT,  # a long, in units of as many nanoseconds
    FLOAT,  # of as many bytes
    STRING,
    WORD,  # the JSON of an enum's symbol, in as many bytes, which follow
    OPAQUE,  # so many bytes, or one of the next two. It must not be wanted
) = range(14)
COUNTED, VARINT = -1, -2

# What a slot's value is read as. A TIME is nothing else, so a count may stand for its text.
NUMBER, TEXT, TIME = range(3)

_FIRST_MICROSECOND, _LAST_MICROSECOND = 10**14, 2**53  # such a count is exact, and plainly a time
_SPARE_BYTES = 32  # more than a number takes
_TENS = np.array([10**power for power in range(20)], np.uint64)
_SPARE_ROWS = 1000
_WORDS = np.frombuffer(b"null false true ", np.uint8)
_NULL, _FALSE, _TRUE = 0, 5, 11  # places in that
_FLOAT_TEXTS = np.frombuffer(b"0\0null\0", np.uint8)  # for all finite floats, and for the others
_QUOTE, _ESCAPE, _POINT, _MINUS, _DIGIT, _BRACE, _BRACKET = b'"\\.-0{['


def split(
    frames: Blobs,
    header_bytes: int,
    ids: Ints,
    programs: Mapping[int, Ints],
    table: tuple[Hashes, Ints],
    kinds: Ints,
    unframe: Callable[[bytes], bytes],
) -> Piece | None:
    """None if it gives up. `ids` name each frame's program, and `kinds` is by slot."""
    numbers = sorted(programs)
    entries = np.cumsum([0, *(len(programs[number]) for number in numbers)])
    program = np.concatenate([programs[number] for number in numbers])
    size, count = len(frames.text), len(frames)
    # Modest room, since large arrays come on fresh pages. If it runs out, it gives up.
    rows = min(size + 4 * count, count * (table[1] != NOWHERE).sum() + _SPARE_ROWS)
    text = np.empty(2 * size + 64 * count + _SPARE_ROWS * _SPARE_BYTES, np.uint8)
    text[:size] = frames.text
    objects, fields = np.empty((count, 8), np.int64), np.empty((rows, 4), np.int32)
    objects[:, START], objects[:, END] = frames.starts[:-1], frames.starts[1:] - 1
    floats, starts = np.empty((rows, 2)), entries[np.searchsorted(numbers, ids)]
    end = _scan(text, size, header_bytes, program, starts, *table, kinds, objects, fields, floats)
    if end == NOWHERE or not is_utf8(text[size:end]):
        return None
    text, found = text[:end], objects[-1, LAST_FIELD]
    text.flags.writeable = False
    return Piece(text, objects, fields[:found], np.zeros(count, np.int32), floats, unframe)


@inlined
def _at(program: Ints, place: int) -> int:
    return program[np.uint64(place)]  # type: ignore[no-any-return]


@inlined
def _float(text: Bytes, at: int, size: int) -> float:
    """Eight bytes are read, whatever its size. The piece has room after its frames."""
    bits = word_at(text, at)
    if size == 4:
        return np.float64(np.uint32(bits & np.uint64(0xFFFFFFFF)).view(np.float32))
    return np.uint64(bits).view(np.float64)


@inlined
def _write_long(text: Bytes, at: int, number: int) -> int:
    text[at], rest, digits = _MINUS, np.uint64(abs(number)), 1
    while rest >= _TENS[digits]:
        digits += 1
    end = at + (number < 0) + digits
    for place in range(end - 1, end - 1 - digits, -1):
        text[np.uint64(place)], rest = _DIGIT + rest % np.uint64(10), rest // np.uint64(10)
    return end


@inlined
def _microseconds(count: int, nanoseconds: int) -> int:
    """0 for a time that is better left to the library."""
    if nanoseconds > 1000 and not 0 < count < _LAST_MICROSECOND // (nanoseconds // 1000):
        return 0
    count = count * (nanoseconds // 1000) if nanoseconds >= 1000 else count // 1000
    return count if _FIRST_MICROSECOND <= count < _LAST_MICROSECOND else 0


@inlined
def _branch(program: Ints, step: int, text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The instruction that the message chooses, and the next place."""
    (branch, at), places = varint(text, at, end), step + STEP
    is_known = 0 <= branch < _at(program, step + _ARGUMENT)
    return (places + _at(program, places + branch), at) if is_known else (step, end + 1)


@inlined
def _steer(program: Ints, step: int, text: Bytes, at: int, end: int, left: Ints) -> tuple[int, int]:
    """Do another instruction that chooses the next one, and return that and the next place.

    `left` counts the items still to come in the block of each open array or map.
    """
    operation, level, argument = program[step], program[step + _LEVEL], program[step + _ARGUMENT]
    step += STEP
    if operation == NEXT:
        if not left[level]:
            left[level], at = varint(text, at, end)
            if left[level] < 0:  # the block's size follows
                left[level], at = -left[level], varint(text, at, end)[1]
        if left[level]:
            left[level] -= 1
            return step, at
    return step + argument, end + 1 if operation == GIVE_UP else at


@inlined
def _open(operation: int, argument: int, text: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A value's whole number, if it is one; and where its other bytes start, and how many."""
    if operation in (KEY, STRING) or (operation == OPAQUE and argument == COUNTED):
        size, at = varint(text, at, end)
        return 0, at, size
    if operation in (LONG, MOMENT) or (operation == OPAQUE and argument == VARINT):
        whole, at = varint(text, at, end)
        return whole, at, 0
    return 0, at, 0 if operation == WORD else argument


@inlined
def _letters(text: Bytes, at: int, size: int) -> tuple[bool, bool]:
    """Whether they are ASCII, and whether JSON holds them with no escape."""
    is_ascii = is_plain = True
    for place in range(at, at + size):
        byte = byte_at(text, place)
        is_ascii &= byte < 0x80
        is_plain &= (byte >= 0x20) & (byte != _QUOTE) & (byte != _ESCAPE)
    return is_ascii, is_plain


@inlined
def _continued(code: np.uint64, text: Bytes, at: int, size: int) -> np.uint64:
    code = mix(code, _POINT)
    for place in range(at, at + size):
        code = mix(code, byte_at(text, place))
    return code


@inlined
def _write_string(text: Bytes, first: int, at: int, size: int) -> int:
    text[first] = text[first + size + 1] = _QUOTE
    copy_bytes(text, first + 1, text, at, size)
    return first + size + 2


@inlined
def _write(
    program: Ints, step: int, kind: int, whole: int, text: Bytes, at: int, size: int, first: int
) -> int:
    """Write the JSON of a wanted value that is no float. Return its end, or NOWHERE."""
    operation, argument = _at(program, step), _at(program, step + _ARGUMENT)
    if operation == STRING and _letters(text, at, size)[1]:
        return _write_string(text, first, at, size)
    if operation == MOMENT:
        count = _microseconds(whole, argument)
        return _write_long(text, first, count) if count and kind == TIME else NOWHERE
    if operation == LONG:
        return _write_long(text, first, whole)
    if operation == WORD:
        for letter in range(argument):
            text[first + letter] = program[step + STEP + letter]
        return first + argument
    if operation not in (NULL, BOOLEAN):
        return NOWHERE
    word = _NULL if operation != BOOLEAN else _TRUE if text[at] else _FALSE
    for letter in range(5):
        text[first + letter] = _WORDS[word + letter]
    return first + 4 + (word == _FALSE)


@inlined
def _note(
    fields: Ints,
    numbers: Floats,
    found: int,
    slot: int,
    level: int,
    start: int,
    end: int,
    number: float,
) -> int:
    row = np.uint64(found)
    fields[row, SLOT], fields[row, LEVEL] = slot, level
    fields[row, VALUE_START], fields[row, VALUE_END] = start, end
    numbers[row, LOW] = numbers[row, HIGH] = number
    return found + 1


@kernel
def _scan(
    text: Bytes,
    written: int,
    header_bytes: int,
    program: Ints,
    entries: Ints,
    hashes: Hashes,
    slots: Ints,
    kinds: Ints,
    objects: Ints,
    fields: Ints,
    numbers: Floats,
) -> int:
    """Fill in the piece, whose text is `written` so far. Return where it ends, or NOWHERE."""
    left = np.zeros(MAX_NESTING + 1, np.int64)
    found, key_code, key_level = 0, np.uint64(0), 0
    zero, null = written, written + 2
    for letter in _FLOAT_TEXTS:
        text[written], written = letter, written + 1
    for row in range(len(objects)):
        at, end, step = objects[row, START] + header_bytes, objects[row, END], entries[row]
        objects[row, RECORD], objects[row, POSITION], objects[row, DEPTH] = row, NOWHERE, 1
        objects[row, FIRST_FIELD], shape, cost = found, np.uint64(0), 6 * (end - at)
        while _at(program, step) != STOP and at <= end and cost <= MAX_PARSED_BYTES:
            if _at(program, step) == BRANCH:
                step, at = _branch(program, step, text, at, end)
                continue
            operation, argument = _at(program, step), _at(program, step + _ARGUMENT)
            cost, shape = cost + _at(program, step + _COST), mix(shape, step)
            if operation < KEY:
                step, at = _steer(program, step, text, at, end, left)
                continue
            level, code, slot = (
                _at(program, step + _LEVEL),
                np.uint64(_at(program, step + _HASH)),
                NOWHERE,
            )
            if operation != KEY and level != UNREACHED:
                level, code = (key_level, key_code) if level == KEYED else (level, code)
                slot = slot_of(code, hashes, slots)
            if found == len(fields):
                return NOWHERE
            if operation == FLOAT:  # most values are, so this way is short
                if slot != NOWHERE:
                    number = _float(text, at, argument)
                    if kinds[slot] != NUMBER:
                        return NOWHERE
                    if np.isfinite(number):
                        found = _note(fields, numbers, found, slot, level, zero, zero + 1, number)
                    else:
                        found = _note(fields, numbers, found, slot, level, null, null + 4, np.nan)
                at, step = at + argument, step + STEP
                continue
            whole, at, size = _open(operation, argument, text, at, end)
            spelled = argument if operation == WORD else 0
            if written + size + spelled + _SPARE_BYTES > len(text) or not 0 <= size <= end - at:
                return NOWHERE
            if operation == KEY:
                key_code, key_level = _continued(code, text, at, size), level + (level > 0)
                shape ^= key_code
            if operation == STRING and size:  # it may hold JSON, which a rejection would say
                shape = mix(shape, text[at] in (_BRACE, _BRACKET))
            if slot != NOWHERE:
                last = _write(program, step, kinds[slot], whole, text, at, size, written)
                if last == NOWHERE:
                    return NOWHERE
                found = _note(fields, numbers, found, slot, level, written, last, np.nan)
                text[last], written = 0, last + 1  # the zero ends a number
            elif operation in (KEY, STRING) and not _letters(text, at, size)[0]:
                written = _write_string(text, written, at, size)  # so that its UTF-8 is checked
            at, step = at + size, step + STEP + spelled
        if at != end or cost > MAX_PARSED_BYTES:
            return NOWHERE
        objects[row, LAST_FIELD], objects[row, SHAPE] = found, np.int64(shape)
    return written
