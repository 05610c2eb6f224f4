"""Checks that an input topic still has what a table needs."""

import time
from collections.abc import Mapping
from contextlib import suppress

from streamred.config.model import TableConfig
from streamred.kafka.cluster import Cluster, Topic
from streamred.kafka.errors import LostRecordsError, RefusedError
from streamred.kafka.records import Position, fetch
from streamred.model.errors import DataError
from streamred.service.errors import InputLostError, NotYetError, TombstonesLostError
from streamred.service.sources.grouping import Ranges
from streamred.service.tables.interfaces import Cursor, Role

# Kafka's default, for an account that may not describe the topic.
_DEFAULT_TOMBSTONE_MS = "86400000"


def topics_of(table: TableConfig) -> dict[Role, str]:
    """Those that the table reads."""
    labels = table.labels.input if table.labels else None
    topics: dict[Role, str] = {"labels": labels.topic} if labels and labels.topic else {}
    return topics | {"input": str(table.input.topic)}


def find_input(cluster: Cluster, name: str, known_id: str | None, *, wait: bool = False) -> Topic:
    """The topic, which must still be the one read so far. `wait` is for one that is yet to come."""
    topic = cluster.find(name)
    if topic is None and known_id:
        time.sleep(1.0)  # a broker that has just started may not know it yet
        topic = cluster.find(name)
    if topic and known_id in (None, topic.id):
        return topic
    if known_id:
        fate = "was deleted and created again" if topic else "was deleted"
        raise InputLostError(f"topic {name} {fate}, so its offsets mean nothing now.")
    problem = f"topic {name} does not exist. Create it, or correct `input`."
    raise NotYetError(problem) if wait else DataError(problem)


def check_tombstones(
    cluster: Cluster, topic: str, partition: int, gap: int, caught_up_at: float
) -> None:
    """For a gap in unread offsets. Kafka keeps a tombstone for a set time after it was written."""
    settings = {}
    with suppress(RefusedError):
        settings = cluster.topic_settings(topic)
    kept_ms = int(settings.get("delete.retention.ms", _DEFAULT_TOMBSTONE_MS))
    if time.time() - caught_up_at > kept_ms / 1000:
        raise TombstonesLostError(
            f"topic {topic}, partition {partition}: compaction has removed unread records from "
            f"offset {gap} on, and the table was last up to date more than "
            f"delete.retention.ms={kept_ms} ago. So deletions may be among them.",
            is_topic_whole=settings.get("cleanup.policy") == "compact",
        )


def epochs_before(cluster: Cluster, topic: Topic, offsets: Mapping[int, int]) -> dict[int, int]:
    """For positions that were not reached by reading, so that a later cut is noticed there too."""
    epochs = {}
    for partition, offset in offsets.items():
        with suppress(LostRecordsError):
            if offset:
                fetched = fetch(cluster, topic, {partition: Position(offset - 1)}).get(partition)
                if fetched and fetched.epochs:
                    epochs[partition] = fetched.epochs[0][1]
    return epochs


def readable_offsets(cluster: Cluster, topic: Topic, cursor: Cursor) -> Ranges:
    """For each partition, where the table stands and the nearest offset that can be read."""
    ranges = {}
    for partition, first in cluster.starts(topic.name).items():
        offset, resume_at = cursor.offsets.get(partition, 0), first
        if topic.id == cursor.topic_id:
            position = Position(offset, cursor.epochs.get(partition))
            try:
                fetch(cluster, topic, {partition: position})
                resume_at = offset
            except LostRecordsError as error:
                resume_at = max(error.resume_at, first)
        ranges[partition] = offset, resume_at
    return ranges
