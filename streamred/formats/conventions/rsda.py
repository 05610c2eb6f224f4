"""Tables of the R package RSDA, in which a column such as `$I` gives the type of the next ones."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from streamred.formats.cells import MISSING_NUMBERS, read_label
from streamred.formats.columns import Chunk, Column, Source, Use
from streamred.formats.inference.notes import OWN_CLASSES
from streamred.model.errors import DataError

_is_marker = re.compile(r"(?i)\$[ICSHM]").fullmatch


def without_markers(source: Source, has_class: bool) -> Source:
    """An interval becomes a pair, a set a category, and a histogram a number for each bin."""
    written = [name.strip() for name in source.names]
    if not any(map(_is_marker, written)):
        return source
    first = next((chunk for chunk in source.chunks({}) if len(chunk.lines)), None)
    columns: list[tuple[str, int | range]] = []  # a name, with its column or those of its set
    numeric, classes, at = list[int](), list[int](), 0
    while first and at < len(written):
        if not _is_marker(written[at]):
            classes += [len(columns)] * bool(written[at] and at)
            columns.append((written[at], at))
            at += 1
            continue
        kind, name = written[at][1].upper(), "".join(written[at + 1 : at + 2])
        own = _places(source.name, first, kind, at, len(written))
        if kind == "S":
            classes.append(len(columns))
            columns.append((name, own))
        else:
            ends = {"I": ["_lo", "_hi"], "C": [""]}.get(kind) or [f".{written[p]}" for p in own]
            numeric += range(len(columns), len(columns) + len(own))
            columns += [(name + end, place) for end, place in zip(ends, own, strict=True)]
        at = own.stop
    if not first:
        return source
    if not classes and _is_marker(written[0]):  # each row is its own class, so it needs a name
        columns, numeric = [("", range(0)), *columns], [place + 1 for place in numeric]

    def regrouped(chunk: Chunk) -> Chunk:
        def column(place: int, use: Use) -> Column:
            if isinstance(own := columns[place][1], int):
                return chunk.column(own, use)
            if not own:
                return Column.of_texts([*map(str, chunk.lines.tolist())])
            rows = zip(*(_texts(chunk, place) for place in own), strict=True)
            return Column.of_texts([_members(written[own.start : own.stop], row) for row in rows])

        return replace(chunk, column=column)

    def chunks(_uses: Mapping[int, Use]) -> Iterator[Chunk]:
        return map(regrouped, source.chunks({}))

    return replace(
        source,
        format=f"RSDA's {source.format}",
        names=[name for name, _ in columns],
        chunks=chunks,
        nominal=[place for place, (_, own) in enumerate(columns) if isinstance(own, range) and own],
        numeric=numeric,
        decisions=classes[-1:] or [0],
        notes=[*source.notes, *[OWN_CLASSES] * (not (classes or has_class))],
    )


def _places(name: str, first: Chunk, kind: str, at: int, width: int) -> range:
    """The columns with the values. Those of a set or a histogram follow their count."""
    start, count = at + 1, {"I": "2", "C": "1"}.get(kind, "")
    if not count and start < width:
        start, count = start + 1, _texts(first, start)[0]
    if not (count.isdecimal() and len(count) < 9 and start < start + int(count) <= width):
        raise DataError(
            f"{name}: column {at + 1} is RSDA's ${kind}, and the columns after it do not fit that. "
            "Write the file again with write.sym.table."
        )
    return range(start, start + int(count))


def _texts(chunk: Chunk, place: int) -> list[str]:
    cells = chunk.column(place, "labels")
    return list(cells.by_row([read_label(text, MISSING_NUMBERS) for text in cells.texts]))


def _members(levels: Sequence[str], cells: Sequence[str]) -> str:
    """A row has a 0 or a 1 for each level, or else it lists its members."""
    if {*cells} <= {"0", "1"}:
        cells = [level for level, cell in zip(levels, cells, strict=True) if cell == "1"]
    return ", ".join(sorted({*cells} - {""}))
