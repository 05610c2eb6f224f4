"""Small random tables, and exhaustive answers from the naive reference."""

from itertools import combinations

import numpy as np

from streamred.batch.covers.table import DecisionTable
from tests.support import naive


class Case:
    """Ties, points, twins and missing values; every third table is nominal."""

    def __init__(self, seed, objects=24, attributes=7):
        self.random = random = np.random.default_rng(seed)
        size, nominal = (objects, attributes), seed % 3 == 0
        lo = random.integers(3, size=size).astype(float)
        hi = lo if nominal else lo + random.integers(4, size=size)
        if not nominal:
            missing = random.random(size) < 0.08
            lo[missing] = hi[missing] = np.nan
        lo[-1], hi[-1] = lo[0], hi[0]
        labels = random.integers(3, size=objects)
        self.relation, self.alpha = ("dominance", 0.3) if seed % 4 == 1 else ("jaccard", 0.4)
        self.table = DecisionTable(lo, hi, labels, self.relation, self.alpha)
        self.columns = range(attributes)
        self.rows = [
            ([None if a != a else (a, b) for a, b in zip(low, high, strict=True)], label)
            for low, high, label in zip(lo.tolist(), hi.tolist(), labels.tolist(), strict=True)
        ]
        self.whole = self.positive(self.columns)

    def positive(self, attributes):
        return len(naive.positive(self.rows, attributes, self.alpha, self.relation))

    def suffices(self, attributes, tolerance=0.0):
        return self.whole - self.positive(attributes) <= tolerance * self.whole + 1e-9

    def sufficient_sets(self, tolerance):
        subsets = (s for n in range(len(self.columns) + 1) for s in combinations(self.columns, n))
        return [list(subset) for subset in subsets if self.suffices(subset, tolerance)]
