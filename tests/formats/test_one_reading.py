"""The same table, and the same value, means the same however it comes."""

import csv
import json
import random
import unicodedata
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamred.formats.files.opening import read_table
from streamred.formats.messages.decoder import decoder_for
from streamred.model.errors import DataError
from streamred.model.settings.table import ReadOptions, TableOptions
from tests.formats.reference import objects_of, rows_of

MORNING = datetime(2026, 5, 21, 8, 30, tzinfo=UTC).timestamp()
MIDNIGHT = MORNING - 8.5 * 3600


def random_table(seed):
    """The objects, and the same as a careless producer would write them."""
    rng, objects, rows = random.Random(seed), [], []

    def careless(text):
        return rng.choice(["{}", "{} ", " {}", "{}\xa0"]).format(
            unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
        )

    for number in range(rng.randint(15, 40)):
        low, load = rng.randint(-800, 800) / 8, round(rng.gauss(0, 1e3), rng.randint(1, 9))
        found = {
            "class": rng.choice(["fermé", "no fault", "a, b", "1"]),
            "heat": (low, low + rng.randint(1, 9) / 4),
            "load": load,
            "site": rng.choice(["Köln", 'the "old" one', "NA", "東京"]),
            "card": str(2**62 + number % 3),
            "part": ["1", "01", "001"][number % 3],
        }
        if number > 5 and (gap := rng.choice([None, "heat", "load", "site"])):
            found[gap] = None
        objects.append(found)
        moment = datetime.fromtimestamp(MORNING + 60 * number, UTC)
        form = rng.choice(["%Y-%m-%dT%H:%M:%SZ", "%Y%m%d%H%M%S", "%d %b %Y %H:%M UTC"])
        lo, hi = found["heat"] or (None, None)
        rows.append(
            {"id": careless(f"é{number}"), "at": moment.strftime(form)}
            | {"heat_min": lo, "heat_max": hi, "load": found["load"]}
            | {"site": careless(found["site"] or "?"), "card": int(found["card"])}
            | {"part": found["part"], "fault": careless(found["class"])}
        )
    return objects, rows


def every_form(rows, folder, with_workbook):
    frame = pd.DataFrame(rows)
    yield from (frame, frame.convert_dtypes(), frame.astype(object), frame.to_dict("list"))
    yield (polars := pl.DataFrame(rows, infer_schema_length=None))
    polars.write_parquet(folder / "t.parquet")
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "de.csv", index=False, sep=";", decimal=",", na_rep="NA")
    frame.to_csv(folder / "t.tsv", index=False, sep="\t", encoding="utf-16", quoting=csv.QUOTE_ALL)
    for orient in "records", "columns", "index", "split", "table":
        frame.to_json(folder / f"{orient}.json", orient=orient, double_precision=9)
    with_nan = frame.to_dict("records")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, with_nan)))
    as_text = ({name: str(value) for name, value in row.items()} for row in rows)
    (folder / "text.jsonl").write_text("\n".join(map(json.dumps, as_text)))
    wrapped = {
        "lists": frame.to_dict("list"),
        "arrays": [[*rows[0]], *([*row.values()] for row in rows)],
        "answer": {"count": len(rows), "result": {"items": rows}},
        "hits": {"hits": {"hits": [{"_score": 1.0, "_source": row} for row in rows]}},
        "described": {"fields": [{"id": f"c{n}"} for n in range(len(rows) + 1)], "records": rows},
        **{
            key: {key: names, "data": [[*row.values()] for row in rows]}
            for key, names in [
                ("fields", [{"id": name} for name in rows[0]]),
                ("meta", [{"name": name} for name in rows[0]]),
                ("column_names", [*rows[0]]),
            ]
        },
        "beside": {"data": frame.to_dict("list"), "meta": {"id": 1}},
    }
    for name, value in wrapped.items():
        (folder / f"{name}.json").write_text(json.dumps(value, indent=1))
    if with_workbook:  # which holds no integer of 19 digits
        frame.astype({"card": str}).to_excel(folder / "t.xlsx", index=False)
    yield from sorted(folder.iterdir())


@pytest.mark.parametrize("seed", range(6))
def test_one_random_table_gives_the_same_objects_through_every_format(seed, tmp_path):
    objects, rows = random_table(seed)
    expected = objects, [f"é{n}" for n in range(len(rows))], MORNING + 60 * np.arange(len(rows))

    def check(group, schema, texts, form):
        assert objects_of(group, schema, texts) == objects, form
        assert (group.ids.tolist(), group.times.tolist()) == (expected[1], expected[2].tolist())

    for form in every_form(rows, tmp_path, with_workbook=seed < 2):
        table = read_table(form, ReadOptions(time="at"))
        check(table.group, schema := table.layout.schema, table.texts, form)

    decoded = decoder_for(schema).decode([json.dumps(row).encode() for row in rows])
    check(decoded.group, schema, decoded.texts, "messages")
    array = pd.DataFrame(rows).to_numpy()
    table = read_table(dict(zip(rows[0], array.T, strict=True)), ReadOptions(time="at"))
    check(table.group, table.layout.schema, table.texts, "an array")


def test_two_tables_in_one_value_are_refused(read):
    rows = [{"a": n, "c": n % 2} for n in range(4)]
    with pytest.raises(DataError, match=r"table\.csv: .* in 'train' and in 'test'"):
        read(json.dumps({"test": rows[:2], "train": rows}))
    links = {"before": [{"rel": "first"}], "after": [{"rel": "last"}]}
    assert len(read(json.dumps({"links": links, "train": rows})).group) == 4


def test_rows_beside_their_classes(read):
    rows, classes = [[1, 2, 3], [4, 5, 6]] * 2, ["x", "y"] * 2
    named = {"data": rows, "target": classes, "feature_names": ["a_lo", "a_hi", "b"]}
    assert rows_of(read(json.dumps(named)))[1] == {"class": "y", "a": (4, 5), "b": 6}
    bare = read(json.dumps({"X": rows, "y": classes}))
    assert rows_of(bare)[1] == {"class": "y", "column1": 4, "column2": 5, "column3": 6}


def test_objects_over_several_lines_each_are_refused_with_the_remedy(read):
    with pytest.raises(DataError, match="each on a line of its own"):
        read(f"{json.dumps({'a': 1, 'c': 'x'}, indent=2)}\n" * 2)


def three_ways(rows, **options):
    """As messages, and as a table of typed cells and of text."""
    stated = ReadOptions(attributes=("a", "b"), **options)
    decoded = decoder_for(stated.schema()).decode([json.dumps(row).encode() for row in rows])
    tables = [
        read_table({name: [kind(row[name]) for row in rows] for name in rows[0]}, stated)
        for kind in (lambda value: value, str)
    ]
    return [decoded, *tables]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *((form, MIDNIGHT) for form in (20260521, "20260521", "2026/05/21", "21.05.2026")),
        *((form, MORNING) for form in (202605210830, "20260521083000", 20260521083000000)),
        *((form, MORNING) for form in (MORNING, int(MORNING) * 10**9, str(int(MORNING)))),
        ("20260521_083000", MORNING),
        ("2026-05-21t08:30:00z", MORNING),
        ("2026-05-21 08:30:00 UTC", MORNING),
        ("2026-05-21T10:30+02:00[Europe/Oslo]", MORNING),
        ("2026-05-21T10:30:00[Europe/Oslo]", MORNING),
        ("2026-05-21 10:30:00.000000000 +0200 CEST", MORNING),
        ("Thu, 21 May 2026 08:30:00 GMT", MORNING),
        ("21/May/2026:10:30:00 +0200", MORNING),
        ("May 21, 2026 8:30 AM", MORNING),
        *((form, None) for form in (20260231, "2026_05_21", "soon", "2026-05-21T10:30[Moon/Base]")),
    ],
)
def test_a_time(written, expected):
    rows = [{"a": 1, "b": 1, "at": at, "decision": 1} for at in (written, "2026-01-01")]
    for read in three_ways(rows, time="at"):
        if expected:
            assert read.group.times[0] == expected
        else:
            assert str(written) in read.rejections[0].message


@pytest.mark.parametrize("written", ["2026052108", "21052026", "260521", "05/04/2026"])
def test_a_message_whose_time_is_open_is_rejected(written):
    decoder = decoder_for(ReadOptions(attributes=("a",), time="at").schema())
    decoded = decoder.decode([json.dumps({"a": 1, "at": written, "decision": 1}).encode()])
    assert [r.reason for r in decoded.rejections] == ["bad_time"]


def test_a_whole_column_tells_more_than_one_time(read):
    table = read("at,a,c\n2026052108,1,x\n2026052109,1,y\n", time="at")
    assert table.group.times.tolist() == [MORNING - 1800, MORNING + 1800]
    lines = [json.dumps({"at": at, "a": 1, "c": 1}) for at in ("05/04/2026", "05/21/2026")]
    assert read("\n".join(lines), time="at").group.times[0] == MIDNIGHT - 17 * 86400
    table = read("at,a,c\n202605,1,x\n202606,1,x\n", time="at")
    assert "'202605' in 'at' were read as seconds" in table.layout.notes[0]
    table = read("at,a,c\n46163,1,x\n46164,1,x\n", time="at")
    assert "a spreadsheet's number for 2026-05-21" in table.layout.notes[0]


def test_day_numbers_are_refused_and_seconds_since_midnight_are_not(read):
    def forms(*times):
        frame = pd.DataFrame({"at": times, "a": 1, "c": "x"})
        yield lambda: read_table(frame, ReadOptions(time="at"))
        yield lambda: read(frame.to_csv(index=False, sep=";", decimal=","), time="at")
        yield lambda: read(frame.to_json(orient="records", lines=True), time="at")

    for attempt in forms(46163.25, 46164.041667):
        with pytest.raises(DataError, match=r"'46163\.25' in 'at' .* for 2026-05-21"):
            attempt()
    for times in (0, 46163), (28_800, 61_200.125), (46163, 80_000):
        assert [tuple(attempt().group.times) for attempt in forms(*times)] == [times] * 3


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_whole_day_numbers_are_refused_under_a_window_of_days(tmp_path, suffix):
    def times(counts, **settings):
        frame, path = pd.DataFrame({"at": counts, "a": 1, "c": "x"}), tmp_path / f"t.{suffix}"
        lines = frame.to_json(orient="records", lines=True)
        path.write_text(frame.to_csv(index=False) if suffix == "csv" else lines)
        options = TableOptions(time="at", **settings)
        assert read_table(frame, options).group.times.tolist() == counts
        return read_table(path, options).group.times.tolist()

    for settings in {"window": {"age": 7 * 86400}}, {"readings": {"every": 86400}}:
        with pytest.raises(DataError, match=r"'45292' in 'at' .* 2024-01-01.* format the column"):
            times([45292, 45293], **settings)
        assert times([0, 45293], **settings) == [0, 45293]
    for settings in {}, {"window": 5}, {"window": {"age": 3600}}, {"readings": {"every": 60}}:
        assert times([45292, 45293], **settings) == [45292, 45293]


@pytest.mark.parametrize("flag", [True, "true", "TRUE ", "yes", "t", 1, 1.0, False, "no", 0, None])
def test_the_flag_that_deletes(flag):
    rows = [{"id": 1, "a": 1, "b": 1, "decision": 1, "deleted": flag}]
    for read in three_ways(rows, id="id", upsert=True):
        assert read.group.deleted.tolist() == [flag not in (False, "no", None)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *((gap, None) for gap in (float("nan"), "NaN", "n/a", " ? ", "", None)),
        *((form, (1.5, 2)) for form in ([1.5, 2], "[1.5, 2]", "1.5~2", "1,5 – 2")),
        *((form, -2.5) for form in ("-2.5", "−2.5", "(2.5)", "2.5-", "-2,5")),
    ],
)
def test_a_value(written, expected):
    schema = ReadOptions(attributes=("a", "b")).schema()
    for read in three_ways([{"a": written, "b": 1, "decision": 1}]):
        assert objects_of(read.group, schema, {})[0]["a"] == expected


def test_a_comma_that_may_group_thousands_is_not_guessed_in_a_message():
    decoder = decoder_for(ReadOptions(attributes=("a",)).schema())
    [rejection] = decoder.decode([b'{"a": "1,500", "decision": 1}']).rejections
    assert "'1,500'" in rejection.message


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_long_tables_keep_codes_apart(kind):
    codes = [2**60 + n % 3 for n in range(3000)]
    for column in codes, [*map(str, codes)], [["1.1", "1.10", "2"][n % 3] for n in range(3000)]:
        table = read_table(kind({"a": column, "c": [0] * 3000}))
        assert [row["a"] for row in rows_of(table)] == [*map(str, column)]


def test_measurements_may_be_written_with_more_digits(read):
    table = read("a,c\n" + "".join(f"{n / 4},x\n" for n in range(40)) + "1.50,y\n")
    assert rows_of(table)[-1]["a"] == 1.5


def test_nested_objects_with_no_number(read):
    lines = [
        json.dumps({"data": {"seal": seal, "fault": seal == "old"}}) for seal in ("old", "new")
    ]
    assert rows_of(read("\n".join(lines * 2)))[0] == {"class": "true", "data.seal": "old"}


@pytest.mark.parametrize(
    "text", ['{"a": {}}', "{}", '{"a": []}', "[[]]", '{"a": [{}]}', "[[1], 2]"]
)
def test_json_that_holds_no_table_says_so(read, text):
    with pytest.raises(DataError):
        read(text, "t.json")


@pytest.mark.parametrize("texts", [("1,500", "2.5"), ("1.500", "2,5")])
def test_a_file_of_json_shows_its_decimal_mark(read, texts):
    table = read("\n".join(json.dumps({"a": text, "c": 1}) for text in texts))
    assert [row["a"] for row in rows_of(table)] == [1500, 2.5]


def test_a_truth_value_is_one_whoever_spells_it(read):
    frame = pd.DataFrame({"alarm": [True, False, True] * 2, "fault": [False, False, True] * 2})
    typed = read_table(frame, ReadOptions()).group
    mixed = "alarm,fault\n" + "TRUE,false\nFalse,FALSE\ntrue,True\n" * 2
    for text in frame.to_csv(index=False), mixed:
        written = read(text).group
        assert written.lo.tolist() == typed.lo.tolist()
        assert written.classes.tolist() == typed.classes.tolist() == ["false", "false", "true"] * 2
