import random
from contextlib import ExitStack

import pytest

from streamred.kafka.cluster import Cluster
from tests.support.memory_broker import Broker


@pytest.fixture
def connect():
    """Connects to a test broker, with more settings if given, until the test ends."""
    with ExitStack() as stack:
        yield lambda server, **settings: stack.enter_context(
            Cluster.connect({"bootstrap_servers": server.address, **settings})
        )


@pytest.fixture
def memory():
    return Broker(random.Random(1))
