"""What a table's output topic has of its events."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto

from streamred.kafka.cluster import Cluster, Topic
from streamred.kafka.errors import ExpiredError, KafkaError, LostRecordsError, TruncatedError
from streamred.kafka.records import Position, backwards, fetch
from streamred.service.durability.entries import Published
from streamred.service.events import Event
from streamred.service.names import TableNames

_CLOCK_SKEW_SECONDS = 3600  # the most that two instances' clocks are expected to differ

log = logging.getLogger(__name__)


class Fate(Enum):
    KEPT = auto()
    EXPIRED = auto()  # by the topic's own settings, after subscribers could read it
    HIDDEN = auto()  # behind an open transaction, so it cannot be told yet
    LOST = auto()


def warn_of_expiry(cluster: Cluster, names: TableNames) -> None:
    """The table needs no old event, but a new subscriber needs the last."""
    with suppress(KafkaError):
        settings = cluster.topic_settings(names.output)
        limited = any(settings[key] != "-1" for key in ("retention.ms", "retention.bytes"))
        if limited and "delete" in settings["cleanup.policy"]:
            log.warning(
                "the output topic can expire, and with it the latest reduct. "
                "Set retention.ms=-1 and retention.bytes=-1 on it",
                extra={"table": names.table, "topic": names.output},
            )


def last_event(cluster: Cluster, names: TableNames, since: float = 0.0) -> Event | None:
    """The table's latest that can be read, unless it is from well before `since`."""
    events = (event for event, _ in last_events(cluster, names, since))
    return max(events, key=lambda event: event.version, default=None)


def last_events(
    cluster: Cluster, names: TableNames, since: float = 0.0
) -> Iterator[tuple[Event, Published]]:
    """As `last_event`, for each partition."""
    output = cluster.topic(names.output)
    for partition, end in cluster.ends(output.name).items():
        for offset, _, value in backwards(cluster, output, partition, end):
            with suppress(ValueError, RecursionError):  # the topic may hold other records
                event = Event.decode(value or b"")
                if datetime.fromisoformat(event.time).timestamp() < since - _CLOCK_SKEW_SECONDS:
                    break
                if event.table == names.table:
                    yield event, Published(event.version, partition, offset)
                    break


def fate_of(cluster: Cluster, output: Topic, table: str, place: Published) -> Fate:
    """It goes by what is in that place now, which shows a cut and a new topic alike."""
    partition, offset = place.partition, place.offset
    if partition not in output.leaders:
        return Fate.LOST
    try:
        fetched = fetch(cluster, output, {partition: Position(offset)}).get(partition)
    except ExpiredError:
        return Fate.EXPIRED
    except LostRecordsError:
        return Fate.LOST
    if fetched is None or fetched.next_offset == offset:
        return Fate.HIDDEN if is_written(cluster, output, partition, offset) else Fate.LOST
    for value in fetched.records.split(offset + 1)[0].values:
        with suppress(ValueError, RecursionError):
            event = Event.decode(value or b"")
            if (event.table, event.version) == (table, place.version):
                return Fate.KEPT
    return Fate.LOST


def is_written(cluster: Cluster, topic: Topic, partition: int, offset: int) -> bool:
    """Whether the log has that offset, even if it cannot be read yet.

    A fetch is refused only beyond the log's own end, which neither an open transaction nor a new
    leader's late high watermark holds back.
    """
    try:
        fetch(cluster, topic, {partition: Position(offset + 1)})
    except TruncatedError:
        return False
    return True
