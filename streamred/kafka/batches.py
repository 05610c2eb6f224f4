"""Kafka's record batches as arrays.

The client makes an object of each record, which takes longer than decoding the record's JSON and
holds the GIL that the engine needs between kernels. So batches are laid out here. Headers are
skipped unread. Anything malformed raises `ValueError`.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from crc32c import crc32c
from kafka.record import MemoryRecords

from streamred.jit.blobs import Blobs
from streamred.jit.kernels import inlined, kernel
from streamred.jit.varints import varint
from streamred.kafka.compression import CHUNK_BYTES, decompress, opened
from streamred.model.arrays import Bytes, Ints
from streamred.model.schema import MAX_MESSAGE_BYTES

Row = tuple[int, int, bytes | None, bytes | None]  # offset, timestamp, key, value

_TIME, _OFFSET, _KEY, _VALUE, _COLUMNS = 0, 1, 2, 4, 6  # a key or a value has a start and an end
_LEAST_RECORD_BYTES = 7
_PREFIX = struct.Struct(">qiib")  # offset, length, leader epoch, format; all formats start so
_HEADER = struct.Struct(">qiibIhiqqqhii")  # of format 2
_LENGTH_END, _CHECKED_FROM = 12, 21  # where the length, and the checksum, start to count
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20  # attributes
_OLD_ATTRIBUTES_AT, _OLD_VALUE_AT = 17, (26, 34)  # in a compressed message of format 0 or 1
_MOST_OLD_BYTES = 64 << 20  # the client decompresses such a message whole
_NO_TIMESTAMP = -1


class Clipped(bytes):
    """The start of a key or value that is too long to hold. It is still too long to be accepted."""

    length: int  # of the whole, as is the checksum
    crc: int


@dataclass(frozen=True)
class Records:
    offsets: Ints
    timestamps: Ints  # milliseconds
    keys: Blobs
    values: Blobs
    # For the keys and then the values, the length and the checksum of each that is `Clipped`.
    wholes: Ints | None = None

    @staticmethod
    def of(rows: Sequence[Row] = ()) -> "Records":
        offsets, timestamps = (np.array([row[n] for row in rows], np.int64) for n in (0, 1))
        keys, values = [row[2] for row in rows], [row[3] for row in rows]
        wholes = np.zeros((len(rows), 2, 2), np.int64)
        for column, items in enumerate([keys, values]):
            for row, item in enumerate(items):
                if isinstance(item, Clipped):
                    wholes[row, column] = item.length, item.crc
        columns = offsets, timestamps, Blobs.of(keys), Blobs.of(values)
        return Records(*columns, wholes if wholes.any() else None)

    @staticmethod
    def join(parts: Sequence["Records"], order: Ints | None = None) -> "Records":
        """`order` is as in `Blobs.join`."""
        rows, wholes = slice(None) if order is None else order, None
        if any(part.wholes is not None for part in parts):
            wholes = np.concatenate([part._wholes() for part in parts])[rows]
        return Records(
            np.concatenate([part.offsets for part in parts])[rows],
            np.concatenate([part.timestamps for part in parts])[rows],
            Blobs.join([part.keys for part in parts], order),
            Blobs.join([part.values for part in parts], order),
            wholes,
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | Ints) -> "Records":
        columns = self.offsets[rows], self.timestamps[rows], self.keys[rows], self.values[rows]
        return Records(*columns, None if self.wholes is None else self.wholes[rows])

    @property
    def sizes(self) -> Ints:
        """Of the key and the value together."""
        return self.keys.sizes + self.values.sizes

    @property
    def nbytes(self) -> int:
        return len(self.keys.text) + len(self.values.text)

    def split(self, offset: int) -> tuple["Records", "Records"]:
        """Those before `offset`, and the rest."""
        count = int(np.searchsorted(self.offsets, offset))
        return self[:count], self[count:]

    def checksum(self, seed: int) -> int:
        """The CRC-32C of the whole keys that are not empty, joined by NUL, and then the values."""
        for column, blobs in enumerate([self.keys, self.values]):
            filled = np.flatnonzero(blobs.sizes)
            if self.wholes is None:
                text = (blobs if len(filled) == len(blobs) else blobs[filled]).text
                seed = crc32c(text[:-1].data, seed)
                continue
            for n, row in enumerate(filled.tolist()):
                seed, (length, crc) = crc32c(b"\0" if n else b"", seed), self.wholes[row, column]
                seed = _continued(seed, length, crc) if length else crc32c(blobs.item(row), seed)
        return seed

    def _wholes(self) -> Ints:
        return np.zeros((len(self), 2, 2), np.int64) if self.wholes is None else self.wholes


def _continued(seed: int, length: int, crc: int) -> int:
    """`crc32c(whole, seed)`. A CRC is linear, so zeros can stand in for the missing bytes."""
    seeded, plain, zeros = seed, 0, memoryview(bytes(CHUNK_BYTES))
    for start in range(0, length, CHUNK_BYTES):
        chunk = zeros[: length - start]
        seeded, plain = crc32c(chunk, seeded), crc32c(chunk, plain)
    return int(crc) ^ seeded ^ plain


class Batch(NamedTuple):
    """A header of format 2, field by field, and the records after it."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    size: int  # in records
    body: memoryview

    @staticmethod
    def of(frame: memoryview) -> "Batch":
        if len(frame) < _HEADER.size:
            raise ValueError("its header is cut short")
        batch = Batch._make((*_HEADER.unpack_from(frame), frame[_HEADER.size :]))
        if batch.magic != 2:
            raise ValueError(f"its format, {batch.magic}, is unknown")
        if batch.crc != crc32c(frame[_CHECKED_FROM:]):
            raise ValueError("its checksum is wrong")
        return batch

    @property
    def next_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def codec(self) -> int:
        return self.attributes & _CODEC

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & _CONTROL)

    @property
    def is_abort(self) -> bool:
        """Of a control batch, whose key is a version and then a type."""
        return any((key or b"")[2:4] == b"\0\0" for _, _, key, _ in stream(self))

    @property
    def clock(self) -> tuple[int, bool]:
        """The base of its timestamps, and whether each record adds a delta to it."""
        if self.attributes & _LOG_APPEND_TIME:
            return self.max_timestamp, False
        return self.first_timestamp, True


def frames(data: bytes) -> Iterator[tuple[int, int, memoryview]]:
    """The offset, format and bytes of each batch. A broker may cut the last one short."""
    view, at = memoryview(data), 0
    while at + _PREFIX.size <= len(data):
        offset, length, _, magic = _PREFIX.unpack_from(data, at)
        if _LENGTH_END + length < _PREFIX.size:
            raise ValueError("its length is impossible")
        if (end := at + _LENGTH_END + length) > len(data):
            return
        yield offset, magic, view[at:end]
        at = end


def claimed_end(frame: memoryview) -> int | None:
    """The offset after a batch that may be damaged, if its header agrees with itself about that."""
    offset, _, _, magic = _PREFIX.unpack_from(frame)
    if magic in (0, 1):
        return int(offset) + 1  # such a message bears the offset of its last record
    if len(frame) < _HEADER.size:
        return None
    batch = Batch._make((*_HEADER.unpack_from(frame), frame[_HEADER.size :]))
    return batch.next_offset if batch.size == batch.last_offset_delta + 1 else None


def unpack(batches: Sequence[Batch], bodies: Sequence[bytes | memoryview]) -> tuple[Records, int]:
    """The records in these decompressed bodies, up to a malformed one, and how many were sound."""
    data = np.frombuffer(b"".join(bodies), np.uint8)
    heads = np.array([(b.size, b.base_offset, *b.clock) for b in batches], np.int64).reshape(-1, 4)
    counts, ends = heads[:, 0].copy(), np.cumsum([*map(len, bodies)], dtype=np.int64)
    most = min(counts.clip(0).sum(), len(data) // _LEAST_RECORD_BYTES)
    rows = np.empty((most, _COLUMNS), np.int64)
    taken = _locate(data, ends, counts, rows)
    _, offsets, times, has_own_time = np.repeat(heads[:taken], counts[:taken], axis=0).T
    rows = rows[: len(offsets)]

    def cut(column: int) -> Blobs:
        return Blobs.cut(data, rows[:, column], rows[:, column + 1] - rows[:, column])

    times = times + has_own_time * rows[:, _TIME]
    return Records(offsets + rows[:, _OFFSET], times, cut(_KEY), cut(_VALUE)), taken


def stream(batch: Batch) -> Iterator[Row]:
    """As `unpack`, for a batch that is too large to decompress at once. It is slower."""
    source, (time, has_own_time) = _Source(opened(batch.codec, batch.body)), batch.clock
    for _ in range(batch.size):
        end = source.varint() + source.at
        source.varint()  # attributes, of which there are none so far
        timestamp, offset = time + has_own_time * source.varint(), source.varint()
        key, value = source.blob(), source.blob()
        if source.at >= end:
            raise ValueError("a record is longer than it says")
        while source.at < end:  # the headers
            source.read(min(end - source.at, CHUNK_BYTES))
        yield batch.base_offset + offset, timestamp, key, value


class _Source:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.at = file, 0

    def read(self, count: int) -> bytes:
        if len(data := self._file.read(count)) < count:
            raise ValueError("its records are cut short")
        self.at += count
        return data

    def varint(self) -> int:
        number = 0
        for shift in range(0, 63, 7):
            byte = self.read(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise ValueError("a number in it has no end")

    def blob(self) -> bytes | None:
        if (length := self.varint()) <= MAX_MESSAGE_BYTES + 1:
            return self.read(length) if length >= 0 else None
        end, start = self.at + length, Clipped(self.read(MAX_MESSAGE_BYTES + 1))
        start.length, start.crc = length, crc32c(start)
        while self.at < end:
            start.crc = crc32c(self.read(min(end - self.at, CHUNK_BYTES)), start.crc)
        return start


def old_rows(frame: memoryview, magic: int) -> list[Row]:
    """The records in a message of format 0 or 1, as Kafka wrote them before 0.11."""
    try:
        message = MemoryRecords(frame).next_batch()
        if not message.validate_crc():
            raise ValueError("its checksum is wrong")
        codec = frame[_OLD_ATTRIBUTES_AT] & _CODEC
        if decompress(codec, frame[_OLD_VALUE_AT[magic] :], _MOST_OLD_BYTES) is None:
            raise ValueError(f"it has format {magic} and is over {_MOST_OLD_BYTES:,} bytes")
        return [
            (record.offset, record.timestamp if magic else _NO_TIMESTAMP, record.key, record.value)
            for record in message
        ]
    except (MemoryError, ValueError):
        raise
    except Exception as error:  # the client's parser raises many kinds
        raise ValueError(f"it is malformed: {type(error).__name__}") from None


@inlined
def _span(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The start and end of bytes that follow their length, and the next place. Null ends first."""
    length, at = varint(data, at, end)
    return at, at + length, at + max(length, 0)


@kernel
def _locate(data: Bytes, ends: Ints, counts: Ints, rows: Ints) -> int:
    """Fill a row for each record, and return the number of batches that were sound."""
    at = filled = 0
    for batch, end in enumerate(ends):
        if not 0 <= counts[batch] <= len(rows) - filled:
            return batch
        for row in rows[filled : filled + counts[batch]]:
            at, record_end, _ = _span(data, at, end)
            _, at = varint(data, at, end)  # attributes, of which there are none so far
            row[_TIME], at = varint(data, at, end)
            row[_OFFSET], at = varint(data, at, end)
            row[_KEY], row[_KEY + 1], at = _span(data, at, end)
            row[_VALUE], row[_VALUE + 1], at = _span(data, at, end)
            headers, at = varint(data, at, end)
            for _ in range(headers):
                key_start, key_end, at = _span(data, at, end)
                if not key_start <= key_end <= end:
                    return batch
                _, _, at = _span(data, at, end)
            if headers < 0 or at != record_end or at > end:
                return batch
        if at != end:
            return batch
        filled += counts[batch]
    return len(ends)
