"""Seeded crashes of the real table code, against a broker in memory.

Any request may be lost, lose its answer, or kill its sender. Former owners keep running, and the
fleet tells each of them that the table is theirs, so only the fence and the journal keep order.
"""

from collections import Counter

import pytest

from streamred.config.model import Grouping
from streamred.kafka.errors import UnreachableError
from streamred.model.settings import Window
from tests.support.judge import stream
from tests.support.memory_broker import Crash
from tests.support.rig import Rig, shown


def simulate(rig, seed):
    broker, dice, upsert = rig.broker, rig.broker.dice, seed % 2 == 1
    messages = stream(seed, ids=20 if upsert else None, bad=0.1)
    rig.fleet.is_lone = False  # so a smaller window is refused, and the table goes on

    def start():
        return rig.make(
            upsert=upsert,
            alpha=dice.choice([0.2, 0.4, 0.4, 0.4]),
            window=Window(objects=dice.choice([12, 12, 12, 16])),
            group=Grouping(size=dice.randint(1, 8), wait=0),
            every=dice.choice([0, 1e9]),
        )

    def turn(table):
        rig.elapsed += dice.choice([0.1, 1, 10])
        rig.look()
        if jobs := table.due():
            dice.choice(jobs)()
        assert table.error is None

    broker.risk, owners = 0.03, [start()]
    for now in range(500):
        if dice.random() < 0.3:
            broker.produce(next(messages), 1000 + now + dice.randint(-20, 20))
        if dice.random() < 0.01:
            broker.elect("in", dice.randrange(3))
        if not owners or dice.random() < 0.01:
            owners = [*owners[-1:], start()]
        if dice.random() < 0.02 and (stored := rig.snapshots()):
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
        if {str(p): at for p, at in shown(last).get("offsets", {}).items()} == ends:
            break
    rig.judge()
    assert {step["kind"] for step in rig.steps()} <= {"start", "settings", "group"}
    return broker.faults


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.soak)], ids=["few", "many"]
)
def test_no_fault_loses_or_repeats_anything(seeds, tmp_path, monkeypatch):
    faults = Counter()
    for seed in seeds:
        print(f"seed {seed}")
        faults += simulate(Rig(tmp_path / str(seed), monkeypatch, seed), seed)
    assert faults["fenced"]
    for kind in "Fetch", "Produce", "EndTxn":
        for fault in Crash, UnreachableError:
            assert faults[kind, fault, True] and faults[kind, fault, False]
