"""A broker in memory, whose requests fail as a seed decides."""

import struct
import uuid
from collections import Counter, defaultdict
from types import SimpleNamespace as Fields

from kafka import OffsetSpec, errors
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from streamred.kafka import cluster


class Crash(BaseException):
    pass


class Answer(Fields):
    def to_dict(self):
        return {"error_code": getattr(self, "error_code", 0)}


class Broker(cluster.Cluster):
    """A transaction's batches reach the logs when it commits."""

    settings = {"transaction_timeout_ms": 1, "max_partition_fetch_bytes": 1}  # noqa: RUF012
    timeout_seconds = 1

    def __init__(self, dice):
        self.dice, self.risk, self.faults = dice, 0.0, Counter()
        self.logs = defaultdict(list)  # of batches, each with the offset after it
        self.epoch, self.open = 0, []
        self.partitions, self.expired, self.denied = 3, Counter(), set()

    def topic(self, name, fresh=False):
        return cluster.Topic(
            name,
            str(uuid.UUID(int=1)),
            dict.fromkeys(range(self.partitions if name == "in" else 1), 1),
        )

    def known_offsets(self, topics, edge):
        at = self.end if edge is OffsetSpec.LATEST else lambda *place: self.expired[place]
        return {topic.name: {p: at(topic.name, p) for p in topic.leaders} for topic in topics}

    def topic_settings(self, name):
        return {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}

    def create_topics(self, *_, **__):
        pass

    coordinator = forget_leaders = create_topics

    def ask(self, broker, request, seconds=None):
        kind = type(request).__name__.removesuffix("Request")
        fault = self.dice.random() < self.risk and self.dice.choice(
            [Crash, errors.KafkaTimeoutError]
        )
        arrives = not fault or self.dice.random() < 0.5
        answer = self.answer(kind, request) if arrives else None
        if fault:
            self.faults[kind, fault, arrives] += 1
            raise fault
        return answer

    def answer(self, kind, request):
        if kind == "Fetch":
            [topic] = request.topics
            parts = [self.fetch(topic.topic, part) for part in topic.partitions]
            return Answer(error_code=0, responses=[Fields(partitions=parts)])
        if kind == "InitProducerId":
            self.epoch, self.open = self.epoch + 1, []
            return Answer(producer_id=1, producer_epoch=self.epoch)
        if kind == "Produce":
            [(topic, [(partition, batch)])] = request.topic_data
            epoch = next(MemoryRecords(batch)).producer_epoch
        else:
            prefix = "v3_and_below_" * (kind == "AddPartitionsToTxn")
            epoch = getattr(request, f"{prefix}producer_epoch")
        if epoch != self.epoch:
            self.faults["fenced"] += 1
            return Answer(error_code=errors.ProducerFencedError.errno)
        if kind == "Produce" and topic in self.denied:
            return Answer(error_code=errors.TopicAuthorizationFailedError.errno)
        if kind == "Produce":
            self.open.append((topic, partition, batch))
            written = Fields(base_offset=self.end(topic, partition))
            return Answer(responses=[Fields(partition_responses=[written])])
        if kind == "EndTxn":
            for write in self.open if request.committed else []:
                self.append(*write)
            self.open = []
        return Answer()

    def fetch(self, topic, asked):
        batches = [b for b, end in self.logs[topic, asked.partition] if end > asked.fetch_offset]
        records = b"".join(batches[: self.dice.randint(1, 8)])
        gone = asked.fetch_offset < self.expired[topic, asked.partition]
        code = errors.OffsetOutOfRangeError.errno if gone else 0
        return Fields(
            partition_index=asked.partition,
            error_code=code,
            aborted_transactions=[],
            records=records,
        )

    def end(self, topic, partition):
        log = self.logs[topic, partition]
        return log[-1][1] if log else 0

    def append(self, topic, partition, batch):
        placed = struct.pack(">q", self.end(topic, partition)) + bytes(batch)[8:]
        self.logs[topic, partition].append((placed, next(MemoryRecords(placed)).next_offset))

    def produce(self, value, timestamp, partition=None):
        batch = MemoryRecordsBuilder(2, 0, 1 << 20)
        batch.append(timestamp, None, value)
        batch.close()
        self.append(
            "in", self.dice.randrange(3) if partition is None else partition, batch.buffer()
        )

    def read(self, topic, partition=0):
        data = b"".join(batch for batch, _ in self.logs[topic, partition])
        names = "offset", "timestamp", "value", "headers"
        return [
            Fields(partition=partition, **{name: getattr(record, name) for name in names})
            for batch in MemoryRecords(data)
            for record in batch
        ]
