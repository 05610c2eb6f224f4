"""The right to write a table's journal, and the commits made under it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from streamred.kafka.cluster import Cluster
from streamred.kafka.errors import TransactionTimeoutError
from streamred.kafka.transactions import Message, Offsets, Transactions
from streamred.model.errors import StreamredError
from streamred.service.durability.entries import Claim, Step
from streamred.service.durability.journal import Journal, create_topics
from streamred.service.errors import NotYetError
from streamred.service.names import TableNames
from streamred.service.tables.findings import Findings


class JournalWriter:
    """Taking the table's transactional id fences every earlier writer.

    After a failed commit the outcome is unknown, so the writer must `claim` again. The journal then
    shows whether the commit happened.
    """

    journal: Journal  # once `open` has been called

    def __init__(
        self,
        cluster: Cluster,
        names: TableNames,
        claim: Claim,
        snapshots: str,
        is_assigned: Callable[[], bool],
    ) -> None:
        self._cluster, self._names, self._claim = cluster, names, claim
        self._snapshots, self._is_assigned = snapshots, is_assigned
        self._producer: Transactions | None = None
        self._timeout_seconds: float | None = None
        self._has_claimed = False
        self._findings: Findings | None = None

    @property
    def holds_claim(self) -> bool:
        return self._producer is not None

    @property
    def signature(self) -> dict[str, Any]:
        """The fields of a step that say who wrote it."""
        return self.journal.signature(self._claim) | {
            "snapshots": {self._snapshots: self._claim.instance},
            "findings": self._findings,
        }

    def open(self) -> Journal:
        create_topics(self._cluster, [self._names])
        self.journal = Journal(self._cluster, self._names)
        self.journal.check()
        return self.journal

    def claim(self) -> tuple[int, Step] | None:
        """Fence the former owner, and return the newest step, which is then final."""
        theirs = self.journal.holder() if self._has_claimed else None
        if theirs and theirs.fleet != self._claim.fleet and theirs.state == "owns":
            raise StreamredError(
                f"instance {theirs.instance} of another fleet, {theirs.fleet}, has taken it over. "
                "Give instances that should share tables the same `fleet.name`, and other "
                "deployments other output topics."
            )
        if not self._is_assigned():  # a former owner that wakes up must not fence its successor
            raise NotYetError("the fleet has yet to confirm that the table is this instance's")
        self._fence()
        # A reader that reaches the claim has seen the outcome of every transaction before it.
        offset = self.commit([self.journal.message(self._claim)])
        self._has_claimed = True
        # If this read fails, the caller has not learnt where the journal stands and must not write.
        producer, self._producer = self._producer, None
        head = self.journal.head(offset + 1)
        self._producer = producer
        return head

    def commit(
        self,
        messages: Sequence[Message],
        read: Offsets | None = None,
        then: Callable[[int], Message] | None = None,
    ) -> int:
        """As `Transactions.commit`."""
        with self._producing() as producer:
            return producer.commit(messages, read, then)

    def commit_marker(self, topic: str, partition: int) -> None:
        with self._producing() as producer:
            producer.commit_marker(topic, partition)

    @property
    def outage(self) -> str | None:
        return self._claim.outage

    def report_outage(self, outage: str | None, problem: str | None = None) -> None:
        """Tell `status` that one has begun or ended, now and in each later entry."""
        if bool(outage) != bool(self.outage):
            self._claim = replace(self._claim, outage=outage)
            self.announce(problem=problem)

    @property
    def findings(self) -> Findings | None:
        return self._findings

    def note_findings(self, findings: Findings | None) -> None:
        """Each later entry carries them."""
        self._findings = findings

    def announce(self, **details: Any) -> bool:
        """Tell the operator's commands, in a claim with these fields. False if that failed.

        A crash skips this, so no guarantee relies on it.
        """
        claim, announced = replace(self._claim, findings=self._findings, **details), False
        with suppress(StreamredError):
            is_blocked = claim.state in ("stopped", "waiting")
            if is_blocked and not self._producer and self._still_owns():
                self._fence()  # its last commit failed
            if self._producer:
                self.commit([self.journal.message(claim)])
            announced = True
        if claim.state != "owns":
            self._producer = None
        return announced

    @contextmanager
    def _producing(self) -> Iterator[Transactions]:
        producer, self._producer = self._producer, None
        if producer is None:
            raise NotYetError("it has to be claimed again")
        try:
            yield producer
        except TransactionTimeoutError:  # as under a quota, where the same limit would fail again
            self._timeout_seconds = 2 * producer.timeout_seconds
            raise
        self._producer = producer

    def _fence(self) -> None:
        self._producer = Transactions(self._cluster, self._names.owner, self._timeout_seconds)

    def _still_owns(self) -> bool:
        """By the journal and by the fleet, so that a new fence unseats nobody."""
        holder = self.journal.holder() if self._has_claimed else None
        plain = holder and replace(holder, problem=None, outage=self.outage, findings=None)
        return plain == self._claim and self._is_assigned()
