"""Rules applied to objects. Each rule that matches votes, and a fallback serves where none does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from streamred.batch.rules.conditions import EVERY_ROW, Rows, Test, Values
from streamred.batch.rules.rule import Rule
from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.errors import UsageError, suggestion

Fallback = Literal["nearest", "commonest", "none"]

NOTHING = -1  # in place of a class's number or a rule's
_BLOCK_ROWS, _BLOCK_VOTES = 1 << 16, 1 << 24


@dataclass(frozen=True)
class Tally:
    """For each object."""

    label: Ints  # the number of its class
    rule: Ints  # the number of that class's first rule that matches, or else of the nearest rule
    votes: Floats  # for that class; 0 where no rule matches
    against: Floats  # for all the others


@dataclass(frozen=True)
class Voter:
    rules: Sequence[Rule]
    classes: Sequence[str]  # the commonest first, so that it wins a tie
    spreads: Mapping[str, float]  # of each number that is tested: its standard deviation
    certain: bool  # whether these are the papers' rules, where a missing value passes any test

    @cached_property
    def labels(self) -> Ints:
        """Of each rule."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[rule.decision] for rule in self.rules], np.int64)

    def tally(self, values: Values, fallback: Fallback = "nearest") -> Tally:
        if fallback not in get_args(Fallback):
            hint = suggestion(str(fallback), get_args(Fallback))
            raise UsageError(f"fallback: {fallback!r} is unknown. {hint}")
        blocks = [self._count(block, fallback) for block in self._blocks(values)]
        return Tally(*map(np.concatenate, zip(*blocks, strict=True)))

    def votes(self, values: Values) -> Floats:
        """(objects, classes)."""
        return self._votes(values)[0].T

    def _blocks(self, values: Values) -> Iterator[Values]:
        step = min(_BLOCK_ROWS, _BLOCK_VOTES // len(self.classes))
        if len(values) <= step:
            yield values
        else:
            yield from (values[start : start + step] for start in range(0, len(values), step))

    def _votes(self, values: Values) -> tuple[Floats, Ints]:
        """By class and object: the votes, and the first rule that gave one."""
        votes = np.zeros((len(self.classes), len(values)))
        first = np.full(votes.shape, NOTHING, np.int32)
        for number in reversed(range(len(self.rules))):
            rule, label = self.rules[number], self.labels[number]
            rows = matching(rule.tests, values, missing_passes=self.certain)
            votes[label][rows] += rule.weight
            first[label][rows] = number
        return votes, first

    def _count(self, values: Values, fallback: Fallback) -> tuple[Ints, Ints, Floats, Floats]:
        (votes, first), rows = self._votes(values), np.arange(len(values))
        label = votes.argmax(axis=0)
        rule, won = first[label, rows], votes[label, rows]
        unmatched = np.flatnonzero(rule == NOTHING)
        if fallback == "none":
            label[unmatched] = NOTHING
        elif fallback == "nearest" and self.rules and len(unmatched):
            # An object without any value is no nearer to one rule than to another.
            known = unmatched[~np.isnan(values.lo[unmatched]).all(axis=1)]
            rule[known] = self._nearest(values[known])
            label[known] = self.labels[rule[known]]
        return label, rule, won, votes.sum(axis=0) - won

    def _nearest(self, values: Values) -> Ints:
        """For each object, the first rule whose tests it misses by the least in sum."""
        least, nearest = np.full(len(values), np.inf), np.zeros(len(values), np.int32)
        every = np.arange(len(values))
        for number, rule in enumerate(self.rules):
            rows: Rows = EVERY_ROW
            gaps: Any = 0.0
            for test in rule.tests:
                gaps = gaps + self._gap(test, values, rows)
                nearer = np.flatnonzero(gaps < least[rows])
                rows, gaps = every[rows][nearer], gaps[nearer]
                if not len(nearer):
                    break
            least[rows], nearest[rows] = gaps, number
        return nearest

    def _gap(self, test: Test, values: Values, rows: Rows) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = test.gap(values, rows, self.spreads)
        if self.certain and (missing := values.missing(test.attribute)) is not None:
            gaps[missing[rows]] = 0.0
        return gaps


def matching(tests: Sequence[Test], values: Values, *, missing_passes: bool = False) -> Ints:
    """The rows that pass every test."""

    def holds(test: Test, rows: Rows) -> Bools:
        missing = values.missing(test.attribute) if missing_passes else None
        held = test.holds(values, rows)
        return held if missing is None else held | missing[rows]

    passing = np.ones(len(values), bool)
    for place, test in enumerate(tests):
        passing &= holds(test, EVERY_ROW)
        if 16 * np.count_nonzero(passing) < len(values):  # picking rows out now beats a scan
            rows = np.flatnonzero(passing)
            for later in tests[place + 1 :]:
                rows = rows[holds(later, rows)]
            return rows
    return np.flatnonzero(passing)


@dataclass(frozen=True)
class Prediction:
    """What the rules say of each row, in the order of the input."""

    objects: NDArray[Any]  # its id, or else its number from 1
    classes: NDArray[Any]  # text; None for a row that cannot be read, or with the fallback "none"
    matched: Bools  # whether a rule matches. If not, the class is the fallback's
    rule: Ints  # the place in `rules` of the rule that decides, or -1
    votes: Floats  # for the class
    against: Floats  # for all other classes


@dataclass(frozen=True)
class Score:
    """How well rules classify objects whose classes are known."""

    accuracy: float
    balanced_accuracy: float  # the mean of the classes' accuracies
    coverage: float  # the share that some rule matches
    objects: int
    fallback: Fallback

    @classmethod
    def of(cls, found: Prediction, classes: NDArray[Any], fallback: Fallback) -> "Score":
        texts = classes.astype(str)
        right, labels = found.classes == texts.astype(object), np.unique_inverse(texts)[1]
        balanced = np.mean(np.bincount(labels, right) / np.bincount(labels))
        shares = right.mean(), balanced, found.matched.mean()
        return cls(shares[0].item(), shares[1].item(), shares[2].item(), len(right), fallback)
