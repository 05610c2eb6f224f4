"""Findings as one HTML page with no script and nothing to fetch."""

from math import ceil

from streamred.report.drawing import environment
from streamred.report.findings import Findings


def render(findings: Findings, name: str, reading: list[str]) -> str:
    """`name` is the file's, and `reading` says how it was understood, a line each."""
    template = environment("streamred.report").get_template("page.html")
    page = template.render(vars(findings), name=name, reading=reading, tolerance_for=tolerance_for)
    return page.lstrip()


def tolerance_for(kept: float) -> str:
    """The least tolerance, to four places, that allows keeping only so much."""
    return f"{ceil(round((1 - kept) * 10_000, 6)) / 10_000:g}"
