"""One topic that a table is reading: when to read it, and what stands in the way."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf, nan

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
        self._cursor, self._reader, self._watcher, self._monitor = cursor, reader, watcher, monitor
        self._decoding = reader.decoding
        self._given: Mapping[int, int] = cursor.offsets  # how far it has handed records on
        self._errors: dict[Job, Exception] = {}  # raised once all before them has been applied
        self._failing: dict[Job, TransientError] = {}
        self._decode_at = -inf
        self._online_at = time.monotonic()  # when every partition last answered
        watcher.watch(self, cursor.topic)

    @property
    def outage(self) -> str | None:
        """Of the registry."""
        errors = self._failing.copy().values()
        return next((str(error) for error in errors if isinstance(error, RegistryError)), None)

    def due(self) -> list[Job]:
        if self.decode in self._errors:
            return []
        can_decode = self._decoding.is_due() and time.monotonic() >= self._decode_at
        jobs: list[Job] = [self.decode] * can_decode
        if self._errors or self._cursor.topic not in self._watcher.topics:
            return jobs
        seen, reader = self._seen(), self._reader
        return jobs + [self.read] * (reader.is_due(seen) if seen else not reader.is_resting())

    def read(self) -> None:
        with self._noting_failure(self.read):
            if seen := self._seen():
                self._reader.read(seen)
            else:  # it raises, unless the watcher's news was old
                find_input(self._watcher.cluster, self._cursor.topic, self._cursor.topic_id)
                self._reader.rest(_RETRY_SECONDS / 10)
        if self.read in self._failing:
            self._reader.rest(_RETRY_SECONDS)

    def decode(self) -> None:
        with self._noting_failure(self.decode):
            self._decoding.decode()
        if self.decode in self._failing:
            self._decode_at = time.monotonic() + _RETRY_SECONDS

    @contextmanager
    def _noting_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
            self._failing.pop(job, None)
        except TransientError as error:
            self._monitor.failed("read")
            if str(error) != self.outage:
                self._monitor.will_retry(error, "read")
            self._failing[job] = error.with_traceback(None)  # whose frames hold a group
        except LostRecordsError as error:
            self._errors[job] = InputLostError(str(error))
        except Exception as error:
            self._errors[job] = error

    def has_groups(self) -> bool:
        return bool(self._next_error() or self._decoding.groups)

    def next_group(self) -> TopicGroup | None:
        error = self._next_error()  # taken first: groups are queued before it shows
        if self._decoding.groups:
            group = self._decoding.groups.popleft()
            self._given = group.offsets
            return group
        if error:
            raise error
        return None

    def _next_error(self) -> Exception | None:
        of_reading = self._errors.get(self.read)  # taken first: cuts are queued before it is set
        return self._errors.get(self.decode) or (None if self._decoding.cuts else of_reading)

    def has_given(self, offsets: Mapping[int, int]) -> bool:
        """Whether all records before these offsets have been handed on. Later ones may wait."""
        given = all(self._given.get(p, 0) >= offset for p, offset in offsets.items())
        return given and self._reader.has_reached(offsets)

    def is_catching_up(self) -> bool:
        return not self._reader.has_caught_up

    def is_idle(self) -> bool:
        seen = self._seen()
        is_read = seen is not None and not seen.offline and self.has_given(seen.ends)
        return is_read and not self._decoding.cuts and not self.has_groups()  # as records move

    def obstacle(self) -> str | None:
        now, seen = time.monotonic(), self._seen()
        if seen is None or not seen.offline:
            self._online_at = now
        elif now - self._online_at > _ELECTION_SECONDS:
            return seen.describe_offline()
        return next(map(str, self._failing.copy().values()), None)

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
