"""The settings of raw readings, their labels and the registry, from YAML and from options."""

import pytest
import typer
import yaml
from typer.testing import CliRunner

from streamred.cli.options import with_table_options
from streamred.config.loader import load
from streamred.model.errors import ConfigError, UsageError
from streamred.model.schema import Schema
from streamred.model.settings.inputs import Input
from streamred.model.settings.readings import Labels, Readings
from streamred.model.settings.stored import StoredLabels, StoredReadings, StoredSchema

TABLE = {
    "input": {"topic": "telemetry"},
    "output": {"topic": "reducts"},
    "attributes": {"flow": "fields.Flow", "heat": "heat"},
    "time": "timestamp",
    "readings": {"every": "1m", "by": "tags.machine"},
    "labels": {"input": {"file": "log.csv"}, "by": "machine", "default": "none", "wait": "2h"},
}


@pytest.fixture
def loaded(tmp_path):
    def loaded(top=(), **changes):
        config = {"kafka": {"bootstrap_servers": "broker:9092"}, "tables": {"t": TABLE | changes}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config | dict(top)))
        return load(tmp_path / "config.yaml")

    return loaded


def test_the_decoder_and_the_engine_each_get_their_part(loaded, tmp_path):
    table = loaded().tables["t"]
    schema = table.schema()
    assert schema == Schema(
        ("flow", "heat"),
        (),
        "",
        "tags.machine",
        "timestamp",
        False,
        1,
        (),
        (("flow", "fields.Flow"),),
        raw=True,
    )
    assert table.settings(schema).upsert
    assert table.readings == Readings(60, "tags.machine")
    assert (table.labels.input.file, table.labels.wait) == (str(tmp_path / "log.csv"), 7200)
    for stored, live in (
        (StoredSchema, schema),
        (StoredReadings, table.readings),
        (StoredLabels, table.labels),
    ):
        assert stored.parse(stored.of(live).json(), "it").live() == live


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"readings": None}, "labels: they are for windows"),
        ({"readings": {"by": "m"}}, "readings.every: missing"),
        ({"readings": {"every": "1m"}}, "labels.by: the readings have no key"),
        ({"readings": {"every": "soon"}}, "readings.every: expected a length of time"),
        ({"id": "m"}, "id: a window is named"),
        ({"upsert": True}, "upsert: a later reading"),
        ({"decision": "fault"}, "decision: the class comes from"),
        ({"labels": {"by": "m"}}, "labels.input: missing"),
        ({"labels": {"input": {"topic": "telemetry"}}}, "labels.input: the table uses this topic"),
        ({"labels": {"input": {"topic": "reducts.rejected"}}}, "labels.input: the table uses"),
        ({"labels": {"input": {"file": "a"}, "id": "@key"}}, "labels: a file has no Kafka key"),
        ({"labels": None, "decision": "fields.Flow"}, "attributes: 'fields.Flow' is the class"),
        ({"attributes": {"flow": ["a"]}}, "attributes.flow: expected one value"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_their_place(loaded, changes, message):
    with pytest.raises(ConfigError, match=f"tables.t.{message}"):
        loaded(**changes)


def test_the_files_of_a_registry_start_at_the_configuration(loaded, tmp_path):
    registry = {"url": "https://r.example", "ssl_cafile": "ca.pem", "username": "u"}
    config = loaded({"schema_registry": registry | {"password": "hunter2"}})
    assert config.schema_registry.ssl_cafile == str(tmp_path / "ca.pem")
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    "registry",
    [
        {"url": "https://u:hunter2@r.example"},
        {"url": "file:///hunter2"},
        {"url": "https://r.example:hunter2"},
        {"url": "http://a.example,http://hunter2.example"},
        {"url": "https://r.example", "password": "hunter2"},
        {"url": "https://r.example", "token": "hunter2\n"},
        {"url": "http://r.example", "ssl_cafile": "hunter2"},
    ],
)
def test_a_bad_registry_is_refused_without_quoting_it(loaded, registry):
    with pytest.raises(ConfigError, match=r"schema_registry\.\w+: ") as refusal:
        loaded({"schema_registry": registry})
    assert "hunter2" not in str(refusal.value)


def table_of(options):
    app, got = typer.Typer(), []

    @app.command()
    @with_table_options
    def command(table):
        got.append(table)

    CliRunner().invoke(app, options.split(), catch_exceptions=False)
    return got[0]


def test_the_options_give_the_same_settings():
    table = table_of(
        "--every 30s --by m --time at --name tag --value v --labels log.csv --default-class none "
        "--label-by a --label-start b --label-end c --label-class d --label-id e"
    )
    assert (table.time, table.readings) == ("at", Readings(30, "m", None, "tag", "v"))
    assert table.labels == Labels(Input(file="log.csv"), *"abcde", "none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by m", "--every: missing"),
        ("--labels log.csv", "--every: missing"),
        ("--every 1m --default-class none", "--labels: missing"),
        ("--every 1m --name tag", "--value: missing"),
    ],
)
def test_an_option_that_needs_another_names_it(options, message):
    with pytest.raises(UsageError, match=message):
        table_of(options)


def test_a_wait_that_outlasts_the_age_window_is_refused(loaded):
    with pytest.raises(ConfigError, match=r"labels\.wait: .*'none'.*window\.age"):
        loaded(window={"age": "2h"})
    assert loaded(window={"age": "3h"}) and loaded(window={"age": "2h", "per_class": True})
    assert loaded(window={"age": "2h"}, labels=TABLE["labels"] | {"default": None})
