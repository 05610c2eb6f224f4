"""Every declared setting, through every interface: it arrives, or it is refused by name."""

import inspect
from dataclasses import asdict, dataclass, fields
from fractions import Fraction
from functools import wraps

import msgspec
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import streamred
from streamred.batch import loading
from streamred.batch.algorithms.catalogue import Algorithm
from streamred.cli.main import app
from streamred.config.loader import load
from streamred.engine.reducer import Reducer
from streamred.formats.files import opening
from streamred.model.errors import ConfigError, StreamredError, UsageError
from streamred.model.schema import Schema
from streamred.model.settings.declarations import default_of, settings_of
from streamred.model.settings.readings import Labels, Readings
from streamred.model.settings.reduct import Settings, Window
from streamred.model.settings.stored import (
    StoredLabels,
    StoredReadings,
    StoredSchema,
    StoredSettings,
    StoredWindow,
)
from streamred.model.settings.table import ReadOptions, TableOptions
from streamred.service.tables.files import stream_file
from streamred.sklearn import ReductSelector

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The sections for raw readings need other data, and have tests/config/test_readings.py.
DECLARED = {n: f for n, f in settings_of(TableOptions).items() if n not in ("readings", "labels")}
TABLE = "id,at,a,b,c,kind\np,1,1,2,0,x\nq,2,2,3,1,y\nr,3,1,4,1,x\n"
# For each setting, a value that is not its default, and how that is typed as an option.
EXAMPLES = {
    "attributes": (("a", "c"), "--attributes=a,c"),
    "alpha": (0.5, "--alpha=0.5"),
    "size": (2, "--size=2"),
    "hold_out": ("c", "--hold-out=c"),
    "relation": ("dominance", "--relation=dominance"),
    "tolerance": (0.25, "--tolerance=0.25"),
    "keep": (("b",), "--keep=b"),
    "cost": ({"a": 3.0}, "--cost=a=3"),
    "window": (Window(objects=2), "--window=2"),
    "exclude": (("b",), "--exclude=b"),
    "radius": ({"a": 0.5}, "--radius=a=0.5"),
    "upsert": (True, "--upsert"),
    "categories": (("c",), "--categories=c"),
    "intervals": ({"span": ("a", "b")}, "--interval=span=a,b"),
    "widen": (0.5, "--widen=0.5"),
    "max_missing": (0.25, "--max-missing=0.25"),
    "decision": ("c", "--decision=c"),
    "id": ("at", "--id=at"),
    "time": ("at", "--time=at"),
    "missing": (("4",), "--missing=4"),
    "encoding": ("cp1252", "--encoding=cp1252"),
    "separator": (",", "--separator=,"),
    "decimal": (".", "--decimal=."),
    "header": (1, "--header=1"),
    "sheet": ("first", "--sheet=first"),
}
FOR_STREAMS = {"window", "upsert"}
FOR_FILES = {
    "decision",
    "id",
    "time",
    "missing",
    "encoding",
    "separator",
    "decimal",
    "header",
    "sheet",
}
every_setting = pytest.mark.parametrize("name", DECLARED)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path / "t.csv"


@pytest.fixture
def arrived(monkeypatch):
    """Asserts that the engine or the reader got a setting's example: both, if both have it."""
    got = {Settings: [], ReadOptions: []}

    def spy(owner, function, kind, pick):
        real = getattr(owner, function)

        @wraps(real)
        def watched(*arguments, **named):
            result = real(*arguments, **named)
            got[kind].append(pick(*arguments))
            return result

        monkeypatch.setattr(owner, function, watched)

    spy(Reducer, "__init__", Settings, lambda reducer, *_: reducer.settings)
    spy(Algorithm, "search", Settings, lambda _, data: data.settings)
    spy(opening.TableReader, "__init__", ReadOptions, lambda _, source, options, *__: options)

    def check(name, kinds=got):
        takers = [kind for kind in kinds if name in settings_of(kind)]
        assert takers
        for kind in takers:
            assert getattr(got[kind][-1], name) == EXAMPLES[name][0]

    return check


def run(config):
    assert list(stream_file("t", load(config).choose(None)[1]))


def test_every_setting_has_an_example_that_is_not_its_default():
    assert EXAMPLES.keys() == DECLARED.keys()
    assert all(EXAMPLES[name][0] != default_of(declared) for name, declared in DECLARED.items())


@every_setting
def test_from_the_configuration(name, path, arrived):
    table = {"input": {"file": "t.csv"}, name: msgspec.to_builtins(EXAMPLES[name][0])}
    path.with_name("config.yaml").write_text(yaml.safe_dump({"tables": {"t": table}}))
    run(path.with_name("config.yaml"))
    arrived(name)


@pytest.mark.parametrize("name", [f.name for f in fields(Schema) if f.name in DECLARED])
def test_from_the_configuration_to_messages(name, tmp_path):
    table = {"input": {"topic": "in"}, "attributes": ["a", "b"], "id": "id", "decision": "kind"}
    table |= {"attributes": ["a", "c"]} if name == "categories" else {}
    table |= {name: EXAMPLES[name][0]}
    config = {"kafka": {"bootstrap_servers": "broker:9092"}, "tables": {"t": table}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    schema = load(tmp_path / "config.yaml").tables["t"].schema()
    assert getattr(schema, name) == EXAMPLES[name][0]


@every_setting
@pytest.mark.parametrize("command", ["reduce", "rules", "verify", "report", "init"])
def test_from_a_command(command, name, path, arrived, monkeypatch):
    monkeypatch.chdir(path.parent)
    own = {"verify": ["--reduct="], "rules": ["--algorithm=auto"]}.get(command, [])
    result = CliRunner().invoke(app, [command, str(path), *own, EXAMPLES[name][1]])
    if name in FOR_STREAMS:
        assert result.exit_code == 2 and f"No such option: --{name}" in result.stderr
        return
    assert result.stdout and not isinstance(result.exception, Exception)
    if command == "init":
        path.with_name("config.yaml").write_text(result.stdout)
        run(path.with_name("config.yaml"))
    if (command, name) != ("verify", "size"):  # a given set has the size that it has
        arrived(name)


@every_setting
@pytest.mark.parametrize("function", ["reduce", "rules", "verify"])
def test_from_a_function(function, name, path, arrived):
    own = {"verify": {"reduct": []}, "rules": {"algorithm": "auto"}}.get(function, {})
    call, given = getattr(streamred, function), {name: EXAMPLES[name][0]}
    assert (name in inspect.signature(call).parameters) == (name not in FOR_STREAMS)
    if name in FOR_STREAMS:
        with pytest.raises(UsageError, match=f"'{name}' is not an option"):
            call(path, **own, **given)
    else:
        call(path, **own, **given)
        if (function, name) != ("verify", "size"):
            arrived(name)


@every_setting
def test_from_a_reducer(name, arrived):
    given = {"attributes": ["a", "b", "c"], name: EXAMPLES[name][0]}
    assert (name in inspect.signature(Reducer).parameters) == (name in settings_of(Settings))
    if name in settings_of(Settings):
        Reducer(**given)
        arrived(name, [Settings])
    else:
        with pytest.raises(UsageError, match=f"'{name}' is not an option"):
            Reducer(**given)


@every_setting
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_from_the_selector(method, name, path, arrived):
    parameter = "max_features" if name == "size" else name
    frame, given = pd.read_csv(path), {parameter: EXAMPLES[name][0]}
    if name in FOR_FILES | FOR_STREAMS - {"window"}:
        with pytest.raises(UsageError, match=f"'{name}' is not an option"):
            ReductSelector(**given)
        return
    X, y = frame[["a", "b", "c"]], frame["kind"]  # noqa: N806
    selector = getattr(ReductSelector(**given, keep_rows=True), method)(X, y)
    if name == "widen":  # it becomes a radius, so that later batches get the same
        assert selector._reducer.settings.radius == pytest.approx(dict(0.5 * X.std(ddof=0)))
    else:
        arrived(name)
    named = "exclude" if name == "hold_out" else parameter  # which it adds its column to
    with pytest.raises(UsageError, match=f"{named}: the first batch had"):
        selector.set_params(**{parameter: None}).partial_fit(X, y)


def test_a_radius_on_an_inferred_category_is_refused_everywhere(path):
    path.write_text("a,colour,kind\n1,red,x\n2,red,y\n3,blue,x\n")
    frame, radius = pd.read_csv(path), {"colour": 1}
    table = {"input": {"file": "t.csv"}, "radius": radius}
    path.with_name("config.yaml").write_text(yaml.safe_dump({"tables": {"t": table}}))

    def command(name):
        CliRunner().invoke(app, [name, str(path), "--radius=colour=1"], catch_exceptions=False)

    for attempt in (
        lambda: run(path.with_name("config.yaml")),
        lambda: command("reduce"),
        lambda: command("init"),
        lambda: streamred.reduce(path, radius=radius),
        lambda: ReductSelector(radius=radius).fit(frame[["a", "colour"]], frame["kind"]),
    ):
        with pytest.raises(StreamredError, match="radius: 'colour' is a category"):
            attempt()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"radius": 0.5}, "radius: 0.5 names no attribute"),
        ({"cost": {"a": 0}}, "cost: a: 0 is out of range"),
        ({"keep": 3}, "keep: 3 will not do"),
        ({"widen": -1}, "widen: -1 is out of range"),
        ({"max_missing": "half"}, "max_missing: 'half' will not do"),
        ({"header": 1.5}, "header: 1.5 is out of range"),
        ({"decimal": ";"}, "decimal: ';' is unknown"),
        ({"intervals": {"span": ["a"]}}, "intervals: span: name two columns"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_read(given, message):
    with pytest.raises(ConfigError, match=message):
        loading.load("no such file", None, given)


@pytest.mark.parametrize(
    ("live", "stored"),
    [
        (Settings, StoredSettings),
        (Window, StoredWindow),
        (Schema, StoredSchema),
        (Readings, StoredReadings),
        (Labels, StoredLabels),
    ],
)
def test_every_setting_has_a_stored_field(live, stored):
    assert {field.name for field in fields(live)} <= set(stored.__struct_fields__)


def test_a_setting_without_a_stored_field_is_not_dropped():
    @dataclass(frozen=True)
    class Later(Settings):
        novelty: int = 3

    with pytest.raises(msgspec.ValidationError, match="novelty"):
        StoredSettings.of(Later(("a",)))


def test_whatever_a_library_user_gives_becomes_plain_and_can_be_stored():
    settings = Settings.of(
        np.array(["a", "b", "c"]),
        alpha=Fraction(1, 4),
        tolerance=np.float32(0.5),
        upsert=np.True_,
        keep="a",
        exclude=None,
        radius=pd.Series({"b": 2}),
        cost={np.str_("c"): np.int64(3)},
        window={"objects": 1e3, "age": np.int64(60), "per_class": 1},
    )
    text = msgspec.json.encode(asdict(settings))  # which refuses any type that is not plain
    assert StoredSettings.parse(msgspec.json.decode(text), "it").live() == settings
    assert StoredSettings.of(settings).live() == settings
    assert (settings.keep, settings.radius) == (("a",), {"b": 2})
    assert settings.window == Window(1000, 60, per_class=True)
    assert Settings.of(np.arange(2), keep=[np.int64(1)]).keep == (1,)
