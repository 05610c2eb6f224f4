"""Applies rules as a person would: from their printed text, one row at a time."""

import re

import numpy as np

from tests.support import naive

_NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"(?:({_NUMBER}) < )?(?:(\w+)\()?(\w+)\)? (<=|>) ({_NUMBER})")
_PARTS = {
    "lo": lambda lo, hi: lo,
    "hi": lambda lo, hi: hi,
    "width": lambda lo, hi: hi - lo,
    "middle": lambda lo, hi: (lo + hi) / 2,
    None: lambda lo, hi: (lo + hi) / 2,
}


def passes(text, row, similarity=None):
    """`row` has an interval, a text or None for each name. Certain rules have a `similarity`."""
    lenient = text.endswith(" or missing)")
    text = text[1 : -len(" or missing)")] if lenient else text
    found = _RANGE.fullmatch(text)
    name, _, rest = (found[3], "", "") if found else text.partition(" ")
    value = row[re.sub(r"^\w+\((\w+)\)$", r"\1", name)]
    if value is None:
        return lenient or rest == "is missing" or similarity is not None
    if found:
        number, bound = _PARTS[found[2]](*value), float(found[5])
        return number > bound if found[4] == ">" else float(found[1] or "-inf") < number <= bound
    kind, _, what = rest.partition(" ")
    if kind == "~":
        return naive.similar(value, tuple(map(float, what[1:-1].split(","))), *similarity)
    if kind == "=" and isinstance(value, tuple):
        return value == (float(what),) * 2
    return {"=": value == what, "in": value in what[1:-1].split(", "), "is": what == "known"}[kind]


def matches(rule, row, similarity=None):
    tests = str(rule).rpartition(" -> ")[0]
    return tests == "always" or all(passes(t, row, similarity) for t in tests.split(" and "))


def plant(seed, size=400, missing=0.0, noise=0.0):
    """Columns, the same as rows, and classes. A width, a bound and a set of categories decide."""
    random = np.random.default_rng(seed)
    lows, widths = random.normal(0, 5, (2, size)).round(2), random.random((2, size)).round(2)
    columns = {"load": random.normal(size=size).round(1)}
    for name, lo, width in zip(("heat", "shake"), lows, widths, strict=True):
        columns |= {f"{name}_lo": lo, f"{name}_hi": (lo + width).round(2)}
    mode = random.choice(["1", "2", "idle", "fast", "slow"], size)
    is_hot = (columns["heat_hi"] > 0) & np.isin(mode, ["1", "fast", "slow"])
    classes = np.where(widths[1] > 0.7, "loose", np.where(is_hot, "hot", "fine"))
    classes = np.where(random.random(size) < noise, random.permutation(classes), classes)
    gaps = dict(zip(("load", "heat", "shake"), random.random((3, size)) < missing, strict=True))
    columns = {n: np.where(gaps[n.partition("_")[0]], np.nan, c) for n, c in columns.items()}
    columns["mode"] = [None if random.random() < missing else text for text in mode.tolist()]

    def value(lo, hi):
        return None if np.isnan(lo) else (lo.item(), hi.item())

    rows = [
        {a: value(columns[f"{a}_lo"][row], columns[f"{a}_hi"][row]) for a in ("heat", "shake")}
        | {"load": value(*[columns["load"][row]] * 2), "mode": columns["mode"][row]}
        for row in range(size)
    ]
    return columns, rows, classes
