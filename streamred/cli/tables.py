"""Commands that inspect or change a stored table."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from streamred.cli import terminal
from streamred.cli.options import check_target
from streamred.cli.topics import DEFAULT_CONFIG, ConfigOption, TableOption
from streamred.model.errors import UsageError

if TYPE_CHECKING:
    from streamred.model.verdicts import AttributeVerdict
    from streamred.service.tables.interfaces import Offsets

commands = typer.Typer()

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@commands.command()
def reset(
    start: Annotated[
        Literal["earliest", "end"],
        typer.Option("--from", help="Read the input again, or only what comes from now on."),
    ],
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    yes: YesOption = False,
) -> None:
    """Empty a table. Stop its daemon first. Its versions go on from the last."""
    from streamred.config.loader import load
    from streamred.service import control

    config = load(path)
    name, _ = config.choose(name)
    if not yes:
        question = f"Forget every object of {name!r}, and read its input from the {start}?"
        typer.confirm(question, abort=True, err=True)
    version = control.reset(config, name, start)
    terminal.err.print(f"Emptied {name!r}. Its next event will be version {version + 1}.")


@commands.command()
def apply(
    path: ConfigOption = DEFAULT_CONFIG, name: TableOption = None, yes: YesOption = False
) -> None:
    """Allow a change of settings that discards held objects or values, after showing how many."""
    from streamred.config.loader import load
    from streamred.service import control

    config = load(path)
    name, _ = config.choose(name)
    if control.apply(config, name, _confirmation(name, "Discard them for good?", yes)):
        terminal.err.print(
            "Allowed once, within 24 hours. A daemon with these settings now applies them."
        )
    else:
        terminal.err.print("These settings discard nothing, so a daemon applies them unasked.")


@commands.command()
def skip(
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--to",
            metavar="PARTITION:OFFSET",
            help="Where to read on, as in 2:1500, or labels:0:12 in the topic of labels. "
            "Default: the nearest offset that can be read.",
        ),
    ] = None,
    yes: YesOption = False,
) -> None:
    """Let a table go on past input that is lost or unreadable, and keep its objects."""
    from streamred.config.loader import load
    from streamred.service import control

    config = load(path)
    name, _ = config.choose(name)
    offsets = _offsets(targets or [])
    control.skip(config, name, offsets, _confirmation(name, "Go on like this?", yes))
    terminal.err.print("Allowed, for 24 hours. The table goes on as soon as a daemon runs it.")


def _offsets(targets: list[str]) -> "Offsets":
    offsets: Offsets = {}
    for text in targets:
        if not (match := re.fullmatch(r"(labels:)?(\d{1,9}):(\d{1,18})", text)):
            raise UsageError(f"--to: cannot read {text!r}. Write PARTITION:OFFSET, as in 2:1500.")
        offsets.setdefault("labels" if match[1] else "input", {})[int(match[2])] = int(match[3])
    return offsets


def _confirmation(name: str, question: str, yes: bool) -> Callable[[str], None]:
    def confirm(loss: str) -> None:
        for line in f"Table {name!r}: {loss}".splitlines():
            terminal.out.print(terminal.safe(line), soft_wrap=True)
        if not yes:
            typer.confirm(question, abort=True, err=True)

    return confirm


@commands.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
) -> None:
    """Write the objects that a table holds to a file. Its daemon may be running, or not."""
    from streamred.config.loader import load
    from streamred.formats.writing import check_suffix, write_objects
    from streamred.service.stored import held_objects

    config = load(path)
    name, table = config.choose(name)
    check_suffix(out)
    check_target("--out", out)
    log = table.labels and table.labels.input and table.labels.input.file
    if log and out.resolve() == Path(log).resolve():
        raise UsageError(f"--out: {str(out)!r} holds the table's labels. Name another file.")
    held = held_objects(config, name)
    write_objects(out, held.schema, held.group, held.names, held.texts)
    done = f"Wrote {len(held.group):,} objects of {name!r}, as of version {held.step.version}"
    terminal.err.print(terminal.safe(f"{done}, to {out}"), soft_wrap=True)
    if held.schema.categories:
        option = shlex.quote(",".join(held.schema.categories))
        terminal.print_note(f"to read it with its categories, add --categories {option}")
    if held.unknown_texts:
        terminal.print_note(
            "release 0.1.0 kept no texts of categories, and the input no longer has "
            f"{held.unknown_texts:,} of them. Each is written as unknown- and a code of its own."
        )


@commands.command()
def explain(
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    version: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")
    ] = None,
) -> None:
    """Say why a version of a table's reduct came, and show the objects that prove it."""
    from streamred.cli.versions import print_version
    from streamred.config.loader import load
    from streamred.service.inspection import history

    config = load(path)
    with terminal.progress("Reading"):
        found = history.explain(config, config.choose(name)[0], version)
    print_version(found.event, found.pairs, dated=True, in_full=True)
    if found.problem:
        terminal.print_note(f"the witnesses' values cannot be shown: {found.problem}")
    elif found.event.witnesses.keys() - found.pairs.keys():
        terminal.print_note("witnesses that are only named have left the table, or changed, since.")


@commands.command()
def status(
    path: ConfigOption = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show each table's owner, lag and reduct, and which attributes it needs."""
    from rich.table import Table

    from streamred.config.loader import load
    from streamred.service.status import status

    tables = status(load(path))
    if as_json:
        terminal.print_json(tables)
        return
    grid = Table(box=None, pad_edge=False)
    for title in "table", "owner", "state", "lag", "objects", "version", "reduct":
        is_count = title in ("lag", "objects", "version")
        grid.add_column(title, justify="right" if is_count else "left", overflow="fold")
    for row in tables:
        texts = (terminal.safe(text or "-") for text in (row.table, row.owner, row.state))
        counts = ("-" if n is None else f"{n:,}" for n in (row.lag, row.objects, row.version))
        grid.add_row(*texts, *counts, terminal.listed(row.reduct) or "-")
    terminal.out.print(grid)
    for row in tables:
        _show_verdicts(row.table, row.attributes)
    for row in tables:
        if row.problem:
            terminal.print_note(f"{row.table}: {row.problem}")


def _show_verdicts(table: str, attributes: "Mapping[str, AttributeVerdict]") -> None:
    """Attributes of which the same is said share a line."""
    from rich.table import Table

    from streamred.model.verdicts import VerdictName
    from streamred.report.verdicts import grounds

    lines: dict[tuple[str, str, str], list[str]] = {}
    order = get_args(VerdictName)
    for name, one in sorted(attributes.items(), key=lambda pair: order.index(pair[1].verdict)):
        lines.setdefault((one.verdict, f"{one.share:.0%}", grounds(one)), []).append(name)
    grid = Table(box=None, pad_edge=False)
    for title in terminal.safe(table), "verdict", "in reduct", "":
        grid.add_column(title, justify="right" if title == "in reduct" else "left", overflow="fold")
    for (verdict, share, why), names in lines.items():
        grid.add_row(terminal.listed(names), verdict, share, terminal.safe(why))
    if lines:
        terminal.out.print("", grid)
