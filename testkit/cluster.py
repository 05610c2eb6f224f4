"""Three Kafka brokers with replication 3, and the faults that such a cluster meets.

The controller, or ZooKeeper, is a fourth process, so that any of the brokers can be down at once.
"""

import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kafka.errors import KafkaError
from kafka.protocol.metadata import (
    CoordinatorType,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)

from testkit import broker
from testkit.clients import Clients, ask, metadata
from testkit.runners.jars import KafkaProcess
from testkit.servers import LOOPBACK, free_port, wait_until

NODES = (1, 2, 3)
CONTROLLER = 9
UNCLEAN = 1  # ElectLeaders' election type
PATIENCE_SECONDS = 180

SETTINGS = broker.SETTINGS | {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "auto.leader.rebalance.enable": "false",  # leaders move only when a test moves them
    "replica.lag.time.max.ms": 4000,
    "replica.fetch.backoff.ms": 100,
    "replica.socket.timeout.ms": 4000,  # or a follower waits 30 s for a frozen leader
    "controller.socket.timeout.ms": 4000,
}


class Cluster(Clients):
    """Use it in a `with` block. It has a Broker's clients. Its nodes are 1, 2 and 3."""

    def __init__(self, *, settings=None, version=None):
        self.version = version or broker.default_version()
        self._settings = settings or {}
        self._ports = {node: free_port() for node in NODES}
        self.up = set()  # the nodes that run and are not frozen

    @property
    def address(self):
        """Of the nodes that are up. A configuration written while all are up has them all."""
        return ",".join(f"{LOOPBACK}:{self._ports[node]}" for node in sorted(self.up))

    def __enter__(self):
        broker.prepare(self.version)
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            membership = self._start_controller(stack)
            self._servers = {}
            for node, port in self._ports.items():
                listeners = f"PLAIN://{LOOPBACK}:{port}"
                settings = {"listeners": listeners, "advertised.listeners": listeners}
                self._servers[node] = self._process(node, membership(node) | settings, stack)
            self.start(*NODES)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self, *nodes):
        """Start them, with the ports and data that they had, and wait until they have joined."""
        for node in nodes:
            self._servers[node].start()
        self._join(nodes)

    def kill(self, *nodes):
        """kill -9."""
        for node in nodes:
            self.up.discard(node)
            self._servers[node].kill()

    def stop(self, node):
        """A controlled shutdown, which first hands over the partitions that it leads."""
        self.up.discard(node)
        self._servers[node].stop()

    def freeze(self, node):
        """Its connections stay open, and nothing answers until `thaw`."""
        self.up.discard(node)
        self._servers[node].freeze()

    def thaw(self, node):
        self._servers[node].thaw()
        self._join([node])

    def heal(self):
        """Bring back every node, and wait until every replica is in sync."""
        down = set(NODES) - self.up
        for node in down:
            self._servers[node].thaw()
        self.start(*down)

        def in_sync(answer):
            partitions = [partition for topic in answer.topics for partition in topic.partitions]
            return all(len(each.isr_nodes) == len(each.replica_nodes) for each in partitions)

        self._agreed(in_sync, "every replica to be in sync")

    def leader(self, topic, partition=0):
        """The node that leads it, once every node that is up names the same one that is up."""
        return self._agreed(
            lambda answer: self._if_up(_partition(answer, topic, partition)),
            f"a leader of {topic}-{partition}",
        )

    def partition(self, topic, partition=0):
        """Its `leader_id` (-1 while offline), `leader_epoch`, `isr_nodes` and `replica_nodes`."""
        return wait_until(
            lambda: _partition(metadata(self._ports[min(self.up)]), topic, partition),
            f"{topic}-{partition} to be described",
        )

    def group_coordinator(self, group):
        return self._coordinator(group, CoordinatorType.GROUP)

    def transaction_coordinator(self, transactional_id):
        return self._coordinator(transactional_id, CoordinatorType.TRANSACTION)

    @contextmanager
    def unclean_election(self, topic, partition=0):
        """Lose what is written to the partition inside the block, though it was acknowledged.

        A follower is stopped first. After the block the other two nodes are killed, the follower
        is started and elected, and the two come back and cut their logs to match it.
        """
        self.heal()
        stale = min(self.up - {self.leader(topic, partition)})
        self.stop(stale)
        self._agreed(
            lambda answer: stale not in _partition(answer, topic, partition).isr_nodes,
            f"node {stale} to fall out of sync",
        )
        yield
        self.kill(*self.up)
        self.start(stale)
        self._agreed(lambda answer: len(answer.brokers) == 1, "the killed nodes to be missed")

        def elected():
            with suppress(KafkaError), self.admin() as admin:
                admin.elect_leaders(UNCLEAN, {topic: [partition]})
            return self.partition(topic, partition).leader_id == stale

        wait_until(elected, "the unclean election", PATIENCE_SECONDS)
        self.heal()

    def _start_controller(self, stack):
        """Return a function that gives a node the settings with which it joins."""
        if broker.needs_zookeeper(self.version):
            address = broker.start_zookeeper(self.version, self.folder, stack)
            return lambda node: {"broker.id": node, "zookeeper.connect": address}
        port = free_port()
        settings = broker.quorum_settings(CONTROLLER, "controller", CONTROLLER, port)
        settings["listeners"] = f"CONTROLLER://{LOOPBACK}:{port}"
        self._process(CONTROLLER, settings, stack).start()
        return lambda node: broker.quorum_settings(node, "broker", CONTROLLER, port)

    def _process(self, node, settings, stack):
        settings = SETTINGS | settings | self._settings
        server = KafkaProcess(self.version, settings, self.folder / f"node-{node}")
        stack.callback(server.close)
        return server

    def _join(self, nodes):
        self.up |= set(nodes)
        self._agreed(
            lambda answer: self.up <= {each.node_id for each in answer.brokers},
            f"nodes {sorted(self.up)} to see each other",
        )

    def _if_up(self, partition):
        return partition and partition.leader_id in self.up and partition.leader_id

    def _agreed(self, read, what):
        """Wait until `read` gives one true result for the metadata of every node that is up."""

        def agreement():
            for node in self.up:
                self._servers[node].check()
            answers = [metadata(self._ports[node]) for node in self.up]
            results = {answer and read(answer) for answer in answers}
            return len(results) == 1 and results.pop()

        return wait_until(agreement, what, PATIENCE_SECONDS)

    def _coordinator(self, key, kind):
        def found():
            request = FindCoordinatorRequest(key=key, key_type=kind.value)
            answer = ask(self._ports[min(self.up)], request, FindCoordinatorResponse, version=2)
            return answer and answer.node_id in self.up and answer.node_id

        return wait_until(found, f"the coordinator of {key}", PATIENCE_SECONDS)


def _partition(answer, topic, number):
    topics = [each for each in answer.topics if each.name == topic] if answer else []
    return next((p for t in topics for p in t.partitions if p.partition_index == number), None)
