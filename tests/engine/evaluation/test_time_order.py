"""Neighbours in time, and rows of one machine, must not give each other's class away."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from streamred import Reducer, reduce
from streamred.engine.evaluation.blocks import find_blocks
from streamred.engine.evaluation.holdout import FOLDS, HoldOut
from streamred.engine.evaluation.nearest import KnnSample
from streamred.engine.evaluation.objects import Objects
from streamred.sklearn import ReductSelector
from testkit.planted import names, plant
from tests.engine.evaluation.tables import flatters, fleet, is_flagged, walks, with_a_cause

LOGS = {
    "long runs": {"rows": 900, "run": 150},
    "short runs": {"rows": 900, "run": 15},
    "machines in turn": {"rows": 1200, "run": 30, "machines": 4},
    "machines out of turn": {"rows": 1200, "run": 20, "machines": 6, "jitter": 3},
}


def streamed(values, labels, group=100, **settings):
    reducer = Reducer(names(values.shape[1]), **settings)
    for start in range(0, len(labels), group):
        rows = slice(start, start + group)
        reducer.add(values[rows], values[rows], labels[rows])
    return reducer


def leaky_accuracy(values, labels):
    folds = KFold(3, shuffle=True, random_state=0)
    return cross_val_score(KNeighborsClassifier(3), values, labels, cv=folds).mean()


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3, 4))]
)
@pytest.mark.parametrize("log", LOGS)
def test_walks_with_unrelated_labels_are_flagged(log, seed):
    values, labels = walks(seed=seed, **LOGS[log])
    assert leaky_accuracy(values, labels) > 0.8
    found = reduce(values, labels)
    assert is_flagged(found) and not flatters(found)


@pytest.mark.parametrize("settings", [{}, {"window": 500}, {"alpha": 0.8, "radius": {"a1": 9}}])
def test_a_stream_of_walks_is_flagged(settings):
    summary = streamed(*walks(900, 30, seed=0), **settings).summary()
    assert is_flagged(summary) and not flatters(summary)


@pytest.mark.parametrize("log", LOGS)
def test_a_true_cause_among_walks_keeps_its_figure(log):
    found = reduce(*with_a_cause(*walks(seed=0, **LOGS[log])), size=1)
    assert found.reduct == ["x0"] and found.warnings == []
    assert found.evidence.accuracy > 0.93 and found.evidence.held_out in ("runs", "blocks")


@pytest.mark.parametrize("noise", [0, 5])
def test_one_run_of_each_class_shows_nothing_if_the_values_drift(noise):
    values, labels = walks(900, 300, seed=0)[0], np.arange(900) // 300
    values = values + np.random.default_rng(0).normal(0, noise, values.shape)
    selector = ReductSelector().fit(values, labels)
    assert selector.evidence_ is None and "cannot show" in selector.warnings_[0]
    found = reduce(values, labels)
    assert all(one.options == [] for one in found.substitutes.values())


def test_a_class_of_one_run_is_named_and_left_out():
    values, labels = walks(900, 30, seed=0)
    labels[400:460] = 2
    values[:, 0] = 4 * labels + values[:, 1] / 30
    evidence = reduce(values, labels, size=1).evidence
    assert evidence.untested == ["2"] and sorted(evidence.classes) == ["0", "1"]


def test_labels_that_only_follow_the_era_do_not_beat_wrong_ones():
    """Each fault has an era of its own, within which the sensors show nothing of it."""
    rows = np.arange(3200)
    era, faulty = rows // 800, rows % 100 < 35
    values = np.random.default_rng(0).normal(rows[:, None], 200, (3200, 2))
    found = reduce(values, faulty * (1 + era))
    assert found.evidence.accuracy > 0.5  # far above the 20% of a constant guess
    assert "slid along" in found.warnings[0] and not flatters(found)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_table_that_is_sorted_by_class_is_not_in_time_order(load):
    values, labels = load(return_X_y=True)
    rows, columns = np.arange(len(labels)), range(values.shape[1])
    assert find_blocks((values, values), labels, rows, columns) is None
    found = reduce(values, labels)
    assert found.warnings == [] and found.evidence.held_out == "rows"
    assert found.evidence.accuracy > 0.9


def test_a_list_of_cases_in_order_is_no_clock():
    cases = np.indices((4,) * 5).reshape(5, -1).T
    found = reduce(cases, (cases[:, 0] > 1) & (cases[:, 3] > 0), alpha=0.8)
    assert found.evidence.held_out == "rows" and found.evidence.accuracy == 1


def test_no_row_votes_within_its_run_or_gap():
    """The only value is the row's number, so the vote goes to the nearest rows that have one."""
    values, labels = walks(300, 30, seed=0)
    rows, clock = np.arange(300), np.repeat(np.arange(300.0)[:, None], 2, axis=1)
    positions = find_blocks((values, values), labels, rows, range(4)).positions(rows)
    sample = KnnSample(clock, labels, np.array([False]), np.random.default_rng(0), positions)
    guesses = sample.guess(sample.scaled(clock), labels, [0], positions)
    checked = 0
    for row, _, gap in positions:
        voters = [
            other
            for other in sorted(rows, key=lambda other: abs(other - row))
            if abs(other - row) > gap and len({*labels[min(row, other) : max(row, other) + 1]}) > 1
        ]
        if labels[row] in labels[voters] and len(nearest := {*labels[voters[:6]]}) == 1:
            checked += 1
            assert {guesses[row]} == nearest
    assert checked > 100 and (guesses != labels).mean() > 0.3


def test_machines_are_held_out_by_name():
    values, labels, machine = fleet(40, 10)
    assert reduce(values, labels).evidence.accuracy > 0.9  # nothing else shows the leak
    table = np.column_stack([values, machine])
    for found in (
        reduce(table, labels, hold_out="x3"),
        streamed(table, labels, hold_out="a4").summary(),
    ):
        assert is_flagged(found) and not flatters(found) and not {"x3", "a4"} & {*found.reduct}
    real = reduce(with_a_cause(table, labels)[0], labels, hold_out="x3")
    assert real.evidence.held_out == "groups" and real.evidence.accuracy > 0.9


def test_one_machine_for_each_class_shows_nothing():
    values, labels, machine = fleet(2, 50)
    found = reduce(np.column_stack([values, machine]), labels, hold_out="x3")
    assert found.evidence is None and "too few values of 'x3'" in found.warnings[0]


@pytest.mark.parametrize("run", [15, 150])
def test_a_restored_stream_says_the_same(run):
    reducer = streamed(*walks(600, run, seed=0))
    before, after = reducer.summary(), pickle.loads(pickle.dumps(reducer)).summary()
    assert (after.evidence, after.warnings) == (before.evidence, before.warnings)
    assert is_flagged(after)


def test_a_list_of_all_combinations_is_no_log_however_hard_its_rule():
    cases = np.indices((3, 3, 2, 3, 4, 2)).reshape(6, -1).T
    found = reduce(cases, (cases == 0).sum(axis=1) <= 1, categories=[f"x{a}" for a in range(6)])
    assert found.evidence.held_out == "rows" and not found.warnings


def test_unplugging_a_sensor_puts_no_table_in_time_order():
    values = np.random.default_rng(0).normal(size=(900, 4))
    values[500:, 3] = np.nan
    assert reduce(values, values[:, 0] > 0).evidence.held_out == "rows"
    assert streamed(values, values[:, 0] > 0).summary().evidence.held_out in ("rows", "later")


def test_outages_that_last_as_long_as_the_classes_are_a_clock():
    values = np.random.default_rng(0).normal(size=(1200, 6))
    values[np.arange(1200), np.arange(1200) // 300] = np.nan
    assert reduce(values, np.repeat([0, 1, 2, 1], 300)).evidence.held_out != "rows"


def test_a_stream_does_not_go_on_choosing_again_for_a_reduct_that_has_passed(monkeypatch):
    lo, hi, labels = plant(27_000, attributes=10, seed=21)
    drift = np.linspace(0, 5, len(lo))[:, None]
    lo, hi = lo + drift, hi + drift
    choices, choice = [], Objects.choice
    monkeypatch.setattr(Objects, "choice", lambda objects: choices.append(1) or choice(objects))
    reducer = Reducer(names(10))
    groups = (slice(start, start + 4500) for start in range(0, len(lo), 4500))
    changes = [reducer.add(lo[rows], hi[rows], labels[rows]) for rows in groups]
    assert 0 < len(choices) <= FOLDS * sum(change is not None for change in changes)


def test_a_long_table_at_chance_is_not_chosen_from_again_for_an_exact_reduct(monkeypatch):
    lo, hi, _ = plant(40_000, seed=3)
    drift = np.linspace(0, 20, len(lo))[:, None]
    labels = np.random.default_rng(3).integers(2, size=len(lo) // 100).repeat(100)
    monkeypatch.setattr(Objects, "choice", lambda _: pytest.fail("it chose again"))
    reducer, leads = Reducer(names(24), alpha=0.8), []
    for rows in (slice(start, start + 10_000) for start in range(0, len(lo), 10_000)):
        reducer.add((lo + drift)[rows], (hi + drift)[rows], labels[rows])
        summary = reducer.summary()
        assert any("chance" in warning for warning in summary.warnings)
        leads.append(summary.evidence.accuracy - summary.evidence.chance)
    assert max(leads) > 0  # or there was nothing to explain


@pytest.mark.parametrize("log", LOGS)
def test_slides_that_are_left_out_change_no_figure(log, monkeypatch):
    values, labels = with_a_cause(*walks(seed=0, **LOGS[log]))
    values[:, 0] += np.linspace(0, 2, len(values))
    short, slid = streamed(values, labels, 450).summary(), HoldOut.slid
    monkeypatch.setattr(HoldOut, "slid", lambda test, reduct, gap, _=None: slid(test, reduct, gap))
    assert streamed(values, labels, 450).summary() == short
