"""Groups from a topic: one range of offsets per partition, in an order that the records decide."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from crc32c import crc32c

from streamred.config.model import Grouping
from streamred.formats.messages.json import MessageDecoder
from streamred.kafka.batches import Records
from streamred.kafka.cluster import Cluster, Topic
from streamred.kafka.records import Fetched, fetch
from streamred.model.arrays import Floats, Ints
from streamred.model.decoded import Decoded, Rejection
from streamred.model.errors import DataError

Ranges = dict[int, tuple[int, int]]  # partition -> its first offset, and the one after its last

MAX_GROUP_BYTES = 64 << 20
_GROUPS_AHEAD = 2
_STALL_SECONDS = 0.5
_LATE_SECONDS = 0.1  # lost in noticing a record, and in noticing that its wait is over
_TRICKLE_SECONDS, _TRICKLE_RECORDS = 1.0, 1_000
_BRACE = ord("{")


@dataclass(frozen=True)
class TopicGroup:
    ranges: Ranges
    partitions: Ints  # of each record
    records: Records  # in the order in which they apply
    checksum: int
    decoded: Decoded

    @staticmethod
    def of(ranges: Ranges, parts: Mapping[int, Records], decoder: MessageDecoder) -> "TopicGroup":
        """The same records give the same group, however they were fetched."""
        numbers = sorted(parts)
        order = np.argsort(np.concatenate([_times(parts[p]) for p in numbers]), kind="stable")
        records = Records.join([parts[p] for p in numbers])[order]
        partitions = np.repeat(numbers, [len(parts[p]) for p in numbers])[order]
        keys, values = records.keys.tolist(), records.values.tolist()
        places = np.stack([partitions, records.offsets, records.timestamps], dtype="<i8")
        checksum = crc32c(places.data)
        for column in keys, values:
            checksum = crc32c(b"\0".join(filter(None, column)), checksum)
        decoded = decoder.decode(values, keys, records.timestamps)
        if decoder.schema.upsert:
            group = replace(decoded.group, partitions=partitions[decoded.records])
            decoded = replace(decoded, group=group)
        return TopicGroup(ranges, partitions, records, checksum, decoded)

    @property
    def offsets(self) -> dict[int, int]:
        return next_offsets(self.ranges)

    def place(self, rejection: Rejection) -> tuple[int, int]:
        """The partition and offset of a rejected object's record."""
        return int(self.partitions[rejection.record]), int(self.records.offsets[rejection.record])


def next_offsets(ranges: Ranges) -> dict[int, int]:
    return {partition: end for partition, (_, end) in ranges.items()}


def _times(records: Records) -> Ints:
    """Timestamps that never fall, so that merging by them keeps a partition's order.

    Each is lowered to the least that follows it. Raising them instead would let one record from
    the far future hold its partition back behind all the others.
    """
    return np.minimum.accumulate(records.timestamps[::-1])[::-1]


class Buffer:
    """A partition's records that are fetched and not yet in a group."""

    def __init__(self, offset: int) -> None:
        self.start = self.fetched = offset
        self.records = Records.of()

    def extend(self, fetched: Fetched) -> None:
        self.records = Records.join([self.records, fetched.records])
        self.fetched = fetched.next_offset

    def take(self, end: int) -> Records:
        taken, self.records = self.records.split(end)
        self.start = end
        return taken

    @property
    def horizon(self) -> float:
        """How far in time it has been fetched. One timestamp alone could be a wild one."""
        return float(self.records.timestamps[-2:].min()) if len(self.records) > 1 else -inf


class TopicReader:
    """Reads ahead of the engine. One thread fills `groups` while another empties it."""

    def __init__(
        self,
        cluster: Cluster,
        topic: Topic,
        offsets: Mapping[int, int],
        decoder: MessageDecoder,
        grouping: Grouping,
    ) -> None:
        self.topic = topic
        self.groups: deque[TopicGroup | Exception] = deque()
        self._cluster, self._decoder, self._size = cluster, decoder, grouping.size
        self._wait = grouping.wait - min(_LATE_SECONDS, grouping.wait / 10)
        self._buffers = {partition: Buffer(offset) for partition, offset in offsets.items()}
        self._weights = {partition: np.empty(0) for partition in offsets}  # of buffered records
        self._closes_at = inf  # when the open group has waited long enough
        self._noticed_at = inf  # when the records still unfetched were first seen
        self._fetched_at = self._resting_until = -inf
        self._worth_fetching = 1.0  # records
        self._heaviest = inf  # of the records fetched last
        self._failure: DataError | None = None

    def due(self, ends: Mapping[int, int], *, forced: bool = False) -> bool:
        """Whether it is time to read, given where the partitions end.

        A trickle is left on the broker for a while: one fetch costs as much as a hundred records.
        """
        now, buffers = time.monotonic(), self._buffers.copy()
        if len(self.groups) >= _GROUPS_AHEAD or now < self._resting_until:
            return False
        if forced or now >= self._closes_at or not ends.keys() <= buffers.keys():
            return True
        unfetched = sum(max(end - buffers[p].fetched, 0) for p, end in ends.items())
        self._noticed_at = min(self._noticed_at, now) if unfetched else inf
        patience = min(self._wait, _TRICKLE_SECONDS)
        return unfetched >= self._worth_fetching or now >= self._noticed_at + patience

    def rest(self, seconds: float) -> None:
        self._resting_until = time.monotonic() + seconds

    def fail(self, error: Exception) -> None:
        """Read no more. The groups before the error still apply."""
        self.groups.append(error)
        self.rest(inf)

    def read(self, ends: Mapping[int, int]) -> None:
        """Fetch up to `ends`, until a group is full or has waited long enough."""
        for partition in ends.keys() - self._buffers.keys():
            self._weights[partition] = np.empty(0)
            self._buffers[partition] = Buffer(0)  # if that has expired, the fetch raises
        while True:
            behind = [p for p, end in ends.items() if self._buffers[p].fetched < end]
            # A record still unfetched may be older than what the other partitions have buffered.
            horizon = min((self._buffers[p].horizon for p in behind), default=inf)
            counts, full = self._earliest(inf if self._failure else horizon)
            if full or not behind or self._failure:
                break
            if not self._fetch([p for p in behind if self._buffers[p].horizon <= horizon]):
                counts, full = self._earliest(inf)
                break
        overdue = self._failure or time.monotonic() >= self._closes_at
        if full or (overdue and self._is_open()):
            self._close_group(counts)
        elif self._failure:
            raise self._failure
        room = self._size - sum(weights.sum() for weights in self._weights.values())
        self._worth_fetching = float(np.clip(room / self._heaviest, 1, _TRICKLE_RECORDS))

    def _is_open(self) -> bool:
        return any(buffer.start < buffer.fetched for buffer in self._buffers.values())

    def _fetch(self, partitions: list[int]) -> bool:
        """Whether any of them moved on."""
        offsets = {partition: self._buffers[partition].fetched for partition in partitions}
        self._fetched_at = time.monotonic()
        opened_at, self._noticed_at = min(self._noticed_at, self._fetched_at), inf
        try:
            arrived = fetch(self._cluster, self.topic, offsets)
        except DataError as error:
            self._failure = error
            return False
        moved = {p: fetched for p, fetched in arrived.items() if fetched.next_offset > offsets[p]}
        for partition, fetched in moved.items():
            self._buffers[partition].extend(fetched)
            weights = self._weigh(fetched.records)
            self._weights[partition] = np.concatenate([self._weights[partition], weights])
            self._heaviest = weights.max(initial=1)
            self._closes_at = min(self._closes_at, opened_at + self._wait)
        if not moved:
            self.rest(_STALL_SECONDS)
        return bool(moved)

    def _weigh(self, records: Records) -> Floats:
        """About how many objects or dead letters each record gives; more if it is very long."""
        values = [value or b"{" for value in records.values.tolist()]
        objects = [1 if v[0] == _BRACE else v.count(b"{") or v.count(b",") + 1 for v in values]
        lengths = np.fromiter(map(len, values), np.int64, len(values))
        weights: Floats = np.maximum(objects, lengths * (self._size / MAX_GROUP_BYTES))
        return weights

    def _earliest(self, horizon: float) -> tuple[dict[int, int], bool]:
        """How many records each partition gives to the next group, and whether that fills it."""
        size, numbers = self._size, sorted(self._buffers)
        times = [_times(self._buffers[p].records)[:size] for p in numbers]
        times = [part[: np.searchsorted(part, horizon, side="right")] for part in times]
        lengths = [len(part) for part in times]
        weights = [self._weights[p][:length] for p, length in zip(numbers, lengths, strict=True)]
        order = np.argsort(np.concatenate(times), kind="stable")
        last = int(np.searchsorted(np.cumsum(np.concatenate(weights)[order]), size))
        givers = np.repeat(np.arange(len(numbers)), lengths)[order[: last + 1]]
        counts = np.bincount(givers, minlength=len(numbers)).tolist()
        return dict(zip(numbers, counts, strict=True)), last < len(order)

    def _close_group(self, counts: Mapping[int, int]) -> None:
        ranges, parts = {}, {}
        for partition, count in counts.items():
            buffer = self._buffers[partition]
            # Trailing markers count as read, or their expiry would look like lost input.
            left = buffer.records.offsets[count:]
            end = int(left[0]) if len(left) else buffer.fetched
            ranges[partition] = buffer.start, end
            parts[partition] = buffer.take(end)
            self._weights[partition] = self._weights[partition][count:]
        self.groups.append(TopicGroup.of(ranges, parts, self._decoder))
        if self._failure or self._earliest(inf)[1]:
            self._closes_at = -inf  # there is more to do at once
        elif self._is_open():
            self._closes_at = self._fetched_at + self._wait
        else:
            self._closes_at = inf
