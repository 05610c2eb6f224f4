"""How well a set of attributes predicts each object of a sample, by its neighbours' votes.

The sample is dealt at random into panels, and each panel sends its object nearest to the one in
question. The nearest of these delegates vote, the nearer with more weight. They are nearly the
true nearest neighbours, and are found without a branch, at a fraction of the cost.

An object's score is 1 - Brier / 2 of that vote: 1 if all voted for its class, and 0 if all voted
for one other. Unlike a count of hits, it moves with every neighbour, so it tells close sets apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamred.engine.selection.leaks import Barrier
from streamred.engine.selection.sample import CATEGORY_STEP, Sample, Scaled, ranks_within, scaled
from streamred.engine.selection.task import Task
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import LANES, Keys, least, load_line, store
from streamred.jit.threads import slices, spread
from streamred.model.arrays import Floats, Ints, aligned

PANELS = 2 * LANES
VOTERS = 12  # at most; fewer where classes are small
FULL_GROUP = 10  # a group with fewer objects counts for less, or its luck would drown the rest
LOPSIDED = 2  # times the variance that a mean would have if all objects counted the same
GAPS_PER_THREAD = 2_000_000  # fewer are measured sooner than a thread wakes
NOTHING = -1  # an attribute on which all objects are equal

# A key is a distance's float32 bits, which sort as integers, with the object in the lowest ones.
_OBJECT = (1 << 13) - 1
_FAR = np.float32(1e30)
_FAR_KEY = int(_FAR.view(np.int32)) & ~_OBJECT


class Electorate(NamedTuple):
    """A sample as the kernels take it: shuffled, and padded to whole panels."""

    seats: Ints  # each object's number in the sample, without the padding
    columns: Scaled  # (attributes, 2, objects)
    caps: Scaled  # the most that each attribute adds to a squared distance
    labels: Keys
    say: Scaled  # the weight of each object's vote, which is more in a small group
    voters: int


def electorate(
    task: Task, sample: Sample, attributes: Sequence[int], random: np.random.Generator
) -> Electorate:
    """From here on, attributes are numbered by their place in `attributes`."""
    seats = random.permutation(len(sample.rows))
    padded = np.resize(seats, len(seats) + -len(seats) % PANELS)
    columns = aligned((len(attributes) + 1, 2, len(padded)), np.float32)
    columns[:-1], columns[NOTHING] = scaled(task, sample.rows, attributes)[:, :, padded], 0
    caps = np.full(len(columns), _FAR)
    for place, attribute in enumerate(attributes):
        if attribute in task.categories:
            caps[place] = _category_distance(columns[place, 0, : len(seats)])
    members = np.bincount(sample.groups)
    say = (members[sample.groups[padded]] ** -0.5).astype(np.float32)
    voters = int(np.clip(len(seats) // (2 * np.count_nonzero(members)), 1, VOTERS))
    return Electorate(seats, columns, caps, sample.labels[padded].astype(np.int32), say, voters)


class Ballots(NamedTuple):
    """By extra attribute and object."""

    scores: Floats
    shares: Floats  # of the vote that went to the object's own class
    delegates: Keys  # by object and panel, under the last extra


class Votes:
    """Objects come in an order in which the groups take turns, so any first few are fair."""

    def __init__(self, sample: Sample, electorate: Electorate, barrier: Barrier) -> None:
        self._electorate, seats = electorate, electorate.seats
        self._turns = np.argsort(ranks_within(sample.groups[seats]), kind="stable")
        self.size, order = len(seats), seats[self._turns]
        self.groups, self.newest = sample.groups[order], sample.newest[order]
        self._clusters = barrier.clusters[order]
        self._places = np.full(len(electorate.labels), -1, np.int32)
        self._places[: self.size] = barrier.places[seats]
        self._ranges = barrier.ranges[seats].astype(np.int32)
        self._known: dict[frozenset[int], Floats] = {}  # scores and shares of the first objects
        self._weights: dict[int, Floats] = {}

    def with_each(
        self, base: Sequence[int], extras: Sequence[int], objects: slice | Ints
    ) -> Floats:
        """(extras, objects): the scores under `base` with each one of the extras."""
        if not isinstance(objects, slice):
            return self._poll(base, extras, objects).scores
        # The base itself is soon asked for, and costs little while its distances are at hand.
        is_due = NOTHING not in extras and self._done(frozenset(base)) == (objects.start or 0)
        return self._remember(base, [*extras, *[NOTHING] * is_due], objects)[: len(extras)]

    def scores(self, attributes: Sequence[int]) -> Floats:
        return np.asarray(self._whole(attributes)[0])

    def shares(self, attributes: Sequence[int]) -> Floats:
        """Unlike scores, these do not mind whether a wrong vote was a confident one."""
        return np.asarray(self._whole(attributes)[1])

    def merit(self, attributes: Sequence[int]) -> float:
        return float(self.mean(self.scores(attributes)))

    def mean(self, scores: Floats) -> Floats:
        """Along the last axis, which has the first so many objects. Each group counts the same."""
        return scores @ self._weights_of(scores.shape[-1])

    def error(self, gains: Floats) -> float:
        """The standard error of their mean. Objects of one cluster are lucky together."""
        return float(np.linalg.norm(np.bincount(self._clusters, self._deviations(gains))))

    def noise(self, gains: Floats) -> float:
        """The part of that error which comes from single objects."""
        return float(np.linalg.norm(self._deviations(gains)))

    def is_lopsided(self) -> bool:
        """Whether a few objects of small groups have most of the noise in a mean."""
        return bool(self.size * np.square(self._weights_of(self.size)).sum() > LOPSIDED)

    def contrasts(self, attributes: Sequence[int], count: int) -> Floats:
        """By how much more each attribute sets neighbours apart when their classes differ.

        This is Relief's measure. Neighbours are near in all the attributes at once, so it also
        sees those that say nothing alone.
        """
        electorate, objects = self._electorate, self._turns[:count]
        keys = self._poll(attributes, [NOTHING], slice(count)).delegates
        present, delegates = keys < _FAR_KEY, keys & _OBJECT
        same = electorate.labels[delegates] == electorate.labels[objects, None]
        friends, rivals = present & same, present & ~same
        pulls = rivals * friends.sum(axis=1)[:, None] - friends * rivals.sum(axis=1)[:, None]
        pulls = (pulls * self._weights_of(len(objects))[:, None]).astype(np.float32)
        sums = np.zeros(len(attributes))
        _sum_gaps(electorate, np.array(attributes, np.int64), objects, delegates, pulls, sums)
        return sums

    def _deviations(self, gains: Floats) -> Floats:
        return self._weights_of(self.size) * (gains - self.mean(gains))

    def _weights_of(self, count: int) -> Floats:
        if count not in self._weights:
            groups = self.groups[:count]
            members = np.bincount(groups)[groups]
            weights = np.minimum(members, FULL_GROUP) / members
            self._weights[count] = weights / weights.sum()
        return self._weights[count]

    def _whole(self, attributes: Sequence[int]) -> Floats:
        key = frozenset(attributes)
        if (done := self._done(key)) < self.size:
            self._remember(sorted(key), [NOTHING], slice(done, None))
        return self._known[key]

    def _done(self, key: frozenset[int]) -> int:
        return self._known[key].shape[1] if key in self._known else 0

    def _remember(self, base: Sequence[int], extras: Sequence[int], objects: slice) -> Floats:
        """Returns the scores. A set that has raced is not polled again on those objects."""
        ballots, start = self._poll(base, extras, objects), objects.start or 0
        for extra, new in zip(extras, np.stack(ballots[:2], axis=1), strict=True):
            key = frozenset({*base, extra} - {NOTHING})
            if start <= (done := self._done(key)):
                old = self._known.get(key, new[:, :0])
                self._known[key] = np.concatenate([old, new[:, done - start :]], axis=1)
        return ballots.scores

    def _poll(self, base: Sequence[int], extras: Sequence[int], objects: slice | Ints) -> Ballots:
        asked, padded = self._turns[objects], len(self._places)
        shape = len(extras), len(asked)
        ballots = Ballots(
            np.empty(shape), np.empty(shape), np.empty((len(asked), PANELS), np.int32)
        )
        attributes = np.array(base, np.int64), np.array(extras, np.int64)

        def poll(part: slice) -> None:
            room = aligned((padded,), np.float32), aligned((padded,), np.int32)
            barrier, tally = (self._places, self._ranges), np.zeros(padded, np.float32)
            turns = part.start, part.stop
            _poll(self._electorate, barrier, attributes, asked, turns, room, tally, ballots)

        gaps = padded * (len(base) + len(extras) + 1)  # for each object
        spread(poll, slices(len(asked), GAPS_PER_THREAD // gaps + 1))
        return ballots


def _category_distance(codes: Scaled) -> float:
    """Such that two objects are on average as far apart as on two standardised bounds."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return 4 / max(1 - float(shares @ shares), 2 / CATEGORY_STEP**2)


@inlined
def _gap(below: np.float32, above: np.float32, cap: np.float32) -> np.float32:
    return min(below * below + above * above, cap)


@kernel
def _poll(
    electorate: Electorate,
    barrier: tuple[Keys, Keys],
    attributes: tuple[Ints, Ints],
    asked: Ints,
    turns: tuple[int, int],
    room: tuple[Scaled, Keys],
    tally: Scaled,
    ballots: Ballots,
) -> None:
    (places, ranges), (base, extras), (distances, keys) = barrier, attributes, room
    columns, caps = electorate.columns, electorate.caps
    for turn in range(turns[0], turns[1]):
        own, sent = asked[turn], ballots.delegates[turn]
        start, stop = ranges[own, 0], ranges[own, 1]
        for other in range(len(keys)):
            place = places[other]
            barred = (place < 0) | ((start <= place) & (place < stop))
            distances[other] = _FAR if barred else np.float32(0)
        for attribute in base:
            lo, hi, cap = columns[attribute, 0], columns[attribute, 1], caps[attribute]
            own_lo, own_hi = lo[own], hi[own]
            for other in range(len(keys)):
                distances[other] += _gap(lo[other] - own_lo, hi[other] - own_hi, cap)
        # Each object breaks ties in an order of its own, or the same few would vote on all.
        salt = np.int32(own * 40503 & _OBJECT)
        for extra in range(len(extras)):
            attribute = extras[extra]
            lo, hi, cap = columns[attribute, 0], columns[attribute, 1], caps[attribute]
            own_lo, own_hi = lo[own], hi[own]
            for other in range(len(keys)):
                gap = _gap(lo[other] - own_lo, hi[other] - own_hi, cap)
                bits = np.float32(distances[other] + gap).view(np.int32)
                keys[other] = bits & ~_OBJECT | (other ^ salt)
            first, second = load_line(keys, 0), load_line(keys, LANES)
            for at in range(PANELS, len(keys), PANELS):
                first = least(first, load_line(keys, at))
                second = least(second, load_line(keys, at + LANES))
            store(sent, 0, first)
            store(sent, LANES, second)
            share, squares = _count(electorate, sent, salt, electorate.labels[own], tally)
            ballots.shares[extra, turn] = share
            ballots.scores[extra, turn] = share + (1 - squares) / 2


@inlined
def _count(
    electorate: Electorate, sent: Keys, salt: np.int32, label: int, tally: Scaled
) -> tuple[np.float32, np.float32]:
    """The label's share of the vote, and the sum of all squared shares. It unsalts `sent`."""
    labels, say = electorate.labels, electorate.say
    total = squares = np.float32(0)
    for panel in range(PANELS):
        key, nearer = sent[panel], np.int32(0)
        for rival in range(len(sent)):
            nearer = np.int32(nearer + (sent[rival] < key))
        voter = key & _OBJECT ^ salt
        vote = np.float32(max(electorate.voters - nearer, 0) * (key < _FAR_KEY)) * say[voter]
        squares += vote * (vote + np.float32(2) * tally[labels[voter]])
        tally[labels[voter]] += vote
        total += vote
    total = max(total, np.float32(1e-9))
    share = tally[label] / total
    for panel in range(PANELS):
        sent[panel] ^= salt
        tally[labels[sent[panel] & _OBJECT]] = 0
    return share, squares / (total * total)


@kernel
def _sum_gaps(
    electorate: Electorate,
    attributes: Ints,
    objects: Ints,
    delegates: Keys,
    pulls: Scaled,
    sums: Floats,
) -> None:
    for place in range(len(attributes)):
        attribute = attributes[place]
        lo, hi = electorate.columns[attribute, 0], electorate.columns[attribute, 1]
        cap, total = electorate.caps[attribute], 0.0
        for turn in range(len(objects)):
            own = objects[turn]
            for panel in range(PANELS):
                other = delegates[turn, panel]
                gap = _gap(lo[other] - lo[own], hi[other] - hi[own], cap)
                total += pulls[turn, panel] * np.sqrt(gap)
        sums[place] = total
