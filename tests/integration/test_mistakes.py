"""Mistakes end in one line and the right exit code."""

import subprocess
from pathlib import Path

import pytest

from streamred.sample import WEATHER
from testkit.command import STREAMRED, streamred, write_config


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ({"decision": "wether"}, "decision"),
        ({"attributes": ["dwp"]}, "attributes"),
        ({"decimal": "x"}, "decimal"),
        ({"window": {"age": "7d"}}, "time"),
        ({"input": {"file": "~no-such-user/w.csv"}}, "input.file"),
    ],
)
def test_a_mistake_on_a_file_input_has_its_place(tmp_path, settings, place):
    config = write_config(tmp_path, tables={"t": {"input": {"file": str(WEATHER)}, **settings}})
    assert f"tables.t.{place}: " in streamred("run", config, code=78).stderr.splitlines()[-1]


def test_a_snapshot_folder_that_cannot_be_written_stops_the_start(tmp_path):
    (tmp_path / "state").touch()
    table = {"input": {"topic": "in"}, "output": {"topic": "out"}, "attributes": ["a"]}
    config = write_config(tmp_path, tables={"t": table}, kafka={"bootstrap_servers": "127.0.0.1:1"})
    assert "snapshots.path: cannot write" in streamred("run", config, code=78).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["reduce", "--json"], ["init", "--alpha", "0.5"]])
def test_output_that_cannot_be_written_is_an_error(command):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*STREAMRED, *command, WEATHER], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == b"error: No space left on device."


def test_a_name_in_an_error_cannot_steer_the_terminal():
    shown = streamred("run", "\x1b[2J.yaml", code=78).stderr
    assert shown.startswith(r"error: \x1b[2J.yaml")
