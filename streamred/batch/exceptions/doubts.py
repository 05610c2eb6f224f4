"""How strongly each row's neighbours vote against its class.

The scale has no part in this. At a fine one a wrong label is similar to nothing, and so positive,
and at a coarse one it takes all its neighbours into the boundary with it.
"""

from dataclasses import dataclass, replace
from math import exp

import numpy as np

from streamred.batch.covers.codes import dense_codes
from streamred.batch.dataset import Dataset
from streamred.batch.exceptions.neighbourhood import Space, nearest_rows
from streamred.engine.evaluation.nearest import Singles, balanced_sample, bounds_of, spreads
from streamred.engine.evaluation.objects import CHOSEN_FROM, Objects
from streamred.jit.kernels import kernel
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Floats, Ints

BINS = 8  # of a measurement, when its information is estimated
LEAST_INFORMATION = 1e-3  # so that where no attribute tells anything alone, all weigh the same
MOST_FEATURES = 64  # the weightiest; an interval has two
CHOSEN_SHARE = 0.5  # of weight for the attributes that predict together, against 1 for information
SHARPNESS = 2.0  # a vote falls by e to this power over about the third neighbour's distance
BENEFIT = 0.002  # a row's vote for its own class, to its nearest neighbour's 1; it breaks ties
LEAST_TRUST = 0.05  # in the vote of a row that is itself in full doubt
SHRUNK = 4  # values are divided by it first, so that no difference of two overflows
FAR = 1e6  # spreads; a value beyond is held here, so that its square stays finite


@dataclass(frozen=True)
class Doubts:
    doubt: Floats  # the strongest other class's votes, as a share of those and its own class's
    opponent: Ints  # the nearest row of that class, or -1 if no neighbour has another class


def doubts_of(data: Dataset) -> Doubts:
    labels = data.table.labels
    doubt, opponent = np.zeros(len(labels)), np.full(len(labels), -1, np.int32)
    if not labels.any():
        return Doubts(doubt, opponent)
    found, distances = nearest_rows(_space(data.uncut, labels))

    def vote(trust: Floats) -> None:
        def some(part: slice) -> None:
            rows, votes = (found[part], distances[part], labels[part]), np.zeros(labels.max() + 1)
            _vote(*rows, labels, trust, votes, doubt[part], opponent[part])

        spread(some, slices(len(labels), 10_000))

    vote(np.ones(len(labels)))
    vote(1 + LEAST_TRUST - doubt)  # so that a wrong label casts little doubt on those around it
    return Doubts(doubt, opponent)


def _space(data: Dataset, labels: Ints) -> Space:
    """Attributes weigh by what each tells of the class, and more if alpha auto would choose them.

    The first keeps noise from drowning the distance. The second finds what matters only together.
    """
    group, rows = data.source.group, np.arange(len(labels))
    unsteered = replace(data.settings, size=None, keep=(), cost={})
    objects = Objects((group.lo, group.hi), labels, rows, unsteered)
    sample = balanced_sample(labels, rows, CHOSEN_FROM, np.random.default_rng(0))
    bounds, nominal = bounds_of(objects.values, sample), objects.nominal.repeat(2)
    owners = np.arange(len(nominal)) // 2
    usable = np.isin(owners, objects.attributes)
    usable[1::2] &= (bounds[:, 0::2] < bounds[:, 1::2]).any(axis=0)  # a point's bounds are one
    weights, chosen = np.zeros(len(owners)), usable & np.isin(owners, objects.choice())
    for side in np.flatnonzero(usable):
        weights[side] = _information(bounds[:, side], labels[sample], is_nominal=nominal[side])
    weights = weights / weights.sum() + CHOSEN_SHARE * chosen / max(chosen.sum(), 1)
    sides = np.argsort(-weights, kind="stable")[: min(MOST_FEATURES, usable.sum())]
    sides = sides[weights[sides] > weights.max() / 1000]

    values = np.empty((len(labels), len(sides)), np.float32)
    with np.errstate(all="ignore"):  # extreme values may overflow, and are then held at FAR
        for feature, (side, centre, scale) in enumerate(
            zip(sides, *spreads(bounds[:, sides] / SHRUNK), strict=True)
        ):
            column = (group.lo, group.hi)[side % 2][:, side // 2]
            if nominal[side]:  # single precision could merge two codes
                values[:, feature] = np.where(column == column, dense_codes(column)[0], np.nan)
            else:
                values[:, feature] = np.clip((column / SHRUNK - centre) * scale, -FAR, FAR)
    return Space(values, weights[sides].astype(np.float32), nominal[sides])


def _information(values: Floats, labels: Ints, *, is_nominal: bool) -> float:
    """Mutual information with the class, less what luck gives a table of so many cells."""
    values, labels = values[values == values], labels[values == values]
    if not (size := len(values)):
        return LEAST_INFORMATION
    if not is_nominal:
        edges = np.sort(values)[size * np.arange(1, BINS) // BINS]
        values = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    codes = np.unique(values, return_inverse=True)[1]
    margins = codes, labels, codes * (int(labels.max()) + 1) + labels
    rows, columns, cells = (np.unique(keys, return_counts=True)[1] for keys in margins)
    shared = cells @ np.log(cells) - rows @ np.log(rows) - columns @ np.log(columns)
    luck = min((len(rows) - 1) * (len(columns) - 1) / 2, cells.size)
    return max(float(shared + size * np.log(size) - luck), LEAST_INFORMATION)


@kernel
def _vote(
    found: Ints,
    distances: Singles,
    own_labels: Ints,
    labels: Ints,
    trust: Floats,
    votes: Floats,
    doubt: Floats,
    opponent: Ints,
) -> None:
    """Votes fall with distance, so that a small class far from the rest is not outvoted."""
    count = found.shape[1]
    for row in range(len(found)):
        reach = distances[row, min(2, count - 1)] + distances[row, count - 1] / 10 + 1e-12
        for slot in range(count):
            weight = exp(SHARPNESS * (distances[row, 0] - distances[row, slot]) / reach)
            votes[labels[found[row, slot]]] += weight * trust[found[row, slot]]
        own, against, opponent[row] = votes[own_labels[row]] + BENEFIT, 0.0, -1
        for slot in range(count):
            label = labels[found[row, slot]]
            if label != own_labels[row] and votes[label] > against:
                against, opponent[row] = votes[label], found[row, slot]
            votes[label] = 0
        doubt[row] = against / (against + own)
