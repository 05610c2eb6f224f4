import logging
import random
import time

import pytest
from kafka import TopicPartition

from streamred.kafka import transactions
from streamred.kafka.errors import (
    FencedError,
    InvalidRecordError,
    RecordTooLargeError,
    RefusedError,
    TransactionTimeoutError,
    UnknownTopicError,
)
from streamred.kafka.transactions import Message, Transactions, append
from testkit.servers import unique, wait_until
from tests.kafka.logs import read


def noise(topic, count, size):
    dice = random.Random(1)
    return [Message(topic, 0, b"%d" % n, dice.randbytes(size)) for n in range(count)]


def values(broker, topic):
    return [record.value for record in broker.read(topic)]


@pytest.mark.parametrize("compression", ["producer", "uncompressed"])
def test_batches_shrink_to_fit_the_topic(broker, connect, compression):
    topic = broker.topic(configs={"max.message.bytes": "2000", "compression.type": compression})
    messages = noise(topic, 40, 300) + [Message(topic, 0, None, b" " * 1500)] * 9
    writer = Transactions(connect(broker), unique("id"))
    offsets = [writer.commit(messages) for _ in range(2)]
    assert values(broker, topic) == [message.value for message in messages] * 2
    assert offsets == [48, 98]


def test_a_refused_record_names_its_topic_and_aborts_the_rest(broker, connect):
    plain, cluster = broker.topic(), connect(broker)
    small = broker.topic(configs={"max.message.bytes": "200"})
    compacted = broker.topic(configs={"cleanup.policy": "compact"})
    for message, kind, remedy in [
        (noise(small, 1, 300)[0], RecordTooLargeError, "max.message.bytes"),
        (Message(compacted, 0, None, b"v"), InvalidRecordError, "cleanup.policy"),
    ]:
        with pytest.raises(kind, match=remedy) as caught:
            Transactions(cluster, unique("id")).commit([Message(plain, 0, None, b"lost"), message])
        assert caught.value.topic == message.topic
        with pytest.raises(kind):
            append(cluster, message)
    wait_until(lambda: cluster.ends(plain) == {0: 4}, "the aborts")
    assert values(broker, plain) == []


def test_large_commits_are_compressed(memory):
    Transactions(memory, "id").commit([Message("out", 0, None, b"the same" * 30)] * 9000)
    assert len(memory.read("out")) == 9000
    assert sum(len(batch) for batch, _ in memory.logs["out", 0]) < 100_000  # of 2 MB


def test_too_long_a_timeout_is_lowered_and_logged_once(broker, connect, caplog):
    transactions._log_lowered_timeout.cache_clear()
    cluster = connect(broker, transaction_timeout_ms=3_000_000)
    with caplog.at_level(logging.WARNING, "streamred"):
        granted = [Transactions(cluster, unique("id")).timeout_seconds for _ in range(2)]
    assert granted == [750, 750]  # the broker allows 900
    assert sum(record.name == transactions.__name__ for record in caplog.records) == 1


def test_a_broker_that_allows_no_useful_timeout_is_named(memory):
    memory.longest_timeout_ms = 10
    with pytest.raises(RefusedError, match=r"transaction\.max\.timeout\.ms"):
        Transactions(memory, "id")


def test_a_commit_that_outlasts_its_timeout_says_so(broker, connect):
    topic, cluster = broker.topic(), connect(broker)
    writer, ask = Transactions(cluster, unique("id"), timeout_seconds=0.3), cluster.ask
    other = connect(broker)

    def slow(node, request, seconds=None):
        if type(request).__name__ == "EndTxnRequest":
            time.sleep(0.3)
            wait_until(lambda: other.ends(topic)[0], "the broker to abort it")
        return ask(node, request, seconds)

    cluster.ask = slow
    with pytest.raises(TransactionTimeoutError):
        writer.commit(noise(topic, 1, 1))
    assert values(broker, topic) == []


def test_only_a_new_producer_fences(broker, connect):
    topic, cluster, name = broker.topic(), connect(broker), unique("id")
    writer = Transactions(cluster, name)
    assert append(cluster, Message(topic, 0, None, b"a")) == 0
    assert writer.commit([Message(topic, 0, None, b"b")]) == 1
    Transactions(cluster, name)
    with pytest.raises(FencedError):
        writer.commit([Message(topic, 0, None, b"c")])
    assert [row[3] for row in read(cluster, topic)] == [b"a", b"b"]


def test_offsets_alone_can_be_committed(broker, connect):
    topic, name = broker.topic(), unique("id")
    assert Transactions(connect(broker), name).commit([], {topic: {0: 5}}) == -1
    with broker.admin() as admin:
        offsets = wait_until(lambda: admin.list_group_offsets(name)[name], "the offsets")
    assert offsets[TopicPartition(topic, 0)].offset == 5


def test_a_missing_topic_is_left_to_the_caller(broker, connect):
    with pytest.raises(UnknownTopicError):
        Transactions(connect(broker), unique("id")).commit(noise(unique("missing"), 1, 1))
