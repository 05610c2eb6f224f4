"""Requests to the brokers, from any thread, over connections that all tables share.

kafka-python's consumer and transactional producer each bring a thread and connections of their
own, and their commits cannot time out. So tables use its network, protocol and record layers
through this class instead. Every call ends in time, with a result or a `KafkaError`.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import ListOffsetsRequest
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from streamred.kafka import clients
from streamred.model.errors import StreamredError

Node = int | str  # the client's name for a connection to a broker

PAUSE_SECONDS = 0.005  # before asking a busy broker again
_QUICK_SECONDS = 3  # for questions that a live broker answers from memory


@dataclass(frozen=True)
class Topic:
    name: str
    id: str  # a topic that is deleted and created again gets another
    leaders: Mapping[int, int]  # partition -> broker


@dataclass(frozen=True)
class Member:
    """Of a consumer group."""

    id: str
    instance: str | None
    subscribed: frozenset[str]
    assigned: frozenset[str]  # topics; none while the group rebalances


def check(code: int, subject: str) -> None:
    if code:
        raise errors.for_code(code)(subject)


class Cluster(KafkaAdminClient):  # type: ignore[misc]
    settings: Mapping[str, Any]

    def __init__(self, **configs: Any) -> None:
        # Each waiting thread has one request in flight, and the client refuses any beyond this.
        super().__init__(**configs | {"max_in_flight_requests_per_connection": 10_000})
        self.timeout_seconds: float = self.config["request_timeout_ms"] / 1000
        self._topics: dict[str, Topic] = {}
        self._coordinators: dict[tuple[CoordinatorType, str], Node] = {}

    @classmethod
    def connect(cls, section: Mapping[str, Any]) -> Self:
        settings = clients.client_settings(section)
        cluster: Self = clients.connect(cls, settings)
        cluster.settings = settings
        return cluster

    def reconnect(self) -> None:
        """Start from the bootstrap servers, since the brokers may have come back elsewhere."""
        self._manager.bootstrap(_QUICK_SECONDS * 1000)

    def ask(self, broker: Node | None, request: Any, seconds: float | None = None) -> Any:
        """The response, from any broker if none is named. Its error codes are the caller's."""
        manager, patience = self._manager, time.monotonic() + _QUICK_SECONDS

        async def exchange() -> Any:
            response = manager.send(request, node_id=broker)
            return await manager.wait_for(response, 1000 * (seconds or self.timeout_seconds))

        while True:
            try:
                return manager.run(exchange)
            except errors.KafkaError as error:
                # Only a request that was never sent, as under a quota, is safe to repeat blindly.
                if not isinstance(error, errors.NodeNotReadyError) or time.monotonic() > patience:
                    self.forget_leaders()
                    raise
            time.sleep(10 * PAUSE_SECONDS)

    def forget_leaders(self) -> None:
        self._topics, self._coordinators = {}, {}
        self._manager.cluster.request_update()

    def look_up(self, names: Iterable[str]) -> dict[str, Topic | errors.KafkaError]:
        """Each topic as it is now, or what the broker has against it."""
        wanted = [MetadataRequest.MetadataRequestTopic(name=name) for name in set(names)]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        found: dict[str, Topic | errors.KafkaError] = {}
        for topic in self.ask(None, request, _QUICK_SECONDS).topics:
            if topic.error_code:
                found[topic.name] = errors.for_code(topic.error_code)(f"topic {topic.name}")
                self._topics.pop(topic.name, None)
            else:
                leaders = {part.partition_index: part.leader_id for part in topic.partitions}
                known = Topic(topic.name, str(topic.topic_id), dict(sorted(leaders.items())))
                found[topic.name] = self._topics[topic.name] = known
        return found

    def topic(self, name: str, *, fresh: bool = False) -> Topic:
        topic = (None if fresh else self._topics.get(name)) or self.look_up([name])[name]
        if not isinstance(topic, Topic):
            raise topic
        return topic

    def find(self, name: str) -> Topic | None:
        """None if the topic does not exist."""
        with suppress(errors.UnknownTopicOrPartitionError):
            return self.topic(name, fresh=True)
        return None

    def leader(self, topic: str, partition: int) -> int:
        if (broker := self.topic(topic).leaders.get(partition, -1)) < 0:
            self.forget_leaders()
            raise errors.LeaderNotAvailableError(f"topic {topic}, partition {partition}")
        return broker

    def coordinator(self, kind: CoordinatorType, key: str) -> Node:
        """The broker in charge of a consumer group or a transactional id.

        The client gives that role a second connection, so commits do not queue behind fetches.
        """
        if (node := self._coordinators.get((kind, key))) is None:
            request = FindCoordinatorRequest(key=key, key_type=kind.value, max_version=3)
            response = self.ask(None, request)
            check(response.error_code, f"{kind.name.lower()} {key}")
            node = self._manager.cluster.add_coordinator(response, kind, key)
            self._coordinators[kind, key] = node
        return node

    def known_offsets(self, topics: Iterable[Topic], edge: OffsetSpec) -> dict[str, dict[int, int]]:
        """Where partitions start, or where committed records end. Silent ones are left out."""
        partition = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
        questions: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for topic in topics:
            for number, broker in topic.leaders.items():
                question = partition(partition_index=number, timestamp=edge)
                questions[broker][topic.name].append(question)
        offsets: dict[str, dict[int, int]] = defaultdict(dict)
        for broker in questions.keys() - {-1}:
            request = ListOffsetsRequest(
                replica_id=-1,
                isolation_level=IsolationLevel.READ_COMMITTED,
                topics=list(questions[broker].items()),
            )
            with suppress(errors.KafkaError):
                for topic in self.ask(broker, request, _QUICK_SECONDS).topics:
                    answers = (part for part in topic.partitions if not part.error_code)
                    offsets[topic.name] |= {part.partition_index: part.offset for part in answers}
        return offsets

    def starts(self, name: str) -> dict[int, int]:
        return self._all_offsets(name, OffsetSpec.EARLIEST)

    def ends(self, name: str) -> dict[int, int]:
        return self._all_offsets(name, OffsetSpec.LATEST)

    def _all_offsets(self, name: str, edge: OffsetSpec) -> dict[int, int]:
        deadline = time.monotonic() + _QUICK_SECONDS
        while time.monotonic() < deadline:  # a new partition takes a moment to come online
            topic = self.topic(name, fresh=True)
            offsets = self.known_offsets([topic], edge)[name]
            if len(offsets) == len(topic.leaders):
                return dict(sorted(offsets.items()))
            time.sleep(10 * PAUSE_SECONDS)
        raise errors.LeaderNotAvailableError(f"topic {name}")

    def create_topics(self, wanted: Mapping[str, Mapping[str, str]], partitions: int = -1) -> None:
        """Create those that are missing, with these settings. -1 is the broker's default."""
        found = self.look_up(wanted)
        missing = [name for name in wanted if not isinstance(found[name], Topic)]
        if not missing:
            return
        self._controller_id = None  # the base class would keep a dead one
        new = {name: {"num_partitions": partitions, "configs": wanted[name]} for name in missing}
        for result in super().create_topics(new, raise_errors=False)["topics"]:
            fault = errors.for_code(result["error_code"])
            if issubclass(fault, errors.RetriableError):
                raise fault(f"topic {result['name']}")
            if fault not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise StreamredError(
                    f"topic {result['name']} cannot be created: {fault.__name__}: "
                    f"{result['error_message']} Allow it, or create the topic yourself."
                )
        self.wait_for_topics(missing)

    def topic_settings(self, name: str) -> dict[str, str]:
        described = self.describe_configs([ConfigResource("topic", name)], config_filter="all")
        if not (settings := described["topic"][name]):  # the client drops the error code
            raise errors.KafkaError(f"cannot read the settings of topic {name} (DescribeConfigs)")
        return {key: setting["value"] for key, setting in settings.items()}

    def members(self, group: str) -> list[Member]:
        broker = self.coordinator(CoordinatorType.GROUP, group)
        try:
            described = self.describe_groups([group], broker)[group]
            if described["error"] and "GroupIdNotFound" not in described["error"]:
                raise errors.KafkaError(f"group {group}: {described['error']}")
        except errors.KafkaError:
            self.forget_leaders()
            raise
        members = []
        for member in described["members"]:
            subscribed = (member["member_metadata"] or {}).get("topics", ())
            assigned = (member["member_assignment"] or {}).get("assigned_partitions", ())
            topics = frozenset(subscribed), frozenset(part["topic"] for part in assigned)
            members.append(Member(member["member_id"], member["group_instance_id"], *topics))
        return members
