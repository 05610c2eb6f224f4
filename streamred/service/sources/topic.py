"""A topic as a table's source, with the topic or the file of its labels."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from streamred.config.model import Config
from streamred.service.sources.feed import Feed
from streamred.service.sources.input_topic import find_input, topics_of
from streamred.service.sources.reader import TopicReader
from streamred.service.sources.span_file import SpanFile, awaiting_file, input_format
from streamred.service.sources.spans import decoder_of
from streamred.service.tables.interfaces import (
    Bookmark,
    Cancelled,
    Cursor,
    InputFormat,
    InputGroup,
    Job,
    Offsets,
    Role,
)
from streamred.service.tables.monitor import Monitor
from streamred.service.watcher import Watcher


class TopicSource:
    """Spans go first, so that windows which have a label already never get the default one."""

    def __init__(
        self, config: Config, watcher: Watcher, monitor: Monitor, *, until_end: bool = False
    ) -> None:
        self._table, self._registry = config.tables[monitor.name], config.schema_registry
        self._watcher, self._monitor, self._until_end = watcher, monitor, until_end
        self._goals: Offsets = {}  # where --until-end ends
        self._backlog: Mapping[int, int] | None = None  # where the labels ended, until that is read
        self._feeds: Mapping[Role, Feed] = {}
        self._file: SpanFile | None = None

    def open(self, bookmark: Bookmark | None) -> InputFormat:
        cluster, table, grouping = self._watcher.cluster, self._table, self._table.group
        bookmark = bookmark or self._beginning()
        form, cursors = bookmark.form, bookmark.cursors
        for cursor in cursors.values():
            find_input(cluster, cursor.topic, cursor.topic_id)
        if self._until_end:
            self._goals = self._goals or {r: cluster.ends(at.topic) for r, at in cursors.items()}
            grouping = replace(grouping, wait=0.0)  # nothing more is waited for
        self._backlog = cluster.ends(cursors["labels"].topic) if "labels" in cursors else None
        with awaiting_file(not self._until_end):
            self._file = None if "labels" in cursors else SpanFile.of(table, form, bookmark.spans)
        readers = {
            role: TopicReader(cluster, cursor, decoder_of(role, form, self._registry), grouping)
            for role, cursor in cursors.items()
        }
        shared = self._watcher, self._monitor
        self._feeds = {role: Feed(cursors[role], readers[role], *shared) for role in cursors}
        return form

    def due(self) -> list[Job]:
        return [job for part in self._parts() for job in part.due()]

    def has_groups(self) -> bool:
        return any(part.has_groups() for part in self._ready())

    def is_idle(self) -> bool:
        feeds = self._feeds.values()
        return bool(feeds) and all(feed.is_idle() for feed in feeds) and not self.has_groups()

    def is_catching_up(self) -> bool:
        return any(feed.is_catching_up() for feed in self._feeds.values())

    def groups(self, is_leaving: Cancelled) -> Iterator[InputGroup | None]:
        """One at a time, since the end of a job is what prompts the next read."""
        if group := next(filter(None, (part.next_group() for part in self._ready())), None):
            yield group
        if self.is_idle():
            yield None

    def is_exhausted(self) -> bool:
        feeds, goals, file = self._feeds, self._goals, self._file
        reached = feeds and goals and all(feeds[role].has_given(goals[role]) for role in goals)
        return bool(reached) and not (file and file.has_groups())

    def is_reachable(self) -> bool:
        return self._watcher.is_reachable

    def obstacle(self) -> str | None:
        if not self._watcher.is_reachable:
            return "the broker does not answer"
        obstacles = (feed.obstacle() for feed in self._feeds.values())
        return next(filter(None, obstacles), None) or self.outage()

    def outage(self) -> str | None:
        return next(filter(None, (part.outage for part in self._parts())), None)

    def lag(self, offsets: Offsets) -> dict[Role, dict[int, float]]:
        return {role: feed.lag(offsets.get(role, {})) for role, feed in self._feeds.items()}

    def close(self) -> None:
        feeds, self._feeds, self._file = self._feeds, {}, None
        for feed in feeds.values():
            feed.close()

    def _beginning(self) -> Bookmark:
        cluster, table, cursors = self._watcher.cluster, self._table, {}
        for role, name in topics_of(table).items():
            topic = find_input(cluster, name, None, wait=not self._until_end)
            cursors[role] = Cursor(name, topic.id, cluster.starts(name), {}, time.time())
        with awaiting_file(not self._until_end):
            return Bookmark(input_format(table, table.schema()), cursors)

    def _parts(self) -> list[Feed | SpanFile]:
        """The labels first."""
        file = self._file
        return [*([file] if file else []), *self._feeds.values()]

    def _ready(self) -> list[Feed | SpanFile]:
        """Those whose groups may be applied now."""
        labels, backlog = self._feeds.get("labels"), self._backlog
        if labels and backlog is not None and not labels.has_given(backlog):
            return [labels]
        return self._parts()
