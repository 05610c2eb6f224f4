"""When a table takes its snapshots, and trims its journal behind them."""

import logging
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass

import msgspec

from streamred.model.errors import StreamredError
from streamred.service.durability.entries import Mark
from streamred.service.durability.journal import Journal
from streamred.service.snapshots.store import Snapshots
from streamred.service.tables.pipeline import Pipeline

_LAST_SNAPSHOT_SECONDS = 20  # twice this must fit in the minute that a stop is allowed
_TRIM_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Writing:
    stored: Future[bool]
    mark: Mark
    erases: bool


class Checkpointer:
    """Call it only while the pipeline holds committed state and nothing else."""

    def __init__(
        self, pipeline: Pipeline, snapshots: Snapshots, journal: Journal, every_seconds: float
    ) -> None:
        self._pipeline, self._snapshots, self._journal = pipeline, snapshots, journal
        self._every_seconds = every_seconds
        self._unsaved = False
        self._erases = False  # older snapshots hold data that has since been deleted
        self._writing: _Writing | None = None
        self._trim_at = time.monotonic()
        self._save_at = time.monotonic() + every_seconds

    def note_step(self, *, erases: bool, urgent: bool = False) -> None:
        """An `urgent` step is one that a replay might not get past."""
        self._unsaved, self._erases = True, self._erases or erases
        if urgent:
            self._save_at = time.monotonic()

    def is_due(self) -> bool:
        if writing := self._writing:
            return writing.stored.done()
        return self._unsaved and time.monotonic() >= self._save_at

    def maintain(self, mark: Mark) -> bool:
        """Returns whether a snapshot has just been stored. It never waits for the store."""
        if stored := self._collect() if self.is_due() else None:
            self._trim(stored)
        if self.is_due():
            self._save(mark)
        return stored is not None

    def start_last(self, mark: Mark) -> None:
        """Give `finish` a head start."""
        if self._unsaved and not self._writing:
            self._save(mark)

    def finish(self, mark: Mark) -> None:
        """Take a last snapshot, unless the store has this state already."""
        self._await()
        if self._unsaved and not self._writing:
            self._save(mark)
            self._await()

    def _save(self, mark: Mark) -> None:
        keep, service = 1 if self._erases else 2, msgspec.to_builtins(mark, str_keys=True)
        stored = self._snapshots.save(mark.step.sequence, service, self._pipeline.state(), keep)
        self._writing = _Writing(stored, mark, self._erases)
        self._unsaved = self._erases = False
        self._save_at = time.monotonic() + self._every_seconds

    def _await(self) -> None:
        if self._writing and wait([self._writing.stored], _LAST_SNAPSHOT_SECONDS).done:
            self._collect()

    def _collect(self) -> Mark | None:
        """The step that the finished write covers, if it succeeded."""
        writing, self._writing = self._writing, None
        if writing and not writing.stored.result():
            self.note_step(erases=writing.erases)
            return None
        return writing.mark if writing else None

    def _trim(self, stored: Mark) -> None:
        if time.monotonic() < self._trim_at:
            return
        self._trim_at = time.monotonic() + _TRIM_SECONDS
        try:
            self._journal.trim(stored.offset, stored.step.origin, stored.setup.topic)
        except StreamredError as error:  # a long journal does no harm
            details = {"table": self._journal.names.table, "reason": str(error)}
            log.warning("journal not trimmed", extra=details)
