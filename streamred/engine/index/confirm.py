"""The exact test of the candidates that the bitmaps let through.

An object is *open* until it has a partner: an object of another class that is similar to it. One
partner is all that anyone needs, so a pair is reported only if it closes an object. That keeps the
tests few where nearly everything is similar.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamred.engine.index.segment import Leaves
from streamred.engine.relation import TableArrays, similar_on
from streamred.jit import simd
from streamred.jit.kernels import inlined
from streamred.jit.simd import WORDS, Words
from streamred.model.arrays import Bools, Ints

Queries = NDArray[np.uint32]  # places in `Queue.rows`

# The goals of a search.
ONE_WAY = 0  # a partner for each open query
BOTH_WAYS = 1  # that, and one for each open object that a query is similar to
EARLIEST = 2  # each query's lowest partner, in `tally[row, 0]`
COUNT = 3  # the number of each query's similar objects, in `tally[row, label]`

ALL, ONE, EMPTY = np.uint64(2**64 - 1), np.uint64(1), np.uint64(0)
LIVING, UNPAIRED = -2, -1  # the last two masks: what is known so far of the leaf in hand


class Question(NamedTuple):
    """What a search is to find, and where it writes the answers."""

    goal: int
    attributes: Ints  # tested in this order
    partners: Ints  # for each row of the table; negative while it is open
    enough: int  # it may stop once this many objects are closed
    tally: Ints
    settled: int  # the flags of a node that show its objects to be closed
    spared: int  # a pair may differ in one of so many attributes, which are the last


class Queue(NamedTuple):
    """Candidates that wait for the exact test. An entry is one query at one leaf."""

    rows: Ints  # for each query
    labels: Ints  # NONE where objects of every class are wanted
    closed: Bools
    queries: Queries  # for each entry: its query, where its leaf starts, and its candidates there
    firsts: Ints
    masks: Words
    pairs: Ints  # found so far


class Findings(NamedTuple):
    """A search's running counts."""

    pairs: int
    tests: int
    failures: int
    first: int  # where the leaf in hand starts


@inlined
def _fetch_ahead(
    table: TableArrays, leaves: Leaves, attributes: Ints, queue: Queue, waiting: int
) -> None:
    """Start loading what each entry's first test will read, or each would wait for it in turn."""
    for stage in range(2):
        for entry in range(waiting):
            word = 0
            while word < WORDS - 1 and not queue.masks[entry, word]:
                word += 1
            offset = 64 * word + simd.lowest_bit(queue.masks[entry, word]) % 64
            position = queue.firsts[entry] + offset
            if stage:
                row = leaves.rows[min(position, len(leaves.rows) - 1)]
            else:
                row = queue.rows[queue.queries[entry]]
                simd.prefetch(leaves.rows, position)
                simd.prefetch(leaves.labels, position)
            for column in range(min(len(attributes), 4)):
                simd.prefetch(table.values, 2 * (row * table.values.shape[1] + attributes[column]))


@inlined
def _similar(table: TableArrays, x: int, y: int, attributes: Ints, spared: int) -> bool:
    may_differ_from = len(attributes) - spared
    for place in range(len(attributes)):
        if not similar_on(table, x, y, attributes[place]):
            if place < may_differ_from:
                return False
            may_differ_from = len(attributes)
    return True


@inlined
def confirm(
    table: TableArrays,
    leaves: Leaves,
    question: Question,
    queue: Queue,
    waiting: int,
    findings: Findings,
) -> Findings:
    """Test the candidates of the queue's first entries."""
    found, tests, failures, first = findings
    masks, goal = queue.masks, question.goal
    _fetch_ahead(table, leaves, question.attributes, queue, waiting)
    for entry in range(waiting):
        if queue.firsts[entry] != first:
            first = queue.firsts[entry]
            for word in range(WORDS):
                masks[LIVING, word], masks[UNPAIRED, word] = ALL, EMPTY if goal == ONE_WAY else ALL
        query = queue.queries[entry]
        x = queue.rows[query]
        label = queue.labels[query]
        for word in range(WORDS):
            candidates, start = masks[entry, word] & masks[LIVING, word], first + 64 * word
            if candidates and candidates & (candidates - ONE):  # several: rule them out together
                queue.closed[query] |= question.partners[x] >= 0
                candidates &= simd.which_differ(leaves.labels, start, label)
            while True:
                if queue.closed[query]:
                    candidates &= masks[UNPAIRED, word]
                if not candidates:
                    break
                position = start + simd.lowest_bit(candidates)
                bit = candidates & ~(candidates - ONE)
                candidates ^= bit
                y = leaves.rows[position]
                if leaves.labels[position] == label or (
                    goal == EARLIEST and y >= question.tally[x, 0]
                ):
                    continue
                if queue.closed[query] and question.partners[y] >= 0:
                    masks[UNPAIRED, word] &= ~bit
                    continue
                tests += 1
                if not _similar(table, x, y, question.attributes, question.spared):
                    failures += 1
                elif not table.alive[y]:
                    masks[LIVING, word] &= ~bit
                elif goal == COUNT:
                    question.tally[x, table.labels[y]] += 1
                elif goal == EARLIEST:
                    question.tally[x, 0] = y
                else:
                    closes_x = question.partners[x] < 0 and not queue.closed[query]
                    if closes_x or (question.partners[y] < 0 and masks[UNPAIRED, word] & bit):
                        queue.pairs[found, 0], queue.pairs[found, 1] = x, y
                        found += 1
                    queue.closed[query] = True
                    masks[UNPAIRED, word] &= ~bit
    return Findings(found, tests, failures, first)
