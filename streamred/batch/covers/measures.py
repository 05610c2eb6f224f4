"""What a reduct can be asked to preserve.

Each measure adds up the impurity of the tolerance classes. A class of s objects, n_h of them
with label h, has the impurity term(s) − Σ term(n_h), which is zero exactly when it has one label.
No measure rises when an attribute is added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Ints

Scores = NDArray[Any]  # integers where the measure allows, so that ties are exact


class Total(IntEnum):
    """How the impurities are added up."""

    BY_BLOCK = 0  # once for each block of a partition; overlapping classes go by object instead
    BY_OBJECT = 1
    IMPURE_OBJECTS = 2  # only how many objects have an impure class


@dataclass(frozen=True)
class Measure:
    name: str
    term: Callable[[Ints], Scores]
    total: Total
    power: int = 0  # the published figure is the score over |U| to this power
    rounding: float = 0.0  # scores that differ by less than this share are equal

    def published(self, score: float, objects: int) -> float:
        return score / objects**self.power if self.power else score

    def slack(self, score: float, objects: int) -> float:
        """How far above `score` another score is still the same."""
        return self.rounding * (score + objects) if self.rounding else 0


def _n_log_n(counts: Ints) -> Scores:
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def _minus_present(counts: Ints) -> Scores:
    return -np.sign(counts)


POSITIVE_REGION = Measure("boundary objects", np.square, Total.IMPURE_OBJECTS)
GRANULARITY = Measure("relative granularity", np.square, Total.BY_OBJECT, power=2)
ENTROPY = Measure("conditional entropy", _n_log_n, Total.BY_BLOCK, power=1, rounding=1e-12)
# An object's set of labels can only shrink, so all the sets stand exactly when their sizes do.
GENERALISED_DECISION = Measure("other classes in reach", _minus_present, Total.BY_OBJECT)
