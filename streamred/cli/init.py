"""`streamred init`: a configuration for data like a file's."""

import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli.options import FileArgument, JsonOption, with_table_options
from streamred.model.declarations import declaration, default_of, settings_of
from streamred.model.options import TableOptions

if TYPE_CHECKING:
    from streamred.formats.files.opening import Reader
    from streamred.formats.schema import Layout
    from streamred.model.group import Group

commands = typer.Typer()

_INDENT = " " * 4
_SETTINGS = settings_of(TableOptions)
_FOUND = "attributes", "categories", "decision", "id", "max_missing"  # as the reader settled them


@commands.command()
@with_table_options
def init(
    file: FileArgument,
    table: TableOptions,
    alpha: Annotated[
        float | None,
        typer.Option(
            metavar="0..1", help="The threshold of similarity. Default: a recommendation."
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Print a commented configuration for data like FILE's."""
    from streamred.cli import terminal
    from streamred.formats.files.opening import open_file

    reader = open_file(file, table)
    table.check_categories(reader.layout.schema.categories)
    settings = table.settings(reader.layout.schema.attributes)
    terminal.print_layout(reader.layout)
    reason = _help("alpha")
    if alpha is None:
        from streamred.report.sweep import SAMPLE, recommend_alpha

        recommended = recommend_alpha(_sample(reader, SAMPLE), settings)
        table, reason = replace(table, alpha=recommended.alpha), recommended.reason
    lines = _configuration(file, reader, table, reason)
    text = "".join(f"{line}\n" for line in lines)
    if json:
        import yaml

        terminal.print_json(yaml.safe_load(text))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _sample(reader: "Reader", size: int) -> "Group":
    """A reservoir sample of the file's rows, in their order."""
    import numpy as np

    from streamred.cli import terminal
    from streamred.model.decoded import Rejections
    from streamred.model.group import Group

    random, rejections = np.random.default_rng(0), Rejections()
    kept, priorities = list[Group](), np.empty(0)
    with terminal.progress("Reading", 1.0) as advance:
        for batch in reader.batches():
            rejections.extend(batch.rejections)
            priorities = np.concatenate([priorities, random.random(len(batch.group))])
            rows = np.sort(np.argsort(priorities)[:size])
            kept, priorities = [Group.join([*kept, batch.group])[rows]], priorities[rows]
            advance(reader.progress or 0)
    terminal.print_rejections(rejections)
    return kept[0]


def _yaml(value: object) -> str:
    """A value on one line, whatever it holds."""
    import yaml

    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_text(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str):
        return _text(value.replace("${", "$${"))  # or it would name a variable of the environment
    return yaml.safe_dump(value).splitlines()[0]


def _text(text: str) -> str:
    import yaml

    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    readable = text.isprintable()
    return yaml.safe_dump(text, default_style='"', allow_unicode=readable, width=10**6).strip()


def _comment(text: str) -> list[str]:
    from streamred.cli.terminal import safe

    printable = "".join(c if c.isprintable() else " " for c in safe(text))
    prefix = f"{_INDENT}# "
    return textwrap.wrap(printable, 100, initial_indent=prefix, subsequent_indent=prefix)


def _setting(name: str, value: object, comment: str = "") -> Iterator[str]:
    yield from _comment(comment)
    line = f"{_INDENT}{name}: {_yaml(value)}"
    if len(line) > 100 and isinstance(value, tuple):
        yield f"{_INDENT}{name}:"
        yield from (f"{_INDENT}  - {_yaml(item)}" for item in value)
    else:
        yield line


def _help(name: str) -> str:
    return declaration(_SETTINGS[name]).help


def _configuration(file: str, reader: "Reader", table: TableOptions, reason: str) -> Iterator[str]:
    from streamred.cli.terminal import listed

    layout, schema = reader.layout, reader.layout.schema
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", Path(file).name.split(".")[0])[:60].strip("-") or "table"
    yield from (
        "# Save this as config.yaml and start it with `streamred run`.",
        "# For Kafka, switch on `kafka` and the two topics, and remove the file's `input`.",
        "# `streamred send FILE` then fills the input topic.",
        "",
        "# kafka:",
        "#   bootstrap_servers: localhost:9092",
        "",
        "tables:",
        f"  {_text(stem)}:",
    )
    yield from _setting("input", {"file": file if file == "-" else str(Path(file).absolute())})
    yield f"{_INDENT}# input: {{topic: {stem}-objects}}"
    yield f"{_INDENT}# output: {{topic: {stem}-reducts}}"

    left_out = f" Left out: {listed(layout.ignored)}." if layout.ignored else ""
    found = [name for name in _FOUND if getattr(schema, name) is not None]
    examples = _examples(layout)
    given = {
        name: value
        for name, declared in _SETTINGS.items()
        if (value := getattr(table, name)) != default_of(declared)
    }
    for name, value in given.items():
        if name not in (*found, "relation", "alpha", *examples):
            yield from _setting(name, value)
    if table.widen:
        radii = zip(schema.attributes, reader.radii().tolist(), strict=True)
        yield from _comment(
            "A topic has no `widen`. For messages of single numbers, it amounts to:"
        )
        yield _example("radius", {a: float(f"{r:.6g}") for a, r in radii if r})
    yield ""
    for name in found:
        comment = _help(name) + (left_out if name == "attributes" else "")
        yield from _setting(name, getattr(schema, name), comment)
    yield ""
    yield from _setting("relation", table.relation, _help("relation"))
    yield from _setting("alpha", table.alpha, reason)
    yield ""
    for name, example in examples.items():
        yield from _comment(_help(name))
        yield from _setting(name, given[name]) if name in given else [_example(name, example)]
    yield from _comment("A group closes at whichever comes first.")
    yield _example("group", {"size": 10_000, "wait": "1s"})


def _example(name: str, value: object) -> str:
    return f"{_INDENT}# {name}: {_yaml(value)}"


def _examples(layout: "Layout") -> dict[str, object]:
    """The settings worth knowing of. Each is written as a comment unless it was given."""
    first = layout.schema.attributes[0]
    return {
        "tolerance": 0.01,
        "radius": dict.fromkeys(layout.continuous or [first], 0.5),
        "keep": (first,),
        "exclude": (first,),
        "cost": {first: 3},
        "window": {"objects": 100_000},
    }
