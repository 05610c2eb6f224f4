"""Sorts objects into a tree of leaves, so that a query can pass most of them by.

Nodes are rows of one array, in depth-first order. A node holds the objects at positions FIRST to
LAST, and its descendants are the nodes up to NEXT. None of its objects has a key below BOUND on
SIDE, so a query that cannot reach BOUND skips it.
"""

import numpy as np

from streamred.engine.arrays import Ints
from streamred.engine.compile import inlined, kernel
from streamred.engine.keys import OPEN, SHUT
from streamred.engine.simd import BITS, LANES, Keys, count_at_least

FIRST, LAST, DEPTH, SIDE, BOUND, NEXT, LEAF, LABEL, SETTLED = range(9)
FIELDS = 9
NONE = -1  # as SIDE, no bound; as LEAF, an inner node; as LABEL, several labels

SAMPLE = 4 * LANES


@inlined
def sort_sample(sample: Keys, out: Keys) -> None:
    """Sort a multiple of LANES keys by counting, which has no branch to mispredict."""
    size = len(sample)
    for place in range(size):
        out[place] = OPEN
    for place in range(size):
        at_least = 0
        for at in range(0, size, LANES):
            at_least += count_at_least(sample, at, sample[place])
        out[size - at_least] = sample[place]
    for place in range(1, size):  # equal keys fell on the first of their places
        out[place] = max(out[place], out[place - 1])


@inlined
def _judge_cut(starts: Keys, ends: Keys, ordered: Keys) -> tuple[int, int]:
    """A cut near the median start, and how many pairs of the sample it would keep apart."""
    sort_sample(starts, ordered)
    missing = 0
    while missing < SAMPLE - 1 and ordered[missing] == OPEN:
        missing += 1
    median = (missing + SAMPLE) // 2
    while median < SAMPLE - 1 and ordered[median] == ordered[missing]:
        median += 1
    cut, bound, left = ordered[median], SHUT, 0
    for place in range(SAMPLE):
        goes_left = (starts[place] < cut) & (starts[place] != OPEN)
        left += goes_left
        bound = min(bound, ends[place] if goes_left else SHUT)
    skip_left = skip_right = 0
    for place in range(SAMPLE):
        skip_left += bound > ~starts[place]
        skip_right += cut > ~ends[place]
    return int(cut), left * skip_left + (SAMPLE - missing - left) * skip_right


@inlined
def _choose_cut(keys: Keys, order: Ints, sample: Keys, ordered: Keys) -> tuple[int, int]:
    for place in range(SAMPLE):
        chosen = order[(2 * place + 1) * len(order) // (2 * SAMPLE)]
        for side in range(keys.shape[1]):
            sample[side, place] = keys[chosen, side]
    best_side, best_cut, most = NONE, 0, 0
    for side in range(0, keys.shape[1], 2):
        cut, kept_apart = _judge_cut(sample[side], sample[side + 1], ordered)
        if kept_apart > most:
            best_side, best_cut, most = side, cut, kept_apart
    return best_side, best_cut


@inlined
def _partition(keys: Keys, order: Ints, side: int, cut: int, spare: Ints) -> tuple[int, int]:
    """Move the objects that start below the cut to the front; return their count and bound."""
    left, right, bound = 0, 0, SHUT
    for place in range(len(order)):
        chosen = np.uint64(order[place])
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
    waiting: Ints, count: int, first: int, last: int, depth: int, side: int, bound: int
) -> int:
    waiting[count, FIRST], waiting[count, LAST], waiting[count, DEPTH] = first, last, depth
    waiting[count, SIDE], waiting[count, BOUND] = side, bound
    return count + (last > first)


@kernel
def plant(keys: Keys, order: Ints, nodes: Ints, spare: Ints, sample: Keys) -> int:
    """Permute `order` into leaves and fill `nodes`, up to BOUND. Returns the number of nodes."""
    waiting = nodes[::-1]  # a stack that grows down from the end, and never meets the nodes
    count, planted = _push(waiting, 0, 0, len(order), 0, NONE, OPEN), 0
    while count:
        count -= 1
        for field in range(BOUND + 1):
            nodes[planted, field] = waiting[count, field]
        first, last = nodes[planted, FIRST], nodes[planted, LAST]
        depth = nodes[planted, DEPTH] + 1
        planted += 1
        if last - first <= BITS:
            continue
        side, cut = _choose_cut(keys, order[first:last], sample, sample[-1])
        if side == NONE:
            middle = first + (last - first + BITS) // (2 * BITS) * BITS
            count = _push(waiting, count, middle, last, depth, NONE, OPEN)
            count = _push(waiting, count, first, middle, depth, NONE, OPEN)
            continue
        left, bound = _partition(keys, order[first:last], side, cut, spare)
        count = _push(waiting, count, first + left, last, depth, side, cut)
        missing = 0
        if bound == OPEN and left > 2 * BITS:
            # Missing values match every query, so they would leave this child without a bound.
            missing, _ = _partition(keys, order[first : first + left], side, OPEN + 1, spare)
            _, bound = _partition(keys, order[first + missing : first + left], side, cut, spare)
        count = _push(waiting, count, first + missing, first + left, depth, side + 1, bound)
        count = _push(waiting, count, first, first + missing, depth, NONE, OPEN)
    return planted


@kernel
def summarise(nodes: Ints, rows: Ints, labels: Ints, blockers: Ints) -> int:
    """Fill the nodes' other fields, children first. Returns the number of leaves."""
    leaves = 0
    for node in range(len(nodes) - 1, -1, -1):
        first, last = nodes[node, FIRST], nodes[node, LAST]
        label, settled, after = labels[first], True, node + 1
        while after < len(nodes) and nodes[after, DEPTH] > nodes[node, DEPTH]:
            label = label if nodes[after, LABEL] == label else NONE
            settled &= nodes[after, SETTLED] != 0
            after = nodes[after, NEXT]
        is_leaf = after == node + 1
        if is_leaf:
            for place in range(first, last):
                label = label if labels[place] == label else NONE
                settled = settled and blockers[rows[place]] >= 0
        nodes[node, NEXT], nodes[node, LABEL], nodes[node, SETTLED] = after, label, settled
        nodes[node, LEAF] = leaves if is_leaf else NONE
        leaves += is_leaf
    return leaves
