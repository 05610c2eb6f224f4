"""Chunks from polars, which reads blocks of a large CSV, Parquet, and its own frames."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamred.formats.cells import EXACT_INTEGERS, RANGES, Mark, cell_text
from streamred.formats.columns import Chunk, Column, Source, Use
from streamred.model.labels import class_text
from streamred.model.schema import MAX_TEXT_LENGTH

_USUAL_MISSING = "?", "NA", "null", "NULL"
_FIRST_ROWS = 2000  # if half of them repeat, each text is read once, and codes keep their spelling


def read_block(
    block: bytes, separator: str, quote: str, width: int, uses: Mapping[int, Use]
) -> pl.DataFrame | None:
    """Numbers are parsed in the same pass if all of them are plain, and else read as text."""
    text = dict.fromkeys(map(str, range(width)), pl.String)
    # polars has one decimal mark for a file, and with a comma it still accepts a point.
    comma = separator != "," and {*uses.values()} == {","} and b"." not in block
    numbers = [str(place) for place, use in uses.items() if use == ("," if comma else ".")]
    typed = {**text, **dict.fromkeys(numbers, pl.Float64)}

    def attempts() -> Iterator[dict[str, Any]]:
        yield {"schema": typed, "decimal_comma": comma}
        for spelling in _USUAL_MISSING:
            if f"{separator}{spelling}{separator}".encode() in block:
                missing = dict.fromkeys(numbers, spelling)
                yield {"schema": typed, "decimal_comma": comma, "null_values": missing}
                break
        yield {"schema": text}

    for attempt in attempts():
        with suppress(pl.exceptions.PolarsError, OSError):  # OSError: it starts like a zip file
            frame = pl.read_csv(
                block, has_header=False, separator=separator, quote_char=quote or None, **attempt
            )
            if not any(_is_inexact(cells) for cells in frame if cells.dtype.is_numeric()):
                return frame
    return None


def _is_inexact(cells: pl.Series) -> bool:
    """Whether it has numbers so large that they may be codes, which only their text keeps apart."""
    ends: Any = cells.min() or 0, cells.max() or 0
    return bool(max(-ends[0], ends[1]) >= EXACT_INTEGERS)


def has_blank_row(frame: pl.DataFrame) -> bool:
    return bool(frame.select(pl.all_horizontal(pl.all().is_null()).any()).item())


def chunk(frame: pl.DataFrame, first_line: int) -> Chunk:
    lines = np.arange(first_line, first_line + len(frame))
    return Chunk(lambda place, use: _column(frame.to_series(place), use), lines)


def _column(cells: pl.Series, use: Use) -> Column:
    if cells.dtype == pl.String and (cells.str.len_bytes() > MAX_TEXT_LENGTH).any():
        return _labels(cells)  # Parquet stores a repeated text once, and so must we
    if use == "names" and cells.dtype == pl.String:
        return Column(cells.fill_null("").to_list(), np.arange(len(cells)))
    if use == "names" or use == "labels":
        return _labels(cells)
    if cells.dtype.is_numeric() and (cells.dtype.is_float() or not _is_inexact(cells)):
        values = cells.to_numpy().astype(np.float64, copy=False)
        return Column(lo=values, hi=values)
    if cells.dtype == pl.String and cells.head(_FIRST_ROWS).n_unique() > _FIRST_ROWS // 2:
        return _numbers(cells, use)
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        pairs = cells.cast(pl.List(pl.Float64))
        if (pairs.list.len() == 2).all():
            lower, upper = pairs.list.first().to_numpy(), pairs.list.last().to_numpy()
            return Column(lo=lower, hi=upper, paired=True)
    return _labels(cells)


def _labels(cells: pl.Series) -> Column:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        return Column.of_texts([*map(cell_text, cells.to_list())])
    strings = cells.cast(pl.String).fill_null("")
    distinct = strings.unique(maintain_order=True)
    texts = [*map(class_text, distinct)] if cells.dtype.is_float() else distinct.to_list()
    return Column(texts, strings.cast(pl.Enum(distinct)).to_physical().to_numpy())


def _plain(cells: pl.Series, mark: Mark) -> pl.Series:
    cells = cells.str.strip_chars()
    if mark == ",":
        cells = cells.str.replace_many([".", ","], ["_", "."])
    return cells.cast(pl.Float64, strict=False)


def _numbers(cells: pl.Series, mark: Mark) -> Column:
    """Plain numbers and ranges are converted here, and the rest is left as text."""
    lo = hi = _plain(cells, mark)
    if _is_inexact(lo):
        return _labels(cells)
    for pattern in RANGES:
        left = cells.filter(lo.is_null() | hi.is_null()).drop_nulls()
        if left.head(100).str.contains(pattern).any():
            first, second = cells.str.extract_groups(pattern).struct.unnest()
            lo, hi = lo.fill_null(_plain(first, mark)), hi.fill_null(_plain(second, mark))
    unread = (lo.is_null() | hi.is_null()) & cells.is_not_null()
    rest, codes = _labels(cells.filter(unread)), np.full(len(cells), -1)
    codes[unread.to_numpy()] = rest.codes
    return replace(rest, codes=codes, lo=lo.to_numpy(), hi=hi.to_numpy())


def source(name: str, kind: str, schema: pl.Schema) -> Source:
    """A table with these columns, and no rows yet."""
    types = enumerate(schema.values())
    nominal = [place for place, dtype in types if isinstance(dtype, pl.Categorical | pl.Enum)]
    return Source(name, kind, schema.names(), lambda _: iter(()), "row", nominal)


def open_frame(frame: pl.DataFrame | pl.LazyFrame) -> Source:
    rows = frame.lazy().collect()
    empty = source("the frame", "a polars frame", rows.schema)
    return replace(empty, chunks=lambda _: iter([chunk(rows, 1)]))
