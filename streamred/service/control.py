"""What an operator does to a stored table from outside the daemon: `reset`, `apply` and `skip`."""

import time
from collections.abc import Callable, Mapping
from typing import Literal

from msgspec.structs import replace

from streamred.config.model import Config
from streamred.kafka.cluster import Cluster
from streamred.kafka.transactions import Transactions, append
from streamred.model.errors import ConfigError, DataError, StreamredError, UsageError
from streamred.service.durability.changes import configured_setup, describe_loss
from streamred.service.durability.entries import Claim, Gap, Mark, Permit, Setup, Step, start_step
from streamred.service.durability.journal import Journal, create_topics
from streamred.service.durability.output import last_event
from streamred.service.durability.recovery import Recovery
from streamred.service.durability.snapshots import SnapshotStore, StoreError
from streamred.service.durability.takeover import snapshots_of
from streamred.service.errors import InputLostError
from streamred.service.memory_limit import memory_limit
from streamred.service.names import TableNames, fleet_name
from streamred.service.sinks.remedies import with_remedy
from streamred.service.sources.grouping import next_offsets
from streamred.service.sources.input_topic import epochs_before, find_input, readable_offsets
from streamred.service.status import is_member

_OBJECT_OVERHEAD_BYTES = 300  # about what an object needs beside its values
_SPARE_MEMORY_SHARE = 0.05  # of the limit; a full daemon leaves little more

Confirm = Callable[[str], None]  # shows what would be lost, and raises unless that is accepted


def reset(config: Config, name: str, start: Literal["earliest", "end"]) -> int:
    """Empty the table, and return the version of its latest event."""
    table = config.tables[name]
    names, store = TableNames.of(name, table), _store(config)
    with Cluster.connect(config.kafka) as cluster:
        topic = find_input(cluster, names.input, None)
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
        offsets = cluster.starts(topic.name) if start == "earliest" else cluster.ends(topic.name)
        setup, event = configured_setup(table, topic.id), last_event(cluster, names)
        step = start_step(journal.signature(ours), head, setup, offsets, event)
        step = replace(step, epochs=epochs_before(cluster, topic, offsets))
        entries = step, replace(ours, state="reset")
        producer.commit([journal.message(entry) for entry in entries], {topic.name: offsets})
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
        journal = _journal(cluster, TableNames.of(name, table))
        if journal is None or (head := journal.head()) is None:
            return False
        setup = configured_setup(table, find_input(cluster, journal.names.input, None).id)
        try:
            loss = _measure_loss(config, journal, head, setup)
        except (InputLostError, StoreError, MemoryError):
            loss = _unmeasured_loss(journal.holder(), head[1])
        except ConfigError as error:
            raise with_remedy(error, name) from None
        if loss:
            confirm(loss)
            append(cluster, journal.message(Permit(time=time.time(), setup=setup)))
        return bool(loss)


def skip(config: Config, name: str, offsets: Mapping[int, int], confirm: Confirm) -> None:
    """Allow a table that lacks input to go on, from these offsets or else the nearest readable."""
    with Cluster.connect(config.kafka) as cluster:
        journal = _journal(cluster, TableNames.of(name, config.tables[name]))
        claim = journal.holder() if journal else None
        if not (journal and claim and claim.base):
            if claim and claim.state in ("stopped", "waiting"):
                problem = f"there is nothing to go on from. The daemon says: {claim.problem}"
            else:
                problem = "it has not stopped for lost input. `streamred run` reports if it does."
            raise DataError(f"table {name!r}: {problem}")
        cursor = claim.base.cursor()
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
        epochs = epochs_before(cluster, topic, next_offsets(ranges))
        gap = Gap(claim.base.step.id, ranges, epochs, topic.id, claim.lost_deletions)
        confirm(_describe_gap(gap, claim.base, journal.head()))
        append(cluster, journal.message(Permit(time=time.time(), gap=gap)))


def _store(config: Config) -> SnapshotStore:
    return SnapshotStore(config.snapshots.path, config.snapshots.options)


def _journal(cluster: Cluster, names: TableNames) -> Journal | None:
    return Journal(cluster, names) if cluster.find(names.journal) else None


def _measure_loss(
    config: Config, journal: Journal, head: tuple[int, Step], setup: Setup
) -> str | None:
    # This may run in the daemon's container, where a second copy could get the daemon killed.
    object_bytes = 16 * len(setup.schema.attributes) + _OBJECT_OVERHEAD_BYTES
    if head[1].objects * object_bytes > memory_limit() * _SPARE_MEMORY_SHARE:
        raise MemoryError
    snapshots = _store(config).table(journal.names.table, journal.identity)
    recovery = Recovery(journal, snapshots, head)
    recovery.run()
    pipeline, mark = recovery.rebuilt()
    return describe_loss(pipeline.reducer, mark.setup, setup)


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
    for partition, (stands, resumes) in gap.offsets.items():
        if gap.topic_id != base.setup.topic_id:
            lines.append(f"Partition {partition}: the new topic is read from offset {resumes}.")
        elif resumes > stands:
            lines.append(f"Partition {partition}: offsets {stands} to {resumes - 1} are given up.")
        elif resumes < stands:
            lines.append(
                f"Partition {partition}: the broker has lost offsets {resumes} to {stands - 1}. "
                "Their objects stay, and the records that now have those offsets are read."
            )
    return "\n".join(lines)
