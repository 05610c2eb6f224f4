"""Tables that are in memory already: frames, mappings of columns and numpy arrays."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamred.formats.cells import EXACT_INTEGERS, cell_text
from streamred.formats.columns import Chunk, Column, Source, Use
from streamred.model.errors import DataError, UsageError


def _is_from(library: str, data: object, *types: str) -> bool:
    """Without importing the library: whoever made the data has done so."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, name) for name in types))


def _column(cells: Any, use: Use) -> Column:
    """`cells` is a pandas series or a numpy array; two columns of the latter are intervals."""
    is_pandas = _is_from("pandas", cells, "Series")
    if cells.dtype.kind in "iuf" and use in (".", ","):
        values = cells.to_numpy(np.float64, na_value=np.nan) if is_pandas else cells.astype(float)
        lo, hi = (values, values) if values.ndim == 1 else values.T
        if cells.dtype.kind == "f" or values.ndim == 2 or not (abs(lo) >= EXACT_INTEGERS).any():
            return Column(lo=lo, hi=hi, paired=values.ndim == 2)
    if is_pandas and cells.dtype != object:
        codes, distinct = cells.factorize()
        codes = np.where(codes < 0, len(distinct), codes)
        return Column([*map(cell_text, distinct.tolist()), ""], codes)
    if not is_pandas and cells.dtype.kind in "biufM" and cells.ndim == 1:
        distinct, codes = np.unique(cells, return_inverse=True)
        return Column([*map(cell_text, distinct)], codes)
    if not is_pandas and cells.dtype.kind in "iuf" and cells.shape[1:] == (2,):
        (lows, low), (highs, high) = (np.unique(side, return_inverse=True) for side in cells.T)
        distinct, codes = np.unique(low * len(highs) + high, return_inverse=True)
        pairs = np.column_stack([lows[distinct // len(highs)], highs[distinct % len(highs)]])
        return Column([*map(cell_text, pairs.tolist())], codes)
    items = cells.tolist()
    if set(map(type, items)) != {str}:
        items = cells.where(cells.notna(), None).tolist() if is_pandas else items
        items = [*map(cell_text, items)]
    return Column.of_texts(items)


def _of_columns(kind: str, names: list[str], columns: Sequence[Any]) -> Source:
    texts: dict[int, Column] = {}  # profiling has done the work that conversion needs

    def column(place: int, use: Use) -> Column:
        found = texts.get(place) or _column(columns[place], use)
        if found.lo is None:
            texts[place] = found
        return found

    def chunks(_uses: Mapping[int, Use]) -> Iterator[Chunk]:
        yield Chunk(column, np.arange(1, len(columns[0]) + 1))

    if not columns:
        raise DataError("The table has no columns. Give it attributes and a class.")
    return Source("the table", kind, names, chunks, "row")


def open_frame(data: Any, *, with_index: bool = False) -> Source:
    """A frame, a mapping of columns, or an array: (objects, columns), or that by 2 for bounds.

    `with_index` makes columns of a pandas index that has names or holds times.
    """
    if _is_from("polars", data, "DataFrame", "LazyFrame"):
        from streamred.formats.files import columnar

        return columnar.open_frame(data)
    if _is_from("pandas", data, "DataFrame"):
        if with_index:
            data = _with_index(data)
        columns = [column for _, column in data.items()]
        source = _of_columns("a pandas frame", column_names(data), columns)
        return replace(source, nominal=[p for p, c in enumerate(columns) if c.dtype == "category"])
    if isinstance(data, Mapping):
        columns = [*map(_array, data.values())]
        if single := [name for name, column in zip(data, columns, strict=True) if not column.ndim]:
            raise DataError(f"{single[0]!r} is no column. Give a list of each object's value.")
        if len({len(column) for column in columns}) > 1:
            raise DataError("The columns differ in length. Give each a value for every object.")
        return _of_columns("columns", [*map(str, data)], columns)
    array = _array(data)
    if array.ndim != 2 and array.shape[2:] != (2,):
        raise UsageError(
            f"Cannot read a {type(data).__name__} of shape {array.shape} as a table. Give a path, "
            "a frame, or an array of (objects, columns) or (objects, columns, 2)."
        )
    names = [f"x{place}" for place in range(array.shape[1])]
    return _of_columns("an array", names, list(np.asfortranarray(array).swapaxes(0, 1)))


def column_names(frame: Any) -> list[str]:
    """The levels of a MultiIndex are joined, so that ("heat", "min") is "heat_min"."""
    levels = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
    return ["_".join(filter(None, map(str, parts))) for parts in levels]


def _with_index(frame: Any) -> Any:
    if frame.index.name is None and frame.index.dtype.kind == "M":
        frame = frame.rename_axis("time")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _array(values: Any) -> Any:
    """Lists keep their values' own types; numpy would turn numbers among text into text."""
    if _is_from("pandas", values, "Series"):
        return values
    if hasattr(values, "toarray"):  # sparse
        return values.toarray()
    return np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)


def flat_classes(classes: Any) -> Any:
    """A table of one column is taken for that column."""
    if hasattr(classes, "iloc") and classes.shape[1:] == (1,):
        return classes.iloc[:, 0]
    values = _array(classes)
    return values[:, 0] if values.shape[1:] == (1,) else values


def with_classes(source: Source, classes: Any, name: str) -> Source:
    """The table with one more column."""
    values, place = flat_classes(classes), len(source.names)

    def extend(chunk: Chunk) -> Chunk:
        if values.shape != chunk.lines.shape:
            count = len(chunk.lines)
            raise DataError(f"The classes have shape {values.shape}. Give {count:,}: one a row.")
        return replace(
            chunk,
            column=lambda at, use: chunk.column(at, use) if at < place else _column(values, use),
        )

    def chunks(uses: Mapping[int, Use]) -> Iterator[Chunk]:
        return map(extend, source.chunks(uses))

    return replace(source, names=[*source.names, name], chunks=chunks, holds_features=True)
