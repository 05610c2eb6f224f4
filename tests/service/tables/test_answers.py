"""A running table's verdicts, silences and rejections, through the broker in memory."""

import json
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from streamred.cli import tables
from streamred.config import loader
from streamred.config.model import Grouping, Input, TableConfig
from streamred.model.errors import UsageError
from streamred.service.memory.allowance import MemoryBudget
from streamred.service.sinks.console import ConsoleSink
from streamred.service.sources.file import FileSource
from streamred.service.tables.answers import Allowance
from streamred.service.tables.files import stream_file
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.table import Table
from tests.support.pump import COST, SENSORS, SPARES, Pump
from tests.support.rig import DEAD_LETTERS, JOURNAL, OUTPUT, logged, shown

PUMP = {"attributes": SENSORS, "alpha": "auto", "cost": COST, "group": Grouping(size=50, wait=0)}


def send(rig, table, messages):
    for message in messages:
        rig.broker.produce(message, int(1000 * time.time()), 0)
    return rig.catch_up(table)


def started(rig, size=300, **settings):
    pump = Pump()
    return send(rig, rig.make(**PUMP | settings), pump.messages(size)), pump


def verdicts(attributes):
    return {name: one["verdict"] for name, one in attributes.items() if one["verdict"] != "unused"}


def test_verdicts_are_in_the_document_the_metrics_and_status(rig, monkeypatch):
    table, _ = started(rig)
    attributes = shown(table)["attributes"]
    assert list(attributes) == list(SENSORS)
    assert verdicts(attributes) == {"flow": "essential", "heat": "replaceable"}
    assert attributes["heat"]["substitutes"][0]["attributes"] == ["casing"]
    assert rig.metric("attribute_verdict", attribute="heat", verdict="replaceable") == 1
    assert rig.metric("attribute_verdict", attribute="heat", verdict="unused") is None
    assert (
        rig.metric("attribute_tenure_ratio", attribute="flow") == attributes["flow"]["share"] > 0.9
    )
    assert rig.status(**PUMP).attributes == table.monitor.answers.verdicts()

    monkeypatch.setattr(loader, "load", lambda _: rig.config(**PUMP))
    printed = " ".join(CliRunner().invoke(tables.commands, ["status"]).output.split())
    assert "heat replaceable" in printed and "casing (" in printed and "s5 unused 0%" in printed

    entries = len(rig.read(JOURNAL))
    rig.run(table)
    assert len(rig.read(JOURNAL)) == entries
    table.monitor.remove()
    assert rig.metric("attribute_tenure_ratio", attribute="flow") is None


@pytest.mark.parametrize("size", [5, 50, 10_000])
def test_unplugging_the_spares_costs_no_object_and_broken_ones_are_still_rejected(rig, size):
    table, pump = started(rig, group=Grouping(size=size, wait=0))
    broken = [*pump.messages(1, SENSORS), *pump.messages(1, SENSORS[1:])]
    for _ in range(3):
        send(rig, table, pump.messages(20, SPARES) + broken + pump.messages(30, SPARES))
    document = shown(table)
    assert (document["objects"], document["silent"], document["problem"]) == (450, [*SPARES], None)
    assert (
        document["rejected"] == {"too_many_missing": 6} and len(rig.broker.read(DEAD_LETTERS)) == 6
    )
    assert document["dependency"] > 0.9 and document["reduct"] == ["flow", "heat"]


def test_a_stated_limit_is_obeyed_for_the_sensors_that_still_arrive(rig):
    table, pump = started(rig, max_missing=0.1)
    send(rig, table, pump.messages(1, ["s1"]) + pump.messages(9))
    assert shown(table)["objects"] == 309
    send(rig, table, pump.messages(150, SPARES))
    held = shown(table)["objects"]
    send(rig, table, pump.messages(30, SPARES) + pump.messages(1, [*SPARES, "casing"]))
    assert shown(table)["objects"] == held + 30


@pytest.mark.parametrize("alpha", ["auto", 0.3])
@pytest.mark.parametrize("snapshot", [False, True])
def test_a_silence_is_announced_and_survives_a_crash(rig, caplog, alpha, snapshot):
    settings = {"alpha": alpha, "every": 1 if snapshot else 1e9}
    table, pump = started(rig, 100, **settings)
    dead = shown(table)["reduct"][-1]
    out = {*SENSORS} - {"flow", "heat", "casing", *shown(table)["reduct"]}
    send(rig, table, pump.messages(60, out) + pump.messages(2, SENSORS[1:]))
    assert bool(rig.snapshots()) == snapshot

    table = send(rig, rig.make(**PUMP | settings), pump.messages(200, {*out, dead}))
    [event] = [event for event in rig.read(OUTPUT) if dead in event["removed"]]
    assert event["cause"] == "silence" and dead in event["silent"]
    before, history = shown(table), [v.event.version for v in table.monitor.answers.versions]
    assert (
        before["attributes"][dead]["verdict"]
        == rig.status(**PUMP).attributes[dead].verdict
        == "silent"
    )

    tenure, table = table.monitor.answers.tenure, rig.start(**PUMP | settings)
    same = "version", "objects", "reduct", "silent", "positive"
    assert [shown(table)[key] for key in same] == [before[key] for key in same]
    assert table.monitor.answers.tenure == tenure
    assert [v.event.version for v in table.monitor.answers.versions] == history
    assert history == [event["version"] for event in rig.read(OUTPUT)]
    assert not logged(caplog, "replays to another table")


def test_steps_of_release_0_1_0_replay_under_its_limit_and_the_table_then_moves_on(rig, caplog):
    with pytest.MonkeyPatch.context() as released:
        schema = TableConfig.schema
        old = {"max_missing": 0.5, "counts_silent": True}
        released.setattr(TableConfig, "schema", lambda table: replace(schema(table), **old))
        table, pump = started(rig, 100)
        assert shown(send(rig, table, pump.messages(30, SPARES)))["objects"] == 100
    table = rig.start(**PUMP)
    assert shown(table)["objects"] == 100 and not logged(caplog, "replays to another table")
    assert shown(send(rig, table, pump.messages(30, SPARES)))["objects"] == 130


def test_events_give_settings_and_a_reset_as_their_cause(rig):
    table, _ = started(rig)
    rig.stop(table)
    rig.stop(rig.start(**PUMP, exclude=("heat",)))
    assert rig.read(OUTPUT)[-1]["cause"] == "settings"
    count = len(rig.read(OUTPUT))
    rig.reset("earliest", **PUMP)
    rig.catch_up(rig.make(**PUMP))
    assert (rig.read(OUTPUT)[0]["cause"], rig.read(OUTPUT)[count]["cause"]) == ("objects", "reset")


def test_a_table_that_rejects_most_of_its_input_says_so_until_it_is_mended(rig):
    table, pump = started(rig, 50)
    send(rig, table, [b"{"] * 10)
    assert "rejecting" not in shown(table)
    send(rig, table, [b'{"flow": 1}'] * 200)
    for _ in range(2):
        document, status = shown(table), rig.status(**PUMP)
        assert document["rejecting"] == vars(status.rejecting)
        assert status.rejecting.reason == "no_class" and status.rejecting.share > 0.8
        assert document["problem"] == status.problem and "mostly as no_class" in status.problem
        send(rig, table, [b'{"flow": 1}'])
        table = rig.start(**PUMP)
    send(rig, table, pump.messages(250))
    assert shown(table)["problem"] is None and rig.status(**PUMP).problem is None


def test_a_deleted_witness_leaves_the_history_and_the_view(rig):
    table, _ = started(rig, upsert=True)
    answers = table.monitor.answers
    pair = answers.versions[-1].witnesses["flow"]
    name, (value, _) = pair.objects[0][0], pair.values["flow"]
    sent = next(row for row in Pump().rows(300) if row["id"] == name)
    assert list(value) == sent["flow"] and pair.objects[0][1] == sent["decision"]

    def is_shown():
        return (
            (answers.view.objects.values[:, :2] == [sent["flow"], sent["heat"]])
            .all(axis=(1, 2))
            .any()
        )

    assert is_shown() and answers.what_if(["heat"]).reduct == ["flow", "casing"]
    send(rig, table, [json.dumps({"id": name, "deleted": True}).encode()])
    pairs = [answers.witnesses, *(version.witnesses for version in answers.versions)]
    assert not is_shown() and answers.witnesses.keys() == {"flow", "heat"}
    assert all(name not in dict(pair.objects) for some in pairs for pair in some.values())
    rig.stop(table)
    with pytest.raises(UsageError, match="not running here"):
        answers.what_if(["heat"])


def test_witnesses_show_a_category_by_its_text(rig):
    table = rig.make(attributes=("mode",), categories=("mode",))
    send(rig, table, [b'{"mode": "<idle>", "decision": 0}', b'{"mode": "run", "decision": 1}'])
    assert table.monitor.answers.witnesses["mode"].values == {"mode": ("<idle>", "run")}


def test_a_busy_process_rests_between_assessments(rig):
    allowance = Allowance()
    allowance.charge(0.2, is_busy=True)
    assert allowance.is_free()
    allowance.charge(1, is_busy=True)
    rig.elapsed += 37
    assert not allowance.is_free()
    rig.elapsed += 2
    assert allowance.is_free()


def test_the_history_of_accuracy_is_bounded_and_reaches_from_the_start_to_now(rig):
    table, pump = started(rig, 50, alpha=0.8, window=50)
    first = table.monitor.answers.accuracy[0]
    for _ in range(230):
        rig.broker.produce(pump.messages(1)[0], int(1000 * time.time()), 0)
        rig.elapsed += 1
        rig.run(table, 2)
    points = rig.catch_up(table).monitor.answers.accuracy
    assert 100 <= len(points) <= 200 and points[0].time < first.time + 10 and points[-1].seen == 280


def test_a_file_has_shares_of_its_objects_and_keeps_its_answers_when_it_ends(rig, tmp_path):
    pump, file, events = Pump(), tmp_path / "pump.jsonl", []
    file.write_bytes(b"\n".join(pump.messages(300) + pump.messages(300, ["heat"])))
    config = TableConfig(input=Input(file=str(file)), group=Grouping(size=100), cost=COST)
    monitor = Monitor("t", rig.metrics)
    parts = FileSource("t", config), ConsoleSink(events.append, monitor), monitor, MemoryBudget()
    table = rig.run(Table(config, *parts))
    heat = shown(table)["attributes"]["heat"]
    assert table.finished and (events[-1].cause, events[-1].seen) == ("silence", 500)
    assert (heat["verdict"], heat["share"], heat["since"]) == ("silent", 0.8, None)
    assert "flow" not in monitor.answers.what_if(["flow"]).reduct


@pytest.mark.parametrize("size", [40, 10_000])
def test_a_file_loses_no_object_to_unplugged_spares(tmp_path, size):
    pump, file = Pump(), tmp_path / "pump.jsonl"
    lines = pump.messages(200) + pump.messages(1, SENSORS[1:]) + pump.messages(9)
    file.write_bytes(b"\n".join(lines + pump.messages(200, SPARES)))
    config = TableConfig(input=Input(file=str(file)), group=Grouping(size=size), cost=COST)
    *_, last = stream_file("t", config)
    assert len(last.reducer) == 409 and last.reducer.reduct == ["flow", "heat"]


@pytest.mark.parametrize(("backlog", "is_read_first"), [(500, True), (4000, False)])
def test_verdicts_wait_for_a_backlog_but_not_for_long(rig, backlog, is_read_first):
    for message in Pump().messages(backlog):
        rig.broker.produce(message, int(1000 * time.time()), 0)
    table = rig.make(**PUMP)
    answers = table.monitor.answers
    for _ in range(50):
        if rig.run(table, 1).monitor.answers.assessment:
            break
    assert answers.assessment and (answers.seen > 0.7 * backlog) == is_read_first
