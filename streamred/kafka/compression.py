"""Kafka's codecs as streams, since a small batch can decompress to gigabytes."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO, Any

import lz4.frame
import snappy
import zstandard

CHUNK_BYTES = 64 << 10  # small enough for malloc to serve it without a system call
NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)

_XERIAL, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16  # how Java frames snappy's blocks
_FAULTS = OSError, EOFError, RuntimeError, zlib.error, zstandard.ZstdError, snappy.UncompressError


def decompress(codec: int, data: memoryview, most: int) -> bytes | memoryview | None:
    """None if it comes to more than `most` bytes. Raises `ValueError` if it is damaged."""
    if codec == NONE:
        return data if len(data) <= most else None
    chunks = []
    for chunk in _chunks(codec, data):
        if (most := most - len(chunk)) < 0:
            return None
        chunks.append(chunk)
    return b"".join(chunks)


def opened(codec: int, data: memoryview) -> IO[bytes]:
    """The decompressed bytes. Reading raises `ValueError` if they are damaged."""
    return io.BytesIO(data) if codec == NONE else io.BufferedReader(_File(_chunks(codec, data)))


def _chunks(codec: int, data: memoryview) -> Iterator[bytes]:
    try:
        if codec == SNAPPY:
            yield from map(snappy.decompress, _snappy_blocks(data))
            return
        file: Any
        if codec == GZIP:
            file = gzip.GzipFile(fileobj=io.BytesIO(data))
        elif codec == LZ4:
            file = lz4.frame.LZ4FrameFile(io.BytesIO(data))
        elif codec == ZSTD:
            file = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
        else:
            raise ValueError(f"its codec, {codec}, is unknown")
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
    except _FAULTS as error:
        raise ValueError(f"it does not decompress: {type(error).__name__}") from None


def _snappy_blocks(data: memoryview) -> Iterator[bytes]:
    """A block cannot be read in parts, but snappy expands it 22 times at most."""
    if data[: len(_XERIAL)] != _XERIAL:
        yield bytes(data)
        return
    at = _XERIAL_HEADER_BYTES
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        yield bytes(data[at + 4 : end])
        at = end


class _File(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
