"""Which objects of a sample may not vote on each other, because they would give the class away.

In a log, a sensor that drifts works as a clock: an object's nearest neighbours are then those just
before and after it, which share its class whatever the sensor means.
"""

from dataclasses import dataclass

import numpy as np

from streamred.engine.evaluation.blocks import Blocks, find_blocks
from streamred.engine.selection.sample import Sample, by_first_appearance
from streamred.engine.selection.task import Task
from streamred.model.arrays import Ints

STRETCHES = 60  # a stretch is this part of the sample, and at most half of an object's group
MOST_BARRED = 0.75  # of an object's own group; with fewer left, no attribute could predict it
GUARDED = 4  # under the lenient barrier, one object in so many bars its stretch
CLUSTERS = 20  # parts of a log whose luck is taken as independent


@dataclass(frozen=True)
class Barrier:
    """The objects stand in a line, and each bars a range of it that includes itself."""

    places: Ints
    ranges: Ints  # (objects, 2): the first place, and the one after the last
    clusters: Ints  # objects that share one are not independent of each other


def barriers(task: Task, sample: Sample) -> tuple[Barrier, Barrier | None]:
    """One that stops every leak that can be stopped, and for a log also a lenient one.

    The strict one asks whether a set predicts a run that it has never seen. The lenient one asks
    whether it predicts the rest of a run that it knows, which is as often what it is used for.
    """
    line = np.arange(len(sample.rows))
    if task.runs is not None:
        runs = by_first_appearance(task.values[sample.rows, task.runs, 0])
        places = np.argsort(np.argsort(runs, kind="stable"))
        return _strict(sample, places, _ranges_of(runs)), None
    measurements = [a for a in task.attributes if a not in task.categories]
    blocks = find_blocks(task.values, task.labels, task.rows, measurements)
    if blocks is None:
        return Barrier(line, _around(line, 0), line), None
    strict = _strict(sample, line, _runs_and_gaps(sample, blocks))
    lenient = _around(line, _reach(sample) * (line % GUARDED == 0))
    return strict, Barrier(line, lenient, strict.clusters)


def _runs_and_gaps(sample: Sample, blocks: Blocks) -> Ints:
    """A large table's gap would hide its newest objects from each other, so they take a stretch."""
    gaps = np.searchsorted(sample.places, _around(sample.places, blocks.gap))
    gaps[sample.newest] = _around(np.arange(len(gaps)), _reach(sample))[sample.newest]
    runs = _ranges_of(blocks.block[sample.places])
    return np.column_stack([np.minimum(runs, gaps)[:, 0], np.maximum(runs, gaps)[:, 1]])


def _strict(sample: Sample, places: Ints, ranges: Ints) -> Barrier:
    """A group that lies in one run, as a new fault does, is predicted from the run's far parts."""
    count = len(places)
    offsets = sample.groups * count
    kin = np.searchsorted(np.sort(offsets + places), offsets[:, None] + ranges.clip(0, count))
    is_lone = kin[:, 1] - kin[:, 0] > MOST_BARRED * np.bincount(sample.groups)[sample.groups]
    ranges = np.where(is_lone[:, None], _around(places, _reach(sample)), ranges)
    return Barrier(places, ranges, places * CLUSTERS // count)


def _reach(sample: Sample) -> Ints:
    members = np.bincount(sample.groups)[sample.groups]
    return np.asarray(np.minimum(len(members) // STRETCHES, members // 2) // 2)


def _around(places: Ints, reach: Ints | int) -> Ints:
    return np.column_stack([places - reach, places + reach + 1])


def _ranges_of(runs: Ints) -> Ints:
    """Where each object's run lies, in a line that is sorted by run."""
    line = np.sort(runs)
    return np.column_stack([np.searchsorted(line, runs), np.searchsorted(line, runs, "right")])
