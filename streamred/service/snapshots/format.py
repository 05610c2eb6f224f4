"""A snapshot as bytes: `_PREFIX`, a JSON header, and then each array that the header lists.

The prefix has the header's checksum and the header has each array's, so every byte is covered.
A snapshot that lists parts has format 2. Any other file has format 1, and so has each part.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamred.model.arrays import Bytes
from streamred.model.settings.stored import check_format

FORMAT = 2
_FORMATS = range(1, FORMAT + 1)
_MAGIC = b"streamred snapshot\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sIII")  # magic, format, header's length, its checksum

Owner = tuple[str, str]  # a table's name and identity


class DamagedError(Exception):
    """The file is not what was written, so an older one must do."""


@dataclass(frozen=True)
class Snapshot:
    sequence: int
    service: dict[str, Any]  # as given to `save`
    meta: dict[str, Any]  # this and the arrays are the `State`'s
    arrays: dict[str, NDArray[Any]]
    erases: bool = False  # it was to be the only one kept


class _Array(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    by_column: bool
    size: int
    checksum: int


class PartEntry(msgspec.Struct, omit_defaults=True):
    name: str
    rows: int  # that are alive
    alive: bytes = b""  # a bit for each of the part's rows, unless all are


class Header(msgspec.Struct):
    owner: Owner
    sequence: int
    service: dict[str, Any]
    meta: dict[str, Any]
    arrays: list[_Array] = []
    parts: list[PartEntry] = []
    erases: bool = False


def encode(header: Header, arrays: Mapping[str, NDArray[Any]]) -> list[memoryview]:
    """The file in pieces, which are views of the arrays where possible."""
    header, bodies = msgspec.structs.replace(header, arrays=[]), []
    for name, array in arrays.items():
        by_column = not array.flags.c_contiguous and array.flags.f_contiguous
        body = array.ravel("F" if by_column else "C").view(np.uint8).data
        entry = _Array(name, array.dtype.str, array.shape, by_column, len(body), crc32c(body))
        header.arrays.append(entry)
        bodies.append(body)
    text, version = msgspec.json.encode(header), FORMAT if header.parts else 1
    prefix = _PREFIX.pack(_MAGIC, version, len(text), _checksum(text, version))
    return [memoryview(prefix + text), *bodies]


def _checksum(header: bytes | memoryview, version: int) -> int:
    return crc32c(header, version - 1)


class SnapshotFile:
    """Opening it reads only the header. Raises `DamagedError` or `NewerReleaseError`."""

    def __init__(self, name: str, size: int, read: Callable[[int, int], Bytes]) -> None:
        self._position, self._size, self._read = 0, size, read
        magic, version, length, checksum = _PREFIX.unpack(self._take(_PREFIX.size).data)
        if magic != _MAGIC:
            raise DamagedError("it is not a snapshot")
        if version not in _FORMATS:
            # After a bit has flipped there, the checksum still holds for the true version.
            near = [known for known in _FORMATS if (version ^ known).bit_count() == 1]
            text = self._take(length).data if near else b""
            if all(_checksum(text, known) != checksum for known in near):
                check_format(f"The snapshot {name}", version, FORMAT)
            raise DamagedError("its version is damaged")
        if _checksum(text := self._take(length).data, version) != checksum:
            raise DamagedError("its checksum is wrong")
        try:
            self.header = msgspec.json.decode(text, type=Header)
        except msgspec.DecodeError as error:
            raise DamagedError(f"its header is wrong: {error}") from None

    def load(self) -> Snapshot:
        header, arrays = self.header, {}
        for array in header.arrays:
            data = self._take(array.size, array.checksum)
            try:  # `view` refuses Python objects, so no file can smuggle in pointers
                order: Any = "F" if array.by_column else "C"
                arrays[array.name] = data.view(array.dtype).reshape(array.shape, order=order)
            except (ValueError, TypeError) as error:
                raise DamagedError(f"its array {array.name!r} is wrong: {error}") from None
        return Snapshot(header.sequence, header.service, header.meta, arrays, header.erases)

    def _take(self, size: int, checksum: int | None = None) -> Bytes:
        if self._position + size > self._size:
            raise DamagedError("it is cut short")
        data = self._read(self._position, size)
        if len(data) < size or (checksum is not None and crc32c(data.data) != checksum):
            raise DamagedError("its checksum is wrong")
        self._position += size
        return data
