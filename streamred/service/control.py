"""What an operator does to a stored table from outside the daemon: `reset`, `apply` and `skip`."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from streamred.config.model import Config
from streamred.kafka.cluster import Cluster
from streamred.kafka.transactions import Transactions, append
from streamred.model.errors import ConfigError, DataError, StreamredError, UsageError
from streamred.service.durability.changes import configured_setup, describe_loss, present_setup
from streamred.service.durability.entries import (
    Claim,
    Gap,
    Jump,
    Mark,
    Permit,
    Step,
    start_step,
    starting_at,
)
from streamred.service.durability.journal import Journal, create_topics
from streamred.service.durability.output import last_event
from streamred.service.durability.takeover import snapshots_of
from streamred.service.errors import InputLostError, NoMemoryError
from streamred.service.names import TableNames, fleet_name
from streamred.service.sinks.remedies import with_remedy
from streamred.service.snapshots.store import SnapshotStore, StoreError
from streamred.service.sources.grouping import next_offsets
from streamred.service.sources.input_topic import epochs_before, find_input, readable_offsets
from streamred.service.status import is_member
from streamred.service.stored import find_journal, rebuild
from streamred.service.tables.interfaces import Cursor, Role

Confirm = Callable[[str], None]  # shows what would be lost, and raises unless that is accepted


def reset(config: Config, name: str, start: Literal["earliest", "end"]) -> int:
    """Empty the table, and return the version of its latest event."""
    table = config.tables[name]
    names = TableNames.of(name, table)
    store = SnapshotStore(config.snapshots.path, config.snapshots.options)
    with Cluster.connect(config.kafka) as cluster:
        setup = present_setup(cluster, table)
        create_topics(cluster, [names])
        journal = Journal(cluster, names)
        journal.check()
        theirs = journal.holder()
        if theirs and theirs.state == "owns" and is_member(theirs, cluster.members(theirs.fleet)):
            raise StreamredError(
                f"table {name!r} is running on instance {theirs.instance}. Stop that first. If it "
                "was killed, wait until its session times out (kafka.session_timeout_ms)."
            )
        ours = Claim(fleet=fleet_name(config), instance="", state="left")
        producer = Transactions(cluster, names.owner)
        _, head = journal.head(producer.commit([journal.message(ours)]) + 1) or (0, None)
        progress, read = {}, {}
        for role, topic in setup.topics().items():
            # A span that was written earlier can label the readings that are yet to come.
            edge = cluster.ends if start == "end" and role == "input" else cluster.starts
            read[topic.name] = offsets = edge(topic.name)
            epochs = epochs_before(cluster, cluster.topic(topic.name), offsets)
            progress[role] = starting_at(offsets, epochs)
        event = last_event(cluster, names)
        step = start_step(journal.signature(ours), head, setup, progress, event)
        producer.commit(
            [journal.message(step), journal.message(replace(ours, state="reset"))], read
        )
    try:
        for snapshots in store.table(name, journal.identity), *snapshots_of(store, names):
            snapshots.clear()
    except StoreError as error:
        raise StreamredError(f"the table is reset, but its old snapshots remain: {error}") from None
    return step.version


def apply(config: Config, name: str, confirm: Confirm) -> bool:
    """Allow the configured settings to discard data. False if they would discard none.

    The table is rebuilt here to measure the loss, which does not disturb its owner.
    """
    table = config.tables[name]
    with Cluster.connect(config.kafka) as cluster:
        journal = find_journal(cluster, config, name)
        if journal is None or (head := journal.head()) is None:
            return False
        setup = present_setup(cluster, table)
        try:
            pipeline, mark = rebuild(config, journal, head)
            setup = configured_setup(table, mark.setup)  # as its owner will make it
            loss = describe_loss(pipeline, mark.setup, setup)
        except (InputLostError, StoreError, NoMemoryError):
            loss = _unmeasured_loss(journal.holder(), head[1])
        except ConfigError as error:
            raise with_remedy(error, name) from None
        if loss:
            confirm(loss)
            append(cluster, journal.message(Permit(time=time.time(), setup=setup)))
        return bool(loss)


def skip(
    config: Config, name: str, targets: Mapping[Role, Mapping[int, int]], confirm: Confirm
) -> None:
    """Allow a table that lacks input to go on, from these offsets or else the nearest readable."""
    with Cluster.connect(config.kafka) as cluster:
        journal = find_journal(cluster, config, name)
        claim = journal.holder() if journal else None
        if not (journal and claim and claim.base):
            if claim and claim.state in ("stopped", "waiting"):
                problem = f"there is nothing to go on from. The daemon says: {claim.problem}"
            else:
                problem = "it has not stopped for lost input. `streamred run` reports if it does."
            raise DataError(f"table {name!r}: {problem}")
        cursors = claim.base.cursors()
        if targets.keys() - cursors.keys():
            raise UsageError(f"--to: table {name!r} reads no topic of labels.")
        jumps = {role: _jump(cluster, at, targets.get(role, {})) for role, at in cursors.items()}
        gap = Gap(claim.base.step.id, jumps, claim.lost_deletions)
        confirm(_describe_gap(gap, claim.base, journal.head()))
        append(cluster, journal.message(Permit(time=time.time(), gap=gap)))


def _jump(cluster: Cluster, cursor: Cursor, offsets: Mapping[int, int]) -> Jump:
    topic = find_input(cluster, cursor.topic, None)
    ranges, ends = readable_offsets(cluster, topic, cursor), cluster.ends(topic.name)
    for partition, offset in offsets.items():
        if partition not in ranges:
            raise UsageError(f"--to: topic {topic.name} has no partition {partition}.")
        stands, nearest = ranges[partition]
        if not nearest <= offset <= ends[partition]:
            limits = f"{nearest} to {ends[partition]}"
            raise UsageError(f"--to: partition {partition} can go on from offset {limits}.")
        ranges[partition] = stands, offset
    return Jump(ranges, epochs_before(cluster, topic, next_offsets(ranges)), topic.id)


def _unmeasured_loss(holder: Claim | None, head: Step) -> str:
    known = f" The daemon says: {holder.problem}" if holder and holder.problem else ""
    return (
        f"the new settings could discard any of the {head.objects:,} objects held. The loss cannot "
        f"be measured from here, for want of the table's snapshot or of memory.{known}"
    )


def _describe_gap(gap: Gap, base: Mark, head: tuple[int, Step] | None) -> str:
    lines = [f"it keeps {base.step.objects:,} objects, as of step {base.step.sequence:,}."]
    if head and head[1].sequence > base.step.sequence:
        lines.append(
            f"It held {head[1].objects:,} at step {head[1].sequence:,}, which cannot be rebuilt. "
            "What the topic still has of the input between the two is read again."
        )
    if gap.lost_deletions:
        lines.append("Objects whose deletions were compacted away unread stay in the table.")
    for role, topic in base.setup.topics().items():
        lines += _describe_jump(gap.jumps[role], topic.id, " of the labels" * (role == "labels"))
    return "\n".join(lines)


def _describe_jump(jump: Jump, former_id: str, whose: str) -> Iterator[str]:
    for partition, (stands, resumes) in jump.offsets.items():
        place = f"Partition {partition}{whose}:"
        if jump.topic_id != former_id:
            yield f"{place} the new topic is read from offset {resumes}."
        elif resumes > stands:
            yield f"{place} offsets {stands} to {resumes - 1} are given up."
        elif resumes < stands:
            yield (
                f"{place} the broker has lost offsets {resumes} to {stands - 1}. "
                "Their objects stay, and the records that now have those offsets are read."
            )
