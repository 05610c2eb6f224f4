"""The properties that the authors of relative granularity prove of it."""

from itertools import combinations

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from streamred.batch.algorithms.searches import Search
from streamred.batch.covers.measures import GRANULARITY
from streamred.batch.covers.table import DecisionTable
from tests.batch.published import Papers
from tests.support import naive

WIDTH = 3
intervals = st.tuples(st.integers(0, 6), st.integers(0, 4)).map(lambda v: (v[0], v[0] + v[1]))
objects = st.tuples(st.lists(intervals, min_size=WIDTH, max_size=WIDTH), st.integers(0, 2))
tables = st.lists(objects, min_size=2, max_size=12)
alphas = st.sampled_from([0, 0.1, 0.25, 0.5, 0.75, 0.9])
subsets = st.sets(st.integers(0, WIDTH - 1))
steady = settings(
    deadline=None, derandomize=True, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)


def build(rows, alpha):
    bounds = np.array([values for values, _ in rows], float)
    labels = np.array([label for _, label in rows])
    return DecisionTable(bounds[..., 0], bounds[..., 1], labels, "dominance", alpha)


def granularity(rows, alpha, attributes):
    return build(rows, alpha).cover(attributes).score(GRANULARITY)


@steady
@given(tables, alphas, subsets)
def test_it_is_the_definition(rows, alpha, some):
    assert granularity(rows, alpha, some) == Papers(rows, alpha, "dominance").granularity(some)


@steady
@given(tables, alphas, subsets, subsets)
def test_it_falls_as_attributes_are_added(rows, alpha, some, more):
    assert granularity(rows, alpha, some | more) <= granularity(rows, alpha, some)


@steady
@given(tables, alphas, alphas, subsets)
def test_it_rises_with_alpha(rows, one, other, some):
    assert granularity(rows, min(one, other), some) <= granularity(rows, max(one, other), some)


@steady
@given(tables, alphas, subsets)
def test_it_is_zero_exactly_on_a_consistent_table(rows, alpha, some):
    consistent = len(naive.positive(rows, some, alpha, "dominance")) == len(rows)
    assert (granularity(rows, alpha, some) == 0) == consistent


@steady
@given(tables, alphas)
def test_on_a_consistent_table_its_reducts_are_those_of_the_positive_region(rows, alpha):
    assume(len(naive.positive(rows, range(WIDTH), alpha, "dominance")) == len(rows))
    search = Search(build(rows, alpha), GRANULARITY)
    reducts = [
        some
        for size in range(WIDTH + 1)
        for some in combinations(range(WIDTH), size)
        if search.suffices(search.table.cover(some)) and len(search.core(some)) == size
    ]
    assert reducts == naive.all_reducts(rows, alpha, "dominance")
