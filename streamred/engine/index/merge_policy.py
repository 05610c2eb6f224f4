"""The segments that make up an index, and when to rebuild them.

A segment is only a filter, on the ranges that were best when it was built, so a stale one costs
time but never a wrong answer. Searches add up the *waste*: work that a rebuild would have saved.
The rebuild happens once that exceeds its cost. This one rule suits any size of group and any α.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from streamred.engine.index import tree
from streamred.engine.index.bands import BAND, Bands
from streamred.engine.index.keys import OPEN, SHUT, UNUSED, ranges_of
from streamred.engine.index.segment import Segment, Tail, build
from streamred.engine.relation import TableArrays
from streamred.jit.simd import LANES, Keys
from streamred.model.arrays import NO_ROWS, Attributes, Ints
from streamred.model.results import Work

MOST_BANDS = 8  # 64 ranges; what gets through so many is nearly always similar
MOST_PLANS = 64  # that a segment caches

# Measured costs, in visits of one query to one leaf.
BUILD_PER_OBJECT = 3
BUILD_PER_BAND = 2
BUILD_PER_SEGMENT = 10_000
JOIN_PER_OBJECT = 8
PROBE = 400
FAILED_TEST = 3
BAND_PER_VISIT = 0.6
VISITS_LEFT = 0.6  # the share of a tree's visits that remain for each more range it can split on

# For each row. Leaves are about three quarters full, and each band of one takes 17 kB.
BYTES_PER_ROW = 16
BYTES_PER_BAND = 112


@dataclass
class _Usage:
    """What the searches have learnt of one segment."""

    waste: float = 0  # work that building it anew, with all later rows, would have saved
    plans: dict[Attributes, tuple[Keys, bool]] = field(default_factory=dict)


class Segments:
    def __init__(self, table: Callable[[], TableArrays], work: Work) -> None:
        self._table = table  # not the arrays themselves, which would outlive a move of the store
        self.attributes: Attributes = ()
        self.bands = Bands()
        self.built: list[Segment] = []  # oldest first
        self.tail = Tail(0)
        self._work = work
        self._usages: WeakKeyDictionary[Segment, _Usage] = WeakKeyDictionary()
        self._band_count = 1
        self._band_waste = 0.0  # for the failed tests that one more band would have saved
        self._chosen_for: tuple[Attributes, int] | None = None
        self._test_order: tuple[object, Ints] = None, NO_ROWS

    @property
    def table(self) -> TableArrays:
        return self._table()

    @property
    def nbytes(self) -> int:
        return self.bands.nbytes + sum(segment.nbytes for segment in self.built)

    def row_bytes(self) -> int:
        """Of each row, once it is in a segment."""
        return BYTES_PER_ROW + BYTES_PER_BAND * self._band_count

    def update(self, size: int, blockers: Ints, attributes: Attributes) -> None:
        """Take in the rows up to `size`. New segments will filter on `attributes`."""
        table, self._blockers, self.attributes = self.table, blockers, attributes
        self.tail.extend(table, size)
        first = self._first_overdue()
        if first < len(self.built) or size - self.tail.start > Tail.CAPACITY:
            self.merge(first)
        self.bands.extend(table, size)

    def merge(self, first: int) -> None:
        """Replace the tail, and the segments from `first` on, by one new segment."""
        start, stop = [*self.built, self.tail][first].start, self.tail.stop
        del self.built[first:]
        if self._chosen_for != (self.attributes, self._band_count) or not first:
            self._chosen_for = self.attributes, self._band_count
            self.bands.choose(self.table, *self._chosen_for, stop)
            for segment in self.built:
                self._usage(segment).plans.clear()
        self.bands.extend(self.table, stop)
        segment = build(self.table, start, stop, self.bands)
        if segment.size:
            self.built.append(segment)
        self._work.objects_indexed += segment.size
        self.tail = Tail(stop)

    def refresh(self, poor: Segment) -> bool:
        """Rebuild a segment that filtered badly, if it is out of date."""
        if poor is self.tail or self._is_stale(poor):
            self.merge([*self.built, self.tail].index(poor))
            return True
        return False

    def widen(self) -> None:
        """Rebuild with one more band."""
        self._band_count = min(self._band_count + 1, MOST_BANDS)
        self.merge(0)

    def forget_boundary(self) -> None:
        for segment in self.built:
            segment.forget_boundary()

    def note_closed(self, partners: Ints) -> None:
        """Mark the nodes that have no open object, for searches that ask about these partners."""
        for segment in self.built:
            leaves = segment.leaves
            tree.note_closed(leaves.nodes, leaves.rows, self.table.alive, self._blockers, partners)

    def plan(self, segment: Segment, wanted: Attributes) -> tuple[Keys, bool]:
        """A probe's `ignored` lanes for a search on `wanted`, and if no filter could do better."""
        plans = self._usage(segment).plans
        if wanted not in plans:
            if len(plans) > MOST_PLANS:
                plans.clear()
            places = zip(segment.layout, self.bands.layout, strict=False)
            usable = [then == now and then[0] >> 1 in wanted for then, now in places]
            ignored = np.repeat(np.where(usable, OPEN, SHUT).astype(np.int32), 2).reshape(-1, LANES)
            complete = sum(usable) == len(ranges_of(self.table, wanted))
            widest = self._band_count == MOST_BANDS and not self._is_stale(segment)
            plans[wanted] = ignored, complete or widest
        return plans[wanted]

    def test_order(self, wanted: Attributes) -> Ints:
        """The attributes that the bands filter least come first, as they are likeliest to fail."""
        if self._test_order[0] != (key := (wanted, self.bands.layout)):
            places = [r >> 1 for r, _ in self.bands.layout]
            self._test_order = key, np.array(sorted(wanted, key=places.count), np.int64)
        return self._test_order[1]

    def count_waste(self, probed: Segment, queries: int, visits: int, failures: int) -> None:
        """After a probe. Merging its segment into any older one would have saved all of it."""
        waste = FAILED_TEST * failures
        if probed is self.tail:
            return
        for segment in self.built[: self.built.index(probed)]:
            self._usage(segment).waste += PROBE + queries + visits + waste
        if not self._is_stale(probed):
            self._band_waste = max(self._band_waste + waste - BAND_PER_VISIT * visits, 0)
            return
        self._usage(probed).waste += waste + visits * (1 - VISITS_LEFT ** self._in_vain(probed))

    def expect_join(self) -> None:
        """Before a complete self-join, which alone can waste many times the cost of a rebuild."""
        waste = sum(
            JOIN_PER_OBJECT * segment.size * (VISITS_LEFT ** -self._in_vain(segment) - 1)
            for segment in self.built
        )
        if waste > self._build_cost(0):
            self.merge(0)

    def _in_vain(self, segment: Segment) -> int:
        """On how many ranges its tree splits that no longer filter."""
        places = zip(segment.layout[:BAND], self.bands.layout, strict=False)
        return sum(
            then != now or then[0] >> 1 not in self.attributes
            for then, now in places
            if then[0] != UNUSED
        )

    def _build_cost(self, start: int) -> float:
        each = BUILD_PER_OBJECT + BUILD_PER_BAND * self._band_count
        return BUILD_PER_SEGMENT + each * (self.tail.stop - start)

    def _usage(self, segment: Segment) -> _Usage:
        return self._usages.get(segment) or self._usages.setdefault(segment, _Usage())

    def _is_stale(self, segment: Segment) -> bool:
        chosen = self._chosen_for == (self.attributes, self._band_count)
        return not chosen or segment.layout != self.bands.layout

    def _first_overdue(self) -> int:
        """The first segment that is worth rebuilding, or else the number of segments."""
        if self._band_waste > self._build_cost(0):
            self._band_waste = 0
            ranges = len(ranges_of(self.table, self.attributes))
            if self._band_count * BAND < min(ranges, MOST_BANDS * BAND):
                self._band_count += 1
                return 0
        for number, segment in enumerate(self.built):
            if self._usage(segment).waste > self._build_cost(segment.start):
                return number
        return len(self.built)
