"""Fits the scale at which a set is a reduct. A sample proposes it, and the engine proves it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import ceil, sqrt

import numpy as np

from streamred.engine.regions import Regions
from streamred.engine.relation import apart
from streamred.engine.repair import Repair, allowed_loss
from streamred.engine.scaling.sample import (
    THRESHOLDS,
    Estimate,
    ScaleSample,
    nearest_threshold,
    rounded,
    spreads_and_widths,
)
from streamred.engine.storage.store import Store
from streamred.model.arrays import Attributes, Ints
from streamred.model.results import Scale

ATTEMPTS = 6  # thresholds that are tried on the whole table; the first nearly always does
FILLERS = 12  # attributes that are tried beside a set that no scale makes a reduct
COARSE = 0.25  # a set that confuses more even at its best has too few values to prove much
SURPRISE = 0.15  # so many more confused objects than estimated are worth another attempt
RESOLUTION_ROWS = 1024
JUDGED_ROWS = 2048


class ScaleFitter:
    def __init__(
        self, store: Store, regions: Regions, repair: Repair, tolerance: float | None
    ) -> None:
        """A `tolerance` of None is fitted too."""
        self._store, self._regions, self._repair = store, regions, repair
        self._tolerance = tolerance

    @property
    def _stated_tolerance(self) -> float | None:
        """Unless it had to be given up, because only silent attributes could have met it."""
        stated = self._tolerance
        return None if stated is None or self._store.scale.tolerance > stated else stated

    def fit(self, wanted: Attributes, ranking: Attributes, focus: Ints) -> None:
        """Make `wanted` the reduct, or else the nearest set that can be. Both are best first."""
        regions = self._regions
        sample = ScaleSample(self._store, focus, self._tolerance)
        self._search(self._provable(sample, wanted, ranking))
        if self._is_too_coarse():  # at every scale, so the set has to grow
            self._repair.grow(self._most_lost())
            self._search(sample.estimate(regions.reduct))
            self._repair.grow(self._most_lost())
        if self._is_too_coarse():
            self._store.rescale(replace(self._store.scale, tolerance=1.0))
        self._repair.shrink(self._affordable(1))
        self._state_tolerance()

    def holds(self) -> bool:
        """Whether the reduct is still one at the present α and radii. It updates the tolerance."""
        # As with a stated scale, a stream keeps an attribute that costs half the tolerance.
        if self._is_too_coarse() or self._has_spare(0.5):
            return False
        self._state_tolerance()
        return True

    def confused(self) -> float:
        """The share of objects that are outside the reduct's positive region."""
        regions = self._regions
        return 1 - (regions.positive - regions.lost) / max(self._store.held, 1)

    def avoidable(self) -> float:
        """The part of `confused` that a finer scale might mend: none tells equal values apart."""
        table, finest = self._store.table, float(THRESHOLDS[0])
        table = table._replace(alpha=finest if table.dominance else 1 - finest)
        pairs = self._regions.confused_pairs(JUDGED_ROWS)
        differ = apart(table, pairs, np.array(self._regions.reduct, np.int64)).any(axis=1)
        return self.confused() * int(differ.sum()) / max(len(pairs), 1)

    def resolution(self) -> dict[str, float]:
        """For each measurement of the reduct, how far a typical value can move and stay similar."""
        store, alpha, rows = self._store, self._store.scale.alpha, self._store.living()
        columns = np.array(self._regions.reduct, np.int64)
        if not (len(rows) and len(columns)):
            return {}
        values = store.values[rows[:: len(rows) // RESOLUTION_ROWS + 1, None], columns]
        widths = spreads_and_widths(values)[1] + 2 * store.table.radius[columns]
        shifts = widths * (alpha if store.table.dominance else (1 - alpha) / (1 + alpha))
        named = zip(columns.tolist(), shifts.tolist(), strict=True)
        return {store.settings.attributes[a]: rounded(s) for a, s in named if 0 < s < 1e300}

    def _provable(self, sample: ScaleSample, wanted: Attributes, ranking: Attributes) -> Estimate:
        """With noisy labels, a few categories may have no positive region. Then others fill in."""
        estimate = sample.estimate(wanted)
        if estimate.idle and estimate.confused > COARSE:
            for trial in self._with_fillers(estimate, ranking):
                filled = sample.estimate(trial)
                if not set(filled.idle) & set(wanted) and filled.idle != trial:
                    return filled
        return estimate

    def _with_fillers(self, estimate: Estimate, ranking: Attributes) -> Iterator[Attributes]:
        wanted, settings = estimate.attributes, self._store.settings
        others = tuple(a for a in ranking if a not in wanted)[:FILLERS]
        room = (settings.size or len(ranking)) - len(wanted)
        yield from (wanted + others[:added] for added in range(1, min(room, len(others)) + 1))
        chosen = [a for a in wanted if settings.attributes[a] not in settings.keep]
        if chosen and estimate.idle == wanted:
            rest = wanted if room else tuple(a for a in wanted if a != chosen[-1])
            yield from ((*rest, other) for other in others)

    def _search(self, estimate: Estimate) -> None:
        """From the estimate, until the whole table agrees, or else to the fine side."""
        threshold, fine, coarse = estimate.threshold, 0.0, 0.0
        confused = 2.0
        for _ in range(ATTEMPTS):
            self._use(estimate, threshold)
            before, confused = confused, self.confused()
            surprised = self._stated_tolerance is None and confused > estimate.confused + SURPRISE
            surprised = surprised and self.avoidable() > SURPRISE
            if self._is_too_coarse() or (surprised and not fine):
                if confused == before:  # equal values, which no threshold tells apart
                    break
                coarse, proposed = threshold, threshold * self._refinement(estimate)
            elif self._has_spare(1) and not estimate.idle:
                fine, proposed = threshold, 1.5 * threshold
            else:
                return
            proposed = nearest_threshold(sqrt(fine * coarse) or proposed)
            if proposed in (fine, coarse):
                break
            threshold = proposed
        if fine:
            self._use(estimate, fine)

    def _refinement(self, estimate: Estimate) -> float:
        """Losses go about as the threshold to the power of the number of attributes."""
        regions = self._regions
        tolerance = SURPRISE / 3 if self._stated_tolerance is None else self._stated_tolerance
        excess = max(tolerance * regions.positive, 1) / max(2 * regions.lost, 1)
        return float(np.clip(excess ** (1 / len(estimate.attributes)), 0.01, 0.8))

    def _use(self, estimate: Estimate, threshold: float) -> None:
        store = self._store
        alpha = threshold if store.table.dominance else round(1 - threshold, 9)
        radii = zip(store.settings.attributes, estimate.radius.tolist(), strict=True)
        scale = Scale(alpha, {name: r for name, r in radii if r}, self._tolerance or 0.0)
        self._repair.start_from(tuple(sorted(estimate.attributes)), scale)
        self._regions.catch_up(store.size)

    def _most_lost(self) -> int:
        positive = self._regions.positive
        if self._stated_tolerance is None:
            return positive if self._store.scale.tolerance == 1 else max(positive - 1, 0)
        return allowed_loss(self._stated_tolerance, positive)

    def _is_too_coarse(self) -> bool:
        return self._regions.lost > self._most_lost()

    def _affordable(self, part: float) -> int:
        """The losses that dropping an attribute may lead to. A fitted tolerance affords no more."""
        return allowed_loss(part * (self._stated_tolerance or 0), self._regions.positive)

    def _has_spare(self, part: float) -> bool:
        most = max(self._affordable(part) - self._regions.lost, 0)
        return self._repair.margin(most + 1) <= most

    def _state_tolerance(self) -> None:
        if self._stated_tolerance is None:
            lost, positive = self._regions.lost, self._regions.positive
            tolerance = shortest_tolerance(lost, lost + self._repair.margin(1), positive)
            tolerance = max(tolerance, self._tolerance or 0.0)
            self._store.rescale(replace(self._store.scale, tolerance=tolerance))


def shortest_tolerance(lost: int, too_many: int, positive: int) -> float:
    """The share with the fewest digits that allows `lost` objects, but not `too_many`."""
    if lost in (0, positive):
        return float(bool(lost))
    shares = (ceil(lost * 10**digits / positive) / 10.0**digits for digits in count(2))
    fitting = (s for s in shares if lost <= allowed_loss(s, positive) < min(too_many, positive))
    return float(next(fitting))
