"""Whether a given set of attributes is a reduct, and if not, why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.dataset import Dataset
from streamred.model.results import ObjectName, Status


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

    def __bool__(self) -> bool:
        return self.is_reduct


def check(data: Dataset, reduct: Iterable[str], algorithm: Algorithm) -> Verification:
    """Of `algorithm`, only the measure that it preserves counts."""
    table, columns = data.table, data.columns(reduct, "reduct")
    kept = [column for column in data.keep if column in columns]
    search = replace(algorithm.search(data), keep=kept).start_from(columns).find_needed()
    sufficient = search.suffices(search.cover)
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
    )
