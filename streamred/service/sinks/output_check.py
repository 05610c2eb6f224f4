"""Notices when the broker has lost a table's latest event."""

import logging
import time
from contextlib import suppress

from streamred.kafka.cluster import Topic
from streamred.kafka.errors import RetriableError
from streamred.service.durability.committer import Committer
from streamred.service.durability.journal import create_topics
from streamred.service.durability.output import Fate, fate_of, is_written, last_events
from streamred.service.durability.writer import JournalWriter

_LOOK_SECONDS = 5.0  # a look costs one request for metadata, unless that has changed

log = logging.getLogger(__name__)


class OutputCheck:
    """A log loses records only with a new leader or a new topic, so only then is it read."""

    def __init__(self, writer: JournalWriter, committer: Committer) -> None:
        self._cluster, self._names = writer.journal.cluster, writer.journal.names
        self._committer = committer
        self._checked: Topic | None = None  # as it was when it last had the event
        self._hidden: Topic | None = None  # as it was when the event was first found hidden
        self._marked: Topic | None = None
        self._look_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() >= self._look_at

    def finds_loss(self) -> bool:
        """Call it with no step pending. An output that is offline holds up no group."""
        self._look_at = time.monotonic() + _LOOK_SECONDS
        if not self._committer.mark.step.announced:
            return False
        fate = None
        with suppress(RetriableError):
            if (output := self._cluster.find(self._names.output)) is None:
                create_topics(self._cluster, [self._names])
                output = self._cluster.topic(self._names.output, fresh=True)
            fate = None if output == self._checked else self._fate(output)
        if fate is Fate.LOST:
            details = {"table": self._names.table, "version": self._committer.version}
            log.error("the broker has lost the latest event", extra=details)
        elif fate is Fate.HIDDEN:
            self._uncover(output)
        elif fate:
            self._checked = output
        return fate is Fate.LOST

    def _fate(self, output: Topic) -> Fate:
        cluster, committer = self._cluster, self._committer
        if committer.published:
            return fate_of(cluster, output, self._names.table, committer.published)
        # A journal of format 1, or one that was cut, does not say where the event is.
        ends = cluster.ends(output.name).items()
        is_open = any(is_written(cluster, output, partition, end) for partition, end in ends)
        for event, place in last_events(cluster, self._names):
            if event.version == committer.version:
                committer.note_published(event, place)
            if event.version >= committer.version:  # a later one is a successor's
                return Fate.KEPT
        if is_open:
            return Fate.HIDDEN
        return Fate.EXPIRED if any(cluster.starts(output.name).values()) else Fate.LOST

    def _uncover(self, output: Topic | None) -> None:
        """A cut between an event and its commit marker would hide it for good.

        A second marker ends that transaction, and does nothing if the open one is another table's.
        """
        if output == self._hidden and output != self._marked:
            place = self._committer.published
            partition = self._committer.partition_in(self._names.output)
            self._committer.commit_marker(place.partition if place else partition)
            self._marked = output
        self._hidden = output
