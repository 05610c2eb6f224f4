import csv

import numpy as np
import pytest

from streamred.formats.files.opening import read_table
from streamred.formats.validation import category_codes
from streamred.formats.writing import write_objects
from streamred.model.group import Group
from streamred.model.schema import Schema
from streamred.model.settings.table import ReadOptions

FORMULAS = ["=1+1", "+cmd", "-x", "@SUM(A1)", '=HYPERLINK("a";"b")']
TEXTS = [*FORMULAS, "-5", "a;=b", 'two\nlines, "quoted"', "'=kept", "größer"]


def objects(attributes):
    random, texts = np.random.default_rng(1), {}
    lo = random.normal(size=(len(TEXTS), 3)) * [1e-300, 1e300, 1]
    hi = lo + np.abs(lo)
    lo[:, 2] = hi[:, 2] = category_codes(TEXTS, texts)
    lo[3, 0] = hi[3, 0] = lo[6, 2] = hi[6, 2] = np.nan
    group = Group(lo, hi, np.array(TEXTS[::-1], object))
    return Schema(attributes, attributes[2:]), group, TEXTS, texts


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_file_reads_back_as_the_same_objects(tmp_path, name):
    schema, group, *_ = written = objects(("flow", "=heat", "@kind"))
    write_objects(tmp_path / name, *written)
    table = read_table(tmp_path / name, ReadOptions(categories=("@kind",)))
    assert table.layout.schema.attributes == schema.attributes and not table.rejections
    np.testing.assert_array_equal(table.group.lo, group.lo)
    np.testing.assert_array_equal(table.group.hi, group.hi)
    assert table.group.classes.tolist() == TEXTS[::-1] and table.group.ids.tolist() == TEXTS
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_no_cell_is_a_formula_and_only_those_are_marked(tmp_path):
    write_objects(tmp_path / "t.csv", *objects(("flow", "=heat", "@kind")))
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    marked = {cell[1:] for cell in cells if cell.startswith("\ufeff")}
    assert marked == {*FORMULAS, "=heat_lo", "=heat_hi", "@kind"} and not marked & set(cells)


def test_a_column_whose_name_is_taken_gets_another(tmp_path):
    write_objects(tmp_path / "t.csv", *objects(("a", "b", "id")))
    header = (tmp_path / "t.csv").read_text().splitlines()[0].replace('"', "")
    assert header == "id_,a_lo,a_hi,b_lo,b_hi,id,decision"
