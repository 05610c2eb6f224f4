"""Classifying new rows, by either kind of rules, also after saving them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score

from streamred import RuleSet, rules
from streamred.batch.rules import voting
from streamred.model.errors import DataError, NewerReleaseError, UsageError
from tests.batch.rules.printed import matches, plant

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

KINDS = {
    "default": ({}, None),
    "jaccard": ({"alpha": 0.1, "radius": {"load": 0.7}, "keep": "load"}, (0.1, "jaccard")),
    "dominance": (
        {"alpha": 0.6, "relation": "dominance", "radius": {"load": 0.3}, "keep": "load"},
        (0.6, "dominance"),
    ),
    "exact numbers": ({"alpha": 0.5, "exclude": "heat"}, (0.5, "jaccard")),
}


@pytest.fixture(scope="module")
def found():
    columns, _, classes = plant(0)
    return rules(columns, classes)


@pytest.mark.parametrize("kind", KINDS)
def test_votes_are_those_of_the_printed_rules(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(voting, "_BLOCK_ROWS", 64)
    options, similarity = KINDS[kind]
    columns, rows, classes = plant(0, 120, missing=0.03, noise=0.1)
    found = rules(columns, classes, max_missing=1, **options)
    for rule in found.rules:
        assert rule.support == sum(matches(rule, row, similarity) for row in rows)
    found.save(tmp_path / "rules.json")
    columns, rows, _ = plant(1, 150, missing=0.1)
    for same in found, RuleSet.load(tmp_path / "rules.json"), pickle.loads(pickle.dumps(found)):
        assert [*map(str, same.rules)] == [*map(str, found.rules)]
        assert same.predict(columns).tolist() == found.predict(columns).tolist()
    said = found.vote(columns, fallback="none")
    assert 0 < said.matched.sum() < len(rows)
    for at, row in enumerate(rows):
        voters = [rule for rule in found.rules if matches(rule, row, similarity)]
        votes = {c: sum(r.weight for r in voters if r.decision == c) for c in found.classes}
        if voters:
            assert said.votes[at] == pytest.approx(max(votes.values()))
            assert said.votes[at] == pytest.approx(votes[said.classes[at]])
            assert said.against[at] == pytest.approx(sum(votes.values()) - said.votes[at])
            first = next(rule for rule in voters if rule.decision == said.classes[at])
            assert found.rules[said.rule[at]] is first
        else:
            assert (said.classes[at], said.matched[at], said.rule[at]) == (None, False, -1)


def test_a_widened_number_prints_the_range_that_it_matches():
    found = rules({"colour": [1.95, 9.0, 9.2]}, ["a", "b", "b"], radius={"colour": 4.62352932})
    assert str(found.rules[1]) == "0.92 < colour <= 2.98 -> a"
    assert found.rules[1].conditions == {"colour": pytest.approx((-2.67352932, 6.57352932))}
    assert found.to_csv().splitlines()[2].endswith(f'"{found.rules[1]}"')


@pytest.mark.parametrize(
    ("fallback", "expected"),
    [("nearest", ["rare", "usual", "usual"]), ("commonest", ["usual"] * 3), ("none", [None] * 3)],
)
def test_fallbacks(fallback, expected):
    found = rules({"x": [1, 10, 11], "y": [0, 0, 0]}, ["rare", "usual", "usual"], alpha=0.8)
    said = found.vote({"x": [2, 9, 50]}, fallback=fallback)
    assert said.classes.tolist() == expected and not said.matched.any()
    with pytest.raises(UsageError, match="Did you mean 'nearest'"):
        found.predict({"x": [2]}, fallback="neares")


def test_a_row_without_values_gets_the_commonest_class(found):
    empty = {name: [None] for name in plant(0)[0]}
    assert found.predict(empty).tolist() == ["fine"]


def test_the_score(found):
    columns, _, classes = plant(2, missing=0.1, noise=0.2)
    said, score = found.vote(columns), found.test(columns, classes)
    assert score.accuracy == np.mean(said.classes == classes) < 1
    assert score.balanced_accuracy == pytest.approx(balanced_accuracy_score(classes, said.classes))
    assert score.coverage == said.matched.mean() < 1


@pytest.mark.parametrize("form", ["csv", "parquet", "ndjson", "pandas", "polars", "renamed"])
def test_columns_are_found_by_name_and_categories_stay_categories(found, form, tmp_path):
    columns, _, classes = plant(3)
    frame = pl.DataFrame(columns).with_columns(fault=pl.lit(None, pl.String), truth=classes)
    frame = frame.filter(pl.col("mode").is_in(["1", "2"]))  # these look like numbers
    data = frame.select(reversed(frame.columns)).drop("load", "truth").cast({"mode": int})
    if form == "renamed":
        data = data.rename({"heat_lo": "heat_min", "heat_hi": "heat_max"})
    elif form == "pandas":
        data = pd.DataFrame(data.to_dict(as_series=False))
    elif form != "polars":
        getattr(data, f"write_{form}")(data := tmp_path / f"new.{form}")
    assert np.mean(found.predict(data) == frame["truth"].to_numpy()) > 0.98


def test_arrays_go_by_position():
    table = np.random.default_rng(0).random((100, 3))
    classes = np.where(table[:, 2] > 0.5, "high", "low")
    for data in table, (table, table + 1), np.dstack([table, table + 1]):
        found = rules(data, classes, names=["a", "b", "c"])
        assert (found.predict(data) == classes).all()
    with pytest.raises(DataError, match="The array has 2 columns"):
        found.predict(table[:, :2])


def test_an_array_has_the_first_one_s_columns_or_only_its_attributes():
    table = np.random.default_rng(0).random((100, 3))
    classes = (table[:, 2] > 0.5) * 1.0
    whole = np.c_[table, classes]
    found = rules(whole, attributes=["x1", "x2"])
    for data in whole, table, table[:, 1:], table.tolist():
        assert (found.predict(data).astype(float) == classes).all()
    with pytest.raises(DataError, match="The array has 4 columns"):
        rules(table, classes).predict(np.c_[classes, table])


def test_rows_may_be_dicts(found):
    columns, rows, _ = plant(1, 5)
    expected = found.predict(columns).tolist()
    flat = pl.DataFrame(columns).to_dicts()
    assert found.predict(flat).tolist() == found.predict(rows).tolist() == expected
    assert [found.predict(row).item() for row in flat] == expected


def test_a_column_s_name_may_be_in_another_case(found):
    columns = plant(1)[0]
    shouted = {name.upper(): column for name, column in columns.items()}
    assert (found.predict(shouted) == found.predict(columns)).all()


def test_a_file_is_read_with_the_first_one_s_options(tmp_path):
    rows = "".join(f"{n},5|{'b' if n > 9 else 'a'}|p{n}\n" for n in range(20))
    (tmp_path / "old.txt").write_text(f"x|kind|pump\n{rows}")
    options = {"decision": "kind", "id": "pump", "missing": "-999", "separator": "|"}
    rules(tmp_path / "old.txt", decimal=",", **options).save(tmp_path / "rules.json")
    found = RuleSet.load(tmp_path / "rules.json")
    (tmp_path / "new.txt").write_text("pump|x\nq|1,500\nr|-999\ns|15\n")
    said = found.vote(tmp_path / "new.txt", fallback="none")
    assert (said.objects.tolist(), said.classes.tolist()) == ([*"qrs"], ["a", None, "b"])
    (tmp_path / "new.csv").write_text("x,y\n1.5,0\n12.5,0\n")
    assert found.predict(tmp_path / "new.csv").tolist() == ["a", "b"]


def test_discretised_rules_cut_new_rows_alike(tmp_path):
    old, new = plant(0)[0], plant(1)[0]
    for alpha in "auto", 0.8:
        rules(old, old["heat_hi"] > 0, discretize="mdl", alpha=alpha).save(tmp_path / "r.json")
        score = RuleSet.load(tmp_path / "r.json").test(new, new["heat_hi"] > 0)
        assert score.coverage > 0.95 and score.accuracy > 0.95


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"heat_hi": None, "heat_lo": None}, DataError, "has no column 'heat_lo'"),
        ({"mode": None}, DataError, "has no column 'mode'"),
        ({"heat_lo": ["warm"] * 3}, DataError, "'heat' is 'warm', which is no number"),
        ({"heat_lo": [0, 99, 0], "heat_hi": [1, 1, 1]}, DataError, "row 2: attribute 'heat'"),
    ],
)
def test_rows_that_cannot_be_read(found, change, error, message):
    columns = {name: c for name, c in (plant(0, 3)[0] | change).items() if c is not None}
    with pytest.raises(error, match=message):
        found.predict(columns)


def test_an_option_that_would_change_the_rules_is_refused(found):
    with pytest.raises(UsageError, match="alpha: the rules have settled this"):
        found.predict(plant(0)[0], alpha=0.5)


def test_a_saved_file_holds_no_rows(tmp_path):
    sizes = []
    for size in 400, 4000:
        columns, _, classes = plant(0, size)
        ids = [f"secret{row}" for row in range(size)]
        rules(columns | {"id": ids}, classes).save(tmp_path / "rules.json")
        sizes.append(len(text := (tmp_path / "rules.json").read_text()))
        assert "secret" not in text
    assert sizes[1] < 2 * sizes[0] < 10_000


def _edit(path, value):
    def edited(content):
        *outer, last = path
        part = content
        for key in outer:
            part = part[key]
        part[last] = value
        return json.dumps(content)

    return edited


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda _: "", "holds no saved rules"),
        (lambda _: "a,b\n1,2\n", "holds no saved rules"),
        (lambda _: '{"reduct": [], "rules": []}', "holds no saved rules"),
        (lambda content: json.dumps(content)[:300], "truncated"),
        (lambda _: '{"a":' * 100_000, "no sound file"),
        (_edit(["rules", 0, "weight"], "much"), r"\$.rules\[0\].weight"),
        (_edit(["rules", 0, "decision"], "other"), "rule 1 gives 'other'"),
        (_edit(["rules", 0, "tests"], [{"type": "range", "attribute": "x"}]), "tests 'x'"),
        (_edit(["rules", 0, "tests"], [{"type": "range", "attribute": "mode"}]), "wrong kind"),
        (_edit(["spreads"], {}), "`spreads` lacks"),
        (_edit(["reading", "windows"], {"labels": "log.csv"}), "unknown option 'labels'"),
        (_edit(["reading", "columns", "heat"], []), "one or two columns"),
        (_edit(["reading", "cuts"], {"load": [2, 1]}), "must rise"),
    ],
)
def test_a_bad_file_says_what_is_wrong(found, tmp_path, spoil, message):
    found.save(path := tmp_path / "rules.json")
    path.write_text(spoil(json.loads(path.read_text())))
    with pytest.raises(DataError, match=message):
        RuleSet.load(path)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "rules.json").write_text('{"format": "streamred-rules", "version": 2, "rules": 1}')
    with pytest.raises(NewerReleaseError, match="Upgrade streamred"):
        RuleSet.load(tmp_path / "rules.json")
