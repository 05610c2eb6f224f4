"""Exceptions against the definitions, and their ranks against labels that were flipped."""

import csv
import io
import json
import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from typer.testing import CliRunner

import streamred
from streamred.batch.exceptions import neighbourhood
from streamred.cli.main import app
from streamred.model.errors import UsageError
from tests.batch.tables import KINDS, Case
from tests.support import naive

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def check_by_definition(found, table, names, relation="jaccard"):
    """`table` is as the reference takes it, with the radii applied."""
    at, reduct = (found.scale.alpha, relation), [names.index(name) for name in found.reduct]
    rows, every = set(range(len(table))), naive.every_attribute(table)
    whole, kept = naive.positive(table, every, *at), naive.positive(table, reduct, *at)
    assert found.boundary == sorted(row + 1 for row in rows - whole)
    assert found.given_up == sorted(row + 1 for row in whole - kept)
    assert found.redundant == [
        names[a] for a in reduct if naive.positive(table, set(reduct) - {a}, *at) == kept
    ]

    ranked = found.ranked
    assert [one.doubt for one in ranked] == sorted((one.doubt for one in ranked), reverse=True)
    assert {one.object - 1 for one in ranked if one.kind != "outvoted"} == rows - kept
    for one in ranked:
        own, rival = table[one.object - 1], table[one.rival - 1]
        assert str(own[1]) == one.decision != one.rival_decision == str(rival[1])
        if one.kind == "outvoted":
            assert one.doubt >= 0.5 and one.suggested == one.rival_decision
        else:
            assert not naive.apart(own, rival, every if one.kind == "boundary" else reduct, *at)

    reach = [{y[1] for y in table if not naive.apart(x, y, reduct, *at)} for x in table]
    assert set(found.approximations) == {str(label) for _, label in table}
    for name, one in found.approximations.items():
        assert one.lower == [row + 1 for row in sorted(rows) if reach[row] == {int(name)}]
        assert one.upper == [row + 1 for row in sorted(rows) if int(name) in reach[row]]
        assert one.accuracy == len(one.lower) / len(one.upper)
        assert found.sizes[name] == (one.objects, len(one.lower), len(one.upper))


@pytest.mark.parametrize("kind", KINDS)
def test_a_tolerant_reduct_and_the_objects_that_it_keeps_are_a_bireduct(kind):
    given_up = 0
    for seed in range(10):
        case = Case(kind, seed, tolerance=0.3)
        found = streamred.exceptions(*case.arguments, **case.options)
        check_by_definition(found, case.table, case.names, case.options["relation"])
        assert not found.redundant
        given_up += len(found.given_up)
    assert given_up


@pytest.mark.parametrize("kind", KINDS)
def test_any_stated_set_has_its_own_exceptions(kind):
    for seed in range(6):
        case = Case(kind, seed)
        reduct = case.names[: 2 * seed]
        found = streamred.exceptions(*case.arguments, reduct=reduct, **case.options)
        assert found.reduct == reduct
        check_by_definition(found, case.table, case.names, case.options["relation"])


def test_by_default_they_are_those_of_the_fitted_reduct_at_its_scale():
    values, labels = load_iris(return_X_y=True)
    found, reduction = streamred.exceptions(values, labels), streamred.reduce(values, labels)
    assert (found.reduct, found.scale) == (reduction.reduct, reduction.scale) and found.given_up
    radii = [found.scale.radius.get(name, 0) for name in found.attributes]
    table = [
        ([(v - r, v + r) for v, r in zip(row, radii, strict=True)], label)
        for row, label in zip(values.tolist(), labels.tolist(), strict=True)
    ]
    check_by_definition(found, table, found.attributes)
    for same in {"result": reduction}, {"reduct": found.reduct}:
        assert streamred.exceptions(values, labels, **same).as_dict() == found.as_dict()
    assert pickle.loads(pickle.dumps(found)).ranked == found.ranked


def blobs(rows):
    random = np.random.default_rng(0)
    labels, values = random.integers(3, size=rows), random.normal(size=(rows, 12))
    values[:, :3] += 5 * np.eye(3)[labels]
    return values, labels


def parity(rows):
    """No attribute tells anything alone."""
    values = np.random.default_rng(0).choice([-3, 3], (rows, 2))
    noise = np.random.default_rng(1).normal(size=(rows, 10))
    return np.column_stack([values, np.zeros((rows, 8))]) + noise, (values.prod(axis=1) > 0) * 1


def share_found(values, labels, seed, **options):
    random, wrong = np.random.default_rng(seed), labels.copy()
    rows = random.choice(len(labels), round(0.02 * len(labels)), replace=False)
    wrong[rows] = (labels[rows] + random.integers(1, labels.max() + 1, len(rows))) % (
        labels.max() + 1
    )
    first = streamred.exceptions(values, wrong, **options).first(len(rows))
    return sum(
        one.place - 1 in rows and one.suggested == str(labels[one.place - 1]) for one in first
    ) / len(rows)


@pytest.mark.parametrize("alpha", ["auto", 0.8])
@pytest.mark.parametrize(
    ("table", "trials"),
    [
        (load_iris(return_X_y=True), 4),
        (load_wine(return_X_y=True), 4),
        (parity(1000), 1),
        (blobs(9000), 1),
    ],
    ids=["iris", "wine", "parity", "blobs"],
)
def test_flipped_labels_come_first_with_their_true_class(table, trials, alpha):
    assert np.mean([share_found(*table, seed, alpha=alpha) for seed in range(trials)]) >= 0.8


def test_values_at_both_ends_of_the_floats_cast_no_doubt():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=300)
    values = random.normal(size=(300, 2)) + np.outer(10 * labels - 5, [1, 0])
    assert streamred.exceptions(values * 2e307, labels).doubted == 0


def test_a_few_wrong_labels_in_a_dense_table_are_shown_to_cause_its_loss():
    grades = np.arange(1000) % 10
    labels = (grades > 4) ^ (np.arange(1000) < 8)  # one wrong in each of eight grades
    found = streamred.exceptions({"grade": grades}, labels.astype(int), categories=["grade"])
    assert (found.positive, found.doubted, found.undecided_without_doubted) == (200, 8, 0)


def test_a_small_class_far_from_the_rest_is_not_doubted():
    values, labels = blobs(300)
    values[:4, :3], labels[:4] = values[:4, :3] / 5 - 12, 3
    assert not {one.object for one in streamred.exceptions(values, labels).ranked} & {1, 2, 3, 4}


@pytest.mark.parametrize(("pairs", "least"), [(10**9, 1), (10**6, 0.9)])
def test_neighbours_are_the_nearest_or_in_a_long_table_mostly_so(pairs, least, monkeypatch):
    monkeypatch.setattr(neighbourhood, "PAIRS", pairs)
    random = np.random.default_rng(0)
    values = random.random((2000, 3), np.float32)
    values[:, 2] = random.integers(3, size=2000)
    space = neighbourhood.Space(values, np.ones(3, np.float32), np.array([False, False, True]))
    found, distances = neighbourhood.nearest_rows(space)
    apart = np.minimum(abs(values[:, None] - values), 1).sum(axis=2) + np.diag([np.inf] * 2000)
    assert np.allclose(np.take_along_axis(apart, found, 1), distances)
    assert all(len(set(row)) == len(row) for row in found.tolist())
    assert np.isclose(np.sort(apart)[:, 0], distances[:, 0]).mean() >= least


TABLE = "# made up\nid,a,b,class\np,1,1,x\nq,1,1,=y\n\nbad,1,1,\nr,2,1,x\ns,2,2,=y\nt,3,1,x\n"


@pytest.fixture
def run(tmp_path):
    def invoke(*options, text=TABLE):
        (tmp_path / "t.csv").write_text(text)
        arguments = ["exceptions", str(tmp_path / "t.csv"), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return invoke


def test_the_command_gives_lines_of_the_file_in_each_format(run):
    options = "--alpha=0.8", "--reduct=a", "--header=2"
    result = json.loads(run(*options, "--json"))
    told = {e["object"]: (e["place"], e["kind"], e["rival_place"]) for e in result["exceptions"]}
    assert (
        told.items()
        >= {
            "p": (3, "boundary", 4),
            "q": (4, "boundary", 3),
            "r": (7, "given_up", 8),
            "s": (8, "given_up", 7),
        }.items()
    )
    assert result["unit"] == "line" and result["approximations"]["x"]["lower"] == ["t"]
    rows = list(csv.DictReader(io.StringIO(run(*options, "--csv", "--limit=3"))))
    assert [row["object"] for row in rows] == list(told)[:3]
    assert "'=y" in {row["decision"] for row in rows}
    text = run(*options, "--limit=1")
    assert "They decide 1 of 5 objects." in text and f"and {len(told) - 1} more" in text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rows", ["1,x\n", "1,x\n2,x\n", "1,x\n1,y\n", "1e308,x\n-1e308,y\n0,x\n"])
def test_the_smallest_tables_get_an_answer(run, rows):
    result = json.loads(run("--json", text=f"a,class\n{rows}"))
    assert sum(one["objects"] for one in result["approximations"].values()) == rows.count("\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--csv", "--json"], "two formats"),
        (["--reduct=a", "--result=r"], "Choose one"),
        (["--reduct=c"], "'c' is not an"),
    ],
)
def test_a_wrong_option_is_refused(run, options, message):
    with pytest.raises(UsageError, match=message):
        run("--header=2", *options)


def test_a_limit_of_0_is_none_as_in_the_command():
    found = streamred.exceptions(*load_iris(return_X_y=True), alpha=0.5)
    assert found.first(0) == found.ranked != []
    with pytest.raises(UsageError, match="limit: -1"):
        found.first(-1)


def test_the_labels_in_doubt_are_counted_apart_from_those_that_they_drag_along(run):
    rows = "".join(f"{n // 20},{'pq'[(n >= 20) ^ (n == 3)]}\n" for n in range(40))
    text = run("--alpha=0.8", text=f"a,class\n{rows}")
    assert "Boundary: 20" in text and "Labels in doubt: 1 " in text


def test_a_weak_scale_is_told_in_one_sound_sentence(run):
    text = run("--alpha=0.8", "--radius=a=1", "--tolerance=0.9", "--header=2")
    assert "tolerance 0.9, with radii, so the proof says little" in text
