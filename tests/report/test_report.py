import csv
import json
from html.parser import HTMLParser
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

from streamred.cli.main import app
from streamred.model.errors import UsageError
from streamred.model.group import Group
from streamred.model.results import Evidence
from streamred.model.settings import Settings
from streamred.report.page import bars, share, tolerance_for
from streamred.report.sweep import Trial, recommend, recommend_alpha, sweep
from testkit.planted import names, plant, write_csv
from tests.support import naive

WEATHER = files("streamred.sample") / "weather.csv"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def report(source, folder, *options):
    result = invoke("report", source, "--out", folder / "page.html", "--json", *options)
    return json.loads(result), Page(folder / "page.html")


def write(folder, rows):
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder / "table.csv"


def test_the_page_agrees_with_reduce_and_init(tmp_path):
    result, page = report(WEATHER, tmp_path)
    alpha = result["recommended"]["alpha"]
    reduced = json.loads(invoke("reduce", WEATHER, "--json", "--alpha", alpha))
    assert result["reduct"] == reduced["reduct"]
    assert f"alpha: {alpha}" in invoke("init", WEATHER)
    assert f"Use α = {alpha}." in page.text
    assert page.tags.count("svg") == 3 and page.tags.count("article") == len(result["reduct"])
    assert all(name in page.text for pair in reduced["witnesses"].values() for name in pair)
    assert not {"src", "href"} & page.attributes and "script" not in page.tags


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
def test_the_curves_follow_the_definition(tmp_path, relation):
    lo, hi, labels = plant(60, 5)
    write_csv(tmp_path / "table.csv", lo, hi, labels)
    options = "--alpha", 0.3, "--relation", relation, "--keep", "a2", "--exclude", "a5"
    result, _ = report(tmp_path / "table.csv", tmp_path, *options)
    rows = [(list(zip(lo[row], hi[row], strict=True)), labels[row]) for row in range(60)]

    def positive(columns, alpha):
        return len(naive.positive(rows, columns, alpha, relation))

    assert len(result["trials"]) == 9
    for trial in result["trials"]:
        assert trial["dependency"] == pytest.approx(positive(range(4), trial["alpha"]) / 60)
    order = [names(5).index(gain["attribute"]) for gain in result["gains"]]
    assert order[0] == 1 and len(order) == len(result["reduct"]) > 1
    for count, gain in enumerate(result["gains"], 1):
        assert gain["kept"] == pytest.approx(positive(order[:count], 0.3) / positive(range(4), 0.3))


def test_names_from_the_data_stay_text(tmp_path):
    marked = ["<script>a()</script>", '"><img src=x>', "</svg>{{7*7}}$x^$", "<u>高温&amp;"]
    name, first, label, category = marked
    rows = [["id", name, "decision"], [first, category, label], ["b", "plain", "other"]]
    _, page = report(write(tmp_path, rows), tmp_path, "--attributes", name)
    assert all(text in page.text for text in marked)
    assert not {"script", "img", "u"} & set(page.tags)
    assert "table.csv" in page.text and str(tmp_path) not in page.text


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ([[1, 2, "x"]], "same class"),
        ([[row, row + 2, "x"] for row in range(9)], "same class"),
        ([[1, 2, "x"], [1, 2, "y"]] * 4, "no attribute helps"),
        ([[-1e308, 1e308, "x"], [0, 1e-300, "y"], [3, 1, "y"]], "Skipped 1 of the rows"),
    ],
)
def test_odd_tables_get_a_page_that_says_why(tmp_path, rows, says):
    _, page = report(write(tmp_path, [["a_lo", "a_hi", "decision"], *rows]), tmp_path)
    assert says in page.text and "nan" not in page.text.replace("dominan", "")


def test_it_will_not_write_over_its_data_or_into_nowhere(tmp_path):
    source = write(tmp_path, [["a", "decision"], [1, "x"]])
    before = source.read_bytes()
    for out in source, tmp_path, tmp_path / "absent" / "page.html":
        with pytest.raises(UsageError, match="--out"):
            invoke("report", source, "--out", out)
    assert source.read_bytes() == before


def test_an_attribute_must_earn_its_place_and_most_objects_be_positive():
    def trial(alpha, dependency, size, accuracy):
        evidence = Evidence(predicted=1000, accuracy=accuracy, accuracy_all=0.9, chance=0.5)
        return Trial(alpha, dependency, size, evidence, at_chance=False)

    trials = [
        trial(0.9, 1, 2, 0.7),
        trial(0.7, 1, 4, 0.88),
        trial(0.5, 0.95, 12, 0.9),
        trial(0.3, 0.5, 3, 0.99),
    ]
    assert recommend(trials, 0.8).alpha == 0.7


def test_stopping_early_changes_no_recommendation():
    group, settings = Group(*plant(600, 6)), Settings(tuple(names(6)))
    trials = list(sweep(group, settings))
    assert trials[-1].dependency < 0.5
    assert recommend_alpha(group, settings) == recommend(trials, 0.8)


def test_the_default_stands_where_alpha_cannot_help():
    lo, hi, labels = plant(2000, 6)
    settings = Settings(tuple(names(6)), alpha=0.75)
    shuffled = np.random.default_rng(0).permutation(labels)
    for group, why in (Group(lo, lo, labels), "width"), (Group(lo, hi, shuffled), "chance"):
        recommended = recommend_alpha(group, settings)
        assert recommended.alpha == 0.75 and why in recommended.reason


def test_figures_are_rounded_the_safe_way():
    assert (share(1), share(0.99999)) == ("100%", "99.9%")
    assert (tolerance_for(0.99), tolerance_for(0.98999), tolerance_for(1)) == (
        "0.01",
        "0.0101",
        "0",
    )
    assert bars(((0, 6), (2, 8))) == [(0, 75), (25, 75)]
    assert bars((None, 3)) == [None, (50, 0)]
