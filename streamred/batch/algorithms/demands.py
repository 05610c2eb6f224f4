"""What a set that falls short teaches about every reduct.

A *demand* is a set of attributes of which every reduct needs one, such as those that tell a rival
pair apart. The table is asked only for the pairs that one set confuses, never for all pairs.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.cover import Cover
from streamred.batch.covers.table import DecisionTable
from streamred.model.arrays import Bools, Floats
from streamred.model.errors import UsageError

DEFAULT_TIME_LIMIT = 60.0  # seconds
# These two bound the work of one round. They affect the time, and not what is proven.
DEMANDS_PER_COVER = 30
PAIRS_LOOKED_AT = 20_000


def seconds_allowed(time_limit: float | None) -> float:
    if time_limit is None:
        return DEFAULT_TIME_LIMIT
    if not (isinstance(time_limit, int | float | np.number) and time_limit >= 0):
        raise UsageError(f"time limit: {time_limit} is no time. Give seconds, from 0.")
    return float(time_limit)


def open_pairs(table: DecisionTable, cover: Cover) -> Bools:
    """Which attributes tell apart the rival pairs that the cover does not; some, if many."""
    rows, blockers = table.lost(cover)
    step = len(rows) // PAIRS_LOOKED_AT + 1
    return table.apart(rows[::step], blockers[::step])


def tightest(demands: Bools, most: int = DEMANDS_PER_COVER) -> Bools:
    """The smallest. One that holds one of the first few says nothing more, and is passed over."""
    demands = demands[demands.sum(axis=1).argsort(kind="stable")]
    first: list[Bools] = []
    while len(demands) and len(first) < DEMANDS_PER_COVER:
        first.append(demands[:1].copy())
        demands = demands[~demands[:, demands[0]].all(axis=1)]
    return np.vstack([*first, demands[: most - len(first)]])


def repaired(
    goal: Search,
    attributes: Sequence[int],
    costs: Floats,
    note: Callable[[Cover, Bools], None] | None = None,
) -> Search:
    """Make a cheap reduct of a set. `note` is given each cover that falls short, and its pairs."""
    table = goal.table
    cover = table.cover(attributes)
    while not goal.suffices(cover):
        apart = open_pairs(table, cover)
        if note:
            note(cover, apart)
        cover = cover.refine([int((apart.sum(axis=0) / costs).argmax())])
    search = Search(table, keep=goal.keep, tolerance=goal.tolerance)
    search.start_from(sorted(cover.attributes, key=lambda a: costs[a]))
    return search.drop(last_added_first=True)
