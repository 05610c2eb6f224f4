"""Checks what a caller hands to the reducer, before any of it is stored."""

from collections.abc import Iterable
from math import isfinite, nan
from numbers import Real
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import ArrayLike, NDArray

from streamred.model.arrays import Floats
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.labels import id_text
from streamred.model.results import ObjectName
from streamred.model.settings.reduct import Settings


def as_group(
    settings: Settings,
    lo: ArrayLike,
    hi: ArrayLike,
    classes: ArrayLike,
    ids: ArrayLike | None,
    times: ArrayLike | None,
) -> Group:
    # As objects, or numpy would make one type of a list such as [1, "a", True].
    labels = classes if isinstance(classes, np.ndarray) else np.asarray(classes, object)
    return Group(
        _numbers("lo", _by_name(lo, settings)),
        _numbers("hi", _by_name(hi, settings)),
        labels,
        None if ids is None else _ids(ids),
        None if times is None else _seconds(times),
    )


def as_object_names(ids: Iterable[ObjectName] | ObjectName) -> NDArray[Any]:
    """Whole numbers stay numbers, since they also name the objects that have no id."""
    given = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    names = [int(n) if isinstance(n, int | np.integer) else id_text(n) for n in given]
    if "" in names:
        raise DataError("An id is missing. Name each object to remove.")
    return np.array(names, object)


def _by_name(values: Any, settings: Settings) -> Any:
    """A frame whose columns are the attributes, in their order."""
    if hasattr(values, "columns") and set(values.columns) == set(settings.attributes):
        return values[list(settings.attributes)]
    return values


def _ids(ids: ArrayLike) -> NDArray[Any]:
    given = ids if isinstance(ids, np.ndarray) else np.asarray(ids, object)
    try:
        if given.ndim == 1 and given.dtype.kind not in "iuUT":
            return np.array([*map(id_text, given.tolist())], StringDType())
        return given.astype(StringDType())
    except ValueError as error:
        raise DataError(f"ids: {error}. Give text or whole numbers.") from None


def _numbers(name: str, given: Any) -> Floats:
    try:
        if hasattr(given, "isna"):  # pandas has a missing value of its own
            given = given.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name}: {error}. Give numbers, and NaN where one is missing.") from None


def _seconds(times: ArrayLike) -> Floats:
    given = np.asarray(times)
    if given.dtype.kind == "M":
        return np.asarray((given - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if given.dtype == object:
        return _numbers(
            "times", [t.timestamp() if getattr(t, "tzinfo", None) else t for t in given.flat]
        )
    return _numbers("times", given)


def as_real_time(now: float | None) -> float:
    """NaN if it is not known."""
    if now is not None and not (isinstance(now, Real) and isfinite(now)):
        raise DataError(f"now: {now!r} is not a time. Give seconds since 1970, or leave it out.")
    return nan if now is None else float(now)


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
