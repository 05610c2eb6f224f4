"""A file, or standard input, as a table's source."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from math import inf
from pathlib import Path

from streamred.config.model import TableConfig
from streamred.engine.storage.clock import MAX_SKEW
from streamred.formats.files.opening import Reader, open_file
from streamred.formats.schema import Layout
from streamred.formats.terms import in_configuration, worded
from streamred.model.decoded import Decoded
from streamred.model.errors import placed
from streamred.model.schema import STANDARD_INPUT
from streamred.service.sources.plain import PlainGroup, no_rows, rows_per_group
from streamred.service.sources.span_file import SpanFile, input_format
from streamred.service.tables.interfaces import Bookmark, Cancelled, InputFormat, Job, Offsets, Role

_BATCHES_AHEAD = 2
_TICK_SECONDS = 0.02  # how soon a group's deadline, or a request to stop, is noticed
_MOST_WAITING_REJECTIONS = 10_000  # beyond it they are handed on without waiting for a full group

log = logging.getLogger(__name__)


def can_reread(table: TableConfig) -> bool:
    with suppress(OSError):  # which its reader reports
        if file := table.input.file:
            return not (
                file == STANDARD_INPUT or Path(file).is_fifo() or Path(file).is_char_device()
            )
    return True


def check_files(name: str, table: TableConfig) -> None:
    """Raises unless those that it reads suit its settings. A pipe is left unread."""
    if table.input.file and can_reread(table):
        form, _ = FileSource(name, table).inspect()
    else:
        form = input_format(table, table.schema())
    if form.schema.attributes:
        with placed(f"tables.{name}."):
            table.settings(form.schema, form.widening)


class FileSource:
    def __init__(self, name: str, config: TableConfig) -> None:
        self._name, self._config = name, config
        self._arrived: queue.Queue[Decoded | Exception | None] = queue.Queue(_BATCHES_AHEAD)
        self._is_exhausted, self._size = False, config.group.size
        self._log: SpanFile | None = None
        self._is_closed = False

    def inspect(self) -> tuple[InputFormat, Reader]:
        config = self._config
        with placed(f"tables.{self._name}."), worded(in_configuration):
            form = input_format(config, config.schema())
            self._log = SpanFile.of(config, form, ())
            options = replace(config, labels=self._log.found) if self._log else config
            reader = open_file(str(config.input.file), options)
        layout = reader.layout
        return replace(
            form, schema=layout.schema, widening=layout.radii, texts=reader.texts
        ), reader

    def open(self, bookmark: Bookmark | None) -> InputFormat:
        form, reader = self.inspect()
        batches = takewhile(lambda _: not self._is_closed, reader.batches())
        threading.Thread(target=self._read, args=[batches], name="read", daemon=True).start()
        self._describe(reader.layout)
        self._size = rows_per_group(self._config.group, form.schema)
        return form

    def groups(self, is_leaving: Cancelled) -> Iterator[PlainGroup | None]:
        """All of them. What standard input has handed over is applied even when leaving."""
        is_live, wait = self._config.input.file == STANDARD_INPUT, self._config.group.wait
        # No time passes while a file is read, so that its events do not depend on the machine.
        opened_at, accepted, rejected = time.time(), 0, 0
        clock = time.time if is_live else lambda: opened_at
        ahead = 0  # of the rows, whose times are after the real time
        yield from self._spans(clock())
        for decoded in _cut(self._arrivals(is_leaving), self._size, wait, is_live):
            if is_live:
                yield from self._spans(clock())
            if decoded is not None:
                accepted += len(decoded.group)
                rejected += len(decoded.rejections)
                if decoded.group.times is not None and not self._config.readings:
                    ahead += int((decoded.group.times > clock() + MAX_SKEW).sum())
            # Where most are ahead the data is simulated, and the real time says nothing about it.
            now = None if 2 * ahead > accepted else clock()
            yield None if decoded is None else PlainGroup(now, decoded)
            if is_leaving() and not is_live:
                break
        if self._config.readings and (is_live or not is_leaving()):
            yield PlainGroup(clock(), is_last=True)
        self._is_exhausted = True
        log.info("done", extra={"table": self._name, "accepted": accepted, "rejected": rejected})

    def due(self) -> list[Job]:
        return []

    def has_groups(self) -> bool:
        return not self._is_exhausted

    def is_idle(self) -> bool:
        return False  # one job applies all its groups

    def is_catching_up(self) -> bool:
        return False

    def is_exhausted(self) -> bool:
        return self._is_exhausted

    def is_reachable(self) -> bool:
        return True

    def obstacle(self) -> str | None:
        return self.outage()

    def outage(self) -> str | None:
        return self._log.outage if self._log else None

    def lag(self, offsets: Offsets) -> dict[Role, dict[int, float]]:
        return {}

    def close(self) -> None:
        """The room that it makes in the queue lets the reader's thread end."""
        self._is_closed = True
        while not self._arrived.empty():
            self._arrived.get()

    def _spans(self, now: float) -> Iterator[PlainGroup]:
        if self._log and self._log.is_due():
            self._log.read()
        while self._log and (group := self._log.next_group()):
            yield replace(group, read_at=now)

    def _read(self, batches: Iterator[Decoded]) -> None:
        try:
            with worded(in_configuration):
                for batch in batches:
                    told = [
                        replace(r, message=in_configuration(r.message)) for r in batch.rejections
                    ]
                    self._arrived.put(replace(batch, rejections=told))
            self._arrived.put(None)
        except Exception as error:
            self._arrived.put(error)

    def _arrivals(self, is_leaving: Cancelled) -> Iterator[Decoded | None]:
        """Yields None now and then while nothing arrives."""
        while not is_leaving():
            try:
                item = self._arrived.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item

    def _describe(self, layout: Layout) -> None:
        schema = layout.schema
        taken = {"attributes": schema.attributes, "decision": schema.decision, "id": schema.id}
        details = {"table": self._name, "format": layout.format, **taken, "ignored": layout.ignored}
        log.info("reading %s", layout.source, extra=details)
        for note in layout.notes:
            log.warning("%s", in_configuration(note), extra={"table": self._name})


def _cut(
    arrivals: Iterator[Decoded | None], size: int, wait: float, is_live: bool
) -> Iterator[Decoded | None]:
    """Groups of `size` rows. Live input also gives fewer after `wait` seconds, and None if idle."""
    parts: list[Decoded] = []
    rows, deadline = 0, inf
    for batch in arrivals:
        if batch is not None:
            start, notes = 0, batch
            for end in range(size - rows, len(batch.group) + 1, size):
                yield Decoded.join([*parts, _rows(batch, slice(start, end), notes)])
                parts, notes, start, rows, deadline = [], no_rows(), end, 0, inf
            if start < len(batch.group) or notes.rejections or notes.unlisted:
                parts.append(_rows(batch, slice(start, None), notes))
                rows += len(parts[-1].group)
                deadline = min(deadline, time.monotonic() + wait if is_live else inf)
            if sum(len(part.rejections) for part in parts) > _MOST_WAITING_REJECTIONS:
                waiting = Decoded.join(parts)
                yield _rows(waiting, slice(0), waiting)
                parts = [replace(waiting, rejections=[], unlisted=0)]
        if time.monotonic() >= deadline:
            yield Decoded.join(parts)
            parts, rows, deadline = [], 0, inf
        elif is_live and not parts:
            yield None
    if parts:
        yield Decoded.join(parts)


def _rows(batch: Decoded, rows: slice, notes: Decoded) -> Decoded:
    """Those rows, with what `notes` says was left out."""
    return Decoded(
        batch.group[rows], notes.rejections, batch.records[rows], unlisted=notes.unlisted
    )
