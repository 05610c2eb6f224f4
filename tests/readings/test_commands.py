"""Raw readings through the commands on files."""

import json

import pytest
from typer.testing import CliRunner

from streamred.cli.main import app
from testkit import telemetry

OPTIONS = "--every 1m --by tags.machine --labels log.csv --default-class none"
MOVED = [f"fields.{sensor}" for sensor in telemetry.FAULTS.values()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (scans, log) = tmp_path_factory.mktemp("plant"), telemetry.plant(6, 7200)
    (folder / "telegraf.jsonl").write_bytes(b"\n".join(telemetry.telegraf_messages(scans[::7])))
    log.to_csv(folder / "log.csv", index=False)
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def run(command, **given):
        done = CliRunner().invoke(app, f"{command} {OPTIONS}", catch_exceptions=False, **given)
        assert done.exit_code == 0, done.output
        return done

    return run


def test_a_reduct_from_standard_input_verifies_against_the_file(run, folder):
    done = run("reduce - --json", input=(folder / "telegraf.jsonl").read_bytes())
    assert json.loads(done.stdout)["reduct"] == MOVED
    assert "6,172 readings make" in done.stderr
    assert "left out (it tells the class): tags.state" in done.stderr
    (folder / "result.json").write_text(done.stdout)
    run("verify telegraf.jsonl --result result.json")


@pytest.mark.slow
def test_rules_and_the_report_are_about_the_windows(run, folder):
    assert "leak" in run("rules telegraf.jsonl --alpha 0.1").stdout
    run("report telegraf.jsonl --out page.html")
    assert "windows of 60 s" in (folder / "page.html").read_text()
