"""What an operator asks of the tables from outside the daemon: `status` and `reset`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from kafka import errors
from msgspec.structs import replace

from streamred.config.model import Config
from streamred.config.reading import message_schema
from streamred.kafka.cluster import Cluster, Member
from streamred.model.errors import DataError, StreamredError
from streamred.service.durability.journal import Claim, Journal, Setup, create_topics, start_step
from streamred.service.durability.snapshots import SnapshotStore, StoreError
from streamred.service.names import TableNames, fleet_name, journalled
from streamred.service.tables.grouping import next_offsets


@dataclass
class TableStatus:
    table: str
    owner: str | None = None
    state: Literal["new", "running", "stopped", "unowned"] = "new"
    lag: int | None = None  # input offsets not yet applied
    version: int = 0
    reduct: list[str] = field(default_factory=list)
    objects: int = 0
    problem: str | None = None


def status(config: Config) -> list[TableStatus]:
    """Every table that writes to topics, as the broker knows it. Nothing is written."""
    tables = journalled(config) or {n: TableNames.of(n, t) for n, t in config.tables.items()}
    with _connected(config) as cluster:
        members = cache(cluster.members)
        return [_status(cluster, names, members) for names in tables.values()]


def reset(config: Config, name: str, start: Literal["earliest", "end"]) -> int:
    """Empty the table, and return the version of its latest event."""
    table = config.tables[name]
    names, schema = TableNames.of(name, table), message_schema(table)
    store = SnapshotStore(config.snapshots.path, config.snapshots.options)
    with _connected(config) as cluster:
        if (topic := cluster.find(names.input)) is None:
            raise DataError(f"topic {names.input} does not exist. Create it, or correct `input`.")
        create_topics(cluster, [names])
        journal = Journal(cluster, names)
        journal.check()
        theirs = journal.holder()
        if theirs and theirs.state == "owns" and _is_member(theirs, cluster.members(theirs.fleet)):
            raise StreamredError(
                f"table {name!r} is running on instance {theirs.instance}. Stop that first. If it "
                "was killed, wait until its session times out (kafka.session_timeout_ms)."
            )
        ours = Claim(fleet=fleet_name(config), instance="", state="left")
        writer, end = journal.claim(ours)
        _, head = journal.head(end) or (0, None)
        offsets = cluster.starts(topic.name) if start == "earliest" else cluster.ends(topic.name)
        setup = Setup(topic.name, topic.id, schema, table.settings(schema.attributes))
        step = start_step(ours, head, setup, offsets, journal.last_event())
        entries = step, replace(ours, state="reset")
        writer.commit([journal.message(entry) for entry in entries], (topic.name, offsets))
    try:
        store.table(name, journal.identity).clear()
    except StoreError as error:
        raise StreamredError(f"the table is reset, but its old snapshots remain: {error}") from None
    return step.version


@contextmanager
def _connected(config: Config) -> Iterator[Cluster]:
    with Cluster.connect(config.kafka) as cluster:
        try:
            yield cluster
        except errors.KafkaError as error:
            raise StreamredError(f"the broker failed a request: {error}. Try again.") from None


def _is_member(claim: Claim, members: list[Member]) -> bool:
    return any(member.instance == claim.instance for member in members)


def _status(
    cluster: Cluster, names: TableNames, members: Callable[[str], list[Member]]
) -> TableStatus:
    shown = TableStatus(names.table)
    if cluster.find(names.journal) is None:
        return shown
    journal = Journal(cluster, names)
    try:
        claim = journal.holder()
        _, head = journal.head() or (0, None)
    except DataError as error:
        return TableStatus(names.table, state="stopped", problem=str(error))
    if claim:
        if claim.state in ("owns", "stopped") and _is_member(claim, members(claim.fleet)):
            shown.owner = claim.instance
        shown.state = "running" if shown.owner else "unowned"
        if claim.state == "stopped":
            shown.state, shown.problem = "stopped", claim.problem
    if head:
        shown.version, shown.reduct, shown.objects = head.version, head.reduct, head.objects
    if head and cluster.find(names.input):
        ends = cluster.ends(names.input)
        read = dict.fromkeys(ends, 0) | next_offsets(head.ranges)
        shown.lag = sum(max(end - read[partition], 0) for partition, end in ends.items())
    return shown
