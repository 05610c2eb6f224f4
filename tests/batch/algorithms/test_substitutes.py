import numpy as np
import pytest

from streamred import reduce
from streamred.batch.algorithms.substitutes import substitutes
from streamred.batch.covers.table import DecisionTable
from tests.batch.small_tables import Case


@pytest.mark.parametrize("tolerance", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_exhaustive_search(seed, tolerance):
    case = Case(seed)
    sufficient = case.sufficient_sets(tolerance)
    reduct = sufficient[0]
    spares = [a for a in case.columns if a not in reduct]
    found = substitutes(case.table, reduct, tolerance=tolerance)
    assert list(found) == reduct
    for failed, answer in found.items():
        rest = [a for a in reduct if a != failed]
        assert answer.kept_without == pytest.approx(case.positive(rest) / case.whole)
        assert answer.kept_at_best == pytest.approx(case.positive(rest + spares) / case.whole)
        if singles := [[a] for a in spares if sorted([*rest, a]) in sufficient]:
            assert answer.options == singles
        elif sorted(rest + spares) in sufficient:
            [team] = answer.options
            assert failed not in team and sorted(rest + team) in sufficient
            assert all(sorted({*rest, *team} - {a}) not in sufficient for a in team)
        else:
            assert answer.options == []


def test_copies_teams_and_irreplaceable_attributes():
    a, b, c = (np.arange(8) >> bit & 1 for bit in range(3))
    values = np.column_stack([a, b, c, a, a, b & c, b & 1 - c]).astype(float)
    table = DecisionTable(values, values, a ^ b ^ c)
    found = substitutes(table, [0, 1, 2], costs=np.array([1, 1, 1, 5, 2, 1, 1.0]))
    assert found[0].options == [[4], [3]]
    assert found[1].options == [[5, 6]]
    assert found[2].options == [] and found[2].kept_at_best == 0.5
    assert substitutes(table, [0, 1, 2, 3])[3].options == [[]]


def sensors():
    """`flow` shows a leak, and `spare` is its copy. `noise` tells all rows apart, as any might."""
    random = np.random.default_rng(0)
    labels = random.choice(["none", "leak", "hot"], 600)
    flow, heat = (6.0 * (labels == name) + random.normal(size=600) for name in ("leak", "hot"))
    spare, noise = 2 * flow + random.normal(0, 0.1, 600), random.normal(size=600)
    return {"unused": noise, "flow": flow, "heat": heat, "spare": spare, "noise": noise}, labels


def test_a_substitute_is_found_by_prediction_and_has_its_own_accuracy():
    found = reduce(*sensors(), exclude="unused", keep=["flow", "heat"])
    flow, heat = found.substitutes["flow"], found.substitutes["heat"]
    assert found.is_fitted and flow.options == [["spare"]] and flow.refused is None
    assert flow.evidence[0].accuracy == pytest.approx(found.evidence.accuracy, abs=0.02)
    assert flow.evidence[0].worst_loss < 0.03
    assert heat.options == [] and heat.refused.accuracy < 0.75
    assert heat.refused.worst_class in ("hot", "none") and heat.refused.worst_loss > 0.3


@pytest.mark.filterwarnings("ignore:Continuous")
def test_what_restores_an_exact_reduct_is_not_offered_if_it_predicts_poorly():
    table, labels = sensors()
    found = reduce(table, labels, attributes=["flow", "spare", "noise"], alpha=0.8, keep="flow")
    assert substitutes(found.scaled.table, [0])[0].options == [[1], [2]]
    assert found.substitutes["flow"].options == [["spare"]]
