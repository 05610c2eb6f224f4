"""The library and the scikit-learn estimators, on a user's frames."""

import warnings

import numpy as np
import pandas as pd
import polars as pl

import streamred
from benchmarks.harness import GROUP, seconds
from streamred.sklearn import ReductSelector, RuleClassifier
from testkit import planted


def frames(bench):
    """Yields its heads, and then its rows."""
    sizes = [max(bench.objects // share, 100) for share in (1000, 10, 1)]
    heads = [f"{size:,} planted" for size in sizes]
    yield "Call", *heads, f"{sizes[1]:,} of numbers, text and gaps"
    with warnings.catch_warnings(action="ignore"):
        for make in _intervals, _mixed:
            dict(_calls(*make(bench, 2 * GROUP)))  # loads the kernels
        columns = [dict(_calls(*_intervals(bench, size))) for size in sizes]
        columns.append(dict(_calls(*_mixed(bench, sizes[1]))))
    for name in columns[0]:
        yield name, *(f"{column[name]:.3g} s" for column in columns)


def _intervals(bench, size):
    lo, hi, labels = bench.plant(size)
    heads = [f"{name}_{end}" for name in planted.names(lo.shape[1]) for end in ("lo", "hi")]
    return pd.DataFrame(np.dstack([lo, hi]).reshape(size, -1), columns=heads), labels


def _mixed(bench, size):
    """Plain numbers with 3% missing, of which every third became text; and the class as text."""
    lo, hi, labels = bench.plant(size, shape="gaps")
    frame = pd.DataFrame((lo + hi) / 2, columns=planted.names(lo.shape[1]))
    for name in frame.columns[::3]:
        frame[name] = pd.qcut(frame[name], 6, labels=[*"uvwxyz"]).astype(object)
    return frame, np.array([*"abcd"], object)[labels]


def _calls(frame, labels):
    # By way of lists, since polars would need pyarrow to take text from pandas.
    as_polars = pl.DataFrame({name: _plain(column) for name, column in frame.items()})
    selector, follower, classifier = ReductSelector(), ReductSelector(), RuleClassifier()

    def in_groups():
        for start in range(0, len(labels), GROUP):
            follower.partial_fit(frame[start : start + GROUP], labels[start : start + GROUP])

    calls = {
        "`reduce`, from pandas": lambda: streamred.reduce(frame, labels),
        "`reduce`, from polars": lambda: streamred.reduce(as_polars, labels),
        "`exceptions`, the first 25": lambda: streamred.exceptions(frame, labels).first(25),
        "`discretize`": lambda: streamred.discretize(frame, labels),
        "`ReductSelector.fit`": lambda: selector.fit(frame, labels),
        "… `transform`": lambda: selector.transform(frame),
        f"… `partial_fit`, in groups of {GROUP:,}": in_groups,
        "`RuleClassifier.fit`": lambda: classifier.fit(frame, labels),
        "… `predict`": lambda: classifier.predict(frame),
        "… `predict`, one row": lambda: classifier.predict(frame[:1]),
    }
    for name, call in calls.items():
        yield name, seconds(call)


def _plain(column):
    if column.dtype.kind == "f":
        return column.to_numpy()
    return [value if isinstance(value, str) else None for value in column]
