"""Real servers as fixtures. Where one cannot run, its tests skip and say why.

With STREAMRED_REQUIRE_SERVERS=1, as in CI, they fail instead.
"""

import os

import pytest

from testkit.servers import UnavailableError


@pytest.fixture(scope="session")
def broker(tmp_path_factory, worker_id):
    """One broker for all tests and workers, of $STREAMRED_KAFKA_VERSION if that is set."""
    from testkit.broker import Broker
    from testkit.sharing import shared_broker

    folder = tmp_path_factory.getbasetemp().parent
    with Broker(secure=True) if worker_id == "master" else shared_broker(folder) as running:
        yield running


@pytest.fixture
def own_broker(request):
    """For a test that kills or reconfigures it. Broker's arguments go in a marker of this name."""
    from testkit.broker import Broker

    marker = request.node.get_closest_marker("own_broker")
    with Broker(**marker.kwargs if marker else {}) as running:
        yield running


@pytest.fixture(scope="session")
def store():
    """One S3-compatible server for each worker. A test that kills it starts it again."""
    from testkit.store import Store

    with Store() as running:
        yield running


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "own_broker", "make_plant", "cluster"} & set(item.fixturenames):
            item.add_marker(pytest.mark.broker)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except UnavailableError as missing:
        if os.environ.get("STREAMRED_REQUIRE_SERVERS") == "1":
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup
