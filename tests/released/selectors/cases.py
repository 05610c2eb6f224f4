"""The selectors and results in `0.1.0.zip`, and how that release made them. Never remake it.

$ python cases.py 0.1.0.zip    # with release 0.1.0 installed
"""

import json
import pickle
import sys
import warnings
from dataclasses import asdict
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import polars as pl
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamred
from streamred.sklearn import ReductSelector

FITTED = 60  # rows; the other 40 are for going on


def tables():
    """`heat` and `flow` decide the class, and in the last rows `mode` does too."""
    row = np.arange(100)
    heat, flow, noise, mode = row * 7 % 5, row * row % 11 % 3, row // 7 % 2, row // 5 % 2
    classes = np.where((heat + flow + mode * (row >= FITTED)) % 2, "hot", "cold")
    columns = {"heat_lo": heat, "heat_hi": heat + 1, "flow_lo": flow, "flow_hi": flow + 0.5}
    columns |= {"noise_lo": noise, "noise_hi": noise + 2, "mode": np.array(["on", "off"])[mode]}
    array = np.column_stack([heat, noise, flow, mode, row // 20])
    frames = {"pandas": pd.DataFrame(columns), "polars": pl.DataFrame(columns)}
    return frames | {"array": array, "measured": array + row[:, None] % 13 / 100}, classes


TABLES, CLASSES = tables()
SELECTORS = {
    "auto-pandas": ("pandas", {"categories": ["mode"], "alpha": 0.6, "keep": ["noise"]}),
    "auto-polars": ("polars", {"categories": ["mode"], "cost": {"heat": 3}, "tolerance": 0.05}),
    "auto-array": ("array", {"exclude": ["x1"]}),
    "car-pandas": ("pandas", {"algorithm": "car"}),
    "car-array": ("array", {"algorithm": "car"}),
    "widen": ("measured", {"widen": 1.0, "radius": {"x0": 0.1}}),
    "window": ("array", {"window": 50}),
    "window-per-class": ("array", {"window": streamred.Window(20, per_class=True)}),
    "pipeline": ("array", {}),
}
REDUCTIONS = {
    f"{algorithm}-on-{table}": (table, algorithm)
    for table in ("array", "pandas")
    for algorithm in ("auto", "cear", "bgrag", "giar", "smallest")
}


def outcome(selector):
    names = "reduct_ status_ dependency_ kept_ witnesses_ warnings_"
    evidence = selector.evidence_ and asdict(selector.evidence_)
    return {name: getattr(selector, name) for name in names.split()} | {"evidence_": evidence}


def everything(reduction):
    return reduction.as_dict(core=True, trace=True, substitutes=True)


def make():
    """Each object, and what the release said of it."""
    for name, (table, settings) in SELECTORS.items():
        model = selector = ReductSelector(**settings)
        if name == "pipeline":
            model = make_pipeline(selector, StandardScaler())
        model.fit(TABLES[table][:FITTED], CLASSES[:FITTED])
        transformed = np.asarray(model.transform(TABLES[table][:5])).tolist()
        yield name, model, {"outcome": outcome(selector), "transformed": transformed}
    for name, (table, algorithm) in REDUCTIONS.items():
        found = streamred.reduce(TABLES[table], [None, *CLASSES[1:]], algorithm=algorithm)
        unread = pickle.loads(pickle.dumps(found))
        yield name, found, everything(found)
        yield f"{name}-unread", unread, everything(found)
    yield "rejections", found.rejections, [*map(str, found.rejections)]
    wide = np.arange(3000)[:, None] * [1, 7] % 1009  # enough rows for the index to grow a tree
    found = streamred.reduce((wide, wide + 30), wide[:, 0] > 500, algorithm="car")
    yield "indexed", found, everything(found)
    rules = streamred.rules(TABLES["pandas"], CLASSES)
    yield "rules", rules, [rules.as_dict(), rules.to_csv(core_values=True)]
    yield "core-table", list(rules.core_table()), [*map(asdict, rules.core_table())]
    verification = streamred.verify(TABLES["pandas"], CLASSES, reduct=["heat"])
    yield "verification", verification, asdict(verification)
    reducer = streamred.Reducer("heat")
    change = reducer.add([[1], [2]], [[1], [2]], ["cold", "hot"])
    yield "change", change, asdict(change)
    yield "held", reducer.held(), reducer.held().lo.tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with ZipFile(sys.argv[1], "w", ZIP_DEFLATED) as archive:
        for name, stored, said in make():
            archive.writestr(f"{name}.pickle", pickle.dumps(stored))
            archive.writestr(f"{name}.json", json.dumps(said))
