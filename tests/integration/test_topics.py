"""Ordinary life on the real broker, and the odd things that producers and topics do."""

import json
import signal
import time

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from testkit.command import streamred
from testkit.scrape import get
from testkit.servers import unique, wait_until
from tests.support.judge import place_of
from tests.support.pump import COST, SENSORS, SPARES, Pump


def test_three_partitions_through_to_events(make_plant):
    plant = make_plant(window=None)
    plant.feed(150)
    plant.run()
    model = plant.judge()
    assert len(model.held) == model.seen > 100

    record = plant.broker.read(plant.output())[-1]
    headers = {name: value.decode() for name, value in record.headers}
    assert record.key == b"t0"
    assert (headers["ce_specversion"], headers["content-type"]) == ("1.0", "application/json")
    assert headers["ce_id"] == str(json.loads(record.value)["version"])
    topics = plant.output(), plant.journal(), f"{plant.output()}.rejected"
    described = plant.admin.describe_configs([ConfigResource("topic", name) for name in topics])
    assert [described["topic"][name]["retention.ms"]["value"] for name in topics] == ["-1"] * 3
    [committed] = plant.admin.list_group_offsets(f"streamred.{plant.output()}.t0").values()
    assert {str(k.partition): v.offset for k, v in committed.items()} == plant.ends(plant.input())


def test_an_idle_table_writes_nothing_outlives_sighup_and_sigterm_takes_a_snapshot(plant):
    plant.config["snapshots"]["every"] = "1h"
    plant.feed(10)  # one group, so its verdicts are the last that there is to write
    daemon = plant.start()
    plant.catch_up(daemon)
    daemon.wait(lambda: plant.entries("claim")[-1].get("findings"), "the verdicts to be written")
    entries = len(plant.broker.read(plant.journal()))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait(lambda: daemon.logged("configuration reloaded"), "the reload")
    time.sleep(2)  # in which nothing may happen
    assert len(plant.broker.read(plant.journal())) == entries
    assert daemon.metrics()["consumer_lag_records", "0"] == 0
    assert not plant.snapshots()
    with plant.load(500):
        daemon.wait(lambda: daemon.tables()["t0"]["seen"] > 150, "more objects")
        daemon.stop()
    [snapshot] = plant.snapshots()
    assert int(snapshot.stem) == plant.entries("step")[-1]["sequence"]
    assert plant.run().logged("recovered")[0]["steps_replayed"] == 0
    plant.judge()


def test_a_topic_can_go_to_standard_output_and_then_nothing_is_kept(plant):
    plant.table["output"] = None
    plant.feed(60)
    runs = [plant.run() for _ in range(2)]
    first, second = (
        [(e["version"], e["reduct"], e["offsets"]) for e in run.logged(None)] for run in runs
    )
    assert first == second and first[0][0] == 1
    assert "rejected: " in runs[0].log
    assert not plant.state.exists()
    assert not any(topic.startswith(plant.output()) for topic in plant.admin.list_topics())


def test_a_missing_input_topic_is_waited_for(plant):
    plant.delete(plant.input())
    assert "does not exist" in plant.run(code=65).log
    daemon = plant.start()
    daemon.wait(lambda: "does not exist" in get(daemon.port, "/readyz")[1], "the reason")
    plant.create_inputs()
    plant.feed(60)
    plant.catch_up(daemon)
    plant.judge()


def test_aborted_and_open_transactions_and_a_log_that_ends_in_markers(plant):
    def transaction(producer):
        producer.begin_transaction()
        values = plant.messages(30)
        for send in [
            producer.send(plant.input(), v, partition=n % 3) for n, v in enumerate(values)
        ]:
            send.get(30)

    with plant.broker.producer(transactional_id=unique("upstream")) as upstream:
        upstream.init_transactions()
        for finish in upstream.commit_transaction, upstream.abort_transaction:
            transaction(upstream)
            finish()
        transaction(upstream)
        plant.feed(30)  # behind the open transaction, so not yet readable
        plant.run()
        assert 20 < plant.judge().seen <= 30
        upstream.commit_transaction()
        transaction(upstream)
        upstream.abort_transaction()
    wait_until(lambda: len(plant.broker.read(plant.input())) == 90, "the markers")
    plant.run()
    assert 70 < plant.judge().seen <= 90
    assert sum(plant.ends(plant.input()).values()) == 150 + 4 * 3

    plant.expire_input()  # if the last markers did not count as read, this would look like a loss
    plant.feed(20)
    plant.run()
    plant.judge()


def test_every_codec_a_late_start_and_added_partitions(plant):
    plant.broker.send(plant.input(), [b"expired"] * 5, partition=2)
    plant.admin.delete_records({TopicPartition(plant.input(), 2): 5})
    daemon = plant.start()
    for codec in "gzip", "snappy", "lz4", "zstd":
        plant.broker.send(plant.input(), plant.messages(20), partition=0, compression_type=codec)
    assert plant.catch_up(daemon)["t0"]["offsets"] == {"0": 80, "1": 0, "2": 5}
    plant.admin.create_partitions({plant.input(): 5})
    plant.broker.await_changes()
    plant.broker.send(plant.input(), plant.messages(50))
    assert plant.catch_up(daemon, partitions=5)["t0"]["offsets"]["4"] == 10
    daemon.kill()
    plant.lose_snapshots()
    assert plant.run().logged("recovered")[0]["steps_replayed"] > 10
    plant.judge()


def test_compaction_gaps_are_read_and_compaction_under_a_replay_is_noticed(make_plant):
    settings = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    plant = make_plant(input_settings=settings)

    def overwrite(keys):
        for value, key in zip(plant.messages(len(keys)), keys, strict=True):
            plant.producer.send(plant.input(), value, str(key).encode(), partition=0).get(30)

    def compacted():
        overwrite([unique("roll")])  # the active segment is never cleaned
        keys = [record.key for record in plant.broker.read(plant.input())]
        return len(keys) == len(set(keys))

    overwrite([*range(40), *range(0, 40, 2)])
    wait_until(compacted, "compaction")
    assert plant.broker.read(plant.input())[0].offset == 1
    plant.run()
    assert plant.events()[-1]["seen"] < plant.ends(plant.input())["0"] - 15
    plant.judge()

    overwrite(range(40))
    wait_until(compacted, "compaction")
    plant.lose_snapshots()
    log = plant.run(code=65).log
    assert "not the ones that were applied" in log and "partition 0" in log


def test_spoilt_messages_become_dead_letters_and_cost_nothing_else(plant):
    good = [value for value in plant.messages(40) if b'"f"' in value]
    huge = b"x" * 900_000
    array = b"[%s, 7, %s]" % (good.pop(), good.pop())
    spoilt = [b"", b"\xff\xfe", b"[" * 100_000, huge, None, array]
    plant.broker.send(plant.input(), good[:15] + spoilt + good[15:], key=b"key")
    plant.run()
    assert plant.judge().seen == len(good) + 2

    letters = plant.broker.read(f"{plant.output()}.rejected")
    assert [letter.value for letter in letters] == [*spoilt[:3], huge[: 256 << 10], None, b"7"]
    assert {letter.key for letter in letters} == {b"key"}
    assert [place_of(letter)[1:] for letter in letters[-2:]] == [(19, None), (20, 1)]
    headers = [dict(letter.headers) for letter in letters]
    assert headers[3]["streamred_size"] == b"900000"
    assert headers[4]["streamred_reason"] == b"tombstone"
    assert all(header["streamred_message"] for header in headers)


def test_dead_letters_beyond_one_request_go_out_in_one_transaction(plant):
    plant.table["group"] = {"size": 1000}
    plant.broker.send(plant.input(), [b"x" * 200_000] * 12)
    plant.feed(30)
    plant.run()
    plant.judge(least_events=1)
    assert len(plant.broker.read(f"{plant.output()}.rejected")) >= 12


def test_a_backlog_is_read_in_step_across_partitions_despite_a_wild_timestamp(plant):
    plant.config["kafka"]["max_partition_fetch_bytes"] = 1500
    start = int(1000 * time.time()) - 10_000
    for partition, pace in (0, 1), (1, 3):  # both cover the same 300 ms
        for number, value in enumerate(plant.messages(300 // pace)):
            stamp = start + pace * number + (3_000_000 if (partition, number) == (1, 4) else 0)
            plant.producer.send(plant.input(), value, partition=partition, timestamp_ms=stamp)
            if number % 5 == 4:
                plant.producer.flush()
    plant.run()
    plant.judge()
    for step in plant.entries("step"):
        assert abs(step["ranges"]["0"][1] - 3 * step["ranges"]["1"][1]) <= 6, step["ranges"]


def test_arrays_count_by_their_objects(plant):
    good = [value for value in plant.messages(80) if b'"f"' in value]
    plant.broker.send(
        plant.input(), [b"[%s]" % b",".join(good[n : n + 5]) for n in range(0, 60, 5)]
    )
    plant.run()
    assert [step["seen"] for step in plant.entries("step")] == list(range(0, 61, 10))
    plant.judge()


def test_a_group_that_outlasts_the_poll_interval_and_the_transaction_timeout(plant):
    plant.config["kafka"] |= {"max_poll_interval_ms": 4000, "transaction_timeout_ms": 2000}
    plant.feed(50)
    daemon = plant.start(fault="computed:2:dawdle")
    daemon.wait(lambda: daemon.logged("sabotage"), "the slow group")
    assert get(daemon.port, "/healthz")[0] == 200
    plant.catch_up(daemon)
    assert len(plant.claims()) == len(daemon.logged("tables assigned")) == 1
    plant.judge()


def test_two_deployments_with_one_table_name_and_one_input_do_not_meet(make_plant):
    first, second = make_plant(), make_plant(alpha=0.2)
    second.input, second.table["input"] = first.input, first.table["input"]
    second.config["snapshots"] = first.config["snapshots"]
    daemons = first.start(), second.start()
    for _ in range(2):
        first.feed(50)
        for daemon in daemons:
            first.catch_up(daemon)
    for plant in first, second:
        assert len(plant.claims()) == 1
        plant.judge()


@pytest.mark.slow
def test_spares_are_unplugged_and_a_needed_sensor_dies_across_a_kill(make_plant):
    """One partition and full groups, so that timing decides nothing."""
    settings = {"alpha": "auto", "window": None, "group": {"size": 50, "wait": "1h"}}
    plant, pump = make_plant(attributes=list(SENSORS), cost=COST, **settings), Pump()

    def send(daemon, *objects):
        plant.broker.send(plant.input(), pump.messages(*objects), partition=0)
        return plant.catch_up(daemon)["t0"]

    def verdicts():
        shown = streamred("status", "--config", plant.write_config("operator"), "--json")
        return {
            name: one["verdict"] for name, one in json.loads(shown.stdout)[0]["attributes"].items()
        }

    daemon = plant.start()
    send(daemon, 400)
    advice = dict.fromkeys(SENSORS, "unused") | {"flow": "essential", "heat": "replaceable"}
    daemon.wait(lambda: verdicts() == advice, "the verdicts")
    send(daemon, 100, SPARES)
    daemon.kill()

    daemon = plant.start()
    table = send(daemon, 300, [*SPARES, "heat"])
    assert (table["objects"], table["reduct"]) == (800, ["flow", "casing"])
    event = plant.events()[-1]
    assert (event["cause"], event["removed"]) == ("silence", ["heat"]) and "heat" in event["silent"]
    advice = dict.fromkeys(SENSORS, "silent") | dict.fromkeys(table["reduct"], "essential")
    daemon.wait(lambda: verdicts() == advice, "the new verdicts")
    daemon.stop()
    assert verdicts() == advice
