"""The default rules."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from streamred import reduce, rules
from streamred.batch.rules import ranges
from streamred.batch.rules.conditions import OneOf, Range, round_between
from streamred.model.errors import UsageError
from tests.batch.rules.printed import matches, plant

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.mark.parametrize("seed", range(6))
def test_the_figures_are_those_of_the_printed_rules(seed, monkeypatch):
    if seed == 5:
        monkeypatch.setattr(ranges, "LEARNING_ROWS", 100)
    columns, rows, classes = plant(seed, 800, missing=0.1 * (seed % 2), noise=0.05 * (seed % 3))
    found = rules(columns, classes, max_missing=1)
    decided = {}
    for rule in found.rules:
        matched = [at for at, row in enumerate(rows) if matches(rule, row)]
        right = [at for at in matched if classes[at] == rule.decision]
        assert (rule.support, rule.confidence) == (len(matched), len(right) / len(matched))
        assert rule.example - 1 in right
        for at in right:
            decided.setdefault(at, []).append(rule)
    assert found.decided == len(decided)
    for at, own in decided.items():
        spare = {a for a in found.reduct if any(matches(r, rows[at] | {a: None}) for r in own)}
        assert set(found.core_values[at + 1]) == {*found.reduct} - spare


def test_a_width_a_bound_and_a_set_of_categories_are_found():
    columns, _, classes = plant(0, 2000)
    found = rules(columns, classes)
    texts = [*map(str, found.rules)]
    assert "width(shake) > 0.705 -> loose" in texts
    assert any("hi(heat) > " in text and "mode in {1, fast, slow}" in text for text in texts)
    assert len(texts) <= 5 and found.reduct == ["heat", "shake", "mode"]
    assert found.test(*plant(1)[::2]).accuracy > 0.99


def test_wrong_labels_make_few_rules():
    found = rules(*plant(0, 5000, noise=0.1)[::2])
    assert len(found.rules) < 15 and found.test(*plant(1)[::2]).accuracy > 0.98


def test_a_missing_value_can_be_what_tells_the_class():
    heat = np.random.default_rng(0).random(200)
    found = rules(
        {"heat": np.where(heat > 0.7, np.nan, heat), "x": [1] * 200}, heat > 0.7, max_missing=1
    )
    assert "heat is missing -> true" in [*map(str, found.rules)]
    assert found.predict({"heat": [0.01, 0.5, None]}).tolist() == ["false", "false", "true"]


@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
def test_more_accurate_than_a_tree_with_fewer_rules_than_its_leaves(name):
    table, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
    figures = []
    for train, test in StratifiedShuffleSplit(10, test_size=0.3, random_state=7).split(
        table, classes
    ):
        found = rules(table[train], classes[train])
        tree = DecisionTreeClassifier(random_state=0).fit(table[train], classes[train])
        lead = found.test(table[test], classes[test]).accuracy - tree.score(
            table[test], classes[test]
        )
        figures.append((lead, tree.get_n_leaves() - len(found.rules)))
    assert (np.mean(figures, axis=0) > 0).all()


def test_settings_that_choose_attributes():
    columns, _, classes = plant(0)
    assert "shake" not in rules(columns, classes, exclude="shake").reduct
    assert "load" in rules(columns, classes, keep="load").reduct
    assert len(rules(columns, classes, size=1).reduct) == 1
    assert len(rules(columns, classes, max_rules=2).rules) == 2
    twins = {"dear": columns["heat_hi"], "cheap": columns["heat_hi"]}
    assert rules(twins, twins["dear"] > 0).reduct == ["dear"]
    costed = rules(twins, twins["dear"] > 0, cost={"dear": 9})
    assert costed.reduct == reduce(twins, twins["dear"] > 0, cost={"dear": 9}).reduct == ["cheap"]


@pytest.mark.parametrize(
    "stated",
    [
        {"alpha": 0.8},
        {"algorithm": "car"},
        {"widen": 1},
        {"radius": {"load": 1}},
        {"tolerance": 0},
        {"relation": "dominance"},
    ],
)
def test_a_stated_similarity_asks_for_certain_rules(stated):
    columns, _, classes = plant(0, 30)
    assert rules(columns, classes, **stated).certain
    assert not rules(columns, classes, alpha="auto", relation="jaccard").certain
    with pytest.raises(UsageError, match=f"max rules: with {next(iter(stated))}"):
        rules(columns, classes, max_rules=3, **stated)


@pytest.mark.parametrize("classes", [["a"] * 12, ["a"] * 7 + ["b"] * 5])
def test_with_nothing_to_learn_there_is_one_rule(classes):
    found = rules({"x": [1] * 12, "y": ["t"] * 12}, classes)
    assert [*map(str, found.rules)] == ["always -> a"] and found.status != "ok"
    assert found.predict({"x": [5]}).tolist() == ["a"]


@pytest.mark.parametrize("scale", [1e-300, 1e-9, 1, 1e15, 1e307])
def test_any_magnitude(scale):
    lo = np.linspace(-9, 9, 60)[:, None] * scale
    table, classes = (lo, lo + scale), lo[:, 0] > 0
    found = rules(table, classes)
    assert len(found.rules) == 2 and found.test(table, classes).accuracy == 1


def test_the_table_of_core_values_is_the_certain_rules_own():
    columns, _, classes = plant(0, 30)
    default, certain = (rules(columns, classes, alpha=alpha) for alpha in ("auto", 0.8))
    assert default.to_csv(core_values=True) == certain.to_csv(core_values=True)


def test_more_categories_than_bins():
    codes = np.r_[np.arange(600), np.zeros(100, int), np.ones(100, int)]
    found = rules({"site": [f"s{code}" for code in codes]}, codes == 1)
    assert "site = s1 -> true" in [*map(str, found.rules)]
    assert found.predict({"site": ["s1", "s0", "new"]}).tolist() == ["true", "false", "false"]


def test_a_threshold_is_short_and_well_inside_its_gap():
    assert [round_between(*gap) for gap in [(2, 3), (12.3, 48.1), (-0.4, 0.3)]] == [2.5, 30, 0]
    random = np.random.default_rng(0)
    for low, gap in zip(
        random.normal(size=500) * 100, 10 ** random.uniform(-15, 3, 500), strict=True
    ):
        high = max(low + gap, np.nextafter(low, np.inf))
        assert low <= round_between(float(low), float(high)) < high


@pytest.mark.parametrize("is_noise", [True, False])
def test_a_column_of_many_categories_counts_only_if_it_tells_the_class(is_noise):
    random = np.random.default_rng(0)
    load, batch = random.normal(size=1600), random.integers(100, size=1600)
    truth = load > 0 if is_noise else batch % 2 == 0
    classes = truth ^ (random.random(1600) < 0.1)
    columns = {"load": load, "batch": np.char.add("b", batch.astype(str))}
    old, new = ({n: c[rows] for n, c in columns.items()} for rows in (np.s_[:800], np.s_[800:]))
    assert rules(old, classes[:800]).test(new, truth[800:]).accuracy > (0.98 if is_noise else 0.93)


@pytest.mark.parametrize(
    ("test", "text"),
    [
        (Range("heat", "lo"), "heat is known"),
        (OneOf("mode", ("fast idle",)), "mode = fast idle"),
        (OneOf("size", ("4.75 and over",)), 'size = "4.75 and over"'),
        (OneOf("mode", ("a or missing",), True), '(mode = "a or missing" or missing)'),
        (OneOf("mode", ("a, b", "c}", '"d"', "e")), 'mode in {"a, b", "c}", """d""", e}'),
    ],
)
def test_a_printed_test_has_one_reading(test, text):
    assert str(test) == text
