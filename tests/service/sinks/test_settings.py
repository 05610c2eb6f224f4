"""Settings that would discard data wait for `streamred apply`."""

import pytest

from streamred.model.settings.reduct import Window
from streamred.service.durability.checkpointer import Checkpointer
from tests.support.judge import ATTRIBUTES
from tests.support.rig import JOURNAL, shown

STORED = {"window": Window(objects=50)}
SLIPS = {
    "25 of the 30 objects held": {"window": Window(objects=5)},
    "30 values of 'f'": {**STORED, "attributes": tuple(ATTRIBUTES[:-1])},
}


@pytest.fixture
def rig(rig):
    rig.ids = rig.send(30, partition=0)
    rig.stop(rig.start(**STORED))
    return rig


@pytest.mark.parametrize("loss", SLIPS)
def test_a_lone_daemon_refuses_a_slip_and_changes_nothing(rig, loss):
    steps, stored = rig.steps(), [path.read_bytes() for path in rig.snapshots()]
    table = rig.start(**SLIPS[loss])
    assert table.error.exit_code == 78
    assert loss in str(table.error) and "streamred apply --table t" in str(table.error)
    rig.stop(table)
    assert (rig.steps(), [path.read_bytes() for path in rig.snapshots()]) == (steps, stored)
    assert rig.held(rig.start(**STORED)) == rig.ids


def test_a_permit_allows_that_one_change_once_and_for_a_day(rig):
    small, smaller = {"window": Window(objects=5)}, {"window": Window(objects=4)}
    assert "25 of the 30" in rig.apply(**small)
    rig.elapsed += 24 * 3600 + 1
    assert rig.start(**small).error
    rig.apply(**small)
    assert rig.start(**smaller).error
    assert rig.held(rig.start(**small)) == rig.ids[-5:]

    assert rig.apply(**STORED) is None
    rig.send(10)
    assert shown(rig.start(**STORED))["objects"] == 15
    assert rig.start(**small).error
    rig.judge()


@pytest.mark.parametrize("loss", SLIPS)
def test_a_fleet_runs_under_the_stored_settings_until_the_change_is_allowed(rig, loss):
    rig.fleet.is_lone = False
    table = rig.start(**SLIPS[loss])
    rig.send(10)
    now = shown(rig.run(table))
    assert (now["state"], now["objects"], rig.metric("settings_pending")) == ("running", 40, 1)
    assert loss in now["problem"] and rig.read(JOURNAL)[-1]["problem"] == now["problem"]
    assert rig.metric("attribute_selected", attribute="f") is not None

    fence = rig.broker.epoch
    assert "40" in rig.apply(**SLIPS[loss])
    assert rig.broker.epoch == fence, "it disturbed the owner"
    now = shown(rig.run(table))
    assert (now["state"], now["problem"], rig.metric("settings_pending")) == ("running", None, 0)
    assert now["objects"] == 5 or rig.metric("attribute_selected", attribute="f") is None
    assert rig.steps()[-1]["kind"] == "settings"
    rig.judge()


def test_an_old_instance_in_a_rollout_undoes_nothing(rig):
    rig.fleet.is_lone = False
    rig.ids += rig.send(40, partition=0)
    rig.stop(rig.start(window=Window(objects=100)))
    rig.ids += rig.send(10, partition=0)
    assert rig.held(rig.start(**STORED)) == rig.ids


def test_a_fleet_also_goes_on_where_the_objects_cannot_serve_the_change(rig):
    rig.fleet.is_lone = False
    rig.send(5)
    now = shown(rig.start(decision="verdict", **STORED))
    assert (now["state"], now["objects"]) == ("running", 35) and "decision:" in now["problem"]


def test_apply_says_so_where_it_cannot_measure_the_loss(rig):
    rig.broker.expired["in", 0] = 30
    assert "cannot be measured" in rig.apply(instance="laptop", window=Window(objects=5))
    assert rig.held(rig.start(window=Window(objects=5))) == rig.ids[-5:]


@pytest.mark.parametrize(("hours", "is_refused"), [(0, False), (24, True)])
def test_a_shorter_age_counts_what_the_next_live_records_would_push_out(rig, hours, is_refused):
    """The objects came within seconds, so by the stream's own clock none is seven minutes old."""
    rig.stop(rig.start(window=Window(age=7 * 86400)))
    rig.elapsed += hours * 3600
    table = rig.start(window=Window(age=7 * 60))
    assert ("30 of the 30 objects" in str(table.error)) == is_refused == bool(table.error)


def test_what_a_change_discards_leaves_the_store_after_a_crash_too(rig, monkeypatch):
    small = {"window": Window(objects=5)}
    [before] = rig.snapshots()
    rig.apply(**small)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "maintain", lambda *_: False)
        assert shown(rig.start(**small))["objects"] == 5
    assert rig.snapshots() == [before]
    assert rig.held(rig.start(**small)) == rig.ids[-5:]
    assert before not in rig.snapshots()
