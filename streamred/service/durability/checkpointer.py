"""When a table takes its snapshots, and trims its journal behind them."""

import logging
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass

from kafka import errors

from streamred.engine.reducer import Reducer
from streamred.model.errors import DataError
from streamred.service.durability.journal import Journal
from streamred.service.durability.recovery import Mark
from streamred.service.durability.snapshots import Snapshots

_LAST_SNAPSHOT_SECONDS = 20  # how long one may wait for a writer, when the table is closing
_TRIM_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Writing:
    stored: Future[bool]
    offset: int
    erases: bool


class Keeper:
    """Call it only while the reducer holds committed state and nothing else."""

    def __init__(self, snapshots: Snapshots, journal: Journal, every_seconds: float) -> None:
        self._snapshots, self._journal, self._every_seconds = snapshots, journal, every_seconds
        self._unsaved = False
        self._erases = False  # older snapshots hold data that has since been deleted
        self._writing: _Writing | None = None
        self._trim_at = time.monotonic()
        self._save_at = time.monotonic() + every_seconds

    def note_step(self, *, erases: bool) -> None:
        self._unsaved, self._erases = True, self._erases or erases

    def due(self) -> bool:
        if writing := self._writing:
            return writing.stored.done()
        return self._unsaved and time.monotonic() >= self._save_at

    def tend(self, reducer: Reducer, mark: Mark) -> None:
        """Never waits for the store."""
        if self.due() and (covered := self._collect()) is not None:
            self._trim(covered, mark.step.origin)
        if self.due():
            self._save(reducer, mark)

    def finish(self, reducer: Reducer, mark: Mark) -> None:
        """Take a last snapshot, unless the store has this state already."""
        self._await()
        if self._unsaved and not self._writing:
            self._save(reducer, mark)
            self._await()

    def _save(self, reducer: Reducer, mark: Mark) -> None:
        keep = 1 if self._erases else 2
        stored = self._snapshots.save(mark.step.sequence, mark.stored(), reducer.state(), keep)
        self._writing = _Writing(stored, mark.offset, self._erases)
        self._unsaved = self._erases = False
        self._save_at = time.monotonic() + self._every_seconds

    def _await(self) -> None:
        if self._writing and wait([self._writing.stored], _LAST_SNAPSHOT_SECONDS).done:
            self._collect()

    def _collect(self) -> int | None:
        """The journal's offset that the finished write covers, if it succeeded."""
        writing, self._writing = self._writing, None
        if writing and not writing.stored.result():
            self.note_step(erases=writing.erases)
            return None
        return writing.offset if writing else None

    def _trim(self, covered: int, origin: int) -> None:
        if time.monotonic() < self._trim_at:
            return
        self._trim_at = time.monotonic() + _TRIM_SECONDS
        try:
            self._journal.trim(covered, origin)
        except (errors.KafkaError, DataError) as error:  # a long journal does no harm
            details = {"table": self._journal.names.table, "reason": str(error)}
            log.warning("journal not trimmed", extra=details)
