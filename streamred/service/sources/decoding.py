"""Decodes the records that a reader has cut, while it fetches the next."""

import time
from collections import deque
from dataclasses import dataclass, replace

from streamred.formats.messages.decoder import Decoder
from streamred.service.sources.grouping import Buffer, TopicGroup, counts_of, merged
from streamred.service.watcher import TopicEnds

_GROUPS_AHEAD = 3
# A group's dead letters go out in one transaction, which must fit in its timeout under a quota.
MAX_REJECTED_BYTES = 2 << 20
_DEAD_LETTER_OVERHEAD_BYTES = 400  # about the size of its headers


@dataclass(frozen=True)
class Cut:
    """The records of one group, or of several if many are rejected."""

    buffers: dict[int, Buffer]
    caught_up_at: float  # as in `Cursor`, before these records
    goal: TopicEnds | None  # the ends that the reader is catching up with


class Decoding:
    """One thread fills `cuts`, another decodes, and a third empties `groups`."""

    def __init__(self, decoder: Decoder) -> None:
        self.cuts: deque[Cut] = deque()
        self.groups: deque[TopicGroup] = deque()
        self._decoder = decoder
        self._most_records = 1 << 62  # lowered while there are many rejections

    def has_room(self) -> bool:
        """For another cut."""
        return len(self.cuts) + len(self.groups) < _GROUPS_AHEAD

    def is_due(self) -> bool:
        """A flood of rejections makes many groups of one cut, and the later ones can wait."""
        return bool(self.cuts) and len(self.groups) < _GROUPS_AHEAD

    def decode(self) -> None:
        """Make the next group. If it raises, nothing has changed."""
        cut = self.cuts[0]
        group = self._first(cut, self._most_records)
        if (fitting := _within_rejection_limit(group)) < len(group.records):
            group, self._most_records = self._first(cut, fitting), fitting
        elif len(group.records) == self._most_records:
            self._most_records *= 2
        positions = {p: cut.buffers[p].position(end) for p, end in group.offsets.items()}
        epochs = {p: at.epoch for p, at in positions.items() if at.epoch is not None}
        goal = cut.goal
        reaches = goal and all(group.offsets.get(p, 0) >= end for p, end in goal.ends.items())
        caught_up_at = goal.time if goal and reaches else cut.caught_up_at
        # Queued before its cut goes, so that its records are always in one of the two.
        self.groups.append(replace(group, epochs=epochs, caught_up_at=caught_up_at))
        for partition, end in group.offsets.items():
            cut.buffers[partition].advance(end)
        if all(buffer.start == buffer.fetched for buffer in cut.buffers.values()):
            self.cuts.popleft()

    def _first(self, cut: Cut, most: int) -> TopicGroup:
        counts = {p: len(buffer.offsets) for p, buffer in cut.buffers.items()}
        if sum(counts.values()) > most:
            counts = counts_of(merged(cut.buffers, most)[0][:most], cut.buffers)
        ends = {p: buffer.end_of(counts[p]) for p, buffer in cut.buffers.items()}
        return TopicGroup.of(ends, cut.buffers, self._decoder, time.time())


def _within_rejection_limit(group: TopicGroup) -> int:
    """How many of the group's first records to keep. A record is never split."""
    total = 0
    for rejection in group.rejections:
        key = group.records.keys[rejection.record] if rejection.position is None else None
        total += len(rejection.raw) + len(key or b"") + _DEAD_LETTER_OVERHEAD_BYTES
        if total > MAX_REJECTED_BYTES:
            return rejection.record + 1
    return len(group.records)
