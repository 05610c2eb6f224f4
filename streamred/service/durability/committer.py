"""Commits each step of a recovered table exactly once, together with its event."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from streamred.kafka.errors import UnknownTopicError
from streamred.kafka.records import partition_for
from streamred.kafka.transactions import Message, Offsets
from streamred.model.results import Summary
from streamred.service.durability.entries import (
    Mark,
    Progress,
    Published,
    Rebase,
    Step,
    progress_fields,
)
from streamred.service.durability.journal import create_topics
from streamred.service.durability.writer import JournalWriter
from streamred.service.errors import ReopenError
from streamred.service.events import Event
from streamred.service.tables.interfaces import Role
from streamred.service.tables.pipeline import Pipeline


class Committer:
    """The pipeline is at `mark`, or one `pending` step ahead of it."""

    def __init__(
        self,
        writer: JournalWriter,
        pipeline: Pipeline,
        mark: Mark,
        head: Step | None,
        event: Event | None,
    ) -> None:
        """`head` is the journal's newest step, which `mark` is unless something was lost."""
        self.pipeline, self.mark = pipeline, mark
        self.pending: Step | None = None
        self._problem: str | None = None
        self._writer = writer
        self._head = head
        self._earlier_snapshots = head.snapshots if head else {}
        self._deleted: set[str] = set()  # of the topics that it reads
        known = filter(None, [mark.step, self._head, event])
        latest = max(known, key=lambda published: published.version)
        self.version, self.reduct = latest.version, latest.reduct  # as subscribers have them
        places = filter(None, [head.published if head else None, mark.step.published])
        self.published = next((p for p in places if p.version == self.version), None)
        self._found = event
        self._revision = pipeline.revision

    @property
    def is_clean(self) -> bool:
        """Whether the pipeline holds committed state only."""
        return self.pending is None and self.pipeline.revision == self._revision

    def propose(
        self,
        summary: Summary,
        read: Mapping[Role, Progress] | None = None,
        *,
        publish: bool,
        **details: Any,
    ) -> None:
        """Make the pipeline's present state the next step. `details` are fields of that step."""
        last = self.mark.step
        newest = max(last, self._head or last, key=lambda step: step.sequence)
        sequence, rebases = newest.sequence + 1, newest.rebases
        if self._head is None or self._head.id != last.id:
            rebases += (Rebase(last.id, last.sequence, sequence),)
        signature = self._writer.signature
        resting = {role: progress.resting() for role, progress in last.progress().items()}
        defaults: dict[str, Any] = signature | {
            "snapshots": self._earlier_snapshots | signature["snapshots"],
            "time": time.time(),
            **progress_fields({**resting, **(read or {})}),
        }
        step = Step(
            sequence=sequence,
            origin=last.origin,
            rebases=rebases,
            problem=self._problem,
            version=self.version + publish,
            announced=last.announced or publish,
            reduct=summary.reduct if publish else self.reduct,
            published=self.published,
            witnesses=summary.witnesses,
            scale=summary.scale,
            seen=summary.seen,
            objects=summary.objects,
            tenure=self.pipeline.reducer.tenure,
            **defaults | details,
        )
        self.pending = replace(step, event=self._event_for(summary, step)) if publish else step

    def propose_again(self) -> None:
        """Publish the latest event once more. If it is not known, a new version stands in."""
        events = filter(
            None, [self.mark.event, self._head.event if self._head else None, self._found]
        )
        summary = self.pipeline.reducer.summary()
        if event := next((event for event in events if event.version == self.version), None):
            self.propose(summary, publish=False, kind="republish", event=event)
        else:
            self.propose(summary, publish=True, kind="republish")

    def commit(self, extra: Sequence[Message] = ()) -> Event | None:
        """Commit the pending step with these messages. After an error, call it again."""
        if self.pending is None:
            return None
        offset, step = self._reclaim() or self._write(self.pending, extra)
        self.mark, self._head = self.mark.after(offset, step), step
        self.version, self.reduct, self.published = step.version, step.reduct, step.published
        self.pending, self._revision = None, self.pipeline.revision
        return step.event

    def note_published(self, event: Event, place: Published) -> None:
        """The latest event was found in the output, where the journal did not have its place."""
        self._found, self.published = event, place

    def commit_marker(self, partition: int) -> None:
        self._reclaim()
        self._writer.commit_marker(self._writer.journal.names.output, partition)

    def report(self, problem: str | None) -> None:
        """Tell `status` what is amiss with the running table, now and in each later step."""
        if problem != self._problem:
            self._problem = problem
            self._writer.announce(problem=problem)

    def report_outage(self, outage: str | None) -> None:
        self._writer.report_outage(outage, self._problem)

    def report_findings(self) -> None:
        """Those that the writer has, where no step comes to carry them."""
        self._writer.announce(problem=self._problem)

    def note_snapshot(self) -> None:
        """Once this owner has stored one, no successor needs those of earlier owners."""
        self._earlier_snapshots = {}

    def refresh_offsets(self) -> None:
        """The broker forgets the offsets of a group that commits none, and lag tools need them."""
        self._reclaim()
        self._writer.commit([], self._offsets(self.mark.step))

    def partition_in(self, topic: str) -> int:
        """Where Kafka's usual partitioner puts the table's name, so that order is kept."""
        journal = self._writer.journal
        try:
            partitions = len(journal.cluster.topic(topic).leaders)
        except UnknownTopicError:
            create_topics(journal.cluster, [journal.names])
            raise
        return partition_for(journal.names.table.encode(), partitions)

    def _write(self, step: Step, extra: Sequence[Message]) -> tuple[int, Step]:
        """The step's offset, and the step as it is journalled: with where its event went."""
        journal, read = self._writer.journal, self._offsets(step)
        if (event := step.event) is None:
            return self._writer.commit([*extra, journal.message(step)], read), step
        output, key = journal.names.output, journal.names.table.encode()
        partition = self.partition_in(output)

        def entry(offset: int) -> Message:
            nonlocal step
            step = replace(step, published=Published(event.version, partition, offset))
            return journal.message(step)

        message = Message(output, partition, key, event.encode(), event.headers(output))
        offset = self._writer.commit([*extra, message], read, entry)
        return offset, step

    def _offsets(self, step: Step) -> Offsets:
        """The broker takes none for a topic that was deleted, which is the source's to report."""
        topics = self.mark.setup.topics()
        named = {topics[role].name: offsets for role, offsets in step.offsets().items()}
        return {name: offsets for name, offsets in named.items() if name not in self._deleted}

    def _reclaim(self) -> tuple[int, Step] | None:
        """After a failure, claim again. Returns the pending step, if it was committed after all."""
        if self._writer.holds_claim:
            return None
        cluster = self._writer.open().cluster
        topics = self.mark.setup.topics().values()
        self._deleted = {topic.name for topic in topics if cluster.find(topic.name) is None}
        offset, head = self._writer.claim() or (0, None)
        if head and self.pending and head.id == self.pending.id:
            return offset, head
        if (head and head.id) != (self._head and self._head.id):
            raise ReopenError("the journal has moved on, or has been cut")
        return None

    def _event_for(self, summary: Summary, step: Step) -> Event:
        """Against the last event, which the reducer does not know of after a reset."""
        table = self._writer.journal.names.table
        counts = self.pipeline.aggregation.counts()
        event = Event.of(table, step.version, summary, step.offsets(), counts)
        follows_reset = self.version > 0 and not self.mark.step.announced
        return replace(
            event,
            cause="reset" if follows_reset else event.cause or "objects",
            added=[name for name in summary.reduct if name not in self.reduct],
            removed=[name for name in self.reduct if name not in summary.reduct],
        )
