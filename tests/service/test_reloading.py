"""A daemon in this process, on the broker in memory, whose file changes while it runs."""

import json
import logging
import os
import random
import threading
import time
from itertools import islice

import pytest
import yaml

from streamred.config.loader import load
from streamred.kafka.cluster import Cluster, Member
from streamred.kafka.errors import RefusedError, UnreachableError
from streamred.service import control, fleet, reloading
from streamred.service.daemon import Daemon
from testkit.scrape import get
from testkit.servers import free_port, wait_until
from tests.support.judge import ATTRIBUTES, judge, stream
from tests.support.memory_broker import Broker
from tests.support.rig import DEAD_LETTERS, JOURNAL, OUTPUT, logged

PRINTED = {"input": {"topic": "in"}, "attributes": ATTRIBUTES, "id": "id", "alpha": 0.8}
PRINTED["group"] = {"size": 10, "wait": "10ms"}
STORED = PRINTED | {"output": {"topic": "out"}}


class Seat:
    """The only member of its group, which is given whatever it subscribes to."""

    member_id, rebalancing = "m", False

    def __init__(self, cluster, _group, instance, topics, assigned, revoked):
        self.held, self.wanted, self.assigned, self.revoked = set(), topics, assigned, revoked
        cluster.members = lambda _: [Member("m", instance, frozenset(self.held), self.held)]

    def subscribe(self, topics):
        self.wanted = topics

    def poll(self, _):
        before, self.held = self.held, frozenset(self.wanted)
        if before != self.held:
            self.revoked(before - self.held)
            self.assigned(self.held - before)
        time.sleep(0.01)


class Site:
    def __init__(self, folder, caplog):
        self.broker, self.messages = Broker(random.Random(1)), stream(1, bad=0)
        self.path, self.events, self.caplog, self.sent = folder / "config.yaml", [], caplog, 0
        self.port, self.thread = free_port(), None
        self.sections = {"kafka": {"bootstrap_servers": "-"}, "http": {"port": self.port}}

    def write(self, tables, **sections):
        self.path.write_text(yaml.safe_dump(self.sections | sections | {"tables": tables}))

    def start(self, **tables):
        self.write(tables)
        self.daemon = Daemon(load(self.path), self.events.append)
        self.thread = threading.Thread(target=self.daemon.run)
        self.thread.start()
        self.feed(*tables)

    def reload(self):
        """Returns the log's record of the outcome."""
        before = len(self.caplog.records)
        self.daemon.reload()

        def outcome():
            records = self.caplog.records[before:]
            return next((record for record in records if "reload" in record.getMessage()), None)

        return wait_until(outcome, "the reload", seconds=30)

    def change(self, **tables):
        self.write(tables)
        return self.reload()

    def feed(self, *names):
        for message in islice(self.messages, 30):
            self.broker.produce(message, int(1000 * time.time()))
        self.sent += 30
        for name in names:
            self.wait(name, lambda table: table.get("seen") == self.sent)

    def wait(self, name, holds):
        def shown():
            assert self.thread.is_alive(), "the daemon has ended"
            return holds(table := self.daemon.tables().get(name, {})) and table

        return wait_until(shown, f"table {name}", seconds=90)

    def metrics(self):
        return get(self.port, "/metrics")[1]

    def claims(self):
        entries = (json.loads(record.value) for record in self.broker.read(JOURNAL))
        return [entry["state"] for entry in entries if entry["entry"] == "claim"]

    def judge(self):
        records = {(p, r.offset): r for p in range(3) for r in self.broker.read("in", p)}
        return judge(records, *map(self.broker.read, [JOURNAL, OUTPUT, DEAD_LETTERS]))


@pytest.fixture
def site(tmp_path, monkeypatch, caplog):
    site = Site(tmp_path, caplog)
    caplog.set_level(logging.INFO, "streamred")
    monkeypatch.setattr(Cluster, "connect", lambda _: site.broker)
    monkeypatch.setattr(fleet, "Membership", Seat)
    monkeypatch.setattr(fleet, "_ORPHAN_SECONDS", float("inf"))
    yield site
    site.daemon.stop()
    site.thread.join()


def on_file(folder, **settings):
    (folder / "rows.jsonl").write_bytes(b"\n".join(islice(stream(2, bad=0), 40)))
    return {"input": {"file": "rows.jsonl"}, "alpha": 0.8} | settings


def test_tables_come_change_and_go_while_their_neighbour_runs_on(site, tmp_path):
    site.start(t=STORED)
    neighbour, file = site.daemon.monitors()["t"], on_file(tmp_path)
    assert site.change(t=STORED, p=PRINTED, f=file).added == ["f", "p"]
    site.feed("t", "p")
    dropped = site.wait("f", lambda table: table.get("seen") == 40)["reduct"][0]
    assert 'table="f"' in site.metrics()

    outcome = site.change(t=STORED, f=file | {"exclude": [dropped]})
    assert (outcome.added, outcome.changed, outcome.removed) == ([], ["f"], ["p"])
    site.wait("f", lambda table: table.get("version") == 2)
    first, second = (event for event in site.events if event.table == "f")
    assert (second.version, second.cause) == (2, "settings") and dropped in second.removed
    assert {*first.reduct, *second.added} - {*second.removed} == {*second.reduct}
    site.feed("t")
    assert 'table="p"' not in site.metrics() and [*site.daemon.tables()] == ["f", "t"]
    assert site.daemon.monitors()["t"] is neighbour and len(site.judge().held) == 90
    assert len(logged(site.caplog, "recovered")) == 1 and "left" not in site.claims()


def test_a_stored_table_comes_to_a_daemon_without_one_and_keeps_its_state_when_removed(site):
    site.start(p=PRINTED)
    site.change(p=PRINTED, t=STORED)
    site.feed("p", "t")
    site.change(p=PRINTED)
    wait_until(lambda: 'table="t"' not in site.metrics(), "its series to go")
    assert site.claims()[-1] == "left" and site.daemon.owners() == {}
    site.feed("p")
    site.change(p=PRINTED, t=STORED)
    site.feed("p", "t")
    assert logged(site.caplog, "recovered")[-1].steps_replayed == 0
    assert len(site.judge().held) == 120
    versions = [event.version for event in site.events]
    assert versions == [*range(1, len(versions) + 1)]


def test_a_change_that_discards_waits_for_apply_and_ends_nothing(site):
    site.start(t=STORED)
    site.change(t=STORED | {"window": {"objects": 5}})
    problem = site.wait("t", lambda table: table.get("problem"))["problem"]
    assert "discard 25 of the 30" in problem and "streamred apply" in problem
    site.feed("t")
    assert site.daemon.tables()["t"]["objects"] == 60
    assert control.apply(load(site.path), "t", lambda _: None)
    assert site.wait("t", lambda table: table.get("objects") == 5)["problem"] is None
    assert len(site.judge().held) == 5


def test_a_table_that_a_reload_has_stopped_waits_for_the_next(site):
    site.start(t=STORED)
    site.change(t=STORED | {"max_objects": 31})
    site.feed()
    assert "full" in site.wait("t", lambda table: table["state"] == "stopped")["problem"]
    site.change(t=STORED)
    site.feed("t")
    assert len(site.judge().held) == 90


def test_a_bad_file_changes_nothing_and_is_reported_until_a_good_one_comes(site, tmp_path):
    site.start(t=STORED)
    monitor, secret = site.daemon.monitors()["t"], "a-secret-of-16-chars"
    more = {"t": STORED, "p": PRINTED}
    cases = {
        "tables.t.alpah": ({"t": STORED | {"alpah": 1}}, {}),
        "gone.csv": (more | {"f": {"input": {"file": "gone.csv"}}}, {}),
        "tables.f.keep": (more | {"f": on_file(tmp_path, keep=["nothing"])}, {}),
        "kafka.sasl_plain_password": (
            more,
            {"kafka": site.sections["kafka"] | {"sasl_plain_password": secret}},
        ),
        "http.token": (more, {"http": {"port": site.port, "token": secret}}),
        "snapshots.path": (more, {"snapshots": {"path": "elsewhere"}}),
        "fleet.name": (more, {"fleet": {"name": "other"}}),
        "schema_registry": (more, {"schema_registry": {"url": "http://localhost:1"}}),
        "not valid YAML": lambda: site.path.write_text("tables: [\n"),
        "No such file": site.path.unlink,
    }
    for named, case in cases.items():
        case() if callable(case) else site.write(case[0], **case[1])
        assert named in site.reload().reason
        problem = site.wait("t", lambda t, n=named: n in t.get("reload_problem", ""))
        assert secret not in str(problem) and site.daemon.monitors() == {"t": monitor}
        assert "streamred_config_last_reload_successful 0" in site.metrics()
    site.feed("t")
    assert site.change(t=STORED).changed == []
    assert "reload_problem" not in site.daemon.tables()["t"]
    assert "streamred_config_last_reload_successful 1" in site.metrics()
    assert site.daemon.monitors() == {"t": monitor}


def test_topics_that_are_refused_end_nothing_and_an_outage_is_waited_out(site, monkeypatch):
    site.start(p=PRINTED)
    monkeypatch.setattr(reloading, "_RETRY_SECONDS", 0.05)
    for error in RefusedError("no rights."), UnreachableError("no answer."):

        def fail(*_, error=error, **__):
            raise error

        site.broker.create_topics = fail
        assert site.change(p=PRINTED, t=STORED).reason == str(error)
        site.feed("p")
        assert [*site.daemon.tables()] == ["p"]
    del site.broker.create_topics
    site.feed("p", "t")
    assert site.daemon.reload_problem is None


def test_a_table_on_a_pipe_cannot_change(site, tmp_path):
    site.start(p=PRINTED)
    os.mkfifo(pipe := tmp_path / "pipe")
    piped = {"input": {"file": "pipe"}, "alpha": 0.8}
    site.change(p=PRINTED, f=piped)
    pipe.write_bytes(b"\n".join(islice(stream(2, bad=0), 20)))
    site.wait("f", lambda table: table.get("seen") == 20)
    assert "tables.f.alpha: " in site.change(p=PRINTED, f=piped | {"alpha": 0.5}).reason
