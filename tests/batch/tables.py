"""Small tables full of ties, twins and missing values."""

import numpy as np

from tests.batch.published import Papers

KINDS = ("nominal", "many_values", "missing", "jaccard", "dominance")
SEVEN_ROWS = """\
id,a,b,c,d,class
u1,1,0,0,1,1
u2,1,0,0,0,1
u3,0,0,0,0,0
u4,1,1,0,1,0
u5,1,1,0,2,2
u6,2,2,0,2,2
u7,2,2,2,2,2
"""


class Case:
    """One table, both as streamred takes it and as the reference does."""

    def __init__(self, kind, seed, keep=(), tolerance=0.0):
        random = np.random.default_rng([seed, KINDS.index(kind)])
        size = int(random.integers(2, 32)), int(random.integers(2, 11))
        lo = random.integers(random.integers(2, 5, size[1]), size=size).astype(float)
        if kind == "many_values":
            lo[:, 0] = random.integers(-6, 6, size[0]) / 2
            lo[:, -1] *= 77
        hi = lo + random.integers(4, size=size) * (kind in ("jaccard", "dominance"))
        if kind == "missing" or (kind == "jaccard" and seed % 2):
            missing = random.random(size) < 0.1
            lo[missing] = hi[missing] = np.nan
        twins = np.where(random.random(size[0]) < 0.15, 0, np.arange(size[0]))
        self.lo, self.hi = lo[twins], hi[twins]
        self.labels = random.integers(random.integers(2, 5), size=size[0])
        self.names = [f"x{column}" for column in range(size[1])]
        relation = "dominance" if kind == "dominance" else "jaccard"
        self.arguments = (self.lo, self.hi), self.labels
        self.options = {"alpha": 0.3, "relation": relation, "max_missing": 1}
        self.options |= {"keep": self.named(keep), "tolerance": tolerance}
        rows = zip(self.lo.tolist(), self.hi.tolist(), self.labels.tolist(), strict=True)
        self.table = [
            ([(a, b) if a == a else None for a, b in zip(low, high, strict=True)], label)
            for low, high, label in rows
        ]
        self.papers = Papers(self.table, 0.3, relation, keep, tolerance)

    def named(self, columns):
        return [self.names[column] for column in columns]

    def columns(self, names):
        return [self.names.index(name) for name in names]
