"""What would stand in for each attribute of a reduct, if its sensor failed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamred.batch.algorithms.demands import open_pairs
from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Floats


@dataclass(frozen=True)
class Substitutes:
    """Each option is a set that, added to the rest of the reduct, suffices again.

    They are every single attribute that does, cheapest first, or else one set with none to spare.
    No option means that nothing can. One empty option means that the attribute is not needed.
    """

    options: list[list[int]]
    kept_without: float  # the share of the positive region that the rest of the reduct keeps
    kept_at_best: float  # the share that all the other attributes keep together


def substitutes(
    table: DecisionTable, reduct: Sequence[int], costs: Floats | None = None, tolerance: float = 0.0
) -> dict[int, Substitutes]:
    costs = np.ones(len(table.attributes)) if costs is None else costs
    spares = sorted(set(table.attributes) - set(reduct), key=lambda spare: (costs[spare], spare))
    found = {}
    for failed in reduct:
        rest = Search(table, keep=[a for a in reduct if a != failed], tolerance=tolerance)
        without, at_best = rest.cover, rest.cover.refine(spares)
        options = _options(rest, spares, costs) if rest.suffices(at_best) else []
        found[failed] = Substitutes(options, table.kept(without), table.kept(at_best))
    return found


def _options(rest: Search, spares: list[int], costs: Floats) -> list[list[int]]:
    table, cover = rest.table, rest.cover
    if rest.suffices(cover):
        return [[]]
    # Without a tolerance, one open pair that a spare leaves together rules it out unsearched.
    hopeful = np.asarray(open_pairs(table, cover).all(axis=0) | bool(rest.tolerance))
    if singles := [[a] for a in spares if hopeful[a] and rest.suffices(cover.refine([a]))]:
        return singles
    added: list[int] = []
    while not rest.suffices(cover):
        worth = open_pairs(table, cover).sum(axis=0) / costs
        added.append(max((a for a in spares if a not in added), key=lambda a: worth[a]))
        cover = cover.refine(added[-1:])
    reduct = rest.start_from(added).drop(last_added_first=True).reduct
    return [[a for a in reduct if a in added]]
