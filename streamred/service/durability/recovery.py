"""Rebuilding a table: the newest snapshot that the journal vouches for, and then a replay."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from streamred.engine.reducer import Reducer
from streamred.formats.messages.json import MessageDecoder
from streamred.kafka.cluster import Cluster, Topic
from streamred.kafka.records import MissingInputError, fetch_next
from streamred.model.errors import ConfigError, DataError
from streamred.service.durability.journal import Journal, Setup, Step
from streamred.service.durability.snapshots import Snapshots, StoreError
from streamred.service.tables.grouping import Buffer, TopicGroup
from streamred.service.tables.topics import NotYetError

log = logging.getLogger(__name__)


class Mark(msgspec.Struct, frozen=True):
    """Which step of the journal a state is at. Snapshots carry it."""

    offset: int
    step: Step
    setup: Setup

    def stored(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, str_keys=True))


@dataclass
class Recovery:
    cluster: Cluster
    journal: Journal
    snapshots: Snapshots
    find_input: Callable[[Setup], Topic]  # raises if that is not the table's input any more
    leaving: Callable[[], bool]

    def run(self, offset: int, head: Step) -> tuple[Reducer, Mark, int]:
        """The table at `head`, and how many steps were replayed. Nothing is published."""
        outage = None
        try:
            reducer, mark = self._from_snapshot(head) or (None, None)
        except StoreError as error:
            log.warning("replaying without a snapshot", extra={"reason": str(error)})
            reducer, mark, outage = None, None, error
        try:
            if reducer is None or mark is None:
                reducer, mark = self._from_start(offset, head)
            first = mark.step.sequence
            return reducer, self._replay(reducer, mark, offset), head.sequence - first
        except MissingInputError:
            if outage:  # a snapshot may well cover what is missing
                raise outage from None
            raise

    def _from_snapshot(self, head: Step) -> tuple[Reducer, Mark] | None:
        for snapshot in self.snapshots.load():
            mark = msgspec.convert(snapshot.service, Mark, str_keys=True)
            if self._vouches_for(mark, head):
                return Reducer.restore(snapshot.meta, snapshot.arrays), mark
            details = {"table": self.journal.names.table, "sequence": snapshot.sequence}
            log.warning("snapshot skipped", extra=details | {"reason": "not of this journal"})
        return None

    def _vouches_for(self, mark: Mark, head: Step) -> bool:
        if mark.step.id == head.id:
            return True
        if not head.origin <= mark.step.sequence < head.sequence:
            return False
        if mark.offset < self.journal.start():
            return False
        steps = self.journal.steps(mark.offset, mark.offset + 1)
        return any(step.id == mark.step.id for _, step in steps)

    def _from_start(self, head_offset: int, head: Step) -> tuple[Reducer, Mark]:
        for offset, step in self.journal.steps(self.journal.start(), head_offset + 1):
            if step.sequence == head.origin and step.setup:
                return Reducer.from_settings(step.setup.settings), Mark(offset, step, step.setup)
            if step.sequence > head.origin:
                break
        raise MissingInputError(
            f"there is no usable snapshot, and its journal, topic {self.journal.topic.name}, no "
            "longer reaches back to the table's start. Restore a snapshot if you have one."
        )

    def _replay(self, reducer: Reducer, mark: Mark, head_offset: int) -> Mark:
        start, topic = mark, self.find_input(mark.setup)
        decoder, buffers = MessageDecoder(mark.setup.schema), dict[int, Buffer]()
        for offset, step in self._steps_after(mark, head_offset):
            if step.setup:
                reducer.reconfigure(step.setup.settings, replay=True)
                decoder = MessageDecoder(step.setup.schema)
            else:
                reducer.replay(self._group(topic, step, buffers, decoder).decoded.group)
            if (reducer.seen, len(reducer)) != (step.seen, step.objects):
                raise MissingInputError(
                    f"replaying step {step.sequence} of topic {self.journal.topic.name} leaves "
                    f"{len(reducer):,} objects of {reducer.seen:,}, where the journal has "
                    f"{step.objects:,} of {step.seen:,}."
                )
            mark = Mark(offset, step, step.setup or mark.setup)
        if mark is not start and mark.step.announced:
            reducer.adopt(mark.step.reduct, mark.step.witnesses)
        return mark

    def _steps_after(self, mark: Mark, head_offset: int) -> Iterator[tuple[int, Step]]:
        steps = self.journal.steps(mark.offset + 1, head_offset + 1)
        for sequence, (offset, step) in enumerate(steps, mark.step.sequence + 1):
            if self.leaving():
                raise NotYetError("its recovery was cut short")
            if step.sequence != sequence:
                raise DataError(
                    f"its journal, topic {self.journal.topic.name}, lacks step {sequence} before "
                    f"offset {offset}. Run `streamred reset`."
                )
            yield offset, step

    def _group(
        self, topic: Topic, step: Step, buffers: dict[int, Buffer], decoder: MessageDecoder
    ) -> TopicGroup:
        parts = {}
        for partition, (start, end) in step.ranges.items():
            buffer = buffers.setdefault(partition, Buffer(start))
            while buffer.fetched < end:
                buffer.extend(fetch_next(self.cluster, topic, partition, buffer.fetched))
            parts[partition] = buffer.take(end)
        group = TopicGroup.of(step.ranges, parts, decoder)
        if group.checksum != step.checksum:
            used = {p: (start, end) for p, (start, end) in step.ranges.items() if start < end}
            spans = (f"partition {p}, offsets {a} to {b - 1}" for p, (a, b) in used.items())
            raise MissingInputError(
                f"topic {topic.name}, {'; '.join(spans)}: these records are not the ones that "
                "were applied, as after compaction, and no snapshot covers them."
            )
        return group


def check_change(old: Setup, new: Setup) -> None:
    """Refuse a new way of reading under which the held objects would mean something else."""
    before, after = old.schema, new.schema
    kept = set(before.attributes) & set(after.attributes)
    flipped = sorted(kept & (set(before.categories) ^ set(after.categories)))
    if old.topic != new.topic:
        problem = f"input: the objects held came from topic {old.topic}."
    elif before.decision != after.decision:
        problem = f"decision: the objects held have their classes from {before.decision!r}."
    elif flipped:
        problem = f"categories: the objects held have {flipped[0]!r} as the other kind."
    elif after.upsert and before.id != after.id:
        problem = f"id: the objects held have their ids from {before.id!r}."
    else:
        return
    raise ConfigError(f"{problem} Set it back to keep them.")
