"""Each table's snapshots: how they are named, saved in the background, found and pruned."""

import hashlib
import logging
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from streamred.model.errors import ConfigError, TransientError
from streamred.service.snapshots.folder import Folder
from streamred.service.snapshots.format import FORMAT as FORMAT
from streamred.service.snapshots.format import (
    DamagedError,
    Owner,
    SnapshotFile,
    State,
    encode,
)
from streamred.service.snapshots.format import Snapshot as Snapshot

if TYPE_CHECKING:
    from streamred.service.snapshots.bucket import Bucket
    from streamred.service.telemetry.metrics import TableMetrics

_WHOLE = re.compile(r"(\d{20})\.snapshot")
_PARTIAL = re.compile(r"(\d{20})\.\w+\.partial")

log = logging.getLogger(__name__)


class StoreError(TransientError):
    """The folder or the store does not answer, which is not to say that it has no snapshot."""


class SnapshotStore:
    """One for the process. Creating it checks the settings, and writes and sends nothing."""

    def __init__(self, path: str | Path, options: Mapping[str, str] | None = None) -> None:
        self._files: Folder | Bucket
        if "://" in str(path):
            from streamred.service.snapshots import bucket  # slow to load

            self._files = bucket.Bucket(str(path), options or {})
        elif options:
            raise ConfigError("snapshots.options: a folder takes none. Use an s3:// path.")
        else:
            self._files = Folder(Path(path))
        self.location: str = self._files.location  # for people and for comparison; never a secret
        # Two, so that one large table does not hold up the rest.
        self._writers = ThreadPoolExecutor(2, thread_name_prefix="snapshot")

    def probe(self) -> None:
        """Refuse a folder that can never be written. A full disk or an outage is retriable."""
        self._files.probe()

    def check(self) -> None:
        """Raises unless a snapshot could be stored right now. Nothing is left behind."""
        try:
            self._files.check(f"{uuid.uuid4().hex}.probe")
        except self._files.errors as error:
            raise StoreError(
                f"{_first_line(error)}. Check `snapshots` in the configuration, and that this "
                "user may list, write and delete there."
            ) from None

    def table(self, name: str, identity: str, metrics: "TableMetrics | None" = None) -> "Snapshots":
        """`identity` names the history that sequence numbers count in, such as a journal."""
        return Snapshots(self._files, self._writers, (name, identity), metrics)

    def identities(self, name: str) -> list[str]:
        """Those under which the table has a snapshot with a sound header. Raises `StoreError`."""
        found = set()
        with _store_errors(self._files, name):
            for folder in self._files.folders():
                if folder.rpartition("-")[0] != _file_name(name):
                    continue
                for _, path in _list(self._files, folder, _WHOLE):
                    with suppress(DamagedError, FileNotFoundError):
                        owner = _open(self._files, path).header.owner
                        if owner[0] == name and _folder_name(owner) == folder:
                            found.add(owner[1])
        return sorted(found)

    def close(self) -> None:
        """Drop the snapshots that have not begun, and wait for the others."""
        self._writers.shutdown(cancel_futures=True)


class Snapshots:
    """One table's snapshots. Instances may share them without a lock."""

    def __init__(
        self,
        files: "Folder | Bucket",
        writers: ThreadPoolExecutor,
        owner: Owner,
        metrics: "TableMetrics | None",
    ) -> None:
        self._files, self._writers, self._owner, self._metrics = files, writers, owner, metrics
        self.folder = _folder_name(owner)

    def save(
        self, sequence: int, service: dict[str, Any], state: State, keep: int = 2
    ) -> Future[bool]:
        """Return at once. The result says if it was stored; a failure is logged and counted."""
        return self._writers.submit(self._save, sequence, service, state, keep)

    def load(self) -> Iterator[Snapshot]:
        """The sound snapshots, newest first, each read when asked for.

        Raises `StoreError`, or `NewerReleaseError` on coming to a later release's snapshot.
        """
        with _store_errors(self._files, self._owner[0]):
            for sequence, path in self._list(_WHOLE):
                try:
                    file = _open(self._files, path)
                    if (file.header.owner, file.header.sequence) != (self._owner, sequence):
                        raise DamagedError("it belongs to another table or moment")
                    yield file.load()
                except (DamagedError, FileNotFoundError) as fault:
                    self._report("snapshot skipped", path=path, reason=str(fault))

    def sequences(self) -> list[int]:
        """Those of the stored files, newest first. No file is read. Raises `StoreError`."""
        with _store_errors(self._files, self._owner[0]):
            return [sequence for sequence, _ in self._list(_WHOLE)]

    def clear(self) -> None:
        """Delete them all. Raises `StoreError`."""
        with _store_errors(self._files, self._owner[0]):
            for _, path in self._list(_WHOLE) + self._list(_PARTIAL):
                self._files.delete(path)

    def _save(self, sequence: int, service: dict[str, Any], state: State, keep: int) -> bool:
        started = time.monotonic()
        try:
            self._prune(_PARTIAL, sequence + 1, 0)
            chunks = encode(self._owner, sequence, service, state)
            self._files.write(f"{self.folder}/{sequence:020}.snapshot", chunks)
            self._prune(_WHOLE, sequence, keep - 1)
        except Exception as error:  # the stream goes on, and the journal covers what is unsaved
            self._report("snapshot failed", reason=_first_line(error))
            return False
        if self._metrics:
            self._metrics.snapshot(time.monotonic() - started)
        return True

    def _prune(self, kind: re.Pattern[str], before: int, keep: int) -> None:
        """Later files are a successor's, which a former owner that wakes up must not delete."""
        for path in [path for sequence, path in self._list(kind) if sequence < before][keep:]:
            try:
                self._files.delete(path)
            except self._files.errors as error:  # the next save tries again
                self._report("old snapshot not deleted", path=path, reason=_first_line(error))

    def _list(self, kind: re.Pattern[str]) -> list[tuple[int, str]]:
        return _list(self._files, self.folder, kind)

    def _report(self, message: str, **details: str) -> None:
        log.warning(message, extra={"table": self._owner[0], **details})
        if self._metrics:
            self._metrics.error("snapshot")


def _file_name(table: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", table)[:60]


def _folder_name(owner: Owner) -> str:
    """The hash tells tables apart; the name only helps a person to find the folder."""
    return f"{_file_name(owner[0])}-{hashlib.sha256(msgspec.json.encode(owner)).hexdigest()[:16]}"


def _list(files: "Folder | Bucket", folder: str, kind: re.Pattern[str]) -> list[tuple[int, str]]:
    """Sequence numbers and paths, newest first. Files with other names are left alone."""
    matches = filter(None, map(kind.fullmatch, files.names(folder)))
    return sorted(((int(match[1]), f"{folder}/{match[0]}") for match in matches), reverse=True)


def _open(files: "Folder | Bucket", path: str) -> SnapshotFile:
    return SnapshotFile(f"{files.location}/{path}", files.size(path), partial(files.read, path))


@contextmanager
def _store_errors(files: "Folder | Bucket", table: str) -> Iterator[None]:
    try:
        yield
    except files.errors as error:
        raise StoreError(
            f"snapshots of table {table!r}: {_first_line(error)}. "
            "Check `snapshots` in the configuration, and that the folder or the store is usable."
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
