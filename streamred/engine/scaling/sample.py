"""Estimates, on a sample, the scale at which a set of attributes is a reduct.

Radii first make every attribute's intervals equally wide for its spread, so that one threshold
means the same in all of them. Each *probe* then finds how far its nearest rival is, on the whole
set and without each attribute. That gives the positive regions at every threshold at once.

A *gap* is how unlike two intervals are, so that they are similar below a *threshold*: the
threshold is 1 − α under Jaccard, and α under dominance.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from streamred.engine.storage.store import Store
from streamred.jit.kernels import inlined, kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Attributes, Floats, Ints

PROBES = 512  # drawn evenly from the rows, and as many again evenly from the classes
RIVALS = 16_384  # beyond so many objects, the threshold is extrapolated
TILE = 256  # rivals; their bounds stay in the cache from one probe to the next
SPREAD_VALUES = 1_000_000  # a very wide table's spreads come from fewer rows
AT_ONCE = 128  # attributes, since the spreads take several copies of their values
FULL_CLASS = 10  # a smaller class counts for less, or a stray label would set the scale
LEAST_SPAN = 4.0  # standard deviations; the loosest threshold then merges even far-apart classes
AIM = 0.03  # the share of objects that a scale may confuse for the sake of being coarse
ENOUGH_WITNESSES = 8  # among the probes, for an attribute's proof to outlast some change
# Two significant digits, down to where `TIE` would begin to matter.
THRESHOLDS = np.array([m / 10**e for e in range(8, 1, -1) for m in range(10, 100)])[:-9]


@dataclass(frozen=True)
class Estimate:
    attributes: Attributes
    radius: Floats  # for every column
    threshold: float
    confused: float  # the share of objects that are outside the set's positive region
    idle: Attributes  # those of the set that no probe needs


class ScaleSample:
    def __init__(self, store: Store, focus: Ints, tolerance: float | None) -> None:
        """`focus` are rows that must be among the probes. A `tolerance` of None is to be fitted."""
        self._store, settings = store, store.settings
        rows, random = store.living(), np.random.default_rng(0)
        sizes = np.maximum(store.counts, 1)
        chances = np.minimum(PROBES / len(rows) + PROBES / store.class_count / sizes, 1)
        drawn = rows[random.random(len(rows)) < chances[store.labels[rows]]]
        self._probes = np.union1d(drawn, focus)
        self._rivals = rows[random.choice(len(rows), min(len(rows), RIVALS), replace=False)]

        labels = store.labels[self._probes]
        weights = 1 / chances[labels]
        self._weights = weights / weights.sum()
        if tolerance is None:  # a stated one is a share of objects, whatever their class
            by_class = weights * np.minimum(sizes[labels], FULL_CLASS) / sizes[labels]
            self._weights = (self._weights + by_class / by_class.sum()) / 2
        self._aim = AIM if tolerance is None else 0.6 * tolerance

        names = settings.attributes
        step = len(self._probes) * len(names) // SPREAD_VALUES + 1
        self._spread, self._width = spreads_and_widths(store.values[self._probes[::step]])
        self._stated = np.array([settings.radius.get(name, 0.0) for name in names])
        fixed = {*settings.radius, *settings.categories, *settings.exclude}
        self._is_free = np.array([name not in fixed for name in names])

    def estimate(self, attributes: Attributes) -> Estimate:
        """The coarsest scale that confuses few objects, and needs each attribute."""
        radius = self._radii(attributes)
        estimate = self._against(self._rivals, attributes, radius)
        if (unseen := self._store.held / len(self._rivals)) == 1:
            return estimate
        # More rivals call for a finer scale, by about the same factor for each eightfold step.
        coarser = self._against(self._rivals[: RIVALS // 8], attributes, radius).threshold
        factor = min(estimate.threshold / coarser, 1) ** log(unseen, 8)
        threshold = nearest_threshold(estimate.threshold * factor)
        return Estimate(attributes, radius, threshold, estimate.confused, estimate.idle)

    def _radii(self, attributes: Attributes) -> Floats:
        with np.errstate(all="ignore"):
            spans = ((self._width + 2 * self._stated) / self._spread)[list(attributes)]
            span = spans[np.isfinite(spans)].max(initial=LEAST_SPAN)
            fitted = np.maximum(span * self._spread - self._width, 0) / 2
        fitted[~(fitted < 1e290)] = 0  # adding it to a value must not overflow
        return np.where(self._is_free, [*map(rounded, fitted.tolist())], self._stated)

    def _against(self, rivals: Ints, attributes: Attributes, radius: Floats) -> Estimate:
        store, columns = self._store, np.array(attributes, np.int64)
        widening = radius[columns, None] * [-1, 1]
        probes, bounds = (
            store.values[rows[:, None], columns] + widening for rows in (self._probes, rivals)
        )
        others = np.ascontiguousarray(bounds.transpose(1, 2, 0)), store.labels[rivals]
        labels, gaps = store.labels[self._probes], np.full((len(probes), len(columns) + 1), 1.0)

        def find(part: slice) -> None:
            own, room = (np.ascontiguousarray(probes[part]), labels[part]), np.empty((2, TILE))
            _find_nearest(*own, *others, store.table.dominance, gaps[part], room)

        spread(find, slices(len(probes), PROBES // 2))

        # For each threshold: how many probes are confused, and how many need each attribute.
        counts = np.array([np.searchsorted(np.sort(column), THRESHOLDS) for column in gaps.T])
        by_gap = np.cumsum(self._weights[np.argsort(gaps[:, -1], kind="stable")])
        confused = np.append(0, by_gap)[counts[-1]]
        kept = [store.settings.attributes[a] in store.settings.keep for a in attributes]
        witnesses = counts[:-1] - counts[-1]
        witnesses[kept] = len(self._probes) - counts[-1]

        needed = (witnesses > 0).sum(axis=0)
        valid = needed == needed.max()
        valid &= confused <= max(confused[0] + self._aim, confused[valid].min())
        strength = np.minimum(witnesses, ENOUGH_WITNESSES).sum(axis=0)
        at = np.flatnonzero(valid & (strength == strength[valid].max()))[-1]
        idle = tuple(columns[witnesses[:, at] == 0].tolist())
        return Estimate(attributes, radius, float(THRESHOLDS[at]), float(confused[at]), idle)


def nearest_threshold(threshold: float) -> float:
    return float(THRESHOLDS[np.abs(THRESHOLDS - threshold).argmin()])


def rounded(number: float) -> float:
    """To two significant digits, which is all that an estimate deserves."""
    return float(f"{number:.2g}")


def spreads_and_widths(values: Floats) -> tuple[Floats, Floats]:
    """Each attribute's standard deviation and median width. Both are NaN if it has no value."""
    if values.shape[1] > AT_ONCE:
        parts = np.array_split(values, values.shape[1] // AT_ONCE + 1, axis=1)
        spreads, widths = np.hstack([*map(spreads_and_widths, parts)])
        return spreads, widths
    known = np.count_nonzero(~np.isnan(values[..., 0]), axis=0)

    def quantile(ordered: Floats, share: float) -> Floats:
        places = np.rint(share * np.maximum(known - 1, 0)).astype(np.int64)
        return np.asarray(ordered[places, np.arange(len(places))])

    def deviation(bounds: Floats) -> Floats:
        centred = bounds - np.nansum(bounds, axis=0) / known[:, None]
        unit = np.fmax.reduce(np.abs(centred), axis=(0, 2))  # or the squares might overflow
        squares = np.nansum((centred / unit[:, None]) ** 2, axis=(0, 2))
        return np.asarray(unit * np.sqrt(squares / (2 * known)))

    with np.errstate(all="ignore"):
        # A few wild values would make the scale too coarse for all the others.
        ordered = np.sort(values, axis=0)
        tame = deviation(np.clip(values, quantile(ordered, 0.01), quantile(ordered, 0.99)))
        widths = quantile(np.sort(values[..., 1] - values[..., 0], axis=0), 0.5)
        return np.where(tame > 0, tame, deviation(values)), widths


@inlined
def _gap(lo_x: float, hi_x: float, lo_y: float, hi_y: float, dominance: bool) -> float:
    if dominance:
        gap = abs((lo_x - lo_y) + (hi_x - hi_y)) / ((hi_x - lo_x) + (hi_y - lo_y))
    else:
        gap = (abs(lo_x - lo_y) + abs(hi_x - hi_y)) / (max(hi_x, hi_y) - min(lo_x, lo_y))
    return gap if gap == gap else 0.0  # equal points, and missing values, are always similar


@kernel
def _find_nearest(
    probes: Floats,
    probe_labels: Ints,
    rivals: Floats,
    rival_labels: Ints,
    dominance: bool,
    gaps: Floats,
    room: Floats,
) -> None:
    """Lower `gaps` to each probe's nearest rival's: without each attribute, and last with all.

    `rivals` is (attributes, 2, objects), so that one probe meets a tile of them at once.
    """
    size, largest, second = probes.shape[1], room[0], room[1]
    for start in range(0, len(rival_labels), TILE):
        labels = rival_labels[start : start + TILE]
        for x in range(len(probes)):
            own, label, nearest, close = probes[x], probe_labels[x], gaps[x, size], 0
            for y in range(len(labels)):
                largest[y] = second[y] = np.inf if labels[y] == label else 0.0
            for a in range(size):
                lo, hi = rivals[a, 0, start:], rivals[a, 1, start:]
                own_lo, own_hi, close = own[a, 0], own[a, 1], 0
                for y in range(len(labels)):
                    gap, most = _gap(own_lo, own_hi, lo[y], hi[y], dominance), largest[y]
                    largest[y], second[y] = max(most, gap), max(second[y], min(most, gap))
                    close += second[y] < nearest
                if not close:
                    break
            for y in range(len(labels) if close else 0):
                if second[y] < nearest:
                    nearest, rival = min(nearest, largest[y]), rivals[:, :, start + y]
                    for a in range(size):
                        gap = _gap(own[a, 0], own[a, 1], rival[a, 0], rival[a, 1], dominance)
                        gaps[x, a] = min(gaps[x, a], second[y] if gap == largest[y] else nearest)
            gaps[x, size] = nearest
