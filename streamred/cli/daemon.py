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
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(envvar="STREAMRED_LOG_LEVEL", help="The least that is logged."),
    ] = "info",
) -> None:
    """Keep each table's reduct up to date, and publish every change."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # nothing needs finishing yet
    hangups: list[int] = []  # the file may have changed since it was read
    _on_hangup(lambda: hangups.append(1))
    from streamred.config.loader import load
    from streamred.service.telemetry import logs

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


def _on_hangup(handle: Callable[[], None]) -> None:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        signal.signal(signal.SIGHUP, lambda *_: handle())


def show_event(event: "Event") -> None:
    """Readable on a terminal, and a line of JSON anywhere else."""
    from streamred.cli.terminal import print_json

    with _printing:
        try:
            (_describe if sys.stdout.isatty() else print_json)(event)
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
