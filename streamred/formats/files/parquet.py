"""Parquet files."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

import polars as pl

from streamred.formats.columns import Chunk, Source, Use
from streamred.formats.files import columnar
from streamred.formats.files.streams import BATCH_ROWS, Input
from streamred.model.errors import DataError

_CHUNK_CELLS = 1 << 20  # 8 MB as numbers
# Field numbers in the format's parquet.thrift, and types in Thrift's compact protocol.
_ROW_GROUPS, _COLUMNS, _COLUMN_FACTS, _VALUES, _UNCOMPRESSED_BYTES = 4, 1, 3, 5, 6
_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12


def open_parquet(file: Input) -> Source:
    @contextmanager
    def reported() -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise DataError(f"{file.name} is damaged as Parquet: {cause}") from None

    def chunks(_uses: Mapping[int, Use]) -> Iterator[Chunk]:
        done, size = 0, min(BATCH_ROWS, _CHUNK_CELLS // len(schema) + 1)
        with reported():
            for frame in scan.collect_batches(chunk_size=size):
                file.note_progress(done + len(frame), rows)
                yield columnar.chunk(frame, done + 1)
                done += len(frame)

    with reported():
        scan = pl.scan_parquet(file.location(), glob=False)
        schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
    with file.open() as stream:
        largest = _largest_row_group(stream)
    file.check_expansion(largest, "Write it with smaller row groups, and without huge cells.")
    return replace(columnar.source(file.name, "Parquet", schema), chunks=chunks)


def _largest_row_group(stream: IO[bytes]) -> int:
    """About its bytes in memory. polars decodes a row group whole, and does not tell its size."""
    stream.seek(-8, io.SEEK_END)  # the file ends with the footer's length and "PAR1"
    length = int.from_bytes(stream.read(4), "little")
    stream.seek(-8 - length, io.SEEK_END)
    largest = 0
    with suppress(LookupError, TypeError):  # polars has accepted it, so it is merely unfamiliar
        for group in _thrift(io.BytesIO(stream.read(length)), _STRUCT)[_ROW_GROUPS]:
            columns = [column[_COLUMN_FACTS] for column in group[_COLUMNS]]
            largest = max(largest, sum(8 * c[_VALUES] + c[_UNCOMPRESSED_BYTES] for c in columns))
    return largest


def _thrift(stream: IO[bytes], kind: int) -> Any:
    """A struct by field number, a list, or an integer from 0. Any other value is only skipped."""
    if kind == _STRUCT:
        fields, number = {}, 0
        while head := stream.read(1)[0]:
            number = number + (head >> 4) if head >> 4 else _varint(stream) >> 1
            fields[number] = None if head & 15 in (_TRUE, _FALSE) else _thrift(stream, head & 15)
        return fields
    if kind == _LIST:
        count, kind = divmod(stream.read(1)[0], 16)
        return [_thrift(stream, kind) for _ in range(_varint(stream) if count == 15 else count)]
    if kind in (_BYTE, _DOUBLE, _BINARY):
        return stream.read({_BYTE: 1, _DOUBLE: 8}.get(kind) or _varint(stream))
    return _varint(stream) >> 1


def _varint(stream: IO[bytes]) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_varint(stream) << 7)
