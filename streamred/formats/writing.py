"""Objects as a CSV or Parquet file that reads back as the same objects."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from streamred.model.errors import UsageError
from streamred.model.group import Group
from streamred.model.results import ObjectName
from streamred.model.schema import Schema

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs text that starts so, unless it is a plain number.
is_formula = re.compile(r"(?![+-][0-9.]+\Z)(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])").match

# A spreadsheet neither shows nor trims it, and our readers drop it. They would keep a quote mark.
_TEXT_MARK = "\ufeff"
_CSV, _PARQUET = (".csv",), (".parquet", ".pq")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A result for people and spreadsheets, in which no cell is a formula."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and is_formula(value) else value

    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)
    return text.getvalue()


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _CSV + _PARQUET:
        raise UsageError(f"--out: end {path.name!r} in .csv or .parquet, to say which to write.")


def write_objects(
    path: Path,
    schema: Schema,
    group: Group,
    names: Sequence[ObjectName],
    texts: Mapping[float, str],
) -> None:
    """`texts` names the categories. A failure leaves any earlier file as it was."""
    check_suffix(path)
    write_frame(path, objects_frame(schema, group, names, texts))


def write_frame(path: Path, frame: "pl.DataFrame") -> None:
    with replacing(path) as file:
        if path.suffix.lower() in _PARQUET:
            frame.write_parquet(file)
        else:
            write_csv(file, frame)


def write_csv(file: IO[bytes], frame: "pl.DataFrame") -> None:
    # With text in quotes, a spreadsheet that splits at semicolons finds no new cell.
    _without_formulas(frame).write_csv(file, quote_style="non_numeric")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.parent / f".{path.name}.partial"
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # the user has not heard of the other name
        raise
    finally:
        partial.unlink(missing_ok=True)


def objects_frame(
    schema: Schema, group: Group, names: Sequence[ObjectName], texts: Mapping[float, str]
) -> "pl.DataFrame":
    import polars as pl  # slow to load

    columns: dict[str, pl.Series] = {}
    for column, name in enumerate(schema.attributes):
        lo, hi = group.lo[:, column], group.hi[:, column]
        if name in schema.categories:
            codes = pl.Series(lo, nan_to_null=True)
            known = codes.drop_nulls().unique()
            words = pl.Series([*map(texts.get, known.to_list())], dtype=pl.String)
            columns[_free(name, columns)] = codes.replace_strict(known, words, default=None)
        else:
            columns[_free(f"{name}_lo", columns)] = pl.Series(lo, nan_to_null=True)
            columns[_free(f"{name}_hi", columns)] = pl.Series(hi, nan_to_null=True)
    ids = pl.Series([*map(str, names)], dtype=pl.String)
    classes = pl.Series([*map(str, group.classes.tolist())], dtype=pl.String)
    return pl.DataFrame({_free("id", columns): ids, **columns, _free("decision", columns): classes})


def _free(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _without_formulas(frame: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    def marked(text: str) -> str:
        return _TEXT_MARK + text if is_formula(text) else text

    def column(cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.String:
            formulas = [text for text in cells.drop_nulls().unique() if is_formula(text)]
            cells = cells.replace(formulas, [*map(marked, formulas)]) if formulas else cells
        return cells.alias(marked(cells.name))

    return pl.DataFrame([*map(column, frame.get_columns())])
