"""Which row is the header, and which columns are attributes."""

import random

import openpyxl
import pandas as pd
import pytest

from streamred.formats.files.opening import read_table
from streamred.formats.inference.header import find_header
from streamred.model.errors import DataError
from tests.formats.reference import rows_of

ROWS = "1.5,2,30,40,leak\n5,6.5,30,41,none\n" * 3
FIRST = {"class": "leak", "heat": (1.5, 2), "flow": (30, 40)}
NAMES = "heat_min,heat_max,flow_min,flow_max,fault\n"
HEADINGS = {
    "names above": "heat,,flow,,fault\nmin,max,min,max,\n",
    "names repeated": "heat,heat,flow,flow,fault\nmin,max,min,max,\n",
    "the class below": "heat,,flow,,\nmin,max,min,max,fault\n",
    "bounds above": "min,max,min,max,fault\nheat,heat,flow,flow,\n",
    "units between": "heat,,flow,,fault\n°C,,l/s,,\nmin,max,min,max,\n",
    "merged": "heat,heat,flow,flow,fault\nK,K,bar,bar,fault\nmin,max,min,max,fault\n",
    "a logger": f"TOA5,a,b,c,d,e,f,g\n{NAMES}Deg C,Deg C,l/s,l/s,\nMin,Max,Min,Max,Smp\n",
    "units that all differ": f"{NAMES}[K],[°C],[l/s],[m³/h],[-]\n",
    "saved again by pandas": "heat,Unnamed: 1,flow,Unnamed: 3,fault\nmin,max,min,max,\n",
    "a comment, as numpy writes it": f"# {NAMES}",
    "groups above": f"Heat,,Flow,,Result\n{NAMES}",
}


@pytest.mark.parametrize("heading", HEADINGS)
@pytest.mark.parametrize("title", ["", "Pumps\nMade:,today\n"])
def test_a_header_of_several_rows(read, heading, title):
    table = read(title + HEADINGS[heading] + ROWS)
    assert rows_of(table)[0] == FIRST and len(table.group) == 6 and not table.rejections
    assert table.layout.schema.decision == "fault"


def test_two_rows_that_could_be_the_header_need_the_option(read):
    text = f"Our five pumps last May\n{(NAMES + ROWS).replace(',', ' ')}"
    with pytest.raises(DataError, match=r"line 1 and line 2 .* --header 2"):
        read(text)
    assert rows_of(read(text, header=2))[0] == FIRST
    assert read(text, header=1).layout.schema.decision == "May"


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        (f"TOA5,a,b,c,d\n{NAMES}Min,Max,Min,Max,Smp\n", 2),
        (f"{NAMES}Coldest,Hottest,Slowest,Fastest,State\n", 1),
        ("By,Ann,on,Monday,May\nheat,,flow,,\nmin,max,min,max,fault\n", 2),
    ],
)
def test_the_line_that_a_refusal_offers_gives_the_clean_table(read, heading, line):
    with pytest.raises(DataError, match=f"--header {line}"):
        read(heading + ROWS)
    table = read(heading + ROWS, header=line)
    assert rows_of(table)[0] == FIRST and len(table.group) == 6 and not table.rejections


SITE = "latitude,longitude,height,zone\n52.5,13.4,38,GMT\n\n"
POINTS = "".join(f"p{n},{n}.5,{20 - n},{n % 2 * 'no '}leak\n" for n in range(6))
YEARS = "".join(f"p{n},{n}.5,{20 - n},{n * n},{n % 2 * 'no '}leak\n" for n in range(6))
GAMES = "sun,low,a,yes\nrain,high,b,no\n" * 3


@pytest.mark.parametrize(
    ("above", "table"),
    [
        ("Pumps,North yard,May,by Ann\n", f",heat,flow,fault\n{POINTS}"),
        ("Pumps,North yard,May,by Ann\n", f"pump,heat,pump,fault\n{POINTS}"),
        ("Pumps,North yard,May,by Ann,draft\n", f"pump,2019,2020,2021,fault\n{YEARS}"),
        ("Our games,at home,in May,by Ann\n", f"sky,wind,site,play\n{GAMES}"),
        ("Total,18.0,105,6\n\n", f",heat,flow,fault\n{POINTS}"),
        (SITE, f"pump,heat,flow,fault\n{POINTS}"),
        ("a,b,c,d,e\n52.5,13.4,38,1,GMT\n", HEADINGS["names above"] + ROWS),
        ("6,2,1\n", "heat,flow,fault\n" + "1.5,3,0\n2.5,4,1\n" * 3),
    ],
    ids=[
        "no first name",
        "a name twice",
        "years",
        "a few words",
        "totals",
        "settings",
        "two rows",
        "counts",
    ],
)
def test_a_row_as_wide_as_the_header_is_never_taken_for_it(read, above, table):
    line = above.count("\n") + 1
    with pytest.raises(DataError, match=f"--header {line}"):
        read(above + table)
    assert rows_of(read(above + table, header=line)) == rows_of(read(table))
    assert len(read(table).group) == 6


@pytest.mark.parametrize(
    "below", ["-,°C,l/s,-", ",mm,kW,text", "[-],[K],[m/s],[-]", "---,---,---,---"]
)
def test_units_and_rules_are_no_second_header(read, below):
    names = ",heat,flow,fault\n"
    assert rows_of(read(f"{names}{below}\n{POINTS}")) == rows_of(read(names + POINTS))


def test_names_below_a_title_may_look_like_units(read):
    assert read(f"Pumps\nid,m,kg,N\n{POINTS}").layout.schema.attributes == ("m", "kg")


def test_types_below_a_header_of_text_are_no_object(read):
    table = read("sky,wind,site,play\nstring,string,string,string\n" + GAMES * 2)
    assert len(table.group) == 12 and "line 2" in table.layout.notes[0]


def test_a_short_remark_does_not_end_the_heading(read):
    table = read(f"Site,North,yard\nBy,Ann\nsky,wind,site,play\n{GAMES}")
    assert table.layout.schema.attributes == ("sky", "wind", "site") and len(table.group) == 6


def test_a_first_row_with_a_word_that_recurs_among_numbers_is_no_header(read):
    table = read("5more,low,good\n" + "2,low,bad\n3,high,good\n5more,high,bad\n4,low,good\n" * 3)
    assert len(table.group) == 13 and table.layout.schema.decision == "column3"


def test_a_first_row_of_numbers_with_a_rare_class_needs_the_option(read):
    text = "4,9,2,Z\n" + "3,5,8,A\n6,1,7,B\n" * 3
    with pytest.raises(DataError, match="--header 0"):
        read(text)
    assert len(read(text, header=0).group) == len(read(f"a,b,c,d\n{text}").group) == 7


def test_values_under_a_title_alone_need_the_option(read):
    text = "Pumps\n" + "".join(f"{n}.5,{n + 2},leak\n" for n in range(6))
    with pytest.raises(DataError, match=r"no line clearly names its 3 columns.* --header 0"):
        read(text)
    assert len(read(text, header=0).group) == 6


@pytest.mark.parametrize("title", ["Pumps,,,\nMade:,today,,\n", "Site:,North,6\n"])
def test_a_title_lends_no_name(read, title):
    table = read(title + "shift,Low,High,fault\n" + "1,1.5,2,leak\n2,5,6.5,none\n" * 3)
    assert table.layout.schema.attributes == ("shift", "Low/High")


def test_no_heading_costs_a_row_of_values():
    rng, found = random.Random(0), 0
    words = "", "", "", "min", "max", "heat", "flow", "fault", "Made:", "#", "[K]", "-"
    values = [[f"{n}.5", f"{n + 2}", "30", "40", "leak"] for n in range(8)]
    for _ in range(2000):
        heading = [rng.choices(words, k=rng.choice([1, 4, 5, 5, 5, 7])) for _ in range(3)]
        try:
            header = find_header("t", [*enumerate(heading + values, 1)], None, "line")
        except DataError as error:
            assert "--header" in str(error)
        else:
            found += 1
            assert header.line <= 3 and len(header.names) >= 5
    assert found > 200


def test_a_commented_header_above_spaces_can_be_named(read):
    assert rows_of(read(f"# {NAMES}{ROWS}".replace(",", " "), header=1))[0] == FIRST


def test_prose_above_an_aligned_table(read):
    prose = "Our five pumps last May\nA value that was not taken is shown as ---.\n"
    table = read(prose + (NAMES + "degC degC\n" + ROWS).replace(",", "   "))
    assert rows_of(table)[0] == FIRST and not table.rejections


def test_what_pandas_writes_of_windows(read):
    raw = pd.DataFrame({"minute": [0, 0, 1, 1, 2, 2], "heat": [1.5, 2] * 3, "flow": [30, 40] * 3})
    windows = raw.groupby("minute").agg(["min", "mean", "max"])
    for frame in windows, windows.swaplevel(axis=1).sort_index(axis=1):
        frame["fault", ""] = "leak"
        assert rows_of(read(frame.to_csv())) == rows_of(read_table(frame)) == [FIRST] * 3


def test_what_pandas_writes_under_an_index_of_two_levels(read):
    raw = pd.DataFrame({"line": 1, "minute": [0, 0, 1, 1, 2, 2], "heat": [1.5, 2] * 3})
    windows = raw.groupby(["line", "minute"]).agg(["min", "max"])
    windows["fault", ""] = "leak"
    schema = read(windows.to_csv()).layout.schema
    assert (schema.attributes[-1], schema.decision) == ("heat", "fault")


def test_statistics_that_are_no_bounds_complete_names_too(read):
    table = read("heat,heat,flow,flow,fault\nmean,std,mean,std,\n" + ROWS)
    assert table.layout.schema.attributes == ("heat_mean", "heat_std", "flow_mean", "flow_std")


def test_merged_cells_give_their_value_to_each_row(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Pumps"], ["line", "heat", None, "fault"], [None, "min", "max"], ["A", 1, 2, "leak"]]
    for row in *rows, [None, 3, 4], ["B", 5, 6, "none"], [None, 7, 8, "leak"]:
        book.active.append(row)
    for cells in "A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "D4:D5", "A6:A7":
        book.active.merge_cells(cells)
    book.create_sheet("lists").append(["a", "b"])
    book.save(tmp_path / "t.xlsx")
    assert rows_of(read_table(tmp_path / "t.xlsx"))[1::2] == [
        {"class": "leak", "line": "A", "heat": (3, 4)},
        {"class": "leak", "line": "B", "heat": (7, 8)},
    ]


def test_a_merged_footnote_is_no_object(tmp_path):
    book = openpyxl.Workbook()
    for row in ["sky", "wind", "play"], ["sun", "low", "yes"], ["rain", "low", "no"], ["By Ann"]:
        book.active.append(row)
    book.active.merge_cells("A4:C5")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.group.classes.tolist() == ["yes", "no"]
    assert [(r.record, r.reason) for r in table.rejections] == [(4, "no_class")]


def test_a_legend_beside_the_table_is_not_its_class(read):
    table = read("a,b,c,,\n1,2,x,,x = leak\n3,4,y,,y = none\n" + "1,2,x,,\n3,4,y,,\n" * 2)
    assert table.group.classes.tolist() == ["x", "y"] * 3
    assert table.layout.schema.attributes == ("a", "b")


def test_an_empty_last_column_brings_the_option_for_the_class(read):
    with pytest.raises(DataError, match=r"no class in 'notes'.* --decision"):
        read("a,c,notes\n1,x,\n2,y,\n")


def test_only_what_clearly_measures_nothing_is_left_out(read):
    head = "No,day,ts,month,heat_min,heat_mean,heat_max,heat,open,time,site,version,fault\n"
    rows = (
        f"{n},2026-05-0{n // 2 + 1},{1_800_000_000 + n},{n + 1},1,2,3,2,2,{n % 3},a,1.2.10,x\n"
        for n in range(8)
    )
    layout = read(head + "".join(rows)).layout
    assert layout.schema.attributes == ("month", "heat", "open", "time", "site", "version")
    assert layout.ignored == {
        "No": "it numbers the rows",
        **dict.fromkeys(["day", "ts"], "it tells the time"),
        **dict.fromkeys(["heat_mean", "heat"], "it restates an interval"),
    }


def test_dummies_are_no_interval_and_a_switch_is_one(read):
    dummies = read("r_low,r_high,c\n1,0,x\n" + "0,1,y\n0,0,x\n" * 10)
    assert dummies.layout.schema.attributes == ("r_low", "r_high") and len(dummies.group) == 21
    assert read("r_min,r_max,c\n1,1,x\n0,1,y\n0,0,x\n").layout.intervals == ("r",)


def test_a_mark_that_only_other_columns_show(read):
    for text in "a_lo;a_hi;b;c\n950;1.100;2,5;x\n", 'a_lo,a_hi,b,c\n950,1.100,"2,5",x\n':
        table = read(text + text.split("\n", 1)[1] * 3)
        assert rows_of(table)[0] == {"class": "x", "a": (950, 1100), "b": 2.5}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("10-12 years", (10, 12)),
        ("7 kg – 10.5 kg", (7, 10.5)),
        ("31/22℃", (22, 31)),
        ("-3~5°C", (-3, 5)),
        ("$10-$20", (10, 20)),
        ("40 to 60%", (40, 60)),
    ],
)
@pytest.mark.parametrize("form", ["{},x\n", '{{"a": "{}", "c": "x"}}\n'])
def test_ranges_with_a_unit(read, cell, expected, form):
    text = "a,c\n" * (form[1] == "}") + form.format(cell) * 2 + form.format(f"{cell} ")
    assert "--interval a" in read(text).layout.notes[0]
    table = read(text + form.format("6-8 months"), intervals={"a": ("a", "a")})
    assert rows_of(table) == [{"class": "x", "a": expected}] * 3
    assert "'6-8 months'" in table.rejections[0].message


def test_a_status_among_numbers_is_offered_as_missing(read):
    text = NAMES + ROWS * 5 + "I/O Timeout,I/O Timeout,1,2,leak\n"
    assert "--missing 'I/O Timeout'" in read(text).rejections[0].message
    assert rows_of(read(text, missing=("I/O Timeout",)))[-1]["heat"] is None


def test_remarks_beside_an_interval_cost_no_row(read):
    table = read("a_lo,a_hi,remark,by,c\n" + ("1,2,,,x\n3,4,,,y\n" * 2 + "1,2,oiled,me,x\n") * 3)
    assert table.layout.schema.attributes == ("a", "remark", "by") and len(table.group) == 15


def test_mostly_empty_columns_beside_numbers_cost_no_row_that_has_those(read):
    table = read("a,lab,remark,c\n" + ("1,,,x\n3,,,y\n" * 2 + "1,7,oiled,x\n") * 3 + ",,,y\n")
    assert len(table.group) == 15 and [r.reason for r in table.rejections] == ["too_many_missing"]
    assert table.layout.schema.max_missing == 0.84  # `init` writes it


def test_prose_above_a_table_of_text_needs_the_option_too(read):
    text = "Our games in May\nsky wind site play\n" + "sun low a yes\nrain high a no\n" * 4
    with pytest.raises(DataError, match="--header 1 or --header 2"):
        read(text)
    assert len(read(text, header=2).group) == 8
    assert len(read("name,sky,play\nu,fog,yes\n" + "v,sun,yes\nw,rain,no\n" * 4).group) == 9


@pytest.mark.parametrize("rows", ["fog,maybe\nsun,yes\nsun,yes\n", "sun,yes\nrain,no\n" * 5])
def test_text_that_no_different_row_has_is_still_data(read, rows):
    assert len(read(f"sky,play\n{rows}").group) == rows.count("\n")


def test_first_rows_that_are_mostly_signs_for_any_value_are_data(read):
    table = read("a,b,c,d,class\n*,*,*,2,2\n2,*,*,*,1\n" + "1,2,1,2,1\n2,1,2,1,2\n" * 3)
    assert len(table.group) + len(table.rejections) == 8


def test_a_first_row_of_text_with_one_rare_value_is_no_header(read):
    table = read("fog,low,a,yes\n" + "sun,low,a,yes\nrain,high,b,no\n" * 3)
    assert len(table.group) == 7 and table.layout.schema.decision == "column4"
