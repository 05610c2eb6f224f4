"""What the engine says of a table."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "one_class", "no_positive_region"]
ObjectName = str | int  # its id, or else its number in order of acceptance, from 1
# What was kept from the objects that predicted one: itself, those near it in order, also its whole
# run of a class, its group in `hold_out`, or all from its own group of a stream onward.
HeldOut = Literal["rows", "blocks", "runs", "groups", "later"]
# What moved a reduct: new objects, a window's evictions, upserts and deletions, new settings,
# a review that found a better one, a sensor that has stopped arriving, or an emptied table.
Cause = Literal["objects", "window", "correction", "settings", "review", "silence", "reset"]


class Extended:
    """A dataclass whose older pickles lack the fields that came later. They get their defaults."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(**state)  # type: ignore[misc]


@dataclass(frozen=True)
class Scale:
    """The settings under which a set of attributes is a reduct, whether stated or fitted."""

    alpha: float
    radius: dict[str, float]  # an attribute without one has 0
    tolerance: float


@dataclass(frozen=True, kw_only=True)
class ClassEvidence:
    """The share of one class's unseen objects that were given that class."""

    predicted: int
    recall: float  # with the reduct
    recall_all: float  # with every attribute


@dataclass(frozen=True, kw_only=True)
class Evidence(Extended):
    """How well unseen objects' classes were predicted: the mean of each class's hit rate."""

    predicted: int
    accuracy: float  # with the reduct
    accuracy_all: float  # with every attribute
    chance: float
    held_out: HeldOut = "rows"
    # Of many classes, both have only some: those with the lowest recall, and the first.
    classes: dict[str, ClassEvidence] = field(default_factory=dict)
    untested: list[str] = field(default_factory=list)  # nothing was left to predict them from


@dataclass(frozen=True, kw_only=True)
class Summary(Extended):
    """A table's reduct and its proof at one moment."""

    reduct: list[str]
    status: Status
    seen: int
    objects: int
    positive: int
    dependency: float
    kept: float  # the share of the positive region that the reduct keeps; 1 without tolerance
    witnesses: dict[str, tuple[ObjectName, ObjectName]]
    evidence: Evidence | None
    warnings: list[str]
    scale: Scale | None = None  # None only in what release 0.1.0 stored
    # Under a fitted scale, for each measurement of the reduct: values that are this close, in its
    # own unit, count as the same.
    resolution: dict[str, float] = field(default_factory=dict)
    silent: list[str] = field(default_factory=list)  # the attributes that have stopped arriving


@dataclass(frozen=True, kw_only=True)
class Change(Summary):
    """A summary whose reduct differs from the one before it."""

    added: list[str]
    removed: list[str]
    cause: Cause | None = None  # None only in what release 0.1.0 stored


@dataclass(frozen=True)
class Discarded:
    """What a change of settings would lose. False if it would lose nothing."""

    objects: int
    values: dict[str, int]  # for each dropped attribute that holds any

    def __bool__(self) -> bool:
        return bool(self.objects or self.values)


@dataclass
class Work:
    """What the engine has done so far. The same input always gives the same counts."""

    leaf_visits: int = 0
    pairs_compared: int = 0
    objects_indexed: int = 0
    witness_searches: int = 0
    whole_joins: int = 0
    rows_visited: int = 0  # to find the objects that leave, and those whose partners they were
