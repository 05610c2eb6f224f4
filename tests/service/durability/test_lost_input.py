"""Input that is cut, expired, damaged or compacted stops a table, and `skip` keeps its objects."""

import json

import pytest

from streamred.kafka.errors import UnreachableError
from streamred.model.errors import DataError, UsageError
from tests.support.judge import ATTRIBUTES
from tests.support.rig import JOURNAL, shown

VALUE = json.dumps({"decision": 0, **dict.fromkeys(ATTRIBUTES, 1)}).encode()
KEYED = {"id": "@key", "upsert": True}


def problem(table):
    assert table.error.exit_code == 65 and shown(table)["state"] == "stopped"
    return shown(table)["problem"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("regrown", [0, 10, 15])
def test_an_unclean_election(rig, restart, regrown):
    ids, table = rig.send(20, partition=0), rig.start()
    if restart:
        rig.stop(table)
    rig.broker.truncate("in", 0, 10)
    ids += rig.send(regrown, partition=0)
    table = rig.start() if restart else rig.run(table)
    assert "partition 0: it was read up to offset 20" in problem(table)
    assert "streamred skip --table t" in problem(table) and "reset" not in problem(table)
    assert "lost offsets 10 to 19" in rig.skip()
    assert shown(rig.run(table))["state"] == "running"
    assert [step["skipped"] for step in rig.steps() if step["kind"] == "skip"] == [{"0": [20, 10]}]
    assert rig.held(rig.start()) == ids


def test_a_clean_election_and_a_cut_of_unread_records_cost_nothing(rig):
    ids, table = rig.send(20, partition=0), rig.start()
    rig.broker.elect("in", 0)
    rig.run(table)
    rig.send(5, partition=0)
    rig.broker.truncate("in", 0, 20)
    ids += rig.send(5, partition=0)
    assert rig.held(rig.run(table)) == ids


@pytest.mark.parametrize("regrown", [0, 15])
def test_a_cut_that_no_snapshot_covers_goes_on_from_the_last_step_that_can_be_rebuilt(rig, regrown):
    ids = rig.send(24, partition=0)[:12]
    rig.start()  # and it is killed
    rig.broker.truncate("in", 0, 12)
    ids += rig.send(regrown, partition=0)
    table = rig.start()
    assert "offsets 8 to 15: these records are not the ones" in problem(table)
    assert "It held 24 at step 3" in rig.skip()
    assert shown(rig.run(table))["objects"] == len(ids)
    rig.lose_snapshots()
    assert rig.held(rig.start()) == ids
    versions = [event["version"] for event in rig.read("out")]
    assert versions == list(range(1, len(versions) + 1))


def test_retention_in_several_partitions_is_skipped_at_once(rig):
    ids = rig.send(8, partition=0)
    rig.stop(rig.start())
    for partition in 1, 2:
        ids += rig.send(6, partition=partition)[4:]
        rig.broker.expired["in", partition] = 4
    table = rig.start()
    assert "offset 0 is needed" in problem(table)
    assert rig.skip().count("offsets 0 to 3 are given up") == 2
    assert sorted(rig.held(rig.run(table))) == sorted(ids)


def test_damage_is_skipped_as_far_as_the_operator_says(rig):
    ids = rig.send(20, partition=0)
    rig.broker.damage("in", 0, 11)
    table = rig.start()
    assert "offset 11 cannot be read" in problem(table) and shown(table)["seen"] == 11
    for wrong in {0: 11}, {0: 21}, {7: 0}:
        with pytest.raises(UsageError, match="--to: "):
            rig.skip(wrong)
    assert "offsets 11 to 13 are given up" in rig.skip({0: 14})
    rig.run(table)
    rig.lose_snapshots()  # a replay must get past it too
    assert rig.held(rig.start()) == ids[:11] + ids[14:]


def test_a_running_table_cannot_be_skipped(rig):
    rig.send(5)
    rig.start()
    with pytest.raises(DataError, match="has not stopped"):
        rig.skip()


def test_a_permit_is_not_used_by_an_instance_that_would_lose_more(rig):
    ids = rig.send(16, partition=0)
    rig.stop(rig.start())
    rig.send(4, partition=0)
    rig.broker.expired["in", 0] = 20
    rig.stop(rig.start())
    rig.skip()
    assert shown(rig.start(instance="standby"))["state"] == "waiting"
    assert rig.held(rig.start()) == ids


def test_a_restored_snapshot_starts_a_stopped_table(rig):
    rig.send(16, partition=0)
    rig.stop(rig.start())
    rig.broker.expired["in", 0] = 16
    [snapshot] = rig.snapshots()
    backup = snapshot.rename(rig.folder / "backup")
    table = rig.start()
    assert "No snapshot covers" in problem(table) and "That keeps all 16" in problem(table)
    backup.rename(snapshot)
    now = shown(rig.run(table))
    assert (now["state"], now["objects"]) == ("running", 16)


def test_a_restored_snapshot_is_tried_again_when_its_last_part_comes(rig, monkeypatch):
    monkeypatch.setattr("streamred.service.snapshots.parts.PART_BYTES", 500)
    rig.send(16, partition=0)
    rig.stop(rig.start())
    rig.broker.expired["in", 0] = 16
    part = min(rig.folder.rglob("*.part"))
    backup = part.rename(rig.folder / "backup")
    table = rig.run(rig.start())
    assert "No snapshot covers" in problem(table)
    backup.rename(part)
    now = shown(rig.run(table))
    assert (now["state"], now["objects"]) == ("running", 16)


def test_a_standby_without_the_snapshot_waits_and_says_where_it_is(rig):
    rig.send(16, partition=0)
    rig.stop(rig.start(instance="owner"))
    rig.broker.expired["in", 0] = 16
    standby = rig.start(instance="standby")
    now, entries = shown(standby), rig.read(JOURNAL)
    assert (now["state"], standby.error, standby.needs_operator) == ("waiting", None, True)
    assert str(rig.folder / "owner") in now["problem"] and "reset" not in now["problem"]
    assert rig.left_to == ["owner"] and entries[-1]["problem"] == now["problem"]
    rig.run(standby)
    assert rig.read(JOURNAL) == entries, "waiting fills the journal"

    (rig.folder / "owner").rename(rig.folder / "standby")
    now = shown(rig.run(standby))
    assert (now["state"], now["objects"]) == ("running", 16)


def test_the_snapshot_may_be_with_an_owner_before_the_last(rig):
    rig.send(80, partition=0)
    rig.stop(rig.start(instance="first"))
    rig.send(8, partition=0)
    rig.start(instance="second")  # and it is killed before its first snapshot
    rig.broker.expired["in", 0] = 40
    assert str(rig.folder / "first") in shown(rig.start(instance="second"))["problem"]
    assert shown(rig.start(instance="first"))["objects"] == 88


@pytest.mark.parametrize("ending", ["the owner returns", "a day passes"])
def test_a_permit_that_was_not_used_lapses(rig, ending):
    rig.send(80, partition=0)
    rig.stop(rig.start(instance="owner"))
    rig.broker.expired["in", 0] = 80
    rig.stop(rig.start(instance="standby"))
    rig.skip()
    if ending == "the owner returns":
        rig.stop(rig.start(instance="owner"))
    else:
        rig.elapsed += 24 * 3600 + 1
    assert shown(rig.start(instance="standby"))["state"] == "waiting"
    assert shown(rig.start(instance="owner"))["objects"] == 80


def test_a_stop_reaches_the_journal_although_its_first_try_is_lost(rig):
    rig.send(20, partition=0)
    table, ask, lost = rig.start(), rig.broker.ask, []

    def lose_one(broker, request, *rest):
        if type(request).__name__.startswith("AddPartitions") and not lost:
            lost.append(request)
            raise UnreachableError("lost")
        return ask(broker, request, *rest)

    rig.broker.truncate("in", 0, 10)
    rig.broker.ask = lose_one
    rig.run(table)
    assert lost and "lost offsets 10 to 19" in rig.skip()


def test_a_cut_is_noticed_at_a_position_that_a_reset_chose(rig):
    rig.send(20, partition=0)
    rig.stop(rig.start())
    rig.reset("end")
    table = rig.start()
    rig.broker.truncate("in", 0, 10)
    rig.send(15, partition=0)
    assert "cut it back to 10" in problem(rig.run(table))


def lose_a_tombstone(rig, hours):
    """The table holds a, b and c. While it is away, a is deleted and d is added."""
    for key in b"a", b"b":
        rig.broker.produce(VALUE, 1000, 0, key)
    rig.elapsed += 100 * 3600  # the age of the topic, and of the table, does not count
    table = rig.start(**KEYED)
    rig.elapsed += 100 * 3600
    rig.broker.produce(VALUE, 1000, 0, b"c")
    rig.stop(rig.run(table))
    rig.broker.produce(None, 1000, 0, b"a")
    rig.broker.produce(VALUE, 1000, 0, b"d")
    rig.broker.compact("in", 0, [0, 3])
    rig.elapsed += hours * 3600


def test_compaction_within_the_life_of_a_tombstone_stops_nothing(rig):
    lose_a_tombstone(rig, hours=23)
    assert shown(rig.start(**KEYED))["state"] == "running"


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_compaction_that_may_have_taken_a_tombstone(rig, policy):
    rig.broker.configs["in"]["cleanup.policy"] = policy
    lose_a_tombstone(rig, hours=25)
    table = rig.start(**KEYED)
    assert "deletions may be among them" in problem(table)
    assert ("reset" in problem(table)) == (policy == "compact"), "a reset could lose objects"
    assert "deletions were compacted away" in rig.skip(**KEYED)
    assert shown(rig.run(table))["objects"] == 4


@pytest.mark.parametrize(("key", "state"), [(b'{"id": "d"}', "stopped"), (b"d", "running")])
def test_with_an_id_field_that_depends_on_whether_the_keys_hold_it(rig, key, state):
    """As Debezium's do. A tombstone with any other key deletes nothing."""
    rig.stop(rig.start(upsert=True))
    rig.broker.produce(None, 1000, 0, key)
    rig.broker.produce(VALUE, 1000, 0, key)
    rig.broker.compact("in", 0, [0])
    rig.elapsed += 25 * 3600
    assert shown(rig.start(upsert=True))["state"] == state


def test_skipping_other_input_does_not_accept_lost_tombstones(rig):
    lose_a_tombstone(rig, hours=25)
    for key in b"x", b"y":
        rig.broker.produce(VALUE, 1000, 1, key)
    rig.broker.expired["in", 1] = 1
    table = rig.start(**KEYED)
    assert "deletions" not in rig.skip(**KEYED)
    assert "deletions may be among them" in problem(rig.run(table))
