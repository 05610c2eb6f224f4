"""From the fields that a scanner has found to each attribute's bounds."""

import numpy as np

from streamred.formats.messages.scanner.layout import (
    FIRST_FIELD,
    HIGH,
    LAST_FIELD,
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
    POINT,
    QUOTE,
    byte_at,
    read_scalar,
    skip_space,
)
from streamred.jit.decimals import decimal
from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Bytes, Floats, Ints

_NULL = ord("n")


Cell = tuple[int, int, bool]  # an object, an attribute, and whether its decimal mark is a comma


@inlined
def _is_filled(text: Bytes, fields: Ints, field: int, first: int) -> bool:
    """Whether it is not null, and of the object whose fields start at `first`."""
    return field >= first and byte_at(text, fields[np.uint64(field), VALUE_START]) != _NULL


@inlined
def _sides(
    text: Bytes, fields: Ints, latest: Ints, first: int, plan: Ints, column: int, has_bounds: bool
) -> tuple[int, int]:
    """The rows of `fields` that hold an attribute's lower and upper bound, or NOWHERE."""
    for pair in range(1, plan.shape[1] if has_bounds else 0, 2):
        low, high = latest[plan[column, pair]], latest[plan[column, pair + 1]]
        has_low, has_high = (
            _is_filled(text, fields, low, first),
            _is_filled(text, fields, high, first),
        )
        if has_low or has_high:
            return low if has_low else NOWHERE, high if has_high else NOWHERE
    own = latest[plan[column, 0]]
    return (own, own) if _is_filled(text, fields, own, first) else (NOWHERE, NOWHERE)


@inlined
def _number(text: Bytes, at: int, has_commas: bool) -> tuple[float, int]:
    """As `read_scalar`, but quotes will do. Where the mark is a comma, "1.500" has thousands."""
    if byte_at(text, at) == QUOTE and not has_commas:
        value, end = decimal(text, at + 1, POINT)
        if byte_at(text, end) == QUOTE:
            return value, end + 1
    return read_scalar(text, at)


@inlined
def _leave(pending: Ints, waiting: int, side: int, cell: Cell, start: int, end: int) -> int:
    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = side, cell[0], cell[1]
    pending[waiting, 3], pending[waiting, 4] = start, end
    return waiting + 1


@inlined
def _read_array(
    text: Bytes, at: int, cell: Cell, bounds: Floats, pending: Ints, waiting: int
) -> int:
    """Returns the new count of `pending`, or NOWHERE unless it is two scalars."""
    row, column, has_commas = cell
    for side in range(2):
        start = skip_space(text, at + 1)
        value, end = _number(text, start, has_commas)
        if end == NOWHERE:
            return NOWHERE
        bounds[side, row, column], at = value, skip_space(text, end)
        if byte_at(text, at) != (ARRAY_END if side else COMMA):
            return NOWHERE
        if np.isnan(value) and byte_at(text, start) != _NULL:
            waiting = _leave(pending, waiting, side, cell, start, end)
    return waiting


@inlined
def _read(
    text: Bytes,
    fields: Ints,
    numbers: Floats,
    sides: tuple[int, int],
    cell: Cell,
    bounds: Floats,
    pending: Ints,
    waiting: int,
) -> int:
    """Fill the cell's bounds from these rows of `fields`. Returns the new count of `pending`."""
    (low, high), (row, column, has_commas) = sides, cell
    if low == high and low != NOWHERE and byte_at(text, fields[low, VALUE_START]) == ARRAY:
        after = _read_array(text, fields[low, VALUE_START], cell, bounds, pending, waiting)
        if after != NOWHERE:
            return after
    for side in range(2):
        field = high if side else low
        if field == NOWHERE:
            bounds[side, row, column] = np.nan
            continue
        start, end = fields[field, VALUE_START], fields[field, VALUE_END]
        if side and low == high:
            bounds[1, row, column] = bounds[0, row, column]
        elif np.isnan(numbers[field, LOW]) or byte_at(text, start) == ARRAY:
            bounds[side, row, column], _ = _number(text, start, has_commas)
        else:
            bounds[side, row, column] = numbers[field, LOW]
        if np.isnan(bounds[side, row, column]):  # a whole array too, to be named in the rejection
            waiting = _leave(pending, waiting, side, cell, start, end)
    return waiting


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
    Slots from `len(spans)` on are for numbers only. A value that is left for a library adds its
    side, object, attribute and span to `pending`; their count is returned.
    """
    slots = len(spans)
    for planned in plan.flat:  # with `max`, loading this kernel would import SciPy
        slots = max(slots, int(planned) + 1)
    # By slot, and then one for NOWHERE.
    latest, is_bound = np.full(slots + 1, NOWHERE), np.zeros(slots + 1, np.bool_)
    for bound in plan[:, 1:].flat:
        is_bound[bound] = True
    waiting = 0
    for row in range(len(objects)):
        first, has_bounds = objects[row, FIRST_FIELD], False
        for field in range(np.uint64(first), np.uint64(objects[row, LAST_FIELD])):
            if fields[field, SLOT] < slots:
                place = np.uint64(fields[field, SLOT])
                # A field whose own name has the dots wins over a nested one.
                if latest[place] < first or fields[field, LEVEL] <= fields[latest[place], LEVEL]:
                    latest[place] = field
                has_bounds |= is_bound[place]
        for slot in range(len(spans)):
            if _is_filled(text, fields, latest[slot], first):
                spans[slot, row, 0] = fields[latest[slot], VALUE_START]
                spans[slot, row, 1] = fields[latest[slot], VALUE_END]
        for column in range(len(plan)):
            own = latest[plan[column, 0]]
            if own >= first and not has_bounds and not np.isnan(numbers[np.uint64(own), LOW]):
                bounds[0, row, column] = numbers[np.uint64(own), LOW]
                bounds[1, row, column] = numbers[np.uint64(own), HIGH]
            else:
                sides = _sides(text, fields, latest, first, plan, column, has_bounds)
                cell = row, column, has_commas[column]
                waiting = _read(text, fields, numbers, sides, cell, bounds, pending, waiting)
    return waiting
