"""From a path to blocks of whole lines in UTF-8."""

import codecs
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamred.model.errors import DataError, UsageError
from streamred.model.schema import MAX_MESSAGE_BYTES, STANDARD_INPUT

BLOCK_BYTES = 2 << 20  # enough for polars to use several threads
BATCH_ROWS = 50_000  # a row of two bytes takes hundreds once it is rejected
HEAD_BYTES = 1 << 20  # shows the format, the encoding and the header

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY&SY": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
}
# What spreadsheets write. With every encoding to choose from, a few accents pass for Thai.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949", "big5hkscs"),
)
_LONGEST_QUOTE = 1 << 20  # a quote that is open for longer is taken to be a stray one
# What must be held whole may take this much memory, and this much more for each byte of the file.
_FREE_BYTES, _EXPANSION = 256 << 20, 1000
_TEXT_COST = 10  # bytes of memory for a byte of unpacked text, at worst
_PIPE_BYTES = 32 << 20  # a longer pipe is copied to a temporary file, and not to memory
_LARGEST_WHOLE = 1 << 30  # the scanner's offsets have 32 bits


def count_bytes(block: bytes, byte: bytes) -> int:
    """As `block.count(byte)`, but several times as fast and without the GIL."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0]))


class Input:
    """A file's content, unpacked. A pipe is copied, so that it can be read again."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else path
        self.progress = 0.0  # the share of it that has been read
        self._path = Path(path)
        self._content: bytes | None = None
        with self._reported():
            if path == STANDARD_INPUT:
                self._copy(sys.stdin.buffer)
            elif not self._path.is_file():
                with self._path.open("rb") as pipe:
                    self._copy(pipe)
            self._size = self._path.stat().st_size if self._content is None else len(self._content)
        with self.open() as stream:
            self.head = stream.read(HEAD_BYTES)
        if not self.head.strip():
            raise DataError(f"{self.name} is empty. It needs a header and rows, or JSON Lines.")

    def _copy(self, pipe: IO[bytes]) -> None:
        if len(start := pipe.read(_PIPE_BYTES)) < _PIPE_BYTES:
            self._content = start
            return
        try:
            with tempfile.NamedTemporaryFile(prefix="streamred-", delete=False) as copy:
                self._path = Path(copy.name)
                weakref.finalize(self, self._path.unlink, missing_ok=True)
                copy.write(start)
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            raise DataError(
                f"Cannot keep a copy of {self.name}: {error.strerror}. Set TMPDIR, or name a file."
            ) from None

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None
        except UnicodeError as error:
            raise DataError(f"Cannot decode {self.name}: {error}. Set --encoding.") from None
        except (OSError, EOFError, zlib.error, LZMAError) as error:
            raise DataError(f"{self.name} is cut short or damaged: {error}") from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._reported(), ExitStack() as stack:
            file = self._path.open("rb") if self._content is None else io.BytesIO(self._content)
            self._file: IO[bytes] = stack.enter_context(file)
            start = file.read(16)
            file.seek(0)
            stream: IO[bytes] = file
            for magic, module in _COMPRESSIONS.items():
                if re.match(magic, start):
                    stream = stack.enter_context(import_module(module).open(file, "rb"))
            yield stream

    def check_expansion(self, memory: int, remedy: str) -> None:
        if memory > (limit := _FREE_BYTES + _EXPANSION * self._size):
            raise DataError(
                f"{self.name} has only {self._size:,} bytes, and reading it would take over "
                f"{limit // 10**6:,} MB of memory. {remedy}"
            )

    def read(self, remedy: str) -> bytes:
        """All of the content, unless there is too much."""
        content = io.BytesIO()
        with self.open() as stream:
            while content.write(stream.read(BLOCK_BYTES)):
                self.check_expansion(_TEXT_COST * content.tell(), remedy)
                if content.tell() > _LARGEST_WHOLE:
                    raise DataError(f"{self.name} holds over 1 GiB in one piece. {remedy}")
        return content.getvalue()

    def note_progress(self, done: int, total: int) -> None:
        self.progress = done / max(total, 1)

    def location(self) -> Path | bytes:
        """For a library that wants to seek in the file itself."""
        return self._path if self._content is None else self._content

    def beside(self, suffix: str) -> str:
        """The start of a file with the same stem, or "" if there is none."""
        with suppress(OSError, ValueError), self._path.with_suffix(suffix).open("rb") as other:
            return other.read(HEAD_BYTES).decode(errors="replace") if self._content is None else ""
        return ""

    def encoding(self, given: str | None) -> str:
        if given:
            try:
                "".encode(given)
                return codecs.lookup(given).name
            except LookupError:
                raise UsageError(f"encoding: {given!r} is unknown. Try utf-8 or cp1252.") from None
        # Wide text has zeros from its start, where a framed message or a stray zero comes later.
        is_wide = b"\0" in self.head[:200] and not re.match(rb"[\t -~]{8}", self.head)
        if self.head.isascii() and not is_wide:
            return "utf-8"
        import chardet

        # Only words tell; among digits, the statistics of a language are lost.
        lines = self.head[: self.head.rfind(b"\n") + 1] if len(self.head) == HEAD_BYTES else b""
        words = b" ".join(re.findall(rb"[A-Za-z]{0,20}[\x80-\xff][^\n,;\t]*", lines or self.head))
        found = chardet.detect(self.head if is_wide else words, include_encodings=_ENCODINGS)
        return codecs.lookup(found["encoding"] or "utf-8").name

    def blocks(
        self, encoding: str = "utf-8", quote: bytes = b"", first_bytes: int = HEAD_BYTES
    ) -> Iterator[tuple[int, bytes]]:
        """Each block with the number of its first line. Lines end in a bare line feed."""
        with self.open() as stream:
            file = self._file
            if not encoding.startswith("utf-8") or b"\n" not in self.head:
                stream = io.BufferedReader(_Recoded(stream, encoding))
            for line, block in split_lines(stream, first_bytes, BLOCK_BYTES, quote):
                self.note_progress(file.tell(), self._size)
                yield line, block.removeprefix(codecs.BOM_UTF8) if line == 1 else block


class _Recoded(io.RawIOBase):
    """Text in any encoding and with any line ends, read as UTF-8."""

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        self._rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or self._text.read(1 << 16).encode(errors="surrogateescape")
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        return size


def split_lines(
    stream: IO[bytes], first_bytes: int, later_bytes: int, quote: bytes = b"", line: int = 1
) -> Iterator[tuple[int, bytes]]:
    """Blocks that end with a line, outside quotes. A line past the limit loses its end."""
    size = first_bytes
    while block := stream.read(size):
        parts = [block, stream.readline(MAX_MESSAGE_BYTES + 1)]
        dropped = parts[1]
        while len(dropped) > MAX_MESSAGE_BYTES and not dropped.endswith(b"\n"):
            dropped = stream.readline(MAX_MESSAGE_BYTES + 1)
        if quote and (quote in block or quote in parts[1]):
            quotes, extra = count_bytes(block, quote) + parts[1].count(quote), 0
            while quotes % 2 and extra < _LONGEST_QUOTE and parts[-1].endswith(b"\n"):
                parts.append(stream.readline(MAX_MESSAGE_BYTES))
                quotes, extra = quotes + parts[-1].count(quote), extra + len(parts[-1])
        block = b"".join(parts)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not block.endswith(b"\n"):
            block += b"\n"
        yield line, block
        line, size = line + count_bytes(block, b"\n"), later_bytes


def limit_lines(
    blocks: Iterable[tuple[int, bytes]], most: int, quote: bytes = b""
) -> Iterator[tuple[int, bytes]]:
    """The blocks in pieces of up to `most` lines, cut outside quotes where that is possible."""
    for line, block in blocks:
        if count_bytes(block, b"\n") <= most:
            yield line, block
            continue
        characters = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(characters == ord("\n"))
        quoted = np.logical_xor.accumulate(characters == (quote[0] if quote else -1))[ends]
        first = start = 0
        while first < len(ends):
            last = min(first + most, len(ends)) - 1
            if last + 1 < len(ends):
                last -= int(np.argmin(quoted[first : last + 1][::-1]))
            yield line + first, block[start : ends[last] + 1]
            first, start = last + 1, ends[last] + 1


def arriving_lines() -> Iterator[tuple[int, bytes]]:
    """As `split_lines`, for whatever has arrived on standard input."""
    # Unbuffered: a thread that waits inside a buffered read aborts the interpreter's exit.
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    line, unfinished = 1, bytearray()
    while data := stream.read(BLOCK_BYTES):
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            block = b"".join([unfinished, whole, newline])
            unfinished.clear()
            yield line, block
            line += block.count(b"\n")
        if len(unfinished) <= MAX_MESSAGE_BYTES:
            unfinished += rest
    if unfinished:
        yield line, bytes(unfinished + b"\n")
