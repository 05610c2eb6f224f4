"""Core values and minimal rules, over the attributes of a reduct."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.algorithms.searches import Search
from streamred.batch.dataset import Dataset, Value
from streamred.batch.rules.conditions import cover_with_rules
from streamred.formats.writing import is_formula
from streamred.model.results import ObjectName


@dataclass(frozen=True)
class Rule:
    """Every object that is similar to all the conditions has this class. None can be left out."""

    conditions: dict[str, Value]
    decision: str
    support: int  # how many objects match
    example: ObjectName  # the object whose values these are

    def __str__(self) -> str:
        tests = [
            f"{name} {'~' if isinstance(value, tuple) else '='} {value_text(value)}"
            for name, value in self.conditions.items()
        ]
        return f"{' and '.join(tests) or 'always'} -> {self.decision}"


@dataclass(frozen=True)
class CoreRow:
    name: ObjectName
    values: dict[str, Value]
    decision: str


class RuleSet:
    """Rules that together decide every object in the reduct's positive region."""

    def __init__(
        self,
        data: Dataset,
        algorithm: Algorithm,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        solution = algorithm.solve(data)
        data = data.at(solution.scale) if solution.scale and algorithm.fits_scale(data) else data
        table = data.table
        self._data, self._columns = data, solution.reduct
        self.reduct, self.status = data.named(solution.reduct), data.status(solution.positive)
        self.decision = data.source.layout.schema.decision

        decided = np.ones(len(table), bool)
        decided[table.cover(self._columns).boundary] = False
        self.objects, self.decided = len(table), int(decided.sum())
        self._cores = np.zeros((len(table), len(self._columns)), bool)
        for column, (rows, _) in Search(table).core(self._columns).items():
            self._cores[rows, self._columns.index(column)] = decided[rows]

        self.rules: list[Rule] = []
        for row, columns, support in cover_with_rules(table, self._columns, self._cores, decided):
            conditions = self._values(row, columns)
            self.rules.append(Rule(conditions, data.class_of(row), support, data.object_name(row)))
            if on_progress:
                on_progress(row, len(table))
        self.rules.sort(key=lambda rule: -rule.support)

    def __repr__(self) -> str:
        return f"RuleSet(reduct={self.reduct}, {len(self.rules):,} rules)"

    @cached_property
    def core_values(self) -> dict[ObjectName, list[str]]:
        """For each object, the attributes without whose value its class is no longer certain."""
        found: list[list[str]] = [[] for _ in range(self.objects)]
        for name, cores in zip(self.reduct, self._cores.T, strict=True):
            for row in np.flatnonzero(cores).tolist():
                found[row].append(name)
        named: dict[ObjectName, list[str]] = {}
        for row, attributes in enumerate(found):
            key = self._data.object_name(row)
            while key in named:  # a repeated id must not hide an object
                key = f"{key} #{row + 1}"
            named[key] = attributes
        return named

    def core_table(self) -> Iterator[CoreRow]:
        """Each object with its core values, in the table's order."""
        for row, cores in enumerate(self._cores):
            values = self._values(row, [self._columns[place] for place in cores.nonzero()[0]])
            yield CoreRow(self._data.object_name(row), values, self._data.class_of(row))

    def as_dict(self) -> dict[str, Any]:
        """What `streamred rules --json` prints."""
        return {
            "reduct": self.reduct,
            "status": self.status,
            "objects": self.objects,
            "decided": self.decided,
            "core_values": {str(name): names for name, names in self.core_values.items()},
            "rules": [vars(rule) for rule in self.rules],
        } | self._data.reading()

    def to_csv(self, *, core_values: bool = False) -> str:
        """The rules or the core-value table. An empty cell is any value, and no cell a formula."""
        if core_values:
            rows = ([r.name, *self.cells(r.values), r.decision] for r in self.core_table())
            return _csv(["object", *self.reduct, self.decision], rows)
        rows = ([*self.cells(r.conditions), r.decision, r.support] for r in self.rules)
        return _csv([*self.reduct, self.decision, "support"], rows)

    def cells(self, values: dict[str, Value]) -> list[Value]:
        return [values.get(name) for name in self.reduct]

    def _values(self, row: int, columns: Iterable[int]) -> dict[str, Value]:
        return {self._data.names[column]: self._data.value(row, column) for column in columns}


def value_text(value: Value) -> str:
    if isinstance(value, tuple):
        return f"[{value[0]:.15g}, {value[1]:.15g}]"
    return "" if value is None else str(value)


def _csv(header: list[str], rows: Iterable[list[Any]]) -> str:
    def cell(value: Value) -> Value:
        if isinstance(value, tuple):
            return value_text(value)
        return f"'{value}" if isinstance(value, str) and is_formula(value) else value

    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(cell, header))
    writer.writerows(map(cell, row) for row in rows)
    return text.getvalue()
