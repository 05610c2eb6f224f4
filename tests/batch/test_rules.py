"""Core values and minimal rules."""

import csv
import io

import numpy as np
import pytest

from streamred.batch.library import rules
from streamred.batch.rules.deciding import covering, tiled
from testkit import planted
from tests.batch.tables import KINDS, SEVEN_ROWS, Case
from tests.support import naive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_seven_rows_of_guan_and_others(tmp_path):
    (tmp_path / "t.csv").write_text(SEVEN_ROWS)
    found = rules(tmp_path / "t.csv")
    assert found.reduct == ["a", "b", "d"]
    cores = {"u1": ["b"], "u2": ["a"], "u3": ["a"], "u4": ["b", "d"], "u5": ["d"]}
    assert found.core_values == cores | {"u6": [], "u7": []}
    assert rules(tmp_path / "t.csv", keep="c").core_values == found.core_values
    assert [(str(rule), rule.support) for rule in found.rules] == [
        ("d = 2 -> 2", 3),
        ("a = 1 and b = 0 -> 1", 2),
        ("a = 0 -> 0", 1),
        ("b = 1 and d = 1 -> 0", 1),
    ]


def matching(case, conditions):
    def fits(values, name, value):
        interval = value if isinstance(value, tuple) else (value, value)
        return naive.similar(values[case.names.index(name)], interval, 0.3, case.papers.relation)

    return {
        row
        for row, (values, _) in enumerate(case.table)
        if all(fits(values, *condition) for condition in conditions.items())
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_rules_are_certain_minimal_and_decide_the_positive_region(kind, seed):
    case = Case(kind, seed, tolerance=0.2 * (seed % 3 == 2))
    found = rules(*case.arguments, **case.options)
    reduct = case.columns(found.reduct)
    positive = case.papers.positive(reduct)
    without = {a: case.papers.positive({*reduct} - {a}) for a in reduct}
    assert found.core_values == {
        row + 1: case.named(a for a in reduct if row in positive - without[a])
        for row in range(len(case.table))
    }
    decided = set()
    for rule in found.rules:
        rows = matching(case, rule.conditions)
        assert {str(case.table[row][1]) for row in rows} == {rule.decision}
        assert rule.support == len(rows)
        for spare in rule.conditions:
            wider = matching(case, {k: v for k, v in rule.conditions.items() if k != spare})
            assert len({case.table[row][1] for row in wider}) > 1
        decided |= rows
    assert decided >= positive
    assert found.decided == len(positive)


@pytest.mark.parametrize(
    ("relation", "alpha"), [("jaccard", 0), ("jaccard", 0.6), ("dominance", 0.3)]
)
def test_rules_on_rare_and_common_values_of_any_width(relation, alpha):
    random = np.random.default_rng(0)
    lo = random.normal(size=(150, 4)).round(1) + np.array([0, 1e9, 0, 0])
    hi = lo + random.lognormal(-1, size=lo.shape).round(1)
    idle, absent = random.random((2, *lo.shape)) < [[[0.2]], [[0.01]]]
    lo[idle] = hi[idle] = 0
    lo[absent] = hi[absent] = np.nan
    labels = random.integers(3, size=150)
    found = rules((lo, hi), labels, alpha=alpha, relation=relation)
    decided = set()
    for rule in found.rules:
        rows = range(150)
        for name, value in rule.conditions.items():
            value, at = value if isinstance(value, tuple) else (value, value), int(name[1:])
            cells = {row: None if absent[row, at] else (lo[row, at], hi[row, at]) for row in rows}
            rows = [row for row in rows if naive.similar(cells[row], value, alpha, relation)]
        assert (rule.support, {*labels[rows]}) == (len(rows), {int(rule.decision)})
        decided.update(rows)
    assert len(decided) >= found.decided > 30


@pytest.mark.parametrize(
    ("shape", "attributes", "options"),
    [
        ("plain", 12, {"alpha": 0.7}),
        ("plain", 3, {"alpha": 0.6}),  # a boundary, and many core values
        ("gaps", 12, {"alpha": 0.8}),
        ("points", 12, {"alpha": 0.7}),
        ("plain", 9, {"alpha": 0.1, "relation": "dominance"}),
    ],
)
def test_tiles_give_the_same_rules(shape, attributes, options, monkeypatch):
    lo, hi, labels = planted.plant(900, attributes=attributes, shape=shape)
    expected, calls = rules((lo, hi), labels, **options).rules, []

    def in_tiles(*arguments):
        calls.append(tiled.choose_in_tiles(*arguments))
        return calls[-1]

    monkeypatch.setattr(covering, "choose_in_tiles", in_tiles)
    monkeypatch.setattr(covering, "LEAST_TILED_WORK", 0)
    monkeypatch.setattr(covering, "MOST_AHEAD", 2)
    monkeypatch.setattr(tiled, "MATCHES_KEPT", 2)
    assert rules((lo, hi), labels, **options).rules == expected
    assert calls[0].supports.min() <= 2 < calls[0].supports.max()


def test_support_is_counted_beyond_one_word_of_rows():
    table = np.random.default_rng(0).integers(3, size=(1000, 4))
    labels = np.where(table[:, 0] == 0, 0, table[:, 2])
    for rule in rules(table, labels, alpha=0.8).rules:
        rows = np.all([table[:, int(a[1:])] == v for a, v in rule.conditions.items()], axis=0)
        assert (rule.support, {*labels[rows]}) == (rows.sum(), {int(rule.decision)})


@pytest.mark.parametrize("core_values", [False, True])
def test_no_cell_of_the_csv_is_a_formula(core_values):
    columns = {"id": ["@a", "b", "c"], "=name": ["=1+1", "+x;=2", "=1+1"], "n": [-1, -1, 2]}
    text = rules(columns | {"class": ["-a", "@b", "c"]}).to_csv(core_values=core_values)
    cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
    assert {"'=name", "'=1+1", "'+x;=2", "'-a", "'@b", "-1"} <= cells
    assert not [cell for cell in cells - {"-1"} if cell.startswith(tuple("=+-@"))]


def test_a_repeated_id_does_not_hide_an_object():
    found = rules({"id": ["a", "b", "b"], "x": [1, 2, 3], "class": [1, 2, 3]})
    assert list(found.core_values) == ["a", "b", "b #3"]
