"""Open windows and spans come through crashes, losses and changes of settings."""

import json
from collections import Counter

import pytest

from streamred.config.model import Grouping
from streamred.kafka.errors import UnreachableError
from streamred.model.settings.inputs import Input
from streamred.model.settings.reduct import Window
from testkit.telemetry import SENSORS
from tests.service.readings.mill import TOPIC, Mill
from tests.support import naive
from tests.support.memory_broker import Crash
from tests.support.readings import EVERY, SHAPES, assert_same
from tests.support.rig import DEAD_LETTERS, JOURNAL, Rig, logged, shown


def assert_true(held, reduct, scale):
    radii = [scale["radius"].get(name, 0) for name in SENSORS]
    lows, highs = (held.group.lo - radii).tolist(), (held.group.hi + radii).tolist()
    bounds = [list(zip(*pair, strict=True)) for pair in zip(lows, highs, strict=True)]
    table, columns = list(zip(bounds, held.group.classes, strict=True)), map(SENSORS.index, reduct)
    if len(table) and not any(value != value for row in lows for value in row):
        assert naive.is_reduct(table, [*columns], scale["alpha"], tolerance=scale["tolerance"])


def simulate(rig, seed):
    """Any request may be lost or kill its sender, and former owners keep running."""
    broker, dice = rig.broker, rig.broker.dice
    labels = Input(file=str(rig.folder / "log.csv")) if seed % 4 == 3 else TOPIC
    mill, alpha = Mill(rig, [*SHAPES][seed % 3], labels, seed), dice.choice([0.3, "auto"])
    rig.folder.mkdir()
    mill.label(mill.log[:1].assign(fault="a slip"))
    if seed % 2:
        mill.messages += dice.sample(mill.messages, 50)
        dice.shuffle(mill.messages)
    pieces = [mill.messages[n : n + 50] for n in range(0, len(mill.messages), 50)]
    pieces = [[*piece, b"bad"] for piece in pieces]

    def start():
        group = Grouping(size=dice.randint(1, 8) * (8 if mill.shape == "tags" else 1), wait=0)
        return mill.make(alpha=alpha, group=group, every=dice.choice([0, 5, 1e9]))

    broker.risk, owners, label_at = 0.03, [start()], dice.randrange(200)
    for turn in range(200):
        for piece in pieces[turn * len(pieces) // 200 : (turn + 1) * len(pieces) // 200]:
            mill.send(piece)
        if turn == label_at:
            mill.label()
        if not owners or dice.random() < 0.02:
            owners = [*owners[-1:], start()]
        table = dice.choices(owners, weights=[1, 10][-len(owners) :])[0]
        rig.elapsed += dice.choice([0, 1, 30])
        try:
            assert rig.run(table, 1).error is None
        except Crash:
            owners.remove(table)
        if turn % 50 == 49 and rig.steps():
            broker.risk = 0
            held, broker.risk = rig.objects(**mill.settings()), 0.03
            if held.step.announced:
                assert held.step.reduct == rig.read("out")[-1]["reduct"]
                assert_true(held, held.step.reduct, rig.steps()[-1]["scale"])

    broker.risk = 0
    now = shown(mill.finish(start()))
    mill.check()
    assert now["readings"] == len(mill.messages) and len(broker.read(DEAD_LETTERS)) == len(pieces)
    assert {step["kind"] for step in rig.steps()} == {"start", "group"}
    return broker.faults


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(1, 2), id="few"),
        pytest.param(range(2, 14), id="more", marks=pytest.mark.slow),
        pytest.param(range(14, 150), id="many", marks=pytest.mark.soak),
    ],
)
def test_no_fault_loses_or_repeats_a_reading_or_a_span(seeds, tmp_path, monkeypatch):
    faults = Counter()
    for seed in seeds:
        print(f"seed {seed}")
        faults += simulate(Rig(tmp_path / str(seed), monkeypatch, seed), seed)
    assert {Crash, UnreachableError} <= {fault[1] for fault in faults}


@pytest.fixture
def halfway(mill):
    """A running table that has the spans and half of the readings. The rest is to come."""
    mill.label()
    mill.send(mill.messages[:190])
    table = mill.start()
    assert shown(table)["windows"]["open"]
    return table


@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_a_recovered_table_has_the_same_objects_in_the_same_order(mill, rig, caplog, ending):
    settings = {"window": Window(objects=30), "log": {"wait": 200}}
    rig.broker.dice.shuffle(mill.messages)
    mill.send()
    table = mill.start(**settings, every=3)
    mill.label()
    rig.catch_up(table)
    if ending == "stopped":
        rig.stop(table)
    before, names = shown(table), rig.objects(**mill.settings()).names
    assert rig.metric("dropped_readings_total") > 0
    rig.lose_snapshots()
    again = rig.run(mill.make(**settings), 1)
    assert shown(again)["windows"] == before["windows"] and rig.held(again) == names
    assert not logged(caplog, "another table")


@pytest.mark.parametrize("is_killed", [False, True])
def test_evidence_forgets_a_default_label_that_is_corrected(mill, rig, is_killed):
    mill.send()
    mill.label()
    mill.finish(table := mill.make())
    rig.stop(table)
    table, start = mill.start(), mill.scans["time"].max() // EVERY * EVERY - EVERY
    mill.send_span(id="late", machine="pump0", start=int(start), end=None, fault="rust")
    rig.catch_up(table)
    assert rig.metric("relabelled_objects_total") == 2
    evidence = shown(rig.run(mill.make(), 1) if is_killed else table)["evidence"]
    assert "rust" in {*evidence["classes"], *evidence["untested"]}


def test_a_snapshot_has_the_open_windows_and_the_spans(mill, rig, halfway):
    rig.stop(halfway)
    for topic in "in", "labels":
        for partition, end in rig.broker.ends(topic).items():
            rig.broker.expired[topic, partition] = end
    mill.send(mill.messages[190:])
    mill.finish(mill.make())
    mill.check()


def test_a_cut_journal_costs_no_reading_and_no_span(mill, rig, halfway):
    rig.broker.truncate(JOURNAL, 0, 2)
    mill.send(mill.messages[190:])
    assert shown(mill.finish(mill.make()))["readings"] == len(mill.messages)
    mill.check()
    assert "repair" in {step["kind"] for step in rig.steps()}


@pytest.mark.parametrize("loss", ["retention", "cut", "under a replay"])
def test_lost_spans_stop_the_table_until_they_are_skipped(mill, rig, halfway, loss):
    end, table = rig.broker.end("labels", 0), halfway
    if loss == "cut":
        rig.broker.truncate("labels", 0, end - 1)
    elif loss == "retention":
        rig.broker.produce(b"unread", 1000, 0, topic="labels")
        rig.broker.expired["labels", 0] = end + 1
    else:
        rig.broker.expired["labels", 0], table = 1, mill.make()
    mill.send(mill.messages[190:])
    now = shown(rig.run(table))
    assert now["state"] == "stopped" and "topic labels, partition 0" in now["problem"]
    assert "Partition 0 of the labels" in rig.skip(**mill.settings())
    mill.label()
    mill.finish(rig.run(table))
    mill.check()
    [skip] = [step for step in rig.steps() if step["kind"] == "skip"]
    assert list(skip["labels"]["skipped"]) == ["0"] and not skip["skipped"]


def test_a_withdrawal_that_compaction_may_have_taken_stops_the_table(mill, rig):
    span = {"machine": "pump0", "start": 0, "end": 1, "fault": "leak"}
    rig.stop(mill.start(log={"id": "@key"}))
    for key, value in (b"a", None), (b"b", json.dumps(span).encode()):
        rig.broker.produce(value, 1000, 0, key, topic="labels")
    rig.broker.compact("labels", 0, [0])
    rig.elapsed += 25 * 3600
    assert "deletions may be among them" in shown(mill.start(log={"id": "@key"}))["problem"]


def test_a_reset_to_the_end_still_reads_the_earlier_spans(mill, rig, halfway):
    rig.stop(halfway)
    rig.reset("end", **mill.settings())
    mill.scans = mill.scans[190:]
    mill.send(mill.messages[190:])
    mill.finish(mill.make())
    mill.check()


@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("readings.every", {"readings": {"every": 30}}),
        ("readings.by", {"readings": {"by": "state"}}),
        ("time", {"time": "other"}),
        ("labels.decision", {"log": {"decision": "cause"}}),
        ("labels.by", {"log": {"by": None}}),
        ("labels.input", {"log": {"input": Input(topic="other")}}),
        ("labels.input", {"log": {"input": Input(file="log.csv")}}),
    ],
)
def test_a_change_of_what_the_objects_mean_is_refused(mill, rig, halfway, named, change):
    rig.stop(halfway)
    steps, now = rig.steps(), shown(rig.run(mill.make(**change), 2))
    assert now["state"] == "stopped" and now["problem"].startswith(f"{named}: the objects held")
    assert rig.steps() == steps


def test_a_table_of_objects_does_not_become_one_of_readings(mill, rig):
    rig.send(8)
    rig.stop(rig.start())
    assert shown(rig.run(mill.make(), 2))["problem"].startswith("readings: the objects held")


def test_a_new_default_class_needs_a_permit_and_a_new_grace_none(mill, rig, halfway):
    rig.stop(halfway)
    change = {"readings": {"grace": 5}, "log": {"wait": 10}}
    rig.stop(mill.start(**change))
    assert [step["kind"] for step in rig.steps()].count("settings") == 1
    change["log"]["default"] = "healthy"
    assert "streamred apply" in shown(mill.start(**change))["problem"]
    assert "'healthy'" in rig.apply(**mill.settings(**change))
    mill.send(mill.messages[190:])
    mill.finish(mill.make(**change))
    rig.lose_snapshots()  # so that a replay crosses both changes
    assert_same(mill.held(), mill.expected(default="healthy"))


def test_a_dropped_sensor_needs_a_permit_even_if_only_waiting_windows_have_it(mill, rig):
    mill.send()
    rig.stop(mill.start(log={"default": None}))
    problem = shown(mill.start(log={"default": None}, attributes=SENSORS[1:]))["problem"]
    assert "75 windows" in problem and "streamred apply" in problem
