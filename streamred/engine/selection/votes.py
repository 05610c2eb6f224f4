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

from streamred.engine.selection.sample import (
    CATEGORY_STEP,
    Sample,
    Scaled,
    by_first_appearance,
    ranks_within,
    scaled,
)
from streamred.engine.selection.task import Task
from streamred.jit.kernels import inlined, kernel
from streamred.jit.simd import LANES, Keys, least, load_line, store
from streamred.model.arrays import Floats, Ints, aligned

PANELS = 2 * LANES
VOTERS = 20  # at most; fewer where classes are small
FULL_GROUP = 10  # a group with fewer objects counts for less, or its luck would drown the rest
NOTHING = -1  # an attribute on which all objects are equal
CLASS_POWER = 0.5

# A key is a distance's float32 bits, which sort as integers, with the object in the lowest ones.
_OBJECT = (1 << 13) - 1
_FAR = np.float32(1e30)
_FAR_KEY = int(_FAR.view(np.int32)) & ~_OBJECT


class _Electorate(NamedTuple):
    """The sample, shuffled, and padded to whole panels."""

    columns: Scaled  # (attributes, 2, objects)
    caps: Scaled  # the most that each attribute adds to a squared distance
    absent: Scaled  # far for the padding, and otherwise 0
    places: Keys
    shut_out: Keys  # (objects, 2): the range of places that may not vote on each
    labels: Keys
    say: Scaled  # the weight of each object's vote
    voters: int


class Votes:
    """Attributes are numbered by their place in `attributes`.

    Objects come in an order in which the groups take turns, so any first few are a fair sample.
    """

    def __init__(
        self,
        task: Task,
        sample: Sample,
        attributes: Sequence[int],
        shut_out: tuple[Ints, Ints],
        random: np.random.Generator,
    ) -> None:
        self.size = size = len(sample.rows)
        seats = random.permutation(size)
        self._turns = np.argsort(ranks_within(sample.groups[seats]), kind="stable")
        self.groups, self.newest = (a[seats][self._turns] for a in (sample.groups, sample.newest))
        self._known: dict[frozenset[int], Floats] = {}
        self._weights: dict[int, Floats] = {}

        padded = size + -size % PANELS
        columns = aligned((len(attributes) + 1, 2, padded), np.float32)
        columns[:] = 0
        columns[:-1, :, :size] = scaled(task, sample.rows, attributes)[:, :, seats]
        caps = np.full(len(columns), _FAR)
        for place, attribute in enumerate(attributes):
            if attribute in task.categories:
                caps[place] = _category_distance(columns[place, 0, :size])
        members = np.bincount(sample.groups)
        places, ranges = shut_out
        self._electorate = _Electorate(
            columns,
            caps,
            np.where(np.arange(padded) < size, np.float32(0), _FAR),
            np.resize(places[seats], padded).astype(np.int32),
            ranges[seats].astype(np.int32),
            np.resize(sample.labels[seats], padded).astype(np.int32),
            np.resize(members[sample.groups[seats]] ** -CLASS_POWER, padded).astype(np.float32),
            int(np.clip(size // (2 * np.count_nonzero(members)), 1, VOTERS)),
        )

    def with_each(self, base: Sequence[int], extras: Sequence[int], objects: slice) -> Floats:
        """(extras, objects): the scores under `base` with each one of the extras."""
        return self._poll(base, extras, objects)[0]

    def scores(self, attributes: Sequence[int]) -> Floats:
        """Of every object."""
        key = frozenset(attributes)
        if key not in self._known:
            self._known[key] = self.with_each(sorted(key), [NOTHING], slice(None))[0]
        return self._known[key]

    def weights(self, count: int) -> Floats:
        """Of the first so many objects in a mean over the groups."""
        if count not in self._weights:
            groups = self.groups[:count]
            members = np.bincount(groups)[groups]
            weights = np.minimum(members, FULL_GROUP) / members
            self._weights[count] = weights / weights.sum()
        return self._weights[count]

    def merit(self, attributes: Sequence[int]) -> float:
        return float(self.scores(attributes) @ self.weights(self.size))

    def contrasts(self, attributes: Sequence[int], count: int) -> Floats:
        """By how much more each attribute sets neighbours apart when their classes differ.

        This is Relief's measure. Neighbours are near in all the attributes at once, so it also
        sees those that say nothing alone.
        """
        electorate, objects = self._electorate, self._turns[:count]
        delegates = self._poll(attributes, [NOTHING], slice(count))[1]
        present, delegates = delegates < _FAR_KEY, delegates & _OBJECT
        same = electorate.labels[delegates] == electorate.labels[objects, None]
        friends, rivals = present & same, present & ~same
        pulls = rivals * friends.sum(axis=1)[:, None] - friends * rivals.sum(axis=1)[:, None]
        pulls = (pulls * self.weights(count)[:, None]).astype(np.float32)
        sums = np.zeros(len(attributes))
        _sum_gaps(electorate, np.array(attributes, np.int64), objects, delegates, pulls, sums)
        return sums

    def _poll(
        self, base: Sequence[int], extras: Sequence[int], objects: slice
    ) -> tuple[Floats, Keys]:
        asked, padded = self._turns[objects], len(self._electorate.places)
        scores = np.empty((len(extras), len(asked)))
        delegates = np.empty((len(asked), PANELS), np.int32)
        sets = np.array(base, np.int64), np.array(extras, np.int64)
        room = (
            np.empty(padded, np.float32),
            np.empty(padded, np.int32),
            np.zeros(padded, np.float32),
        )
        _poll(self._electorate, *sets, asked, *room, delegates, scores)
        return scores, delegates


def shut_out(task: Task, sample: Sample, in_time_order: bool) -> tuple[Ints, Ints]:
    """Each object's place in a line, and the range of places that may not vote on it."""
    places = np.arange(len(sample.rows))
    reach = np.zeros(len(places), np.int64)
    if in_time_order:
        reach = np.minimum(len(places) // 120, np.bincount(sample.groups)[sample.groups] // 4)
    ranges = np.column_stack([places - reach, places + reach + 1])
    if task.runs is None:
        return places, ranges
    runs = by_first_appearance(task.values[sample.rows, task.runs, 0])
    line = np.argsort(runs, kind="stable")
    places = np.argsort(line)
    whole = np.column_stack([np.searchsorted(runs[line], runs, side) for side in ("left", "right")])
    pairs = by_first_appearance(runs * len(runs) + sample.groups)
    elsewhere = np.bincount(sample.groups)[sample.groups] > np.bincount(pairs)[pairs]
    ranges = np.column_stack([places - reach, places + reach + 1])
    return places, np.where(elsewhere[:, None], whole, ranges)


def _category_distance(codes: Scaled) -> float:
    """Such that two objects are on average as far apart as on a standardised interval."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(4 / max(1 - shares @ shares, 4 / (2 * CATEGORY_STEP**2)))


@inlined
def _gap(lo: Scaled, hi: Scaled, own: int, other: int, cap: np.float32) -> np.float32:
    below, above = lo[other] - lo[own], hi[other] - hi[own]
    return min(below * below + above * above, cap)  # type: ignore[no-any-return]


@kernel
def _poll(
    electorate: _Electorate,
    base: Ints,
    extras: Ints,
    asked: Ints,
    distances: Scaled,
    keys: Keys,
    tally: Scaled,
    delegates: Keys,
    scores: Floats,
) -> None:
    """Fill `scores`, and `delegates` with their keys under the last extra."""
    columns, places, absent = electorate.columns, electorate.places, electorate.absent
    labels, say, voters = electorate.labels, electorate.say, electorate.voters
    for turn in range(len(asked)):
        own, sent = asked[turn], delegates[turn]
        start, stop = electorate.shut_out[own, 0], electorate.shut_out[own, 1]
        for other in range(len(keys)):
            shut = (start <= places[other]) & (places[other] < stop)
            distances[other] = absent[other] + (_FAR if shut else np.float32(0))
        for attribute in base:
            lo, hi, cap = columns[attribute, 0], columns[attribute, 1], electorate.caps[attribute]
            own_lo, own_hi = lo[own], hi[own]
            for other in range(len(keys)):
                below, above = lo[other] - own_lo, hi[other] - own_hi
                distances[other] += min(below * below + above * above, cap)
        # Each object breaks ties in an order of its own, or the same few would vote on all.
        salt = np.int32(own * 40503 & _OBJECT)
        for extra in range(len(extras)):
            attribute = extras[extra]
            lo, hi, cap = columns[attribute, 0], columns[attribute, 1], electorate.caps[attribute]
            own_lo, own_hi = lo[own], hi[own]
            for other in range(len(keys)):
                below, above = lo[other] - own_lo, hi[other] - own_hi
                distance = np.float32(distances[other] + min(below * below + above * above, cap))
                keys[other] = distance.view(np.int32) & ~_OBJECT | (other ^ salt)
            first, second = load_line(keys, 0), load_line(keys, LANES)
            for at in range(PANELS, len(keys), PANELS):
                first = least(first, load_line(keys, at))
                second = least(second, load_line(keys, at + LANES))
            store(sent, 0, first)
            store(sent, LANES, second)

            total = squares = np.float32(0)
            for panel in range(PANELS):
                key, nearer = sent[panel], np.int32(0)
                for rival in range(len(sent)):
                    nearer = np.int32(nearer + (sent[rival] < key))
                voter = key & _OBJECT ^ salt
                vote = np.float32(max(voters - nearer, 0) * (key < _FAR_KEY)) * say[voter]
                squares += vote * (vote + np.float32(2) * tally[labels[voter]])
                tally[labels[voter]] += vote
                total += vote
            total = max(total, np.float32(1e-9))
            scores[extra, turn] = tally[labels[own]] / total + (1 - squares / (total * total)) / 2
            for panel in range(PANELS):
                sent[panel] ^= salt
                tally[labels[sent[panel] & _OBJECT]] = 0


@kernel
def _sum_gaps(
    electorate: _Electorate,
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
            for panel in range(PANELS):
                gap = _gap(lo, hi, objects[turn], delegates[turn, panel], cap)
                total += pulls[turn, panel] * np.sqrt(gap)
        sums[place] = total
