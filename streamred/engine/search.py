"""The kernel that finds similar objects in a segment.

Queries go down the tree together, so each leaf is read once. A leaf's bitmaps rule out nearly all
of its objects, and the exact test decides the rest.

An object is *open* until it has a partner: an object of another class that is similar to it. One
partner is all that anyone needs, so a pair is reported only if it closes an object. That keeps the
work linear where nearly everything is similar.
"""

from typing import NamedTuple

import numpy as np

from streamred.engine import simd, tree
from streamred.engine.arrays import Bools, Ints
from streamred.engine.compile import inlined, kernel
from streamred.engine.relation import Table, similar_on
from streamred.engine.segment import LEVELS, Leaves
from streamred.engine.simd import BITS, LANES, WORDS, Keys, Words

STAGE = 8  # sides tested between two looks at which queries still have candidates
BATCH = 256  # queries whose candidates are in the cache at once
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
    keys: Keys
    sides: Ints  # the segment's sides to filter on, in whole stages
    opposite: Ints  # for each side of the segment, the column of `keys` to test it with, or NONE
    first: int  # the leaves that start at these positions
    last: int
    patience: int  # give up after this many exact tests have failed


class Scratch(NamedTuple):
    labels: Ints
    closed: Bools
    batch: Ints
    masks: Words


@inlined
def _filter(leaves: Leaves, leaf: int, probe: Probe, batch: Ints, count: int, masks: Words) -> int:
    """Narrow each query's mask. Moves those with candidates to the front, and counts them."""
    keys, marks, sets = probe.keys, leaves.marks, leaves.sets
    for stage in range(0, len(probe.sides), STAGE):
        kept = 0
        for place in range(count):
            query = batch[place]
            mask = simd.load(masks, place * WORDS)
            for step in range(STAGE):
                side = probe.sides[np.uint64(stage + step)]
                at = leaf * marks.shape[1] + side
                key = keys[query, np.uint64(probe.opposite[np.uint64(side)])]
                level = simd.count_at_least(marks, at * LANES, key)
                mask = simd.both(mask, simd.load(sets, (at * LEVELS + level) * WORDS))
            batch[np.uint64(kept)] = query
            simd.store(masks, kept * WORDS, mask)
            kept += simd.any_set(mask)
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
    for word in range(WORDS):
        candidates = masks[place, word] & masks[LIVING, word]
        if candidates and not counting:
            candidates &= simd.which_differ(leaves.labels, first + 64 * word, scratch.labels[query])
        while True:
            if scratch.closed[query]:
                candidates &= masks[UNPAIRED, word]
            if not candidates:
                break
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
    return found, tests, failures


@inlined
def _admit(
    node: Ints, question: Question, probe: Probe, scratch: Scratch, queries: Ints, out: Ints
) -> int:
    """Copy the queries that may find something below the node, and count them."""
    column = tree.NONE if node[tree.SIDE] == tree.NONE else probe.opposite[node[tree.SIDE]]
    count = 0
    if column == tree.NONE:
        count = len(queries)
        for place in range(count):
            out[place] = queries[place]
    else:
        keys, reach = probe.keys, ~node[tree.BOUND]
        for place in range(len(queries)):
            query = queries[place]
            out[np.uint64(count)] = query
            count += keys[query, np.uint64(column)] <= reach
    open_only = node[tree.SETTLED] != 0 or question.goal == ONE_WAY
    if question.goal == COUNT or not (open_only or node[tree.LABEL] != tree.NONE):
        return count
    kept = 0
    for place in range(count):
        query = out[place]
        out[np.uint64(kept)] = query
        kept += (scratch.labels[query] != node[tree.LABEL]) & ~(open_only & scratch.closed[query])
    return kept


@kernel
def search(
    table: Table, leaves: Leaves, question: Question, probe: Probe
) -> tuple[Ints, int, int, int]:
    """Returns pairs of a query's row and its partner's, the leaf visits, the tests and failures."""
    size = len(probe.rows)
    masks = np.empty((BATCH + 2, WORDS), np.uint64)
    scratch = Scratch(
        np.empty(size, np.int32), np.empty(size, np.bool_), np.empty(BATCH, np.uint32), masks
    )
    # The queries that have reached each depth of the path from the root.
    lists = np.empty((leaves.depth + 2, size), np.uint32)
    lengths = np.empty(leaves.depth + 2, np.int64)
    lengths[0] = 0
    for query in range(size):
        row = probe.rows[query]
        scratch.labels[query] = table.labels[row]
        scratch.closed[query] = question.partners[row] >= 0
        lists[0, lengths[0]] = query
        lengths[0] += table.alive[row]

    enough = 2 * question.enough - 1  # a row can be closed once as a query, once as an object
    pairs = np.empty((size + BITS + min(enough, probe.last - probe.first), 2), np.int32)
    found = visits = tests = failures = number = 0
    while number < len(leaves.nodes) and found < enough and failures <= probe.patience:
        node = leaves.nodes[number]
        first, depth, count = node[tree.FIRST], node[tree.DEPTH], 0
        if node[tree.LAST] > probe.first and first < probe.last:
            count = _admit(
                node, question, probe, scratch, lists[depth, : lengths[depth]], lists[depth + 1]
            )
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
            batched = 0
            for place in range(start, min(start + BATCH, count)):
                query = lists[depth + 1, place]
                mask = simd.load(masks, (UNPAIRED if scratch.closed[query] else LIVING) * WORDS)
                mask = simd.both(mask, simd.load(masks, LIVING * WORDS))
                scratch.batch[np.uint64(batched)] = query
                simd.store(masks, batched * WORDS, mask)
                batched += simd.any_set(mask)
            for place in range(
                _filter(leaves, node[tree.LEAF], probe, scratch.batch, batched, masks)
            ):
                x = probe.rows[scratch.batch[place]]
                found, tested, failed = _confirm(
                    table, leaves, first, question, x, place, scratch, pairs, found
                )
                tests += tested
                failures += failed
    return pairs[:found], visits, tests, failures
