"""The options that every command on files shares. They are made from the declared settings.

@commands.command()
@with_table_options
def reduce(file: FileArgument, table: TableOptions, trace: bool = False) -> None:
    data = read_table(file, table)
    settings = table.settings(data.layout.schema)
"""

import csv
import inspect
from collections.abc import Callable, Iterable
from dataclasses import Field
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from streamred.formats.terms import flag, on_command_line, worded
from streamred.model.errors import ConfigError, UsageError
from streamred.model.settings.declarations import Scope, keyword_default, settings_of
from streamred.model.settings.readings import FLAT_NAMES, declaration, with_sections
from streamred.model.settings.reduct import alpha_of
from streamred.model.settings.table import TableOptions
from streamred.model.settings.whole import WholeOptions

Command = Callable[..., None]

FILE_HELP = "CSV, JSON, Parquet, xlsx, ARFF or the like; - is JSON Lines on standard input."
FileArgument = Annotated[str, typer.Argument(metavar="FILE", help=FILE_HELP)]
TimeLimit = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="For smallest: when to settle for the best so far (60)."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_PANELS: dict[Scope, str] = {
    "reduct": "The reduct",
    "columns": "Columns",
    "file": "The file (inferred if unset)",
}
_SETTINGS = settings_of(TableOptions, *_PANELS)
_NAMES = {*settings_of(TableOptions), *settings_of(WholeOptions)}


def with_table_options(command: Command) -> Command:
    """Show a command's parameter `table` to typer as one option for each setting.

    A command may declare one of them itself, to learn whether it was given. One that completes the
    settings before it uses them takes `given`, their values by flat name, in place of `table`.
    """
    own = dict(inspect.signature(command).parameters)
    is_complete = own.pop("table", None) is not None
    own.pop("given", None)
    shared = [parameter_of(declared) for name, declared in _SETTINGS.items() if name not in own]
    shared += [_reading_parameter(name) for name in FLAT_NAMES if name not in own]

    @wraps(command)
    @worded(on_command_line)
    def run(**given: Any) -> None:
        try:
            settings = {name: _parsed(name, given[name]) for name in _SETTINGS}
            settings |= {name: given[name] for name in FLAT_NAMES}
            arguments = {name: given[name] for name in own}
            if is_complete:
                command(table=TableOptions(**with_sections(settings)), **arguments)
            else:
                command(given=settings, **arguments)
        except ConfigError as error:
            name, colon, cause = str(error).partition(":")
            if name.partition(".")[0] not in _NAMES:
                raise
            raise UsageError(f"{flag(name)}{colon}{cause}") from None

    parameters = [*own.values(), *shared]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def split_names(lists: Iterable[str]) -> tuple[str, ...]:
    """The names in options such as `a,b`. One that holds a comma goes in double quotes."""
    rows = csv.reader((text.replace("\n", " ") for text in lists), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def _reading_parameter(name: str) -> inspect.Parameter:
    about = declaration(name, TableOptions).metadata
    option = typer.Option(
        flag(name),
        metavar=about["metavar"] or "FILE",
        help=about["help"],
        rich_help_panel="The log of --labels" if name.startswith("label_") else "Raw readings",
    )
    kind = Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)


def parameter_of(declared: Field[Any]) -> inspect.Parameter:
    about, default = declared.metadata, keyword_default(declared)
    option = typer.Option(
        flag(declared.name),
        metavar=about["metavar"],
        help=f"{about['help']} {about['detail']}".strip(),
        rich_help_panel=_PANELS[about["scope"]],
    )
    is_number = declared.type in (int, int | None, float, float | None)
    kind = declared.type if is_number else list[str] if about["metavar"] in _REPEATED else str
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


def _parsed(name: str, typed: Any) -> Any:
    if name == "alpha" and isinstance(typed, str):
        return alpha_of(typed)
    if not isinstance(typed, list):
        return typed
    try:
        return _REPEATED[_SETTINGS[name].metadata["metavar"]](typed)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _amounts(lists: list[str]) -> dict[str, float]:
    amounts = {}
    for item in split_names(lists):
        name, _, amount = item.rpartition("=")
        try:
            amounts[name.strip()] = float(amount if name else "")
        except ValueError:
            raise ValueError(f"cannot read {item!r}. Write NAME=NUMBER.") from None
    return amounts


def _interval(text: str) -> tuple[str, tuple[str, str]]:
    name, _, columns = text.partition("=")
    bounds = split_names([columns or name])
    if not name.strip() or len(bounds) not in (1, 2) or (len(bounds) == 2 and not columns):
        raise ValueError(f"cannot read {text!r}. Write NAME=LO,HI with two columns.")
    return name.strip(), (bounds[0], bounds[-1])


# The options that may be repeated, by how their value is written, and what reads them.
_REPEATED: dict[str, Callable[[list[str]], Any]] = {
    "A,B": split_names,
    "A=NUMBER": _amounts,
    "NAME=LO,HI": lambda texts: dict(map(_interval, texts)),
    "TEXT": tuple,
}


def check_one_format(**options: object) -> None:
    if len(given := [name for name, value in options.items() if value]) > 1:
        raise UsageError(f"--{given[0]} and --{given[1]} are two formats. Choose one.")


def check_target(option: str, target: Path, *sources: str | Path | None) -> None:
    """Of a file to write. Before the work, so that a slip costs neither the wait nor the data."""
    if target.is_dir() or not target.parent.is_dir():
        raise UsageError(
            f"{option}: {str(target)!r} is not a file in an existing folder. Name one."
        )
    present = (source for source in sources if source and Path(source).exists())
    if target.exists() and any(map(target.samefile, present)):
        raise UsageError(
            f"{option}: {str(target)!r} is also read, and would be lost. Name another file."
        )
