"""`init` on a plant's usual shapes. What it writes must give the objects of a plain group-by."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamred.batch.loading import read_objects
from streamred.cli import init
from streamred.config.loader import load
from streamred.model.errors import DataError, UsageError
from streamred.model.settings.readings import Readings
from testkit import telemetry

SCANS, LOG = telemetry.plant(machines=2, seconds=1200)
EXPECTED = telemetry.windows(SCANS, 60)


@pytest.fixture
def configure(tmp_path):
    def configure(content, *options, name="data.jsonl"):
        if not isinstance(content, str):
            content = "\n".join(m if isinstance(m, str) else json.dumps(m) for m in content)
        (tmp_path / name).write_text(content)
        LOG.to_csv(tmp_path / "log.csv", index=False)
        arguments = [str(tmp_path / name), "--alpha=0.5", *options]
        arguments = [part.replace("LOG", str(tmp_path / "log.csv")) for part in arguments]
        result = CliRunner().invoke(init.commands, arguments, catch_exceptions=False)
        (tmp_path / "config.yaml").write_text(result.stdout)
        return load(tmp_path / "config.yaml").choose(None)[1]

    return configure


def texts(messages):
    return [message.decode() for message in messages]


def check_windows(table):
    assert table.readings.every == 60 and set(table.attributes) == set(telemetry.SENSORS)
    group = read_objects(table.input.file, table).group
    assert group.ids.tolist() == EXPECTED.index.tolist()
    assert group.classes.tolist() == EXPECTED["decision"].tolist()
    assert np.array_equal(group.hi, EXPECTED[[f"{name}_hi" for name in table.attributes]])


@pytest.mark.parametrize("options", [(), ("--labels", "LOG")])
def test_telegraf(configure, options):
    other = {
        "fields": {"usage": 1.5},
        "name": "cpu",
        "tags": {"host": "h"},
        "timestamp": telemetry.START,
    }
    table = configure([other, *texts(telemetry.telegraf_messages(SCANS))], *options)
    assert (table.time, table.readings.by) == ("timestamp", "tags.machine")
    assert table.schema().path("flow") == "fields.flow"
    check_windows(table)


def test_one_tag_a_message_needs_its_log(configure):
    messages = texts(telemetry.flat_messages(telemetry.one_per_sensor(SCANS)))
    with pytest.raises(UsageError, match=r"of one sensor each.*--labels"):
        configure(messages)
    table = configure(messages, "--labels", "LOG")
    assert (table.labels.default, table.labels.id) == ("none", "id")
    check_windows(table)


def test_flat_readings_whose_key_has_an_unusual_name(configure):
    content = SCANS.rename(columns={"machine": "rig", "state": "what"}).to_csv(index=False)
    table = configure(content, name="scans.csv")
    assert (table.readings.by, table.decision) == ("rig", "what")
    check_windows(table)
    assert configure(content, "--every=5m", name="scans.csv").readings == Readings(300, "rig")
    assert configure(content, "--every=none", name="scans.csv").readings is None


def test_readings_in_the_envelopes_of_connect_and_debezium(configure):
    rows = ({"id": n, **row} for n, row in enumerate(SCANS.to_dict("records")))
    check_windows(configure({"schema": {}, "payload": {"op": "c", "after": row}} for row in rows))


@pytest.mark.parametrize(("step", "every"), [(0.01, 60), (180, 1800), (3600, 86400), (86400, None)])
def test_a_window_holds_enough_readings(configure, step, every):
    rows = (f"{telemetry.START + n * step},{n % 7}.5,ok" for n in range(200))
    readings = configure("time,flow,fault\n" + "\n".join(rows), name="t.csv").readings
    assert (readings and readings.every) == every


def test_a_window_fits_into_the_spans_of_the_log(configure, tmp_path):
    (tmp_path / "short.csv").write_text(
        f"start,end,fault\n{telemetry.START},{telemetry.START + 45},leak"
    )
    rows = (f"{telemetry.START + n},{n % 7}.5" for n in range(200))
    table = configure(
        "time,flow\n" + "\n".join(rows), f"--labels={tmp_path}/short.csv", name="t.csv"
    )
    assert table.readings.every == 10


def test_rows_whose_class_does_not_last_are_no_readings(configure):
    rows = (f"{telemetry.START + n},{n % 7}.5,{n % 3}" for n in range(200))
    assert configure("time,flow,fault\n" + "\n".join(rows), name="t.csv").readings is None


def test_debeziums_changes_become_upserts(configure):
    def row(n):
        return {
            "pump_id": n % 20,
            "changed": f"2027-01-02T09:{n:02}:00Z",
            "fault": n % 2,
            "flow": n / 4,
        }

    changes = [{"op": "u", "before": None, "after": row(n), "ts_ms": n} for n in range(40)]
    table = configure([*changes, {"op": "d", "before": row(0), "after": None}])
    assert (table.attributes, table.decision, table.id) == (("flow",), "fault", "pump_id")
    assert table.upsert and read_objects(table.input.file, table).group.deleted.sum() == 1


def test_json_inside_a_string_is_not_taken_for_the_class(configure):
    with pytest.raises(DataError, match="'payload' holds JSON inside a string"):
        configure({"topic": "t", "qos": 0, "payload": json.dumps({"flow": n})} for n in range(9))


def test_standard_input_is_named_as_such(tmp_path):
    with pytest.raises(UsageError, match="standard input has no column 'nothing'"):
        arguments, line = ["-", "--decision=nothing"], '{"a": 1, "b": 2}\n'
        CliRunner().invoke(init.commands, arguments, input=line * 2, catch_exceptions=False)
