"""SIAR and GIAR: the objects arrive in order, and each group repairs the reduct before it.

Repairing a set that is still a reduct changes nothing, so only the groups after which it is none
need work. By Theorems 1 and 3, an object leaves the positive region for good when its first
blocker arrives. Those moments show the next such group without a visit to the ones between.
"""

import numpy as np

from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Ints


def in_groups(table: DecisionTable, search: Search, group_size: int) -> Search:
    """Go on from a finished search of the table's first objects, `group_size` more at a time."""
    ends = np.append(np.arange(len(search.table), len(table), group_size), len(table))
    falls = _falls(table.finest, len(table))
    steps = list(search.steps)
    while len(search.table) < len(table):
        seen = _next_repair(table, search, falls, ends[ends > len(search.table)])
        old, search = search.reduct, Search(table.head(seen), keep=search.keep)
        steps += search.start_from(old).add_best().drop().steps[1:]
    search.steps = steps
    return search


def _falls(cover: Cover, objects: int) -> Ints:
    """For each row, the size of the table from which it is in the boundary; beyond, if never."""
    falls = np.full(objects, objects + 1)
    falls[cover.boundary] = np.maximum(cover.boundary, cover.earliest_blockers()) + 1
    return falls


def _next_repair(table: DecisionTable, search: Search, falls: Ints, ends: Ints) -> int:
    """The first of `ends` at which the reduct may no longer be one, or else the last."""
    lives = [falls[rows].max() for rows, _ in search.needed.values()]
    unproven = min(lives, default=len(table))  # an attribute's last known witness falls
    ends = ends[: np.searchsorted(ends, unproven) + 1]
    horizon = ends[0]
    while True:
        # An old reduct may tell little apart, so looking far ahead would be slow and seldom pay.
        horizon = min(2 * horizon, ends[-1])
        by_reduct = _falls(table.head(horizon).cover(search.reduct), horizon)
        near = ends[ends <= horizon]
        boundary, true_boundary = (
            np.searchsorted(np.sort(times), near, "right") for times in (by_reduct, falls[:horizon])
        )
        if len(failures := near[boundary != true_boundary]):
            return int(failures[0])
        if horizon == ends[-1]:
            return int(horizon)
