"""Killed, frozen and cut off, a table still publishes each change and each dead letter once."""

import random
import shutil
import signal
import time

import numpy as np
import pytest
from kafka.admin import ConfigResource

from testkit.scrape import get
from tests.support.launcher import COMMIT, PARTS, RECOVERY, SNAPSHOT


def crash(plant, point, nth):
    """Run under load until the launcher kills the process at that point."""
    daemon = plant.start(fault=f"{point}:{nth}:kill")
    daemon.wait(lambda: daemon.logged("running") or daemon.logged("sabotage"), "the start")
    with plant.load(100):
        daemon.exits(-signal.SIGKILL)
    assert daemon.logged("sabotage")[0]["point"] == point


def finish(plant):
    """Catch up, and compare the stored table, object by object, with the judge's."""
    plant.feed(20)
    plant.run()
    model = plant.judge()
    held = plant.stored()
    assert held.ids.tolist() == [item["id"] for item in model.held]
    assert held.classes.tolist() == [str(item["decision"]) for item in model.held]
    values = [[item[name] for name in plant.table["attributes"]] for item in model.held]
    assert np.stack([held.lo, held.hi], axis=2).tolist() == values


def test_kill_at_every_step_of_a_commit(make_plant):
    plant = make_plant(upsert=True)
    for point in COMMIT:
        # A start commits a claim first, so the third commit is a group's.
        crash(plant, point, nth=3 if point in ("begun", "entry-sent", "committed") else 1)
    finish(plant)
    written = plant.ends(plant.output(), 1)["0"]
    assert written > 2 * len(plant.events()), "no event was left in an aborted transaction"


@pytest.mark.slow
def test_kills_and_takeovers_under_a_fitted_scale(make_plant):
    plant = make_plant(alpha="auto", window={"objects": 60})
    for point, nth in ("event-sent", 1), ("committed", 4), ("adopted", 1), ("state-taken", 2):
        crash(plant, point, nth)
    first, second = plant.start(), plant.start(instance="two")
    with plant.load(100):
        first.wait(lambda: first.tables("running") or second.tables("running"), "an owner")
        first.wait(lambda: first.ready() and second.ready(), "a standby")
        owner, standby = (first, second) if first.tables("running") else (second, first)
        owner.kill()
        standby.wait(lambda: standby.tables("running"), "the takeover")
    standby.stop()
    finish(plant)
    assert len({str(step["scale"]) for step in plant.entries("step")}) > 2


@pytest.mark.slow
def test_kill_at_every_step_of_a_snapshot(plant):
    for point in SNAPSHOT:
        crash(plant, point, nth=1)
        assert bool(list(plant.state.glob("*/*.partial"))) == point.endswith(("opened", "synced"))
    finish(plant)


@pytest.mark.slow
def test_kill_at_every_step_of_a_snapshot_in_parts(make_plant):
    plant = make_plant(window={"objects": 80})
    plant.feed(100)
    plant.run()
    for point in PARTS:
        if point == "sweep-announced":  # which takes a crash that leaves parts behind
            crash(plant, "part-stored", nth=2)
        crash(plant, point, nth=1 if point == "sweep-announced" else 3)
        assert list(plant.state.glob("*/*.part"))
        assert plant.stored().ids.size == 80
    assert list(plant.state.glob("*/*.sweep"))
    plant.feed(20)
    assert not plant.run().logged("snapshot skipped")
    finish(plant)
    assert {path.suffix for path in plant.state.glob("*/*")} == {".snapshot"}


@pytest.mark.slow
def test_an_owner_frozen_between_its_parts_replaced_and_woken(make_plant):
    plant = make_plant(window={"objects": 80})
    with plant.load():
        zombie = plant.start(fault="part-stored:12:freeze")
        zombie.wait(zombie.is_frozen, "a part")
        heir = plant.start(instance="two")
        heir.wait(lambda: not list(plant.state.glob("*/*.part")), "its parts to be deleted")
    plant.catch_up(heir)
    heir.stop()
    kept = set(plant.snapshots())
    zombie.wake()
    zombie.wait(lambda: zombie.logged("snapshot failed"), "it to miss its parts")
    zombie.kill()
    assert kept <= set(plant.snapshots())
    finish(plant)


@pytest.mark.slow
def test_kill_at_every_step_of_a_recovery(make_plant):
    plant = make_plant(upsert=True, window=None)
    crash(plant, "snapshot-renamed", nth=1)
    plant.config["snapshots"]["every"] = "1h"
    crash(plant, "committed", nth=6)  # so there is a snapshot to load, and groups to replay
    for point in RECOVERY:
        crash(plant, point, nth=1)
    finish(plant)


@pytest.mark.soak
@pytest.mark.parametrize("settings", [{}, {"upsert": True}], ids=["window", "upserts"])
def test_kill_at_fifty_random_moments(make_plant, settings):
    plant, dice = make_plant(**settings), random.Random(50)
    with plant.load(100):
        for _ in range(50):
            daemon = plant.start()
            daemon.wait(lambda: daemon.logged("tables assigned"), "the lease")  # noqa: B023
            time.sleep(dice.uniform(0, 1.5))
            daemon.kill()
            daemon.exits(-signal.SIGKILL)
    finish(plant)
    assert len({step["sequence"] for step in plant.entries("step")}) > 500


@pytest.mark.slow
def test_a_torn_foreign_stale_or_missing_snapshot(plant, make_plant):
    def recover():
        plant.feed(30)
        daemon = plant.run()
        skipped = [entry["reason"] for entry in daemon.logged("snapshot skipped")]
        return skipped, daemon.logged("recovered")[0]["steps_replayed"]

    stranger = make_plant()
    for deployment in stranger, plant:
        deployment.feed(30)
        deployment.run()
    stale = plant.snapshots()[-1]
    stale_bytes = stale.read_bytes()
    assert recover() == ([], 0)

    *older, torn = plant.snapshots()
    torn.write_bytes(torn.read_bytes()[:-9])
    shutil.copy(stranger.snapshots()[-1], torn.with_stem("9".zfill(18) + "99"))
    skipped, replayed = recover()
    assert skipped == ["it belongs to another table or moment", "it is cut short"]
    assert replayed == int(torn.stem) - int(older[-1].stem) > 0

    for keep_stale in True, False:
        head = plant.entries("step")[-1]["sequence"]
        plant.lose_snapshots()
        if keep_stale:
            stale.write_bytes(stale_bytes)
        assert recover() == ([], head - keep_stale * int(stale.stem))
    finish(plant)


def test_a_full_disk_does_not_stop_the_stream(plant):
    daemon = plant.start(fault="snapshot-opened:every:fill-disk")
    with plant.load():
        daemon.wait(lambda: len(daemon.logged("snapshot failed")) > 1, "snapshots to fail")
    plant.catch_up(daemon)
    assert daemon.metrics()["errors_total", "snapshot"] > 1
    assert "No space left" in daemon.stop().log
    assert not plant.snapshots()
    finish(plant)


@pytest.mark.slow
def test_a_broker_killed_and_restarted_under_load(plant, own_broker):
    """The daemon is frozen in mid-commit while the broker dies, so that a transaction is hit."""
    daemon = plant.start(fault="event-sent:3:freeze")
    with plant.load():
        daemon.wait(daemon.is_frozen, "a commit")
        plant.broker.kill()
        try:
            daemon.wake()
            daemon.wait(lambda: "broker" in get(daemon.port, "/readyz")[1], "readiness to fall")
            assert (get(daemon.port, "/readyz")[0], get(daemon.port, "/healthz")[0]) == (503, 200)
            daemon.wait(lambda: "commit" in daemon.retries(), "the commit to fail")
        finally:
            plant.broker.start()
        daemon.wait(daemon.ready, "readiness to return")
    plant.catch_up(daemon)
    daemon.stop()
    plant.judge()


@pytest.mark.soak
def test_a_start_and_a_sigterm_while_the_broker_is_down(plant, own_broker):
    plant.feed(50)
    plant.broker.kill()
    try:
        daemon = plant.start()
        daemon.wait(lambda: daemon.logged("waiting for the broker"), "the first attempt to fail")
    finally:
        plant.broker.start()
    plant.catch_up(daemon)
    plant.broker.kill()
    try:
        daemon.stop()
    finally:
        plant.broker.start()
    assert plant.run().logged("recovered")[0]["steps_replayed"] == 0
    plant.judge()


def test_a_send_that_fails_inside_a_transaction(plant):
    """A compacted topic refuses the first dead letter, which has no key."""
    options = {"configs": {"cleanup.policy": "compact"}}
    plant.admin.create_topics({f"{plant.output()}.rejected": options}, wait_for_metadata=True)
    plant.feed(100)
    daemon = plant.run()
    assert daemon.retries()[0] == "commit"
    assert len(daemon.logged("recovered")) == 1, "it should go on from memory"
    plant.judge()


def test_a_send_that_can_never_succeed_stops_the_table_with_the_remedy(plant):
    def limit_output(size):
        limit = ConfigResource("topic", plant.output(), {"max.message.bytes": str(size)})
        plant.admin.alter_configs([limit])
        plant.broker.await_changes()

    daemon = plant.start()
    with plant.load():
        daemon.wait(lambda: daemon.logged("published"), "an event")
        limit_output(100)
        assert "max.message.bytes" in daemon.exits(1).log.splitlines()[-1]
        limit_output(1 << 20)
    plant.run()
    plant.judge()


def test_a_transaction_that_times_out_is_not_taken_for_a_takeover(plant):
    plant.config["kafka"]["transaction_timeout_ms"] = 1000
    plant.feed(60)
    daemon = plant.start(fault="event-sent:1:freeze")
    daemon.wait(daemon.is_frozen, "a commit")
    earlier = len(daemon.retries())  # on a busy machine, other transactions time out too
    aborted = lambda: plant.ends(plant.output(), 1)["0"] == 2  # noqa: E731 (the event and a marker)
    daemon.wait(aborted, "the broker to abort it")
    daemon.wake()
    plant.catch_up(daemon)
    assert daemon.retries()[earlier] == "commit"
    plant.judge()


@pytest.mark.parametrize("successor", ["one", "two"], ids=["same instance", "another instance"])
def test_an_owner_frozen_in_a_commit_replaced_and_woken(plant, successor):
    with plant.load():
        zombie = plant.start(fault="event-sent:2:freeze")
        zombie.wait(zombie.is_frozen, "a commit")
        heir = plant.start(instance=successor)
        heir.wait(lambda: heir.logged("published"), "the successor's event")
        claims = len(plant.claims())
        zombie.wake()
        if successor == "one":
            assert "another process has taken over" in zombie.exits(1).log
        else:
            zombie.wait(lambda: zombie.tables("standby") and zombie.ready(), "it to stand by")
    plant.catch_up(heir)
    assert zombie.retries()[0] == "commit"
    assert len(plant.claims()) == claims, "the zombie fenced its successor"
    plant.judge()


@pytest.mark.slow
def test_an_owner_yields_to_another_fleet_instead_of_fighting_it(plant):
    with plant.load():
        first = plant.start()
        first.wait(lambda: first.logged("published"), "an event")
        plant.config["fleet"] = {"name": f"{plant.output()}-other"}
        second = plant.start(instance="two")
        assert "of another fleet" in first.exits(1).log
    plant.catch_up(second)
    assert len(plant.claims()) == 2
    plant.judge()
