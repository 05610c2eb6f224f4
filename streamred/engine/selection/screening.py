"""A first look at each attribute alone, cheap enough for a table with thousands."""

import numpy as np

from streamred.engine.selection.sample import AT_ONCE, CATEGORY_STEP, Sample, scaled
from streamred.engine.selection.task import Task
from streamred.model.arrays import Floats

SHORTLIST = 128  # attributes that the search tries; its time grows with them
BINS = 12  # half a standard deviation wide; the outer two are open


def shortlist(task: Task, sample: Sample, held: set[int]) -> tuple[list[int], list[int]]:
    """The attributes to try, which include `held`, and the others, the most promising first."""
    if len(task.attributes) <= SHORTLIST:
        return list(task.attributes), []
    order = np.argsort(-associations(task, sample), kind="stable")
    others = [a for a in np.take(task.attributes, order).tolist() if a not in held]
    return sorted([*held, *others[:SHORTLIST]]), others[SHORTLIST:]


def associations(task: Task, sample: Sample) -> Floats:
    """For each candidate, how many standard errors its χ² with the groups is above chance.

    A rare class that has a bin to itself scores as high as a common one would.
    """
    members, found = np.bincount(sample.groups), []
    for start in range(0, len(task.attributes), AT_ONCE):
        attributes = task.attributes[start : start + AT_ONCE]
        values = scaled(task, sample.rows, attributes)
        named = np.isin(attributes, list(task.categories))[:, None, None]
        bins = np.where(named, values / CATEGORY_STEP % BINS, 2 * values + BINS / 2)
        cells = np.clip(bins, 0, BINS - 1).astype(np.int64).reshape(-1, len(sample.rows))
        cells = (cells + BINS * np.arange(len(cells))[:, None]) * len(members) + sample.groups
        counts = np.bincount(cells.ravel(), minlength=len(cells) * BINS * len(members))
        counts = counts.reshape(len(attributes), 2, BINS, len(members))
        filled = counts.sum(axis=3, keepdims=True)
        ratios = np.square(counts) / np.maximum(filled * members, 1)
        chi_square = len(sample.rows) * (ratios.sum(axis=(2, 3)) - 1)
        freedom = (np.count_nonzero(filled, axis=(2, 3)) - 1) * (np.count_nonzero(members) - 1)
        found.append(((chi_square - freedom) / np.sqrt(2 * np.maximum(freedom, 1))).max(axis=1))
    return np.concatenate(found)
