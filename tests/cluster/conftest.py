from contextlib import ExitStack

import pytest

from testkit.cluster import Cluster
from tests.support.plant import Plant


@pytest.fixture
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture
def make_plant(cluster, tmp_path_factory):
    with ExitStack() as plants:

        def make(**settings):
            plant = Plant(cluster, tmp_path_factory.mktemp("plant"), **settings)
            plant.config["kafka"]["request_timeout_ms"] = 6000  # to give up on a frozen node soon
            plant.config["fleet"] = {"name": f"{plant.output()}-fleet"}
            return plants.enter_context(plant)

        yield make
