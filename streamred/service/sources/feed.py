"""One topic that a table is reading: when to read it, and what stands in the way."""

import time
from collections.abc import Mapping
from math import nan

from streamred.formats.messages.registry.client import RegistryError
from streamred.kafka.errors import LostRecordsError
from streamred.model.errors import TransientError
from streamred.service.errors import InputLostError
from streamred.service.sources.grouping import TopicGroup
from streamred.service.sources.input_topic import find_input
from streamred.service.sources.reader import TopicReader
from streamred.service.tables.interfaces import Cursor, Job
from streamred.service.tables.monitor import Monitor
from streamred.service.watcher import TopicEnds, Watcher

_RETRY_SECONDS = 1.0
_ELECTION_SECONDS = 3.0  # a partition that is silent for less is only changing its leader


class Feed:
    """It lasts as long as its reader, so a job that outlives it cannot disturb the next."""

    def __init__(
        self, cursor: Cursor, reader: TopicReader, watcher: Watcher, monitor: Monitor
    ) -> None:
        self.outage: str | None = None  # of the registry
        self._cursor, self._reader, self._watcher, self._monitor = cursor, reader, watcher, monitor
        self._error: Exception | None = None  # raised once the groups before it have been applied
        self._failing: str | None = None
        self._online_at = time.monotonic()  # when every partition last answered
        watcher.watch(self, cursor.topic)

    def due(self) -> list[Job]:
        if self._error or self._cursor.topic not in self._watcher.topics:
            return []
        seen = self._seen()
        return [self.read] * (self._reader.is_due(seen) if seen else not self._reader.is_resting())

    def read(self) -> None:
        try:
            if seen := self._seen():
                self._reader.read(seen)
            else:  # it raises, unless the watcher's news was old
                find_input(self._watcher.cluster, self._cursor.topic, self._cursor.topic_id)
                self._reader.rest(_RETRY_SECONDS / 10)
            self._failing = self.outage = None
        except TransientError as error:
            self._reader.rest(_RETRY_SECONDS)
            self._monitor.failed("read")
            if str(error) != self.outage:
                self._monitor.will_retry(error, "read")
            self._failing = str(error)
            self.outage = str(error) if isinstance(error, RegistryError) else self.outage
        except LostRecordsError as error:
            self._error = InputLostError(str(error))
        except Exception as error:
            self._error = error

    def has_groups(self) -> bool:
        return bool(self._reader.groups or self._error)

    def next_group(self) -> TopicGroup | None:
        error = self._error  # taken first: groups are queued before it is set
        if self._reader.groups:
            return self._reader.groups.popleft()
        if error:
            raise error
        return None

    def has_given(self, offsets: Mapping[int, int]) -> bool:
        """Whether all records before these offsets have been handed on."""
        return self._reader.has_reached(offsets) and not self.has_groups()

    def is_idle(self) -> bool:
        seen = self._seen()
        return seen is not None and not seen.offline and self.has_given(seen.ends)

    def obstacle(self) -> str | None:
        now, seen = time.monotonic(), self._seen()
        if seen is None or not seen.offline:
            self._online_at = now
        elif now - self._online_at > _ELECTION_SECONDS:
            return seen.describe_offline()
        return self._failing

    def lag(self, offsets: Mapping[int, int]) -> dict[int, float]:
        if not (seen := self._seen()):
            return {}
        known = {p: max(end - offsets[p], 0) for p, end in seen.ends.items() if p in offsets}
        return dict.fromkeys(seen.offline, nan) | known  # zero would say that all is well

    def close(self) -> None:
        self._watcher.unwatch(self)

    def _seen(self) -> TopicEnds | None:
        """What the watcher last saw, if that was the topic that is being read."""
        seen = self._watcher.topics.get(self._cursor.topic)
        return seen if seen and seen.topic.id == self._cursor.topic_id else None
