"""The ways in which one JSON value holds a whole table, other than as an array of objects."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from streamred.model.errors import DataError

Objects = list[dict[str, Any]]
Path = tuple[str, ...]

_ROWS = "data", "rows", "values", "records"
_ROW = "_source", "properties"  # Elasticsearch's and GeoJSON's
_NAMES = "columns", "column_names", "header", "headers", "fields", "meta"
_DEEPEST = 3  # as in {"result": {"hits": {"hits": [...]}}}


def wrapped_objects(value: Any) -> Objects | None:
    """The table's rows; None if the value is no table, such as one object."""
    if not (found := dict(_tables(value, ()))):
        return None
    # A wide table's list of columns may be longer than its rows.
    best = max(found, key=lambda path: ({*path[-1:]}.isdisjoint(_NAMES), len(found[path])))
    for path, rows in found.items():
        if path != best and rows[0].keys() == found[best][0].keys():
            raise DataError(
                f"it has tables with the same columns in {'.'.join(best)!r} and in "
                f"{'.'.join(path)!r}. Save one of them alone, or join them."
            )
    return found[best]


def _tables(value: Any, path: Path) -> Iterator[tuple[Path, Objects]]:
    if isinstance(value, list) and value:
        if _are(dict, value):
            yield path, _opened(value)
        elif _are(list, value) and (rows := _of_arrays(value)):
            yield path, rows
    elif isinstance(value, dict) and len(path) <= _DEEPEST:
        forms = _of_named_arrays, _of_matrix, _of_columns, _of_keyed
        if rows := next(filter(None, (form(value) for form in forms)), None):
            yield path, rows
        # Beside an object's own intervals and class, a nested array is only one more field.
        elif not any(map(_is_interval, value.values())):
            for name, part in value.items():
                if name != "schema" and not _holds_intervals(part):
                    yield from _tables(part, (*path, name))


def _are(kind: Any, items: Iterable[Any]) -> bool:
    return all(isinstance(item, kind) for item in items)


def _is_interval(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and _are(int | float, value)


def _holds_intervals(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_interval, value))


def _opened(rows: Objects) -> Objects:
    """Each row out of what a search engine or a map has put around it."""
    for name in _ROW:
        if _are(dict, inner := [row.get(name) for row in rows]):
            return cast(Objects, inner)
    return rows


def _of_arrays(rows: Sequence[list[Any]]) -> Objects | None:
    """The first row has the names, if it is text that no later row repeats."""
    first = rows[0]
    if len({*map(len, rows)}) > 1 or len(first) < 2 or any(isinstance(c, dict) for c in first):
        return None
    repeats = (a == b for row in rows[1:] for a, b in zip(first, row, strict=True))
    if _are(str, first) and not any(repeats):
        return _rows(first, rows[1:])
    return _rows(_numbered(first), rows)


def _numbered(row: list[Any]) -> list[str]:
    return [f"column{place + 1}" for place in range(len(row))]


def _of_named_arrays(value: dict[str, Any]) -> Objects | None:
    """pandas' `split`, and what most databases answer."""
    rows, names = (next((value[k] for k in keys if k in value), None) for keys in (_ROWS, _NAMES))
    if not (isinstance(rows, list) and isinstance(names, list) and _are(list, rows)):
        return None
    names = [name.get("name", name.get("id")) if isinstance(name, dict) else name for name in names]
    names = ["_".join(filter(None, map(str, n))) if isinstance(n, list) else n for n in names]
    index = value.get("index")
    return _with_ids(index if isinstance(index, list) else [], _rows(names, rows))


def _of_matrix(value: dict[str, Any]) -> Objects | None:
    """Rows beside their classes, as scikit-learn holds a table."""
    rows: Any = value.get("data", value.get("X"))
    classes: Any = value.get("target", value.get("y"))
    if not (_are(list, [rows, classes]) and _are(list, rows) and len(rows) == len(classes) > 0):
        return None
    if _holds_intervals(rows) and "feature_names" not in value:  # a column of them
        return None
    names = value.get("feature_names")
    names = names if isinstance(names, list) else _numbered(rows[0])
    return [row | {"target": own} for row, own in zip(_rows(names, rows), classes, strict=True)]


def _of_columns(value: dict[str, Any]) -> Objects | None:
    """An array for each column."""
    columns = [*value.values()]
    if len(columns) < 2 or not _are(list, columns) or len({*map(len, columns)}) > 1:
        return None
    if any(column and _are(dict, column) for column in columns):
        return None
    return _rows([*value], zip(*columns, strict=True))


def _of_keyed(value: dict[str, Any]) -> Objects | None:
    """Rows by their names, or columns of such: pandas' `index` and its default, `columns`."""
    parts = [*value.values()]
    if len(parts) < 2 or not _are(dict, parts):
        return None
    keys = [*dict.fromkeys(key for part in parts for key in part)]
    if 4 * sum(map(len, parts)) <= 3 * len(keys) * len(parts):  # the nested fields of one object
        return None
    crossed = [{name: part.get(key) for name, part in value.items()} for key in keys]

    def as_rows(names: Sequence[str], rows: Objects) -> tuple[bool, int, int]:
        """Rows are numbered, mix numbers with text, and outnumber the columns."""
        mixed = (len({isinstance(c, str) for c in row.values() if c is not None}) for row in rows)
        return all(map(str.isdecimal, names)), max(mixed), len(rows)

    return _with_ids(*max((keys, crossed), ([*value], parts), key=lambda way: as_rows(*way)))


def _rows(names: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Objects:
    unique: dict[str, None] = {}
    for place, name in enumerate(map(str, names), 1):
        unique[f"{name} ({place})" if name in unique else name] = None
    return [dict(zip(unique, row, strict=False)) for row in rows]


def _with_ids(ids: Sequence[Any], rows: Objects) -> Objects:
    if len(ids) != len(rows) or any(name.lower() == "id" for row in rows[:1] for name in row):
        return rows
    return [{"id": name, **row} for name, row in zip(ids, rows, strict=True)]
