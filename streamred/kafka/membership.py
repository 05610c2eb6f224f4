"""A seat in a consumer group that shares out whole topics. No record is read through it."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from streamred.kafka import clients, internals
from streamred.kafka.cluster import Cluster
from streamred.kafka.codes import translated
from streamred.kafka.errors import InstanceFencedError, LoginError, RetriableError
from streamred.model.errors import ConfigError

Callback = Callable[[set[str]], None]

_REFRESH_MS = 3_000
_SETTLED = b"settled"  # from a member that has had its share of the topics
_SHARING_SECONDS = 5  # longer than the rounds of a rebalance take to reach a new member
# Kafka does not retry these requests, but the next poll joins the group again.
_OVERTAKEN = (
    errors.IllegalGenerationError,
    errors.MemberIdRequiredError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)


class Membership:
    """For one thread. The callbacks run on the client's I/O thread, and must not block.

    Whoever is assigned a topic's partition 0 has the topic.
    """

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        instance: str,
        topics: Iterable[str],
        on_assigned: Callback,
        on_revoked: Callback,
    ) -> None:
        self._group, self._instance = group, instance
        assignor = Assignor()
        own = {
            "group_id": group,
            "group_instance_id": instance,  # so a restart need not wait for the old session
            "partition_assignment_strategy": [assignor],
        }
        self._consumer = clients.connect(KafkaConsumer, {**cluster.settings, **own})
        self._listener = _Listener(self._consumer, assignor, on_assigned, on_revoked)
        try:
            self.subscribe(topics)
        except BaseException:
            self.close()
            raise

    @property
    def member_id(self) -> str:
        """Empty until it has joined."""
        return str(self._consumer.group_metadata().member_id or "")

    @property
    def rebalancing(self) -> bool:
        return bool(self._consumer.group_metadata().state == MemberState.REBALANCING)

    def poll(self, seconds: float) -> None:
        internals.keep_join(self._consumer)
        with self._translated():
            self._consumer.poll(timeout_ms=int(1000 * seconds))

    def subscribe(self, topics: Iterable[str]) -> None:
        """It takes effect in the rebalance that the next poll starts. There must be a topic."""
        with self._translated():
            self._consumer.subscribe(sorted(topics), listener=self._listener)
        self.refresh()

    def refresh(self) -> None:
        """Learn the brokers and topics anew."""
        with self._translated():
            self._consumer.bootstrap(timeout_ms=_REFRESH_MS, refresh=True)

    def rejoin(self) -> None:
        """Start a rebalance at the next poll."""
        internals.request_rejoin(self._consumer)

    def close(self) -> None:
        """The seat is kept until the session ends, or `Cluster.remove_members` frees it."""
        self._consumer.close(autocommit=False, timeout_ms=0)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        with translated(f"the broker refuses fleet {self._group}"):
            try:
                yield
            except errors.FencedInstanceIdError:
                raise fenced(self._group, self._instance) from None
            except errors.InvalidSessionTimeoutError:
                problem = "kafka.session_timeout_ms: the broker does not allow this value."
                raise ConfigError(problem) from None
            except (errors.RetriableError, errors.UnknownBrokerIdError, *_OVERTAKEN) as error:
                if isinstance(error.__cause__, LoginError):
                    raise
                raise RetriableError(f"fleet {self._group}: {error}") from None


def fenced(group: str, instance: str) -> InstanceFencedError:
    return InstanceFencedError(
        f"another process has taken over as instance {instance} of fleet {group}. "
        "To run both, give each its own `fleet.instance`."
    )


class Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """The client's, mended for members whose subscriptions differ or change.

    A topic is taken from its owner only for a new member, and never because others come or go.
    """

    member_assignment: list[TopicPartition] | None = None
    _subscribed: frozenset[str] = frozenset()
    _settled_at = inf

    def on_assignment(self, assignment: Any, generation: int) -> None:
        super().on_assignment(assignment, generation)
        wait = 0 if self.member_assignment else _SHARING_SECONDS
        self._settled_at = min(self._settled_at, time.monotonic() + wait)

    def start_afresh(self) -> None:
        self.member_assignment, self._settled_at = None, inf

    def metadata(self, topics: Iterable[str]) -> Any:
        # The client would still claim a topic that it has given up, and nobody would be given it.
        self._subscribed = frozenset(topics)
        owned = self.member_assignment or ()
        self.member_assignment = [part for part in owned if part.topic in self._subscribed]
        subscription = super().metadata(topics)
        subscription.user_data = _SETTLED if time.monotonic() >= self._settled_at else b""
        return subscription

    def assign(self, cluster: Any, members: list[Any]) -> Any:
        if all(member.metadata.user_data == _SETTLED for member in members):
            _reserve_for_owners([member.metadata for member in members])
        # The leader has no metadata yet of topics that only others subscribe to. Without them it
        # would take those topics away from their owners.
        wanted = {topic for member in members for topic in member.metadata.topics}
        missing = {topic for topic in self._subscribed if not cluster.partitions_for_topic(topic)}
        return super().assign(_FirstPartitions(wanted - missing), members)


def _reserve_for_owners(subscriptions: list[Any]) -> None:
    """The client's algorithm then shares out only the topics that nobody has."""
    owners = {owned.topic: each for each in subscriptions for owned in each.owned_partitions}
    for each in subscriptions:
        each.topics = [topic for topic in each.topics if owners.get(topic, each) is each]


class _FirstPartitions:
    """Stands in for the client's metadata."""

    def __init__(self, topics: set[str]) -> None:
        self._names = topics

    def topics(self, *_: object, **__: object) -> set[str]:
        return self._names

    def partitions_for_topic(self, topic: str) -> set[int] | None:
        return {0} if topic in self._names else None


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, consumer: KafkaConsumer, assignor: Assignor, assigned: Callback, revoked: Callback
    ) -> None:
        self._consumer, self._assignor = consumer, assignor
        self._assigned, self._revoked = assigned, revoked

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)
        self._assigned({topic for topic, partition in assigned if partition == 0})

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._revoked({topic for topic, partition in revoked if partition == 0})

    def on_partitions_lost(self, lost: Iterable[TopicPartition]) -> None:
        # The client would join again as their owner, and take them back from its successor.
        self._assignor.start_afresh()
        self.on_partitions_revoked(lost)
