"""Topics, rights, quotas and failovers on real brokers."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from streamred.kafka.cluster import _QUICK_SECONDS, OFFLINE
from streamred.kafka.errors import (
    ExpiredError,
    RefusedError,
    RetriableError,
    TruncatedError,
    UnknownTopicError,
)
from streamred.kafka.membership import Membership
from streamred.kafka.records import Position, fetch
from streamred.kafka.streams import Sender, follow
from streamred.kafka.transactions import Message, Transactions, append
from testkit.cluster import Cluster as ThreeBrokers
from testkit.servers import unique, wait_until
from tests.kafka.logs import end_position, read
from tests.support.quotas import set_quotas


@pytest.mark.own_broker(settings={"auto.create.topics.enable": "true"})
def test_nothing_creates_a_topic_by_asking_for_it(own_broker, connect):
    cluster, name = connect(own_broker), unique("deleted")
    settings = {"bootstrap_servers": own_broker.address, "max_block_ms": 300}
    with Sender(settings, name) as sender, own_broker.admin() as admin:
        admin.delete_topics([name])
        wait_until(lambda: cluster.find(name) is None, "the deletion")
        with pytest.raises(RetriableError):
            sender.deliver([(b"v", None)])
        with closing(Membership(cluster, name, "one", [name], set, set)) as member:
            wait_until(lambda: member.poll(0.1) or member.member_id, "the member to join")
        for attempt in [
            lambda: cluster.ends(name),
            lambda: cluster.topic_settings(name),
            lambda: cluster.delete_records(name, 0, 0),
            lambda: append(cluster, Message(name, 0, None, b"")),
            lambda: list(follow(cluster, name, until_end=True)),
        ]:
            with pytest.raises(UnknownTopicError):
                attempt()
        own_broker.send("created-by-asking", [b""])
        assert {name, "created-by-asking"} & set(admin.list_topics()) == {"created-by-asking"}


def test_deleted_records_are_expired_and_can_be_followed(broker, connect):
    name, cluster = broker.topic(), connect(broker)
    broker.send(name, [b"a", b"b", b"c"])
    position = end_position(cluster, name)
    cluster.delete_records(name, 0, 2)
    with pytest.raises(ExpiredError) as caught:
        read(cluster, name)
    assert caught.value.resume_at == 2
    assert list(follow(cluster, name, until_end=True)) == [(2, None, b"c")]
    cluster.delete_records(name, 0, 3)
    assert fetch(cluster, cluster.topic(name), {0: position})[0].next_offset == 3


def test_a_fetch_at_the_end_does_not_wait(broker, connect):
    name, cluster = broker.topic(), connect(broker, request_timeout_ms=120_000)
    started = time.monotonic()
    assert len(fetch(cluster, cluster.topic(name), {0: Position(0)})[0].records) == 0
    assert time.monotonic() - started < 30


def test_a_topic_that_cannot_be_created_is_refused_with_the_reason(broker, connect):
    cluster = connect(broker)
    with pytest.raises(RefusedError, match=r"cannot be created.*retention\.ms"):
        cluster.create_topics({unique("topic"): {"retention.ms": "soon"}})
    with pytest.raises(RefusedError, match="topic name"):
        cluster.create_topics({"no spaces": {}})


@pytest.mark.slow
@pytest.mark.own_broker(version="3.1.2", settings={"inter.broker.protocol.version": "2.7"})
def test_a_broker_without_topic_ids_is_refused(own_broker, connect):
    with pytest.raises(RefusedError, match="gives it no id"):
        connect(own_broker).find(own_broker.topic())


@pytest.mark.slow
@pytest.mark.own_broker(
    version="3.9.1",
    settings={
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    },
)
def test_a_missing_right_is_refused(own_broker, connect):
    name, cluster = own_broker.topic(), connect(own_broker)
    topic, message = cluster.topic(name), Message(name, 0, None, b"")

    def allow_only_describe(kind, to="User:*"):
        pattern = ResourcePattern(kind, name)
        with own_broker.admin() as admin:
            admin.create_acls(
                [ACL(to, "*", ACLOperation.DESCRIBE, ACLPermissionType.ALLOW, pattern)]
            )

    allow_only_describe(ResourceType.TOPIC)
    allow_only_describe(ResourceType.GROUP, "User:other")
    allow_only_describe(ResourceType.TRANSACTIONAL_ID)
    own_broker.await_changes()
    for attempt in [
        lambda: fetch(cluster, topic, {0: Position(0)}),
        lambda: append(cluster, message),
        lambda: Transactions(cluster, "free").commit([message]),
        lambda: Transactions(cluster, name),
        lambda: cluster.topic_settings(name),
        lambda: cluster.delete_records(name, 0, 0),
        lambda: cluster.members(name),
    ]:
        with pytest.raises(RefusedError, match="Give this user"):
            attempt()
    member = Membership(cluster, name, "one", [name], set, set)
    with closing(member), pytest.raises(RefusedError, match="Give this user"):
        wait_until(lambda: member.poll(0.2), "the refusal", seconds=20)


def watched(cluster, name, work):
    """The result of the work, during which the broker throttles and never seems to be down."""
    throttled = False
    with ThreadPoolExecutor() as pool:
        running = pool.submit(work)
        while not running.done():
            assert 0 in cluster.known_ends(cluster.look_up([name]).values())[name]
            throttled |= cluster.throttled
            time.sleep(0.05)
    assert throttled
    return running.result()


@pytest.mark.slow
@pytest.mark.own_broker(settings={"quota.window.num": 3})
def test_quotas_only_slow_things_down(own_broker, connect):
    """Each throttle here lasts longer than the request timeout."""
    dice, name = random.Random(1), own_broker.topic()
    values = [dice.randbytes(1000) for _ in range(700)]
    own_broker.warm_up()  # which can take longer than that timeout
    cluster = connect(own_broker, client_id="slowed", request_timeout_ms=2000)
    writer = Transactions(cluster, "id")
    set_quotas(own_broker, "slowed", producer_byte_rate=80_000, consumer_byte_rate=100_000)
    messages = [Message(name, 0, None, value) for value in values]
    assert watched(cluster, name, lambda: writer.commit(messages)) == 699
    assert [record.value for record in own_broker.read(name)] == values
    small = own_broker.topic()
    own_broker.send(small, values)
    assert [row[3] for row in watched(cluster, name, lambda: read(cluster, small))] == values


@pytest.mark.slow
@pytest.mark.own_broker(settings={"quota.window.size.seconds": _QUICK_SECONDS + 1})
def test_a_throttled_control_connection_is_not_silent(own_broker, connect):
    """A throttle lasts for one window, which is longer than a silent broker is waited for."""
    name, cluster = own_broker.topic(), connect(own_broker, client_id="slowed")
    set_quotas(own_broker, "slowed", request_percentage=0.01)
    throttles = 0
    while throttles < 3:
        assert cluster.known_ends([cluster.topic(name, fresh=True)]) == {name: {0: 0}}
        throttles += cluster.throttled


def patiently(work):
    def attempt():
        with suppress(RetriableError):
            return [work()]

    return wait_until(attempt, "the cluster to answer", seconds=120)[0]


@pytest.mark.slow
@pytest.mark.broker
def test_an_unclean_election_is_noticed_and_an_offline_partition_shows(connect):
    with ThreeBrokers() as brokers:
        name, cluster = brokers.topic(), connect(brokers)
        brokers.send(name, [b"kept"] * 100)
        kept = end_position(cluster, name)
        with brokers.unclean_election(name):
            brokers.send(name, [b"lost"] * 100)
            position = patiently(lambda: end_position(cluster, name))
        assert position.offset == 200

        def fetch_from(at):
            with suppress(RetriableError):
                cluster.reconnect()
            return fetch(cluster, cluster.topic(name), {0: at})[0]

        for added in 0, 100, 50:  # so it ends before the position, at it, and beyond it
            brokers.send(name, [b"new"] * added)
            with pytest.raises(TruncatedError) as caught:
                patiently(lambda: fetch_from(position))
            assert caught.value.resume_at == 100
        fetched = patiently(lambda: fetch_from(kept))
        assert list(fetched.records.values) == [b"new"] * 150
        assert fetched.epochs[0][1] > position.epoch

        with brokers.admin() as admin:
            admin.create_topics({"lone": {"assignments": {0: [1], 1: [2]}}}, wait_for_metadata=True)
        brokers.freeze(1)
        wait_until(lambda: patiently(lambda: cluster.find("lone")).leaders[0] == OFFLINE, "it")
        assert cluster.known_ends([cluster.topic("lone")]) == {"lone": {1: 0}}
        assert cluster.bounds("lone", 1) == (0, 0)
        with pytest.raises(RetriableError, match="partition 0"):
            cluster.ends("lone")
