"""The objects on which sets of attributes are compared, and their values on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamred.engine.selection.strays import tamed
from streamred.engine.selection.task import Task
from streamred.model.arrays import Bools, Floats, Ints

OBJECTS = 2048  # in a sample, unless its classes are so many that each would get too few
PER_CLASS = 64
MOST_OBJECTS = 4096  # the time grows as their square
MOST_CLASSES = 256  # leaves 16 objects to each
NEWEST_SHARE = 4  # in a stream, one in so many of a class's places goes to its newest objects
WATCHED = 3  # classes of each kind that get more than their share where classes are many
WATCHED_OBJECTS = 64  # a watched class has so many of its newest objects, and as many others
FEW = 8  # objects; a smaller class can show no need
MOST_FOCUS = 256  # the newest of them
LATELY = 512  # objects, among which the busiest classes are counted
NEWCOMERS_PART = 0.25  # a new class lies within this last part of the table
TAIL = 0.01  # the share of values at each end that may be wild
REACH = 3  # wild values are pulled in to so many times the range of the others
CATEGORY_STEP = 4  # between codes: more than any two categories count as apart
AT_ONCE = 32  # attributes, since scaling takes several copies of their values

Scaled = NDArray[np.float32]


@dataclass(frozen=True)
class Sample:
    """In order of arrival."""

    places: Ints  # among the task's rows
    rows: Ints
    labels: Ints  # numbered by first appearance, so the table's own numbering cannot matter
    groups: Ints  # each counts the same: the classes, and then the rows in focus
    newest: Bools  # in focus, or among the newest objects of its class


def draw(task: Task, random: np.random.Generator, focus: Ints | None = None) -> Sample:
    """Rare classes come whole, and the others share the rest evenly.

    A stream gives a `focus`, maybe empty. Its sample also has each class's newest objects,
    which a large table would otherwise drown.
    """
    labels = task.labels[task.rows]
    counts = np.bincount(labels)
    quotas = _quotas(labels, counts, random)
    newest = focused = np.empty(0, np.int64)
    if focus is not None:
        wanted = quotas // NEWEST_SHARE
        if np.count_nonzero(counts) > OBJECTS // (2 * WATCHED_OBJECTS):
            watched = _watched(labels, counts)
            quotas[watched] = np.maximum(quotas[watched], 2 * WATCHED_OBJECTS)
            wanted[watched] = np.maximum(wanted[watched], WATCHED_OBJECTS)
        newest = _newest(labels, np.minimum(wanted, counts))
        focused = np.flatnonzero(np.isin(task.rows, focus))[-MOST_FOCUS:] if len(focus) else focused
    # Twice the quota is drawn by lot, so that no step sorts a whole large table.
    odds = (2 * quotas / np.maximum(counts, 1)).astype(np.float32)
    drawn = np.flatnonzero(random.random(len(labels), np.float32) < odds[labels])
    places = np.concatenate([newest, random.permutation(np.setdiff1d(drawn, newest))])
    places = np.union1d(places[ranks_within(labels[places]) < quotas[labels[places]]], focused)
    classes = by_first_appearance(labels[places])
    groups = np.where(np.isin(places, focused), classes.max(initial=0) + 1, classes)
    is_new = np.isin(places, np.concatenate([newest, focused]))
    return Sample(places, task.rows[places], classes, groups, is_new)


def has_newcomer(sample: Sample, held: int) -> bool:
    """Whether a class has only just appeared, and has yet to show what it needs.

    Where many have, that is the table's usual state.
    """
    _, first, counts = np.unique(sample.labels, return_index=True, return_counts=True)
    is_new = (sample.places[first] >= (1 - NEWCOMERS_PART) * held) & (counts < 2 * WATCHED_OBJECTS)
    return bool(0 < is_new.sum() <= WATCHED)


def scaled(task: Task, rows: Ints, attributes: Sequence[int]) -> Scaled:
    """(attributes, 2, rows). Bounds are standardised, and a missing one is the mean."""
    if len(attributes) > AT_ONCE:
        starts = range(0, len(attributes), AT_ONCE)
        return np.concatenate([scaled(task, rows, attributes[at : at + AT_ONCE]) for at in starts])
    values = np.ascontiguousarray(task.values[rows[:, None], attributes].transpose(1, 2, 0))
    result = _standardised(tamed(values))
    for place, attribute in enumerate(attributes):
        if attribute in task.categories:
            result[place] = CATEGORY_STEP * by_first_appearance(values[place, 0])
    return result


def ranks_within(groups: Ints) -> Ints:
    """How many earlier entries are of the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def by_first_appearance(values: Ints | Floats) -> Ints:
    """Codes from 0. All NaNs share one."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _standardised(values: Floats) -> Scaled:
    known = np.isfinite(values)
    counts = np.maximum(known.sum(axis=2, keepdims=True), 1)
    values = np.where(known, values / 16, np.nan)  # leaves room for the sums of `REACH`
    ordered, tail = np.sort(values, axis=2), (TAIL * counts).astype(np.int64)
    low, high = (np.take_along_axis(ordered, at, axis=2) for at in (tail, counts - 1 - tail))
    reach = np.where(high > low, REACH * (high - low), np.inf)
    values = np.where(known, np.clip(values, low - reach, high + reach) - low, 0)
    values /= _or_one(np.abs(values).max(axis=2, keepdims=True))  # or squares could overflow
    values = np.where(known, values - values.sum(axis=2, keepdims=True) / counts, 0)
    values /= _or_one(np.sqrt(np.square(values).sum(axis=2, keepdims=True) / counts))
    return values.astype(np.float32)


def _or_one(divisors: Floats) -> Floats:
    return np.where(divisors > 0, divisors, 1)


def _quotas(labels: Ints, counts: Ints, random: np.random.Generator) -> Ints:
    """The most objects that each class may have, if all are to fit the sample."""
    is_in = counts > 0
    if is_in.sum() > MOST_CLASSES:  # those with too few objects to predict come last
        order = random.permutation(_youngest_first(labels, counts))
        enough = np.minimum(counts[order], MOST_OBJECTS // MOST_CLASSES)
        is_in[order[np.argsort(-enough, kind="stable")[MOST_CLASSES:]]] = False
    sizes = np.sort(counts[is_in])
    room = np.clip(PER_CLASS * len(sizes), OBJECTS, MOST_OBJECTS)
    shares = (room - (np.cumsum(sizes) - sizes)) // np.arange(len(sizes), 0, -1)
    return np.where(is_in, min(shares.max(), sizes[-1]), 0)


def _watched(labels: Ints, counts: Ints) -> Ints:
    """The youngest classes, and the busiest of late. A new fault is among them."""
    order = _youngest_first(labels, counts)
    order = order[np.argsort(counts[order] < FEW, kind="stable")]
    lately = np.bincount(labels[-LATELY:], minlength=len(counts))[order]
    return np.union1d(order[:WATCHED], order[np.argsort(-lately, kind="stable")[:WATCHED]])


def _youngest_first(labels: Ints, counts: Ints) -> Ints:
    first = np.full(len(counts), len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return np.argsort(-first)[np.count_nonzero(counts == 0) :]


def _newest(labels: Ints, wanted: Ints) -> Ints:
    """The places of each class's last objects, read backwards for only as long as it takes."""
    found, stop, wanted = [np.empty(0, np.int64)], len(labels), wanted.copy()
    while wanted.any():
        start = max(stop - MOST_OBJECTS - (len(labels) - stop) // 2, 0)
        places = start + np.flatnonzero(wanted[labels[start:stop]])[::-1]
        found.append(places[ranks_within(labels[places]) < wanted[labels[places]]])
        wanted -= np.bincount(labels[found[-1]], minlength=len(wanted))
        stop = start
    return np.concatenate(found)
