"""`reduce`, `rules`, `verify` and `report` with `--table`."""

import json

import pytest

from streamred.config.model import Grouping
from streamred.model.errors import DataError, UsageError
from streamred.model.settings.reduct import Window
from tests.support.pump import SENSORS, Pump
from tests.support.rig import JOURNAL, OUTPUT, shown


def test_each_answers_as_on_the_exported_file_under_the_stored_settings(rig, command, tmp_path):
    rig.send(80)
    rig.start(window=Window(objects=40), alpha=0.4, relation="dominance", keep=("b",))
    file, before = tmp_path / "t.csv", (rig.read(JOURNAL), rig.broker.epoch)
    command("export", "--out", file)
    stored = {"--alpha": 0.4, "--relation": "dominance", "--keep": "b"}
    answers = []
    for name, overrides in [
        ("reduce", {}),
        ("reduce", {"--relation": "jaccard"}),  # the option's default
        ("reduce", {"--alpha": 0.9, "--exclude": "a", "--algorithm": "car"}),
        ("reduce", {"--all": "--core"}),  # two flags
        ("rules", {}),
        ("verify", {"--reduct": "b"}),
        ("reduce", {"--discretize": "mdl"}),
        ("report", {"--out": tmp_path / "t.html"}),
    ]:
        on_file, on_table = (
            json.loads(command(name, *subject, "--json", *sum(options.items(), ())).stdout)
            for subject, options in [([file], stored | overrides), (["--table", "t"], overrides)]
        )
        assert on_table == on_file
        answers.append(on_table)
    assert answers[0]["objects"] == 40 and answers[0]["witnesses"] != answers[1]["witnesses"]
    assert "table t" in (tmp_path / "t.html").read_text()
    assert (rig.read(JOURNAL), rig.broker.epoch) == before


def test_verify_checks_the_tables_own_reduct_at_its_fitted_scale_without_silent_sensors(
    rig, command
):
    pump, group = Pump(), Grouping(size=200, wait=0)
    table = rig.make(attributes=SENSORS, alpha="auto", size=3, group=group)
    for out in [(), (), ("heat",), ("heat",), ("heat",)]:
        rig.broker.produce(pump.messages(200, out), 1000, 0)
        rig.catch_up(table)
    present = shown(table)
    assert present["silent"] == ["heat"]
    done = command("verify", "--table", "t", "--json")
    found = json.loads(done.stdout)
    assert found["is_reduct"] and "silent, and so left out: heat" in done.stderr
    assert (found["reduct"], found["scale"]) == (rig.read(OUTPUT)[-1]["reduct"], present["scale"])
    assert found["positive"] == present["positive"]
    own = json.loads(command("exceptions", "--table", "t", "--json").stdout)
    assert (own["reduct"], own["scale"]) == (found["reduct"], found["scale"])
    assert own["counts"]["given_up"] == found["lost"]
    assert command("verify", "--table", "t", "--reduct", "s1").exit_code == 1
    exact = json.loads(command("verify", "--table", "t", "--alpha", 0.3, "--json").stdout)
    assert exact["scale"] == {"alpha": 0.3, "radius": {}, "tolerance": 0}
    chosen = command("reduce", "--table", "t", "--attributes", "flow,heat", "--json")
    assert json.loads(chosen.stdout)["attributes"] == ["flow", "heat"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "either a FILE"),
        (["t.csv", "--table", "t"], "either a FILE"),
        (["--table", "t", "--decision", "a"], "--decision: the table has read"),
        (["--table", "t", "--every", "1m"], "--every: the table has read"),
        (["--table", "t", "--attributes", "z"], "--attributes: 'z' is not an attribute"),
    ],
)
def test_what_cannot_apply_is_refused_by_name(rig, command, arguments, problem):
    rig.send(10)
    rig.start()
    with pytest.raises(UsageError, match=problem):
        command("reduce", *arguments)


def test_an_empty_table_says_so(rig, command):
    with pytest.raises(DataError, match="has not run yet"):
        command("reduce", "--table", "t")
    rig.start()
    with pytest.raises(DataError, match="holds no objects"):
        command("verify", "--table", "t")


@pytest.mark.parametrize("options", [[], ["--discretize", "mdl"], ["--alpha", 0.4]])
def test_a_tables_rules_classify_its_exported_objects(rig, command, tmp_path, options):
    table = rig.make(attributes=SENSORS, alpha="auto", group=Grouping(size=200, wait=0))
    rig.broker.produce(Pump().messages(200), 1000, 0)
    rig.catch_up(table)
    file, saved = tmp_path / "t.csv", tmp_path / "rules.json"
    command("export", "--out", file)
    done = command("rules", "--table", "t", *options, "--test", file, "--save", saved, "--json")
    found = json.loads(done.stdout)
    assert found["certain"] == ("--alpha" in options) and found["test"]["accuracy"] > 0.8
    rows = json.loads(command("predict", saved, file, "--json").stdout)["predictions"]
    assert sum(row["matched"] for row in rows) / 200 == found["test"]["coverage"]
