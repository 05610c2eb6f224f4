"""Topics as a table's sink, exactly once. docs/internals/protocol.md gives the protocol."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from streamred.config.model import Config
from streamred.model.errors import StreamredError
from streamred.service.durability.changes import present_setup
from streamred.service.durability.checkpointer import Checkpointer
from streamred.service.durability.entries import Claim, Setup, Step
from streamred.service.durability.journal import Journal
from streamred.service.durability.takeover import Takeover
from streamred.service.durability.writer import JournalWriter
from streamred.service.errors import (
    InputLostError,
    ReopenError,
    SnapshotElsewhereError,
    TombstonesLostError,
)
from streamred.service.fleet import Fleet
from streamred.service.names import TableNames
from streamred.service.sinks.owner import Owner
from streamred.service.sinks.remedies import snapshot_elsewhere, with_remedy
from streamred.service.tables.interfaces import Bookmark, Cancelled, InputGroup
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.pipeline import Outcome, Pipeline

_OPERATOR_SECONDS = 2.0  # between looks at what an operator may have done

log = logging.getLogger(__name__)


class TopicSink:
    """Its table is being taken over, or has an `Owner`, or is blocked until an operator acts."""

    def __init__(
        self, config: Config, fleet: Fleet, monitor: Monitor, *, until_end: bool = False
    ) -> None:
        self._name, self._table = monitor.name, config.tables[monitor.name]
        self._fleet, self._monitor, self._until_end = fleet, monitor, until_end
        self._cluster, self._snapshot_seconds = fleet.watcher.cluster, config.snapshots.every
        self._registry = config.schema_registry
        self._names = TableNames.of(self._name, self._table)
        claim = Claim(fleet=fleet.name, instance=fleet.instance, state="owns")
        self._writer = JournalWriter(
            self._cluster, self._names, claim, fleet.store.location, self._is_assigned
        )
        self._takeover: Takeover | None = None
        self._owner: Owner | None = None
        self._elsewhere: SnapshotElsewhereError | None = None
        self._blocked_on: object = None  # what `_operator_state` was
        self._unannounced: dict[str, Any] | None = None  # why it is blocked, for the journal
        self._look_at = 0.0

    def restore(self, is_leaving: Cancelled) -> tuple[Pipeline, Bookmark]:
        if self._elsewhere and not self.can_resume():
            raise self._elsewhere.with_traceback(None)
        self._elsewhere = self._unannounced = None
        with self._forgetting_if_stale():
            self._owner = owner = self._owner or self._take_over(is_leaving)
            owner.configure(self._table, is_lone=self._fleet.is_lone)
        pipeline, mark = owner.committer.pipeline, owner.committer.mark
        return pipeline, Bookmark(mark.setup.form(), mark.cursors(), pipeline.aggregation.spans())

    def deliver(self, group: InputGroup, outcome: Outcome) -> None:
        if self._owner is None:
            raise ReopenError("it has no owner")
        with self._forgetting_if_stale():
            self._owner.deliver(group, outcome)

    def is_due(self) -> bool:
        return bool((owner := self._owner) and owner.is_due())

    def maintain(self) -> None:
        if owner := self._owner:
            with self._forgetting_if_stale():
                owner.maintain()
            if owner.has_new_permit():
                raise ReopenError("its new settings have been allowed")

    def prepare_to_close(self) -> None:
        if self._owner:
            self._owner.start_last_snapshot()

    def report_outage(self, outage: str) -> None:
        self._writer.report_outage(outage)

    def stop(self, error: Exception) -> Exception:
        base = head = None
        if self._owner:
            self._owner.finish()
            base = self._owner.committer.mark
        elif self._takeover:
            base, head = self._takeover.base, self._takeover.head
        base = base if isinstance(error, InputLostError) else None
        lost_deletions = isinstance(error, TombstonesLostError)
        error = with_remedy(error, self._name, base, head)
        self._block(state="stopped", problem=str(error), base=base, lost_deletions=lost_deletions)
        return error

    def can_resume(self) -> bool:
        if time.monotonic() < self._look_at:
            return False
        self._announce_block()
        state = self._operator_state()
        return state is not None and state != self._blocked_on

    def close(self) -> None:
        if self._owner:
            self._owner.finish()
        if self._name in self._fleet.leases and self._fleet.watcher.is_reachable:
            self._writer.announce(state="left")
        self._owner = self._takeover = None

    def _take_over(self, is_leaving: Cancelled) -> Owner:
        store, metrics = self._fleet.store, self._monitor.metrics
        takeover = self._takeover or Takeover(
            self._writer, store, self._registry, self._first_setup, metrics
        )
        self._takeover = takeover
        try:
            committer = takeover.run(is_leaving)
        except InputLostError as error:
            if takeover.head and (other := self._other_store(takeover.head)):
                raise self._leave_to(*other, takeover, error) from None
            raise
        log.info("recovered", extra={"table": self._name, "steps_replayed": takeover.replayed})
        journal, pipeline = self._writer.journal, committer.pipeline
        checkpointer = Checkpointer(pipeline, takeover.snapshots, journal, self._snapshot_seconds)
        if takeover.replayed:
            checkpointer.note_step(erases=takeover.erases)
        self._takeover = None
        return Owner(self._writer, committer, checkpointer, self._monitor)

    def _first_setup(self) -> Setup:
        return present_setup(self._cluster, self._table, wait=not self._until_end)

    def _other_store(self, head: Step) -> tuple[str, str] | None:
        """A place out of this instance's reach that may have a snapshot, and whose it is."""
        location, places = self._fleet.store.location, head.snapshots
        if head.format == 1 and "://" not in location and head.instance != self._fleet.instance:
            places = {"its `snapshots.path`": head.instance}  # that format does not say where
        others = [(place, owner) for place, owner in places.items() if owner and place != location]
        return others[-1] if others else None

    def _leave_to(
        self, place: str, instance: str, takeover: Takeover, cause: Exception
    ) -> StreamredError:
        problem = snapshot_elsewhere(cause, self._name, place, instance)
        self._block(state="waiting", problem=problem, base=takeover.base)
        self._fleet.leave_to(instance, self._name)
        if self._until_end and not self._fleet.has_peer(instance):
            return StreamredError(problem)
        self._elsewhere = SnapshotElsewhereError(problem)
        return self._elsewhere

    def _block(self, **claim: Any) -> None:
        self._owner = self._takeover = None
        self._unannounced = claim
        self._announce_block()
        self._blocked_on = self._operator_state() if self._fleet.watcher.is_reachable else None

    def _announce_block(self) -> None:
        """Tried until it succeeds, since `skip` goes by this claim."""
        claim = self._unannounced
        if claim and self._fleet.watcher.is_reachable and self._writer.announce(**claim):
            self._unannounced = None

    def _operator_state(self) -> tuple[int | None, list[str]] | None:
        """It changes with a reset, a permit or a restored snapshot. None if it cannot be read."""
        self._look_at = time.monotonic() + _OPERATOR_SECONDS
        with suppress(StreamredError):
            journal, files = Journal(self._cluster, self._names), []
            with suppress(StreamredError):
                files = self._fleet.store.table(self._name, journal.identity).names()
            return journal.operator_offset(), files
        return None

    def _is_assigned(self) -> bool:
        return self._fleet.confirms(self._name)

    @contextmanager
    def _forgetting_if_stale(self) -> Iterator[None]:
        try:
            yield
        except ReopenError:
            self._owner = self._takeover = None
            raise
