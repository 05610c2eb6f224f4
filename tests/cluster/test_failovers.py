"""Two instances with a table each, under load, publish everything once while brokers fail.

Each test shows that the role moved to another node, and that both tables went on without the first.
"""

import pytest
from kafka import TopicPartition

from testkit.cluster import NODES
from testkit.scrape import get
from testkit.servers import wait_until

ROLES = {
    "input-leader": lambda plant: plant.broker.leader(plant.input(), 1),
    "output-leader": lambda plant: plant.broker.leader(plant.output()),
    "journal-leader": lambda plant: plant.broker.leader(plant.journal()),
    "group-coordinator": lambda plant: plant.broker.group_coordinator(
        plant.config["fleet"]["name"]
    ),
    "transaction-coordinator": lambda plant: plant.broker.transaction_coordinator(
        transactional_id(plant)
    ),
}
# A group may take in a whole backlog, so that a table catches up on a busy machine too.
TWO_TABLES = {"tables": 2, "upsert": True, "group": {"size": 1000, "wait": "300ms"}}
SHORT_FORM = {("kill", "transaction-coordinator"), ("freeze", "journal-leader")}


def transactional_id(plant):
    """As the manual gives it."""
    return f"streamred.{plant.output()}.t0"


def start_fleet(plant):
    fleet = [plant.start(instance=name) for name in "ab"]
    fleet[0].wait(lambda: all(len(each.tables("running")) == 1 for each in fleet), "a table each")
    return fleet


def goes_on(plant, fleet):
    """Wait until each table has applied new input from every partition, and published anew."""
    before = {name: plant.ends(plant.input(name)) for name in plant.names}
    versions = {name: table["version"] for name, table in plant.catch_up(*fleet).items()}

    def has_moved(name, table):
        offsets = table["offsets"]
        is_further = all(offsets.get(p, 0) > end for p, end in before[name].items())
        return is_further and table["version"] > versions[name]

    def all_moved():
        shown = {name: table for each in fleet for name, table in each.tables("running").items()}
        return all(name in shown and has_moved(name, shown[name]) for name in plant.names)

    fleet[0].wait(all_moved, "new input and a new event in each table")


def finish(plant, fleet):
    plant.catch_up(*fleet)
    for instance in fleet:
        instance.stop()
    for name in plant.names:
        plant.judge(name)
        assert "repair" not in {step["kind"] for step in plant.entries("step", name)}


@pytest.mark.parametrize(
    ("fault", "role"),
    [
        pytest.param(*case, marks=pytest.mark.slow if case in SHORT_FORM else pytest.mark.soak)
        for case in [(fault, role) for fault in ("kill", "freeze") for role in ROLES]
    ],
)
def test_a_leader_or_coordinator_fails(cluster, make_plant, fault, role):
    plant = make_plant(**TWO_TABLES)
    fleet = start_fleet(plant)
    with plant.load(30):
        goes_on(plant, fleet)
        known = plant.admin.describe_transactions([transactional_id(plant)])
        assert transactional_id(plant) in known
        node = ROLES[role](plant)
        getattr(cluster, fault)(node)
        assert ROLES[role](plant) != node
        goes_on(plant, fleet)
        cluster.heal()
        goes_on(plant, fleet)
    finish(plant, fleet)


@pytest.mark.slow
def test_a_rolling_restart(cluster, make_plant):
    def epochs():
        topics = plant.input(), plant.output(), plant.journal()
        return [cluster.partition(topic).leader_epoch for topic in topics]

    plant = make_plant(**TWO_TABLES)
    fleet = start_fleet(plant)
    with plant.load(30):
        goes_on(plant, fleet)
        before = epochs()
        for node in NODES:
            cluster.stop(node)
            goes_on(plant, fleet)
            cluster.heal()
        assert all(now > then for now, then in zip(epochs(), before, strict=True))
        goes_on(plant, fleet)
    finish(plant, fleet)


@pytest.mark.slow
def test_an_offline_input_partition_shows_until_it_is_back(cluster, make_plant):
    plant, node = make_plant(input_settings={"min.insync.replicas": "1"}), NODES[0]
    plant.admin.alter_partition_reassignments({TopicPartition(plant.input(), 1): [node]})
    wait_until(lambda: cluster.partition(plant.input(), 1).replica_nodes == [node], "one replica")
    plant.feed(60)
    daemon = plant.start()
    plant.catch_up(daemon)
    daemon.wait(daemon.ready, "readiness")

    cluster.stop(node)
    wait_until(lambda: cluster.partition(plant.input(), 1).leader_id == -1, "it to be offline")

    def names_the_partition():
        problem = daemon.tables("waiting").get("t0", {}).get("problem") or ""
        return plant.input() in problem and "partition 1" in problem

    daemon.wait(names_the_partition, "the table to wait for the partition")
    assert (get(daemon.port, "/readyz")[0], get(daemon.port, "/healthz")[0]) == (503, 200)

    cluster.heal()
    daemon.wait(lambda: daemon.tables("running") and daemon.ready(), "readiness to return")
    plant.feed(60)
    finish(plant, [daemon])
