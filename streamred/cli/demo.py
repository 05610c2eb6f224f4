"""`streamred demo`: the daemon's loop on the weather sample, with each change explained."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli.terminal import err, listed, out, progress, when_compiling
from streamred.cli.versions import print_version, say

if TYPE_CHECKING:
    from streamred.model.results import Summary
    from streamred.service.tables.files import AppliedGroup
    from streamred.service.tables.monitor import Monitor

commands = typer.Typer()

TABLE = "weather"
DAYS_PER_GROUP = 90  # a month at three airports
SECONDS_PER_GROUP = 1.0  # the page notes accuracy no more often
MEANINGS = {
    "temp": "temperature",
    "dewp": "dew point",
    "humid": "humidity",
    "wind_dir": "wind direction",
    "wind_speed": "wind speed",
    "pressure": "air pressure",
    "visib": "visibility",
}


@commands.command()
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Also show it on the live page.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port; 0 takes any that is free.")
    ] = 0,
) -> None:
    """See it work on a year of real weather. Needs no broker and no file."""
    say("Which readings do you need to tell a wet day from a dry one?", "bold")
    say(
        "The stream is the weather of 2013 at New York's three airports, a month at a time. "
        f"A day has {len(MEANINGS)} readings, each a range from its lowest to its highest. "
        "streamred keeps a reduct: a set of readings that tells wet from dry about as well as "
        "all of them do, with none to spare."
    )
    if serve:
        _serve(port)
    else:
        _stream()


def _stream(monitor: "Monitor | None" = None) -> None:
    """With a monitor, at a pace that a person can follow on its page."""
    from streamred.config.model import Grouping, Input, TableConfig
    from streamred.sample import WEATHER
    from streamred.service.tables.files import stream_file

    source, grouping = Input(file=str(WEATHER)), Grouping(size=DAYS_PER_GROUP)
    table = TableConfig(input=source, group=grouping)
    logging.getLogger("streamred").addHandler(logging.NullHandler())  # the text has the warnings
    for step in _with_progress(stream_file(TABLE, table, monitor)):
        if step.event:
            print_version(step.event, step.reducer.witness_pairs(), "days")
        if monitor:
            monitor.answers.assess(wait=True)
            time.sleep(SECONDS_PER_GROUP)
    _conclude(step.reducer.summary())


def _serve(port: int) -> None:
    from streamred.service.web.showcase import showcase

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), showcase(TABLE, port) as (address, monitor):
        say(f"\nWatch it at {address}", "bold")
        _stream(monitor)
        say(f"\nThe page stays at {address} until you press Ctrl-C.", "bold")
        threading.Event().wait()


def _conclude(summary: "Summary") -> None:
    from streamred.report import wording

    def spelled(names: list[str]) -> str:
        return listed(MEANINGS[name] for name in names)

    out.print()
    spare = [name for name in MEANINGS if name not in summary.reduct]
    count = f"{len(summary.reduct)} of the {len(MEANINGS)} readings"
    say(f"No other month changed it. After {summary.seen:,} days, {count} will do.", "bold")
    say(f"  Keep:  {spelled(summary.reduct)}\n  Spare: {spelled(spare) or 'none'}")
    if evidence := summary.evidence:
        say(
            f"Days that were held out were predicted with {evidence.accuracy:.0%} balanced "
            f"accuracy by the reduct, and {evidence.accuracy_all:.0%} by all readings. Chance "
            f"gives {evidence.chance:.0%}. {wording.VALID_AND_GOOD}"
        )
    for warning in summary.warnings:
        say(warning, "yellow")
    out.print()
    say("With your own data:")
    say("  streamred reduce FILE                               one reduct of a file")
    say("  streamred init FILE > config.yaml; streamred run    keep it up to date")


def _with_progress(steps: Iterator["AppliedGroup"]) -> Iterator["AppliedGroup"]:
    """Explains the wait of a first run. The bar is gone whenever a step is printed."""
    say_why = cache(partial(err.print, "\nCompiling for this machine. Only the first run waits."))
    while True:
        with when_compiling(lambda _: say_why(style="dim")), progress("Reading a month"):
            step = next(steps, None)
        if step is None:
            return
        yield step
