"""Real servers as fixtures. Where one cannot run, its tests skip and say why.

With STREAMRED_REQUIRE_SERVERS=1, as in CI, they fail instead.
"""

import os

import pytest

from testkit.servers import UnavailableError


@pytest.fixture(scope="session")
def broker():
    """One broker for all tests. A test that kills it starts it again."""
    from testkit.broker import Broker

    with Broker(secure=True) as running:
        yield running


@pytest.fixture(scope="session")
def store():
    """One S3-compatible server for all tests. A test that kills it starts it again."""
    from testkit.store import Store

    with Store() as running:
        yield running


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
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
