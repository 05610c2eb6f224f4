"""Rebuilding a table: its newest usable snapshot, and then a replay of the later steps."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from streamred.model.settings.inputs import RegistryConfig
from streamred.service.durability.entries import (
    FORMAT,
    Mark,
    Progress,
    Step,
    empty_ranges,
    newer_release,
    progress_fields,
)
from streamred.service.durability.journal import Journal
from streamred.service.durability.replay import ReplayedInput
from streamred.service.errors import InputLostError, NotYetError
from streamred.service.events import Event
from streamred.service.snapshots.store import Snapshot, Snapshots, StoreError
from streamred.service.tables.interfaces import Offsets
from streamred.service.tables.pipeline import Pipeline

log = logging.getLogger(__name__)


def mark_of(snapshot: Snapshot) -> Mark:
    try:
        return msgspec.convert(snapshot.service, Mark, str_keys=True)
    except msgspec.ValidationError as error:
        raise newer_release(f"snapshot {snapshot.sequence}", error) from None


class Recovery:
    """It only reads. After a retriable error, `run` goes on from where it was."""

    def __init__(
        self,
        journal: Journal,
        snapshots: Snapshots,
        head: tuple[int, Step] | None,
        registry: RegistryConfig | None,
    ) -> None:
        self.pipeline: Pipeline | None = None  # as far as the table has been rebuilt
        self.mark: Mark | None = None
        self._head_offset, self.head = head[0] if head else -1, head[1] if head else None
        self.replayed = 0
        self.erases = False  # a replayed step may have removed data that the snapshots still hold
        self.erased = False  # the snapshot that it started from was to be the only one kept
        self.is_exact = True  # or else the objects may differ, and the reduct needs a new proof
        self._journal, self._snapshots, self._registry = journal, snapshots, registry
        self._outage: StoreError | None = None
        self._input: ReplayedInput | None = None

    def run(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        """Rebuild the table up to the journal's newest step, or a snapshot that is beyond it."""
        if self.pipeline is None or self._outage:
            self._load()
        if self.head is None:
            return
        if self.pipeline is None:
            self._load_start(self.head)
        try:
            for offset, step in self._steps_after(self.rebuilt()[1], self.head):
                if is_cancelled():
                    raise NotYetError("its recovery was cut short")
                self._replay(offset, step)
        except InputLostError:
            if self._outage:  # a snapshot may well cover what is lost
                raise self._outage from None
            raise

    def catch_up_with(self, event: Event) -> None:
        """Take in the input of steps that the journal has lost, as an event of theirs shows.

        Reading it as new would publish its changes and its dead letters a second time.
        """
        pipeline, mark = self.rebuilt()
        # Those for lag tools were committed with each step, so they reach beyond the event.
        group, cluster = self._journal.names.owner, self._journal.cluster
        topics = mark.setup.topics().items()
        committed = {role: cluster.committed_offsets(group, topic.name) for role, topic in topics}
        published: Offsets = {"input": event.offsets or {}, "labels": event.label_offsets or {}}
        try:
            self._replay_up_to(published, event)
            if not _gives(pipeline, event):
                raise InputLostError(
                    f"{self._journal}, has lost its last steps, and the input alone does not give "
                    f"the {event.objects:,} objects of version {event.version}. A change of "
                    "settings or a reset may have been among them."
                )
            self._replay_up_to(committed, event)
        except InputLostError:
            self.mark = mark  # which is where `skip` can go on from
            raise

    def rebuilt(self) -> tuple[Pipeline, Mark]:
        if self.pipeline is None or self.mark is None:
            raise InputLostError(
                f"there is no usable snapshot, and {self._journal}, no longer reaches back to the "
                "table's start."
            )
        return self.pipeline, self.mark

    def _load(self) -> None:
        self._outage = None
        try:
            for snapshot in self._snapshots.load():
                if self._is_usable(mark := mark_of(snapshot)):
                    self.pipeline = Pipeline.restore(
                        snapshot.meta, snapshot.arrays, mark.setup.form()
                    )
                    self.mark, self.replayed, self._input = mark, 0, None
                    self.erased = snapshot.erases
                    return
                details = {"table": self._journal.names.table, "sequence": snapshot.sequence}
                log.warning("snapshot skipped", extra=details | {"reason": "not of this journal"})
        except StoreError as error:
            log.warning("replaying without a snapshot", extra={"reason": str(error)})
            self._outage = error

    def _is_usable(self, mark: Mark) -> bool:
        """Whether the snapshot is of the journal's history, even of a part that it has lost."""
        head, step = self.head, mark.step
        if head is None:
            return True
        if head.voids(step.sequence):
            return False
        is_known = head.term <= step.term or any(r.base == step.id for r in head.rebases)
        # One from before the journal's start is too old to check, but is all that there is.
        return is_known or mark.offset < self._journal.start() or self._is_journalled(mark)

    def _is_journalled(self, mark: Mark) -> bool:
        if not self._journal.start() <= mark.offset <= self._head_offset:
            return False
        return any(
            s.id == mark.step.id for _, s in self._journal.steps(mark.offset, mark.offset + 1)
        )

    def _load_start(self, head: Step) -> None:
        for offset, step in self._journal.steps(self._journal.start(), self._head_offset + 1):
            if step.sequence == head.origin and step.setup:
                self.pipeline = Pipeline.new(step.setup.settings.live(), step.setup.form())
                self.mark = Mark(offset, step, step.setup)
            if step.sequence >= head.origin:
                return

    def _steps_after(self, mark: Mark, head: Step) -> Iterator[tuple[int, Step]]:
        if mark.step.sequence < head.sequence:
            start = mark.offset + 1 if self._is_journalled(mark) else self._journal.start()
            for offset, step in self._journal.steps(start, self._head_offset + 1):
                if step.sequence > mark.step.sequence and not head.voids(step.sequence):
                    yield offset, step

    def _replay_up_to(self, offsets: Offsets, event: Event) -> None:
        """As one step that stands in for the lost ones."""
        _, mark = self.rebuilt()
        progress = mark.step.progress()
        for role, read in mark.step.offsets().items():
            ends = read | {p: max(at, read.get(p, 0)) for p, at in offsets[role].items()}
            progress[role] = Progress(empty_ranges(ends), {}, progress[role].caught_up_at)
        lost = replace(
            mark.step,
            kind="group",
            id=f"version {event.version}",
            sequence=mark.step.sequence + 2,  # so that it does not seem to follow
            time=datetime.fromisoformat(event.time).timestamp(),
            setup=None,
            spans=[],
            **progress_fields(progress),
            version=event.version,
            announced=True,
            reduct=event.reduct,
            scale=event.scale,
            event=event,
        )
        self._replay(mark.offset, lost)

    def _replay(self, offset: int, step: Step) -> None:
        pipeline, mark = self.rebuilt()
        # A step also lists the rebases before it, and the journal may have lost those.
        rebased = any((r.base, r.sequence) == (mark.step.id, step.sequence) for r in step.rebases)
        follows = rebased or step.sequence == mark.step.sequence + 1
        if step.kind == "group" or not follows:
            # Where the journal has lost some steps, this group takes in their input too.
            self._input = self._input or ReplayedInput(self._journal.cluster, mark, self._registry)
            for group in self._input.groups(step, verify=follows):
                pipeline.replay(group)
        if step.setup:
            pipeline.reconfigure(step.setup.settings.live(), step.setup.form(), replay=True)
            self._input = None
        if step.announced:  # which objects are accepted depends on it
            pipeline.reducer.note_reduct(step.reduct, step.time)
        # Earlier formats were written under other rules for late and outdated records.
        self.is_exact &= follows and step.format == FORMAT and step.kind != "repair"
        counts = pipeline.reducer.seen, len(pipeline.reducer)
        if self.is_exact and counts != (step.seen, step.objects):
            details = {"table": self._journal.names.table, "sequence": step.sequence}
            log.error("the same input replays to another table", extra=details)
            self.is_exact = False
        self.mark = mark.after(offset, step)
        self.replayed += 1
        self.erases |= step.kind == "settings" or mark.setup.schema.upsert


def _gives(pipeline: Pipeline, event: Event) -> bool:
    """Whether the table is the event's, as far as input that came all at once can show that."""
    if counts := pipeline.aggregation.counts():  # how often a window widens depends on the groups
        return counts.readings == event.readings
    # An age window may hold more.
    return pipeline.reducer.seen == event.seen and len(pipeline.reducer) >= event.objects
