"""The same choice for very many rows at once, each among the tiles that one of its values reaches.

That value is the row's *anchor*. No row outside its tiles can match while it is chosen, so the bit
sets have a word for each of those tiles alone. Rows with one anchor are taken in the tiles' order,
which keeps their neighbours in the cache. An anchor cannot be dropped, hence the several passes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamred.batch.covers.steps import DOUBT, TILE, keys_in_steps
from streamred.batch.covers.table import DecisionTable
from streamred.batch.covers.tiling import (
    ALL,
    NONE,
    ONE,
    Tiles,
    Word,
    all_below,
    arrange,
    similar_in,
)
from streamred.batch.covers.whole_index import WholeIndex
from streamred.batch.rules.deciding.choice import add, drop, gain, narrow, tally
from streamred.engine.relation import TableArrays
from streamred.jit import simd
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import Words
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Bools, Floats, Ints

MATCHES_KEPT = 16  # for each row; a rule with more is rare where so many rules are needed

# The passes.
START = 0  # rate the anchor as the first value of a row that has no core value
ADD = 1
DROP = 2  # all but the last chosen value, which is the anchor
FINISH = 3  # drop that one if it is spare, and list the matches


class Choices(NamedTuple):
    """For each of the rows."""

    chosen: Bools
    supports: Ints
    matches: Ints  # the first few
    gains: Floats  # of each value as the first
    class_sizes: Ints


def choose_in_tiles(
    table: DecisionTable, reduct: Sequence[int], cores: Bools, rows: Ints
) -> Choices | None:
    """None if the values have no keys. The table must have several classes."""
    lo, hi = (side[:, list(reduct)] for side in table.intervals)
    arrays = WholeIndex(lo, hi, table.labels, table.relation, table.alpha).table
    if not (keys := keys_in_steps(arrays)):
        return None
    chosen, places = cores[rows], np.arange(len(reduct))
    matches, sizes = np.zeros((len(rows), MATCHES_KEPT), np.int32), np.bincount(table.labels)
    supports, gains = np.zeros(len(rows), np.int64), np.zeros(chosen.shape)
    choices = Choices(chosen, supports, matches, gains, sizes[table.labels[rows]])

    def run(task: int, anchor: int, asking: Bools) -> None:
        if not asking.any():
            return
        others = [] if task == START else places[places != anchor].tolist()
        tiles, numbers = arrange(keys, arrays.labels, [anchor], others), np.full(len(table), -1)
        numbers[rows[asking]] = np.flatnonzero(asking)
        numbers = numbers[tiles.rows]

        def some(positions: Ints) -> None:
            sets = np.empty((len(places) + 3) * len(tiles.keys), Word)
            scratch = sets, np.empty((2, len(tiles.keys)), np.int64)
            _choose(arrays[:], tiles[:], choices[:], task, positions, numbers, *scratch)

        asked = np.flatnonzero(numbers >= 0)
        spread(some, [asked[part] for part in slices(len(asked), 256)])

    lack_core = np.asarray(~chosen.any(axis=1))
    for anchor in places.tolist():
        run(START, anchor, lack_core)
    chosen[lack_core, gains[lack_core].argmax(axis=1)] = True
    for task in ADD, DROP, FINISH:
        anchors = places[-1] - chosen[:, ::-1].argmax(axis=1) if task == DROP else chosen.argmax(1)
        for anchor in places.tolist():
            run(task, anchor, anchors == anchor)
    return choices


@inlined
def _reach(table: TableArrays, tiles: Tiles, position: int, reached: Ints, found: Words) -> int:
    """List the tiles that have rows similar on the anchor, and those rows. Returns how many."""
    own, count = tiles.keys[position // TILE], 0
    for group in range(len(tiles.boxes)):
        near = all_below(tiles.boxes[group], own, position % TILE, DOUBT)
        inside = all_below(tiles.tops[group], own, position % TILE, -DOUBT) if near else NONE
        while near:
            place = simd.lowest_bit(near)
            reached[count], found[count] = group * TILE + place, ALL
            if not inside >> np.uint64(place) & ONE:
                found[count] = similar_in(table, tiles, position, reached[count], 0, ALL)
            count += found[count] != 0
            near &= near - ONE
    return count


@inlined
def _list_matches(tiles: Tiles, reached: Ints, left: Words, out: Ints) -> None:
    count = 0
    for word in range(len(left)):
        bits = left[word]
        while bits and count < len(out):
            out[count] = tiles.rows[reached[word] * TILE + simd.lowest_bit(bits)]
            bits, count = bits & (bits - ONE), count + 1


@kernel
def _choose(
    table_: Any,
    tiles_: Any,
    choices_: Any,
    task: int,
    positions: Ints,
    numbers: Ints,
    sets: Words,
    lists: Ints,
) -> None:
    table, tiles, choices = TableArrays(*table_), Tiles(*tiles_), Choices(*choices_)
    reached, words, anchor = lists[0], lists[1], tiles.attributes[0]
    width = choices.chosen.shape[1]
    for position in positions:
        number, count = numbers[position], _reach(table, tiles, position, reached, sets)
        chosen, size = choices.chosen[number], count * TILE
        near, own, left = sets[:count], sets[count : 2 * count], sets[2 * count : 3 * count]
        values = sets[3 * count : (3 + width) * count].reshape(width, count)
        for word in range(count):
            values[anchor, word], words[word] = near[word], word
            own[word] = ~simd.which_differ(
                tiles.labels, reached[word] * TILE, tiles.labels[position]
            )
        if task == START:
            right, wrong = tally(near, near, own, words, count)
            own_size = choices.class_sizes[number]
            choices.gains[number, anchor] = gain(own_size, len(tiles.rows) - own_size, right, wrong)
            continue
        for column in range(1, width):
            place = tiles.attributes[column]
            if task == ADD or chosen[place]:
                for word in range(count):
                    tile = reached[word]
                    values[place, word] = similar_in(
                        table, tiles, position, tile, column, near[word]
                    )
        if task == ADD:
            add(values, own, left, words, chosen, size)
        elif task == DROP:
            drop(values, own, left, words, chosen, size, 0, anchor)
        else:
            last = width - 1
            while not chosen[last]:
                last -= 1
            drop(values, own, left, words, chosen, size, max(last, anchor + 1), width)
            listed = narrow(values, chosen, size, left, words)
            choices.supports[number] = tally(left, left, own, words, listed)[0]
            _list_matches(tiles, reached, left, choices.matches[number])
