"""Pickles that release 0.1.0 wrote. Never remake them.

Each has a reducer that took `rows(0, 60)` in tens, its last change, its summary, its window and the
ids that it held. "upsert" then deleted m5 and m6 at the time 70. "doubting" then took two records,
and "misled" five, from `rows(900, 905)` at times from 4e9 on.
"""

import pickle
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from streamred import Change, Reducer, Summary, Window
from tests.engine.tables import as_objects, check

SETTINGS = {
    "plain": {},
    "upsert": {"upsert": True},
    "age": {"window": Window(age=20)},
    "per_class": {"window": Window(12, 40, per_class=True)},
    "tolerance": {"tolerance": 0.2, "keep": ["d"], "cost": {"a": 2}},
    "doubting": {"window": Window(age=20)},
    "misled": {"window": Window(age=20)},
}


def rows(start, stop):
    n = np.arange(start, stop)
    lo = np.stack([n * 7 % 5, n * n % 7, n // 3 % 4, n * 5 % 11], axis=1).astype(float)
    classes = np.where(n % 25 == 3, "rare", np.where((lo[:, 0] + lo[:, 1]) % 3 > 0, "x", "y"))
    return lo, lo + n[:, None] % 2, classes, [f"m{number}" for number in n], n.astype(float)


def load(name):
    return pickle.loads((Path(__file__).parent / "reducers" / f"{name}.pickle").read_bytes())


def check_objects(reducer, ids):
    assert reducer.held().ids.tolist() == ids
    objects = as_objects(*rows(0, 905)[:3])
    check(reducer, {name: objects[int(name[1:])] for name in ids})


@pytest.mark.parametrize("name", SETTINGS)
def test_it_opens_whole(name):
    stored = load(name)
    reducer, new = stored["reducer"], Reducer(list("abcd"), alpha=0.4, **SETTINGS[name])
    assert (reducer.settings, stored["window"]) == (new.settings, new.settings.window)
    assert (type(stored["change"]), type(stored["summary"])) == (Change, Summary)
    summary, said = reducer.summary(), stored["summary"]
    # A summary now states its scale, and says more of the same predictions.
    assert replace(summary, scale=None, evidence=said.evidence, warnings=said.warnings) == said
    figures = attrgetter("predicted", "accuracy", "accuracy_all", "chance")
    assert (summary.evidence and figures(summary.evidence)) == (
        said.evidence and figures(said.evidence)
    )
    check_objects(reducer, stored["ids"])


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("knows_time", [False, True])
def test_it_goes_on_like_a_table_that_never_stopped(name, knows_time):
    reducer, twin = load(name)["reducer"], Reducer(list("abcd"), alpha=0.4, **SETTINGS[name])
    twin.add(*rows(0, 60))
    twin.remove(["m5", "m6"] if name == "upsert" else [])
    for start in range(60, 100, 10):
        for table in reducer, twin:
            table.add(*rows(start, start + 10), now=start + 10 if knows_time else None)
        assert f"m{start}" in reducer.held().ids
    check_objects(reducer, twin.held().ids.tolist())


def test_its_deletions_are_remembered():
    reducer = load("upsert")["reducer"]
    reducer.add(*rows(5, 7)[:4], times=[69, 71])
    assert [name in reducer.held().ids for name in ("m5", "m6")] == [False, True]
