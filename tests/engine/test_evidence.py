import json

import numpy as np
import pytest

from streamred.engine.evaluation import nearest
from streamred.engine.evaluation.evidence import Predictions, held_out, score
from streamred.engine.reducer import Reducer
from testkit.planted import names, plant

NAMES = names(8)


def stream(lo, hi, labels, group):
    reducer = Reducer(names(lo.shape[1]))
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
    values, rows, predictions = np.stack([lo, hi], 2), np.arange(objects), Predictions()
    for start in range(group, objects, group):
        new = rows[start : start + group]
        predictions.observe(values, labels, lambda n=start: rows[:n], new, [0, 1, 2], range(8))
    return predictions


def test_state_survives_json():
    before = observed(3000, 100)
    after = Predictions.restore(json.loads(json.dumps(before.state())))
    assert after.state() == before.state() == observed(3000, 100).state()
    assert after.evidence() == before.evidence() is not None


@pytest.mark.parametrize(("objects", "group", "share"), [(200_000, 10_000, 0.05), (5000, 1, 0.3)])
def test_only_a_small_share_of_a_stream_is_predicted(monkeypatch, objects, group, share):
    asked, vote = [], nearest.KnnSample.vote

    def counted(self, values, labels, rows, reduct):
        asked.append(len(rows))
        return vote(self, values, labels, rows, reduct)

    monkeypatch.setattr(nearest.KnnSample, "vote", counted)
    observed(objects, group)
    assert 100 < sum(asked) < share * objects
