"""Sorts rows into *tiles* of 64 that lie close together on the chosen attributes.

An attribute answers for a whole tile with one word of bits. The tiles' boxes are searched in the
same way, in *groups* of 64.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamred.batch.covers.steps import ABSENT, DOUBT, LANES, TILE
from streamred.engine.relation import TableArrays, similar_on
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys, Words, sums_below
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Ints, aligned

TILES_PER_TASK = 128
SAMPLED_ROWS = 64  # whose pairs show how well each range filters
KEY_BITS = 31  # hold any key, once ABSENT is added

Word = np.uint64  # a bit for each row of a tile, or each tile of a group
NONE, ONE, ALL = Word(0), Word(1), Word(2**64 - 1)


class Tiles(NamedTuple):
    """Columns are the chosen attributes, and then the candidates."""

    attributes: Ints  # of each column
    chosen: int
    rows: Ints  # at each position
    labels: Ints
    keys: Keys  # (tiles, columns, LANES, TILE)
    boxes: Keys  # each tile's lowest keys: (groups, chosen, LANES, TILE)
    tops: Keys  # and its highest
    sole_labels: Ints  # of each tile; -1 if it has several
    first_runs: Ints  # of each tile; a run is its rows of one label
    run_labels: Ints
    run_masks: Words


def arrange(
    keys: Sequence[Keys],
    labels: Ints,
    chosen: Sequence[int],
    candidates: Sequence[int] = (),
    among: Ints | None = None,
) -> Tiles:
    """The tiles of all rows, or of those `among`."""
    rows = np.arange(len(labels)) if among is None else among.astype(np.int64)
    rows = _in_tiles([keys[attribute] for attribute in chosen], labels, rows)
    attributes, count = np.array([*chosen, *candidates], np.int64), -(-len(rows) // TILE)
    laid, groups = aligned((count, len(attributes), LANES, TILE), np.int32), -(-count // TILE)
    boxes, tops = np.full((2, groups, len(attributes), LANES, TILE), ABSENT, np.int32)

    def lay(part: slice) -> None:
        for column, attribute in enumerate(attributes):
            _lay(keys[attribute], rows, column, part.start, part.stop, laid, boxes, tops)

    spread(lay, slices(count, TILES_PER_TASK))
    boxes, tops = (np.ascontiguousarray(side[:, : len(chosen)]) for side in (boxes, tops))

    labels = np.resize(labels[rows], count * TILE)
    is_start = np.diff(labels[: len(rows)], prepend=labels[0]) != 0
    is_start[::TILE] = True
    starts = np.flatnonzero(is_start)
    lengths, places = np.diff(starts, append=len(rows)), starts % TILE
    masks = ALL >> (TILE - lengths).astype(Word) << places.astype(Word)
    firsts = np.searchsorted(starts, np.arange(count + 1) * TILE)
    sole = np.full(groups * TILE, -1, np.int32)
    sole[:count] = np.where(np.diff(firsts) == 1, labels[::TILE], -1)
    runs = firsts, labels[starts], masks
    return Tiles(attributes, len(chosen), rows, labels, laid, boxes, tops, sole, *runs)


def _in_tiles(columns: Sequence[Keys], labels: Ints, rows: Ints) -> Ints:
    """Sort the rows into slabs by one range, each slab by the next, and each tile by label."""
    ranges = [(keys, lane) for keys in columns for lane in range(0, LANES, 2)]
    some = rows[:: len(rows) // SAMPLED_ROWS + 1]
    samples = np.array([keys[some, lane : lane + 2] for keys, lane in ranges])
    passes = samples[:, :, None, 0] + samples[:, None, :, 1] < DOUBT
    # The share of a range's slabs that a row reaches. More slabs help most where it reaches few.
    shares = (passes & passes.transpose(0, 2, 1)).mean(axis=(1, 2))
    slabs, count = np.ones(len(ranges), np.int64), -(-len(rows) // TILE)
    while slabs.prod() < count:
        best = (shares * slabs).argmin()
        slabs[best] += slabs[best] // 8 + 1

    # The slab, the key and the row go in one number, since `sort` is far quicker than `argsort`.
    # In a long table the key loses its last bits, which only moves a few rows to the next slab.
    row_bits = len(labels).bit_length()
    key_bits = min(63 - row_bits - count.bit_length(), KEY_BITS)
    used, size, rows = np.flatnonzero(slabs > 1), count, rows.copy()
    for place, number in enumerate(used):
        _pack(*ranges[number], ABSENT, KEY_BITS - key_bits, key_bits, row_bits, size * TILE, rows)
        rows.sort()
        size = int(slabs[used[place + 1 :]].prod())
    _pack(labels.reshape(-1, 1), 0, 0, 0, key_bits, row_bits, TILE, rows)
    rows.sort()
    return rows & (1 << row_bits) - 1


@kernel
def _pack(
    keys: Keys, lane: int, zero: int, cut: int, key_bits: int, row_bits: int, slab: int, rows: Ints
) -> None:
    """Put above each row's number its key, and above that its slab."""
    for first in range(0, len(rows), slab):
        high = first // slab << key_bits
        for position in range(first, min(first + slab, len(rows))):
            row = rows[position] & (1 << row_bits) - 1
            rows[position] = (high + (keys[np.uint64(row), lane] + zero >> cut) << row_bits) + row


@kernel
def _lay(
    keys: Keys, rows: Ints, column: int, first: int, stop: int, laid: Keys, boxes: Keys, tops: Keys
) -> None:
    for tile in range(first, stop):
        block, own = laid[tile, column], rows[tile * TILE : (tile + 1) * TILE]
        for place in range(TILE):
            simd.prefetch(keys, rows[min((tile + 1) * TILE + place, len(rows) - 1)] * LANES)
            for lane in range(LANES):
                block[lane, place] = keys[own[place], lane] if place < len(own) else ABSENT
        for lane in range(LANES):
            lowest = highest = block[lane, 0]
            for place in range(TILE):
                lowest, highest = min(lowest, block[lane, place]), max(highest, block[lane, place])
            boxes[tile // TILE, column, lane, tile % TILE] = lowest
            tops[tile // TILE, column, lane, tile % TILE] = highest


@inlined
def all_below(blocks: Keys, own: Keys, place: int, bound: int) -> Word:
    """Which tiles of a group, or rows of a tile, pass on all of their columns."""
    column, found = 0, ALL
    while found and column < len(blocks):
        found &= sums_below(blocks[column], own[column], place, bound)
        column += 1
    return found


@inlined
def similar_in(
    table: TableArrays, tiles: Tiles, position: int, tile: int, column: int, among: Word
) -> Word:
    """Which of some rows of a tile are similar, on one column, to the row at a position."""
    own, block = tiles.keys[position // TILE, column], tiles.keys[tile, column]
    query = np.uint64(position) % np.uint64(TILE)
    similar = among & sums_below(block, own, query, DOUBT)
    doubtful = similar & ~sums_below(block, own, query, -DOUBT)
    while doubtful:
        place = simd.lowest_bit(doubtful)
        x, y = tiles.rows[position], tiles.rows[tile * TILE + place]
        if not similar_on(table, x, y, tiles.attributes[column]):
            similar ^= ONE << np.uint64(place)
        doubtful &= doubtful - ONE
    return similar
