"""An outage of the schema registry is waited out, and no replay depends on what it says later."""

import json
from itertools import count, islice

import pytest

from streamred.model.settings.inputs import RegistryConfig
from testkit.runners.registry import StandIn
from tests.support.judge import stream
from tests.support.rig import DEAD_LETTERS, logged, shown

SCHEMA = {"schemaType": "JSON", "schema": "{}"}
_processes = count()


@pytest.fixture
def registry(rig):
    with StandIn() as registry:
        registry.register("in-value", SCHEMA)
        restart(rig, registry)
        yield registry


def restart(rig, registry):
    """A process keeps the schemas that it has fetched with one login."""
    rig.registry = RegistryConfig(registry.url, token=f"process{next(_processes)}")


def send(rig, number, seed=1):
    messages = list(islice(stream(seed, bad=0), 20))
    for message in messages:
        rig.broker.produce(b"\0" + number.to_bytes(4) + message, 1000, 0)
    return [json.loads(message)["id"] for message in messages]


@pytest.mark.parametrize("moment", ["reading", "replaying"])
def test_an_outage_shows_and_costs_no_record(rig, registry, moment):
    ids = send(rig, 1)
    if moment == "replaying":
        rig.start()
        restart(rig, registry)
    registry.status = 503
    table = rig.start()
    assert shown(table)["state"] == rig.status().state == "waiting"
    assert "status 503" in shown(table)["problem"] and "status 503" in rig.status().problem
    entries = rig.broker.end("out.t.journal", 0)
    assert rig.run(table) and rig.broker.end("out.t.journal", 0) == entries
    registry.status = None
    assert shown(rig.run(table, 80))["state"] == rig.status().state == "running"
    assert rig.held(table) == ids and not rig.read(DEAD_LETTERS)


def test_a_schema_that_was_unknown_stays_so_in_a_replay(rig, registry, caplog):
    send(rig, 2, seed=2)
    ids = send(rig, 1)
    rig.start()
    assert len(rig.broker.read(DEAD_LETTERS)) == 20
    assert registry.register("in-value", SCHEMA | {"schema": '{"type": "object"}'}) == 2
    restart(rig, registry)
    assert rig.held(rig.start()) == ids and not logged(caplog, "another table")


def test_a_replay_waits_for_a_schema_that_the_registry_has_lost(rig, registry):
    ids = send(rig, 1)
    rig.start()
    schemas, registry.schemas = registry.schemas, {}
    restart(rig, registry)
    table = rig.start()
    assert rig.status().state == "waiting"
    registry.schemas = schemas
    assert rig.held(rig.run(table, 400)) == ids
