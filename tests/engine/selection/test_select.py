import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from streamred.engine.selection.search import is_measurable, review, select
from tests.engine.selection.tasks import NO_FOCUS, chosen, plant, task_of


@pytest.mark.parametrize("half", [0, 30], ids=["points", "wide intervals"])
def test_it_finds_the_causes_and_nothing_else(half):
    assert chosen(*plant(0), half) == {0, 1}


def test_it_finds_three_attributes_that_matter_only_together():
    middle = np.random.default_rng(0).normal(size=(1500, 25))
    parity = middle[:, [3, 11, 20]].prod(axis=1) > 0
    assert chosen(middle, parity) == {3, 11, 20}
    assert chosen(middle, parity + 2 * (middle[:, 0] > 0)) == {0, 3, 11, 20}


def test_a_rare_class_among_many_gets_the_attribute_that_it_needs():
    random = np.random.default_rng(0)
    labels = random.integers(36, size=20_000)
    middle = random.normal(size=(20_000, 6))
    middle[:, :2] += 3 * np.column_stack(np.divmod(labels, 6))
    rare = random.choice(20_000, 30, replace=False)
    labels[rare], middle[rare, 4] = 36, middle[rare, 4] + 5
    assert chosen(middle, labels) == {0, 1, 4}


def test_only_equality_matters_in_a_category():
    random = np.random.default_rng(0)
    codes = random.integers(12, size=(900, 5))
    labels = np.isin(codes[:, 1], [0, 3, 4, 8, 10]) & (codes[:, 3] % 2 == 0)
    codes[:, 4] = np.arange(900)  # an id
    task = task_of(codes.astype(float), labels, categories=frozenset(range(5)))
    assert set(select(task).chosen) == {1, 3}


@pytest.mark.parametrize("objects", [30, 3000])
@pytest.mark.parametrize("in_time_order", [False, True])
def test_numbering_and_units_change_nothing(objects, in_time_order):
    random = np.random.default_rng(1)
    middle = random.normal(size=(objects, 6))
    middle[:, 4] = middle[:, 4].cumsum() if in_time_order else 0
    middle[:, 5] = random.integers(4, size=objects)
    labels = np.digitize(middle[:, :2].sum(axis=1) + (middle[:, 5] == 2), [-1, 1])
    other = middle * [1e-200, 1e200, 3, 1, 1, 1] + [0, 0, 1000, 0, 0, 0]
    other[:, 5] = np.array([7.5, -1, 1e9, 0])[middle[:, 5].astype(int)]
    first = select(task_of(middle, labels, categories=frozenset({5})))
    second = select(task_of(other, np.array([9, 0, 4])[labels], categories=frozenset({5})))
    assert (first.chosen, first.ranking) == (second.chosen, second.ranking)
    assert first.scores == pytest.approx(second.scores, abs=1e-4)


def test_missing_and_wild_values_do_not_hide_a_cause():
    middle, labels = plant(2)
    middle[np.random.default_rng(0).random(middle.shape) < 0.1] = np.nan
    middle[[5, 9], 0] = 1.7e308, -9999
    middle[:, 6], middle[:, 7] = np.nan, 4
    assert chosen(middle, labels) == {0, 1}


def test_keep_size_and_exclusion_are_obeyed():
    table = plant(3)
    assert chosen(*table, keep=(5,)) == {0, 1, 5}
    assert chosen(*table, size=1) in ({0}, {1})
    assert chosen(*table, keep=(5,), size=2) in ({0, 5}, {1, 5})
    assert chosen(*table, keep=(4, 5), size=2) == {4, 5}
    selection = select(task_of(*table, attributes=(1, 2, 3)))
    assert selection.ranking[0] == 1 and sorted(selection.ranking) == [1, 2, 3]
    assert selection.scores[0] < selection.scores[[1, 2, 3]].min()


@pytest.mark.parametrize("objects", [30, 800])
@pytest.mark.parametrize("dear", [0, 2])
def test_the_cheaper_of_two_twins_is_chosen(dear, objects):
    middle, labels = plant(4, objects)
    middle[:, 2] = middle[:, 0]
    costs = np.full(8, 100.0)
    costs[dear] = 300
    assert chosen(middle, labels, costs=costs) & {0, 2} == {2 - dear}


def test_the_others_are_ranked_by_what_they_would_add():
    middle, labels = plant(5)
    middle[:, 0] *= 2
    labels = middle[:, :2].sum(axis=1) > 0
    middle[:, 2] = middle[:, 0] + 0.5 * middle[:, 2]  # good alone, but adds nothing
    selection = select(task_of(middle, labels, size=1))
    assert selection.ranking[:2] == (0, 1)
    assert (np.diff(selection.scores[list(selection.ranking)]) <= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_sensors_that_only_drift_do_not_pass_for_causes(seed):
    random = np.random.default_rng(seed)
    labels = np.repeat(random.permutation(30) % 2, 50)
    middle = random.normal(size=(1500, 7))
    middle[:, 0] += 2 * labels
    middle[:, 1:] = middle[:, 1:].cumsum(axis=0)
    found = select(task_of(middle, labels)).chosen
    assert found[0] == 0 and len(found) <= 2
    # Once the order is lost nothing can tell, which shows that the walks are tempting.
    order = random.permutation(1500)
    assert len(chosen(middle[order], labels[order]) - {0}) >= 3


def test_a_sensor_that_only_knows_the_machine_fails_when_machines_are_held_out():
    random = np.random.default_rng(0)
    machines = random.integers(24, size=1200)
    middle = random.normal(size=(1200, 4))
    middle[:, 0] += 1.5 * (machines % 2)
    middle[:, 1] = random.permutation(24)[machines] + middle[:, 1] / 20
    middle[:, 3] = machines
    assert chosen(middle, machines % 2, attributes=(0, 1, 2)) == {1}
    assert chosen(middle, machines % 2, attributes=(0, 1, 2), runs=3) == {0}


@pytest.mark.filterwarnings("error")
def test_any_table_gets_a_whole_answer():
    random = np.random.default_rng(0)
    for _ in range(80):
        objects, width = random.choice([0, 1, 2, 3, 33, 70]), random.integers(1, 5)
        middle = random.choice([0, 1, np.nan, 1.7e308, -1.7e308, 5e-324], (objects + 2, width + 1))
        middle[:, random.integers(width)] = random.choice([np.nan, 3])
        task = task_of(
            middle,
            7 * random.integers(random.choice([1, 2, 100]), size=objects + 2),
            rows=np.arange(1, objects + 1),
            attributes=tuple(range(width)),
            categories=frozenset(np.flatnonzero(random.random(width) < 0.3).tolist()),
            keep=(0,) * random.integers(2),
            size=random.choice([None, 1, 9]),
            runs=random.choice([None, width]),
        )
        for answer in select(task), review(task, (width - 1, width), task.rows[-2:], 0):
            assert sorted(answer.ranking) == list(task.attributes)
            assert answer.chosen == answer.ranking[: len(answer.chosen)]
            assert set(task.keep) <= set(answer.chosen)
            assert 1 <= len(answer.chosen) <= (task.size or width)
            assert answer.scores.shape == (width + 1,) and np.isfinite(answer.scores).all()


def test_causes_are_found_among_more_attributes_than_are_tried():
    middle, labels = plant(6, objects=400, width=400)
    selection = select(task_of(middle[:, ::-1], labels))
    assert set(selection.chosen[:2]) == {398, 399}
    assert sorted(selection.ranking) == list(range(400))


def test_thousands_of_classes_are_sampled():
    random = np.random.default_rng(0)
    labels = random.integers(3000, size=30_000)
    middle = random.normal(size=(30_000, 4))
    middle[:, 1:3] = random.normal(size=(3000, 2))[labels] + middle[:, 1:3] / 100
    assert chosen(middle, labels) == {1, 2}


def test_a_huge_table_is_never_copied():
    task = task_of(*plant(0, objects=1, width=4))
    select(task_of(*plant(0, objects=50)))  # compiling takes memory too
    values = np.broadcast_to(np.arange(8.0).reshape(4, 2), (2_000_000, 4, 2))
    rows = np.arange(len(values), dtype=np.int32)
    task = replace(task, values=values, labels=rows % 3, rows=rows)
    tracemalloc.start()
    review(task, select(task).chosen, NO_FOCUS, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([20, 20], True), ([500, 5], True), ([500, 4], False), ([15, 15], False), ([1] * 99, False)],
)
def test_sets_are_compared_only_on_two_classes_with_enough_objects(counts, expected):
    assert is_measurable(np.array(counts)) == expected
