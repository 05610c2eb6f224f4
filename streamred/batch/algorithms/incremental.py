"""SIAR and GIAR: the objects arrive in order, and each group repairs the reduct before it.

Repairing a set that is still a reduct changes nothing, so only the groups after which it is none
need work. By Theorems 1 and 3 of Bao Di and others, an object leaves the positive region for good
when its first blocker arrives: a similar object of another class. Those moments show the next such
group without a visit to the ones between.
"""

import numpy as np

from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Ints


def in_groups(table: DecisionTable, search: Search, group_size: int) -> Search:
    """Go on from a finished search of the table's first objects, `group_size` more at a time."""
    ends = np.append(np.arange(len(search.table), len(table), group_size), len(table))
    exits = _exit_times(table.finest, len(table))
    while len(search.table) < len(table):
        seen = _next_repair(table, search, exits, ends[ends > len(search.table)])
        search = search.repaired_for(table.head(seen))
    return search


def _exit_times(cover: Cover, objects: int) -> Ints:
    """For each row, the size of the table from which it is in the boundary; beyond, if never."""
    exits = np.full(objects, objects + 1)
    exits[cover.boundary] = np.maximum(cover.boundary, cover.earliest_blockers()) + 1
    return exits


def _next_repair(table: DecisionTable, search: Search, exits: Ints, ends: Ints) -> int:
    """The first of `ends` at which the reduct may no longer be one, or else the last."""
    lives = [exits[rows].max() for rows, _ in search.needed.values()]
    unproven = min(lives, default=len(table))  # an attribute's last known witness leaves
    ends = ends[: np.searchsorted(ends, unproven) + 1]
    horizon = ends[0]
    while True:
        # An old reduct may tell little apart, so looking far ahead would be slow and seldom pay.
        horizon = min(2 * horizon, ends[-1])
        by_reduct = _exit_times(table.head(horizon).cover(search.reduct), horizon)
        near = ends[ends <= horizon]
        boundary, true_boundary = (
            np.searchsorted(np.sort(times), near, "right") for times in (by_reduct, exits[:horizon])
        )
        if len(failures := near[boundary != true_boundary]):
            return int(failures[0])
        if horizon == ends[-1]:
            return int(horizon)
