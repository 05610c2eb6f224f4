"""Commands that inspect or change a stored table."""

from typing import Annotated, Literal

import typer

from streamred.cli import terminal
from streamred.cli.topics import DEFAULT_CONFIG, ConfigOption, TableOption

commands = typer.Typer()


@commands.command()
def reset(
    start: Annotated[
        Literal["earliest", "end"],
        typer.Option("--from", help="Read the input again, or only what comes from now on."),
    ],
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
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
def status(
    path: ConfigOption = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show each table's owner, lag, version and reduct."""
    from rich.table import Table

    from streamred.config.loader import load
    from streamred.service import control

    tables = control.status(load(path))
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
