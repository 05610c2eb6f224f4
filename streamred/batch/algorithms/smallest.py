"""The smallest or cheapest reduct, with proof.

Where all attributes cost the same, the search for every reduct is quickest for a short one, and
meets the shortest first.

Otherwise HiGHS finds the cheapest set that meets the demands known so far, and its cost is a lower
bound. If that set is no reduct, its failures yield new demands, and its repair a reduct, which is
an upper bound. When the two bounds meet, the best reduct is proven.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from math import ceil, inf
from time import monotonic

import numpy as np

from streamred.batch.algorithms.demands import (
    PAIRS_LOOKED_AT,
    open_pairs,
    repaired,
    seconds_allowed,
    tightest,
)
from streamred.batch.algorithms.enumeration import shortest_reduct
from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Bools, Floats
from streamred.model.errors import UsageError

SWAPS_TRIED = 300  # in one round; it affects the time, and not what is proven
LONGEST_WALKED = 12  # attributes; for longer reducts the solver's bounds are worth their time
MAX_COST_RATIO = 1e6  # beyond it the solver's rounding could hide the cheapest attribute
ROUNDING = 1e-6  # in units of the lowest cost


@dataclass(frozen=True)
class Smallest:
    reduct: list[int]
    cost: float
    bound: float  # no reduct costs less
    proven: bool


def smallest(
    table: DecisionTable,
    keep: Sequence[int] = (),
    costs: Floats | None = None,
    tolerance: float = 0.0,
    time_limit: float | None = None,
) -> Smallest:
    """The cheapest reduct that holds `keep`, or the best one found in `time_limit` seconds.

    One reduct is always completed, however short the limit. Without `costs`, each attribute is 1.
    """
    costs = np.ones(len(table.attributes)) if costs is None else np.asarray(costs, np.float64)
    unit = float(costs.min())
    if costs.max() > MAX_COST_RATIO * unit:
        raise UsageError(
            f"cost: the highest is over {MAX_COST_RATIO:,.0f} times the lowest, too far apart for "
            "a proof. Bring them closer, or exclude what you cannot afford."
        )
    deadline = monotonic() + seconds_allowed(time_limit)
    goal = Search(table, keep=keep, tolerance=tolerance)
    if costs.max() == unit:
        greedy = repaired(goal, keep, costs).reduct
        if len(greedy) - len(keep) <= LONGEST_WALKED:
            best, bound = shortest_reduct(goal, greedy, deadline - monotonic())
            return Smallest(best, len(best) * unit, bound * unit, len(best) == bound)
    solver = _Solver(costs / unit, keep, deadline)
    repairs = _Repairs(goal, costs, solver, deadline)

    best = repairs.reduct_from(keep)
    while solver.cost(best) > solver.bound + ROUNDING and monotonic() < deadline:
        candidate = solver.cheaper_than(solver.cost(best))
        if candidate is not None:
            best = min(best, repairs.reduct_from(candidate), key=solver.cost)
            best = repairs.best_near(candidate, best)
    cost = float(costs[best].sum())
    proven = solver.cost(best) <= solver.bound + ROUNDING
    return Smallest(best, cost, cost if proven else solver.bound * unit, proven)


@dataclass
class _Repairs:
    """Turns sets into reducts, and tells the solver each demand that it meets on the way."""

    goal: Search
    costs: Floats
    solver: "_Solver"
    deadline: float

    def reduct_from(self, attributes: Sequence[int]) -> list[int]:
        table = self.goal.table
        search = repaired(self.goal, attributes, self.costs, self._note)
        if not self.goal.tolerance:
            for rows, blockers in search.needed.values():
                self.solver.demand(table.apart(rows[:PAIRS_LOOKED_AT], blockers[:PAIRS_LOOKED_AT]))
        return search.reduct

    def best_near(self, start: list[int], best: list[int]) -> list[int]:
        """Try every set that swaps lead to from `start`: far cheaper than a solve for each."""
        path = [start]
        while path and monotonic() < self.deadline:
            candidate = self.solver.near(path[-1], self.solver.cost(best))
            if candidate is None:
                path.pop()
            elif self.goal.suffices(cover := self.goal.table.cover(candidate)):
                best = self.reduct_from(candidate)
            else:
                self._note(cover, open_pairs(self.goal.table, cover))
                path.append(candidate)
        return best

    def _note(self, cover: Cover, apart: Bools) -> None:
        self.solver.demand(self._outside(cover, apart) if self.goal.tolerance else apart)

    def _outside(self, cover: Cover, apart: Bools) -> Bools:
        # Under a tolerance no single pair has to be told apart. But no part of a failing set can
        # suffice, so a reduct needs an attribute outside it; the larger the set, the more it says.
        for attribute in apart.sum(axis=0).argsort(kind="stable").tolist():
            if monotonic() < self.deadline:
                wider = cover.refine([attribute])
                cover = cover if self.goal.suffices(wider) else wider
        return ~np.isin(self.goal.table.attributes, cover.attributes)[None]


class _Solver:
    """The hitting-set problem over the demands known so far."""

    def __init__(self, costs: Floats, keep: Sequence[int], deadline: float) -> None:
        try:
            import highspy
        except ImportError:
            raise UsageError(
                "The smallest reduct needs the HiGHS solver. "
                "In a clone of streamred, run: pip install '.[smallest]'"
            ) from None
        self._costs, self._deadline = costs, deadline
        self._demands = np.zeros((0, len(costs)), bool)
        self._keep = list(keep)
        self._highspy = highspy
        self.bound = self.cost(keep)

    def cost(self, attributes: Sequence[int]) -> float:
        return float(self._costs[list(attributes)].sum())

    def demand(self, demands: Bools) -> None:
        """Note the tightest of these. One that holds another says nothing more, and goes."""
        for demand in tightest(demands):
            known = self._demands
            if known[:, ~demand].any(axis=1).all():
                self._demands = np.vstack([known[~known[:, demand].all(axis=1)], demand])

    def near(self, attributes: list[int], cost: float) -> list[int] | None:
        """A set below `cost` that meets every demand, with at most two attributes swapped."""
        free = [attribute for attribute in attributes if attribute not in self._keep]
        for leaving in islice(combinations(free, 2), SWAPS_TRIED):
            rest = [attribute for attribute in attributes if attribute not in leaving]
            unmet = self._demands[~self._demands[:, rest].any(axis=1)]
            spare = np.flatnonzero(unmet.any(axis=0))[:SWAPS_TRIED]
            misses = (~unmet[:, spare]).astype(np.float32)
            prices = self._costs[spare, None] + self._costs[spare] + self.cost(rest)
            fitting = np.argwhere((misses.T @ misses == 0) & (prices < cost - ROUNDING))
            if len(fitting):
                return sorted({*rest, *spare[fitting[0]].tolist()})
        return None

    def cheaper_than(self, cost: float) -> list[int] | None:
        """A set below `cost` that meets every demand. Either way, `bound` may rise."""
        highspy, width = self._highspy, len(self._costs)
        columns = np.arange(width, dtype=np.int32)
        model = highspy.Highs()
        model.setOptionValue("output_flag", False)
        model.setOptionValue("mip_rel_gap", 0.0)
        model.setOptionValue("time_limit", max(0.0, self._deadline - monotonic()))
        model.addVars(width, np.isin(columns, self._keep).astype(float), np.ones(width))
        model.changeColsCost(width, columns, self._costs)
        model.changeColsIntegrality(width, columns, np.ones(width, np.uint8))
        for demand in self._demands:
            model.addRow(1, inf, demand.sum(), columns[demand], np.ones(demand.sum()))
        model.run()
        bound = model.getInfo().mip_dual_bound
        if np.isfinite(bound):
            whole = (self._costs % 1 == 0).all()
            self.bound = max(self.bound, ceil(bound - ROUNDING) if whole else bound)
        if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        chosen = np.flatnonzero(np.array(model.getSolution().col_value) > 0.5).tolist()
        self.bound = max(self.bound, self.cost(chosen))
        return chosen if self.cost(chosen) < cost - ROUNDING else None
