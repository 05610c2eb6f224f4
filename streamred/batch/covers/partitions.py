"""Tolerance classes that form a partition: a table of points with none missing.

Only the blocks with more than one label are kept, since a pure block stays pure and adds nothing
to any measure. Every operation is linear in the rows that are left. Indices are unsigned in the
inner loops, which spares numba a test for negative ones.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from streamred.batch.covers.codes import Codes, Unsigned, number_keys
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.measures import POSITIVE_REGION, Measure, Scores, Total
from streamred.jit.kernels import kernel
from streamred.jit.threads import spread
from streamred.model.arrays import Bools, Ints

CELLS_PER_PIECE = 1 << 18  # a piece's rows are copied side by side, and should stay in cache
SLOTS_PER_PASS = 1 << 20  # counters held at once, which bounds the memory for many-valued columns


@dataclass(eq=False)
class Partition(Cover):
    """Block b is rows[bounds[b]:bounds[b + 1]], sorted by label."""

    codes: Codes
    attributes: tuple[int, ...]
    rows: Unsigned
    labels: Unsigned  # of `rows`
    bounds: Ints
    _totals: dict[tuple[Any, int], Scores] = field(default_factory=dict)

    @classmethod
    def whole(cls, codes: Codes, labels: Ints) -> "Partition":
        """The partition by no attribute."""
        short = labels.astype(np.uint16)  # on which numpy's stable sort is a radix sort
        mixed = bool((short != short[:1]).any())
        rows = np.argsort(short, kind="stable") if mixed else np.arange(0)
        bounds = np.array([0, len(rows)] if mixed else [0])
        return cls(codes, (), rows.astype(np.uint32), short[rows], bounds)

    @property
    def boundary(self) -> Ints:
        return self.rows.view(np.int32)

    @cached_property
    def blockers(self) -> Ints:
        first, last, sizes = self.bounds[:-1], self.bounds[1:] - 1, np.diff(self.bounds)
        like_first = self.labels == self.labels[first].repeat(sizes)
        rows = self.boundary
        return np.where(like_first, rows[last].repeat(sizes), rows[first].repeat(sizes))

    def earliest_blockers(self) -> Ints:
        rows, starts, sizes = self.boundary, self.bounds[:-1], np.diff(self.bounds)
        first = np.minimum.reduceat(rows, starts).repeat(sizes)
        unlike = self.labels != self.labels[rows == first].repeat(sizes)
        first_unlike = np.minimum.reduceat(np.where(unlike, rows, len(self.codes.cells)), starts)
        return np.where(unlike, first, first_unlike.repeat(sizes))

    def refine(self, attributes: Iterable[int]) -> "Partition":
        added = self._new(attributes)
        if not added:
            return self
        rows, labels, bounds = self.rows, self.labels, self.bounds
        for recipe in self.codes.recipes(added):
            if not len(rows):
                break
            children, count = number_keys(self.codes.keys(recipe, rows), bounds)
            blank = np.empty(len(rows) + 1, np.uint32), np.empty(len(rows) + 1, np.uint16)
            bounds = np.empty(len(rows) // 2 + 2, np.int64)
            notes = np.zeros((count, 3), np.uint32)
            bounds = bounds[: _keep_mixed(rows, labels, children, notes, *blank, bounds) + 1]
            rows, labels = blank[0][: bounds[-1]], blank[1][: bounds[-1]]
        return Partition(self.codes, (*self.attributes, *added), rows, labels, bounds)

    def score(self, measure: Measure) -> float:
        if measure.total is Total.IMPURE_OBJECTS:
            return len(self.rows)
        score: float = self.scores(measure, [len(self.codes.sizes) - 1])[0].item()
        return score

    def scores(self, measure: Measure, candidates: Sequence[int]) -> Scores:
        return self._tally(measure.term, candidates)[:, measure.total]

    def unlike_pairs(self, candidates: Sequence[int]) -> Ints:
        # s² − Σ n_h² counts them in both orders, and came with the positive region's tally.
        return self._tally(POSITIVE_REGION.term, candidates)[:, Total.BY_BLOCK] // 2

    def first_to_settle(self, ranked: Sequence[int]) -> list[int]:
        columns, offsets = self._slots(ranked)
        taken = np.zeros(len(ranked), bool)

        def settle(cells: Unsigned, labels: Unsigned, bounds: Unsigned) -> None:
            owners = np.zeros(offsets[-1], np.uint32)
            _settle(cells, labels, bounds, columns, offsets, owners, taken)

        self._by_piece(settle, offsets[-1])
        return [candidate for candidate, first in zip(ranked, taken, strict=True) if first]

    def _tally(self, term: Callable[[Ints], Scores], candidates: Sequence[int]) -> Scores:
        """For each candidate, the impurities added up in each way that `Total` names."""
        if new := [candidate for candidate in candidates if (term, candidate) not in self._totals]:
            terms = term(np.arange(np.diff(self.bounds).max(initial=0) + 1))
            passes = sum(self.codes.sizes[candidate] for candidate in new) // SLOTS_PER_PASS + 1
            for first in range(min(passes, len(new))):
                some = new[first::passes]
                for candidate, totals in zip(some, self._tally_pass(terms, some), strict=True):
                    self._totals[term, candidate] = totals
        return np.array([self._totals[term, candidate] for candidate in candidates])

    def _tally_pass(self, terms: Scores, candidates: Sequence[int]) -> Scores:
        columns, offsets = self._slots(candidates)

        def tally(cells: Unsigned, labels: Unsigned, bounds: Unsigned) -> Scores:
            counts = np.zeros((3, offsets[-1]), np.uint32)
            parts, totals = np.zeros(offsets[-1], terms.dtype), np.zeros(counts.shape, terms.dtype)
            _tally(cells, labels, bounds, columns, offsets, terms, counts, parts, totals)
            return np.add.reduceat(totals, offsets[:-1], axis=1).T

        nothing = np.zeros((len(columns), len(Total)), terms.dtype)
        return sum(self._by_piece(tally, offsets[-1]), nothing)

    def _slots(self, candidates: Sequence[int]) -> tuple[Unsigned, Unsigned]:
        """A counter for each value of each candidate: the code plus the candidate's offset."""
        offsets = np.cumsum([0, *(self.codes.sizes[candidate] for candidate in candidates)])
        return np.array(candidates, np.uint32), offsets.astype(np.uint32)

    def _by_piece(self, work: Callable[..., Any], slots: int) -> list[Any]:
        """Call `work` with the cells, labels and bounds of runs of whole blocks, on every core."""
        step = max(CELLS_PER_PIECE, int(slots)) // self.codes.cells.shape[1] + 1
        cuts = np.searchsorted(self.bounds, [*range(0, len(self.rows), step), len(self.rows)])

        def piece(blocks: tuple[int, int]) -> Any:
            bounds = self.bounds[blocks[0] : blocks[1] + 1]
            part = slice(bounds[0], bounds[-1])
            cells = self.codes.cells.take(self.rows[part], axis=0)
            return work(cells, self.labels[part], (bounds - bounds[0]).astype(np.uint32))

        return spread(piece, list(pairwise(dict.fromkeys(cuts.tolist()))))


@kernel
def _keep_mixed(
    rows: Unsigned,
    labels: Unsigned,
    children: Unsigned,
    notes: Unsigned,
    kept_rows: Unsigned,
    kept_labels: Unsigned,
    bounds: Ints,
) -> int:
    """A stable counting sort by sub-block that leaves out the pure ones. Returns how many stay."""
    next_place, last_label, mixed = 0, 1, 2  # the columns of `notes`; the first starts as a count
    for place in range(len(rows)):
        child = children[place]
        notes[child, mixed] |= (notes[child, 0] > 0) & (notes[child, last_label] != labels[place])
        notes[child, last_label] = labels[place]
        notes[child, 0] += 1
    blocks = total = bounds[0] = np.int64(0)
    for number in range(len(notes)):
        size, stays = np.int64(notes[number, 0]), np.int64(notes[number, mixed])
        notes[number, next_place] = total if stays else len(rows)  # pure rows go to a spare place
        total += size * stays
        blocks += stays
        bounds[blocks] = total
    for place in range(len(rows)):
        child = children[place]
        target = notes[child, next_place]
        kept_rows[target], kept_labels[target] = rows[place], labels[place]
        notes[child, next_place] += notes[child, mixed]
    return int(blocks)


@kernel
def _tally(
    cells: Unsigned,
    labels: Unsigned,
    bounds: Unsigned,
    columns: Unsigned,
    offsets: Unsigned,
    terms: Scores,
    counts: Unsigned,
    parts: Scores,
    totals: Scores,
) -> None:
    """Count each run of one label by slot, and fold the counts into the block's impurities.

    Where the rows have fewer cells than there are slots, only the slots that they touched are
    visited. A second visit to one finds zeros and adds nothing.
    """
    slots, width = len(parts), len(columns)
    in_run, in_block, touched = counts[0], counts[1], counts[2]
    for block in range(len(bounds) - 1):
        start, end, noted = bounds[block], bounds[block + 1], 0
        few = (end - start) * width < slots
        for row in range(start, end):
            for column in range(width):
                in_run[offsets[column] + cells[row, columns[column]]] += 1
            if row + 1 < end and labels[row + 1] == labels[row]:
                continue
            if (row + 1 - start) * width < slots:
                for member in range(start, np.uint32(row + 1)):
                    for column in range(width):
                        slot = offsets[column] + cells[member, columns[column]]
                        count, in_run[slot] = in_run[slot], 0
                        in_block[slot] += count
                        parts[slot] += terms[count]
                        touched[np.uint32(noted)] = slot
                        noted += few
            else:
                for each in range(slots):
                    count, in_run[each] = in_run[each], 0
                    in_block[each] += count
                    parts[each] += terms[count]
            start = np.uint32(row + 1)
        for visit in range(noted if few else slots):
            slot = touched[visit] if few else np.uint32(visit)
            size = in_block[slot]
            impurity = terms[size] - parts[slot]
            totals[0, slot] += impurity
            totals[1, slot] += size * impurity
            totals[2, slot] += size * (impurity > 0)
            in_block[slot] = parts[slot] = 0


@kernel
def _settle(
    cells: Unsigned,
    labels: Unsigned,
    bounds: Unsigned,
    columns: Unsigned,
    offsets: Unsigned,
    owners: Unsigned,
    taken: Bools,
) -> None:
    """Mark, for each row, the first column that puts it in a pure sub-block.

    Each run of one label has an even number. A slot's owner is the last run that touched it, plus
    one if another run of the same block did so before.
    """
    run = 0
    for block in range(len(bounds) - 1):
        first_run, label = run + 2, -1
        for row in range(bounds[block], bounds[block + 1]):
            run += 2 * (labels[row] != label)
            label = labels[row]
            for column in range(len(columns)):
                slot = offsets[column] + cells[row, columns[column]]
                owner = owners[slot]
                owners[slot] = run + ((owner >= first_run) & (owner != run))
        for row in range(bounds[block], bounds[block + 1]):
            for column in range(len(columns)):
                if not owners[offsets[column] + cells[row, columns[column]]] & 1:
                    taken[column] = True
                    break
