"""A one-node Apache Kafka: in a container where Docker runs, else from Maven's jars."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion
from kafka.errors import KafkaError

from testkit.servers import (
    LOOPBACK,
    UnavailableError,
    cached,
    free_port,
    listening,
    unique,
    wait_until,
)

KAFKA_VERSION = "4.3.1"
FORMAT = ["format", "--standalone", "--ignore-formatted", "-t", "c3RyZWFtcmVkLXRlc3RzMA", "-c"]
USER, PASSWORD = "streamred", "correct-horse-battery"

SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAIN",
    "listener.security.protocol.map": "PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # Short waits, so that faults and their repair show within seconds.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}


class Broker:
    """Use it in a `with` block. `secure` adds a listener for SASL/SCRAM over TLS."""

    def __init__(self, *, secure=False, settings=None):
        self._ports = {"PLAIN": free_port(), "CONTROLLER": free_port()}
        if secure:
            self._ports["SECURE"] = free_port()
        self._settings = SETTINGS | (settings or {})
        self.address = f"{LOOPBACK}:{self._ports['PLAIN']}"

    def __enter__(self):
        runner = _Container if _docker_runs() else _Jars
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            self._server = runner(self._properties(runner.host), self._ports, self.folder)
            stack.callback(self._server.close)
            self.start()
            if "SECURE" in self._ports:
                self._add_user()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        """Start it, or start it again after `kill`, with the same ports and data."""
        self._server.start()
        wait_until(self._answers, "the broker to start", seconds=180)

    def kill(self):
        """kill -9."""
        self._server.kill()

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def producer(self, **options):
        return closing(KafkaProducer(bootstrap_servers=self.address, **options))

    def topic(self, prefix="topic", partitions=1, configs=None):
        """Create a topic with a name of its own, and return that name."""
        name = unique(prefix)
        options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs or {}}
        with self.admin() as admin:
            admin.create_topics({name: options}, wait_for_metadata=True)
        return name

    def send(self, topic, values, *, key=None, partition=None, **options):
        """Produce the values, to each partition in turn unless a key or partition is given."""
        with self.producer(linger_ms=5, **options) as producer:
            count = len(producer.partitions_for(topic))
            spread = key is None and partition is None
            sends = [
                producer.send(topic, value, key, partition=n % count if spread else partition)
                for n, value in enumerate(values)
            ]
            producer.flush()
            for send in sends:
                send.get(timeout=60)

    def read(self, topic):
        """Every committed record that the topic holds now; none if there is no such topic."""
        consumer = KafkaConsumer(
            bootstrap_servers=self.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=20,
        )
        with closing(consumer):
            numbers = sorted(consumer.partitions_for_topic(topic) or ())
            partitions = [TopicPartition(topic, number) for number in numbers]
            if not partitions:
                return []
            consumer.assign(partitions)
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for batch in consumer.poll(timeout_ms=50, max_records=100_000).values():
                    records += batch
            return records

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

    def _properties(self, host):
        def listeners(host):
            return ",".join(f"{name}://{host}:{port}" for name, port in self._ports.items())

        settings = self._settings | {
            "listeners": listeners(host),
            "advertised.listeners": listeners(LOOPBACK),
            "controller.quorum.bootstrap.servers": f"{LOOPBACK}:{self._ports['CONTROLLER']}",
        }
        if "SECURE" in self._ports:
            settings |= self._tls_settings()
        return "".join(f"{key}={value}\n" for key, value in settings.items())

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
        if listening(self._ports["PLAIN"]):
            with suppress(KafkaError), self.admin() as admin:
                return bool(admin.describe_cluster()["brokers"])
        return False


class _Jars:
    host = LOOPBACK

    def __init__(self, properties, _ports, folder):
        if not shutil.which("java"):
            raise UnavailableError("a Kafka broker needs Docker, or Java 17 and Maven")
        jars = cached(f"kafka-{KAFKA_VERSION}", _fetch_jars)
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={folder}"]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars}/*"]
        self._file, self._log = folder / "server.properties", folder / "broker.log"
        self._file.write_text(f"{properties}log.dirs={folder / 'data'}\n")
        self._run("kafka.tools.StorageTool", *FORMAT)
        if self._process.wait():
            self.check()

    def start(self):
        self._run("kafka.Kafka")

    def check(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Kafka stopped:\n{self._log.read_text()[-4000:]}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    close = kill

    def _run(self, *arguments):
        with self._log.open("ab") as log:
            command = [*self._java, *arguments, self._file]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)


def _fetch_jars(folder):
    if not shutil.which("mvn"):
        raise UnavailableError("a Kafka broker needs Docker, or Java 17 and Maven")
    command = ["mvn", "--batch-mode", "--quiet", "--file", Path(__file__).with_name("pom.xml")]
    command += ["dependency:copy-dependencies", "-DincludeScope=runtime"]
    command += [f"-Dkafka.version={KAFKA_VERSION}", f"-DoutputDirectory={folder}"]
    subprocess.run([*command, f"-Dscratch={folder.parent}"], check=True)


class _Container:
    host = "0.0.0.0"  # inside the container; its ports are published on loopback only

    def __init__(self, properties, ports, _folder):
        from testcontainers.core.container import DockerContainer

        script = (
            'printf %s "$PROPERTIES" > /tmp/server.properties && cd /opt/kafka/bin'
            f" && ./kafka-storage.sh {' '.join(FORMAT)} /tmp/server.properties"
            " && exec ./kafka-server-start.sh /tmp/server.properties"
        )
        self._container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
        self._container.with_env("PROPERTIES", f"{properties}log.dirs=/tmp/data\n")
        self._container.with_command(["sh", "-c", script])
        for port in ports.values():
            self._container.with_bind_ports(port, (LOOPBACK, port))
        self._docker = self._container.start().get_wrapped_container()

    def start(self):
        self._docker.start()  # does nothing to a running container

    def check(self):
        self._docker.reload()
        if self._docker.status == "exited":
            raise RuntimeError(f"Kafka stopped:\n{self._docker.logs(tail=50).decode()}")

    def kill(self):
        self._docker.kill()
        self._docker.wait()

    def close(self):
        self._container.stop()


def _docker_runs():
    docker = shutil.which("docker")
    return bool(docker) and subprocess.run([docker, "info"], capture_output=True).returncode == 0
