"""Logs of spans, as people save them."""

from math import inf

import pytest

from streamred.formats.files.logs import read_log
from streamred.formats.files.opening import read_table
from streamred.model.errors import DataError, UsageError
from streamred.model.settings.readings import Labels, Span
from streamred.model.settings.table import ReadOptions

START = 1_801_402_200  # 2027-01-31 13:30 UTC
SPANS = [Span("p1", START, START + 1800, "leak"), Span("p2", START, inf, "rust")]


@pytest.fixture
def read(tmp_path):
    def read(text, by="tags.machine", **labels):
        (tmp_path / "log").write_text(text)
        return read_log(tmp_path / "log", Labels(**labels), by)

    return read


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2027-01-31 13:30", "2027-01-31T15:00:00+01:00"),
        ("2027/01/31 13:30:00", "2027-01-31 14:00:00 UTC"),
        ("31.01.2027 13:30", "31.1.27 14:00:00,0"),
        ("31/01/2027 13:30", "31-01-2027 14:00"),
        ("1/31/2027 1:30 PM", "1/31/27 2:00:00 pm"),
        ("31-Jan-27 13:30:00", "January 31, 2027 2:00 PM"),
        (f"{START}", f"{(START + 1800) * 1000}"),
    ],
)
def test_times_as_spreadsheets_write_them(read, start, end):
    log = read(f"machine;start;end;fault\np1;{start};{end};leak\np2;{start};;rust\n")
    assert (log.spans, log.rejections) == (SPANS, [])


def test_day_numbers_are_refused(read):
    with pytest.raises(DataError, match=r"'46418\.041667' in 'start' .* for 2027-01-31"):
        read("start;end;fault\n46418,041667;46419;leak\n")


def test_one_date_tells_the_order_of_all_and_none_is_an_error(read):
    rows = "start,end,fault\n01/02/2027,02/02/2027,leak\n"
    assert read(f"{rows}01/31/2027,,rust\n").spans[0].start == START - 29 * 86400 - 48_600
    assert read(f"{rows}31/01/2027,,rust\n").spans[0].start == START + 86400 - 48_600
    with pytest.raises(DataError, match="'01/02/2027' may have the day or the month first"):
        read(rows)


def test_the_same_holds_for_the_times_of_readings():
    table = {"time": ["2/1/2027 13:30", "1/31/2027 13:30"], "flow": [1, 2], "state": ["a", "b"]}
    times = read_table(table, ReadOptions(readings={"every": 60})).group.times
    assert times.tolist() == [START + 86400, START]


@pytest.mark.parametrize(
    ("header", "given"),
    [
        ("Machine,Start Time,End Time,Fault", {}),
        ("asset_id,from,to,what", {}),
        ("pump,a,b,c", {"by": "PUMP", "start": "a", "end": "b", "decision": "c"}),
    ],
)
def test_columns_are_found_by_name_or_given(read, header, given):
    rows = f"p1,{START},{START + 1800},leak\np2,{START},NULL,rust\n"
    assert read(f"Maintenance 2027\n\n{header}\n{rows}", **given).spans == SPANS


def test_a_log_of_json_lines(read):
    log = read(
        f'{{"tags": {{"machine": "p1"}}, "start": {START}, "end":{START + 1800},"fault":"leak"}}\n'
        '{"tags": {"machine": "p2"}, "start": "2027-01-31T13:30Z", "end": null, "fault": "rust"}\n'
        f'{{"tags": {{"machine": "p3"}}, "start": {START}, "End": {START + 9}, "fault": "leak"}}\n'
    )
    assert log.spans == SPANS
    assert [*map(str, log.rejections)] == [
        "line 3: the span has no 'end'. There is 'End', but no 'end'."
    ]


def test_a_row_corrects_or_withdraws_by_its_id(read):
    log = read("id,machine,start,end,fault,deleted\nw1,p1,0,9,leak,\nw1,,,,,yes\n")
    assert [(span.id, span.deleted) for span in log.spans] == [("w1", False), ("w1", True)]


def test_each_bad_row_is_rejected_with_its_cause(read):
    rows = "p,0,9,leak\n,0,9,leak\np,0,9,\np,,9,leak\np,0,soon,leak\np,9,0,leak\n"
    log = read(f"machine,start,end,fault\n{rows}")
    assert len(log.spans) == 1
    reasons = [(rejection.record, rejection.reason) for rejection in log.rejections]
    assert reasons == [*enumerate(["no_id", "no_class", "bad_time", "bad_time", "reversed"], 3)]


def test_a_log_without_a_key_holds_for_every_machine(read):
    assert read("start,end,fault\n0,9,leak\n").labels.by is None


@pytest.mark.parametrize(
    ("text", "by", "message"),
    [
        ("machine,start,finito,fault\np,0,9,leak\n", "machine", "'end'.*--label-end.*'finito'"),
        ("pump,start,end,fault\np,0,9,leak\n", "machine", "'machine'.*--label-by.*'pump'"),
        ("machine,start,end,fault\np,0,9,leak\nq,0,9,leak\n", None, "'p', 'q'.*--by"),
    ],
)
def test_a_log_that_would_be_misread_is_refused(read, text, by, message):
    with pytest.raises(UsageError, match=message):
        read(text, by)
