"""`streamred demo`: the daemon's loop on the weather sample, with each change explained."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer
from rich.text import Text

from streamred.cli.terminal import err, listed, out

if TYPE_CHECKING:
    from streamred.engine.reducer import Reducer
    from streamred.model.results import Summary
    from streamred.service.events import Event

commands = typer.Typer()

DAYS_PER_GROUP = 90  # a month at three airports
WIDEST_LINE = 88  # longer lines of prose are hard to read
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
def demo() -> None:
    """See it work on a year of real weather. Needs no broker and no file."""
    _say("Which readings do you need to tell a wet day from a dry one?", "bold")
    _say(
        "The stream is the weather of 2013 at New York's three airports, a month at a time. "
        f"A day has {len(MEANINGS)} readings, each a range from its lowest to its highest. "
        "streamred keeps a reduct: a set of readings that tells wet from dry about as well as "
        "all of them do, with none to spare."
    )
    from streamred.config.model import Grouping, Input, TableConfig
    from streamred.sample import WEATHER
    from streamred.service.tables.files import stream_file

    source, grouping = Input(file=str(WEATHER)), Grouping(size=DAYS_PER_GROUP)
    table = TableConfig(input=source, group=grouping)
    logging.getLogger("streamred").addHandler(logging.NullHandler())  # the text has the warnings
    with _compiling_notice():
        for step in stream_file("weather", table):
            if step.event:
                _explain(step.event, step.reducer)
        _conclude(step.reducer.summary())


def _say(text: str | Text, style: str = "") -> None:
    out.print(text, style=style, width=min(out.width, WIDEST_LINE))


def _explain(event: "Event", reducer: "Reducer") -> None:
    from streamred.report import wording

    out.print()
    _say(f"Version {event.version}, after {event.seen} days: {listed(event.reduct)}", "bold cyan")
    _say(f"Readings count as alike: {wording.resolutions(event.resolution)}.")
    for name in event.added:
        why = " is needed: nothing else in the reduct tells these two days apart."
        _say(Text.assemble((f"+ {name}", "bold green"), why))
        _show_pair(event, name, reducer)
    for name in event.removed:
        why = " can go: the reduct now does as well without it."
        _say(Text.assemble((f"- {name}", "bold red"), why))
    for warning in event.warnings:
        _say(warning, "yellow")


def _show_pair(event: "Event", needed: str, reducer: "Reducer") -> None:
    """The witness pair's ranges on each attribute of the reduct."""
    import numpy as np
    from rich.table import Table

    days, witnesses = reducer.held(), event.witnesses[needed]
    pair = days[np.concatenate([np.flatnonzero(days.ids == name) for name in witnesses])]
    columns = [reducer.settings.attributes.index(name) for name in event.reduct]
    lo, hi = pair.lo[:, columns], pair.hi[:, columns]

    titles = (f"{day}, {label}" for day, label in zip(witnesses, pair.classes, strict=True))
    grid = Table("", *titles, "", box=None, header_style="", padding=(0, 0, 0, 2))
    for name, lows, highs in zip(event.reduct, lo.T, hi.T, strict=True):
        verdict, style = ("apart", "bold green") if name == needed else ("alike", "dim")
        ranges = map("{:g} to {:g}".format, lows, highs)
        grid.add_row(name, *ranges, verdict, style=style)
    out.print(grid)


def _conclude(summary: "Summary") -> None:
    from streamred.report import wording

    def spelled(names: list[str]) -> str:
        return listed(MEANINGS[name] for name in names)

    out.print()
    spare = [name for name in MEANINGS if name not in summary.reduct]
    count = f"{len(summary.reduct)} of the {len(MEANINGS)} readings"
    _say(f"No other month changed it. After {summary.seen:,} days, {count} will do.", "bold")
    _say(f"  Keep:  {spelled(summary.reduct)}\n  Spare: {spelled(spare) or 'none'}")
    if evidence := summary.evidence:
        _say(
            f"Days that were held out were predicted with {evidence.accuracy:.0%} balanced "
            f"accuracy by the reduct, and {evidence.accuracy_all:.0%} by all readings. Chance "
            f"gives {evidence.chance:.0%}. {wording.VALID_AND_GOOD}"
        )
    for warning in summary.warnings:
        _say(warning, "yellow")
    out.print()
    _say("With your own data:")
    _say("  streamred reduce FILE                               one reduct of a file")
    _say("  streamred init FILE > config.yaml; streamred run    keep it up to date")


@contextmanager
def _compiling_notice() -> Iterator[None]:
    """Explain the wait, if there is one: numba reports only what it cannot load from its cache."""
    from numba.core import event

    class Notice(event.Listener):
        shown = False

        def on_start(self, _: Any) -> None:
            if not self.shown:
                self.shown = True
                err.print("\nCompiling for this machine. Only the first run waits.", style="dim")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
