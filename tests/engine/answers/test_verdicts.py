import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import streamred
from streamred import Reducer
from streamred.model.errors import UsageError
from tests.support.pump import COST, SENSORS, SPARES, Pump


@pytest.fixture(scope="module")
def stored():
    reducer, pump = Reducer(SENSORS, cost=COST), Pump()
    reducer.add(*pump.objects(600), now=1000)
    return pickle.dumps((reducer, pump))


def test_each_attribute_has_its_verdict_and_reduce_agrees(stored):
    reducer, _ = pickle.loads(stored)
    found, held = reducer.verdicts(), reducer.held()
    expected = {"flow": "essential", "heat": "replaceable"}
    assert {n: one.verdict for n, one in found.items()} == dict.fromkeys(
        SENSORS, "unused"
    ) | expected
    assert "leak" in found["flow"].needed_by and "hot" not in found["flow"].needed_by
    assert "hot" in found["heat"].needed_by and "leak" not in found["heat"].needed_by
    [substitute] = found["heat"].substitutes
    assert substitute.attributes == ["casing"] and substitute.accuracy > 0.97
    assert found["flow"].refused.accuracy < 0.8
    whole = streamred.reduce((held.lo, held.hi), held.classes, names=SENSORS, cost=COST)
    assert whole.substitutes["heat"].evidence == [substitute]


def test_what_if_foretells_what_a_failure_then_does(stored):
    reducer, pump = pickle.loads(stored)
    mild, grave = reducer.what_if("heat"), reducer.what_if(["heat", "casing"])
    assert (mild.added, mild.removed) == (["casing"], ["heat"]) and mild.accuracy > 0.97
    assert grave.accuracy < 0.8 < grave.accuracy_now
    assert list(grave.classes)[-1] == "leak" and grave.classes["hot"][1] < 0.7
    spare = reducer.what_if(SPARES)
    assert (spare.reduct, spare.accuracy) == (reducer.reduct, spare.accuracy_now)
    assert reducer.what_if(SENSORS).reduct == []
    with pytest.raises(UsageError, match=r"'haet' is not an attribute. Did you mean 'heat'"):
        reducer.what_if("haet")
    for _ in range(3):
        reducer.add(*pump.objects(50, ["heat"]))
    assert reducer.reduct == mild.reduct


def test_a_silent_sensor_is_no_substitute(stored):
    reducer, pump = pickle.loads(stored)
    for now in 1060, 1120, 1180:
        reducer.add(*pump.objects(50, ["casing"]), now=now)
    found = reducer.verdicts()
    assert (found["casing"].verdict, found["casing"].since) == (
        "silent",
        "1970-01-01T00:19:40.000Z",
    )
    assert found["heat"].verdict == "essential"
    assert "casing" not in reducer.what_if("heat").reduct


def test_a_table_too_small_to_predict_has_the_substitutes_that_restore_its_positive_region():
    reducer, points = Reducer(["a", "twin", "b"], alpha=0.8), [[0, 0, 0], [1, 1, 0], [1, 1, 1]]
    reducer.add(points, points, ["x", "y", "z"])
    found = reducer.verdicts()
    assert [one.verdict for one in found.values()] == ["replaceable", "unused", "essential"]
    assert [(s.attributes, s.accuracy) for s in found["a"].substitutes] == [(["twin"], None)]
    assert reducer.what_if("a").reduct == ["twin", "b"]


def test_shuffled_labels_give_no_advice():
    reducer, (lo, hi, classes) = Reducer(SENSORS), Pump().objects(400)
    reducer.add(lo, hi, classes[::-1])
    found = reducer.verdicts().values()
    assert {(one.verdict, one.tested) for one in found} == {("essential", False), ("unused", False)}


def test_an_empty_table_needs_nothing():
    reducer = Reducer(["a", "b"], exclude="b")
    assert [(n, one.verdict, one.share) for n, one in reducer.verdicts().items()] == [
        ("a", "unused", 0)
    ]
    assert reducer.what_if("a").accuracy is None


@pytest.mark.parametrize("has_clock", [True, False])
def test_shares_and_dates_agree_with_a_log_of_every_group(has_clock):
    random, names = np.random.default_rng(0), list("abcd")
    reducer, log, now = Reducer(names, alpha=0.8, window=5), [], 0
    for step in range(60):
        now, points = now + int(random.integers(1, 50)), random.integers(2, size=(step % 3 + 1, 4))
        reducer.add(
            points, points, random.integers(2, size=len(points)), now=now if has_clock else None
        )
        log.append((now if has_clock else reducer.seen, reducer.reduct))
        reducer = pickle.loads(pickle.dumps(reducer)) if step % 7 == 0 else reducer
    steps = list(pairwise(log))
    for name, one in reducer.verdicts().items():
        served = sum(end - start for (start, reduct), (end, _) in steps if name in reduct)
        assert 0 < one.share == pytest.approx(served / (log[-1][0] - log[0][0]), abs=1e-4)
        moved = max(at for (_, old), (at, new) in steps if (name in old) != (name in new))
        expected = f"1970-01-01T00:{moved // 60:02}:{moved % 60:02}.000Z"
        assert one.since == (expected if has_clock else None)


def test_a_view_is_bounded_in_order_and_has_a_rare_class_whole_and_nothing_deleted():
    reducer, count = Reducer(["n", "x"], alpha=0.8), np.arange(30_000.0)
    points = np.column_stack([count, count % 1000 == 0])
    reducer.add(points, points, np.where(points[:, 1], "rare", "usual"))
    before = reducer.view()
    reducer.remove(np.arange(1, 5001))
    reducer.reconfigure(replace(reducer.settings, window=20_000))
    for view, first in (before, 0), (reducer.view(), 10_000):
        numbers = view.objects.values[:, 0, 0]
        assert 1000 < len(numbers) <= 4096 and (np.diff(numbers) > 0).all() and numbers[0] == first
        assert view.objects.values[:, 1, 0].sum() == (30_000 - first) // 1000


@pytest.mark.parametrize("group", [100, 3000])
def test_an_event_and_a_question_give_about_the_same_accuracy(group):
    """Classes in a fine pattern, which a small sample of neighbours predicts far worse."""
    values = np.random.default_rng(0).random((3000, 2))
    classes = (values * 10).astype(int).sum(axis=1) % 2
    reducer = Reducer(["x", "y"], keep=["x", "y"])
    for start in range(0, len(values), group):
        reducer.add(*[values[start : start + group]] * 2, classes[start : start + group])
    asked = reducer.what_if([]).accuracy_now
    assert asked > 0.75 and reducer.summary().evidence.accuracy == pytest.approx(asked, abs=0.05)
