"""`run --check`, `explain`, `watch` and the commands with `--table`, on a real broker."""

import json

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
)

from testkit.broker import USER
from testkit.command import streamred
from testkit.servers import free_port
from tests.support.terminal import on_terminal

WITH_RIGHTS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


def failures(plant, code, **sections):
    done = streamred("run", plant.write_config("check", **sections), "--check", code=code)
    return [line for line in done.stdout.splitlines() if not line.startswith("ok ")]


def test_a_check_logs_in_leaves_nothing_and_names_what_is_wrong(plant, broker):
    login = plant.config["kafka"] = broker.secure_client
    assert failures(plant, 0) == []
    assert not any(plant.output() in name for name in plant.admin.list_topics())
    assert plant.output() not in str(plant.admin.list_groups()) and not plant.state.exists()

    [line] = failures(plant, 78, kafka=login | {"sasl_plain_password": "wrong-secret"})
    assert line.startswith("FAIL  kafka") and "wrong-secret" not in line
    plant.table["input"] = {"topic": f"{plant.input()}-typo"}
    [line] = failures(plant, 65)
    assert "-typo does not exist. Create it" in line
    assert f"{plant.input()}-typo" not in plant.admin.list_topics()


@pytest.mark.slow
@pytest.mark.own_broker(secure=True, settings=WITH_RIGHTS)
def test_a_check_finds_missing_rights_and_a_missing_broker(plant, own_broker):
    def allow(kind, *operations):
        pattern, allowed = ResourcePattern(kind, "*"), ACLPermissionType.ALLOW
        plant.admin.create_acls([ACL(f"User:{USER}", "*", o, allowed, pattern) for o in operations])
        own_broker.await_changes()

    def lacking(code):
        return "\n".join(failures(plant, code, kafka=own_broker.secure_client))

    topics = plant.admin.list_topics()
    assert failures(plant, 0) == [] and plant.admin.list_topics() == topics
    assert "__consumer_offsets" not in topics
    allow(ResourceType.TOPIC, ACLOperation.DESCRIBE)
    assert "cannot be created" in (found := lacking(1)) and "Give it Read there" in found
    plant.run()
    allow(ResourceType.TOPIC, ACLOperation.READ, ACLOperation.DESCRIBE_CONFIGS)
    allow(ResourceType.GROUP, ACLOperation.DESCRIBE)
    found = lacking(1)
    assert "Give it Delete and Write there" in found and "FAIL  groups" in found
    allow(ResourceType.TOPIC, ACLOperation.WRITE, ACLOperation.DELETE)
    allow(ResourceType.GROUP, ACLOperation.READ)
    assert lacking(0) == ""
    nowhere = {"bootstrap_servers": f"127.0.0.1:{free_port()}", "bootstrap_timeout_ms": 500}
    assert "no broker answers" in failures(plant, 1, kafka=nowhere)[0]


@pytest.mark.slow
def test_a_running_table_answers_each_command_and_is_not_disturbed(make_plant):
    plant = make_plant(window=None)
    plant.feed(60)
    daemon = plant.start()
    shown = plant.catch_up(daemon)["t0"]
    table = "--config", plant.write_config("operator"), "--table", "t0"
    verified = json.loads(streamred("verify", *table, "--json").stdout)
    assert (verified["reduct"], verified["objects"]) == (shown["reduct"], shown["objects"])
    assert json.loads(streamred("reduce", *table, "--json").stdout)["positive"] == shown["positive"]

    events = plant.events()
    explained = streamred("explain", *table).stdout
    assert f"Version {len(events)}," in explained and f"Cause: {events[-1]['cause']}" in explained
    assert explained.count(" apart  ") + explained.count(" apart\n") == len(shown["reduct"])
    watched = on_terminal("watch", *table, "--until-end")
    assert watched.count("Version ") == len(events) and "accuracy" in watched
    piped = streamred("watch", *table, "--until-end").stdout
    assert [*map(json.loads, piped.splitlines())] == events
    assert len(daemon.logged("recovered")) == 1 and not daemon.retries()
