"""On the same logs, we read what kafka-python's consumer and kcat read."""

import random
import shutil
import subprocess

import pytest

from streamred.kafka.errors import RefusedError
from streamred.kafka.records import Position, fetch
from streamred.kafka.streams import follow
from streamred.kafka.transactions import Message, Transactions
from testkit.servers import UnavailableError, unique, wait_until
from tests.kafka.logs import CODECS, fetches, read


def kcat(broker, *arguments, typed=b""):
    if not shutil.which("kcat"):
        raise UnavailableError("kcat is not installed")
    command = ["kcat", "-q", "-b", broker.address, *arguments]
    return subprocess.run(command, input=typed, capture_output=True, check=True, timeout=60).stdout


def by_kcat(broker, topic):
    options = "-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=20"
    shown = kcat(broker, "-C", "-e", "-t", topic, *options, "-f", "%o,%T,%K,%S,%k,%s\n")
    rows = []
    for line in shown.splitlines():
        offset, time, key_size, size, key, value = line.split(b",")
        blobs = None if key_size == b"-1" else key, None if size == b"-1" else value
        rows.append((int(offset), int(time) or -1, *blobs))  # 0 is its word for no timestamp
    return rows


def agreed(broker, cluster, topic):
    public = [(r.offset, r.timestamp, r.key, r.value) for r in broker.read(topic)]
    ours = read(cluster, topic)  # second, since that has waited for the last markers
    assert ours == [(at, -1 if time is None else time, *rest) for at, time, *rest in public]
    assert ours == by_kcat(broker, topic)
    return ours


def send_some(dice, producer, topic, keyed=False):
    def blob():
        return dice.choice([None, b"", b"%d" % dice.randrange(9) * dice.choice([1, 300])])

    for _ in range(count := dice.randint(1, 9)):
        key = b"%d" % dice.randrange(12) if keyed else blob()
        headers = [("größe", b"\xff")] * dice.randrange(3)
        time = 1_700_000_000_000 + dice.randrange(10_000)
        value = blob()
        producer.send(topic, b"" if value is key is None else value, key, headers, 0, time)
    producer.flush()
    return count


@pytest.mark.parametrize("clock", ["CreateTime", "LogAppendTime"])
def test_every_codec_among_interleaved_transactions(broker, connect, clock):
    dice, committed = random.Random(1), 0
    topic = broker.topic(configs={"message.timestamp.type": clock, "retention.ms": "-1"})
    cluster = connect(broker)
    other = Transactions(cluster, unique("other"))
    for codec in CODECS:
        options = {"compression_type": codec, "linger_ms": 100, "retry_backoff_ms": 5}
        with broker.producer(transactional_id=unique("id"), **options) as producer:
            producer.init_transactions()
            for commits in False, True, False:
                producer.begin_transaction()
                count = send_some(dice, producer, topic)
                other.commit([Message(topic, 0, None, None), Message(topic, 0, b"k", b"v" * 5000)])
                count += send_some(dice, producer, topic)
                (producer.commit_transaction if commits else producer.abort_transaction)()
                committed += 2 + commits * count
    ours = agreed(broker, cluster, topic)
    assert len(ours) == committed
    for start in range(0, ours[-1][0], 7):
        assert read(cluster, topic, start=start) == [row for row in ours if row[0] >= start]
        assert {each.first_gap for each in fetches(cluster, topic, start=start)} == {None}


def test_a_compacted_log(broker, connect):
    configs = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    dice, topic, cluster, sent = random.Random(2), broker.topic(configs=configs), connect(broker), 0
    with broker.producer(compression_type="lz4", linger_ms=100) as producer:
        for _ in range(12):
            sent += send_some(dice, producer, topic, keyed=True)
        producer.send(topic, b"", b"rolls the segment").get(60)

    def is_compacted():
        keys = [key for _, _, key, _ in read(cluster, topic)]
        return len(keys) == len(set(keys))

    wait_until(is_compacted, "compaction")
    kept = {row[0] for row in agreed(broker, cluster, topic)}
    assert next(fetches(cluster, topic)).first_gap == min(set(range(sent)) - kept)


def test_a_header_key_that_is_not_utf8(broker, connect):
    topic, cluster = broker.topic(), connect(broker)
    kcat(broker, "-P", "-t", topic, "-H", b"\xff\xfe=1", typed=b"odd\n")
    assert kcat(broker, "-C", "-e", "-t", topic, "-f", "%h") == b"\xff\xfe=1"
    assert read(cluster, topic) == by_kcat(broker, topic)
    assert list(follow(cluster, topic, until_end=True)) == [(0, None, b"odd")]


@pytest.mark.slow
@pytest.mark.own_broker(version="3.1.2", settings={"inter.broker.protocol.version": "2.8"})
def test_old_formats(own_broker, connect):
    cluster = connect(own_broker)
    for version in "0.9.0", "0.10.2":
        topic = own_broker.topic(configs={"message.format.version": version})
        for codec in None, "gzip", "snappy":
            options = {"compression_type": codec, "enable_idempotence": False}
            own_broker.send(topic, [b"v" * 99] * 5, **options)
        assert len(agreed(own_broker, cluster, topic)) == 15
        assert fetch(cluster, cluster.topic(topic), {0: Position(0)})[0].epochs == []
        with pytest.raises(RefusedError, match=topic):  # such a topic holds no transactions
            Transactions(cluster, unique("id")).commit([Message(topic, 0, None, b"")])
