"""Kafka's record batches as arrays.

The client makes an object of each record, which takes longer than decoding the record's JSON and
holds the GIL that the engine needs between kernels. So batches are laid out here. Headers are
skipped unread. Anything malformed raises `ValueError`.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import msgspec
import numpy as np
from crc32c import crc32c
from kafka.record import MemoryRecords
from numpy.typing import NDArray

from streamred.jit.kernels import inlined, kernel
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
_NIL, _BINARY, _ARRAY = 0xC0, 0xC6, 0xDD  # in MessagePack; the last two have a length of 4 bytes


class Clipped(bytes):
    """The start of a key or value that is too long to hold. It is still too long to be accepted."""

    length: int  # of the whole, as is the checksum
    crc: int

    def checksum(self, seed: int) -> int:
        """`crc32c(whole, seed)`. A CRC is linear, so zeros can stand in for the missing bytes."""
        seeded, plain, zeros = seed, 0, memoryview(bytes(CHUNK_BYTES))
        for start in range(0, self.length, CHUNK_BYTES):
            chunk = zeros[: self.length - start]
            seeded, plain = crc32c(chunk, seeded), crc32c(chunk, plain)
        return self.crc ^ seeded ^ plain


@dataclass(frozen=True)
class Records:
    offsets: Ints
    timestamps: Ints  # milliseconds
    keys: NDArray[np.object_]  # bytes or None, as are the values
    values: NDArray[np.object_]
    sizes: Ints  # of the key and the value together

    @staticmethod
    def of(rows: Sequence[Row] = ()) -> "Records":
        kinds = np.int64, np.int64, object, object
        columns = (np.array([row[n] for row in rows], kind) for n, kind in enumerate(kinds))
        sizes = [len(key or b"") + len(value or b"") for _, _, key, value in rows]
        return Records(*[*columns, np.array(sizes, np.int64)])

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

    def checksum(self, seed: int) -> int:
        """The CRC-32C of the whole keys that are not empty, joined by NUL, and then the values."""
        is_whole = self.sizes.max(initial=0) <= MAX_MESSAGE_BYTES
        for column in self.keys, self.values:
            items = list(filter(None, column.tolist()))
            if is_whole:
                seed = crc32c(b"\0".join(items), seed)
                continue
            for n, item in enumerate(items):
                seed = crc32c(b"\0" if n else b"", seed)
                seed = item.checksum(seed) if isinstance(item, Clipped) else crc32c(item, seed)
        return seed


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

    def cut(column: int) -> NDArray[np.object_]:
        # msgspec makes the objects in C, several times as fast as slicing does in Python.
        items = msgspec.msgpack.decode(_as_message_pack(data, rows, column).data)
        return np.fromiter(items, object, len(items))

    times = times + has_own_time * rows[:, _TIME]
    sizes = (rows[:, _KEY + 1] - rows[:, _KEY]).clip(0)
    sizes += (rows[:, _VALUE + 1] - rows[:, _VALUE]).clip(0)
    return Records(offsets + rows[:, _OFFSET], times, cut(_KEY), cut(_VALUE), sizes), taken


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
    """Fill a row for each record, and return the number of batches that were sound."""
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
                _, _, at = _span(data, at, end)
            if headers < 0 or at != record_end or at > end:
                return batch
        if at != end:
            return batch
        filled += counts[batch]
    return len(ends)


@inlined
def _put_head(packed: Bytes, at: int, kind: int, length: int) -> int:
    packed[at] = kind
    for byte in range(4):
        packed[at + 1 + byte] = length >> 8 * (3 - byte) & 0xFF
    return at + 5


@kernel
def _as_message_pack(data: Bytes, rows: Ints, column: int) -> Bytes:
    """An array of the keys or the values. Pages beyond the end are never touched."""
    packed = np.empty(len(data) + 5 * (len(rows) + 1), np.uint8)
    at = _put_head(packed, 0, _ARRAY, len(rows))
    for row in rows:
        start, length = row[column], row[column + 1] - row[column]
        if length < 0:
            packed[at], at = _NIL, at + 1
            continue
        at = _put_head(packed, at, _BINARY, length)
        source, target = data[start : start + length], packed[at : at + length]
        for byte in range(length):
            target[byte] = source[byte]
        at += length
    return packed[:at]
