"""Tasks for the tests of the search."""

import numpy as np

from streamred.engine.selection.search import select
from streamred.engine.selection.task import Task

NO_FOCUS = np.empty(0, np.int32)


def task_of(middle, labels, half=0.0, **fields):
    width = middle.shape[1]
    defaults = {
        "values": np.stack([middle - half, middle + half], axis=2),
        "labels": np.asarray(labels, np.int32),
        "rows": np.arange(len(labels), dtype=np.int32),
        "attributes": tuple(range(width)),
        "categories": frozenset(),
        "keep": (),
        "costs": np.ones(width),
        "size": None,
        "runs": None,
    }
    return Task(**defaults | fields)


def chosen(*table, **fields):
    return set(select(task_of(*table, **fields)).chosen)


def plant(seed, objects=800, width=8):
    """The first two columns decide between two classes, and the others are noise."""
    random = np.random.default_rng(seed)
    middle = random.normal(size=(objects, width))
    return middle, ((middle[:, 0] + middle[:, 1] > 0) ^ (random.random(objects) < 0.03)).astype(int)
