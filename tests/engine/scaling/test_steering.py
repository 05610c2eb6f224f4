"""A stream under `alpha: auto` is steady, yet alert."""

import numpy as np
import pytest

from streamred import Reducer
from tests.engine.tables import names, reopened

SLOW = pytest.mark.slow


def plant(random, objects):
    """a0 and a1 decide between two classes. The other four sensors are noise."""
    middle = random.normal(size=(objects, 6))
    is_hot = (middle[:, 0] + middle[:, 1] > 0) ^ (random.random(objects) < 0.02)
    return middle, np.where(is_hot, "hot", "none").astype(object)


def add(reducer, middle, labels):
    return reducer.add(middle - 0.3, middle + 0.3, labels)


@pytest.mark.parametrize("objects", [30_000, pytest.param(1_000_000, marks=SLOW)])
def test_a_stationary_stream_settles_on_its_causes(objects):
    random, reducer, changes = np.random.default_rng(0), Reducer(names(6)), []
    while reducer.seen < objects:
        changes.append(add(reducer, *plant(random, min(100 + reducer.seen // 20, 10_000))))
    assert sum(map(bool, changes)) <= 5 and reducer.reduct == ["a0", "a1"]
    assert reducer.summary().kept > 0.8


@pytest.mark.parametrize("held", [20_000, pytest.param(1_000_000, marks=SLOW)])
@pytest.mark.parametrize("label", ["leak", "hot"], ids=["a new class", "a new mode of a class"])
def test_a_fault_that_only_an_unused_sensor_shows_brings_it_in(label, held):
    random, reducer = np.random.default_rng(1), Reducer(names(6))
    assert add(reducer, *plant(random, held)).reduct == ["a0", "a1"]

    def faults(count):
        middle, labels = plant(random, 8 * count)
        middle, labels = (
            middle[labels == "none"][: 2 * count],
            labels[labels == "none"][: 2 * count],
        )
        middle[::2, 4] += 4
        labels[::2] = label
        return middle, labels

    for _ in range(20):
        add(reducer, *faults(5))
    assert reducer.reduct == ["a0", "a1", "a4"]
    # The table holds those objects still, so neither a restart nor a review may forget them.
    reducer = reopened(reducer)
    assert add(reducer, *plant(random, held + 200)) is None


def test_a_sensor_whose_use_has_passed_leaves():
    random, reducer = np.random.default_rng(2), Reducer(names(6), window=1000)
    middle, labels = plant(random, 1000)
    middle[:100, 4] += 5
    labels[:100] = "leak"
    order = random.permutation(1000)
    assert add(reducer, middle[order], labels[order]).reduct == ["a0", "a1", "a4"]
    changes = [add(reducer, *plant(random, 100)) for _ in range(21)]
    assert [change.reduct for change in changes if change] == [["a0", "a1"]]


def test_a_spell_of_one_class_ends_with_the_same_choice():
    random, reducer = np.random.default_rng(3), Reducer(names(6), window=400)
    add(reducer, *plant(random, 400))
    assert add(reducer, plant(random, 400)[0], ["none"] * 400).status == "one_class"
    assert add(reducer, *plant(random, 400)).reduct == ["a0", "a1"]


@pytest.mark.parametrize(
    ("window", "expected"),
    [(None, [1, 4]), (10_000, [1, 2, 3, 4, 5, 6, 7]), (20_000, [1, 4, 6])],
)
def test_a_large_table_is_reviewed_less_often_while_it_only_grows(window, expected):
    random, reducer, scores = np.random.default_rng(4), Reducer(names(6), window=window), [{}]
    for _ in range(7):
        add(reducer, *plant(random, 10_000))
        scores.append(reducer.scores)
    assert [group for group in range(1, 8) if scores[group] != scores[group - 1]] == expected


def test_a_choice_made_on_few_objects_gives_way_to_a_slightly_better_one():
    """a1 is a noisy copy of the cause a0, but on the first objects it looks the better."""
    mended = 0
    for seed in range(12):
        random, reducer = np.random.default_rng(seed), Reducer(names(2))
        cause = random.normal(size=240)
        labels = cause + random.normal(scale=0.5, size=240) > 0
        middle = np.column_stack([cause, cause + random.normal(scale=0.5, size=240)])
        middle[:50, 1] = cause[:50]
        middle[:50:5, 0] *= -1
        assert add(reducer, middle[:50], labels[:50]).reduct == ["a1"]
        reducer = reopened(reducer)
        add(reducer, middle[50:], labels[50:])
        mended += "a0" in reducer.reduct
    assert mended >= 6  # an ordinary review mends three
