import pickle
from dataclasses import replace

import numpy as np
import pytest

from streamred import Reducer
from streamred.model.results import Change
from tests.support.pump import SENSORS, Pump


def add(reducer, *objects):
    """Each is an id, its points and its class."""
    ids, points, classes = zip(*objects, strict=True)
    change = reducer.add(points, points, classes, ids)
    return change and (change.cause, change.added, change.removed)


def table(*objects, **settings):
    reducer = Reducer(["a", "b"], alpha=0.8, upsert=True, **settings)
    assert add(reducer, *objects)[0] == "objects"
    return reducer


# Only a tells p from q, and only b tells q from r.
NEEDS_BOTH = ("r", [1, 1], "x"), ("p", [0, 0], "x"), ("q", [1, 0], "y")
NEEDS_A = ("f", [7, 7], "x"), *NEEDS_BOTH[1:]
# Only b tells q from r, but each has a twin of the other class, so neither is certain.
BLOCKED = ("t", [1, 0], "x"), ("u", [1, 1], "y"), *NEEDS_BOTH, ("s", [2, 0], "y")
HARMLESS = "h", [9, 9], "x"


def test_a_new_object_that_needs_an_attribute_is_the_cause_whatever_else_leaves_or_changes():
    reducer = table(*NEEDS_A, ("g", [8, 8], "x"), window=4)
    assert add(reducer, ("g", [6, 6], "x"), NEEDS_BOTH[0]) == ("objects", ["b"], [])
    assert "f" not in reducer.names()


def test_a_correction_that_needs_an_attribute_is_the_cause_among_many_new_objects():
    reducer, others = table(*NEEDS_A), [(f"h{n}", [9, 9], "x") for n in range(5)]
    assert add(reducer, *others, ("f", [1, 1], "x")) == ("correction", ["b"], [])


def test_an_evicted_witness_is_the_cause_among_new_objects_and_corrections():
    reducer = table(*NEEDS_BOTH, ("g", [8, 8], "x"), window=4)
    assert add(reducer, HARMLESS, ("g", [6, 6], "x")) == ("window", [], ["b"])


def test_a_corrected_witness_is_the_cause_among_new_objects_and_evictions():
    reducer = table(("e", [5, 5], "x"), ("g", [8, 8], "x"), *NEEDS_BOTH, window=5)
    newer = HARMLESS, ("i", [4, 4], "x"), ("r", [3, 3], "x")
    assert add(reducer, *newer) == ("correction", [], ["b"])
    assert "e" not in reducer.names()


def test_an_evicted_blocker_is_the_cause_of_growth():
    reducer = table(*BLOCKED, window=6)
    assert add(reducer, HARMLESS) == ("window", ["b"], [])


def test_a_new_object_that_voids_a_proof_is_the_cause_beside_an_eviction():
    reducer = table(
        ("e", [5, 5], "x"), ("g", [8, 8], "x"), *NEEDS_BOTH, ("s", [2, 0], "y"), window=6
    )
    assert add(reducer, *BLOCKED[:2]) == ("objects", [], ["b"])


def test_a_deletion_is_a_correction():
    assert table(*NEEDS_BOTH).remove("r").cause == "correction"


def test_new_settings_are_the_cause():
    reducer = table(*NEEDS_BOTH)
    assert reducer.reconfigure(replace(reducer.settings, exclude=("b",))).cause == "settings"


@pytest.mark.parametrize("is_new_class", [False, True])
def test_a_fitted_reduct_moves_by_review_or_for_a_new_class(is_new_class):
    reducer, pump, changes = Reducer(SENSORS, window=600), Pump(), []
    for group in range(22):
        lo, hi, classes = pump.objects(100)
        if is_new_class and group == 7:
            classes[:40], lo[:40, :3], hi[:40, :3] = "worn", lo[40:80, :3], hi[40:80, :3]
            lo[:40, 3], hi[:40, 3] = lo[:40, 3] + 8, hi[:40, 3] + 8
        if not is_new_class and group >= 7:  # now only s1 tells the classes
            lo, hi, _ = pump.objects(100)
            shift = 9 * np.unique(classes, return_inverse=True)[1]
            lo[:, 3], hi[:, 3] = lo[:, 3] + shift, hi[:, 3] + shift
        changes += filter(None, [reducer.add(lo, hi, classes)])
    [cause] = [change.cause for change in changes if "s1" in change.added]
    assert cause == "objects"
    if not is_new_class:  # the old sensors go only once the window has been renewed
        assert (changes[-1].reduct, changes[-1].cause) == (["s1"], "review")


def test_a_change_that_was_pickled_without_a_cause_opens():
    change = Reducer(["a"], alpha=0.8).add([[0]], [[1]], ["x"])
    del vars(change)["cause"], vars(change)["silent"]
    opened = pickle.loads(pickle.dumps(change))
    assert isinstance(opened, Change) and (opened.cause, opened.silent) == (None, [])
