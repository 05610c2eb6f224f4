"""The manual is true: its examples run, its links lead somewhere, and it leaves nothing out."""

import doctest
import re
import shlex
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
import trustme
import typer
import yaml
from typer.testing import CliRunner

import streamred
from streamred.cli.main import app
from streamred.config.loader import load
from streamred.config.model import Config, TableConfig
from streamred.kafka import logins
from streamred.kafka.clients import client_settings
from streamred.model.decoded import REASONS
from streamred.sample import WEATHER
from streamred.service.durability import entries
from streamred.service.snapshots import bucket
from streamred.service.snapshots.store import SnapshotStore

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SOURCE_FOLDERS = [".ci", "benchmarks", "deploy", "scripts", "streamred", "testkit", "tests"]
COMMANDS = typer.main.get_command(app).commands
ON_FILES = "reduce|rules|verify|report|init|exceptions|discretize"  # the others need a broker


def blocks(page, language):
    return [body for kind, body in FENCED.findall(PAGES[page]) if kind == language]


def prose(page):
    return FENCED.sub("", PAGES[page])


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", pages_with("pycon"))
def test_python_examples_run_as_printed(page):
    results = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert results.attempted == "".join(blocks(page, "pycon")).count(">>> ")
    assert not results.failed


def transcripts():
    """Each command on a file that is shown with its output."""
    shown = rf"^\$ streamred ((?:{ON_FILES}) .*)\n((?:(?!\$ ).*\n)*)"
    sessions = [block for page in PAGES for block in blocks(page, "console")]
    return dict(found for text in sessions for found in re.findall(shown, text, re.MULTILINE))


@pytest.mark.parametrize("command", transcripts())
def test_commands_on_files_print_what_is_shown(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WEATHER, "weather.csv")
    Path("pumps.csv").write_text(*blocks("docs/guide/tutorial.md", "csv"))
    printed = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).output
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(transcripts()[command], printed, flags), printed


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r'(?:\]\(|src=")(?!https?://)([^)"]+)', prose(page)):
        name, _, anchor = target.partition("#")
        path = ((ROOT / page).parent / name).resolve() if name else ROOT / page
        yield path.relative_to(ROOT).as_posix(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in links(page):
        assert (ROOT / name).exists()
        assert not anchor or anchor in anchors(name)


def test_the_readme_links_to_every_page():
    assert PAGES.keys() - {name for name, _ in links("README.md")} == {"README.md"}


def test_source_paths_exist():
    """A page may leave out the first folders of a path, where it has said what they are."""
    tops = "|".join(map(re.escape, SOURCE_FOLDERS))
    forms = rf"(?<![\w/.])(?:(?:{tops})/[\w./-]*|[\w/]+\.py\b)"
    named = {(page, path) for page, text in PAGES.items() for path in re.findall(forms, text)}
    real = [f"/{p.relative_to(ROOT).as_posix()}" for p in source_paths()]
    assert ("README.md", "streamred/sample/README.md") in named
    assert not [
        (page, path)
        for page, path in sorted(named)
        if not any(other.endswith(f"/{path.rstrip('/.')}") for other in real)
    ]


def source_paths():
    return [p for top in SOURCE_FOLDERS for p in [ROOT / top, *(ROOT / top).rglob("*")]]


def completed(fragment):
    """A configuration that shows only some settings gets the rest from the reference's example."""
    whole = yaml.safe_load(blocks("docs/reference/configuration.md", "yaml")[0])
    tables = fragment.get("tables", {"pumps": {}})
    if all("input" in table for table in tables.values()):
        return fragment
    tables = {name: whole["tables"][name] | table for name, table in tables.items()}
    return whole | fragment | {"tables": tables}


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_configurations_load(page, tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    for text in blocks(page, "yaml"):
        for variable in re.findall(r"\$\{(\w+)", text):
            monkeypatch.setenv(variable, "example-long-enough-for-a-token")
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(completed(yaml.safe_load(text))))
        config = load(tmp_path / "config.yaml")
        # These two check their sections, and connect to nothing.
        client_settings(config.kafka)
        SnapshotStore(config.snapshots.path, config.snapshots.options).close()


def test_the_configuration_at_the_root_reads_the_sample():
    [table] = load(ROOT / "config.yaml").tables.values()
    assert Path(table.input.file).samefile(WEATHER)


def options(command):
    names = [name for parameter in COMMANDS[command].params for name in parameter.opts]
    return {name for name in names if name.startswith("--")}


def options_in(text):
    return set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_and_option_is_in_the_reference(command):
    assert f"`streamred {command}" in PAGES["docs/reference/commands.md"]
    reference = "".join(text for page, text in PAGES.items() if "/reference/" in page)
    assert not options(command) - options_in(reference)


@pytest.mark.parametrize("page", PAGES)
def test_commands_that_are_shown_exist(page):
    shown = re.findall(r"(?:`|^|\$ )streamred ([a-z]+)([^`#\n]*)", code(page), re.MULTILINE)
    for command, arguments in shown:
        assert not options_in(arguments) - options(command)


def code(page):
    lines = blocks(page, "sh") + blocks(page, "console")
    return "\n".join(lines + re.findall(r"`[^`]+`", prose(page)))


def settings(section, prefix=""):
    """Their dotted names, down to single values."""
    hints = get_type_hints(section)
    for field in fields(section):
        kinds = [hints[field.name], *get_args(hints[field.name])]
        inner = next(filter(is_dataclass, kinds), None)
        if inner is TableConfig:
            yield from settings(inner)
        elif inner and "topic" not in get_type_hints(inner):  # those are written as {topic: NAME}
            yield from settings(inner, f"{prefix}{field.name}.")
        elif field.metadata.get("setting", True):
            yield prefix + field.name


def alerts():
    [group] = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yaml").read_text())["groups"]
    return [rule["alert"] for rule in group["rules"]]


NAMES = {
    "reference/configuration": [s for s in settings(Config) if not s.startswith("snapshots.")],
    "reference/snapshots": [
        *(s for s in settings(Config) if s.startswith("snapshots.")),
        *bucket.OPTIONS,
    ],
    "reference/kafka": [*logins.SETTINGS, *logins.MECHANISMS],
    "reference/messages": REASONS,
    "guide/library": streamred.__all__,
    "daemon/operations": alerts(),
    "internals/journal": [n for entry in get_args(entries.Entry) for n in entry.__struct_fields__],
}


@pytest.mark.parametrize("page", NAMES)
def test_each_public_name_is_on_its_page(page):
    page, names = f"docs/{page}.md", NAMES[page]
    written = set(re.findall(r"[\w.-]+", "\n".join([code(page), *blocks(page, "yaml")])))
    assert names and not set(names) - written
