"""Tables as users bring them, and the cases that trip up users of other tools."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamred.batch.algorithms.catalogue import ALGORITHMS
from streamred.batch.library import reduce, rules, verify
from streamred.batch.loading import load
from streamred.model.errors import DataError, UsageError

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


@every_algorithm
def test_a_numeric_class_is_a_class(algorithm):
    frame = pd.DataFrame({"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "grade": [1.0, 1, 2.5, 2.5]})
    found = reduce(frame, algorithm=algorithm)
    assert (found.reduct, found.attributes, found.dependency) == (["a"], ["a", "b"], 1)


@every_algorithm
def test_a_missing_cell_is_no_difference(algorithm):
    frame = pd.DataFrame({"a": ["x", None, "y", "y"], "b": [1, 2, 3, 3], "class": list("pqrr")})
    assert reduce(frame, algorithm=algorithm).reduct == ["b"]


@every_algorithm
def test_28_rows_by_121_columns(algorithm):
    table = np.random.default_rng(1).integers(2, size=(28, 121))
    found = reduce(table, algorithm=algorithm, time_limit=0 if algorithm == "smallest" else None)
    columns = [int(name[1:]) for name in found.reduct]

    def decides(some):
        return len({*map(tuple, table[:, some])}) == len({*map(tuple, table[:, [*some, 120]])})

    assert len(found.attributes) == 120 and decides(columns)
    assert not any(decides([c for c in columns if c != spare]) for spare in columns)


@every_algorithm
@pytest.mark.filterwarnings("ignore:The class")
def test_one_attribute_one_class_and_one_row(algorithm):
    assert reduce(np.array([[1], [2]]), ["p", "q"], algorithm=algorithm).reduct == ["x0"]
    for table, classes, status in (
        ([[1], [2]], ["p", "p"], "one_class"),
        ([[1]], ["p"], "one_class"),
        ([[1], [1]], ["p", "q"], "no_positive_region"),
    ):
        found = reduce(np.array(table), classes, algorithm=algorithm)
        assert (found.reduct, found.status, found.core) == ([], status, [])
        assert found.as_dict(trace=True, substitutes=True)["witnesses"] == {}


@every_algorithm
def test_of_duplicate_columns_one_stays(algorithm):
    found = reduce(np.array([[0, 0, 7], [1, 1, 7], [2, 2, 7]]), [0, 1, 1], algorithm=algorithm)
    assert found.reduct in (["x0"], ["x1"])
    assert found.core == []
    assert len(found.substitutes[found.reduct[0]].options) == 1


def test_rules_of_one_attribute_and_of_none():
    frame = pl.DataFrame({"sky": ["sun", "rain", "sun"], "play": ["yes", "no", "yes"]})
    assert [*map(str, rules(frame).rules)] == ["sky = sun -> yes", "sky = rain -> no"]
    assert [*map(str, rules(frame[[0, 2]]).rules)] == ["always -> yes"]
    assert rules(np.array([[1], [1]]), [0, 1]).rules == []


def test_every_form_of_an_interval_table_gives_one_answer(tmp_path):
    random = np.random.default_rng(0)
    lo = random.integers(5, size=(40, 3)).astype(float)
    hi, labels = lo + random.integers(3, size=lo.shape) * [0, 1, 1], random.integers(2, size=40)
    sides = {"lo": lo, "hi": hi}
    columns = {f"x{a}_{side}": sides[side][:, a] for a in range(3) for side in sides}
    pl.DataFrame(columns | {"decision": labels}).write_csv(tmp_path / "t.csv")
    expected = reduce(tmp_path / "t.csv", algorithm="car", alpha=0.4)
    assert expected.reduct == ["x0", "x1", "x2"]
    for data in (lo, hi), np.stack([lo, hi], -1), pd.DataFrame(columns), pl.DataFrame(columns):
        found = reduce(data, labels, algorithm="car", alpha=0.4)
        assert (found.reduct, found.positive) == (expected.reduct, expected.positive)
        assert verify(data, labels, reduct=found.reduct, alpha=0.4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("classes", [np.array([3, 5]), np.array(["no", "yes"])])
def test_a_long_table_of_integers_is_not_copied_and_reads_the_same(frame, classes):
    table = np.random.default_rng(0).integers(3, size=(3000, 4))
    labels = classes[(table[:, 1] > table[:, 3]).astype(int)]
    columns = dict(zip("abcd", table.T, strict=True))
    expected = rules(columns, labels)
    for arguments in (frame(columns), labels), (frame(columns | {"class": labels}), None):
        assert load(*arguments, {}).table.lo.dtype.kind == "i"
        assert rules(*arguments).rules == expected.rules


def test_a_late_missing_value_in_a_long_table_of_integers_is_seen():
    values = [0, 1] * 1500
    with pytest.warns(UserWarning, match="Skipped 1 of the rows, such as row 3000"):
        assert reduce(np.array([values]).T, [*values[:-1], None]).objects == 2999
    frame = pl.DataFrame({"a": [*values[:-1], None], "b": values, "class": values})
    assert reduce(frame, algorithm="bgrap", exclude="b", max_missing=1).positive == 1499


def test_continuous_numbers_and_unused_columns_are_warned_of():
    random = np.random.default_rng(0)
    table, labels = random.normal(size=(200, 3)), random.integers(2, size=200)
    with pytest.warns(UserWarning, match="widen"):
        assert len(reduce(table, labels, alpha=0.8).reduct) == 1
    with pytest.warns(UserWarning, match="no width"):
        reduce(table, labels, algorithm="car")
    with warnings.catch_warnings(action="error"):
        assert len(reduce(table, labels, alpha=0.8, widen=0.5).reduct) > 1
        reduce(table, labels)
    with pytest.warns(UserWarning, match="Left out 1 of the columns, such as 'b'"):
        reduce({"a_lo": [1, 2], "a_hi": [2, 3], "b": [None, None]}, [0, 1])


def test_shuffled_labels_are_flagged_and_real_ones_are_not():
    random = np.random.default_rng(0)
    table = random.integers(3, size=(1500, 10))
    labels = table[:, 0] > table[:, 4]
    real, shuffled = (
        reduce(table, y, algorithm="car") for y in (labels, random.permutation(labels))
    )
    assert real.evidence.accuracy > 0.9 and not real.warnings
    assert "no better than chance" in shuffled.warnings[-1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.eye(3), [0, 1]), DataError, "Give 3"),
        (((np.eye(3), np.eye(2)), [0, 1]), UsageError, "Give both the same"),
        (((np.eye(2), np.eye(2)),), UsageError, "Give `classes`"),
        (((np.eye(2) + 1, np.eye(2)), [0, 1]), DataError, "No row"),
        ((np.zeros((10_001, 1), int), np.arange(10_001)), DataError, "10,001 values"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bad_input_is_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        reduce(*arguments)


def test_a_name_given_twice_counts_once():
    assert reduce(np.eye(3), [0, 0, 1], keep=["x0", "x0"], exclude=["x1", "x1"]).reduct[:2] == [
        "x0",
        "x2",
    ]


@pytest.mark.parametrize("algorithm", ["auto", "car"])
@pytest.mark.parametrize("tolerance", [0.28, 0.29, 0.57, 0.58])
def test_verify_accepts_a_loss_that_is_exactly_the_tolerance(tolerance, algorithm):
    lost = round(100 * tolerance)
    table = np.column_stack(
        [np.arange(100) * (np.arange(100) >= lost), np.arange(100) % 2 * (np.arange(100) < lost)]
    )
    options = {"alpha": 0.8, "tolerance": tolerance, "algorithm": algorithm}
    with warnings.catch_warnings(action="ignore"):
        found = reduce(table, np.arange(100) % 2, **options)
        assert found.reduct == ["x0"]
        assert verify(table, np.arange(100) % 2, reduct=found.reduct, **options)


def test_remedies_are_arguments(tmp_path):
    (tmp_path / "t.csv").write_text("a;c\n1,234;x\n17;y\n")
    with pytest.raises(DataError, match=r"`decimal=','` or `decimal='\.'`"):
        reduce(tmp_path / "t.csv")
    with pytest.warns(UserWarning, match=r"`missing=\['Bad'\]`"):
        reduce({"a": [n / 7 for n in range(30)] + ["Bad"]}, [0] * 15 + [1] * 16)
