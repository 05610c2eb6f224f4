"""Finds rival objects that are similar, without comparing all pairs.

The index is a list of segments, oldest first. Each is only a filter, on the attributes that were
wanted when it was built, so an old one costs time but never a wrong answer. Segments are merged
once the work that merging would have saved exceeds the price of doing it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from streamred.engine import tree
from streamred.engine.arrays import Ints
from streamred.engine.compile import kernel
from streamred.engine.keys import choose_origins, sides_per_attribute
from streamred.engine.relation import Table
from streamred.engine.search import COUNT, EARLIEST, STAGE, Probe, Question, search
from streamred.engine.segment import Segment, Tail, build, keys_of
from streamred.engine.simd import Keys
from streamred.engine.threads import spread

Attributes = tuple[int, ...]

UNLIMITED = 2**40
NO_ROWS = np.empty(0, np.int32)
NO_TALLY = np.empty((0, 0), np.int64)

# Prices, in visits of one query to one leaf.
BUILD_PER_VALUE = 1.0
BUILD_PER_SEGMENT = 5000
CALL = 150
FAILED_TEST = 0.5

QUERIES_PER_PROBE = 16384
LONGEST_WAVE = 8


@dataclass
class Work:
    """What the engine has done so far. The same input always gives the same counts."""

    leaf_visits: int = 0
    pairs_compared: int = 0
    objects_indexed: int = 0
    witness_searches: int = 0
    whole_joins: int = 0


class PoorFilterError(Exception):
    """A segment lacks attributes that the search needs to rule pairs out."""


@kernel
def _pair_up(partners: Ints, pairs: Ints) -> Ints:
    """Make partners of the pairs, where they have none yet. Returns the rows that this closes."""
    closed, count = np.empty(2 * len(pairs), np.int32), 0
    for pair in range(len(pairs)):
        for side in range(2):
            row = pairs[pair, side]
            if partners[row] < 0:
                partners[row] = pairs[pair, 1 - side]
                closed[count] = row
                count += 1
    return closed[:count]


class Index:
    """Searches write what they find to `partners`, and append the rows they close to `closed`."""

    def __init__(self, work: Work) -> None:
        self.attributes: Attributes = ()
        self._work = work
        self._segments: list[Segment] = []
        self._tail = Tail(0)
        self._origins = np.empty(0)

    def update(self, table: Table, size: int, blockers: Ints, attributes: Attributes) -> None:
        """Take in the rows up to `size`. New segments will filter on `attributes`."""
        self._table, self._blockers, self.attributes = table, blockers, attributes
        start = self._tail.segment.start
        if size - start <= Tail.CAPACITY:
            self._tail.extend(table, size)
        else:
            self._tail.segment.stop = size
            self._merge(len(self._segments))

    def forget_settled(self) -> None:
        """To be called when an object has left the boundary."""
        for segment in self._segments:
            segment.leaves.nodes[:, tree.SETTLED] = False

    def match(
        self, rows: Ints | None, question: Question, closed: list[Ints], insist: bool = True
    ) -> None:
        """Find partners for `rows`, or for every object, until `question.enough` are closed.

        Without `insist`, raise PoorFilterError where rebuilding on `self.attributes` is no cure.
        """
        wanted = tuple(question.attributes.tolist())
        if insist:
            wanted = tuple(a for a in wanted if a in self.attributes)
        while True:
            self._collect_rent()
            probes = self._self_probes(wanted) if rows is None else self._probes(rows, wanted)
            poor = self._run(probes, question, closed)
            if poor is None:
                return
            if not insist and set(self.attributes) <= set(poor.attributes):
                raise PoorFilterError
            if question.goal == COUNT:
                question.tally[:] = 0
            self._merge(min([*self._segments, self._tail.segment].index(poor), len(self._segments)))

    def _merge(self, first: int) -> None:
        """Replace the tail, and the segments from `first` on, by one new segment."""
        start = [*self._segments, self._tail.segment][first].start
        stop = self._tail.segment.stop
        del self._segments[first:]
        if not self._segments:
            self._origins = choose_origins(self._table, stop)
        segment = build(self._table, start, stop, self.attributes, self._origins, self._blockers)
        if len(segment.keys):
            self._segments.append(segment)
        self._work.objects_indexed += len(segment.keys)
        self._tail = Tail(stop)

    def _collect_rent(self) -> None:
        stop, per_object = self._tail.segment.stop, BUILD_PER_VALUE * (len(self.attributes) + 2)
        for number, segment in enumerate(self._segments):
            if segment.rent > BUILD_PER_SEGMENT + per_object * (stop - segment.start):
                self._merge(number)
                return

    def _charge(self, probed: Segment, visits: int, failures: int) -> None:
        cost = CALL + visits + FAILED_TEST * failures
        for segment in self._segments:
            if segment is probed:
                if segment.attributes != self.attributes:
                    stale = len(set(segment.attributes) - set(self.attributes))
                    segment.rent += FAILED_TEST * failures + visits * (1 - 0.7**stale)
                break
            segment.rent += cost

    def _probe(
        self, segment: Segment, wanted: Attributes, keyed: Attributes, rows: Ints, keys: Keys,
        first: int = 0, last: int | None = None,
    ) -> tuple[Segment, Probe]:  # fmt: skip
        """Queries whose keys are on the attributes `keyed`, put to a span of a segment."""
        plan = segment.plans.get((wanted, keyed))
        if plan is None:
            if len(segment.plans) > 64:
                segment.plans.clear()
            plan = _plan(segment, wanted, keyed, sides_per_attribute(self._table))
            segment.plans[wanted, keyed] = plan
        sides, opposite, complete = plan
        size = segment.stop - segment.start
        patient = complete or (segment is self._tail.segment and len(rows) <= 64)
        patience = UNLIMITED if patient else 1000 + size + 8 * len(rows)
        return segment, Probe(
            rows, keys, sides, opposite, first, size if last is None else last, patience
        )

    def _probes(self, rows: Ints, wanted: Attributes) -> Iterator[tuple[Segment, Probe]]:
        """The newest segments first, since a partner from there lives longest in a window."""
        tail, segments = self._tail.segment, self._segments[::-1]
        indexed = {a for segment in segments for a in segment.attributes}
        keyed = tuple(a for a in wanted if a in indexed)
        columns = np.array(keyed, np.int64)
        for start in range(0, len(rows), QUERIES_PER_PROBE):
            some = rows[start : start + QUERIES_PER_PROBE]
            keys = keys_of(self._table, some, columns, self._origins)
            if tail.stop > tail.start:
                yield self._probe(tail, wanted, keyed, some, keys)
            for segment in segments:
                size = len(segment.keys)
                parts = 1 if len(some) < 1024 else 2 if size < 65536 else 4
                for part in range(parts):
                    span = size * part // parts, size * (part + 1) // parts
                    yield self._probe(segment, wanted, keyed, some, keys, *span)

    def _self_probes(self, wanted: Attributes) -> Iterator[tuple[Segment, Probe]]:
        """Every pair once. Neighbouring leaves come first, since most similar pairs are there."""
        tail = self._tail.segment
        if tail.stop - tail.start > 64:
            self._merge(len(self._segments))
        else:
            yield from self._probes(tail.leaves.rows[: tail.stop - tail.start], wanted)
        far = []
        for number, segment in reversed(list(enumerate(self._segments))):
            size = len(segment.keys)
            step = min(max(size // 16, 2048), QUERIES_PER_PROBE)
            for start in range(0, size, step):
                stop = min(start + step, size)
                queries = (
                    segment.attributes,
                    segment.leaves.rows[start:stop],
                    segment.keys[start:stop],
                )
                own_leaf = max(start - Tail.CAPACITY + 1, 0)
                yield self._probe(segment, wanted, *queries, own_leaf, stop)
                if stop < size:
                    far.append((segment, queries, stop, size))
                far += [(older, queries, 0, len(older.keys)) for older in self._segments[:number]]
        for segment, queries, first, last in far:
            yield self._probe(segment, wanted, *queries, first, last)

    def _run(
        self, probes: Iterator[tuple[Segment, Probe]], question: Question, closed: list[Ints]
    ) -> Segment | None:
        """Returns the segment that made a probe give up, if any did.

        Probes run in waves, and partners change only between waves, so threads cannot race.
        """
        table, work, counting = self._table, self._work, question.goal in (COUNT, EARLIEST)
        missing = question.enough - sum(map(len, closed))
        length = 1 if counting else 2 if question.enough < UNLIMITED else LONGEST_WAVE

        def run(task: tuple[Segment, Probe]) -> tuple[Ints, int, int, int]:
            return search(table, task[0].leaves, question, task[1])

        while missing > 0 and (wave := list(islice(probes, length))):
            results = spread(run, wave) if len(wave[-1][1].rows) > 256 else map(run, wave)
            poor = None
            for (segment, probe), (pairs, visits, tests, failures) in zip(
                wave, list(results), strict=True
            ):
                work.leaf_visits += visits
                work.pairs_compared += tests
                self._charge(segment, visits, failures)
                if len(pairs):
                    closed.append(_pair_up(question.partners, pairs))
                    missing -= len(closed[-1])
                if failures > probe.patience:
                    poor = segment
            if poor and missing > 0:
                return poor
            length = 1 if counting else min(length + 2, LONGEST_WAVE)
        return None


def _plan(
    segment: Segment, wanted: Attributes, keyed: Attributes, per_attribute: int
) -> tuple[Ints, Ints, bool]:
    """Which of the segment's sides can filter, against which columns, and whether that is all."""
    usable = set(wanted) & set(keyed) & set(segment.attributes)
    opposite = [
        (keyed.index(a) * per_attribute + side) ^ 1 if a in usable else tree.NONE
        for a in segment.attributes
        for side in range(per_attribute)
    ]
    sides = [s for first in segment.ranges for s in (first, first + 1) if opposite[s] != tree.NONE]
    sides += sides[:1] * (-len(sides) % STAGE)
    return np.array(sides, np.int64), np.array(opposite, np.int64), len(usable) == len(wanted)


def ask(
    goal: int,
    attributes: Sequence[int],
    partners: Ints,
    enough: int = UNLIMITED,
    tally: Ints = NO_TALLY,
) -> Question:
    return Question(goal, np.array(attributes, np.int64), partners, enough, tally)
