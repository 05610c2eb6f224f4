"""What an owner shows and logs in trouble, against the broker in memory."""

import json
import random
from itertools import islice
from types import SimpleNamespace as Fields

import pytest

from streamred.config.model import Config, Destination, Grouping, Input, TableConfig
from streamred.service.durability import snapshots
from streamred.service.tables.owner import OwnedTable
from streamred.service.tables.table import Host
from streamred.service.telemetry.metrics import Metrics
from streamred.service.watcher import Sighting
from tests.service.test_simulation import AtOnce
from tests.support.judge import ATTRIBUTES, stream
from tests.support.memory_broker import Broker


class Rig:
    def __init__(self, folder):
        self.broker, self.metrics = Broker(random.Random(1)), Metrics()
        self.link = Fields(cluster=self.broker, answers=True, sightings={})
        self.link.watch = self.link.unwatch = lambda *_: None
        self.fleet = Fields(name="f", instance="i", link=self.link, confirms=lambda _: True)
        self.fleet.store, self.fleet.leases = snapshots.SnapshotStore(folder), {"t": 0}
        self._messages = stream(1, bad=0)
        self.send(20)

    def send(self, count, partition=None):
        for message in islice(self._messages, count):
            self.broker.produce(message, 1000, partition)

    def start(self, **settings):
        route = {"input": Input(topic="in"), "output": Destination("out")}
        settings = {"attributes": tuple(ATTRIBUTES), "id": "id", **route, **settings}
        table = TableConfig(group=Grouping(size=8, wait=0), **settings)
        config = Config(tables={"t": table}, kafka={"bootstrap_servers": "-"})
        return self.run(OwnedTable("t", config, Host(metrics=self.metrics), self.fleet))

    def run(self, table):
        self.link.sightings = {"in": Sighting(self.broker.topic("in"), self.broker.ends("in"))}
        for _ in range(30):
            for job in table.due():
                job()
        return table

    def journal(self):
        return [json.loads(record.value) for record in self.broker.read("out.t.journal")]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "ThreadPoolExecutor", AtOnce)
    return Rig(tmp_path)


def logged(caplog, text):
    return [record for record in caplog.records if text in record.getMessage()]


def test_a_partitions_later_record_wins_and_across_partitions_the_later_time(rig):
    table = rig.start(upsert=True)
    counts = []
    for deleted, timestamp, partition in (False, 5000, 0), (True, 4000, 1), (True, 3000, 0):
        item = {"id": "x", "decision": 0, "deleted": deleted, **dict.fromkeys(ATTRIBUTES, 1)}
        rig.broker.produce(json.dumps(item).encode(), timestamp, partition)
        counts.append(rig.run(table).document()["objects"])
    assert counts == [21, 21, 20]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("expired", [0, 7])
def test_an_added_partition_is_read_whole_or_stops_the_table(rig, restart, expired):
    table = rig.start()
    rig.broker.partitions, rig.broker.expired["in", 3] = 4, expired
    rig.send(10, partition=3)
    shown = (rig.start() if restart else rig.run(table)).document()
    assert (shown["state"], shown["seen"]) == (("stopped", 20) if expired else ("running", 30))
    assert not expired or "partition 3: offset 0 is needed" in shown["problem"]


def test_an_idle_table_shows_an_outage_and_needs_no_new_claim_after_it(rig):
    table, entries = rig.start(), rig.journal()
    for rig.link.answers, state in (False, "waiting"), (True, "running"):
        assert rig.run(table).document()["state"] == state
        labels = {"table": "t", "state": state}
        assert rig.metrics.registry.get_sample_value("streamred_table_state", labels) == 1
    assert rig.journal() == entries


def test_rejections_are_logged_at_once_and_then_summed_up(rig, caplog):
    table = rig.start(decision="fault")
    [first] = logged(caplog, "objects rejected")
    assert (first.count, first.dead_letters) == (8, "out.rejected") and "fault" in first.first
    table.leaving = True
    rig.run(table)
    assert [record.count for record in logged(caplog, "objects rejected")] == [8, 12]


def test_a_warning_is_logged_once(rig, caplog):
    assert rig.start(attributes=(*ATTRIBUTES, "typo")).document()["seen"] == 20
    assert len(logged(caplog, "No object has a value for 'typo'")) == 1


@pytest.mark.parametrize("retention", ["-1", "604800000"])
def test_an_output_that_can_expire_is_warned_of(rig, caplog, retention):
    lasting = rig.broker.topic_settings("out")
    output = lasting | {"retention.ms": retention}
    rig.broker.topic_settings = lambda name: output if name == "out" else lasting
    assert rig.start().state == "running"
    assert len(logged(caplog, "output topic can expire")) == (retention != "-1")


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_stop_in_mid_commit_reaches_the_journal_if_the_table_is_still_ours(rig, confirmed):
    answers = iter([True, confirmed])
    rig.broker.denied, rig.fleet.confirms = {"out"}, lambda _: next(answers)
    assert rig.start().state == "stopped"
    assert (rig.journal()[-1].get("state") == "stopped") == confirmed
    assert rig.broker.epoch == 1 + confirmed
