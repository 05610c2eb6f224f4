"""Seeded crashes of the real table code, against a broker in memory.

Any request may be lost, lose its answer, or kill its sender. Former owners keep running, and the
fleet tells each of them that the table is theirs, so only the fence and the journal keep order.
"""

import random
from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace as Fields

import pytest
from kafka import errors

from streamred.config.model import (
    Config,
    Destination,
    Grouping,
    Input,
    SnapshotsConfig,
    TableConfig,
    WindowConfig,
)
from streamred.service.durability import snapshots
from streamred.service.tables.owner import OwnedTable
from streamred.service.tables.table import Host
from streamred.service.watcher import Sighting
from tests.support.judge import ATTRIBUTES, judge, stream
from tests.support.memory_broker import Broker, Crash


class AtOnce:
    """In place of the snapshot threads, whose timing no seed decides."""

    def __init__(self, *_, **__):
        pass

    def submit(self, function, *arguments):
        done = Future()
        done.set_result(function(*arguments))
        return done


def simulate(seed, folder):
    dice = random.Random(seed)
    broker, upsert = Broker(dice), seed % 2 == 1
    messages = stream(seed, ids=20 if upsert else None, bad=0.1)
    link = Fields(cluster=broker, answers=True, watch=lambda *_: None, unwatch=lambda _: None)
    store = snapshots.SnapshotStore(folder)
    fleet = Fields(name="f", instance="i", link=link, store=store, confirms=lambda _: True)

    def start():
        table = TableConfig(
            input=Input(topic="in"),
            output=Destination("out"),
            attributes=tuple(ATTRIBUTES),
            id="id",
            upsert=upsert,
            alpha=dice.choice([0.2, 0.4, 0.4, 0.4]),
            window=WindowConfig(objects=dice.choice([12, 12, 12, 16])),
            group=Grouping(size=dice.randint(1, 8), wait=0),
        )
        every = SnapshotsConfig(every=dice.choice([0, 1e9]))
        config = Config(tables={"t": table}, kafka={"bootstrap_servers": "-"}, snapshots=every)
        return OwnedTable("t", config, Host(), fleet)

    def turn(table):
        link.sightings = {"in": Sighting(broker.topic("in"), broker.ends("in"))}
        dice.choice([table.read, table.work])()
        assert table.error is None

    broker.risk, owners = 0.03, [start()]
    for now in range(500):
        if dice.random() < 0.3:
            broker.produce(next(messages), 1000 + now + dice.randint(-20, 20))
        if not owners or dice.random() < 0.01:
            owners = [*owners[-1:], start()]
        if dice.random() < 0.02 and (stored := sorted(folder.glob("*/*.snapshot"))):
            dice.choice(stored).write_bytes(b"torn")
        table = dice.choices(owners, weights=[1, 10][-len(owners) :])[0]
        try:
            turn(table)
        except Crash:
            owners.remove(table)

    broker.risk, last = 0, start()
    ends = {str(partition): end for partition, end in broker.ends("in").items()}
    for _ in range(2000):
        turn(last)
        if {str(p): at for p, at in last.document().get("offsets", {}).items()} == ends:
            break
    records = {(p, record.offset): record for p in range(3) for record in broker.read("in", p)}
    judge(records, *map(broker.read, ["out.t.journal", "out", "out.rejected"]))
    return broker.faults


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.soak)], ids=["few", "many"]
)
def test_no_fault_loses_or_repeats_anything(seeds, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "ThreadPoolExecutor", AtOnce)
    faults = Counter()
    for seed in seeds:
        print(f"seed {seed}")
        faults += simulate(seed, tmp_path / str(seed))
    assert faults["fenced"]
    for kind in "Fetch", "Produce", "EndTxn":
        for fault in Crash, errors.KafkaTimeoutError:
            assert faults[kind, fault, True] and faults[kind, fault, False]
