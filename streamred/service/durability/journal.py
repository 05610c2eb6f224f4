"""A table's journal: a one-partition topic that says who owns it and what it has applied.

The entries are JSON, and docs/guarantees.md describes them. A later release may add fields with
defaults; anything else needs a new `FORMAT`, and a way to read the old one.
"""

import logging
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec
from kafka import TopicPartition, errors
from kafka.partitioner.default import murmur2

from streamred.kafka.cluster import Cluster
from streamred.kafka.records import backwards, forwards
from streamred.kafka.transactions import Message, Transactions
from streamred.model.errors import ConfigError, DataError
from streamred.model.results import ObjectName
from streamred.model.schema import Schema
from streamred.model.settings import Settings
from streamred.service.events import Event
from streamred.service.names import TableNames

FORMAT = 1
_NEVER_EXPIRES = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
_TRIM_OFFSETS = 100_000  # looked at in one go

log = logging.getLogger(__name__)


class Setup(msgspec.Struct, frozen=True):
    """Everything that decides what a range of offsets does to the table."""

    topic: str
    topic_id: str
    schema: Schema
    settings: Settings


class Claim(msgspec.Struct, frozen=True, kw_only=True, tag="claim", tag_field="entry"):
    format: int = FORMAT
    fleet: str
    instance: str
    state: Literal["owns", "stopped", "left", "reset"]
    problem: str | None = None


class Step(msgspec.Struct, frozen=True, kw_only=True, tag="step", tag_field="entry"):
    """One change of the table, and the table after it."""

    format: int = FORMAT
    kind: Literal["start", "settings", "group"]
    sequence: int
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    fleet: str  # of its writer, so that the newest entry alone says who has the table
    instance: str
    origin: int  # the sequence of the latest start, from which the table began empty
    ranges: dict[int, tuple[int, int]]
    checksum: int = 0
    setup: Setup | None = None  # in force from a start or a change of settings on
    version: int
    announced: bool = False  # whether an event has gone out since the start
    reduct: list[str]  # of the latest event
    witnesses: dict[str, tuple[ObjectName, ObjectName]] = {}
    seen: int = 0
    objects: int = 0


class _Versioned(msgspec.Struct):
    format: int


def create_topics(cluster: Cluster, tables: Iterable[TableNames]) -> None:
    """Those that the tables write to, where they are missing."""
    names = [name for t in tables for name in (t.journal, t.output, t.dead_letters)]
    cluster.create_topics(dict.fromkeys(names, _NEVER_EXPIRES), partitions=1)


def start_step(
    claim: Claim, after: Step | None, setup: Setup, offsets: dict[int, int], event: Event | None
) -> Step:
    """The step that leaves the table empty. `event` is the latest published."""
    sequence = after.sequence + 1 if after else 0
    latest = max(filter(None, [after, event]), key=lambda known: known.version, default=None)
    return Step(
        kind="start",
        sequence=sequence,
        fleet=claim.fleet,
        instance=claim.instance,
        origin=sequence,
        ranges={partition: (offset, offset) for partition, offset in offsets.items()},
        setup=setup,
        version=latest.version if latest else 0,
        reduct=latest.reduct if latest else [],
    )


class Journal:
    """Also writes what is committed together with its entries."""

    def __init__(self, cluster: Cluster, names: TableNames) -> None:
        self._cluster, self.names = cluster, names
        self.topic = cluster.topic(names.journal, fresh=True)
        self.identity = f"{names.journal} {self.topic.id}"  # of the history that it holds

    def check(self) -> None:
        name, settings = self.topic.name, self._cluster.topic_settings(self.topic.name)
        for key, value in _NEVER_EXPIRES.items():
            if settings[key] != value:
                raise ConfigError(
                    f"its journal, topic {name}, has {key}={settings[key]} and could lose entries. "
                    f"Set {key}={value} on that topic."
                )
        if len(self.topic.leaders) > 1:
            raise ConfigError(
                f"its journal, topic {name}, has several partitions and needs exactly one. Delete "
                "that topic, and run `streamred reset` if the table has published events."
            )

    def check_output(self) -> None:
        """Only a warning: the table needs no old event, but a new subscriber needs the last."""
        with suppress(errors.KafkaError):
            settings = self._cluster.topic_settings(self.names.output)
            limited = any(settings[key] != "-1" for key in ("retention.ms", "retention.bytes"))
            if limited and "delete" in settings["cleanup.policy"]:
                log.warning(
                    "the output topic can expire, and with it the latest reduct. "
                    "Set retention.ms=-1 and retention.bytes=-1 on it",
                    extra={"table": self.names.table, "topic": self.names.output},
                )

    def claim(self, claim: Claim) -> tuple[Transactions, int]:
        """Fence all earlier writers. Returns the offset up to which the journal is then final.

        A reader that reaches the claim has seen the outcome of every transaction before it.
        """
        writer = Transactions(self._cluster, self.names.owner)
        return writer, writer.commit([self.message(claim)]) + 1

    def message(self, entry: Claim | Step) -> Message:
        return Message(self.topic.name, 0, self.names.table.encode(), msgspec.json.encode(entry))

    def partition_in(self, topic: str) -> int:
        """Where Kafka's usual partitioner puts the table's name, so that order is kept."""
        digest: int = murmur2(self.names.table.encode())
        return (digest & 0x7FFFFFFF) % len(self._cluster.topic(topic).leaders)

    def start(self) -> int:
        return self._cluster.starts(self.topic.name)[0]

    def holder(self) -> Claim | None:
        """Who wrote last, and what became of them."""
        _, entry = next(self._newest_first(), (0, None))
        if isinstance(entry, Step):
            return Claim(fleet=entry.fleet, instance=entry.instance, state="owns")
        return entry

    def head(self, end: int | None = None) -> tuple[int, Step] | None:
        """The newest step, and its offset."""
        steps = ((at, entry) for at, entry in self._newest_first(end) if isinstance(entry, Step))
        return next(steps, None)

    def steps(self, start: int, end: int) -> Iterator[tuple[int, Step]]:
        for offset, _, value in forwards(self._cluster, self.topic, 0, start, end):
            if isinstance(entry := self._decode(offset, value), Step):
                yield offset, entry

    def last_event(self) -> Event | None:
        """The table's latest, as the output topic has it."""
        output, key = self._cluster.topic(self.names.output), self.names.table.encode()
        events = []
        for partition, end in self._cluster.ends(output.name).items():
            for _, found, value in backwards(self._cluster, output, partition, end):
                if found == key and (event := _event(value)):
                    events.append(event)
                    break
        return max(events, key=lambda event: event.version, default=None)

    def trim(self, covered: int, origin: int) -> None:
        """Drop the entries that no replay can use any more, up to the offset of a snapshot's.

        Those are from before the latest reset, or before a step whose input has left the topic.
        """
        cut = start = self.start()
        inputs = self._cluster.starts(self.names.input)
        for offset, step in self.steps(start, min(covered + 1, start + _TRIM_OFFSETS)):
            expired = [a < inputs.get(p, 0) for p, (a, b) in step.ranges.items() if a < b]
            if step.sequence < origin or any(expired):
                cut = offset
            elif expired:
                break
        if cut > start:
            self._cluster.delete_records({TopicPartition(self.topic.name, 0): cut})

    def _newest_first(self, end: int | None = None) -> Iterator[tuple[int, Claim | Step]]:
        end = self._cluster.ends(self.topic.name)[0] if end is None else end
        for offset, _, value in backwards(self._cluster, self.topic, 0, end):
            yield offset, self._decode(offset, value)

    def _decode(self, offset: int, value: bytes | None) -> Claim | Step:
        place = f"its journal, topic {self.topic.name}, offset {offset}"
        try:
            if (version := msgspec.json.decode(value or b"", type=_Versioned).format) > FORMAT:
                raise DataError(f"{place}: format {version} needs a later release. Upgrade.")
            return _entries.decode(value or b"")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DataError(
                f"{place}: this is no journal entry ({error}). Stop whatever else writes to that "
                "topic, delete the topic, and run `streamred reset`."
            ) from None


_entries: msgspec.json.Decoder[Claim | Step] = msgspec.json.Decoder(Claim | Step)


def _event(value: bytes | None) -> Event | None:
    try:
        return Event.decode(value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
