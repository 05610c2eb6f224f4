"""The papers' rules: core values, and certain, minimal rules over the attributes of a reduct."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from typing import Any

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.algorithms.searches import Search
from streamred.batch.dataset import Dataset, Value
from streamred.batch.rules.conditions import OneOf, Range, Similar, Test, round_between
from streamred.batch.rules.deciding.covering import cover_with_rules
from streamred.batch.rules.reading import Reading
from streamred.batch.rules.rule import Rule
from streamred.batch.rules.ruleset import FoundRules, commonest_first, to_csv, values_of
from streamred.batch.rules.voting import Voter
from streamred.engine.relation import TIE
from streamred.model.arrays import Bools, Floats
from streamred.model.results import ObjectName

_SLACK = 0.01  # of a range's reach: how far an end may move to become a round number
_RULES_PER_REPORT = 64


@dataclass(frozen=True)
class CoreRow:
    name: ObjectName
    values: dict[str, Value]
    decision: str


class CertainRules(FoundRules):
    """Together they decide the reduct's positive region. No condition can be left out."""

    def __init__(
        self,
        data: Dataset,
        reading: Reading,
        algorithm: Algorithm,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        solution = algorithm.solve(data)
        data = data.at(solution.scale) if solution.scale and algorithm.fits_scale(data) else data
        table = data.table
        self._data, self._columns = data, solution.reduct
        self.status = data.status(solution.positive)

        decided = np.ones(len(table), bool)
        decided[table.cover(self._columns).boundary] = False
        self.objects, self.decided = len(table), int(decided.sum())
        self._cores = np.zeros((len(table), len(self._columns)), bool)
        for column, (rows, _) in Search(table).core(self._columns).items():
            self._cores[rows, self._columns.index(column)] = decided[rows]

        rules, makers = [], {column: _test_maker(data, column) for column in self._columns}
        found = cover_with_rules(table, self._columns, self._cores, decided)
        for row, columns, support in found:
            said = self._values(row, columns), data.class_of(row), support, data.object_name(row)
            rules.append(Rule(*said, 1.0, support, tuple([makers[c](row) for c in columns])))
            if on_progress and not len(rules) % _RULES_PER_REPORT:
                on_progress(row, len(table))
        self._adopt(sorted(rules, key=lambda rule: -rule.support), reading)

    def _adopt(self, rules: list[Rule], reading: Reading) -> None:
        data = self._data
        spreads = values_of(data.source).spreads(test for rule in rules for test in rule.tests)
        super().__init__(Voter(rules, commonest_first(data), spreads, certain=True), reading)
        self.reduct, self.scale = data.named(self._columns), data.scale

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The rules of release 0.1.0 have no tests, and get them from their examples."""
        vars(self).update(state)
        if "voter" in state:
            return
        data, rules = self._data, []
        makers = {data.names[column]: _test_maker(data, column) for column in self._columns}
        rows: dict[tuple[str, Value], int] = {}
        for column in self._columns:
            name = data.names[column]
            rows |= {(name, data.value(row, column)): row for row in range(self.objects)}
        for rule in self.rules:
            tests = tuple(makers[name](rows[name, one]) for name, one in rule.conditions.items())
            rules.append(replace(rule, weight=rule.support, tests=tests))
        self._adopt(rules, Reading.of(data, {}))

    def _core_marks(self) -> Bools:
        return self._cores

    def core_table(self) -> Iterator[CoreRow]:
        """Each object with its core values, in the table's order."""
        for row, cores in enumerate(self._cores):
            values = self._values(row, [self._columns[place] for place in cores.nonzero()[0]])
            yield CoreRow(self._data.object_name(row), values, self._data.class_of(row))

    def core_value(self, row: CoreRow, name: str) -> Value:
        """As it was read, without the radius."""
        value, radius = row.values.get(name), self.scale.radius.get(name, 0.0)
        if not (radius and isinstance(value, tuple)):
            return value
        # Widening and narrowing again leaves noise in the last digits.
        lo, hi = (float(f"{end:.12g}") for end in (value[0] + radius, value[1] - radius))
        return (lo, hi) if hi - lo > TIE * radius else lo

    def to_csv(self, *, core_values: bool = False) -> str:
        """The rules or the core-value table. An empty cell is any value, and no cell a formula."""
        if not core_values:
            return super().to_csv()
        rows = ([r.name, *self.cells(r.values), r.decision] for r in self.core_table())
        return to_csv(["object", *self.reduct, self.decision], rows)

    def _values(self, row: int, columns: Iterable[int]) -> dict[str, Value]:
        return {self._data.names[column]: self._data.value(row, column) for column in columns}


def _test_maker(data: Dataset, column: int) -> Callable[[int], Test]:
    """What makes the test of being similar to a row's value."""
    name, table, layout = data.names[column], data.table, data.source.layout
    values, radius = values_of(data.source), float(data.scale.radius.get(name, 0.0))
    lo, hi = values.part(name, "lo"), values.part(name, "hi")
    if name in layout.schema.categories:
        return lambda row: OneOf(name, (data.source.texts[lo[row]],))
    widths = (hi - lo)[~np.isnan(lo)]
    # Release 0.1.0 stored widened numbers as intervals, all of one width.
    if name not in layout.intervals and len(widths) and np.allclose(widths, widths[0], 1e-6, 0):
        lo = hi = values.part(name, "value")
        radius += float(widths[0]) / 2
    dominance = table.relation == "dominance"
    if not (radius and np.array_equal(lo, hi, equal_nan=True)):
        alpha = float(table.alpha)
        return lambda row: Similar(name, lo.item(row), hi.item(row), alpha, dominance, radius)

    # Two widened numbers are similar when they are within this reach of each other.
    alpha = table.alpha + TIE
    reach = 2 * radius * (alpha if dominance else max(1 - alpha, 0) / (1 + alpha))
    known = np.r_[-inf, np.unique(lo[~np.isnan(lo)]), inf]

    @cache
    def around(value: float) -> Range:
        # Just below `value`, where the reach is lost in rounding.
        bottom = min(value - reach, float(np.nextafter(value, -inf)))
        return Range(name, "value", _end(known, bottom, reach), _end(known, value + reach, reach))

    return lambda row: around(lo.item(row))


def _end(known: Floats, end: float, reach: float) -> float:
    """A round number near the end of a range, with the same known values on either side."""
    after = int(np.searchsorted(known, end, side="right").clip(1, len(known) - 1))
    low, high = max(known[after - 1], end - _SLACK * reach), min(known[after], end + _SLACK * reach)
    return round_between(float(low), float(high))
