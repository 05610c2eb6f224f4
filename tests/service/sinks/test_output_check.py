"""The latest event is published again if the broker loses it, and only then."""

import json
import random
from collections import Counter
from contextlib import suppress

import pytest

from streamred.model.settings.reduct import Window
from tests.support.memory_broker import Crash
from tests.support.rig import JOURNAL, OUTPUT, Rig, logged, shown

SETTINGS = {"alpha": 0.4, "window": Window(objects=25)}
LOSS = "the broker has lost the latest event"


@pytest.fixture
def table(rig):
    rig.send(80, partition=0)
    table = rig.start(**SETTINGS)
    assert shown(table)["version"] > 2
    return table


def values(rig):
    return [record.value for record in rig.broker.read(OUTPUT)]


def go_on(rig, table, ending):
    if ending == "stopped":
        rig.stop(table)
    return rig.run(table) if ending == "goes on" else rig.start(**SETTINGS)


def forget_places(rig):
    """As in a journal of format 1."""
    entries = rig.read(JOURNAL)
    rig.broker.logs[JOURNAL, 0] = []
    for entry in entries:
        kept = {key: value for key, value in entry.items() if key not in ("published", "event")}
        rig.broker.produce(json.dumps(kept).encode(), 1000, 0, b"t", topic=JOURNAL)


@pytest.mark.parametrize("ending", ["goes on", "killed", "stopped"])
@pytest.mark.parametrize("kept", [0, 1], ids=["all", "the end"])
@pytest.mark.parametrize("overwritten", [False, True])
def test_a_lost_event_is_published_again_as_it_was(rig, table, caplog, ending, kept, overwritten):
    before, others = values(rig), [b"another program's"] * 20 * overwritten
    rig.broker.truncate(OUTPUT, 0, kept)
    for value in others:
        rig.broker.produce(value, 1000, topic=OUTPUT)
    table = go_on(rig, table, ending)
    assert values(rig) == [*before[:kept], *others, before[-1]] and len(logged(caplog, LOSS)) == 1
    rig.broker.elect(OUTPUT, 0)
    table = go_on(rig, rig.run(table), "killed")
    assert values(rig) == [*before[:kept], *others, before[-1]]
    rig.send(80, partition=0)
    rig.run(table)
    assert json.loads(values(rig)[kept + len(others) + 1])["version"] == len(before) + 1


def test_the_snapshot_has_the_event_once_the_journal_is_trimmed(rig, table):
    rig.broker.produce(b"bad", 1000, 0)
    rig.stop(rig.run(table))
    before = values(rig)
    rig.broker.expired[JOURNAL, 0] = rig.broker.end(JOURNAL, 0) - 2
    assert rig.steps()[-1]["event"] is None
    rig.broker.truncate(OUTPUT, 0, 0)
    rig.start(**SETTINGS)
    assert values(rig) == before[-1:]


@pytest.mark.parametrize("ending", ["goes on", "killed"])
@pytest.mark.parametrize("what", ["election", "expiry", "outage"])
def test_nothing_is_repeated_where_nothing_was_lost(rig, table, ending, what):
    before = values(rig)
    rig.broker.elect(OUTPUT, 0)
    if what == "expiry":
        rig.broker.expired[OUTPUT, 0] = len(before)
    if what == "outage":
        rig.broker.offline.add((OUTPUT, 0))
        assert shown(rig.run(table))["state"] == "running"
        rig.broker.offline.clear()
    assert shown(go_on(rig, table, ending))["state"] == "running" and values(rig) == before


@pytest.mark.parametrize("is_lost", [False, True])
@pytest.mark.parametrize("has_places", [True, False])
def test_an_event_behind_an_open_transaction_is_judged_once_that_ends(
    rig, table, is_lost, has_places
):
    before = values(rig)
    if not has_places:
        forget_places(rig)
    if is_lost:
        rig.broker.truncate(OUTPUT, 0, len(before) - 1)
        rig.broker.produce(b"{}", 1000, topic=OUTPUT)
    hidden, rig.broker.unstable[OUTPUT, 0] = values(rig), 1
    table = rig.start(**SETTINGS)
    assert shown(table)["state"] == "running" and values(rig) == hidden
    rig.broker.unstable.clear()
    rig.run(table)
    assert len(values(rig)) == len(hidden) + is_lost
    again, latest = rig.read(OUTPUT)[-1], json.loads(before[-1])
    assert again["reduct"] == latest["reduct"]
    # Where the event itself is known nowhere, a new version stands in for it.
    assert again["version"] == latest["version"] + (is_lost and not has_places)


def test_an_event_that_was_found_without_its_place_is_watched_too(rig, table):
    before = values(rig)
    forget_places(rig)
    table = rig.start(**SETTINGS)
    rig.broker.truncate(OUTPUT, 0, 0)
    rig.run(table)
    assert values(rig) == before[-1:]


def test_no_fault_while_it_is_published_again_doubles_it(tmp_path, monkeypatch):
    faults = Counter()
    for seed in range(12):
        rig = Rig(tmp_path / str(seed), monkeypatch, seed)
        rig.send(24, partition=0)
        table, before = rig.start(**SETTINGS), values(rig)
        rig.broker.truncate(OUTPUT, 0, 0)
        rig.broker.risk, dice = 0.1, random.Random(seed)
        for _ in range(6):
            with suppress(Crash):
                table = rig.run(table, dice.randint(20, 40))
            table = rig.make(**SETTINGS)
        rig.broker.risk = 0
        rig.start(**SETTINGS)
        assert values(rig) == before[-1:]
        faults += rig.broker.faults
    assert {"Produce", "EndTxn"} <= {fault[0] for fault in faults}
