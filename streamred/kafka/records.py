"""Committed records, fetched by offset. Nothing here keeps a position."""

import time
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from kafka import IsolationLevel, errors
from kafka.protocol.consumer import FetchRequest
from kafka.record import MemoryRecords

from streamred.kafka.batches import Records, unpack
from streamred.kafka.cluster import PAUSE_SECONDS, Cluster, Topic, check
from streamred.model.errors import DataError

_RESPONSE_BYTES = 8 << 20


class MissingInputError(DataError):
    """Records that are needed have left the topic, or are no longer what they were."""


class UnreadableBatchError(DataError):
    """The broker holds records that the client cannot parse."""


@dataclass(frozen=True)
class Fetched:
    records: Records
    next_offset: int  # past the markers, aborted records and compacted gaps that follow them


def fetch(cluster: Cluster, topic: Topic, offsets: Mapping[int, int]) -> dict[int, Fetched]:
    """What the partitions hold from these offsets on, up to a size. It does not wait for more."""
    asked = FetchRequest.FetchTopic
    most = cluster.settings["max_partition_fetch_bytes"]
    by_broker = defaultdict(list)
    for number, offset in offsets.items():
        part = asked.FetchPartition(partition=number, fetch_offset=offset, partition_max_bytes=most)
        by_broker[cluster.leader(topic.name, number)].append(part)
    fetched = {}
    for broker, parts in by_broker.items():
        request = FetchRequest(
            max_wait_ms=0,
            min_bytes=0,
            max_bytes=_RESPONSE_BYTES,
            isolation_level=IsolationLevel.READ_COMMITTED,
            # From version 13 the id names the topic, so a recreated one is never read by mistake.
            topics=[asked(topic=topic.name, topic_id=uuid.UUID(topic.id), partitions=parts)],
            max_version=13,
        )
        response = cluster.ask(broker, request)
        check(response.error_code, f"topic {topic.name}")
        for part in (part for answer in response.responses for part in answer.partitions):
            number = part.partition_index
            place = f"topic {topic.name}, partition {number}"
            if part.error_code == errors.OffsetOutOfRangeError.errno:
                raise _out_of_range(place, offsets[number], cluster.starts(topic.name)[number])
            if part.error_code:
                cluster.forget_leaders()
            check(part.error_code, place)
            fetched[number] = _parse(part, offsets[number], place)
    return fetched


def fetch_next(cluster: Cluster, topic: Topic, partition: int, offset: int) -> Fetched:
    """For an offset known to be written. It becomes readable once its transaction is marked."""
    deadline, pause = time.monotonic() + cluster.timeout_seconds, PAUSE_SECONDS
    while time.monotonic() < deadline:
        fetched = fetch(cluster, topic, {partition: offset}).get(partition)
        if fetched and fetched.next_offset > offset:
            return fetched
        time.sleep(pause := min(2 * pause, 0.5))
    raise errors.KafkaTimeoutError(f"topic {topic.name}, partition {partition}, offset {offset}")


def forwards(
    cluster: Cluster, topic: Topic, partition: int, start: int, end: int
) -> Iterator[tuple[int, bytes | None, bytes | None]]:
    """The offset, key and value of each record from `start` to before `end`."""
    while start < end:
        fetched = fetch_next(cluster, topic, partition, start)
        records, start = fetched.records.split(end)[0], fetched.next_offset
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


def _parse(part: Any, offset: int, place: str) -> Fetched:
    """The sound batches before a faulty one are used first. Only then is the fault raised."""
    batches, next_offset, fault = _committed(part, offset)
    plain, count = unpack(batches)
    others = []
    for batch in batches[count:]:
        try:
            others += list(batch)
        except errors.KafkaError as error:
            next_offset, fault = max(batch.base_offset, offset), error
            break
    if fault and next_offset == offset:
        raise UnreadableBatchError(
            f"{place}, offset {offset}: the Kafka client cannot parse this batch of records "
            f"({type(fault).__name__}: {str(fault)[:80]}). A header key that is not UTF-8 does "
            "that. Repair the producer."
        )
    return Fetched(Records.join([plain, Records.of(others)]).split(offset)[1], next_offset)


def _committed(part: Any, offset: int) -> tuple[list[Any], int, Exception | None]:
    """The batches that are neither markers nor aborted, the next offset, and any fault there."""
    aborted = deque(sorted(part.aborted_transactions or (), key=attrgetter("first_offset")))
    aborting: set[int] = set()
    batches = []
    try:
        for batch in MemoryRecords(part.records or b""):
            if not batch.validate_crc():
                raise errors.CorruptRecordError("its checksum is wrong")
            while aborted and aborted[0].first_offset <= batch.last_offset:
                aborting.add(aborted.popleft().producer_id)
            if batch.is_control_batch:
                if any(marker.abort for marker in batch):
                    aborting.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborting):
                batches.append(iter(batch))  # which decompresses it
            offset = batch.next_offset
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        return batches, offset, error
    return batches, offset, None


def _out_of_range(place: str, offset: int, start: int) -> MissingInputError:
    if offset < start:
        return MissingInputError(
            f"{place}: offset {offset} is needed, but retention or a deletion has removed "
            f"everything before {start}."
        )
    return MissingInputError(f"{place}: it now ends before offset {offset}, which was read before.")
