"""The one way into a table, for every command and for the library."""

import codecs
import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from streamred.formats.files.conversion import TableReader
from streamred.formats.files.delimited import open_delimited
from streamred.formats.files.frames import open_frame, open_workbook, with_classes
from streamred.formats.files.streams import Input
from streamred.formats.schema import Layout, LoadedTable
from streamred.formats.schema import ReadOptions as ReadOptions
from streamred.formats.widening import widening_radii
from streamred.model.arrays import Floats
from streamred.model.decoded import Decoded, Rejection, Rejections
from streamred.model.errors import DataError, UsageError
from streamred.model.group import Group
from streamred.model.schema import STANDARD_INPUT

_PARQUET = b"PAR1\x15"
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_START = re.compile(r'\ufeff?\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w{2,3})?$", re.IGNORECASE)


class _Format(Protocol):
    layout: Layout
    texts: dict[float, str]

    @property
    def progress(self) -> float | None: ...

    def batches(self) -> Iterator[Decoded]: ...


class Reader:
    """An open table. `layout` says how it is understood, and `texts` names its categories."""

    def __init__(self, reader: _Format, widen: float | None) -> None:
        self.layout, self.texts = reader.layout, reader.texts
        self._reader, self._widen = reader, widen
        self._radii: Floats | None = None

    @property
    def progress(self) -> float | None:
        """The share read so far, where that can be known."""
        return self._reader.progress

    def radii(self) -> Floats:
        """What `widen` adds to each attribute on both sides. It takes a pass over the table."""
        if self._radii is None:
            groups = (batch.group for batch in self._reader.batches())
            radii = widening_radii(self.layout, groups, self._widen) if self._widen else {}
            self._radii = np.array([radii.get(name, 0.0) for name in self.layout.schema.attributes])
        return self._radii

    def batches(self) -> Iterator[Decoded]:
        """The rows from the start, in batches of any size. It is an error if all are bad."""
        radii, accepted = self.radii(), 0
        first: Rejection | None = None
        for batch in self._reader.batches():
            accepted += len(batch.group)
            first = first or next(iter(batch.rejections), None)
            if radii.any():
                group = replace(batch.group, lo=batch.group.lo - radii, hi=batch.group.hi + radii)
                batch = replace(batch, group=group)
            yield batch
        if first and not accepted:
            raise DataError(f"No row of {self.layout.source} can be used. The first, {first}")


def _check(options: ReadOptions) -> None:
    if options.widen is not None and not 0 <= options.widen < math.inf:
        raise UsageError(f"widen: {options.widen} is out of range. Use a number from 0.")
    if not 0 <= options.max_missing <= 1:
        raise UsageError(f"max_missing: {options.max_missing} is out of range. Use 0 to 1.")
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"decimal: {options.decimal!r} is no decimal mark. Use . or ,")
    if (options.header or 0) < 0:
        raise UsageError(f"header: {options.header} is no line. Count from 1, or use 0 for none.")


def _open_format(path: str, options: ReadOptions, live: bool) -> _Format:
    # These are imported late: JSON needs numba and Parquet polars, and a small CSV neither.
    file = None if live else Input(path)
    if file and file.head.startswith(_PARQUET):
        from streamred.formats.files.columnar import open_parquet

        return TableReader(open_parquet(file), options)
    if file and file.head.startswith(_WORKBOOKS):
        return TableReader(open_workbook(file, options), options)
    encoding = file.encoding(options.encoding) if file else "utf-8"
    start = codecs.decode(file.head[:4096], encoding, "replace") if file else ""
    if file and not _JSON_NAME.search(path) and not _JSON_START.match(start):
        return TableReader(open_delimited(file, encoding, options), options)
    from streamred.formats.files.jsonlines import JsonReader

    # JSON is Unicode. A stray byte costs its own line, and must not change how others read.
    is_unicode = options.encoding or encoding.startswith("utf")
    return JsonReader(file, encoding if is_unicode else "utf-8", options)


def open_file(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Reader:
    """A file, to be read in bounded memory. "-" is JSON Lines, yielded as they arrive."""
    options = options or ReadOptions()
    _check(options)
    live = os.fspath(path) == STANDARD_INPUT and not options.widen
    return Reader(_open_format(os.fspath(path), options, live), options.widen)


def read_table(data: Any, options: ReadOptions | None = None, classes: Any = None) -> LoadedTable:
    """All of a file, a pandas or polars frame, a mapping of columns or a numpy array.

    `classes` gives the class of each row of a frame or an array that has no column for it.
    """
    options = options or ReadOptions()
    _check(options)
    if isinstance(data, str | os.PathLike):
        if classes is not None:
            raise UsageError("A file holds its own classes. Name their column with `decision`.")
        opened = _open_format(os.fspath(data), options, live=False)
    else:
        source = open_frame(data)
        if classes is not None:
            name = "decision"
            while name in source.names:
                name += "_"
            source, options = with_classes(source, classes, name), replace(options, decision=name)
        opened = TableReader(source, options)
    reader = Reader(opened, options.widen)
    groups, rejections = [], Rejections()
    for batch in reader.batches():
        groups.append(batch.group)
        rejections.extend(batch.rejections)
    return LoadedTable(reader.layout, Group.join(groups), rejections, reader.texts)
