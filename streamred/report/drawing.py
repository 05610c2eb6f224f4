"""What the report and the live page draw with. Their templates escape all text."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from streamred.report import versions, wording

Value = str | float | tuple[float, float] | None


def environment(package: str, folder: str = ".") -> Environment:
    """For that folder's templates, which may use the macros of parts.html."""
    folders = [PackageLoader(package, folder), PackageLoader("streamred.report", ".")]
    made = Environment(
        loader=ChoiceLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= {"share": share, "count": "{:,}".format, "written": versions.value}
    made.globals |= {"bars": bars, "wording": wording}
    return made


def share(value: float) -> str:
    """A percentage that says 100% only of everything."""
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"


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
