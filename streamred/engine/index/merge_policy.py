"""The segments that make up an index, and when to rebuild them.

A segment is only a filter, on the ranges that were best when it was built, so a stale one costs
time but never a wrong answer. Searches charge *rent* for the work that a rebuild would have saved,
and it happens once the rent exceeds its price. That one rule suits groups of any size and any α.
"""

import numpy as np

from streamred.engine.index import tree
from streamred.engine.index.bands import BAND, Bands
from streamred.engine.index.keys import OPEN, SHUT, UNUSED, ranges_of
from streamred.engine.index.segment import Segment, Tail, build
from streamred.engine.relation import TableArrays
from streamred.jit.simd import LANES, Keys
from streamred.model.arrays import NO_ROWS, Attributes, Ints
from streamred.model.results import Work

MOST_BANDS = 8

# Prices, in visits of one query to one leaf.
BUILD_PER_OBJECT = 3
BUILD_PER_BAND = 2
BUILD_PER_SEGMENT = 10_000
PROBE = 400
FAILED_TEST = 3
BAND_PER_VISIT = 0.6


class Shelf:
    table: TableArrays

    def __init__(self, work: Work) -> None:
        self.attributes: Attributes = ()
        self.bands = Bands()
        self.segments: list[Segment] = []  # oldest first
        self.tail = Tail(0)
        self._work = work
        self._band_count = 1
        self._band_rent = 0.0  # for the failed tests that one more band would have saved
        self._chosen_for: tuple[Attributes, int] | None = None
        self._test_order: tuple[object, Ints] = None, NO_ROWS

    def update(self, table: TableArrays, size: int, blockers: Ints, attributes: Attributes) -> None:
        """Take in the rows up to `size`. New segments will filter on `attributes`."""
        self.table, self._blockers, self.attributes = table, blockers, attributes
        self.tail.extend(table, size)
        first = self._first_overdue()
        if first < len(self.segments) or size - self.tail.start > Tail.CAPACITY:
            self.merge(first)
        self.bands.extend(table, size)

    def merge(self, first: int) -> None:
        """Replace the tail, and the segments from `first` on, by one new segment."""
        start, stop = [*self.segments, self.tail][first].start, self.tail.stop
        del self.segments[first:]
        if self._chosen_for != (self.attributes, self._band_count) or not first:
            self._chosen_for = self.attributes, self._band_count
            self.bands.choose(self.table, *self._chosen_for, stop)
            for segment in self.segments:
                segment.plans.clear()
        self.bands.extend(self.table, stop)
        segment = build(self.table, start, stop, self.bands)
        if segment.size:
            self.segments.append(segment)
        self._work.objects_indexed += segment.size
        self.tail = Tail(stop)

    def refresh(self, poor: Segment) -> bool:
        """Rebuild a segment that filtered badly, if it is out of date."""
        if poor is self.tail or self._is_stale(poor):
            self.merge([*self.segments, self.tail].index(poor))
            return True
        return False

    def widen(self) -> None:
        self._band_count = min(self._band_count + 1, MOST_BANDS)
        self.merge(0)

    def forget_settled(self) -> None:
        """To be called when an object has left the boundary."""
        for segment in self.segments:
            segment.leaves.nodes[:, tree.SETTLED] = 0

    def note_closed(self, partners: Ints) -> None:
        """Mark the nodes that have no open object, for searches that ask about these partners."""
        for segment in self.segments:
            leaves = segment.leaves
            tree.note_closed(leaves.nodes, leaves.rows, self.table.alive, self._blockers, partners)

    def plan(self, segment: Segment, wanted: Attributes) -> tuple[Keys, bool]:
        """A probe's `blind` lanes for a search on `wanted`, and if no filter could do better."""
        if wanted not in segment.plans:
            if len(segment.plans) > 64:
                segment.plans.clear()
            places = zip(segment.layout, self.bands.layout, strict=False)
            usable = [then == now and then[0] >> 1 in wanted for then, now in places]
            blind = np.repeat(np.where(usable, OPEN, SHUT).astype(np.int32), 2).reshape(-1, LANES)
            complete = sum(usable) == len(ranges_of(self.table, wanted))
            widest = self._band_count == MOST_BANDS and not self._is_stale(segment)
            segment.plans[wanted] = blind, complete or widest
        return segment.plans[wanted]

    def test_order(self, wanted: Attributes) -> Ints:
        """The attributes that the bands filter least come first, as they are likeliest to fail."""
        if self._test_order[0] != (key := (wanted, self.bands.layout)):
            places = [r >> 1 for r, _ in self.bands.layout]
            self._test_order = key, np.array(sorted(wanted, key=places.count), np.int64)
        return self._test_order[1]

    def charge(self, probed: Segment, queries: int, visits: int, failures: int) -> None:
        waste = FAILED_TEST * failures
        if probed is self.tail:
            return
        for segment in self.segments[: self.segments.index(probed)]:
            segment.rent += PROBE + queries + visits + waste
        if not self._is_stale(probed):
            self._band_rent = max(self._band_rent + waste - BAND_PER_VISIT * visits, 0)
            return
        places = zip(probed.layout[:BAND], self.bands.layout, strict=False)
        lost = sum(
            then != now or then[0] >> 1 not in self.attributes
            for then, now in places
            if then[0] != UNUSED
        )
        probed.rent += waste + visits * (1 - 0.6**lost)  # its tree splits on those ranges in vain

    def _is_stale(self, segment: Segment) -> bool:
        chosen = self._chosen_for == (self.attributes, self._band_count)
        return not chosen or segment.layout != self.bands.layout

    def _first_overdue(self) -> int:
        """The first segment whose rebuild has been paid for, or else the number of segments."""
        stop, price = self.tail.stop, BUILD_PER_OBJECT + BUILD_PER_BAND * self._band_count
        if self._band_rent > BUILD_PER_SEGMENT + price * stop:
            self._band_rent = 0
            ranges = len(ranges_of(self.table, self.attributes))
            if self._band_count * BAND < min(ranges, MOST_BANDS * BAND):
                self._band_count += 1
                return 0
        for number, segment in enumerate(self.segments):
            if segment.rent > BUILD_PER_SEGMENT + price * (stop - segment.start):
                return number
        return len(self.segments)
