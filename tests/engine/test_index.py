"""Tables large enough to have trees, merges and threads, against a matrix of all pairs."""

import os
import subprocess
import sys

import numpy as np
import pytest

from streamred import Reducer
from streamred.engine.evaluation.neighbours import Neighbours
from streamred.engine.regions import Regions
from streamred.engine.repair import Repair
from streamred.jit import threads
from testkit.planted import SHAPES, plant
from tests.engine.tables import names, random_table, similar_pairs

RELATIONS = [("jaccard", 0.0), ("jaccard", 0.5), ("jaccard", 0.8), ("dominance", 0.2)]


def awkward_table(kind, size):
    if kind in SHAPES:
        return plant(size, attributes=7, shape=kind, seed=size)
    if kind == "classes":  # more than a leaf has sets for
        return plant(size, attributes=7, classes=24, seed=size)
    lo, hi, labels = random_table(size, size, 7, bound=6, missing=0.3 if kind == "sparse" else 0.01)
    scale, shift = {"tiny": (1e-200, 0), "huge": (1e250, 0), "offset": (1, 1e15)}.get(kind, (1, 0))
    return lo * scale + shift, hi * scale + shift, labels


@pytest.mark.parametrize(("relation", "alpha"), RELATIONS)
@pytest.mark.parametrize("kind", [*SHAPES, "classes", "ties", "sparse", "tiny", "huge", "offset"])
def test_the_index_loses_no_pair(kind, relation, alpha):
    lo, hi, labels = awkward_table(kind, 2600 if kind in ("gaps", "sparse") else 1100)
    index = Neighbours(lo, hi, labels, relation, alpha)
    for attributes in [3], [0, 1, 2, 4], [4, 1], []:
        similar = similar_pairs(lo, hi, attributes, alpha, relation)
        rivals = similar & (labels[:, None] != labels)
        counts = np.column_stack(
            [similar[:, labels == label].sum(axis=1) for label in range(labels.max() + 1)]
        )
        assert (index.label_counts(attributes) == counts).all()
        earliest = np.where(rivals.any(axis=1), rivals.argmax(axis=1), -1)
        assert (index.blockers(attributes, earliest=True) == earliest).all()
        for found in index.blockers(attributes), index.blockers(attributes, np.arange(len(lo))):
            assert ((found >= 0) == (earliest >= 0)).all()
            assert rivals[found >= 0, found[found >= 0]].all()


@pytest.mark.parametrize(
    ("alpha", "tolerance", "window"),
    [(0.2, 0, None), (0.6, 0, None), (0.6, 0.05, None), (0.4, 0, 900), (0.5, 0.05, 900)],
)
@pytest.mark.parametrize("kind", [*SHAPES, "ties"])
def test_a_longer_stream_always_has_a_reduct(kind, alpha, tolerance, window, monkeypatch):
    monkeypatch.setattr("streamred.engine.regions.LEAST_SORTED", 500)
    lo, hi, labels = awkward_table(kind, 2400)
    similar = [np.packbits(similar_pairs(lo, hi, [a], alpha, "jaccard"), axis=1) for a in range(7)]
    reducer, stop = Reducer(names(7), alpha=alpha, tolerance=tolerance, window=window), 0
    for size in 700, 1, 30, 600, 300, 260, 1, 508:
        group, stop = slice(stop, stop + size), stop + size
        reducer.add(lo[group], hi[group], labels[group])
        held = np.arange(max(stop - (window or stop), 0), stop)
        rivals = np.packbits((labels[held, None] != labels) & np.isin(range(2400), held), axis=1)

        def positive(attributes, held=held, rivals=rivals):
            pairs = np.bitwise_and.reduce([rivals, *(similar[a][held] for a in attributes)])
            return int((~pairs.any(axis=1)).sum())

        summary, whole = reducer.summary(), positive(range(7))
        reduct = {int(name[1:]) for name in summary.reduct}
        assert (summary.positive, round(summary.kept * whole)) == (whole, positive(reduct))
        assert whole - positive(reduct) <= tolerance * whole
        assert all(whole - positive(reduct - {a}) > tolerance / 2 * whole for a in reduct)


@pytest.mark.parametrize(("seed", "window"), [(0, None), (1, None), (2, 1500), (3, 1500)])
def test_one_join_serves_several_attributes_of_a_long_reduct(seed, window, monkeypatch):
    monkeypatch.setattr("streamred.engine.regions.LEAST_SORTED", 200)
    lo, hi, labels = plant(2400, attributes=20, seed=seed)
    lo[900:905], hi[900:905] = lo[:5], hi[:5]  # for a boundary
    similar = [np.packbits(similar_pairs(lo, hi, [a], 0.4, "jaccard"), axis=1) for a in range(20)]
    reducer, whole_joins = Reducer(names(20), alpha=0.4, window=window), []
    search = Regions.search_losses_without_any

    def positive(attributes):
        pairs = np.bitwise_and.reduce([rivals, *(similar[a][held] for a in attributes)])
        return set(reducer._store.living()[~pairs.any(axis=1)].tolist())

    def checked(regions, attributes, enough):
        pairs, is_whole = search(regions, attributes, enough)
        reduct = set(regions.reduct)
        losses = positive(reduct) - set.intersection(*(positive(reduct - {a}) for a in attributes))
        assert losses == set(pairs[:, 0]) if is_whole else losses >= set(pairs[:, 0])
        whole_joins.append(is_whole)
        return pairs, is_whole

    monkeypatch.setattr(Regions, "search_losses_without_any", checked)
    for stop in range(200, 2401, 200):
        held = np.arange(max(stop - (window or stop), 0), stop)
        rivals = np.packbits((labels[held, None] != labels) & np.isin(range(2400), held), axis=1)
        reducer.add(lo[stop - 200 : stop], hi[stop - 200 : stop], labels[stop - 200 : stop])
        reduct, whole = {int(name[1:]) for name in reducer.reduct}, positive(range(20))
        assert positive(reduct) == whole and all(positive(reduct - {a}) < whole for a in reduct)
    assert any(whole_joins)


def test_a_long_proof_is_seldom_checked_and_never_believed_wrongly(monkeypatch):
    lo, hi, labels = plant(2500, attributes=8, seed=1)
    reducer = Reducer(names(8), alpha=0.5, tolerance=0.2, window=1500)
    reducer.add(lo[:1500], hi[:1500], labels[:1500])
    has_proof, unchecked = Repair._has_proof, []

    def checked(repair, attribute, needed):
        has, pairs = has_proof(repair, attribute, needed), repair._proofs[attribute]
        stands = repair._store.alive[pairs].all(axis=1)
        stands &= repair._regions.in_reduct_region(pairs[:, 0])
        assert has == (stands.sum() >= needed)
        unchecked.append(not stands.all())
        return has

    monkeypatch.setattr(Repair, "_has_proof", checked)
    for row in range(1500, 2500):
        reducer.add(lo[row, None], hi[row, None], labels[row, None])
    assert np.mean(unchecked) > 0.1


def stream(lo, hi, labels, group=10_000, **settings):
    reducer = Reducer(names(lo.shape[1]), **{"alpha": 0.8} | settings)
    groups = (slice(start, start + group) for start in range(0, len(lo), group))
    return reducer, [reducer.add(lo[rows], hi[rows], labels[rows]) for rows in groups]


def test_changes_do_not_depend_on_the_threads(monkeypatch):
    table, outcomes = plant(50_000), []
    for cores in 1, 2, 5:
        monkeypatch.setattr(threads, "CORES", cores)
        reducer, changes = stream(*table, alpha=0.6)
        outcomes.append((changes, reducer.work))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def hard_table(kind, size):
    lo, hi, labels = plant(size, classes=200 if kind == "classes" else 4)
    if kind == "boundary":  # all but ten objects have a twin of another class
        twins = np.maximum(np.arange(size) // 2 * 2, np.minimum(np.arange(size), 10))
        return lo[twins], hi[twins], np.arange(size) % 2
    if kind == "sparse":
        return plant(size, shape="gaps", missing=0.2)
    if kind == "identical":
        return np.zeros((size, 3)), np.zeros((size, 3)), labels
    if kind == "timestamp":
        lo[:, 0] = hi[:, 0] = 1.8e12 + np.arange(size)
        return lo[:, :1], hi[:, :1], labels
    return plant(size, shape=kind) if kind in SHAPES else (lo, hi, labels)


@pytest.mark.parametrize(
    ("kind", "settings", "visits", "tests"),
    [
        ("plain", {}, 80, 12),
        pytest.param("plain", {"alpha": 0.6}, 260, 12, marks=pytest.mark.slow),
        ("plain", {"alpha": 0.0}, 50, 18),
        ("plain", {"window": 20_000}, 32, 3),
        ("plain", {"tolerance": 0.01}, 20, 3),
        ("plain", {"relation": "dominance", "alpha": 0.1}, 80, 12),
        ("drift", {}, 95, 18),
        ("repeats", {}, 16, 3),
        ("gaps", {}, 110, 18),
        ("sparse", {}, 220, 10),
        ("points", {}, 42, 5),
        ("classes", {}, 60, 3),
        ("boundary", {}, 24, 11),
        ("identical", {"window": 30_000}, 64, 14),
        ("timestamp", {}, 3, 30),
    ],
)
def test_the_work_for_an_object_stays_small(kind, settings, visits, tests):
    """A scan would compare each with 50,000 others. The limits are about twice the usual work."""
    size = 100_000
    work = stream(*hard_table(kind, size), **settings)[0].work
    assert work.leaf_visits <= visits * size
    assert work.pairs_compared <= tests * size
    assert work.objects_indexed <= 12 * size
    assert work.whole_joins <= 22


@pytest.mark.slow
def test_equal_objects_of_other_classes_cause_no_refit():
    """Wrong labels put ever more of the copies in the boundary, which no scale can mend."""
    reducer, changes = stream(*plant(120_000, shape="repeats", seed=5), alpha="auto")
    summary = reducer.summary()
    assert summary.dependency < 0.8
    assert (summary.reduct, summary.scale.alpha) == (changes[0].reduct, changes[0].scale.alpha)
    assert reducer.work.whole_joins == 0


def test_the_kernels_also_run_as_python():
    """That checks every index against its array, and the vector operations against numpy."""
    case = f"{__file__}::test_the_index_loses_no_pair[ties-jaccard-0.8]"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", case]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


def test_a_join_does_not_wade_through_an_index_of_other_attributes():
    table = *plant(60_000, attributes=12, seed=2), "jaccard", 0.6
    fresh, used = Neighbours(*table), Neighbours(*table)
    used.blockers(range(9))
    before = used.work.leaf_visits
    assert np.array_equal(used.blockers(range(4, 12)) >= 0, fresh.blockers(range(4, 12)) >= 0)
    assert used.work.leaf_visits - before <= 1.1 * fresh.work.leaf_visits
