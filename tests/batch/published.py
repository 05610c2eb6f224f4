"""The papers' measures and searches, followed literally. Nothing here imports streamred."""

from collections import Counter
from itertools import combinations
from math import log2

from tests.support import naive


class Papers:
    """A table is a list of (values, label), as in `naive`."""

    def __init__(self, table, alpha=0.5, relation="jaccard", keep=(), tolerance=0.0):
        self.table, self.alpha, self.relation = table, alpha, relation
        self.keep, self.tolerance = list(keep), tolerance
        self.every = list(naive.every_attribute(table))
        self.apart = [
            [set(naive.apart(x, y, self.every, alpha, relation)) for y in table] for x in table
        ]

    def classes(self, attributes):
        """For each object, how many of each label its tolerance class holds."""
        return [
            Counter(y[1] for y, d in zip(self.table, row, strict=True) if d.isdisjoint(attributes))
            for row in self.apart
        ]

    def positive(self, attributes):
        return {row for row, labels in enumerate(self.classes(attributes)) if len(labels) == 1}

    def boundary(self, attributes):
        return len(self.table) - len(self.positive(attributes))

    def granularity(self, attributes):
        classes = self.classes(attributes)
        return sum(c.total() ** 2 - sum(n**2 for n in c.values()) for c in classes)

    def entropy(self, attributes):
        partition = all(v and v[0] == v[1] for values, _ in self.table for v in values)
        bits = 0
        for c in self.classes(attributes):
            own = -sum(n * log2(n / c.total()) for n in c.values())
            bits += own / c.total() if partition else own
        return round(bits / len(self.table), 9)

    def decisions(self, attributes):
        return [set(labels) for labels in self.classes(attributes)]

    def measure_of(self, algorithm):
        others = {"cear": self.entropy, "granularity": self.granularity, "bgrag": self.decisions}
        return others.get(algorithm, self.boundary)

    def suffices(self, measure, attributes):
        if self.tolerance:
            whole = len(self.positive(self.every))
            return len(self.positive(attributes)) >= (1 - self.tolerance) * whole - 1e-9
        return measure(attributes) == measure(self.every)

    def is_reduct(self, measure, attributes):
        spare = self.drop(measure, attributes) != sorted(attributes)
        return self.suffices(measure, attributes) and not spare and {*self.keep} <= {*attributes}

    def core(self, measure):
        return [
            a
            for a in self.every
            if a in self.keep or not self.suffices(measure, [b for b in self.every if b != a])
        ]

    def rivals_apart(self, attributes):
        positive, table = self.positive(self.every), self.table
        return sum(
            not self.apart[x][y].isdisjoint(attributes)
            for x, y in combinations(range(len(table)), 2)
            if table[x][1] != table[y][1] and (x in positive or y in positive)
        )

    def add(self, measure, chosen):
        def rank(a):
            wider = [*chosen, a]
            return measure(wider), -self.rivals_apart(wider) if measure == self.boundary else 0

        while not self.suffices(measure, chosen):
            chosen = [*chosen, min((a for a in self.every if a not in chosen), key=rank)]
        return chosen

    def drop(self, measure, order):
        chosen = list(order)
        for a in order:
            rest = [b for b in chosen if b != a]
            if a not in self.keep and self.suffices(measure, rest):
                chosen = rest
        return sorted(chosen)

    def granules(self):
        chosen = list(self.keep)
        while not self.suffices(self.boundary, chosen):
            regions = {a: self.positive([*chosen, a]) for a in self.every if a not in chosen}
            first, *others = sorted(regions, key=lambda a: -len(regions[a]))
            chosen, reached = [*chosen, first], regions[first]
            for a in others:
                if regions[a] - reached:
                    chosen, reached = [*chosen, a], reached | regions[a]
        return chosen

    def reduct(self, algorithm):
        measure = self.measure_of(algorithm)
        if algorithm in ("bgrap", "bgrag"):
            return self.drop(measure, self.every)
        if algorithm == "mag-qpr":
            return self.drop(measure, self.granules()[::-1])
        return self.drop(measure, sorted(self.add(measure, self.core(measure))))

    def head(self, objects):
        return Papers(self.table[:objects], self.alpha, self.relation, self.keep)

    def incremental(self, base, size):
        reduct = self.head(base).reduct("car")
        for seen in range(base + size, len(self.table) + size, size):
            now = self.head(seen)
            if size > 1 or seen - 1 not in now.positive(reduct):  # Theorem 2
                reduct = now.drop(now.boundary, sorted(now.add(now.boundary, reduct)))
        return reduct
