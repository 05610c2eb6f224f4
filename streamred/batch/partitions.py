"""Tolerance classes that form a partition: a table of points with no gaps.

Only the blocks with more than one label are kept, since a pure block stays pure and adds nothing
to any measure. Block b is rows[bounds[b]:bounds[b + 1]], sorted by label. Every operation is
linear in the rows that are left. Indices are unsigned in the inner loops, which spares numba a
test for negative ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.batch.codes import SCRAMBLE, Codes
from streamred.batch.covers import Cover
from streamred.batch.measures import POSITIVE_REGION, Measure, Scores, Total
from streamred.engine.arrays import Bools, Ints
from streamred.engine.compile import kernel

Unsigned = NDArray[np.unsignedinteger[Any]]


@dataclass(eq=False)
class Partition(Cover):
    codes: Codes
    labels: Ints
    attributes: tuple[int, ...]
    rows: Unsigned
    bounds: Ints
    _totals: dict[tuple[Any, int], Scores] = field(default_factory=dict)

    @classmethod
    def whole(cls, codes: Codes, labels: Ints) -> "Partition":
        """The partition by no attribute."""
        top = labels.max(initial=0)
        if labels.min(initial=top) == top:
            return cls(codes, labels, (), np.empty(0, np.uint32), np.zeros(1, np.int64))
        # On integers of one or two bytes, numpy's stable sort is a radix sort.
        rows = np.argsort(labels.astype(np.min_scalar_type(top)), kind="stable")
        return cls(codes, labels, (), rows.astype(np.uint32), np.array([0, len(rows)]))

    @property
    def boundary(self) -> Ints:
        return self.rows.view(np.int32)

    @cached_property
    def blockers(self) -> Ints:
        rows, sizes = self.boundary, np.diff(self.bounds)
        first, last = rows[self.bounds[:-1]], rows[self.bounds[1:] - 1]
        like_first = self.labels.take(rows) == self.labels[first].repeat(sizes)
        return np.where(like_first, last.repeat(sizes), first.repeat(sizes))

    def earliest_blockers(self) -> Ints:
        rows, starts, sizes = self.boundary, self.bounds[:-1], np.diff(self.bounds)
        first = np.minimum.reduceat(rows, starts).repeat(sizes)
        unlike = self.labels[rows] != self.labels[first]
        first_unlike = np.minimum.reduceat(np.where(unlike, rows, len(self.labels)), starts)
        return np.where(unlike, first, first_unlike.repeat(sizes))

    def refine(self, attributes: Iterable[int]) -> "Partition":
        added = [attribute for attribute in attributes if attribute not in self.attributes]
        if not added:
            return self
        rows, bounds = self.rows, self.bounds
        if len(rows):
            mask = self.codes.mask(added)
            used = np.flatnonzero(mask).astype(np.uint32)
            words = self.codes.cells.view(np.uint64)
            children = np.empty(len(rows), np.uint32)
            slots = np.zeros(2 << len(rows).bit_length(), np.uint32)
            leaders = np.empty(len(rows) + 1, np.uint32)
            count = _split(words, used, mask[used], rows, bounds, slots, leaders, children)
            rows, bounds = _keep_mixed(rows, self.labels, children, leaders[: count + 1])
        return Partition(self.codes, self.labels, (*self.attributes, *added), rows, bounds)

    def score(self, measure: Measure) -> float:
        if measure.total is Total.IMPURE_OBJECTS:
            return len(self.rows)
        score: float = self.scores(measure, [len(self.codes.sizes) - 1])[0].item()
        return score

    def scores(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        return self._tally(measure, candidates)[:, measure.total]

    def unlike_pairs(self, candidates: Sequence[int]) -> Ints:
        # s² − Σ n_h² counts them in both orders, and came with the positive region's tally.
        return self._tally(POSITIVE_REGION, candidates)[:, Total.BY_BLOCK] // 2

    def first_to_settle(self, ranked: Sequence[int]) -> list[int]:
        columns, offsets = self._slots(ranked)
        owners, taken = np.zeros(offsets[-1], np.int64), np.zeros(len(ranked), bool)
        cells = self.codes.cells
        _settle(cells, columns, offsets, self.rows, self.bounds, self.labels, owners, taken)
        return [candidate for candidate, first in zip(ranked, taken, strict=True) if first]

    def _slots(self, candidates: Sequence[int]) -> tuple[Unsigned, Unsigned]:
        """A counter for each value of each candidate: the code plus the candidate's offset."""
        columns = np.array(candidates, np.uint32)
        return columns, np.append(0, self.codes.sizes[columns].cumsum()).astype(np.uint32)

    def _tally(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        if new := [c for c in candidates if (measure.term, c) not in self._totals]:
            terms = measure.term(np.arange(np.diff(self.bounds).max(initial=0) + 1))
            columns, offsets = self._slots(new)
            totals = np.zeros((offsets[-1], len(Total)), terms.dtype)
            cells = self.codes.cells
            _tally(cells, columns, offsets, self.rows, self.bounds, self.labels, terms, totals)
            for candidate, total in zip(new, np.add.reduceat(totals, offsets[:-1]), strict=True):
                self._totals[measure.term, candidate] = total
        return np.array([self._totals[measure.term, candidate] for candidate in candidates])


@kernel
def _split(
    words: Unsigned,
    used: Unsigned,
    masks: Unsigned,
    rows: Unsigned,
    bounds: Ints,
    slots: Unsigned,
    leaders: Unsigned,
    children: Unsigned,
) -> int:
    """Number the sub-blocks from 1, by hashing each row's masked words within its block."""
    count = 0
    for block in range(len(bounds) - 1):
        earlier, room = count, 2  # slots that earlier blocks filled count as empty
        while room < 2 * (bounds[block + 1] - bounds[block]):
            room *= 2
        last = np.uint64(room - 1)
        for place in range(bounds[block], bounds[block + 1]):
            row, key = rows[place], np.uint64(0)
            for word in range(len(used)):
                key = (key ^ (words[row, used[word]] & masks[word])) * SCRAMBLE
                key ^= key >> np.uint64(32)
            slot = (key * SCRAMBLE) >> np.uint64(32) & last
            while slots[slot] > earlier:
                leader, differences = leaders[slots[slot]], np.uint64(0)
                for word in range(len(used)):
                    both = words[row, used[word]] ^ words[leader, used[word]]
                    differences |= both & masks[word]
                if not differences:
                    break
                slot = (slot + np.uint64(1)) & last
            if slots[slot] <= earlier:
                count += 1
                slots[slot], leaders[count] = count, row
            children[place] = slots[slot]
    return count


@kernel
def _keep_mixed(
    rows: Unsigned, labels: Ints, children: Unsigned, leaders: Unsigned
) -> tuple[Unsigned, Ints]:
    """A counting sort by sub-block that leaves out the pure ones. It keeps the label order."""
    places = np.zeros(len(leaders), np.int64)
    mixed = np.zeros(len(leaders), np.int64)
    for place in range(len(rows)):
        child = children[place]
        places[child] += 1
        mixed[child] |= labels[rows[place]] != labels[leaders[child]]
    bounds = np.zeros(len(leaders), np.int64)
    blocks = total = 0
    for number in range(1, len(leaders)):
        size = places[number] * mixed[number]
        places[number] = total if mixed[number] else len(rows)  # pure rows go to a spare place
        total += size
        blocks += mixed[number]
        bounds[blocks] = total
    kept = np.zeros(len(rows) + 1, np.uint32)
    for place in range(len(rows)):
        child = children[place]
        kept[places[child]] = rows[place]
        places[child] += mixed[child]
    return kept[:total], bounds[: blocks + 1]


@kernel
def _tally(
    cells: Unsigned,
    columns: Unsigned,
    offsets: Unsigned,
    rows: Unsigned,
    bounds: Ints,
    labels: Ints,
    terms: Scores,
    totals: Scores,
) -> None:
    """Add up, for every slot, the impurities of the sub-blocks in each way that `Total` names."""
    slots, width = len(totals), len(columns)
    in_run, in_block = np.zeros(slots, np.uint32), np.zeros(slots, np.uint32)
    parts = np.zeros(slots, terms.dtype)
    # The slots that the block has touched. A second visit to one finds zeros and adds nothing.
    touched = np.zeros(slots, np.uint32)
    for block in range(len(bounds) - 1):
        start, end, noted = bounds[block], bounds[block + 1], 0
        few = (end - start) * width < slots
        while start < end:
            stop = start
            while stop < end and labels[rows[stop]] == labels[rows[start]]:
                row = rows[stop]
                for column in range(width):
                    in_run[offsets[column] + cells[row, columns[column]]] += 1
                stop += 1
            if (stop - start) * width < slots:
                for place in range(start, stop):
                    row = rows[place]
                    for column in range(width):
                        slot = offsets[column] + cells[row, columns[column]]
                        count, in_run[slot] = in_run[slot], 0
                        in_block[slot] += count
                        parts[slot] += terms[count]
                        touched[np.uint32(noted)] = slot
                        noted += few
            else:
                for slot in range(slots):
                    count, in_run[slot] = in_run[slot], 0
                    in_block[slot] += count
                    parts[slot] += terms[count]
            start = stop
        for visit in range(noted if few else slots):
            slot = touched[visit] if few else np.uint32(visit)
            size = in_block[slot]
            impurity = terms[size] - parts[slot]
            totals[slot, 0] += impurity
            totals[slot, 1] += size * impurity
            totals[slot, 2] += size * (impurity > 0)
            in_block[slot] = parts[slot] = 0


@kernel
def _settle(
    cells: Unsigned,
    columns: Unsigned,
    offsets: Unsigned,
    rows: Unsigned,
    bounds: Ints,
    labels: Ints,
    owners: Ints,
    taken: Bools,
) -> None:
    """Mark, for each row, the first column that puts it in a pure sub-block.

    Each run of one label has a number. A slot's owner is twice the number of the last run that
    touched it, plus one if another run of the same block did so before.
    """
    run = 0
    for block in range(len(bounds) - 1):
        first_run, label = run + 2, -1
        for place in range(bounds[block], bounds[block + 1]):
            row = rows[place]
            run += 2 * (labels[row] != label)
            label = labels[row]
            for column in range(len(columns)):
                slot = offsets[column] + cells[row, columns[column]]
                owner = owners[slot]
                owners[slot] = run + ((owner >= first_run) & (owner != run))
        for place in range(bounds[block], bounds[block + 1]):
            for column in range(len(columns)):
                if not owners[offsets[column] + cells[rows[place], columns[column]]] & 1:
                    taken[column] = True
                    break
