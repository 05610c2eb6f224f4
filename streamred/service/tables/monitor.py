"""What people see of a table: its state, its document in /tables, its metrics and its warnings."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

import msgspec

from streamred.model.results import Summary
from streamred.service.events import Event, now
from streamred.service.monitoring.logs import Tally
from streamred.service.tables.answers import Allowance, Answers
from streamred.service.tables.findings import Findings, RecentInput
from streamred.service.tables.interfaces import InputGroup, Offsets, Role

if TYPE_CHECKING:
    from streamred.readings.aggregator import Counts
    from streamred.service.monitoring.metrics import Activity, Metrics, TableState
    from streamred.service.tables.pipeline import Outcome

_FEW_OBJECTS = 10  # a table of fewer can halve in the ordinary course of things

log = logging.getLogger(__name__)


class Monitor:
    """It is told only of delivered state, so that nobody sees what a crash could undo."""

    def __init__(
        self, name: str, metrics: "Metrics | None" = None, allowance: Allowance | None = None
    ) -> None:
        self.name = name
        self.metrics = metrics.table(name, (), 0) if metrics else None
        self.answers, self.input = Answers(allowance), RecentInput()
        if self.metrics:
            self.metrics.verdicts(self.answers.verdicts)
        self.lag: int | None = None
        self.version = 0
        self.state: TableState = "recovering"
        self.problem: str | None = None
        self.offsets: Offsets = {}  # the next to apply
        self.outage: str | None = None  # of something that `status` cannot see on the broker
        self._readings: Counts | None = None
        self._registry = metrics
        self.present: Event | None = None
        self._obstacle: str | None = None
        self._notice: str | None = None
        self._warned: set[str] = set()
        self._late = Tally(log, "records arrived too late for the window", table=name)
        self._expired = Tally(log, "readings came after their object had left", table=name)
        self._cut_short = Tally(log, "windows closed early at the limit", table=name)
        self._dropped = Tally(log, "windows without a class dropped at the limit", table=name)
        self._lock = threading.Lock()  # the daemon's loop and a job both set the state's metric
        self._show_state()

    def enter(self, state: "TableState", problem: str | None = None) -> None:
        self.state, self.problem = state, problem
        self._show_state()

    def obstruct(self, obstacle: str | None, outage: str | None) -> None:
        """Show a running table as waiting. Nothing has failed, so nothing needs another try."""
        self.outage = outage
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            self._show_state()

    def settings_pending(self, notice: str | None) -> None:
        """Say why a running table keeps its stored settings."""
        self._notice = notice
        if self.metrics:
            self.metrics.settings_pending(notice is not None)

    def status(self) -> tuple["TableState", str | None]:
        state, obstacle = self.state, self._obstacle
        if state != "running":
            return state, self.problem
        return ("waiting", obstacle) if obstacle else (state, self._notice)

    def document(self) -> dict[str, Any]:
        """The table at present, in the shape of an event."""
        view = msgspec.to_builtins(self.present) or {"table": self.name}
        state, problem = self.status()
        view |= {"windows": vars(counts)} if (counts := self._readings) else {}
        if self.present:
            view |= {"lag": self.lag, "rejected": self.input.rejected}
            view["attributes"] = msgspec.to_builtins(self.answers.verdicts())
        if state == "running" and (rejecting := self.input.rejecting):
            view["rejecting"], problem = msgspec.to_builtins(rejecting), problem or str(rejecting)
        return {**view, "time": now(), "state": state, "problem": problem}

    def findings(self) -> Findings | None:
        found = self.answers.assessment, self.input.rejecting
        return Findings(*found) if any(found) else None

    def behind(self, lag: Mapping[Role, Mapping[int, float]]) -> None:
        total = sum(sum(by_partition.values()) for by_partition in lag.values())
        self.lag = int(total) if any(lag.values()) and isfinite(total) else None
        for role, by_partition in lag.items():
            if self.metrics:
                self.metrics.lag(by_partition, role)

    def opened(
        self, attributes: Sequence[str], offsets: Offsets, readings: "Counts | None"
    ) -> None:
        self.offsets, self._readings = offsets, readings
        if self.metrics:
            self.metrics.attributes(attributes)
        if self.metrics and readings:
            self.metrics.readings(readings, readings)

    def resume_at(self, version: int, history: Sequence[Event], findings: Findings | None) -> None:
        self.version, findings = version, findings or Findings()
        self.answers.resume(history, findings.assessment)
        self.input.resume(findings.rejecting)

    def published(self, event: Event, written_at: float | None = None) -> None:
        self.version = event.version
        self.answers.published(event)
        if self.metrics:
            self.metrics.event(None if written_at is None else time.time() - written_at)

    def applied(self, group: InputGroup, outcome: "Outcome") -> None:
        reasons = [rejection.reason for rejection in group.rejections]
        self.input.add(len(group.objects) + len(group.spans), reasons)
        if self.metrics:
            seconds = time.monotonic() - outcome.started
            counts = outcome.unknown_deletions, outcome.late
            self.metrics.group(seconds, outcome.accepted, reasons, *counts)
        if outcome.readings and self._readings:
            self._note_readings(outcome.readings, self._readings, group.unlisted)
        self.offsets, self._readings = self.offsets | group.read_to, outcome.readings
        self._late.add(outcome.late)
        before, after = outcome.held_before, outcome.summary.objects
        if before >= _FEW_OBJECTS and after < before / 2:
            details = {"table": self.name, "before": before, "after": after}
            log.warning("most objects have left the table", extra=details)

    def show(self, summary: Summary, limit: int) -> None:
        view = Event.of(self.name, self.version, summary, self.offsets, self._readings)
        self.present = msgspec.structs.replace(view, added=[], removed=[], cause=None)
        if self.metrics:
            self.metrics.summary(summary, self.version)
            self.metrics.limit(limit)
        for warning in summary.warnings:
            subject = warning.rsplit(":", 1)[0]  # the figures after it change with each group
            if subject not in self._warned:
                self._warned.add(subject)
                log.warning("%s", warning, extra={"table": self.name})

    def failed(self, activity: "Activity") -> None:
        if self.metrics:
            self.metrics.error(activity)

    def will_retry(self, error: Exception, activity: "Activity") -> None:
        details = {"table": self.name, "stage": activity, "reason": str(error)}
        log.warning("will try again", extra=details)

    def close(self) -> None:
        for tally in self._late, self._expired, self._cut_short, self._dropped:
            tally.flush()

    def remove(self) -> None:
        """The table is no longer this process's."""
        self.enter("standby")
        if self.metrics:
            self.metrics.remove()

    def _note_readings(self, now: "Counts", before: "Counts", unlisted: int) -> None:
        if self.metrics:
            self.metrics.readings(now, before, unlisted)
        self._expired.add(now.expired_readings - before.expired_readings)
        self._cut_short.add(now.closed_early - before.closed_early)
        self._dropped.add(now.dropped - before.dropped)

    def _show_state(self) -> None:
        if self._registry:
            with self._lock:
                self._registry.state(self.name, self.status()[0])
