"""Selectors and results that release 0.1.0 pickled."""

import json
import pickle
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from sklearn.base import clone

from streamred import RuleSet, rules, verify
from streamred.sklearn import ReductSelector
from tests.released.selectors import cases
from tests.released.selectors.cases import CLASSES, FITTED, SELECTORS, TABLES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # also of scikit-learn's version

DEFAULTS = {"alpha": 0.8, "tolerance": 0.0, "max_missing": 0.5}  # of that release


def stored(file):
    with ZipFile(Path(cases.__file__).with_name("0.1.0.zip")) as archive:
        return archive.read(file)


def opened(name):
    """The object, and what the release said of it."""
    return pickle.loads(stored(f"{name}.pickle")), json.loads(stored(f"{name}.json"))


def as_said(value, said):
    """As JSON, without the keys that later releases have added to what `said` has."""
    value = json.loads(json.dumps(value))
    if isinstance(value, dict) and isinstance(said, dict):
        return {key: as_said(value[key], said[key]) for key in said.keys() & value.keys()}
    if isinstance(value, list) and isinstance(said, list) and len(value) == len(said):
        return [*map(as_said, value, said)]
    return value


@pytest.mark.parametrize("name", SELECTORS)
def test_a_selector_opens_whole_and_transforms_the_same(name):
    (model, said), (table, settings) = opened(name), SELECTORS[name]
    selector = model[0] if name == "pipeline" else model
    assert as_said(cases.outcome(selector), said["outcome"]) == said["outcome"]
    assert np.asarray(model.transform(TABLES[table][:5])).tolist() == said["transformed"]
    assert clone(selector).get_params() == ReductSelector(**DEFAULTS | settings).get_params()


@pytest.mark.parametrize("name", [name for name in SELECTORS if not name.startswith("car")])
def test_a_selector_goes_on_with_the_rows_that_it_held(name):
    model, table, settings = (
        opened(name)[0],
        TABLES[SELECTORS[name][0]],
        DEFAULTS | SELECTORS[name][1],
    )
    selector = model[0] if name == "pipeline" else model
    selector.partial_fit(table[FITTED:], CLASSES[FITTED:])

    rows = np.arange(len(CLASSES))
    if (window := settings.pop("window", None)) == 50:
        rows = rows[-50:]
    elif window:
        rows = np.concatenate([rows[label == CLASSES][-20:] for label in ("cold", "hot")])
    if settings.pop("widen", None):  # σ is that of the first batch
        radii = table[:FITTED].std(axis=0) + np.array([0.1, 0, 0, 0, 0])
        settings["radius"] = {f"x{column}": radius for column, radius in enumerate(radii)}
    held = table[rows] if window else table
    checked = verify(held, CLASSES[rows], reduct=selector.reduct_, **settings)
    assert checked.sufficient and (checked or settings["tolerance"])
    assert selector.dependency_ == checked.positive / len(rows)


@pytest.mark.parametrize(
    "name", ["indexed", *(name + read for name in cases.REDUCTIONS for read in ("", "-unread"))]
)
def test_a_reduction_says_all_that_it_said_and_can_be_pickled_again(name):
    found, said = opened(name)
    if name.endswith("-unread"):  # these were not stored, and are worked out by today's method
        del said["evidence"], said["warnings"]
    assert as_said(cases.everything(found), said) == said
    assert len(found.rejections) == said["rejected"]
    again = pickle.dumps(found)
    assert b"batch.covers" not in again  # whose classes may change
    assert as_said(cases.everything(pickle.loads(again)), said) == said


@pytest.mark.parametrize(
    ("name", "describe"),
    [
        ("rules", lambda rules: [rules.as_dict(), rules.to_csv(core_values=True)]),
        ("core-table", lambda rows: [*map(asdict, rows)]),
        ("verification", asdict),
        ("change", asdict),
        ("rejections", lambda rejections: [*map(str, rejections)]),
        ("held", lambda group: group.lo.tolist()),
    ],
)
def test_other_results_open(name, describe):
    found, said = opened(name)
    assert as_said(describe(found), said) == said


def test_stored_rules_classify_and_can_be_saved(tmp_path):
    found, fresh = opened("rules")[0], rules(TABLES["pandas"], CLASSES, alpha=0.8, exclude="mode")
    assert isinstance(found, RuleSet) and found.rules == fresh.rules
    found.save(tmp_path / "rules.json")
    score = RuleSet.load(tmp_path / "rules.json").test(TABLES["pandas"], CLASSES, fallback="none")
    assert score.accuracy == score.coverage == found.decided / found.objects > 0


@pytest.mark.parametrize("name", ["held", "rules"])
def test_a_pickle_opens_where_nothing_has_been_imported(name):
    program = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", program], input=stored(f"{name}.pickle"), check=True)
