"""A table at run time: groups go from its source, through its pipeline, to its sink."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from math import inf
from typing import TYPE_CHECKING

from streamred.config.model import TableConfig
from streamred.formats.messages.registry.client import RegistryError
from streamred.model.errors import StreamredError, TransientError, placed
from streamred.model.schema import STANDARD_INPUT
from streamred.service.errors import (
    LabelsUnreadableError,
    NotYetError,
    ReopenError,
    SnapshotElsewhereError,
)
from streamred.service.memory.allowance import MemoryBudget
from streamred.service.sources.plain import PlainGroup
from streamred.service.tables.interfaces import InputFormat, InputGroup, Job, Sink, Source
from streamred.service.tables.monitor import Monitor

if TYPE_CHECKING:
    from streamred.service.monitoring.metrics import Activity
    from streamred.service.tables.pipeline import Outcome, Pipeline

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.05, 10.0
_POLL_SECONDS = 1.0  # between looks that write nothing: for a topic, a lease or an operator's act
_TICK_SECONDS = 1.0  # the least between groups that only the passing of time brings
_BACKLOG_SECONDS = 10.0  # for which verdicts wait on a backlog, whose rest would outdate them

log = logging.getLogger(__name__)


class Table:
    """The daemon asks for the jobs that are `due`, and never runs one job twice at a time.

    Only `work` touches the pipeline and the sink. The source's own jobs run beside it.
    """

    def __init__(
        self,
        config: TableConfig,
        source: Source,
        sink: Sink,
        monitor: Monitor,
        budget: MemoryBudget,
    ) -> None:
        self.name, self.monitor = monitor.name, monitor
        self.error: StreamredError | None = None  # why it is stopped
        self.needs_operator = False  # it will not run here until a person acts
        self.finished = False
        self._config, self._source, self._sink, self._budget = config, source, sink, budget
        self._pipeline: Pipeline | None = None
        self._undelivered: tuple[InputGroup, Outcome] | None = None
        self._leaving = False
        self._activity: Activity = "recover"
        self._retry_at, self._retry_seconds = -inf, _FIRST_RETRY_SECONDS
        self._lag_at = self._opened_at = -inf
        self._tick_at = inf  # the real time from which an empty group would change the table

    def leave(self) -> None:
        """Ask it to finish its group, tidy up, and be `finished`."""
        self._leaving = True

    def due(self) -> list[Job]:
        """Called often, from the daemon's loop, so it must not block."""
        if self.finished or self._leaving:
            return [] if self.finished else [self.work]
        now, source, state = time.monotonic(), self._source, self.monitor.state
        if now >= self._lag_at:
            self._show_lag()
        self.monitor.obstruct(source.obstacle(), source.outage())
        if not source.is_reachable():
            self._retry_at, self._retry_seconds = -inf, _FIRST_RETRY_SECONDS  # at once, when back
            return []
        if state != "running":
            return [self.work] if now >= self._retry_at else []
        has_work = source.has_groups() or self._sink.is_due() or source.is_exhausted()
        has_work = has_work or (time.time() >= self._tick_at and source.is_idle())
        answers = self.monitor.answers
        jobs: list[Job] = [self.work] * (has_work or answers.is_view_due())
        is_early = now < self._opened_at + _BACKLOG_SECONDS and source.is_catching_up()
        return jobs + source.due() + [self._assess] * (not is_early and answers.is_assessment_due())

    def work(self) -> None:
        try:
            if self._leaving:
                self._close()
            elif self.error:
                self._await_operator()
            else:
                for _ in self.steps():
                    pass
        except ReopenError:
            self._forget()
            self.monitor.enter("recovering")
        except TransientError as error:
            self._wait(error)
        except Exception as error:
            self._stop(error)

    def steps(self) -> Iterator["Pipeline"]:
        """One job's work. Yields after each group, for a caller that shows the steps itself."""
        if (pipeline := self._pipeline) is None:
            pipeline = self._open()
        elif self._undelivered:
            self._deliver(pipeline, *self._undelivered)
        self._activity = "commit"
        self._sink.maintain()
        if self.monitor.state != "running":
            self.monitor.enter("running")
        self._activity, answers = "read", self.monitor.answers
        answers.renew_if_due(pipeline.reducer)
        for group in self._source.groups(lambda: self._leaving):
            if group is None and time.time() < self._tick_at:
                answers.renew_if_due(pipeline.reducer)
                continue
            self._activity = "compute"
            self._undelivered = pipeline.apply(group or PlainGroup(time.time()))
            # Checked afterwards, since windows and upserts decide how many objects stay.
            self._budget.check(self.name, pipeline, self._config.max_objects)
            self._deliver(pipeline, *self._undelivered)
            self._activity = "read"
            yield pipeline
        if self._source.is_exhausted():
            if answers.view and not self._leaving:  # these are the verdicts that last
                self._sink.prepare_to_close()
                answers.renew(pipeline.reducer)
                self._assess(wait=True)
            self.leave()

    def _assess(self, *, wait: bool = False) -> None:
        try:
            self.monitor.answers.assess(wait=wait)
        except Exception:  # the stream does not depend on it
            log.exception("verdicts not worked out", extra={"table": self.name})

    def _open(self) -> "Pipeline":
        self._activity = "recover"
        pipeline, bookmark = self._sink.restore(lambda: self._leaving) or (None, None)
        form = self._source.open(bookmark)
        if pipeline is None:
            from streamred.service.tables.pipeline import Pipeline  # loads while a file is read

            with placed(f"tables.{self.name}."):
                pipeline = Pipeline.new(self._config.settings(form.schema, form.widening), form)
        self._pipeline, self.needs_operator = pipeline, False
        self._tick_at, self._opened_at = pipeline.aggregation.due_at, time.monotonic()
        offsets, readings = bookmark.offsets if bookmark else {}, pipeline.aggregation.counts()
        self.monitor.opened(form.schema.attributes, offsets, readings)
        if self.monitor.metrics:  # or else nobody can ask
            is_live = self._config.input.file in (None, STANDARD_INPUT)
            text_of = partial(_text_of, pipeline, form)
            self.monitor.answers.open(pipeline.reducer, text_of, is_live=is_live)
        self.monitor.show(pipeline.reducer.summary(), self._limit(pipeline))
        if bookmark:
            details = {"table": self.name, "objects": len(pipeline.reducer)}
            details |= {"offsets": offsets["input"], "version": self.monitor.version}
            log.info("running", extra=details)
        return pipeline

    def _deliver(self, pipeline: "Pipeline", group: InputGroup, outcome: "Outcome") -> None:
        self._activity = "commit"
        self._sink.deliver(group, outcome)
        self._undelivered, self._retry_seconds = None, _FIRST_RETRY_SECONDS
        self._tick_at = max(pipeline.aggregation.due_at, time.time() + _TICK_SECONDS)
        self.monitor.answers.applied(pipeline.reducer, outcome.summary.evidence)
        self.monitor.applied(group, outcome)
        self.monitor.show(outcome.summary, self._limit(pipeline))
        self._show_lag()

    def _limit(self, pipeline: "Pipeline") -> int:
        return max(self._budget.limit(self.name, pipeline, self._config.max_objects), 0)

    def _show_lag(self) -> None:
        self._lag_at = time.monotonic() + _POLL_SECONDS
        if self.monitor.metrics:
            self.monitor.behind(self._source.lag(self.monitor.offsets))

    def _wait(self, error: Exception) -> None:
        is_failure = not isinstance(error, NotYetError)
        self._retry_at = time.monotonic() + self._retry_seconds
        longest = _LAST_RETRY_SECONDS if is_failure else _POLL_SECONDS
        self._retry_seconds = min(2 * self._retry_seconds, longest)
        self.needs_operator = isinstance(error, SnapshotElsewhereError)
        if is_failure:
            self.monitor.failed(self._activity)
        if is_failure or str(error) != self.monitor.problem:
            self.monitor.will_retry(error, self._activity)
        if isinstance(error, RegistryError | LabelsUnreadableError):
            self._sink.report_outage(str(error))
        self.monitor.enter("waiting", str(error))

    def _stop(self, error: Exception) -> None:
        """Give up on this table. The others go on."""
        self._forget()
        error = self._sink.stop(error)
        known = isinstance(error, StreamredError)
        problem = str(error) if known else f"unexpected {type(error).__name__}: {error}"
        details = {"table": self.name, "reason": problem}
        log.error("table stopped", extra=details, exc_info=None if known else error)
        self.monitor.enter("stopped", problem)
        self.monitor.failed(self._activity)
        self.error = StreamredError(f"table {self.name!r}: {problem}")
        self.error.exit_code = getattr(error, "exit_code", self.error.exit_code)
        self.error.__cause__ = error
        self.needs_operator, self.finished = True, self._leaving

    def _await_operator(self) -> None:
        """A stopped table starts again by itself, so that its neighbours need no restart."""
        self._retry_at = time.monotonic() + _POLL_SECONDS
        if self._sink.can_resume():
            self.monitor.enter("recovering")
            self.error, self._retry_at = None, -inf

    def _close(self) -> None:
        self._forget()
        self._sink.close()
        self.monitor.close()
        self.finished = True

    def _forget(self) -> None:
        self._source.close()
        self._budget.release(self.name)
        self._pipeline = self._undelivered = None
        if self._config.input.topic or not self._source.is_exhausted():
            self.monitor.answers.close()


def _text_of(pipeline: "Pipeline", form: InputFormat, code: float) -> str | None:
    return (form.texts or pipeline.categories.texts).get(code)
