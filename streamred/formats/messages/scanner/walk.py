"""Checks JSON's grammar, and notes where the objects and their wanted fields are."""

import numpy as np

from streamred.formats.messages.scanner.layout import (
    DEPTH,
    END,
    FIRST_FIELD,
    LAST_FIELD,
    LEVEL,
    LOW,
    MALFORMED,
    NOWHERE,
    POSITION,
    RECORD,
    SHAPE,
    SLOT,
    START,
    TOO_MANY,
    VALUE_END,
    VALUE_START,
)
from streamred.formats.messages.scanner.names import FNV_START, Hashes, mix, slot_of
from streamred.formats.messages.scanner.templates import HOLE_COLUMNS, MOST_HOLES, follow, learn
from streamred.formats.messages.scanner.tokens import (
    ARRAY,
    ARRAY_END,
    COLON,
    COMMA,
    OBJECT,
    OBJECT_END,
    POINT,
    QUOTE,
    byte_at,
    hash_string,
    holds_json,
    skip_scalar,
    skip_space,
)
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bytes, Floats, Ints
from streamred.model.schema import MAX_NESTING

_CLOSES = OBJECT_END - OBJECT  # from either opening bracket to its closing one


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
    inside, shape = 0, FNV_START  # the innermost open bracket
    while True:
        if inside == OBJECT:
            if byte_at(text, at) != QUOTE:
                return NOWHERE, 0, shape, found
            is_nested = 1 < depth == reached
            code = mix(np.uint64(levels[depth - 1, 0]), POINT) if is_nested else FNV_START
            at, code = hash_string(text, at, code)
            if at == NOWHERE:
                return NOWHERE, 0, shape, found
            at = skip_space(text, at)
            if byte_at(text, at) != COLON:
                return NOWHERE, 0, shape, found
            at = skip_space(text, at + 1)
            kind = 2 * (byte_at(text, at) == OBJECT) + holds_json(text, at)
            shape = mix(shape ^ code, 4 * depth + kind)
            if depth == reached:
                levels[depth, 0], slot = np.int64(code), slot_of(code, hashes, slots)
                if slot != NOWHERE:
                    fields[found, SLOT], fields[found, VALUE_START] = slot, at
                    fields[found, LEVEL], levels[depth, 1] = depth, found
                    found += 1

        if byte_at(text, at) in (OBJECT, ARRAY):
            stack[depth] = inside
            inside, depth = byte_at(text, at), depth + 1
            deepest = max(deepest, depth)
            if inside == OBJECT and reached + 1 == depth < len(levels):
                reached, levels[depth, 1] = depth, NOWHERE
            at = skip_space(text, at + 1)
            if byte_at(text, at) != inside + _CLOSES:
                continue
        else:
            at = skip_scalar(text, at)
            if at == NOWHERE:
                return NOWHERE, 0, shape, found

        while depth:
            if depth == reached and levels[depth, 1] != NOWHERE:
                fields[levels[depth, 1], VALUE_END], levels[depth, 1] = at, NOWHERE
            at = skip_space(text, at)
            if byte_at(text, at) != inside + _CLOSES:
                break
            at, depth = at + 1, depth - 1
            inside, reached = stack[depth], min(reached, depth)
        if not depth:
            return at, deepest, shape, found
        if byte_at(text, at) != COMMA:
            return NOWHERE, 0, shape, found
        at = skip_space(text, at + 1)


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
    numbers: Floats,
    stack: Bytes,
    verdicts: Ints,
) -> int:
    """Fill in `verdicts`, and the other arrays for the good messages. Count the objects.

    Fields are looked for down to `reach` levels.
    """
    count = found = start = 0
    levels = np.empty((reach + 1, 2), np.int64)
    template, holes = np.empty((MOST_HOLES + 1, HOLE_COLUMNS), np.int64), 0
    walked = learnt = learnt_depth = 0  # shapes: of the latest walk, and of the template
    for record in range(len(ends)):
        at, before, found_before = skip_space(text, start), count, found
        start = ends[record] + 1
        is_array = byte_at(text, at) == ARRAY
        if is_array:
            at = skip_space(text, at + 1)
        more = not (is_array and byte_at(text, at) == ARRAY_END)
        while more and count - before <= most_objects:
            objects[count, RECORD] = record
            objects[count, POSITION] = count - before if is_array else NOWHERE
            objects[count, START], objects[count, FIRST_FIELD] = at, found
            end, last = follow(text, at, template, holes, fields, numbers, found)
            objects[count, DEPTH], objects[count, SHAPE] = learnt_depth, learnt
            if end == NOWHERE:
                end, depth, shape, last = _walk(
                    text, at, stack, levels, hashes, slots, fields, found
                )
                objects[count, DEPTH], objects[count, SHAPE] = depth, np.int64(shape)
                for field in range(found, last):
                    numbers[field, LOW] = np.nan
                is_repeat, walked = objects[count, SHAPE] == walked, objects[count, SHAPE]
                if is_repeat and walked != learnt and end != NOWHERE and depth < MAX_NESTING - 1:
                    holes = learn(text, at, end, fields, found, last, template)
                    learnt, learnt_depth = walked, depth
            objects[count, END], objects[count, LAST_FIELD] = at, found = end, last
            if at == NOWHERE:
                break
            count, at = count + 1, skip_space(text, at)
            more = is_array and byte_at(text, at) == COMMA
            if more:
                at = skip_space(text, at + 1)
        if is_array and at != NOWHERE:
            at = skip_space(text, at + 1) if byte_at(text, at) == ARRAY_END else NOWHERE
        too_many = count - before > most_objects
        verdicts[record] = TOO_MANY if too_many else 0 if at == ends[record] else MALFORMED
        if verdicts[record]:
            count, found = before, found_before
    return count
