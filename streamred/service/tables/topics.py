"""A table that reads a topic. On its own it prints its events and keeps nothing."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from kafka import errors

from streamred.config.model import Seconds, TableConfig
from streamred.config.reading import message_schema
from streamred.engine.reducer import Reducer
from streamred.formats.messages.json import MessageDecoder
from streamred.kafka.cluster import Topic
from streamred.kafka.records import MissingInputError, fetch
from streamred.model.errors import DataError, StreamredError
from streamred.service.durability.snapshots import StoreError
from streamred.service.events import Event
from streamred.service.tables.grouping import TopicGroup, TopicReader
from streamred.service.tables.table import Host, Job, Outcome, Table
from streamred.service.watcher import Link, Sighting

if TYPE_CHECKING:
    from streamred.service.telemetry.metrics import Stage

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 10.0
_LAG_SECONDS = 1.0

log = logging.getLogger(__name__)


class NotYetError(StreamredError):
    """The table cannot go on for the moment, and will try again."""


class TopicTable(Table):
    """Two jobs overlap: `read` fetches and decodes the next group while `work` applies this one.

    Only `work` touches the reducer. After a failure that may pass, it calls `_open` again.
    """

    def __init__(self, name: str, config: TableConfig, host: Host, link: Link) -> None:
        super().__init__(name, config, host)
        self.schema = message_schema(config)
        self.settings = config.settings(self.schema.attributes)
        self._link, self._input = link, str(config.input.topic)
        self._reducer: Reducer | None = None
        self._reader: TopicReader | None = None
        self._offsets: Mapping[int, int] = {}  # the next to apply
        self._goal: Mapping[int, int] | None = None  # where --until-end ends
        self._stage: Stage = "recover"
        self._retry_at, self._retry_seconds = -inf, _FIRST_RETRY_SECONDS
        self._lag_at = -inf
        self._measure(self.schema.attributes)
        link.watch(self, self._input)

    def due(self) -> list[Job]:
        if self.finished or self.leaving:
            return [] if self.finished else [self.work]
        now, reader = time.monotonic(), self._reader
        if now >= self._lag_at:
            self._lag_at = now + _LAG_SECONDS
            self._show_lag()
        answers = self._link.answers
        self._hold_up(None if answers else "the broker does not answer")
        if not answers:
            if self.state == "waiting":  # so that it tries as soon as the broker is back
                self._retry_at, self._retry_seconds = -inf, _FIRST_RETRY_SECONDS
            return []
        if self.state != "running" or reader is None:
            return [self.work] if now >= self._retry_at else []
        jobs: list[Job] = [self.work] if reader.groups or self._has_chores() else []
        sighting = self._link.sightings.get(self._input)
        if sighting and reader.due(sighting.ends, forced=not _shows(sighting, reader.topic)):
            jobs.append(self.read)
        return jobs

    def read(self) -> None:
        reader, sighting = self._reader, self._link.sightings.get(self._input)
        if reader is None or sighting is None:
            return None
        try:
            if _shows(sighting, reader.topic):
                reader.read(sighting.ends)
            else:
                self._find_input(reader.topic.id)
                reader.rest(_FIRST_RETRY_SECONDS)  # the sighting was an old one
        except Exception as error:
            if not _may_pass(error):
                return reader.fail(error)
            reader.rest(1.0)
            self._report(error, "read")

    def work(self) -> None:
        reader, reducer = self._reader, self._reducer
        try:
            if self.leaving:
                self._close()
            elif self.state != "running" or reader is None or reducer is None:
                self._stage = "recover"
                self._open()
            else:
                if reader.groups:
                    self._apply(reducer, reader.groups.popleft())
                self._do_chores()
        except Exception as error:
            if _may_pass(error):
                self._wait(error)
            else:
                self._stop(error, self._stage)

    def _open(self) -> None:
        topic = self._find_input(None)
        offsets = self._link.cluster.starts(topic.name)
        self._run_from(Reducer.from_settings(self.settings), topic, offsets)

    def _deliver(self, group: TopicGroup, outcome: Outcome) -> None:
        for rejection in outcome.rejections:
            partition, offset = group.place(rejection)
            details = {"table": self.name, "partition": partition, "offset": offset}
            details |= {"position": rejection.position, "reason": rejection.reason}
            log.warning("rejected: %s", rejection.message, extra=details)
        if outcome.changed:
            self.version += 1
            self.host.show(Event.of(self.name, self.version, outcome.summary, group.offsets))
        self._delivered(group, outcome)

    def _has_chores(self) -> bool:
        return self._caught_up()

    def _do_chores(self) -> None:
        if self._caught_up():
            self.leaving = True

    def _close(self) -> None:
        self._link.unwatch(self)
        self._reducer = self._reader = None
        self.finished = True

    def _stop(self, error: Exception, stage: "Stage") -> None:
        self._reducer = self._reader = None
        self._retry_at = inf
        if isinstance(error, errors.KafkaError):
            error = StreamredError(f"the broker refuses: {error}. Check the account's rights.")
        super()._stop(error, stage)
        if self.leaving:
            self.finished = True

    def _find_input(self, known_id: str | None) -> Topic:
        """The input topic, which must still be the one read so far."""
        topic = self._link.cluster.find(self._input)
        if topic is None and known_id:
            time.sleep(1.0)  # a broker that has just started may not know it yet
            topic = self._link.cluster.find(self._input)
        if topic and known_id in (None, topic.id):
            return topic
        if known_id:
            fate = "was deleted and created again" if topic else "was deleted"
            raise MissingInputError(f"topic {self._input} {fate}, so its offsets mean nothing now.")
        problem = f"topic {self._input} does not exist. Create it, or correct `input`."
        raise DataError(problem) if self.host.until_end else NotYetError(problem)

    def _run_from(self, reducer: Reducer, topic: Topic, offsets: Mapping[int, int]) -> None:
        cluster, grouping = self._link.cluster, self.config.group
        ends = cluster.ends(topic.name)
        offsets = dict.fromkeys(ends, 0) | dict(offsets)  # a new partition is needed whole
        # A partition that has lost records would just look idle. Fetching from it raises.
        fetch(cluster, topic, {p: offsets[p] for p, end in ends.items() if end < offsets[p]})
        if self.host.until_end:
            self._goal = self._goal or ends
            grouping = replace(grouping, wait=Seconds(0))  # nothing more is waited for
        self._reducer, self._offsets = reducer, offsets
        self._reader = TopicReader(cluster, topic, offsets, MessageDecoder(self.schema), grouping)
        self._present(reducer, reducer.summary(), dict(offsets))
        self._enter("running")
        details = {"table": self.name, "objects": len(reducer), "version": self.version}
        log.info("running", extra=details | {"offsets": offsets})

    def _apply(self, reducer: Reducer, group: TopicGroup | Exception) -> None:
        self._stage = "read"
        if isinstance(group, Exception):
            raise group
        self._stage = "compute"
        outcome = self._compute(reducer, group.decoded.group, group.decoded.rejections)
        self._stage = "commit"
        self._deliver(group, outcome)

    def _delivered(self, group: TopicGroup, outcome: Outcome) -> None:
        self._offsets, self._retry_seconds = group.offsets, _FIRST_RETRY_SECONDS
        self._count(outcome)
        if self._reducer is not None:
            self._present(self._reducer, outcome.summary, group.offsets)
        if self.metrics and outcome.changed:
            self.metrics.event(time.time() - group.records.timestamps.min() / 1000)
        self._show_lag()

    def _caught_up(self) -> bool:
        goal = self._goal
        return goal is not None and all(self._offsets[p] >= end for p, end in goal.items())

    def _show_lag(self) -> None:
        sighting, offsets = self._link.sightings.get(self._input), self._offsets
        if self.metrics and sighting:
            ends = sighting.ends
            self.metrics.lag({p: max(ends[p] - offsets[p], 0) for p in ends if p in offsets})

    def _wait(self, error: Exception) -> None:
        self._retry_at = time.monotonic() + self._retry_seconds
        # Looking again for a topic or a lease writes nothing, so it can be done often.
        longest = 1.0 if isinstance(error, NotYetError) else _LAST_RETRY_SECONDS
        self._retry_seconds = min(2 * self._retry_seconds, longest)
        if str(error) != self.problem or not isinstance(error, NotYetError):
            self._report(error, self._stage)
        self._enter("waiting", str(error))

    def _report(self, error: Exception, stage: "Stage") -> None:
        details = {"table": self.name, "stage": stage, "reason": str(error)}
        log.warning("will try again", extra=details)
        if self.metrics and not isinstance(error, NotYetError):
            self.metrics.error(stage)


def _shows(sighting: Sighting, topic: Topic) -> bool:
    return sighting.topic is not None and sighting.topic.id == topic.id


def _may_pass(error: Exception) -> bool:
    if isinstance(error, errors.AuthorizationError):
        return False
    return isinstance(error, errors.KafkaError | NotYetError | StoreError)
