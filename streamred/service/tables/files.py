"""A table that reads a file or standard input."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from streamred.config.model import TableConfig
from streamred.config.reading import read_options
from streamred.formats.files.opening import open_file
from streamred.formats.schema import Layout
from streamred.model.decoded import Decoded, Rejection
from streamred.model.errors import placed
from streamred.model.group import Group
from streamred.model.schema import STANDARD_INPUT
from streamred.service.events import Event
from streamred.service.tables.table import Host, Job, Table

if TYPE_CHECKING:
    from streamred.engine.reducer import Reducer

_BATCHES_AHEAD = 2
_TICK_SECONDS = 0.02
_MOST_WAITING_REJECTIONS = 10_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AppliedGroup:
    """One group, and what came of it."""

    event: Event | None
    group: Group
    rejections: list[Rejection]
    reducer: "Reducer"
    layout: Layout


def stream_file(name: str, table: TableConfig) -> Iterator[AppliedGroup]:
    """The daemon's loop on a file, for a caller that shows the steps itself."""
    return FileTable(name, table, Host()).steps()


class FileTable(Table):
    def due(self) -> list[Job]:
        return [] if self.finished else [self._run]

    def steps(self) -> Iterator[AppliedGroup]:
        path, place = str(self.config.input.file), f"tables.{self.name}."
        with placed(place):
            reader = open_file(path, read_options(self.config))
        arrivals = _read_ahead(reader.batches(), lambda: self.leaving)
        from streamred.engine.reducer import Reducer

        self._describe(reader.layout)
        attributes = reader.layout.schema.attributes
        with placed(place):
            reducer = Reducer.from_settings(self.config.settings(attributes))
        self._measure(attributes)
        self._enter("running")
        wait = self.config.group.wait if path == STANDARD_INPUT else inf
        for group, rejections in _groups(arrivals, self.config.group.size, wait):
            outcome = self._compute(reducer, group, rejections)
            self.version += outcome.changed
            event = Event.of(self.name, self.version, outcome.summary) if outcome.changed else None
            self._count(outcome)
            self._present(reducer, outcome.summary)
            yield AppliedGroup(event, group, rejections, reducer, reader.layout)

    def _run(self) -> None:
        accepted = rejected = 0
        try:
            for step in self.steps():
                accepted, rejected = step.reducer.seen, rejected + len(step.rejections)
                for rejection in step.rejections:
                    details = {"table": self.name, "reason": rejection.reason}
                    log.warning("rejected %s", rejection, extra=details)
                if step.event:
                    self.host.show(step.event)
                    if self.metrics:
                        self.metrics.event()
                if self.leaving and self.config.input.file != STANDARD_INPUT:
                    break  # what standard input has handed over cannot be read again
            log.info("done", extra={"table": self.name, "accepted": accepted, "rejected": rejected})
        except Exception as error:
            self._stop(error, "compute")
        self.finished = True

    def _describe(self, layout: Layout) -> None:
        schema = layout.schema
        taken = {"attributes": schema.attributes, "decision": schema.decision, "id": schema.id}
        details = {"table": self.name, "format": layout.format, **taken, "ignored": layout.ignored}
        log.info("reading %s", layout.source, extra=details)
        for note in layout.notes:
            log.warning("%s", note, extra={"table": self.name})


def _read_ahead(
    batches: Iterator[Decoded], leaving: Callable[[], bool]
) -> Iterator[Decoded | None]:
    """Start reading on another thread. Yields None now and then while nothing arrives."""
    arrived: queue.Queue[Decoded | Exception | None] = queue.Queue(_BATCHES_AHEAD)

    def read() -> None:
        try:
            for batch in batches:
                arrived.put(batch)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    def receive() -> Iterator[Decoded | None]:
        while not leaving():
            try:
                item = arrived.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item

    threading.Thread(target=read, name="read", daemon=True).start()
    return receive()


def _groups(
    arrivals: Iterator[Decoded | None], size: int, wait: float
) -> Iterator[tuple[Group, list[Rejection]]]:
    """Groups of `size` rows, or of fewer once `wait` seconds are up."""
    parts: list[Group] = []
    rejections: list[Rejection] = []
    rows, deadline = 0, inf
    for batch in arrivals:
        if batch is not None:
            rest = batch.group
            rejections += batch.rejections
            while rows + len(rest) >= size:
                last, rest = rest[: size - rows], rest[size - rows :]
                yield Group.join([*parts, last]), rejections
                parts, rejections, rows, deadline = [], [], 0, inf
            if len(rejections) > _MOST_WAITING_REJECTIONS:
                yield rest[:0], rejections
                rejections = []
            if len(rest) or rejections:
                parts.append(rest)
                rows += len(rest)
                deadline = min(deadline, time.monotonic() + wait)
        if time.monotonic() >= deadline:
            yield Group.join(parts), rejections
            parts, rejections, rows, deadline = [], [], 0, inf
    if parts:
        yield Group.join(parts), rejections
