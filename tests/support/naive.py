"""The definitions, followed literally. This module imports nothing from streamred.

A table is a list of (values, label). A value is (lo, hi), or None where it is missing.
Attributes are column numbers.
"""

from itertools import combinations
from math import inf

TIE = 1e-9


def similar(a, b, alpha, relation="jaccard"):
    if a is None or b is None or tuple(a) == tuple(b):
        return True
    (a_lo, a_hi), (b_lo, b_hi) = a, b
    if relation == "dominance":
        return abs((a_lo - b_lo) + (a_hi - b_hi)) <= (alpha + TIE) * ((a_hi - a_lo) + (b_hi - b_lo))
    overlap = min(a_hi, b_hi) - max(a_lo, b_lo)
    return overlap > (alpha + TIE) * (max(a_hi, b_hi) - min(a_lo, b_lo))


def apart(x, y, attributes, alpha, relation="jaccard"):
    """The attributes that tell two objects apart."""
    return [a for a in attributes if not similar(x[0][a], y[0][a], alpha, relation)]


def positive(table, attributes, alpha, relation="jaccard"):
    """The rows whose tolerance class holds one label only."""
    return {
        row
        for row, x in enumerate(table)
        if not any(
            x[1] != y[1] and all(similar(x[0][a], y[0][a], alpha, relation) for a in attributes)
            for y in table
        )
    }


def every_attribute(table):
    return range(len(table[0][0]) if table else 0)


def is_reduct(table, attributes, alpha, relation="jaccard", tolerance=0):
    """It loses at most that share of the positive region, and without any attribute more."""
    whole = positive(table, every_attribute(table), alpha, relation)

    def suffices(subset):
        return len(whole - positive(table, subset, alpha, relation)) <= tolerance * len(whole) + TIE

    subsets = ([a for a in attributes if a != dropped] for dropped in attributes)
    return suffices(attributes) and not any(map(suffices, subsets))


def all_reducts(table, alpha, relation="jaccard"):
    """Every reduct, as a tuple of column numbers."""
    columns = every_attribute(table)
    subsets = (s for size in range(len(columns) + 1) for s in combinations(columns, size))
    return [subset for subset in subsets if is_reduct(table, subset, alpha, relation)]


class AgeWindow:
    """Which records an age window holds. A record is a dict with a `time` and a `label`."""

    def __init__(self, age, per_class=False):
        self.age, self.per_class = age, per_class
        self.clock, self.now, self.rate = -inf, None, 0
        self.leapt_from = self.went_back_from = -inf
        self.held, self.run = [], []  # the run has the records since the last one in step

    def add(self, records, now=None):
        self.now = now
        for given in records:
            future = now is not None and given["time"] > now + 60
            believed = None if future else min(given["time"], inf if now is None else now)
            record = {**given, "believed": believed, "stamp": inf, "read_at": now, "weight": 1}
            self.held.append(record)
            self._judge(record, now, last=given is records[-1])
        for record in self.held if self.went_back_from > self.clock else ():
            if abs(record["time"] - self.went_back_from) < self.age:
                record["stamp"] = max(record["stamp"], record["time"])
        self.held = [record for record in self.held if not self._expired(record)]
        # A burst that outlasts its group counts as its earliest time, and then its latest.
        if len(burst := self._in_doubt()) > self._enough():
            times = [record["believed"] for record in burst]
            for record in burst:
                record["believed"] = min(times) if record is burst[0] else max(times)
            for record in burst[self._enough() :]:
                record["weight"] = 0

    def _enough(self):
        return sorted([5, int(0.1 * self.rate), 100])[1]

    def _in_doubt(self):
        return [r for r in self.run if r["believed"] is not None and r["believed"] > self.clock]

    def _judge(self, record, now, last):
        self.run.append(record)
        clock, time = self.clock, record["believed"]
        late = time is not None and time <= clock - self.age
        is_live = now is not None and clock > now - self.age
        if late and not is_live and 0 <= time - self.leapt_from <= self.age / 2:
            self.went_back_from, clock, self.leapt_from = clock, self.leapt_from, -inf
        if time is not None and clock - self.age < time <= clock + self.age / 2:
            self.clock = max(clock, time)
            self.rate = self.rate * (1 - (self.clock - clock) / self.age) + record["weight"]
            for waiting in self.run:
                waiting["stamp"] = self.clock
            self.run = []
        if len(doubts := [r["believed"] for r in self._in_doubt()]) < 5:
            return
        live = now is not None and min(doubts) > now - self.age and (last or clock == -inf)
        if live or (len(doubts) >= self._enough() and max(doubts) - min(doubts) >= self.age / 4):
            run, opening = self.run, clock == -inf and len(doubts) > 5
            if self.leapt_from == -inf or self.rate >= 5:
                self.leapt_from = clock
            self.clock, self.run, self.rate = min(doubts), [], 0
            for earlier in run:
                self._judge(earlier, now, last and earlier is record)
            for earlier in run[:-1] if opening else ():
                if now is None or earlier["time"] <= now + 60:
                    earlier["stamp"] = earlier["time"]

    def _expired(self, record):
        age, now, time = self.age, self.now, record["time"]
        clock = by_time = by_stamp = self.clock
        by_real_time = now
        if self.per_class:
            peers = [r for r in self.held if r["label"] == record["label"]]
            arrivals = [(r["time"] <= clock, min(r["time"], r["stamp"], clock)) for r in peers]
            by_time = max((arrival for reached, arrival in arrivals if reached), default=-inf)
            by_stamp = max(arrival for _, arrival in arrivals)
            by_real_time = now and max(r["read_at"] for r in peers)
        if time <= clock or (now is not None and now - age < time <= now + 60):
            return time <= by_time - age
        if now is not None and time > now and record["read_at"] <= by_real_time - age:
            return True
        return record["stamp"] <= by_stamp - age
