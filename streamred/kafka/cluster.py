"""Requests to the brokers, from any thread, over connections that all tables share.

kafka-python's consumer and transactional producer each bring a thread and connections of their
own, and their commits cannot time out. So tables use its network and protocol layers through this
class instead. Every call ends in time, not counting throttles, with a result or a `KafkaError`.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ACLOperation, ConfigResource, MemberToRemove
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.consumer import ListOffsetsRequest
from kafka.protocol.metadata import CoordinatorType, FindCoordinatorRequest, MetadataRequest

from streamred.kafka import clients, internals
from streamred.kafka.codes import check, error_for, translated
from streamred.kafka.errors import KafkaError, RefusedError, RetriableError, UnknownTopicError
from streamred.kafka.internals import Node

OFFLINE = -1  # as a partition's leader
PAUSE_SECONDS = 0.005  # before asking a busy broker again
_QUICK_SECONDS = 3  # for questions that a live broker answers from memory


@dataclass(frozen=True)
class Topic:
    name: str
    id: str  # a topic that is deleted and created again gets another
    leaders: Mapping[int, int]  # partition -> broker
    epochs: Mapping[int, int] = field(default_factory=dict)  # partition -> leader epoch


@dataclass(frozen=True)
class Member:
    """Of a consumer group."""

    id: str
    instance: str | None
    subscribed: frozenset[str]
    assigned: frozenset[str]  # topics; none while the group rebalances


class Cluster:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.timeout_seconds: float = settings["request_timeout_ms"] / 1000
        self._admin: KafkaAdminClient = clients.connect(KafkaAdminClient, settings)
        self._connections = internals.connections_of(self._admin)
        self._topics: dict[str, Topic] = {}
        self._coordinators: dict[tuple[CoordinatorType, str], Node] = {}

    @classmethod
    def connect(cls, section: Mapping[str, Any]) -> Self:
        return cls(clients.client_settings(section))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._admin.close()

    def reconnect(self) -> None:
        """Start from the bootstrap servers, since the brokers may have come back elsewhere."""
        with translated("kafka"):
            self._connections.bootstrap(_QUICK_SECONDS * 1000)

    @property
    def throttled(self) -> bool:
        """Whether a broker has told this client to wait, because of a quota."""
        return self._connections.throttled

    def look_up(self, names: Iterable[str]) -> dict[str, Topic | KafkaError]:
        """Each topic as it is now, or what the broker has against it."""
        wanted = [MetadataRequest.MetadataRequestTopic(name=name) for name in set(names)]
        request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
        answers = self.ask(None, request, _QUICK_SECONDS).topics
        found = {answer.name: _topic(answer) for answer in answers}
        for name, topic in found.items():
            if isinstance(topic, Topic):
                self._topics[name] = topic
            else:
                self._topics.pop(name, None)
        return found

    def topic(self, name: str, *, fresh: bool = False) -> Topic:
        topic = (None if fresh else self._topics.get(name)) or self.look_up([name])[name]
        if not isinstance(topic, Topic):
            raise topic
        return topic

    def find(self, name: str) -> Topic | None:
        """None if the topic does not exist."""
        with suppress(UnknownTopicError):
            return self.topic(name, fresh=True)
        return None

    def starts(self, name: str) -> dict[int, int]:
        return self._all_offsets(name, OffsetSpec.EARLIEST)

    def ends(self, name: str) -> dict[int, int]:
        """Where committed records end."""
        return self._all_offsets(name, OffsetSpec.LATEST)

    def known_ends(self, topics: Iterable[Topic]) -> dict[str, dict[int, int]]:
        """As `ends`, but partitions that are offline or do not answer are left out."""
        return self._offsets(list(topics), OffsetSpec.LATEST)[0]

    def bounds(self, name: str, partition: int) -> tuple[int, int]:
        """One partition's start and end, whatever the state of the others."""
        edges = OffsetSpec.EARLIEST, OffsetSpec.LATEST
        start, end = (self._all_offsets(name, edge, [partition])[partition] for edge in edges)
        return start, end

    def create_topics(
        self,
        wanted: Mapping[str, Mapping[str, str]],
        partitions: int = -1,
        *,
        validate_only: bool = False,
    ) -> None:
        """Create those that are missing, with these settings. -1 is the broker's default."""
        found = self.look_up(wanted)
        for fault in found.values():
            if isinstance(fault, RefusedError):
                raise fault
        missing = [name for name in wanted if not isinstance(found[name], Topic)]
        if not missing:
            return
        new = {name: {"num_partitions": partitions, "configs": wanted[name]} for name in missing}
        internals.forget_controller(self._admin)
        with self._asking(f"topic {missing[0]}"):
            answer = self._admin.create_topics(new, validate_only=validate_only, raise_errors=False)
            for result in answer["topics"]:
                if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    subject = f"topic {result['name']} cannot be created"
                    raise error_for(result["error_code"], subject, result["error_message"])
            if not validate_only:
                self._admin.wait_for_topics(missing)

    def topic_rights(self, name: str) -> set[str] | None:
        """What this user may do, in the words of Kafka's ACLs. None if the broker does not say."""
        request = MetadataRequest(
            topics=[MetadataRequest.MetadataRequestTopic(name=name)],
            allow_auto_topic_creation=False,
            include_topic_authorized_operations=True,
        )
        [answer] = self.ask(None, request, _QUICK_SECONDS).topics
        check(answer.error_code, f"topic {name}")
        return _rights(answer.authorized_operations)

    def group_rights(self, group: str) -> set[str] | None:
        """As `topic_rights`. Later versions of the request refuse a group that is yet to come."""
        request = DescribeGroupsRequest(
            groups=[group], include_authorized_operations=True, max_version=5
        )
        [answer] = self.ask(self.coordinator(CoordinatorType.GROUP, group), request).groups
        check(answer.error_code, f"group {group}")
        return _rights(answer.authorized_operations)

    def has_coordinators(self) -> bool:
        """If not, the first question about any group makes the cluster create a topic."""
        [found] = self.look_up(["__consumer_offsets"]).values()
        return not isinstance(found, UnknownTopicError)

    def topic_settings(self, name: str) -> dict[str, str]:
        resources = [ConfigResource("topic", name)]
        with self._asking(f"the settings of topic {name} (DescribeConfigs)"):
            described = self._admin.describe_configs(resources, config_filter="all")
        return {key: setting["value"] for key, setting in described["topic"][name].items()}

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        leader = self.leader(topic, partition)
        with self._asking(f"topic {topic} (DeleteRecords)"):
            cut = {TopicPartition(topic, partition): before}
            self._admin.delete_records(cut, partition_leader_id=leader)

    def committed_offsets(self, group: str, topic: str) -> dict[int, int]:
        with self._asking(f"group {group}"):
            found = self._admin.list_group_offsets(group)[group]
        return {place.partition: at.offset for place, at in found.items() if place.topic == topic}

    def members(self, group: str) -> list[Member]:
        broker = self.coordinator(CoordinatorType.GROUP, group)
        with self._asking(f"group {group}"), suppress(errors.GroupIdNotFoundError):
            described = self._admin.describe_groups([group], broker)[group]
            return [_member(member) for member in described["members"]]
        return []

    def remove_members(self, group: str, members: Iterable[Member]) -> None:
        """One that has left or been replaced meanwhile is passed over."""
        if leaving := [MemberToRemove(member.id, member.instance) for member in members]:
            broker = self.coordinator(CoordinatorType.GROUP, group)
            with self._asking(f"group {group}"), suppress(errors.UnknownMemberIdError):
                self._admin.remove_group_members(group, leaving, broker)

    # The rest is for this package alone.

    def ask(self, broker: Node | None, request: Any, seconds: float | None = None) -> Any:
        """The response, from any broker if none is named. Its error codes are the caller's."""
        with self._asking(type(request).__name__):
            return self._connections.ask(broker, request, seconds)

    def forget_leaders(self) -> None:
        self._topics, self._coordinators = {}, {}
        self._connections.cluster.request_update()

    def leader(self, topic: str, partition: int) -> int:
        if (broker := self.topic(topic).leaders.get(partition, OFFLINE)) == OFFLINE:
            self.forget_leaders()
            raise RetriableError(f"topic {topic}, partition {partition}: it has no leader.")
        return broker

    def coordinator(self, kind: CoordinatorType, key: str) -> Node:
        """The control connection to the broker in charge of a group or a transactional id."""
        if (node := self._coordinators.get((kind, key))) is None:
            request = FindCoordinatorRequest(key=key, key_type=kind.value, max_version=3)
            response = self.ask(None, request)
            check(response.error_code, f"{kind.name.lower()} {key}")
            node = self._connections.cluster.add_coordinator(response, kind, key)
            self._coordinators[kind, key] = node
        return node

    @contextmanager
    def _asking(self, subject: str) -> Iterator[None]:
        try:
            with translated(subject):
                yield
        except RetriableError:
            self.forget_leaders()
            raise

    def _all_offsets(
        self, name: str, edge: OffsetSpec, partitions: list[int] | None = None
    ) -> dict[int, int]:
        deadline = time.monotonic() + _QUICK_SECONDS
        while True:  # a new partition takes a moment to come online
            topic = self.topic(name, fresh=True)
            offsets, refusal = self._offsets([topic], edge)
            if not (silent := sorted(set(partitions or topic.leaders) - offsets[name].keys())):
                return dict(sorted(offsets[name].items()))
            if refusal or time.monotonic() > deadline:
                fact = f"topic {name}, partition {silent[0]}: it has no leader that answers."
                raise refusal or RetriableError(fact)
            time.sleep(10 * PAUSE_SECONDS)

    def _offsets(
        self, topics: list[Topic], edge: OffsetSpec
    ) -> tuple[dict[str, dict[int, int]], RefusedError | None]:
        """The offsets that brokers gave, and the reason if one refused to."""
        questions: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for topic in topics:
            for number, broker in topic.leaders.items():
                question = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition(
                    partition_index=number,
                    current_leader_epoch=topic.epochs.get(number, -1),
                    timestamp=edge,
                )
                questions[broker][topic.name].append(question)
        offsets: dict[str, dict[int, int]] = {topic.name: {} for topic in topics}
        refusal = None
        for broker in questions.keys() - {OFFLINE}:
            request = ListOffsetsRequest(
                replica_id=-1,
                isolation_level=IsolationLevel.READ_COMMITTED,
                topics=list(questions[broker].items()),
            )
            try:
                response = self.ask(self._connections.control(broker), request, _QUICK_SECONDS)
            except RetriableError:
                continue
            for name, part in ((t.name, part) for t in response.topics for part in t.partitions):
                if not part.error_code:
                    offsets[name][part.partition_index] = part.offset
                elif isinstance(fault := error_for(part.error_code, f"topic {name}"), RefusedError):
                    refusal = fault
        return offsets, refusal


def _topic(answer: Any) -> Topic | KafkaError:
    if answer.error_code:
        return error_for(answer.error_code, f"topic {answer.name}")
    if not answer.topic_id:
        return RefusedError(
            f"topic {answer.name}: the broker gives it no id, so a topic that was deleted and "
            "created again could not be told from it. Use Kafka 3.1 or later, with an "
            "inter.broker.protocol.version of at least 2.8."
        )
    parts = sorted(answer.partitions, key=lambda part: part.partition_index)
    leaders = {part.partition_index: part.leader_id for part in parts}
    epochs = {part.partition_index: part.leader_epoch for part in parts}
    return Topic(answer.name, str(answer.topic_id), leaders, epochs)


def _rights(codes: set[int] | None) -> set[str] | None:
    names = (right.name for right in ACLOperation if right in (codes or ()))
    return {name.title().replace("_", "") for name in names} or None


def _member(described: Mapping[str, Any]) -> Member:
    def listed(part: str, name: str) -> Any:
        """The client leaves as bytes what another kind of program has put in the group."""
        return described[part][name] if isinstance(described[part], dict) else ()

    subscribed = listed("member_metadata", "topics")
    assigned = listed("member_assignment", "assigned_partitions")
    topics = frozenset(subscribed), frozenset(part["topic"] for part in assigned)
    return Member(described["member_id"], described["group_instance_id"], *topics)
