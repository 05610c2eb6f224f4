"""Committed records, fetched by offset. Nothing here keeps a position."""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import IsolationLevel, errors
from kafka.partitioner.default import murmur2
from kafka.protocol.consumer import FetchRequest

from streamred.kafka.batches import Records
from streamred.kafka.cluster import PAUSE_SECONDS, Cluster, Topic
from streamred.kafka.codes import check, error_for
from streamred.kafka.errors import (
    ExpiredError,
    RetriableError,
    TruncatedError,
    UnreadableBatchError,
)
from streamred.kafka.segments import Segment

_RESPONSE_BYTES = 8 << 20
_HELD_BYTES = 32 << 20  # after decompression; the last batch or record may go beyond it
# Large fetches cost less for each record. But a reader buffers one from every partition.
_ROUND_BYTES, _LEAST_PARTITION_BYTES = 16 << 20, 1 << 20
_NO_EPOCH = -1
# A quota is measured over some 11 seconds, so this is long enough to have had many turns.
_MOST_THROTTLED_SECONDS = 600

log = logging.getLogger(__name__)


class Position(NamedTuple):
    offset: int
    epoch: int | None = None  # the leader epoch of the batch that holds offset - 1


@dataclass(frozen=True)
class Fetched:
    records: Records
    next_offset: int  # past the markers, aborted records and compacted gaps that follow them
    epochs: list[
        tuple[int, int]
    ]  # the first offset and leader epoch: at the start, and each change
    first_gap: int | None  # the first offset that compaction has removed

    def after(self, position: Position) -> Position:
        """Where the fetch from `position` has got to."""
        if self.next_offset == position.offset:
            return position
        return Position(self.next_offset, self.epochs[-1][1] if self.epochs else None)


def partition_for(key: bytes, partitions: int) -> int:
    """Where Kafka's usual partitioner puts the key."""
    digest: int = murmur2(key)
    return (digest & 0x7FFFFFFF) % partitions


def fetch(cluster: Cluster, topic: Topic, positions: Mapping[int, Position]) -> dict[int, Fetched]:
    """What the partitions hold from these positions on, up to a size. It does not wait for more.

    A partition is left out if those before it have used up the size.
    """
    by_broker: dict[int, dict[int, Position]] = defaultdict(dict)
    for number, position in positions.items():
        by_broker[cluster.leader(topic.name, number)][number] = position
    fetched: dict[int, Fetched] = {}
    room = _HELD_BYTES
    for broker, asked in by_broker.items():
        for part in _ask(cluster, broker, topic, asked) if room > 0 else ():
            number = part.partition_index
            offset = positions[number].offset
            _check_position(cluster, topic.name, part, offset)
            if room <= 0:
                break
            aborted = [(t.first_offset, t.producer_id) for t in part.aborted_transactions or ()]
            share = max(room // (len(positions) - len(fetched)), 1)
            segment = Segment(part.records or b"", aborted, offset, share)
            # The sound batches before a damaged one are used first. Only then is it raised.
            if segment.next_offset == offset:
                _check_sound(topic.name, part, segment, is_alone=len(asked) == 1)
            room -= segment.used_bytes
            found = segment.records, segment.next_offset, segment.epochs, segment.first_gap
            fetched[number] = Fetched(*found)
    return fetched


def fetch_next(cluster: Cluster, topic: Topic, partition: int, position: Position) -> Fetched:
    """For an offset known to be written. It becomes readable once its transaction is marked."""
    waited, pause = 0.0, PAUSE_SECONDS
    while waited < cluster.timeout_seconds:  # only pauses count, since a fetch may be throttled
        fetched = fetch(cluster, topic, {partition: position}).get(partition)
        if fetched and fetched.next_offset > position.offset:
            return fetched
        time.sleep(pause := min(2 * pause, 0.5))
        waited += pause
    raise RetriableError(
        f"topic {topic.name}, partition {partition}: offset {position.offset} is not readable yet."
    )


def forwards(
    cluster: Cluster, topic: Topic, partition: int, start: int, end: int
) -> Iterator[tuple[int, bytes | None, bytes | None]]:
    """The offset, key and value of each record from `start` to before `end`, but for damage."""
    position = Position(start)
    while position.offset < end:
        try:
            fetched = fetch_next(cluster, topic, partition, position)
        except UnreadableBatchError as error:
            log.warning("damaged records passed over", extra={"reason": str(error)})
            position = Position(error.resume_at)
            continue
        records, position = fetched.records.split(end)[0], fetched.after(position)
        yield from zip(records.offsets.tolist(), records.keys, records.values, strict=True)


def backwards(
    cluster: Cluster, topic: Topic, partition: int, end: int
) -> Iterator[tuple[int, bytes | None, bytes | None]]:
    """As `forwards`, newest first. It reads little if it is left early."""
    first, span = cluster.starts(topic.name)[partition], 16
    while end > first:
        start = max(first, end - span)
        yield from reversed(list(forwards(cluster, topic, partition, start, end)))
        end, span = start, min(4 * span, 16_384)


def _ask(cluster: Cluster, broker: int, topic: Topic, asked: Mapping[int, Position]) -> list[Any]:
    """A broker withholds a response that would exceed the quota, so then less is asked for."""
    deadline, most = time.monotonic() + _MOST_THROTTLED_SECONDS, _RESPONSE_BYTES
    while time.monotonic() < deadline:
        response = cluster.ask(broker, _request(cluster, topic, asked, most))
        check(response.error_code, f"topic {topic.name}")
        parts = [part for answer in response.responses for part in answer.partitions]
        if parts or not response.throttle_time_ms:
            return parts
        most = max(min(most, _partition_bytes(cluster, topic)) // 2, 1)
    raise RetriableError(
        f"topic {topic.name}: the broker's quota has let no batch through for "
        f"{_MOST_THROTTLED_SECONDS // 60} minutes. Raise this client's consumer_byte_rate."
    )


def _partition_bytes(cluster: Cluster, topic: Topic) -> int:
    share = max(_ROUND_BYTES // max(len(topic.leaders), 1), _LEAST_PARTITION_BYTES)
    return int(min(cluster.settings["max_partition_fetch_bytes"], share))


def _request(cluster: Cluster, topic: Topic, asked: Mapping[int, Position], most: int) -> Any:
    epochs, parts = cluster.topic(topic.name).epochs, []
    for number, (offset, epoch) in asked.items():
        last = _NO_EPOCH if epoch is None else epoch
        part = FetchRequest.FetchTopic.FetchPartition(
            partition=number,
            fetch_offset=offset,
            partition_max_bytes=_partition_bytes(cluster, topic),
            # A deposed leader refuses a later epoch, even where it supplied our metadata itself.
            current_leader_epoch=max(epochs.get(number, _NO_EPOCH), last),
            last_fetched_epoch=last,
        )
        parts.append(part)
    # From version 13 the id names the topic, so a recreated one is never read by mistake.
    named = FetchRequest.FetchTopic(
        topic=topic.name, topic_id=uuid.UUID(topic.id), partitions=parts
    )
    return FetchRequest(
        # With no minimum the broker answers at once, unless it has to read tiered storage.
        # Kafka 3.6 and 3.7 give that read up after this wait (KIP-1018).
        min_bytes=0,
        max_wait_ms=int(1000 * cluster.timeout_seconds / 2),
        max_bytes=most,
        isolation_level=IsolationLevel.READ_COMMITTED,
        topics=[named],
        min_version=12,  # the first that reports a diverged log
        max_version=13,
    )


def _check_position(cluster: Cluster, topic: str, part: Any, offset: int) -> None:
    number, code = part.partition_index, part.error_code
    place, subject = (topic, number, offset), f"topic {topic}, partition {number}"
    if code == errors.CorruptRecordError.errno:
        fact = f"the broker finds its log damaged at offset {offset}."
        raise UnreadableBatchError(fact, *place, offset + 1)
    if code == errors.OffsetOutOfRangeError.errno:
        start, end = cluster.bounds(topic, number)
        if offset < start:
            fact = f"retention or a deletion has removed everything before {start}."
            raise ExpiredError(f"offset {offset} is needed, but {fact}", *place, start)
        if offset > end:
            fact = f"it now ends at {end}, before offset {offset}, which was read before."
            raise TruncatedError(fact, *place, end)
        raise RetriableError(f"{subject}: the log changed while offset {offset} was fetched.")
    if code:
        cluster.forget_leaders()
        raise error_for(code, subject)
    if part.diverging_epoch and part.diverging_epoch.end_offset >= 0:
        end = min(part.diverging_epoch.end_offset, offset)
        fact = f"it was read up to offset {offset}, but a new leader has cut it back to {end}."
        raise TruncatedError(fact, *place, end)


def _check_sound(topic: str, part: Any, segment: Segment, *, is_alone: bool) -> None:
    # A broker sends the first batch of a response whole, however large it is.
    is_cut = is_alone and part.records and not segment.has_whole_batch
    if damage := segment.damage or (is_cut and "its length is wrong"):
        offset = segment.next_offset
        fact = f"the batch of records at offset {offset} cannot be read: {damage}."
        raise UnreadableBatchError(
            fact, topic, part.partition_index, offset, segment.after_damage()
        )
