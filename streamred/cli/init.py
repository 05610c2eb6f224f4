"""`streamred init`: a configuration for data like a file's."""

import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli.options import FileArgument, TableOptions, with_table_options

if TYPE_CHECKING:
    from streamred.formats.files.opening import Reader
    from streamred.formats.schema import Layout, ReadOptions
    from streamred.model.group import Group
    from streamred.model.settings import Settings

commands = typer.Typer()

_INDENT = " " * 4
_READING = "intervals", "widen", "missing", "encoding", "separator", "decimal", "header", "sheet"


@commands.command()
@with_table_options(without=("alpha",))
def init(
    file: FileArgument,
    table: TableOptions,
    alpha: Annotated[
        float | None,
        typer.Option(
            metavar="0..1", help="The threshold of similarity. Default: a recommendation."
        ),
    ] = None,
) -> None:
    """Print a commented configuration for data like FILE's."""
    from streamred.cli import terminal
    from streamred.formats.files.opening import open_file

    options = table.read_options()
    reader = open_file(file, options)
    settings = (table if alpha is None else replace(table, alpha=alpha)).settings(reader.layout)
    terminal.print_layout(reader.layout)
    reason = "The threshold of similarity."
    if alpha is None:
        from streamred.report.sweep import SAMPLE, recommend_alpha

        recommended = recommend_alpha(_sample(reader, SAMPLE), settings)
        settings, reason = replace(settings, alpha=recommended.alpha), recommended.reason
    lines = _configuration(file, reader, options, settings, reason)
    text = "".join(f"{line}\n" for line in lines)
    if table.json:
        import yaml

        terminal.print_json(yaml.safe_load(text))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _sample(reader: "Reader", size: int) -> "Group":
    """Rows from all over the file, in their order, without holding the rest."""
    import numpy as np

    from streamred.cli import terminal
    from streamred.model.group import Group

    random, rejections = np.random.default_rng(0), []
    kept, lots = list[Group](), np.empty(0)
    with terminal.progress("Reading", 1.0) as advance:
        for batch in reader.batches():
            rejections += batch.rejections
            lots = np.concatenate([lots, random.random(len(batch.group))])
            rows = np.sort(np.argsort(lots)[:size])
            kept, lots = [Group.join([*kept, batch.group])[rows]], lots[rows]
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


def _configuration(
    file: str, reader: "Reader", options: "ReadOptions", settings: "Settings", reason: str
) -> Iterator[str]:
    from streamred.cli.terminal import listed

    layout, schema = reader.layout, reader.layout.schema
    name = re.sub(r"[^A-Za-z0-9_]+", "-", Path(file).name.split(".")[0])[:60].strip("-") or "table"
    yield from (
        "# Save this as config.yaml and start it with `streamred run`.",
        "# For Kafka, switch on `kafka` and the two topics, and remove the file's `input`.",
        "# `streamred send FILE` then fills the input topic.",
        "",
        "# kafka:",
        "#   bootstrap_servers: localhost:9092",
        "",
        "tables:",
        f"  {_text(name)}:",
    )
    yield from _setting("input", {"file": file if file == "-" else str(Path(file).absolute())})
    yield f"{_INDENT}# input: {{topic: {name}-objects}}"
    yield f"{_INDENT}# output: {{topic: {name}-reducts}}"
    for setting in _READING:
        if getattr(options, setting) not in (None, (), {}):
            yield from _setting(setting, getattr(options, setting))
    if options.widen:
        radii = zip(schema.attributes, reader.radii().tolist(), strict=True)
        yield from _comment(
            "A topic has no `widen`. For messages of single numbers, it amounts to:"
        )
        yield f"{_INDENT}# radius: {_yaml({a: float(f'{r:.6g}') for a, r in radii if r})}"
    yield ""
    left_out = f" Left out: {listed(layout.ignored)}." if layout.ignored else ""
    yield from _setting(
        "attributes", schema.attributes, f"The reduct is chosen from these.{left_out}"
    )
    yield from _setting("categories", schema.categories, "Those of them that are nominal.")
    yield from _setting("decision", schema.decision, "The field that holds the class.")
    if schema.id:
        yield from _setting("id", schema.id, "Names the objects in witnesses.")
    yield from _setting("max_missing", schema.max_missing, "An object that lacks more is rejected.")
    yield ""
    yield from _setting("relation", settings.relation, "When two intervals count as similar.")
    yield from _setting("alpha", settings.alpha, reason)
    yield from _optional(layout, settings)


def _optional(layout: "Layout", settings: "Settings") -> Iterator[str]:
    """The settings that were given, and an example of each other."""
    first = settings.attributes[0]
    examples: dict[str, tuple[object, str]] = {
        "tolerance": (0.01, "Give up this share of the positive region for a shorter reduct."),
        "radius": (
            dict.fromkeys(layout.continuous or [first], 0.5),
            "Widen on both sides. Single numbers are similar only when they are equal.",
        ),
        "keep": ((first,), "Always in the reduct."),
        "exclude": ((first,), "Never in the reduct."),
        "cost": ({first: 3}, "Prefer cheap attributes; the others cost 1."),
        "window": ({"objects": 100_000}, "Hold only the newest objects."),
        "group": ({"size": 10_000, "wait": "1s"}, "A group closes at whichever comes first."),
    }
    yield ""
    for setting, (example, comment) in examples.items():
        if given := getattr(settings, setting, None):
            yield from _setting(setting, given, comment)
        else:
            yield from _comment(comment)
            yield f"{_INDENT}# {setting}: {_yaml(example)}"
