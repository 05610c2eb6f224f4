"""An unclean election takes back records that the daemon has read, or written.

All input goes to one partition. So its order is known without the journal, which may be cut.
"""

import re
from collections import Counter

import pytest

from testkit.command import streamred
from tests.support.judge import ATTRIBUTES, Model, objects_in, place_of

KEPT, LOST = 100, 60
slow, soak = pytest.mark.slow, pytest.mark.soak


@pytest.fixture
def plant(make_plant):
    plant = make_plant()
    plant.config["kafka"]["session_timeout_ms"] = 300_000  # a frozen daemon keeps its table
    return plant


def send(plant, count):
    """Return the offset and value of each."""
    values = plant.messages(count)
    plant.broker.send(plant.input(), values, partition=0)
    end = plant.ends(plant.input())["0"]
    return list(enumerate(values, start=end - count))


def apply_all(plant, daemon):
    """With the running daemon, or else with a run of its own."""
    return plant.catch_up(daemon) if daemon else plant.run()


def judge(plant, history):
    """Check the events, dead letters and stored objects against the records in `history`."""
    settings = {"attributes": ATTRIBUTES, "alpha": 0.4, "relation": "jaccard", "upsert": False}
    settings["window"] = plant.table["window"]
    events = plant.events()
    assert [event["version"] for event in events] == list(range(1, len(events) + 1))
    assert [event["seen"] for event in events] == sorted(event["seen"] for event in events)
    model, rejected, checked = Model(), Counter(), 0
    for offset, value in history:
        [(_, item)] = objects_in(value)
        if item is None:
            rejected[0, offset, None] += 1
            continue
        model.apply(item, 0, settings)
        model.expire(settings)
        for event in (event for event in events if event["seen"] == model.seen):
            model.check(event["reduct"], settings, event)
            checked += 1
    assert checked == len(events) > 2
    model.check(events[-1]["reduct"], settings)
    assert plant.entries("step")[-1]["seen"] == model.seen
    assert plant.stored().ids.tolist() == [item["id"] for item in model.held]
    letters = plant.broker.read(f"{plant.output()}.rejected")
    assert Counter(map(place_of, letters)) == rejected


@pytest.mark.parametrize(
    ("is_running", "regrown"),
    [
        pytest.param(True, LOST + 10, marks=slow, id="running-regrown"),
        pytest.param(True, 0, marks=soak, id="running-short"),
        pytest.param(False, LOST + 10, marks=soak, id="between-runs-regrown"),
        pytest.param(False, 0, marks=soak, id="between-runs-short"),
    ],
)
def test_a_cut_input_stops_the_table_until_it_is_told_to_skip(cluster, plant, is_running, regrown):
    plant.table["window"] = {"objects": 120}  # at the end it still holds some of the lost records
    history = send(plant, KEPT)
    daemon = plant.start() if is_running else None
    apply_all(plant, daemon)
    with cluster.unclean_election(plant.input()):
        history += send(plant, LOST)
        apply_all(plant, daemon)
        events = plant.events()
        if daemon and regrown:
            daemon.freeze()  # so that the log is past the old offset again when it looks
    assert plant.ends(plant.input())["0"] == KEPT
    if regrown:
        history += send(plant, regrown)
    if daemon:
        daemon.wake()

    for stopped in *([daemon.exits(65)] if daemon else []), plant.run(code=65):
        message = stopped.log.splitlines()[-1]
        assert f"topic {plant.input()}, partition 0" in message and "streamred skip" in message
        offsets = {int(number) for number in re.findall(r"\b\d+\b", message)}
        assert KEPT in offsets and offsets & {KEPT + LOST - 1, KEPT + LOST}, message
    assert plant.events() == events

    streamred("skip", "--config", plant.write_config("operator"), "--table", "t0", "--yes")
    history += send(plant, 20)
    plant.run()
    judge(plant, history)


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("running", marks=slow),
        pytest.param("between-runs", marks=soak),
        pytest.param("between-runs-without-snapshots", marks=soak),
    ],
)
def test_a_cut_journal_is_repaired_and_no_version_repeats(cluster, plant, moment):
    history = send(plant, KEPT)
    daemon = plant.start() if moment == "running" else None
    apply_all(plant, daemon)
    version = plant.events()[-1]["version"]
    with cluster.unclean_election(plant.journal()):
        history += send(plant, LOST)
        apply_all(plant, daemon)
        assert plant.events()[-1]["version"] > version, "no event whose entry could be lost"
        written = {step["id"] for step in plant.entries("step")}
    assert written - {step["id"] for step in plant.entries("step")}, "no step was lost"
    if moment.endswith("without-snapshots"):
        plant.lose_snapshots()

    history += send(plant, 60)
    apply_all(plant, daemon)
    if daemon:
        daemon.stop()
    assert "repair" in {step["kind"] for step in plant.entries("step")}
    judge(plant, history)

    plant.lose_snapshots()  # the repaired journal must be enough to rebuild the table
    history += send(plant, 20)
    plant.run()
    judge(plant, history)
