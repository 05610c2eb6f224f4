"""The real table code against the broker in memory, on one thread and with a clock that jumps."""

import json
import random
import time
from concurrent.futures import Future
from itertools import islice
from types import SimpleNamespace as Fields

from streamred.config.model import (
    Config,
    Destination,
    Grouping,
    Input,
    SnapshotsConfig,
    TableConfig,
)
from streamred.kafka.cluster import Cluster
from streamred.service import control
from streamred.service.durability.recovery import mark_of
from streamred.service.memory.allowance import MemoryBudget
from streamred.service.monitoring.metrics import Metrics
from streamred.service.sinks.console import ConsoleSink
from streamred.service.sinks.topic import TopicSink
from streamred.service.snapshots import store as snapshots
from streamred.service.sources.topic import TopicSource
from streamred.service.status import status
from streamred.service.stored import held_objects
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.pipeline import Pipeline
from streamred.service.tables.table import Table
from streamred.service.watcher import TopicEnds
from testkit import telemetry
from tests.support.judge import ATTRIBUTES, judge, stream
from tests.support.memory_broker import Broker

JOURNAL, OUTPUT, DEAD_LETTERS = "out.t.journal", "out", "out.rejected"
STARTS_AT = telemetry.START + 86_400.0  # so that no reading is in the future
UPTIME_SECONDS = 1e6


class AtOnce:
    """In place of the snapshot threads, whose timing no seed decides."""

    def __init__(self, *_, **__):
        pass

    def submit(self, function, *arguments):
        done = Future()
        done.set_result(function(*arguments))
        return done


class Rig:
    """One table, "t", which reads the topic "in". The fleet tells each instance that it owns it."""

    def __init__(self, folder, monkeypatch, seed=1):
        self.folder, self.broker, self.metrics = folder, Broker(random.Random(seed)), Metrics()
        self.watcher = Fields(cluster=self.broker, is_reachable=True, topics={})
        self.watcher.watch = self.watcher.unwatch = lambda *_: None
        self.fleet = Fields(name="f", watcher=self.watcher, leases={"t": 0}, is_lone=True)
        self.fleet.confirms, self.fleet.has_peer = lambda _: True, lambda _: False
        self.left_to, self.elapsed, self.registry = [], 0.0, None
        self.fleet.leave_to = lambda instance, _: self.left_to.append(instance)
        self._messages = stream(seed, bad=0)
        monkeypatch.setattr(snapshots, "ThreadPoolExecutor", AtOnce)
        monkeypatch.setattr(Cluster, "connect", lambda _: self.broker)
        monkeypatch.setattr(time, "sleep", self._pass)
        monkeypatch.setattr(time, "time", lambda: STARTS_AT + self.elapsed)
        monkeypatch.setattr(time, "monotonic", lambda: UPTIME_SECONDS + self.elapsed)
        # A table rests in proportion to its work, which would count the loading of kernels.
        monkeypatch.setattr(time, "thread_time", lambda: 0.0)

    def _pass(self, seconds):
        self.elapsed += seconds

    def send(self, count, partition=None):
        """Returns the objects' ids."""
        messages = list(islice(self._messages, count))
        for message in messages:
            self.broker.produce(message, int(1000 * time.time()), partition)
        return [json.loads(message)["id"] for message in messages]

    def config(self, instance="i", every=1e9, **settings):
        route = {"input": Input(topic="in"), "output": Destination("out")}
        defaults = {"attributes": tuple(ATTRIBUTES), "id": "id", "group": Grouping(size=8, wait=0)}
        defaults["alpha"] = 0.8
        stored = SnapshotsConfig(path=str(self.folder / instance), every=every)
        tables = {"t": TableConfig(**route | defaults | settings)}
        kafka = {"bootstrap_servers": "-"}
        return Config(tables=tables, kafka=kafka, schema_registry=self.registry, snapshots=stored)

    def make(self, instance="i", **settings):
        """Each instance has a snapshot folder of its own."""
        config, monitor = self.config(instance, **settings), Monitor("t", self.metrics)
        store = snapshots.SnapshotStore(config.snapshots.path)
        fleet = Fields(**vars(self.fleet), instance=instance, store=store)
        source = TopicSource(config, self.watcher, monitor)
        sink = TopicSink(config, fleet, monitor)
        return Table(config.tables["t"], source, sink, monitor, MemoryBudget())

    def make_printing(self, events, **settings):
        """One without a topic output. Its events go to the list."""
        config, monitor = self.config(output=None, **settings), Monitor("t", self.metrics)
        parts = TopicSource(config, self.watcher, monitor), ConsoleSink(events.append, monitor)
        return Table(config.tables["t"], *parts, monitor, MemoryBudget())

    def start(self, **settings):
        return self.run(self.make(**settings))

    def look(self):
        topics = [*map(self.broker.topic, ["in", "labels"])]
        ends = self.broker.known_ends(topics)
        self.watcher.topics = {t.name: TopicEnds(t, ends[t.name], time.time()) for t in topics}

    def run(self, table, turns=40):
        for _ in range(turns):
            self.elapsed += 0.25
            self.look()
            for job in table.due():
                job()
        return table

    def stop(self, table):
        table.leave()
        assert self.run(table, 1).finished

    def catch_up(self, table):
        """Run until it has applied both topics, or has stopped."""
        for _ in range(4000):
            applied = self.run(table, 1).monitor.offsets.items()
            ends = {"input": self.broker.ends("in"), "labels": self.broker.ends("labels")}
            if table.error or (applied and all(offsets == ends[role] for role, offsets in applied)):
                return self.run(table, 12)
        raise AssertionError(f"it has not caught up: {shown(table)}")

    def status(self, **settings):
        self.broker.members = lambda _: [Fields(instance="i")]
        return status(self.config(**settings))[0]

    def objects(self, **settings):
        return held_objects(self.config(**settings), "t")

    def skip(self, to=None, **settings):
        """Returns what the operator was shown."""
        shown = []
        control.skip(self.config(**settings), "t", {"input": to or {}}, shown.append)
        return shown[0]

    def reset(self, start, **settings):
        control.reset(self.config(**settings), "t", start)

    def apply(self, **settings):
        shown = []
        control.apply(self.config(**settings), "t", shown.append)
        return shown[0] if shown else None

    def held(self, table, instance="i"):
        """The ids that a new owner of the table holds. `table` leaves."""
        self.stop(table)
        store = snapshots.SnapshotStore(self.folder / instance)
        snapshot = next(store.table("t", f"{JOURNAL} {self.broker.topic(JOURNAL).id}").load())
        form = mark_of(snapshot).setup.form()
        return Pipeline.restore(snapshot.meta, snapshot.arrays, form).reducer.held().ids.tolist()

    def snapshots(self, instance="i"):
        return sorted((self.folder / instance).glob("*/*.snapshot"))

    def lose_snapshots(self):
        for snapshot in self.snapshots():
            snapshot.unlink()

    def read(self, topic):
        return [json.loads(record.value) for record in self.broker.read(topic)]

    def steps(self):
        return [entry for entry in self.read(JOURNAL) if entry["entry"] == "step"]

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"streamred_{name}", {"table": "t", **labels})

    def judge(self):
        records = {(p, r.offset): r for p in range(3) for r in self.broker.read("in", p)}
        return judge(records, *map(self.broker.read, [JOURNAL, OUTPUT, DEAD_LETTERS]))


def shown(table):
    return table.monitor.document()


def logged(caplog, text):
    return [record for record in caplog.records if text in record.getMessage()]
