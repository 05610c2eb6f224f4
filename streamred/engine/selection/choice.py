"""The default choice among a table's reducts: add attributes of high merit, drop those of low."""

from collections.abc import Iterable

import numpy as np

from streamred.engine.relation import TableArrays
from streamred.engine.selection.relevance import relevance
from streamred.model.arrays import Bools, Floats

PAIRS_PER_CHOICE = 512  # a sample of the lost pairs; what it misses is found in the next round
# An attribute competes only if it tells apart this share of the pairs that the strongest one does.
# Otherwise a relevant attribute would be added for the sake of a handful of pairs.
FAIR_SHARE = 0.1


def merits(table: TableArrays, size: int, costs: Floats) -> Floats:
    """Each attribute's relevance for its cost, on the table's first `size` rows."""
    return relevance(table, size) / costs


def choose(separated: Bools, merits: Floats, allowed: int = 0) -> list[int]:
    """The best attributes that between them tell all but `allowed` of the pairs apart.

    `separated` is (pairs, attributes), and says which attributes tell each pair apart.
    """
    chosen = []
    while len(separated) > allowed:
        counts = separated.sum(axis=0)
        if not counts.any():
            raise RuntimeError("a positive object has a rival that no attribute tells apart")
        best = int(np.argmax(np.where(counts >= FAIR_SHARE * counts.max(), merits, -1)))
        chosen.append(best)
        separated = separated[~separated[:, best]]
    return chosen


def dropping_order(attributes: Iterable[int], merits: Floats) -> list[int]:
    """The lowest merit first. Of equals the later column goes first, so the earlier one stays."""
    return sorted(attributes, key=lambda attribute: (merits[attribute], -attribute))
