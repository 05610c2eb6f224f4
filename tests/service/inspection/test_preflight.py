"""`streamred run --check`, on the broker in memory."""

import random
import threading
from itertools import repeat
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from streamred.cli.main import app
from streamred.kafka.cluster import Cluster
from streamred.service.inspection import preflight
from testkit.runners.registry import StandIn
from testkit.servers import wait_until
from tests.support.memory_broker import Broker
from tests.support.rig import JOURNAL

TABLE = {"input": {"topic": "in"}, "output": {"topic": "out"}, "attributes": ["a"]}
LABELS = {"input": {"topic": "labels"}}


@pytest.fixture
def memory(monkeypatch):
    broker = Broker(random.Random(1))
    broker.settings = broker.settings | {"bootstrap_servers": "-"}
    broker.topic_rights = broker.group_rights = lambda _: None
    monkeypatch.setattr(Cluster, "connect", lambda _: broker)
    return broker


@pytest.fixture
def check(tmp_path):
    def invoke(**sections):
        """The exit code, and what each line says of its subject: of all, and of the failures."""
        config = {"kafka": {"bootstrap_servers": "-"}, "tables": {"t": TABLE}} | sections
        (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        before = sorted(tmp_path.rglob("*"))
        done = CliRunner().invoke(app, ["run", str(path), "--check"], catch_exceptions=False)
        assert sorted(tmp_path.rglob("*")) == before
        lines = [(line[:4], *line[6:].split(": ", 1)) for line in done.stdout.splitlines()]
        failures = {subject: text for mark, subject, text in lines if mark == "FAIL"}
        return done.exit_code, [subject for _, subject, _ in lines], failures

    return invoke


def test_all_that_is_named_gets_a_line_and_nothing_is_written(memory, check):
    table = TABLE | {"readings": {"every": "1m"}, "time": "at", "labels": LABELS}
    with StandIn() as registry:
        code, subjects, failures = check(tables={"t": table}, schema_registry={"url": registry.url})
    assert (code, failures) == (0, {}) and len(registry.requests) == 1
    parts = [f"table t, {p}" for p in ("input", "labels", "output", "dead letters", "journal")]
    assert subjects == ["configuration", "kafka", *parts, "groups", "schema registry", "snapshots"]
    assert not any(memory.logs.values()) and (memory.epoch, memory.group_offsets) == (0, {})


def test_every_fault_is_found_in_one_run_and_has_a_remedy(memory, check, tmp_path):
    (tmp_path / "taken").touch()
    memory.configs[JOURNAL]["retention.ms"] = "1000"
    memory.offline.add(("in", 1))
    memory.topic_rights = lambda name: {"Read", "DescribeConfigs"} if name == "out" else None
    memory.group_rights = lambda _: {"Describe"}
    tables = {"t": TABLE, "f": {"input": {"file": "gone.csv"}}}
    with StandIn(login="Bearer right") as registry:
        login = {"url": registry.url, "token": "a-wrong-secret"}
        code, _, failures = check(
            tables=tables, schema_registry=login, snapshots={"path": "taken/x"}
        )
    remedies = {
        "table f, files": "Check the path",
        "table t, input": "offline in partition 1",
        "table t, output": "Give it Write",
        "table t, journal": "Set retention.ms=-1",
        "groups": "Give it Read",
        "schema registry": "Check the login",
        "snapshots": "Name a folder",
    }
    assert code == 65 and failures.keys() == remedies.keys()
    assert all(remedy in failures[subject] for subject, remedy in remedies.items())
    assert "a-wrong-secret" not in str(failures)


def test_a_bad_file_is_the_only_line(check):
    code, subjects, failures = check(htpp={})
    assert (code, subjects) == (78, ["configuration"]) and "'http'?" in failures["configuration"]


def test_a_server_that_never_answers_is_given_up_and_hides_nothing_else(memory, check, monkeypatch):
    asked, test_over = threading.Event(), threading.Event()
    memory.topic_rights = lambda _: asked.set() or test_over.wait()

    def only_the_silent_one_runs():
        return asked.is_set() and [each.name for each in threading.enumerate()].count("check") == 1

    def clock():
        yield 0
        wait_until(only_the_silent_one_runs, "the other checks to end")
        yield from repeat(3600)

    monkeypatch.setattr(preflight, "time", SimpleNamespace(monotonic=clock().__next__))
    code, subjects, failures = check()
    test_over.set()
    assert code == 1 and subjects[-1] == "snapshots"
    assert [*failures] == ["table t, input"] and "no answer" in failures["table t, input"]
