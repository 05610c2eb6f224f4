"""Raw readings on a topic give the objects of a pandas group-by."""

import json
import time
from pathlib import Path

import jsonschema
import pandas as pd
import pytest

from streamred.config.model import Grouping
from streamred.engine.reducer import Reducer
from streamred.model.settings.inputs import Input
from streamred.readings import aggregator
from streamred.service.events import Event
from streamred.service.memory import allowance
from tests.service.readings.mill import Mill
from tests.support.readings import EVERY, SHAPES, assert_same, messages
from tests.support.rig import DEAD_LETTERS, JOURNAL, logged, shown


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", ["in order", "partitions", "shuffled with repeats"])
@pytest.mark.parametrize("labels", ["early", "late"])
def test_the_objects_depend_on_no_order(rig, shape, order, labels):
    mill, dice = Mill(rig, shape), rig.broker.dice
    if order == "shuffled with repeats":
        mill.messages += dice.sample(mill.messages, len(mill.messages) // 4)
        dice.shuffle(mill.messages)
    mill.send(partition=0 if order == "in order" else None)
    if labels == "early":
        mill.label()
    table = mill.finish(mill.make())
    if labels == "late":
        assert set(mill.held()["decision"]) == {"none"}
        mill.label()
        rig.catch_up(table)
    mill.check()
    assert bool(rig.metric("relabelled_objects_total")) == (labels == "late")
    assert rig.metric("readings_total") == len(mill.messages) and not rig.read(DEAD_LETTERS)


@pytest.mark.parametrize("shape", ["scans", "telegraf"])
def test_each_reading_can_have_the_class(rig, shape):
    mill = Mill(rig, shape, labels=None)
    mill.send()
    mill.finish(mill.make())
    mill.check()


@pytest.mark.parametrize("by", ["machine", "@key"])
def test_the_key_can_be_held_out_though_it_is_no_sensor(rig, by):
    mill = Mill(rig, "tags")
    more = {"hold_out": by, "alpha": "auto", "readings": {"by": by}}
    for machine, scans in mill.scans.groupby("machine"):
        for message in messages("tags", scans):
            rig.broker.produce(message, int(1000 * time.time()), key=machine.encode())
    mill.label()
    mill.finish(mill.make(**more))
    held = rig.objects(**mill.settings(**more))
    machines = [held.texts.get(code) for code in held.group.lo[:, -1]]
    assert machines == [name.partition("@")[0] for name in held.names]
    assert_same(mill.held(**more).iloc[:, [*range(16), -1]], mill.expected())


def test_its_events_have_every_field_of_the_schema(mill, rig):
    mill.send()
    mill.label()
    mill.start(alpha="auto", group=Grouping(wait=0))
    schema = json.loads((Path(__file__).parents[3] / "docs/event.schema.json").read_text())
    event = rig.read("out")[-1]
    jsonschema.validate(event, schema)
    assert {*event, "silent"} == schema["properties"].keys() == set(Event.__struct_fields__)


def test_a_table_that_prints_its_events_reads_both_topics(mill, rig):
    mill.send()
    mill.label()
    table = mill.finish(rig.make_printing(events := [], **mill.settings()))
    assert shown(table)["objects"] == len(mill.expected()) and not rig.read(JOURNAL)
    assert {event.label_offsets == rig.broker.ends("labels") for event in events} == {True}


def test_the_last_windows_close_by_the_real_time_and_then_nothing_is_written(mill, rig):
    mill.send()
    mill.label()
    table = mill.start()
    windows = shown(table)["windows"]
    assert windows["open"] == rig.metric("open_windows") == rig.metric("keys") == 3
    assert windows["spans"] == rig.metric("spans") == len(mill.log)
    entries = rig.read(JOURNAL)
    mill.finish(table)
    every = len(mill.scans.groupby(["machine", mill.scans["time"] // EVERY]))
    assert rig.metric("straddling_windows") == every - len(mill.expected()) > 0
    assert rig.metric("open_windows") == 0 and len(rig.read(JOURNAL)) == len(entries) + 1
    mill.finish(table)
    assert len(rig.read(JOURNAL)) == len(entries) + 1


def test_a_window_waits_for_its_span_until_the_default_applies(mill, rig):
    mill.send()
    table = mill.finish(mill.make(log={"wait": 7200}))
    assert shown(table)["objects"] == 0 and rig.metric("waiting_objects") == 75
    mill.label()
    rig.catch_up(table)
    assert "none" not in set(mill.held()["decision"])
    rig.elapsed += 7200
    rig.run(table)
    mill.check()
    assert rig.metric("waiting_objects") == rig.metric("relabelled_objects_total") == 0


def test_spans_are_corrected_and_withdrawn_and_a_bad_one_is_a_dead_letter(mill, rig):
    mill.send()
    mill.label()
    table, log = mill.finish(mill.make()), mill.log.copy()
    log.loc[0, ["end", "fault"]] = log.loc[0, "end"] - 70, "other"
    mill.label(log[:1])
    mill.send_span(id=log.loc[1, "id"], deleted=True)
    mill.send_span(id="bad", machine="pump0", start="soon", fault="leak")
    rig.catch_up(table)
    mill.check(log.drop(1))
    [letter] = rig.broker.read(DEAD_LETTERS)
    headers = dict(letter.headers)
    assert (headers["streamred_topic"], headers["streamred_reason"]) == (b"labels", b"bad_time")
    committed = {topic: rig.broker.committed_offsets("", topic) for topic in ("in", "labels")}
    assert committed == {topic: rig.broker.ends(topic) for topic in committed}
    assert rig.metric("label_lag_records", partition="0") == 0


def test_the_readings_wait_for_a_backlog_of_spans(mill, rig):
    mill.send()
    mill.label()
    table = rig.run(mill.make(group=Grouping(size=1, wait=0)), 1)
    rig.broker.offline.add(("labels", 1))
    assert shown(rig.run(table))["readings"] == 0 and "labels" in shown(table)["problem"]
    rig.broker.offline.clear()
    mill.finish(table)
    mill.check()
    assert rig.metric("relabelled_objects_total") == 0


def test_keys_and_spans_past_their_limits_are_dead_letters(mill, rig, monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_KEYS", 2)
    monkeypatch.setattr(aggregator, "MAX_SPANS", 1)
    mill.send(partition=0)
    mill.label(mill.log[mill.log["machine"] == "pump1"])
    mill.start()
    before, letters = mill.held(), rig.broker.read(DEAD_LETTERS)
    reasons = [dict(letter.headers)["streamred_reason"] for letter in letters]
    assert reasons.count(b"too_many_spans") == (mill.log["machine"] == "pump1").sum() - 1 > 0
    assert reasons.count(b"too_many_keys") == len(mill.scans) // 3
    assert {json.loads(letter.value)["machine"] for letter in letters} == {"pump1", "pump2"}
    mill.start()
    assert mill.held().equals(before) and len(rig.broker.read(DEAD_LETTERS)) == len(letters)


def test_the_memory_limit_counts_windows_that_are_not_in_the_table(mill, rig, monkeypatch):
    mill.send()
    monkeypatch.setattr(allowance, "memory_limit", lambda: 8 * 10_000)
    stopped = shown(mill.start(log={"default": None}))
    assert stopped["state"] == "stopped" and "without a label" in stopped["problem"]
    monkeypatch.setattr(allowance, "memory_limit", lambda: 1 << 32)
    mill.label()
    mill.finish(mill.make())
    mill.check()


def test_a_file_of_labels_is_followed_and_no_replay_reads_it(rig, tmp_path):
    mill = Mill(rig, labels=Input(file=str(tmp_path / "log.csv")))
    mill.send()
    table = rig.run(mill.make())
    assert shown(table)["state"] == "waiting" and "log.csv" in shown(table)["problem"]
    mill.label()
    mill.finish(table)
    mill.check()
    assert rig.metric("relabelled_objects_total") == 0

    log = mill.log.drop(1)
    log.loc[0, "fault"] = "other"
    mill.label(log)
    rig.run(table)
    assert [len(step["spans"]) for step in rig.steps() if step["spans"]] == [len(mill.log), 2]
    (tmp_path / "log.csv").unlink()
    assert "stay as they were" in shown(rig.run(table))["problem"]
    assert rig.status(**mill.settings()).state == "waiting" and not rig.snapshots()
    mill.check(log)

    mill.label(log)
    steps = rig.steps()
    assert shown(rig.run(table))["state"] == shown(mill.start())["state"] == "running"
    assert rig.steps() == steps and rig.status(**mill.settings()).state == "running"


@pytest.mark.parametrize("by", ["machine", None])
def test_a_file_without_ids_is_followed_through_edits_and_restarts(rig, tmp_path, by):
    mill = Mill(rig, labels=Input(file=str(tmp_path / "log.csv")))
    settings = {"log": {"id": None, "by": None}, "readings": {"by": by}}
    log = mill.log.drop(columns="id").query("machine == 'pump1'").reset_index(drop=True)
    mill.scans = mill.scans.query("machine == 'pump1'")
    mill.send(messages("scans", mill.scans))
    for shift in 0, -70, 200, 0:
        log.loc[0, "end"] += shift
        mill.label(log)
        steps = len(rig.steps())
        mill.finish(mill.make(**settings))
        held = mill.held().rename(lambda name: name if by else f"pump1@{name}")
        assert_same(held, mill.expected(log))
    assert len(rig.steps()) == steps


def test_a_large_file_is_journalled_in_parts_and_its_bad_lines_are_logged(rig, tmp_path, caplog):
    mill = Mill(rig, labels=Input(file=str(tmp_path / "log.csv")))
    many = mill.log.sample(3000, replace=True, random_state=1).assign(id=range(3000))
    many["id"] = "x" * 400 + many["id"].astype(str)
    mill.label(pd.concat([many, mill.log[:1].assign(start="soon")]))
    assert shown(rig.run(mill.make()))["windows"]["spans"] == 3000
    assert sum(bool(step["spans"]) for step in rig.steps()) > 2
    assert len(logged(caplog, "rejected log.csv, line 3002")) == 1


def test_a_window_whose_class_is_one_too_many_leaves_the_table(mill, rig, monkeypatch, caplog):
    mill.send()
    table = mill.finish(mill.make())
    monkeypatch.setattr(Reducer, "excess_classes", lambda _, group: group.classes == "leak")
    mill.label(mill.log.assign(fault=["leak", "a", "b", "c"]))
    rig.catch_up(table)
    expected = mill.expected(mill.log.assign(fault=[None, "a", "b", "c"]))
    assert_same(mill.held(), expected)
    assert logged(caplog, "classes are too many")
