"""Messages as one buffer, with the places of their objects and wanted fields."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamred.formats.messages import scanner
from streamred.formats.messages.scanner.layout import (
    DEPTH,
    END,
    LAST_FIELD,
    NOWHERE,
    POSITION,
    RECORD,
    START,
)
from streamred.formats.validation import Fault
from streamred.jit.blobs import Blobs
from streamred.model.arrays import Bytes, Floats, Ints
from streamred.model.decoded import Rejection
from streamred.model.schema import MAX_NESTING, MAX_OBJECTS_PER_MESSAGE

_BRACE, _BRACKET, _QUOTE = b'{["'


class Piece(NamedTuple):
    """Some messages as one buffer, and what the scanner has found in it."""

    text: Bytes
    objects: Ints
    fields: Ints
    verdicts: Ints
    numbers: Floats
    unframe: Callable[[bytes], bytes] | None = None  # turns a frame of Avro to JSON

    def source(self, row: int) -> bytes:
        source = self.text[self.objects[row, START] : self.objects[row, END]].tobytes()
        return self.unframe(source) if self.unframe else source

    def place(self, row: int) -> tuple[int, int | None]:
        """The object's record, and its position if it is in an array."""
        record, position = int(self.objects[row, RECORD]), int(self.objects[row, POSITION])
        return record, None if position == NOWHERE else position

    def rejection(self, row: int, fault: Fault, id: str = "") -> Rejection:
        return Rejection(*fault, *self.place(row), self.source(row), id=id)

    def shape_faults(self) -> dict[int, Fault]:
        """By row, the items that cannot be read as objects."""
        if self.unframe:
            return {}
        deep: Fault = "too_large", f"it is nested over {MAX_NESTING} deep. Send flat objects."
        faults = dict.fromkeys(np.flatnonzero(self.objects[:, DEPTH] > MAX_NESTING).tolist(), deep)
        for row in np.flatnonzero(self.text[self.objects[:, START]] != _BRACE).tolist():
            start = self.objects[row, START]
            is_quoted = self.text[start] == _QUOTE and self.text[start + 1] in (_BRACE, _BRACKET)
            cause = "JSON inside a string" if is_quoted else "not an object"
            remedy = (
                "Encode it only once." if is_quoted else "Send one object, or an array of them."
            )
            faults.setdefault(row, ("malformed", f"this is {cause}. {remedy}"))
        return faults


def split(
    messages: Sequence[bytes | None],
    table: tuple[scanner.Hashes, Ints],
    reach: int = 1,
    most_objects: int = MAX_OBJECTS_PER_MESSAGE,
) -> Piece:
    messages = Blobs.of(messages)
    text, sizes, ends = messages.text, messages.sizes, messages.starts[1:] - 1
    # Enough for the densest JSON. Pages that the scanner does not reach are never touched.
    capacity = np.where(text[ends - sizes] == _BRACE, 0, np.minimum(sizes // 2, most_objects)) + 1
    objects = np.empty((capacity.sum(), 8), np.int64)
    fields = np.empty((len(text) // 4 + 1, 4), np.int32)
    stack, verdicts = np.empty(len(text), np.uint8), np.empty(len(messages), np.int32)
    numbers = np.empty((len(fields), 2))
    count = scanner.scan(
        text, ends, *table, reach, most_objects, objects, fields, numbers, stack, verdicts
    )
    found = objects[count - 1, LAST_FIELD] if count else 0
    return Piece(text, objects[:count], fields[:found], verdicts, numbers)
