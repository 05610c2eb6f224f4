"""Small inputs that describe a great deal. Each must be read in bounded memory, or refused."""

import gzip
import json
import tracemalloc
from contextlib import contextmanager

import numpy as np
import openpyxl
import polars as pl
import psutil
import pytest

from streamred.batch.loading import read_objects
from streamred.cli import terminal
from streamred.formats.files import delimited, jsonlines, parquet, streams
from streamred.formats.files.opening import open_file, read_table
from streamred.formats.messages.decoder import decoder_for
from streamred.model.errors import DataError
from streamred.model.schema import Schema
from streamred.model.settings.table import ReadOptions, TableOptions

CSV = b"a_lo,a_hi,c\n" + b"1,2,x\n3,4,y\n" * 150
LINES = b'{"a":[1,2],"c":"x"}\n' * 20


@pytest.fixture
def packed(tmp_path):
    def packed(content):
        (tmp_path / "t.gz").write_bytes(gzip.compress(content, 6))
        return tmp_path / "t.gz"

    return packed


@pytest.fixture
def small_batches(monkeypatch):
    for module in delimited, jsonlines, parquet:
        monkeypatch.setattr(module, "BATCH_ROWS", 1000)


@pytest.fixture
def little_memory(monkeypatch):
    """A fifth of the real allowance, so that the files are quick to make."""
    monkeypatch.setattr(streams, "_FREE_BYTES", 50 << 20)


@contextmanager
def at_most(megabytes):
    decoder_for(Schema(("a",))).decode([b'{"a": "x"}'])  # the kernels load outside the count
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


def test_rejections_are_counted_exactly_and_only_the_first_are_kept(packed, capsys):
    rejections = read_table(packed(CSV + b"1\n" * 5000 + b"1,2,\n" * 2)).rejections
    assert (len(rejections), rejections.counts) == (5002, {"malformed": 5000, "no_class": 2})
    assert [r.record for r in rejections] == [*range(302, 1302), 5302, 5303]
    terminal.print_rejections(rejections)
    printed = capsys.readouterr().err
    assert "Skipped 5,002 rows" in printed and "351 and 4,950 more" in printed
    assert "(no class): line 5302, 5303\n" in printed


def test_a_kept_rejection_does_not_keep_a_long_line(packed):
    [rejection] = read_table(packed(LINES + b"x" * 100_000)).rejections
    assert rejection.raw == b"x" * 1000


@pytest.mark.parametrize(
    "content",
    [
        CSV + b"1\n" * 9000,
        CSV + b'2,"x\ny"\n' * 9000,
        LINES + b"{}\n" * 9000,
        LINES + b"[%b1]\n" % (b"1," * 299) * 30,
        b"[%b%b{}]" % (LINES.replace(b"\n", b",") * 500, b"{},\n" * 8999),
        None,
    ],
    ids=["short rows", "quoted lines", "lines", "arrays", "one array", "parquet"],
)
def test_batches_are_bounded_and_hold_every_rejection(packed, small_batches, tmp_path, content):
    if content is None:
        frame = pl.DataFrame({"a": 1, "c": ["x"] + [None] * 9000})
        frame.write_parquet(path := tmp_path / "t.parquet")
    else:
        path = packed(content)
    batches = list(open_file(path).batches())
    assert max(len(batch.rejections) + len(batch.group) for batch in batches) <= 1300
    places = {(r.record, r.position) for batch in batches for r in batch.rejections}
    assert len(places) == 9000


def test_short_rows_under_a_wide_header_are_not_padded_all_at_once(packed, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 50_000)
    header = b",".join(b"a%d" % n for n in range(99)) + b",c\n"
    path = packed(header + (b"1," * 99 + b"x\n") * 300 + b"1\n" * 5000)
    assert max(len(batch.rejections) for batch in open_file(path).batches()) <= 501


@pytest.mark.slow
def test_a_line_of_countless_fields_is_not_split(packed):
    path = packed(CSV * 200 + b"ab," * 2_000_000 + b"\n1,2,z\n")
    with at_most(100):
        table = read_table(path)
    assert (table.rejections.counts["too_large"], table.group.classes[-1]) == (1, "z")


def test_the_sample_of_json_does_not_keep_what_is_nested(packed):
    path = packed(b'{"a":[1,2],"p":[%b{}],"c":"x"}\n' % (b"{}," * 10_000) * 50)
    with at_most(25):
        assert len(read_table(path).group) == 50


def test_objects_with_ever_new_fields_end_the_sample(packed, monkeypatch):
    monkeypatch.setattr(jsonlines, "_BATCH_CELLS", 10_000)
    rows = ({"a": n, f"own{n}": 1, "decision": "x"} for n in range(1500))
    path = packed("\n".join(map(json.dumps, rows)).encode())
    table = read_table(path, ReadOptions(attributes=("a",)))
    assert len(table.group) == 1500 and len(table.layout.ignored) < 200


@pytest.mark.parametrize(
    ("item", "cause"), [(b" " * 30, "JSON Lines"), (b"0,", "too short")], ids=["spaces", "zeros"]
)
def test_an_array_that_is_mostly_nothing_is_refused(packed, little_memory, item, cause):
    with pytest.raises(DataError, match=cause):
        read_table(packed(b'[{"a":1,"c":1},%b0]' % (item * 500_000)))


def test_a_workbook_with_a_stray_cell_far_away_is_refused(tmp_path, little_memory):
    book = openpyxl.Workbook()
    book.active.append(["a", "c"])
    book.active.cell(30_000, 1000, "stray")
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="Delete any stray cell"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "column",
    [
        pl.repeat(1, 10**7, dtype=pl.Int8),
        pl.repeat(1, 10**7, dtype=pl.Int8).implode(),
        pl.lit("x").str.pad_end(70 << 20),
    ],
    ids=["rows", "list", "text"],
)
def test_a_row_group_that_expands_hugely_is_refused(tmp_path, little_memory, column):
    pl.select(a=column, c=True).write_parquet(tmp_path / "t.parquet", row_group_size=10**7)
    with pytest.raises(DataError, match="smaller row groups"):
        read_table(tmp_path / "t.parquet")


def test_a_long_text_that_parquet_stores_once_is_held_once(tmp_path):
    ids = pl.concat([pl.Series(["good"]), pl.repeat("x" * 20_000, 3000, eager=True)])
    pl.DataFrame({"id": ids, "a": 1, "c": 1}).write_parquet(tmp_path / "t.parquet")
    with at_most(20):
        assert read_table(tmp_path / "t.parquet").rejections.counts == {"too_large": 3000}


def test_an_array_of_empty_objects_gets_no_row_each():
    decoder = decoder_for(Schema(tuple(f"a{n}" for n in range(1000))))
    with at_most(60):  # whole rows would take 160 MB
        assert len(decoder.decode([b"[%b{}]" % (b"{}," * 9999)]).rejections) == 10_000


def test_an_array_of_deletions_takes_no_memory_for_their_values():
    names = tuple(f"a{n}" for n in range(1000))
    added = json.dumps({"id": 1, "decision": "x", **dict.fromkeys(names, (1, 2))}).encode()
    values = [b"[%b%b]" % (b'{"id":1,"deleted":true},' * 20_000, added), added]
    before = psutil.Process().memory_info().rss
    with at_most(120):  # whole rows would take 320 MB
        group = decoder_for(Schema(names, id="id", upsert=True)).decode(values).group
    assert psutil.Process().memory_info().rss - before < 250 << 20
    assert group.deleted.tolist() == [True] * 20_000 + [False] * 2
    assert group.lo.shape == (20_002, 1000)
    assert (group.lo[-2:] == 1).all() and (group.hi[-2:] == 2).all()


@pytest.mark.parametrize("field", ["a", "decision", "t", "deleted"])
@pytest.mark.parametrize("end", [b"{}]}", b""], ids=["whole", "cut short"])
def test_a_huge_value_is_rejected_without_being_built(field, end):
    message = b'{"a":1,"decision":1,"t":1,"%b":[%b%b' % (field.encode(), b"{}," * 500_000, end)
    with at_most(25):
        decoded = decoder_for(Schema(("a",), time="t")).decode([message])
    assert len(decoded.rejections) == (field != "deleted" or not end)
    if field == "a" and end:
        assert f"is {repr([{}] * 20)[:57]}..., which" in decoded.rejections[0].message
    assert np.isfinite(decoded.group.lo).all()


def test_a_file_of_readings_takes_the_memory_of_its_windows(tmp_path):
    options, path = TableOptions(readings={"every": 60}), tmp_path / "readings.parquet"
    numbers = np.arange(1_000_000)  # as rows, they would take 32 MB, and twice that to be joined
    readings = pl.DataFrame({"time": numbers % 120, "a": numbers, "b": numbers, "state": "ok"})
    readings[:9].write_parquet(path)
    read_objects(path, options)  # the kernels load outside the count
    readings.write_parquet(path)
    with at_most(20):
        assert len(read_objects(path, options).group) == 2
