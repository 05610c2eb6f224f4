"""Test processes that run side by side do not collide, and servers keep to loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from testkit.servers import LOOPBACK, listening, wait_until
from testkit.sharing import shared_broker

CONTENDER = """
import sys, time
from testkit import servers

def make(path):
    print("made", end=" ")
    time.sleep(0.2)
    path.mkdir()

servers._ports = iter(range(12_000, 22_000))  # as if all drew the same ports
servers.cached("download", make)
print(servers.free_port(), flush=True)
sys.stdin.read()
"""


def test_processes_get_different_ports_and_download_once(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    contenders = [subprocess.Popen([sys.executable, "-c", CONTENDER], **options) for _ in range(3)]
    words = [word for each in contenders for word in each.stdout.readline().split()]
    for contender in contenders:
        contender.communicate()
    assert words.count("made") == 1
    assert len(set(words) - {"made"}) == 3


@pytest.mark.broker
def test_a_shared_broker_lasts_until_its_last_user_leaves(tmp_path):
    starter = shared_broker(tmp_path)
    address = starter.__enter__().address
    with ThreadPoolExecutor() as pool, shared_broker(tmp_path) as guest:
        left = pool.submit(starter.__exit__, None, None, None)
        assert guest.address == address
        assert guest.read(guest.topic()) == []
        assert not left.done()
        with pytest.raises(AssertionError, match="own_broker"):
            guest.kill()
    left.result()
    wait_until(lambda: not listening(int(address.rpartition(":")[2])), "the broker to go")


@pytest.mark.slow
@pytest.mark.own_broker(secure=True, version="3.1.2")
def test_the_brokers_zookeeper_and_the_store_listen_on_loopback_only(own_broker, store):
    from testkit.cluster import Cluster

    with Cluster():
        servers = psutil.Process().children()
        sockets = [each for server in servers for each in server.net_connections()]
    assert len(servers) >= 7
    addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert addresses == {LOOPBACK}
