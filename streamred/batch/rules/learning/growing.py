"""One rule for one class, given how much each row matters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import inf, log

import numpy as np

from streamred.batch.rules.conditions import Missing, OneOf, Range, Test, round_between
from streamred.batch.rules.learning.features import BINS, MISSING, Feature
from streamred.batch.rules.learning.splits import (
    FINAL,
    MEMBER_PRICE,
    SMOOTHING,
    best_split,
    gain,
    set_price,
)
from streamred.model.arrays import Bools, Floats, Ints

MAX_TESTS = 8
SAMPLE = 2048  # rows of each side, about, from which a test is chosen

# A rule must gain more than its tests cost. Prices are in nats of log loss, as gains are.
TEST_PRICE = 0.2
TEST_SHARE = 0.015  # of the rule's gain, or a wide rule would grow a test for each stray rival
FIRST_USE_PRICE = 0.5  # of an attribute that no rule tests yet
WHILE_GROWING = 0.3  # of the prices, since a test then scores only its lift, which is smaller
PART_PRICES = {"middle": 0.3, "width": 1.5}  # these restate the bounds, and so add lucky tests

# Among many categories, some set always fits the class by chance, so its members cost more,
# unless the column as a whole tells the class.
FEW_CATEGORIES = 8
LUCK_PRICE = 0.3


@dataclass(frozen=True, eq=False)
class Split:
    """A test on bins."""

    feature: int
    passing: Bools  # of the bins
    rows: Bools


class Grower:
    def __init__(self, features: Sequence[Feature], in_use: Collection[str]) -> None:
        self._features, self._in_use = features, set(in_use)
        self._bins = np.array([feature.bins for feature in features])
        self._sizes = np.array([feature.size for feature in features])
        self._is_category = np.array([feature.texts is not None for feature in features])
        self._member_prices = np.array([*map(_member_price, features)])
        self._scratch = np.zeros((2, BINS)), np.zeros(BINS, np.int64)
        self._random = np.random.default_rng(0)
        self._set_prices()

    def _set_prices(self) -> None:
        def price(feature: Feature) -> float:
            is_new = feature.attribute not in self._in_use
            return TEST_PRICE + PART_PRICES.get(feature.part, 0.0) + FIRST_USE_PRICE * is_new

        self._prices = np.array([*map(price, self._features)])

    def grow(self, own: Bools, weights: Floats) -> tuple[list[Split], float]:
        """The tests, and their gain less their price. `own` marks the rows of the class."""
        self._own, self._weights = own, weights
        self._sides = own & (weights > 0), ~own
        self._side_weights = np.array([weights * own, weights * ~own], np.float32)
        splits: list[Split] = []
        right, wrong = self._totals(splits)
        while len(splits) < MAX_TESTS and wrong:
            found = self._best(splits, right / (right + wrong + SMOOTHING))
            before, (right, wrong) = wrong, self._totals(splits + found)
            if wrong >= before:
                break
            splits += found
        splits = max((splits[:n] for n in range(1, len(splits) + 1)), key=self._worth, default=[])
        # Each test was chosen before those after it were known, so it gets a second look.
        for old in list(splits):
            others = [split for split in splits if split is not old]
            splits = max(splits, others, others + self._best(others, FINAL), key=self._worth)
        while len(splits) < MAX_TESTS:
            longer = splits + self._best(splits, FINAL)
            if self._worth(longer) <= self._worth(splits):
                break
            splits = longer
        return splits, self._worth(splits)

    def _matching(self, splits: Sequence[Split]) -> Bools:
        return reduce(np.logical_and, (split.rows for split in splits), np.ones_like(self._own))

    def _totals(self, splits: Sequence[Split]) -> tuple[float, float]:
        matching = self._matching(splits)
        if 8 * np.count_nonzero(matching) < len(matching):
            right, wrong = self._side_weights.take(np.flatnonzero(matching), axis=1).sum(axis=1)
        else:
            right, wrong = (self._side_weights * matching).sum(axis=1)
        return float(right), float(wrong)

    def _worth(self, splits: Sequence[Split]) -> float:
        if not splits:
            return -inf
        gained = gain(*self._totals(splits))
        return gained - max(gained, 0) * TEST_SHARE * len(splits) - sum(map(self._price, splits))

    def _price(self, split: Split) -> float:
        feature = split.feature
        price = self._prices[feature] + MEMBER_PRICE * split.passing[MISSING]
        if self._is_category[feature]:
            taken = int(np.count_nonzero(split.passing[:MISSING]))
            price += set_price(taken, self._sizes[feature], self._member_prices[feature])
        return float(price)

    def _best(self, splits: Sequence[Split], precision: float) -> list[Split]:
        """The best test to add, if there is any."""
        matching, passing = self._matching(splits), np.zeros(BINS, bool)
        sides = [self._sample(np.flatnonzero(matching & side)) for side in self._sides]
        rows, weights = map(np.concatenate, zip(*sides, strict=True))
        prices = self._prices * (1 if precision == FINAL else WHILE_GROWING)
        table = self._bins, self._sizes, self._is_category, prices, self._member_prices
        feature = best_split(
            *table, rows, weights, len(sides[0][0]), precision, *self._scratch, passing
        )
        return [Split(feature, passing, passing.take(self._bins[feature]))] if feature >= 0 else []

    def _sample(self, rows: Ints) -> tuple[Ints, Floats]:
        """Every heavy row, and some light ones that stand for the rest."""
        weights = self._weights[rows]
        if len(rows) <= SAMPLE:
            return rows, weights
        least = weights.sum() / SAMPLE
        kept = np.flatnonzero(self._random.random(len(rows)) * least < weights)
        return rows[kept], np.maximum(weights[kept], least)

    def settle(self, splits: Sequence[Split]) -> tuple[list[Test], Ints]:
        """The last rule's tests in the table's own values, and the rows that they match."""
        splits, tests = list(splits), dict[int, Test]()
        for place, split in enumerate(splits):
            feature, missing = self._features[split.feature], bool(split.passing[MISSING])
            test: Test
            if not split.passing[:MISSING].any():
                test = Missing(feature.attribute)
            elif feature.texts is None:
                others = self._matching(splits[:place] + splits[place + 1 :])
                bounded = self._range(feature, split, np.flatnonzero(others))
                splits[place] = replace(split, rows=bounded.admits(feature.values))
                test = bounded
            else:
                texts = (feature.texts[slot] for slot in np.flatnonzero(split.passing[:MISSING]))
                test = OneOf(feature.attribute, tuple(sorted(texts)), missing)
            if not splits[place].rows.all():
                tests[split.feature] = _both(tests.get(split.feature, test), test)
        self._in_use.update(test.attribute for test in tests.values())
        self._set_prices()
        return list(tests.values()), np.flatnonzero(self._matching(splits))

    def _range(self, feature: Feature, split: Split, rows: Ints) -> Range:
        """The bound goes midway from the class's last row to the first rival beyond it."""
        rising, own = bool(split.passing[0]), self._own[rows]
        values, inside = feature.values[rows] * (1 if rising else -1), split.rows[rows]
        known = inside & ~np.isnan(values)
        last = float(values[known & own if (known & own).any() else known].max(initial=-inf))
        rival = float(values[~own & (values > last)].min(initial=inf))
        bounds: dict[str, float] = {}
        if -inf < last and rival < inf:
            low, high = (last, rival) if rising else (-rival, -last)
            bounds["up_to" if rising else "above"] = round_between(low, high)
        missing = bool(split.passing[MISSING])
        return Range(feature.attribute, feature.part, or_missing=missing, **bounds)


def _member_price(feature: Feature) -> float:
    choice = log(max(feature.size / FEW_CATEGORIES, 1))
    return MEMBER_PRICE + LUCK_PRICE * feature.luck**2 * choice


def _both(first: Test, second: Test) -> Test:
    """Two tests of one feature as one."""
    if isinstance(first, Range) and isinstance(second, Range):
        above, up_to = max(first.bottom, second.bottom), min(first.top, second.top)
        bounds = (None if abs(bound) == inf else bound for bound in (above, up_to))
        missing = first.or_missing and second.or_missing
        if above < up_to:
            return Range(first.attribute, first.part, next(bounds), next(bounds), missing)
    if isinstance(first, OneOf) and isinstance(second, OneOf):
        shared = tuple(text for text in first.categories if text in second.categories)
        if shared:
            return OneOf(first.attribute, shared, first.or_missing and second.or_missing)
    return Missing(first.attribute)
