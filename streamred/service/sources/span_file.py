"""A file of labels, which people edit while the table runs."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Self

from streamred.config.model import TableConfig
from streamred.formats.files.logs import read_log
from streamred.model.errors import DataError, StreamredError
from streamred.model.schema import Schema
from streamred.model.settings.readings import Labels, Readings, Span
from streamred.service.errors import LabelsUnreadableError
from streamred.service.sources.plain import PlainGroup, no_rows
from streamred.service.tables.interfaces import InputFormat, Job

COLUMNS = "by", "start", "end", "decision", "id"  # the settings of `labels` that name a field
_LOOK_SECONDS = 1.0
# A group's spans are one entry of the journal. Even with every character escaped, it is then far
# below the megabyte that a broker takes by default.
_GROUP_CHARACTERS, _SPAN_CHARACTERS = 60_000, 12


def label_file(table: TableConfig) -> Path | None:
    source = table.labels.input if table.labels else None
    return Path(source.file) if source and source.file else None


def input_format(table: TableConfig, schema: Schema, stored: Labels | None = None) -> InputFormat:
    """A file's columns that the settings do not name are those `stored`, or else found now."""
    labels = table.labels
    if labels and table.readings and (path := label_file(table)):
        found = stored or read_log(str(path), labels, by=table.readings.by).labels
        columns = {name: getattr(labels, name) or getattr(found, name) for name in COLUMNS}
        labels = replace(labels, **columns)
    return InputFormat(schema, table.readings, labels)


@contextmanager
def awaiting_file(wait: bool) -> Iterator[None]:
    """A daemon waits for a file of labels that cannot be read, as it does for a missing topic."""
    try:
        yield
    except (StreamredError, OSError) as error:
        if not wait:
            raise
        raise LabelsUnreadableError(f"its labels cannot be read: {error}") from None


class SpanFile:
    """Gives the differences between the file and the spans that the table holds.

    Creating one reads the file, and raises if that fails. A later failure leaves the spans as they
    were, and is shown as `outage` until the file has been put right.
    """

    def __init__(
        self, path: Path, labels: Labels, readings: Readings, held: Sequence[Span]
    ) -> None:
        self.outage: str | None = None
        self._path, self._labels, self._readings = path, labels, readings
        self._held = {span.id: span for span in held}
        self._groups: deque[PlainGroup] = deque()
        self._look_at = time.monotonic() + _LOOK_SECONDS
        self._read_state = self._last_state = self._state()
        self._load()

    @classmethod
    def of(cls, table: TableConfig, form: InputFormat, held: Sequence[Span]) -> Self | None:
        """None unless the table's labels are in a file. `form` says how to read it."""
        if not ((path := label_file(table)) and form.labels and form.readings):
            return None
        return cls(path, form.labels, form.readings, held)

    def is_due(self) -> bool:
        return time.monotonic() >= self._look_at

    def due(self) -> list[Job]:
        return [self.read] * self.is_due()

    def read(self) -> None:
        """A file that has changed since the last look may still be being written, so it waits."""
        before, self._last_state = self._last_state, self._state()
        if before == self._last_state and (before != self._read_state or self.outage):
            try:
                self._load()
                self.outage = None
            except (StreamredError, OSError) as error:
                self.outage = f"its labels stay as they were: {error}"
            self._read_state = before
        self._look_at = time.monotonic() + _LOOK_SECONDS

    def has_groups(self) -> bool:
        return bool(self._groups)

    def next_group(self) -> PlainGroup | None:
        return replace(self._groups.popleft(), read_at=time.time()) if self._groups else None

    def _state(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns

    def _load(self) -> None:
        log = read_log(str(self._path), self._labels, by=self._readings.by)
        if log.labels.by and not self._labels.by:
            raise DataError(
                f"{self._path.name} now has the column {log.labels.by!r}, and the table's spans "
                "hold for every key. Remove it, or set `labels.by` and reset the table."
            )
        self.found: Labels = log.labels
        wanted = _standing(log.spans, self._readings, self._labels)
        # Added first, so that no window loses its class between two groups.
        changes = [span for span in wanted.values() if self._held.get(span.id) != span]
        changes += [s._replace(deleted=True) for s in self._held.values() if s.id not in wanted]
        rejections, self._held = list(log.rejections), wanted
        for spans in _in_groups(changes) if changes or rejections else ():
            self._groups.append(
                PlainGroup(None, no_rows(rejections), spans, source=self._path.name)
            )
            rejections = []


def _standing(spans: Iterable[Span], readings: Readings, labels: Labels) -> dict[str, Span]:
    """What the file's own corrections leave, by id. A span without one is named by its content."""
    # These need numba, which a table without labels loads only while its file is being read.
    from streamred.readings.grid import Grid
    from streamred.readings.names import Names
    from streamred.readings.spans import Spans

    standing = Spans(Grid(readings.every), Names([]), Names([]), have_keys=labels.by is not None)
    standing.apply(spans)
    named = (
        span
        if span.id
        else span._replace(id=blake2b(ascii(span).encode(), digest_size=12).hexdigest())
        for span in standing
    )
    return {span.id: span for span in named}


def _in_groups(spans: Iterable[Span]) -> Iterator[list[Span]]:
    group: list[Span] = []
    size = 0
    for span in spans:
        if size > _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(span)
        size += len(span.key) + len(span.decision) + len(span.id) + _SPAN_CHARACTERS
    yield group
