"""Counts similar objects 64 at a time, for many candidate attributes in one pass.

The index tests each similar pair, and is built anew for each candidate. Here the rows are sorted
into *tiles* that lie close together on the chosen attributes. A row visits the tiles in its reach,
and each attribute answers for a whole tile with one word of bits. The tiles' boxes are searched in
the same way, in *groups* of 64.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamred.batch.covers.steps import ABSENT, DOUBT, LANES, TILE
from streamred.engine.relation import TableArrays, similar_on
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys, Words, sums_below
from streamred.jit.threads import spread
from streamred.model.arrays import Floats, Ints, aligned

TILES_PER_TASK = 128
SAMPLED_ROWS = 64  # whose pairs show how well each range filters

Word = np.uint64  # a bit for each row of a tile, or each tile of a group
NONE, ONE, ALL = Word(0), Word(1), Word(2**64 - 1)

# What is added up for each row.
ANY_RIVAL = 0  # 1 if an object of another class is similar
RIVALS = 1  # how many are
IMPURITY = 2  # term(s) − Σ term(n_h)


class _Tiles(NamedTuple):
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


class _Job(NamedTuple):
    goal: int
    terms: Floats
    places: Ints  # of each position's row in `out`; -1 if it is not asked about
    out: Floats
    # For the rows of one tile, the *home*.
    open: Words  # for each candidate, the rows that still need an answer
    counts: Ints  # (candidates, labels, TILE)
    words: (
        Words  # for each row: the tiles in reach, two scratch words, and the wholly similar tiles
    )


def tally(
    table: TableArrays,
    keys: Sequence[Keys],
    chosen: Sequence[int],
    candidates: Sequence[int],
    rows: Ints,
    goal: int,
    terms: Floats,
) -> Floats:
    """(candidates, rows): the `goal` of each row on the chosen attributes and one candidate.

    Without candidates, the one answer is for the chosen attributes alone.
    """
    tiles = _arrange(table, keys, chosen, candidates)
    places = np.full(len(table.labels), -1, np.int32)
    places[rows] = np.arange(len(rows))
    places, width = places[tiles.rows], max(len(candidates), 1)
    out, classes = np.zeros((width, len(rows))), int(table.labels.max()) + 1

    def work(first: int) -> None:
        counts = np.zeros((width, classes if goal == IMPURITY else 1, TILE), np.int64)
        waiting, words = np.zeros(width, Word), np.zeros((4, TILE), Word)
        job = _Job(goal, terms, places, out, waiting, counts, words)
        _tally(table[:], tiles[:], job[:], first, min(first + TILES_PER_TASK, len(tiles.keys)))

    spread(work, range(0, len(tiles.keys), TILES_PER_TASK))
    return out


def _arrange(
    table: TableArrays, keys: Sequence[Keys], chosen: Sequence[int], candidates: Sequence[int]
) -> _Tiles:
    rows = _in_tiles([keys[attribute] for attribute in chosen], table.labels)
    attributes, count = np.array([*chosen, *candidates], np.int64), -(-len(rows) // TILE)
    laid = aligned((count, len(attributes), LANES, TILE), np.int32)
    for column, attribute in enumerate(attributes):
        _lay(keys[attribute], rows, laid, column)
    own = laid[:, : len(chosen)]
    boxes, tops = _in_groups(own.min(axis=3)), _in_groups(own.max(axis=3))

    labels, positions = np.resize(table.labels[rows], count * TILE), np.arange(len(rows))
    starts = np.flatnonzero((np.diff(labels[positions], prepend=-1) != 0) | (positions % TILE == 0))
    masks = np.bitwise_or.reduceat(ONE << (positions % TILE).astype(np.uint64), starts)
    firsts = np.searchsorted(starts, np.arange(count + 1) * TILE)
    sole = np.full(len(boxes) * TILE, -1, np.int32)
    sole[:count] = np.where(np.diff(firsts) == 1, labels[::TILE], -1)
    return _Tiles(
        attributes,
        len(chosen),
        rows,
        labels,
        laid,
        boxes,
        tops,
        sole,
        firsts,
        labels[starts],
        masks,
    )


def _in_groups(keys: Keys) -> Keys:
    """Lay out a value for each tile as the tiles' own are."""
    padded = np.pad(keys, [(0, -len(keys) % TILE), (0, 0), (0, 0)], constant_values=ABSENT)
    return np.ascontiguousarray(np.moveaxis(padded.reshape(-1, TILE, *keys.shape[1:]), 1, -1))


def _in_tiles(columns: Sequence[Keys], labels: Ints) -> Ints:
    """Sort the rows into slabs by one range, each slab by the next, and each tile by label."""
    ranges = [keys[:, lane : lane + 2] for keys in columns for lane in range(0, LANES, 2)]
    samples = np.array([keys[:: len(keys) // SAMPLED_ROWS + 1] for keys in ranges])
    passes = samples[:, :, None, 0] + samples[:, None, :, 1] < DOUBT
    # The share of a range's slabs that a row reaches. More slabs help most where it reaches few.
    shares = (passes & passes.transpose(0, 2, 1)).mean(axis=(1, 2))
    slabs, count = np.ones(len(ranges), np.int64), -(-len(labels) // TILE)
    while slabs.prod() < count:
        best = (shares * slabs).argmin()
        slabs[best] += slabs[best] // 8 + 1
    rows, used = np.arange(len(labels)), np.flatnonzero(slabs > 1)
    tiles, size = rows // TILE, count
    for place, sides in enumerate([*(ranges[number][:, 0] for number in used), labels]):
        rows = rows[np.argsort((tiles // size << 32) + sides[rows])]
        size = int(slabs[used[place + 1 :]].prod())
    return rows


@kernel
def _lay(keys: Keys, rows: Ints, laid: Keys, column: int) -> None:
    for tile in range(len(laid)):
        for place in range(TILE):
            position = tile * TILE + place
            for lane in range(LANES):
                key = keys[rows[position], lane] if position < len(rows) else ABSENT
                laid[tile, column, lane, place] = key


@inlined
def _bit_count(word: Word) -> int:
    """LLVM knows this idiom, and makes it one instruction."""
    word -= (word >> ONE) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56)))


@inlined
def _boxes_below(boxes: Keys, own: Keys, place: int, bound: int) -> Word:
    """Which tiles of a group pass on all the chosen attributes."""
    column, found = 0, ALL
    while found and column < len(boxes):
        found &= sums_below(boxes[column], own[column], place, bound)
        column += 1
    return found


@inlined
def _narrow(
    table: TableArrays, tiles: _Tiles, home: int, tile: int, column: int, asking: Word, found: Words
) -> Word:
    """Leave in each asking row's word the similar rows of a tile. Returns those that have any."""
    own, block, answered = tiles.keys[home, column], tiles.keys[tile, column], NONE
    while asking:
        query = np.uint64(simd.lowest_bit(asking))
        similar = found[query] & sums_below(block, own, query, DOUBT)
        doubtful = similar & ~sums_below(block, own, query, -DOUBT)
        while doubtful:
            place = simd.lowest_bit(doubtful)
            x, y = tiles.rows[home * TILE + np.int64(query)], tiles.rows[tile * TILE + place]
            if not similar_on(table, x, y, tiles.attributes[column]):
                similar ^= ONE << np.uint64(place)
            doubtful &= doubtful - ONE
        found[query] = similar
        answered |= np.uint64(similar != 0) << query
        asking &= asking - ONE
    return answered


@inlined
def _add_bits(counts: Ints, found: Words, mask: Word) -> None:
    for query in range(TILE):
        counts[query] += _bit_count(found[query] & mask)


@inlined
def _visit(table: TableArrays, tiles: _Tiles, job: _Job, home: int, tile: int) -> None:
    """Add a tile's similar rows to the counts of the home tile's rows."""
    reached, among, found, asking = job.words[0], job.words[1], job.words[2], NONE
    inside, settled = job.words[3], NONE
    for query in range(TILE):
        settled |= (inside[query] >> np.uint64(tile % TILE) & ONE) << np.uint64(query)
        reaches = reached[query] >> np.uint64(tile % TILE) & ONE
        among[query] = NONE - reaches
        asking |= reaches << np.uint64(query)
    if job.goal != IMPURITY:
        for run in range(tiles.first_runs[home], tiles.first_runs[home + 1]):
            rivals = simd.which_differ(tiles.labels, tile * TILE, tiles.run_labels[run])
            for query in range(TILE):
                among[query] &= rivals if tiles.run_masks[run] >> np.uint64(query) & ONE else ALL
    for column in range(tiles.chosen):
        asking = _narrow(table, tiles, home, tile, column, asking & ~settled, among) | settled
    for candidate in range(len(job.counts) if asking else 0):
        answered, column = asking & job.open[candidate], tiles.chosen + candidate
        for query in range(TILE if answered else 0):
            found[query] = among[query]
        if column < len(tiles.attributes):
            answered = _narrow(table, tiles, home, tile, column, answered, found)
        if job.goal == ANY_RIVAL:
            job.open[candidate] &= ~answered
        elif answered:
            for run in range(tiles.first_runs[tile], tiles.first_runs[tile + 1]):
                label = tiles.run_labels[run] if job.goal == IMPURITY else 0
                _add_bits(job.counts[candidate, label], found, tiles.run_masks[run])


@inlined
def _still_asking(job: _Job) -> Word:
    asking = NONE
    for rows in job.open:
        asking |= rows
    return asking


@inlined
def _count_for(table: TableArrays, tiles: _Tiles, job: _Job, home: int) -> None:
    groups, own_box, own = len(tiles.boxes), tiles.boxes[home // TILE], tiles.keys[home]
    reached, inside = job.words[0], job.words[3]
    for step in range(groups):
        group, wanted = (home // TILE + step) % groups, NONE  # rivals are likeliest near home
        asking, lowest = _still_asking(job), tiles.boxes[group]
        if not (asking and _boxes_below(lowest, own_box, home % TILE, DOUBT)):
            continue
        for query in range(TILE):
            boxes = NONE
            if asking >> np.uint64(query) & ONE:
                boxes = _boxes_below(lowest, own, query, DOUBT)
            inside[query] = NONE
            if boxes and job.goal == IMPURITY:
                inside[query] = _boxes_below(tiles.tops[group], own, query, -DOUBT)
            elif boxes:
                label = tiles.labels[home * TILE + query]
                boxes &= simd.which_differ(tiles.sole_labels, group * TILE, label)
            reached[query] = boxes
            wanted |= boxes
        while wanted and _still_asking(job):
            _visit(table, tiles, job, home, group * TILE + simd.lowest_bit(wanted))
            wanted &= wanted - ONE


@inlined
def _total(job: _Job, candidate: int, query: int) -> float:
    """Of one row. Its counts are cleared for the next tile."""
    if job.goal == ANY_RIVAL:
        return float(~job.open[candidate] >> np.uint64(query) & ONE)
    size, parts = 0, 0.0
    for counts in job.counts[candidate]:
        size += counts[query]
        parts += job.terms[counts[query]] if job.goal == IMPURITY else 0
        counts[query] = 0
    return float(job.terms[size] - parts if job.goal == IMPURITY else size)


@kernel
def _tally(table_: Any, tiles_: Any, job_: Any, first: int, stop: int) -> None:
    table, tiles, job = TableArrays(*table_), _Tiles(*tiles_), _Job(*job_)
    for home in range(first, stop):
        places, asking = job.places[home * TILE : (home + 1) * TILE], NONE
        for query in range(len(places)):
            asking |= np.uint64(places[query] >= 0) << np.uint64(query)
        for candidate in range(len(job.open)):
            job.open[candidate] = asking
        _count_for(table, tiles, job, home)
        for query in range(len(places)):
            for candidate in range(len(job.open) if places[query] >= 0 else 0):
                job.out[candidate, places[query]] = _total(job, candidate, query)
