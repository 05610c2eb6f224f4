"""Fetches a topic's partitions in step, and cuts their records into groups."""

import time
from collections.abc import Mapping
from math import inf

import numpy as np

from streamred.config.model import Grouping
from streamred.formats.messages.decoder import Decoder
from streamred.kafka.batches import Records
from streamred.kafka.cluster import Cluster
from streamred.kafka.records import fetch
from streamred.model.arrays import Floats
from streamred.model.errors import DataError
from streamred.model.schema import KEY
from streamred.service.sources.decoding import Cut, Decoding
from streamred.service.sources.grouping import Buffer, counts_of, is_overfull, merged
from streamred.service.sources.input_topic import check_tombstones
from streamred.service.sources.plain import rows_per_group
from streamred.service.tables.interfaces import Cursor
from streamred.service.watcher import TopicEnds

MAX_GROUP_BYTES = 32 << 20  # of its messages, and of its decoded values
_STALL_SECONDS = 0.5  # before fetching again from a partition that gave nothing
_LATE_SECONDS = 0.1  # lost in noticing a record, and in noticing that its wait is over
_TRICKLE_SECONDS, _TRICKLE_RECORDS = 1.0, 1_000


class TopicReader:
    """Reads ahead of the engine. What it cuts goes to its `decoding`."""

    def __init__(
        self, cluster: Cluster, cursor: Cursor, decoder: Decoder, grouping: Grouping
    ) -> None:
        self.decoding = Decoding(decoder)
        self.has_caught_up = False  # with the ends that it saw first
        self._cluster, self._decoder = cluster, decoder
        schema = decoder.schema
        row_bytes = 16 * (1 if schema.sensor else max(len(schema.attributes), 1))
        self._size = max(min(rows_per_group(grouping, schema), MAX_GROUP_BYTES // row_bytes), 1)
        self._wait = grouping.wait - min(_LATE_SECONDS, grouping.wait / 10)
        self._buffers = {p: Buffer(at, cursor.epochs.get(p)) for p, at in cursor.offsets.items()}
        self._weights = {p: np.empty(0) for p in cursor.offsets}  # of buffered records
        self._leader_epochs: dict[int, int] = {}  # under which each position was last checked
        self._caught_up_at = cursor.caught_up_at
        self._catching_up_with: TopicEnds | None = None
        self._closes_at = inf  # when the open group has waited long enough
        self._noticed_at = inf  # when the records still unfetched were first seen
        self._fetched_at = self._resting_until = -inf
        self._worth_fetching = 1.0  # records
        self._heaviest = inf  # of the records fetched last
        self._failure: DataError | None = None

    def is_due(self, seen: TopicEnds) -> bool:
        """Whether it is time to read, given where the partitions end.

        A trickle is left on the broker for a while: one fetch costs as much as a hundred records.
        """
        self._note_progress(seen)
        now = time.monotonic()
        if not self.decoding.has_room() or self.is_resting():
            return False
        if now >= self._closes_at or self._unchecked(seen):
            return True
        unfetched = sum(max(end - self._buffers[p].fetched, 0) for p, end in seen.ends.items())
        self._noticed_at = min(self._noticed_at, now) if unfetched else inf
        patience = min(self._wait, _TRICKLE_SECONDS)
        return unfetched >= self._worth_fetching or now >= self._noticed_at + patience

    def has_reached(self, offsets: Mapping[int, int]) -> bool:
        """Whether all records before these offsets have been cut, from a log that is unchanged."""
        buffers = self._buffers.copy()
        checked = self._failure is None and offsets.keys() <= self._leader_epochs.keys()
        return checked and all(buffers[p].start >= offset for p, offset in offsets.items())

    def rest(self, seconds: float) -> None:
        self._resting_until = time.monotonic() + seconds

    def is_resting(self) -> bool:
        return time.monotonic() < self._resting_until

    def read(self, seen: TopicEnds) -> None:
        """Fetch up to the ends, until a group is full or has waited long enough.

        A fault in the input is raised only once all records before it have been cut.
        """
        for partition in seen.ends.keys() - self._buffers.keys():
            self._weights[partition] = np.empty(0)
            self._buffers[partition] = Buffer(0)  # if that has expired, the fetch raises
        if not self._failure and (unchecked := self._unchecked(seen)):
            self._fetch(seen, unchecked)
        while True:
            behind = [p for p, end in seen.ends.items() if self._buffers[p].fetched < end]
            # A record still unfetched may be older than what the other partitions have buffered.
            horizon = min((self._buffers[p].horizon for p in behind), default=inf)
            is_pressed = self._failure or is_overfull(self._buffers.values())
            counts, full = self._earliest(inf if is_pressed else horizon)
            if full or not behind or is_pressed:
                break
            if not self._fetch(seen, [p for p in behind if self._buffers[p].horizon <= horizon]):
                self.rest(0 if self._failure else _STALL_SECONDS)
                counts, full = self._earliest(inf)
                break
        overdue = is_pressed or self._failure or time.monotonic() >= self._closes_at
        if full or (overdue and self._is_open()):
            self._close_group(counts)
        elif self._failure:
            raise self._failure
        lacking = self._size - sum(weights.sum() for weights in self._weights.values())
        self._worth_fetching = float(np.clip(lacking / self._heaviest, 1, _TRICKLE_RECORDS))

    def _unchecked(self, seen: TopicEnds) -> list[int]:
        """Partitions with a new leader. Its log may lack what was read, and a fetch would say."""
        return [p for p in seen.ends if self._leader_epochs.get(p) != seen.topic.epochs[p]]

    def _note_progress(self, seen: TopicEnds) -> None:
        goal = self._catching_up_with
        if goal is None or self.has_reached(goal.ends):
            self._caught_up_at = goal.time if goal else self._caught_up_at
            self.has_caught_up |= goal is not None
            self._catching_up_with = None if seen.offline else seen

    def _is_open(self) -> bool:
        return any(buffer.start < buffer.fetched for buffer in self._buffers.values())

    def _fetch(self, seen: TopicEnds, partitions: list[int]) -> bool:
        """Whether any of them moved on."""
        buffers = self._buffers
        positions = {p: buffers[p].position(buffers[p].fetched) for p in partitions}
        self._fetched_at = time.monotonic()
        opened_at, self._noticed_at = min(self._noticed_at, self._fetched_at), inf
        try:
            arrived = fetch(self._cluster, seen.topic, positions)
            for partition, fetched in arrived.items():
                if fetched.first_gap is not None and self._has_tombstones(fetched.records):
                    place = seen.topic.name, partition, fetched.first_gap
                    check_tombstones(self._cluster, *place, self._caught_up_at)
        except DataError as error:
            self._failure = error
            return False
        moved = {p: part for p, part in arrived.items() if part.next_offset > buffers[p].fetched}
        for partition, fetched in moved.items():
            buffers[partition].extend(fetched)
            weights = self._weigh(fetched.records)
            self._weights[partition] = np.concatenate([self._weights[partition], weights])
            self._heaviest = weights.max(initial=1)
            self._closes_at = min(self._closes_at, opened_at + self._wait)
        self._leader_epochs |= {partition: seen.topic.epochs[partition] for partition in arrived}
        return bool(moved)

    def _has_tombstones(self, records: Records) -> bool:
        """Whether one would delete on this topic. With an id field, that depends on the keys."""
        schema = self._decoder.schema
        if not schema.upsert or schema.id == KEY:
            return schema.upsert
        keys = records.keys[:1]
        return bool(keys) and not self._decoder.decode([None], keys).rejections

    def _weigh(self, records: Records) -> Floats:
        """About how many objects or dead letters each record gives; more if it is very long."""
        objects = self._decoder.estimate_objects(records.values)
        weights: Floats = np.maximum(objects, records.sizes * (self._size / MAX_GROUP_BYTES))
        return weights

    def _earliest(self, horizon: float) -> tuple[dict[int, int], bool]:
        """How many records each partition gives to the next group, and whether that fills it."""
        givers, order = merged(self._buffers, self._size, horizon)
        lengths = counts_of(givers, self._buffers)
        weights = np.concatenate([self._weights[p][:length] for p, length in lengths.items()])
        last = int(np.searchsorted(np.cumsum(weights[order]), self._size))
        return counts_of(givers[: last + 1], lengths), last < len(order)

    def _close_group(self, counts: Mapping[int, int]) -> None:
        ends = {p: self._buffers[p].end_of(count) for p, count in counts.items()}
        parts = {p: self._buffers[p].before(end) for p, end in ends.items()}
        # Queued before the buffers advance, or `has_reached` would be true with a group missing.
        self.decoding.cuts.append(Cut(parts, self._caught_up_at, self._catching_up_with))
        for partition, end in ends.items():
            buffer, weights = self._buffers[partition], self._weights[partition]
            buffer.advance(end)
            self._weights[partition] = weights[len(weights) - len(buffer.offsets) :]
        if self._failure or self._earliest(inf)[1]:
            self._closes_at = -inf  # there is more to do at once
        else:
            self._closes_at = self._fetched_at + self._wait if self._is_open() else inf
