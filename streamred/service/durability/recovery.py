"""Rebuilding a table: its newest usable snapshot, and then a replay of the later steps."""

import logging
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime

import msgspec
from msgspec.structs import replace

from streamred.formats.messages.decoder import decoder_for
from streamred.kafka.cluster import Cluster
from streamred.kafka.errors import LostRecordsError
from streamred.kafka.records import Position, fetch_next
from streamred.service.durability.entries import FORMAT, Mark, Step, empty_ranges, newer_release
from streamred.service.durability.journal import Journal
from streamred.service.durability.snapshots import Snapshot, Snapshots, StoreError
from streamred.service.errors import InputLostError, NotYetError
from streamred.service.events import Event
from streamred.service.sources.grouping import Buffer, TopicGroup, is_overfull, next_offsets
from streamred.service.sources.input_topic import find_input
from streamred.service.tables.interfaces import Cursor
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
        self, journal: Journal, snapshots: Snapshots, head: tuple[int, Step] | None
    ) -> None:
        self.pipeline: Pipeline | None = None  # as far as the table has been rebuilt
        self.mark: Mark | None = None
        self._head_offset, self.head = head[0] if head else -1, head[1] if head else None
        self.replayed = 0
        self.is_exact = True  # or else the objects may differ, and the reduct needs a new proof
        self._journal, self._snapshots = journal, snapshots
        self._outage: StoreError | None = None
        self._input: _Input | None = None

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
        committed = cluster.committed_offsets(group, mark.setup.topic)
        try:
            self._replay_up_to(event.offsets or {}, event)
            # An age window may hold more, since all of that input now came at once.
            if pipeline.reducer.seen != event.seen or len(pipeline.reducer) < event.objects:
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
                    self.pipeline = Pipeline.restore(snapshot.meta, snapshot.arrays)
                    self.mark, self.replayed, self._input = mark, 0, None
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
                self.pipeline = Pipeline.new(step.setup.settings.live())
                self.mark = Mark(offset, step, step.setup)
            if step.sequence >= head.origin:
                return

    def _steps_after(self, mark: Mark, head: Step) -> Iterator[tuple[int, Step]]:
        if mark.step.sequence < head.sequence:
            start = mark.offset + 1 if self._is_journalled(mark) else self._journal.start()
            for offset, step in self._journal.steps(start, self._head_offset + 1):
                if step.sequence > mark.step.sequence and not head.voids(step.sequence):
                    yield offset, step

    def _replay_up_to(self, offsets: Mapping[int, int], event: Event) -> None:
        """As one step that stands in for the lost ones."""
        _, mark = self.rebuilt()
        read = next_offsets(mark.step.ranges)
        lost = replace(
            mark.step,
            kind="group",
            id=f"version {event.version}",
            sequence=mark.step.sequence + 2,  # so that it does not seem to follow
            time=datetime.fromisoformat(event.time).timestamp(),
            setup=None,
            ranges=empty_ranges(read | {p: max(at, read.get(p, 0)) for p, at in offsets.items()}),
            epochs={},
            version=event.version,
            announced=True,
            reduct=event.reduct,
            scale=event.scale,
            event=event,
        )
        self._replay(mark.offset, lost)

    def _replay(self, offset: int, step: Step) -> None:
        pipeline, mark = self.rebuilt()
        rebased = any(rebase.base == mark.step.id for rebase in step.rebases)
        follows = rebased or step.sequence == mark.step.sequence + 1
        if step.kind == "group" or not follows:
            # Where the journal has lost some steps, this group takes in their input too.
            self._input = self._input or _Input(self._journal.cluster, mark.cursor())
            pipeline.replay(self._input.group(step, verify=follows))
        if step.setup:
            pipeline.reconfigure(step.setup.settings.live(), replay=True)
            self._input = None
        # Earlier formats were written under other rules for late and outdated records.
        self.is_exact &= follows and step.format == FORMAT and step.kind != "repair"
        counts = pipeline.reducer.seen, len(pipeline.reducer)
        if self.is_exact and counts != (step.seen, step.objects):
            details = {"table": self._journal.names.table, "sequence": step.sequence}
            log.error("the same input replays to another table", extra=details)
            self.is_exact = False
        self.mark = mark.after(offset, step)
        self.replayed += 1


class _Input:
    """The records of one step after another, each fetched once."""

    def __init__(self, cluster: Cluster, cursor: Cursor) -> None:
        self._cluster, self._decoder = cluster, decoder_for(cursor.schema)
        self._topic = find_input(cluster, cursor.topic, cursor.topic_id)
        self._ends = cluster.ends(cursor.topic)
        self._buffers = {partition: Buffer(at) for partition, at in cursor.offsets.items()}

    def group(self, step: Step, *, verify: bool) -> TopicGroup:
        ends = next_offsets(step.ranges)
        buffers = {partition: self._buffers.setdefault(partition, Buffer(0)) for partition in ends}
        ranges = {partition: (buffers[partition].start, end) for partition, end in ends.items()}
        for partition, buffer in buffers.items():
            while buffer.fetched < min(ends[partition], self._ends.get(partition, 0)):
                try:
                    position = Position(buffer.fetched)
                    buffer.extend(fetch_next(self._cluster, self._topic, partition, position))
                except LostRecordsError as error:
                    raise InputLostError(f"{error} No snapshot covers that input.") from None
        parts = {partition: buffers[partition].peek(end) for partition, end in ends.items()}
        group = TopicGroup.of(ranges, parts, self._decoder, step.time)
        is_short = any(buffers[partition].fetched < end for partition, end in ends.items())
        if is_short or (verify and group.checksum != step.checksum):
            used = (
                f"partition {p}, offsets {a} to {b - 1}" for p, (a, b) in ranges.items() if a < b
            )
            raise InputLostError(
                f"topic {self._topic.name}, {'; '.join(used)}: these records are not the ones that "
                "were applied, as after compaction or an unclean election, and no snapshot covers "
                "them."
            )
        for partition, end in ends.items():
            buffers[partition].advance(end)
        if is_overfull(buffers.values()):
            self._buffers = {partition: Buffer(end) for partition, end in ends.items()}
        return group
