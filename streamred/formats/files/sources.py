"""Which format a file has."""

import codecs
import re
from typing import NamedTuple

from streamred.formats.columns import Source
from streamred.formats.conventions.rsda import without_markers
from streamred.formats.files.delimited import open_delimited
from streamred.formats.files.streams import Input
from streamred.model.settings.table import ReadOptions

_PARQUET = b"PAR1\x15"
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_START = re.compile(r'\ufeff?\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*(?:\]\s*$|\[)')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w{2,3})?$", re.IGNORECASE)


class Json(NamedTuple):
    """A file of messages, which has no columns."""

    encoding: str


def is_workbook(file: Input) -> bool:
    return file.head.startswith(_WORKBOOKS)


def open_source(file: Input, options: ReadOptions) -> Source | Json:
    source = _open(file, options)
    return source if isinstance(source, Json) else without_markers(source, bool(options.decision))


def _open(file: Input, options: ReadOptions) -> Source | Json:
    # Readers are imported late: Parquet needs polars, and a small CSV does not.
    if file.head.startswith(_PARQUET):
        from streamred.formats.files.parquet import open_parquet

        return open_parquet(file)
    if is_workbook(file):
        from streamred.formats.files.workbooks import open_workbook

        return open_workbook(file, options)
    encoding = file.encoding(options.encoding)
    start = codecs.decode(file.head[:4096], encoding, "replace")
    if not _JSON_NAME.search(file.name) and not _JSON_START.match(start):
        return open_delimited(file, encoding, options)
    # JSON is Unicode. A stray byte costs its own line, and must not change how others read.
    return Json(encoding if options.encoding or encoding.startswith("utf") else "utf-8")
