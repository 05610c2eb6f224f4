"""Quotas slow a table down and memory limits stop it in good order. Neither breaks it."""

import json
import random
import re
import sys
import time
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest

from tests.support.launcher import MEMORY_LIMIT
from tests.support.quotas import set_quotas

pytestmark = pytest.mark.slow
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it measures through /proc")


def throttle(plant, **rates):
    plant.config["kafka"] |= {"client_id": "slowed", "request_timeout_ms": 3000}
    plant.broker.warm_up()  # which can take longer than that timeout
    set_quotas(plant.broker, "slowed", **rates)


def run_steadily(plant):
    """Run to the end with no failure on the way, and return the seconds that it took."""
    daemon = plant.start("--until-end")
    daemon.process.wait(600)
    daemon.exits(0)
    assert not daemon.retries() and not daemon.logged("waiting for the broker")
    assert len(daemon.logged("recovered")) == 1
    times = [entry["time"] for entry in map(json.loads, daemon.log.splitlines())]
    return (datetime.fromisoformat(times[-1]) - datetime.fromisoformat(times[0])).total_seconds()


@pytest.mark.parametrize("megabytes", [3, pytest.param(15, marks=pytest.mark.soak)])
def test_a_recovery_under_a_quota_ends(plant, own_broker, megabytes):
    plant.table["group"], dice = {"size": 200}, random.Random(1)
    padded = (
        value[:-1] + b', "pad": "%s"}' % dice.randbytes(2500).hex().encode()
        for value in plant.messages(200 * megabytes)
    )
    plant.broker.send(plant.input(), padded)
    plant.run()
    plant.lose_snapshots()
    throttle(plant, consumer_byte_rate=150_000)
    assert run_steadily(plant) > 2 * megabytes, "it was not throttled"
    assert len(plant.claims()) == 4
    plant.judge(least_events=1)  # there are as few as three groups


@pytest.mark.parametrize("count", [2000, pytest.param(9000, marks=pytest.mark.soak)])
def test_dead_letters_under_a_quota_are_written_once(plant, own_broker, count):
    plant.table["group"], dice = {"size": 10_000}, random.Random(1)
    plant.broker.send(plant.input(), [b"x" + dice.randbytes(1000) for _ in range(count)])
    plant.feed(30)
    throttle(plant, producer_byte_rate=100_000)
    assert run_steadily(plant) > count / 400, "it was not throttled"
    plant.judge(least_events=1)
    assert plant.ends(f"{plant.output()}.rejected", 1)["0"] < count + 50, "aborted copies pile up"


def peak_bytes(plant, code):
    """Of a daemon that believes its limit to be MEMORY_LIMIT, run to its end."""
    daemon, peak = plant.start("--until-end", fault="memory-limit:every:shrink"), 0
    status = Path(f"/proc/{daemon.process.pid}/status")
    while daemon.process.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text())
        peak = 1024 * int(found[1]) if found else peak
        time.sleep(0.02)
    assert ("is full" in daemon.exits(code).log) == (code == 65)
    print(f"peak: {peak >> 20} MiB, objects: {plant.entries('step')[-1]['objects']:,}")
    return peak


@needs_proc
@pytest.mark.parametrize(
    ("attributes", "id_length", "count"), [(1000, 8, 30_000), (6, 1000, 300_000)]
)
def test_the_default_limit_stops_a_table_before_its_memory_runs_out(
    make_plant, attributes, id_length, count
):
    names, dice = [f"a{number}" for number in range(attributes)], random.Random(1)
    plant = make_plant(attributes=names, window=None, upsert=True, group={"size": 10_000})
    rows = [json.dumps({name: dice.randrange(9) for name in names[1:]})[1:] for _ in range(50)]
    items = (
        f'{{"id": "{n:0{id_length}}", "decision": {n % 2}, "a0": {n % 2}, {rows[n % 50]}'
        for n in range(count)
    )
    arrays = (f"[{','.join(islice(items, 50))}]".encode() for _ in range(count // 50))
    plant.broker.send(plant.input(), arrays, compression_type="zstd")
    for _ in "first run", "restart":
        assert peak_bytes(plant, code=65) < MEMORY_LIMIT
    assert plant.entries("step")[-1]["objects"] > count / 5


@needs_proc
def test_messages_that_expand_enormously(plant):
    plant.table["group"] = {"size": 10_000}
    sound = [value for value in plant.messages(1600) if b'"f"' in value][:1500]
    padded = (value + b" " * 900_000 for value in sound)
    plant.broker.send(plant.input(), padded, compression_type="zstd")
    for _ in "first run", "replay":
        assert peak_bytes(plant, code=0) < MEMORY_LIMIT
        plant.lose_snapshots()
    assert plant.entries("step")[-1]["seen"] == 1500
