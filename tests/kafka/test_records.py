"""Fetching from logs that are cut, compacted, damaged, padded or old."""

import random
import struct
import tracemalloc

import pytest
from crc32c import crc32c

from streamred.kafka import segments
from streamred.kafka.batches import Records
from streamred.kafka.errors import (
    ExpiredError,
    RetriableError,
    TruncatedError,
    UnreadableBatchError,
)
from streamred.kafka.records import Position, fetch, fetch_next, partition_for
from streamred.model.schema import MAX_MESSAGE_BYTES
from tests.kafka.logs import CODECS, batch, end_position, fetches, read, rows

MB = 1 << 20
COMPRESSED = [codec for codec in CODECS if codec]


def fill(memory, count):
    for _ in range(count):
        memory.produce(b"v", 1, topic="log")


def fetch_at(memory, *position):
    return fetch(memory, memory.topic("log"), {0: Position(*position)})[0]


@pytest.mark.parametrize("regrown", [0, 5, 10, 15])
def test_a_cut_log_is_noticed_however_far_it_has_regrown(memory, regrown):
    fill(memory, 20)
    position = end_position(memory, "log")
    memory.truncate("log", 0, 10)
    fill(memory, regrown)
    with pytest.raises(TruncatedError) as caught:
        fetch_at(memory, *position)
    assert vars(caught.value) == {"topic": "log", "partition": 0, "offset": 20, "resume_at": 10}


def test_epochs_are_reported_and_a_clean_election_loses_nothing(memory):
    for _ in range(3):
        fill(memory, 2)
        memory.elect("log", 0)
    memory.dice.randint = max  # every batch in one response
    assert fetch_at(memory, 1, 0).epochs == [(1, 0), (2, 1), (4, 2)]
    assert fetch_at(memory, 6, 2).after(Position(6, 2)) == (6, 2)


def test_a_deposed_leader_is_not_believed(memory):
    fill(memory, 3)
    with pytest.raises(RetriableError, match="UnknownLeaderEpoch"):
        fetch_at(memory, 9, 4)


def test_an_offset_outside_the_log_says_where_to_go_on(memory):
    fill(memory, 5)
    memory.delete_records("log", 0, 3)
    for offset, kind, resume_at in (1, ExpiredError, 3), (9, TruncatedError, 5):
        with pytest.raises(kind) as caught:
            fetch_at(memory, offset)
        assert caught.value.resume_at == resume_at


def test_the_first_compacted_offset_is_found_from_any_position(memory):
    dice = random.Random(2)
    for _ in range(30):
        memory.append("log", 0, batch([b"v"] * dice.randint(1, 4)))
        if dice.random() < 0.3:
            memory.elect("log", 0)
    end = memory.end("log", 0)
    gone = set(dice.sample(range(end), end // 4))
    memory.compact("log", 0, gone)
    for start in range(end):
        fetched = fetch_at(memory, start)
        covered = range(start, fetched.next_offset)
        assert fetched.first_gap == min(gone.intersection(covered), default=None)
        assert fetched.records.offsets.tolist() == [at for at in covered if at not in gone]
        for offset in range(start + 1, fetched.next_offset + 1):  # no gap looks like a truncation
            fetch_at(memory, offset, [epoch for at, epoch in fetched.epochs if at < offset][-1])


def sealed(data):
    return data[:17] + crc32c(data[21:]).to_bytes(4) + data[21:]


DAMAGE = {
    "checksum": lambda data: data[:-1] + b"?",
    "records": lambda data: sealed(data[:61] + b"\xff" * (len(data) - 61)),
    "codec": lambda data: sealed(data[:22] + b"\x07" + data[23:]),
    "format": lambda data: data[:16] + b"\x09" + data[17:],
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("following", [0, 1])
def test_damage_is_raised_after_the_sound_batches_and_can_be_passed(memory, codec, kind, following):
    for _ in range(2 + following):
        memory.append("log", 0, batch([b"v" * 200] * 3, codec))
    log = memory.logs["log", 0]
    log[1] = DAMAGE[kind](log[1][0]), log[1][1]
    memory.dice.randint = max
    fetched = fetch_at(memory, 0)
    assert (fetched.records.offsets.tolist(), fetched.next_offset) == ([0, 1, 2], 3)
    with pytest.raises(UnreadableBatchError) as caught:
        fetch_at(memory, 3)
    assert (caught.value.offset, caught.value.resume_at) == (3, 6)
    assert len(read(memory, "log", start=6)) == 3 * following


@pytest.mark.parametrize("length", [-5, 1 << 20])
def test_a_wrong_length_does_not_stall_the_reader(memory, length):
    data = batch([b"v"])
    memory.logs["log", 0].append((data[:8] + struct.pack(">i", length) + data[12:], 1))
    with pytest.raises(UnreadableBatchError, match="length") as caught:
        fetch_at(memory, 0)
    assert caught.value.resume_at == 1


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("streamred.kafka.records._HELD_BYTES", MB)
    monkeypatch.setattr(segments, "_WHOLE_BYTES", MB // 4)


@pytest.mark.parametrize("codec", COMPRESSED)
@pytest.mark.parametrize("per_batch", [1, 160])
def test_padding_is_read_in_bounded_memory(memory, small_budget, monkeypatch, codec, per_batch):
    values = [b"%d" % n + b" " * 200_000 for n in range(160)]
    for start in range(0, 160, per_batch):
        memory.append("log", 0, batch(values[start : start + per_batch], codec))
    memory.dice.randint = lambda *_: 1000
    streams, stream = [], segments.stream
    monkeypatch.setattr(segments, "stream", lambda b: streams.append(1) or stream(b))
    fetch_at(memory, 160)  # compiles the kernel

    def checksums():
        return [crc32c(v) for each in fetches(memory, "log") for v in each.records.values]

    found, peak = peak_of(checksums)
    assert found == [*map(crc32c, values)]
    assert peak < 10 * MB  # of 32 MB
    assert len(streams) == (per_batch > 1)  # a batch is not decompressed again for each part


def test_a_part_of_a_batch_can_start_anywhere(memory, small_budget):
    values = [b"%d" % n for n in range(20_000)]
    memory.append("log", 0, batch(values, "zstd"))
    memory.append("log", 0, batch([b"last"]))
    assert len(fetch_at(memory, 0).records) < 10_000
    for start in 0, 12_345, 19_999:
        assert [row[3] for row in read(memory, "log", start=start)] == [*values[start:], b"last"]


def test_the_budget_is_shared_and_every_partition_gets_its_turn(memory, small_budget):
    memory.partitions = 20
    for partition in range(20):
        memory.append("in", partition, batch([b" " * 200_000], "zstd"))
    behind, turns = dict.fromkeys(range(20), Position(0)), 0
    while behind:
        arrived, turns = fetch(memory, memory.topic("in"), behind), turns + 1
        assert 1 <= sum(len(each.records) for each in arrived.values()) == len(arrived) <= 6
        behind = {p: at for p, at in behind.items() if p not in arrived}
    assert turns == 4


def test_a_huge_value_is_clipped_and_its_checksum_is_that_of_the_whole(memory):
    values = [b"first", b"a" * (4 * MAX_MESSAGE_BYTES) + b"end", None, b"last"]
    memory.append("log", 0, batch(values, "zstd"))
    fetch_at(memory, 4)
    parts, peak = peak_of(lambda: [each.records for each in fetches(memory, "log")])
    records = Records.join(parts)
    assert [len(value or b"") for value in records.values] == [5, MAX_MESSAGE_BYTES + 1, 0, 4]
    assert peak < 3 * MAX_MESSAGE_BYTES
    assert records.checksum(77) == crc32c(b"\0".join(filter(None, values)), 77)


@pytest.mark.parametrize(
    ("magic", "codec"), [(0, None), (0, "gzip"), (1, None), (1, "gzip"), (1, "snappy"), (1, "lz4")]
)
def test_old_formats_are_read_between_new_ones(memory, magic, codec):
    memory.append("log", 0, batch([b"new"]))
    old = batch([b"a", b"b"], codec, magic, first=0 if magic and codec else 1)
    memory.logs["log", 0].append(((2).to_bytes(8) + old[8:] if codec else old, 3))
    memory.append("log", 0, batch([b"newer"]))
    time = 7 if magic else -1
    expected = [(0, 7, None, b"new"), (1, time, None, b"a"), (2, time, None, b"b")]
    for start in range(4):
        assert read(memory, "log", start=start) == [*expected, (3, 7, None, b"newer")][start:]


def test_tiered_storage_is_given_time(memory):
    """Kafka 3.6 and 3.7 answer with nothing if the remote read outlasts the fetch's wait."""
    fill(memory, 1)
    answer = memory.answer

    def remote(kind, request):
        assert request.min_bytes == 0  # or an idle partition would wait too
        response = answer(kind, request)
        if request.max_wait_ms < 300:
            response.responses[0].partitions[0].records = b""
        return response

    memory.answer = remote
    assert len(rows(fetch_next(memory, memory.topic("log"), 0, Position(0)).records)) == 1


def test_keys_go_where_the_java_client_puts_them():
    hashes = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107}  # Kafka's UtilsTest
    assert [partition_for(key, 1000) for key in hashes] == [
        (digest & 0x7FFFFFFF) % 1000 for digest in hashes.values()
    ]
