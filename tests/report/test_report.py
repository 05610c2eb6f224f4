import csv
import json
from html.parser import HTMLParser
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

from streamred.cli.main import app
from streamred.model.errors import UsageError
from streamred.report.drawing import bars, share
from streamred.report.page import tolerance_for
from testkit.planted import names, plant, write_csv
from tests.engine.evaluation.tables import walks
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
    reduced = json.loads(invoke("reduce", WEATHER, "--json", "--substitutes"))
    assert {key: result[key] for key in reduced} == reduced
    assert sorted(result["reduct"] + result["spare"]) == sorted(result["attributes"])
    assert f"Can go{''.join(result['spare'])}" in page.text
    assert result["gains"][-1]["accuracy"] == result["evidence"]["accuracy"]
    for name, one in result["evidence"]["classes"].items():
        assert name in page.text and share(one["recall"]) in page.text
    assert all(f"{name} to within ±" in page.text for name in result["reduct"])
    assert page.text.count("Only the evidence shows that it is good") == 1
    assert page.tags.count("article") == len(result["reduct"])
    configuration = invoke("init", WEATHER)
    assert "alpha: auto" in configuration
    assert f"# Can go: {', '.join(result['spare'])}\n" in configuration
    assert all(name in page.text for pair in reduced["witnesses"].values() for name in pair)
    assert not {"src", "href"} & page.attributes and "script" not in page.tags


@pytest.mark.parametrize("relation", ["jaccard", "dominance"])
def test_the_gains_follow_the_definition(tmp_path, relation):
    lo, hi, labels = plant(60, 5)
    write_csv(tmp_path / "table.csv", lo, hi, labels)
    options = "--alpha", 0.3, "--relation", relation, "--keep", "a2", "--exclude", "a5"
    result, _ = report(tmp_path / "table.csv", tmp_path, *options)
    rows = [(list(zip(lo[row], hi[row], strict=True)), labels[row]) for row in range(60)]

    def positive(columns, alpha):
        return len(naive.positive(rows, columns, alpha, relation))

    assert result["dependency"] == pytest.approx(positive(range(4), 0.3) / 60)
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


def test_a_clock_gets_no_figure_and_no_advice(tmp_path):
    values = walks(300, 100, seed=0)[0]
    source = write(
        tmp_path, [[*names(4), "decision"], *([*v, f"c{n // 100}"] for n, v in enumerate(values))]
    )
    result, page = report(source, tmp_path)
    assert result["evidence"] is None and all(gain["accuracy"] is None for gain in result["gains"])
    printed = CliRunner().invoke(app, ["reduce", str(source)]).output
    for text in page.text, invoke("init", source), printed:
        assert "cannot show" in text and "Can go" not in text and "held-out rows" not in text


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_the_example_of_a_radius_suits_its_column(tmp_path, unit):
    rows = ([unit * (row * 37 % 101), "xy"[row % 2]] for row in range(101))
    text = invoke("init", write(tmp_path, [["a", "decision"], *rows]))
    assert float(text.split("# radius: {a: ")[1].split("}")[0]) == pytest.approx(5 * unit)


def test_figures_are_rounded_the_safe_way():
    assert (share(1), share(0.99999)) == ("100%", "99.9%")
    assert (tolerance_for(0.99), tolerance_for(0.98999), tolerance_for(1)) == (
        "0.01",
        "0.0101",
        "0",
    )
    assert bars(((0, 6), (2, 8))) == [(0, 75), (25, 75)]
    assert bars((None, 3)) == [None, (50, 0)]


def test_a_class_that_pays_for_the_reduct_is_named(tmp_path):
    kinds = np.random.default_rng(0).integers(3, size=300)
    rows = ([int(kind == 2), int(kind == 1), f"k{kind}"] for kind in kinds)
    source = write(tmp_path, [["a", "b", "decision"], *rows])
    assert "Far worse" in report(source, tmp_path, "--size", 1)[1].text
    assert "Far worse" in invoke("reduce", source, "--size", 1)
    assert "Far worse" not in invoke("reduce", source)
