"""`streamred run` on files and standard input."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from itertools import islice

import pytest
import yaml

from testkit import telemetry
from testkit.command import STREAMRED, streamred
from tests.support import readings
from tests.support.judge import ATTRIBUTES, Model, objects_in, stream
from tests.support.plant import ROOT

MESSAGES = list(islice(stream(seed=3), 200))
OBJECTS = [item for message in MESSAGES for _, item in objects_in(message) if item]
SETTINGS = {"attributes": ATTRIBUTES, "alpha": 0.4, "relation": "jaccard", "upsert": False}
SETTINGS["window"] = {"objects": 30}


def configure(folder, **tables):
    (folder / "data.jsonl").write_bytes(b"\n".join(MESSAGES))
    base = {"input": {"file": "data.jsonl"}, "id": "id", **SETTINGS}
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"tables": {name: base | t for name, t in tables.items()}}))
    return path


def check(events, size):
    """Groups hold exactly `size` objects, and each leaves the last event's reduct true."""
    assert [event["version"] for event in events] == list(range(1, len(events) + 1))
    model, by_seen = Model(), {event["seen"]: event for event in events}
    for first in range(0, len(OBJECTS), size):
        for item in OBJECTS[first : first + size]:
            model.apply(item, 0, SETTINGS)
        model.expire(SETTINGS)
        if event := by_seen.pop(model.seen, None):
            reduct = event["reduct"]
        model.check(reduct, SETTINGS, event)
    assert len(events) > 1 and not by_seen


def test_tables_run_side_by_side_and_a_broken_one_stops_alone(tmp_path):
    tables = {f"by {size}": {"group": {"size": size}} for size in (1, 37)}
    tables |= {"full": {"max_objects": 10}, "lost": {"input": {"file": "nowhere.csv"}}}
    done = streamred("run", configure(tmp_path, **tables), code=65)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert not any("offsets" in event or event["table"] == "full" for event in events)
    for size in 1, 37:
        check([event for event in events if event["table"] == f"by {size}"], size)
    bad = [line for line, value in enumerate(MESSAGES, 1) if not objects_in(value)[0][1]]
    assert bad and all(f"rejected line {line}:" in done.stderr for line in bad)
    assert "nowhere.csv" in done.stderr and "is full" in done.stderr


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
def test_standard_input_closes_a_group_after_its_wait(tmp_path, ending):
    config = configure(tmp_path, piped={"input": {"file": "-"}, "group": {"wait": "50ms"}})
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*STREAMRED, "run", config], **pipes) as process:
        process.stdin.write(b"".join(json.dumps(item).encode() + b"\n" for item in OBJECTS[:5]))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["seen"] == 5
        process.terminate() if ending == "SIGTERM" else process.stdin.close()
        assert process.wait(60) == 0, process.stderr.read()


def test_the_shipped_configuration_runs_without_kafka_or_prometheus():
    command = [sys.executable, "-X", "importtime", "-m", "streamred", "run"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1])["table"] == "weather"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in imported and not imported & {"kafka", "prometheus_client"}


def test_a_terminal_gets_words_and_names_stay_text(tmp_path):
    config = configure(tmp_path, **{"[red]pumps": {}})
    reader, terminal = pty.openpty()
    subprocess.run([*STREAMRED, "run", config], stdout=terminal, stderr=subprocess.PIPE, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as screen:  # noqa: PTH123
        while chunk := screen.read(4096):
            shown += chunk
    assert b"[red]pumps v1" in shown and b"30 objects, dependency" in shown


@pytest.mark.skipif(sys.platform != "linux", reason="it removes what Linux has")
def test_run_needs_nothing_that_windows_lacks():
    script = """if True:
        import mmap, os, signal, sys, psutil, numpy
        del os.sysconf, os.fork, os.getuid, signal.SIGHUP, mmap.MADV_DONTNEED, mmap.MADV_HUGEPAGE
        sys.modules.update(fcntl=None, resource=None)
        from streamred.cli.main import main
        main()
    """
    command = [sys.executable, "-c", script, "run"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["table"] == "weather"


@pytest.mark.parametrize("source", ["telemetry.jsonl", "-"])
def test_raw_readings_are_labelled_by_a_log_and_the_end_closes_every_window(tmp_path, source):
    scans, log = readings.plant()
    lines = b"\n".join(readings.messages("telegraf", scans)).decode()
    (tmp_path / "telemetry.jsonl").write_text(lines)
    log.to_csv(tmp_path / "log.csv", index=False)
    table = readings.settings("telegraf", {"file": "log.csv"}, input={"file": source}, alpha=0.0)
    table["readings"]["grace"] = "1d"  # so that only the end closes any
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"tables": {"t": table}}))
    printed = streamred("run", tmp_path / "config.yaml", typed=lines).stdout
    [event] = map(json.loads, printed.splitlines())
    expected = telemetry.windows(scans, readings.EVERY, log)
    assert (event["objects"], event["readings"]) == (len(expected), len(scans))
    assert {name for pair in event["witnesses"].values() for name in pair} < {*expected.index}


@pytest.mark.parametrize(
    ("days", "held"),
    [
        ([f"202001{day:02}" for day in range(1, 21)], 7),
        ([f"219901{day:02}" for day in range(1, 21)], 7),  # simulated, so the real time is no guide
    ],
)
def test_an_age_window_over_dates_in_digits(tmp_path, days, held):
    settings = {"input": {"file": "days.csv"}, "attributes": ["a"], "time": "day", "id": None}
    path = configure(tmp_path, t=settings | {"window": {"age": "7d"}})
    rows = (f"{day},{n % 2},{n % 2}\n" for n, day in enumerate(days))
    (tmp_path / "days.csv").write_text("day,a,decision\n" + "".join(rows))
    assert json.loads(streamred("run", path).stdout.splitlines()[-1])["objects"] == held
