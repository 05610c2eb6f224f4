"""The objects on which sets of attributes are compared, and their values on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamred.engine.selection.task import Task
from streamred.model.arrays import Bools, Floats, Ints

OBJECTS = 2048  # in a sample, unless its classes are so many that each would get too few
MOST_OBJECTS = 4096
PER_CLASS = 64
MOST_CLASSES = 256  # leaves 16 objects to each
NEWEST_SHARE = 4  # in a stream, one in so many of a class's places goes to its newest objects
TAIL = 0.01  # the share of values at each end that may be wild
REACH = 3  # wild values are pulled in to so many times the range of the others
CATEGORY_STEP = 4  # between codes: more than any two categories count as apart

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
    if np.count_nonzero(counts) > MOST_CLASSES:
        counts = np.where(_some_classes(labels, counts, random), counts, 0)
    room = int(np.clip(PER_CLASS * np.count_nonzero(counts), OBJECTS, MOST_OBJECTS))
    quota = _quota(counts[counts > 0], room)
    newest = focused = np.empty(0, np.int64)
    if focus is not None:
        newest = _newest(labels, np.minimum(counts // 2, quota // NEWEST_SHARE))
        focused = np.flatnonzero(np.isin(task.rows, focus))[-max(quota // 2, PER_CLASS) :]
    # Twice the quota is drawn by lot, so that no step sorts a whole large table.
    odds = (2 * quota / np.maximum(counts, 1) * (counts > 0)).astype(np.float32)
    drawn = np.flatnonzero(random.random(len(labels), np.float32) < odds[labels])
    places = np.concatenate([newest, random.permutation(np.setdiff1d(drawn, newest))])
    places = np.union1d(places[ranks_within(labels[places]) < quota], focused)
    classes = by_first_appearance(labels[places])
    groups = np.where(np.isin(places, focused), classes.max(initial=0) + 1, classes)
    is_new = np.isin(places, np.concatenate([newest, focused]))
    return Sample(places, task.rows[places], classes, groups, is_new)


def scaled(task: Task, rows: Ints, attributes: Sequence[int]) -> Scaled:
    """(attributes, 2, rows). Bounds are standardised, and a missing one is the mean."""
    values = np.ascontiguousarray(task.values[rows[:, None], attributes].transpose(1, 2, 0))
    result = _standardised(values)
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


def _quota(counts: Ints, room: int) -> int:
    """The most objects that a class may have, if all are to fit the room."""
    counts = np.sort(counts)
    shares = (room - (np.cumsum(counts) - counts)) // np.arange(len(counts), 0, -1)
    return int(min(shares.max(), counts[-1]))


def _some_classes(labels: Ints, counts: Ints, random: np.random.Generator) -> Bools:
    """Half are the latest to appear, since a new fault is one of those, and half are drawn.

    Classes with too few objects to predict only fill what room is left.
    """
    first = np.full(len(counts), len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    latest = np.argsort(-first)[np.count_nonzero(counts == 0) :]
    order = np.concatenate(
        [latest[: MOST_CLASSES // 2], random.permutation(latest[MOST_CLASSES // 2 :])]
    )
    enough = np.minimum(counts[order], MOST_OBJECTS // MOST_CLASSES)
    return np.isin(np.arange(len(counts)), order[np.argsort(-enough, kind="stable")[:MOST_CLASSES]])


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
