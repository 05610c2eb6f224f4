"""An index of one run of rows: a tree whose leaves are bitmaps.

For each band, a leaf has bin edges: in every lane, LEVELS quantiles of its own objects' keys. For
each edge it has the set of its objects whose key is below it. A query finds the first edge beyond
its reach, and one AND with that edge's set tests all BITS objects. As the edges are the leaf's
own, skew, drift and scale do not matter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamred.engine.index import tree
from streamred.engine.index.bands import Bands, Layout
from streamred.engine.index.keys import stretch_of
from streamred.engine.pages import reserve
from streamred.engine.relation import TableArrays
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import BITS, LANES, LEVELS, WORDS, Keys, Words
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Ints, aligned

CLASS_SETS = 16  # the last has all of a leaf's objects, and serves every other label
COLUMN = BITS + LANES  # not a power of two, or the columns would compete for the same cache sets


class Leaves(NamedTuple):
    """A segment as kernels take it. `rows` and `labels` are in the order of the leaves."""

    nodes: Ints
    rows: Ints
    labels: Ints
    edges: Keys  # (leaves, bands, LEVELS, LANES)
    sets: Words  # (leaves, bands, LANES, LEVELS, WORDS)
    rivals: Words  # (leaves, CLASS_SETS, WORDS): the objects that have not that label
    depth: int


@dataclass(eq=False)
class Segment:
    start: int  # it has the rows from here to the next segment that were alive when it was built
    size: int
    leaves: Leaves
    layout: Layout

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.leaves[:-1])

    def most_mixed_first(self, step: int) -> list[int]:
        """The starts of its runs of `step` objects. Similar rivals lie where classes mix."""

        def agreeing(start: int) -> float:
            labels = self.leaves.labels[start : min(start + step, self.size) : 8]
            return int(np.count_nonzero(labels[1:] == labels[:-1])) / len(labels)

        return sorted(range(0, self.size, step), key=agreeing)

    def forget_boundary(self) -> None:
        self.leaves.nodes[:, tree.SETTLED] = 0

    def has_exactly(self, rows: Ints) -> bool:
        return len(rows) == self.size and np.array_equal(rows, np.sort(self.leaves.rows))


@inlined
def _fill_band(
    keys: Keys, rows: Ints, edges: Keys, sets: Words, columns: Keys, sample: Keys
) -> None:
    lowest = simd.load_line(keys, rows[0] * LANES)
    for place in range(len(rows)):
        simd.prefetch(keys, rows[min(place + 24, len(rows) - 1)] * LANES)
        row = np.uint64(rows[place])
        lowest = simd.least(lowest, simd.load_line(keys, rows[place] * LANES))
        for lane in range(LANES):
            columns[lane * COLUMN + place] = keys[row, lane]
    tree.sample_lines(keys, rows, sample)
    tree.sort_lines(sample)
    simd.store(edges, 0, lowest)
    for level in range(1, LEVELS):
        rank = min(level * len(sample) // (LEVELS - 1), len(sample) - 1)
        simd.store(edges, level * LANES, simd.load_line(sample, rank * LANES))
    for lane in range(LANES):
        for level in range(LEVELS - 1):
            edge = edges[level, lane]
            for word in range(WORDS):
                sets[lane, level, word] = simd.which_below(columns, lane * COLUMN + 64 * word, edge)
        for word in range(WORDS):
            sets[lane, LEVELS - 1, word] = ~np.uint64(0)


@kernel
def _fill_leaves(leaves: Leaves, nodes: Ints, keys: Keys, columns: Keys, sample: Keys) -> None:
    """Bits past a leaf's last object are left as they fall; a search masks them."""
    for node in range(len(nodes)):
        leaf, rows = (
            nodes[node, tree.LEAF],
            leaves.rows[nodes[node, tree.FIRST] : nodes[node, tree.LAST]],
        )
        if leaf == tree.NONE:
            continue
        for word in range((len(rows) + 63) // 64):
            start = nodes[node, tree.FIRST] + 64 * word
            for label in range(CLASS_SETS - 1):
                leaves.rivals[leaf, label, word] = simd.which_differ(leaves.labels, start, label)
        for band in range(len(keys)):
            _fill_band(
                keys[band],
                rows,
                leaves.edges[leaf, band],
                leaves.sets[leaf, band],
                columns,
                sample,
            )


def _empty_leaves(nodes: Ints, rows: Ints, labels: Ints, count: int, bands: int) -> Leaves:
    edges = aligned((count, bands, LEVELS, LANES), np.int32)
    sets = reserve((count, bands, LANES, LEVELS, WORDS), np.uint64)
    rivals = aligned((count, CLASS_SETS, WORDS), np.uint64)
    rivals[:] = ~np.uint64(0)
    depth = int(nodes[:, tree.DEPTH].max(initial=0))
    return Leaves(nodes, rows, labels, edges, sets, rivals, depth)


def build(table: TableArrays, start: int, stop: int, bands: Bands) -> Segment:
    """Index the living rows of a run."""
    rows = np.arange(start, stop, dtype=np.int32)[table.alive[start:stop]]
    keys = bands.keys[0] if len(bands.keys) else np.empty((0, LANES), np.int32)
    nodes = tree.build(keys, stretch_of(table), rows)
    labels = np.zeros(len(rows) + 64, np.int32)  # a search reads them 64 at a time
    labels[: len(rows)] = table.labels[rows]
    count = tree.summarise(nodes, labels)
    leaves = _empty_leaves(nodes, rows, labels, count, len(bands.keys))

    def fill(part: slice) -> None:
        scratch = aligned((LANES * COLUMN,), np.int32), aligned((tree.SAMPLE, LANES), np.int32)
        _fill_leaves(leaves, nodes[part], bands.keys, *scratch)

    spread(fill, slices(len(nodes), 48))
    return Segment(start, len(rows), leaves, bands.layout)


class Tail(Segment):
    """The newest few rows, as a single leaf that filters nothing and so costs nothing to extend."""

    CAPACITY = BITS

    def __init__(self, start: int) -> None:
        nodes = np.zeros((1, tree.FIELDS), np.int32)
        nodes[0, tree.SIDE], nodes[0, tree.LABEL], nodes[0, tree.NEXT] = tree.NONE, tree.NONE, 1
        rows = np.arange(start, start + BITS, dtype=np.int32)
        super().__init__(start, 0, _empty_leaves(nodes, rows, np.zeros(BITS, np.int32), 1, 0), ())
        self.stop = start

    def extend(self, table: TableArrays, stop: int) -> None:
        """Beyond its capacity it is good only for merging."""
        self.stop, self.size = stop, stop - self.start
        if self.size <= self.CAPACITY:
            self.leaves.nodes[0, tree.LAST] = self.size
            self.leaves.labels[: self.size] = table.labels[self.start : stop]
