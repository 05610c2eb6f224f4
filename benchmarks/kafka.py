"""The daemon on a real broker, exactly once, timed from outside.

python -m benchmarks.kafka [PART ...] [--objects N] [--seed N]
"""

import argparse
import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil
from kafka import KafkaConsumer, TopicPartition

from benchmarks import harness
from streamred import Reducer
from streamred.model.group import Group
from streamred.service.monitoring.metrics import Metrics
from streamred.service.snapshots.store import SnapshotStore
from testkit import planted
from testkit.broker import Broker
from testkit.command import Daemon, streamred, write_config
from testkit.scrape import get, scrape
from testkit.servers import unique, wait_until
from testkit.store import Store

ATTRIBUTES, PARTITIONS, PER_ARRAY = 24, 3, 500
ALPHA = 0.8  # stated, so that the figures are those of an exact reduct
SESSION_SECONDS = 6
BETWEEN_SNAPSHOTS = 1000  # objects
PATIENCE_SECONDS = 900


class Bench:
    """A broker and one planted stream. Each topic is filled once, when first needed."""

    def __init__(self, broker, folder, objects, seed=1):
        self.broker, self.folder, self.objects = broker, folder, objects
        self.seed = seed
        self.messages = planted.messages(*planted.plant(objects, ATTRIBUTES, seed=seed))

    def send(self, topic, messages):
        for start in range(0, len(messages), 60_000):  # the client's queue has no bound
            self.broker.send(topic, messages[start : start + 60_000], batch_size=512 << 10)
        return topic

    def new_topic(self):
        return self.broker.topic("readings", PARTITIONS)

    @cached_property
    def singles(self):
        return self.send(self.new_topic(), self.messages)

    @cached_property
    def arrays(self):
        return self.send(self.new_topic(), in_arrays(self.messages))

    def table(self, topic, **settings):
        route = {"input": {"topic": topic}, "output": {"topic": unique("reducts")}}
        return {
            **route,
            "attributes": planted.names(ATTRIBUTES),
            "id": "id",
            "alpha": ALPHA,
            **settings,
        }

    def config(self, tables, **sections):
        """Each call describes another instance."""
        kafka = {"bootstrap_servers": self.broker.address}
        kafka["session_timeout_ms"] = SESSION_SECONDS * 1000
        return write_config(self.folder, kafka=kafka, tables=tables, **sections)

    def consumer(self, topic, partitions):
        consumer = KafkaConsumer(
            bootstrap_servers=self.broker.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            max_poll_records=10_000,
        )
        consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        return closing(consumer)

    def whole_command(self, topic):
        """Seconds from start to exit, the last snapshot included; and the configuration."""
        config = self.config({"t": self.table(topic)})
        return timed(lambda: run_to_end(config)), config

    @cached_property
    def array_run(self):
        return self.whole_command(self.arrays)

    def compile_kernels(self):
        topic = self.send(self.new_topic(), in_arrays(self.messages[:20_000]))
        config = self.config({"t": self.table(topic, window={"objects": 8000})})
        for _ in "first run", "restart":
            run_to_end(config)


def in_arrays(messages):
    starts = range(0, len(messages), PER_ARRAY)
    return [b"[%b]" % b",".join(messages[start : start + PER_ARRAY]) for start in starts]


def run_to_end(config):
    streamred("run", config, "--until-end", seconds=PATIENCE_SECONDS)


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def throughput(bench):
    def read_all():
        left = bench.objects
        while left:
            left -= sum(map(len, consumer.poll(timeout_ms=1000).values()))

    with bench.consumer(bench.singles, PARTITIONS) as consumer:
        bare = timed(read_all)
    yield f"Bare kafka-python loop, {bench.objects:,} messages", f"{bench.objects / bare:,.0f} /s"
    runs = {
        "one object a message": bench.whole_command(bench.singles),
        f"arrays of {PER_ARRAY}": bench.array_run,
    }
    for name, (seconds, _) in runs.items():
        rate = f"{bench.objects / seconds:,.0f} objects/s"
        yield f"Whole command, {name}", f"{seconds:.1f} s, {rate}, {bare / seconds:.2f} × bare"


def windows(bench):
    """A tenth of the stream stays. It runs on a tenth of the objects too, to show the growth."""
    sizes, timings = (bench.objects // 10, bench.objects), {}
    for size in sizes:
        topic = bench.send(bench.new_topic(), in_arrays(keyed(bench.messages[:size], bench.seed)))
        count, age = {"objects": size // 10}, {"age": size // 10}
        for name, settings in {
            "No window": {},
            "Count window": {"window": count},
            "Age window": {"window": age, "time": "time"},
            "Count window with upserts": {"window": count, "id": "key", "upsert": True},
            "Age window with upserts": {"window": age, "time": "time", "id": "key", "upsert": True},
        }.items():
            if size == sizes[0]:  # compiles the kernels
                run_to_end(bench.config({"t": bench.table(topic, **settings)}))
            config = bench.config({"t": bench.table(topic, **settings)})
            timing = timings[name, size] = harness.command("run", config, "--until-end", repeats=1)
            [status] = json.loads(streamred("status", "--config", config, "--json").stdout)
            plain, small = timings["No window", size], timings[name, sizes[0]]
            yield (
                f"{name}, {size:,} objects",
                f"{timing.seconds:.1f} s, {timing.cpu_seconds:.1f} s of CPU, "
                f"{timing.peak_bytes / 1e6:,.0f} MB, {status['objects']:,} held"
                + f"; {timing.seconds / plain.seconds:.2f} × no window" * bool(settings)
                + f"; {timing.seconds / small.seconds:.1f} × a tenth of them" * (size > sizes[0]),
            )


def keyed(messages, seed):
    """Each gains a time, a second after the last, and one of a fifth as many keys."""
    keys = np.random.default_rng(seed).integers(len(messages) // 5, size=len(messages)).tolist()
    start = int(time.time()) - len(messages)
    return [
        b'{"time":%d,"key":"k%d",%b' % (start + row, keys[row], message[1:])
        for row, message in enumerate(messages)
    ]


def restart(bench):
    _, config = bench.array_run
    started = time.perf_counter()
    with Daemon(config) as daemon:
        daemon.wait_for("t", bench.objects, PATIENCE_SECONDS)
        wait_until(lambda: get(daemon.port, "/readyz")[0] == 200, "readiness")
        seconds = time.perf_counter() - started
    yield f"Restart until ready, {bench.objects:,} held", f"{seconds:.1f} s"


def snapshots(bench):
    """A run is over before the default interval is, so the snapshots are made frequent."""

    def run(every):
        stored = {"every": every, "path": str(bench.folder / "frequent")}
        config = bench.config({"t": bench.table(bench.arrays)}, snapshots=stored)
        with Daemon(config) as daemon:
            daemon.wait_for("t", 1, PATIENCE_SECONDS)
            process = psutil.Process(daemon.process.pid)
            cpu = sum(process.cpu_times()[:2])
            seconds = timed(lambda: daemon.wait_for("t", bench.objects, PATIENCE_SECONDS))
            cpu, metrics = sum(process.cpu_times()[:2]) - cpu, scrape(daemon.port, "t")
            daemon.kill()  # which spares the last snapshot
        shutil.rmtree(stored["path"])
        taken = metrics["snapshot_duration_seconds_count"]
        return seconds, cpu, taken, metrics["snapshot_written_bytes_total"]

    runs = np.array([[run("1h"), run("1s")] for _ in range(3)])
    (seconds, cpu, _, _), (more_seconds, more_cpu, taken, written) = np.median(runs, axis=0)
    yield (
        "A snapshot every second, against none",
        f"{more_seconds / seconds - 1:+.0%} run time and {more_cpu / cpu - 1:+.0%} CPU time, "
        f"for {taken:.0f} snapshots of {written / 1e6:,.0f} MB in all",
    )
    for name, settings in ("growing", {}), ("in a window", {"window": bench.objects}):
        whole, later = snapshot_costs(bench, settings)
        yield f"The first snapshot of {bench.objects:,}, {name}", whole
        yield f"A later one, with {BETWEEN_SNAPSHOTS:,} new objects each time", later


def snapshot_costs(bench, settings, turns=20):
    """Of the first snapshot, and the mean of later ones."""
    size = bench.objects + turns * BETWEEN_SNAPSHOTS
    ids = np.array([f"x{row}" for row in range(size)], object)
    objects, metrics = Group(*planted.plant(size, ATTRIBUTES, seed=bench.seed), ids), Metrics()
    reducer = Reducer(planted.names(ATTRIBUTES), alpha=ALPHA, **settings)
    stored = SnapshotStore(bench.folder / "alone").table("t", "alone", metrics.table("t", [], 1))

    def usage():
        name = "streamred_snapshot_written_bytes_total"
        written = metrics.registry.get_sample_value(name, {"table": "t"})
        return np.array([written / 1e6, time.perf_counter(), time.process_time()])

    costs = []
    for stop in range(bench.objects, size + 1, BETWEEN_SNAPSHOTS):
        reducer.apply(objects[reducer.seen : stop])
        before = usage()
        if not stored.save(stop, {}, reducer.state()).result():
            raise RuntimeError("a snapshot failed")
        costs.append(usage() - before)
    stored.clear()
    figures = costs[0], np.mean(costs[2:], axis=0)  # the second is whole too
    return ["{:,.1f} MB, {:.3f} s, {:.3f} s of CPU".format(*cost) for cost in figures]


def delay(bench, rate=10_000, seconds=20):
    """Events are rare, so bad messages are the probes: their dead letters commit as events do."""
    held = min(100_000, bench.objects // 3)
    stream = bench.messages[held : held + rate * seconds]
    topic = bench.send(bench.new_topic(), in_arrays(bench.messages[:held]))
    rejects = bench.broker.topic("rejects")
    table = bench.table(topic, window={"objects": held}, dead_letters={"topic": rejects})
    starts = range(0, len(stream), 100)

    def listen():
        delays, deadline = [], time.monotonic() + PATIENCE_SECONDS
        with bench.consumer(rejects, 1) as consumer:
            while len(delays) < len(starts) and time.monotonic() < deadline:
                for records in consumer.poll(timeout_ms=100).values():
                    delays += [time.time() - float(record.key) for record in records]
        return delays

    with Daemon(bench.config({"t": table})) as daemon, ThreadPoolExecutor() as pool:
        daemon.wait_for("t", held, PATIENCE_SECONDS)
        delays = pool.submit(listen)
        with bench.broker.producer(linger_ms=5, batch_size=512 << 10) as producer:
            began = time.monotonic()
            for start in starts:
                time.sleep(max(0, began + start / rate - time.monotonic()))
                partition = start // 100 % PARTITIONS
                producer.send(topic, b"probe", b"%f" % time.time(), partition=partition)
                for message in stream[start : start + 100]:
                    producer.send(topic, message, partition=partition)
            reached = len(stream) / (time.monotonic() - began)
        median, p99 = np.percentile(delays.result(), [50, 99])
    work = f"Record to subscriber at {reached:,.0f} objects/s, {held:,} held, `group.wait` 1 s"
    yield work, f"median {median:.2f} s, 99th percentile {p99:.2f} s"


def takeover(bench):
    with Store() as store:
        shared = {"path": store.url(), "options": store.options}
        tables = {"t": bench.table(bench.arrays)}
        first, second = (bench.config(tables, snapshots=shared) for _ in range(2))
        run_to_end(first)
        with Daemon(first) as owner:
            owner.wait_for("t", bench.objects, PATIENCE_SECONDS)
            with Daemon(second) as spare:
                wait_until(lambda: get(spare.port, "/readyz")[0] == 200, "the spare to join")
                if spare.running():
                    raise RuntimeError("the table moved before its owner was killed")
                owner.kill()
                seconds = timed(lambda: spare.wait_for("t", bench.objects, PATIENCE_SECONDS))
    work = f"Takeover after kill -9, {bench.objects:,} held, snapshot in S3"
    yield work, f"{seconds:.1f} s, with a session timeout of {SESSION_SECONDS} s"


def fleet_run(bench, instances, table_count, messages, objects):
    """Seconds until every table has the messages, once the fleet has settled; and its usage."""
    topic = bench.new_topic()
    tables = {f"t{number}": bench.table(topic) for number in range(table_count)}
    with ExitStack() as stack:
        fleet = [stack.enter_context(Daemon(bench.config(tables))) for _ in range(instances)]

        def settled():
            return all(len(daemon.running()) == table_count // instances for daemon in fleet)

        def done():
            shown = [table for daemon in fleet for table in daemon.running().values()]
            return sum(table["seen"] for table in shown) == objects * table_count

        wait_until(settled, "the tables to be shared", PATIENCE_SECONDS)
        seconds = timed(
            lambda: (bench.send(topic, messages), wait_until(done, "the end", PATIENCE_SECONDS))
        )
        return seconds, usage(fleet[0].process.pid)


def usage(pid):
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    sockets = {link.readlink().name for link in (process / "fd").iterdir() if link.exists()}
    lines = [
        line for n in ("tcp", "tcp6") for line in (process / "net" / n).read_text().split("\n")
    ]
    rows = [line.split() for line in lines if line.strip()]
    connections = sum(row[3] == "01" and f"socket:[{row[9]}]" in sockets for row in rows)
    megabytes = int(status["VmRSS"].split()[0]) / 1000
    return f"{int(status['Threads'])} threads, {connections} connections, {megabytes:,.0f} MB"


def second_instance(bench):
    """One object a message, where decoding in Python bounds one process."""
    each = bench.objects // 10
    one, two = (fleet_run(bench, n, 4, bench.messages[:each], each)[0] for n in (1, 2))
    yield f"4 tables of {each:,} messages, one instance", f"{4 * each / one:,.0f} objects/s"
    yield "The same, two instances", f"{4 * each / two:,.0f} objects/s, {one / two:.2f} ×"


def many_tables(bench):
    for count in 1, 100:
        _, used = fleet_run(bench, 1, count, in_arrays(bench.messages[:1000]), 1000)
        yield f"Tables of 1,000 objects in one process: {count}", used


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        throughput,
        windows,
        restart,
        snapshots,
        delay,
        takeover,
        second_instance,
        many_tables,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--objects", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1, help="of the planted stream")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        bench = Bench(broker, Path(folder), options.objects, options.seed)
        bench.compile_kernels()
        print("| Work | Result |\n|---|---|")
        for name in options.parts or PARTS:
            for work, result in PARTS[name](bench):
                print(f"| {work} | {result} |", flush=True)


if __name__ == "__main__":
    main()
