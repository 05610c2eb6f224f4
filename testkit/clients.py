"""What a test does with any Kafka, one node or many, through the public clients."""

import socket
from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetSpec, TopicPartition
from kafka.errors import KafkaError
from kafka.protocol.metadata import MetadataRequest, MetadataResponse

from testkit.servers import LOOPBACK, unique, wait_until


class Clients:
    """Clients of the brokers at `address`."""

    def __init__(self, address):
        self.address = address

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def producer(self, **options):
        return closing(KafkaProducer(bootstrap_servers=self.address, **options))

    def topic(self, prefix="topic", partitions=1, configs=None):
        """Create a topic with a name of its own, and return that name."""
        name = unique(prefix)
        options = {"num_partitions": partitions, "configs": configs or {}}
        with self.admin() as admin:
            admin.create_topics({name: options}, wait_for_metadata=True)
        return name

    def warm_up(self):
        """Commit a transaction and read it in a group. The first of each waits for a new topic."""
        topic = self.topic()
        with self.producer(transactional_id=topic) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(topic, b"")
            producer.commit_transaction()
        options = {"group_id": topic, "auto_offset_reset": "earliest"}
        with closing(KafkaConsumer(topic, bootstrap_servers=self.address, **options)) as consumer:
            wait_until(lambda: consumer.poll(100), "the first group's record")

    def await_changes(self):
        """Wait until a lone broker has applied the settings, quotas and rights given so far.

        It applies the controller's records in order, a batch at a time. The first new topic may
        show before the rest of its batch is in force, but the second is in a later one.
        """
        for _ in range(2):
            self.topic("barrier")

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
            wait_until(lambda: self._has_markers(consumer, partitions), f"the markers of {topic}")
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for batch in consumer.poll(timeout_ms=50, max_records=100_000).values():
                    records += batch
            return records

    def _has_markers(self, consumer, partitions):
        """A commit returns before its markers are written, and its records are hidden till then."""
        with suppress(KafkaError), self.admin() as admin:
            written = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
            stable = consumer.end_offsets(partitions)
            if all(stable[partition] >= end.offset for partition, end in written.items()):
                return True
            ending = admin.list_transactions(state_filters=["PrepareCommit", "PrepareAbort"])
            return not any(ending.values())  # so the rest is in a transaction that is still open


def ask(port, request, response_class, version):
    """One broker's own answer, or None. A client would pick the broker, and cache the answer."""
    request.API_VERSION = version
    request.with_header()
    try:
        with socket.create_connection((LOOPBACK, port), timeout=10) as connection:
            connection.sendall(request.encode(header=True, framed=True))
            with connection.makefile("rb") as replies:
                reply = replies.read(int.from_bytes(replies.read(4)))
    except OSError:
        return None
    return response_class.decode(reply, version=version, header=True) if reply else None


def metadata(port):
    """The brokers and topics as one broker sees them, or None."""
    request = MetadataRequest(topics=None, allow_auto_topic_creation=False)
    return ask(port, request, MetadataResponse, version=7)
