"""`reduce`, `rules` and `verify` as a user runs them."""

import json

import pytest
from typer.testing import CliRunner

from streamred.batch.algorithms.catalogue import ALGORITHMS
from streamred.cli import main, terminal
from streamred.cli.analysis import subject
from streamred.cli.main import app
from streamred.sample import WEATHER
from testkit.command import streamred
from tests.batch.tables import SEVEN_ROWS


@pytest.fixture
def run(tmp_path):
    def invoke(command, *options, text=SEVEN_ROWS):
        (tmp_path / "t.csv").write_text(text)
        return CliRunner().invoke(app, [command, str(tmp_path / "t.csv"), *options])

    return invoke


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_reduce_prints_the_same_for_people_and_as_json(run, algorithm):
    options = "--algorithm", algorithm, "--trace", "--core", "--substitutes"
    found = json.loads(run("reduce", *options, "--json").stdout)
    assert found["reduct"] == found["core"] == ["a", "b", "d"]
    assert (found["status"], found["objects"], found["positive"]) == ("ok", 7, 7)
    assert (found["attributes"], found["ignored"], found["rejected"]) == ([*"abcd"], {}, 0)
    assert found["trace"][-1]["positive"] == found["trace"][-1]["objects"]
    assert found["substitutes"]["a"]["options"] == []
    if algorithm not in ("cear", "granularity", "bgrag"):
        assert sorted(found["witnesses"]["a"]) == ["u2", "u3"]
    assert ("optimality" in found) == (algorithm == "smallest")

    shown = run("reduce", *options)
    assert "Reduct (3 of 4 attributes): a, b, d" in shown.stdout
    assert "Core (in every reduct): a, b, d" in shown.stdout
    assert "nothing can replace it" in shown.stdout
    assert "class: class" in shown.stderr


def test_a_proof_under_costs_claims_only_the_cost(run):
    assert "no reduct is smaller" in run("reduce", "--algorithm", "smallest").stdout
    costed = run("reduce", "--algorithm", "smallest", "--cost", "c=5")
    assert "no reduct costs less than 3" in costed.stdout


def test_skipped_rows_are_counted_and_named(run):
    result = run("reduce", "--json", text=SEVEN_ROWS + "u8,1,1,1,1,\n")
    assert json.loads(result.stdout)["rejected"] == 1
    assert "line 9" in result.stderr


def test_a_useless_reduct_says_which_kind_it_is(run):
    assert "the same class" in run("reduce", text="a,class\n1,x\n2,x\n").stdout
    assert "--alpha stricter" in run("reduce", text="a,class\n1,x\n1,y\n").stdout


def test_rules_in_three_forms(run):
    found = json.loads(run("rules", "--json").stdout)
    assert found["core_values"]["u4"] == ["b", "d"]
    rule = {"conditions": {"d": 2}, "decision": "2", "support": 3, "example": "u5"}
    assert rule.items() <= found["rules"][0].items()
    lines = run("rules", "--csv").stdout.splitlines()
    assert lines[:2] == ['"a","b","d","class","support"', '"","",2,"2",3']
    assert run("rules", "--csv", "--core-values").stdout.splitlines()[4] == '"u4","",1,1,"0"'
    assert "a = 1 and b = 0 -> 1" in run("rules").stdout
    assert "and 3 more" in run("rules", "--limit", "1").stdout


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["d,a,b"], 0, "A reduct: a, b, d"),
        (["a,b"], 1, "cannot tell object u4 (class 0) from u5 (class 2). Any of these can: d"),
        (["a,b,c,d"], 1, "Any one of these can go: c"),
        (["a,b,c,d", "--keep", "c"], 0, "A reduct"),
        (["a,b,d", "--keep", "c"], 1, "lacks what --keep asks for: c"),
        (["a,b", "--tolerance", "0.3"], 0, "keeps 5 of 7"),
        ([""], 1, "Not a reduct: no attribute"),
    ],
)
def test_verify_says_why(run, options, code, message):
    result = run("verify", "--reduct", *options)
    assert (result.exit_code, message in result.stdout) == (code, True)
    assert json.loads(run("verify", "--json", "--reduct", *options).stdout)["is_reduct"] != code


@pytest.mark.parametrize(
    "command",
    [
        ["reduce", "--trace", "--core", "--substitutes"],
        ["rules"],
        ["rules", "--csv"],
        ["verify", "--reduct", ""],
    ],
)
def test_text_from_the_file_cannot_steer_the_terminal(run, command):
    text = "id,[red]a\x1b[2J,class\n\x1b[1m,\x1b[3m,\x1b[4m\nb,z,y\nc,z,y\n"
    result = run(*command, text=text)
    assert "\x1b" not in result.stdout + result.stderr
    assert "[red]a\\x1b[2J" in result.stdout


@pytest.mark.parametrize("command", ["reduce", "init"])
def test_a_flood_of_rejected_rows_is_counted_exactly_and_not_held(run, command, monkeypatch):
    held = []
    watch = terminal.print_rejections
    for module in terminal, subject:
        monkeypatch.setattr(module, "print_rejections", lambda r: (held.append([*r]), watch(r)))
    result = run(command, "--json", text="a,decision\n1,x\n2,y\n" + "3,\n" * 5000)
    assert "Skipped 5,000 rows" in result.stderr and len(held[0]) == 1000
    assert command == "init" or json.loads(result.stdout)["rejected"] == 5000


def test_a_fitted_result_states_its_scale_and_verifies_at_it(run, tmp_path):
    text, saved = WEATHER.read_text(), tmp_path / "result.json"
    saved.write_text(run("reduce", "--json", "--trace", "--core", text=text).stdout)
    found, shown = json.loads(saved.read_text()), run("reduce", text=text).stdout
    assert found["trace"][-1]["positive"] == round(found["kept"] * found["positive"])
    assert set(found["core"]) <= set(found["reduct"]) == set(found["resolution"])
    assert all(f"{a} to within ±{shift:g}" in shown for a, shift in found["resolution"].items())
    assert shown.count("Only the evidence") == 1

    checked = run("verify", "--result", str(saved), text=text)
    assert checked.exit_code == 0 and f"α {found['scale']['alpha']}" in checked.stdout
    saved.write_text(json.dumps(found | {"reduct": found["reduct"][1:]}))
    assert run("verify", "--result", str(saved), text=text).exit_code == 1
    for options in [], ["--result", str(saved), "--reduct", "temp"]:
        assert "either --reduct" in str(run("verify", *options).exception)


def test_a_flag_shows_no_type(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["streamred", "reduce", "--help"])
    with pytest.raises(SystemExit):
        main.command()()
    shown = capsys.readouterr().out
    assert "--trace" in shown and "bool" not in shown.lower()


def test_letters_that_the_locale_lacks_are_spelled_out(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_bytes("größe,c\n1,x\n1,x\n2,y\n".encode())
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "gr\\xf6\\xdfe" in streamred("reduce", tmp_path / "t.csv", "--alpha", "0.8").stdout


TWO_WAYS = "a,b,c,d,class\nx,x,x,x,p\ny,y,x,x,q\nz,x,y,x,r\n" + "x,x,x,x,p\n" * 9


def test_all_reducts_are_listed_with_their_shares(run):
    found = json.loads(run("reduce", "--all", "--json", text=TWO_WAYS).stdout)
    assert found["reducts"] == [["a"], ["b", "c"]]
    assert (found["complete"], found["complete_up_to"], found["cut_by"]) == (True, 4, None)
    assert found["shares"] == {"a": 0.5, "b": 0.5, "c": 0.5, "d": 0}
    assert found["reduct"] in found["reducts"]
    shown = run("reduce", "--all", text=TWO_WAYS).stdout
    for phrase in "complete: 2 reducts", "(the default)", "50%  a, b, c", "need not predict":
        assert phrase in shown
    assert "Without --all" not in shown


def test_a_list_says_if_it_lacks_the_scale_of_plain_reduce(run):
    rows = "".join(f"{n % 4},{n % 3},{'pq'[n % 4 + n % 3 > 2]}\n" for n in range(120))
    assert "Fitted scale" in run("reduce", text=f"a,b,class\n{rows}").stdout
    shown = run("reduce", "--all", text=f"a,b,class\n{rows}").stdout
    assert "They are the exact reducts" in shown and "Without --all, a scale is fitted" in shown


@pytest.mark.parametrize(
    ("options", "cut_by", "phrase"),
    [
        (
            ["--limit", "1"],
            "limit",
            "the shortest 1 reduct. It has all those of up to 1 attribute.",
        ),
        (["--size", "1"], "size", "cut by --size"),
        (["--time-limit", "0"], "time", "may not be the shortest. None has fewer than 1 attr"),
    ],
)
def test_a_cut_list_says_why_and_what_is_known(run, options, cut_by, phrase):
    found = json.loads(run("reduce", "--all", *options, "--json", text=TWO_WAYS).stdout)
    assert (len(found["reducts"]), found["complete"], found["cut_by"]) == (1, False, cut_by)
    assert phrase in run("reduce", "--all", *options, text=TWO_WAYS).stdout


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--limit", "3"], "Add --all"),
        (["--all", "--limit", "-1"], "no number of reducts"),
        (["--all", "--time-limit", "nan"], "no time"),
        (["--all", "--algorithm", "cear"], "another measure"),
    ],
)
def test_a_list_that_makes_no_sense_is_refused(run, options, phrase):
    assert phrase in str(run("reduce", *options).exception)
