"""Rules that classify, whichever way they were found."""

import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from streamred.batch.dataset import Dataset, Value
from streamred.batch.rules import saved
from streamred.batch.rules.conditions import OneOf, Range, Values
from streamred.batch.rules.reading import Reading
from streamred.batch.rules.voting import NOTHING, Fallback, Prediction, Score, Voter
from streamred.formats.schema import LoadedTable
from streamred.formats.terms import in_python, worded
from streamred.formats.writing import csv_text
from streamred.model.arrays import NO_ROWS, Bools, Ints
from streamred.model.decoded import skipped
from streamred.model.errors import DataError, UsageError
from streamred.model.results import ObjectName, Status
from streamred.model.schema import NO_CLASS


class RuleSet:
    """`data` is whatever `streamred.rules` takes, and is read as the first table was.

    Its columns are found by name, and only those that the rules test are needed. `options` say
    where it differs, such as `separator` or `decision`.
    """

    def __init__(self, voter: Voter, reading: Reading) -> None:
        self.voter, self.reading = voter, reading
        self.rules, self.classes = list(voter.rules), list(voter.classes)
        self.certain, self.decision = voter.certain, reading.decision
        tested = {test.attribute for rule in self.rules for test in rule.tests}
        self.tested = [name for name in reading.columns if name in tested]
        self.reduct, self.cuts = self.tested, reading.cuts

    def __repr__(self) -> str:
        return f"RuleSet(reduct={self.reduct}, {len(self.rules):,} rules)"

    @staticmethod
    def load(path: str | PathLike[str]) -> "RuleSet":
        """Rules that `save` wrote."""
        return RuleSet(*saved.load(path))

    def save(self, path: str | PathLike[str]) -> None:
        """As JSON, with all that predicting needs, and no rows."""
        saved.save(path, self.voter, self.reading)

    def predict(self, data: Any, *, fallback: Fallback = "nearest", **options: Any) -> Any:
        """An array with each row's class, as text."""
        return self.vote(data, fallback=fallback, **options).classes

    @worded(in_python)
    def vote(self, data: Any, *, fallback: Fallback = "nearest", **options: Any) -> Prediction:
        """Each row's class, with its votes and the rule that decides it."""
        return self.apply(self.read_whole(data, options), fallback)

    @worded(in_python)
    def test(
        self, data: Any, classes: Any = None, *, fallback: Fallback = "nearest", **options: Any
    ) -> Score:
        """How well the rules do on rows whose classes are known."""
        table = self.reading.read(data, self.tested, options, classes)
        if table.rejections:
            warnings.warn(in_python(skipped(table.rejections, "rows")), stacklevel=3)
        return self.score(table, fallback)

    def read(self, data: Any, options: Mapping[str, Any]) -> LoadedTable:
        """Rows to classify. A class column, if they have one, is not looked at."""
        return self.reading.read(data, self.tested, {**options, "decision": NO_CLASS})

    def read_whole(self, data: Any, options: Mapping[str, Any]) -> LoadedTable:
        table = self.read(data, options)
        if table.rejections:
            raise DataError(f"{table.layout.source}, {table.rejections[0]}")
        return table

    def strangers(self, table: LoadedTable) -> Iterator[tuple[str, str, str]]:
        """Each attribute that shares no category with the rules, and an example from each side.

        A single category proves nothing: rules may name only faults, and the rows be all sound.
        """
        named, values = defaultdict[str, set[str]](set), values_of(table)
        for test in (test for rule in self.rules for test in rule.tests):
            if isinstance(test, OneOf) and test.attribute not in self.cuts:
                named[test.attribute].update(test.categories)
        for name, ours in named.items():
            codes = values.part(name, "lo")
            codes = codes[~np.isnan(codes)]
            theirs = {table.texts[code] for code in np.unique(codes).tolist()}
            if min(len(theirs), len(ours)) > 1 and ours.isdisjoint(theirs):
                yield name, table.texts[codes[0]], min(ours)

    def apply(self, table: LoadedTable, fallback: Fallback) -> Prediction:
        """A rejected row keeps its place, so that the answers line up with the input."""
        tally, group = self.voter.tally(values_of(table), fallback), table.group
        gaps = _gaps(table)

        def spaced(values: Any, filler: Any) -> Any:
            return np.insert(values, gaps, filler) if len(gaps) else values

        objects: Any = np.arange(1, len(group) + len(gaps) + 1)
        if group.ids is not None:
            ids = spaced(group.ids.astype(object), [rejection.id for rejection in table.rejections])
            objects = np.where(ids == "", objects.astype(object), ids)
        classes = np.array([*self.classes, None], object)[spaced(tally.label, NOTHING)]
        votes, against = spaced(tally.votes, 0), spaced(tally.against, 0)
        return Prediction(objects, classes, votes > 0, spaced(tally.rule, NOTHING), votes, against)

    def score(self, table: LoadedTable, fallback: Fallback) -> Score:
        found = self.apply(replace(table, places=None), fallback)  # without the rejected rows
        return Score.of(found, table.group.classes, fallback)

    def as_dict(self) -> dict[str, Any]:
        """What `streamred rules --json` prints."""
        rules = [rule.as_dict() for rule in self.rules]
        return {"reduct": self.reduct, "certain": self.certain, "rules": rules}

    def to_csv(self, *, core_values: bool = False) -> str:
        """A row for each rule. An empty cell is any value, and no cell is a formula."""
        if core_values:
            raise UsageError("core_values: saved rules hold no objects. Use `streamred.rules`.")
        header = [*self.reduct, self.decision, "support"]
        rows = [[*self.cells(r.conditions), r.decision, r.support] for r in self.rules]
        for name, column in self._more_columns().items():
            header.append(name)
            for row, cell in zip(rows, column, strict=True):
                row.append(cell)
        return to_csv(header, rows)

    def _more_columns(self) -> dict[str, list[Any]]:
        if not self.certain:
            figures = "confidence", "weight"
            return {name: [round(getattr(r, name), 4) for r in self.rules] for name in figures}
        # The cell of a widened value does not show what it matches.
        tests = (test for rule in self.rules for test in rule.tests)
        is_widened = any(isinstance(t, Range) or getattr(t, "radius", 0) for t in tests)
        return {"rule": [*map(str, self.rules)]} if is_widened else {}

    def cells(self, values: dict[str, Value]) -> list[Value]:
        return [values.get(name) for name in self.reduct]


class FoundRules(RuleSet, ABC):
    """Rules together with the table that they came from."""

    _data: Dataset
    status: Status
    objects: int
    decided: int  # how many of them a rule of their own class is for

    @abstractmethod
    def _core_marks(self) -> Bools:
        """(objects, reduct): which values are core values."""

    @cached_property
    def core_values(self) -> dict[ObjectName, list[str]]:
        """For each object, the attributes without whose value its class is no longer decided."""
        found: list[list[str]] = [[] for _ in range(self.objects)]
        for name, cores in zip(self.reduct, self._core_marks().T, strict=True):
            for row in np.flatnonzero(cores).tolist():
                found[row].append(name)
        named: dict[ObjectName, list[str]] = {}
        for row, attributes in enumerate(found):
            key = self._data.object_name(row)
            while key in named:  # a repeated id must not hide an object
                key = f"{key} #{row + 1}"
            named[key] = attributes
        return named

    def as_dict(self) -> dict[str, Any]:
        counts = {"status": self.status, "objects": self.objects, "decided": self.decided}
        cores = {str(name): names for name, names in self.core_values.items()}
        return super().as_dict() | counts | {"core_values": cores} | self._data.reading()


def values_of(table: LoadedTable) -> Values:
    return Values(table.layout.schema.attributes, table.group.lo, table.group.hi)


def classes_of(data: Dataset) -> list[str]:
    """By their codes in the table."""
    return [*map(data.class_of, np.unique(data.table.labels, return_index=True)[1].tolist())]


def commonest_first(data: Dataset) -> list[str]:
    classes, order = classes_of(data), np.argsort(-np.bincount(data.table.labels), kind="stable")
    return [classes[label] for label in order.tolist()]


def value_text(value: Value) -> str:
    if isinstance(value, tuple):
        return f"[{value[0]:.15g}, {value[1]:.15g}]"
    return "" if value is None else str(value)


def to_csv(header: list[str], rows: Iterable[list[Any]]) -> str:
    return csv_text(
        header, ([value_text(c) if isinstance(c, tuple) else c for c in r] for r in rows)
    )


def _gaps(table: LoadedTable) -> Ints:
    """For each rejected row, how many objects come before it. A window has no such place."""
    if table.places is None or table.layout.schema.raw:
        return NO_ROWS
    records = [rejection.record for rejection in table.rejections]
    if len(records) < len(table.rejections):  # only the first are kept
        raise DataError(
            f"{len(table.rejections):,} rows of {table.layout.source} cannot be read. "
            f"The first, {table.rejections[0]}"
        )
    return np.searchsorted(table.places, records)
