"""A topic as a table's source."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import nan

from streamred.config.model import TableConfig
from streamred.kafka.errors import LostRecordsError
from streamred.model.errors import TransientError
from streamred.model.schema import Schema
from streamred.service.errors import InputLostError
from streamred.service.sources.grouping import TopicGroup
from streamred.service.sources.input_topic import find_input
from streamred.service.sources.reader import TopicReader
from streamred.service.tables.interfaces import Cancelled, Cursor, Job
from streamred.service.tables.monitor import Monitor
from streamred.service.watcher import TopicEnds, Watcher

_RETRY_SECONDS = 1.0
_ELECTION_SECONDS = 3.0  # a partition that is silent for less is only changing its leader


class _Reading:
    """One reader's life. A job that outlives it cannot disturb the next."""

    def __init__(self, cursor: Cursor, reader: TopicReader) -> None:
        self.cursor, self.reader = cursor, reader
        self.error: Exception | None = None  # raised once the groups before it have been applied
        self.failing: str | None = None
        self.online_at = time.monotonic()  # when every partition last answered


class TopicSource:
    widening = None  # a topic's spread is not known beforehand

    def __init__(
        self, config: TableConfig, watcher: Watcher, monitor: Monitor, *, until_end: bool = False
    ) -> None:
        self._config, self._watcher, self._monitor = config, watcher, monitor
        self._until_end = until_end
        self._goal: Mapping[int, int] | None = None  # where --until-end ends
        self._reading: _Reading | None = None

    def open(self, cursor: Cursor | None) -> Schema:
        cluster, grouping = self._watcher.cluster, self._config.group
        if cursor is None:
            name = str(self._config.input.topic)
            topic = find_input(cluster, name, None, wait=not self._until_end)
            schema = self._config.schema()
            cursor = Cursor(name, topic.id, schema, cluster.starts(name), {}, time.time())
        else:
            find_input(cluster, cursor.topic, cursor.topic_id)
        if self._until_end:
            self._goal = self._goal or cluster.ends(cursor.topic)
            grouping = replace(grouping, wait=0.0)  # nothing more is waited for
        self._reading = _Reading(cursor, TopicReader(cluster, cursor, grouping))
        self._watcher.watch(self, cursor.topic)
        return cursor.schema

    def due(self) -> list[Job]:
        reading = self._reading
        if reading is None or reading.error or reading.cursor.topic not in self._watcher.topics:
            return []
        seen = self._seen(reading)
        is_due = reading.reader.is_due(seen) if seen else not reading.reader.is_resting()
        return [self.read] * is_due

    def read(self) -> None:
        if (reading := self._reading) is None:
            return
        try:
            if seen := self._seen(reading):
                reading.reader.read(seen)
            else:  # it raises, unless the watcher's news was old
                find_input(self._watcher.cluster, reading.cursor.topic, reading.cursor.topic_id)
                reading.reader.rest(_RETRY_SECONDS / 10)
            reading.failing = None
        except TransientError as error:
            reading.reader.rest(_RETRY_SECONDS)
            reading.failing = str(error)
            self._monitor.failed("read")
            self._monitor.will_retry(error, "read")
        except LostRecordsError as error:
            reading.error = InputLostError(str(error))
        except Exception as error:
            reading.error = error

    def has_groups(self) -> bool:
        return bool((reading := self._reading) and (reading.reader.groups or reading.error))

    def groups(self, is_leaving: Cancelled) -> Iterator[TopicGroup]:
        """One at a time, since the end of a job is what prompts the next read."""
        if reading := self._reading:
            error = reading.error  # taken first: groups are queued before it is set
            if reading.reader.groups:
                yield reading.reader.groups.popleft()
            elif error:
                raise error

    def is_exhausted(self) -> bool:
        reading, goal = self._reading, self._goal
        reached = reading and goal is not None and reading.reader.has_reached(goal)
        return bool(reached) and not self.has_groups()

    def is_reachable(self) -> bool:
        return self._watcher.is_reachable

    def obstacle(self) -> str | None:
        if not self._watcher.is_reachable:
            return "the broker does not answer"
        if (reading := self._reading) is None:
            return None
        now, seen = time.monotonic(), self._seen(reading)
        if seen is None or not seen.offline:
            reading.online_at = now
        elif now - reading.online_at > _ELECTION_SECONDS:
            return seen.describe_offline()
        return reading.failing

    def lag(self, offsets: Mapping[int, int]) -> dict[int, float]:
        if not (seen := self._reading and self._seen(self._reading)):
            return {}
        known = {p: max(end - offsets[p], 0) for p, end in seen.ends.items() if p in offsets}
        return dict.fromkeys(seen.offline, nan) | known  # zero would say that all is well

    def close(self) -> None:
        self._watcher.unwatch(self)
        self._reading = None

    def _seen(self, reading: _Reading) -> TopicEnds | None:
        """What the watcher last saw, if that was the topic that is being read."""
        seen = self._watcher.topics.get(reading.cursor.topic)
        return seen if seen and seen.topic.id == reading.cursor.topic_id else None
