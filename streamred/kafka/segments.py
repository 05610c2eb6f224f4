"""The committed records in the piece of a log that a fetch brought, within a budget of memory."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile

import numpy as np

from streamred.kafka.batches import (
    Batch,
    Records,
    Row,
    claimed_end,
    frames,
    old_rows,
    stream,
    unpack,
)
from streamred.kafka.compression import decompress

_RECORD_BYTES = 160  # what holding a record costs, beyond its key and value
_WHOLE_BYTES = 8 << 20  # a batch that would take more is handed over in parts
_MOST_SUSPENDED = 8  # each holds one compressed batch and its codec's window

# Half-read batches, or each part would decompress all the parts before it again.
_suspended: dict[tuple[int, ...], Iterator[Row]] = {}
_suspended_lock = threading.Lock()


class Segment:
    """Reads from `offset` until the data or the budget ends, or a batch is damaged.

    `aborted` has the first offset and the producer id of each aborted transaction.
    """

    def __init__(
        self, data: bytes, aborted: Iterable[tuple[int, int]], offset: int, budget: int
    ) -> None:
        self.next_offset = self._start = offset
        self.used_bytes = 0
        self.damage: str | None = None  # what is wrong with the batch at `next_offset`
        self._budget, self._data = budget, data
        self._aborted, self._aborting = deque(sorted(aborted)), set[int]()
        self._epochs: list[tuple[int, int]] = []
        self._skipped: list[tuple[int, int]] = []  # markers and aborted batches, as offset ranges
        self._batches: list[Batch] = []
        self._bodies: list[bytes | memoryview] = []
        self._rows: list[Row] = []  # of old formats, or a part of a batch; they precede `_batches`
        try:
            self._read()
        except ValueError as error:
            self.damage = str(error)
        records, sound = unpack(self._batches, self._bodies)
        if sound < len(self._batches):
            self.next_offset = max(self._batches[sound].base_offset, offset)
            self.damage = "its records are malformed"
        if self._rows:
            first, self._rows = Records.of(self._rows), []
            records = Records.join([first, records])
        self.records = records.split(offset)[1]

    @property
    def epochs(self) -> list[tuple[int, int]]:
        return [entry for entry in self._epochs if entry[0] < self.next_offset]

    @property
    def first_gap(self) -> int | None:
        """The first offset that is neither a record nor a marker nor aborted."""
        skipped = [span for span in self._skipped if span[1] <= self.next_offset]
        offsets, known = self.records.offsets, sum(end - start for start, end in skipped)
        if len(offsets) + known == self.next_offset - self._start:
            return None
        spans = np.array(skipped, np.int64).reshape(-1, 2)
        starts = np.sort(np.concatenate([offsets, spans[:, 0], [self.next_offset]]))
        ends = np.sort(np.concatenate([[self._start], offsets + 1, spans[:, 1]]))
        return int(ends[np.argmax(starts > ends)])

    @property
    def has_whole_batch(self) -> bool:
        return bool(self.damage or next(frames(self._data), None))

    def after_damage(self) -> int:
        """Where reading can go on: after the batch, else at the next one, else one offset on."""
        with suppress(ValueError):
            for number, (offset, magic, frame) in enumerate(frames(self._data)):
                end = offset if number and magic == 2 else claimed_end(frame)
                if end and end > self.next_offset:
                    return end
        return self.next_offset + 1

    def _read(self) -> None:
        for _, magic, frame in frames(self._data):
            if self.used_bytes >= self._budget:
                return
            if magic in (0, 1):
                if self._batches:
                    return
                for row in old_rows(frame, magic):
                    self._hold(row)
            elif not self._take(Batch.of(frame)):
                return

    def _take(self, batch: Batch) -> bool:
        """Whether all of the batch was taken."""
        while self._aborted and self._aborted[0][0] < batch.next_offset:
            self._aborting.add(self._aborted.popleft()[1])
        if batch.is_control and batch.producer_id in self._aborting and batch.is_abort:
            self._aborting.remove(batch.producer_id)
        if batch.next_offset <= self.next_offset:
            return True
        # A compacted gap counts to the later epoch, since the earlier would look like a truncation.
        if batch.leader_epoch >= 0 and (self._epochs or [(0, -1)])[-1][1] != batch.leader_epoch:
            self._epochs.append((self.next_offset, batch.leader_epoch))
        if batch.is_control or (batch.is_transactional and batch.producer_id in self._aborting):
            self._skipped.append((max(batch.base_offset, self.next_offset), batch.next_offset))
        else:
            overhead = max(batch.size, 0) * _RECORD_BYTES
            if (body := decompress(batch.codec, batch.body, _WHOLE_BYTES - overhead)) is None:
                return not self._batches and self._take_part(batch)
            self._batches.append(batch)
            self._bodies.append(body)
            self.used_bytes += len(body) + overhead
        self.next_offset = batch.next_offset
        return True

    def _take_part(self, batch: Batch) -> bool:
        identity, start = batch[:-1], self.next_offset
        with _suspended_lock:
            rows = _suspended.pop((*identity, start), None)
        rows = rows or dropwhile(lambda row: row[0] < start, stream(batch))
        for row in rows:
            self._hold(row)
            if self.used_bytes >= max(self._budget, _WHOLE_BYTES):
                break
        else:
            self.next_offset = batch.next_offset
        if self.next_offset < batch.next_offset:
            with _suspended_lock:
                _suspended[*identity, self.next_offset] = rows
                if len(_suspended) > _MOST_SUSPENDED:
                    del _suspended[next(iter(_suspended))]
        return self.next_offset == batch.next_offset

    def _hold(self, row: Row) -> None:
        offset, _, key, value = row
        if offset >= self.next_offset:
            self._rows.append(row)
            self.used_bytes += len(key or b"") + len(value or b"") + _RECORD_BYTES
            self.next_offset = offset + 1
