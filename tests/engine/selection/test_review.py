from dataclasses import replace

import numpy as np
import pytest

from streamred.engine.selection.search import review
from tests.engine.selection.tasks import NO_FOCUS, plant, task_of


def reviewed(task, incumbent, focus=NO_FOCUS, seed=0):
    return set(review(task, incumbent, focus, seed).chosen)


def with_fault(classes, *, is_new_class, faults):
    """A grid of classes on two columns. Among the last objects, column 4 alone shows a fault."""
    random, side = np.random.default_rng(0), round(classes**0.5)
    labels = random.integers(classes, size=40_000)
    middle = random.normal(size=(40_000, 6))
    middle[:, :2] += 3 * np.column_stack(np.divmod(labels, side))
    rows = 40_000 - 3 * np.arange(faults, 0, -1)
    labels[rows], middle[rows, 4] = classes if is_new_class else 0, middle[rows, 4] + 5
    return task_of(middle, labels), rows


def test_an_incumbent_stays_beside_an_equal_twin():
    middle, labels = plant(0, objects=20_000)
    middle[:, 2] = middle[:, 0] + 0.02 * middle[:, 2]
    for seed in range(3):
        assert reviewed(task_of(middle, labels), (1, 2), seed=seed) == {1, 2}


@pytest.mark.parametrize("incumbent", [(0,), (0, 1, 5), (3, 4), (1, 6)])
def test_a_clearly_worse_incumbent_gives_way(incumbent):
    assert reviewed(task_of(*plant(1)), incumbent) == {0, 1}


def test_a_review_finds_attributes_that_matter_only_together():
    middle = np.random.default_rng(0).normal(size=(1000, 12))
    assert reviewed(task_of(middle, middle[:, 5:8].prod(axis=1) > 0), (0, 1)) == {5, 6, 7}


def test_a_focus_of_ordinary_objects_changes_nothing():
    for seed in range(5):
        middle, labels = plant(seed, objects=1500, width=16)
        focus = np.flatnonzero(labels)[-16:]
        assert reviewed(task_of(middle, labels), (0, 1), focus, seed) == {0, 1}


@pytest.mark.parametrize("classes", [4, 49, 400])
@pytest.mark.parametrize("is_new_class", [True, False], ids=["a new class", "a new mode"])
def test_a_new_fault_brings_its_sensor_in_and_keeps_it(classes, is_new_class):
    task, rows = with_fault(classes, is_new_class=is_new_class, faults=32)
    assert reviewed(task, (0, 1), NO_FOCUS if is_new_class else rows) == {0, 1, 4}
    assert reviewed(task, (0, 1, 4), seed=1) == {0, 1, 4}
    before = replace(task, rows=task.rows[: rows[0]])
    assert reviewed(before, (0, 1, 4)) == {0, 1}


def test_changed_settings_overrule_the_incumbent():
    table = plant(2)
    assert reviewed(task_of(*table, keep=(5,)), (0, 1)) == {0, 1, 5}
    assert reviewed(task_of(*table, size=1), (0, 1)) in ({0}, {1})
    assert reviewed(task_of(*table, attributes=(1, 2, 3)), (0, 1)) == {1}
