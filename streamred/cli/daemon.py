"""`streamred run`."""

import gc
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamred.model.errors import StreamredError

if TYPE_CHECKING:
    from streamred.service.events import Event

commands = typer.Typer()

_printing = threading.Lock()


@commands.command()
def run(
    config: Annotated[Path, typer.Argument(help="The configuration file.")] = Path("config.yaml"),
    until_end: Annotated[
        bool, typer.Option("--until-end", help="Exit once caught up with the topics.")
    ] = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Check all that the file names, change nothing, and exit."),
    ] = False,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(envvar="STREAMRED_LOG_LEVEL", help="The least that is logged."),
    ] = "info",
) -> None:
    """Keep each table's reduct up to date, and publish every change."""
    if check:
        raise typer.Exit(_check(config))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # nothing needs finishing yet
    hangups: list[int] = []  # the file may have changed since it was read
    _on_hangup(lambda: hangups.append(1))
    from streamred.config.loader import load
    from streamred.service.monitoring import logs

    loaded = load(config)
    sections = map(vars, filter(None, [loaded.http, loaded.schema_registry]))
    logs.configure(log_level, [loaded.kafka, loaded.snapshots.options, *sections])
    from streamred.service.daemon import Daemon

    daemon = Daemon(loaded, show_event, until_end=until_end)

    def stop(number: int, _: object) -> None:
        daemon.stop()
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    _on_hangup(daemon.reload)
    if hangups:
        daemon.reload()
    # The engine takes the GIL between its kernels. By default it would wait 5 ms each time
    # for a thread that parses records, whose short-lived objects also keep the collector busy.
    sys.setswitchinterval(0.0002)
    gc.set_threshold(50_000)
    daemon.run()


def _check(path: Path) -> int:
    """Prints a line for each check, and returns the exit code of the first failure."""
    from rich.text import Text

    from streamred.cli.terminal import out, safe
    from streamred.config.loader import load

    def show(subject: str, text: str, exit_code: int = 0) -> int:
        mark = ("FAIL  ", "bold red") if exit_code else ("ok    ", "green")
        out.print(Text.assemble(mark, safe(f"{subject}: {text}")), soft_wrap=True)
        return exit_code

    try:
        config = load(path)
    except StreamredError as error:
        return show("configuration", str(error), error.exit_code)
    count = len(config.tables)
    show("configuration", f"{path} is valid, with {count} table{'s' * (count > 1)}")
    from streamred.service.inspection.preflight import check

    codes = [show(found.subject, found.text, found.exit_code) for found in check(config)]
    return next(filter(None, codes), 0)


def _on_hangup(handle: Callable[[], None]) -> None:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        signal.signal(signal.SIGHUP, lambda *_: handle())


def show_event(event: "Event", describe: "Callable[[Event], None] | None" = None) -> None:
    """Readable on a terminal, and a line of JSON anywhere else."""
    from streamred.cli.terminal import print_json

    with _printing:
        try:
            ((describe or _describe) if sys.stdout.isatty() else print_json)(event)
        except OSError as error:
            raise StreamredError(f"standard output: {error.strerror}.") from None


def _describe(event: "Event") -> None:
    from rich.text import Text

    from streamred.cli.terminal import listed, out, safe
    from streamred.report.versions import WHY_EMPTY

    reduct = listed(event.reduct) or WHY_EMPTY[event.status]
    head = Text.assemble((f"{safe(event.table)} v{event.version}  ", "dim"), (reduct, "bold"))
    for sign, names, style in ("+", event.added, "green"), ("−", event.removed, "red"):
        if names and event.version > 1:
            head.append(f"  {sign} {listed(names)}", style)
    facts = f"{event.objects:,} objects, dependency {event.dependency:.3f}"
    if event.kept < 1:
        facts += f", keeps {event.kept:.1%} of the positive region"
    out.print(head, soft_wrap=True)
    out.print(f"  {event.time}  {facts}", style="dim", soft_wrap=True)
    for warning in event.warnings:
        out.print(f"  {safe(warning)}", style="yellow", soft_wrap=True)
