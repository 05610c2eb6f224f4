"""Snapshot files in a local or mounted folder."""

import errno
import os
import socket
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamred.model.arrays import Bytes
from streamred.model.errors import ConfigError

_WINDOWS = os.name == "nt"
_WRONG_PLACE = errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.ENOTDIR, errno.ENOENT
_WAITS_SECONDS = 0.01, 0.1, 0.5, 2  # a virus scanner holds a new file for about this long


class Folder:
    errors: tuple[type[Exception], ...] = (OSError,)

    def __init__(self, root: Path) -> None:
        self._root = root
        self.location = f"{socket.gethostname()}:{root.resolve()}"

    def probe(self) -> None:
        # Not `tempfile`, which on Windows tries a forbidden folder billions of times.
        trial = self._root / f"{uuid.uuid4().hex}.probe"
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            trial.touch()
            self.delete(trial.name)
        except OSError as error:
            if error.errno in _WRONG_PLACE:
                raise ConfigError(
                    f"snapshots.path: cannot write in {self._root}: {error.strerror}. Name a "
                    "folder that this user may write, such as /var/lib/streamred/state in the "
                    "container or under systemd."
                ) from None

    def check(self, name: str) -> None:
        """A folder that is yet to be made is judged by the nearest that exists."""
        nearest = next(path for path in (self._root, *self._root.parents) if os.path.lexists(path))
        Folder(nearest).probe()
        try:
            (nearest / name).write_bytes(b"0")  # which a full disk refuses
        finally:
            (nearest / name).unlink(missing_ok=True)

    def folders(self) -> list[str]:
        return [name for name in self.names("") if (self._root / name).is_dir()]

    def names(self, folder: str) -> list[str]:
        place = self._root / folder
        return [path.name for path in place.iterdir()] if place.exists() else []

    def size(self, path: str) -> int:
        return (self._root / path).stat().st_size

    def read(self, path: str, start: int, size: int) -> Bytes:
        return np.fromfile(self._root / path, np.uint8, count=size, offset=start)

    def write(self, path: str, chunks: Iterable[memoryview]) -> None:
        """A crash at any point leaves the whole file under its name, or no file."""
        final = self._root / path
        final.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        partial = final.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
                _drop_from_cache(file.fileno())
            _once_closed(lambda: partial.replace(final))
        finally:
            partial.unlink(missing_ok=True)
        for folder in final.parent, self._root:  # the new names must last before old files go
            _sync(folder)

    def delete(self, path: str) -> None:
        _once_closed(lambda: (self._root / path).unlink(missing_ok=True))


def _once_closed(change: Callable[[], object]) -> object:
    """Windows refuses to rename, replace or delete a file while any process has it open."""
    for seconds in _WAITS_SECONDS if _WINDOWS else ():
        try:
            return change()
        except PermissionError:
            time.sleep(seconds)
    return change()


def _drop_from_cache(descriptor: int) -> None:
    """Only a restart reads it. The next file reuses its pages, which is cheaper than new ones."""
    with suppress(AttributeError, OSError):  # not every system knows how
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _sync(folder: Path) -> None:
    if _WINDOWS:  # a folder cannot be opened there, and NTFS logs changes of names in order
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as from some network mounts
            raise
    finally:
        os.close(descriptor)
