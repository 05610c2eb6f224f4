"""A deployment on the real broker: its topics, its processes, and the load on it."""

import itertools
import json
import signal
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml
from kafka import OffsetSpec, TopicPartition
from kafka.errors import KafkaError, TopicAlreadyExistsError

from streamred.engine.reducer import Reducer
from streamred.service.snapshots.store import SnapshotStore
from testkit.command import streamred
from testkit.scrape import get, scrape
from testkit.servers import free_port, spawn, unique, wait_until
from tests.support.judge import ATTRIBUTES, judge, stream

ROOT = Path(__file__).parents[2]
SESSION_SECONDS = 4


class Instance:
    """One `streamred run` process."""

    def __init__(self, config, port, arguments, fault):
        self.port, self._log = port, config.with_name(f"{unique(config.stem)}.log")
        module = ["tests.support.launcher", fault] if fault else ["streamred"]
        command = [sys.executable, "-m", *module, "run", config, *arguments]
        self.process = spawn(command, self._log, cwd=ROOT)

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, message):
        entries = (json.loads(line) for line in self.log.splitlines(True) if line.endswith("}\n"))
        return [entry for entry in entries if entry.get("message") == message]

    def retries(self):
        """The stage of each failure that a table will try again. The fleet's are left out."""
        return [entry["stage"] for entry in self.logged("will try again") if "table" in entry]

    def tables(self, state=None):
        assert self.process.poll() is None, f"it has exited:\n{self.log[-4000:]}"
        shown = json.loads(get(self.port, "/tables")[1] or "{}")
        return {name: table for name, table in shown.items() if state in (None, table["state"])}

    def ready(self):
        return bool(self.tables()) and get(self.port, "/readyz")[0] == 200

    def metrics(self, table="t0"):
        return scrape(self.port, table)

    def wait(self, condition, what):
        try:
            return wait_until(condition, what, seconds=120)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log[-4000:]}") from None

    def exits(self, code):
        self.wait(lambda: self.process.poll() is not None, "the process to exit")
        assert self.process.returncode == code, self.log[-4000:]
        assert "\nTraceback" not in self.log and "unexpected" not in self.log, self.log[-4000:]
        return self

    def stop(self):
        self.process.terminate()
        return self.exits(0)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        self.wait(self.is_frozen, "the process to freeze")

    def is_frozen(self):
        """A sabotage is logged before it freezes, and a `wake` in between would be lost."""
        return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def release(self):
        """End the launcher's `hold`."""
        self.process.send_signal(signal.SIGUSR1)


class Plant(ExitStack):
    """Tables t0, t1, ... with three input partitions each. Edit `config` between starts."""

    def __init__(self, broker, folder, tables=1, input_settings=None, **settings):
        super().__init__()
        self.broker, self.folder, self.state = broker, folder, folder / "state"
        self.names = [f"t{number}" for number in range(tables)]
        self._stem = unique("plant")
        defaults = {"attributes": ATTRIBUTES, "id": "id", "alpha": 0.4, "window": {"objects": 25}}
        defaults["group"] = {"size": 10, "wait": "100ms"}
        self.config = {
            "kafka": {
                "bootstrap_servers": broker.address,
                "session_timeout_ms": 1000 * SESSION_SECONDS,
            },
            "snapshots": {"path": str(self.state), "every": "300ms"},
            "tables": {
                name: {"input": {"topic": self.input(name)}, "output": {"topic": self.output(name)}}
                | defaults
                | settings
                for name in self.names
            },
        }
        self.table = self.config["tables"]["t0"]
        ids = 40 if settings.get("upsert") else None
        self._streams = {name: stream(seed, ids) for seed, name in enumerate(self.names)}
        self._records = defaultdict(dict)
        self._turns = itertools.count()
        self.admin = self.enter_context(broker.admin())
        self.create_inputs(input_settings)
        self.producer = self.enter_context(
            broker.producer(linger_ms=2, reconnect_backoff_max_ms=200, request_timeout_ms=6000)
        )

    def input(self, name="t0"):
        return f"{self._stem}-{name}"

    def output(self, name="t0"):
        return f"{self._stem}-{name}-events"

    def journal(self, name="t0"):
        return f"{self.output(name)}.{name}.journal"

    def create_inputs(self, settings=None):
        options = {"num_partitions": 3, "configs": settings or {}}

        def create():
            with suppress(TopicAlreadyExistsError):  # under ZooKeeper, a deletion ends later
                wanted = {self.input(name): options for name in self.names}
                self.admin.create_topics(wanted, wait_for_metadata=True)
                return True

        wait_until(create, "the input topics")

    def delete(self, topic):
        self.admin.delete_topics([topic])
        wait_until(lambda: topic not in self.admin.list_topics(), f"{topic} to go")

    def expire_input(self, name="t0"):
        """Remove all input so far, as retention does."""
        self.remember(name)
        self.admin.delete_records({TopicPartition(self.input(name), p): -1 for p in range(3)})

    def messages(self, count, name="t0"):
        return list(itertools.islice(self._streams[name], count))

    def feed(self, count):
        """Send so many messages to each table."""
        sends = [
            self.producer.send(self.input(name), value, partition=next(self._turns) // 2 % 3)
            for name in self.names
            for value in self.messages(count, name)
        ]
        for send in sends:
            send.get(timeout=60)

    @contextmanager
    def load(self, per_second=50):
        done = threading.Event()

        def keep_feeding():
            while not done.wait(0.2):
                with suppress(KafkaError):  # the judge goes by what the topic has
                    self.feed(per_second // 5)

        feeder = threading.Thread(target=keep_feeding)
        feeder.start()
        try:
            yield
        finally:
            done.set()
            feeder.join()

    def write_config(self, instance="one", **sections):
        path = self.folder / f"{instance}.yaml"
        path.write_text(yaml.safe_dump(self.config | sections))
        return path

    def start(self, *arguments, instance="one", fault=None):
        """Each instance's name comes from its own configuration file, as by default."""
        port = free_port()
        started = Instance(self.write_config(instance, http={"port": port}), port, arguments, fault)
        self.callback(started.kill)
        return started

    def run(self, code=0, **options):
        return self.start("--until-end", **options).exits(code)

    def reset(self, start, code=0, table="t0"):
        config = self.write_config("operator")
        arguments = "--config", config, "--table", table, "--from", start, "--yes"
        return streamred("reset", *arguments, code=code)

    def ends(self, topic, partitions=3):
        wanted = {TopicPartition(topic, p): OffsetSpec.LATEST for p in range(partitions)}

        def answer():  # a leader that has just been elected refuses for a moment
            with suppress(KafkaError), self.broker.admin() as admin:
                found = admin.list_partition_offsets(wanted)
                return {str(key.partition): end.offset for key, end in found.items()}

        return wait_until(answer, f"the end offsets of {topic}")

    def catch_up(self, *instances, names=None, partitions=3):
        """Wait until the tables have applied all input so far, and return them."""
        ends = {name: self.ends(self.input(name), partitions) for name in names or self.names}

        def caught_up():
            shown = {n: t for i in instances for n, t in i.tables("running").items()}
            reached = lambda n: all(shown[n]["offsets"].get(p, 0) >= e for p, e in ends[n].items())  # noqa: E731
            return all(name in shown and reached(name) for name in ends) and shown

        return instances[0].wait(caught_up, "the tables to catch up")

    def snapshots(self):
        return sorted(self.state.glob("*/*.snapshot"))

    def stored(self):
        """The objects in t0's newest snapshot."""
        with self.broker.admin() as admin:  # a new one, since an outage can strand a client
            [journal] = admin.describe_topics([self.journal()])
        identity = f"{journal['name']} {journal['topic_id']}"
        snapshot = next(SnapshotStore(self.state).table("t0", identity).load())
        return Reducer.restore(snapshot.meta, snapshot.arrays).held()

    def lose_snapshots(self):
        for snapshot in self.snapshots():
            snapshot.unlink()

    def events(self, name="t0"):
        return [json.loads(record.value) for record in self.broker.read(self.output(name))]

    def entries(self, kind, name="t0"):
        entries = (json.loads(record.value) for record in self.broker.read(self.journal(name)))
        return [entry for entry in entries if entry["entry"] == kind]

    def claims(self):
        """Less those with which an owner only passes on its verdicts."""
        return [c for c in self.entries("claim") if c["state"] != "owns" or not c.get("findings")]

    def remember(self, name="t0"):
        """Keep the input and the journal for the judge, since old records can leave both."""
        for topic in self.input(name), self.journal(name):
            self._records[topic] |= {(r.partition, r.offset): r for r in self.broker.read(topic)}

    def judge(self, name="t0", least_events=2):
        self.remember(name)
        journal = self._records[self.journal(name)].values()
        published = self.broker.read(self.output(name))
        dead_letters = self.broker.read(f"{self.output(name)}.rejected")
        assert len(published) >= least_events, "too few events to prove anything"
        return judge(self._records[self.input(name)], journal, published, dead_letters)
