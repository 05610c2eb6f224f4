"""A version of a table's reduct, explained on a terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.text import Text

from streamred.cli.terminal import SHOWN_NAMES, listed, out, safe

if TYPE_CHECKING:
    from streamred.model.verdicts import WitnessPair
    from streamred.service.events import Event

WIDEST_LINE = 88  # longer lines of prose are hard to read


def say(text: str | Text, style: str = "") -> None:
    """`text` must be `safe` already."""
    out.print(text, style=style, width=min(out.width, WIDEST_LINE))


def print_version(
    event: "Event",
    pairs: "Mapping[str, WitnessPair]",
    noun: str = "objects",
    *,
    dated: bool = False,
    in_full: bool = False,
) -> None:
    """`pairs` has the values of those witnesses that are at hand.

    `dated` says where and when, and `in_full` adds the attributes that were there before.
    """
    from streamred.report import versions, wording

    reduct = listed(event.reduct) or versions.WHY_EMPTY[event.status]
    out.print()
    say(f"Version {event.version}, after {event.seen:,} {noun}: {reduct}", "bold cyan")
    if dated:
        facts = f"{event.objects:,} held, dependency {event.dependency:.3f}"
        facts += f", keeps {event.kept:.1%} of the positive region" * (event.kept < 1)
        say(safe(f"Table {event.table}, {event.time}: {facts}"), "dim")
    cause = versions.cause(event, noun)
    say(safe(f"Cause: {event.cause}. {cause}" if dated and event.cause else cause))
    for line in wording.alike(event.resolution, event.kept):
        say(safe(line))
    stayed = [name for name in event.reduct if name not in event.added] if in_full else []
    for name in [*event.added, *stayed][:SHOWN_NAMES]:
        why = versions.added(noun, is_witnessed=name in event.witnesses)
        if not (event.witnesses or event.scale):  # only its outline is left
            why = "is in the reduct."
        sign, style = ("=", "bold") if name in stayed else ("+", "bold green")
        say(Text.assemble((f"{sign} {safe(name)} ", style), why))
        witnesses, pair = event.witnesses.get(name), pairs.get(name)
        if witnesses and not (pair and witnesses == tuple(each for each, _ in pair.objects)):
            later = ". They have left or changed since, and these show it now:" if pair else ""
            say(f"  {safe(' and '.join(map(str, witnesses)))}{later}")
        if pair:
            _print_pair(event, name, pair)
    for name in event.removed[:SHOWN_NAMES]:
        say(Text.assemble((f"- {safe(name)} ", "bold red"), versions.removed(event, name)))
    for sign, names in ("+", event.added), ("-", event.removed):
        if rest := names[SHOWN_NAMES:]:
            say(f"{sign} also {listed(rest)}")
    for line in versions.accuracy(event.evidence, noun):
        say(safe(line))
    for warning in event.warnings:
        say(safe(warning), "yellow")


def _print_pair(event: "Event", needed: str, pair: "WitnessPair") -> None:
    """The two objects' values on the attributes of the reduct."""
    from rich.table import Table

    from streamred.report.versions import value

    grid = Table(box=None, header_style="", padding=(0, 0, 0, 2))
    for title in "", *(f"{name}, {label}" for name, label in pair.objects), "":
        grid.add_column(safe(title), overflow="fold")
    for name in filter(pair.values.__contains__, event.reduct):
        verdict, style = ("apart", "bold green") if name == needed else ("alike", "dim")
        grid.add_row(safe(name), *map(safe, map(value, pair.values[name])), verdict, style=style)
    out.print(grid)
