"""Whether a given set of attributes is a reduct, and if not, why."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.dataset import Dataset
from streamred.model.errors import DataError, placed
from streamred.model.results import ObjectName, Scale, Status, Summary
from streamred.model.settings.whole import checked_cuts

_REMEDY = "Give what `streamred reduce --json` printed, or an event."


@dataclass(frozen=True)
class Confusion:
    """A positive object, and one of another class that the set takes for its like."""

    objects: tuple[ObjectName, ObjectName]
    classes: tuple[str, str]
    told_apart_by: list[str]


@dataclass(frozen=True, kw_only=True)
class Verification:
    """True exactly when the set is a reduct."""

    is_reduct: bool
    reduct: list[str]  # the set that was checked
    sufficient: bool
    redundant: list[str]  # any one of these can go
    not_kept: list[str]  # named in `keep`, but not in the set
    status: Status
    objects: int
    positive: int
    lost: int  # positive objects that the set leaves in the boundary
    confusion: Confusion | None
    witnesses: dict[str, tuple[ObjectName, ObjectName]]
    scale: Scale | None = None  # at which it was checked; None only in a pickle of release 0.1.0

    def __bool__(self) -> bool:
        return self.is_reduct


class Claim(msgspec.Struct):
    """What a result or an event says that can be checked."""

    reduct: list[str]
    scale: Scale | None = None
    algorithm: str = "auto"
    version: int | None = None
    cuts: Any = None


def read_result(path: str | PathLike[str]) -> Any:
    """The JSON in a file, or the last of its lines if it has an event on each."""
    try:
        text = Path(path).read_bytes()
        lines = text.strip().splitlines() or [b""]
        is_lines = lines[0].rstrip().endswith(b"}")
        return json.loads(lines[-1] if is_lines else text)
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: {error}. {_REMEDY}") from None


def as_claimed(data: Dataset, result: Any) -> tuple[Dataset, Claim]:
    """The table at the cuts and the scale of a result or an event: parsed JSON, or an object."""
    try:
        claim = msgspec.convert(result, Claim, from_attributes=True)
    except msgspec.ValidationError as error:
        raise DataError(f"result: {error}. {_REMEDY}") from None
    with placed("result: "):
        data = data.cut(claim.cuts and checked_cuts("cuts", claim.cuts))
        return data.at(claim.scale or data.scale), claim  # release 0.1.0 stated and fitted none


def check_result(data: Dataset, result: Any) -> Verification:
    """Check a result or an event as it states itself."""
    data, claim = as_claimed(data, result)
    is_stream = claim.version is not None or isinstance(result, Summary)
    return _check(data, claim.reduct, Algorithm(claim.algorithm), is_stream=is_stream)


def check(data: Dataset, reduct: Iterable[str], algorithm: Algorithm) -> Verification:
    """At the scale that `algorithm` would fit, if any, and for the measure that it preserves."""
    names = data.named(data.columns(reduct, "reduct"))  # a wrong name is refused before the fit
    if algorithm.fits_scale(data):
        data = data.at(algorithm.solve(data).scale or data.scale)
    return _check(data, names, algorithm, is_stream=False)


def _check(
    data: Dataset, reduct: Iterable[str], algorithm: Algorithm, *, is_stream: bool
) -> Verification:
    table, columns = data.table, data.columns(reduct, "reduct")
    kept = [column for column in data.keep if column in columns]
    search = replace(algorithm.search(data), keep=kept).start_from(columns)
    sufficient = search.suffices(search.cover)
    if sufficient and is_stream and search.tolerance:
        # A stream keeps an attribute whose loss would cost more than half the tolerance.
        tolerance = max(search.tolerance / 2, 1 - table.kept(search.cover))
        search = replace(search, tolerance=tolerance).start_from(columns)
    search.find_needed()
    spare = [c for c in columns if sufficient and c not in search.needed and c not in kept]
    not_kept = [column for column in data.keep if column not in columns]

    lost, blockers = table.lost(search.cover)
    confusion = None
    if len(lost):
        first = lost.argmin()
        rows = int(lost[first]), int(blockers[first])
        apart = np.flatnonzero(table.apart(lost[[first]], blockers[[first]]))
        classes = data.class_of(rows[0]), data.class_of(rows[1])
        confusion = Confusion(data.pair(rows), classes, data.named(apart))
    positive = int(table.positive.sum())
    return Verification(
        is_reduct=sufficient and not spare and not not_kept,
        reduct=data.named(columns),
        sufficient=sufficient,
        redundant=data.named(spare),
        not_kept=data.named(not_kept),
        status=data.status(positive),
        objects=len(table),
        positive=positive,
        lost=len(lost),
        confusion=confusion,
        witnesses=data.witnesses(search.witnesses() if search.measure is POSITIVE_REGION else {}),
        scale=data.scale,
    )
