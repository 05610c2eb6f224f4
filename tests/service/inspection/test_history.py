"""`streamred explain`."""

import json

import pytest

from streamred.model.errors import DataError, UsageError
from streamred.model.settings.reduct import Window
from streamred.service.inspection.history import explain
from tests.support.rig import OUTPUT

HOSTILE = "[red]\x1b[2J"


def send(rig, name, a, decision, kind="k"):
    item = {"id": name, "a": a, HOSTILE: kind, "decision": decision}
    rig.broker.produce(json.dumps(item).encode(), 1000, 0)


def said(done):
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
def test_each_version_has_the_values_of_just_those_witnesses_that_are_still_held(rig, relation):
    rig.send(90)
    rig.start(window=Window(objects=80), relation=relation, alpha=0.4)
    held, kept = {item["id"]: item for item in rig.judge().held}, []
    for event in (events := rig.read(OUTPUT)):
        found = explain(rig.config(), "t", event["version"])
        assert json.loads(found.event.encode()) == event
        for name, witnesses in event["witnesses"].items():
            kept.append(held.keys() >= {*witnesses})
            assert (name in found.pairs) == (kept[-1] or event is events[-1])
            if kept[-1] and (pair := found.pairs[name]):
                items = [held[each] for each in witnesses]
                assert pair.objects == [(item["id"], str(item["decision"])) for item in items]
                assert pair.values == {a: (*(tuple(i[a]) for i in items),) for a in event["reduct"]}
    assert any(kept) and not all(kept)


@pytest.mark.parametrize("ids", ["id", None])
def test_the_latest_version_has_todays_witnesses_where_its_own_have_left(rig, command, ids):
    for n, decision in enumerate("xyxy"):
        send(rig, f"o{n}", [n, n + 0.5], decision)
        if n == 1:
            table = rig.start(attributes=("a",), window=Window(objects=2), id=ids)
    rig.run(table)
    first, second, third, fourth = ["o0", "o1", "o2", "o3"] if ids else [1, 2, 3, 4]
    shown = said(command("explain"))
    assert f"{first} and {second}. They have left" in shown
    assert f"{third}, x {fourth}, y a 2 to 2.5 3 to 3.5 apart" in shown


def test_it_gives_the_cause_and_the_values_as_text_and_never_a_corrected_objects(rig, command):
    settings = {"attributes": ("a", HOSTILE), "categories": (HOSTILE,), "upsert": True}
    send(rig, "p", [1, 2], "x")
    send(rig, HOSTILE, [5, 6.5], "y")
    table = rig.start(**settings)
    first = said(command("explain"))
    assert "Version 1, after 2 objects: a" in first and "a 1 to 2 5 to 6.5 apart" in first
    send(rig, HOSTILE, [1, 2], "y", kind="\x1b]0;")
    rig.run(table)
    done = command("explain", "--table", "t")
    assert "Cause: correction" in said(done) and r"[red]\x1b[2J k \x1b]0; apart" in said(done)
    assert "- a can go" in said(done) and "accuracy" in said(done) and "\x1b" not in done.stdout
    done = command("explain", "--version", 1)
    assert r"p and [red]\x1b[2J" in said(done) and "1 to 2" not in said(done)
    assert "changed" in done.stderr
    with pytest.raises(UsageError, match="the latest of table 't' is 2"):
        command("explain", "--version", 3)


def test_it_makes_do_without_the_snapshots_or_without_the_output(rig, command):
    with pytest.raises(DataError, match="has not run yet"):
        command("explain")
    rig.send(60)
    rig.stop(rig.start(window=Window(objects=20), alpha=0.4))
    events = rig.read(OUTPUT)
    rig.broker.expired[OUTPUT, 0] = len(events)
    for event in events[0], events[-1]:
        assert explain(rig.config(), "t", event["version"]).event.reduct == event["reduct"]
    assert len(events) > 1 and "is in the reduct" in said(command("explain", "--version", 1))

    rig.broker.expired[OUTPUT, 0] = 0
    rig.lose_snapshots()
    rig.broker.expired["in", 0] = rig.broker.end("in", 0)
    done = command("explain")
    assert f"Version {len(events)}," in done.stdout and "cannot be shown" in done.stderr
