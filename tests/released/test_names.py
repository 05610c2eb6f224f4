"""Every name in the manual of release 0.1.0 still works. Add to these lists; never take away."""

import doctest
import inspect
from pathlib import Path

import numpy as np
import pytest
import typer

import streamred
from streamred.cli.main import app
from streamred.config.loader import load
from streamred.sklearn import ReductSelector

ENGINE = "alpha relation tolerance keep exclude cost radius"
COLUMNS = "attributes categories intervals widen max_missing"
FILE = "decision id missing encoding separator decimal header sheet"
TABLE = f"{ENGINE} {COLUMNS} {FILE}"
ON_FILES = TABLE.replace("intervals", "interval").replace("_", "-") + " json"
OPTIONS = {
    "demo": "",
    "run": "until-end log-level",
    "send": "config table per-message",
    "watch": "config table until-end",
    "reset": "config table from yes",
    "status": "config json",
    "init": ON_FILES,
    "reduce": f"{ON_FILES} algorithm trace core substitutes time-limit group-size base",
    "rules": f"{ON_FILES} algorithm time-limit csv core-values limit",
    "verify": f"{ON_FILES} algorithm reduct",
    "report": f"{ON_FILES} out",
}
SUMMARY = "reduct status seen objects positive dependency kept witnesses evidence warnings"
EVERY_SETTING = """
kafka:
  bootstrap_servers: [kafka-1:9093, kafka-2:9093]
  security_protocol: SASL_SSL
  ssl_cafile: ca.pem
  sasl_mechanism: SCRAM-SHA-512
  sasl_plain_username: streamred
  sasl_plain_password: ${KAFKA_PASSWORD:-secret}
  session_timeout_ms: 20000
  request_timeout_ms: 15000
  transaction_timeout_ms: 60000
  max_partition_fetch_bytes: 1048576
  compression_type: gzip
snapshots:
  path: s3://streamred/plant-a
  every: 60s
  options: {endpoint: "https://s3.example.com", access_key_id: a, secret_access_key: b, region: c}
http: {host: 127.0.0.1, port: 9464}
fleet: {name: plant-a, instance: node-1}
tables:
  topic:
    input: {topic: readings}
    output: {topic: reducts}
    dead_letters: {topic: rejects}
    group: {size: 10000, wait: 250ms}
    attributes: [heat, flow, shake, mode]
    categories: [mode]
    decision: fault
    id: "@key"
    time: at
    max_missing: 0.5
    radius: {shake: 0.05}
    window: {objects: 100000, age: 2w, per_class: true}
    upsert: true
    max_objects: 1000000
    relation: dominance
    alpha: 0.6
    tolerance: 0.01
    keep: [heat]
    exclude: [flow]
    cost: {shake: 3}
    separator: ";"
  file:
    input: {file: pumps.xlsx}
    intervals: {heat: [low, high]}
    widen: 0.5
    missing: ["-999"]
    encoding: cp1252
    separator: tab
    decimal: ","
    header: 2
    sheet: pumps
"""


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_examples_run_as_they_were_printed():
    results = doctest.testfile(str(Path(__file__).with_name("examples-0.1.0.txt")), False)
    assert (results.attempted, results.failed) == (38, 0)


def test_commands_and_options():
    root = typer.main.get_command(app)
    assert "--version" in root.params[0].opts
    for command, names in OPTIONS.items():
        offered = {flag for option in root.commands[command].params for flag in option.opts}
        assert {f"--{name}" for name in names.split()} <= offered, command
    assert "STREAMRED_LOG_LEVEL" in [option.envvar for option in root.commands["run"].params]


def test_settings(tmp_path):
    (tmp_path / "config.yaml").write_text(EVERY_SETTING)
    tables = load(tmp_path / "config.yaml").tables
    assert tables["topic"].window == streamred.Window(100_000, 14 * 86_400, per_class=True)
    assert tables["file"].intervals == {"heat": ("low", "high")}


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (streamred.reduce, f"data classes names algorithm group_size base time_limit {TABLE}"),
        (streamred.rules, f"data classes names algorithm time_limit {TABLE}"),
        (streamred.verify, f"data classes names algorithm reduct {TABLE}"),
        (streamred.Reducer, f"attributes window upsert {ENGINE}"),
        (streamred.Reducer.add, "lo hi classes ids times"),
        (streamred.Reducer.remove, "ids"),
        (streamred.Window, "objects age per_class"),
        (ReductSelector, f"algorithm time_limit window {ENGINE} {COLUMNS}"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_arguments(function, names):
    assert set(names.split()) <= set(inspect.signature(function).parameters)


def test_classes_and_their_attributes():
    table, classes = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 0, 1, 1]
    reducer = streamred.Reducer(["x0", "x1"])
    results = {
        "Change": (reducer.add(table, table, classes), f"{SUMMARY} added removed"),
        "Summary": (reducer.summary(), SUMMARY),
        "Reducer": (reducer, "reduct work add remove summary trim held"),
        "Reduction": (
            streamred.reduce(table, classes),
            "reduct status objects positive dependency kept witnesses attributes optimality layout "
            "rejections core trace substitutes evidence warnings as_dict",
        ),
        "RuleSet": (streamred.rules(table, classes), "rules core_values to_csv"),
        "Verification": (streamred.verify(table, classes, reduct=[]), "redundant confusion"),
    }
    for kind, (result, names) in results.items():
        assert isinstance(result, getattr(streamred, kind))
        assert [name for name in names.split() if not hasattr(result, name)] == []
    selector = ReductSelector().fit(table, classes)
    fitted = "reduct_ status_ dependency_ kept_ witnesses_ evidence_ warnings_"
    assert set(fitted.split()) <= set(vars(selector))


def test_bad_input_raises_a_value_error_of_its_own():
    with pytest.raises(streamred.StreamredError) as raised:
        streamred.Reducer(["heat"], alpha=2)
    assert isinstance(raised.value, ValueError)
