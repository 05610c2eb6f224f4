"""A rejected object as a record: its own bytes, with its place and reason in the headers."""

from collections.abc import Iterator

from streamred.service.grouping import TopicGroup
from streamred.service.names import TableNames
from streamred.service.transactions import Message

MAX_VALUE_BYTES = 256 << 10
MAX_KEY_BYTES = 16 << 10


def dead_letters(group: TopicGroup, names: TableNames, partition: int) -> Iterator[Message]:
    for rejection in group.decoded.rejections:
        key, value = group.records.keys[rejection.record], group.records.values[rejection.record]
        if rejection.position is not None:
            value = rejection.raw
        source, offset = group.place(rejection)
        details = {
            "table": names.table,
            "topic": names.input,
            "partition": source,
            "offset": offset,
            "position": rejection.position,
            "reason": rejection.reason,
            "message": rejection.message,
            "size": len(value or b""),
        }
        headers = [
            (f"streamred_{name}", str(detail).encode(errors="backslashreplace"))
            for name, detail in details.items()
            if detail is not None
        ]
        cut = key and key[:MAX_KEY_BYTES], value and value[:MAX_VALUE_BYTES]
        yield Message(names.dead_letters, partition, *cut, headers)
