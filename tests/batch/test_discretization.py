"""MDL's cuts against the paper's formulas, and their way through results, rules and files."""

import json
import pickle
import warnings
from collections import Counter
from math import log2

import numpy as np
import pytest
from sklearn.datasets import load_iris
from typer.testing import CliRunner

import streamred
from streamred.batch.discretization.mdl import between, mdl_cuts
from streamred.cli.main import app
from streamred.model.errors import StreamredError
from streamred.sample import WEATHER

IRIS = load_iris(return_X_y=True)
IRIS_CUTS = {"x0": [5.55, 6.15], "x1": [2.95, 3.35], "x2": [2.45, 4.75], "x3": [0.8, 1.75]}


def entropy(pairs):
    counts = Counter(label for _, label in pairs).values()
    return -sum(count / len(pairs) * log2(count / len(pairs)) for count in counts)


def naive_cuts(pairs):
    """Fayyad and Irani's recursion, on (value, label) pairs."""
    values, n = sorted({value for value, _ in pairs}), len(pairs)
    splits = []
    for below, above in zip(values, values[1:], strict=False):  # noqa: RUF007
        sides = [p for p in pairs if p[0] <= below], [p for p in pairs if p[0] >= above]
        left_over = sum(len(side) / n * entropy(side) for side in sides)
        splits.append((round(left_over, 9), (below + above) / 2, *sides))
    if not splits:
        return []
    left_over, cut, left, right = min(splits)
    k, k1, k2 = (len({label for _, label in part}) for part in (pairs, left, right))
    delta = log2(3**k - 2) - (k * entropy(pairs) - k1 * entropy(left) - k2 * entropy(right))
    if entropy(pairs) - left_over <= (log2(n - 1) + delta) / n:
        return []
    return [*naive_cuts(left), cut, *naive_cuts(right)]


def test_cuts_are_those_of_the_formulas():
    lengths = set()
    for seed in range(120):
        random = np.random.default_rng(seed)
        labels = random.integers(random.integers(2, 6), size=random.integers(20, 120))
        values = (random.normal(3 * labels, random.uniform(0.5, 6))).round()
        values[random.random(len(values)) < 0.05] = np.nan
        pairs = [
            pair
            for pair in zip(values.tolist(), labels.tolist(), strict=True)
            if pair[0] == pair[0]
        ]
        assert mdl_cuts(values, labels) == naive_cuts(pairs)
        lengths.add(len(naive_cuts(pairs)))
    assert lengths >= {0, 1, 2, 3, 4}


def test_iris_has_the_cuts_that_orange_finds():
    assert streamred.discretize(*IRIS).cuts == IRIS_CUTS


@pytest.mark.parametrize(
    ("below", "above", "cut"),
    [
        (0.1, 0.2, 0.15),
        (1.23456789, 1.98765432, 1.611),
        (1_700_000_001.0, 1_700_000_003.0, 1_700_000_002.0),
        (1.0, 1.0000000000000002, 1.0000000000000002),
        (-1.7e308, 1.7e308, 0.0),
    ],
)
def test_a_cut_is_short_and_parts_its_neighbours(below, above, cut):
    assert between(below, above) == cut


def test_switches_that_matter_only_together_keep_their_values():
    values = np.random.default_rng(0).integers(2, size=(200, 3))
    found = streamred.reduce(values, values[:, 0] ^ values[:, 1], discretize="mdl", algorithm="car")
    assert (found.reduct, found.dependency) == (["x0", "x1"], 1)


def test_an_interval_is_cut_at_each_bound_and_a_gap_stays_a_gap():
    labels = np.arange(60) % 2
    width = (1 + 4 * labels + np.arange(60) % 3).astype(float)[:, None]
    width[0] = np.nan
    found = streamred.discretize((-width, width), labels, max_missing=1)
    assert found.cuts == {"x0": {"lo": [-4], "hi": [4]}}
    narrow, wide = "lo -4 and over, hi under 4", "lo under -4, hi 4 and over"
    assert found.to_frame()["x0"].to_list()[:3] == [None, wide, narrow]


def test_stated_cuts_are_obeyed_and_a_value_on_a_cut_lies_above_it():
    found = streamred.discretize(
        {"a": [1, 2, 2.5, 3], "b": [5, 6, 7, 8]}, [0, 1, 0, 1], discretize={"a": [3, 2]}
    )
    assert found.cuts == {"a": [2, 3]}
    assert found.to_frame()["a"].to_list() == ["under 2", *["2 to under 3"] * 2, "3 and over"]


@pytest.mark.parametrize("algorithm", ["auto", "car", "mag-qpr"])
def test_a_result_is_checked_at_its_own_cuts(algorithm):
    with warnings.catch_warnings(action="error"):  # none says that the numbers need a width
        found = streamred.reduce(*IRIS, discretize="mdl", algorithm=algorithm)
    result = json.loads(json.dumps(pickle.loads(pickle.dumps(found)).as_dict()))
    assert result["cuts"] == IRIS_CUTS and not result["warnings"]
    assert streamred.verify(*IRIS, result=result).positive == found.positive == 126
    assert streamred.verify(*IRIS, result=result) and streamred.verify(*IRIS, result=found)
    assert not streamred.verify(*IRIS, result=result | {"cuts": {}})


def test_the_papers_rules_are_in_ranges():
    rules = streamred.rules(*IRIS, discretize="mdl", algorithm="bgrap").rules
    assert "under 2.45" in str(rules[0]) and rules[0].support == 50


def test_cuts_that_fit_noise_do_not_flatter_the_evidence():
    accuracies = []
    for seed in range(2):
        values, labels = np.random.default_rng(seed).normal(size=(60, 1500)), np.arange(60) % 2
        found = streamred.reduce(values, labels, discretize="mdl", algorithm="car")
        assert found.dependency > 0.9 and found.warnings
        accuracies.append(found.evidence.accuracy)
    assert np.mean(accuracies) < 0.6  # the ranges themselves would score about 0.9


def test_the_written_table_and_the_printed_cuts_give_the_same_reduct(tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "cuts.json").write_text(run("discretize", WEATHER, "--json", "--out=ranges.csv"))
    ways = [WEATHER, "--discretize=mdl"], [WEATHER, "--discretize=cuts.json"], ["ranges.csv"]
    results = [json.loads(run("reduce", *way, "--algorithm=car", "--json")) for way in ways]
    assert len({(*result["reduct"], result["positive"]) for result in results}) == 1
    assert "lo 5.5, 8.5, 9.5; hi no cut" in run("discretize", WEATHER)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discretize": "mld"}, "discretize: 'mld': No such file.*Give mdl"),
        ({"discretize": WEATHER}, "holds no cuts"),
        ({"discretize": {"x0": 3}}, "x0: 3 will not do"),
        ({"discretize": {"x0": [np.nan]}}, "x0: nan is out of range"),
        ({"discretize": {"x9": [1]}}, "'x9' is not an attribute"),
        ({"discretize": {"x0": [1]}, "categories": "x0"}, "'x0' is a category"),
        ({"discretize": "mdl", "widen": 0.5}, "another way"),
    ],
)
def test_what_cannot_be_cut_is_refused(options, message):
    with pytest.raises(StreamredError, match=message):
        streamred.reduce(*IRIS, **options)


def test_whatever_has_cuts_gives_them(tmp_path):
    found, rules = streamred.discretize(*IRIS), streamred.rules(*IRIS, discretize="mdl")
    rules.save(tmp_path / "rules.json")
    few = IRIS[0][::30], IRIS[1][::30]
    for source in found, rules, tmp_path / "rules.json":
        assert streamred.discretize(*few, discretize=source).cuts == found.cuts
