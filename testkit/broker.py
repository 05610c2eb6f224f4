"""A one-node Apache Kafka: from Maven's jars where Java is, else in a container."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from testkit.clients import Clients, metadata
from testkit.runners import container, jars, release
from testkit.servers import LOOPBACK, UnavailableError, cached, free_port, listening, wait_until

KAFKA_VERSION = "4.3.1"
OLDER_VERSIONS = ("3.9.1", "3.1.2")
FIRST_WITH_KRAFT = (3, 3)  # for production; before it, people run ZooKeeper
USER, PASSWORD = "streamred", "correct-horse-battery"

SETTINGS = {
    "inter.broker.listener.name": "PLAIN",
    "listener.security.protocol.map": "PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # Short waits, so that faults and their repair show within seconds.
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 4000,
    "zookeeper.session.timeout.ms": 4000,
    "zookeeper.connection.timeout.ms": 60_000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    # Few threads and small buffers, so that it starts quickly and idles cheaply.
    "num.network.threads": 1,
    "num.io.threads": 4,
    "background.threads": 2,
    "metadata.max.idle.interval.ms": 0,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


def default_version():
    return os.environ.get("STREAMRED_KAFKA_VERSION") or KAFKA_VERSION


def needs_zookeeper(version):
    return release(version) < FIRST_WITH_KRAFT


def quorum_settings(node, roles, controller, port):
    """For a KRaft node whose one controller has that id and port."""
    return {
        "node.id": node,
        "process.roles": roles,
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"{controller}@{LOOPBACK}:{port}",
    }


def prepare(version):
    """Fetch this version's jars and archive its classes, once on each machine."""

    def rehearse(archive):
        with _Rehearsal(version, archive) as broker:
            broker.warm_up()
            broker.stop()
        archive.touch()  # a Java that cannot write an archive also ignores an empty one

    cached(jars.class_archive(version).name, rehearse)


class Broker(Clients):
    """Use it in a `with` block. `secure` adds a listener for SASL/SCRAM over TLS.

    `version` defaults to $STREAMRED_KAFKA_VERSION, or else the newest. `settings` override any.
    """

    def __init__(self, *, secure=False, settings=None, version=None):
        self.version = version or default_version()
        self._ports = {"PLAIN": free_port()} | ({"SECURE": free_port()} if secure else {})
        self._settings = settings or {}
        super().__init__(f"{LOOPBACK}:{self._ports['PLAIN']}")

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            self._server = self._make_server(stack)
            stack.callback(self._server.close)
            self.start()
            if "SECURE" in self._ports:
                self._add_user()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        """Start it, or start it again after `kill` or `stop`, with the same ports and data."""
        self._server.start()
        wait_until(self._answers, "the broker to start", seconds=180)

    def kill(self):
        """kill -9."""
        self._server.kill()

    def stop(self):
        """A clean shutdown."""
        self._server.stop()

    def freeze(self):
        """Its connections stay open, and nothing answers until `thaw`."""
        self._server.freeze()

    def thaw(self):
        self._server.thaw()

    @property
    def secure_client(self):
        """The `kafka` section of a configuration that logs in over TLS."""
        return {
            "bootstrap_servers": f"{LOOPBACK}:{self._ports['SECURE']}",
            "security_protocol": "SASL_SSL",
            "ssl_cafile": str(self.folder / "authority.pem"),
            "sasl_mechanism": "SCRAM-SHA-512",
            "sasl_plain_username": USER,
            "sasl_plain_password": PASSWORD,
        }

    def _make_server(self, stack):
        if jars.available(self.version):
            prepare(self.version)
            return self._make_process(stack)
        if container.available(self.version):
            settings = self._all_settings(container.KafkaContainer.host)
            return container.KafkaContainer(self.version, settings, self._ports.values())
        raise UnavailableError(
            f"Kafka {self.version} needs Java {jars.JAVA_NEEDED} and Maven, or from 3.7 on Docker"
        )

    def _make_process(self, stack):
        zookeeper = None
        if needs_zookeeper(self.version):
            zookeeper = start_zookeeper(self.version, self.folder, stack)
        return jars.KafkaProcess(self.version, self._all_settings(LOOPBACK, zookeeper), self.folder)

    def _all_settings(self, host, zookeeper=None):
        def listeners(host):
            return ",".join(f"{name}://{host}:{port}" for name, port in self._ports.items())

        settings = SETTINGS | {
            "listeners": listeners(host),
            "advertised.listeners": listeners(LOOPBACK),
        }
        if zookeeper:
            settings |= {"broker.id": 1, "zookeeper.connect": zookeeper}
        else:
            port = free_port()
            settings |= quorum_settings(1, "broker,controller", 1, port)
            settings["listeners"] += f",CONTROLLER://{LOOPBACK}:{port}"
        if "SECURE" in self._ports:
            settings |= self._tls_settings()
        return settings | self._settings

    def _tls_settings(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "authority.pem")
        leaf = authority.issue_cert(LOOPBACK)
        key = load_pem_private_key(leaf.private_key_pem.bytes(), password=None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": pkcs8.decode().replace("\n", " "),
            "ssl.keystore.certificate.chain": (
                leaf.cert_chain_pems[0].bytes().decode().replace("\n", " ")
            ),
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.secure.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
        }

    def _add_user(self):
        user = UserScramCredentialUpsertion(USER, ScramMechanism.SCRAM_SHA_512, PASSWORD)
        with self.admin() as admin:
            admin.alter_user_scram_credentials([user])

    def _answers(self):
        self._server.check()
        answer = metadata(self._ports["PLAIN"])
        return answer and answer.brokers and answer.controller_id >= 0


class _Rehearsal(Broker):
    """A broker that writes the classes it has loaded to `archive` when it stops."""

    def __init__(self, version, archive):
        super().__init__(version=version)
        self._archive = archive

    def _make_server(self, stack):
        server = self._make_process(stack)
        server.record_classes(self._archive)
        return server


def start_zookeeper(version, folder, stack):
    """Run the ZooKeeper that ships with this Kafka until `stack` closes. Return its address."""
    port = free_port()
    server = jars.ZooKeeperProcess(version, port, folder / "zookeeper")
    stack.callback(server.close)
    server.start()
    wait_until(lambda: server.check() or listening(port), "ZooKeeper to start", seconds=180)
    return f"{LOOPBACK}:{port}"
