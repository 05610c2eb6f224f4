"""What a table shows and logs in trouble, against the broker in memory."""

import json
import math
import time

import pytest

from streamred.kafka.errors import UnreachableError
from streamred.model.settings.reduct import Window
from tests.support.judge import ATTRIBUTES
from tests.support.rig import JOURNAL, logged, shown


@pytest.fixture
def rig(rig):
    rig.send(20)
    return rig


def test_a_partitions_later_record_wins_and_across_partitions_the_later_time(rig):
    table = rig.start(upsert=True)
    counts = []
    for deleted, timestamp, partition in (False, 5000, 0), (True, 4000, 1), (True, 3000, 0):
        item = {"id": "x", "decision": 0, "deleted": deleted, **dict.fromkeys(ATTRIBUTES, 1)}
        rig.broker.produce(json.dumps(item).encode(), timestamp, partition)
        counts.append(shown(rig.run(table))["objects"])
    assert counts == [21, 21, 20]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("expired", [0, 7])
def test_an_added_partition_is_read_whole_or_stops_the_table(rig, restart, expired):
    table = rig.start()
    rig.broker.partitions, rig.broker.expired["in", 3] = 4, expired
    rig.send(10, partition=3)
    now = shown(rig.start() if restart else rig.run(table))
    assert (now["state"], now["seen"]) == (("stopped", 20) if expired else ("running", 30))
    assert not expired or "partition 3: offset 0 is needed" in now["problem"]


def test_an_idle_table_shows_an_outage_and_needs_no_new_claim_after_it(rig):
    table, entries = rig.start(), rig.read(JOURNAL)
    for rig.watcher.is_reachable, state in (False, "waiting"), (True, "running"):
        assert shown(rig.run(table))["state"] == state
        assert rig.metric("table_state", state=state) == 1
    assert rig.read(JOURNAL) == entries


def test_an_offline_partition_shows_and_the_others_are_read(rig):
    table = rig.start()
    rig.send(3, partition=1)
    rig.broker.offline.add(("in", 1))
    rig.send(5, partition=0)
    now = shown(rig.run(table))
    assert (now["state"], now["seen"]) == ("waiting", 25) and "partition 1" in now["problem"]
    assert math.isnan(rig.metric("consumer_lag_records", partition="1"))
    rig.broker.offline.clear()
    now = shown(rig.run(table))
    assert (now["state"], now["seen"]) == ("running", 28)
    assert rig.metric("consumer_lag_records", partition="1") == 0


def test_an_idle_table_keeps_its_offsets_alive_for_lag_tools(rig):
    table, entries = rig.start(), rig.read(JOURNAL)
    committed, rig.broker.group_offsets = rig.broker.group_offsets, {}
    rig.elapsed += 30
    rig.run(table, 2)
    assert rig.broker.group_offsets == committed and sum(committed.values()) == 20
    assert rig.read(JOURNAL) == entries


def test_rejections_are_logged_at_once_and_then_summed_up(rig, caplog):
    table = rig.start(decision="fault")
    [first] = logged(caplog, "objects rejected")
    assert (first.count, first.dead_letters) == (8, "out.rejected") and "fault" in first.first
    rig.stop(table)
    assert [record.count for record in logged(caplog, "objects rejected")] == [8, 12]


def test_a_warning_is_logged_once(rig, caplog):
    assert shown(rig.start(attributes=(*ATTRIBUTES, "typo")))["seen"] == 20
    assert len(logged(caplog, "No object has a value for 'typo'")) == 1


@pytest.mark.parametrize("retention", ["-1", "604800000"])
def test_an_output_that_can_expire_is_warned_of(rig, caplog, retention):
    rig.broker.configs["out"]["retention.ms"] = retention
    assert shown(rig.start())["state"] == "running"
    assert len(logged(caplog, "output topic can expire")) == (retention != "-1")


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_stop_in_mid_commit_reaches_the_journal_if_the_table_is_still_ours(rig, confirmed):
    answers = iter([True, confirmed])
    rig.broker.denied, rig.fleet.confirms = {"out"}, lambda _: next(answers)
    assert shown(rig.start())["state"] == "stopped"
    assert (rig.read(JOURNAL)[-1].get("state") == "stopped") == confirmed
    assert rig.broker.epoch == 1 + confirmed


def produce(rig, count, seconds_ahead):
    for number in range(count):
        item = {"id": f"{seconds_ahead}-{number}", "decision": 0, **dict.fromkeys(ATTRIBUTES, 1)}
        rig.broker.produce(json.dumps(item).encode(), int(1000 * (time.time() + seconds_ahead)), 0)


def test_late_and_early_records_cost_no_object_also_in_a_replay(rig, caplog):
    table = rig.start(window=Window(age=600))
    rig.send(100)  # fewer might be a trial before a replay
    rig.run(table, 200)
    produce(rig, 1200, -900)
    produce(rig, 5, 1800)
    rig.send(10)
    assert shown(rig.run(table, 200))["objects"] == 135
    assert rig.metric("late_records_total") == 1200 and logged(caplog, "too late")
    rig.elapsed += 3600  # the times that were ahead are now past
    assert shown(rig.start(window=Window(age=600)))["objects"] == 135
    assert not logged(caplog, "most objects") and not logged(caplog, "another table")


def test_a_step_that_drops_most_of_a_table_is_logged(rig, caplog):
    table = rig.start(window=Window(age=600))
    rig.elapsed += 3600
    rig.send(8, partition=0)
    rig.run(table)
    [line] = logged(caplog, "most objects have left")
    assert (line.before, line.after) == (20, 8)


def test_a_claim_whose_read_fails_does_not_let_a_committed_step_be_written_again(rig):
    table, ask, losses = rig.start(), rig.broker.ask, ["EndTxn", "Fetch"]

    def lossy(broker, request, *rest):
        answer, kind = ask(broker, request, *rest), type(request).__name__
        if losses and kind.startswith(losses[0]):
            is_after_new_claim = rig.read(JOURNAL)[-1]["entry"] == "claim"
            if kind.startswith("EndTxn") or is_after_new_claim:
                raise UnreachableError(f"the answer to {losses.pop(0)} was lost")
        return answer

    rig.broker.ask = lossy
    rig.send(8, partition=0)
    assert shown(rig.run(table))["seen"] == 28 and not losses
    rig.judge()
