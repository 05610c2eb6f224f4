"""Writes to Kafka, in transactions or singly, on the cluster's shared connections."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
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

from streamred.kafka.cluster import PAUSE_SECONDS, Cluster
from streamred.kafka.codes import check, error_for, first_code
from streamred.kafka.compression import GZIP, NONE
from streamred.kafka.errors import (
    KafkaError,
    RecordTooLargeError,
    RetriableError,
    TransactionTimeoutError,
    UnreachableError,
)
from streamred.kafka.internals import Node

_BATCH_BYTES = 512 << 10  # half of what a broker takes by default
_COMPRESS_FROM_BYTES = 4 << 10  # less is not worth the time. Every client can read gzip
_LEAST_TIMEOUT_MS = 1_000  # no commit could be relied on to fit in less
_SEQUENCES = 1 << 31
_ALL_REPLICAS = -1

Offsets = Mapping[str, Mapping[int, int]]  # by topic and partition

log = logging.getLogger(__name__)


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

    def __init__(
        self, cluster: Cluster, transactional_id: str, timeout_seconds: float | None = None
    ) -> None:
        self._cluster, self._id = cluster, transactional_id
        wanted = int(1000 * (timeout_seconds or 0)) or cluster.settings["transaction_timeout_ms"]
        granted, milliseconds = self._initialise(wanted)
        self.timeout_seconds = milliseconds / 1000
        self._producer = {key: getattr(granted, key) for key in ("producer_id", "producer_epoch")}
        self._identity = {"transactional_id": self._id, **self._producer}
        self._sequences: Counter[tuple[str, int]] = Counter()
        self._batch_bytes: dict[str, int] = defaultdict(lambda: _BATCH_BYTES)  # by topic

    def commit(
        self,
        messages: Sequence[Message],
        read: Offsets | None = None,
        then: Callable[[int], Message] | None = None,
    ) -> int:
        """Write all or none, and return the offset of the last message, or -1 if there is none.

        `read` has the next offsets to read, which are committed for a group named as this id.
        `then` makes one more message from the offset of the last of the others.
        """
        if not messages and not read:
            return -1
        with self._transaction():
            offset = self._write(messages) if messages else -1
            if then:
                offset = self._write([then(offset)])
            if read:
                self._send_offsets(read)
        return offset

    def commit_marker(self, topic: str, partition: int) -> None:
        """Write nothing but a marker, which ends this id's transaction if the log lost its own."""
        with self._transaction():
            self._begin([(topic, partition)])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        opened_at = time.monotonic()
        try:
            with self._aborting_on_failure():
                yield
            self._end(committed=True)
        except RetriableError as error:
            if time.monotonic() - opened_at < self.timeout_seconds:
                raise
            raise TransactionTimeoutError(
                f"transaction {self._id} outlasted its timeout of {self.timeout_seconds:g} s "
                f"(kafka.transaction_timeout_ms): {error}"
            ) from None

    @contextmanager
    def _aborting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            if not isinstance(error, UnreachableError):
                with suppress(KafkaError):  # or it holds up subscribers until the next fence
                    self._end(committed=False)
            raise

    def _initialise(self, wanted_ms: int) -> tuple[Any, int]:
        """The broker does not say what its longest timeout is, so a refused one is halved."""
        milliseconds = wanted_ms
        while True:
            request = InitProducerIdRequest(
                transactional_id=self._id, transaction_timeout_ms=milliseconds, max_version=4
            )
            response, code = _exchange(self._cluster, self._coordinator, request)
            too_long = code == errors.InvalidTransactionTimeoutError.errno
            if not too_long or milliseconds <= _LEAST_TIMEOUT_MS:
                break
            milliseconds = max(milliseconds // 2, _LEAST_TIMEOUT_MS)
        check(code, f"transactional id {self._id}")
        if milliseconds < wanted_ms:
            _log_lowered_timeout(wanted_ms, milliseconds)
        return response, milliseconds

    def _write(self, messages: Sequence[Message]) -> int:
        by_partition = defaultdict(list)
        for message in messages:
            by_partition[message.topic, message.partition].append(message)
        self._begin(list(by_partition))
        last = {place: self._send(place, batch) for place, batch in by_partition.items()}
        return last[messages[-1].topic, messages[-1].partition]

    def _begin(self, partitions: Sequence[tuple[str, int]]) -> None:
        topics = defaultdict(list)
        for topic, partition in partitions:
            topics[topic].append(partition)
        fields = {**self._identity, "topics": list(topics.items())}
        renamed = {f"v3_and_below_{name}": value for name, value in fields.items()}
        request = AddPartitionsToTxnRequest(**renamed, max_version=3)
        self._ask(self._coordinator, request, f"writing to {', '.join(topics)}")

    def _send(self, place: tuple[str, int], messages: Sequence[Message]) -> int:
        """A batch that the topic finds too large is halved. Refusing it used no sequence number."""
        topic, sent = place[0], 0
        while sent < len(messages):
            sequence = self._sequences[place] % _SEQUENCES
            state = {"transactional": True, "base_sequence": sequence, **self._producer}
            batch, count, size = _batch(messages[sent:], self._batch_bytes[topic], **state)
            try:
                last = _produce(self._cluster, *place, batch, self._id) + count - 1
            except RecordTooLargeError:
                if count == 1:
                    raise
                self._batch_bytes[topic] = size // 2
            else:
                sent, self._sequences[place] = sent + count, sequence + count
        return last

    def _send_offsets(self, read: Offsets) -> None:
        common = {**self._identity, "group_id": self._id, "max_version": 3}
        doing = f"committing offsets of topic {', '.join(read)} for group {self._id}"
        self._ask(self._coordinator, AddOffsetsToTxnRequest(**common), doing)
        part = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic.TxnOffsetCommitRequestPartition
        topics = [
            (topic, [part(partition_index=p, committed_offset=at) for p, at in offsets.items()])
            for topic, offsets in read.items()
        ]
        request = TxnOffsetCommitRequest(**common, topics=topics)
        self._ask(
            lambda: self._cluster.coordinator(CoordinatorType.GROUP, self._id), request, doing
        )

    def _end(self, *, committed: bool) -> None:
        request = EndTxnRequest(**self._identity, committed=committed, max_version=3)
        self._ask(self._coordinator, request, "at its end")

    def _coordinator(self) -> Node:
        return self._cluster.coordinator(CoordinatorType.TRANSACTION, self._id)

    def _ask(self, broker: Callable[[], Node], request: Any, doing: str) -> None:
        check(_exchange(self._cluster, broker, request)[1], f"transaction {self._id}, {doing}")


def append(cluster: Cluster, message: Message) -> int:
    """Write outside any transaction, and return the offset. A change of leader may double it."""
    batch, _, _ = _batch([message], _BATCH_BYTES)
    return _produce(cluster, message.topic, message.partition, batch, None)


@cache  # once, however many tables meet it
def _log_lowered_timeout(wanted_ms: int, granted_ms: int) -> None:
    details = {"wanted_ms": wanted_ms, "granted_ms": granted_ms}
    log.warning("the broker allows only a shorter transaction timeout", extra=details)


def _batch(messages: Sequence[Message], most: int, **producer: Any) -> tuple[bytes, int, int]:
    """The leading messages that fit in `most` bytes, their number, and their size uncompressed."""
    is_large = sum(len(m.value or b"") for m in messages[:1000]) >= _COMPRESS_FROM_BYTES
    batch = MemoryRecordsBuilder(2, GZIP if is_large else NONE, most, **producer)
    now = int(1000 * time.time())
    for message in messages:  # the first always fits
        if not batch.append(now, message.key, message.value, message.headers):
            break
    size = batch.size_in_bytes()
    batch.close()
    return bytes(batch.buffer()), batch.next_offset(), size


def _produce(
    cluster: Cluster, topic: str, partition: int, batch: bytes, transactional_id: str | None
) -> int:
    """Returns the offset of the batch's first record."""
    request = ProduceRequest(
        transactional_id=transactional_id,
        acks=_ALL_REPLICAS,
        timeout_ms=int(1000 * cluster.timeout_seconds),
        topic_data=[(topic, [(partition, batch)])],
        max_version=9,
    )
    response, code = _exchange(cluster, lambda: cluster.leader(topic, partition), request)
    answer = response.responses[0].partition_responses[0]
    if code:
        reasons = [fault.batch_index_error_message for fault in answer.record_errors or ()]
        raise error_for(code, f"topic {topic}", [*reasons, answer.error_message][0], topic)
    return int(answer.base_offset)


def _exchange(cluster: Cluster, broker: Callable[[], Node], request: Any) -> tuple[Any, int]:
    """The response and its error code. A request is repeated only if a broker says that it may be.

    That is no subclass of `RetriableError`: those are for the caller to look into.
    """
    waited, pause = 0.0, PAUSE_SECONDS / 2
    while True:
        is_last = waited > cluster.timeout_seconds  # only pauses count, because of throttles
        try:
            response = cluster.ask(broker(), request)
        except RetriableError as error:
            if is_last or type(error) is not RetriableError:
                raise
        else:
            code = first_code(response)
            if not code or is_last or type(error_for(code, "")) is not RetriableError:
                return response, code
            if code != errors.ConcurrentTransactionsError.errno:
                cluster.forget_leaders()
        time.sleep(pause := min(2 * pause, 0.2))
        waited += pause
