"""A table that publishes to topics, exactly once. docs/guarantees.md gives the protocol."""

import logging
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, Literal

from kafka import errors
from msgspec.structs import replace

from streamred.config.model import Config
from streamred.engine.reducer import Reducer
from streamred.kafka.cluster import Topic
from streamred.kafka.records import MissingInputError, UnreadableBatchError
from streamred.kafka.transactions import Message, Transactions
from streamred.model.errors import ConfigError, StreamredError
from streamred.model.results import Change, Summary
from streamred.service.durability.checkpointer import Keeper
from streamred.service.durability.journal import (
    Claim,
    Journal,
    Setup,
    Step,
    create_topics,
    start_step,
)
from streamred.service.durability.recovery import Mark, Recovery, check_change
from streamred.service.events import Event
from streamred.service.fleet import Fleet
from streamred.service.names import TableNames
from streamred.service.tables.dead_letters import RejectionLog, dead_letters
from streamred.service.tables.grouping import Ranges, TopicGroup, next_offsets
from streamred.service.tables.table import Host, Outcome
from streamred.service.tables.topics import NotYetError, TopicTable

if TYPE_CHECKING:
    from streamred.service.telemetry.metrics import Stage

_RESET_CHECK_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pending:
    """A step that the reducer has taken and the journal may not have."""

    step: Step
    event: Event | None = None
    applied: tuple[TopicGroup, Outcome] | None = None


class OwnedTable(TopicTable):
    """The reducer is at `_mark`, the journal's newest step, or one `_pending` step ahead of it."""

    _journal: Journal
    _keeper: Keeper
    _mark: Mark

    def __init__(self, name: str, config: Config, host: Host, fleet: Fleet) -> None:
        super().__init__(name, config.tables[name], host, fleet.link)
        self._fleet, self._snapshot_seconds = fleet, config.snapshots.every
        self._names = TableNames.of(name, self.config)
        self._claim = Claim(fleet=fleet.name, instance=fleet.instance, state="owns")
        self._rejections = RejectionLog(self._names)
        self._has_claimed = False
        self._writer: Transactions | None = None
        self._pending: _Pending | None = None

    def _open(self) -> None:
        if self.error:
            self._await_reset()
            return
        cluster, known = self._link.cluster, self._reducer is not None
        create_topics(cluster, [self._names])
        self._journal = journal = Journal(cluster, self._names)
        journal.check()
        if not known and journal.head() is None:
            self._find_input(None)  # waiting for a topic must not fill the journal with claims
        newest = journal.head(self._take_over())
        if not (newest and self._reader and self._resume(*newest)):
            self._recover(newest)

    def _take_over(self) -> int:
        """Fence the former owner, unless this is a former owner that has just woken up."""
        theirs = self._journal.holder() if self._has_claimed else None
        if theirs and theirs.fleet != self._fleet.name and theirs.state == "owns":
            raise StreamredError(
                f"instance {theirs.instance} of another fleet, {theirs.fleet}, has taken it over. "
                "Give instances that should share tables the same `fleet.name`, and other "
                "deployments other output topics."
            )
        if not self._fleet.confirms(self.name):
            raise NotYetError("the fleet has yet to confirm that the table is this instance's")
        self._writer, end = self._journal.claim(self._claim)
        self._has_claimed = True
        return end

    def _resume(self, offset: int, head: Step) -> bool:
        """Go on from memory after a failure, if nobody else has moved the table on."""
        pending = self._pending
        if pending and head.id == pending.step.id:
            self._committed(pending, offset)
        elif head.id != self._mark.step.id:
            return False
        elif pending:
            self._commit(pending)
        self._enter("running")
        log.info("resumed", extra={"table": self.name, "version": self.version})
        return True

    def _recover(self, newest: tuple[int, Step] | None) -> None:
        self._reducer = self._reader = self._pending = None
        self._enter("recovering")
        cluster, journal = self._link.cluster, self._journal
        journal.check_output()
        snapshots = self._fleet.store.table(self.name, journal.identity, self.metrics)
        self._keeper = Keeper(snapshots, journal, self._snapshot_seconds)
        recovery = Recovery(cluster, journal, snapshots, self._input_of, lambda: self.leaving)
        reducer, self._mark, replayed = recovery.run(*newest or self._begin())
        self.version = self._mark.step.version
        log.info("recovered", extra={"table": self.name, "steps_replayed": replayed})
        if replayed:
            self._keeper.note_step(erases=self.settings.upsert)
        topic = self._input_of(self._mark.setup)
        if (setup := self._setup(topic.id)) != self._mark.setup:
            self._change_settings(reducer, setup)
        self._run_from(reducer, topic, next_offsets(self._mark.step.ranges))

    def _begin(self) -> tuple[int, Step]:
        """Write the first step of a table that has never run."""
        if event := self._journal.last_event():
            raise MissingInputError(
                f"its journal, topic {self._names.journal}, is gone or empty, although topic "
                f"{self._names.output} has its events up to version {event.version}."
            )
        topic = self._find_input(None)
        offsets = self._link.cluster.starts(topic.name)
        step = start_step(self._claim, None, self._setup(topic.id), offsets, None)
        return self._write([self._journal.message(step)]), step

    def _setup(self, topic_id: str) -> Setup:
        return Setup(self._input, topic_id, self.schema, self.settings)

    def _input_of(self, setup: Setup) -> Topic:
        if setup.topic != self._input:
            check_change(setup, self._setup(""))
        return self._find_input(setup.topic_id)

    def _change_settings(self, reducer: Reducer, setup: Setup) -> None:
        check_change(self._mark.setup, setup)
        summary = reducer.reconfigure(setup.settings) or reducer.summary()
        ranges = {p: (end, end) for p, end in next_offsets(self._mark.step.ranges).items()}
        self._commit(_Pending(*self._next_step(summary, ranges, kind="settings", setup=setup)))
        log.info("settings changed", extra={"table": self.name, "version": self.version})

    def _deliver(self, group: TopicGroup, outcome: Outcome) -> None:
        step, event = self._next_step(
            outcome.summary, group.ranges, kind="group", checksum=group.checksum
        )
        self._commit(_Pending(step, event, (group, outcome)))

    def _next_step(
        self, summary: Summary, ranges: Ranges, **details: Any
    ) -> tuple[Step, Event | None]:
        last, event = self._mark.step, None
        if isinstance(summary, Change):
            # Against the last event, which the reducer does not know of after a reset.
            event = replace(
                Event.of(self.name, last.version + 1, summary, next_offsets(ranges)),
                added=[name for name in summary.reduct if name not in last.reduct],
                removed=[name for name in last.reduct if name not in summary.reduct],
            )
        step = Step(
            sequence=last.sequence + 1,
            fleet=self._claim.fleet,
            instance=self._claim.instance,
            origin=last.origin,
            ranges=ranges,
            version=(event or last).version,
            announced=last.announced or event is not None,
            reduct=(event or last).reduct,
            witnesses=summary.witnesses,
            seen=summary.seen,
            objects=summary.objects,
            **details,
        )
        return step, event

    def _commit(self, pending: _Pending) -> None:
        self._pending = pending
        journal, names, messages = self._journal, self._names, list[Message]()
        if pending.applied and pending.applied[1].rejections:
            partition = journal.partition_in(names.dead_letters)
            messages += dead_letters(pending.applied[0], names, partition)
        if event := pending.event:
            place = names.output, journal.partition_in(names.output)
            headers = event.headers(names.output)
            messages.append(Message(*place, self.name.encode(), event.encode(), headers))
        messages.append(journal.message(pending.step))
        read = names.input, next_offsets(pending.step.ranges)
        self._committed(pending, self._write(messages, read))

    def _write(
        self, messages: list[Message], read: tuple[str, dict[int, int]] | None = None
    ) -> int:
        writer, self._writer = self._writer, None  # one that fails is never used again
        if writer is None:
            raise NotYetError("it has to be claimed again")
        offset = writer.commit(messages, read)
        self._writer = writer
        return offset

    def _committed(self, pending: _Pending, offset: int) -> None:
        step, erases = pending.step, True  # new settings can drop attributes and objects
        self._mark = Mark(offset, step, step.setup or self._mark.setup)
        self._pending, self.version = None, step.version
        if pending.applied:
            self._delivered(*pending.applied)
            self._rejections.note(pending.applied[1].rejections)
            deleted = pending.applied[0].decoded.group.deleted
            erases = deleted is not None and bool(deleted.any())
        elif pending.event and self.metrics:
            self.metrics.event()
        self._keeper.note_step(erases=erases)
        if pending.event:
            details = {"table": self.name, "version": step.version, "reduct": step.reduct}
            log.info("published", extra=details)

    def _has_chores(self) -> bool:
        return self._keeper.due() or super()._has_chores()

    def _do_chores(self) -> None:
        if self._reducer is not None:
            self._keeper.tend(self._reducer, self._mark)
        super()._do_chores()

    def _close(self) -> None:
        self._rejections.flush()
        if self._reducer is not None and self._pending is None:
            self._keeper.finish(self._reducer, self._mark)
        if self.name in self._fleet.leases:
            self._release("left")
        super()._close()

    def _stop(self, error: Exception, stage: "Stage") -> None:
        if stage == "read" and self._reducer is not None:  # so it holds committed state only
            self._keeper.finish(self._reducer, self._mark)
        super()._stop(self._with_remedy(error), stage)
        self._release("stopped")
        self._retry_at = time.monotonic() + _RESET_CHECK_SECONDS

    def _with_remedy(self, error: Exception) -> Exception:
        reset = f"`streamred reset --table {shlex.quote(self.name)} --from"
        if isinstance(error, UnreadableBatchError):
            return type(error)(f"{error} Then run {reset} end`, which empties the table.")
        if isinstance(error, MissingInputError):
            return type(error)(f"{error} To start again from what is there, run {reset} earliest`.")
        if isinstance(error, ConfigError) and "reset" not in str(error) and self._writer:
            return ConfigError(f"{error} Or empty the table with {reset} earliest`.")
        return error

    def _release(self, state: Literal["stopped", "left"]) -> None:
        """Tell `status` and `reset`. A crash skips this, so nothing relies on it."""
        if self._has_claimed and self._link.answers:
            claim = replace(self._claim, state=state, problem=self.error and self.problem)
            with suppress(errors.KafkaError, StreamredError):
                if self._writer:
                    self._write([self._journal.message(claim)])
                elif state == "stopped" and self._still_owns():  # its last commit failed
                    self._journal.claim(claim)
        self._writer = None

    def _still_owns(self) -> bool:
        """By the journal and by the fleet, so that a new fence unseats nobody."""
        return self._journal.holder() == self._claim and self._fleet.confirms(self.name)

    def _await_reset(self) -> None:
        """A stopped table starts again once it is reset, with no restart of its neighbours."""
        self._retry_at = time.monotonic() + _RESET_CHECK_SECONDS
        with suppress(errors.KafkaError, StreamredError):
            holder = Journal(self._link.cluster, self._names).holder()
            if holder and holder.state == "reset":
                self._enter("recovering")
                self.error, self._retry_at = None, -inf
