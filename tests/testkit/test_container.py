"""The Docker path, through the real testcontainers and docker-py, against a stand-in engine."""

import os

import pytest
from testcontainers.core.config import testcontainers_config

from testkit.broker import KAFKA_VERSION, Broker
from testkit.runners import jars
from testkit.servers import LOOPBACK, UnavailableError, free_port
from tests.testkit.docker_engine import docker_engine

pytestmark = pytest.mark.broker


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """The machine seems to have Docker, and no Java."""
    java = jars.java_command(KAFKA_VERSION)
    monkeypatch.setattr(jars, "java_command", lambda _: java)
    monkeypatch.setattr(jars, "available", lambda _: False)
    # The user's own settings could name a real engine or registry.
    for name in [name for name in os.environ if name.startswith(("DOCKER_", "TESTCONTAINERS_"))]:
        monkeypatch.delenv(name)
    for name, value in ("tc_properties", {}), ("hub_image_name_prefix", ""):
        monkeypatch.setattr(testcontainers_config, name, value)
    monkeypatch.setattr(testcontainers_config, "_docker_auth_config", None)
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", LOOPBACK)
    with docker_engine(tmp_path) as (running, address):
        monkeypatch.setenv("DOCKER_HOST", address)
        yield running


def test_a_broker_runs_in_one_container_whose_ports_are_on_loopback(engine):
    with Broker(secure=True, version=KAFKA_VERSION) as broker:
        topic = broker.topic()
        broker.send(topic, [b"kept"])
        assert [record.value for record in broker.read(topic)] == [b"kept"]
        addresses = {broker.address, broker.secure_client["bootstrap_servers"]}
    [container] = engine.created  # so there is no reaper
    assert engine.images == [container["Image"]] == [f"apache/kafka:{KAFKA_VERSION}"]
    host = container["HostConfig"]
    published = [binding for bindings in host["PortBindings"].values() for binding in bindings]
    assert {f"{each['HostIp']}:{each['HostPort']}" for each in published} == addresses
    assert {each["HostIp"] for each in published} == {LOOPBACK}
    assert not host.get("PublishAllPorts") and not host.get("Binds")
    assert engine.removed and not engine.running


@pytest.mark.slow
def test_a_container_keeps_its_records_through_each_fault(engine):
    with Broker(version=KAFKA_VERSION) as broker:
        topic = broker.topic()
        broker.freeze()
        broker.thaw()
        for end in broker.kill, broker.stop:
            broker.send(topic, [end.__name__.encode()])
            end()
            assert not engine.running
            broker.start()
        assert [record.value for record in broker.read(topic)] == [b"kill", b"stop"]


def test_a_container_that_fails_shows_its_log_and_is_removed(engine):
    failure = pytest.raises(RuntimeError, match=r"num.io.threads")
    with failure, Broker(version=KAFKA_VERSION, settings={"num.io.threads": "many"}):
        pass
    assert engine.removed


def test_with_neither_docker_nor_java_it_says_what_to_install(engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"tcp://{LOOPBACK}:{free_port()}")
    with pytest.raises(UnavailableError, match=r"Java 17 and Maven, or .* Docker"), Broker():
        pass
