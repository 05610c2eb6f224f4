"""A table as the learner sees it: each number that a rule can test, sorted into a few bins."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from math import floor, log10

import numpy as np

from streamred.batch.rules.conditions import Part, Values
from streamred.jit.threads import spread
from streamred.model.arrays import Bytes, Floats, Ints

BINS = 256
MISSING = BINS - 1  # the bin of a missing value
RARE = BINS - 2  # the bin of the categories that got none of their own; no test takes it
_DIGITS = 13  # beyond these, a width or a middle holds only the noise of binary rounding
_MARKING_ROWS = 16_384  # enough to place the bins
_FEWEST_OF_CLASS = 200


@dataclass(frozen=True)
class Feature:
    attribute: str
    part: Part
    values: Floats
    bins: Bytes  # of each value
    size: int  # how many bins are in use, beside MISSING and RARE
    texts: list[str] | None = None  # of a category's bins
    luck: float = 0.0  # the share of a category's tie to the class that chance would give


def features_of(
    values: Values, labels: Ints, categories: Collection[str], texts: Mapping[float, str]
) -> list[Feature]:
    """One for a number or a category, and four for an interval."""
    rows = sample_of(labels, _MARKING_ROWS)

    def of_attribute(name: str) -> list[Feature]:
        lo, hi = values.part(name, "lo"), values.part(name, "hi")
        if np.isnan(lo).all():
            return []
        if name in categories:
            return [_category(name, lo, texts, labels)]
        parts: dict[Part, Floats] = {"value": lo}
        if not np.array_equal(lo, hi, equal_nan=True):
            digits = _DIGITS - 1 - floor(log10(max(np.nanmax(hi), -np.nanmin(lo))))
            middle, width = (values.part(name, part) for part in ("middle", "width"))
            middle, width = middle.round(min(digits, 300)), width.round(min(digits, 300))
            parts = {"lo": lo, "hi": hi, "middle": middle, "width": width}
        return [_number(name, part, numbers, labels, rows) for part, numbers in parts.items()]

    return [*chain(*spread(of_attribute, values.names))]


def sample_of(labels: Ints, size: int) -> Ints:
    """About so many seeded rows, in order, and more where a rare class would be lost."""
    chances = np.maximum(size / len(labels), _FEWEST_OF_CLASS / np.bincount(labels).clip(1))
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances[labels])


def _category(name: str, values: Floats, texts: Mapping[float, str], labels: Ints) -> Feature:
    known = ~np.isnan(values)
    codes, inverse, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:RARE]
    slots, bins = np.full(len(codes), RARE), np.full(len(values), MISSING, np.uint8)
    slots[commonest] = np.arange(len(commonest))
    bins[known] = slots[inverse]
    names = [texts[code] for code in codes[commonest].tolist()]
    return Feature(name, "value", values, bins, len(names), names, _luck(bins, labels))


def _luck(bins: Bytes, labels: Ints) -> float:
    """Pearson's χ² by chance, which is its degrees of freedom, over what it is."""
    cells, counts = np.unique(labels.astype(np.int64) * BINS + bins, return_counts=True)
    by_class, by_bin = np.bincount(labels), np.bincount(bins)
    expected = by_class[cells // BINS] * by_bin[cells % BINS] / len(bins)
    found = float((counts**2 / expected).sum()) - len(bins)
    freedom = (np.count_nonzero(by_class) - 1) * (np.count_nonzero(by_bin) - 1)
    return freedom / found if found > freedom > 0 else 1.0


def _number(name: str, part: Part, values: Floats, labels: Ints, rows: Ints) -> Feature:
    ends = _ends(values[rows], labels[rows])
    bins = np.searchsorted(ends, values).astype(np.uint8)
    bins[np.isnan(values)] = MISSING
    return Feature(name, part, values, bins, len(ends) + 1)


def _ends(values: Floats, labels: Ints) -> Floats:
    """Bins end where the class changes, so that they are finest where the classes mix."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ranked, classes = values[order], labels[order]
    if not len(ranked):
        return ranked
    starts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])
    least, most = np.minimum.reduceat(classes, starts), np.maximum.reduceat(classes, starts)
    after = starts[1:][(least[:-1] != most[1:]) | (most[:-1] != least[1:])]
    if len(after) >= RARE:
        after = after[np.linspace(0, len(after) - 1, RARE - 1).round().astype(int)]
    return np.asarray(ranked[after - 1])
