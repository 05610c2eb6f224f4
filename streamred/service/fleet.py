"""Which tables are this instance's, as a Kafka consumer group decides it.

Every instance subscribes to all the journals, and whoever is assigned a table's journal owns the
table. No record is read through the group. It only steers: the transactional id is the fence.
"""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.protocol.metadata import CoordinatorType
from kafka.structs import MemberState

from streamred.config.model import Config
from streamred.kafka import clients
from streamred.kafka.cluster import Member
from streamred.model.errors import ConfigError, StreamredError
from streamred.service.durability.journal import Journal, create_topics
from streamred.service.durability.snapshots import SnapshotStore
from streamred.service.names import fleet_name, instance_name, journalled
from streamred.service.watcher import Link

_POLL_MS, _SETTLED_POLL_MS = 200, 1000
_RETRY_SECONDS = 0.5
_PARTING_SECONDS = _ORPHAN_SECONDS = 3

log = logging.getLogger(__name__)


class Fleet(ConsumerRebalanceListener):  # type: ignore[misc]
    """Membership has a thread of its own, so that no slow table can cost a lease."""

    def __init__(self, config: Config, link: Link, on_news: Callable[[], None]) -> None:
        self.name, self.instance, self.link = fleet_name(config), instance_name(config), link
        self.store = SnapshotStore(config.snapshots.path, config.snapshots.options)
        self.leases: Mapping[str, int] = {}  # a table that leaves and returns gets a new number
        self.settled_on: Mapping[str, int] | None = None  # the leases, once all tables have owners
        self.joined = False
        self.error: Exception | None = None
        self._kafka, self._on_news = config.kafka, on_news
        self._tables = {names.journal: names for names in journalled(config).values()}
        self._numbers = itertools.count()
        self._assignor = CooperativeStickyAssignor()
        self._consumer: KafkaConsumer | None = None
        self._member_ids: set[str] = set()  # all that this process has had
        self._whole_at = 0.0  # when every table was last seen to have an owner
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="fleet", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Hand the tables to the others at once. A lone member keeps its place for its restart."""
        self._closing.set()
        self.store.close()
        if self._consumer and self.link.answers:
            with suppress(errors.KafkaError):
                members = self.link.cluster.members(self.name)
                if len(members) > 1:
                    self._thread.join(_PARTING_SECONDS)  # or it would join again
                    self._remove(m for m in members if m.id in self._member_ids)

    def confirms(self, table: str) -> bool:
        """Whether the coordinator says, right now, that the table is this process's."""
        member_id = self._consumer and self._consumer.group_metadata().member_id
        members = self.link.cluster.members(self.name)
        return any(m.id == member_id and table in self._named(m.assigned) for m in members)

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Runs on the client's I/O thread, as do the next two, and must not block."""
        for partition in assigned:
            if self._consumer:
                self._consumer.pause(partition)
                self._consumer.seek(partition, 0)
        tables = self._named(topic for topic, partition in assigned if partition == 0)
        self._lease({**self.leases, **{table: next(self._numbers) for table in tables}})

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        tables = self._named(topic for topic, partition in revoked if partition == 0)
        self._lease({table: n for table, n in self.leases.items() if table not in tables})

    def on_partitions_lost(self, lost: Iterable[TopicPartition]) -> None:
        # The client would join again as their owner, and take them back from its successor.
        self._assignor.member_assignment = None
        self.on_partitions_revoked(lost)

    def _lease(self, leases: Mapping[str, int]) -> None:
        self.leases = leases
        details = {"fleet": self.name, "instance": self.instance, "tables": sorted(leases)}
        log.info("tables assigned", extra=details)
        self._on_news()

    def _named(self, journals: Iterable[str]) -> set[str]:
        return {self._tables[journal].table for journal in journals if journal in self._tables}

    def _run(self) -> None:
        self.link.connected.wait()
        reported = None
        while not self._closing.is_set():
            try:
                consumer = self._consumer or self._join()
                self._survey(consumer)
                settled = self.settled_on is self.leases
                consumer.poll(timeout_ms=_SETTLED_POLL_MS if settled else _POLL_MS)
                self._member_ids.add(consumer.group_metadata().member_id)
            except Exception as error:
                if fatal := self._fatal(error):
                    self.error = fatal
                    return
                if self.link.answers and str(error) != reported:
                    reported = str(error)
                    log.warning("will try again", extra={"stage": "fleet", "reason": reported})
                self._closing.wait(_RETRY_SECONDS)
                if self._consumer and not self.link.answers:
                    with suppress(errors.KafkaError):  # the brokers may come back elsewhere
                        _refresh(self._consumer)

    def _join(self) -> KafkaConsumer:
        create_topics(self.link.cluster, self._tables.values())
        self._remove(filter(self._is_stale, self.link.cluster.members(self.name)))
        consumer = clients.consumer(
            self._kafka,
            group_id=self.name,
            group_instance_id=self.instance,  # so a restart need not wait for the old session
            partition_assignment_strategy=[self._assignor],
        )
        consumer.subscribe(list(self._tables), listener=self)
        self._consumer, self._whole_at = consumer, time.monotonic()
        _refresh(consumer)
        return consumer

    def _is_stale(self, member: Member) -> bool:
        """Whether a member that is already in the group would only be in the way."""
        if member.instance == self.instance:
            # Taking its place causes no rebalance, so a table added since would go unassigned.
            return member.subscribed != self._tables.keys()
        if not (journals := sorted(member.assigned & self._tables.keys())):
            return False
        with suppress(StreamredError):  # a damaged journal is its table's to report
            return all(self._has_left(member, journal) for journal in journals)
        return False

    def _has_left(self, member: Member, journal: str) -> bool:
        claim = Journal(self.link.cluster, self._tables[journal]).holder()
        if claim is None:
            return False
        return claim.state == "reset" or (claim.state, claim.instance) == ("left", member.instance)

    def _remove(self, members: Iterable[Member]) -> None:
        leaving = [MemberToRemove(member.id, member.instance) for member in members]
        broker = self.link.cluster.coordinator(CoordinatorType.GROUP, self.name)
        self.link.cluster.remove_group_members(self.name, leaving, broker)

    def _survey(self, consumer: KafkaConsumer) -> None:
        """The client keeps quiet when another process takes this instance's name, so look."""

        def rebalancing() -> bool:
            return bool(consumer.group_metadata().state == MemberState.REBALANCING)

        if rebalancing() or not any(self._member_ids):
            return
        leases, members = self.leases, self.link.cluster.members(self.name)
        ours = [member for member in members if member.instance == self.instance]
        if ours and ours[0].id not in self._member_ids and not rebalancing():
            raise errors.FencedInstanceIdError
        self.joined = self.joined or bool(ours)
        if self._tables.keys() - {journal for member in members for journal in member.assigned}:
            self._seek_orphans(consumer)
            return
        self._whole_at = time.monotonic()
        if ours and self._named(ours[0].assigned) == leases.keys():
            self.settled_on = leases

    def _seek_orphans(self, consumer: KafkaConsumer) -> None:
        """A table whose journal was deleted is assigned to nobody, and would stop in silence."""
        if time.monotonic() - self._whole_at > _ORPHAN_SECONDS:
            self._whole_at = time.monotonic()
            create_topics(self.link.cluster, self._tables.values())
            _refresh(consumer)
            consumer._coordinator.request_rejoin()  # a restarted leader no longer watches topics

    def _fatal(self, error: Exception) -> Exception | None:
        if isinstance(error, errors.FencedInstanceIdError):
            return StreamredError(
                f"another process has taken over as instance {self.instance} of fleet {self.name}. "
                "To run both, give each its own `fleet.instance`."
            )
        if isinstance(error, errors.InvalidSessionTimeoutError):
            return ConfigError("kafka.session_timeout_ms: the broker does not allow this value.")
        if isinstance(error, errors.AuthorizationError | errors.InconsistentGroupProtocolError):
            return StreamredError(
                f"the broker refuses fleet {self.name}: {error}. Check the account's rights, and "
                "that no other program uses that consumer group."
            )
        return None if isinstance(error, errors.KafkaError | clients.UnreachableError) else error


def _refresh(consumer: KafkaConsumer) -> None:
    """Learn the brokers and topics anew. A group's leader assigns only the topics it knows."""
    consumer.bootstrap(timeout_ms=3000, refresh=True)
