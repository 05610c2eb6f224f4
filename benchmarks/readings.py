"""Telegraf's messages to a reduct, exactly once, beside Kafka Streams making the same windows.

python -m benchmarks.readings [--messages N] [--repeats N]
"""

import argparse
import io
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import fastavro
import pandas as pd

from benchmarks import harness
from testkit import streams, telemetry
from testkit.broker import Broker
from testkit.command import streamred, write_config
from testkit.runners.registry import StandIn, record
from testkit.servers import unique

MACHINES, PARTITIONS, EVERY = 200, 4, 60
THREADS = 2  # of Kafka Streams: one for each core of the machine on which the figures are taken
LASTING = {"retention.ms": "-1"}
TELEGRAF, AVRO, ONE_SENSOR = "Telegraf's JSON", "The same in Avro", "One sensor a message"


SCAN = record(
    "Scan",
    fields=record("Fields", **{sensor: ["null", "double"] for sensor in telemetry.SENSORS}),
    name="string",
    tags={"type": "map", "values": "string"},
    timestamp="long",
)


def in_avro(number, scans):
    schema, messages = fastavro.parse_schema(SCAN), []
    for message in telemetry.telegraf_messages(scans):
        (stream := io.BytesIO()).write(b"\0" + number.to_bytes(4))
        fastavro.schemaless_writer(stream, schema, json.loads(message))
        messages.append(stream.getvalue())
    return messages


def without_time(readings):
    return telemetry.flat_messages(readings.drop(columns="time"))


class Plant:
    """Its scans and its maintenance log, each on a topic."""

    def __init__(self, broker, folder, messages, shape=TELEGRAF, registry=None):
        self.broker, self.folder, self.shape, self.registry = broker, folder, shape, registry
        seconds = messages // MACHINES // (len(telemetry.SENSORS) if shape == ONE_SENSOR else 1)
        start = int(time.time() - seconds) // EVERY * EVERY - EVERY
        scans, log = telemetry.plant(MACHINES, seconds, start=start)
        self.windows, encode = telemetry.windows(scans, EVERY, log), telemetry.telegraf_messages
        if shape == AVRO:
            encode = partial(in_avro, registry.register("scans", {"schema": json.dumps(SCAN)}))
        if shape == ONE_SENSOR:
            scans = telemetry.one_per_sensor(scans).assign(time=lambda rows: rows["ts"] // 1000)
            encode = without_time
        self.messages = len(scans)
        self.topic = broker.topic("telemetry", PARTITIONS, LASTING)
        self.labels = broker.topic("maintenance")
        streams.send_scans(broker, self.topic, scans, encode=encode)
        broker.send(self.labels, telemetry.flat_messages(log))

    def configure(self):
        """A new table, with the default of every setting that has one."""
        labels = {"by": "machine", "decision": "fault", "default": telemetry.HEALTHY}
        table = {
            "input": {"topic": self.topic},
            "output": {"topic": unique("reducts")},
            "attributes": {sensor: f"fields.{sensor}" for sensor in telemetry.SENSORS},
            "time": "timestamp",
            "readings": {"every": EVERY, "by": "tags.machine"},
            "labels": {"input": {"topic": self.labels}, **labels},
        }
        sections = {"kafka": {"bootstrap_servers": self.broker.address}}
        if self.shape == AVRO:
            sections["schema_registry"] = {"url": self.registry.url}
        if self.shape == ONE_SENSOR:
            table |= {"attributes": telemetry.SENSORS, "time": "ts"}
            table["readings"] |= {"by": "machine", "name": "tag", "value": "value"}
        return write_config(self.folder, tables={"pumps": table}, **sections)

    def ours(self):
        config = self.configure()
        timing = harness.command("run", config, "--until-end", repeats=1)
        [status] = json.loads(streamred("status", "--config", config, "--json").stdout)
        self._check(config)
        return timing.seconds, timing.peak_bytes, status["objects"], status["reduct"]

    def theirs(self):
        target, started = self.broker.topic("windows", PARTITIONS, LASTING), time.perf_counter()
        seconds, memory = streams.make_windows(
            self.broker, self.topic, target, self.messages, THREADS
        )
        return seconds, time.perf_counter() - started, memory

    def _check(self, config):
        """Against pandas. The last two minutes may still be open."""
        streamred("export", "--config", config, "--out", path := self.folder / "held.csv")
        held = pd.read_csv(path, index_col="id")[self.windows.columns]
        if len(held) < len(self.windows) - 2 * MACHINES or not held.equals(
            self.windows.loc[held.index]
        ):
            raise RuntimeError("the table is not the one that pandas makes")


def compare(plant, repeats):
    """The best of some runs each, taken in turn so that both meet the same machine."""
    runs = [(plant.ours(), plant.theirs()) for _ in range(repeats)]
    (seconds, peak, objects, reduct), (running, whole, memory) = map(min, zip(*runs, strict=True))
    count = f"{plant.messages:,} messages"
    yield (
        f"streamred, {count}, the whole command",
        f"{seconds:.1f} s, {plant.messages / seconds:,.0f} /s, peak {peak / 1e6:,.0f} MB; "
        f"{objects:,} objects, reduct {', '.join(reduct)}",
    )
    yield (
        f"Kafka Streams, {count}, from its first to its last",
        f"{running:.1f} s, {plant.messages / running:,.0f} /s, {memory / 1e6:,.0f} MB; "
        f"{whole:.1f} s with its start. streamred is **{running / seconds:.2f} ×** as fast",
    )


def shapes(broker, folder, messages, repeats):
    with StandIn() as registry:
        every = TELEGRAF, AVRO, ONE_SENSOR
        plants = [Plant(broker, folder, messages, shape, registry) for shape in every]
        runs = [[plant.ours()[0] for plant in plants] for _ in range(repeats)]
    best = [*map(min, zip(*runs, strict=True))]
    for shape, seconds in zip(every, best, strict=True):
        ratio = f"**{seconds / best[0]:.2f} ×** the time of Telegraf's"
        yield f"{shape}, {messages:,} messages", f"{seconds:.1f} s, {ratio}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=4_000_000, help="some parts take fewer")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        Plant(broker, Path(folder), min(options.messages, 300_000)).ours()  # compiles the kernels
        print("| Work | Result |\n|---|---|")
        for messages in options.messages // 4, options.messages:
            for work, result in compare(Plant(broker, Path(folder), messages), options.repeats):
                print(f"| {work} | {result} |", flush=True)
        for work, result in shapes(broker, Path(folder), options.messages // 2, options.repeats):
            print(f"| {work} | {result} |", flush=True)


if __name__ == "__main__":
    main()
