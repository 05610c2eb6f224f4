"""Writes a commented configuration for the table of a file or a topic."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from streamred.config.model import Grouping
from streamred.formats.schema import Layout
from streamred.model.schema import STANDARD_INPUT, Schema
from streamred.model.settings.declarations import default_of, settings_of
from streamred.model.settings.inputs import Input
from streamred.model.settings.readings import Labels, Readings
from streamred.model.settings.table import TableOptions

_WIDTH = 100
_INDENT = " " * 4
_SETTINGS = settings_of(TableOptions)
_INFERRED = "attributes", "categories", "decision", "id", "time", "max_missing"  # from the layout
_SECTIONS = "readings", "labels"
_HEAD = """\
# Save this as config.yaml and start it with `streamred run`.
# For Kafka, switch on `kafka` and the two topics, and remove the file's `input`.
# `streamred send FILE` then fills the input topic.

# kafka:
#   bootstrap_servers: localhost:9092
"""
_TOPIC_HEAD = "# Save this as config.yaml and start it with `streamred run`.\n"
_DURATIONS = "every", "grace", "wait"


@dataclass(frozen=True)
class Advice:
    """What was learnt from the data."""

    comments: Mapping[str, str]  # in place of some settings' help
    findings: Sequence[str]  # what the settings make of the data, a sentence each
    widened: Mapping[str, float]  # the radii that `widen` came to
    radius: Mapping[str, float]  # an example that suits its attribute's unit, if there is one


def configuration(
    source: Input, layout: Layout, table: TableOptions, advice: Advice, servers: Mapping[str, Any]
) -> Iterator[str]:
    """Its lines. `servers` are the sections that a topic needs, as they are to be written."""
    helps = {name: declared.metadata["help"] for name, declared in _SETTINGS.items()}
    helps |= advice.comments
    given = [name for name in _SETTINGS if getattr(table, name) != default_of(_SETTINGS[name])]
    examples = _examples(layout, advice.radius)

    yield from _head(source, servers, "readings" if table.readings else "objects")
    for name in given:
        if name not in (*_INFERRED, *_SECTIONS, "relation", "alpha", *examples):  # those come below
            yield from _setting(name, getattr(table, name))
    if table.widen:
        rounded = {
            name: float(f"{radius:.6g}") for name, radius in advice.widened.items() if radius
        }
        comment = "A topic has no `widen`. For messages of single numbers, it amounts to:"
        yield from _example("radius", rounded, comment)
    yield ""
    for name, value in _inferred(layout.schema, table).items():
        yield from _setting(name, value, helps[name])
    for name in _SECTIONS:
        if section := getattr(table, name):
            yield from ("", *_comment(helps[name]), f"{_INDENT}{name}:", *_section(section))
    yield ""
    for name in "relation", "alpha":
        yield from _setting(name, getattr(table, name), helps[name])
    for finding in advice.findings:
        yield from _comment(finding)
    yield ""
    for name, example in examples.items():
        if name in given:
            yield from _setting(name, getattr(table, name), helps[name])
        elif example:
            yield from _example(name, example, helps[name])
    group = {"size": Grouping.size, "wait": f"{Grouping.wait:g}s"}
    yield from _example("group", group, "A group closes at whichever comes first.")


def _head(source: Input, servers: Mapping[str, Any], contents: str) -> Iterator[str]:
    name = source.topic or Path(str(source.file)).name.split(".")[0]
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", name)[:60].strip("-") or "table"
    yield _TOPIC_HEAD if source.topic else _HEAD
    if source.topic:
        yield yaml.safe_dump(dict(servers), sort_keys=False, allow_unicode=True)
    yield from ("tables:", f"  {_text(stem)}:", *_setting("input", _input(source)))
    if not source.topic:
        yield f"{_INDENT}# input: {{topic: {stem}-{contents}}}"
    yield f"{_INDENT}{'' if source.topic else '# '}output: {{topic: {stem}-reducts}}"


def _input(source: Input) -> dict[str, str]:
    if source.file is None:
        return {"topic": str(source.topic)}
    return {
        "file": source.file if source.file == STANDARD_INPUT else str(Path(source.file).absolute())
    }


def _inferred(schema: Schema, table: TableOptions) -> dict[str, object]:
    values = {name: getattr(schema, name) for name in _INFERRED}
    if schema.paths:
        values["attributes"] = {name: schema.path(name) for name in schema.attributes}
    if table.readings:  # the key is its `by`
        values |= {"id": None, "max_missing": None}
    if table.labels:
        values["decision"] = None
    return {name: value for name, value in values.items() if value is not None}


def _section(section: Readings | Labels) -> Iterator[str]:
    """A setting on each line, with its help beside it. A length of time that is unset is shown."""
    if isinstance(section, Labels) and section.input:
        yield f"{_INDENT}  input: {_yaml(_input(section.input))}"
    for name, declared in settings_of(section).items():
        value = getattr(section, name)
        if name in _DURATIONS:
            shown = section.delay if isinstance(section, Readings) and name == "grace" else value
            line = f"{'' if value else '# '}{name}: {_duration(shown or 7200)}"
        elif value is None:
            continue
        else:
            line = f"{name}: {_yaml(value)}"
        yield f"{_INDENT}  {line:<22}  # {declared.metadata['help']}"


def _duration(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60), ("s", 1):
        if seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{1000 * seconds:g}ms"


def _examples(layout: Layout, radius: Mapping[str, float]) -> dict[str, object]:
    """The settings worth knowing of, even if they were not given."""
    first = layout.schema.attributes[0]
    return {
        "size": 3,
        "tolerance": 0.01,
        "radius": radius,
        "keep": (first,),
        "exclude": (first,),
        "cost": {first: 3},
        "window": {"objects": 100_000},
    }


def _setting(name: str, value: object, comment: str = "") -> list[str]:
    lines = [f"{_INDENT}{name}: {_yaml(value)}"]
    if len(lines[0]) > _WIDTH and isinstance(value, tuple):
        lines = [f"{_INDENT}{name}:", *(f"{_INDENT}  - {_yaml(item)}" for item in value)]
    elif len(lines[0]) > _WIDTH and isinstance(value, Mapping) and name == "attributes":
        lines = [
            f"{_INDENT}{name}:",
            *(f"{_INDENT}  {_text(k)}: {_yaml(v)}" for k, v in value.items()),
        ]
    return _comment(comment) + lines


def _example(name: str, value: object, comment: str) -> list[str]:
    return [*_comment(comment), f"{_INDENT}# {name}: {_yaml(value)}"]


def _comment(text: str) -> list[str]:
    printable, prefix = "".join(c if c.isprintable() else " " for c in text), f"{_INDENT}# "
    return textwrap.wrap(printable, _WIDTH, initial_indent=prefix, subsequent_indent=prefix)


def _yaml(value: object) -> str:
    """A value on one line, whatever it holds."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_text(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str):
        return _text(value.replace("${", "$${"))  # or it would name a variable of the environment
    return yaml.safe_dump(value).splitlines()[0]


def _text(text: str) -> str:
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    readable = text.isprintable()
    return yaml.safe_dump(text, default_style='"', allow_unicode=readable, width=10**6).strip()
