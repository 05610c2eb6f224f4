"""Which part of a group moved the reduct, where it has new objects, corrections and evictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamred.engine.relation import apart
from streamred.engine.storage.store import Store
from streamred.model.arrays import Attributes, Ints
from streamred.model.results import Cause, Change, Summary


def change_from(
    old: list[str] | None, now: Summary, cause: Cause, faltering: list[str], names: Sequence[str]
) -> Change:
    """`old` is the reduct that was last announced, if any, and `names` are all the attributes."""
    cause, old, new = "objects" if old is None else cause, old or [], now.reduct
    added, removed = [a for a in new if a not in old], [a for a in old if a not in new]
    # Missing values can drive an attribute out before its gap is long enough for a silence.
    out = {*now.silent, *(a for a in faltering if a in removed)}
    if cause != "settings" and not out.isdisjoint(removed):
        cause = "silence"
    change = Change(**vars(now), added=added, removed=removed, cause=cause)
    return replace(change, silent=[a for a in names if a in out]) if cause == "silence" else change


def of_silence(
    old: Attributes, new: Attributes, ignored_before: Attributes, ignored: Attributes
) -> Cause | None:
    """An exact reduct may need a sensor that has come back, and less once another has gone."""
    if set(new) & set(ignored_before):
        return "review"
    return "silence" if set(ignored) - set(ignored_before) and set(new) < set(old) else None


class Turnover(NamedTuple):
    """The rows that one group has appended and killed."""

    new: Ints
    corrected: Ints  # replaced or deleted
    evicted: Ints

    def cause(
        self,
        store: Store,
        old: Attributes,
        new: Attributes,
        lost: Ints,
        proofs: Ints,
        reviewed: Cause | None,
    ) -> Cause:
        """`lost` are pairs for which the reduct grew, and `proofs` those that the old one had.

        `reviewed` is set if a review chose the new one.
        """
        if not len(self.new) and (len(self.corrected) or len(self.evicted)):
            return self._departures(proofs)
        if reviewed == "review":
            return reviewed
        if reviewed or not set(new) <= set(old):
            # Two old objects become a lost pair only once a rival that blocked them has left.
            rows = self.new if reviewed or not len(lost) else np.intersect1d(lost, self.new)
            return self._arrivals(store, rows) if len(rows) else self._departures(proofs[:0])
        separated = apart(store.table, proofs, np.array(old, np.int64))
        own = proofs[(separated.sum(axis=1) == 1) & separated[:, ~np.isin(old, new)].any(axis=1)]
        if np.isin(own, self.corrected).any() or np.isin(own, self.evicted).any():
            return self._departures(own)
        return self._arrivals(store, self.new)

    def _arrivals(self, store: Store, rows: Ints) -> Cause:
        """By whether most of these new rows replace others."""
        if not (len(self.corrected) and store.settings.upsert):
            return "objects"
        ids = store.column("ids")
        replaced = set(ids[self.corrected].tolist())
        corrections = sum(name in replaced for name in ids[rows].tolist())
        return "correction" if 2 * corrections > len(rows) else "objects"

    def _departures(self, pairs: Ints) -> Cause:
        """By what has killed more of the pairs' rows, or else more rows."""
        corrected, evicted = (
            (len(np.intersect1d(rows, pairs)), len(rows)) for rows in (self.corrected, self.evicted)
        )
        if corrected == evicted == (0, 0):
            return "objects"
        return "correction" if corrected >= evicted else "window"
