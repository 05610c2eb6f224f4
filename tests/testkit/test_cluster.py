"""The faults that the rigs offer really happen, on each version."""

import pytest

from testkit.broker import KAFKA_VERSION, OLDER_VERSIONS, Broker
from testkit.cluster import Cluster

pytestmark = [
    pytest.mark.broker,
    pytest.mark.soak,
    pytest.mark.parametrize("version", [KAFKA_VERSION, *OLDER_VERSIONS]),
]


def values(kafka, topic):
    return [record.value for record in kafka.read(topic)]


def test_a_broker_keeps_its_records_through_a_kill_and_a_stop(version):
    with Broker(version=version) as broker:
        topic = broker.topic()
        for end in broker.kill, broker.stop:
            broker.send(topic, [end.__name__.encode()])
            end()
            broker.start()
        assert values(broker, topic) == [b"kill", b"stop"]


def test_leaders_and_coordinators_move_and_an_unclean_election_loses_records(version):
    with Cluster(version=version) as cluster:
        topic = cluster.topic()
        cluster.send(topic, [b"kept"])
        for fault, holder in (
            (cluster.kill, lambda: cluster.leader(topic)),
            (cluster.freeze, lambda: cluster.group_coordinator("group")),
            (cluster.stop, lambda: cluster.transaction_coordinator("producer")),
        ):
            before = holder()
            fault(before)
            assert holder() != before
            cluster.heal()
        with cluster.unclean_election(topic):
            cluster.send(topic, [b"lost"])
            assert values(cluster, topic) == [b"kept", b"lost"]
        cluster.send(topic, [b"new"])
        assert [(r.offset, r.value) for r in cluster.read(topic)] == [(0, b"kept"), (1, b"new")]
