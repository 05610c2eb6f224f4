"""From a topic of a plant's messages, by `init --topic` and `send`, to a running table."""

import json

import pytest
import yaml

from testkit import telemetry
from testkit.command import streamred, write_config
from testkit.runners.registry import StandIn, record
from testkit.servers import unique
from tests.formats.messages.producers import Producer

SCANS, LOG = telemetry.plant(machines=2, seconds=2400)


def last_event(config):
    """`init` leaves the port at its default, which another test or a real daemon may hold."""
    config = write_config(config.parent, **yaml.safe_load(config.read_text()))
    streamred("run", config, "--until-end")
    return json.loads(streamred("watch", "--config", config, "--until-end").stdout.splitlines()[-1])


def test_nested_lines_are_passed_on_as_they_are(broker, tmp_path):
    lines = [b'{"f": {"a": 1}, "decision": 1,  "more": 2}'] * 3 + [b"{", b'{"f": {"a": 2}}']
    (tmp_path / "t.jsonl").write_bytes(b"\n".join(lines))
    table = {"input": {"topic": (topic := broker.topic())}, "attributes": ["f.a"]}
    config = write_config(
        tmp_path, kafka={"bootstrap_servers": broker.address}, tables={"t": table}
    )
    streamred("send", tmp_path / "t.jsonl", "--config", config, "--per-message", 2)
    expected = [b"[%b,%b]" % (lines[0], lines[0]), b"[%b]" % lines[0], b"{", b"[%b]" % lines[4]]
    assert [record.value for record in broker.read(topic)] == expected


@pytest.mark.slow
def test_one_tag_a_message_and_a_log_that_comes_later(broker, tmp_path):
    topic, config = broker.topic(partitions=2), tmp_path / "config.yaml"
    rows = telemetry.one_per_sensor(SCANS)
    broker.send(topic, list(telemetry.flat_messages(rows[:800])))
    options = "init", "--topic", topic, "--bootstrap-servers", broker.address
    config.write_text(streamred(*options).stdout)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    LOG.to_csv(tmp_path / "log.csv", index=False)
    streamred("send", tmp_path / "rows.csv", "--config", config, "--per-message", 500)
    streamred("send", tmp_path / "log.csv", "--config", config, "--labels")
    event = last_event(config)
    assert event["reduct"] and set(event["reduct"]) <= {telemetry.FAULTS[f] for f in LOG["fault"]}

    again = streamred(*options, "--labels-topic", f"{topic}-labels").stdout
    assert yaml.safe_load(again) == yaml.safe_load(config.read_text())


@pytest.mark.slow
def test_a_span_that_the_log_has_withdrawn_labels_no_sampled_window(broker):
    topic, labels = broker.topic(), broker.topic()
    broker.send(topic, list(telemetry.flat_messages(SCANS[::5])))
    broker.send(labels, list(telemetry.flat_messages(LOG)))
    options = "--topic", topic, "--labels-topic", labels, "--bootstrap-servers", broker.address
    before = streamred("init", *options)
    span = b'{"id": "x", "machine": "pump0",\n"start": 0, "end": null, "fault": "rust"}'
    broker.send(labels, [span, b'{"op": "d", "before": {"id": "x"}}', None], key=b'{"id": "x"}')
    after = streamred("init", *options)
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)


@pytest.mark.slow
def test_avro_readings_keyed_by_machine(broker, tmp_path, monkeypatch):
    topic, config = broker.topic(partitions=2), tmp_path / "config.yaml"
    schema = record(
        "Scan", **dict.fromkeys(telemetry.SENSORS, "double"), time="long", state="string"
    )
    with StandIn() as registry:
        producer = Producer(registry.url)
        for machine, scans in SCANS[::5].groupby("machine"):
            values = [producer.avro(schema, scan) for scan in scans.to_dict("records")]
            broker.send(topic, values, key=producer.avro({"type": "string"}, machine))
        options = "init", "--topic", topic, "--bootstrap-servers", broker.address
        assert "--schema-registry" in streamred(*options, code=65).stderr

        monkeypatch.setenv("REGISTRY_TOKEN", token := unique("secret"))
        registry.login, section = (
            f"Bearer {token}",
            {"url": registry.url, "token": "${REGISTRY_TOKEN}"},
        )
        (tmp_path / "servers.yaml").write_text(yaml.safe_dump({"schema_registry": section}))
        done = streamred(*options, "--config", tmp_path / "servers.yaml")
        assert token not in done.stdout + done.stderr
        assert 'by: "@key"' in done.stdout, done.stdout + done.stderr
        config.write_text(done.stdout)
        event = last_event(config)
    assert event["reduct"] and set(event["reduct"]) <= {telemetry.FAULTS[f] for f in LOG["fault"]}
