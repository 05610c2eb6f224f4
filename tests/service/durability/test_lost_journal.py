"""A journal that is cut, deleted or written by others costs no object and repeats no version."""

import dataclasses
import json
import uuid

import pytest

from streamred.config.model import Grouping
from streamred.model.settings.reduct import Window
from tests.support.rig import JOURNAL, logged, shown

SETTINGS = {"alpha": 0.4, "window": Window(objects=25)}


def check(rig, table, ids):
    assert shown(table)["state"] == "running"
    assert [item["id"] for item in rig.judge().held] == rig.held(table) == ids[-25:]


@pytest.mark.parametrize("ending", ["goes on", "killed", "stopped"])
@pytest.mark.parametrize("kept", [0, 5], ids=["all", "the end"])
def test_a_cut_journal(rig, caplog, ending, kept):
    ids, table = rig.send(80, partition=0), rig.start(**SETTINGS)
    if ending == "stopped" or not kept:
        rig.stop(table)
        rig.broker.expired["in", 0] = 80  # so only the snapshot has the objects
    version = shown(table)["version"]
    rig.broker.truncate(JOURNAL, 0, kept)
    assert all(step["version"] < version for step in rig.steps()), "no event's step was lost"
    ids += rig.send(40, partition=0)
    goes_on = ending == "goes on" and kept
    table = rig.run(table) if goes_on else rig.start(**SETTINGS)
    assert goes_on or logged(caplog, "lost the journal's last steps")
    assert shown(table)["version"] > version
    versions = [event["version"] for event in rig.read("out")]
    assert versions == list(range(1, len(versions) + 1))
    seen = [event["seen"] for event in rig.read("out")]
    assert seen == sorted(set(seen)), "a change was published twice"
    assert rig.held(rig.start(**SETTINGS)) == ids[-25:]


def test_a_replay_crosses_steps_that_the_journal_lacks(rig):
    ids, table = rig.send(80, partition=0), rig.start(**SETTINGS)
    rig.broker.truncate(JOURNAL, 0, 5)
    ids += rig.send(16, partition=0)
    rig.run(table)
    assert [step["sequence"] for step in rig.steps()] == [0, 1, 2, 3, 11, 12]
    table = rig.start(**SETTINGS)
    assert shown(table)["seen"] == 96 and rig.steps()[-1]["kind"] == "repair"
    assert rig.held(table) == ids[-25:]


@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_the_judge_accepts_a_repaired_journal(rig, ending):
    ids, table = rig.send(80, partition=0), rig.start(**SETTINGS)
    if ending == "stopped":
        rig.stop(table)
    rig.broker.truncate(JOURNAL, 0, 5)
    ids += rig.send(40, partition=0)
    check(rig, rig.start(**SETTINGS), ids)


def test_records_of_other_programs_are_passed_over(rig):
    ids = rig.send(20, partition=0)
    rig.start(**SETTINGS)
    for key, value in (None, b"hello"), (b"t", b'{"format": 9}'), (b"t", None), (b"t", b"\xff"):
        rig.broker.produce(value, 1000, 0, key, topic=JOURNAL)
    ids += rig.send(20, partition=0)
    assert rig.held(rig.start(**SETTINGS)) == ids[-25:]


@pytest.mark.parametrize("named", ["format 3", "colour"])
def test_an_entry_of_a_later_release_is_refused_by_name(rig, named):
    rig.send(20)
    rig.start()
    step = rig.steps()[0]
    step["format"] += named == "format 3"
    step["setup"]["settings"]["colour"] = 3
    rig.broker.produce(json.dumps(step).encode(), 1000, 0, b"t", topic=JOURNAL)
    entries, now = rig.read(JOURNAL), shown(rig.start())
    assert named in now["problem"] and "Upgrade" in now["problem"]
    assert now["state"] == "stopped" and rig.read(JOURNAL) == entries


def test_a_snapshot_from_a_branch_that_the_journal_has_left_is_not_used(rig):
    ids = rig.send(20, partition=0)
    rig.stop(rig.start(instance="a", group=Grouping(size=1, wait=0)))
    rig.broker.truncate(JOURNAL, 0, 5)
    ids += rig.send(20, partition=0)
    rig.stop(rig.start(instance="b"))
    assert int(rig.snapshots("a")[-1].stem) > rig.steps()[-1]["sequence"]
    for instance in "ab":
        assert shown(rig.start(instance=instance))["seen"] == len(ids)


def test_such_a_snapshot_does_not_undo_a_reset(rig):
    rig.send(80, partition=0)
    rig.stop(rig.start())
    rig.broker.truncate(JOURNAL, 0, 5)
    rig.reset("end", instance="laptop")
    assert rig.snapshots() and shown(rig.start())["objects"] == 0


def test_a_snapshot_of_a_lost_step_serves_where_its_owner_went_on(rig):
    ids = rig.send(80, partition=0)
    rig.stop(rig.start())
    table, rig.broker.expired["in", 0] = rig.start(), 80
    rig.broker.truncate(JOURNAL, 0, 5)
    ids += rig.send(8, partition=0)
    rig.run(table)
    assert rig.held(rig.start()) == ids


@pytest.mark.parametrize("lost", ["settings", "reset"])
def test_a_cut_that_takes_more_than_groups_is_never_passed_in_silence(rig, lost):
    rig.send(16, partition=0)
    rig.stop(rig.start(**SETTINGS | {"window": Window(objects=10)}))
    kept = rig.broker.end(JOURNAL, 0)
    if lost == "reset":
        rig.reset("end", **SETTINGS)
    rig.send(80, partition=0)
    rig.start(**SETTINGS)
    rig.broker.truncate(JOURNAL, 0, kept)
    rig.lose_snapshots()
    assert "the input alone does not give" in shown(rig.start(**SETTINGS))["problem"]


def test_a_cut_of_the_input_is_noticed_after_a_repair(rig):
    rig.send(8, partition=0)
    rig.start()
    rig.broker.truncate(JOURNAL, 0, 2)
    table = rig.start()
    assert rig.steps()[-1]["kind"] == "repair"
    rig.broker.truncate("in", 0, 4)
    rig.send(10, partition=0)
    assert "cut it back to 4" in shown(rig.run(table))["problem"]


@pytest.mark.parametrize(("topic", "offset"), [("out", 0), (JOURNAL, 5)])
def test_damage_in_its_own_topics_is_passed_over(rig, caplog, topic, offset):
    ids = rig.send(80, partition=0)
    rig.start(**SETTINGS)
    rig.broker.damage(topic, 0, offset)
    assert rig.held(rig.start(**SETTINGS)) == ids[-25:]
    assert logged(caplog, "damaged records passed over")


@pytest.mark.parametrize("input_is_new", [False, True])
def test_a_deleted_journal_is_noticed_even_if_the_events_have_expired(rig, input_is_new):
    rig.send(80, partition=0)
    rig.stop(rig.start())
    broker, topic = rig.broker, rig.broker.topic
    broker.logs[JOURNAL, 0], broker.expired["out", 0] = [], broker.end("out", 0)
    broker.expired["in", 0], new = 72, (JOURNAL, "in") if input_is_new else (JOURNAL,)

    def recreated(name, fresh=False):
        return dataclasses.replace(topic(name), id=str(uuid.UUID(int=1 + (name in new))))

    broker.topic = recreated
    table = rig.start()
    if not input_is_new:
        assert "its snapshot remains" in shown(table)["problem"]
        rig.skip()
    assert shown(rig.run(table))["objects"] == (8 if input_is_new else 80)


def test_dead_letters_after_the_last_event_are_not_written_again(rig):
    rig.send(40, partition=0)
    table = rig.start(**SETTINGS)
    rig.broker.produce(b"bad", 1000, 0)
    rig.run(table)
    rig.broker.truncate(JOURNAL, 0, 2)
    rig.start(**SETTINGS)
    assert rig.steps()[-1]["kind"] == "repair" and len(rig.broker.read("out.rejected")) == 1
