"""Instances share tables and take over from each other, and tables do not disturb each other."""

import json
from math import inf
from pathlib import Path

import pytest
from kafka import TopicPartition

from testkit.command import streamred
from testkit.scrape import get


def settle(plant, fleet):
    """Wait for an even share-out, and return each table's owner."""

    def shared():
        running = {name: instance.tables("running") for name, instance in fleet.items()}
        counts = [len(tables) for tables in running.values()]
        owners = {table: name for name, tables in running.items() for table in tables}
        even = sum(counts) == len(owners) == len(plant.names) and max(counts) - min(counts) <= 1
        return even and owners

    return next(iter(fleet.values())).wait(shared, "the tables to be shared out")


def moved(before, after):
    return {table for table in before if before[table] != after[table]}


def of(owners, instance):
    return {table for table, owner in owners.items() if owner == instance}


def join(plant, fleet, name):
    """A new member gets its share, and no other table moves."""
    before = settle(plant, fleet)
    fleet[name] = plant.start(instance=name)
    after = settle(plant, fleet)
    assert moved(before, after) == of(after, name) != set()


def lose(plant, fleet, name, how):
    """The others take a member's tables, and no other table moves."""
    before, instance = settle(plant, fleet), fleet.pop(name)
    getattr(instance, how)()
    assert moved(before, settle(plant, fleet)) == of(before, name) != set()
    return instance


def has_snapshots(instance):
    taken = "snapshot_duration_seconds_count"
    return all(instance.metrics(table)[taken] for table in instance.tables("running"))


def status(plant):
    shown = streamred("status", "--config", plant.write_config("operator"), "--json").stdout
    return {row["table"]: row for row in json.loads(shown)}


@pytest.mark.slow
def test_members_join_die_and_leave(make_plant):
    plant = make_plant(tables=4)
    fleet = {"a": plant.start(instance="a")}
    with plant.load(10):
        join(plant, fleet, "b")
        lose(plant, fleet, "a", "kill")
        plant.config["kafka"]["session_timeout_ms"] = 600_000  # a clean stop must not wait for it
        join(plant, fleet, "c")
        lose(plant, fleet, "c", "stop")
    shown = plant.catch_up(fleet["b"])
    for name, row in status(plant).items():
        assert (row["state"], row["lag"]) == ("running", 0)
        assert row["owner"] == fleet["b"].logged("tables assigned")[0]["instance"]
        assert (row["version"], row["reduct"]) == (shown[name]["version"], shown[name]["reduct"])
        plant.judge(name)


def test_a_lone_instance_never_waits_for_its_old_session(make_plant):
    plant = make_plant(tables=2)
    plant.config["kafka"]["session_timeout_ms"] = 600_000
    plant.config["fleet"] = {"name": f"{plant.output()}-fleet"}
    added = plant.config["tables"].pop("t1")
    plant.feed(50)
    for _ in "first start", "after kill -9, with a table added":
        daemon = plant.start()
        plant.catch_up(daemon, names=plant.config["tables"])
        daemon.kill()
        plant.config["tables"]["t1"] = added
    plant.run()  # after kill -9
    plant.run(instance="renamed")  # after a clean stop
    plant.judge("t1")


@pytest.mark.slow
def test_a_standby_without_the_snapshot_says_where_it_is_and_gives_the_table_back(plant):
    def start(name):
        plant.config["snapshots"]["path"] = str(plant.state / name)
        return plant.start(instance=name)

    plant.feed(60)
    owner = start("a")
    plant.catch_up(owner)
    standby = start("b")
    standby.wait(standby.ready, "the standby")
    plant.expire_input()
    owner.stop()
    standby.wait(lambda: "its snapshot is with" in str(standby.tables("waiting")), "it to find out")
    row = status(plant)["t0"]
    assert row["state"] == "waiting" and str(plant.state / "a") in row["problem"]
    assert standby.ready() and "reset" not in standby.log

    owner = start("a")
    plant.feed(30)
    plant.catch_up(owner)
    assert standby.tables("standby")
    plant.judge()


@pytest.mark.slow
def test_an_old_instance_of_a_rollout_keeps_the_stored_settings(plant):
    plant.feed(20)
    old = plant.start(instance="old")
    plant.catch_up(old)
    old.freeze()
    plant.table["window"] = {"objects": 60}
    new = plant.start(instance="new")
    plant.feed(80)
    plant.catch_up(new)
    old.wake()
    old.wait(lambda: old.tables("standby") and old.ready(), "it to stand by")
    new.stop()
    plant.feed(10)
    assert plant.catch_up(old)["t0"]["objects"] == 60
    row = status(plant)["t0"]
    assert row["state"] == "running" and "discard 35 of the 60 objects" in row["problem"]
    plant.judge()


@pytest.mark.slow
def test_a_slow_a_full_and_a_stopped_table_hold_up_no_other(make_plant):
    plant = make_plant(tables=4)
    plant.config["tables"]["t1"] |= {"window": None, "max_objects": 15}
    plant.config["kafka"]["session_timeout_ms"] = 600_000  # a frozen daemon keeps its tables
    daemon = plant.start(fault="computed:1:hold")
    plant.broker.send(plant.input("t0"), plant.messages(30))
    daemon.wait(lambda: daemon.logged("sabotage"), "the slow group")
    plant.feed(40)
    shown = plant.catch_up(daemon, names=["t2", "t3"])
    assert shown["t0"]["seen"] == 0, "the slow table was not held"
    daemon.release()

    daemon.freeze()
    plant.feed(30)
    plant.admin.delete_records({TopicPartition(plant.input("t2"), 0): -1})
    daemon.wake()
    daemon.wait(lambda: len(daemon.tables("stopped")) == 2, "two tables to stop")
    stopped = daemon.tables("stopped")
    assert "is full" in stopped["t1"]["problem"] and "retention" in stopped["t2"]["problem"]
    assert daemon.metrics("t1")["table_state", "stopped"] == 1
    assert daemon.metrics("t2")["errors_total", "read"] == 1
    plant.catch_up(daemon, names=["t0", "t3"])
    assert get(daemon.port, "/readyz")[0] == 200
    assert "is full" in status(plant)["t1"]["problem"]

    plant.reset("end", table="t2")
    plant.feed(20)
    assert 0 < plant.catch_up(daemon, names=["t0", "t2", "t3"])["t2"]["seen"] <= 20
    daemon.stop()
    plant.judge("t0")
    plant.judge("t3")


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="it counts through /proc")
@pytest.mark.parametrize("count", [20, pytest.param(100, marks=pytest.mark.soak)])
def test_many_tables_cost_no_more_threads_or_sockets_than_one(make_plant, count):
    def cost(tables, most_threads=inf, most_files=inf):
        plant = make_plant(tables=tables)
        plant.config["snapshots"]["every"] = "1h"
        plant.feed(12)
        daemon = plant.start()
        plant.catch_up(daemon)
        process = Path(f"/proc/{daemon.process.pid}")

        def at_rest():
            """Jobs come and go, each on a thread, until the verdicts are written."""
            threads, files = (len(list((process / part).iterdir())) for part in ("task", "fd"))
            return threads <= most_threads and files <= most_files and (threads, files)

        threads, files = daemon.wait(at_rest, f"{most_threads} threads and {most_files} files")
        megabytes = int((process / "statm").read_text().split()[1]) * 4096 >> 20
        daemon.stop()
        plant.judge(plant.names[-1], least_events=1)
        return threads, files, megabytes

    one = cost(1)
    many = cost(count, one[0] + 4, one[1] + 2)
    print(f"threads, files and MB: {one} for one table, {many} for {count}")
    assert many[2] <= one[2] + 20 + count


@pytest.mark.soak
def test_three_instances_over_twelve_tables_through_every_fault(make_plant, store):
    plant = make_plant(tables=12)
    plant.config["kafka"]["session_timeout_ms"] = 8000
    plant.config["snapshots"] = {"path": store.url(), "options": store.options, "every": "2s"}
    fleet = {name: plant.start(instance=name) for name in "abc"}
    with plant.load(10):
        settle(plant, fleet)
        fleet["a"].wait(lambda: has_snapshots(fleet["a"]), "snapshots")
        lose(plant, fleet, "a", "kill")
        join(plant, fleet, "a")

        sleeper = lose(plant, fleet, "b", "freeze")
        sleeper.wake()
        fleet["b"] = sleeper
        sleeper.wait(lambda: '"tables": []' in sleeper.log, "it to drop its tables")
        settle(plant, fleet)

        for name in "abc":  # a rolling restart
            lose(plant, fleet, name, "stop")
            join(plant, fleet, name)
        steps = len(plant.entries("step"))
        assert all(entry["steps_replayed"] < steps / 2 for entry in fleet["c"].logged("recovered"))
        join(plant, fleet, "d")

        store.kill()
        try:
            fleet["a"].wait(lambda: fleet["a"].logged("snapshot failed"), "the store to be missed")
            lose(plant, fleet, "d", "kill")
            assert any(i.logged("replaying without a snapshot") for i in fleet.values())
        finally:
            store.start()
    plant.catch_up(*fleet.values())
    for instance in fleet.values():
        instance.stop()
    for name in plant.names:
        plant.judge(name, least_events=20)
