"""Taking a table: claim its journal, rebuild it, and go on past whatever was lost."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamred.engine.state import State
from streamred.model.settings.inputs import RegistryConfig
from streamred.service.durability.committer import Committer
from streamred.service.durability.entries import (
    Gap,
    Mark,
    Progress,
    Setup,
    Step,
    TopicName,
    empty_ranges,
    start_step,
    starting_at,
)
from streamred.service.durability.output import last_event, warn_of_expiry
from streamred.service.durability.recovery import Recovery, mark_of
from streamred.service.durability.writer import JournalWriter
from streamred.service.errors import InputLostError, ReopenError
from streamred.service.events import Event
from streamred.service.names import TableNames
from streamred.service.snapshots.store import Snapshot, Snapshots, SnapshotStore, StoreError
from streamred.service.sources.grouping import next_offsets
from streamred.service.sources.input_topic import epochs_before
from streamred.service.tables.interfaces import Cancelled, Role
from streamred.service.tables.pipeline import Pipeline

if TYPE_CHECKING:
    from streamred.service.monitoring.metrics import TableMetrics

log = logging.getLogger(__name__)


class Takeover:
    """Creating one claims the table. After a retriable error, `run` goes on from where it was."""

    def __init__(
        self,
        writer: JournalWriter,
        store: SnapshotStore,
        registry: RegistryConfig | None,
        first_setup: Callable[[], Setup],
        metrics: "TableMetrics | None",
    ) -> None:
        self._writer, self._store, self._first_setup = writer, store, first_setup
        self._journal = journal = writer.open()
        if journal.head() is None:
            first_setup()  # waiting for the input topic must not fill the journal with claims
        head = writer.claim()
        warn_of_expiry(journal.cluster, journal.names)
        self.snapshots: Snapshots = store.table(journal.names.table, journal.identity, metrics)
        self._recovery = Recovery(journal, self.snapshots, head, registry)
        self._orphan: Mark | None = None

    @property
    def head(self) -> Step | None:
        return self._recovery.head

    @property
    def base(self) -> Mark | None:
        """The newest step that could be rebuilt."""
        return self._recovery.mark or self._orphan

    @property
    def replayed(self) -> int:
        return self._recovery.replayed

    @property
    def erases(self) -> bool:
        return self._recovery.erases

    def run(self, is_cancelled: Cancelled) -> Committer:
        """The table, with a step pending if it cannot simply go on from the journal's newest."""
        recovery, head, gap = self._recovery, self.head, self._journal.permitted_gap()
        cluster, names = self._journal.cluster, self._journal.names
        event = last_event(cluster, names, since=(head and head.time) or 0.0)
        try:
            recovery.run(is_cancelled)
        except InputLostError:
            if not (gap and recovery.mark and recovery.mark.step.id == gap.base):
                raise
        if event and recovery.mark and not gap and event.version > recovery.mark.step.version:
            _, newest = self._journal.head() or (0, None)
            if newest != head:  # the event is a successor's, and nothing was lost
                raise ReopenError("another instance has taken it meanwhile")
            recovery.catch_up_with(event)
        if recovery.mark is None:
            self._check_never_ran(event, gap)
            return self._begin()
        pipeline, mark = recovery.rebuilt()
        if recovery.replayed and mark.step.announced:
            pipeline.reducer.adopt(mark.step.reduct, mark.step.witnesses, mark.step.scale)
        committer = Committer(self._writer, pipeline, mark, head, event)
        if gap and gap.base == mark.step.id:
            self._mend(committer, "skip", gap)
        elif head is None or head.id != mark.step.id:
            details = {"table": self._journal.names.table, "topic": self._journal.topic.name}
            log.error("the broker has lost the journal's last steps", extra=details)
            self._mend(committer, "repair")
        elif gap or not recovery.is_exact:  # any step ends a permit that proved needless
            self._mend(committer, "repair")
        elif recovery.erased and not recovery.replayed:  # so no further snapshot is due
            self.snapshots.finish_erasing(mark.step.sequence)
        return committer

    def _begin(self) -> Committer:
        """Write the first step of a table that has never run."""
        if not self._writer.holds_claim:  # an earlier try failed, and may have written it
            raise ReopenError("it has to be claimed again")
        setup = self._first_setup()
        cluster, topics = self._journal.cluster, setup.topics().items()
        progress = {role: starting_at(cluster.starts(topic.name), {}) for role, topic in topics}
        step = start_step(self._writer.signature, None, setup, progress, None)
        offset = self._writer.commit([self._journal.message(step)])
        pipeline = Pipeline.new(setup.settings.live(), setup.form())
        return Committer(self._writer, pipeline, Mark(offset, step, setup), step, None)

    def _check_never_ran(self, event: Event | None, gap: Gap | None) -> None:
        """An event or a snapshot shows that the table had a journal, which was deleted."""
        if orphan := self._find_orphan(event):
            snapshot, origin = orphan
            self._orphan = mark_of(snapshot)
            if gap and gap.base == self._orphan.step.id:
                state = State(snapshot.meta, lambda: snapshot.arrays)
                if self.snapshots.save(snapshot.sequence, snapshot.service, state).result():
                    origin.clear()
                    raise ReopenError("its snapshot now belongs to the new journal")
        if event:
            raise InputLostError(
                f"{self._journal}, is gone or empty, although topic {self._journal.names.output} "
                f"has its events up to version {event.version}."
            )
        if orphan:
            raise InputLostError(
                f"{self._journal}, is gone or empty, and so are its events, but its snapshot "
                "remains. If you deleted them to start afresh, `streamred reset` completes that."
            )

    def _find_orphan(self, event: Event | None) -> tuple[Snapshot, Snapshots] | None:
        found = []
        with suppress(*[] if event else [StoreError]):  # an outage must not hold up a new table
            former = snapshots_of(self._store, self._journal.names)
            found = [(s, snapshots) for snapshots in former if (s := next(snapshots.load(), None))]
        if not event:  # if the input is new too, so is the whole deployment
            topic_id = self._first_setup().topic_id
            found = [pair for pair in found if mark_of(pair[0]).setup.topic_id == topic_id]
        return max(found, key=lambda pair: mark_of(pair[0]).step.version, default=None)

    def _mend(self, committer: Committer, kind: str, gap: Gap | None = None) -> None:
        """The objects may differ from those of the last event, so its reduct needs a new proof."""
        mark, reducer = committer.mark, committer.pipeline.reducer
        read, setup = _after_gap(mark, gap) if gap else (self._with_epochs(mark), None)
        summary = (mark.step.announced and reducer.settle()) or reducer.summary()
        publish = mark.step.announced and summary.reduct != committer.reduct
        committer.propose(summary, read, publish=publish, kind=kind, setup=setup)

    def _with_epochs(self, mark: Mark) -> dict[Role, Progress]:
        """The step's own, and where it has none, those that its topics have now."""
        cluster, progress = self._journal.cluster, mark.step.progress()
        for role, cursor in mark.cursors().items():
            unknown = {p: at for p, at in cursor.offsets.items() if p not in cursor.epochs}
            topic = cluster.find(cursor.topic)
            found = epochs_before(cluster, topic, unknown) if topic else {}
            progress[role] = replace(progress[role].resting(), epochs={**cursor.epochs, **found})
        return progress


def snapshots_of(store: SnapshotStore, names: TableNames) -> list[Snapshots]:
    """Those of the table's present journal, and of any deleted one of that name."""
    identities = store.identities(names.table)
    return [store.table(names.table, i) for i in identities if i.split()[0] == names.journal]


def _after_gap(mark: Mark, gap: Gap) -> tuple[dict[Role, Progress], Setup]:
    """For a step that moves the table to where the operator said."""
    progress, topics = mark.step.progress(), mark.setup.topics()
    for role, jump in gap.jumps.items():
        skipped = {partition: (a, b) for partition, (a, b) in jump.offsets.items() if a != b}
        caught_up_at = time.time() if gap.lost_deletions else progress[role].caught_up_at
        ranges = empty_ranges(next_offsets(jump.offsets))
        progress[role] = Progress(ranges, jump.epochs, caught_up_at, skipped)
        topics[role] = TopicName(topics[role].name, jump.topic_id)
    setup = replace(mark.setup, topic_id=topics["input"].id, labels_topic=topics.get("labels"))
    return progress, setup
