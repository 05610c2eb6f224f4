"""Which tables are this instance's, as a Kafka consumer group decides it.

Every instance subscribes to the journals, and whoever is assigned a table's journal owns the table.
No record is read through the group. It only steers: the transactional id is the fence.
"""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from streamred.config.model import Config
from streamred.kafka.cluster import Member
from streamred.kafka.errors import KafkaError, RetriableError
from streamred.kafka.membership import Membership, fenced
from streamred.model.errors import StreamredError
from streamred.service.durability.entries import Claim
from streamred.service.durability.journal import Journal, create_topics
from streamred.service.names import TableNames, fleet_name, instance_name, is_derived, journalled
from streamred.service.snapshots.store import SnapshotStore
from streamred.service.watcher import Watcher

_POLL_SECONDS, _SETTLED_POLL_SECONDS = 0.2, 1.0
_RETRY_SECONDS = 0.5
_PARTING_SECONDS = 3  # for this thread's last poll to end
_SUBSCRIBING_SECONDS = 10  # in which a fleet that has just reloaded tells the broker its tables
_ORPHAN_SECONDS = 3  # longer than a rebalance leaves a table without an owner

log = logging.getLogger(__name__)


class Fleet:
    """Membership has a thread of its own, so that no slow table can cost a lease."""

    def __init__(self, config: Config, watcher: Watcher, on_news: Callable[[], None]) -> None:
        self.name, self.instance, self.watcher = fleet_name(config), instance_name(config), watcher
        self.store = SnapshotStore(config.snapshots.path, config.snapshots.options)
        self.leases: Mapping[str, int] = {}  # a table that leaves and returns gets a new number
        self.settled_on: Mapping[str, int] | None = None  # the leases, once all tables have owners
        self.joined = False
        self.is_lone = config.fleet.name is None  # until another instance is seen
        self.error: Exception | None = None
        self._on_news = on_news
        self._is_named = config.fleet.name is not None
        self._tables = _by_journal(config)
        self._subscribed = set(self._tables)
        self._stand_in = next(iter(self._tables.values())).output  # no subscription may be empty
        self._held: set[str] = set()  # the topics that are assigned, whether still wanted or not
        self._leasing = threading.Lock()
        self._left_to: dict[str, str] = {}  # table -> the instance that has its snapshot
        self._peers: Mapping[str | None, Member] = {}  # by instance
        self._numbers = itertools.count()
        self._membership: Membership | None = None
        self._member_ids: set[str | None] = set()  # all that this process has had
        self._whole_at = 0.0  # when every table was last seen to have an owner
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="fleet", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Hand the tables to the others at once. A lone member keeps its place for its restart."""
        self._closing.set()
        self.store.close()
        if self._membership and self.watcher.is_reachable:
            with suppress(KafkaError):
                members = self._members()
                if len(members) > 1:
                    self._thread.join(_PARTING_SECONDS)  # or it would join again
                    self._remove(m for m in members if m.id in self._member_ids)

    def follow(self, config: Config) -> None:
        """Share out these tables from now on. Those that stay keep their leases."""
        with self._leasing:
            self.is_lone = False  # a reload must not end the process, as a refused start does
            before, self._tables = self._tables, _by_journal(config)
            if before.keys() != self._tables.keys():
                held, self.settled_on = self._named(self._held), None
                self._lease({t: self.leases.get(t, next(self._numbers)) for t in held})

    def confirms(self, table: str) -> bool:
        """Whether the coordinator says, right now, that the table is this process's."""
        member_id, members = self._membership and self._membership.member_id, self._members()
        if confirmed := any(
            m.id == member_id and table in self._named(m.assigned) for m in members
        ):
            self._note_peers(members)
        return confirmed

    def owners(self) -> dict[str, str]:
        peers = self._peers.items()
        theirs = {table: str(name) for name, peer in peers for table in self._named(peer.assigned)}
        return theirs | dict.fromkeys(self.leases, self.instance)

    def has_peer(self, instance: str) -> bool:
        return instance in self._peers

    def leave_to(self, instance: str, table: str) -> None:
        """Take no lease on the table whenever that instance is there to take it."""
        self._left_to[table] = instance

    def _assigned(self, journals: Iterable[str]) -> None:
        """Runs on the client's I/O thread, as does the next, and must not block."""
        with self._leasing:
            self._held |= set(journals)
            self._lease({**self.leases, **{t: next(self._numbers) for t in self._named(journals)}})

    def _revoked(self, journals: Iterable[str]) -> None:
        with self._leasing:
            self._held -= set(journals)
            tables = self._named(journals)
            self.is_lone = self.is_lone and not tables  # another instance may now change them
            self._lease({table: n for table, n in self.leases.items() if table not in tables})

    def _lease(self, leases: Mapping[str, int]) -> None:
        self.leases = leases
        details = {"fleet": self.name, "instance": self.instance, "tables": sorted(leases)}
        log.info("tables assigned", extra=details)
        self._on_news()

    def _named(self, journals: Iterable[str]) -> set[str]:
        return {names.table for names in map(self._tables.get, journals) if names}

    def _members(self) -> list[Member]:
        return self.watcher.cluster.members(self.name)

    def _remove(self, members: Iterable[Member]) -> None:
        if leaving := list(members):
            self.watcher.cluster.remove_members(self.name, leaving)

    def _run(self) -> None:
        self.watcher.connected.wait()
        reported = None
        while not self._closing.is_set():
            try:
                membership = self._membership or self._join()
                self._check_group(membership)
                settled = self.settled_on is self.leases
                membership.poll(_SETTLED_POLL_SECONDS if settled else _POLL_SECONDS)
                self._member_ids.add(membership.member_id)
            except RetriableError as error:
                if self.watcher.is_reachable and str(error) != reported:
                    reported = str(error)
                    log.warning("will try again", extra={"stage": "fleet", "reason": reported})
                self._closing.wait(_RETRY_SECONDS)
                if self._membership and not self.watcher.is_reachable:
                    with suppress(KafkaError):  # the brokers may come back elsewhere
                        self._membership.refresh()
            except Exception as error:
                self.error = error
                return

    def _join(self) -> Membership:
        cluster, tables = self.watcher.cluster, self._tables
        create_topics(cluster, tables.values())
        self._subscribed = set(tables) or {self._stand_in}
        if tables and not self._is_named:
            self.name = self._running_fleet(tables[min(tables)]) or self.name
        self._remove(filter(self._is_stale, self._members()))
        self._membership = Membership(
            cluster, self.name, self.instance, self._subscribed, self._assigned, self._revoked
        )
        self._whole_at = time.monotonic()
        return self._membership

    def _running_fleet(self, names: TableNames) -> str | None:
        """An unnamed one that has these very tables. It keeps its first name through reloads."""
        claim, deadline = self._holder(names), time.monotonic() + _SUBSCRIBING_SECONDS
        while claim and claim.fleet != self.name and is_derived(claim.fleet):
            members = self.watcher.cluster.members(claim.fleet)
            if any(member.subscribed == self._subscribed for member in members):
                return claim.fleet
            is_live = claim.state == "owns" and any(m.instance != self.instance for m in members)
            if not is_live or time.monotonic() > deadline or self._closing.wait(_RETRY_SECONDS):
                break
        return None

    def _holder(self, names: TableNames) -> Claim | None:
        with suppress(StreamredError):  # a damaged journal is its table's to report
            return Journal(self.watcher.cluster, names).holder()
        return None

    def _is_stale(self, member: Member) -> bool:
        """Whether a member that is already in the group would only be in the way."""
        if member.instance == self.instance:
            # Taking its place causes no rebalance, so a table added since would go unassigned.
            return member.subscribed != self._subscribed
        tables = [*filter(None, map(self._tables.get, sorted(member.assigned)))]
        return bool(tables) and all(self._has_left(member, names) for names in tables)

    def _has_left(self, member: Member, names: TableNames) -> bool:
        claim = self._holder(names)
        if claim is None:
            return False
        return claim.state == "reset" or (claim.state, claim.instance) == ("left", member.instance)

    def _check_group(self, membership: Membership) -> None:
        """The client keeps quiet when another process takes this instance's name, so look."""
        if membership.rebalancing or not any(self._member_ids):
            return
        leases, members = self.leases, self._members()
        ours = [member for member in members if member.instance == self.instance]
        if ours and not membership.rebalancing:
            if ours[0].id not in self._member_ids:
                raise fenced(self.name, self.instance)
            self._note_peers(members)
            self._resubscribe(membership)
        self.joined = self.joined or bool(ours)
        if self._tables.keys() - {journal for member in members for journal in member.assigned}:
            self._seek_orphans(membership)
            return
        self._whole_at = time.monotonic()
        if ours and self._named(ours[0].assigned) == leases.keys():
            self.settled_on = leases

    def _note_peers(self, members: list[Member]) -> None:
        self._peers = {m.instance: m for m in members if m.instance != self.instance}
        self.is_lone = self.is_lone and not self._peers

    def _resubscribe(self, membership: Membership) -> None:
        """For a table left to another, the output stands in, since no subscription may be empty."""
        topics, tables = set(), self._tables
        for journal, names in tables.items():
            peer = self._peers.get(self._left_to.get(names.table, ""))
            if peer is None and journal not in self._subscribed:
                self._left_to.pop(names.table, None)  # that instance has gone, so try afresh
            topics.add(names.output if peer and journal in peer.subscribed else journal)
        if (topics := topics or {self._stand_in}) != self._subscribed:
            membership.subscribe(topics)
            self._subscribed, self._whole_at = topics, time.monotonic()

    def _seek_orphans(self, membership: Membership) -> None:
        """A table whose journal was deleted is assigned to nobody, and would stop in silence."""
        if time.monotonic() - self._whole_at > _ORPHAN_SECONDS:
            self._whole_at = time.monotonic()
            create_topics(self.watcher.cluster, self._tables.values())
            membership.refresh()
            membership.rejoin()  # a restarted leader no longer watches topics


def _by_journal(config: Config) -> dict[str, TableNames]:
    return {names.journal: names for names in journalled(config).values()}
