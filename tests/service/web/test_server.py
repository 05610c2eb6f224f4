import select
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from streamred.model.errors import StreamredError
from streamred.service.monitoring.metrics import Metrics
from streamred.service.web import server
from streamred.service.web.server import serve
from testkit.scrape import get

STATUS = SimpleNamespace(unhealthy=lambda: None, tables=lambda: {"t": {"text": "x" * (20 << 20)}})
HALF_A_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: here\r\nX-Slow: "

# Serves with few descriptors, and opens files as a snapshot does until its input ends.
DAEMON = """
import os, resource, select, sys, types
from streamred.service.monitoring.metrics import Metrics
from streamred.service.web.server import serve
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
with serve("127.0.0.1", 0, Metrics(), types.SimpleNamespace(unhealthy=lambda: None)) as port:
    print(port, flush=True)
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        open(os.devnull).close()
"""


def connect(port, request):
    client = socket.create_connection(("127.0.0.1", port), timeout=30)
    client.sendall(request)
    return client


def test_a_silent_client_holds_up_no_other():
    with serve("127.0.0.1", 0, Metrics(), STATUS) as port, connect(port, b""):
        assert get(port, "/healthz")[0] == 200


def test_a_busy_port_is_explained():
    with (
        serve("127.0.0.1", 0, Metrics(), STATUS) as port,
        pytest.raises(StreamredError, match=f"cannot listen on 127.0.0.1:{port}"),
        serve("127.0.0.1", port, Metrics(), STATUS),
    ):
        pass


def test_a_thousand_slow_clients_use_up_no_descriptors_and_stop_no_probe():
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DAEMON], **pipes) as daemon, ExitStack() as slow:
        port = int(daemon.stdout.readline())
        for _ in range(5):
            for _ in range(200):
                slow.enter_context(connect(port, HALF_A_REQUEST))
            assert [get(port, path)[0] for path in ("/healthz", "/metrics")] == [200, 200]
        daemon.stdin.close()
        assert daemon.wait(30) == 0  # it could always open a file, and the clients did not hold it


def test_a_client_that_trickles_or_never_reads_is_dropped(monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.3)
    with (
        serve("127.0.0.1", 0, Metrics(), STATUS) as port,
        connect(port, b"GET /tables HTTP/1.0\r\n\r\n") as deaf,
        connect(port, HALF_A_REQUEST) as trickling,
    ):
        deadline, received = time.monotonic() + 60, 0
        with suppress(ConnectionError):
            while not select.select([trickling], [], [], 0.02)[0]:
                assert time.monotonic() < deadline
                trickling.sendall(b"x")
            while data := deaf.recv(1 << 20):
                received += len(data)
        assert received < 20 << 20
