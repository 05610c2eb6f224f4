"""The files in a table's folder: how they are named, listed and opened."""

import re
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from streamred.service.snapshots.folder import Folder
from streamred.service.snapshots.format import SnapshotFile

if TYPE_CHECKING:
    from streamred.service.snapshots.bucket import Bucket

PARALLEL_FILES = 4

_NAME = re.compile(r"(\d{20})(?:\.([0-9a-f]+)-\d+)?(?:\.\w+(?=\.partial))?\.(\w+)")
_KINDS = "snapshot", "part", "sweep", "partial"


class File(NamedTuple):
    name: str
    sequence: int  # of the step at which it was written
    writer: str | None  # a snapshot without parts does not say
    kind: str


def is_part(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.endswith(".part")


class TableFiles:
    def __init__(self, place: "Folder | Bucket", folder: str) -> None:
        self._place, self._folder, self.errors = place, folder, place.errors

    def path(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def listed(self, *kinds: str) -> list[File]:
        """Newest first. Files with other names are left alone."""
        matches = filter(None, map(_NAME.fullmatch, self._place.names(self._folder)))
        files = (File(match[0], int(match[1]), match[2], match[3]) for match in matches)
        return sorted((file for file in files if file.kind in (kinds or _KINDS)), reverse=True)

    def size(self, name: str) -> int:
        return self._place.size(self.path(name))

    def open(self, name: str, *, whole: bool = False) -> SnapshotFile:
        """With `whole` it is read at once, which spares a store a request for each array."""
        path, size = self.path(name), self.size(name)
        shown = f"{self._place.location}/{path}"
        if not whole:
            return SnapshotFile(shown, size, partial(self._place.read, path))
        data = self._place.read(path, 0, size)
        return SnapshotFile(shown, size, lambda start, count: data[start : start + count])

    def write(self, name: str, chunks: list[memoryview]) -> int:
        """Returns the number of bytes."""
        self._place.write(self.path(name), chunks)
        return sum(map(len, chunks))

    def delete(self, name: str) -> None:
        self._place.delete(self.path(name))
