"""Raw readings and their labels on a real broker, judged by a pandas group-by."""

import random
import signal

import pandas as pd
import pytest

from testkit import streams, telemetry
from testkit.command import streamred
from tests.support import readings
from tests.support.launcher import COMMIT, RECOVERY, SNAPSHOT
from tests.support.readings import EVERY, SHAPES, assert_same

pytestmark = pytest.mark.slow

LASTING = {"retention.ms": "-1"}  # the records have the readings' times


def configure(plant, shape, **more):
    """Returns the topic of the labels."""
    labels = plant.broker.topic("maintenance", 2)
    plant.table.update(readings.settings(shape, {"topic": labels}, **more))
    return labels


def closing_scans(scans):
    """A later scan of every machine, whose own window stays open."""
    return scans[scans["time"] == scans["time"].max()].assign(time=scans["time"].max() + 2 * EVERY)


def exported(plant, name="held.csv"):
    streamred("export", "--config", plant.write_config("operator"), "--out", plant.folder / name)
    return pd.read_csv(plant.folder / name, index_col="id")


def check(plant, scans, log):
    expected = telemetry.windows(scans, EVERY, log)
    closed = exported(plant)
    last = expected.index.str.partition("@").get_level_values(2).max()
    assert_same(closed[closed.index.str.partition("@").get_level_values(2) <= last], expected)
    versions = [event["version"] for event in plant.events()]
    assert versions == list(range(1, len(versions) + 1)) and versions


@pytest.mark.parametrize("shape", SHAPES)
def test_shuffled_and_repeated_readings_with_early_and_late_labels(plant, shape):
    labels, (scans, log) = configure(plant, shape, group={"size": 50}), readings.plant()
    dice, messages = random.Random(1), readings.messages(shape, scans)
    messages += dice.sample(messages, 100)
    dice.shuffle(messages)
    plant.broker.send(plant.input(), messages)
    plant.broker.send(plant.input(), readings.messages(shape, closing_scans(scans)))
    plant.broker.send(labels, telemetry.flat_messages(log[::2]))
    daemon = plant.start()
    plant.catch_up(daemon)
    assert daemon.metrics()["relabelled_objects_total"] == 0
    plant.broker.send(labels, telemetry.flat_messages(log[1::2]))
    daemon.wait(lambda: daemon.metrics()["spans"] == len(log), "the late labels")
    assert daemon.metrics()["relabelled_objects_total"] > 0
    check(plant, scans, log)
    assert len(daemon.stop().logged("recovered")) == 1


def test_kill_at_every_step(plant):
    labels = configure(plant, "telegraf", alpha="auto", group={"size": 2, "wait": "50ms"})
    scans, log = readings.plant(seconds=7200, step=6)
    points = [*COMMIT, *SNAPSHOT, *RECOVERY]
    messages, spans = readings.messages("telegraf", scans), telemetry.flat_messages(log)
    size = len(messages) // len(points) + 1
    random.Random(2).shuffle(spans)
    for number, point in enumerate(points):
        plant.broker.send(plant.input(), [*messages[number * size : (number + 1) * size], b"bad"])
        plant.broker.send(labels, spans[number :: len(points)])
        if point == "fenced":  # so that there are groups to replay from here on
            plant.config["snapshots"]["every"] = "1h"
            plant.start(fault="committed:4:kill").exits(-signal.SIGKILL)
        nth = 3 if point in ("begun", "entry-sent", "committed") else 1
        daemon = plant.start(fault=f"{point}:{nth}:kill").exits(-signal.SIGKILL)
        assert daemon.logged("sabotage")[0]["point"] == point
    plant.broker.send(plant.input(), readings.messages("telegraf", closing_scans(scans)))
    plant.run()
    check(plant, scans, log)
    assert len(plant.broker.read(f"{plant.output()}.rejected")) == len(points)


def test_partial_windows_from_kafka_streams_merge_into_the_same_table(plant):
    labels, (scans, log) = configure(plant, "scans"), readings.plant(step=1)
    raw, all_scans = plant.broker.topic("raw", 3, LASTING), pd.concat([scans, closing_scans(scans)])
    partial = plant.table["input"]["topic"] = plant.broker.topic("partial", 3, LASTING)
    streams.send_scans(plant.broker, raw, all_scans, partitions=3)
    streams.make_windows(plant.broker, raw, partial, len(all_scans), threads=3)
    windows = len(scans.groupby(["machine", scans["time"] // EVERY]))
    assert 3 * windows <= len(plant.broker.read(partial)) < len(scans) / 2
    plant.broker.send(labels, telemetry.flat_messages(log))
    plant.run()
    check(plant, scans, log)
