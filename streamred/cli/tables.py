"""Commands that inspect or change a stored table."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

import typer

from streamred.cli import terminal
from streamred.cli.topics import DEFAULT_CONFIG, ConfigOption, TableOption
from streamred.model.errors import UsageError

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
            help="Where to read on. Default: the nearest offset that can be read.",
        ),
    ] = None,
    yes: YesOption = False,
) -> None:
    """Let a table go on past input that is lost or unreadable, and keep its objects."""
    from streamred.config.loader import load
    from streamred.service import control

    config = load(path)
    name, _ = config.choose(name)
    offsets = dict(map(_partition_and_offset, targets or ()))
    control.skip(config, name, offsets, _confirmation(name, "Go on like this?", yes))
    terminal.err.print("Allowed, for 24 hours. The table goes on as soon as a daemon runs it.")


def _partition_and_offset(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9}):(\d{1,18})", text)):
        raise UsageError(f"--to: cannot read {text!r}. Write PARTITION:OFFSET, as in 2:1500.")
    return int(match[1]), int(match[2])


def _confirmation(name: str, question: str, yes: bool) -> Callable[[str], None]:
    def confirm(loss: str) -> None:
        for line in f"Table {name!r}: {loss}".splitlines():
            terminal.out.print(terminal.safe(line), soft_wrap=True)
        if not yes:
            typer.confirm(question, abort=True, err=True)

    return confirm


@commands.command()
def status(
    path: ConfigOption = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show each table's owner, lag, version and reduct."""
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
        if row.problem:
            terminal.print_note(f"{row.table}: {row.problem}")
