"""A broker in memory, whose requests fail as a seed decides."""

import struct
import uuid
from collections import Counter, defaultdict
from types import SimpleNamespace as Fields

from crc32c import crc32c
from kafka import OffsetSpec, errors
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from streamred.kafka import cluster
from streamred.kafka.errors import UnreachableError

LASTING = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}


class Crash(BaseException):
    pass


class Answer(Fields):
    def to_dict(self):
        return {"error_code": getattr(self, "error_code", 0)}


def produced(offset=-1, error=errors.NoError):
    part = Fields(base_offset=offset, record_errors=[], error_message=None)
    return Answer(error_code=error.errno, responses=[Fields(partition_responses=[part])])


class Broker(cluster.Cluster):
    """Every topic exists. A transaction's batches reach the logs when it commits, with no marker.

    Tests may set `configs[topic][name]`, `expired[topic, partition]`, `partitions` (of the topic
    "in"), `denied` (topics), `offline` (topic and partition pairs), `longest_timeout_ms`, and
    `unstable[topic, partition]`: the offset at which somebody else's transaction is open.
    """

    settings = {"transaction_timeout_ms": 60_000, "max_partition_fetch_bytes": 1}  # noqa: RUF012
    timeout_seconds, throttled = 1, False

    def __init__(self, dice):
        self.dice, self.risk, self.faults = dice, 0.0, Counter()
        self.logs = defaultdict(list)  # of batches, each with the offset after it
        self.epoch, self.open = 0, []  # of the one transactional producer
        self.partitions, self.expired, self.denied, self.offline = 3, Counter(), set(), set()
        self.unstable = {}
        self.elections = defaultdict(lambda: [(0, 0)])  # each leader epoch, and its first offset
        self.configs = defaultdict(lambda: LASTING | {"max.message.bytes": "1048588"})
        self.longest_timeout_ms, self.group_offsets, self._open_offsets = 900_000, {}, {}

    def look_up(self, names):
        return {name: self.topic(name) for name in names}

    def topic(self, name, fresh=False):
        numbers = range({"in": self.partitions, "labels": 2}.get(name, 1))
        leaders = {p: -1 if (name, p) in self.offline else 1 for p in numbers}
        epochs = {p: self.elections[name, p][-1][0] for p in numbers}
        return cluster.Topic(name, str(uuid.UUID(int=1)), leaders, epochs)

    def _offsets(self, topics, edge):
        at = self.stable_end if edge is OffsetSpec.LATEST else lambda *place: self.expired[place]
        online = {t.name: [p for p, leader in t.leaders.items() if leader >= 0] for t in topics}
        return {name: {p: at(name, p) for p in online[name]} for name in online}, None

    def topic_settings(self, name):
        return dict(self.configs[name])

    def delete_records(self, topic, partition, before):
        self.expired[topic, partition] = max(self.expired[topic, partition], before)

    def committed_offsets(self, group, topic):
        return {p: offset for (name, p), offset in self.group_offsets.items() if name == topic}

    def members(self, group):
        return []

    def create_topics(self, *_, **__):
        pass

    coordinator = forget_leaders = reconnect = remove_members = close = create_topics

    def ask(self, broker, request, seconds=None):
        kind = type(request).__name__.removesuffix("Request")
        fault = self.dice.random() < self.risk and self.dice.choice([Crash, UnreachableError])
        arrives = not fault or self.dice.random() < 0.5
        answer = self.answer(kind, request) if arrives else None
        if fault:
            self.faults[kind, fault, arrives] += 1
            raise fault("the request or its answer was lost")
        return answer

    def answer(self, kind, request):
        if kind == "Fetch":
            [topic] = request.topics
            parts = [self.fetch(topic.topic, part) for part in topic.partitions]
            return Answer(error_code=0, throttle_time_ms=0, responses=[Fields(partitions=parts)])
        if kind == "InitProducerId":
            if request.transaction_timeout_ms > self.longest_timeout_ms:
                return Answer(error_code=errors.InvalidTransactionTimeoutError.errno)
            self.epoch, self.open, self._open_offsets = self.epoch + 1, [], {}
            return Answer(producer_id=1, producer_epoch=self.epoch)
        if kind == "Produce":
            [(topic, [(partition, batch)])] = request.topic_data
            return self._write(topic, partition, batch, request.transactional_id)
        prefix = "v3_and_below_" * (kind == "AddPartitionsToTxn")
        if getattr(request, f"{prefix}producer_epoch") != self.epoch:
            self.faults["fenced"] += 1
            return Answer(error_code=errors.ProducerFencedError.errno)
        if kind == "TxnOffsetCommit":
            parts = ((topic, part) for topic, parts in request.topics for part in parts)
            self._open_offsets = {(t, p.partition_index): p.committed_offset for t, p in parts}
        if kind == "EndTxn":
            for write in self.open if request.committed else []:
                self.append(*write)
            self.group_offsets |= self._open_offsets if request.committed else {}
            self.open, self._open_offsets = [], {}
        return Answer()

    def _write(self, topic, partition, batch, transactional_id):
        parsed, configs = next(MemoryRecords(batch)), self.configs[topic]
        if transactional_id and parsed.producer_epoch != self.epoch:
            self.faults["fenced"] += 1
            return produced(error=errors.ProducerFencedError)
        if topic in self.denied:
            return produced(error=errors.TopicAuthorizationFailedError)
        if len(batch) > int(configs["max.message.bytes"]):
            self.faults["too large"] += 1
            return produced(error=errors.MessageSizeTooLargeError)
        if "compact" in configs["cleanup.policy"] and any(r.key is None for r in parsed):
            self.faults["no key"] += 1
            return produced(error=errors.InvalidRecordError)
        offset = self.end(topic, partition)
        if not transactional_id:
            self.append(topic, partition, batch)
            return produced(offset)
        earlier = [b for *place, b in self.open if place == [topic, partition]]
        self.open.append((topic, partition, batch))
        return produced(offset + sum(next(MemoryRecords(b)).next_offset for b in earlier))

    def fetch(self, topic, asked):
        """Checks the position in the order in which Kafka's `Partition.readRecords` does."""
        place, offset, last = (topic, asked.partition), asked.fetch_offset, asked.last_fetched_epoch
        part = Fields(partition_index=asked.partition, error_code=0, aborted_transactions=[])
        part.records, part.diverging_epoch = b"", None
        elections, end = self.elections[place], self.end(*place)
        epoch_end = next((start for epoch, start in elections if epoch > last), end)
        if asked.current_leader_epoch > elections[-1][0]:
            part.error_code = errors.UnknownLeaderEpochError.errno
        elif offset < self.expired[place] or (last < 0 and offset > end):
            part.error_code = errors.OffsetOutOfRangeError.errno
        elif last >= 0 and (last not in dict(elections) or epoch_end < offset):
            part.diverging_epoch = Fields(end_offset=epoch_end)
        else:
            stable = self.stable_end(*place)
            batches = [batch for batch, after in self.logs[place] if offset < after <= stable]
            part.records = b"".join(batches[: self.dice.randint(1, 8)])
        return part

    def end(self, topic, partition):
        log = self.logs[topic, partition]
        return log[-1][1] if log else 0

    def stable_end(self, *place):
        return self.unstable.get(place, self.end(*place))

    def append(self, topic, partition, batch):
        placed = bytearray(batch)
        struct.pack_into(">q", placed, 0, self.end(topic, partition))
        struct.pack_into(">i", placed, 12, self.elections[topic, partition][-1][0])
        self.logs[topic, partition].append((bytes(placed), next(MemoryRecords(placed)).next_offset))

    def produce(self, value, timestamp, partition=None, key=None, topic="in"):
        """A list of values makes one batch."""
        batch = MemoryRecordsBuilder(2, 0, 1 << 20)
        for each in value if isinstance(value, list) else [value]:
            assert batch.append(timestamp, key, each)
        batch.close()
        if partition is None:
            partition = self.dice.randrange(3) if topic == "in" else 0
        self.append(topic, partition, batch.buffer())

    def elect(self, topic, partition):
        """A clean election: a new leader epoch, and nothing lost."""
        self.truncate(topic, partition, self.end(topic, partition))

    def truncate(self, topic, partition, offset):
        """An unclean election, whose winner has only the whole batches before `offset`."""
        place = topic, partition
        self.logs[place] = [(batch, after) for batch, after in self.logs[place] if after <= offset]
        end, epoch = self.end(*place), self.elections[place][-1][0] + 1
        self.elections[place] = [*(e for e in self.elections[place] if e[1] < end), (epoch, end)]

    def compact(self, topic, partition, offsets):
        """Remove these records. As in Kafka, batches keep their ranges and the last one stays."""
        log, gone = self.logs[topic, partition], set(offsets)
        cleaned = [(without(batch, gone), after) for batch, after in log]
        kept = [entry for entry in cleaned[:-1] if list(next(MemoryRecords(entry[0])))]
        log[:] = kept + cleaned[-1:]

    def damage(self, topic, partition, offset):
        """Flip a bit in the batch that holds this offset. `read` then leaves the batch out."""
        log = self.logs[topic, partition]
        n, (batch, after) = next((n, entry) for n, entry in enumerate(log) if entry[1] > offset)
        log[n] = batch[:17] + bytes([batch[17] ^ 1]) + batch[18:], after

    def read(self, topic, partition=0):
        data = b"".join(batch for batch, _ in self.logs[topic, partition])
        names = "offset", "timestamp", "key", "value", "headers"
        return [
            Fields(partition=partition, **{name: getattr(record, name) for name in names})
            for batch in MemoryRecords(data)
            if batch.validate_crc()
            for record in batch
        ]


def without(data, offsets):
    """The batch as the log cleaner leaves it."""
    old, new = next(MemoryRecords(data)), MemoryRecordsBuilder(2, 0, 1 << 30)
    for record in old:
        if record.offset not in offsets:
            new.skip(record.offset - old.base_offset - new.next_offset())
            new.append(record.timestamp, record.key, record.value, record.headers)
    new.close()
    cleaned = bytearray(new.buffer())
    cleaned[:8], cleaned[12:16], cleaned[23:27] = data[:8], data[12:16], data[23:27]
    struct.pack_into(">I", cleaned, 17, crc32c(cleaned[21:]))
    return bytes(cleaned)
