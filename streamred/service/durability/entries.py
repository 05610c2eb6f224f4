"""The entries of a journal, as they are stored. docs/internals/journal.md describes them.

A field is never renamed or removed, and a new one has a default that says what older releases did.
A change that older releases must not overlook needs a new `FORMAT`.
"""

import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any, Literal, Self

import msgspec

from streamred.model.errors import NewerReleaseError
from streamred.model.results import ObjectName, Scale
from streamred.model.settings.readings import Span
from streamred.model.settings.reduct import Settings
from streamred.model.settings.stored import (
    StoredLabels,
    StoredReadings,
    StoredSchema,
    StoredSettings,
    check_format,
)
from streamred.model.verdicts import Tenure
from streamred.service.events import KEPT_VERSIONS, Event
from streamred.service.sources.grouping import Ranges, next_offsets
from streamred.service.tables.findings import Findings
from streamred.service.tables.interfaces import Cursor, InputFormat, Offsets, Role

FORMAT = 2


def empty_ranges(offsets: dict[int, int]) -> Ranges:
    return {partition: (offset, offset) for partition, offset in offsets.items()}


class TopicName(msgspec.Struct, frozen=True):
    name: str
    id: str


class Setup(msgspec.Struct, frozen=True):
    """Everything that decides what a range of offsets does to the table."""

    topic: str
    topic_id: str
    schema: StoredSchema
    settings: StoredSettings
    readings: StoredReadings | None = None
    labels: StoredLabels | None = None  # without `input`, since each instance has its own path
    labels_topic: TopicName | None = None  # None if they come from a file

    @classmethod
    def of(cls, topics: Mapping[Role, TopicName], form: InputFormat, settings: Settings) -> Self:
        return cls(
            topics["input"].name,
            topics["input"].id,
            StoredSchema.of(form.schema),
            StoredSettings.of(settings),
            StoredReadings.of(form.readings) if form.readings else None,
            StoredLabels.of(replace(form.labels, input=None)) if form.labels else None,
            topics.get("labels"),
        )

    def topics(self) -> dict[Role, TopicName]:
        """The labels first, which is the order in which a backlog is read."""
        labels: dict[Role, TopicName] = {"labels": self.labels_topic} if self.labels_topic else {}
        return labels | {"input": TopicName(self.topic, self.topic_id)}

    def form(self) -> InputFormat:
        readings = self.readings.live() if self.readings else None
        return InputFormat(
            self.schema.live(), readings, self.labels.live() if self.labels else None
        )


class Progress(msgspec.Struct, frozen=True):
    """What a step read of one topic. A step has these fields itself for its input."""

    ranges: Ranges
    epochs: dict[int, int] = {}
    caught_up_at: float = 0.0
    skipped: Ranges = {}

    def resting(self) -> "Progress":
        """That of a next step which reads nothing of this topic."""
        return Progress(empty_ranges(next_offsets(self.ranges)), self.epochs, self.caught_up_at)


def progress_fields(progress: Mapping[Role, Progress]) -> dict[str, Any]:
    """As fields of a step."""
    return msgspec.structs.asdict(progress["input"]) | {"labels": progress.get("labels")}


class StoredSpan(msgspec.Struct, frozen=True, array_like=True):
    key: str
    start: float
    end: float | None  # JSON has no infinity
    decision: str
    id: str
    deleted: bool

    @classmethod
    def of(cls, span: Span) -> Self:
        end = None if span.end == inf else span.end
        return cls(span.key, span.start, end, span.decision, span.id, span.deleted)

    def live(self) -> Span:
        end = inf if self.end is None else self.end
        return Span(self.key, self.start, end, self.decision, self.id, self.deleted)


class Jump(msgspec.Struct, frozen=True):
    """How a table goes on in one topic."""

    offsets: Ranges  # partition -> where the table stands, and where to read on
    epochs: dict[int, int]  # the leader epochs there
    topic_id: str  # of the topic as it is now


class Gap(msgspec.Struct, frozen=True):
    """How a table goes on without input that it needs and cannot have."""

    base: str  # the id of the newest step that can be rebuilt
    jumps: dict[Role, Jump]
    lost_deletions: bool = False  # whether those are accepted too


class Rebase(msgspec.Struct, frozen=True):
    """Step `sequence` goes on from the step `base`. Any steps between the two are void."""

    base: str
    base_sequence: int
    sequence: int


class Published(msgspec.Struct, frozen=True):
    """Where in the output topic an event was written."""

    version: int
    partition: int
    offset: int


class _Entry(msgspec.Struct, frozen=True, kw_only=True, tag_field="entry"):
    format: int = FORMAT


class Step(_Entry, frozen=True, kw_only=True, tag="step"):
    """One change of the table, and the table after it."""

    kind: Literal["start", "settings", "group", "skip", "repair", "republish"]
    sequence: int
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    origin: int  # the sequence of the latest start, from which the table began empty
    rebases: tuple[Rebase, ...] = ()  # all since that start
    time: float | None = None  # seconds since 1970; for a group, when it was read

    # Of its writer, so that the newest entry alone says who has the table.
    fleet: str
    instance: str
    # The journal's leader epoch when the writer claimed it. Where an unclean election has forked
    # the history, the branch with the higher one is the journal's.
    term: int = 0
    # Place -> instance: the writer's, and those of earlier owners until it has stored a snapshot.
    snapshots: dict[str, str] = {}
    problem: str | None = None
    outage: str | None = None

    setup: Setup | None = None  # in force from this step on
    ranges: Ranges
    epochs: dict[int, int] = {}  # the leader epoch at the end of each range
    checksum: int = 0
    caught_up_at: float = 0.0  # all records written before this time have been applied
    skipped: Ranges = {}
    labels: Progress | None = None  # the same for a topic of labels
    spans: list[StoredSpan] = []  # from a file of labels, which a replay cannot read again
    schemas: dict[int, int] = {}  # what the registry said, as in `Decoded`

    version: int
    announced: bool = False  # whether an event has gone out since the start
    reduct: list[str]  # of the latest event
    published: Published | None = None  # where that event is
    event: Event | None = None  # the one that this step published
    witnesses: dict[str, tuple[ObjectName, ObjectName]] = {}
    scale: Scale | None = None  # at which that reduct holds after this step
    seen: int = 0
    objects: int = 0
    # For `status`, which has only the broker. No recovery needs them.
    tenure: Tenure | None = None
    findings: Findings | None = None

    def progress(self) -> dict[Role, Progress]:
        labels: dict[Role, Progress] = {"labels": self.labels} if self.labels else {}
        return labels | {
            "input": Progress(self.ranges, self.epochs, self.caught_up_at, self.skipped)
        }

    def offsets(self) -> Offsets:
        return {role: next_offsets(read.ranges) for role, read in self.progress().items()}

    def voids(self, sequence: int) -> bool:
        """Whether the step with that number is no part of this step's history."""
        rebased = any(r.base_sequence < sequence < r.sequence for r in self.rebases)
        return rebased or sequence < self.origin


class Mark(msgspec.Struct, frozen=True):
    """Which step of the journal a state is at. Snapshots carry it."""

    offset: int
    step: Step
    setup: Setup
    event: Event | None = None  # the latest, since the journal is trimmed
    earlier: tuple[Event, ...] = ()  # the outlines of those before it, oldest first

    def after(self, offset: int, step: Step) -> "Mark":
        earlier = self.earlier
        if self.event and step.event and step.event.version > self.event.version:
            earlier = (*earlier, self.event.outline())[-KEPT_VERSIONS:]
        return Mark(offset, step, step.setup or self.setup, step.event or self.event, earlier)

    def cursors(self) -> dict[Role, Cursor]:
        cursors, progress = {}, self.step.progress()
        for role, topic in self.setup.topics().items():
            read = progress[role]
            position = next_offsets(read.ranges), read.epochs, read.caught_up_at
            cursors[role] = Cursor(topic.name, topic.id, *position)
        return cursors


class Claim(_Entry, frozen=True, kw_only=True, tag="claim"):
    """Who has the table, or why nobody runs it."""

    fleet: str
    instance: str
    state: Literal["owns", "waiting", "stopped", "left", "reset"]
    problem: str | None = None
    outage: str | None = None  # what an owner waits for, other than the broker
    findings: Findings | None = None  # where they are newer than the last step's
    base: Mark | None = None  # where input is lost, the newest step that can be rebuilt
    lost_deletions: bool = False  # whether that input may have held tombstones


class Permit(_Entry, frozen=True, kw_only=True, tag="permit"):
    """An operator's consent to one loss: new settings that discard data, or a gap in the input."""

    time: float
    setup: Setup | None = None
    gap: Gap | None = None


Entry = Claim | Step | Permit


class _Envelope(msgspec.Struct):
    entry: str
    format: int


_entries: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode(value: bytes, place: str) -> Entry | None:
    """None for a record that some other program wrote."""
    try:
        envelope = msgspec.json.decode(value, type=_Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    check_format(place, envelope.format, FORMAT)
    try:
        return _entries.decode(value)
    except msgspec.ValidationError as error:
        raise newer_release(place, error) from None


def newer_release(place: str, error: msgspec.ValidationError) -> NewerReleaseError:
    return NewerReleaseError(f"{place} is from a later release ({error}). Upgrade streamred.")


def starting_at(offsets: dict[int, int], epochs: dict[int, int]) -> Progress:
    """What compaction removed before now was never the table's."""
    return Progress(empty_ranges(offsets), epochs, time.time())


def start_step(
    signature: Mapping[str, Any],
    after: Step | None,
    setup: Setup,
    progress: Mapping[Role, Progress],
    event: Event | None,
) -> Step:
    """The step that leaves the table empty. `event` is the latest published."""
    sequence = after.sequence + 1 if after else 0
    latest = max(filter(None, [after, event]), key=lambda known: known.version, default=None)
    return Step(
        kind="start",
        sequence=sequence,
        origin=sequence,
        time=time.time(),
        setup=setup,
        version=latest.version if latest else 0,
        reduct=latest.reduct if latest else [],
        **progress_fields(progress),
        **signature,
    )
