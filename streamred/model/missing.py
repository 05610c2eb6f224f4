"""Which objects lack too many values. Sensors that have stopped arriving are not held against them.

A missing value is similar to every other, so a few nearly empty objects can leave no object's class
certain. `absent` is always (objects, attributes), in order, without the excluded attributes.
"""

import numpy as np

from streamred.model.arrays import Bools, Ints

USUAL_MAX_MISSING = 0.5
LONG_GAP = 100  # objects in a row; a sensor that more of them lack is not merely sparse
OPEN_GAP = 10  # as many will do while it lasts, if no limit is stated and no reduct is known


def too_sparse(absent: Bools, excused: Bools, max_missing: float | None) -> Bools:
    lacking, present = (absent & ~excused).sum(axis=1), (~absent).sum(axis=1)
    return np.asarray(lacking / np.maximum(lacking + present, 1) > limit_of(max_missing))


def in_gaps(
    absent: Bools, max_missing: float | None, before: int = 0, carried: Ints | int = 0
) -> Bools:
    """The cells whose sensor was out, as far as the objects alone can show.

    So many objects came `before` these, and the last of them lacked each attribute `carried` times.
    """
    excused, size = np.zeros_like(absent), len(absent)
    earlier = np.broadcast_to(carried, absent.shape[1])
    least_open = LONG_GAP + 1 if max_missing is not None else min(OPEN_GAP, before + size)
    for column in np.flatnonzero(absent.any(axis=0)):
        starts, stops = gaps_of(absent[:, column])
        lengths = stops - starts + earlier[column] * (starts == 0)
        is_out = (lengths > LONG_GAP) | ((stops == size) & (lengths >= least_open))
        excused[absent[:, column], column] = np.repeat(is_out, stops - starts)
    return excused


def gaps_of(absent: Bools) -> tuple[Ints, Ints]:
    """Where each run of one attribute's missing values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(absent, prepend=False, append=False))
    return edges[::2], edges[1::2]


def why_rejected(max_missing: float | None) -> str:
    return (
        "too many of the attributes that still arrive are missing; "
        f"`max_missing` allows {limit_of(max_missing):.0%}."
    )


def limit_of(max_missing: float | None) -> float:
    return USUAL_MAX_MISSING if max_missing is None else max_missing
