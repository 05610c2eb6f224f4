"""Sorts objects into a tree of leaves, so that a query can pass most of them by.

Nodes are rows of one array, in depth-first order. A node holds the objects at positions FIRST to
LAST, and its descendants are the nodes up to NEXT. None of its objects has a key below BOUND on
SIDE, so a query that cannot reach BOUND skips it. Nor does any start above CEILING on that range,
so a query whose floor is higher skips it too.
"""

import numpy as np

from streamred.engine.index.keys import OPEN, SHUT, floor_of
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import BITS, LANES, Keys
from streamred.jit.threads import spread
from streamred.model.arrays import Bools, Ints, aligned

FIRST, LAST, DEPTH, SIDE, BOUND, CEILING, NEXT, LEAF, LABEL, SETTLED = range(10)
FIELDS = 10
NONE = -1  # as SIDE, no bound; as LEAF, an inner node; as LABEL, several labels

# As SETTLED: all its objects are boundary, which closes them for every search; or all had a partner
# in the search that last looked.
BOUNDARY, CLOSED = 1, 2

SAMPLE = 64  # rows from which a cut is chosen; a power of two, for `sort_lines`
FULL_LEAF = BITS * 7 // 8  # cuts come from a sample, so leave them some room


@inlined
def _sampled(rows: Ints, place: int, size: int) -> int:
    return int(rows[(2 * place + 1) * len(rows) // (2 * size)])


@inlined
def sample_lines(keys: Keys, rows: Ints, out: Keys) -> None:
    for place in range(len(out)):
        row = _sampled(rows, place, len(out))
        simd.store(out, place * LANES, simd.load_line(keys, row * LANES))


@inlined
def sort_lines(lines: Keys) -> None:
    """Sort every lane at once, by a bitonic network. The number of lines is a power of two."""
    run = 2
    while run <= len(lines):
        step, flip = run // 2, run - 1
        while step:
            for pair in range(len(lines) // 2):
                low = pair + (pair & -step)
                x = simd.load_line(lines, low * LANES)
                y = simd.load_line(lines, (low ^ flip) * LANES)
                simd.store(lines, low * LANES, simd.least(x, y))
                simd.store(lines, (low ^ flip) * LANES, simd.greatest(x, y))
            step = flip = step // 2
        run *= 2


@inlined
def _judge_cut(
    sample: Keys, ordered: Keys, stretch: float, side: int, share: float
) -> tuple[int, int]:
    """A cut with about `share` of the starts below it, and how many pairs it keeps apart."""
    missing = 0
    while missing < SAMPLE - 1 and ordered[missing, side] == OPEN:
        missing += 1
    rank = missing + int((SAMPLE - missing) * share)
    while rank < SAMPLE - 1 and ordered[rank, side] == ordered[missing, side]:
        rank += 1
    cut, bound, left = ordered[rank, side], SHUT, 0
    for place in range(SAMPLE):
        goes_left = (sample[place, side] < cut) & (sample[place, side] != OPEN)
        left += goes_left
        bound = min(bound, sample[place, side + 1] if goes_left else SHUT)
    skip_left = skip_right = 0
    for place in range(SAMPLE):
        start, end = sample[place, side], ~sample[place, side + 1]
        skip_left += (bound > ~start) | (floor_of(start, end, stretch) >= cut)
        skip_right += cut > end
    return int(cut), left * skip_left + (SAMPLE - missing - left) * skip_right


@inlined
def _choose_cut(keys: Keys, stretch: float, rows: Ints, scratch: Keys) -> tuple[int, int]:
    sample, ordered = scratch[0], scratch[1]
    sample_lines(keys, rows, sample)
    sample_lines(keys, rows, ordered)
    sort_lines(ordered)
    leaves = max(len(rows) // FULL_LEAF + 1, 2)
    best_side, best_cut, most = NONE, 0, 0
    for side in range(0, LANES, 2):
        cut, kept_apart = _judge_cut(sample, ordered, stretch, side, leaves // 2 / leaves)
        if kept_apart > most:
            best_side, best_cut, most = side, cut, kept_apart
    return best_side, best_cut


@inlined
def _partition(keys: Keys, order: Ints, side: int, cut: int, spare: Ints) -> tuple[int, int]:
    """Move the objects that start below the cut to the front; return their count and bound."""
    left, right, bound = 0, 0, SHUT
    for place in range(len(order)):
        chosen = np.uint64(order[place])
        simd.prefetch(keys, order[min(place + 48, len(order) - 1)] * LANES)
        goes_left = keys[chosen, np.uint64(side)] < cut
        bound = min(bound, keys[chosen, np.uint64(side + 1)] if goes_left else SHUT)
        order[np.uint64(left)] = spare[np.uint64(right)] = chosen
        left += goes_left
        right += not goes_left
    for place in range(right):
        order[left + place] = spare[place]
    return left, bound


@inlined
def _push(
    waiting: Ints,
    count: int,
    first: int,
    last: int,
    depth: int,
    side: int,
    bound: int,
    ceiling: int,
) -> int:
    waiting[count, FIRST], waiting[count, LAST], waiting[count, DEPTH] = first, last, depth
    waiting[count, SIDE], waiting[count, BOUND], waiting[count, CEILING] = side, bound, ceiling
    return count + (last > first)


@kernel
def _split(
    keys: Keys, stretch: float, order: Ints, most: int, nodes: Ints, spare: Ints, sample: Keys
) -> int:
    """Split `order` into leaves of at most `most` rows. Returns the number of nodes."""
    waiting = nodes[::-1]  # a stack that grows down from the end, and never meets the nodes
    count, done = _push(waiting, 0, 0, len(order), 0, NONE, OPEN, SHUT), 0
    while count:
        count -= 1
        for field in range(CEILING + 1):
            nodes[done, field] = waiting[count, field]
        first, last = nodes[done, FIRST], nodes[done, LAST]
        depth = nodes[done, DEPTH] + 1
        done += 1
        if last - first <= most:
            continue
        side, cut = (
            _choose_cut(keys, stretch, order[first:last], sample) if len(keys) else (NONE, 0)
        )
        if side == NONE:
            middle = first + (last - first + BITS) // (2 * BITS) * BITS
            count = _push(waiting, count, middle, last, depth, NONE, OPEN, SHUT)
            count = _push(waiting, count, first, middle, depth, NONE, OPEN, SHUT)
            continue
        left, bound = _partition(keys, order[first:last], side, cut, spare)
        count = _push(waiting, count, first + left, last, depth, side, cut, SHUT)
        missing = 0
        if bound == OPEN and left > 2 * BITS:
            # Missing values match every query, so they would leave this child without a bound.
            missing, _ = _partition(keys, order[first : first + left], side, OPEN + 1, spare)
            _, bound = _partition(keys, order[first + missing : first + left], side, cut, spare)
        start, ceiling = first + missing, SHUT if bound == OPEN else cut - 1
        count = _push(waiting, count, start, first + left, depth, side + 1, bound, ceiling)
        count = _push(waiting, count, first, start, depth, NONE, OPEN, SHUT)
    return done


def build(keys: Keys, stretch: float, rows: Ints) -> Ints:
    """Permute `rows` into leaves, and return the nodes, filled up to CEILING.

    A large tree gets its top levels first, and then its subtrees on all cores.
    """

    def split(order: Ints, most: int) -> Ints:
        nodes = np.empty((2 * len(order) + 4, FIELDS), np.int32)  # untouched pages cost nothing
        scratch = np.empty_like(order), aligned((2, SAMPLE, LANES), np.int32)
        return nodes[: _split(keys, stretch, order, most, nodes, *scratch)].copy()

    def subtree(node: Ints) -> Ints:
        if node[LAST] - node[FIRST] > largest_subtree:
            return node[None]
        nodes = split(rows[node[FIRST] : node[LAST]], BITS)
        nodes[:, : DEPTH + 1] += node[[FIRST, FIRST, DEPTH]]
        nodes[0] = node
        return nodes

    if len(rows) < 64 * BITS:
        return split(rows, BITS)
    largest_subtree = min(len(rows) * 3 // 5, 512 * BITS)
    return np.concatenate(spread(subtree, list(split(rows, largest_subtree))))


@kernel
def summarise(nodes: Ints, labels: Ints) -> int:
    """Fill the nodes' other fields, children first. Returns the number of leaves."""
    leaves = 0
    for node in range(len(nodes) - 1, -1, -1):
        label, after = labels[nodes[node, FIRST]], node + 1
        while after < len(nodes) and nodes[after, DEPTH] > nodes[node, DEPTH]:
            label = label if nodes[after, LABEL] == label else NONE
            after = nodes[after, NEXT]
        is_leaf = after == node + 1
        for place in range(nodes[node, FIRST], nodes[node, LAST] if is_leaf else 0):
            label = label if labels[place] == label else NONE
        nodes[node, NEXT], nodes[node, LABEL], nodes[node, SETTLED] = after, label, 0
        nodes[node, LEAF] = leaves if is_leaf else NONE
        leaves += is_leaf
    return leaves


@kernel
def note_closed(nodes: Ints, rows: Ints, alive: Bools, blockers: Ints, partners: Ints) -> None:
    """Bring SETTLED up to date, children first. A leaf that is all boundary is not read again."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, SETTLED] & BOUNDARY:
            continue
        settled, child = BOUNDARY | CLOSED, node + 1
        while child < nodes[node, NEXT]:
            settled &= nodes[child, SETTLED]
            child = nodes[child, NEXT]
        place = nodes[node, LAST] if nodes[node, LEAF] == NONE else nodes[node, FIRST]
        while settled and place < nodes[node, LAST]:
            row = rows[place]
            if alive[row] and blockers[row] < 0:
                settled &= CLOSED if partners[row] >= 0 else 0
            place += 1
        nodes[node, SETTLED] = settled
