"""Output for people. Results go to `out`, and everything else to `err`."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console

from streamred.formats.terms import on_command_line

if TYPE_CHECKING:
    from streamred.formats.schema import Layout
    from streamred.model.decoded import Rejections

SHOWN_NAMES = 30
SHOWN_REJECTIONS = 20

# Markup is off, so that a name such as "[red]" stays text. Style with `style=` or `Text`.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, those that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object) -> str:
    """Users' text with everything that could steer a terminal spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def listed(names: Iterable[str], limit: int = SHOWN_NAMES, total: int = 0) -> str:
    """Names with commas between them; a long list is cut, and says so."""
    every = list(names)
    more = (total or len(every)) - limit
    return safe(", ".join(every[:limit])) + (f" and {more:,} more" if more > 0 else "")


def print_json(result: Any) -> None:
    """One line of JSON on standard output, in UTF-8 whatever the locale."""
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.flush()


def print_csv(text: str) -> None:
    sys.stdout.buffer.write("\n".join(map(safe, text.split("\n"))).encode())


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """A bar on a terminal, gone when done. Call what it yields with the amount done so far."""
    if not err.is_terminal:
        yield lambda done, total=None: None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(description), total=total)

        def show_compiling(count: int) -> None:
            wait = f" (compiling kernel {count}; only the first run waits)" * bool(count)
            bar.update(task, description=safe(description) + wait)

        with when_compiling(show_compiling):
            yield lambda done, total=None: bar.update(task, completed=done, total=total)


@contextmanager
def when_compiling(tell: Callable[[int], None]) -> Iterator[None]:
    """Tells the number of each kernel that is not in numba's cache, and 0 once it is compiled."""
    from numba.core import event

    class Counter(event.Listener):
        count = depth = 0  # the parts of a kernel are compiled within it

        def on_start(self, _: Any) -> None:
            self.count, self.depth = self.count + (not self.depth), self.depth + 1
            tell(self.count)

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            tell(self.count if self.depth else 0)

    with event.install_listener("numba:compile", Counter()):
        yield


def describe_layout(layout: "Layout") -> list[str]:
    """What was taken from a file, and what was left out and why, a line each."""
    schema = layout.schema
    numbers = layout.numbers
    kinds = {"intervals": layout.intervals, "numbers": numbers, "categories": schema.categories}
    roles = {"class": schema.decision, "id": schema.id, "time": schema.time}
    by_cause = defaultdict(list)
    for column, cause in layout.ignored.items():
        by_cause[cause].append(column)
    return [
        f"Read {safe(layout.source)} as {safe(layout.format)}",
        *(f"  {role}: {safe(column)}" for role, column in roles.items() if column),
        *(f"  {kind} ({len(names):,}): {listed(names)}" for kind, names in kinds.items() if names),
        *(
            f"  left out ({safe(on_command_line(cause))}): {listed(names)}"
            for cause, names in by_cause.items()
        ),
    ]


def print_layout(layout: "Layout") -> None:
    for line in describe_layout(layout):
        err.print(line, style="dim", soft_wrap=True)
    for note in layout.notes:
        print_note(note)


def print_note(text: str) -> None:
    err.print(f"note: {safe(text)}", style="yellow", soft_wrap=True)


def print_rejections(rejections: "Rejections") -> None:
    """Count the skipped rows. The first are explained, and the next named by place."""
    if not rejections:
        return
    count, left = len(rejections), rejections.counts.copy()
    err.print(f"Skipped {count:,} row{'s' * (count > 1)}:", style="yellow")
    for rejection in rejections[:SHOWN_REJECTIONS]:
        err.print(f"  {safe(on_command_line(str(rejection)))}", soft_wrap=True)
        left[rejection.reason] -= 1
    places = defaultdict(list)
    for rejection in rejections[SHOWN_REJECTIONS:]:
        places[rejection.reason, rejection.unit].append(str(rejection.record))
    for (reason, unit), records in places.items():
        some = listed(records, total=left[reason])
        err.print(f"  also ({reason.replace('_', ' ')}): {unit} {some}", soft_wrap=True)
