"""Which rows must be held out together, because they would give each other's class away.

In a log, a row's nearest neighbours in value are the rows just before and after it, and they share
its class. A sensor that drifts then works as a clock, and seems to predict any labels that last.
A table that is merely sorted by class has no such link: within a class, its order means nothing.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from streamred.engine.evaluation.nearest import Columns, Values, bounds_of, thinned
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

FEWEST_ROWS = 30  # fewer show no order that luck would not
STRETCHES, STRETCH = 8, 256  # the test reads so many stretches of so many consecutive rows
LONGEST_LAG = 64  # as many machines may take turns, for the test of a single attribute
MEMORY = 0.25  # the autocorrelation, beyond luck, at which an attribute drifts
SLOW = 0.2  # the share of an attribute's variance that spans explain, if it drifts slowly
STEPS_PER_SPAN = 5
MOST_ATTRIBUTES = 128  # that the test reads
PROBES = 128  # rows whose nearest neighbour is looked up
BINS = 128  # the classes' memory is measured in so many parts of the table
COMMON_CLASSES = 32  # and on so many classes
FORGOTTEN = 0.1  # the autocorrelation at which classes no longer remember
BROKEN = 0.25  # with this share of the classes in scraps of runs, machines may be taking turns
WIDE_GAP = 1 / 6  # of the table. A machine's own runs are then hidden, and may be long.
LEFT = 0.15  # a class can be tested if holding out a row leaves this share of it, on average


@dataclass(frozen=True)
class Blocks:
    """Rows are named by their place among those that `find_blocks` was given."""

    block: Ints  # each row's run of a class, or its group
    gap: int  # rows up to so far apart are held out together too; 0 for the user's groups
    lone: Bools  # by class: it lies within one block, so that no other can vouch for it

    def positions(self, places: Ints) -> Ints:
        """As a `KnnSample` takes them. Gaps vary, or a regular cycle of classes could match one."""
        widest = max(self.gap, min(2 * self.gap, len(self.block) // 3))
        gaps = np.random.default_rng(0).integers(self.gap, widest + 1, len(places))
        return np.column_stack([places, self.block[places], gaps]).astype(np.int64)

    def stretches(self) -> Ints:
        """For each row, a number that it shares with whole blocks of about a gap's length."""
        starts = np.unique(self.block, return_index=True)[1]
        return np.unique(starts // (self.gap + 1), return_inverse=True)[1][self.block]


def find_blocks(
    values: Values, labels: Ints, rows: Ints, attributes: Columns, groups: Floats | None = None
) -> Blocks | None:
    """None if any row may vote on any other. `rows` are oldest first.

    `groups` has a code for each of `rows`, such as its machine. Those without one are one group.
    """
    if groups is not None:
        return blocks_of_groups(labels[rows], groups)
    if drifts(values, labels, rows, attributes):
        return blocks_of_runs(labels[rows])
    return None


def blocks_of_groups(classes: Ints, groups: Floats) -> Blocks:
    block = np.unique(groups, return_inverse=True)[1]
    pairs = np.unique(block * (int(classes.max()) + 1) + classes)
    return Blocks(block, 0, np.bincount(pairs % (int(classes.max()) + 1)) == 1)


def blocks_of_runs(classes: Ints) -> Blocks:
    """Runs serve one machine with clean labels. The gap serves where runs are broken up."""
    changes = np.append(True, classes[1:] != classes[:-1])
    block, starts, gap = np.cumsum(changes) - 1, np.flatnonzero(changes), _memory(classes)
    count, stops, sizes = len(classes), np.append(starts[1:], len(classes)), np.bincount(classes)
    scraps = (stops - starts <= max(3, gap // 16))[block]
    if (scraps / sizes[classes]).sum() > BROKEN * np.count_nonzero(sizes):
        gap = max(gap, int(WIDE_GAP * count))
    # Each class's rows in a line of their own, where a search counts those within a span.
    line = np.sort(classes.astype(np.int64) * count + np.arange(count))
    own, places = np.divmod(line[:: max(1, count // (STRETCHES * STRETCH))], count)
    first = np.minimum(starts[block[places]], np.maximum(places - gap, 0))
    stop = np.maximum(stops[block[places]], np.minimum(places + gap + 1, count))
    taken = np.searchsorted(line, own * count + stop) - np.searchsorted(line, own * count + first)
    left = np.bincount(own, 1 - taken / sizes[own], len(sizes))
    return Blocks(block, gap, (left <= LEFT * np.bincount(own, None, len(sizes))) & (sizes > 0))


def drifts(values: Values, labels: Ints, rows: Ints, attributes: Columns) -> bool:
    """Whether rows that are near in order are more alike than their classes explain."""
    some = np.asarray(attributes)[:: len(attributes) // (MOST_ATTRIBUTES + 1) + 1]
    return bool(drifting(values, labels, rows, some).any())


def drifting(values: Values, labels: Ints, rows: Ints, attributes: Columns) -> Bools:
    """Which attributes drift. All do, if it shows only in all of them together."""
    if len(rows) < FEWEST_ROWS or not len(attributes):
        return np.zeros(len(attributes), np.bool_)
    if len(rows) <= STRETCHES * STRETCH:
        places = np.arange(len(rows))[None]
    else:
        starts = np.linspace(0, len(rows) - STRETCH, STRETCHES).astype(np.int64)
        places = starts[:, None] + np.arange(STRETCH)
    sample = rows[places.ravel()]
    classes = np.unique(labels[sample], return_inverse=True)[1]
    owners, residuals = _residuals(bounds_of(values, sample, attributes), classes)
    remembers = _remembers(residuals.reshape(len(residuals), *places.shape))
    if remembers.any():
        return np.isin(np.arange(len(attributes)), owners[remembers])
    return np.full(len(attributes), _follows(residuals, classes, places.ravel()))


def drifting_slowly(
    values: Values, labels: Ints, rows: Ints, attributes: Columns, span: int
) -> Bools:
    """Which attributes still tell the time, within a class, over `span` rows."""
    places = thinned(np.arange(len(rows)), STRETCHES * STRETCH // 2, np.random.default_rng(0))
    classes = np.unique(labels[rows[places]], return_inverse=True)[1]
    owners, residuals = _residuals(bounds_of(values, rows[places], attributes), classes)
    _, starts, sizes = np.unique(places // span, return_index=True, return_counts=True)
    explained = (np.add.reduceat(residuals, starts, axis=1) ** 2 / sizes).sum(axis=1)
    by_luck = len(starts) / len(places)
    slow = np.isin(np.arange(len(attributes)), owners[explained - by_luck >= SLOW * (1 - by_luck)])
    # The spans' means hide machines that take turns, each with a drift of its own.
    return slow | drifting(values, labels, rows[:: max(1, span // STEPS_PER_SPAN)], attributes)


def _residuals(bounds: Floats, classes: Ints) -> tuple[Ints, Floats]:
    """For each bound that varies: its attribute, and its ranks less their class's mean."""
    owners: list[int] = []
    shares = np.bincount(classes) / len(classes)
    # An outage, as of an unplugged sensor, can serve as a clock only for classes that last.
    do_classes_last = 2 * np.count_nonzero(classes[1:] == classes[:-1]) > len(classes) * (
        1 + shares @ shares
    )
    sides = bounds.T.copy()  # the residuals take the place of bounds that have been read
    has_width = np.count_nonzero(sides[::2] < sides[1::2], axis=1) > 0
    for side, bound in enumerate(sides):
        if side % 2 and not has_width[side // 2]:
            continue  # a point's two bounds are one
        _, codes, counts = np.unique(bound, return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2)[codes]
        known = (bound == bound) | do_classes_last
        means = np.bincount(classes, known * ranks) / np.maximum(np.bincount(classes, known), 1)
        line = known * (ranks - means[classes])
        # What a class all but decides has only a few stray values left, which show nothing.
        if np.count_nonzero(abs(line) > abs(line).max() / 4) >= FEWEST_ROWS / 3:
            sides[len(owners)] = line / sqrt(line @ line)
            owners.append(side // 2)
    return np.array(owners, np.int64), sides[: len(owners)]


def _remembers(residuals: Floats) -> Bools:
    """Which of (bounds, stretches, rows) are like themselves a few rows on."""
    _, stretches, length = residuals.shape
    lags = min(LONGEST_LAG, length // 8)
    size = 1 << (length + lags).bit_length()
    power = np.empty((len(residuals), size // 2 + 1))
    for bound, own in enumerate(residuals):  # the spectra of all would take four times their room
        power[bound] = (abs(np.fft.rfft(own, size)) ** 2).sum(axis=0)
    correlations = np.fft.irfft(power, size)[:, 1 : lags + 1]
    luck = sqrt(2 * np.log(correlations.size + 1) / (stretches * length))
    return np.asarray((correlations > MEMORY + luck).any(axis=1))


def _follows(residuals: Floats, classes: Ints, places: Ints) -> bool:
    """Whether a row's nearest in its class is mostly a near one in order, however rows mingle."""
    probes = np.unique(np.linspace(0, len(places) - 1, PROBES).astype(np.int64))
    order = np.argsort(classes, kind="stable")
    ends, own = np.append(0, np.bincount(classes).cumsum()), classes[probes]
    kin = np.column_stack([np.argsort(order)[probes], ends[own], ends[own + 1]])
    shares = np.zeros((len(probes), 2))
    _share_near(residuals.take(order, axis=1), places[order], kin, np.empty(len(places)), shares)
    found, expected = shares.mean(axis=0)
    return bool(found - expected > (1 - expected) / 2 + 1 / len(probes))


@kernel
def _share_near(
    residuals: Floats, places: Ints, kin: Ints, distances: Floats, shares: Floats
) -> None:
    """For each probe, the share that is near in order: of its nearest kin, and of all its kin.

    Rows are by class, and `kin` has each probe's row and where its class starts and stops.
    A product of matrices would wake BLAS's threads, which then spin on the engine's cores.
    """
    for probe in range(len(kin)):
        own, start, stop = kin[probe, 0], np.uint64(kin[probe, 1]), np.uint64(kin[probe, 2])
        for row in range(start, stop):
            distances[row] = 0
        for bound in range(len(residuals)):
            value = residuals[bound, own]
            for row in range(start, stop):
                difference = residuals[bound, row] - value
                distances[row] += difference * difference
        distances[own] = least = np.inf
        for row in range(start, stop):
            least = distances[row] if distances[row] < least else least
        tied = tied_near = near = 0
        for row in range(start, stop):
            is_near = 0 < abs(places[row] - places[own]) <= len(places) // 16
            is_tied = distances[row] <= least + 1e-12
            tied, tied_near, near = tied + is_tied, tied_near + (is_tied & is_near), near + is_near
        if near:
            shares[probe, 0], shares[probe, 1] = tied_near / tied, near / (stop - start - 1)


def _memory(classes: Ints) -> int:
    """After how many rows the mix of classes says nothing of what it was."""
    bins, sizes = min(BINS, len(classes)), np.bincount(classes)
    width = len(classes) // bins
    common = np.argsort(-sizes, kind="stable")[:COMMON_CLASSES]
    parts = classes[: len(classes) // width * width].reshape(-1, width)
    mix = np.array([(parts == label).mean(axis=1) for label in common if sizes[label]])
    mix -= mix.mean(axis=1, keepdims=True)
    lag, longest = 2, len(parts) // 4
    while lag < longest and (mix[:, lag:] * mix[:, :-lag]).sum() > FORGOTTEN * (mix**2).sum():
        lag += 1
    return lag * width
