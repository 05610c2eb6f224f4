"""A log of spans, from a file of any format or from a frame."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

from streamred.formats.cells import MISSING_NUMBERS, MISSING_TEXTS, is_true, tidy
from streamred.formats.columns import Source
from streamred.formats.files.frames import open_frame
from streamred.formats.files.sources import Json, open_source
from streamred.formats.files.streams import Input
from streamred.formats.inference.notes import some
from streamred.formats.inference.readings import KEY_NAMES, column_named
from streamred.formats.spans import span_fields, spans_of
from streamred.formats.times import check_counts, date_order, seconds
from streamred.model.decoded import Entry, Rejection
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.schema import DELETED
from streamred.model.settings.readings import FoundLabels, Labels, Span
from streamred.model.settings.table import ReadOptions

# What a log may call its columns, the likeliest first, and the option that names another.
_COLUMNS = {
    "start": ("start", "starttime", "startdate", "started", "startedat", "begin", "from"),
    "end": ("end", "endtime", "enddate", "ended", "endedat", "stop", "until", "to"),
    "decision": ("decision", "fault", "class", "label", "failure"),
    "id": ("id",),
    "by": ("by", *KEY_NAMES),
}


@dataclass(frozen=True)
class Log:
    name: str
    labels: FoundLabels
    spans: list[Span]
    rejections: list[Rejection]
    notes: list[str]


def read_log(data: Any, labels: Labels, by: str | None = None) -> Log:
    """`data` is a path or a frame, and `by` is the field with the readings' keys."""
    entries: list[Entry]
    notes: list[str] = []
    if isinstance(data, str | os.PathLike):
        file = Input(os.fspath(data))
        name, source = file.name, open_source(file, ReadOptions())
    else:
        name, source = "the log", open_frame(data)
    if isinstance(source, Json):
        from streamred.formats.files.jsonlines import read_entries

        fields, read = read_entries(file, source.encoding)
        labels = _with_columns(name, fields, labels, by)
        entries, rejections = read(span_fields(labels))
        unit: Any = "line"
    else:
        labels, unit = _with_columns(name, [*map(tidy, source.names)], labels, by), source.unit
        entries, rejections = _entries(name, source, labels, notes)
    spans, refused = spans_of(labels, entries)
    rejections = [replace(r, unit=unit) for r in rejections + refused]
    rejections.sort(key=lambda rejection: rejection.record)
    if rejections and not spans:
        raise DataError(f"No span in {name} can be used. The first, {rejections[0]}")
    standing = [span for span in spans if not span.deleted]
    if by is None:
        _check_one_key(name, standing)
        labels = replace(labels, by=None)
    found: dict[str, Any] = vars(labels) | {"classes": frozenset(s.decision for s in standing)}
    return Log(name, FoundLabels(**found), spans, rejections, notes)


def _with_columns(name: str, columns: Sequence[str], labels: Labels, by: str | None) -> Labels:
    found: dict[str, Any] = {}
    for role in _COLUMNS:
        if (given := getattr(labels, role)) is not None:
            found[role] = given if given in columns else column_named(columns, [given])
            if found[role] is None:
                hint = suggestion(given, columns)
                raise UsageError(f"{_option(role)}: {name} has no column {given!r}. {hint}")

    def spare() -> list[str]:
        return [column for column in columns if column not in (*found.values(), "", DELETED)]

    for role, usual in _COLUMNS.items():
        own = [by] if role == "by" and by else []
        found.setdefault(role, column_named(spare(), [*own, *usual]))
    if not found["decision"] and len(spare()) == 1:
        [found["decision"]] = spare()
    # With no column to spare there is no key, and the spans hold for every machine.
    for role in "start", "end", "decision", *(["by"] if by and spare() else []):
        if not found[role]:
            raise UsageError(
                f"{name} has no column called {_COLUMNS[role][role == 'by']!r} or the like. Name "
                f"it with {_option(role)}. {suggestion(role, spare() or columns)}"
            )
    return replace(labels, **found)


def _option(role: str) -> str:
    return f"--label-{'class' if role == 'decision' else role}"


def _check_one_key(name: str, spans: Sequence[Span]) -> None:
    if len(keys := sorted({span.key for span in spans})) > 1:
        raise UsageError(
            f"{name} has spans for {some(keys)}, and the readings have no key to tell them apart. "
            "Name its column with --by."
        )


def _entries(
    name: str, source: Source, labels: Labels, notes: list[str]
) -> tuple[list[Entry], list[Rejection]]:
    rejections: list[Rejection] = []
    rows = list(_rows(source, [*span_fields(labels), DELETED], rejections))
    times = labels.start or "", labels.end or ""
    order = date_order((cells[column] for _, cells in rows for column in times), name)
    starts = (cells[times[0]] for _, cells in rows)
    notes += filter(None, [check_counts(name, times[0], starts, order)])
    entries = []
    for line, cells in rows:
        values: dict[str, Any] = {}
        for column, text in cells.items():
            if column not in times and text not in MISSING_TEXTS:
                values[column] = text
            elif column in times and text not in MISSING_NUMBERS:
                values[column] = text if isnan(time := seconds(text, order)) else time
        deleted = is_true(values.get(DELETED))
        entries.append(Entry(values, deleted, line))
    return entries, rejections


def _rows(
    source: Source, wanted: Sequence[str], rejections: list[Rejection]
) -> Iterator[tuple[int, dict[str, str]]]:
    names = [*map(tidy, source.names)]
    present = [name for name in wanted if name in names]
    for chunk in source.chunks({}):
        rejections += chunk.rejections
        if len(chunk.lines):
            columns = [chunk.column(names.index(name), "labels") for name in present]
            cells = (column.by_row([*map(tidy, column.texts)]) for column in columns)
            for line, *texts in zip(chunk.lines.tolist(), *cells, strict=True):
                yield line, dict(zip(present, texts, strict=True))
