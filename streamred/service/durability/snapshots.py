"""A table's state as one file, kept in a folder or in an S3-compatible store.

A file is `_PREFIX`, a JSON header, and then the bytes of each array that the header lists. The
prefix has the header's checksum and the header has each array's, so every byte is covered.
"""

import errno
import hashlib
import logging
import os
import re
import socket
import struct
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamred.model.arrays import Bytes
from streamred.model.errors import ConfigError, NewerReleaseError, StreamredError, suggestion
from streamred.model.stored import check_format

if TYPE_CHECKING:
    from streamred.service.telemetry.metrics import TableMetrics

FORMAT = 1
_MAGIC = b"streamred snapshot\n"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sIII")  # magic, format, header's length, its checksum
_FILE_NAME = re.compile(r"(?P<sequence>\d{20})\.(?:snapshot|(?P<partial>\w+\.partial))")
_PART_BYTES = 8 << 20
_WRONG_PLACE = errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.ENOTDIR, errno.ENOENT

log = logging.getLogger(__name__)


class StoreError(StreamredError):
    """The folder or the store does not answer. Unlike a missing snapshot, this may pass."""


class State(Protocol):
    @property
    def meta(self) -> dict[str, Any]: ...

    def arrays(self) -> Mapping[str, NDArray[Any]]:
        """Called on a writer's thread."""


@dataclass(frozen=True)
class Snapshot:
    sequence: int
    service: dict[str, Any]  # as given to `save`
    meta: dict[str, Any]  # this and the arrays are for `Reducer.restore`
    arrays: dict[str, NDArray[Any]]


class _Array(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    by_column: bool
    size: int
    checksum: int


class _Header(msgspec.Struct):
    owner: tuple[str, str]
    sequence: int
    service: dict[str, Any]
    meta: dict[str, Any]
    arrays: list[_Array]


class SnapshotStore:
    """One for the process. Creating it checks the settings, and touches no disk or network."""

    def __init__(self, path: str | Path, options: Mapping[str, str] | None = None) -> None:
        self._files: _Folder | _Bucket
        if "://" in str(path):
            self._files = _Bucket(str(path), dict(options or {}))
        elif options:
            raise ConfigError("snapshots.options: a folder takes none. Use an s3:// path.")
        else:
            self._files = _Folder(Path(path))
        self.location: str = self._files.location  # for people and for comparison; never a secret
        # Two, so that one large table does not hold up the rest.
        self._writers = ThreadPoolExecutor(2, thread_name_prefix="snapshot")

    def probe(self) -> None:
        """Refuse a folder that can never be written. A full disk or an outage may pass."""
        if isinstance(self._files, _Folder):
            self._files.probe()

    def table(self, name: str, identity: str, metrics: "TableMetrics | None" = None) -> "Snapshots":
        """`identity` names the history that sequence numbers count in, such as a journal."""
        return Snapshots(self._files, self._writers, (name, identity), metrics)

    def close(self) -> None:
        """Drop the snapshots that have not begun, and wait for the others."""
        self._writers.shutdown(cancel_futures=True)


class Snapshots:
    """One table's snapshots. Instances may share them without a lock."""

    def __init__(
        self,
        files: "_Folder | _Bucket",
        writers: ThreadPoolExecutor,
        owner: tuple[str, str],
        metrics: "TableMetrics | None",
    ) -> None:
        self._files, self._writers, self._owner, self._metrics = files, writers, owner, metrics
        # The hash tells tables apart; the name only helps a person to find the folder.
        digest = hashlib.sha256(msgspec.json.encode(owner)).hexdigest()[:16]
        self.folder = f"{re.sub(r'[^A-Za-z0-9_-]', '_', owner[0])[:60]}-{digest}"

    def save(
        self, sequence: int, service: dict[str, Any], state: State, keep: int = 2
    ) -> Future[bool]:
        """Return at once. The result says if it was stored; a failure is logged and counted."""
        return self._writers.submit(self._save, sequence, service, state, keep)

    def load(self) -> Iterator[Snapshot]:
        """The sound snapshots, newest first, each read when asked for. Raises `StoreError`."""
        try:
            for sequence, path in self._list(partial=False):
                try:
                    yield self._read(sequence, path)
                except NewerReleaseError:
                    raise
                except (ValueError, TypeError, FileNotFoundError) as fault:
                    self._report("snapshot skipped", path=path, reason=str(fault))
        except self._files.errors as error:
            raise self._unreachable(error) from None

    def sequences(self) -> list[int]:
        """Those of the stored files, newest first. None is read. Raises `StoreError`."""
        try:
            return [sequence for sequence, _ in self._list(partial=False)]
        except self._files.errors as error:
            raise self._unreachable(error) from None

    def clear(self) -> None:
        """Delete them all. Raises `StoreError`."""
        try:
            for _, path in self._list(partial=False) + self._list(partial=True):
                self._files.delete(path)
        except self._files.errors as error:
            raise self._unreachable(error) from None

    def _save(self, sequence: int, service: dict[str, Any], state: State, keep: int) -> bool:
        started = time.monotonic()
        try:
            # Later files are a successor's. A woken former owner must never delete them.
            for number, path in self._list(partial=True):
                if number <= sequence:
                    self._files.delete(path)
            chunks = _encode(_Header(self._owner, sequence, service, state.meta, []), state)
            self._files.write(f"{self.folder}/{sequence:020}.snapshot", chunks)
            older = [path for number, path in self._list(partial=False) if number < sequence]
            for path in older[keep - 1 :]:
                self._files.delete(path)
        except Exception as error:  # the stream goes on, and the journal covers the gap
            self._report("snapshot failed", reason=_first_line(error))
            return False
        if self._metrics:
            self._metrics.snapshot(time.monotonic() - started)
        return True

    def _read(self, sequence: int, path: str) -> Snapshot:
        position, end = 0, self._files.size(path)

        def take(size: int, checksum: int | None = None) -> Bytes:
            nonlocal position
            if position + size > end:
                raise ValueError("it is cut short")
            data = self._files.read(path, position, size)
            if checksum is not None and crc32c(data.data) != checksum:
                raise ValueError("its checksum is wrong")
            position += size
            return data

        magic, version, size, checksum = _PREFIX.unpack(take(_PREFIX.size).data)
        if magic != _MAGIC:
            raise ValueError("it is not a snapshot")
        if version != FORMAT:
            # Format 1's checksum leaves out the version. Every later format's must include it.
            if (version ^ 1).bit_count() != 1 or crc32c(take(size).data) != checksum:
                check_format(f"Snapshot {path}", version, FORMAT)
            raise ValueError("its version is damaged")
        header = msgspec.json.decode(take(size, checksum).data, type=_Header)
        if (header.owner, header.sequence) != (self._owner, sequence):
            raise ValueError("it belongs to another table or moment")
        arrays = {}
        for array in header.arrays:
            values = take(array.size, array.checksum).view(array.dtype)  # refuses Python objects
            arrays[array.name] = values.reshape(array.shape, order="F" if array.by_column else "C")
        return Snapshot(sequence, header.service, header.meta, arrays)

    def _list(self, *, partial: bool) -> list[tuple[int, str]]:
        """Sequence numbers and paths, newest first. Files that we did not name are left alone."""
        matches = map(_FILE_NAME.fullmatch, self._files.names(self.folder))
        ours = [match for match in matches if match and bool(match["partial"]) == partial]
        return sorted(((int(m["sequence"]), f"{self.folder}/{m[0]}") for m in ours), reverse=True)

    def _report(self, message: str, **details: str) -> None:
        log.warning(message, extra={"table": self._owner[0], **details})
        if self._metrics:
            self._metrics.error("snapshot")

    def _unreachable(self, error: Exception) -> StoreError:
        return StoreError(
            f"snapshots of table {self._owner[0]!r}: {_first_line(error)}. "
            "Check `snapshots` in the configuration, and that the folder or the store is usable."
        )


def _encode(header: _Header, state: State) -> list[memoryview]:
    bodies = []
    for name, array in state.arrays().items():
        by_column = not array.flags.c_contiguous and array.flags.f_contiguous
        body = array.ravel("F" if by_column else "C").view(np.uint8).data
        entry = _Array(name, array.dtype.str, array.shape, by_column, len(body), crc32c(body))
        header.arrays.append(entry)
        bodies.append(body)
    text = msgspec.json.encode(header)
    return [memoryview(_PREFIX.pack(_MAGIC, FORMAT, len(text), crc32c(text)) + text), *bodies]


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


class _Folder:
    errors: tuple[type[Exception], ...] = (OSError,)

    def __init__(self, root: Path) -> None:
        self._root = root
        self.location = f"{socket.gethostname()}:{os.path.abspath(root)}"  # noqa: PTH100

    def probe(self) -> None:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._root).close()
        except OSError as error:
            if error.errno in _WRONG_PLACE:
                raise ConfigError(
                    f"snapshots.path: cannot write in {self._root}: {error.strerror}. Name a "
                    "folder that this user may write, such as /var/lib/streamred/state in the "
                    "container or under systemd."
                ) from None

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
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
        for folder in final.parent, self._root:  # the new names must last before old files go
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)


class _Bucket:
    OPTIONS = (
        "access_key_id",
        "endpoint",
        "machine_credentials",
        "region",
        "secret_access_key",
        "server_side_encryption",
        "session_token",
        "sse_kms_key_id",
        "virtual_hosted_style_request",
    )

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        self.errors: tuple[type[Exception], ...] = (OSError, BaseError)
        self._check(url, options)
        self.location = url.rstrip("/")
        endpoint = options.get("endpoint") or os.environ.get("AWS_ENDPOINT_URL", "")
        try:
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": endpoint.startswith("http://")},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                **options,
            )
        except (BaseError, ValueError) as error:
            raise ConfigError(f"snapshots: {_first_line(error)}") from None

    def _check(self, url: str, options: dict[str, Any]) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/.*)?", url):
            raise ConfigError("snapshots.path: give a folder, or a URL like s3://bucket/prefix.")
        for key in options:
            if key not in self.OPTIONS:
                hint = suggestion(key, self.OPTIONS)
                raise ConfigError(f"snapshots.options.{key}: unknown setting. {hint}")
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", options.get("endpoint", "http://x")):
            raise ConfigError("snapshots.options.endpoint: give a URL like https://host:9000.")
        # Without keys the client would ask the cloud's metadata address for some.
        may_ask_machine = options.pop("machine_credentials", "false").lower() == "true"
        keys = "access_key_id", "secret_access_key"
        has_keys = all(options.get(key) or os.environ.get(f"AWS_{key.upper()}") for key in keys)
        if not has_keys and not may_ask_machine:
            raise ConfigError(
                "snapshots.options: the store needs `access_key_id` and `secret_access_key`. "
                "To use the role of this machine or pod instead, set `machine_credentials: true`."
            )

    def names(self, folder: str) -> list[str]:
        listing = self._store.list_with_delimiter(folder)
        return [entry["path"].rpartition("/")[2] for entry in listing["objects"]]

    def size(self, path: str) -> int:
        return self._store.head(path)["size"]

    def read(self, path: str, start: int, size: int) -> Bytes:
        """In parts, so that the client's time limit holds for any size."""
        data = np.empty(size, np.uint8)

        def fetch(at: int) -> None:
            part = data[at : at + _PART_BYTES]
            body = self._store.get_range(path, start=start + at, length=len(part))
            part[:] = np.frombuffer(memoryview(body), np.uint8)

        with ThreadPoolExecutor(4) as readers:
            list(readers.map(fetch, range(0, size, _PART_BYTES)))
        return data

    def write(self, path: str, chunks: list[memoryview]) -> None:
        """The store shows an object only once all of it has arrived."""
        if sum(map(len, chunks)) <= _PART_BYTES:
            self._store.put(path, b"".join(chunks))
            return
        parts = (c[at : at + _PART_BYTES] for c in chunks for at in range(0, len(c), _PART_BYTES))
        self._store.put(path, map(bytes, parts), chunk_size=_PART_BYTES, max_concurrency=4)

    def delete(self, path: str) -> None:
        self._store.delete(path)
