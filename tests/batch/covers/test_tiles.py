"""Counts by tiles, against a matrix of all pairs, and the algorithms with and without them."""

import numpy as np
import pytest

import streamred
from streamred.batch.covers import pairs, tiles, whole_index
from streamred.batch.covers.steps import keys_in_steps
from streamred.batch.covers.whole_index import WholeIndex
from testkit import planted
from tests.batch.tables import KINDS, Case
from tests.support import naive

RELATIONS = [("jaccard", 0.0), ("jaccard", 0.5), ("jaccard", 1 - 1e-10), ("dominance", 0.25)]


def awkward(seed, objects):
    """Decimal ties, a far origin, points among intervals, only points, and missing values."""
    random = np.random.default_rng(seed)
    lo = random.integers(12, size=(objects, 5)) / 10
    hi = lo + random.integers(1, 5, size=lo.shape) / 10
    lo[:, 1], hi[:, 1] = lo[:, 1] + 1.7e9, hi[:, 1] + 1.7e9
    hi[::3, 2], hi[:, 3] = lo[::3, 2], lo[:, 3]
    missing = random.random(lo.shape) < [0, 0.05, 0.05, 0.05, 0.5]
    lo[missing] = hi[missing] = np.nan
    return lo, hi, np.sort(random.integers(3, size=objects)) if seed % 2 else lo[:, 0] * 10 % 3


def similarities(lo, hi, relation, alpha):
    """(attributes, rows, rows), from the reference's answer for each two distinct values."""
    for column in zip(lo.T.tolist(), hi.T.tolist(), strict=True):
        values = [(a, b) if a == a else None for a, b in zip(*column, strict=True)]
        kinds = list(dict.fromkeys(values))
        similar = np.array([[naive.similar(x, y, alpha, relation) for y in kinds] for x in kinds])
        numbers = [*map(kinds.index, values)]
        yield similar[np.ix_(numbers, numbers)]


@pytest.mark.parametrize(("relation", "alpha"), RELATIONS)
@pytest.mark.parametrize("objects", [1, 64, 333, pytest.param(4200, marks=pytest.mark.slow)])
def test_every_goal_agrees_with_all_pairs(objects, relation, alpha, monkeypatch):
    monkeypatch.setattr("streamred.batch.covers.steps.LEAST_STEPS", -np.inf)
    lo, hi, labels = awkward(objects, objects)
    labels = labels.astype(np.int32)
    table = WholeIndex(lo, hi, labels, relation, alpha).table
    similar, keys = np.array([*similarities(lo, hi, relation, alpha)]), keys_in_steps(table)
    rows, squares = np.flatnonzero(np.arange(objects) % 5 != 1), np.arange(objects + 1.0) ** 2
    for chosen, candidates in ([0], [1, 2, 3, 4]), ([4, 3], [2, 0]), ([1], []), ([2, 1, 0], []):
        sets = [[*chosen, candidate] for candidate in candidates] or [chosen]
        counts = np.array([similar[one].all(axis=0)[rows] @ np.eye(3)[labels] for one in sets])
        rivals = counts.sum(axis=2) - counts[:, np.arange(len(rows)), labels[rows]]
        for goal, expected in (
            (tiles.ANY_RIVAL, rivals > 0),
            (tiles.RIVALS, rivals),
            (tiles.IMPURITY, counts.sum(axis=2) ** 2 - (counts**2).sum(axis=2)),
        ):
            found = tiles.tally(table, keys, chosen, candidates, rows, goal, squares)
            assert np.array_equal(found, expected)


@pytest.mark.parametrize(("relation", "alpha"), RELATIONS)
@pytest.mark.parametrize("objects", [1, 64, 333, pytest.param(4200, marks=pytest.mark.slow)])
def test_a_list_has_each_similar_rival_pair_once(objects, relation, alpha, monkeypatch):
    monkeypatch.setattr("streamred.batch.covers.steps.LEAST_STEPS", -np.inf)
    monkeypatch.setattr(pairs, "TILES_PER_TASK", 2)
    lo, hi, labels = awkward(objects, objects)
    table = WholeIndex(lo, hi, labels.astype(np.int32), relation, alpha).table
    similar, keys = np.array([*similarities(lo, hi, relation, alpha)]), keys_in_steps(table)
    for chosen in [1], [4, 3], [2, 1, 0]:
        expected = np.argwhere(np.triu(similar[chosen].all(axis=0) & (labels[:, None] != labels)))
        found = np.sort(pairs.rival_pairs(table, keys, chosen, len(expected)), axis=1)
        assert np.array_equal(found[np.lexsort(found.T[::-1])], expected)
        assert (
            not len(expected) or pairs.rival_pairs(table, keys, chosen, len(expected) - 1) is None
        )


def rounds(*arguments, **options):
    found = streamred.reduce(*arguments, **options)
    steps = [(step.attributes, step.positive) for step in found.trace]
    return found.reduct, steps, [gain for s in found.trace for gain in s.significances.values()]


def assert_tiles_change_nothing(monkeypatch, *arguments, **options):
    monkeypatch.setattr(whole_index, "LEAST_TILED_ROWS", np.inf)
    *choices, gains = rounds(*arguments, **options)
    monkeypatch.setattr(whole_index, "LEAST_TILED_ROWS", 0)
    assert rounds(*arguments, **options) == (*choices, pytest.approx(gains))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algorithm", ["car", "cear", "granularity", "mag-qpr", "bgrag"])
def test_algorithms_choose_as_with_the_index(algorithm, monkeypatch):
    for case in (Case(kind, seed) for kind in KINDS[2:] for seed in range(3)):
        options = case.options | {"algorithm": algorithm}
        assert_tiles_change_nothing(monkeypatch, *case.arguments, **options)
    lo, hi, labels = planted.plant(700, attributes=35, shape="gaps")
    assert_tiles_change_nothing(monkeypatch, (lo, hi), labels, algorithm=algorithm, alpha=0.6)


@pytest.mark.parametrize("outlier", [1e9, 1.7e308])
def test_values_too_far_apart_for_steps_go_to_the_index(outlier, monkeypatch):
    lo, hi, labels = planted.plant(300, attributes=6)
    lo[7, 2], hi[8, 2] = -outlier, outlier
    assert keys_in_steps(WholeIndex(lo, hi, labels, "jaccard", 0.8).table) == []
    assert_tiles_change_nothing(monkeypatch, (lo, hi), labels, algorithm="cear")


def test_a_long_table_is_counted_without_the_index():
    lo, hi, labels = planted.plant(10_000, attributes=6)
    index, rows = WholeIndex(lo, hi, labels.astype(np.int32), "jaccard", 0.8), np.arange(10_000)
    [rivals] = index.tallies([], [0], rows, tiles.RIVALS)
    assert index.work.pairs_compared == 0
    counts = index.label_counts([0])
    assert np.array_equal(rivals, counts.sum(axis=1) - counts[rows, labels])


@pytest.mark.parametrize(("relation", "alpha"), RELATIONS)
def test_a_few_unsettled_rows_find_their_blockers_among_themselves(relation, alpha, monkeypatch):
    monkeypatch.setattr(whole_index, "LEAST_TILED_ROWS", 1)
    monkeypatch.setattr(whole_index, "LEAST_JOINED_SHARE", 2)
    lo, hi, labels = awkward(1, 333)
    similar = np.array([*similarities(lo, hi, relation, alpha)]) & (labels[:, None] != labels)
    index = WholeIndex(lo, hi, labels, relation, alpha)
    rows, rivals = np.flatnonzero(similar[[3, 0, 1]].all(axis=0).any(axis=1)), similar.all(axis=0)
    found = index.blockers_of([3, 0, 1, 2, 4], rows)
    assert np.array_equal(rows[found >= 0], np.flatnonzero(rivals.any(axis=1)))
    assert rivals[rows[found >= 0], found[found >= 0]].all() and (found >= 0).any()
    assert not index.work.leaf_visits
