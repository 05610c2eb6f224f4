"""`all_reducts`, with the settings and scales that a user gives it."""

import pickle
from itertools import combinations

import numpy as np
import pytest

import streamred
from streamred.sample import WEATHER
from tests.batch.tables import KINDS, Case
from tests.support import naive


def by_definition(case, columns, keep, tolerance):
    def positive(attributes):
        return len(naive.positive(case.table, attributes, 0.3, case.options["relation"]))

    found, least = [], (1 - tolerance) * positive(columns) - 1e-9
    for subset in (s for size in range(len(columns) + 1) for s in combinations(columns, size)):
        is_new = set(keep) <= set(subset) and not any(set(r) <= set(subset) for r in found)
        if is_new and positive(subset) >= least:
            found.append(subset)
    return [*map(case.named, found)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_the_definition_under_keep_exclude_and_tolerance(kind, seed):
    keep, tolerance = [0] * (seed % 2), 0.15 * (seed % 3 == 0)
    case = Case(kind, seed, keep, tolerance)
    columns = [column for column in range(min(len(case.names), 8)) if column != 1]
    exclude = [name for name in case.names if name not in case.named(columns)]
    found = streamred.all_reducts(*case.arguments, exclude=exclude, **case.options)
    assert found.complete
    assert found.reducts == by_definition(case, columns, keep, tolerance)
    assert found.default.reduct in found.reducts


def test_by_default_they_are_the_reducts_at_the_scale_that_reduce_fits():
    one, found = streamred.reduce(WEATHER), streamred.all_reducts(WEATHER)
    assert one.is_fitted and found.scale == one.scale
    assert found.default.reduct == one.reduct and one.reduct in found.reducts
    for reduct in combinations(one.attributes, 2):
        claim = found.as_dict() | {"reduct": reduct}
        assert bool(streamred.verify(WEATHER, result=claim)) == ([*reduct] in found.reducts)
    assert pickle.loads(pickle.dumps(found)).as_dict() == found.as_dict()


@pytest.mark.parametrize(("values", "is_fitted"), [(4, False), (40, True)])
def test_small_counts_are_listed_exactly_and_measurements_are_not(values, is_fitted):
    random = np.random.default_rng(0)
    table = random.integers(values, size=(300, 6))
    classes = table[:, 0] + table[:, 1] + random.normal(size=300) > values
    assert streamred.reduce(table, classes).is_fitted
    assert streamred.all_reducts(table, classes).default.is_fitted == is_fitted


@pytest.mark.parametrize("options", [{"limit": 2.5}, {"limit": "all"}, {"time_limit": "1m"}])
def test_limits_that_are_no_numbers_are_refused(options):
    with pytest.raises(streamred.StreamredError, match="limit"):
        streamred.all_reducts(WEATHER, **options)


def test_a_list_serves_as_a_result():
    found = streamred.all_reducts(WEATHER, alpha=0.8, limit=2)
    assert streamred.verify(WEATHER, result=found).reduct == found.default.reduct
    assert streamred.exceptions(WEATHER, result=found).scale == found.scale
