"""A rejected object as a record: its own bytes, with its place and reason in the headers."""

import logging
import time
from collections.abc import Iterator, Sequence
from math import inf

from streamred.kafka.transactions import Message
from streamred.model.decoded import Rejection
from streamred.service.names import TableNames
from streamred.service.tables.grouping import TopicGroup

MAX_VALUE_BYTES = 256 << 10
MAX_KEY_BYTES = 16 << 10
_LOG_SECONDS = 60

log = logging.getLogger(__name__)


class RejectionLog:
    """Points to a table's dead letters, in a line that sums up all since the one before."""

    def __init__(self, names: TableNames) -> None:
        self._names, self._count, self._first, self._next_at = names, 0, "", -inf

    def note(self, rejections: Sequence[Rejection]) -> None:
        if rejections and not self._count:
            self._first = rejections[0].message
        self._count += len(rejections)
        if time.monotonic() >= self._next_at:
            self.flush()

    def flush(self) -> None:
        if self._count:
            details = {"table": self._names.table, "count": self._count, "first": self._first}
            details["dead_letters"] = self._names.dead_letters
            log.warning("objects rejected", extra=details)
            self._count, self._next_at = 0, time.monotonic() + _LOG_SECONDS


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
