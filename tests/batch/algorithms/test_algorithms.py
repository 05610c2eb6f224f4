"""Each algorithm against a literal reading of its paper."""

import os
from pathlib import Path

import numpy as np
import pytest

from streamred.batch.covers import partitions
from streamred.batch.covers.tiles import RIVALS
from streamred.batch.covers.whole_index import WholeIndex
from streamred.batch.library import reduce, verify
from streamred.model.errors import UsageError
from tests.batch.tables import KINDS, Case
from tests.support import naive

WHOLE_TABLE = "car", "cear", "granularity", "mag-qpr", "bgrap", "bgrag"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def check_proof(case, found):
    papers, reduct = case.papers, case.columns(found.reduct)
    positive = papers.positive(papers.every)
    assert (found.objects, found.positive) == (len(case.table), len(positive))
    kept = len(papers.positive(reduct)) / len(positive) if positive else 1
    assert found.kept == pytest.approx(kept)
    if found.algorithm in ("cear", "granularity", "bgrag"):
        assert found.witnesses == {}
        return
    if found.algorithm == "auto" and papers.tolerance:
        return  # the engine's witnesses are then examples only
    assert set(found.witnesses) >= set(found.reduct) - set(case.named(papers.keep))
    for name, (first, second) in found.witnesses.items():
        x, y = first - 1, second - 1
        assert case.named(papers.apart[x][y] & set(reduct)) == [name]
        assert case.table[x][1] != case.table[y][1]
        assert {x, y} & positive


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_named_algorithms_choose_as_published(kind, seed):
    case = Case(kind, seed, keep=[1] if seed % 4 == 3 else [])
    for algorithm in WHOLE_TABLE:
        found = reduce(*case.arguments, algorithm=algorithm, **case.options)
        measure = case.papers.measure_of(algorithm)
        assert found.reduct == case.named(case.papers.reduct(algorithm)), algorithm
        assert case.papers.is_reduct(measure, case.columns(found.reduct)), algorithm
        assert found.core == case.named(case.papers.core(measure)), algorithm
        check_proof(case, found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_incremental_algorithms_choose_as_published(kind, seed):
    case = Case(kind, seed, keep=[0] if seed % 4 == 3 else [])
    for base, size in (1, 1), (8, 1), (4, 4), (9, 2), (100, 5):
        steps = {"algorithm": "siar"} if size == 1 else {"algorithm": "giar", "group_size": size}
        found = reduce(*case.arguments, base=base, **steps, **case.options)
        assert found.reduct == case.named(case.papers.incremental(base, size)), (base, size)
        check_proof(case, found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("tolerance", [0, 0.2])
def test_tolerance_and_keep_are_honoured(kind, seed, tolerance):
    case = Case(kind, seed, keep=[0] * (seed % 2), tolerance=tolerance)
    for algorithm in "auto", "smallest", "car", "mag-qpr", "bgrap":
        found = reduce(*case.arguments, algorithm=algorithm, **case.options)
        assert case.papers.is_reduct(case.papers.boundary, case.columns(found.reduct)), algorithm
        if algorithm in WHOLE_TABLE:
            assert found.reduct == case.named(case.papers.reduct(algorithm)), algorithm
        check_proof(case, found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", ["car", "cear", "granularity"])
def test_the_trace_has_the_published_significances(kind, algorithm):
    compared = 0
    for seed in range(6):
        case = Case(kind, seed)
        measure, chosen = case.papers.measure_of(algorithm), []
        scale = len(case.table) ** 2 if algorithm == "granularity" else 1
        for step in reduce(*case.arguments, algorithm=algorithm, **case.options).trace:
            for name, significance in step.significances.items():
                fall = measure(chosen) - measure(chosen + case.columns([name]))
                assert significance == pytest.approx(fall / scale, abs=1e-8)
                compared += 1
            chosen = sorted(set(chosen) ^ set(case.columns(step.attributes)))
            assert step.positive == len(case.papers.positive(chosen))
            assert step.score == pytest.approx(measure(chosen) / scale, abs=1e-8)
    assert compared


@pytest.mark.parametrize("seed", range(4))
def test_a_partition_cut_into_pieces_and_passes_gives_the_same(seed, monkeypatch):
    monkeypatch.setattr(partitions, "CELLS_PER_PIECE", 1)
    monkeypatch.setattr(partitions, "SLOTS_PER_PASS", 7)
    case = Case("nominal", seed)
    for algorithm in WHOLE_TABLE:
        found = reduce(*case.arguments, algorithm=algorithm, **case.options)
        assert found.reduct == case.named(case.papers.reduct(algorithm))


@pytest.mark.parametrize("values", [3, 40, 700])
@pytest.mark.parametrize("algorithm", ["auto", "car", "mag-qpr", "bgrap", "siar", "giar"])
def test_a_long_table_has_a_reduct_by_the_count_of_distinct_rows(values, algorithm):
    random = np.random.default_rng(values)
    table = random.integers([values, 3, 3, 3, 2, 4] * 3, size=(17_000, 18)) - (values == 40)
    table[:300] = table[300:600]
    labels = (table[:, 1] + table[:, 5] + (random.random(len(table)) < 0.02)) % 3

    def positive(columns):
        blocks = np.unique(table[:, columns], axis=0, return_inverse=True)[1].ravel()
        kinds = np.bincount(np.unique(blocks * 3 + labels) // 3)
        return (kinds[blocks] == 1).sum()

    found = reduce(table, labels, algorithm=algorithm, alpha=0.8)
    reduct = [int(name[1:]) for name in found.reduct]
    assert positive(reduct) == positive(list(range(18))) == found.positive < len(table)
    for column in reduct:
        x, y = (number - 1 for number in found.witnesses[f"x{column}"])
        assert [c for c in reduct if table[x, c] != table[y, c]] == [column]
        assert labels[x] != labels[y]
        assert positive([c for c in reduct if c != column]) < found.positive


def test_equal_rows_are_counted_without_visiting_their_pairs():
    random = np.random.default_rng(0)
    values, labels = random.choice([0, 1, 2, np.nan], size=(400, 2)), random.integers(3, size=400)
    index = WholeIndex(values, values, labels, "jaccard", 0.8)
    index.label_counts = None  # the visit of every pair
    differ = np.abs(values[:, None] - values[None]) > 0
    rivals = ~differ.any(axis=2) & (labels[:, None] != labels)
    assert (index.tally([0, 1], np.arange(400), RIVALS, np.square) == rivals.sum(axis=1)).all()


@pytest.mark.parametrize("seed", range(3))
def test_auto_prefers_the_causes_to_noise_that_tells_everything_apart(seed):
    random = np.random.default_rng(seed)
    table = random.integers([200] * 8 + [3] * 2, size=(3000, 10))
    assert reduce(table, table[:, 8] + table[:, 9]).reduct == ["x8", "x9"]


def test_exclude_is_absence_and_radius_is_width():
    case = Case("nominal", 3)
    values, labels = case.lo, case.labels
    radius = np.array([0, 0.9] + [0] * (len(case.names) - 2))
    by_hand = (values - radius)[:, 1:], (values + radius)[:, 1:]
    for algorithm in "auto", *WHOLE_TABLE, "siar", "giar", "smallest":
        options = {"algorithm": algorithm, "alpha": 0.1}
        found = reduce(values, labels, exclude="x0", radius={"x1": 0.9}, **options)
        expected = reduce(by_hand, labels, names=case.names[1:], **options)
        assert (found.reduct, found.positive) == (expected.reduct, expected.positive)
        assert found.attributes == case.names[1:]


@pytest.mark.parametrize("algorithm", ["auto", "smallest"])
def test_cost_chooses_between_copies(algorithm):
    table = np.array([[0, 0], [1, 1]])
    assert reduce(table, [0, 1], algorithm=algorithm, cost={"x0": 5}).reduct == ["x1"]
    assert reduce(table, [0, 1], algorithm=algorithm, cost={"x1": 5}).reduct == ["x0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "car", "cost": {"x0": 2}}, "cost: car chooses as published"),
        ({"algorithm": "cear", "tolerance": 0.1}, "tolerance: .* cear preserves another"),
        ({"algorithm": "siar", "tolerance": 0.1}, "tolerance: siar rests on theorems"),
        ({"algorithm": "car", "time_limit": 3}, "It is for smallest"),
        ({"algorithm": "giar", "group_size": 0}, "Use 1 or more"),
        ({"algorithm": "magqpr"}, "Did you mean 'mag-qpr'"),
        ({"tolerence": 0.1}, "Did you mean 'tolerance'"),
        ({"names": ["a", "a"]}, "all different"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        reduce(np.eye(2), [0, 1], **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_verify_agrees_with_the_definition(kind, seed):
    case = Case(kind, seed)
    papers, random = case.papers, np.random.default_rng(seed)
    guesses = [np.flatnonzero(random.random(len(case.names)) < 0.7).tolist() for _ in range(4)]
    for columns in [], papers.reduct("car"), *guesses:
        found = verify(*case.arguments, reduct=case.named(columns), **case.options)
        assert bool(found) == naive.is_reduct(case.table, columns, 0.3, papers.relation)
        lost = papers.positive(papers.every) - papers.positive(columns)
        assert (found.lost, found.sufficient) == (len(lost), not lost)
        if lost:
            x, y = (number - 1 for number in found.confusion.objects)
            assert x in lost and case.table[x][1] != case.table[y][1]
            assert found.confusion.told_apart_by == case.named(sorted(papers.apart[x][y]))
            assert papers.apart[x][y].isdisjoint(columns)
        else:
            spare = [a for a in columns if papers.suffices(papers.boundary, {*columns} - {a})]
            assert found.redundant == case.named(spare)
        for other in "cear", "bgrag":
            found = verify(
                *case.arguments, reduct=case.named(columns), algorithm=other, **case.options
            )
            assert bool(found) == papers.is_reduct(papers.measure_of(other), columns)


@pytest.mark.skipif("STREAMRED_DATA" not in os.environ, reason="STREAMRED_DATA names no folder")
def test_student_performance_takes_the_published_rounds():
    path = Path(os.environ["STREAMRED_DATA"], "nominal", "student_por.csv")
    found = reduce(path, algorithm="mag-qpr")

    def numbers(names):
        return [found.attributes.index(name) + 1 for name in names]

    rounds = [numbers(step.attributes) for step in found.trace if step.action == "add"]
    assert rounds == [[32, 30, 31, 3], [7, 26, 28, 25, 29, 9, 5]]
    assert numbers(found.reduct) == sorted([32, 30, 31, 7, 26, 28, 25])
