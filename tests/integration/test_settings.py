"""Settings change at a restart with the objects kept, and deleted objects leave the disk."""

import json
import signal
import time

import pytest

from testkit.command import streamred
from tests.support.judge import ATTRIBUTES


def apply(plant, *arguments, **options):
    return streamred("apply", "--config", plant.write_config("operator"), *arguments, **options)


def test_a_slip_ends_a_lone_daemon_and_costs_nothing_until_it_is_allowed(make_plant):
    plant = make_plant(tables=2)
    plant.feed(60)
    plant.run()
    stored = {path: path.read_bytes() for path in plant.snapshots()}
    assert "discard nothing" in apply(plant, "--table", "t0").stderr
    plant.table["window"] = {"objects": 2}
    assert "discard 23 of the 25 objects" in plant.start().exits(78).log.splitlines()[-1]
    assert "discard 23 of the 25" in apply(plant, "--table", "t0", typed="n\n", code=1).stdout
    plant.run(code=78)
    assert {path: path.read_bytes() for path in plant.snapshots()} == stored
    apply(plant, "--table", "t0", typed="y\n")
    plant.run()
    assert len(plant.stored()) == len(plant.judge().held) == 2


@pytest.mark.slow
def test_each_change_takes_effect_and_each_group_replays_under_its_own_settings(make_plant):
    plant = make_plant(attributes=ATTRIBUTES[1:], window={"objects": 40})
    plant.feed(60)
    plant.run()
    dropped = plant.events()[-1]["reduct"][0]
    changes = [
        {"alpha": 0.0, "window": {"objects": 30}},
        {"attributes": [name for name in ATTRIBUTES if name != dropped], "relation": "dominance"},
    ]
    for change in changes:
        version, seen = plant.events()[-1]["version"], plant.entries("step")[-1]["seen"]
        plant.table |= change
        apply(plant, "--yes")
        plant.start(fault="reconfigured:1:kill").exits(-signal.SIGKILL)
        plant.feed(40)
        plant.run()
        event = plant.events()[version]
        assert (event["seen"], event["objects"]) == (seen, 30), "no event for the change itself"
    plant.lose_snapshots()
    plant.feed(40)
    replayed = len(plant.entries("step")) - 1
    assert plant.run().logged("recovered")[0]["steps_replayed"] == replayed
    assert [step["kind"] for step in plant.entries("step")].count("settings") == 2
    plant.judge()


def test_a_change_that_the_held_objects_cannot_serve_is_refused(make_plant):
    changes = [{"decision": "verdict"}, {"categories": ["a"]}, {"id": "id", "upsert": True}]
    plant = make_plant(tables=4, id=None)
    changes.append({"input": {"topic": plant.input("t0")}})
    plant.feed(30)
    plant.run()
    steps = [plant.entries("step", name) for name in plant.names]
    for table, change in zip(plant.config["tables"].values(), changes, strict=True):
        table |= change
    reasons = [entry["reason"] for entry in plant.run(code=78).logged("table stopped")]
    assert sorted(r.partition(":")[0] for r in reasons) == ["categories", "decision", "id", "input"]
    assert all("objects held" in reason and "streamred reset" in reason for reason in reasons)
    assert [plant.entries("step", name) for name in plant.names] == steps


def test_keys_as_ids_the_later_timestamp_wins_and_deleted_data_leaves_the_snapshots(make_plant):
    plant = make_plant(id="@key", upsert=True, window=None, attributes=["a"])

    began = 1000 * (int(time.time()) - 60)

    def send(key, label, partition, second):
        value = label and json.dumps({"a": len(key), "decision": label}).encode()
        stamp = began + 1000 * second
        plant.producer.send(plant.input(), value, key, [], partition, stamp).get(30)

    def stored(text):
        return any(text in snapshot.read_bytes() for snapshot in plant.snapshots())

    send(b"pump", "ok", 0, 1)
    send(b"private-key", "private-class", 1, 5)
    send(b"private-key", "overtaken", 2, 4)
    daemon = plant.start()
    assert plant.catch_up(daemon)["t0"]["objects"] == 2
    daemon.wait(lambda: stored(b"private-class"), "a snapshot")
    assert stored(b"private-key") and not stored(b"overtaken")
    send(b"private-key", None, 0, 6)
    send(b"never-seen", None, 0, 7)
    assert plant.catch_up(daemon)["t0"]["objects"] == 1
    assert daemon.metrics()["unknown_deletions_total"] == 1
    daemon.stop()
    assert plant.snapshots() and not stored(b"private")
