"""What a test does with any Kafka, one node or many, through the public clients."""

import socket
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.protocol.metadata import MetadataRequest, MetadataResponse

from testkit.servers import LOOPBACK, unique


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
