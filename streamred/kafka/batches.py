"""Kafka's record batches as arrays.

The client makes an object of each record, which takes longer than decoding the record's JSON and
holds the GIL that the engine needs between kernels. So the usual batches are laid out here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bytes, Ints

_TIME, _OFFSET, _KEY, _VALUE, _COLUMNS = 0, 1, 2, 4, 6  # a key or a value has a start and an end
_LEAST_RECORD_BYTES = 7


@dataclass(frozen=True)
class Records:
    offsets: Ints
    timestamps: Ints  # milliseconds
    keys: NDArray[np.object_]  # bytes or None, as are the values
    values: NDArray[np.object_]

    @staticmethod
    def of(records: Sequence[Any] = ()) -> "Records":
        """From the client's record objects."""

        def column(name: str, kind: type) -> NDArray[Any]:
            return np.array([getattr(record, name) for record in records], kind)

        numbers = column("offset", np.int64), column("timestamp", np.int64)
        return Records(*numbers, column("key", object), column("value", object))

    @staticmethod
    def join(parts: Sequence["Records"]) -> "Records":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Records(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | Ints) -> "Records":
        return Records(*(column[rows] for column in vars(self).values()))

    def split(self, offset: int) -> tuple["Records", "Records"]:
        """Those before `offset`, and the rest."""
        count = int(np.searchsorted(self.offsets, offset))
        return self[:count], self[count:]


def unpack(batches: Sequence[Any]) -> tuple[Records, int]:
    """The records of the leading batches, which are decompressed, and how many batches that is.

    It stops at one that is malformed or has a header key beyond ASCII. The client judges those.
    """
    bodies = [memoryview(batch._buffer)[batch._pos :] for batch in batches]
    data, heads = b"".join(bodies), np.array([*map(_head, batches)], np.int64).reshape(-1, 4)
    counts, ends = heads[:, 0].copy(), np.cumsum([*map(len, bodies)], dtype=np.int64)
    rows = np.empty((min(counts.clip(0).sum(), len(data) // _LEAST_RECORD_BYTES), _COLUMNS), int)
    taken = _locate(np.frombuffer(data, np.uint8), ends, counts, rows)
    _, offsets, times, has_own_time = np.repeat(heads[:taken], counts[:taken], axis=0).T
    rows = rows[: len(offsets)]

    def cut(column: int) -> NDArray[np.object_]:
        spans = zip(rows[:, column].tolist(), rows[:, column + 1].tolist(), strict=True)
        return np.array([data[start:end] if end >= start else None for start, end in spans], object)

    times = times + has_own_time * rows[:, _TIME]
    return Records(offsets + rows[:, _OFFSET], times, cut(_KEY), cut(_VALUE)), taken


def _head(batch: Any) -> tuple[int, int, int, bool]:
    has_own_time = batch.timestamp_type == batch.CREATE_TIME  # or all have the broker's
    time = batch.first_timestamp if has_own_time else batch.max_timestamp
    return batch.records_count, batch.base_offset, time, has_own_time


@inlined
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if the number is unsound."""
    number = shift = 0
    while at < end and shift < 63:
        byte = int(data[at])
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at
    return 0, end + 1


@inlined
def _span(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The start and end of bytes that follow their length, and the next place. Null ends first."""
    length, at = _varint(data, at, end)
    return at, at + length, at + max(length, 0)


@kernel
def _locate(data: Bytes, ends: Ints, counts: Ints, rows: Ints) -> int:
    """Fill a row for each record, and return the number of batches that were plain and sound."""
    at = filled = 0
    for batch, end in enumerate(ends):
        if not 0 <= counts[batch] <= len(rows) - filled:
            return batch
        for row in rows[filled : filled + counts[batch]]:
            at, record_end, _ = _span(data, at, end)
            _, at = _varint(data, at, end)  # attributes, of which there are none so far
            row[_TIME], at = _varint(data, at, end)
            row[_OFFSET], at = _varint(data, at, end)
            row[_KEY], row[_KEY + 1], at = _span(data, at, end)
            row[_VALUE], row[_VALUE + 1], at = _span(data, at, end)
            headers, at = _varint(data, at, end)
            for _ in range(headers):
                key_start, key_end, at = _span(data, at, end)
                if not key_start <= key_end <= end:
                    return batch
                for place in range(key_start, key_end):
                    if data[place] > 0x7F:
                        return batch
                _, _, at = _span(data, at, end)
            if headers < 0 or at != record_end or at > end:
                return batch
        if at != end:
            return batch
        filled += counts[batch]
    return len(ends)
