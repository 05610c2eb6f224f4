"""Real servers as fixtures, and how the tests are spread over parallel workers.

Where a server cannot run, its tests skip and say why. With STREAMRED_REQUIRE_SERVERS=1, as in CI,
they fail instead.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.servers import UnavailableError

ROOT = Path(__file__).parents[1]
BROKER_FIXTURES = {"broker", "own_broker", "make_plant", "cluster"}
COMPILER = pytest.StashKey()
MOST_WORKERS = 8  # more would only queue at the one broker

# The tests start hundreds of processes, and each takes a fifth longer without cached bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def broker(tmp_path_factory, worker_id):
    """One broker for all tests and workers, of $STREAMRED_KAFKA_VERSION if that is set."""
    from testkit.sharing import shared_broker

    folder = tmp_path_factory.getbasetemp()
    with shared_broker(folder if worker_id == "master" else folder.parent) as running:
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


def pytest_xdist_auto_num_workers():
    """Two for each core, since a test on a broker waits more than it computes."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(2 * cores, MOST_WORKERS)


def pytest_xdist_setupnodes(config):
    """Fill numba's cache while the workers collect, or each of them would compile the same."""
    script = [sys.executable, ROOT / "deploy" / "compile_kernels.py"]
    # A test in tests/deploy shows a failure of the script.
    config.stash[COMPILER] = subprocess.Popen(script, stderr=subprocess.DEVNULL)


def pytest_xdist_node_collection_finished(node):
    node.config.stash[COMPILER].wait()  # until this returns, no worker is given a test


@pytest.hookimpl(tryfirst=True)  # before `-m` selects, and before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        if BROKER_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.broker)
        if _uses_store(item):  # it takes 15 s to start, so only one worker starts it
            item.add_marker(pytest.mark.xdist_group("store"))
        elif _has_module_fixture(item):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=_turn)


def _has_module_fixture(item):
    definitions = item._fixtureinfo.name2fixturedefs.values()
    return any(overrides[-1].scope == "module" for overrides in definitions)


def _uses_store(item):
    """A fixture with the parameter "s3" asks for the store only when it runs."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return "store" in item.fixturenames or any(p == "s3" for p in parameters if isinstance(p, str))


def _turn(item):
    """Those that wait for servers go first, and the short ones fill the gaps at the end."""
    on_kafka = item.path.parent.name in ("cluster", "integration", "kafka")
    return not _uses_store(item), not on_kafka


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except UnavailableError as missing:
        if os.environ.get("STREAMRED_REQUIRE_SERVERS") == "1":
            raise
        pytest.skip(str(missing))


pytest_runtest_call = pytest_runtest_setup
