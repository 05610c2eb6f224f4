"""Every reduct, against a trial of every subset."""

from functools import cache
from itertools import count
from math import inf

import numpy as np
import pytest

from streamred.batch.algorithms import enumeration
from streamred.batch.algorithms.enumeration import enumerate_reducts
from streamred.batch.algorithms.searches import Search
from streamred.batch.covers import pairs, whole_index
from streamred.batch.covers.table import DecisionTable
from testkit import planted
from tests.batch.small_tables import Case

TOLERANCES = [0.0, 0.2]


def minimal(sufficient, keep=()):
    sets = [set(subset) for subset in sufficient if set(keep) <= set(subset)]
    return [sorted(one) for one in sets if not any(other < one for other in sets)]


@cache
def case_of(seed, tolerance):
    case = Case(seed, objects=14 + seed % 5 * 3)
    return case.table, case.sufficient_sets(tolerance)


def assert_true_to_its_claims(found, truth):
    assert all(reduct in truth for reduct in found.reducts)
    assert found.reducts == [reduct for reduct in truth if reduct in found.reducts]
    assert all(r in found.reducts for r in truth if len(r) <= found.complete_up_to)
    assert found.cut_by or found.reducts == truth


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_exhaustive_search(seed, tolerance):
    table, sufficient = case_of(seed, tolerance)
    for keep in [], [2], [0, 5], [*range(7)]:
        found = enumerate_reducts(Search(table, keep=keep, tolerance=tolerance), inf, inf)
        assert (found.reducts, found.cut_by) == (minimal(sufficient, keep), None)


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("seed", range(12))
def test_a_list_cut_by_the_limit_or_a_size_has_the_shortest(seed, tolerance):
    table, sufficient = case_of(seed, tolerance)
    truth, goal = minimal(sufficient), Search(table, tolerance=tolerance)
    fewer = []
    for limit in range(1, len(truth) + 2):
        found = enumerate_reducts(goal, limit, inf)
        assert all(reduct in found.reducts for reduct in fewer)
        fewer = found.reducts
        assert_true_to_its_claims(found, truth)
        assert [*map(len, found.reducts)] == [*map(len, truth[:limit])]
        assert found.cut_by == ("limit" if limit < len(truth) else None)
    for longest in range(1, 8):
        found = enumerate_reducts(goal, inf, inf, longest)
        assert_true_to_its_claims(found, truth)
        assert found.reducts == [reduct for reduct in truth if len(reduct) <= longest]


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("seed", range(6))
def test_a_list_cut_at_any_moment_claims_only_what_is_true(seed, tolerance, monkeypatch):
    table, sufficient = case_of(seed, tolerance)
    truth, cuts = minimal(sufficient), set()
    for ticks in 0, 2, 5, 11, 20, 30, 1000:
        monkeypatch.setattr(enumeration, "monotonic", count().__next__)
        found = enumerate_reducts(Search(table, tolerance=tolerance), inf, ticks, None, truth[-1:])
        assert_true_to_its_claims(found, truth)
        assert truth[-1] in found.reducts
        cuts.add(found.cut_by)
    assert cuts == {"time", None}


@pytest.mark.parametrize("tolerance", [0.0, 0.01, 0.3])
def test_counter_examples_spare_the_table_most_questions(tolerance, monkeypatch):
    """The table is long enough for several blocks of words, and for pairs to be replaced."""
    values = np.floor(planted.plant(1500, attributes=12)[0] * 2)
    labels = np.random.default_rng(0).integers(3, size=len(values))
    masks = np.arange(2**12)
    sets = [np.flatnonzero(mask >> np.arange(12) & 1).tolist() for mask in masks]
    codes = (values - values.min()).astype(np.int64) * 32 ** np.arange(12)

    def positive(subset):
        blocks = np.unique(codes[:, subset].sum(axis=1), return_inverse=True)[1]
        counts = np.bincount(blocks * 3 + labels, minlength=3 * len(labels)).reshape(-1, 3)
        return counts[np.count_nonzero(counts, axis=1) == 1].sum()

    kept = np.array([*map(positive, sets)])
    suffices = kept[-1] - kept <= tolerance * kept[-1] + 1e-9
    truth = [
        sets[mask]
        for mask in masks[suffices]
        if not any(suffices[mask ^ 1 << attribute] for attribute in sets[mask])
    ]
    goal, asked = Search(DecisionTable(values, values, labels), tolerance=tolerance), []
    ask = goal.suffices
    monkeypatch.setattr(goal, "suffices", lambda cover: asked.append(cover) or ask(cover))
    assert sorted(enumerate_reducts(goal, inf, inf).reducts) == sorted(truth)
    assert len(asked) - len(truth) < np.count_nonzero(~suffices) / 4


@pytest.mark.parametrize("pairs_per_row", [0.05, 2, 16])
@pytest.mark.parametrize("tolerance", [0.0, 0.05])
def test_lists_of_pairs_answer_as_the_definition_does(tolerance, pairs_per_row, monkeypatch):
    """With few pairs for each row, some lists are refused and the others are soon dropped."""
    monkeypatch.setattr(whole_index, "LEAST_TILED_ROWS", 0)
    monkeypatch.setattr(pairs, "PAIRS_PER_ROW", pairs_per_row)
    monkeypatch.setattr("streamred.batch.algorithms.counterexamples.CELLS_LEARNT", 0)
    lo, hi, labels = planted.plant(300, attributes=9, shape="gaps", missing=0.01)
    lo[:20], hi[:20] = lo[20:40], hi[20:40]  # a boundary that no attribute removes
    overlap = np.minimum(hi[:, None], hi) - np.maximum(lo[:, None], lo)
    apart = overlap <= (0.75 + 1e-9) * (np.maximum(hi[:, None], hi) - np.minimum(lo[:, None], lo))
    apart |= (labels[:, None] == labels)[..., None]
    masks = apart @ (1 << np.arange(9))
    kept = np.array([(masks & mask).all(axis=1).sum() for mask in range(1, 2**9)])
    enough = np.flatnonzero(kept[-1] - kept <= tolerance * kept[-1] + 1e-9) + 1
    truth = minimal([np.flatnonzero(mask >> np.arange(9) & 1).tolist() for mask in enough])

    table = DecisionTable(lo, hi, labels, alpha=0.75)
    found = enumerate_reducts(Search(table, tolerance=tolerance), inf, inf)
    assert sorted(found.reducts) == sorted(truth) and len(truth) > 1


def test_more_attributes_and_reducts_than_a_word_has_bits():
    """Two of the three classes need one of 40 copies each, and the last column does for both."""
    values = np.zeros((3, 81))
    values[1, :40] = values[2, 40:80] = 1
    values[:, 80] = range(3)
    found = enumerate_reducts(Search(DecisionTable(values, values, np.arange(3))), inf, inf)
    assert found.reducts == [[80], *([a, b] for a in range(40) for b in range(40, 80))]


def test_one_class_has_the_empty_reduct_alone():
    values = np.arange(8.0).reshape(4, 2)
    found = enumerate_reducts(Search(DecisionTable(values, values + 1, np.zeros(4, int))), 1, 0)
    assert (found.reducts, found.cut_by) == ([[]], None)
