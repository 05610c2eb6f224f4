import json

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from streamred import Reducer, reduce
from streamred.engine.evaluation import nearest
from streamred.engine.evaluation.evidence import SHOWN_CLASSES, evidence_of, verdict_of
from streamred.engine.evaluation.holdout import cross_validate
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.predictions import Predictions
from streamred.engine.evaluation.scoring import Score
from streamred.model.settings.reduct import Settings
from testkit.planted import names, plant

NAMES = names(8)
EXACT = Settings(tuple(NAMES), alpha=0.8)
CLASSES = [f"class {label}" for label in range(10_000)]


def held_out(lo, hi, labels, reduct, attributes, **settings):
    stated = Settings.of(attributes, **{"alpha": 0.8} | settings)
    objects = Objects((lo, hi), labels, np.arange(len(labels)), stated)
    return verdict_of(objects, reduct, cross_validate(objects, reduct)[1], CLASSES)


def score(outcomes):
    return evidence_of(Score(outcomes), CLASSES), Score(outcomes).finding == "chance"


def stream(lo, hi, labels, group):
    reducer = Reducer(names(lo.shape[1]), alpha=0.8)
    for start in range(0, len(labels), group):
        rows = slice(start, start + group)
        reducer.add(lo[rows], hi[rows], labels[rows])
    return reducer.summary()


def at_chance(result):
    return any("no better than chance" in warning for warning in result.warnings)


def shuffled(labels, seed):
    return np.random.default_rng(seed).permutation(labels)


@pytest.mark.parametrize("seed", range(5))
def test_held_out_rows_flag_shuffled_labels_only(seed):
    lo, hi, labels = plant(2000, 8, seed=seed)
    real = held_out(lo, hi, labels, range(5), NAMES)
    assert real.warnings == []
    assert min(real.evidence.accuracy_all, real.evidence.accuracy) > real.evidence.chance + 0.15
    assert at_chance(held_out(lo, hi, shuffled(labels, seed), range(5), NAMES))


@pytest.mark.parametrize("group", [1, 100, 4000])
def test_a_stream_flags_shuffled_labels_only(group):
    lo, hi, labels = plant(4000, 8)
    real = stream(lo, hi, labels, group)
    assert real.evidence.accuracy > real.evidence.chance + 0.1 and real.warnings == []
    assert at_chance(stream(lo, hi, shuffled(labels, 0), group))


def test_a_rare_class_counts_as_much_as_a_common_one():
    lo, hi, _ = plant(20_000, 8)
    rare = (lo[:, 0] > np.quantile(lo[:, 0], 0.98)).astype(int)
    real = held_out(lo, hi, rare, [0], NAMES)
    assert real.evidence.chance == 0.5 and real.evidence.accuracy > 0.9
    noise = held_out(lo, hi, shuffled(rare, 0), [0], NAMES)
    assert at_chance(noise) and noise.evidence.accuracy < 0.56


def test_always_guessing_the_common_class_scores_chance():
    truth = np.repeat([0, 1], [700, 300])
    evidence, flagged = score(np.column_stack([truth, 0 * truth, truth]))
    assert (evidence.accuracy, evidence.accuracy_all, evidence.chance) == (0.5, 1, 0.5)
    assert flagged


def test_a_few_predictions_raise_no_alarm():
    truth = np.tile([0, 1], 10)
    assert not score(np.column_stack([truth, 0 * truth, truth]))[1]


def test_one_class_or_no_reduct_gives_no_evidence():
    lo, hi, labels = plant(100, 8)
    assert held_out(lo, hi, 0 * labels, [0], NAMES).evidence is None
    assert held_out(lo, hi, labels, [], NAMES).evidence is None
    assert held_out(lo[:1], hi[:1], labels[:1], [0], NAMES).evidence is None


@pytest.mark.parametrize("kind", ["counter", "period", "serial"])
def test_an_id_in_the_reduct_is_named(kind):
    lo, hi, labels = plant(3000, 8)
    count = np.arange(3000.0)
    lo[:, 3], hi[:, 3] = {
        "counter": (count, count),
        "period": (1.7e9 + 60 * count, 1.7e9 + 60 * (count + 1)),
        "serial": (shuffled(count, 0),) * 2,
    }[kind]
    assert "'a4' behaves like an id" in held_out(lo, hi, labels, [0, 1, 3], NAMES).warnings[0]
    assert held_out(lo, hi, labels, [0, 1, 2], NAMES).warnings == []
    assert "'a1' behaves like an id" in stream(lo[:, 3:4], hi[:, 3:4], labels, 100).warnings[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_categories_missing_values_and_extreme_magnitudes(scale):
    random = np.random.default_rng(0)
    kinds = random.integers(30, size=(2000, 3))
    values = random.random(30)[kinds] * scale
    values[random.random(values.shape) < 0.03] = np.nan
    values[:, 2] = np.nan
    verdict = held_out(values, values, kinds[:, 0] % 2, [0], NAMES[:3])
    assert verdict.evidence.accuracy > 0.95 and verdict.warnings == []


def observed(objects, group):
    lo, hi, labels = plant(objects, 8)
    values, rows, predictions = np.stack([lo, hi], 2), np.arange(objects), Predictions(EXACT)
    for start in range(group, objects, group):
        new = rows[start : start + group]
        predictions.observe(values, labels, lambda n=start: rows[:n], new, [0, 1, 2])
    return predictions


def test_state_survives_json():
    before = observed(3000, 100)
    after = Predictions.restore(json.loads(json.dumps(before.state())), EXACT)
    assert after.state() == before.state() == observed(3000, 100).state()
    assert after.evidence(CLASSES) == before.evidence(CLASSES) is not None


@pytest.mark.parametrize(("objects", "group", "share"), [(200_000, 10_000, 0.05), (5000, 1, 0.3)])
def test_only_a_small_share_of_a_stream_is_predicted(monkeypatch, objects, group, share):
    asked, guess = [], nearest.KnnSample.guess

    def counted(self, objects, labels, attributes):
        asked.append(len(objects) / 2)  # once by the reduct, and once by all
        return guess(self, objects, labels, attributes)

    monkeypatch.setattr(nearest.KnnSample, "guess", counted)
    observed(objects, group)
    assert 100 < sum(asked) < share * objects


def test_under_a_fitted_scale_only_a_counter_is_an_id():
    values, labels = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 2
    values[:, 1] = np.arange(300)
    for settings, named in ({"alpha": "auto"}, 1), ({"radius": {"a1": 1}}, 1), ({}, 2):
        found = held_out(values, values, labels, [0, 1], NAMES[:2], **settings).warnings
        ids = [warning[1:3] for warning in found if "like an id" in warning]
        assert ids == ["a1", "a2"][-named:]


def test_only_a_declared_category_has_no_near_values():
    random = np.random.default_rng(0)
    values = random.random((400, 1))
    labels = (values[:, 0] > 0.5).astype(int)
    assert held_out(values, values, labels, [0], ["a"]).evidence.accuracy > 0.97
    assert held_out(values, values, labels, [0], ["a"], categories=["a"]).evidence.accuracy < 0.6


@pytest.mark.parametrize("seed", range(2))
def test_choosing_among_much_noise_does_not_flatter(seed):
    random = np.random.default_rng(seed)
    values, labels = random.normal(size=(100, 500)), random.integers(2, size=100)
    first_group = Reducer(names(500)).add(values, values, labels)
    chosen = [names(500).index(name) for name in first_group.reduct]
    flattered = cross_val_score(KNeighborsClassifier(), values[:, chosen], labels).mean()
    assert flattered > 0.62
    exact = reduce((values, values + 3), labels, alpha=0.5)
    for found in reduce(values, labels), first_group, exact:
        assert at_chance(found) and found.evidence.accuracy < 0.62


def test_a_guess_on_a_small_table_does_not_flatter():
    random, labels = np.random.default_rng(0), np.arange(24) % 2
    tables = random.normal(size=(8, 24, 30))
    assert np.mean([reduce(values, labels).evidence.accuracy for values in tables]) < 0.58


def test_each_class_has_its_own_figures():
    kinds = np.random.default_rng(0).integers(3, size=600)
    values = np.column_stack([kinds == 2, kinds == 1]).astype(float)
    evidence = held_out(values, values, kinds, [0], NAMES[:2]).evidence
    *confused, plain = evidence.classes.items()
    assert plain[0] == "class 2" and (plain[1].recall, plain[1].predicted) == (1, sum(kinds == 2))
    assert sum(one.recall for _, one in confused) == pytest.approx(1, abs=0.1)
    assert all(one.recall_all == 1 for one in evidence.classes.values())


def test_of_many_classes_only_the_worst_are_named():
    truth = np.arange(10_000)
    guesses = np.where(truth % 1000 == 7, 0, truth)
    evidence = evidence_of(
        Score(np.column_stack([truth, guesses, truth]), untested=[*truth]), CLASSES
    )
    assert len(evidence.classes) == len(evidence.untested) == SHOWN_CLASSES
    assert list(evidence.classes)[:10] == CLASSES[7::1000]


def test_corrected_labels_leave_no_trace():
    lo, hi, labels = plant(600, 8)
    reducer, ids = Reducer(NAMES, alpha=0.8, upsert=True), np.arange(600).astype(str)
    for given, is_wrong in (shuffled(labels, 0), True), (labels, False):
        for rows in np.split(np.arange(600), 4):
            reducer.add(lo[rows], hi[rows], given[rows], ids[rows])
        assert at_chance(reducer.summary()) == is_wrong


def test_a_reduct_that_is_larger_than_asked_says_so():
    bits = np.random.default_rng(0).integers(2, size=(200, 2)).astype(float)
    verdict = held_out(
        bits, bits, bits.sum(axis=1).astype(int) % 2, [0, 1], NAMES[:2], alpha="auto", size=1
    )
    assert "2 in place of 1" in verdict.warnings[0]


@pytest.mark.parametrize("seed", range(6))
def test_all_equal_neighbours_vote_so_that_no_few_decide_for_a_common_value(seed):
    random = np.random.default_rng(seed)
    is_foggy = random.random(1000) < 0.25
    is_wet = random.random(1000) < np.where(is_foggy, 0.6, 0.25)
    best = (is_foggy[is_wet].mean() + 1 - is_foggy[~is_wet].mean()) / 2
    found = reduce(is_foggy[:, None] * 1.0, is_wet, keep=["x0"])
    assert found.evidence.accuracy == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("rare", range(100, 108))
def test_an_attribute_that_never_varies_scores_chance(rare):
    classes = np.random.default_rng(0).permutation(300) < rare
    assert reduce(np.ones((300, 1)), classes, keep=["x0"]).evidence.accuracy == 0.5


@pytest.mark.parametrize(("code", "share"), [(-9999, 0.03), (65535, 0.1)])
def test_a_code_for_no_reading_does_not_hide_a_sensor(code, share):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 8))
    classes = values[:, 0] + values[:, 1] > 0
    values[random.random(1000) < share, 0] = code
    found = reduce(values, classes)
    assert found.reduct == ["x0", "x1"] and found.evidence.accuracy > 0.9


@pytest.mark.parametrize("members", [1, 4, 70, 300])
def test_each_extra_attribute_gives_the_guesses_of_the_whole_set(members):
    random = np.random.default_rng(members)
    bounds, labels = random.normal(size=(members + 50, 10)), random.integers(3, size=members + 50)
    bounds[:, 4:] = bounds[:, 4:].round()  # for ties, and as the codes of a category
    bounds[random.random(bounds.shape) < 0.1] = np.nan
    sample = nearest.KnnSample(bounds[50:], labels[50:], np.arange(5) == 4, random)
    asked = sample.scaled(bounds[:50]), labels[:50]
    for shared in [], [2], [1, 3]:
        together = sample.guess_with_each(*asked, shared, [0, 4, 2], nearest.ANYWHERE)
        assert np.array_equal(together, [sample.guess(*asked, [*shared, a]) for a in (0, 4, 2)])
