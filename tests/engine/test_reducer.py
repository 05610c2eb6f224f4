import inspect
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from streamred import Reducer
from streamred.engine.index.matching import Index
from streamred.model.errors import ConfigError, DataError
from streamred.model.group import Group
from tests.engine.tables import as_objects, check, names, random_table, reopened
from tests.support import naive


def numbered(objects):
    return dict(enumerate(objects, start=1))


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
@pytest.mark.parametrize("seed", range(40))
def test_every_group_leaves_a_reduct_and_an_old_one_stays(seed, relation):
    alpha, step = (0, 0.25, 0.5, 0.8)[seed % 4], (1, 3, 11)[seed % 3]
    lo, hi, classes = random_table(seed, 33, 5)
    reducer, objects = (
        Reducer(names(5), alpha=alpha, relation=relation),
        as_objects(lo, hi, classes),
    )
    for start in range(0, 33, step):
        before, group = reducer.reduct, slice(start, start + step)
        change = reducer.add(lo[group], hi[group], classes[group])
        table = objects[: group.stop]
        check(reducer, numbered(table))
        stands = naive.is_reduct(table, [names(5).index(a) for a in before], alpha, relation)
        assert (change is None) == (stands and start > 0)
        if change:
            assert {*before, *change.added} - set(change.removed) == set(change.reduct)


@pytest.mark.parametrize("seed", range(30))
def test_tolerance_keep_exclude_and_cost(seed):
    lo, hi, classes = random_table(seed, 40, 6, bound=7)
    tolerance = (0, 0.1, 0.3)[seed % 3]
    reducer = Reducer(
        names(6), alpha=0.3, tolerance=tolerance, keep=["a1"], exclude=["a2"], cost={"a0": 3}
    )
    objects = as_objects(lo, hi, classes)
    for stop in range(4, 41, 4):
        change = reducer.add(lo[stop - 4 : stop], hi[stop - 4 : stop], classes[stop - 4 : stop])
        check(reducer, numbered(objects[:stop]))
        if change and change.removed and not change.added:
            before = [int(name[1:]) for name in change.reduct + change.removed]
            kept_before = len(naive.positive(objects[:stop], before, 0.3))
            were_idle = kept_before == round(change.kept * change.positive)
            assert were_idle or 1 - change.kept <= tolerance / 2 + 1e-12
    reducer.trim()
    check(reducer, numbered(objects))
    whole = naive.positive(objects, [0, 1, 3, 4, 5], 0.3)
    for name in set(reducer.reduct) - {"a1"}:
        rest = [int(other[1:]) for other in reducer.reduct if other != name]
        assert len(whole - naive.positive(objects, rest, 0.3)) > tolerance * len(whole)


def test_under_a_tolerance_an_attribute_that_has_become_idle_goes():
    """Only `a` tells the first two apart, and only `c` the last two, whose loss is tolerated."""
    points = np.zeros((9, 3))
    points[1, 0], points[8, 2], points[:, 1] = 1, 1, [0, 0, 1, 2, 3, 4, 5, 9, 9]
    reducer = Reducer(["a", "b", "c"], alpha=0.8, tolerance=0.3)
    reducer.add(points[:3], points[:3], [0, 1, 1])
    reducer.add(points[3:], points[3:], [1, 1, 1, 1, 0, 1])
    assert (reducer.reduct, reducer.summary().kept) == (["a", "b"], pytest.approx(7 / 9))
    assert reducer.remove(2).removed == ["a"]


def test_a_failed_search_leaves_the_regions_as_they_were(monkeypatch):
    table, reducer = random_table(3, 40, 5), Reducer(names(5), alpha=0.3)
    reducer.replay(Group(*table))
    reducer.adopt(Reducer(names(5), alpha=0.3).add(*table).reduct)
    match = Index.match

    def interrupted(self, rows, question, closed, **options):
        match(self, rows, question, closed, **options)
        if len(question.attributes) < len(reducer.reduct):
            raise KeyboardInterrupt

    monkeypatch.setattr(Index, "match", interrupted)
    with pytest.raises(KeyboardInterrupt):
        reducer.summary()
    monkeypatch.undo()
    check(reopened(reducer), numbered(as_objects(*table)))


def test_the_signature_shows_the_settings():
    parameters = inspect.signature(Reducer).parameters
    assert (parameters["alpha"].default, parameters["window"].default) == ("auto", None)


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
@pytest.mark.parametrize("scale", [2.0**-1000, 1e-30, 1e30, 2.0**1022])
def test_extreme_magnitudes_give_the_result_of_exact_arithmetic(scale, relation, monkeypatch):
    lo, hi, classes = random_table(1, 25, 4, bound=7, missing=0)
    lo, hi = (lo - 3) * scale, (hi - 3) * scale
    reducer = Reducer(names(4), alpha=Fraction(1, 4), relation=relation)
    reducer.add(lo, hi, classes)
    monkeypatch.setattr(naive, "TIE", Fraction(naive.TIE))
    exact = np.vectorize(Fraction)
    check(reducer, numbered(as_objects(exact(lo), exact(hi), classes)))


def test_more_than_64_attributes_are_all_needed():
    points = np.vstack([np.zeros(70), np.eye(70)])
    change = Reducer(names(70)).add(points, points, [0] + [1] * 70)
    assert change.witnesses == {name: (1, 2 + column) for column, name in enumerate(names(70))}


def test_an_empty_reduct_says_why():
    reducer = Reducer(["a"])
    assert reducer.add([[1]], [[2]], ["x"]).status == "one_class"
    assert reducer.add([[1]], [[2]], ["y"]) is None
    assert (reducer.summary().status, reducer.reduct) == ("no_positive_region", [])


def test_an_attribute_that_never_has_a_value_is_named():
    reducer, points = Reducer(["a", "typo"]), np.full((40, 2), [0, np.nan])
    [warning] = reducer.add(points, points, [0] * 40).warnings
    assert "No object has a value for 'typo'" in warning
    points[-1, 1] = 5
    reducer.add(points, points, [0] * 40)
    assert reducer.summary().warnings == []


def test_spellings_of_a_class():
    reducer = Reducer(["a"])
    reducer.add([[0]] * 5, [[0]] * 5, [1, 1.0, "1", np.int8(1), True])
    assert reducer.classes == ["1", "true"]


def test_the_cheaper_of_two_equal_attributes_is_chosen():
    points = [[0, 0], [1, 1]]
    assert Reducer(["a", "b"]).add(points, points, [0, 1]).reduct == ["a"]
    assert Reducer(["a", "b"], cost={"a": 2}).add(points, points, [0, 1]).reduct == ["b"]


def test_a_radius_makes_near_points_similar():
    points = [[1.0], [1.01]]
    assert Reducer(["a"]).add(points, points, [0, 1]).positive == 2
    assert Reducer(["a"], radius={"a": 0.5}).add(points, points, [0, 1]).positive == 0


@pytest.mark.parametrize(
    ("lo", "hi", "classes", "message"),
    [
        ([[0], [3]], [[1], [2]], "xy", r"Row 1: 'a' is \[3.0, 2.0\]"),
        ([[0], [0]], [[1], [np.inf]], "xy", "Row 1.*finite"),
        ([[0], [0]], [[1], [1]], ["x", None], "Row 1 has no class"),
        ([[0], [0]], [[1], [1]], [1.0, np.nan], "Row 1 has no class"),
        ([[0, 0]], [[1, 1]], "x", "a column for each attribute"),
        ([["low"]], [[1]], "x", "Give numbers"),
        (np.zeros((10_001, 1)), np.zeros((10_001, 1)), range(10_001), "more than 10,000 classes"),
    ],
)
def test_bad_input_is_refused_whole(lo, hi, classes, message):
    reducer = Reducer(["a"])
    reducer.add([[5], [7]], [[6], [8]], ["x", "y"])
    before = reducer.summary()
    with pytest.raises(DataError, match=message):
        reducer.add(lo, hi, list(classes))
    assert reducer.summary() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 1}, "alpha: 1 is out of range"),
        ({"relation": "jacard"}, "Did you mean 'jaccard'"),
        ({"keep": ["presure"]}, "Did you mean 'pressure'"),
        ({"keep": ["flow"], "exclude": ["flow"]}, "also excluded"),
        ({"window": 0}, "holds nothing"),
        ({"window": "7d"}, "in seconds"),
        ({"window": {"object": 3}}, "Did you mean .objects."),
        ({"radius": 0.5}, "names no attribute"),
        ({"alpha": "0.8"}, "Give a number"),
    ],
)
def test_bad_settings_name_the_remedy(settings, message):
    with pytest.raises(ConfigError, match=message):
        Reducer(["pressure", "flow"], **settings)


def test_frames_are_read_by_name_with_their_own_missing_values_ids_and_times():
    frame = pd.DataFrame({"flow": [1, None], "heat": [1, 2]}, dtype="Int64")
    times = pd.to_datetime([0, 60], unit="s", utc=True)
    reducer = Reducer(["heat", "flow"], window={"objects": 1e5})
    change = reducer.add(frame, frame, ["x", "y"], ids=pd.Series([7, None]), times=times)
    assert change.witnesses == {"heat": ("7", 2)}
    assert reducer.held().times.tolist() == [0, 60]
    assert reducer.remove(7).reduct == []


def test_a_pickle_holds_only_the_living_objects():
    reducer = Reducer("heat")
    reducer.add([[1], [2], [3]], [[1], [2], [3]], list("xyx"), ids=["a", "b", "deleted-id"])
    reducer.remove("deleted-id")
    pickled = pickle.dumps(reducer)
    assert b"deleted-id" not in pickled
    assert pickle.loads(pickled).summary() == reducer.summary()
