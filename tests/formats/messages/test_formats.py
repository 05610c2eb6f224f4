"""Messages that other people's code has made: Avro, Protobuf, JSON Schema and Kafka Connect."""

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.entries import EntryDecoder
from streamred.model.schema import Schema
from streamred.model.settings.inputs import RegistryConfig
from testkit.runners.registry import Apicurio, StandIn, connect_messages, record
from tests.formats.messages.producers import Producer, message_class
from tests.formats.reference import values_of

MOMENT = datetime(2027, 1, 2, 9, 30, 0, 250_000, UTC)
PROTO = {
    "tags.proto": "package plant; message Tags { string machine = 1; }",
    "row.proto": """package plant;
        import "tags.proto"; import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto"; import "google/protobuf/duration.proto";
        import "google/protobuf/struct.proto"; import "google/type/date.proto";
        message Other {}
        message Outer {
          map<string, string> notes = 1;
          message Row {
            enum State { NONE = 0; LEAK = 1; }
            State state = 1; double flow = 2; optional double heat = 3; repeated float span = 4;
            Tags tags = 5; google.protobuf.Timestamp at = 6; google.protobuf.DoubleValue boxed = 7;
            map<string, double> fields = 8; google.protobuf.Duration took = 9; int64 count = 10;
            google.protobuf.Struct extra = 11; google.type.Date day = 12;
          }
        }""",
}


@pytest.fixture(scope="module", params=[StandIn, pytest.param(Apicurio, marks=pytest.mark.slow)])
def producer(request):
    with request.param() as server:
        made = Producer(server.url)
        made.config = RegistryConfig(server.url)
        yield made


def fields_of(producer, message, fields, key=None):
    decoded = EntryDecoder(list(fields), producer.config).decode([message], [key])
    assert decoded.rejections == []
    return decoded.entries[0].values


def test_avro_with_its_logical_types_and_a_reference(producer):
    tags = producer.refer("plant.Tags", json.dumps(record("plant.Tags", machine="string")), "AVRO")
    decimal = {"logicalType": "decimal", "precision": 9, "scale": 2}
    scaled = record("Scaled", scale="int", value="bytes")
    given = {
        "tags": ("plant.Tags", {"machine": "p1"}, {"machine": "p1"}),
        "state": ({"type": "enum", "name": "State", "symbols": ["NONE", "LEAK"]}, "LEAK", "LEAK"),
        "flow": (["null", {"type": "bytes", **decimal}], Decimal("-12.34"), -12.34),
        "cost": ({"type": "fixed", "name": "F", "size": 4, **decimal}, Decimal("0.07"), 0.07),
        "heat": ({"type": "array", "items": "double"}, [1.5, 2.0], [1.5, 2.0]),
        "more": ({"type": "map", "values": "long"}, {"a": 2**62}, {"a": 2**62}),
        "at": (
            {"type": "long", "logicalType": "timestamp-micros"},
            MOMENT,
            "2027-01-02T09:30:00.250000Z",
        ),
        "day": ({"type": "int", "logicalType": "date"}, date(2027, 1, 2), "2027-01-02"),
        "uuid": ({"type": "string", "logicalType": "uuid"}, UUID(int=1), str(UUID(int=1))),
        "never": ({"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1, None),
        "nan": ("float", float("nan"), None),
        "cdc": (
            scaled | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 1, "value": b"\x01\x00"},
            25.6,
        ),
    }
    types, values, expected = ({name: row[n] for name, row in given.items()} for n in range(3))
    message = producer.avro(record("Row", **types), values, [tags])
    assert fields_of(producer, message, given) == {k: v for k, v in expected.items() if v}


def test_protobuf_with_its_well_known_types_and_absent_zeros(producer):
    row = message_class("plant.Outer.Row", PROTO)
    full = row(state="LEAK", flow=1.5, heat=0, span=[1, 2], tags={"machine": "p1"}, at=MOMENT)
    full.MergeFrom(
        row(boxed={"value": 0}, fields={"s1": 3}, took={"seconds": 2, "nanos": 5 * 10**8})
    )
    full.MergeFrom(row(count=2**60, extra={"x": 4}, day={"year": 2027, "month": 1, "day": 2}))
    expected = {"state": "LEAK", "flow": 1.5, "heat": 0, "span": [1, 2], "tags.machine": "p1"}
    expected |= {"at": "2027-01-02T09:30:00.250000Z", "boxed": 0, "fields.s1": 3, "took": 2.5}
    expected |= {"count": 2**60, "extra.x": 4, "day": "2027-01-02"}
    assert fields_of(producer, producer.protobuf(full), expected) == expected
    zeros = {"state": "NONE", "flow": 0, "count": 0}
    assert fields_of(producer, producer.protobuf(row()), expected) == zeros


def test_one_topic_may_mix_formats_and_versions(producer):
    old, new = (
        record("Row", kind="string", a="int"),
        record("Row", b="double", a="double", kind="string"),
    )
    proto = message_class("Row", {"r.proto": "message Row { string kind = 1; double a = 2; }"})
    values = [
        producer.avro(old, {"kind": "x", "a": 1}),
        producer.avro(new, {"kind": "x", "a": 2.5, "b": 3}),
        producer.protobuf(proto(kind="x", a=4)),
        producer.json({"type": "object"}, {"kind": "x", "a": [5, 6], "b": 7}),
        b'{"kind": "x", "b": 8}',
    ]
    decoded = decoder_for(Schema(("a", "b"), decision="kind"), producer.config).decode(values)
    expected = [
        [(1, 1), None],
        [(2.5, 2.5), (3, 3)],
        [(4, 4), None],
        [(5, 6), (7, 7)],
        [None, (8, 8)],
    ]
    assert values_of(decoded.group) == expected
    assert len(decoded.schemas) == 4 and all(decoded.schemas.values())


def test_debezium_in_avro_with_framed_keys(producer):
    row = record("Value", id="int", a="double", kind="string")
    schema = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    value, key = {"id": 7, "a": 1, "kind": "x"}, producer.avro(record("Key", id="int"), {"id": 7})
    changes = [
        {"op": "c", "before": None, "after": value},
        {"op": "d", "before": value, "after": None},
    ]
    values = [*(producer.avro(schema, change) for change in changes), None]
    for id in "id", "@key":
        decoder = decoder_for(Schema(("a",), (), "kind", id, upsert=True), producer.config)
        group = decoder.decode(values, [key] * 3).group
        assert (group.ids.tolist(), group.deleted.tolist()) == (["7"] * 3, [False, True, True])


def test_a_key_is_text_whether_or_not_it_is_framed(producer):
    keys = producer.avro({"type": "string"}, "p1"), b"p1", (7).to_bytes(8), b"\0\0\0\xff\xff\xfe"
    texts = [fields_of(producer, b"{}", ["@key"], key)["@key"] for key in keys]
    assert texts == ["p1", "p1", "\0" * 7 + "\7", "0x000000fffffe"]


def test_damage_costs_only_its_own_message(producer):
    rng, fields = random.Random(0), {"kind": "string", "a": {"type": "array", "items": "double"}}
    proto = message_class("P", {"p.proto": "message P { string kind = 1; repeated double a = 2; }"})
    good = [
        producer.avro(record("Row", **fields), {"kind": "x", "a": [1, 2]}),
        producer.protobuf(proto(kind="x", a=[1, 2])),
        producer.json({"type": "object"}, {"kind": "x", "a": [1, 2]}),
    ]
    values = []
    for _ in range(3000):
        message = bytearray(whole := rng.choice(good))
        at = rng.randrange(5, len(message))
        message[at : at + rng.randint(0, 9)] = rng.choice(
            [rng.randbytes(3), b"\xfe" * 9 + b"\1", b""]
        )
        values += [bytes(message), whole]
    decoded = decoder_for(Schema(("a",), decision="kind"), producer.config).decode(values)
    assert len(decoded.rejections) > 2000 and {*range(1, 6000, 2)} <= {*decoded.records.tolist()}


@pytest.mark.slow
def test_kafka_connects_own_converter():
    keys, values = zip(*connect_messages(), strict=True)
    schema = Schema(("flow", "heat", "shake"), (), "tags.fault", "id", "at", upsert=True)
    decoded = decoder_for(schema).decode(values, keys, [1000] * 5)
    group = decoded.group
    assert decoded.rejections == [] and b'"flow":"+y4="' in values[0]
    assert values_of(group)[:3] == [[(v, v), (1.5, 2), None] for v in (-12.34, 0.5, 300.01)]
    assert (group.ids.tolist(), group.classes[0]) == (["7"] * 5, "leak")
    assert group.times.tolist() == [90.5] * 3 + [1] * 2
    assert group.deleted.tolist() == [False] * 3 + [True] * 2
