"""Kafka transactions under one transactional id, on the cluster's shared connections."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kafka import errors
from kafka.protocol.metadata import CoordinatorType
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
    ProduceRequest,
    TxnOffsetCommitRequest,
)
from kafka.record import MemoryRecordsBuilder

from streamred.kafka.cluster import PAUSE_SECONDS, Cluster, Node

_BATCH_BYTES = 512 << 10  # half of what a broker takes by default
_SEQUENCES = 1 << 31
_ALL_REPLICAS = -1
# Kafka counts these as passing. But the client raises the first for a broker that said nothing,
# and the second means a deleted topic, which is for the caller to look into.
_FINAL = errors.RequestTimedOutError, errors.UnknownTopicOrPartitionError


@dataclass(frozen=True)
class Message:
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] = field(default_factory=list)


class Transactions:
    """Creating one fences every earlier one of that id, and aborts what they left open.

    After a failed `commit` its outcome is unknown, and this object must not be used again: a
    request that was lost on its way could still arrive, and only a new fence keeps it out.
    The requests' versions are those that kafka-python's own producer sends.
    """

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._cluster, self._id = cluster, transactional_id
        request = InitProducerIdRequest(
            transactional_id=self._id,
            transaction_timeout_ms=cluster.settings["transaction_timeout_ms"],
            max_version=4,
        )
        granted = self._ask(self._coordinator, request)
        self._producer = {key: getattr(granted, key) for key in ("producer_id", "producer_epoch")}
        self._identity = {"transactional_id": self._id, **self._producer}
        self._sequences: Counter[tuple[str, int]] = Counter()

    def commit(
        self, messages: Sequence[Message], read: tuple[str, Mapping[int, int]] | None = None
    ) -> int:
        """Write all or none, and return the offset of the last message.

        `read` is a topic and its next offsets, committed for a group named as this id.
        """
        by_partition = defaultdict(list)
        for message in messages:
            by_partition[message.topic, message.partition].append(message)
        try:
            self._begin(list(by_partition))
            last = {place: self._send(*place, batch) for place, batch in by_partition.items()}
            if read:
                self._send_offsets(*read)
        except errors.BrokerResponseError:
            with suppress(errors.KafkaError):  # or it holds up subscribers until the next fence
                self._end(committed=False)
            raise
        self._end(committed=True)
        return last[messages[-1].topic, messages[-1].partition]

    def _begin(self, partitions: Sequence[tuple[str, int]]) -> None:
        topics = defaultdict(list)
        for topic, partition in partitions:
            topics[topic].append(partition)
        fields = {**self._identity, "topics": list(topics.items())}
        renamed = {f"v3_and_below_{name}": value for name, value in fields.items()}
        self._ask(self._coordinator, AddPartitionsToTxnRequest(**renamed, max_version=3))

    def _send(self, topic: str, partition: int, messages: Sequence[Message]) -> int:
        for batch, count in self._batches((topic, partition), messages):
            request = ProduceRequest(
                transactional_id=self._id,
                acks=_ALL_REPLICAS,
                timeout_ms=int(1000 * self._cluster.timeout_seconds),
                topic_data=[(topic, [(partition, batch)])],
                max_version=9,
            )
            response = self._ask(lambda: self._cluster.leader(topic, partition), request, topic)
            last: int = response.responses[0].partition_responses[0].base_offset + count - 1
        return last

    def _batches(
        self, place: tuple[str, int], messages: Sequence[Message]
    ) -> Iterator[tuple[bytes, int]]:
        now, sent = int(1000 * time.time()), 0
        while sent < len(messages):
            sequence = self._sequences[place] % _SEQUENCES
            batch = MemoryRecordsBuilder(
                2, 0, _BATCH_BYTES, transactional=True, base_sequence=sequence, **self._producer
            )
            for message in messages[sent:]:  # the first always fits
                if not batch.append(now, message.key, message.value, message.headers):
                    break
            batch.close()
            count = batch.next_offset()
            sent, self._sequences[place] = sent + count, sequence + count
            yield bytes(batch.buffer()), count

    def _send_offsets(self, topic: str, offsets: Mapping[int, int]) -> None:
        common = {**self._identity, "group_id": self._id, "max_version": 3}
        self._ask(self._coordinator, AddOffsetsToTxnRequest(**common))
        part = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic.TxnOffsetCommitRequestPartition
        parts = [part(partition_index=p, committed_offset=at) for p, at in offsets.items()]
        request = TxnOffsetCommitRequest(**common, topics=[(topic, parts)])
        self._ask(lambda: self._cluster.coordinator(CoordinatorType.GROUP, self._id), request)

    def _end(self, *, committed: bool) -> None:
        request = EndTxnRequest(**self._identity, committed=committed, max_version=3)
        self._ask(self._coordinator, request)

    def _coordinator(self) -> Node:
        return self._cluster.coordinator(CoordinatorType.TRANSACTION, self._id)

    def _ask(self, broker: Callable[[], Node], request: Any, topic: str | None = None) -> Any:
        """Repeats a request only if a broker has answered that it may be repeated."""
        subject = f"topic {topic}" if topic else f"{type(request).__name__} of {self._id}"
        deadline, pause = time.monotonic() + self._cluster.timeout_seconds, PAUSE_SECONDS / 2
        while True:
            try:
                response = self._cluster.ask(broker(), request)
                faults = [errors.for_code(code) for code in _error_codes(response.to_dict())]
                if not faults:
                    return response
                raise min(faults, key=lambda f: f is errors.OperationNotAttemptedError)(subject)
            except errors.BrokerResponseError as error:
                passing = isinstance(error, errors.RetriableError) and not isinstance(error, _FINAL)
                if not passing or time.monotonic() > deadline:
                    raise
                if not isinstance(error, errors.ConcurrentTransactionsError):
                    self._cluster.forget_leaders()
            time.sleep(pause := min(2 * pause, 0.2))


def _error_codes(answer: Any) -> Iterator[int]:
    """Those of a response, and of each topic and partition in it."""
    if isinstance(answer, list):
        for item in answer:
            yield from _error_codes(item)
    elif isinstance(answer, dict):
        for name, item in answer.items():
            yield from [item] if name.endswith("error_code") and item else _error_codes(item)
