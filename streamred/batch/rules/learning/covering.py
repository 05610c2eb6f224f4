"""Adds rules until none is worth its price.

The votes for an object's classes are read as log odds. A row of the rule's class weighs as much as
its class is still doubted, and a rival as much as it is already mistaken for that class.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import exp, expm1, log, sqrt

import numpy as np

from streamred.batch.rules.conditions import Test
from streamred.batch.rules.learning.features import Feature
from streamred.batch.rules.learning.growing import Grower
from streamred.batch.rules.learning.splits import SMOOTHING
from streamred.model.arrays import Floats, Ints

MAX_RULES = 2000
CACHED_ODDS = 1 << 23

SURE = 0.95  # a row whose class is this likely needs no more votes
LEAST_RIVAL = 0.03  # what a rival weighs however well it is classified: rules stay nearly certain
MAX_WEIGHT = 5.0  # of one vote, beyond what it takes to draw level with the other classes

# What a rule must gain: a fixed price, and more where its class has much doubt left.
RULE_PRICE = 0.3
LUCK = 0.03  # times the root of that doubt, since chance alone gains so much
LEAST_SHARE = 0.004  # of that doubt, so that the rules do not multiply with the rows
MANY_RULES = 300  # up to here, that share is phased in

MARGIN = 0.5  # by which a class must still lead for a row to spare one of its rules
NEAR_COPY = 0.95  # the share of another rule's rows, and of its mistakes, that a copy has


@dataclass
class Found:
    tests: list[Test]
    label: int
    weight: float
    rows: Ints


class _Odds:
    """Each row's chances of each class, without a matrix of them where classes are many."""

    def __init__(self, labels: Ints, classes: int) -> None:
        self._labels, self._classes = labels, classes
        self._own, self._total = np.ones(len(labels)), np.full(len(labels), float(classes))
        self.rules: list[list[Found]] = [[] for _ in range(classes)]
        self._of = lru_cache(CACHED_ODDS // len(labels) + 1)(self._work_out)

    def _work_out(self, label: int) -> Floats:
        odds = np.ones(len(self._labels))
        for rule in self.rules[label]:
            odds[rule.rows] *= exp(rule.weight)
        return odds

    def chances(self, label: int) -> Floats:
        return np.asarray(self._of(label) / self._total)

    def doubts(self) -> Floats:
        return np.asarray(np.maximum(SURE - self._own / self._total, 0))

    def add(self, rule: Found) -> None:
        odds = self._of(rule.label)
        added = odds[rule.rows] * expm1(rule.weight)
        odds[rule.rows] += added
        self._total[rule.rows] += added
        self._own[rule.rows] += added * (self._labels[rule.rows] == rule.label)
        for twin in self.rules[rule.label]:
            if np.array_equal(twin.rows, rule.rows):
                twin.weight += rule.weight
                return
        self.rules[rule.label].append(rule)


def learn(
    features: Sequence[Feature],
    labels: Ints,
    in_use: Collection[str] = (),
    most: int = MAX_RULES,
    on_progress: Callable[[int, int], None] | None = None,
) -> list[Found]:
    """At most `most` rules. The attributes `in_use` are had anyway, and so cost nothing."""
    classes = int(labels.max()) + 1
    if classes == 1 or not features:
        return []
    grower, odds = Grower(features, in_use), _Odds(labels, classes)
    is_open = np.ones(classes, bool)
    while is_open.any() and (count := sum(map(len, odds.rules))) < most:
        doubts = odds.doubts()
        needs = np.bincount(labels, doubts, classes) * is_open
        if on_progress:
            on_progress(round(len(labels) - needs.sum() / SURE), len(labels))
        if needs[label := int(needs.argmax())] < SMOOTHING:
            break
        own, chances = labels == label, odds.chances(label)
        rivals = LEAST_RIVAL + (1 - LEAST_RIVAL) * chances
        splits, worth = grower.grow(own, np.where(own, doubts, rivals))
        # A class without a rule is never predicted, so its first may cost more than it gains.
        least = _price(needs[label], count) if odds.rules[label] else -np.inf
        is_open[label] = False
        if worth > least:
            tests, rows = grower.settle(splits)
            right, wrong = doubts[rows] @ own[rows], chances[rows] @ ~own[rows]
            weight = log((right + SMOOTHING) / (wrong + SMOOTHING)) / 2
            weight = round(min(weight, MAX_WEIGHT + log(classes - 1)), 2)
            if tests and weight > 0:
                odds.add(Found(tests, label, weight, rows))
                is_open[label] = True
    return _without_idle([rule for rules in odds.rules for rule in rules], labels)


def _price(doubt: float, rules: int) -> float:
    """Of a rule, for a class with so much doubt left, after so many rules."""
    return RULE_PRICE + max(LUCK * sqrt(doubt), LEAST_SHARE * min(rules / MANY_RULES, 1) * doubt)


def _without_idle(rules: list[Found], labels: Ints) -> list[Found]:
    """Drop, narrowest first, each rule that no row needs to get its class.

    A near copy of a wider rule hands its vote to that one.
    """
    lead = np.zeros(len(labels))  # of a row's class over all others together

    def votes(rule: Found) -> Floats:
        return np.where(labels[rule.rows] == rule.label, rule.weight, -rule.weight)

    for rule in rules:
        lead[rule.rows] += votes(rule)
    kept, waiting = [], sorted(rules, key=lambda rule: -len(rule.rows))
    while waiting:
        rule = waiting.pop()
        leads = lead[rule.rows[labels[rule.rows] == rule.label]]
        is_needed = ((leads > 0) & (leads - rule.weight < MARGIN)).any()
        twin = next((other for other in waiting if _is_near_copy(rule, other, labels)), None)
        if is_needed and not twin:
            kept.append(rule)
            continue
        lead[rule.rows] -= votes(rule)
        if twin:
            lead[twin.rows] += votes(twin) * rule.weight / twin.weight
            twin.weight += rule.weight
    return kept


def _is_near_copy(rule: Found, wider: Found, labels: Ints) -> bool:
    if rule.label != wider.label or len(rule.rows) < NEAR_COPY * len(wider.rows):
        return False
    own, wider_own = (labels[one.rows] == rule.label for one in (rule, wider))
    is_as_sure = np.count_nonzero(~own) >= NEAR_COPY * np.count_nonzero(~wider_own)
    return bool(is_as_sure and np.isin(rule.rows[own], wider.rows).all())
