"""Where a table cannot go on truthfully it stops and says how to keep what it has."""

import json

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from testkit.command import streamred


@pytest.fixture
def plant(plant):
    """One that has run."""
    plant.feed(40)
    plant.run()
    return plant


def skip(plant, *arguments, code=0, typed=""):
    config = plant.write_config("operator")
    return streamred("skip", "--config", config, *arguments, code=code, typed=typed)


@pytest.mark.slow
def test_skip_gives_up_the_expired_offsets_and_keeps_the_table(plant):
    held = plant.stored().ids.tolist()
    plant.table["window"] = None
    plant.feed(30)
    plant.admin.delete_records({TopicPartition(plant.input(), 1): 20})
    assert "has not stopped" in skip(plant, "--yes", code=65).stderr
    plant.run(code=65)
    assert "PARTITION:OFFSET" in skip(plant, "--to", "1", code=2).stderr
    assert "offsets 14 to 19 are given up" in skip(plant, typed="n\n", code=1).stdout
    plant.run(code=65)
    skip(plant, "--to", "1:21", typed="y\n")
    plant.run()
    [step] = [step for step in plant.entries("step") if step["kind"] == "skip"]
    assert step["skipped"] == {"1": [14, 21]}
    assert plant.stored().ids.tolist()[: len(held)] == held


def test_retention_removed_unread_input_and_a_reset_goes_on_from_the_last_version(plant):
    plant.feed(30)
    plant.admin.delete_records({TopicPartition(plant.input(), 1): 20})
    before = plant.events()
    log = plant.run(code=65).log
    assert f"topic {plant.input()}, partition 1: offset" in log and "everything before 20" in log
    assert "streamred skip --table t0" in log

    version = plant.events()[-1]["version"]
    plant.reset("earliest")
    assert not plant.snapshots()
    plant.run()
    events = plant.events()
    assert [event["version"] for event in events] == list(range(1, len(events) + 1))
    assert events[version]["seen"] <= 10 < before[-1]["seen"]
    assert plant.entries("step")[-1]["ranges"]["1"][1] == plant.ends(plant.input())["1"]


def test_a_snapshot_outlives_its_input_and_the_journal_is_trimmed_behind_it(plant):
    plant.expire_input()
    daemon = plant.start()
    plant.feed(40)
    daemon.wait(lambda: plant.entries("step")[0]["sequence"] > 0, "the journal to be trimmed")
    plant.catch_up(daemon)
    daemon.stop()
    plant.judge()
    plant.lose_snapshots()
    assert "no usable snapshot" in plant.run(code=65).log


def test_retention_removed_input_that_a_replay_needs(plant):
    plant.expire_input()
    plant.lose_snapshots()
    assert "offset 0 is needed" in plant.run(code=65).log


def test_a_recreated_topic_stops_it_while_running_and_at_the_next_start(plant):
    daemon = plant.start()
    plant.catch_up(daemon)
    events = plant.events()
    daemon.freeze()  # so that the new topic is already past the old offsets when it looks
    plant.delete(plant.input())
    plant.create_inputs()
    plant.broker.send(plant.input(), plant.messages(90))
    daemon.wake()
    for stopped in daemon.exits(65), plant.run(code=65):
        assert f"topic {plant.input()} was deleted and created again" in stopped.log
    assert plant.events() == events
    seen = plant.entries("step")[-1]["seen"]
    assert "the new topic is read from offset 0" in skip(plant, "--yes").stdout
    plant.run()
    assert plant.entries("step")[-1]["seen"] > seen + 70


@pytest.mark.slow
def test_a_journal_that_is_gone_leaves_the_table_in_its_snapshot(plant):
    held, [old] = plant.stored().ids.tolist(), {path.parent for path in plant.snapshots()}
    plant.delete(plant.journal())
    log = plant.run(code=65).log
    assert "streamred skip" in log and "streamred reset" not in log
    skip(plant, "--yes")
    plant.run()
    assert plant.stored().ids.tolist() == held and not list(old.iterdir())
    plant.feed(40)
    plant.run()
    versions = [event["version"] for event in plant.events()]
    assert versions == list(range(1, len(versions) + 1))


def test_a_reset_also_deletes_the_snapshots_of_a_journal_that_is_gone(plant):
    plant.delete(plant.journal())
    assert plant.snapshots()
    plant.reset("end")
    assert not plant.snapshots()


@pytest.mark.slow
def test_a_journal_that_is_gone_with_its_snapshots(plant):
    version = plant.events()[-1]["version"]
    plant.delete(plant.journal())
    plant.lose_snapshots()
    log = plant.run(code=65).log
    assert f"{plant.journal()}, is gone" in log and "streamred reset" in log
    plant.reset("end")
    plant.feed(10)
    plant.run()
    [event] = plant.events()[version:]
    assert event["version"] == version + 1 and event["seen"] <= 10


def test_journals_that_go_under_an_idle_and_a_busy_table(make_plant):
    plant = make_plant(tables=3)
    plant.config["kafka"]["metadata_max_age_ms"] = 200
    plant.feed(20)
    daemon = plant.start()
    plant.catch_up(daemon)
    plant.delete(plant.journal("t1"))
    daemon.wait(lambda: daemon.tables("stopped"), "the fleet to find out")
    daemon.stop()

    del plant.config["kafka"]["metadata_max_age_ms"]
    daemon = plant.start()
    plant.catch_up(daemon, names=["t0"])
    plant.delete(plant.journal("t0"))
    plant.broker.send(plant.input("t0"), plant.messages(10))
    daemon.wait(lambda: len(daemon.tables("stopped")) == 2, "a commit to find out")
    assert all("is gone" in table["problem"] for table in daemon.tables("stopped").values())


def test_a_journal_that_can_expire_is_refused(plant):
    expiring = ConfigResource("topic", plant.journal(), {"retention.ms": "86400000"})
    plant.admin.alter_configs([expiring])
    plant.broker.await_changes()
    assert "Set retention.ms=-1" in plant.run(code=78).log


def test_a_header_key_that_is_not_utf8_is_read(plant):
    class NotUtf8(str):
        def encode(self, *_):
            return b"\xff"

    plant.feed(12)
    [value] = plant.messages(1)
    poison = plant.producer.send(plant.input(), value, headers=[(NotUtf8("x"), b"")], partition=2)
    offset = poison.get(30).offset
    plant.run()
    step = plant.entries("step")[-1]
    assert step["ranges"]["2"][1] > offset
    assert json.loads(value)["id"] in plant.stored().ids.tolist()


def test_a_full_table_stops_with_nothing_lost(make_plant):
    plant = make_plant(window=None, max_objects=45)
    plant.feed(80)
    assert "raise `max_objects`" in plant.run(code=65).log
    assert 30 < plant.entries("step")[-1]["objects"] <= 45
    plant.table["max_objects"] = 100
    plant.run()
    assert plant.judge().seen > 70


@pytest.mark.slow
def test_reset_refuses_while_an_owner_runs(plant):
    daemon = plant.start()
    plant.catch_up(daemon)
    assert "is running on instance" in plant.reset("end", code=1).stderr
    daemon.stop()
    plant.reset("earliest")
    assert [step["kind"] for step in plant.entries("step")].count("start") == 2
    plant.remember()
    plant.run(instance="two")
    plant.judge()


def test_an_input_that_is_deleted_in_mid_commit_stops_the_table(plant):
    plant.feed(30)
    daemon = plant.start(fault="computed:1:freeze")
    daemon.wait(daemon.is_frozen, "a group")
    plant.delete(plant.input())
    daemon.wake()
    assert f"topic {plant.input()} was deleted" in daemon.exits(65).log


def test_a_deleted_dead_letter_topic_is_created_again(plant):
    daemon = plant.start()
    plant.catch_up(daemon)
    plant.delete(f"{plant.output()}.rejected")
    plant.broker.send(plant.input(), [b"bad"])
    plant.catch_up(daemon)
    assert [letter.value for letter in plant.broker.read(f"{plant.output()}.rejected")] == [b"bad"]
