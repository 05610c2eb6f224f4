"""A file, or standard input, as a table's source."""

import logging
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Self

from streamred.config.model import TableConfig
from streamred.formats.files.opening import open_file
from streamred.formats.schema import Layout
from streamred.model.arrays import Bools
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.errors import placed
from streamred.model.group import Group
from streamred.model.schema import STANDARD_INPUT, Schema
from streamred.service.tables.interfaces import Cancelled, Cursor, Job

_BATCHES_AHEAD = 2
_TICK_SECONDS = 0.02  # how soon a group's deadline, or a request to stop, is noticed
_MOST_WAITING_REJECTIONS = 10_000  # beyond it they are handed on without waiting for a full group

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileGroup:
    decoded: Decoded
    read_at: float | None
    written_at = offsets = None

    @property
    def objects(self) -> Group:
        return self.decoded.group

    @property
    def rejections(self) -> list[Rejection]:
        return self.decoded.rejections

    def details(self, rejection: Rejection) -> tuple[str, dict[str, int | None]]:
        return f"rejected {rejection}", {}

    def reject(self, rows: Bools, reason: Reason, message: str) -> Self:
        records = self.decoded.records
        more = [Rejection(reason, message, line, unit="line") for line in records[rows].tolist()]
        kept = Decoded(self.objects[~rows], self.rejections + more, records[~rows])
        return replace(self, decoded=kept)


class FileSource:
    def __init__(self, name: str, config: TableConfig) -> None:
        self._name, self._config = name, config
        self._arrived: queue.Queue[Decoded | Exception | None] = queue.Queue(_BATCHES_AHEAD)
        self._is_exhausted = False
        self.widening: Mapping[str, float] | None = None

    def open(self, cursor: Cursor | None) -> Schema:
        with placed(f"tables.{self._name}."):
            reader = open_file(str(self._config.input.file), self._config)
        batches, self.widening = reader.batches(), reader.layout.radii
        threading.Thread(target=self._read, args=[batches], name="read", daemon=True).start()
        self._describe(reader.layout)
        return reader.layout.schema

    def groups(self, is_leaving: Cancelled) -> Iterator[FileGroup]:
        """All of them. What standard input has handed over is applied even when leaving."""
        is_live, grouping = self._config.input.file == STANDARD_INPUT, self._config.group
        accepted = rejected = 0
        for decoded in _cut(self._arrivals(is_leaving), grouping.size, grouping.wait, is_live):
            accepted, rejected = accepted + len(decoded.group), rejected + len(decoded.rejections)
            yield FileGroup(decoded, time.time())
            if is_leaving() and not is_live:
                break
        self._is_exhausted = True
        log.info("done", extra={"table": self._name, "accepted": accepted, "rejected": rejected})

    def due(self) -> list[Job]:
        return []

    def has_groups(self) -> bool:
        return not self._is_exhausted

    def is_exhausted(self) -> bool:
        return self._is_exhausted

    def is_reachable(self) -> bool:
        return True

    def obstacle(self) -> None:
        return None

    def lag(self, offsets: Mapping[int, int]) -> dict[int, float]:
        return {}

    def close(self) -> None:
        pass

    def _read(self, batches: Iterator[Decoded]) -> None:
        try:
            for batch in batches:
                self._arrived.put(batch)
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
            log.warning("%s", note, extra={"table": self._name})


def _cut(
    arrivals: Iterator[Decoded | None], size: int, wait: float, is_live: bool
) -> Iterator[Decoded]:
    """Groups of `size` rows. From live input also of fewer, once `wait` seconds are up."""
    parts: list[Decoded] = []
    rows, deadline = 0, inf
    for batch in arrivals:
        if batch is not None:
            start, rejections = 0, batch.rejections
            for end in range(size - rows, len(batch.group) + 1, size):
                yield Decoded.join([*parts, _rows(batch, slice(start, end), rejections)])
                parts, rejections, start, rows, deadline = [], [], end, 0, inf
            if start < len(batch.group) or rejections:
                parts.append(_rows(batch, slice(start, None), rejections))
                rows += len(parts[-1].group)
                deadline = min(deadline, time.monotonic() + wait if is_live else inf)
            if sum(len(part.rejections) for part in parts) > _MOST_WAITING_REJECTIONS:
                waiting = Decoded.join(parts)
                yield _rows(waiting, slice(0), waiting.rejections)
                parts = [replace(waiting, rejections=[])]
        if time.monotonic() >= deadline:
            yield Decoded.join(parts)
            parts, rows, deadline = [], 0, inf
    if parts:
        yield Decoded.join(parts)


def _rows(batch: Decoded, rows: slice, rejections: list[Rejection]) -> Decoded:
    return Decoded(batch.group[rows], rejections, batch.records[rows])
