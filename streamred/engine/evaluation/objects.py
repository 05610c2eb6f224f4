"""The objects on which a reduct is tested, and what their attributes are like."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from streamred.engine.evaluation.blocks import drifts
from streamred.engine.evaluation.nearest import (
    Columns,
    Values,
    balanced_sample,
    bounds_of,
    thinned,
)
from streamred.engine.selection.search import select
from streamred.engine.selection.task import Task
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.settings.reduct import AUTO, Settings

SHOWING = 200  # rows that show what an attribute is like
FEW_VALUES = 12  # so few may be a category's codes, and may all differ by chance
NEARLY_ALL = 0.98  # an id may have a few repeats
FEWEST_FACTORS = 4  # of a list of all combinations; three may be a calendar's
CHOSEN_FROM = 4096  # rows; a choice reads no more


@dataclass(frozen=True)
class Objects:
    """`rows` of `values` and `labels`, oldest first. Attributes are numbered as in `settings`."""

    values: Values
    labels: Ints
    rows: Ints
    settings: Settings
    _orders: dict[tuple[int, ...], bool] = field(default_factory=dict, init=False, compare=False)

    @property
    def attributes(self) -> Ints:
        return usable(self.settings)

    @property
    def nominal(self) -> Bools:
        return _named(self.settings, self.settings.categories)

    def groups(self) -> Floats | None:
        """Each row's code in the column that `hold_out` names."""
        if (name := self.settings.hold_out) is None:
            return None
        return bounds_of(self.values, self.rows, [self.settings.column("hold_out", name)])[:, 0]

    def in_time_order(self, reduct: Columns) -> bool:
        if (key := tuple(reduct)) not in self._orders:
            table = self.values, self.labels, self.rows
            is_ordered = drifts(*table, reduct) or drifts(*table, self.attributes)
            self._orders[key] = is_ordered and not self._is_factorial()
        return self._orders[key]

    def are_discrete(self, columns: Columns) -> bool:
        """Whether each is a category, or has as few values as one."""
        measured = np.compress(~self.nominal[np.array(columns)], columns)
        return all(len(np.unique(side)) <= FEW_VALUES for side in self._some(measured).T)

    def id_like(self) -> list[int]:
        """Attributes that climb from one object to the next, or whose values never match."""
        bounds, settings = self._some(), self.settings
        lo, hi = bounds[:, 0::2], bounds[:, 1::2]
        ranked, present = np.sort(lo, axis=0), np.count_nonzero(lo == lo, axis=0)
        distinct = 1 + np.count_nonzero(ranked[1:] > ranked[:-1], axis=0)
        climbs = np.count_nonzero(lo[1:] >= hi[:-1], axis=0)
        counter = (climbs >= NEARLY_ALL * (len(lo) - 1)) & (distinct >= present / 2)
        widened = _named(settings, (name for name, radius in settings.radius.items() if radius))
        by_equality = self.nominal if settings.alpha == AUTO else ~(widened | (lo < hi).any(axis=0))
        all_differ = by_equality & (distinct >= NEARLY_ALL * present)
        return np.flatnonzero((present >= FEW_VALUES) & (all_differ | counter)).tolist()

    def choice(self) -> Columns:
        """The attributes that `alpha: auto` would choose from these objects."""
        rows = balanced_sample(self.labels, self.rows, CHOSEN_FROM, np.random.default_rng(0))
        values = bounds_of(self.values, rows).reshape(len(rows), -1, 2)
        return select(
            task_of(values, self.labels[rows], np.arange(len(rows)), self.settings)
        ).chosen

    def _is_factorial(self) -> bool:
        """Whether it lists each combination of a few values once. Its order is then no time."""
        levels = [len(np.unique(side)) for side in self._some(self.attributes)[:, 0::2].T]
        factors = sum(count > 1 for count in levels)
        if factors < FEWEST_FACTORS or prod(levels) != len(self.rows):
            return False
        cases = np.unique(bounds_of(self.values, self.rows, self.attributes), axis=0)
        return len(cases) == len(self.rows)

    def _some(self, columns: Columns | None = None) -> Floats:
        rows = thinned(self.rows, SHOWING, np.random.default_rng(0))
        return bounds_of(self.values, rows, columns)


def usable(settings: Settings) -> Ints:
    return np.flatnonzero(~_named(settings, settings.exclude))


def task_of(values: Floats, labels: Ints, rows: Ints, settings: Settings) -> Task:
    """The choice of attributes that these settings ask for."""
    return Task(
        values=values,
        labels=labels,
        rows=rows,
        attributes=tuple(usable(settings).tolist()),
        categories=frozenset(np.flatnonzero(_named(settings, settings.categories)).tolist()),
        keep=tuple(np.flatnonzero(_named(settings, settings.keep)).tolist()),
        costs=np.array([settings.cost.get(name, 1.0) for name in settings.attributes]),
        size=settings.size,
        runs=None if settings.hold_out is None else settings.column("", settings.hold_out),
    )


def _named(settings: Settings, names: Iterable[str]) -> Bools:
    named = set(names)
    return np.array([name in named for name in settings.attributes])
