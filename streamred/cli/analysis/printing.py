"""The tables and phrases in which commands tell people what they found."""

from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len

from streamred.cli.terminal import out, safe
from streamred.model.results import Status

WHY_EMPTY: Mapping[Status, str] = {
    "one_class": "Every object has the same class, so there is nothing to tell apart. "
    "Is the right column the class? Name it with --decision.",
    "no_positive_region": "Every object is similar to one of another class, even with all "
    "attributes. Make --alpha stricter, or add attributes.",
}


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], total: int = 0
) -> None:
    """Aligned columns that are never cut or wrapped, so that a pipe gets every value."""
    lines = [[safe(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = [
        "".join(
            f"  {cell}{' ' * (width - cell_len(cell))}"
            for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    ]
    out.print()
    say(title, "bold")
    if len(lines) > 1:
        say(padded[0], "dim")
        out.file.write("".join(f"{line}\n" for line in padded[1:]))
    if total >= len(lines):
        say(f"  and {total - len(lines) + 1:,} more; --limit 0 shows all", "dim")


def say(text: str, style: str | None = None) -> None:
    out.print(safe(text), style=style, soft_wrap=True)


def explain_status(status: Status) -> None:
    if status in WHY_EMPTY:
        say(WHY_EMPTY[status], "yellow")


def names_text(names: Sequence[str]) -> str:
    return ", ".join(names) or "no attribute"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def share_text(share: float, places: int = 1) -> str:
    """A loss never rounds away."""
    return "100%" if share == 1 else f"{min(share, 1 - 0.01 / 10**places):.{places}%}"


def figure_text(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.4g}"
