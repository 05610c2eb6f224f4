import sys

import numpy as np
import pytest

from streamred.batch.algorithms.smallest import smallest
from streamred.batch.covers.table import DecisionTable
from streamred.model.errors import UsageError
from tests.batch.small_tables import Case


@pytest.mark.parametrize("tolerance", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_exhaustive_search(seed, tolerance):
    case = Case(seed)
    sufficient = case.sufficient_sets(tolerance)
    whole_costs = case.random.integers(1, 9, size=7).astype(float)
    for keep, costs in (
        ([], np.ones(7)),
        ([2], np.ones(7)),
        ([], np.full(7, 2.5)),
        ([], whole_costs),
        ([0, 5], case.random.uniform(0.001, 0.02, size=7)),
    ):
        result = smallest(case.table, keep, costs, tolerance)
        allowed = [subset for subset in sufficient if set(keep) <= set(subset)]
        assert result.reduct in allowed
        assert result.cost == pytest.approx(min(costs[subset].sum() for subset in allowed))
        assert result.cost == pytest.approx(costs[result.reduct].sum())
        assert result.proven and result.bound == result.cost


@pytest.mark.parametrize("tolerance", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("longest_walked", [0, 7])
def test_without_time_it_gives_a_reduct_and_claims_no_proof(
    seed, tolerance, longest_walked, monkeypatch
):
    monkeypatch.setattr("streamred.batch.algorithms.smallest.LONGEST_WALKED", longest_walked)
    case = Case(seed)
    sufficient = case.sufficient_sets(tolerance)
    result = smallest(case.table, tolerance=tolerance, time_limit=0)
    assert result.reduct in sufficient
    assert not any(set(subset) < set(result.reduct) for subset in sufficient)
    assert not result.proven
    assert result.bound <= min(map(len, sufficient))


def test_one_class_needs_no_attribute():
    values = np.arange(8.0).reshape(4, 2)
    result = smallest(DecisionTable(values, values + 1, np.zeros(4, int)))
    assert (result.reduct, result.cost, result.proven) == ([], 0, True)


def test_costs_too_far_apart_for_a_proof_are_refused():
    with pytest.raises(UsageError, match="too far apart"):
        smallest(Case(0).table, costs=np.array([1e-9, 1, 1, 1, 1, 1, 1]))


def test_a_missing_solver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[smallest\]'"):
        smallest(Case(0).table, costs=np.arange(1.0, 8))
