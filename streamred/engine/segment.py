"""An index of one run of rows: a tree whose leaves are bitmaps.

For each side, a leaf keeps LANES quantiles of its own keys, the *marks*, and for each mark the set
of its objects whose key is below it. One comparison finds the first mark beyond a query's reach,
and one AND with that mark's set tests all BITS objects. As marks are local, skew, drift and scale
do not matter.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamred.engine import tree
from streamred.engine.arrays import Floats, Ints
from streamred.engine.compile import inlined, kernel
from streamred.engine.keys import SHUT, fill_keys, sides_per_attribute
from streamred.engine.relation import Table
from streamred.engine.simd import BITS, LANES, WORDS, Keys, Words, which_below
from streamred.engine.threads import slices, spread

LEVELS = LANES + 1  # the last set has every object


class Leaves(NamedTuple):
    """A segment as kernels take it. `rows` and `labels` are in the order of the leaves."""

    nodes: Ints
    rows: Ints
    labels: Ints
    marks: Keys  # (leaves, sides, LANES), complemented, to compare with a query's keys as they are
    sets: Words  # (leaves, sides, LEVELS, WORDS)
    depth: int


@dataclass(eq=False)
class Segment:
    start: int  # it has the rows from `start` to `stop` that were alive when it was built
    stop: int
    attributes: tuple[int, ...]
    leaves: Leaves
    keys: Keys  # (objects, sides), in the order of the leaves
    ranges: list[int]  # the first side of each range, the most selective first
    rent: float = 0  # work that merging it with the later segments would have saved
    plans: dict[tuple[tuple[int, ...], ...], tuple[Ints, Ints]] = field(default_factory=dict)


def aligned(shape: tuple[int, ...], dtype: type[np.int32 | np.uint64]) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector lies across two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@inlined
def _fill_side(leaves: Leaves, leaf: int, side: int, column: Keys, size: int, sample: Keys) -> None:
    least = SHUT
    for place in range(BITS):
        least = min(least, column[place])
    for place in range(2 * LANES):
        sample[0, place] = column[(2 * place + 1) * size // (4 * LANES)]
    tree.sort_sample(sample[0], sample[1])
    for level in range(LANES):
        mark = sample[1, 2 * level] if level else least
        leaves.marks[leaf, side, level] = ~mark
        for word in range(WORDS):
            leaves.sets[leaf, side, level, word] = which_below(column, 64 * word, mark)
    for word in range(WORDS):
        leaves.sets[leaf, side, LANES, word] = ~np.uint64(0)


@kernel
def _fill_leaves(
    leaves: Leaves,
    nodes: Ints,
    unsorted: Keys,
    order: Ints,
    keys: Keys,
    columns: Keys,
    sample: Keys,
) -> None:
    sides = keys.shape[1]
    for node in range(len(nodes)):
        leaf, first, last = nodes[node, tree.LEAF], nodes[node, tree.FIRST], nodes[node, tree.LAST]
        if leaf == tree.NONE:
            continue
        for place in range(first, last):
            source, target = np.uint64(order[place]), np.uint64(place)
            for side in range(sides):
                keys[target, side] = unsorted[source, side]
        block = keys[first:last]
        for side in range(sides):
            for place in range(len(block)):
                columns[place] = block[place, side]
            for place in range(len(block), BITS):
                columns[place] = SHUT
            _fill_side(leaves, leaf, side, columns, len(block), sample)


def keys_of(table: Table, rows: Ints, attributes: Ints, origins: Floats) -> Keys:
    keys = np.empty((len(rows), len(attributes) * sides_per_attribute(table)), np.int32)
    if len(rows) < 8192:
        fill_keys(table, rows, attributes, origins, keys)
    else:
        parts = slices(len(rows), 4096)
        spread(lambda part: fill_keys(table, rows[part], attributes, origins, keys[part]), parts)
    return keys


def _by_selectivity(keys: Keys) -> list[int]:
    sample = keys[:: len(keys) // 32 + 1]
    reaches = sample[:, None, ::2] <= ~sample[None, :, 1::2]
    # A range fails on at most one side, so counting one side of every ordered pair is enough.
    return [2 * int(first) for first in np.argsort(reaches.sum(axis=(0, 1)), kind="stable")]


def build(
    table: Table,
    start: int,
    stop: int,
    attributes: tuple[int, ...],
    origins: Floats,
    blockers: Ints,
) -> Segment:
    """Index the living rows of a run. `blockers` says which of them are boundary objects."""
    rows = np.arange(start, stop, dtype=np.int32)[table.alive[start:stop]]
    size = len(rows)
    unsorted = keys_of(table, rows, np.array(attributes, np.int64), origins)
    sides = unsorted.shape[1]

    order = np.arange(size, dtype=np.int32)
    nodes = np.empty((2 * size + 4, tree.FIELDS), np.int32)  # untouched pages cost nothing
    sample = np.empty((sides + 1, tree.SAMPLE), np.int32)
    nodes = nodes[: tree.plant(unsorted, order, nodes, np.empty_like(order), sample)].copy()
    rows = rows[order]
    labels = np.zeros(size + 64, np.int32)  # a search reads them 64 at a time
    labels[:size] = table.labels[rows]
    count = tree.summarise(nodes, rows, labels, blockers)

    marks = aligned((count, sides, LANES), np.int32)
    sets = aligned((count, sides, LEVELS, WORDS), np.uint64)
    leaves = Leaves(nodes, rows, labels, marks, sets, int(nodes[:, tree.DEPTH].max(initial=0)))
    keys = np.empty_like(unsorted)

    def fill(part: slice) -> None:
        scratch = aligned((BITS,), np.int32), np.empty((2, 2 * LANES), np.int32)
        _fill_leaves(leaves, nodes[part], unsorted, order, keys, *scratch)

    spread(fill, slices(len(nodes), 24))
    return Segment(start, stop, attributes, leaves, keys, _by_selectivity(keys))


class Tail:
    """The newest few rows, as a single leaf that filters nothing and so costs nothing to extend."""

    CAPACITY = BITS

    def __init__(self, start: int) -> None:
        nodes = np.zeros((1, tree.FIELDS), np.int32)
        nodes[0, [tree.SIDE, tree.LABEL, tree.NEXT]] = tree.NONE, tree.NONE, 1
        rows = np.arange(start, start + BITS, dtype=np.int32)
        marks, sets = np.empty((1, 0, LANES), np.int32), np.empty((1, 0, LEVELS, WORDS), np.uint64)
        leaves = Leaves(nodes, rows, np.zeros(BITS, np.int32), marks, sets, 0)
        self.segment = Segment(start, start, (), leaves, np.empty((BITS, 0), np.int32), [])

    def extend(self, table: Table, stop: int) -> None:
        segment = self.segment
        segment.stop = stop
        segment.leaves.nodes[0, tree.LAST] = stop - segment.start
        segment.leaves.labels[: stop - segment.start] = table.labels[segment.start : stop]
