"""Finds rival objects that are similar, without comparing all pairs.

A search is cut into probes, which run in waves. Partners change only between waves, so the result
does not depend on how threads interleave, nor on how many there are.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from streamred.engine.index.bands import BAND
from streamred.engine.index.confirm import BOTH_WAYS, COUNT, EARLIEST, Question
from streamred.engine.index.keys import stretch_of
from streamred.engine.index.merge_policy import Segments
from streamred.engine.index.search import FOREIGN, Outcome, Probe, search
from streamred.engine.index.segment import Segment
from streamred.engine.index.tree import BOUNDARY, CLOSED
from streamred.engine.relation import TableArrays
from streamred.jit.kernels import kernel
from streamred.jit.simd import BITS
from streamred.jit.threads import spread
from streamred.model.arrays import Attributes, Ints
from streamred.model.results import Work

Task = tuple[Segment, Probe]

UNLIMITED = 2**40
NO_TALLY = np.empty((0, 0), np.int64)

FEW_QUERIES = 64  # too few to be worth a rebuild or a thread
QUERIES_PER_PROBE = 16384  # their keys stay in the cache
MOST_IGNORED = 3  # ranges of the later bands; each lets about three times as many pairs through
LONGEST_WAVE = 16  # probes; enough for the cores, and partners found in one wave prune the next


class PoorFilterError(Exception):
    """The index lacks attributes that the search needs to rule pairs out."""


def ask(
    goal: int,
    attributes: Sequence[int],
    partners: Ints,
    enough: int = UNLIMITED,
    tally: Ints = NO_TALLY,
    but_one_of: Sequence[int] = (),
) -> Question:
    """Pairs must be similar on the `attributes`, and on all `but_one_of` some others."""
    tested = np.array([*attributes, *but_one_of], np.int64)
    return Question(goal, tested, partners, enough, tally, BOUNDARY, len(but_one_of))


@kernel
def _pair_up(partners: Ints, pairs: Ints, closed: Ints) -> int:
    """Make partners of the pairs that have none yet, list the rows so closed, and count them."""
    count = 0
    for pair in range(len(pairs)):
        for side in range(2):
            row = pairs[pair, side]
            if partners[row] < 0:
                partners[row], closed[count] = pairs[pair, 1 - side], row
                count += 1
    return count


class Index:
    """It only filters: every pair that it reports has passed the exact test."""

    def __init__(self, table: Callable[[], TableArrays], work: Work) -> None:
        self._segments, self._work = Segments(table, work), work

    @property
    def nbytes(self) -> int:
        return self._segments.nbytes

    def row_bytes(self) -> int:
        return self._segments.row_bytes()

    def update(self, size: int, blockers: Ints, attributes: Attributes) -> None:
        """Take in the table's rows up to `size`, and filter on `attributes` from now on."""
        self._segments.update(size, blockers, attributes)

    def forget_boundary(self) -> None:
        """To be called when an object has left the boundary."""
        self._segments.forget_boundary()

    def joined_together(self, attributes: Sequence[int]) -> list[int]:
        """The first, and those others without which a self-join costs about as much as without it.

        The trees split on none of them, and the bands still filter well.
        """
        places = [r >> 1 for r, _ in self._segments.bands.layout]
        together, ignored = [], 0
        for attribute in attributes:
            if attribute not in places[:BAND] and ignored + places.count(attribute) <= MOST_IGNORED:
                together.append(attribute)
                ignored += places.count(attribute)
        return together if together[:1] == attributes[:1] else list(attributes[:1])

    def match(
        self, rows: Ints | None, question: Question, closed: list[Ints], *, insist: bool = True
    ) -> None:
        """Put the question for `rows`, or for every object, and list the rows that it closes.

        It ends early once `closed` has `question.enough` rows. Without `insist`, it raises
        PoorFilterError if the indexed attributes are too few to filter well.
        """
        segments, strict = self._segments, len(question.attributes) - question.spared
        wanted, spared = tuple(question.attributes[:strict].tolist()), question.attributes[strict:]
        if rows is None and question.enough == UNLIMITED:
            segments.expect_join()
        order = segments.test_order(wanted)
        if question.spared:
            order = np.concatenate([order, spared])
        elif wanted == segments.attributes or set(wanted) <= set(segments.attributes):
            insist = True
        question = Question(question.goal, order, *question[2:])
        while True:
            if rows is None:
                tasks = self._every_pair(wanted)
            else:
                tasks = self._queries(rows, wanted, question.goal)
            poor = self._run(tasks, question, closed)
            if poor is None:
                return
            if not segments.refresh(poor):
                if not insist:
                    raise PoorFilterError
                segments.widen()
            if question.goal == COUNT:
                question.tally[:] = 0

    def _task(
        self,
        segment: Segment,
        wanted: Attributes,
        rows: Ints,
        first: int,
        last: int,
        position: int = FOREIGN,
    ) -> Task:
        bands, (ignored, at_its_best) = self._segments.bands, self._segments.plan(segment, wanted)
        persist = at_its_best or (segment is self._segments.tail and len(rows) <= FEW_QUERIES)
        # It gives up once its failed tests have cost about as much as a rebuild.
        most_failures = UNLIMITED if persist else 1000 + last - first + 8 * len(rows)
        stretch = stretch_of(self._segments.table)
        probe = Probe(rows, bands.keys, stretch, ignored, first, last, position, most_failures)
        return segment, probe

    def _queries(self, rows: Ints, wanted: Attributes, goal: int) -> Iterator[Task]:
        """The newest segments first, since a partner from there lives longest in a window."""
        tail, built, own = self._segments.tail, self._segments.built[::-1], None
        if goal == BOTH_WAYS and built and built[0].has_exactly(rows):
            own, rows = built[0], built[0].leaves.rows  # each pair within it once will do
        for start in range(0, len(rows), QUERIES_PER_PROBE):
            some = rows[start : start + QUERIES_PER_PROBE]
            if tail.size:
                yield self._task(tail, wanted, some, 0, tail.size)
            for segment in built:
                size, position = segment.size, start if segment is own else FOREIGN
                # A large probe is cut into up to four, so that the cores can share it.
                parts = 1 if len(some) < 1024 else 1 + min(size // 65536, 3)
                for part in range(parts):
                    first, last = size * part // parts, size * (part + 1) // parts
                    yield self._task(segment, wanted, some, first, last, position)

    def _every_pair(self, wanted: Attributes) -> Iterator[Task]:
        """Each pair once. Neighbouring leaves come first, since most similar pairs are there."""
        segments = self._segments
        if segments.tail.size > FEW_QUERIES:
            segments.merge(len(segments.built))
        yield from self._queries(segments.tail.leaves.rows[: segments.tail.size], wanted, BOTH_WAYS)
        far: list[tuple[Segment, Ints, int]] = []
        for number, segment in reversed(list(enumerate(segments.built))):
            step = min(max(segment.size // 64, 4096), QUERIES_PER_PROBE)
            for start in segment.most_mixed_first(step):
                stop = min(start + step, segment.size)
                rows = segment.leaves.rows[start:stop]
                yield self._task(segment, wanted, rows, max(start - BITS + 1, 0), stop, start)
                if stop < segment.size:
                    far.append((segment, rows, stop))
                far += [(older, rows, 0) for older in segments.built[:number]]
        for segment, rows, first in far:
            yield self._task(segment, wanted, rows, first, segment.size)

    def _run(self, tasks: Iterator[Task], question: Question, closed: list[Ints]) -> Segment | None:
        """Returns a segment that made a probe give up, if any did.

        A search that may end early starts with short waves, so that it overshoots little.
        """
        table, work = self._segments.table, self._work
        missing = question.enough - sum(map(len, closed))
        longest = 1 if question.goal in (COUNT, EARLIEST) else LONGEST_WAVE  # they share the tally
        length = min(2, longest) if question.enough < UNLIMITED else longest

        def run(task: Task) -> Outcome:
            return search(table, task[0].leaves, question, task[1])

        while missing > 0 and (wave := list(islice(tasks, length))):
            large = len(wave[0][1].rows) + len(wave[-1][1].rows) > 8 * FEW_QUERIES
            if large and question.goal == BOTH_WAYS:
                self._segments.note_closed(question.partners)
                question = question._replace(settled=BOUNDARY | CLOSED)
            results = spread(run, wave) if large else list(map(run, wave))
            poor = None
            for (segment, probe), outcome in zip(wave, results, strict=True):
                pairs, visits, tests, failures = outcome
                work.leaf_visits += visits
                work.pairs_compared += tests
                self._segments.count_waste(segment, len(probe.rows), visits, failures)
                if len(pairs):
                    rows = np.empty(2 * len(pairs), np.int32)
                    closed.append(rows[: _pair_up(question.partners, pairs, rows)])
                    missing -= len(closed[-1])
                if failures > probe.most_failures:
                    poor = segment
            if poor and missing > 0:
                return poor
            length = min(length + 2, longest)
        return None
