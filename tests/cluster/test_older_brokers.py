"""The short form of what `make soak` runs on the older versions of Kafka."""

import json
import signal

import pytest

from testkit.broker import OLDER_VERSIONS, Broker
from testkit.command import streamred
from tests.support.plant import Plant

pytestmark = [pytest.mark.broker, pytest.mark.slow]
GROUP = {"size": 1000, "wait": "300ms"}  # a backlog is one group, so a busy machine catches up


@pytest.mark.parametrize("version", OLDER_VERSIONS)
def test_a_login_a_kill_in_a_commit_a_takeover_and_the_commands(version, tmp_path):
    with (
        Broker(version=version, secure=True) as broker,
        Plant(broker, tmp_path, upsert=True, group=GROUP) as plant,
    ):
        plant.config["kafka"] |= broker.secure_client
        with plant.load(30):
            victim = plant.start(fault="event-sent:2:kill").exits(-signal.SIGKILL)
            assert victim.logged("sabotage")
            heir = plant.start(instance="two")
            heir.wait(lambda: len(heir.logged("published")) > 1, "the successor's events")
        plant.catch_up(heir)
        config = "--config", plant.write_config("operator")
        [row] = json.loads(streamred("status", *config, "--json").stdout)
        assert (row["state"], row["lag"], row["version"]) == ("running", 0, len(plant.events()))
        watched = streamred("watch", *config, "--until-end").stdout
        assert [json.loads(line) for line in watched.splitlines()] == plant.events()
        heir.stop()
        plant.judge()
