"""The `streamred` command. Its modules import lazily, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.main import get_command

from streamred.cli import daemon, demo, init, tables, topics
from streamred.cli.analysis import discretize, exceptions, reduce, report, rules
from streamred.cli.terminal import safe
from streamred.jit.assistant import Assistant, on_cache_miss
from streamred.jit.heap import share_one_heap
from streamred.model.errors import StreamredError

app = typer.Typer(
    help="Find the attributes that a labelled stream or file really needs, with proof.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show local values, such as passwords
)
_PANELS = {  # of `--help`, as docs/reference/commands.md groups the commands
    "On files": (demo, reduce, rules, exceptions, discretize, report, init),
    "On configured tables": (daemon, topics, tables),
}
for panel, families in _PANELS.items():
    for family in families:
        for own in family.commands.registered_commands:
            own.rich_help_panel = panel
        app.add_typer(family.commands)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streamred {version('streamred')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def command() -> Any:
    return _without_types(get_command(app))


def _without_types(command: Any) -> Any:
    """A flag takes no value, and yet typer's help would show it with the type `<bool>`."""
    context = command.context_class(command, **command.context_settings)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for child in getattr(command, "commands", {}).values():
        _without_types(child)
    return command


def _tune_process() -> None:
    # Nothing here uses BLAS, so spare numpy and SciPy the start of its threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Loading numba makes a million objects and no garbage, and at exit none needs collecting.
    gc.set_threshold(50_000, 100)
    atexit.register(gc.freeze)
    # Buffers pass from thread to thread, and with a heap for each, freed ones are seldom reused.
    share_one_heap()
    on_cache_miss.append(Assistant("streamred.cli.compiling").wait_for)


def main() -> None:
    _tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command()()
    except StreamredError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}.", StreamredError.exit_code)


def _fail(message: str, code: int) -> None:
    print(f"error: {safe(message)}", file=sys.stderr)
    try:
        print(end="", flush=True)
    except OSError:  # Python would try again on its way out, and change the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
