import pytest

from streamred.config.loader import load
from streamred.config.model import Config, Destination, Input, TableConfig
from streamred.kafka.clients import client_settings
from streamred.model.errors import ConfigError
from streamred.model.settings.reduct import Window
from streamred.service.names import TableNames, fleet_name
from testkit.command import streamred

KAFKA = "kafka: {bootstrap_servers: 'broker:9092'}\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "config.yaml").write_text(text)
        return load(tmp_path / "config.yaml")

    return read


def table(settings):
    return f"tables: {{t: {{input: {{file: a.csv}}, {settings}}}}}"


def test_values_are_typed_by_their_setting_and_paths_start_at_the_file(read, tmp_path, monkeypatch):
    monkeypatch.setenv("ALPHA", "0.6")
    config = read("""
kafka: {bootstrap_servers: [a:1, b:2], sasl_plain_password: 0123, session_timeout_ms: 9000}
tables:
  first: &shared
    input: {file: data/a.csv}
    attributes: [no, 1, on]
    alpha: ${ALPHA}
    decision: ${UNSET:-fault}
    id: $${kept}
    upsert: yes
    time: at
    window: {objects: 10_000, age: 7d}
    group: {wait: 250ms}
    radius: {no: .5}
  second: {<<: *shared, alpha: 1e-1}
""")
    first, second = config.tables.values()
    assert first.input.file == str(tmp_path / "data/a.csv")
    assert config.snapshots.path == str(tmp_path / "state")
    assert (first.attributes, first.decision, first.id) == (("no", "1", "on"), "fault", "${kept}")
    assert (first.alpha, second.alpha, first.group.wait, second.upsert) == (0.6, 0.1, 0.25, True)
    settings = first.settings(first.schema())
    assert (settings.window, settings.radius) == (Window(10_000, 7 * 86400), {"no": 0.5})
    client = client_settings(config.kafka)
    assert (client["sasl_plain_password"], client["session_timeout_ms"]) == ("0123", 9000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "tables: missing"),
        ("- 1", "the top level: expected settings"),
        ("tabels: {}", "tabels: unknown setting. Did you mean 'tables'?"),
        ("tables: {t: {}}", "tables.t.input: missing"),
        ("tables: {t: {input: {file: a}, window: 500}}", "Choose from 'objects', 'age'"),
        ("tables: {t: {input: a.csv}}", "tables.t.input: expected settings"),
        ("tables: [\n\t", "line 2, column 1 is not valid YAML"),
        (table("alhpa: 1"), "tables.t.alhpa: unknown setting. Did you mean 'alpha'?"),
        (table("alpha: high"), "tables.t.alpha: 'high' will not do"),
        (table("alpha: 1"), "tables.t.alpha: 1.0 is out of range"),
        (table("alpha: nan"), "tables.t.alpha: nan is out of range"),
        (table("alpha: 0.1, alpha: 0.2"), "line 1: 'alpha' is set twice"),
        (table("alpha: '${NOT_SET}'"), "tables.t.alpha: the environment variable NOT_SET"),
        (table("relation: jacard"), "Did you mean 'jaccard'?"),
        (table("group: {size: 0}"), "tables.t.group.size: 0 is out of range"),
        (table("group: {wait: soon}"), "tables.t.group.wait: expected a length of time"),
        (table("window: {per_class: true}"), "tables.t.window: give `objects`, `age` or both"),
        (table("attributes: a"), "tables.t.attributes: expected a list"),
        (table("attributes: [speed], keep: [sped]"), "tables.t.keep: 'sped' is not an attribute"),
        (table("output: {topic: out}"), "a topic output needs a topic input"),
        ("tables: {t: {input: {topic: in}}}", "tables.t.attributes: a topic input needs them"),
        ("tables: {t: {input: {topic: in}, attributes: [a]}}", "kafka.bootstrap_servers: missing"),
        (
            KAFKA + "tables: {t: {input: {topic: x}, output: {topic: x}, attributes: [a]}}",
            "also writes to this topic",
        ),
    ],
)
def test_an_error_names_its_place(read, text, message):
    with pytest.raises(ConfigError) as raised:
        read(text)
    assert "config.yaml: " in str(raised.value) and message in str(raised.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sasl_plain_pasword: hunter2", "Did you mean 'sasl_plain_password'?"),
        ("sasl_plain_password:hunter2", "is not valid YAML"),
        ("sasl_plain_password: *hunter2", "line 3"),
        ("sasl_plain_password: !hunter2", "line 3"),
        ("sasl_plain_password: 'hunter2", "is not valid YAML"),
        ("sasl_plain_password: {hunter2}", "kafka.sasl_plain_password: expected one value"),
        ("session_timeout_ms: hunter2", "kafka.session_timeout_ms: expected a whole number"),
        ("isolation_level: read_uncommitted", "cannot be set here"),
        ("security_protocol: SASL_SSL", "kafka.sasl_mechanism"),
        ("ssl_cafile: ca.pem", "needs a security_protocol of SSL"),
    ],
)
def test_no_error_quotes_a_secret(read, setting, message):
    with pytest.raises(ConfigError) as raised:
        config = read(f"kafka:\n  bootstrap_servers: a:1\n  {setting}\n{table('')}")
        client_settings(config.kafka)
    assert message in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_missing_space_in_a_flow_mapping_does_not_leak_the_value(read):
    with pytest.raises(ConfigError) as raised:
        client_settings(read(f"kafka: {{sasl_plain_password:hunter2}}\n{table('')}").kafka)
    assert "hunter2" not in str(raised.value)


def test_the_command_gives_a_message_and_exit_code_78(tmp_path):
    error = streamred("run", tmp_path / "config.yaml", code=78).stderr
    assert f"error: {tmp_path}/config.yaml: No such file" in error and "streamred init" in error


def test_names_on_the_broker_are_legal_and_never_change():
    """A release that derived other names would lose every journal."""
    config = TableConfig(input=Input(topic="in"), output=Destination("out"), attributes=("a",))
    names = TableNames.of("pumps", config)
    assert (names.journal, names.owner) == ("out.pumps.journal", "streamred.out.pumps")
    assert TableNames.of("hall 2.ü", config).journal == "out.hall-2---9aa48459f0.journal"
    whole = Config(tables={"pumps": config}, kafka={"bootstrap_servers": "a"})
    assert fleet_name(whole) == "streamred.out.a90969ef75"


@pytest.mark.parametrize(
    "line", ["    input:\xa0{file: a}", "  \xa0\xa0input: {file: a}", "    input: {file: a\xa0}"]
)
def test_a_no_break_space_is_named(tmp_path, line):
    (tmp_path / "c.yaml").write_text(f"tables:\n  t:\n{line}\n    id: 'a\xa0'\n")
    with pytest.raises(ConfigError, match="line 3 has a no-break space"):
        load(tmp_path / "c.yaml")


def test_a_password_with_a_comma_is_not_quoted(tmp_path):
    (tmp_path / "c.yaml").write_text("schema_registry: {url: u, password: sun,flower2}\n")
    with pytest.raises(ConfigError, match="'password' has a comma") as caught:
        load(tmp_path / "c.yaml")
    assert "flower" not in str(caught.value)
