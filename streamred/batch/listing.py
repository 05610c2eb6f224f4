"""Every reduct of a whole table, in the user's names."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import Any

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.algorithms.demands import seconds_allowed
from streamred.batch.algorithms.enumeration import Cut, enumerate_reducts
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.dataset import Dataset
from streamred.batch.reduction import Reduction
from streamred.model.errors import UsageError
from streamred.model.results import Scale

DEFAULT_LIMIT = 1000
MOST_CODES = 12  # distinct values of a column; more are a measurement


@dataclass(frozen=True)
class AllReducts:
    reducts: list[list[str]]  # shortest first
    complete: bool
    complete_up_to: int  # every reduct of at most so many attributes is listed
    cut_by: Cut | None
    shares: dict[str, float]  # of the listed reducts that have each attribute, highest first
    scale: Scale
    default: Reduction  # the answer of `reduce` at this scale, with its evidence
    skips_fit: bool = False  # `reduce` alone would fit a scale, and the list is of exact reducts

    def __repr__(self) -> str:
        return f"AllReducts({len(self.reducts)} listed, complete={self.complete})"

    def as_dict(self, **extras: bool) -> dict[str, Any]:
        """What `streamred reduce --all --json` prints. `extras` are those of a `Reduction`."""
        listing = "reducts", "complete", "complete_up_to", "cut_by", "shares"
        return {name: getattr(self, name) for name in listing} | self.default.as_dict(**extras)


class Listing:
    """What to list. It is checked at once, before any table is read."""

    def __init__(self, limit: int | None, time_limit: float | None) -> None:
        limit = DEFAULT_LIMIT if limit is None else limit
        if not (isinstance(limit, int | np.integer) and limit >= 0):
            raise UsageError(
                f"limit: {limit} is no number of reducts. Use 1 or more, or 0 for all."
            )
        self._limit, self._seconds = limit or inf, seconds_allowed(time_limit)

    def algorithm(self, name: str, group_size: int | None, base: int | None) -> Algorithm:
        """The one that finds the default answer, and so sets the scale."""
        chosen = Algorithm(name, group_size, base, self._seconds if name == "smallest" else None)
        if chosen.measure is not POSITIVE_REGION:
            raise UsageError(
                f"algorithm: the list is of reducts that keep the positive region, and {name} "
                "preserves another measure. Leave it out, or ask for one reduct."
            )
        return chosen

    def of(self, data: Dataset, algorithm: Algorithm) -> AllReducts:
        """The reducts at the scale of the algorithm's own."""
        default = Reduction(data, algorithm)
        skips_fit = default.is_fitted and not data.settings.size and _holds_only_codes(data)
        if skips_fit:
            default = Reduction(data.at(data.scale), algorithm)
        data = default.scaled
        known = data.columns(default.reduct, "reduct")
        goal = Algorithm().search(data)
        found = enumerate_reducts(goal, self._limit, self._seconds, default.settings.size, [known])
        reducts = [data.named(reduct) for reduct in found.reducts]
        counts = Counter(chain.from_iterable(reducts))
        ranked = sorted(data.names, key=lambda name: -counts[name])
        shares = {name: counts[name] / max(len(reducts), 1) for name in ranked}
        cut_by, up_to = found.cut_by, found.complete_up_to
        return AllReducts(
            reducts, cut_by is None, up_to, cut_by, shares, default.scale, default, skips_fit
        )


def _holds_only_codes(data: Dataset) -> bool:
    """A few whole numbers are grades or counts. Such a table's reducts are known as exact ones."""
    table = data.table
    for name, lo, hi in zip(data.names, table.lo.T, table.hi.T, strict=True):
        if name not in data.settings.categories:
            values = np.unique(lo[lo == lo])
            if len(values) > MOST_CODES or (values % 1).any() or (lo < hi).any():
                return False
    return True
