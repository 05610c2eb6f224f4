"""The rival pairs that the table has shown so far, as bitmaps that refute a set without it.

`together[attribute, word]` has a bit for each pair, set if the attribute does not tell it apart.
The AND over a set's attributes leaves the pairs that the set confuses. A set is refuted when more
words than `allowed` are left with a bit.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamred.batch.algorithms.demands import DEMANDS_PER_COVER, open_pairs, tightest
from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.pairs import random_pairs
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Ints

Bitmaps = NDArray[np.uint32]  # (attributes, words)
BITS = 32  # in a word
MOST_CELLS = 1 << 25  # demands times attributes; the loosest go, which costs only questions
CELLS_LEARNT = 1 << 17  # from one set


def as_bitmaps(sets: Bools) -> Bitmaps:
    """From (sets, attributes): for each attribute, a bit for each set."""
    padded = np.zeros((sets.shape[1], -(-len(sets) // BITS) * BITS), bool)
    padded[:, : len(sets)] = sets.T
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint32)


class Counterexamples(ABC):
    def __init__(self, goal: Search, words: int) -> None:
        self._table, self.allowed = goal.table, goal.allowed_loss
        self.together = np.zeros((len(goal.table.attributes), words), np.uint32)

    @staticmethod
    def against(goal: Search) -> "Counterexamples":
        return _ByObject(goal) if goal.allowed_loss else _Demands(goal)

    @abstractmethod
    def learn(self, cover: Cover) -> None:
        """Note pairs that a cover confuses."""

    @abstractmethod
    def tidy(self) -> None:
        """Put first the words that refute most, since a test ends as soon as it can."""

    @cached_property
    def best_first(self) -> Ints:
        """The attributes, by how many random rival pairs they tell apart.

        The learnt pairs would mislead: they are those that the best attributes confuse.
        """
        table = self._table
        first, second = random_pairs(len(table))
        are_rivals = table.labels[first] != table.labels[second]
        apart = table.apart(first[are_rivals], second[are_rivals])
        return np.argsort(-apart.sum(axis=0), kind="stable")


class _Demands(Counterexamples):
    """With no tolerance, any one pair refutes a set. So the words are simply filled in turn."""

    def __init__(self, goal: Search) -> None:
        super().__init__(goal, 0)
        self._demands = np.zeros((0, len(self.together)), bool)
        self._most = max(CELLS_LEARNT // len(self.together), DEMANDS_PER_COVER)

    def learn(self, cover: Cover) -> None:
        full = len(self._demands) // BITS
        apart = open_pairs(self._table, cover)
        if len(apart) < self._most:
            # A near miss refutes little else. A part of it shows far more pairs.
            if (wider := self._table.near_misses(self._most)) is None:
                wider = open_pairs(self._table, self._table.cover(cover.attributes[:-1]))
            apart = np.vstack([apart, wider[(~wider).sum(axis=1) >= len(cover.attributes)]])
        self._demands = np.vstack([self._demands, tightest(apart, self._most)])
        self.together = np.hstack(
            [self.together[:, :full], as_bitmaps(~self._demands[full * BITS :])]
        )

    def tidy(self) -> None:
        order = self._demands.sum(axis=1).argsort(kind="stable")
        self._demands = self._demands[order[: MOST_CELLS // len(self.together)]]
        self.together = as_bitmaps(~self._demands)


class _ByObject(Counterexamples):
    """A tolerance counts objects, so each has a word, for the rivals that are most like it."""

    def __init__(self, goal: Search) -> None:
        objects = len(goal.table)
        super().__init__(goal, objects)
        self._words = np.arange(objects)  # of each row
        self._likeness = np.zeros((objects, BITS), np.uint16)  # attributes that confuse each pair
        self._losses = np.zeros(objects, np.int64)

    def learn(self, cover: Cover) -> None:
        rows, blockers = self._table.lost(cover)
        self._losses[rows] += 1
        confused = np.bitwise_and.reduce(self.together[list(cover.attributes)])
        new = confused[self._words[rows]] == 0
        rows, apart = rows[new].astype(np.int64), self._table.apart(rows[new], blockers[new])
        _replace_least_alike(self.together, self._likeness, self._words, rows, apart)

    def tidy(self) -> None:
        order = np.argsort(-self._losses, kind="stable")
        self.together = self.together.take(self._words[order], axis=1)
        self._words[order] = np.arange(len(order))
        self._losses //= 2  # the sets grow longer, and recent ones say more about the next


@kernel
def _replace_least_alike(
    together: Bitmaps, likeness: NDArray[np.uint16], words: Ints, rows: Ints, apart: Bools
) -> None:
    for pair in range(len(rows)):
        row, place, alike = rows[pair], 0, 0
        for other in range(BITS):
            place = other if likeness[row, other] < likeness[row, place] else place
        for attribute in range(len(together)):
            others = together[attribute, words[row]] & ~(1 << place)
            together[attribute, words[row]] = others | (not apart[pair, attribute]) << place
            alike += not apart[pair, attribute]
        likeness[row, place] = min(alike, 2**16 - 1)
