"""Checks what a caller hands to the reducer, before any of it is stored."""

from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import ArrayLike, NDArray

from streamred.engine.arrays import Floats
from streamred.engine.group import Group
from streamred.engine.settings import Settings
from streamred.errors import DataError


def as_group(
    lo: ArrayLike, hi: ArrayLike, classes: ArrayLike, ids: ArrayLike | None, times: ArrayLike | None
) -> Group:
    # As objects, or numpy would make one type of a list such as [1, "a", True].
    labels = classes if isinstance(classes, np.ndarray) else np.asarray(classes, object)
    names = None if ids is None else as_ids(ids)
    return Group(
        _numbers("lo", lo),
        _numbers("hi", hi),
        labels,
        names,
        None if times is None else _seconds(times),
    )


def as_ids(ids: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(ids, StringDType())
    except ValueError as error:
        raise DataError(f"ids: {error}. Give text or whole numbers.") from None


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name}: {error}. Give numbers, and NaN where one is missing.") from None


def _seconds(times: ArrayLike) -> Floats:
    given = np.asarray(times)
    if given.dtype.kind == "M":
        return np.asarray((given - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return _numbers("times", given)


def check(group: Group, settings: Settings) -> None:
    """The store checks the values and classes, as it copies them."""
    if group.classes.ndim != 1:
        raise DataError(f"classes has the shape {group.classes.shape}. Give one for each object.")
    rows, shape = len(group), (len(group), len(settings.attributes))
    if (group.lo.shape != shape or group.hi.shape != shape) and (rows or group.lo.size):
        raise DataError(
            f"lo is {group.lo.shape} and hi is {group.hi.shape}, but the classes and attributes "
            f"make it {shape}. Give a row for each object and a column for each attribute."
        )
    for name, column in ("ids", group.ids), ("times", group.times):
        if column is not None and column.shape != (rows,):
            raise DataError(
                f"{name} has the shape {column.shape}. Give one for each of the {rows:,} objects."
            )
    if rows and settings.upsert and (group.ids is None or (group.ids == "").any()):
        raise DataError("An object has no id. With upsert, give every object one.")
    if settings.window and settings.window.age:
        timed = np.zeros(rows, np.bool_) if group.times is None else np.isfinite(group.times)
        if not (timed if group.deleted is None else timed | group.deleted).all():
            raise DataError("An object has no time. With an age window, give every object one.")
