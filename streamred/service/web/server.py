"""The HTTP server's thread, and the limits that keep slow clients from harming the daemon."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamred.model.errors import StreamredError
from streamred.service.monitoring.metrics import Metrics
from streamred.service.web.access import Guard
from streamred.service.web.endpoints import Endpoints
from streamred.service.web.page import Page
from streamred.service.web.status import Status

MAX_CONNECTIONS = 64  # a process may have as few as 256 descriptors, and Kafka needs some
REQUEST_SECONDS = 10.0  # from connecting to the response's last byte; Prometheus waits as long
_ACCEPTED_AT_ONCE = 8  # these hold descriptors before they are counted
_QUEUED_CONNECTIONS = 2048  # these wait in the kernel, and hold none
_HEADERS = [("server", "streamred"), ("x-content-type-options", "nosniff"), ("connection", "close")]

log = logging.getLogger(__name__)


@contextmanager
def serve(
    host: str, port: int, metrics: Metrics, status: Status, token: str | None = None
) -> Iterator[int]:
    """Answer requests until the block ends. Yields the port, which 0 leaves to the system."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise StreamredError(
            f"http: cannot listen on {host}:{port}: {error.strerror}. "
            "Stop what uses that port, or choose another; a daemon's is set by `http: {port: ...}`."
        ) from None
    address, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        Endpoints(metrics, status, Page(status, Guard(address, token)).routes()),
        loop="asyncio",
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        workers=1,  # or it would read WEB_CONCURRENCY
        headers=_HEADERS,
        backlog=_ACCEPTED_AT_ONCE,
    )
    server = _Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    thread.start()
    log.info("serving HTTP", extra={"host": host, "port": port})
    try:
        yield port
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio has one number for the kernel's queue and for what it accepts at once."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_QUEUED_CONNECTIONS)


class _Connection(H11Protocol):
    """At the limit the oldest connection goes. Refusing the newest would fail the probes."""

    _deadline: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        self._deadline = self.loop.call_later(REQUEST_SECONDS, transport.abort)
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            ours = (other for other in self.connections if isinstance(other, _Connection))
            min(ours, key=lambda other: other._deadline).shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """At once: closing would wait for a client that does not read."""
        self.connections.discard(self)
        self.transport.abort()
