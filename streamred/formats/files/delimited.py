"""CSV and TSV, and the rows of the formats that declare their columns.

The csv module reads the first block, so a small file never waits for a library to load. A kernel
reads each later block of plain numbers, and polars any other that has one whole row on each line.
What neither can vouch for goes back to the csv module, which can name the line at fault.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from streamred.formats.cells import Mark
from streamred.formats.columns import Chunk, Source, Use
from streamred.formats.conventions.declared import Declaration, declaration_in, orange, rseslib
from streamred.formats.files.streams import BATCH_ROWS, Input, count_bytes, limit_lines, split_lines
from streamred.formats.inference.header import SAMPLE_ROWS, find_header
from streamred.formats.rows import Header, Row, has_decimal_commas, is_total, usual_width
from streamred.model.decoded import Rejection
from streamred.model.errors import DataError, UsageError
from streamred.model.settings.table import ReadOptions

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;|,"  # on a tie the earlier wins: commas also stand inside numbers and text
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FIRST_BYTES = 256 << 10  # small, since the csv module reads it
_COLUMNAR_BYTES = 512 << 10  # less than this is not worth loading polars for
_SMALLEST_PIECE = 32 << 10  # for less than this, the csv module is as quick as polars
_MOST_TEXTS = 3  # columns, for the kernel; polars is the quicker at text
_BLOCK_CELLS = 1 << 23  # more than a block of whole rows has; a short row is padded to the width
_MOST_FIELDS = 1_000_000  # a line with more is not worth the memory that splitting it takes
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    comment: str = ""  # what starts a line that is no row
    escapes: bool = False  # with a backslash

    def rows(self, block: bytes, first_line: int, width: int = 0) -> Iterator[Row | Rejection]:
        """A quote that never closes costs its own line, and not those after it."""
        text = block.decode(errors="surrogateescape")
        lines = text.split("\n")[:-1]
        if self.comment:
            lines = ["" if line.lstrip().startswith(self.comment) else line for line in lines]
        if self.separator == " ":
            lines = [line.strip().replace("\t", " ") for line in lines]
        damaged = not text.isascii() and _UNDECODED.search(text)
        at = 0
        while at < len(lines):
            start, reader = at, self._reader(lines, at, strict=True)
            try:
                for cells in reader:
                    end = start + reader.line_num
                    if end > at + 1 and self._are_rows(lines[at:end], width):
                        raise csv.Error  # two stray quotes, with good rows between them
                    if damaged and _UNDECODED.search("".join(cells)):
                        cause = "it has bytes outside the file's encoding. Set --encoding."
                        yield Rejection("malformed", cause, first_line + at, unit="line")
                    else:
                        yield first_line + at, cells
                    at = end
            except csv.Error:
                yield self._lenient_row(lines[at], first_line + at)
                at += 1

    def _are_rows(self, lines: list[str], width: int) -> bool:
        """Whether most of these lines have the separators of a whole row."""
        whole = [line.count(self.separator) == width - 1 for line in lines]
        return width > 2 and whole[0] and 2 * sum(whole) > len(lines)

    def _lenient_row(self, line: str, number: int) -> Row | Rejection:
        if line.count(self.separator) > _MOST_FIELDS:
            cause = f"it has over {_MOST_FIELDS:,} fields. Check its line ends."
            return Rejection("too_large", cause, number, unit="line")
        if len(line) > csv.field_size_limit():
            cause = f"a field has over {csv.field_size_limit():,} characters, or a stray quote."
            return Rejection("too_large", cause, number, unit="line")
        if line.count(self.quote) % 2 or _UNDECODED.search(line):
            return Rejection("malformed", "a quote is not closed.", number, unit="line")
        return number, next(self._reader([line], 0, strict=False))

    def _reader(self, lines: list[str], start: int, strict: bool) -> "Reader":
        def checked(line: str) -> str:
            if len(line) > _MOST_FIELDS and line.count(self.separator) > _MOST_FIELDS:
                raise csv.Error
            return f"{line}\n"

        return csv.reader(
            (checked(lines[at]) for at in range(start, len(lines))),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.escapes else None,
            skipinitialspace=True,
            strict=strict,
        )

    def sample(self, block: bytes, after: int = 0) -> list[Row]:
        rows = (row for row in self.rows(block, 1) if isinstance(row, tuple) and row[0] >= after)
        return list(islice((row for row in rows if row[1]), SAMPLE_ROWS))


@dataclass
class _Rows:
    file: Input
    encoding: str
    dialect: Dialect
    header: Header

    def chunks(self, uses: Mapping[int, Use]) -> Iterator[Chunk]:
        large, most = False, min(BATCH_ROWS, _BLOCK_CELLS // len(self.header.names) + 1)
        for line, block in self.file.blocks(self.encoding, self._quote, _FIRST_BYTES):
            large = large or (line > 1 and len(block) > _COLUMNAR_BYTES)
            for start, piece in limit_lines([(line, block)], most, self._quote):
                if large and start > self.header.line + 1 and self.dialect.separator != " ":
                    yield from self._columnar(start, piece, uses)
                else:
                    yield self._row_by_row(start, piece)

    @property
    def _quote(self) -> bytes:
        return self.dialect.quote.encode()

    def _columnar(self, line: int, block: bytes, uses: Mapping[int, Use]) -> Iterator[Chunk]:
        """Narrow an irregular block down, so that the csv module reads only the part at fault."""
        if chunk := self._by_kernel(line, block, uses) or self._by_polars(line, block, uses):
            yield chunk
            return
        size = max(len(block) // 8, _SMALLEST_PIECE)
        for start, piece in split_lines(io.BytesIO(block), size, size, self._quote, line):
            if 2 * _SMALLEST_PIECE < len(piece) < len(block) // 2:
                yield from self._columnar(start, piece, uses)
            else:
                yield self._by_polars(start, piece, uses) or self._row_by_row(start, piece)

    def _row_by_row(self, line: int, block: bytes) -> Chunk:
        return self.header.chunk(self.dialect.rows(block, line, len(self.header.names)), "line")

    def _by_kernel(self, line: int, block: bytes, uses: Mapping[int, Use]) -> Chunk | None:
        """The block's rows, if they are plain ones."""
        separator, width = self.dialect.separator, len(self.header.names)
        mark: Mark = "," if "," in uses.values() else "."
        texts = [place for place in range(width) if uses.get(place) != mark]
        if len(texts) > min(_MOST_TEXTS, width - 1) or separator in f"{mark}-0123456789":
            return None
        heads = "".join(name for at, name in enumerate(self.header.written) if at not in texts)
        if self.header.written and not any(map(str.isalpha, heads)):
            return None  # if the header came again, it would pass for a row
        if self._quote in block or self._may_have_comments(block):
            return None
        if not block.isascii() and _UNDECODED.search(block.decode(errors="surrogateescape")):
            return None
        last = block[block.rfind(b"\n", 0, -1) + 1 :].partition(separator.encode())[0]
        if is_total(last.decode()):
            return None
        from streamred.formats import plain_rows

        lines = np.arange(line, line + count_bytes(block, b"\n"))
        return plain_rows.read(block, lines, separator, mark, width, texts)

    def _may_have_comments(self, block: bytes) -> bool:
        """Or escapes, which the same formats have."""
        comment = self.dialect.comment.encode()
        return bool(comment) and (comment in block or b"\\" in block)

    def _by_polars(self, line: int, block: bytes, uses: Mapping[int, Use]) -> Chunk | None:
        """The block's rows, if polars reads them as the csv module would."""
        from streamred.formats.files import columnar

        separator, width = self.dialect.separator, len(self.header.names)
        quoted = self._quote in block
        if quoted and f"{separator} {self.dialect.quote}".encode() in block:
            return None
        if self._may_have_comments(block):
            return None
        lines = count_bytes(block, b"\n")
        if count_bytes(block, separator.encode()) > lines * width + _MOST_FIELDS:
            return None
        frame = columnar.read_block(block, separator, self.dialect.quote * quoted, width, uses)
        if frame is None or (quoted and len(frame) != lines):
            return None
        if frame.to_series(width - 1).has_nulls():  # polars pads a short row without a word
            characters = np.frombuffer(block, np.uint8)
            separators = characters == ord(separator)
            if quoted:
                separators &= ~np.logical_xor.accumulate(characters == self._quote[0])
            if separators.sum() != len(frame) * (width - 1) or columnar.has_blank_row(frame):
                return None
        first = frame.to_series(0)
        if not first.dtype.is_numeric():
            repeats_header = self.header.written and (first == self.header.written[0]).any()
            if repeats_header or is_total(first[-1] or ""):
                return None
        return columnar.chunk(frame, line)

    def source(self, kind: str) -> Source:
        return Source(
            self.file.name,
            kind,
            self.header.names,
            self.chunks,
            comma_is_likely=self.dialect.separator != ",",
            notes=self.header.notes,
        )


def open_delimited(file: Input, encoding: str, options: ReadOptions) -> Source:
    _, head = next(file.blocks(encoding))
    text = head.decode(errors="replace")
    if declared := declaration_in(file.name, text) or _header_file(file, options):
        return _open_declared(file, encoding, declared, _dialect(file, text, declared, options))
    if head.count(b"\0", 0, 1000) > 50:  # binary; text has at most a few stray zero bytes
        raise DataError(
            f"{file.name} is not in a known format. Save it as CSV, JSON Lines, Parquet, xlsx "
            "or ARFF; if it is one of them, set --encoding."
        )
    dialect = Dialect(_separator(head, options))
    sample = dialect.sample(head, options.header or 0)
    if options.header in (None, 1) and (declared := orange(sample)):
        return _open_declared(file, encoding, declared, dialect)
    header = find_header(file.name, sample, options.header, "line")
    kind = f"CSV (separator {dialect.separator!r}, {encoding})"
    source = _Rows(file, encoding, dialect, header).source(kind)
    return replace(source, comma_is_likely=source.comma_is_likely or has_decimal_commas(sample))


def _separator(head: bytes, options: ReadOptions) -> str:
    if options.separator is not None:
        separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise UsageError(f"separator: {separator!r} will not do. Use one ASCII character.")
        return separator
    # csv.Sniffer is misled by title rows and decimal commas; rows of equal width are not.
    lines = head.split(b"\n", SAMPLE_ROWS + (options.header or 0))[:-1]
    sample = b"\n".join([*lines, b""])
    agreeing = {
        separator: usual_width(row for _, row in Dialect(separator).sample(sample))[0]
        for separator in _SEPARATORS + " "
    }
    # Spaces occur in any text, so they must fit twice as many rows to win.
    best = max(_SEPARATORS, key=agreeing.__getitem__)
    return best if 2 * agreeing[best] > agreeing[" "] or not agreeing[" "] else " "


def _header_file(file: Input, options: ReadOptions) -> Declaration | None:
    """Rseslib may declare the columns of `pumps.dat` in `pumps.hdr`."""
    declared = rseslib(file.beside(".hdr").splitlines())
    is_meant = "class" in declared.roles and options.header is None
    return replace(declared, line=0) if is_meant else None


def _dialect(file: Input, text: str, declared: Declaration, options: ReadOptions) -> Dialect:
    lines = map(str.strip, text.split("\n")[declared.line :])
    rows = [row for row in lines if row and not row.startswith(declared.comment)]
    if rows and rows[0].startswith("{"):
        raise DataError(f"{file.name} is sparse ARFF. Save it as ordinary ARFF, or as CSV.")
    opening = re.search(r"""(?m)(?:^|[,\t ])(['"])""", "\n".join(rows))
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", rows[0]) if rows else ","
    is_tabbed = bare.count("\t") == len(declared.names) - 1
    separator = "," if "," in bare else "\t" if is_tabbed else " "
    if options.separator:
        separator = _separator(b"", options)
    return Dialect(separator, opening[1] if opening else "'", declared.comment, escapes=True)


def _open_declared(file: Input, encoding: str, declared: Declaration, dialect: Dialect) -> Source:
    rows = _Rows(file, encoding, dialect, Header(declared.names, declared.line))
    return declared.applied_to(rows.source(declared.format))
