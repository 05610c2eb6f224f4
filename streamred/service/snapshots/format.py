"""A snapshot as bytes: `_PREFIX`, a JSON header, and then each array that the header lists.

The prefix has the header's checksum and the header has each array's, so every byte is covered.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamred.model.arrays import Bytes
from streamred.model.settings.stored import check_format

FORMAT = 1
_MAGIC = b"streamred snapshot\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sIII")  # magic, format, header's length, its checksum

Owner = tuple[str, str]  # a table's name and identity


class DamagedError(Exception):
    """The file is not what was written, so an older one must do."""


class State(Protocol):
    @property
    def meta(self) -> dict[str, Any]: ...

    def arrays(self) -> Mapping[str, NDArray[Any]]:
        """Called on a writer's thread."""


@dataclass(frozen=True)
class Snapshot:
    sequence: int
    service: dict[str, Any]  # as given to `save`
    meta: dict[str, Any]  # this and the arrays are the `State`'s
    arrays: dict[str, NDArray[Any]]


class _Array(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    by_column: bool
    size: int
    checksum: int


class _Header(msgspec.Struct):
    owner: Owner
    sequence: int
    service: dict[str, Any]
    meta: dict[str, Any]
    arrays: list[_Array]


def encode(owner: Owner, sequence: int, service: dict[str, Any], state: State) -> list[memoryview]:
    """The file in pieces, which are views of the arrays where possible."""
    header, bodies = _Header(owner, sequence, service, state.meta, []), []
    for name, array in state.arrays().items():
        by_column = not array.flags.c_contiguous and array.flags.f_contiguous
        body = array.ravel("F" if by_column else "C").view(np.uint8).data
        entry = _Array(name, array.dtype.str, array.shape, by_column, len(body), crc32c(body))
        header.arrays.append(entry)
        bodies.append(body)
    text = msgspec.json.encode(header)
    return [memoryview(_PREFIX.pack(_MAGIC, FORMAT, len(text), crc32c(text)) + text), *bodies]


class SnapshotFile:
    """Opening it reads only the header. Raises `DamagedError` or `NewerReleaseError`."""

    def __init__(self, name: str, size: int, read: Callable[[int, int], Bytes]) -> None:
        self._position, self._size, self._read = 0, size, read
        magic, version, length, checksum = _PREFIX.unpack(self._take(_PREFIX.size).data)
        if magic != _MAGIC:
            raise DamagedError("it is not a snapshot")
        if version != FORMAT:
            # Format 1's checksum leaves out the version, so it still holds after a bit has flipped
            # there. A later format must include its version in the checksum.
            if (version ^ 1).bit_count() > 1 or crc32c(self._take(length).data) != checksum:
                check_format(f"The snapshot {name}", version, FORMAT)
            raise DamagedError("its version is damaged")
        try:
            self.header = msgspec.json.decode(self._take(length, checksum).data, type=_Header)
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
        return Snapshot(header.sequence, header.service, header.meta, arrays)

    def _take(self, size: int, checksum: int | None = None) -> Bytes:
        if self._position + size > self._size:
            raise DamagedError("it is cut short")
        data = self._read(self._position, size)
        if len(data) < size or (checksum is not None and crc32c(data.data) != checksum):
            raise DamagedError("its checksum is wrong")
        self._position += size
        return data
