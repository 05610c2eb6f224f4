"""What the owner of a recovered table does: it publishes, takes snapshots and applies settings."""

import logging
import time
from collections.abc import Sequence
from math import inf
from typing import Any

from streamred.config.model import TableConfig
from streamred.kafka.errors import RecordRefusedError
from streamred.kafka.transactions import Message
from streamred.model.errors import ConfigError
from streamred.service.durability.changes import configured_setup, describe_loss
from streamred.service.durability.checkpointer import Checkpointer
from streamred.service.durability.committer import Committer
from streamred.service.durability.entries import Progress, Setup, StoredSpan
from streamred.service.durability.writer import JournalWriter
from streamred.service.errors import NotYetError, UnapprovedChangeError
from streamred.service.monitoring.logs import Tally
from streamred.service.sinks.console import log_rejections
from streamred.service.sinks.dead_letters import DeadLetters
from streamred.service.sinks.output_check import OutputCheck
from streamred.service.sinks.remedies import with_remedy
from streamred.service.sources.grouping import TopicGroup
from streamred.service.tables.interfaces import InputGroup
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.pipeline import Outcome

_PERMIT_SECONDS = 2.0  # between looks for `streamred apply`'s entry in the journal
_OFFSETS_SECONDS = 30.0  # a broker may keep a group's offsets for as little as a minute
_FINDINGS_SECONDS = 1.0  # without a step to carry them, before they get an entry of their own

log = logging.getLogger(__name__)


class Owner:
    def __init__(
        self,
        writer: JournalWriter,
        committer: Committer,
        checkpointer: Checkpointer,
        monitor: Monitor,
    ) -> None:
        self.committer = committer
        self._writer, self._checkpointer, self._monitor = writer, checkpointer, monitor
        names = writer.journal.names
        self._dead_letters, self._output = DeadLetters(names), OutputCheck(writer, committer)
        self._rejections = Tally(
            log, "objects rejected", table=names.table, dead_letters=names.dead_letters
        )
        self._awaited: Setup | None = None  # settings that wait for a permit
        self._permit_at, self._permit_offset = inf, 0  # when to look for one next, and from where
        self._offsets_at = time.monotonic() + _OFFSETS_SECONDS
        self._findings_at = -inf
        mark = committer.mark
        writer.note_findings(mark.step.findings)
        history = [*mark.earlier, *filter(None, [mark.event])]
        monitor.resume_at(committer.version, history, mark.step.findings)

    def configure(self, table: TableConfig, *, is_lone: bool) -> None:
        """Go on under the table's settings, unless that would lose data without a permit.

        Then a lone daemon stops, since a person has just started it. A fleet may be in a rollout.
        """
        committer = self.committer
        self._commit()  # whatever the takeover or an earlier try left pending
        wanted = configured_setup(table, committer.mark.setup)
        self._keep_stored(None)
        if wanted == committer.mark.setup:
            return
        try:
            loss = describe_loss(committer.pipeline, committer.mark.setup, wanted)
            self._permit_offset = 0
            if loss and not self._is_permitted(wanted):
                raise UnapprovedChangeError(f"{loss} Nothing was changed.")
        except ConfigError as refusal:
            if is_lone:
                raise
            reason = with_remedy(refusal, self._monitor.name)
            self._keep_stored(f"it runs under its stored settings, because {reason}")
            if isinstance(refusal, UnapprovedChangeError):
                self._awaited = wanted
            return
        change = committer.pipeline.reconfigure(wanted.settings.live(), wanted.form(), time.time())
        summary = change or committer.pipeline.reducer.summary()
        committer.propose(summary, publish=change is not None, kind="settings", setup=wanted)
        self._commit()
        details = {"table": self._monitor.name, "version": committer.version, "loss": loss}
        log.log(logging.WARNING if loss else logging.INFO, "settings changed", extra=details)

    def deliver(self, group: InputGroup, outcome: Outcome) -> None:
        if self.committer.pending is None:
            self._propose(group, outcome)
        if not isinstance(group, TopicGroup):
            self._commit(group)
            log_rejections(self._monitor.name, group)  # a file's line makes no dead letter
            return
        letters: list[Message] = []
        if group.rejections:
            partition = self.committer.partition_in(self._writer.journal.names.dead_letters)
            topic = self.committer.mark.setup.topics()[group.role]
            letters += self._dead_letters.messages(group, topic.name, partition)
        try:
            self._commit(group, letters)
        except RecordRefusedError as error:
            if self._dead_letters.adapt(error):
                raise NotYetError(f"its dead letters must fit topic {error.topic}") from None
            raise
        first = group.rejections[0].message if group.rejections else None
        self._rejections.add(len(group.rejections), first=first)

    def is_due(self) -> bool:
        due_at = min(self._offsets_at, self._permit_at if self._awaited else inf)
        has_news = bool(self._monitor.outage) != bool(self._writer.outage)
        is_time = time.monotonic() >= due_at or self._output.is_due()
        has_news = has_news or self._has_findings()
        return has_news or is_time or self._checkpointer.is_due()

    def maintain(self) -> None:
        if self.committer.is_clean and self._output.is_due() and self._output.finds_loss():
            self.committer.propose_again()
        self._commit()
        self.committer.report_outage(self._monitor.outage)
        if self._has_findings():
            self._take_findings()
            self.committer.report_findings()
        if self._checkpointer.maintain(self.committer.mark):
            self.committer.note_snapshot()
        if time.monotonic() >= self._offsets_at:
            self.committer.refresh_offsets()
            self._offsets_at = time.monotonic() + _OFFSETS_SECONDS

    def has_new_permit(self) -> bool:
        """Whether the settings that were refused have since been allowed."""
        is_time = time.monotonic() >= self._permit_at
        return is_time and self._awaited is not None and self._is_permitted(self._awaited)

    def start_last_snapshot(self) -> None:
        if self.committer.is_clean:
            self._checkpointer.start_last(self.committer.mark)

    def finish(self) -> None:
        self._rejections.flush()
        self._take_findings()
        if self.committer.is_clean:
            self._checkpointer.finish(self.committer.mark)

    def _has_findings(self) -> bool:
        """That no step is about to carry."""
        is_time = time.monotonic() >= self._findings_at and not self._monitor.lag
        return is_time and self._monitor.findings() != self._writer.findings

    def _take_findings(self) -> None:
        self._writer.note_findings(self._monitor.findings())
        self._findings_at = time.monotonic() + _FINDINGS_SECONDS

    def _propose(self, group: InputGroup, outcome: Outcome) -> None:
        """Records are journalled by their offsets, and a file's spans as they are."""
        details: dict[str, Any] = {"kind": "group", "time": group.read_at}
        read = {}
        self._take_findings()
        if isinstance(group, TopicGroup):
            read[group.role] = Progress(group.ranges, group.epochs, group.caught_up_at)
            details |= {"checksum": group.checksum, "schemas": group.decoded.schemas}
        else:
            details["spans"] = [*map(StoredSpan.of, group.spans)]
        self.committer.propose(outcome.summary, read, publish=outcome.changed, **details)

    def _commit(self, group: InputGroup | None = None, letters: Sequence[Message] = ()) -> None:
        if (step := self.committer.pending) is None:
            return
        event = self.committer.commit(letters)
        self._offsets_at = time.monotonic() + _OFFSETS_SECONDS
        deleted = group.objects.deleted if group else None
        erases = step.kind == "settings" or (deleted is not None and bool(deleted.any()))
        self._checkpointer.note_step(erases=erases, urgent=step.kind not in ("group", "republish"))
        if step.kind == "skip":
            skipped = {"ranges": step.skipped, "label_ranges": step.labels and step.labels.skipped}
            log.warning("input skipped", extra={"table": self._monitor.name, **skipped})
        if event:
            self._monitor.published(event, group.written_at if group else None)
            details = {"table": event.table, "version": event.version, "reduct": event.reduct}
            log.info("published", extra=details)

    def _is_permitted(self, setup: Setup) -> bool:
        journal = self._writer.journal
        permitted = journal.permits(setup, self._permit_offset, end := journal.end())
        self._permit_offset, self._permit_at = end, time.monotonic() + _PERMIT_SECONDS
        return permitted

    def _keep_stored(self, problem: str | None) -> None:
        self._awaited = None
        self.committer.report(problem)
        self._monitor.settings_pending(problem)
        if problem:
            log.warning(
                "settings not applied", extra={"table": self._monitor.name, "reason": problem}
            )
