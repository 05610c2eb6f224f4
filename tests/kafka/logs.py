"""Making logs, and reading them through the layer under test."""

from kafka.record import MemoryRecordsBuilder

from streamred.kafka.records import Position, fetch_next

CODECS = {None: 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def batch(values, codec=None, magic=2, first=0):
    builder = MemoryRecordsBuilder(magic, CODECS[codec], 1 << 31, offset=first)
    for value in values:
        builder.append(7, None, value)
    builder.close()
    return bytes(builder.buffer())


def rows(records):
    """The offset, timestamp, key and value of each."""
    columns = records.offsets.tolist(), records.timestamps.tolist(), records.keys, records.values
    found = list(zip(*columns, strict=True))
    assert records.sizes.tolist() == [
        len(key or b"") + len(value or b"") for _, _, key, value in found
    ]
    return found


def fetches(cluster, name, partition=0, start=0):
    """Every fetch up to the partition's end."""
    topic, position, end = cluster.topic(name), Position(start), cluster.ends(name)[partition]
    while position.offset < end:
        fetched = fetch_next(cluster, topic, partition, position)
        position = fetched.after(position)
        yield fetched


def read(cluster, name, partition=0, start=0):
    return [row for each in fetches(cluster, name, partition, start) for row in rows(each.records)]


def end_position(cluster, name):
    position = Position(0)
    for fetched in fetches(cluster, name):
        position = fetched.after(position)
    return position
