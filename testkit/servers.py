"""What every test server needs: a port, a cache folder, and a way to wait for it."""

import os
import random
import socket
import tempfile
import time
import uuid
from pathlib import Path

LOOPBACK = "127.0.0.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamred-tests"

# Below the range of outgoing connections, which could take a killed server's port.
_ports = iter(random.SystemRandom().sample(range(12_000, 22_000), 10_000))


class UnavailableError(Exception):
    """This machine lacks what the server needs. The message says what to install."""


def unique(prefix):
    """A name for a topic, a group or a folder that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def free_port():
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
            return port
    raise OSError("no free port")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, what, seconds=60):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return result


def cached(name, fetch):
    """The folder that `fetch(folder)` filled, now or in an earlier run; never a part of one."""
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fetch(Path(scratch) / name)
            if not folder.exists():
                (Path(scratch) / name).rename(folder)
    return folder
