"""Each table's snapshots: where they are, and how they are saved in the background and read."""

import hashlib
import logging
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from streamred.engine.state import State
from streamred.model.errors import ConfigError, TransientError
from streamred.service.snapshots.files import File, TableFiles
from streamred.service.snapshots.folder import Folder
from streamred.service.snapshots.format import FORMAT as FORMAT
from streamred.service.snapshots.format import DamagedError, Owner
from streamred.service.snapshots.format import Snapshot as Snapshot
from streamred.service.snapshots.reader import read_snapshot
from streamred.service.snapshots.writer import SnapshotWriter

if TYPE_CHECKING:
    from streamred.service.monitoring.metrics import TableMetrics
    from streamred.service.snapshots.bucket import Bucket

_MOST_LISTINGS = 10  # for a reader whose snapshots an owner keeps deleting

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
                files = TableFiles(self._files, folder)
                for file in files.listed("snapshot"):
                    with suppress(DamagedError, FileNotFoundError):
                        owner = files.open(file.name).header.owner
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
        self._writers, self._owner, self._metrics = writers, owner, metrics
        self.folder = _folder_name(owner)
        self._files = TableFiles(files, self.folder)
        self._writer = SnapshotWriter(self._files, owner, self._report_undeleted)

    def save(
        self, sequence: int, service: dict[str, Any], state: State, keep: int = 2
    ) -> Future[bool]:
        """Return at once. The result says if it was stored; a failure is logged and counted.

        Wait for it before the next. With `keep` 1, nothing of a departed object stays in the store.
        """
        return self._writers.submit(self._save, sequence, service, state, keep)

    def finish_erasing(self, sequence: int) -> None:
        """Delete what a crash may have left behind that snapshot. Call it before any `save`."""
        try:
            self._writer.finish_erasing(sequence)
        except self._files.errors as error:  # the next snapshot will do it
            self._report("old snapshot not deleted", reason=_first_line(error))

    def load(self) -> Iterator[Snapshot]:
        """The sound snapshots, newest first, each read when asked for.

        Raises `StoreError`, or `NewerReleaseError` on coming to a later release's snapshot.
        """
        tried: set[File] = set()
        with _store_errors(self._files, self._owner[0]):
            for _ in range(_MOST_LISTINGS):
                for file in [file for file in self._files.listed("snapshot") if file not in tried]:
                    tried.add(file)
                    try:
                        yield read_snapshot(self._files, file, self._owner)
                    except (DamagedError, FileNotFoundError) as fault:
                        if file not in self._files.listed("snapshot"):
                            break  # the owner has deleted it, and so has stored a newer one
                        path, reason = self._files.path(file.name), _first_line(fault)
                        self._report("snapshot skipped", path=path, reason=reason)
                else:
                    return
        raise StoreError(
            f"snapshots of table {self._owner[0]!r}: its owner replaces them faster than they can "
            "be read. Try again, or raise `snapshots.every`."
        )

    def names(self) -> list[str]:
        """Of all the stored files, newest first. None is read. Raises `StoreError`."""
        with _store_errors(self._files, self._owner[0]):
            return [file.name for file in self._files.listed()]

    def clear(self) -> None:
        """Delete them all, and then their parts. Raises `StoreError`."""
        with _store_errors(self._files, self._owner[0]):
            for file in sorted(self._files.listed(), key=lambda file: file.kind != "snapshot"):
                self._files.delete(file.name)

    def _save(self, sequence: int, service: dict[str, Any], state: State, keep: int) -> bool:
        started = time.monotonic()
        try:
            written = self._writer.save(sequence, service, state, keep)
        except Exception as error:  # the stream goes on, and the journal covers what is unsaved
            self._report("snapshot failed", reason=_first_line(error))
            return False
        if self._metrics:
            self._metrics.snapshot(time.monotonic() - started, written)
        return True

    def _report_undeleted(self, name: str, error: Exception) -> None:
        path = self._files.path(name)
        self._report("old snapshot not deleted", path=path, reason=_first_line(error))

    def _report(self, message: str, **details: str) -> None:
        log.warning(message, extra={"table": self._owner[0], **details})
        if self._metrics:
            self._metrics.error("snapshot")


def _file_name(table: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", table)[:60]


def _folder_name(owner: Owner) -> str:
    """The hash tells tables apart; the name only helps a person to find the folder."""
    return f"{_file_name(owner[0])}-{hashlib.sha256(msgspec.json.encode(owner)).hexdigest()[:16]}"


@contextmanager
def _store_errors(files: "Folder | Bucket | TableFiles", table: str) -> Iterator[None]:
    try:
        yield
    except files.errors as error:
        raise StoreError(
            f"snapshots of table {table!r}: {_first_line(error)}. "
            "Check `snapshots` in the configuration, and that the folder or the store is usable."
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
