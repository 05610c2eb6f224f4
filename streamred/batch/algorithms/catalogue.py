"""Every algorithm by its name."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from streamred.batch.algorithms.incremental import in_groups
from streamred.batch.algorithms.searches import Search, Step
from streamred.batch.algorithms.smallest import Smallest, smallest
from streamred.batch.covers.measures import (
    ENTROPY,
    GENERALISED_DECISION,
    GRANULARITY,
    POSITIVE_REGION,
    Measure,
)
from streamred.batch.dataset import Dataset
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.group import Group
from streamred.model.results import Extended, Scale
from streamred.model.settings.reduct import AUTO, EXACT_ALPHA, Alpha

MAX_GRANULARITY_OBJECTS = 2_000_000  # its numerator reaches |U|³, and must fit 63 bits
DEFAULT_GROUP_SIZE = 10_000  # for giar, as in the daemon


def _core_add_drop(search: Search) -> Search:
    return search.start_from_core().add_best().drop()


def _granules_drop(search: Search) -> Search:
    return search.add_granules().drop(last_added_first=True)


def _drop_from_all(search: Search) -> Search:
    return search.start_from(search.table.attributes).drop()


WHOLE_TABLE: dict[str, tuple[Measure, Callable[[Search], Search]]] = {
    "car": (POSITIVE_REGION, _core_add_drop),
    "cear": (ENTROPY, _core_add_drop),
    "granularity": (GRANULARITY, _core_add_drop),
    "mag-qpr": (POSITIVE_REGION, _granules_drop),
    "bgrap": (POSITIVE_REGION, _drop_from_all),
    "bgrag": (GENERALISED_DECISION, _drop_from_all),
}
INCREMENTAL = ("siar", "giar")
ALGORITHMS = ("auto", *WHOLE_TABLE, *INCREMENTAL, "smallest")


@dataclass(frozen=True)
class Solution(Extended):
    """An algorithm's result, in column and row numbers."""

    reduct: list[int]
    positive: int  # with every attribute
    kept: float
    witnesses: dict[int, tuple[int, int]] = field(default_factory=dict)
    steps: list[Step] | None = None  # None if the algorithm does not go in rounds
    proof: Smallest | None = None
    scale: Scale | None = None  # None only in a pickle of release 0.1.0
    resolution: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)  # of every attribute, where fitted


@dataclass(frozen=True)
class Algorithm:
    """A choice of algorithm, with the options that only some of them have."""

    name: str = "auto"
    group_size: int | None = None
    base: int | None = None
    time_limit: float | None = None
    is_exact: bool = False  # whether even auto keeps to the stated scale

    def __post_init__(self) -> None:
        if self.name not in ALGORITHMS:
            hint = suggestion(str(self.name), ALGORITHMS)
            raise UsageError(f"algorithm: {self.name!r} is unknown. {hint}")
        for option, value, users in (
            ("group size", self.group_size, ["giar"]),
            ("base", self.base, INCREMENTAL),
            ("time limit", self.time_limit, ["smallest", "the list of all reducts"]),
        ):
            if value is not None and self.name not in users:
                raise UsageError(f"{option}: {self.name} has none. It is for {' or '.join(users)}.")
        for option, count in ("group size", self.group_size), ("base", self.base):
            if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
                raise UsageError(f"{option}: {count} is no number of objects. Use 1 or more.")

    @classmethod
    def for_rules(cls, name: str | None, costed: bool, time_limit: float | None) -> "Algorithm":
        """Dropping the attributes that have no core value, one at a time, is bgrap's search."""
        default = "auto" if costed else "bgrap"
        return cls(name or default, time_limit=time_limit, is_exact=name is None)

    @property
    def measure(self) -> Measure:
        return WHOLE_TABLE[self.name][0] if self.name in WHOLE_TABLE else POSITIVE_REGION

    def search(self, data: Dataset) -> Search:
        """A new search for this algorithm's measure."""
        if data.scale.tolerance and self.measure is not POSITIVE_REGION:
            raise UsageError(
                f"tolerance: it is a share of the positive region, and {self.name} preserves "
                "another measure. Leave it out, or use auto, smallest, car, mag-qpr or bgrap."
            )
        if self.measure is GRANULARITY and len(data.table) > MAX_GRANULARITY_OBJECTS:
            raise DataError(
                f"granularity is exact for at most {MAX_GRANULARITY_OBJECTS:,} objects, and the "
                f"table has {len(data.table):,}. Use a sample, or another algorithm."
            )
        return Search(data.table, self.measure, data.keep, data.scale.tolerance)

    def alpha_for(self, alpha: Alpha | None, size: int | None) -> Alpha | None:
        """A named algorithm finds its paper's exact reduct, at α 0.8 unless another is stated."""
        if self.name == "auto" and not self.is_exact:
            return alpha
        if size is not None:
            raise UsageError(
                "size: this algorithm finds an exact reduct, which cannot be limited. "
                "Leave it out, or use the algorithm auto."
            )
        return EXACT_ALPHA if alpha in (None, AUTO) else alpha

    def fits_scale(self, data: Dataset) -> bool:
        return self.alpha_for(data.settings.alpha, data.settings.size) == AUTO

    def solve(self, data: Dataset) -> Solution:
        if self.fits_scale(data):
            return _by_engine(data)
        return replace(self._solve_as_stated(data), scale=data.scale)

    def _solve_as_stated(self, data: Dataset) -> Solution:
        tolerance = data.scale.tolerance
        if self.name == "auto" and data.table.nominal and not tolerance:
            # The engine's rule, on partitions, which answer faster than its index.
            merits = data.table.merits(data.costs)
            search = self.search(data).add_by_merit(merits).drop(merits=merits)
            return replace(_solution(search), steps=None)
        if self.name == "auto":
            return _by_engine(data.at(data.scale))
        if self.name == "smallest":
            proof = smallest(data.table, data.keep, data.costs, tolerance, self.time_limit)
            return _solution(self.search(data).start_from(proof.reduct).drop(), proof)
        if data.settings.cost:
            raise UsageError(
                f"cost: {self.name} chooses as published, with no regard to cost. "
                "Leave it out, or use auto or smallest."
            )
        if self.name in WHOLE_TABLE:
            return _solution(WHOLE_TABLE[self.name][1](self.search(data)))
        if tolerance:
            raise UsageError(
                f"tolerance: {self.name} rests on theorems about exact reducts. "
                "Leave it out, or use auto, which keeps a tolerant reduct incrementally."
            )
        size = 1 if self.name == "siar" else self.group_size or DEFAULT_GROUP_SIZE
        first = _core_add_drop(Search(data.table.head(self.base or size), keep=data.keep))
        return _solution(in_groups(data.table, first, size))


def _solution(search: Search, proof: Smallest | None = None) -> Solution:
    table = search.table
    positive = len(table) - len(table.finest.boundary)
    witnesses = search.witnesses() if search.measure is POSITIVE_REGION else {}
    steps = None if proof else search.steps
    return Solution(search.reduct, positive, table.kept(search.cover), witnesses, steps, proof)


def _by_engine(data: Dataset) -> Solution:
    """The table as a stream of one group. Without ids, witnesses are named by their row numbers."""
    from streamred.engine.reducer import Reducer

    reducer, group = Reducer.from_settings(data.settings), data.source.group
    lo, hi = (np.asarray(side, np.float64) for side in (group.lo, group.hi))
    # Unlike `add`, it spends nothing on evidence.
    reducer.replay(Group(lo, hi, data.table.labels), in_order=False)
    reducer.trim()
    summary = reducer.summary()
    columns = dict(zip(summary.reduct, data.columns(summary.reduct, "reduct"), strict=True))
    witnesses = {
        columns[name]: (int(first) - 1, int(second) - 1)
        for name, (first, second) in summary.witnesses.items()
    }
    found = list(columns.values()), summary.positive, summary.kept, witnesses
    return Solution(*found, None, None, summary.scale, summary.resolution, reducer.scores)
