"""A group from a topic: one range of offsets per partition, in an order that the records decide."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Self

import numpy as np
from crc32c import crc32c

from streamred.formats.messages.decoder import Decoder
from streamred.kafka.batches import Records
from streamred.kafka.records import Fetched, Position
from streamred.model.arrays import Bools, Ints
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.group import Group
from streamred.model.settings.readings import Span
from streamred.service.sources.spans import DecodedSpans
from streamred.service.tables.interfaces import Offsets, Role

Ranges = dict[int, tuple[int, int]]  # partition -> its first offset, and the one after its last

_MAX_BUFFERED_BYTES = 128 << 20  # over all of a table's partitions


def next_offsets(ranges: Ranges) -> dict[int, int]:
    return {partition: end for partition, (_, end) in ranges.items()}


def _merge_times(timestamps: Ints) -> Ints:
    """Timestamps that never fall, so that merging by them keeps a partition's order.

    Each is lowered to the least that follows it. Raising them instead would let one record from
    the far future hold its partition back behind all the others.
    """
    return np.minimum.accumulate(timestamps[::-1])[::-1]


@dataclass(frozen=True)
class TopicGroup:
    ranges: Ranges
    partitions: Ints  # of each record
    records: Records  # in the order in which they apply
    checksum: int
    decoder: Decoder
    decoded: Decoded
    read_at: float | None = None
    # For the journal, as in `Cursor`.
    epochs: dict[int, int] = field(default_factory=dict)
    caught_up_at: float = 0.0
    is_last = False

    @classmethod
    def of(
        cls,
        ends: Mapping[int, int],
        buffers: Mapping[int, "Buffer"],
        decoder: Decoder,
        read_at: float | None = None,
        schemas: Mapping[int, int] | None = None,
    ) -> Self:
        """Of the records before these offsets. How they were fetched makes no difference.

        In a replay, `schemas` is what the registry said the first time.
        """
        ranges = {p: (buffers[p].start, end) for p, end in ends.items()}
        taken = {p: buffers[p].before(ends[p]) for p in sorted(ends)}
        partitions, order = merged(taken)
        parts = [part for buffer in taken.values() for part in buffer.parts]
        records = Records.join(parts or [Records.of()], order)
        places = np.stack([partitions, records.offsets, records.timestamps], dtype="<i8")
        checksum = records.checksum(crc32c(places.data))
        decoded = decoder.decode(records.values, records.keys, records.timestamps, schemas)
        return cls(ranges, partitions, records, checksum, decoder, decoded, read_at)

    @cached_property
    def objects(self) -> Group:
        if not self.decoder.schema.upsert:
            return self.decoded.group
        return replace(self.decoded.group, partitions=self.partitions[self.decoded.records])

    @property
    def role(self) -> Role:
        return "labels" if isinstance(self.decoded, DecodedSpans) else "input"

    @property
    def spans(self) -> Sequence[Span]:
        return self.decoded.spans if isinstance(self.decoded, DecodedSpans) else ()

    @property
    def texts(self) -> Mapping[float, str]:
        return self.decoded.texts

    @property
    def unlisted(self) -> int:
        return self.decoded.unlisted

    @property
    def rejections(self) -> list[Rejection]:
        return self.decoded.rejections

    @property
    def written_at(self) -> float | None:
        return float(self.records.timestamps.min()) / 1000 if len(self.records) else None

    @property
    def offsets(self) -> dict[int, int]:
        return next_offsets(self.ranges)

    @property
    def read_to(self) -> Offsets:
        return {self.role: self.offsets}

    def origin(self, rejection: Rejection) -> tuple[int, int]:
        """The partition and offset of a rejected object's record."""
        return int(self.partitions[rejection.record]), int(self.records.offsets[rejection.record])

    def details(self, rejection: Rejection) -> tuple[str, dict[str, int | None]]:
        partition, offset = self.origin(rejection)
        place = {"partition": partition, "offset": offset, "position": rejection.position}
        subject = "span rejected" if self.role == "labels" else "rejected"
        return f"{subject}: {rejection.message}", place

    def reject(self, rows: Bools, reason: Reason, message: str) -> Self:
        decoded = self.decoder.reject(self.records.values, self.decoded, rows, reason, message)
        return replace(self, decoded=decoded)


class Buffer:
    """A partition's records that are fetched and not yet in a group."""

    def __init__(self, offset: int, epoch: int | None = None) -> None:
        self.start = self.fetched = offset
        self.offsets = self.timestamps = np.empty(0, np.int64)  # of its records
        self.parts: list[Records] = []  # as they came, since a group copies them anyway
        self._dropped_bytes = 0  # of the first part, which keeps them alive
        # The first offset and the leader epoch, at each change of epoch.
        self._epochs = [] if epoch is None else [(offset - 1, epoch)]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def extend(self, fetched: Fetched) -> None:
        if len(records := fetched.records):
            self.parts.append(records)
            self.offsets = np.concatenate([self.offsets, records.offsets])
            self.timestamps = np.concatenate([self.timestamps, records.timestamps])
        self.fetched = fetched.next_offset
        self._epochs += fetched.epochs

    def position(self, offset: int) -> Position:
        """For an offset from `start` to `fetched`."""
        epochs = (epoch for first, epoch in reversed(self._epochs) if first < offset)
        return Position(offset, next(epochs, None))

    def end_of(self, count: int) -> int:
        """Of its first records. Trailing markers count, or their expiry would look like a loss."""
        left = self.offsets[count:]
        return int(left[0]) if len(left) else self.fetched

    def before(self, end: int) -> "Buffer":
        part, count = copy(self), self.offsets.searchsorted(end)
        part.offsets, part.timestamps = self.offsets[:count], self.timestamps[:count]
        part.parts = [own.split(end)[0] for own in self.parts if own.offsets[0] < end]
        part.fetched, part._epochs = end, [*self._epochs]
        return part

    def advance(self, end: int) -> None:
        self.start, count = end, self.offsets.searchsorted(end)
        self.offsets, self.timestamps = self.offsets[count:], self.timestamps[count:]
        if len(parts := [part for part in self.parts if part.offsets[-1] >= end]) < len(self.parts):
            self.parts, self._dropped_bytes = parts, 0
        if self.parts:
            dropped, self.parts[0] = self.parts[0].split(end)
            self._dropped_bytes += dropped.nbytes
            if self._dropped_bytes > 3 * self.parts[0].nbytes:
                self.parts[0], self._dropped_bytes = Records.join(self.parts[:1]), 0
        passed = sum(first < end for first, _ in self._epochs)
        del self._epochs[: max(passed - 1, 0)]

    @property
    def horizon(self) -> float:
        """How far in time it has been fetched. One timestamp alone could be a wild one."""
        return float(self.timestamps[-2:].min()) if len(self.timestamps) > 1 else -inf


def merged(
    buffers: Mapping[int, Buffer], most: int | None = None, horizon: float = inf
) -> tuple[Ints, Ints]:
    """In time order, each record's partition, and its place among all, by partition.

    Each gives at most `most` records, and none beyond the horizon.
    """
    numbers = sorted(buffers)
    times = [_merge_times(buffers[p].timestamps)[:most] for p in numbers]
    times = [part[: np.searchsorted(part, horizon, side="right")] for part in times]
    order, lengths = np.argsort(np.concatenate(times), kind="stable"), [*map(len, times)]
    return np.repeat(numbers, lengths)[order], order


def counts_of(partitions: Ints, numbers: Collection[int]) -> dict[int, int]:
    counts = np.bincount(partitions, minlength=max(numbers) + 1).tolist()
    return {number: counts[number] for number in sorted(numbers)}


def is_overfull(buffers: Iterable[Buffer]) -> bool:
    return sum(buffer.nbytes for buffer in buffers) > _MAX_BUFFERED_BYTES
