"""Laying batches out as arrays gives what the client's own parser gives."""

import random

import pytest
from crc32c import crc32c
from kafka.errors import KafkaError
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from streamred.kafka.batches import Batch, stream, unpack
from streamred.kafka.compression import decompress
from tests.kafka.logs import rows

HEADER_BYTES, COUNT_AT, ATTRIBUTES_AT, LOG_APPEND_TIME = 61, 57, 22, 8


def random_batch(dice, codec=0, header_key="trace"):
    def blob():
        return dice.choice([None, b"", b"\0", dice.randbytes(dice.choice([3, 63, 64, 9000]))])

    builder = MemoryRecordsBuilder(2, codec, 1 << 20)
    for _ in range(dice.randint(1, 5)):
        builder.skip(dice.choice([0, 0, 200]))
        headers = [(header_key, blob()) for _ in range(dice.randint(0, 2))]
        builder.append(dice.choice([0, 5, 1 << 41]), blob(), blob(), headers)
    builder.close()
    data = bytearray(builder.buffer())
    data[7] = dice.randrange(200)  # the base offset
    data[ATTRIBUTES_AT] |= dice.choice([0, LOG_APPEND_TIME])
    return data


def opened(data):
    return [iter(batch) for batch in MemoryRecords(b"".join(data))]


def parsed(data):
    sealed = data[:17] + crc32c(data[21:]).to_bytes(4) + data[21:]
    return Batch.of(memoryview(bytes(sealed)))


def laid_out(data):
    batches = [*map(parsed, data)]
    records, count = unpack(batches, [decompress(b.codec, b.body, 1 << 20) for b in batches])
    assert [row for batch in batches[:count] for row in stream(batch)] == rows(records)
    return rows(records), count


def compare(data):
    """How many batches were laid out, all of them just as the client reads them."""
    found, count = laid_out(data)
    expected = [(r.offset, r.timestamp, r.key, r.value) for b in opened(data)[:count] for r in b]
    assert found == expected
    return count


def test_sound_batches():
    dice = random.Random(1)
    for size in list(range(5)) * 40:
        assert compare([random_batch(dice, codec=dice.randrange(5)) for _ in range(size)]) == size


def test_a_header_key_that_is_not_utf8_is_passed_over():
    dice = random.Random(2)
    data = [random_batch(dice) for _ in range(9)]
    odd = [batch.replace(b"trace", b"\xff\xfe\x80ab") for batch in data]
    with pytest.raises(KafkaError):
        [list(batch) for batch in opened(odd)]
    assert compare(data) == 9
    assert laid_out(odd) == laid_out(data)


def test_damaged_batches_are_never_misread():
    dice, refused = random.Random(3), 0
    for _ in range(3000):
        data = [random_batch(dice, header_key="") for _ in range(3)]
        place = dice.randrange(COUNT_AT, min(len(data[1]), HEADER_BYTES + 20))
        data[1][place] = dice.choice([0, 1, 0x7F, 0x80, 0xFF, dice.randrange(256)])
        count = compare(data)
        try:
            list(opened(data)[1])
        except KafkaError:
            refused += 1
            assert count == 1
    assert refused > 500
