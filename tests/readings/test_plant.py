"""A plant's readings in every shape give the objects of a pandas group-by."""

import pickle
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamred
from streamred import ReadingReducer
from streamred.batch.loading import load
from streamred.model.errors import DataError, UsageError
from testkit import telemetry
from testkit.telemetry import SENSORS

SCANS, LOG = telemetry.plant(machines=3, seconds=1800)
SCANS = SCANS[SCANS["time"] % 5 == 0]
EXPECTED = telemetry.windows(SCANS, 60, LOG)
TAGS = {"name": "tag", "value": "value"}


def as_frame(objects, names=SENSORS):
    bounds = np.stack([objects.lo, objects.hi], axis=2).reshape(len(objects), -1)
    columns = [f"{name}_{side}" for name in names for side in ("lo", "hi")]
    table = pd.DataFrame(bounds, pd.Index(objects.ids.tolist(), name="id"), columns)
    return table.assign(decision=objects.classes.tolist()).sort_index()


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_like=True, check_dtype=False, rtol=1e-15)


def windows_of(data, **options):
    source = load(data, None, {"every": "1m", "by": "machine"} | options).source
    assert not source.rejections
    return as_frame(source.group, source.layout.schema.attributes)


def disordered(rows):
    return pd.concat([rows, rows[::3]]).sample(frac=1, random_state=0)


def write(path, lines):
    path.write_bytes(b"\n".join(lines))
    return path


@pytest.mark.parametrize("order", [pd.DataFrame.copy, disordered])
@pytest.mark.parametrize("shape", ["csv", "parquet", "telegraf", "tags", "tags.csv"])
def test_files_of_every_shape(shape, order, tmp_path):
    path, options, expected = tmp_path / shape, {}, EXPECTED
    scans, tags = order(SCANS), order(telemetry.one_per_sensor(SCANS))
    LOG.to_csv(tmp_path / "log.csv", index=False)
    if shape == "csv":
        scans.to_csv(path, index=False)
    elif shape == "parquet":
        pl.DataFrame(scans.to_dict("list")).write_parquet(path)
    elif shape == "telegraf":
        write(path, telemetry.telegraf_messages(scans))
        options = {"by": "tags.machine", "attributes": {s: f"fields.{s}" for s in SENSORS}}
    elif shape == "tags":
        write(path, telemetry.flat_messages(tags))
        options = TAGS
    else:
        tags.to_csv(path, index=False)
        options = TAGS
    found = windows_of(path, labels=tmp_path / "log.csv", default_class="none", **options)
    assert expected["decision"].nunique() == 3
    assert_same(found, expected)


def test_frames_whose_index_holds_the_times():
    scans = SCANS.set_index(pd.to_datetime(SCANS["time"].to_numpy(), unit="s")).drop(columns="time")
    times = {name: pd.to_datetime(LOG[name], unit="s", utc=True) for name in ("start", "end")}
    local = {name: column.dt.tz_convert("+09:00") for name, column in times.items()}
    assert_same(windows_of(scans, labels=LOG.assign(**local), default_class="none"), EXPECTED)


def test_readings_that_have_their_class():
    assert_same(windows_of(disordered(SCANS)), telemetry.windows(SCANS, 60))


def test_partial_windows_merge_into_whole_ones():
    parts = telemetry.windows(SCANS.assign(state="any"), 10).reset_index()
    parts[["machine", "time"]] = parts.pop("id").str.split("@", expand=True)
    found = windows_of(disordered(parts), labels=LOG, default_class="none")
    assert_same(found, EXPECTED)


def test_sensors_that_are_named_by_numbers_come_in_their_order(tmp_path):
    rows = pd.DataFrame({"time": 0, "tag": ["T10", "T2", "4-20"], "value": 1.5, "state": "ok"})
    path = write(tmp_path / "tags.jsonl", telemetry.flat_messages(rows))
    source = load(path, None, {"every": 60, **TAGS}).source
    assert source.layout.schema.attributes == ("4-20", "T2", "T10")
    assert source.group.lo.tolist() == [[1.5] * 3]


def test_sensors_that_would_share_one_attribute_are_pointed_out():
    options = {"every": 60, "by": "machine", "labels": LOG, "default_class": "none"}
    [note] = load(telemetry.one_per_sensor(SCANS), None, options).source.layout.notes
    assert "`name='tag'` `value='value'`" in note


def test_a_category_is_its_latest_value_whatever_the_shape():
    rows = {"machine": ["a"] * 3, "time": [2, 1, 3], "tag": ["mode", "mode", "flow"]}
    options = {"every": 60, "by": "machine", "decision": "machine", **TAGS}
    source = load(rows | {"value": ["slow", "fast", 7]}, None, options).source
    assert source.layout.schema.attributes == ("flow", "mode")
    [[flow, mode]] = source.group.lo
    assert (flow, source.texts[mode]) == (7, "slow")
    assert sorted(source.texts.values()) == ["fast", "slow"]


def test_the_functions_find_the_sensors_that_the_faults_move():
    scans, log = telemetry.plant(machines=6, seconds=7200)
    options = {"every": "1m", "by": "machine", "labels": log, "default_class": "none"}
    with pytest.warns(UserWarning, match=r"'state' \(it tells the class\)"):
        found = streamred.reduce(scans[::7], **options)
    assert sorted(found.reduct) == sorted(telemetry.FAULTS.values())
    assert streamred.verify(scans[::7], result=found, attributes=SENSORS, **options)
    assert set(options) < set(signature(streamred.rules).parameters)


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (LOG.assign(machine=LOG["machine"].str.upper()), "spans for 'PUMP0'.* They have 'pump0'"),
        (LOG.assign(start=LOG["start"] + 9000, end=LOG["end"] + 9000), "Check the log's times"),
        (LOG.assign(fault=["Rust", *["rust"] * (len(LOG) - 1)]), "'Rust', 'rust' count as"),
        (LOG.assign(end=[0, *LOG["end"][1:]]), "Skipped 1 of the spans .* row 1: .* before its"),
    ],
)
def test_a_log_that_does_not_fit_the_readings_is_pointed_out(log, warning):
    options = {"every": 60, "by": "machine", "labels": log, "default_class": "none"}
    assert any(
        pd.Series(load(SCANS, None, options).source.layout.notes).str.contains(warning, regex=True)
    )


def test_a_class_that_the_log_itself_corrects_is_not_missed():
    log = pd.concat([LOG[:1].assign(fault="oops"), LOG])
    options = {"every": 60, "by": "machine", "labels": log, "default_class": "none"}
    assert "oops" not in " ".join(load(SCANS, None, options).source.layout.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "1d"}, "3 windows of 86400 s have readings of more than one class"),
        ({"labels": LOG.assign(machine="other")}, "No span in the log touches a window"),
    ],
)
def test_readings_that_make_no_object_say_why(options, message):
    with pytest.raises(DataError, match=message):
        windows_of(SCANS, **options)


def new_stream(**options):
    given = {"every": "1m", "by": "machine", "default_class": "none", "alpha": 0.8}
    return ReadingReducer(SENSORS, **given | options)


@pytest.mark.parametrize("order", [pd.DataFrame.copy, disordered])
@pytest.mark.parametrize(("labels_at", "options"), [(0, {}), (3, TAGS), (5, {"wait": "10m"})])
def test_a_stream_that_is_pickled_at_every_step(order, labels_at, options):
    stream = new_stream(**options)
    rows = order(telemetry.one_per_sensor(SCANS) if options == TAGS else SCANS)
    parts = [rows.iloc[part] for part in np.array_split(np.arange(len(rows)), 5)]
    steps = [(ReadingReducer.add, part) for part in parts]
    wrong = [{"id": "w", "machine": "pump1", "start": 0, "end": None, "fault": "leak"}]
    steps[labels_at:labels_at] = [
        (ReadingReducer.label, wrong),
        (ReadingReducer.label, LOG.assign(end=None)),
        (ReadingReducer.label, LOG),
    ]
    for method, argument in [*steps, (ReadingReducer.withdraw, "w"), (ReadingReducer.flush, None)]:
        method(stream, argument)
        stream = pickle.loads(pickle.dumps(stream))
    assert_same(as_frame(stream.reducer.held()), EXPECTED)
    assert stream.counts().readings == len(rows)


def test_machines_are_held_out_alike_in_every_shape():
    scans, log = telemetry.plant(machines=8, seconds=3600)
    scans = scans[::29]
    options = {"by": "machine", "labels": log, "default_class": "none"}
    options |= {"every": "1m", "hold_out": "machine"}
    wide = streamred.reduce(scans.drop(columns="state"), **options).evidence
    narrow = streamred.reduce(telemetry.one_per_sensor(scans), **options, **TAGS).evidence
    assert wide.held_out == narrow.held_out == "groups"
    assert wide.predicted == narrow.predicted > 100


def test_evidence_does_not_remember_default_labels_that_were_corrected():
    scans, log = telemetry.plant(machines=6, seconds=7200)
    early, late = new_stream(alpha="auto"), new_stream(alpha="auto")
    early.label(log)
    late.label(log[:3])
    for _, part in scans[::7].groupby(scans["time"] // 600):
        early.add(part)
        late.add(part)
    late.label(log)
    early, late = early.summary(), late.summary()
    assert sorted(late.reduct) == sorted(early.reduct) == sorted(telemetry.FAULTS.values())
    assert late.evidence.accuracy == pytest.approx(early.evidence.accuracy, abs=0.05)


def test_a_stream_offers_missing_as_an_argument_and_takes_it():
    rows = SCANS[:40].astype({"flow": object})
    rows.loc[0, "flow"] = "I/O Timeout"
    strict, lenient = new_stream(), new_stream(missing=["I/O Timeout"])
    with pytest.warns(UserWarning, match=r"`missing=\['I/O Timeout'\]`") as caught:
        strict.add(rows)
    lenient.add(rows)
    assert caught[0].filename == __file__
    assert (strict.counts().readings, lenient.counts().readings) == (39, 40)


def test_a_stream_takes_single_dicts_and_closes_by_the_real_time():
    stream = new_stream()
    stream.add([{"machine": "a", "time": 10, "flow": 1.5}], now=1000)
    assert stream.add([], now=1079) is None
    assert stream.add(now=1081).objects == 1


def test_a_stream_refuses_what_it_would_misread():
    with pytest.raises(DataError, match="'flow' holds text"):
        new_stream().add([{"machine": "a", "time": 0, "flow": "high"}])
    with pytest.raises(UsageError, match="The spans have no key"):
        new_stream().label(LOG.drop(columns="machine"))
    with pytest.raises(UsageError, match="spans do not apply"):
        new_stream(decision="state", default_class=None).label(LOG)
