"""Counts similar objects 64 at a time, for many candidate attributes in one pass.

The index tests each similar pair, and is built anew for each candidate. Here the rows are sorted
into tiles once, on the chosen attributes, and a row visits only the tiles in its reach.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamred.batch.covers.steps import DOUBT, TILE
from streamred.batch.covers.tiling import (
    ALL,
    NONE,
    ONE,
    TILES_PER_TASK,
    Tiles,
    Word,
    all_below,
    arrange,
    similar_in,
)
from streamred.engine.relation import TableArrays
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Keys, Words
from streamred.jit.threads import spread
from streamred.model.arrays import Floats, Ints

# What is added up for each row.
ANY_RIVAL = 0  # 1 if an object of another class is similar
RIVALS = 1  # how many are
IMPURITY = 2  # term(s) − Σ term(n_h)


class _Job(NamedTuple):
    goal: int
    terms: Floats
    places: Ints  # of each position's row in `out`; -1 if it is not asked about
    out: Floats
    # For the rows of one tile, the *home*.
    open: Words  # for each candidate, the rows that still need an answer
    counts: Ints  # (candidates, labels, TILE)
    words: Words  # for each row: the tiles in reach, two for scratch, and the wholly similar ones


def tally(
    table: TableArrays,
    keys: Sequence[Keys],
    chosen: Sequence[int],
    candidates: Sequence[int],
    rows: Ints,
    goal: int,
    terms: Floats,
    among: Ints | None = None,
) -> Floats:
    """(candidates, rows): the `goal` of each row on the chosen attributes and one candidate.

    Without candidates, the one answer is for the chosen attributes alone. `among` has the rows
    and all that they need be compared with.
    """
    tiles = arrange(keys, table.labels, chosen, candidates, among)
    places = np.full(len(table.labels), -1, np.int32)
    places[rows] = np.arange(len(rows))
    places, width = places[tiles.rows], max(len(candidates), 1)
    out, classes = np.zeros((width, len(rows))), int(table.labels.max()) + 1

    if len(tiles.attributes) == 1 and goal != ANY_RIVAL:
        # Rounded values often tie, and each tie's exact test would wait for a row of the table.
        table = table._replace(values=table.values[tiles.rows, chosen[0]][:, None].copy())
        tiles = tiles._replace(attributes=np.zeros(1, np.int64), rows=np.arange(len(tiles.rows)))

    def work(first: int) -> None:
        counts = np.zeros((width, classes if goal == IMPURITY else 1, TILE), np.int64)
        waiting, words = np.zeros(width, Word), np.zeros((4, TILE), Word)
        job = _Job(goal, terms, places, out, waiting, counts, words)
        _tally(table[:], tiles[:], job[:], first, min(first + TILES_PER_TASK, len(tiles.keys)))

    spread(work, range(0, len(tiles.keys), TILES_PER_TASK))
    return out


@inlined
def _narrow(
    table: TableArrays, tiles: Tiles, home: int, tile: int, column: int, asking: Word, found: Words
) -> Word:
    """Leave in each asking row's word the similar rows of a tile. Returns those that have any."""
    answered = NONE
    while asking:
        query = np.uint64(simd.lowest_bit(asking))
        position = home * TILE + int(np.int64(query))
        similar = similar_in(table, tiles, position, tile, column, found[query])
        found[query] = similar
        answered |= np.uint64(similar != 0) << query
        asking &= asking - ONE
    return answered


@inlined
def _add_bits(counts: Ints, found: Words, mask: Word) -> None:
    for query in range(TILE):
        counts[query] += simd.bit_count(found[query] & mask)


@inlined
def _visit(table: TableArrays, tiles: Tiles, job: _Job, home: int, tile: int) -> None:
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
def _count_for(table: TableArrays, tiles: Tiles, job: _Job, home: int) -> None:
    groups, own_box, own = len(tiles.boxes), tiles.boxes[home // TILE], tiles.keys[home]
    reached, inside = job.words[0], job.words[3]
    for step in range(groups):
        group, wanted = (home // TILE + step) % groups, NONE  # rivals are likeliest near home
        asking, lowest = _still_asking(job), tiles.boxes[group]
        if not (asking and all_below(lowest, own_box, home % TILE, DOUBT)):
            continue
        for query in range(TILE):
            boxes = NONE
            if asking >> np.uint64(query) & ONE:
                boxes = all_below(lowest, own, query, DOUBT)
            inside[query] = NONE
            if boxes and job.goal == IMPURITY:
                inside[query] = all_below(tiles.tops[group], own, query, -DOUBT)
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
    table, tiles, job = TableArrays(*table_), Tiles(*tiles_), _Job(*job_)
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
