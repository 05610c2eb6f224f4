"""`rules --test`, `rules --save` and `predict` as a user runs them."""

import csv
import io
import json
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from streamred.cli.main import app
from tests.batch.rules.printed import plant


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["old.csv", "new.csv"]):
        columns, _, classes = plant(seed, 200, noise=0.05 * seed)
        pl.DataFrame(columns).with_columns(fault=classes).write_csv(name)


@pytest.mark.parametrize("kind", ["", "--alpha 0.2"])
def test_testing_and_predicting_agree(kind):
    found = json.loads(run(f"rules old.csv {kind} --test new.csv --save r.json --json").stdout)
    assert {"reduct", "core_values", "rules", "status", "objects", "decided"} <= found.keys()
    assert {"conditions", "decision", "support", "example"} <= found["rules"][0].keys()
    rows = rows_of(run("predict r.json new.csv").stdout)
    truth = pl.read_csv("new.csv")["fault"]
    right = sum(row["decision"] == fault for row, fault in zip(rows, truth, strict=True))
    assert found["test"]["accuracy"] == right / 200 < 1
    assert found["test"]["coverage"] == sum(row["matched"] == "true" for row in rows) / 200
    assert all(found["rules"][int(r["rule"]) - 1]["decision"] == r["decision"] for r in rows)
    assert f"accuracy {right / 2:.1f}%" in run(f"rules old.csv {kind} --test new.csv").stdout

    run("predict r.json new.csv --out classes.parquet")
    as_json = json.loads(run("predict r.json new.csv --json").stdout)["predictions"]
    assert pl.read_parquet("classes.parquet").to_dicts() == as_json
    assert [row["decision"] for row in as_json] == [row["decision"] for row in rows]


def test_the_csv_of_rules_stays_clean_beside_a_test():
    result = run("rules old.csv --csv --test new.csv")
    assert [*rows_of(result.stdout)[0]][-4:] == ["fault", "support", "confidence", "weight"]
    assert "accuracy" in result.stderr and "accuracy" not in result.stdout


@pytest.mark.parametrize("command", ["predict r.json u.csv", "rules t.csv --test u.csv"])
def test_categories_that_are_spelled_otherwise_are_pointed_out(command):
    Path("t.csv").write_text("door,class\n" + "open,cold\nshut,warm\n" * 10)
    run("rules t.csv --save r.json")
    Path("u.csv").write_text("door,class\n" + "1,cold\n0,warm\n" * 10)
    assert "'door' has '1', where the rules have 'open'" in run(command).stderr
    assert "where the rules have" not in run(command.replace("u.csv", "t.csv")).stderr


def test_a_bad_row_keeps_its_place_and_no_cell_is_a_formula():
    rows = "".join(f"{n},{'=1+1' if n > 9 else 'low'}\n" for n in range(20))
    Path("t.csv").write_text(f"x,class\n{rows}")
    run("rules t.csv --save r.json")
    Path("u.csv").write_text('id,x\n@a,15\nb,oops\n"c\x1b[2J",1\n')
    result = run("predict r.json u.csv")
    said = [(row["object"], row["decision"]) for row in rows_of(result.stdout)]
    assert said == [("\ufeff@a", "\ufeff=1+1"), ("b", ""), ("c\\x1b[2J", "low")]
    assert "line 3" in result.stderr and "--missing oops" in result.stderr


@pytest.mark.parametrize("long", [False, True])
def test_raw_readings_make_the_same_windows(long):
    for name, start in ("old.csv", 0), ("new.csv", 2400):
        times = pl.int_range(start, start + 2400, 10, eager=True)
        frame = pl.DataFrame({"at": times + 1_800_000_000, "pump": "p", "flow": times % 7})
        frame = frame.with_columns(heat=times % 50 + 100 * (times // 1200 % 2))
        (frame.unpivot(index=["at", "pump"]) if long else frame).write_csv(name)
    spans = "".join(f"p,{1_800_001_200 + n},{1_800_002_400 + n},hot\n" for n in (0, 2400))
    Path("log.csv").write_text(f"pump,start,end,fault\n{spans}")
    options = "--every 1m --by pump --time at --labels log.csv --default-class none"
    options += " --name variable --value value" * long
    found = json.loads(run(f"rules old.csv {options} --test new.csv --save r.json --json").stdout)
    assert (found["test"]["accuracy"], found["test"]["objects"]) == (1, 40)
    rows = rows_of(run("predict r.json new.csv").stdout)
    assert [row["decision"] for row in rows] == ["none"] * 20 + ["hot"] * 20
    assert rows[0]["object"] == "p@2027-01-15T08:40:00Z"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rules old.csv --save old.csv", "is also read"),
        ("rules old.csv --fallback none", "for the rows of --test"),
        ("rules old.csv --max-rules 0", "Use 1 to"),
        ("rules old.csv --time-limit 3", "time limit"),
        ("rules old.csv --test classless.csv", "^--test: .* has no column 'fault'"),
        ("predict r.json new.csv --header 10000000000000000000", "--header: .* out of range"),
        ("rules old.csv --test absent.csv", "absent.csv"),
        ("rules old.csv --save absent/r.json", "absent/r.json' is not a file in an existing"),
        ("predict new.csv r.json", "holds no saved rules"),
        ("predict r.json new.csv --out new.csv", "is also read"),
        ("predict r.json new.csv --out classes.txt", "in .csv or .parquet"),
        ("predict r.json new.csv --decimal x", "--decimal: 'x' is unknown"),
    ],
)
def test_mistakes(command, message):
    run("rules old.csv --save r.json")
    pl.read_csv("new.csv").drop("fault").write_csv("classless.csv")
    with pytest.raises((ValueError, OSError), match=message):
        run(command)
