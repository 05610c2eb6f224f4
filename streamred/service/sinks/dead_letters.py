"""A rejected object as a record: its own bytes, with its place and reason in the headers."""

from collections import Counter
from collections.abc import Iterator

from streamred.kafka.errors import RecordRefusedError, RecordTooLargeError
from streamred.kafka.transactions import Message
from streamred.service.names import TableNames
from streamred.service.sources.grouping import TopicGroup

MAX_VALUE_BYTES = 256 << 10
MAX_KEY_BYTES = 16 << 10  # for all the objects of one message together
_LEAST_KEY_BYTES = 256  # so that ordinary keys stay whole however many objects share them


class DeadLetters:
    """Fits the records to what their topic turns out to accept."""

    def __init__(self, names: TableNames) -> None:
        self._names = names
        self._most_bytes = MAX_VALUE_BYTES  # of a value, and of a key
        self._needs_keys = False

    def messages(self, group: TopicGroup, input_topic: str, partition: int) -> Iterator[Message]:
        sharing = Counter(rejection.record for rejection in group.rejections)
        for rejection in group.rejections:
            record = rejection.record
            key, value = group.records.keys[record], group.records.values[record]
            if rejection.position is not None:
                value = rejection.raw
            source, offset = group.origin(rejection)
            details = {
                "table": self._names.table,
                "topic": input_topic,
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
            key_bytes = max(MAX_KEY_BYTES // sharing[record], _LEAST_KEY_BYTES)
            key = key and key[: min(key_bytes, self._most_bytes)]
            if key is None and self._needs_keys:  # unique, so that compaction keeps the letter
                key = f"{self._names.table}:{source}:{offset}:{rejection.position or 0}".encode()
            value = value and value[: self._most_bytes]
            yield Message(self._names.dead_letters, partition, key, value, headers)

    def adapt(self, error: RecordRefusedError) -> bool:
        """Whether the records will now be different, and so are worth another try."""
        before = self._most_bytes, self._needs_keys
        if error.topic == self._names.dead_letters:
            if isinstance(error, RecordTooLargeError):
                self._most_bytes //= 4
            else:
                self._needs_keys = True
        return (self._most_bytes, self._needs_keys) != before
