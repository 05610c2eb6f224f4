"""Lists of all the rival pairs that some attributes confuse.

To list them costs about as much as to ask the index about one set. The list then answers for every
set that holds those attributes, and a search for reducts asks about many such sets in a row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamred.batch.covers.steps import DOUBT, TILE
from streamred.batch.covers.tiling import ALL, ONE, TILES_PER_TASK, Tiles, all_below, arrange
from streamred.engine.relation import TableArrays, similar, similar_on
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys
from streamred.jit.threads import slices, spread
from streamred.model.arrays import NO_PAIRS, Bools, Ints

PAIRS_PER_ROW = 16  # in a new list; a longer one serves more sets, but is slower to make and sift
MOST_PAIRS = 1 << 23
MARGIN = 3  # all lists together may be so many times as long, and so may one that was misjudged
MOST_LISTS = 256
CELLS_COMPARED = 1 << 24  # pairs times attributes, to find the most alike
SAMPLED_PAIRS = 16_384  # enough to tell what share of the pairs an attribute tells apart


def random_pairs(size: int, count: int = SAMPLED_PAIRS) -> Ints:
    """(2, count) rows of a table of that size, and the same each time."""
    return np.random.default_rng(0).integers(size, size=(2, count))


class PairLists:
    """A *path* is a set of attributes, led by those that the next sets are likeliest to share."""

    def __init__(self, table: TableArrays, keys: Sequence[Keys], sample: Bools) -> None:
        """`sample` is (attributes, random pairs), and true where a pair is of similar rivals."""
        self._table, self._keys, self._sample = table, keys, sample
        self._most = int(min(PAIRS_PER_ROW * len(table.labels), MOST_PAIRS))
        self._lists: dict[frozenset[int], Ints] = {}  # the last used last
        self._newest = NO_PAIRS

    def confused_by(self, path: Sequence[int]) -> Ints | None:
        """None if they are too many to list."""
        held = min(self._within(path), key=lambda one: len(self._lists[one]), default=None)
        if held is None and (held := self._list_for(path)) is None:
            return None
        for wider in self._within(path):
            self._lists[wider] = self._lists.pop(wider)
        pairs = self._lists[held]
        for attribute in (attribute for attribute in path if attribute not in held):
            held, pairs = held | {attribute}, still_similar(self._table, pairs, attribute)
            if len(held) < len(path):
                self._hold(held, pairs)
        return pairs

    def most_alike(self, most: int) -> Ints:
        """Of the newest list, the pairs that most attributes confuse. No list is given twice."""
        pairs, self._newest = self._newest, NO_PAIRS
        step = len(pairs) * len(self._keys) // CELLS_COMPARED + 1
        if len(pairs := np.ascontiguousarray(pairs[::step])) <= most:
            return pairs
        likeness = np.empty(len(pairs), np.int32)
        parts = slices(len(pairs), 10_000)
        spread(lambda part: _count_alike(self._table[:], pairs[part], likeness[part]), parts)
        return pairs[np.sort(np.argpartition(likeness, -most)[-most:])]

    def _within(self, path: Sequence[int]) -> list[frozenset[int]]:
        return [*filter(frozenset(path).issuperset, self._lists)]

    def _list_for(self, path: Sequence[int]) -> frozenset[int] | None:
        """List for the shortest start of the path that confuses few enough pairs."""
        shares = np.logical_and.accumulate(self._sample[list(path)]).mean(axis=1)
        for last in np.flatnonzero(shares * len(self._table.labels) ** 2 / 2 <= self._most)[:2]:
            start = path[: last + 1]
            pairs = rival_pairs(self._table, self._keys, start, MARGIN * self._most)
            if pairs is not None:
                self._hold(frozenset(start), pairs)
                self._newest = pairs
                return frozenset(start)
        return None

    def _hold(self, attributes: frozenset[int], pairs: Ints) -> None:
        lists = self._lists
        room = MARGIN * self._most - len(pairs)
        while len(lists) >= MOST_LISTS or sum(map(len, lists.values())) > room:
            del lists[next(iter(lists))]
        lists[attributes] = pairs


def rival_pairs(
    table: TableArrays, keys: Sequence[Keys], attributes: Sequence[int], most: int
) -> Ints | None:
    """(pairs, 2), each pair once; or None if there are more than `most`."""
    tiles = arrange(keys, table.labels, attributes)
    counts: list[int] = []  # of the tasks that have ended

    def work(first: int) -> Ints:
        stop, room = min(first + TILES_PER_TASK, len(tiles.keys)), max(most - sum(counts), 0)
        out = np.empty((room + 1, 2), np.int32)  # untouched pages cost nothing
        counts.append(count := _list(table[:], tiles[:], first, stop, out))
        return out[:count].copy()

    parts = spread(work, range(0, len(tiles.keys), TILES_PER_TASK))
    return np.concatenate(parts) if sum(counts) <= most else None


def still_similar(table: TableArrays, pairs: Ints, attribute: int) -> Ints:
    """Those of the pairs that the attribute does not tell apart."""
    out = np.empty_like(pairs)
    return out[: _keep_similar(table[:], pairs, attribute, out)].copy()


@kernel
def _keep_similar(table_: Any, pairs: Ints, attribute: int, out: Ints) -> int:
    table, count = TableArrays(*table_), 0
    for pair in range(len(pairs)):
        for row in pairs[min(pair + 16, len(pairs) - 1)]:
            simd.prefetch(table.values, 2 * (row * table.values.shape[1] + attribute))
        x, y = pairs[pair, 0], pairs[pair, 1]
        out[count, 0], out[count, 1] = x, y
        count += similar_on(table, x, y, attribute)
    return count


@kernel
def _count_alike(table_: Any, pairs: Ints, out: Ints) -> None:
    """On how many attributes each pair is similar. A whole table has its radii applied."""
    table = TableArrays(*table_)
    values = table.values.reshape(len(table.values), -1)
    for pair in range(len(pairs)):
        for line in range(0, values.shape[1], 8):
            simd.prefetch(values, pairs[min(pair + 8, len(pairs) - 1), 1] * values.shape[1] + line)
        x, y, count = values[pairs[pair, 0]], values[pairs[pair, 1]], 0
        for attribute in range(len(x) // 2):
            lo, hi = 2 * attribute, 2 * attribute + 1
            count += similar(x[lo], x[hi], y[lo], y[hi], table.alpha, table.dominance)
        out[pair] = count


@inlined
def _list_in_tile(
    table: TableArrays, tiles: Tiles, position: int, tile: int, out: Ints, count: int
) -> int:
    """Add the row's similar rivals that come after it, while there is room."""
    own, query, x = tiles.keys[position // TILE], position % TILE, tiles.rows[position]
    found = all_below(tiles.keys[tile], own, query, DOUBT)
    if not found:
        return count
    found &= simd.which_differ(tiles.labels, tile * TILE, tiles.labels[position])
    found &= ALL << np.uint64(query) if tile == position // TILE else ALL
    sure = all_below(tiles.keys[tile], own, query, -DOUBT) if found else found
    while found and count < len(out):
        place, is_similar = simd.lowest_bit(found), True
        y = tiles.rows[tile * TILE + place]
        for column in range(0 if sure >> np.uint64(place) & ONE else tiles.chosen):
            is_similar &= similar_on(table, x, y, tiles.attributes[column])
        out[count, 0], out[count, 1] = x, y
        count += is_similar
        found &= found - ONE
    return count


@kernel
def _list(table_: Any, tiles_: Any, first: int, stop: int, out: Ints) -> int:
    table, tiles, count = TableArrays(*table_), Tiles(*tiles_), 0
    for home in range(first, stop):
        for group in range(home // TILE, len(tiles.boxes)):
            near = all_below(tiles.boxes[group], tiles.boxes[home // TILE], home % TILE, DOUBT)
            near &= ALL << np.uint64(home % TILE) if group == home // TILE else ALL
            if not near or count == len(out):
                continue
            for position in range(home * TILE, min((home + 1) * TILE, len(tiles.rows))):
                reached = all_below(tiles.boxes[group], tiles.keys[home], position % TILE, DOUBT)
                reached &= simd.which_differ(
                    tiles.sole_labels, group * TILE, tiles.labels[position]
                )
                reached &= near
                while reached:
                    tile = group * TILE + simd.lowest_bit(reached)
                    count = _list_in_tile(table, tiles, position, tile, out, count)
                    reached &= reached - ONE
    return count
