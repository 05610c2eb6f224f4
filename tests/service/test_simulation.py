"""Seeded crashes of the real table code, against a broker in memory.

Any request may be lost, lose its answer, or kill its sender. Former owners keep running, and the
fleet tells each of them that the table is theirs, so only the fence and the journal keep order.
"""

from collections import Counter
from contextlib import suppress

import pytest

from streamred.config.model import Grouping
from streamred.kafka.errors import UnreachableError
from streamred.model.errors import DataError
from streamred.model.settings.reduct import Window
from streamred.service.snapshots import parts
from tests.support.judge import stream
from tests.support.memory_broker import Crash
from tests.support.rig import JOURNAL, Rig, shown


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 500)


def simulate(rig, seed, alphas):
    broker, dice, upsert = rig.broker, rig.broker.dice, seed % 2 == 1
    size = 4 if "auto" in alphas else 1  # the scale of a very small table is not fitted
    messages = stream(seed, ids=20 * size if upsert else None, bad=0.1)
    rig.fleet.is_lone = False  # so a smaller window is refused, and the table goes on

    def start():
        return rig.make(
            upsert=upsert,
            alpha=dice.choice(alphas),
            window=Window(objects=size * dice.choice([12, 12, 12, 16])),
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
        if dice.random() < 0.02 and (stored := sorted(rig.folder.glob("*/*/*"))):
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
    assert alphas != FITTED or any((step["scale"] or {}).get("radius") for step in rig.steps())
    return broker.faults


STATED, FITTED, EITHER = [0.2, 0.4, 0.4, 0.4], ["auto"], ["auto", "auto", 0.4]


@pytest.mark.parametrize(
    ("seeds", "alphas"),
    [
        pytest.param(range(12), STATED, id="few"),
        pytest.param(range(12, 200), STATED, id="many", marks=pytest.mark.soak),
        pytest.param(range(4), FITTED, id="few auto", marks=pytest.mark.slow),
        pytest.param(range(12, 50), EITHER, id="many auto", marks=pytest.mark.soak),
    ],
)
def test_no_fault_loses_or_repeats_anything(seeds, alphas, tmp_path, monkeypatch):
    faults = Counter()
    for seed in seeds:
        print(f"seed {seed}")
        faults += simulate(Rig(tmp_path / str(seed), monkeypatch, seed), seed, alphas)
    assert faults["fenced"] and list(tmp_path.rglob("*.part"))
    for kind in "Fetch", "Produce", "EndTxn":
        for fault in Crash, UnreachableError:
            assert faults[kind, fault, True] and faults[kind, fault, False]


LOSSES = [
    ["journal"],
    ["retention"],
    ["journal", "retention"],
    ["input", "retention"],
    ["journal", "input"],
    ["journal", "input", "retention", "reset"],
]


def simulate_losses(rig, losses):
    """The broker also loses records, instances have their own folders, and an operator skips."""
    broker, dice, sent = rig.broker, rig.broker.dice, 0
    settings, rig.fleet.is_lone = {"window": Window(objects=12), "alpha": 0.4}, False

    def start(instance=None):
        group, every = Grouping(size=dice.randint(1, 8), wait=0), dice.choice([0, 20, 1e9])
        return rig.make(instance or dice.choice("ab"), group=group, every=every, **settings)

    def operate(command, *arguments):
        risk, broker.risk = broker.risk, 0
        with suppress(DataError):  # the table's stop may not have reached the journal yet
            command(*arguments, **settings)
        broker.risk = risk

    def lose(loss):
        place = (JOURNAL, 0) if loss == "journal" else ("in", dice.randrange(3))
        offset = max(broker.expired[place], broker.end(*place) - dice.randint(1, 15))
        if loss == "retention":
            broker.expired[place] = offset
        elif loss == "reset":
            operate(rig.reset, "earliest")
        else:
            broker.truncate(*place, offset)
            broker.epoch, broker.open = broker.epoch + 1, []  # its producer's sequence is broken

    broker.risk, table = 0.02, start()
    for _ in range(300):
        sent += len(rig.send(dice.random() < 0.4))
        if dice.random() < 0.02:
            lose(dice.choice(losses))
        if dice.random() < 0.02:
            table.leave()
        try:
            rig.run(table, 1)
        except Crash:
            table = start()
        assert "unexpected" not in str(table.error)
        if table.finished:
            table = start()
        if table.needs_operator and dice.random() < 0.2:
            operate(rig.skip)

    broker.risk, table = 0, start()
    for attempt in range(12):
        if shown(rig.run(table))["state"] == "waiting" and attempt < 2:
            table = start(rig.left_to[-1])  # as the fleet would
        elif table.needs_operator:
            operate(rig.skip)
    now, events = shown(table), rig.read("out")
    assert now["state"] == "running" or rig.read(JOURNAL)[-1]["base"] is None
    assert [event["version"] for event in events] == list(range(1, len(events) + 1))
    assert now["state"] != "running" or not now["objects"] or now["reduct"] == events[-1]["reduct"]
    if losses == ["journal"] and now["state"] == "running":
        seen = [event["seen"] for event in events]
        assert now["seen"] == sent and seen == sorted(set(seen))
    return {step["kind"] for step in rig.steps()}


@pytest.mark.parametrize(
    "seeds",
    # With seed 192, a snapshot is the base of a repair that the journal then loses.
    [[*range(12), 192], pytest.param(range(12, 300), marks=pytest.mark.soak)],
    ids=["few", "many"],
)
def test_no_loss_on_the_broker_repeats_a_version_or_leaves_a_table_stuck(
    seeds, tmp_path, monkeypatch
):
    kinds = set()
    for seed in seeds:
        print(f"seed {seed}")
        rig = Rig(tmp_path / str(seed), monkeypatch, seed)
        kinds |= simulate_losses(rig, LOSSES[seed % len(LOSSES)])
    assert {"skip", "repair"} <= kinds
