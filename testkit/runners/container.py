"""Kafka in Apache's image, for machines that have Docker and no Java."""

from testkit.runners import CLUSTER_ID, properties, release
from testkit.servers import LOOPBACK

FIRST_IMAGE = (3, 7)
# Without the reaper, nothing else would stop a container whose test run was killed.
LIFETIME_SECONDS = 6 * 3600

# The image runs as `appuser`, which may write to /tmp, and has Kafka under /opt/kafka.
SCRIPT = (
    'printf %s "$PROPERTIES" > /tmp/server.properties'
    f" && /opt/kafka/bin/kafka-storage.sh format --ignore-formatted -t {CLUSTER_ID}"
    " -c /tmp/server.properties"
    f" && exec timeout {LIFETIME_SECONDS}"
    " /opt/kafka/bin/kafka-server-start.sh /tmp/server.properties"
)


def available(version):
    from docker.errors import DockerException
    from testcontainers.core.docker_client import DockerClient

    if release(version) < FIRST_IMAGE:
        return False
    try:
        DockerClient().client.close()  # it has asked the engine for its version
    except DockerException:
        return False
    return True


class KafkaContainer:
    host = "0.0.0.0"  # inside the container; its ports are published on loopback only

    def __init__(self, version, settings, ports):
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import DockerContainer

        # The reaper holds Docker's socket, and publishes its own port on every address.
        testcontainers_config.ryuk_disabled = True
        self._container = DockerContainer(
            f"apache/kafka:{version}",
            command=["sh", "-c", SCRIPT],
            env={
                "PROPERTIES": properties(settings | {"log.dirs": "/tmp/data"}),
                "KAFKA_HEAP_OPTS": "-Xmx512m",
            },
        )
        # `with_bind_ports` takes no address. This field goes to docker-py as it is.
        self._container.ports = {f"{port}/tcp": (LOOPBACK, port) for port in ports}
        self._docker = None

    def start(self):
        """Does nothing while it runs."""
        if self._docker:
            self._docker.start()
        else:
            self._docker = self._container.start().get_wrapped_container()

    def check(self):
        self._docker.reload()
        if self._docker.status == "exited":
            raise RuntimeError(f"Kafka stopped:\n{self._docker.logs(tail=50).decode()}")

    def kill(self):
        self._docker.kill()
        self._docker.wait()

    def stop(self):
        self._docker.stop(timeout=180)

    def freeze(self):
        self._docker.pause()

    def thaw(self):
        self._docker.unpause()

    def close(self):
        self._container.stop()
