"""Dotted paths, raw readings, and rejections that name the real cause."""

import json
import math
import random
import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from streamred.formats.files.opening import read_table
from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.entries import EntryDecoder
from streamred.formats.times import seconds
from streamred.model.errors import DataError
from streamred.model.schema import Schema
from streamred.model.settings.table import ReadOptions
from tests.formats.reference import values_of

PATHS = (("flow", "fields.Flow"), ("heat", "fields.Heat"))
WIDE = Schema(("flow", "heat"), decision="", id="tags.m", time="at", paths=PATHS, raw=True)
NARROW = Schema(("s1", "mode"), ("mode",), "", "m", raw=True, sensor="tag", value="v")


def decode(schema, *messages, flat=False, **more):
    values = [m if isinstance(m, bytes | None) else json.dumps(m).encode() for m in messages]
    return decoder_for(schema, flat=flat).decode(values, **more)


def random_object(rng, depth=0):
    def value():
        if depth < 3 and rng.random() < 0.5:
            inner = random_object(rng, depth + 1)
            return inner if rng.random() < 0.8 else [inner]
        return rng.choice([rng.randint(0, 999), rng.randint(0, 999), None])

    names = rng.sample(["a", "b", "é", "a.b", "", "b.a.é"], rng.randint(0, 4))
    return {name: value() for name in names}


def ways(value, path, level=1):
    """The level and the value of every way of reading `path`, in the message's order."""
    for name, part in value.items() if isinstance(value, dict) else ():
        if name == path:
            yield level, part
        elif path.startswith(f"{name}."):
            yield from ways(part, path[len(name) + 1 :], level + 1)


@pytest.mark.parametrize("path", ["a.b", "b.a.é", "a.b.a"])
def test_a_path_finds_what_a_naive_search_finds(path):
    rng = random.Random(path)
    objects = [random_object(rng) for _ in range(1000)]
    expected = {}
    for record, found in enumerate(objects):
        _, value = min(reversed([*ways(found, path)]), key=lambda way: way[0], default=(0, None))
        if isinstance(value, int):
            expected[record] = value
    texts = [
        json.dumps(o | {"decision": 1}, indent=rng.choice([None, 1])).encode() for o in objects
    ]
    decoded = decode(Schema((path,), max_missing=0), *texts)
    assert len(expected) > 5
    assert dict(zip(decoded.records, decoded.group.lo[:, 0], strict=True)) == expected
    entries = EntryDecoder([path]).decode(texts).entries
    numbers = {e.record: e.values[path] for e in entries if isinstance(e.values.get(path), int)}
    assert numbers == expected


def test_every_role_takes_a_path_and_bounds_lie_beside_it():
    schema = Schema(("f", "c"), ("c",), "l.k", "m.id", "m.t", paths=(("f", "v.f"), ("c", "v.c")))
    message = {"v": {"f_min": 1, "f_max": 2, "c": "red"}, "l": {"k": "x"}, "m": {"id": 7, "t": 5}}
    decoded = decode(schema, message)
    group = decoded.group
    assert (group.classes[0], group.ids[0], group.times[0]) == ("x", "7", 5)
    assert values_of(group)[0][0] == (1, 2) and decoded.texts[group.lo[0, 1]] == "red"


def test_a_flat_replay_sees_no_path_and_no_envelope():
    schema, row = Schema(("a", "b.c")), {"decision": 1, "a": 1, "b": {"c": 2}}
    messages = row, {"op": "c", "after": row}
    assert values_of(decode(schema, *messages).group) == [[(1, 1), (2, 2)]] * 2
    replay = decode(schema, *messages, flat=True)
    assert values_of(replay.group) == [[(1, 1), None]]
    assert [r.record for r in replay.rejections] == [1]


def test_readings_may_lack_any_sensor_but_not_their_key_or_time():
    decoded = decode(
        WIDE,
        {"fields": {"Flow": 1.5}, "tags": {"m": "p1"}, "at": 60},
        {"fields": {"Flow": None}, "tags": {"m": "p1"}, "at": 61},
        {"fields": {"usage": "high"}, "tags": {"host": "h"}},
        {"fields": {"Heat": [1, 2]}, "tags": {}, "at": 62},
        {"fields": {"Heat": 3}, "tags": {"m": 2}},
    )
    group = decoded.group
    assert values_of(group) == [[(1.5, 1.5), None], [None, None]]
    assert (group.classes.tolist(), group.times.tolist()) == (["", ""], [60, 61])
    assert group.ids[0] == "p1" and group.ids[0] is group.ids[1]
    assert [(r.record, r.reason) for r in decoded.rejections] == [(3, "no_id"), (4, "bad_time")]
    assert decoded.unlisted == 1


def test_a_message_of_one_sensor_says_which_attribute_it_is_of():
    decoded = decode(
        NARROW,
        {"m": "p", "tag": "s1", "v": 2.5},
        {"m": "p", "tag": "mode", "v": "auto"},
        {"tag": "other", "v": {"any": "thing"}},
        {"m": "p", "tag": "s1", "v_min": 1, "v_max": 3},
        {"m": "p", "tag": "s1", "v": "hot"},
        {"m": "p", "tag": "mode", "v": [1]},
        {"m": "p", "tag": "s1", "v": [3, 1]},
        {"m": "p", "Tag": "s1", "v": 1},
        timestamps=range(8),
    )
    group = decoded.group
    assert (group.sensors.tolist(), decoded.unlisted) == ([0, 1, 0], 1)
    assert values_of(group)[::2] == [[(2.5, 2.5)], [(1, 3)]]
    assert decoded.texts[group.lo[1, 0]] == "auto"
    starts = "attribute 's1' is 'hot'", "category 'mode'", "attribute 's1' is [3.0", "it has no sen"
    assert all(r.message.startswith(s) for r, s in zip(decoded.rejections, starts, strict=True))
    assert decoded.rejections[-1].message.endswith("There is 'Tag', but no 'tag'.")


def test_rows_are_rejected_later_in_their_places_though_others_gave_none():
    items = [{"m": "p", "tag": tag, "v": 1} for tag in ("other", "s1", "other", "s1")]
    values, decoder = [json.dumps({"metrics": items}).encode()], decoder_for(NARROW)
    decoded = decoder.decode(values, None, [0])
    decoded = decoder.reject(values, decoded, np.array([False, True]), "too_large", "no")
    [rejection] = decoded.rejections
    assert (len(decoded.group), rejection.position, json.loads(rejection.raw)) == (1, 3, items[3])


def test_a_machine_is_named_by_a_key_of_any_usual_form():
    connect = {"schema": {"type": "string"}, "payload": "p1"}
    keys = [b"p1", b'{"machine": "p1"}', json.dumps(connect).encode(), b'{"b":1, "a":2}', b"{x"]
    readings = [{"fields": {"Flow": 1}, "at": 0}] * len(keys)
    ids = decode(replace(WIDE, id="@key"), *readings, keys=keys).group.ids
    assert ids.tolist() == ["p1", "p1", "p1", '{"a":2,"b":1}', "{x"]


def test_times_in_bulk_are_those_of_one_at_a_time():
    rng = random.Random(0)
    counts = [rng.choice([-1, 1]) * rng.randrange(10 ** rng.randint(1, 21)) for _ in range(500)]
    counts += [10**11, 10**11 - 1, 10**14, 10**17, 10**20, 1.5]
    zones = UTC, timezone(timedelta(hours=-5.5))
    moments = [datetime.fromtimestamp(rng.uniform(0, 4e9), rng.choice(zones)) for _ in range(200)]
    texts = [moment.isoformat() for moment in moments]
    for times in counts, texts, [*texts, "2027-01-02 09:30", "20270102"], counts + texts:
        decoded = decode(WIDE, *({"fields.Flow": 1, "tags.m": 1, "at": time} for time in times))
        expected = [moment for moment in map(seconds, times) if not math.isnan(moment)]
        assert decoded.group.times.tolist() == expected


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"FAULT": "x", "a": 1}, "no class in 'fault'. There is 'FAULT', but no 'fault'."),
        ({"tags": {"fault": "x"}, "a": 1}, "There is 'tags.fault', but no 'fault'."),
        ({"fault": "x", "fields": {"A": 1}}, "There is 'fields.A', but no 'a'."),
        (
            {"data": '{"fault": "x", "a": 1}'},
            "'data' holds JSON inside a string. Send it as an object.",
        ),
        ('{"fault": "x", "a": 1}', "this is JSON inside a string. Encode it only once."),
        ({"fault": None, "Fault": "x", "a": 1}, "it has no class in 'fault'."),
        (b"\0\0\0\0\7\2x", "this looks like Schema Registry framing; set `schema_registry`."),
        (b"\0\0\1\x86\xa1\xff", "this looks like Schema Registry framing; set `schema_registry`."),
        (b"pump,machine=m1 a=1.5 1700000000", 'In Telegraf, set `data_format = "json"`.'),
        (
            {"op": "t", "source": {}},
            "truncation, which deletes nothing here; see `streamred reset`.",
        ),
    ],
)
def test_a_rejection_names_the_real_cause(message, cause):
    others = {"a": 1}, {"data": "text"}
    *_, rejection = decode(Schema(("a",), decision="fault"), *others, message).rejections
    assert rejection.message.endswith(cause)


def test_a_long_name_over_many_fields_is_not_repeated_for_each():
    message = {"x" * 100_000: {f"f{n}": 1 for n in range(2000)}}
    decode(WIDE, {})  # the kernels load outside the count
    tracemalloc.start()
    decoded, peak = decode(Schema(("a",)), message), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(decoded.rejections) == 1 and peak < 20 << 20


def test_a_reading_whose_sensors_are_misnamed_is_not_passed_over():
    misnamed = {"fields": {"flow": 1}, "tags": {"m": 1}, "at": 0}
    decoded = decode(WIDE, misnamed, {"fields": {"usage": 1}}, misnamed)
    assert [r.record for r in decoded.rejections] == [0, 2] and decoded.unlisted == 1
    assert decoded.rejections[0].message.endswith("There is 'fields.flow', but no 'fields.Flow'.")


def test_entries_are_plain_values_with_their_places():
    values = [
        b'[7, {"w": {"Start": 5, "end": null}, "k": "x"}]',
        None,
        b'{"k":1,"deleted":true}',
        b"{",
    ]
    decoded = EntryDecoder(["w.start", "w.end", "k", "@key"]).decode(
        values, [None, b"w1", None, None]
    )
    found = [(e.record, e.position, e.values, e.deleted) for e in decoded.entries]
    assert found == [
        (0, 1, {"k": "x"}, False),
        (1, None, {"@key": "w1"}, True),
        (2, None, {"k": 1}, True),
    ]
    assert [(r.record, r.position) for r in decoded.rejections] == [(0, 0), (3, None)]
    rejection = decoded.entries[0].reject("bad_time", "no start.", missing="w.start")
    assert rejection.message == "no start. There is 'w.Start', but no 'w.start'."


def test_a_file_without_an_object_says_what_it_has(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps('{"a": 1}') + "\n7\n")
    with pytest.raises(DataError, match="Its first line: this is JSON inside a string"):
        read_table(tmp_path / "t.jsonl")


def test_a_file_has_nested_columns_where_they_are_named_or_hold_the_numbers(tmp_path):
    def layout(row, **options):
        lines = (json.dumps(row).replace("7", str(n)) for n in range(4))
        (tmp_path / "t.jsonl").write_text("\n".join(lines))
        table = read_table(tmp_path / "t.jsonl", ReadOptions(**options))
        assert len(table.group) == 4
        return table.layout.schema.attributes, table.layout.schema.decision

    flat = {"a": 7, "b": 7, "meta": {"x": 7, "y": 7}, "kind": "k"}
    assert layout(flat) == (("a", "b"), "kind")
    assert layout(flat, attributes=["meta.y", "a"]) == (("meta.y", "a"), "kind")
    nested = {"fields": {"x": 7, "y": 7}, "tags": {"state": "k"}, "timestamp": 7}
    assert layout(nested) == (("timestamp", "fields.x", "fields.y"), "tags.state")
    assert layout({"op": "c", "after": flat, "ts_ms": 7}) == (("a", "b"), "kind")
