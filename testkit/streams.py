"""The made-up plant on a topic, and Kafka Streams making windows of it."""

import subprocess
import tempfile
import threading
from pathlib import Path

import psutil
from confluent_kafka import Producer

from testkit import telemetry
from testkit.broker import KAFKA_VERSION
from testkit.runners import jars

_JOB = Path(jars.__file__).with_name("PartialWindows.java")
_PIECE = 50_000  # messages, which the producer's queue must hold


def send_scans(broker, topic, scans, partitions=None, encode=telemetry.telegraf_messages):
    """A message for each row, with the machine as the key and the scan's time as the timestamp.

    Given a number of `partitions`, each machine's scans take turns among them.
    """
    # This client is ten times as quick as kafka-python's, which matters for millions.
    producer, failures = Producer({"bootstrap.servers": broker.address, "linger.ms": 50}), []

    def note(error, _):
        if error:
            failures.append(error)

    for first in range(0, len(scans), _PIECE):
        some = scans[first : first + _PIECE]
        columns = encode(some), some["machine"], some["time"].tolist()
        for message, machine, time in zip(*columns, strict=True):
            partition = time % partitions if partitions else -1
            producer.produce(topic, message, machine, partition, note, timestamp=1000 * time)
        if producer.flush(120) or failures:
            raise RuntimeError(f"not every scan reached the broker: {failures[:1]}")


def make_windows(broker, source, target, records, threads, seconds=900):
    """Returns the seconds from its first record to its last, and its resident memory by then."""
    class_path = ":".join(map(str, jars.fetch_jars("streams", KAFKA_VERSION, "streams.xml")))
    with tempfile.TemporaryDirectory() as state:
        command = ["java", "-cp", class_path, _JOB, broker.address, source, target, str(threads)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([*command, state, *telemetry.SENSORS], text=True, **pipes) as job:
            (deadline := threading.Timer(seconds, job.kill)).start()
            print(records, file=job.stdin, flush=True)
            took = job.stdout.readline()
            memory = psutil.Process(job.pid).memory_info().rss
            _, errors = job.communicate()  # it commits as it closes
            deadline.cancel()
    if job.returncode or not took:
        raise RuntimeError(f"Kafka Streams failed:\n{errors[-4000:]}")
    return float(took), memory
