"""A journal that is cut, deleted or written by others costs no object and repeats no version."""

import json

import pytest

from streamred.model.settings import Window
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


@pytest.mark.parametrize("named", ["format 3", "size"])
def test_an_entry_of_a_later_release_is_refused_by_name(rig, named):
    rig.send(20)
    rig.start()
    step = rig.steps()[0]
    step["format"] += named == "format 3"
    step["setup"]["settings"]["size"] = 3
    rig.broker.produce(json.dumps(step).encode(), 1000, 0, b"t", topic=JOURNAL)
    entries, now = rig.read(JOURNAL), shown(rig.start())
    assert named in now["problem"] and "Upgrade" in now["problem"]
    assert now["state"] == "stopped" and rig.read(JOURNAL) == entries
