"""SIGHUP to real daemons under load, alone and in a fleet."""

import signal

import pytest

from testkit.command import streamred
from testkit.scrape import get


def reload(plant, daemon, instance="one", outcome="configuration reloaded"):
    before = len(daemon.logged(outcome))
    plant.write_config(instance, http={"port": daemon.port})
    daemon.process.send_signal(signal.SIGHUP)
    return daemon.wait(lambda: daemon.logged(outcome)[before:], outcome)[0]


def takeovers(daemons, table):
    return sum(entry["table"] == table for d in daemons for entry in d.logged("recovered"))


@pytest.mark.slow
def test_a_lone_daemon_follows_its_file_and_the_neighbour_notices_nothing(make_plant):
    plant = make_plant(tables=3)
    tables = plant.config["tables"]
    added = tables.pop("t2")
    daemon = plant.start()
    with plant.load(20):
        plant.feed(40)
        plant.catch_up(daemon, names=tables)
        tables["t2"], tables["t1"]["window"] = added, {"objects": 2}
        outcome = reload(plant, daemon)
        assert (outcome["added"], outcome["changed"]) == (["t2"], ["t1"])
        daemon.wait(lambda: "streamred apply" in str(daemon.tables()["t1"]), "the refusal")
        assert plant.catch_up(daemon)["t1"]["objects"] == 25
        streamred("apply", "--config", plant.write_config("operator"), "--table", "t1", "--yes")
        daemon.wait(lambda: daemon.tables()["t1"].get("objects") == 2, "the change")

        plant.config["kafka"]["client_id"] = "other"
        removed = tables.pop("t1")
        assert "kafka.client_id" in reload(plant, daemon, outcome="reload failed")["reason"]
        assert "kafka.client_id" in daemon.tables()["t1"]["reload_problem"]
        del plant.config["kafka"]["client_id"]
        reload(plant, daemon)
        daemon.wait(lambda: 'table="t1"' not in get(daemon.port, "/metrics")[1], "t1 to go")
        tables["t1"] = removed
        reload(plant, daemon)
    plant.catch_up(daemon)
    daemon.wait(daemon.ready, "it to be ready")
    assert (takeovers([daemon], "t0"), takeovers([daemon], "t2")) == (1, 1)
    assert [claim["state"] for claim in plant.entries("claim")].count("left") == 0
    daemon.stop()
    for name in plant.names:
        plant.judge(name)


@pytest.mark.slow
@pytest.mark.parametrize("is_named", [True, False])
def test_a_fleet_reloads_one_instance_after_another_and_no_table_moves(make_plant, is_named):
    plant = make_plant(tables=5)
    if is_named:
        plant.config["fleet"] = {"name": f"{plant.output()}-fleet"}
    tables = plant.config["tables"]
    added = {name: tables.pop(name) for name in ("t3", "t4")}
    fleet = {name: plant.start(instance=name) for name in "ab"}
    daemons = [*fleet.values()]

    def owned():
        return sorted(len(daemon.tables("running")) for daemon in daemons)

    with plant.load(10):
        daemons[0].wait(lambda: owned() == [1, 2], "the tables to be shared out")
        busier = max(fleet, key=lambda name: len(fleet[name].tables("running")))
        before = {name: takeovers(daemons, name) for name in tables}
        tables |= added
        for name in sorted(fleet, key=busier.__ne__):
            reload(plant, fleet[name], name)
            plant.catch_up(*daemons)
        tables["t3"]["alpha"] = 0.1
        del tables["t4"]
        for name, daemon in fleet.items():
            reload(plant, daemon, name)
        daemons[0].wait(lambda: owned() == [1, 3], "t4 to go")
        assert plant.catch_up(*daemons, names=tables)["t3"]["scale"]["alpha"] == 0.1
        assert {name: takeovers(daemons, name) for name in before} == before

        daemons.append(plant.start(instance="c"))  # it must find the fleet, whatever its name
        daemons[0].wait(lambda: owned() == [1, 1, 2], "the newcomer's share")
    plant.catch_up(*daemons, names=tables)
    assert not any(daemon.logged("table stopped") for daemon in daemons)
    for name in tables:
        plant.judge(name)


@pytest.mark.slow
def test_the_only_stored_table_can_be_replaced_by_a_printed_one_and_back(plant):
    plant.feed(40)
    daemon = plant.start()
    plant.catch_up(daemon)
    output = plant.table.pop("output")
    reload(plant, daemon)
    daemon.wait(lambda: '{"table":"t0","version":1' in daemon.log, "a printed event")
    plant.feed(40)
    plant.table["output"] = output
    reload(plant, daemon)
    daemon.wait(lambda: takeovers([daemon], "t0") == 2, "the stored table")
    plant.catch_up(daemon)
    daemon.stop()
    plant.judge()
