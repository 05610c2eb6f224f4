"""Asking a registry: outages, logins, unknown ids, replays, and schemas that mean harm."""

import base64
import json
import ssl
import sys
import time

import pytest
import trustme

from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.registry import client, schemas
from streamred.model.errors import ConfigError, DataError, TransientError
from streamred.model.schema import MAX_PARSED_BYTES, Schema
from streamred.model.settings.inputs import RegistryConfig
from testkit.runners.registry import StandIn, record
from testkit.servers import LOOPBACK

SCHEMA = Schema(("a",), decision="kind")
AVRO = {"schema": json.dumps(record("Row", kind="string", a="int"))}
VALUE = b"\x02x\x06"  # of that schema: x and 3


@pytest.fixture
def registry():
    with StandIn() as running:
        yield running
    restart()


@pytest.fixture
def clock(monkeypatch):
    """Stands still at `now`, in seconds since 1970."""

    class Clock:
        now, monotonic, sleep = 1e9, time.monotonic, time.sleep

        def time():
            return Clock.now

    monkeypatch.setattr(schemas, "time", Clock)
    return Clock


def restart():
    schemas.schemas_of.cache_clear()


def framed(number, value=VALUE):
    return b"\0" + number.to_bytes(4) + value


def decode(registry, *values, written=None, recorded=None, **settings):
    config = registry and RegistryConfig(registry.url, **settings)
    timestamps = written and [1000 * written] * len(values)
    return decoder_for(SCHEMA, config).decode(values, None, timestamps, recorded)


def cause(registry, schema, value=b""):
    [rejection] = decode(registry, framed(registry.register("s", schema), value)).rejections
    return rejection.message


@pytest.mark.parametrize("status", [200, 400, 401, 403, 404, 429, 500, 503])
def test_an_outage_costs_no_record(registry, status):
    message, registry.status = framed(registry.register("s", AVRO)), status
    with pytest.raises(TransientError, match="answers with") as failure:
        decode(registry, message, username="me", password="hunter2")
    assert "hunter2" not in str(failure.value) and "Basic" not in str(failure.value)
    registry.status = None
    assert len(decode(registry, message, username="me", password="hunter2").group) == 1


def test_a_known_schema_outlasts_the_registry():
    with StandIn() as registry:
        message = framed(registry.register("s", AVRO))
        decode(registry, message, message)
    assert len(decode(registry, message).group) == 1 and len(registry.requests) == 1
    with pytest.raises(TransientError, match="cannot be reached"):
        decode(registry, framed(2))
    restart()


@pytest.mark.parametrize(
    ("header", "login"),
    [
        (
            f"Basic {base64.b64encode('me:pä:ss'.encode()).decode()}",
            {"username": "me", "password": "pä:ss"},
        ),
        ("Bearer t0ken", {"token": "t0ken"}),
    ],
)
def test_a_login(registry, header, login):
    message, registry.login = framed(registry.register("s", AVRO)), header
    with pytest.raises(TransientError, match=r"401\. Check the login"):
        decode(registry, message)
    assert len(decode(registry, message, **login).group) == 1


def test_tls_with_an_authority_and_a_client_certificate(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca, mine = str(tmp_path / "ca.pem"), str(tmp_path / "mine.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("me.invalid").private_key_and_cert_chain_pem.write_to_path(mine)
    with StandIn(tls) as registry:
        message = framed(registry.register("s", AVRO))
        with pytest.raises(TransientError, match=r"not trusted.*ssl_cafile"):
            decode(registry, message)
        with pytest.raises(TransientError, match="cannot be reached"):
            decode(registry, message, ssl_cafile=ca)
        with pytest.raises(ConfigError, match="ssl_certfile: it cannot be loaded"):
            decode(registry, message, ssl_cafile=ca, ssl_certfile=ca)
        assert len(decode(registry, message, ssl_cafile=ca, ssl_certfile=mine).group) == 1
    restart()


def test_no_other_host_is_asked(registry, monkeypatch):
    with StandIn() as other:
        for name in "http_proxy", "HTTP_PROXY", "all_proxy":
            monkeypatch.setenv(name, other.url)
        link = {"name": other.url, "subject": f"../../{other.url}", "version": 1}
        linked = {"schema": json.dumps({"$ref": other.url}), "references": [link]}
        number = registry.register("s", linked | {"schemaType": "JSON"})
        assert len(decode(registry, framed(number, b'{"a": 1, "kind": 1}')).group) == 1
        assert "no schema" in cause(registry, AVRO | {"references": [link]})
        assert registry.requests[-1].startswith("/subjects/..%2F..%2Fhttp%3A%2F%2F")
        registry.status, registry.headers = 307, {"Location": other.url}
        with pytest.raises(TransientError, match="Redirects are not followed"):
            decode(registry, framed(9))
    assert other.requests == []


def test_a_new_id_is_waited_for_while_the_registry_may_lag(registry, clock):
    written = clock.now - 1
    with pytest.raises(TransientError, match="no schema 1 yet"):
        decode(registry, framed(1), written=written)
    registry.register("s", AVRO)
    assert len(decode(registry, framed(1), written=written).group) == 1


def test_an_id_that_stays_unknown_holds_the_table_up_once(registry, clock):
    with pytest.raises(TransientError):
        decode(registry, framed(1), written=clock.now)
    for _ in range(3):
        clock.now += schemas.GRACE_SECONDS
        [rejection] = decode(registry, framed(1), written=clock.now).rejections
        assert (rejection.reason, rejection.raw) == ("unknown_schema", framed(1))
    registry.register("s", AVRO)
    clock.now += 1
    assert len(decode(registry, framed(1), written=clock.now).group) == 1


@pytest.mark.parametrize("age", [3600, -3600])
def test_an_old_record_or_a_wrong_clock_is_not_waited_for(registry, clock, age):
    for _ in range(3):
        assert decode(registry, framed(1), written=clock.now - age).schemas == {1: 0}
    assert len(registry.requests) == 1


def test_countless_ids_are_asked_at_a_pace_and_each_once(registry, monkeypatch):
    monkeypatch.setattr(schemas, "LOOKUPS_PER_SECOND", 500)
    monkeypatch.setattr(schemas, "TIMEOUT_SECONDS", 0.02)
    garbage, asked = [*map(framed, range(1, 60))], [0]
    while True:
        try:
            assert len(decode(registry, *garbage).rejections) == 59
            break
        except TransientError:
            asked.append(len(registry.requests))
            assert asked[-1] - asked[-2] <= 12
    assert len(asked) > 4 and len(registry.requests) == 59


def test_a_replay_gives_what_was_recorded_whatever_the_registry_says_now(registry):
    values = framed(registry.register("s", AVRO)), framed(2)
    first = decode(registry, *values)
    registry.register("s", {"schema": json.dumps(record("Later", kind="string", a="long"))})
    registry.schemas[1] = {"schema": json.dumps(json.loads(AVRO["schema"]), indent=2)}
    restart()
    again = decode(registry, *values, recorded=first.schemas)
    assert (again.rejections, again.schemas) == (first.rejections, first.schemas)
    assert len(again.group) == 1 and len(decode(registry, *values).group) == 2

    before = decode(None, *values)
    assert decode(registry, *values, recorded=before.schemas).rejections == before.rejections
    with pytest.raises(ConfigError, match="schema_registry: missing"):
        decode(None, *values, recorded=first.schemas)

    restart()
    original = registry.schemas.pop(1)
    with pytest.raises(TransientError, match="no longer has schema 1"):
        decode(registry, *values, recorded=first.schemas)
    registry.schemas[1] = registry.schemas[2]
    with pytest.raises(DataError, match="not the one"):
        decode(registry, *values, recorded=first.schemas)
    registry.schemas[1] = original
    assert len(decode(registry, *values, recorded=first.schemas).group) == 1


def test_a_missing_extra_stops_the_table_and_costs_no_record(registry, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamred.formats.messages.registry.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ConfigError, match=r"pip install 'streamred\[avro\]'"):
        decode(registry, framed(registry.register("s", AVRO)))


def test_protobuf_as_source_with_a_reference_and_a_decimal(registry):
    part = 'syntax = "proto2"; enum Kind { LEAK = 4; }'
    registry.register("part", {"schemaType": "PROTOBUF", "schema": part})
    source = """syntax = "proto2"; import "a/part.proto";
        import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message Outer { map<string, int32> before = 1; message Row {
          optional Kind kind = 1;
          optional confluent.type.Decimal a = 2 [(confluent.field_meta) = {doc: "x"}]; } }"""
    references = [{"name": "a/part.proto", "subject": "part", "version": 1}]
    number = registry.register(
        "s", {"schemaType": "PROTOBUF", "schema": source, "references": references}
    )
    value = b"\x08\x04\x12\x05\x0a\x01\xf1\x18\x01"  # LEAK, and -15 at scale 1
    # The nested message has the index 0 to Java, and 1 to a library that counts the map.
    group = decode(registry, *(framed(number, b"\4\0" + at + value) for at in (b"\0", b"\2"))).group
    assert (group.classes.tolist(), group.lo.tolist()) == (["LEAK"] * 2, [[-1.5]] * 2)


def test_connects_decimals_in_json_schema(registry):
    decimal = {
        "title": "org.apache.kafka.connect.data.Decimal",
        "connect.parameters": {"scale": "2"},
    }
    schema = {"properties": {"a": {"oneOf": [{"type": "null"}, decimal]}}}
    number = registry.register("s", {"schemaType": "JSON", "schema": json.dumps(schema)})
    assert decode(registry, framed(number, b'{"kind": 1, "a": "MDk="}')).group.lo[0, 0] == 123.45


def with_fields(*names):
    return json.dumps(record("R") | {"fields": [{"name": name, "type": "long"} for name in names]})


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"schema": "{"}, "not JSON"),
        ({"schema": "[" * 100_000}, "nested without end"),
        ({"schema": '{"type": "nonsense"}'}, "nonsense"),
        ({"schema": '{"type": "array", "items": "null"}'}, "hold nothing"),
        ({"schema": json.dumps(record("R", a=record("E"), b="E"))}, "hold nothing"),
        ({"schema": with_fields(1)}, "no text"),
        ({"schema": with_fields(["a"])}, "no text"),
        ({"schema": with_fields("\ud800")}, "no text"),
        ({"schema": with_fields("a", "a")}, "repeats"),
        ({"schema": '{"type": "enum", "name": "E", "symbols": {"a": 1}}'}, "no text"),
        ({"schema": " " * client.MAX_SCHEMA_BYTES}, "it has over"),
        ({"schema": "x", "schemaType": "XML"}, "its type is XML"),
        ({"schema": 'import "../outside.proto";', "schemaType": "PROTOBUF"}, "outside.proto"),
    ],
    ids=range(13),
)
def test_a_schema_that_cannot_be_used_rejects_its_records(registry, schema, expected):
    assert expected in cause(registry, schema, b"\xfe" * 8 + b"\1")


def test_references_have_limits(registry, monkeypatch):
    def refers(name, subject):
        return {"references": [{"name": name, "subject": subject, "version": 1}]}

    registry.register("loop", {"schema": '"int"'} | refers("loop", "loop"))
    assert (
        len(decode(registry, framed(registry.register("s", AVRO | refers("loop", "loop")))).group)
        == 1
    )
    proto = {"schemaType": "PROTOBUF", "schema": "message M {}"}
    assert "no plain file name" in cause(registry, proto | refers("../up.proto", "loop"))
    monkeypatch.setattr(client, "MAX_REFERENCES", 1)
    assert "refers to over" in cause(registry, AVRO | refers("other", "loop"))


def test_a_value_has_limits(registry):
    chain = {"schema": json.dumps(record("Link", next=["null", "Link"]))}
    assert "nested over" in cause(registry, chain, b"\2" * 1_000_000)
    assert "no class" in cause(registry, chain, b"\2\2\0")
    assert "the limit" in cause(registry, AVRO, bytes(MAX_PARSED_BYTES))
