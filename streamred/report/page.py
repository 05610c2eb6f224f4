"""Findings as one HTML page with no script and nothing to fetch. The template escapes all text."""

from math import ceil

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamred.batch.dataset import Value
from streamred.report import wording
from streamred.report.findings import Findings


def render(findings: Findings, name: str, reading: list[str]) -> str:
    """`name` is the file's, and `reading` says how it was understood, a line each."""
    environment = Environment(
        loader=PackageLoader("streamred.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"share": share, "count": "{:,}".format, "written": written}
    environment.globals |= {"bars": bars, "wording": wording, "tolerance_for": tolerance_for}
    template = environment.get_template("page.html")
    return template.render(vars(findings), name=name, reading=reading).lstrip()


def share(value: float) -> str:
    """A percentage that says 100% only of everything."""
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"


def tolerance_for(kept: float) -> str:
    """The least tolerance, to four places, that allows keeping only so much."""
    return f"{ceil(round((1 - kept) * 10_000, 6)) / 10_000:g}"


def written(value: Value) -> str:
    if isinstance(value, tuple):
        return f"{value[0]:.12g} to {value[1]:.12g}"
    return "missing" if value is None else str(value)


def bars(values: tuple[Value, Value]) -> list[tuple[float, float] | None]:
    """Each number's or interval's start and length, in percent of what the two span together."""
    # Halved, so that no difference of finite bounds overflows.
    spans = [
        None if value is None or isinstance(value, str) else _halved(value) for value in values
    ]
    bounds = [bound for span in spans if span for bound in span]
    start, end = min(bounds, default=0.0), max(bounds, default=0.0)

    def percent(bound: float) -> float:
        return round((bound - start) / (end - start) * 100, 2) if end > start else 50.0

    return [span and (percent(span[0]), percent(span[1]) - percent(span[0])) for span in spans]


def _halved(value: float | tuple[float, float]) -> tuple[float, float]:
    lo, hi = value if isinstance(value, tuple) else (value, value)
    return lo / 2, hi / 2
