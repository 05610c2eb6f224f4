"""Every reduct, shortest first.

For each length in turn, the table is asked about each set that the counter-examples so far do not
refute. Either the set suffices, and is a reduct since it holds no shorter one, or the table answers
with pairs that it confuses, and those refute most of the sets to come.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from time import monotonic
from typing import Literal

import numpy as np

from streamred.batch.algorithms.candidates import Candidates
from streamred.batch.algorithms.counterexamples import Counterexamples
from streamred.batch.algorithms.demands import repaired
from streamred.batch.algorithms.searches import Search

Cut = Literal["limit", "time", "size"]

EXHAUSTIVE_SHARE = 0.9  # of the time; if the list is still short then, greedy searches add to it
COST_SPREAD = 0.2  # of the random costs by which those searches differ
FAILURES_PER_TIDYING = 64


@dataclass(frozen=True)
class Enumeration:
    reducts: list[list[int]]  # by length, and then in column order
    complete_up_to: int  # every reduct of at most this length is among them
    cut_by: Cut | None  # None if they are all that there are


def enumerate_reducts(
    goal: Search,
    limit: float,
    seconds: float,
    longest: int | None = None,
    known: Sequence[list[int]] = (),
) -> Enumeration:
    """The `limit` shortest. Out of time, they are the shortest that were found or are `known`."""
    start, walk = monotonic(), _Exhaustive(goal)
    longest = len(goal.table.attributes) if longest is None else max(longest, len(goal.keep))
    cut_by: Cut | None = None
    for length in walk.steps():
        # Only one reduct more shows that a full list is incomplete.
        if len(walk.found) > limit:
            cut_by = "limit"
        elif length > longest:
            cut_by = "size"
        elif monotonic() - start >= EXHAUSTIVE_SHARE * seconds:
            cut_by = "limit" if len(walk.found) == limit else "time"
        if cut_by:
            break
    # The one more stays out, so that the list is the same whether there was time to find it.
    found = walk.found[: int(limit)] if cut_by == "limit" else walk.found
    if cut_by == "time":
        met = chain(found, known, _greedy_reducts(goal, start + seconds))
        found = [list(one) for one in set(map(tuple, met)) if len(one) <= longest]
    found.sort(key=lambda reduct: (len(reduct), reduct))
    listed = found[: int(min(limit, len(found)))]
    proven = [walk.exhausted, *(len(reduct) - 1 for reduct in found[len(listed) :])]
    return Enumeration(listed, min(proven), cut_by)


def shortest_reduct(goal: Search, known: list[int], seconds: float) -> tuple[list[int], int]:
    """A shortest one, or the best so far; and a length that none is below. `known` is a reduct."""
    start, walk = monotonic(), _Exhaustive(goal)
    for length in walk.steps():
        if walk.found or length >= len(known):
            break
        if monotonic() - start >= EXHAUSTIVE_SHARE * seconds:
            return min(chain([known], _greedy_reducts(goal, start + seconds)), key=len), length
    best = min([known, *walk.found], key=len)
    return best, len(best)


class _Exhaustive:
    def __init__(self, goal: Search) -> None:
        self._goal = goal
        self.found: list[list[int]] = []
        self.exhausted = len(goal.keep)  # the greatest length of which all reducts are found

    def steps(self) -> Iterator[int]:
        """Search, and yield the length in hand wherever the search could stop."""
        goal, width = self._goal, len(self._goal.table.attributes)
        if goal.suffices(goal.cover):
            self.found, self.exhausted = [goal.reduct], width
            return
        known, failures = Counterexamples.against(goal), 0
        for length in range(len(goal.keep) + 1, width + 1):
            yield length
            known.tidy()
            shorter = np.zeros((len(self.found), width), bool)
            for row, reduct in zip(shorter, self.found, strict=True):
                row[reduct] = True
            candidates = Candidates(known, goal.keep, length, shorter)
            for candidate in candidates:
                if candidate is None:
                    pass
                elif goal.suffices(cover := goal.cover.along(candidate)):
                    self.found.append(sorted(candidate))
                else:
                    known.learn(cover)
                    failures += 1
                    if not failures % FAILURES_PER_TIDYING:
                        known.tidy()
                yield length
            self.exhausted = length
            if not candidates.goes_deeper:
                break
        self.exhausted = width


def _greedy_reducts(goal: Search, deadline: float) -> Iterator[list[int]]:
    random = np.random.default_rng(0)
    while monotonic() < deadline:
        costs = random.lognormal(0, COST_SPREAD, len(goal.table.attributes))
        yield repaired(goal, goal.keep, costs).reduct
