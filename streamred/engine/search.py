"""The kernel that finds similar objects in a segment.

Queries go down the tree together, so each leaf is read once. A leaf's bitmaps rule out nearly all
of its objects, and the exact test decides the rest.

An object is *open* until it has a partner: an object of another class that is similar to it. One
partner is all that anyone needs, so a pair is reported only if it closes an object. That keeps the
work linear where nearly everything is similar.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamred.engine import simd, tree
from streamred.engine.arrays import Bools, Ints
from streamred.engine.bands import BAND
from streamred.engine.compile import inlined, kernel
from streamred.engine.keys import SHUT
from streamred.engine.relation import Table, similar_on
from streamred.engine.segment import Leaves
from streamred.engine.simd import BITS, LANES, WORDS, Keys, Words

Queries = NDArray[np.uint32]  # places in `Probe.rows`, ascending

FOREIGN = -(2**40)
BATCH = 64  # queries whose candidates are in the cache at once
ALL, ONE, EMPTY = np.uint64(2**64 - 1), np.uint64(1), np.uint64(0)

# Rows of the masks that follow the batch's own.
LIVING, UNPAIRED = BATCH, BATCH + 1


# Goals: a partner for each open query; also for each open object that a query is similar to;
# each query's lowest partner, in `tally[row, 0]`; its similar objects, in `tally[row, label]`.
ONE_WAY, BOTH_WAYS, EARLIEST, COUNT = range(4)


class Question(NamedTuple):
    goal: int
    attributes: Ints
    partners: Ints  # for each row of the table; negative while it is open
    enough: int  # it may stop once this many objects are closed
    tally: Ints


class Probe(NamedTuple):
    """Queries, and the part of a segment to put them to."""

    rows: Ints
    keys: Keys  # of every row: (bands, rows, LANES)
    floors: Keys
    blind: Keys  # (bands, LANES): SHUT in the lanes that must not filter, and else OPEN
    first: int  # the leaves that start at these positions
    last: int
    position: int  # of the first query, if they are a run of this segment's own rows, or FOREIGN
    patience: int  # give up after this many exact tests have failed


class Scratch(NamedTuple):
    reaches: Keys  # (bands, queries, LANES)
    floors: Keys
    closed: Bools
    batch: Queries
    offsets: Keys
    masks: Words


@inlined
def _filter(leaves: Leaves, leaf: int, own: int, scratch: Scratch, queries: Queries) -> int:
    """Put the queries that have candidates in `batch`, and those in `masks`. Returns how many."""
    reaches, batch, offsets, masks = scratch.reaches, scratch.batch, scratch.offsets, scratch.masks
    count = len(queries)
    for place in range(count):
        batch[place] = queries[place]
    if not len(reaches):
        for place in range(count):
            simd.store(masks, place * WORDS, simd.load_set(masks, LIVING * WORDS))
    for band in range(len(reaches)):
        if not count:
            break
        ladder = simd.load_ladder(leaves.ladders[leaf, band], 0)
        sets, reach = leaves.sets[leaf, band], reaches[band]
        for place in range(count):
            line = simd.load_line(reach, batch[place] * LANES)
            simd.store(offsets, place * LANES, simd.climb(ladder, line))
        kept = 0
        for place in range(count):
            mask = simd.load_set(masks, (place if band else LIVING) * WORDS)
            mask = simd.both(mask, simd.bits_from(own + batch[place] + 1))
            for lane in range(LANES):
                mask = simd.both(mask, simd.load_set(sets, offsets[place, lane]))
            if simd.any_set(mask):
                batch[kept] = batch[place]
                simd.store(masks, kept * WORDS, mask)
                kept += 1
        count = kept
    return count


@inlined
def _confirm(
    table: Table, leaves: Leaves, first: int, question: Question, x: int, place: int,
    scratch: Scratch, pairs: Ints, found: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Test one query's candidates exactly. Returns the new `found`, the tests and the failures."""
    masks, query, tests, failures = scratch.masks, scratch.batch[place], 0, 0
    counting = question.goal == COUNT
    scratch.closed[query] |= question.partners[x] >= 0
    for word in range(WORDS):
        candidates = masks[place, word] & masks[LIVING, word]
        if scratch.closed[query]:
            candidates &= masks[UNPAIRED, word]
        if candidates and not counting:
            candidates &= simd.which_differ(leaves.labels, first + 64 * word, table.labels[x])
        while candidates:
            offset = simd.lowest_bit(candidates)
            bit = ONE << np.uint64(offset)
            candidates &= ~bit
            y = leaves.rows[first + 64 * word + offset]
            if not table.alive[y]:
                masks[LIVING, word] &= ~bit
                continue
            if scratch.closed[query] and question.partners[y] >= 0:
                masks[UNPAIRED, word] &= ~bit
                continue
            if question.goal == EARLIEST and y >= question.tally[x, 0]:
                return found, tests, failures  # a leaf's rows ascend
            agreed = 0
            while agreed < len(question.attributes):
                if not similar_on(table, x, y, question.attributes[agreed]):
                    break
                agreed += 1
            tests += 1
            if agreed < len(question.attributes):
                failures += 1
            elif counting:
                question.tally[x, table.labels[y]] += 1
            elif question.goal == EARLIEST:
                question.tally[x, 0] = y
            else:
                pairs[found, 0], pairs[found, 1] = x, y
                found += 1
                scratch.closed[query] = True
                masks[UNPAIRED, word] &= ~bit
                candidates &= masks[UNPAIRED, word]
    return found, tests, failures


@inlined
def _admit(node: Ints, probe: Probe, scratch: Scratch, queries: Queries, out: Queries) -> int:
    """Copy the queries that can reach the node, and count them."""
    size, count, side = len(queries), 0, node[tree.SIDE]
    while size and probe.position + queries[size - 1] >= node[tree.LAST]:
        size -= 1  # the node's objects will find that query, when it is their turn
    if side == tree.NONE or not len(probe.blind) or probe.blind[0, side] == SHUT:
        for place in range(size):
            out[place] = queries[place]
        return size
    reach, bound = scratch.reaches[0, :, side], node[tree.BOUND]
    floors, ceiling = scratch.floors[:, side // 2], node[tree.CEILING]
    for place in range(size):
        query = queries[place]
        out[np.uint64(count)] = query
        count += (bound <= reach[query]) & (ceiling == SHUT or floors[query] <= ceiling)
    return count


@inlined
def _dismiss(
    node: Ints, table: Table, question: Question, probe: Probe, scratch: Scratch, queries: Queries
) -> int:
    """Drop the queries that have nothing to gain from the node's objects, and count the rest."""
    open_only = node[tree.SETTLED] != 0 or question.goal == ONE_WAY
    if question.goal == COUNT or not (open_only or node[tree.LABEL] != tree.NONE):
        return len(queries)
    kept = 0
    for place in range(len(queries)):
        query = queries[np.uint64(kept)] = queries[place]
        row = np.uint64(probe.rows[query])
        closed = open_only and (scratch.closed[query] | (question.partners[row] >= 0))
        kept += (table.labels[row] != node[tree.LABEL]) & (not closed)
    return kept


@inlined
def _enlist(probe: Probe, scratch: Scratch) -> None:
    """Gather the queries' keys side by side."""
    rows = probe.rows
    for band in range(len(scratch.reaches)):
        keys, blind = probe.keys[band], simd.load_line(probe.blind, band * LANES)
        for query in range(len(rows)):
            row, soon = rows[query], rows[min(query + 32, len(rows) - 1)]
            simd.prefetch(keys, soon * LANES)
            reach = simd.mirrored(simd.load_line(keys, row * LANES))
            simd.store(scratch.reaches[band], query * LANES, simd.greatest(reach, blind))
            if not band:
                simd.prefetch(probe.floors, soon * BAND)
                for number in range(BAND):
                    scratch.floors[query, number] = probe.floors[np.uint64(row), number]


@kernel
def _aligned_lines(count: int) -> Keys:
    memory = np.empty((count + 1) * LANES, np.int32)
    return memory[-np.int64(memory.ctypes.data) % 64 // 4 :][: count * LANES]


@kernel
def search(
    table: Table, leaves: Leaves, question: Question, probe: Probe
) -> tuple[Ints, int, int, int]:
    """Returns pairs of a query's row and its partner's, the leaf visits, the tests and failures."""
    size, bands, masks = len(probe.rows), len(probe.blind), np.empty((BATCH + 2, WORDS), np.uint64)
    scratch = Scratch(
        _aligned_lines(bands * size).reshape((bands, size, LANES)),
        np.empty((size, BAND), np.int32),
        np.zeros(size, np.bool_),
        np.empty(BATCH, np.uint32),
        np.empty((BATCH, LANES), np.int32),
        masks,
    )
    # The queries that have reached each depth of the path from the root.
    lists = np.empty((leaves.depth + 2, size), np.uint32)
    lengths = np.empty(leaves.depth + 2, np.int64)
    lengths[0] = size
    for query in range(size):
        lists[0, query] = query
    _enlist(probe, scratch)

    enough = 2 * question.enough - 1  # a row can be closed once as a query, once as an object
    pairs = np.empty((size + BITS + min(enough, probe.last - probe.first), 2), np.int32)
    found = visits = tests = failures = number = 0
    while number < len(leaves.nodes) and found < enough and failures <= probe.patience:
        node = leaves.nodes[number]
        first, depth, count = node[tree.FIRST], node[tree.DEPTH], 0
        queries = lists[depth + 1]
        if node[tree.LAST] > probe.first and first < probe.last:
            count = _admit(node, probe, scratch, lists[depth, : lengths[depth]], queries)
            count = _dismiss(node, table, question, probe, scratch, queries[:count])
        lengths[depth + 1] = count
        number = number + 1 if count else node[tree.NEXT]
        if not count or node[tree.LEAF] == tree.NONE or first < probe.first:
            continue

        visits += count
        for word in range(WORDS):
            objects = min(max(node[tree.LAST] - first - 64 * word, 0), 64)
            masks[LIVING, word] = ALL >> np.uint64(64 - objects) if objects else EMPTY
            masks[UNPAIRED, word] = EMPTY if question.goal == ONE_WAY else ALL
        for start in range(0, count, BATCH):
            if found >= enough or failures > probe.patience:
                break
            for place in range(
                _filter(
                    leaves,
                    node[tree.LEAF],
                    probe.position - first,
                    scratch,
                    queries[start : min(start + BATCH, count)],
                )
            ):
                x = probe.rows[scratch.batch[place]]
                if not table.alive[x]:
                    continue
                found, tested, failed = _confirm(
                    table, leaves, first, question, x, place, scratch, pairs, found
                )
                tests += tested
                failures += failed
    return pairs[:found], visits, tests, failures
