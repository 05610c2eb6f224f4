import json

import pytest
import typer
import yaml
from typer.testing import CliRunner

from streamred.cli import init, terminal
from streamred.cli.analysis.subject import read_dataset
from streamred.cli.options import FileArgument, with_table_options
from streamred.config import loader
from streamred.formats.files.opening import read_table
from streamred.model.errors import UsageError
from streamred.model.settings.table import TableOptions
from testkit.planted import plant, write_csv


@pytest.fixture
def parse(tmp_path):
    """Runs a command that takes the shared options, and returns what it was given."""
    (tmp_path / "t.csv").write_text('"a, b",from,to,k,c\n1,2,3,u,x\n1,2,3,u,y\n')
    app, given = typer.Typer(), []

    @app.command()
    @with_table_options
    def command(file: FileArgument, table: TableOptions, trace: bool = False) -> None:
        given.extend([read_dataset(file, table).settings, trace])

    def parse(*arguments):
        CliRunner().invoke(app, [str(tmp_path / "t.csv"), *arguments], catch_exceptions=False)
        return given

    return parse


def test_options_become_settings(parse):
    settings, trace = parse(
        *("--interval", "span=from,to", "--attributes", '"a, b",span', "--attributes", "k"),
        *("--alpha", "0.5", "--cost", "span=3,k=2", "--keep", "k", "--trace"),
    )
    assert settings.attributes == ("a, b", "span", "k")
    assert (settings.alpha, settings.keep, settings.cost) == (0.5, ("k",), {"span": 3, "k": 2})
    assert trace


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--alpha", "1", "--alpha: 1.0 is out of range"),
        ("--cost", "k", "NAME=NUMBER"),
        ("--radius", "k=1", "is a category"),
        ("--interval", "from,to", "NAME=LO,HI"),
        ("--widen", "nan", "out of range"),
        ("--encoding", "klingon", "unknown"),
        ("--keep", "form", "Did you mean 'from'"),
    ],
)
def test_bad_options_say_what_to_do(parse, option, value, cause):
    with pytest.raises(UsageError, match=cause):
        parse(option, value)


def test_users_text_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("[red]\x1b[2Ja,c\n1,x\n2,x\n\x1b[2J,\n")
    table = read_table(tmp_path / "t.csv")
    terminal.print_layout(table.layout)
    terminal.print_rejections(table.rejections)
    printed = capsys.readouterr().err
    assert "[red]\\x1b[2Ja" in printed and "line 4" in printed and "\x1b" not in printed


def initialise(path, *arguments):
    result = CliRunner().invoke(init.commands, [str(path), *arguments], catch_exceptions=False)
    (path.parent / "config.yaml").write_bytes(result.stdout_bytes)
    return loader.load(path.parent / "config.yaml").choose(None)[1], result.stdout


def test_init_keeps_any_name(tmp_path):
    names = "no", "a: b", "${HOME}", "#1", "größe", "1e3", "null", "two\nlines", "x\u2028y", "[*]"
    path = tmp_path / "null.jsonl"
    path.write_text(json.dumps({**dict.fromkeys(names, (1, 2)), "left\nout": None, "~": "x"}))
    table, _ = initialise(path, "--alpha", "0.5", "--cost", "a: b=2", "--tolerance", "0.00001")
    assert (table.attributes, table.decision, table.input.file) == (names, "~", str(path))
    assert (table.alpha, table.cost, table.tolerance) == (0.5, {"a: b": 2}, 0.00001)


def test_init_writes_alpha_auto_and_its_examples_are_settings(tmp_path):
    write_csv(tmp_path / "pumps.csv", *plant(600, attributes=4))
    table, text = initialise(tmp_path / "pumps.csv")
    assert table.alpha == "auto"

    for setting in "size", "tolerance", "radius", "keep", "cost", "window", "group":
        text = text.replace(f"# {setting}: ", f"{setting}: ")
    (tmp_path / "config.yaml").write_text(text)
    assert "window" in yaml.safe_load(text)["tables"]["pumps"]
    assert loader.load(tmp_path / "config.yaml").tables["pumps"].keep == ("a1",)


def test_init_prints_the_same_configuration_as_json(tmp_path):
    write_csv(tmp_path / "pumps.csv", *plant(60, attributes=4))
    table, _ = initialise(tmp_path / "pumps.csv", "--alpha", "0.5")
    same, text = initialise(tmp_path / "pumps.csv", "--alpha", "0.5", "--json")
    assert same == table and json.loads(text)["tables"]["pumps"]["alpha"] == 0.5
