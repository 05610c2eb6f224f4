"""What every test server needs: a port, a cache folder, a process, and a way to wait for it.

All of it is safe for test processes that run side by side.
"""

import fcntl
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from functools import cache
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


@cache
def _reservations():
    """A process holds a port by a lock on the byte of that number, until it ends."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return os.open(CACHE / "ports.lock", os.O_WRONLY | os.O_CREAT, 0o666)


def free_port():
    """A port that nothing listens on, and that no other test process will be given."""
    reservations = _reservations()
    for port in _ports:
        with socket.socket() as probe:
            try:
                fcntl.lockf(reservations, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
            return port
    raise OSError("no free port")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def spawn(command, log, **options):
    """Start a server that writes to `log`. On Linux it dies with us, even if we are killed."""
    # The kernel ties it to the thread that starts it, and only the main thread lasts.
    if shutil.which("setpriv") and threading.current_thread() is threading.main_thread():
        command = ["setpriv", "--pdeathsig", "KILL", *command]
    with log.open("ab") as file:
        return subprocess.Popen(command, stdout=file, stderr=file, **options)


def wait_until(condition, what, seconds=60):
    """Return the first true result of `condition()`."""
    start = time.monotonic()
    while not (result := condition()):
        if (waited := time.monotonic() - start) > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(min(0.02 + waited / 20, 0.5))  # on a busy machine, asking often slows the answer
    return result


@contextmanager
def locked(path, shared=False):
    """Hold a lock that other processes see."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def cached(name, make):
    """The file or folder that `make(path)` made, now or in an earlier run; never a part of one."""
    path = CACHE / name
    if not path.exists():
        with locked(CACHE / f"{name}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            if not path.exists():
                make(Path(scratch) / name)
                (Path(scratch) / name).rename(path)
    return path
