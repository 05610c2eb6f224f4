"""With `alpha: auto`, every answer is a true reduct at the scale that it states."""

from dataclasses import replace

import numpy as np
import pytest

from streamred import Reducer, Window
from streamred.engine.scaling.fitting import shortest_tolerance
from streamred.model.group import Group
from testkit.planted import plant
from tests.engine.scaling.tables import check_at_scale, mixed_table
from tests.engine.tables import names, random_table, reopened
from tests.support import naive

MIXED = {"attributes": names(6), "categories": ["a4", "a5"]}
SETTINGS = [
    {},
    {"relation": "dominance"},
    {"keep": ["a2"], "exclude": ["a5"], "cost": {"a0": 3}},
    {"size": 1},
    {"tolerance": 0},
    {"tolerance": 0.1, "radius": {"a0": 0.5}},
    {"window": 90},
    {"window": Window(objects=30, per_class=True), "relation": "dominance", "tolerance": 0.05},
    {"upsert": True},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in (2, 3))])
def test_after_every_group_and_through_a_restart(seed, settings):
    lo, hi, labels = mixed_table(seed, 300)
    random, reducer, start = np.random.default_rng(seed), Reducer(**MIXED, **settings), 0
    ids = random.integers(200, size=300) if "upsert" in settings else np.arange(300)
    while start < 300:
        rows = slice(start, start := start + random.choice([1, 5, 40]))
        reducer.add(lo[rows], hi[rows], labels[rows], ids[rows])
        if random.random() < 0.2:
            reducer.remove(random.choice(ids[:start], 5))
        if random.random() < 0.2:
            before, reducer = reducer.summary(), reopened(reducer)
            assert (reducer.summary().scale, reducer.reduct) == (before.scale, before.reduct)
        check_at_scale(reducer)
        assert len(reducer.reduct) <= settings.get("size", 6) or len(reducer) < 30
    assert reducer.summary().scale.radius


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("settings", [{}, {"size": 2}, {"tolerance": 0.02}], ids=str)
def test_on_coarse_values_with_ties_and_twins(seed, settings):
    lo, hi, labels = random_table(seed, 200, 5, bound=2 + seed)
    reducer = Reducer(names(5), **settings)
    for rows in np.split(np.arange(200), [100, 101, 120]):
        reducer.add(lo[rows], hi[rows], labels[rows])
        check_at_scale(reducer, is_stream=rows[0] > 0)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_units_do_not_matter(unit):
    lo, hi, labels = mixed_table(0, 300)
    lo, hi = lo[:, :4] / [1, 100, 1, 1], hi[:, :4] / [1, 100, 1, 1]
    reducer = Reducer(names(4))
    assert reducer.add(lo * unit, hi * unit, labels).reduct == ["a0", "a1"]
    check_at_scale(reducer, is_stream=False)


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
def test_the_resolution_is_the_shift_that_counts_as_the_same(relation):
    points = np.random.default_rng(0).normal(size=(400, 3)) * [1, 50, 1]
    change = Reducer(names(3), relation=relation).add(points, points, points[:, 1] > 0)
    scale, [(name, shift)] = change.scale, change.resolution.items()
    radius = scale.radius[name]

    def is_similar(moved):
        one, other = (-radius, radius), (moved - radius, moved + radius)
        return naive.similar(one, other, scale.alpha, relation)

    assert name == "a1" and is_similar(0.9 * shift) and not is_similar(1.1 * shift)


def test_categories_alone_and_tiny_tables_keep_an_exact_reduct():
    codes = np.random.default_rng(0).integers(3, size=(400, 12)).astype(float)
    labels = (codes[:, 7] + (np.arange(400) % 10 == 0)) % 3
    for rows, settings in (400, {"categories": names(12)}), (12, {}):
        reducer = Reducer(names(12), **settings)
        change = reducer.add(codes[:rows], codes[:rows], labels[:rows])
        assert (change.scale.radius, change.scale.tolerance, change.kept) == ({}, 0, 1)
        assert "a7" in change.reduct or rows == 12
        check_at_scale(reducer)


@pytest.mark.parametrize("half", [0, 30], ids=["points", "wide intervals"])
def test_a_small_table_has_an_exact_reduct_of_its_causes(half):
    """At α 0.8, any one column of points would do, and no wide interval could help."""
    found = 0
    for seed in range(10):
        middle = np.random.default_rng(seed).normal(size=(32, 5))
        halves = np.array([half, half, 0, 0, 0])
        reducer = Reducer(names(5))
        change = reducer.add(middle - halves, middle + halves, middle[:, 0] + middle[:, 1] > 0)
        assert (change.scale.tolerance, change.kept) == (0, 1)
        check_at_scale(reducer, is_stream=False)
        found += {"a0", "a1"} <= set(change.reduct)
    assert found >= 8


@pytest.mark.parametrize("settings", [*SETTINGS[:6], {"window": 25}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_small_table_stays_exact_as_it_changes_and_through_replays(seed, settings):
    lo, hi, labels = mixed_table(seed, 70)
    reducer = Reducer(**MIXED, **settings)
    assert reducer.add(lo[:20], hi[:20], labels[:20]).scale.radius
    for row in range(20, 70):
        one, successor = (lo[[row]], hi[[row]], labels[[row]]), reopened(reducer)
        reducer.add(*one)
        if row % 3 == 0:
            proven, reducer = reducer.summary(), successor
            reducer.replay(Group(*one))
            reducer.adopt(proven.reduct, proven.witnesses, proven.scale)
        check_at_scale(reducer)
        if len(reducer) < 40 and not {"size", "tolerance"} & set(settings):
            assert reducer.summary().kept == 1


def test_noisy_switches_that_have_no_positive_region_get_one_more_attribute():
    random = np.random.default_rng(0)
    values = np.hstack([random.integers(2, size=(1500, 2)), random.normal(size=(1500, 3))])
    labels = (values[:, 0] != values[:, 1]) ^ (random.random(1500) < 0.1)
    reducer = Reducer(names(5))
    reduct = reducer.add(values, values, labels).reduct
    assert reduct[:2] == ["a0", "a1"] and len(reduct) == 3
    check_at_scale(reducer, is_stream=False)


def test_a_long_table_is_fitted_from_a_sample():
    lo, hi, labels = plant(60_000, attributes=8)
    change = Reducer(names(8)).add(lo, hi, labels)
    assert 0 < change.scale.tolerance < 0.15 and change.dependency > 0.9


def test_a_replay_adopts_the_scale_and_goes_on():
    lo, hi, labels = mixed_table(1, 400)
    reducer = Reducer(**MIXED)
    reducer.add(lo[:50], hi[:50], labels[:50])
    successor, earlier = reopened(reducer), reducer.summary()
    reducer.add(lo[50:300], hi[50:300], labels[50:300])
    successor.replay(Group(lo[50:300], hi[50:300], labels[50:300]))
    proven = reducer.summary()
    successor.adopt(proven.reduct, proven.witnesses, proven.scale)
    assert earlier.scale != proven.scale == successor.summary().scale
    assert successor.summary().resolution == proven.resolution
    check_at_scale(successor)
    successor.add(lo[300:], hi[300:], labels[300:])
    check_at_scale(successor)


@pytest.mark.parametrize(
    "change",
    [{"alpha": 0.8}, {"exclude": ["a0"]}, {"size": 1}, {"window": 100}, {"radius": {"a1": 20}}],
    ids=str,
)
def test_other_settings_and_back(change):
    reducer = Reducer(**MIXED)
    first, settings = reducer.add(*mixed_table(0, 300)), reducer.settings
    reducer.reconfigure(replace(settings, **change))
    check_at_scale(reducer)
    assert reducer.summary().scale != first.scale
    reducer.reconfigure(settings)
    check_at_scale(reducer)
    assert {"a0", "a1"} <= set(reducer.reduct)


def test_a_fitted_tolerance_has_the_fewest_digits():
    assert shortest_tolerance(0, 1, 1000) == 0
    assert shortest_tolerance(23, 100, 1000) == 0.03
    assert shortest_tolerance(23, 30, 1000) == 0.023
    assert shortest_tolerance(999_999, 2_000_000, 1_000_000) == 0.999999
