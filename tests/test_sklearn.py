"""The selector and the classifier inside scikit-learn."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamred.batch.library import reduce, rules, verify
from streamred.engine.reducer import Reducer
from streamred.model.errors import DataError
from streamred.sklearn import ReductSelector, RuleClassifier
from tests.batch.rules.printed import plant


def sensors(seed, size=300):
    """Only the temperature decides."""
    random = np.random.default_rng(seed)
    heat, noise = random.integers(4, size=size), random.integers(2, size=size)
    columns = {"noise_min": noise, "noise_max": noise + 1, "heat_lo": heat, "heat_hi": heat + 1}
    return columns, np.where(heat > 1, "hot", "cold")


@parametrize_with_checks(
    [
        ReductSelector(),
        ReductSelector(algorithm="car", widen=0.5),
        RuleClassifier(),
        RuleClassifier(alpha=0.8, widen=0.5),
    ]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("algorithm", ["auto", "mag-qpr", "smallest"])
def test_both_bounds_of_an_interval_are_selected(frame, algorithm):
    columns, labels = sensors(0)
    selector = ReductSelector(algorithm=algorithm).fit(frame(columns), labels)
    assert selector.reduct_ == ["heat"]
    assert selector.get_feature_names_out().tolist() == ["heat_lo", "heat_hi"]
    assert (selector.transform(frame(columns))[:, 0] == columns["heat_lo"]).all()
    assert hasattr(selector, "partial_fit") == (algorithm == "auto")


def test_in_a_pipeline_under_a_grid_search():
    columns, labels = sensors(0)
    pipeline = make_pipeline(ReductSelector(), DecisionTreeClassifier())
    grid = {"reductselector__alpha": [0.5, 0.8], "reductselector__keep": [None, ["noise"]]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    assert search.fit(pd.DataFrame(columns), labels).cv_results_["mean_test_score"].min() == 1


def test_partial_fit_keeps_a_reduct_of_all_that_it_saw_also_after_pickling():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(3, size=(90, 6)), columns=[*"abcdef"])
    frame["g"] = random.choice(["x", "y", "1"], 90)
    labels = random.integers(3, size=90)
    selector = ReductSelector(alpha=0.8, keep_rows=True).fit(frame[:20], labels[:20])
    for seen in range(21, 91):
        selector.partial_fit(frame[seen - 1 : seen], labels[seen - 1 : seen])
        assert verify(frame[:seen], labels[:seen], reduct=selector.reduct_, alpha=0.8)
        if seen == 40:
            selector = pickle.loads(pickle.dumps(selector))
    assert selector.fit(frame[:1], labels[:1]).reduct_ == []


def test_a_window_forgets():
    table = np.random.default_rng(0).integers(2, size=(100, 3))
    selector = ReductSelector(window=100).partial_fit(table, table[:, 0])
    assert selector.get_support().tolist() == [True, False, False]
    assert selector.partial_fit(table, table[:, 2]).reduct_ == ["x2"]


def test_widen_is_that_of_reduce():
    random = np.random.default_rng(0)
    table, labels = random.normal(size=(200, 5)), random.integers(2, size=200)
    options = {"widen": 2.4, "algorithm": "car"}
    selector, found = ReductSelector(**options).fit(table, labels), reduce(table, labels, **options)
    assert (selector.reduct_, selector.dependency_) == (found.reduct, found.dependency)
    assert 0 < found.dependency < 1


def test_a_column_that_turns_to_text_is_refused():
    selector = ReductSelector().partial_fit(pd.DataFrame({"a": [1, 2]}), [0, 1])
    with pytest.raises(DataError, match="categories"):
        selector.partial_fit(pd.DataFrame({"a": ["x", "x", "y"]}), [0, 0, 1])


def redundant_table(seed, rows, *, intervals):
    """It has many reducts, so two ways of choosing would seldom agree."""
    random = np.random.default_rng(seed)
    lo = random.integers(3, size=(rows, 30))
    labels = (lo[:, :3].sum(axis=1) + random.integers(2, size=rows)) % 3
    columns = {f"x{a}_lo": lo[:, a] for a in range(30)}
    columns |= {f"x{a}_hi": lo[:, a] + intervals * random.integers(1, 3, rows) for a in range(30)}
    return (pd.DataFrame(columns) if intervals else lo), labels


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 0.8}, {"cost": {"x3": 0.1}, "keep": ["x7"], "exclude": ["x0"]}]
)
@pytest.mark.parametrize(("seed", "rows"), [(0, 300), (1, 3000), (2, 6000)])
@pytest.mark.parametrize("intervals", [False, True])
def test_it_chooses_the_reduct_that_reduce_does(intervals, seed, rows, settings):
    table, labels = redundant_table(seed, rows, intervals=intervals)
    found = reduce(table, labels, **settings)
    for method in "fit", "partial_fit":
        selector = getattr(ReductSelector(**settings), method)(table, labels)
        assert (selector.reduct_, selector.witnesses_) == (found.reduct, found.witnesses)
        assert selector.scale_ == found.scale
    # A reduct that still stands is kept, and so is what is known of it.
    assert selector.partial_fit(table[:1], labels[:1]).reduct_ == found.reduct
    assert selector.evidence_ is not None


@pytest.mark.parametrize(
    ("intervals", "rows", "settings"),
    [
        (True, 3000, {}),
        (True, 3000, {"exclude": ["x1"], "radius": {"x4": 0.5}, "relation": "dominance"}),
        (False, 3000, {"tolerance": 0.05}),
        (False, 40, {}),
        (False, 6000, {}),
        (False, 6000, {"categories": [f"x{a}" for a in range(30)]}),
        (False, 3000, {"alpha": 0.8}),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_of_one_group_chooses_it_too(seed, intervals, rows, settings):
    table, labels = redundant_table(seed, rows, intervals=intervals)
    lo, hi = np.hsplit(table.to_numpy(), 2) if intervals else (table, table)
    reducer = Reducer([f"x{a}" for a in range(30)], **settings)
    reducer.add(lo, hi, labels.astype(str))
    found = reduce(table, labels, **settings)
    assert (reducer.reduct, reducer.summary().scale) == (found.reduct, found.scale)


def measurements(seed, rows=400):
    """x1, x2 and x4 decide, in that order of weight."""
    table = np.random.default_rng(seed).normal(size=(rows, 6))
    return table, table @ [0, 3, 2, 0, 1.5, 0] > 0


def test_max_features_and_scores():
    table, labels = measurements(0)
    selector = ReductSelector().fit(table, labels)
    assert selector.reduct_ == ["x1", "x2", "x4"]
    assert set(np.argsort(-selector.scores_)[:3]) == {1, 2, 4}
    assert ReductSelector(max_features=2).fit(table, labels).reduct_ == ["x1", "x2"]
    assert ReductSelector(algorithm="car").fit(table, labels).scores_.shape == (6,)
    with pytest.raises(ValueError, match="max_features: 0 is out of range"):
        ReductSelector(max_features=0).fit(table, labels)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.8, "widen": 0.5}, {"keep_rows": True}])
def test_a_pickle_has_training_rows_only_if_asked(settings):
    table, labels = measurements(1)
    stored = pickle.dumps(ReductSelector(**settings).fit(table, labels))
    found = sum(value.tobytes() in stored for value in table[:, 1])
    assert (found, len(stored) > 5000) == ((400, True) if "keep_rows" in settings else (0, False))


def test_partial_fit_says_that_it_cannot_go_on_from_a_plain_fit():
    table, labels = measurements(2)
    with pytest.warns(UserWarning, match="keep_rows=True"):
        ReductSelector().fit(table, labels).partial_fit(table, labels)


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_groups_are_held_out_whole(kind):
    """Each machine has one class and its own offset, so the offset only names the machine."""
    random = np.random.default_rng(0)
    machines = random.integers(40, size=1200)
    labels = machines % 2
    offset = random.normal(size=40)[machines] + random.normal(size=1200) / 1000
    table = np.column_stack([offset, labels + random.normal(size=1200) / 2])
    table = kind(table if kind is np.asarray else {"x0": table[:, 0], "x1": table[:, 1]})
    assert ReductSelector(max_features=1).fit(table, labels).reduct_ == ["x0"]
    selector = ReductSelector(max_features=1).fit(table, labels, [f"m{m}" for m in machines])
    assert selector.reduct_ == ["x1"] and selector.evidence_.accuracy < 0.9
    assert selector.transform(table).shape == (1200, 1)


def test_scikit_learns_forms_of_input():
    frame = pd.DataFrame({"shift": [0, 0, 1, 1] * 2, "seal": [0, 1] * 4})
    for y in frame[["seal"]], frame[["seal"]].to_numpy(), pl.DataFrame({"y": [0, 1] * 4}):
        assert ReductSelector().fit(frame, y).reduct_ == ["seal"]
    sparse = make_pipeline(OneHotEncoder(), ReductSelector()).fit_transform(frame, frame["seal"])
    assert sparse.shape == (8, 1) and sparse.toarray().sum() == 4


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, pl.Series])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_continuous_y_is_refused(form, method):
    table, fit = np.arange(8)[:, None] % 2, getattr(ReductSelector(), method)
    with pytest.raises(ValueError, match=r"Unknown label type: continuous.* 0\.25.* Bin it"):
        fit(table, form(np.arange(8) / 4))
    assert fit(table, form(table[:, 0] * 2.0)).reduct_ == ["x0"]


def test_columns_of_several_levels():
    columns, labels = sensors(0)
    frame = pd.DataFrame({tuple(name.split("_")): values for name, values in columns.items()})
    selector = ReductSelector().fit(frame, labels)
    assert selector.get_support().tolist() == [False, False, True, True]
    assert selector.reduct_ == reduce(frame, labels).reduct == ["heat"]
    assert selector.transform(frame).shape == (300, 2)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.filterwarnings("ignore:Left out")
def test_columns_that_are_not_selected_may_have_any_type(kind):
    columns, labels = sensors(0)
    days = np.datetime64("2026-01-01", "ms") + np.arange(300) // 9 * np.timedelta64(1, "D")
    frame = kind(
        columns | {"day": days, "wait": days - days[0], "name": [*map("n{}".format, days)]}
    )
    selected = ReductSelector().fit_transform(frame, labels)
    assert selected.dtype.kind == "i" and selected[:, 0].tolist() == columns["heat_lo"].tolist()
    named = ReductSelector().set_output(transform=kind.__module__.split(".")[0])
    assert [*named.fit_transform(frame, labels).columns] == ["heat_lo", "heat_hi"]


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_missing_class_is_refused(form):
    with pytest.raises(ValueError, match="contains NaN"):
        ReductSelector().fit(form([[1.0], [2.0], [3.0]]), [0, 1, np.nan])


@pytest.mark.parametrize("seed", range(4))
def test_a_frame_and_its_array_give_one_selection(seed):
    random = np.random.default_rng(seed)
    risk = random.integers(3, size=200)
    names = "id", "decision", "time", "deleted", "No"
    frame = pd.DataFrame({name: random.integers(3, size=200) for name in names})
    frame = frame.assign(risk_low=risk == 0, risk_high=risk == 2, load=random.normal(size=200))
    frame = frame.astype(float) if seed % 2 else frame
    labels = (frame[names[seed]] > 0) & (risk > 0) & (frame["load"] > -0.5)
    supports = [
        ReductSelector().fit(table, labels).get_support().tolist()
        for table in (
            frame,
            frame.to_numpy(),
            frame.to_numpy(float),
            pd.DataFrame(frame.to_numpy()),
        )
    ]
    assert supports == [supports[0]] * 4 and supports[0][seed] and supports[0][5]


@pytest.mark.parametrize("name", ["id", "ID", "Unnamed: 0"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_numbers_of_rows_are_a_feature_as_in_an_array_with_a_warning(name, method):
    frame = pd.DataFrame({name: np.arange(60), "seal": np.arange(60) // 20})
    labels = np.arange(60) // 10 % 2
    with pytest.warns(UserWarning, match=f"'{name}' is an attribute.* `exclude`"):
        selector = getattr(ReductSelector(alpha=0.8), method)(frame, labels)
    of_array = ReductSelector(alpha=0.8).fit(frame.to_numpy(), labels)
    assert selector.get_support().tolist() == of_array.get_support().tolist() == [True, False]
    if method == "partial_fit":
        assert selector.partial_fit(frame + 60, labels).reduct_ == [name]
    with warnings.catch_warnings(action="error"):
        assert ReductSelector(exclude=[name]).fit(frame, frame["seal"]).reduct_ == ["seal"]


def test_an_id_of_text_names_the_witnesses():
    frame = pd.DataFrame({"id": ["p", "q"], "seal": [0, 1]})
    assert ReductSelector().fit(frame, [0, 1]).witnesses_ == {"seal": ("p", "q")}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_classifier_has_the_rules_of_the_function_and_no_rows(frame):
    (columns, _, classes), new = plant(0, 2000, missing=0.02), plant(1, missing=0.1)[0]
    model, found = RuleClassifier().fit(frame(columns), classes), rules(columns, classes)
    assert [*map(str, model.rules_.rules)] == [*map(str, found.rules)]
    assert model.predict(frame(new)).tolist() == found.predict(new).tolist()
    assert len(pickle.dumps(model)) < 10_000


@pytest.mark.parametrize("pair", [("NA", "?"), ("1", "1.0"), (False, True), (-1.0, 7.0)])
def test_the_classifier_gives_classes_back_as_they_came(pair):
    table = np.arange(40.0)[:, None]
    classes = np.repeat(pair, 20)
    predicted = RuleClassifier().fit(table, classes).predict(table)
    assert predicted.dtype == classes.dtype and (predicted == classes).all()


def test_the_classifier_takes_an_array_in_the_order_of_its_frame():
    columns, _, classes = plant(0)
    frame = pd.DataFrame(columns)[["heat_hi", "shake_lo", "heat_lo", "shake_hi"]]
    model = RuleClassifier(max_features=2).fit(frame, classes)
    with pytest.warns(UserWarning, match="feature names"):
        assert (model.predict(frame.to_numpy()) == model.predict(frame)).all()


@pytest.mark.parametrize("place", [0, 1])
def test_columns_whose_names_differ_only_in_spaces_are_told_apart(place):
    y = np.arange(40) % 2
    frame = pd.DataFrame({"heat": np.arange(40) // 2 % 2, "heat ": np.arange(40) // 4 % 2})
    frame.iloc[:, place] = y
    with pytest.warns(UserWarning, match="Several columns are named 'heat'"):
        selector = ReductSelector().fit(frame, y)
    assert selector.get_support(indices=True).tolist() == [place]
