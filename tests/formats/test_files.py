import bz2
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamred.formats import plain_rows
from streamred.formats.files import delimited, frames, streams
from streamred.formats.files.opening import open_file, read_table
from streamred.formats.inference.pairing import find_pairs
from streamred.model.errors import ConfigError, DataError, UsageError
from streamred.model.settings.table import ReadOptions
from tests.formats.reference import values_of

CLEAN = """id,größe_lo,größe_hi,b_lo,b_hi,decision
p,1.5,2.25,10,20,grün
q,-3,4,,,rot
r,0.5,0.5,30,1500,grün
"""
VALUES = [[(1.5, 2.25), (10, 20)], [(-3, 4), None], [(0.5, 0.5), (30, 1500)]]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few thousand rows a large file."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 20_000)
    for name, size in ("_FIRST_BYTES", 2000), ("_COLUMNAR_BYTES", 0), ("_SMALLEST_PIECE", 500):
        monkeypatch.setattr(delimited, name, size)


def check_clean(table):
    assert table.layout.schema.attributes == ("größe", "b")
    assert values_of(table.group) == VALUES
    assert table.group.classes.tolist() == ["grün", "rot", "grün"]
    assert table.group.ids.tolist() == ["p", "q", "r"]


def places(table):
    return [(rejection.record, rejection.reason) for rejection in table.rejections]


def has_note(table, text):
    return any(text in note for note in table.layout.notes)


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("q,", "\n  \n,,,,,\nq,") + "\n\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",,,", ",NA,NA,").replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "thousands": CLEAN.replace("1500", '"1,500"'),
    "wide digits and a true minus": CLEAN.replace("20", "\uff12\uff10").replace("-3", "−3"),
    "marks of missing values": CLEAN.replace(",,,", ",?,n/a,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "titles": "sep=,\nReport,,,,,\nMade:,today\n\n" + CLEAN,
    "units": f"{HEADER}\n,mm,mm,kg,kg,\n{BODY}",
    "totals": CLEAN + "Total,-1,6.75,40,1520,2\n",
    "joined files": CLEAN + HEADER,
    "two header rows": f"id,größe,,b,,decision\n,min,max,min,max,\n{BODY}",
    "row names": CLEAN.removeprefix("id,"),
    "an unnamed index": CLEAN.removeprefix("id"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1).replace("ö", "o\u0308"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{m.__name__: m.compress(CLEAN.encode()) for m in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(read, way):
    check_clean(read(SAVED[way]))


@pytest.mark.parametrize(
    "form", ["[{}, {}]", "[{},{}]", "({}; {})", "{}~{}", "{} – {}", "{}..{}", "{} to {}", "{} - {}"]
)
def test_intervals_in_cells(read, form):
    cells = [[form.format(*value) if value else "" for value in row] for row in VALUES]
    rows = zip("pqr", cells, ["grün", "rot", "grün"], strict=True)
    check_clean(
        read("id\tgröße\tb\tc\n" + "".join(f"{i}\t{a}\t{b}\t{c}\n" for i, (a, b), c in rows))
    )


def test_a_hyphen_makes_a_range_only_on_request(read):
    text = "age,c\n10-19,x\n20-29,y\n10-19,y\n"
    assert read(text).layout.schema.categories == ("age",)
    assert has_note(read(text), "--interval")
    assert values_of(read(text, intervals={"age": ("age", "age")}).group)[1] == [(20, 29)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("a_hi a_lo", [("a", "a_lo", "a_hi")]),
        ("Max.Dew.PointF Mean Min.DewpointF", [("DewpointF", "Min.DewpointF", "Max.Dew.PointF")]),
        ("x_min_t x_max_t", [("x_t", "x_min_t", "x_max_t")]),
        ("Low_Height Upper_Height", [("Height", "Low_Height", "Upper_Height")]),
        ("Life_(Min) Life_(Max)", [("Life", "Life_(Min)", "Life_(Max)")]),
        ("High Low", [("Low/High", "Low", "High")]),
        ("minTemp maxTemp TMIN TMAX", [("Temp", "minTemp", "maxTemp"), ("T", "TMIN", "TMAX")]),
        (
            "t_min_lo t_max_lo t_min_hi t_max_hi",
            [("t_min", "t_min_lo", "t_min_hi"), ("t_max", "t_max_lo", "t_max_hi")],
        ),
        ("T_lo t_lo t_hi T_hi", [("T", "T_lo", "T_hi"), ("t", "t_lo", "t_hi")]),
        ("lot hit a_min b_max", []),
    ],
)
def test_names_of_bounds(columns, expected):
    assert [(p.name, p.lower, p.upper) for p in find_pairs(columns.split())] == expected


def test_names_alone_make_no_interval(read):
    years = [(1990, 1950), (1930, 1960)] * 5
    table = read(
        "t_min,t_max,min_year,max_year,c\n" + "".join(f"1,2,{a},{b},x\n" for a, b in years)
    )
    assert table.layout.schema.attributes == ("t", "min_year", "max_year")
    assert table.layout.intervals == ("t",)
    assert len(table.group) == 10


def test_columns_can_be_named(read):
    text = "n,from,to,size,kind,zip\nu,1,2,5,x,7\nv,3,4,6,y,7.0\n"
    chosen = {"attributes": ("zip", "span", "SIZE"), "categories": ("zip",), "decision": "kind"}
    table = read(text, id="n", intervals={"span": ("from", "to")}, **chosen)
    assert [row[1:] for row in values_of(table.group)] == [[(1, 2), (5, 5)], [(3, 4), (6, 6)]]
    assert [table.texts[code] for code in table.group.lo[:, 0]] == ["7", "7"]
    with pytest.raises(UsageError, match="Did you mean 'kind'"):
        read(text, decision="knid")


def test_a_nominal_table(read):
    table = read(
        "name,doors,land,a,a,c\nu,2,NA,1,1,1\nv,5more,EU,?,1,1.0\nw,2,?,0,1,2\nx,2,EU,0,1,2\n"
    )
    assert table.layout.schema.attributes == ("doors", "land", "a", "a (2)")
    assert table.layout.schema.categories == ("doors", "land")
    assert table.layout.ignored == {"name": "text whose values all differ"}
    assert [table.texts.get(code) for code in table.group.lo[:, 1]] == ["NA", "EU", None, "EU"]
    assert table.group.classes.tolist() == ["1", "1", "2", "2"]
    assert has_note(table, "--missing NA")


def test_only_many_classes_that_all_differ_get_a_note(read):
    for count in 2, 8:
        table = read("a,c\n" + "".join(f"{n % 2},k{n}\n" for n in range(count)))
        assert has_note(table, "many different values") == (count == 8)


def test_further_missing_values(read):
    table = read(
        "a,b,c,d\n-999,NA,1,x\n1,EU,1,y\n2,EU,1,y\n", missing=("-999", "NA"), max_missing=1
    )
    assert values_of(table.group)[0] == [None, None, (1, 1)]


def test_further_missing_values_in_json(read):
    lines = (
        {"a": a, "b": b, "c": c} for a, b, c in [(-999, "NA", 1), (1, "EU", 1), (1, "EU", "?")]
    )
    table = read("\n".join(map(json.dumps, lines)), missing=("-999", "NA"), max_missing=1)
    assert values_of(table.group)[0] == [None, None]
    assert places(table) == [(3, "no_class")]


def test_a_file_without_a_header(read):
    table = read("5.1,3.5,a\n4.9,3.0,a\n4.7,3.2,b\n")
    assert len(table.group) == 3 and has_note(table, "--header 1")
    assert len(read("5.1,3.5,a\n4.9,3.0,a\n4.7,3.2,b\n", header=1).group) == 2
    assert len(read("0,1,2\n4,3,1\n4,3,2\n").group) == 2


def test_skipped_rows_have_their_true_lines(read):
    lines = ["Title", "id,a_lo,a_hi,c", '"two\nlines",1,2,x', "", "b,2,1,x", "c,1,2", "d,1,2,x,y"]
    lines += ['e,1,2,"x', "f,1,#DIV/0!,x", "g,1,inf,x", "h,1,2,", "i,,,x", "j,1,2,y"]
    table = read("\n".join(lines))
    assert table.group.ids.tolist() == ["two\nlines", "j"]
    reasons = (
        "reversed malformed malformed malformed bad_value not_finite no_class too_many_missing"
    )
    assert places(table) == list(enumerate(reasons.split(), 6))


def test_a_typo_among_measurements_is_rejected(read):
    table = read("a,c\n" + "".join(f"{n / 7},x\n" for n in range(30)) + "about 3,y\n")
    assert places(table) == [(32, "bad_value")]
    assert table.layout.continuous == ("a",) and not has_note(table, "--widen")


def test_widening_uses_the_whole_column(read, small_blocks):
    values = 1e9 + np.arange(5000.0)
    table = read("a,k,c\n" + "".join(f"{value},u,x\n" for value in values), widen=0.5)
    assert table.layout.radii == pytest.approx({"a": 0.5 * values.std()})
    assert (table.group.lo[:, 0] == values).all()
    assert (table.group.lo == table.group.hi).all()
    assert not table.layout.continuous


def test_an_ambiguous_number_needs_an_option(read):
    text = "a;c\n1,234;x\n17;y\n"
    with pytest.raises(DataError, match="--decimal"):
        read(text)
    assert [read(text, decimal=mark).group.lo[0, 0] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows"),
        ("a\n1\n2\n", "single column"),
        ("a_lo,a_hi\n1,2\n", "--decision"),
        ("a_lo,a_hi,c\n2,1,x\n", "line 2: .* lower bound exceeds"),
        ("id,c\n1,x\n2,y\n", "no attribute"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"\x89PNG\r\n" + bytes(999), "known format"),
        (b"PK\x03\x04 and no more", "workbook"),
        (b"PAR1\x15 and no more", "Parquet"),
        ('{"a": 1', "no JSON object"),
        ("@relation r\n@attribute a real\n@attribute c {x}\n@data\n{0 1}\n", "sparse"),
    ],
    ids=lambda value: repr(value[:14]),
)
def test_unusable_files_say_why(read, content, cause):
    with pytest.raises(DataError, match=cause):
        read(content)


@pytest.mark.parametrize("late", ["x", "[1, 2]"])
def test_a_column_shows_its_type_late(read, small_blocks, late):
    table = read("a,b,c\n" + "1,,u\n2,,v\n" * 9000 + f'"{late}",5,u\n' * 2000)
    assert len(table.group) == 20_000
    if late == "x":
        assert table.layout.schema.attributes == ("a", "b")
        assert [table.texts[code] for code in table.group.lo[[0, 1, -1], 0]] == ["1", "2", "x"]
    else:
        assert values_of(table.group)[-1] == [(1, 2), (5, 5)]


@pytest.mark.parametrize("seed", range(6))
def test_large_files_read_as_small_ones_do(read, request, seed):
    """The csv module reads a small file alone, so this compares polars with it."""
    rng = random.Random(seed)
    separator, mark = rng.choice([",.", ";,", "\t."])
    odd_cells = "", "?", "NA", "nan", "-inf", " 3 ", "1e3", "x", '"2"', "1_0"
    odd_cells += ('5"', '"') if seed % 2 else ('"a\nb"',)

    def row(number):
        low = rng.randint(-99, 99) / 8
        cells = [f"i{number}", str(low), str(low + 1), f"{low}~{low + 2}", rng.choice("uv"), "n"]
        cells = [cell.replace(".", mark) for cell in cells]
        if number > 300 and rng.random() < 0.01:
            cells[rng.randrange(6)] = rng.choice(odd_cells)
        if number > 300 and rng.random() < 0.003:
            cells = rng.choice([[], cells[:-1], [*cells, "9"], [""] * 6, header])
        return separator.join(cells)

    header = ["id", "a_lo", "a_hi", "b", "decision", "note"]
    text = "\n".join([separator.join(header), *map(row, range(2000))])
    whole = read(text)
    request.getfixturevalue("small_blocks")
    in_blocks = read(text)
    assert whole.layout.schema.attributes == ("a", "b", "note") and whole.rejections
    assert places(in_blocks) == places(whole)
    assert in_blocks.group.ids.tolist() == whole.group.ids.tolist()
    assert values_of(in_blocks.group) == values_of(whole.group)


@pytest.mark.parametrize("seed", range(6))
def test_plain_numbers_read_as_in_a_small_file(read, request, monkeypatch, seed):
    """The same for the kernel, which must leave every odd block to the others."""
    rng = random.Random(seed)
    separator, mark = [",.", ";,", "\t."][seed % 3]
    odd_cells = "-", "5.", ".5", "+1", "1e3", "1.2.3", "--1", "0.1234567890123456", "9" * 30, '"2"'
    header = ["id", "a_lo", "a_hi", "b", "decision"]

    def decimal():
        places = rng.randrange(9)
        return f"{rng.uniform(-1, 1) * 10 ** rng.randrange(7):.{places}f}"

    def row(number):
        bounds = sorted([decimal(), decimal()], key=float)
        cells = [f"ü{number}", *bounds, rng.choice([decimal(), "", "-0", "007"]), rng.choice("12")]
        if number > 300 and rng.random() < 0.001:
            cells[rng.randrange(1, 3)] = rng.choice(odd_cells)
        if number > 300 and rng.random() < 0.0005:
            cells = rng.choice([[], cells[:-1], [*cells, "9"], [""] * 5, header])
        return separator.join(cell.replace(".", mark) for cell in cells)

    total = separator.join(["Total", "1", "2", "3", "1"])
    text = "\n".join([separator.join(header), *map(row, range(4000)), total])
    whole, chunks, read_block = read(text), [], plain_rows.read
    request.getfixturevalue("small_blocks")
    monkeypatch.setattr(plain_rows, "read", lambda *a: chunks.append(read_block(*a)) or chunks[-1])
    in_blocks = read(text)
    assert any(chunks)
    assert places(in_blocks) == places(whole)
    assert in_blocks.group.ids.tolist() == whole.group.ids.tolist()
    assert in_blocks.group.classes.tolist() == whole.group.classes.tolist()
    assert values_of(in_blocks.group) == values_of(whole.group)


def test_categories_given_as_bounds_are_read_once_each(monkeypatch):
    codes, texts = np.random.default_rng(0).integers(3, size=(3000, 1)).astype(float), []
    codes[7], cell_text = np.nan, frames.cell_text
    monkeypatch.setattr(frames, "cell_text", lambda cell: texts.append(cell) or cell_text(cell))
    columns = {"a": np.hstack([codes, codes]), "b": np.arange(3000.0), "c": np.arange(3000) % 2}
    table = read_table(columns, ReadOptions(categories=["a"], decision="c", attributes=["a", "b"]))
    assert len(texts) < 20
    found = [table.texts.get(code) for code in table.group.lo[:, 0].tolist()]
    assert found == [None if code != code else f"[{code:.0f}, {code:.0f}]" for code in codes[:, 0]]


@pytest.mark.parametrize("single", [1.5, "xy", None])
def test_a_single_value_is_no_column(single):
    with pytest.raises(DataError, match="'a' is no column"):
        read_table({"a": single, "c": ["x", "y"]})


def test_a_small_file_loads_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("a_lo,a_hi,c\n1,2,x\n")
    script = (
        "import sys; from streamred.formats.files.opening import read_table; read_table('t.csv');"
        "print(sorted({'polars', 'pandas', 'numba', 'chardet'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_deletions_and_times_in_a_table(read):
    text = "id,at,a,decision,deleted\nu,1970-01-02,1,x,\nu,90000,,,true\n,5,1,x,\nv,later,1,x,\n"
    table = read(text, upsert=True, time="at")
    assert table.layout.schema.attributes == ("a",)
    assert table.group.deleted.tolist() == [False, True]
    assert table.group.times.tolist() == [86_400, 90_000]
    assert places(table) == [(4, "no_id"), (5, "bad_time")]


def test_arff(read):
    head = (
        "% a, b\n@RELATION r\n@attribute 'my size' numeric\n@attribute k {1,2}\n@attribute c {x}\n"
    )
    table = read(head + "@data\n1.5, 1, 'x, y'\n% remark\n?,2,'it\\'s'\n1,2\n")
    assert table.layout.schema.attributes == ("my size", "k")
    assert table.layout.schema.categories == ("k",)
    assert table.group.classes.tolist() == ["x, y", "it's"]
    assert places(table) == [(10, "malformed")]


def test_frames_parquet_and_workbooks(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    check_clean(read_table(frame))
    check_clean(read_table(frame.convert_dtypes()))
    check_clean(read_table(frame.astype(object)))
    check_clean(read_table(frame.to_dict("list")))
    check_clean(read_table(frame.drop(columns="decision"), classes=frame["decision"]))
    check_clean(read_table(pl.read_csv(CLEAN.encode())))
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "t[1].parquet")
    check_clean(read_table(tmp_path / "t[1].parquet"))
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(["A cover"]).to_excel(book, sheet_name="cover", index=False)
        frame.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    check_clean(read_table(tmp_path / "t.xlsx"))


def test_intervals_inside_frames():
    pairs, expected = [[0.1, 1 / 3], None], [[(0.1, 1 / 3), (1, 1)], [None, (1, 1)]]
    others = {"b": [[1.0, 1.0]] * 2, "c": ["x", "y"]}
    for frame in (
        pl.DataFrame({"a": pairs, **others}),
        pd.DataFrame({"a": pairs, **others}),
        pd.DataFrame({"a": pd.arrays.IntervalArray.from_tuples([(0.1, 1 / 3), None]), **others}),
    ):
        assert values_of(read_table(frame).group) == expected


def test_arrays():
    bounds = np.arange(8.0).reshape(2, 2, 2)
    table = read_table(bounds, classes=[1, 2.0])
    assert values_of(table.group) == [[(0, 1), (2, 3)], [(4, 5), (6, 7)]]
    assert table.group.classes.tolist() == ["1", "2"]
    assert read_table(np.array([[1, 2, 0], [3, 4, 1]])).group.lo.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(DataError, match="Give 2"):
        read_table(bounds, classes=[1])


OBJECTS = [
    {"id": name, "größe": list(a), "b_min": b and b[0], "b_max": b and b[1], "meta": {}, "kind": c}
    for name, (a, b), c in zip("pqr", VALUES, ["grün", "rot", "grün"], strict=True)
]


def test_json_lines_and_arrays(read):
    lines = [json.dumps(OBJECTS[0]), "", "not JSON", json.dumps([OBJECTS[1], 5, OBJECTS[2]])]
    table = read("\r\n".join(lines), "t.jsonl")
    check_clean(table)
    assert [str(r).split(":")[0] for r in table.rejections] == ["line 3", "line 4, objects[1]"]
    check_clean(read("\n".join(lines).encode("utf-16"), "t.txt"))
    check_clean(read(json.dumps(OBJECTS, indent=2), "t.json"))
    check_clean(read(json.dumps(OBJECTS), "t.txt"))


def test_json_lines_infer_categories(read):
    objects = [{"n": n, "k": k, "decision": 1} for n, k in zip("121", ["a", "?", "a"], strict=True)]
    table = read("\n".join(map(json.dumps, objects)))
    assert table.layout.schema.categories == ("k",)
    assert [table.texts.get(code) for code in table.group.lo[:, 1]] == ["a", None, "a"]


@pytest.mark.parametrize("attributes", [(), ("a",)])
def test_standard_input_yields_what_has_arrived(monkeypatch, attributes):
    source, sink = os.pipe()
    with os.fdopen(source) as stdin, os.fdopen(sink, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(b'{"a": [1, 2], "decision": "x"}\n{"a": [3,')
        batches = open_file("-", ReadOptions(attributes=attributes)).batches()
        assert values_of(next(batches).group) == [[(1, 2)]]
        pipe.write(b' 4], "decision": "y"}')
        pipe.close()
        [last] = batches
        assert (values_of(last.group), last.records.tolist()) == ([[(3, 4)]], [2])


def test_whole_floats_are_the_same_ids_in_every_kind_of_frame():
    columns = {"id": [7.0, 8.5], "a": [1, 2], "c": [1.0, 2.0]}
    for frame in columns, pd.DataFrame(columns), pl.DataFrame(columns):
        assert read_table(frame).group.ids.tolist() == ["7", "8.5"]


def test_a_sheet_can_be_chosen(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in "one", "two":
            pd.DataFrame({"a": [1, 2], "c": name}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(UsageError, match=r"'one' and 'two'\. Choose one, as --sheet one does"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ReadOptions(sheet="two")).group.classes[0] == "two"
    with pytest.raises(UsageError, match="Did you mean 'two'"):
        read_table(tmp_path / "t.xlsx", ReadOptions(sheet="twoo"))


def test_a_radius_on_an_inferred_category_is_refused(read):
    with pytest.raises(ConfigError, match="'k' is a category"):
        read("k,c\nu,x\nu,y\nv,y\n", radius={"k": 1})


def test_a_long_pipe_is_kept_in_a_temporary_file_until_it_has_been_read(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_PIPE_BYTES", 20)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    file = streams.Input("-")
    [copy] = tmp_path.iterdir()
    assert file.read("") == copy.read_bytes() == CLEAN.encode()
    del file
    assert not copy.exists()


def test_a_framed_message_among_lines_costs_only_itself(read):
    line = b'{"a": 1, "c": "x"}\n'
    table = read(line + b"\0\0\0\0\7" + line * 3, "t.jsonl")
    assert len(table.group) == 3 and "Schema Registry" in table.rejections[0].message


@pytest.mark.parametrize("different", [1, 5, 128, 129, 2000])
def test_the_kernel_gives_each_row_its_own_label(different):
    rng = random.Random(different)
    kinds = ["", *("".join(rng.choices("abé", k=rng.randrange(9))) for _ in range(20 * different))]
    labels = rng.choices(list(dict.fromkeys(kinds))[:different], k=3000)
    block = "".join(f"1,{label}\n" for label in labels).encode()
    column = plain_rows.read(block, np.arange(3000), ",", ".", 2, [1]).column(1, "labels")
    assert [column.texts[code] for code in column.codes] == labels
    assert sorted(column.texts) == sorted(set(labels))
