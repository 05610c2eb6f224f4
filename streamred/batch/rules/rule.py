"""One rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from streamred.batch.dataset import Value
from streamred.batch.rules.conditions import OneOf, Similar, Test
from streamred.model.results import ObjectName


@dataclass(frozen=True)
class Rule:
    """An object that passes all the tests gets a vote for this class."""

    conditions: dict[str, Value]  # by attribute: a value to be similar to, or the tests as text
    decision: str
    support: int  # how many objects match
    example: ObjectName | None  # one of them; a saved rule names none
    confidence: float = 1.0  # the share of them that have the class
    weight: float = 1.0  # of its vote
    tests: tuple[Test, ...] = ()

    def __str__(self) -> str:
        return f"{_joined(self.tests) or 'always'} -> {self.decision}"

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"tests": msgspec.to_builtins(self.tests), "text": str(self)}


def conditions_of(tests: Iterable[Test]) -> dict[str, Value]:
    by_attribute: dict[str, list[Test]] = {}
    for test in tests:
        by_attribute.setdefault(test.attribute, []).append(test)
    return {name: _condition(own) for name, own in by_attribute.items()}


def _condition(tests: list[Test]) -> Value:
    match tests:
        case [OneOf(categories=[category], or_missing=False)]:
            return category
        case [Similar(lo=lo, hi=hi, radius=radius)]:
            return (lo - radius, hi + radius) if radius or lo < hi else lo
    return _joined(tests)


def _joined(tests: Iterable[Test]) -> str:
    return " and ".join(map(str, tests))
