"""The envelopes of Kafka Connect and Debezium."""

import json
from dataclasses import replace

import pytest

from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.entries import EntryDecoder
from streamred.model.schema import MAX_PARSED_BYTES, Schema
from tests.formats.reference import values_of

SCHEMA = Schema(("a",), decision="kind", id="id", upsert=True)
ROW = {"id": 7, "a": 1.5, "kind": "x"}


def encoded(messages):
    return [m if m is None else json.dumps(m).encode() for m in messages]


def decode(*messages, keys=(), **schema):
    timestamps = [9000] * len(messages)
    return decoder_for(replace(SCHEMA, **schema)).decode(
        encoded(messages), encoded(keys), timestamps
    )


def connect(payload, **types):
    fields = [{"field": name, **schema} for name, schema in types.items()]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"ts_ms": 5}, "op": op, "ts_ms": 6}


@pytest.mark.parametrize(
    "message",
    [
        connect(ROW),
        {"payload": ROW, "schema": None},
        change("c", after=ROW),
        change("r", after=ROW | {"other": float("nan"), "\ud800": 1}),
        connect(change("u", ROW | {"a": 0}, ROW)),
        [connect(change("c", after=ROW))],
        {"metrics": [ROW]},
        ROW | {"op": "c", "schema": {}, "metrics": [], "payload": {"a": 0}},
        ROW | change("d", ROW | {"id": 8}),
    ],
)
def test_the_row_is_found(message):
    decoded = decode(ROW | {"id": 1}, message, ROW | {"id": 2})
    assert decoded.group.ids.tolist() == ["1", "7", "2"]
    assert values_of(decoded.group) == [[(1.5, 1.5)]] * 3


def test_paths_reach_the_envelope_too_and_the_row_wins():
    message = connect(change("u", {"a": 0}, ROW | {"ts_ms": 8}))
    names = "after.a", "before.a", "source.ts_ms", "ts_ms", "payload.ts_ms"
    assert decode(message, attributes=names).group.lo.tolist() == [[1.5, 0, 5, 8, 6]]


@pytest.mark.parametrize("id", ["id", "after.id", "before.id"])
def test_a_delete_deletes_at_the_time_of_its_record(id):
    group = decode(connect(change("d", ROW | {"at": 0})), id=id, time="at").group
    assert (group.ids[0], group.deleted[0], group.times[0]) == ("7", True, 9)


def test_without_upsert_a_delete_adds_nothing():
    decoded = decode(change("d", ROW), upsert=False)
    assert not len(decoded.group) and "set `upsert: true`" in decoded.rejections[0].message


def test_the_tombstone_after_a_delete_finds_the_id_in_its_key():
    keys = [{"id": 7}, connect({"id": 8}), {"other": 9}, "7", None]
    decoded = decode(*[None] * 5, keys=keys)
    assert (decoded.group.ids.tolist(), decoded.group.deleted.all()) == (["7", "8"], True)
    assert [r.reason for r in decoded.rejections] == ["tombstone"] * 3


def test_a_withdrawn_span_keeps_its_fields():
    [entry] = EntryDecoder(["id", "kind"]).decode(encoded([change("d", ROW)])).entries
    assert (entry.values, entry.deleted) == ({"id": 7, "kind": "x"}, True)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("org.apache.kafka.connect.data.Decimal", "z8c=", -123.45),
        ("org.apache.kafka.connect.data.Decimal", 123.45, 123.45),
        ("org.apache.kafka.connect.data.Decimal", "not base64", "not base64"),
        ("io.debezium.data.VariableScaleDecimal", {"scale": 1, "value": "MDk="}, 1234.5),
        ("io.debezium.data.VariableScaleDecimal", {"scale": 2**31, "value": "MDk="}, 0),
        ("org.apache.kafka.connect.data.Timestamp", 1500, "1970-01-01T00:00:01.500000Z"),
        ("io.debezium.time.MicroTimestamp", 60 * 10**6, "1970-01-01T00:01:00Z"),
        ("io.debezium.time.MicroTimestamp", 9223372036825200000, None),
        ("io.debezium.time.Date", 20820, "2027-01-02"),
    ],
)
def test_logical_types(name, value, expected):
    row = {"type": "struct", "fields": [{"field": "v", "name": name, "parameters": {"scale": "2"}}]}
    message = connect(change("c", after={"v": value}), after=row)
    [entry] = EntryDecoder(["v"]).decode(encoded([message])).entries
    assert entry.values.get("v") == expected


@pytest.mark.parametrize(
    "schema", [{"fields": 3}, {"fields": [1, {"field": [], "name": []}]}, {"oneOf": {}, "items": 1}]
)
def test_a_senseless_schema_is_passed_over(schema):
    assert len(decode({"schema": schema, "payload": ROW}).group) == 1


def test_an_envelope_past_the_limit_says_so():
    [rejection] = decode(connect(ROW | {"pad": "x" * MAX_PARSED_BYTES})).rejections
    assert "over the limit" in rejection.message
