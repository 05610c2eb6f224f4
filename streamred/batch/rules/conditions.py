"""What a rule asks of one attribute. Each test prints the very numbers that it applies."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, inf, log10
from typing import ClassVar, Literal

import msgspec
import numpy as np

from streamred.model.arrays import Bools, Floats, Ints
from streamred.model.labels import category_code

Part = Literal["value", "lo", "hi", "middle", "width"]  # an interval's value is its middle
Rows = Ints | slice

EVERY_ROW = slice(None)
_FAR = 1.0  # the gap, in standard deviations, for another category or a missing value
_has_syntax = re.compile(r'[,{}"]|->| (and|or)\b').search


@dataclass
class Values:
    """Objects by attribute. A category is its code, and a missing value NaN."""

    names: Sequence[str]
    lo: Floats  # (rows, attributes)
    hi: Floats
    _parts: dict[tuple[str, Part], Floats] = field(default_factory=dict)
    _missing: dict[str, Bools | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lo)

    def __getitem__(self, rows: Rows) -> "Values":
        lo = self.lo[rows]
        return Values(self.names, lo, lo if self.hi is self.lo else self.hi[rows])

    def only(self, names: Sequence[str]) -> "Values":
        if list(names) == list(self.names):
            return self
        columns = [*map(self.names.index, names)]
        lo = self.lo[:, columns]
        return Values(names, lo, lo if self.hi is self.lo else self.hi[:, columns])

    def part(self, name: str, part: Part) -> Floats:
        if (name, part) not in self._parts:
            self._parts[name, part] = self._work_out(name, part)
        return self._parts[name, part]

    def missing(self, name: str) -> Bools | None:
        """None if no value is."""
        if name not in self._missing:
            missing = np.isnan(self.part(name, "lo"))
            self._missing[name] = missing if missing.any() else None
        return self._missing[name]

    def spreads(self, tests: Iterable["Test"]) -> dict[str, float]:
        """The standard deviation of each number that is tested, by the test's `subject`."""
        spreads = {}
        for test in tests:
            if isinstance(test, Range | Similar) and test.subject not in spreads:
                numbers = self.part(test.attribute, getattr(test, "part", "value"))
                with np.errstate(over="ignore", invalid="ignore"):
                    spread = float(f"{np.nanstd(numbers):.3g}")
                spreads[test.subject] = spread if 0 < spread < inf else 1.0
        return spreads

    def _work_out(self, name: str, part: Part) -> Floats:
        if part in ("lo", "hi"):
            side = self.lo if part == "lo" else self.hi
            return np.ascontiguousarray(side[:, self.names.index(name)], np.float64)
        lo = self.part(name, "lo")
        hi = lo if self.hi is self.lo else self.part(name, "hi")
        with np.errstate(over="ignore"):
            return hi - lo if part == "width" else lo if hi is lo else lo / 2 + hi / 2


class _Test(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    attribute: str


class Range(_Test, frozen=True, tag="range"):
    """`above < part <= up_to`. A bound of None is no bound."""

    part: Part = "value"
    above: float | None = None
    up_to: float | None = None
    or_missing: bool = False

    def holds(self, values: Values, rows: Rows = EVERY_ROW) -> Bools:
        return self.admits(values.part(self.attribute, self.part)[rows])

    def admits(self, found: Floats) -> Bools:
        held = found > self.above if self.above is not None else found <= self.top
        if self.above is not None and self.up_to is not None:
            held &= found <= self.up_to
        return held | np.isnan(found) if self.or_missing else held

    def gap(self, values: Values, rows: Rows, spreads: Mapping[str, float]) -> Floats:
        found = values.part(self.attribute, self.part)[rows]
        outside = abs(found - np.clip(found, self.bottom, self.top)) / spreads[self.subject]
        return np.where(np.isnan(found), 0.0 if self.or_missing else _FAR, outside)

    @property
    def bottom(self) -> float:
        return -inf if self.above is None else self.above

    @property
    def top(self) -> float:
        return inf if self.up_to is None else self.up_to

    @property
    def subject(self) -> str:
        return self.attribute if self.part == "value" else f"{self.part}({self.attribute})"

    def __str__(self) -> str:
        if self.up_to is not None:
            start = "" if self.above is None else f"{number_text(self.above)} < "
            text = f"{start}{self.subject} <= {number_text(self.up_to)}"
        elif self.above is not None:
            text = f"{self.subject} > {number_text(self.above)}"
        else:
            text = f"{self.attribute} is known"
        return f"({text} or missing)" if self.or_missing else text


class OneOf(_Test, frozen=True, tag="one_of"):
    categories: tuple[str, ...]
    or_missing: bool = False

    def holds(self, values: Values, rows: Rows = EVERY_ROW) -> Bools:
        found = values.part(self.attribute, "lo")[rows]
        held = np.isin(found, [*map(category_code, self.categories)])
        return held | np.isnan(found) if self.or_missing else held

    def gap(self, values: Values, rows: Rows, spreads: Mapping[str, float]) -> Floats:
        return np.where(self.holds(values, rows), 0.0, _FAR)

    def __str__(self) -> str:
        texts = ", ".join(map(_category_text, self.categories))
        is_one = len(self.categories) == 1
        text = f"{self.attribute} = {texts}" if is_one else f"{self.attribute} in {{{texts}}}"
        return f"({text} or missing)" if self.or_missing else text


class Missing(_Test, frozen=True, tag="missing"):
    or_missing: ClassVar[bool] = True

    def holds(self, values: Values, rows: Rows = EVERY_ROW) -> Bools:
        return np.isnan(values.part(self.attribute, "lo")[rows])

    def gap(self, values: Values, rows: Rows, spreads: Mapping[str, float]) -> Floats:
        return np.where(self.holds(values, rows), 0.0, _FAR)

    def __str__(self) -> str:
        return f"{self.attribute} is missing"


class Similar(_Test, frozen=True, tag="similar"):
    """The papers' condition: once both are widened by `radius`, the value is similar to this."""

    lo: float
    hi: float
    alpha: float
    dominance: bool = False  # or else Jaccard
    radius: float = 0.0

    def holds(self, values: Values, rows: Rows = EVERY_ROW) -> Bools:
        from streamred.batch.rules.similarity import similar_to  # other tests need no numba

        lo, hi = values.part(self.attribute, "lo")[rows], values.part(self.attribute, "hi")[rows]
        return similar_to(lo, hi, self.lo, self.hi, self.radius, self.alpha, self.dominance)

    def gap(self, values: Values, rows: Rows, spreads: Mapping[str, float]) -> Floats:
        lo, hi = values.part(self.attribute, "lo")[rows], values.part(self.attribute, "hi")[rows]
        shift = (abs(lo - self.lo) + abs(hi - self.hi)) / (2 * spreads[self.subject])
        return np.asarray(shift)

    @property
    def subject(self) -> str:
        return self.attribute

    def __str__(self) -> str:
        lo, hi = number_text(self.lo), number_text(self.hi)
        if self.lo == self.hi and not self.radius:
            return f"{self.attribute} = {lo}"
        return f"{self.attribute} ~ [{lo}, {hi}]"


Test = Range | OneOf | Missing | Similar


def _category_text(text: str) -> str:
    """Quoted as in CSV, if it could be taken for the rule's own words."""
    return '"' + text.replace('"', '""') + '"' if _has_syntax(text) else text


def number_text(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


def round_between(low: float, high: float) -> float:
    """A number of few digits from the middle half of the gap, with `low <= number < high`."""
    middle, slack = low / 2 + high / 2, high / 4 - low / 4
    if 0 < slack < inf:
        coarsest = -floor(log10(slack)) - 2
        for digits in range(coarsest, coarsest + 4):
            number = round(middle, digits) + 0.0
            if abs(number - middle) <= slack and low <= number < high:
                return number
    return low
