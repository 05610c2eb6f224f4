"""What every table of the daemon has, whatever it reads and writes."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from streamred.config.model import TableConfig
from streamred.model.decoded import Rejection
from streamred.model.errors import DataError, StreamredError
from streamred.model.group import Group
from streamred.model.results import Change, Summary
from streamred.service.events import Event, now
from streamred.service.memory import Room

if TYPE_CHECKING:
    from streamred.engine.reducer import Reducer
    from streamred.service.telemetry.metrics import Metrics, Stage, TableMetrics, TableState

Job = Callable[[], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Host:
    """What the tables of one process share."""

    show: Callable[[Event], None] = lambda event: None  # standard output
    metrics: "Metrics | None" = None
    until_end: bool = False
    room: Room = field(default_factory=Room)


@dataclass(frozen=True)
class Outcome:
    """What applying one group gave. It counts for nothing until it has been delivered."""

    started: float
    summary: Summary
    accepted: int
    unknown_deletions: int
    rejections: Sequence[Rejection]

    @property
    def changed(self) -> bool:
        return isinstance(self.summary, Change)


class Table(ABC):
    """The daemon asks for the jobs that are `due`, and never runs one job twice at a time."""

    state: "TableState"
    problem: str | None

    def __init__(self, name: str, config: TableConfig, host: Host) -> None:
        self.name, self.config, self.host = name, config, host
        self.error: StreamredError | None = None  # why it is stopped
        self.leaving = False  # set by the daemon: finish the group, tidy up, and be `finished`
        self.finished = False
        self.version = 0
        self.metrics: TableMetrics | None = None
        self._view: Event | None = None
        self._warned: set[str] = set()
        self._obstacle: str | None = None
        self._showing = threading.Lock()  # the loop and a job both set the state's metric
        self._enter("recovering")

    @abstractmethod
    def due(self) -> list[Job]:
        """Called often, from the daemon's loop, so it must not block."""

    def document(self) -> dict[str, Any]:
        """The table at present, in the shape of an event."""
        view = msgspec.to_builtins(self._view) or {"table": self.name}
        state, problem = self._shown_state()
        return {**view, "time": now(), "state": state, "problem": problem}

    def forget(self) -> None:
        """It is no longer this process's."""
        self._enter("standby")
        self.host.room.free(self.name)
        if self.metrics:
            self.metrics.remove()

    def _measure(self, attributes: Sequence[str]) -> None:
        if self.host.metrics:
            limit = self._limit(len(attributes))
            self.metrics = self.host.metrics.table(self.name, attributes, limit)

    def _limit(self, attributes: int) -> int:
        return self.config.max_objects or self.host.room.limit(self.name, attributes)

    def _compute(
        self, reducer: "Reducer", group: Group, rejections: Sequence[Rejection]
    ) -> Outcome:
        started, seen, unknown = time.monotonic(), reducer.seen, reducer.unknown_deletions
        change = reducer.apply(group)
        # Checked afterwards, since windows and upserts decide how many objects stay.
        if len(reducer) > (limit := self._limit(len(reducer.settings.attributes))):
            raise DataError(
                f"it is full: the next group would leave {len(reducer):,} objects, and the limit "
                f"is {limit:,}. Nothing of that group was published, and no input is lost. "
                "Set a `window`, or raise `max_objects` if the memory allows, and start again."
            )
        summary = change or reducer.summary()
        counts = reducer.seen - seen, reducer.unknown_deletions - unknown
        return Outcome(started, summary, *counts, rejections)

    def _count(self, outcome: Outcome) -> None:
        if self.metrics:
            reasons = (rejection.reason for rejection in outcome.rejections)
            seconds = time.monotonic() - outcome.started
            self.metrics.group(seconds, outcome.accepted, reasons, outcome.unknown_deletions)

    def _present(
        self, reducer: "Reducer", summary: Summary, offsets: dict[int, int] | None = None
    ) -> None:
        """Let the endpoints show the state, which must be a delivered one."""
        view = Event.of(self.name, self.version, summary, offsets)
        self._view = msgspec.structs.replace(view, added=[], removed=[])
        attributes = len(reducer.settings.attributes)
        self.host.room.hold(self.name, summary.objects, attributes)
        if self.metrics:
            self.metrics.summary(summary, self.version)
            self.metrics.limit(self._limit(attributes))
        for warning in summary.warnings:
            subject = warning.rsplit(":", 1)[0]  # the figures after it change with each group
            if subject not in self._warned:
                self._warned.add(subject)
                log.warning("%s", warning, extra={"table": self.name})

    def _enter(self, state: "TableState", problem: str | None = None) -> None:
        self.state, self.problem = state, problem
        self._show_state()

    def _hold_up(self, obstacle: str | None) -> None:
        """Show a running table as waiting. Nothing has failed, so it needs no reopening."""
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            self._show_state()

    def _shown_state(self) -> tuple["TableState", str | None]:
        state, obstacle = self.state, self._obstacle
        return ("waiting", obstacle) if obstacle and state == "running" else (state, self.problem)

    def _show_state(self) -> None:
        if self.host.metrics:
            with self._showing:
                self.host.metrics.state(self.name, self._shown_state()[0])

    def _stop(self, error: Exception, stage: "Stage") -> None:
        """Give up on this table. The others go on."""
        known = isinstance(error, StreamredError)
        problem = str(error) if known else f"unexpected {type(error).__name__}: {error}"
        kind = type(error) if isinstance(error, StreamredError) else StreamredError
        details = {"table": self.name, "reason": problem}
        log.error("table stopped", extra=details, exc_info=None if known else error)
        self._enter("stopped", problem)
        self.host.room.free(self.name)
        if self.metrics:
            self.metrics.error(stage)
        self.error = kind(f"table {self.name!r}: {problem}")
