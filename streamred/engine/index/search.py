"""The kernel that finds similar objects in a segment.

Queries go down the tree together, so each leaf is read once. A leaf's bitmaps rule out nearly all
of its objects, and the rest wait in a queue for the exact test.
"""

from typing import Any, NamedTuple

import numpy as np

from streamred.engine.index import tree
from streamred.engine.index.bands import BAND
from streamred.engine.index.confirm import (
    COUNT,
    EMPTY,
    ONE,
    ONE_WAY,
    Findings,
    Queries,
    Question,
    Queue,
    confirm,
)
from streamred.engine.index.keys import SHUT, floor_of
from streamred.engine.index.segment import CLASS_SETS, Leaves
from streamred.engine.relation import TableArrays
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import BITS, LANES, LEVELS, WORDS, Keys, Words
from streamred.model.arrays import Ints

FOREIGN = -(2**40)  # as a position: so far before every leaf that no pair is skipped as seen
BATCH = 256  # queries that go through a leaf's bands together
QUEUED = 64  # queries whose candidates are worth an exact test together


class Probe(NamedTuple):
    """Queries, and the part of a segment to put them to."""

    rows: Ints
    keys: Keys  # of every row: (bands, rows, LANES)
    stretch: float  # for the floors
    ignored: Keys  # (bands, LANES): SHUT in the lanes that must not filter, and else OPEN
    first: int  # the leaves that start at these positions
    last: int
    position: int  # of the first query, if they are a run of this segment's own rows, or FOREIGN
    most_failures: int  # give up after this many exact tests have failed


Outcome = tuple[Ints, int, int, int]


def search(table: TableArrays, leaves: Leaves, question: Question, probe: Probe) -> Outcome:
    """Returns pairs of a query's row and its partner's, the leaf visits, the tests and failures."""
    # numba takes longer to recognise named tuples than to answer a single query.
    return _search(table[:], leaves[:], question[:], probe[:])


@kernel
def _aligned_lines(count: int) -> Keys:
    memory = np.empty((count + 1) * LANES, np.int32)
    return memory[-np.int64(memory.ctypes.data) % 64 // 4 :][: count * LANES]


@inlined
def _gather(probe: Probe, reaches: Keys) -> None:
    """Copy the queries' reaches into an array of their own, for the cache's sake."""
    rows = probe.rows
    for band in range(len(reaches)):
        keys, ignored = probe.keys[band], simd.load_line(probe.ignored, band * LANES)
        for query in range(len(rows)):
            row, soon = rows[query], rows[min(query + 32, len(rows) - 1)]
            simd.prefetch(keys, soon * LANES)
            reach = simd.mirrored(simd.load_line(keys, row * LANES))
            simd.store(reaches[band], query * LANES, simd.greatest(reach, ignored))


@inlined
def _fill_floors(reaches: Keys, stretch: float, floors: Keys) -> None:
    """Both are flat, so that the loop is vectorised. The first band's reaches come first."""
    for place in range(min(len(floors), len(reaches) // 2)):
        floors[place] = floor_of(~reaches[2 * place + 1], reaches[2 * place], stretch)


@inlined
def _keep_in_reach(
    node: Ints, probe: Probe, reaches: Keys, floors: Keys, queries: Queries, out: Queries
) -> int:
    """Copy the queries that can reach the node, and count them."""
    size, count, side = len(queries), 0, node[tree.SIDE]
    while size and probe.position + np.int64(queries[size - 1]) >= node[tree.LAST]:
        size -= 1  # the node's objects will find that query, when it is their turn
    if side == tree.NONE or not len(probe.ignored) or probe.ignored[0, side] == SHUT:
        for place in range(size):
            out[place] = queries[place]
        return size
    lane, bound, ceiling = np.uint64(side), node[tree.BOUND], node[tree.CEILING]
    number = lane >> np.uint64(1)
    for place in range(size):
        query = out[np.uint64(count)] = queries[place]
        low_enough = ceiling == SHUT or floors[query * np.uint64(BAND) + number] <= ceiling
        count += (bound <= reaches[0, query, lane]) & low_enough
    return count


@inlined
def _drop_answered(node: Ints, question: Question, queue: Queue, queries: Queries) -> int:
    """Drop the queries that have nothing to gain from the node's objects, and count the rest."""
    open_only = node[tree.SETTLED] & question.settled != 0 or question.goal == ONE_WAY
    if question.goal == COUNT or not (open_only or node[tree.LABEL] != tree.NONE):
        return len(queries)
    kept = 0
    for place in range(len(queries)):
        query = queries[np.uint64(kept)] = queries[place]
        closed = open_only and (
            queue.closed[query] | (question.partners[np.uint64(queue.rows[query])] >= 0)
        )
        kept += (queue.labels[query] != node[tree.LABEL]) & (not closed)
    return kept


@inlined
def _sift(sets: Words, ahead: int, offsets: Keys, batch: Queries, masks: Words) -> int:
    """Narrow each query's candidates by one band. Keep the queries that have some, and count them.

    The tests have no branch that hangs on their outcome, so that their loads overlap.
    """
    kept = 0
    for start in range(0, len(batch), 64):
        passed = EMPTY
        for place in range(start, min(start + 64, len(batch))):
            if 2 * place < LANES * LEVELS:
                simd.prefetch(sets, (ahead + 2 * place) * WORDS)
                simd.prefetch(sets, (ahead + 2 * place + 1) * WORDS)
            mask = simd.load_set(masks, place * WORDS)
            for lane in range(LANES):
                mask = simd.both(mask, simd.load_set(sets, offsets[np.uint64(place), lane]))
            simd.store(masks, place * WORDS, mask)
            passed |= np.uint64(simd.any_set(mask)) << np.uint64(place - start)
        while passed:
            place, passed = start + simd.lowest_bit(passed), passed & (passed - ONE)
            batch[np.uint64(kept)] = batch[np.uint64(place)]
            simd.store(masks, kept * WORDS, simd.load_set(masks, place * WORDS))
            kept += 1
    return kept


@inlined
def _filter(
    leaves: Leaves,
    node: Ints,
    position: int,
    reaches: Keys,
    queries: Queries,
    offsets: Keys,
    queue: Queue,
    waiting: int,
) -> int:
    """Queue the queries that have candidates in the leaf. Returns the queue's new length."""
    leaf, first, count = node[tree.LEAF], node[tree.FIRST], len(queries)
    batch, masks = queue.queries[waiting:], queue.masks[waiting:]
    objects = simd.bits_before(node[tree.LAST] - first)
    rivals = leaves.rivals[leaf]
    # The next leaf, which lies before this one, loads meanwhile. A search mostly waits for memory.
    ahead = -len(reaches) * LEVELS * LANES
    for label in range(4):
        simd.prefetch(rivals, (label - CLASS_SETS) * WORDS)
    for place in range(count):
        batch[place] = queries[place]
        own = position + int(np.int64(queries[place]) - first)  # it need not look back from there
        later = simd.without(objects, simd.bits_before(own + 1))
        label = queue.labels[queries[place]]
        label = label if 0 <= label < CLASS_SETS else CLASS_SETS - 1
        simd.store(masks, place * WORDS, simd.both(later, simd.load_set(rivals, label * WORDS)))
    for band in range(len(reaches)):
        if not count:
            break
        sets = leaves.sets[leaf, band]
        for level in range(LEVELS - 1):
            simd.prefetch(leaves.edges[leaf, band], ahead + level * LANES)
        edges = simd.load_edges(leaves.edges[leaf, band], 0)
        for place in range(count):
            line = simd.load_line(reaches[band], batch[place] * LANES)
            simd.store(offsets, place * LANES, simd.digitize(edges, line))
        count = _sift(sets, ahead, offsets, batch[:count], masks)
    for place in range(count):
        queue.firsts[waiting + place] = first
    return waiting + count


@kernel
def _search(table_: Any, leaves_: Any, question_: Any, probe_: Any) -> Outcome:
    table, leaves = TableArrays(*table_), Leaves(*leaves_)
    question, probe = Question(*question_), Probe(*probe_)
    size, bands = len(probe.rows), len(probe.ignored)
    lines = _aligned_lines(bands * size)
    reaches = lines.reshape((bands, size, LANES))
    floors, offsets = np.empty(size * BAND, np.int32), np.empty((BATCH, LANES), np.int32)
    _gather(probe, reaches)
    _fill_floors(lines, probe.stretch, floors)
    # The queries that have reached each depth of the path from the root.
    lists, lengths = (
        np.empty((leaves.depth + 2, size), np.uint32),
        np.empty(leaves.depth + 2, np.int32),
    )
    lengths[0], labels = 0, np.empty(size, np.int32)
    for query in range(size):
        lists[0, lengths[0]] = query
        labels[query] = tree.NONE if question.goal == COUNT else table.labels[probe.rows[query]]
        lengths[0] += table.alive[probe.rows[query]]

    enough = 2 * question.enough - 1  # a row can be closed once as a query, once as an object
    most_pairs = size + BITS + min(enough + (BATCH + QUEUED) * BITS, probe.last - probe.first)
    queue = Queue(
        probe.rows,
        labels,
        np.zeros(size, np.bool_),
        np.empty(BATCH + QUEUED, np.uint32),
        np.empty(BATCH + QUEUED, np.int32),
        np.empty((BATCH + QUEUED + 2, WORDS), np.uint64),
        np.empty((most_pairs, 2), np.int32),
    )
    findings, visits, waiting, number = Findings(0, 0, 0, -1), 0, 0, 0
    while number < len(leaves.nodes):
        node = leaves.nodes[number]
        depth, count = node[tree.DEPTH], 0
        queries = lists[depth + 1]
        if node[tree.LAST] > probe.first and node[tree.FIRST] < probe.last:
            arrived = lists[depth, : lengths[depth]]
            count = _keep_in_reach(node, probe, reaches, floors, arrived, queries)
            count = _drop_answered(node, question, queue, queries[:count])
        lengths[depth + 1] = count
        number = number + 1 if count else node[tree.NEXT]
        if node[tree.LEAF] == tree.NONE or node[tree.FIRST] < probe.first:
            continue
        visits += count
        for start in range(0, count, BATCH):
            batch = queries[start : min(start + BATCH, count)]
            waiting = _filter(leaves, node, probe.position, reaches, batch, offsets, queue, waiting)
            if waiting >= QUEUED:
                findings, waiting = confirm(table, leaves, question, queue, waiting, findings), 0
                if findings.pairs >= enough or findings.failures > probe.most_failures:
                    number = len(leaves.nodes)
                    break
    findings = confirm(table, leaves, question, queue, waiting, findings)
    return queue.pairs[: findings.pairs], visits, findings.tests, findings.failures
