"""Writes a commented configuration for a file's table."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from streamred.config.model import Grouping
from streamred.formats.schema import Layout
from streamred.model.declarations import default_of, settings_of
from streamred.model.options import TableOptions
from streamred.model.schema import STANDARD_INPUT

_WIDTH = 100
_INDENT = " " * 4
_SETTINGS = settings_of(TableOptions)
_INFERRED = "attributes", "categories", "decision", "id", "max_missing"  # written from the layout
_HEAD = """\
# Save this as config.yaml and start it with `streamred run`.
# For Kafka, switch on `kafka` and the two topics, and remove the file's `input`.
# `streamred send FILE` then fills the input topic.

# kafka:
#   bootstrap_servers: localhost:9092

tables:"""


@dataclass(frozen=True)
class Advice:
    """What was learnt from the data."""

    comments: Mapping[str, str]  # in place of some settings' help
    findings: Sequence[str]  # what the settings make of the data, a sentence each
    widened: Mapping[str, float]  # the radii that `widen` came to
    radius: Mapping[str, float]  # an example that suits its attribute's unit, if there is one


def configuration(file: str, layout: Layout, table: TableOptions, advice: Advice) -> Iterator[str]:
    """Its lines."""
    helps = {name: declared.metadata["help"] for name, declared in _SETTINGS.items()}
    helps |= advice.comments
    given = [name for name in _SETTINGS if getattr(table, name) != default_of(_SETTINGS[name])]
    inferred = [name for name in _INFERRED if getattr(layout.schema, name) is not None]
    examples = _examples(layout, advice.radius)

    stem = re.sub(r"[^A-Za-z0-9_]+", "-", Path(file).name.split(".")[0])[:60].strip("-") or "table"
    path = file if file == STANDARD_INPUT else str(Path(file).absolute())
    yield from (_HEAD, f"  {_text(stem)}:", *_setting("input", {"file": path}))
    yield f"{_INDENT}# input: {{topic: {stem}-objects}}"
    yield f"{_INDENT}# output: {{topic: {stem}-reducts}}"
    for name in given:
        if name not in (*inferred, "relation", "alpha", *examples):  # those come below
            yield from _setting(name, getattr(table, name))
    if table.widen:
        rounded = {
            name: float(f"{radius:.6g}") for name, radius in advice.widened.items() if radius
        }
        comment = "A topic has no `widen`. For messages of single numbers, it amounts to:"
        yield from _example("radius", rounded, comment)
    yield ""
    for name in inferred:
        yield from _setting(name, getattr(layout.schema, name), helps[name])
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
