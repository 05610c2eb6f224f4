"""Read-only endpoints for probes, Prometheus and people."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol
from urllib.parse import unquote

import msgspec
from prometheus_client.exposition import choose_encoder

from streamred.model.errors import StreamredError
from streamred.service.telemetry.metrics import Metrics

_PATHS = "/metrics, /healthz, /readyz, /tables, /tables/NAME"

log = logging.getLogger(__name__)


class Status(Protocol):
    """What the daemon says of itself. Called on the server's threads, so none may block."""

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, if it should."""

    def unready(self) -> str | None:
        """Why it cannot work at the moment, if it cannot."""

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        """For each table, a JSON document in the shape of an event."""


@contextmanager
def serve(host: str, port: int, metrics: Metrics, status: Status) -> Iterator[int]:
    """Answer requests until the block ends. Yields the port, which 0 leaves to the system."""
    try:
        server = _Server(host, port, metrics, status)
    except OSError as error:
        raise StreamredError(
            f"http: cannot listen on {host}:{port}: {error.strerror}. "
            "Stop what uses that port, or set `http: {host: ..., port: ...}` to another."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="http", daemon=True).start()
        port = server.server_address[1]
        log.info("serving HTTP", extra={"host": host, "port": port})
        try:
            yield port
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    """Not an `HTTPServer`, whose start waits for a reverse DNS look-up."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, metrics: Metrics, status: Status) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.metrics, self.status = metrics, status
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no news
            log.exception("request failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # seconds; a silent client must not keep its thread

    def do_GET(self) -> None:
        status = self.server.status
        match self.path.partition("?")[0].rstrip("/").split("/", 2)[1:]:
            case ["metrics"]:
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._reply(HTTPStatus.OK, encode(self.server.metrics.registry), kind)
            case ["healthz"]:
                self._verdict(status.unhealthy())
            case ["readyz"]:
                self._verdict(status.unready())
            case ["tables"]:
                self._json(HTTPStatus.OK, status.tables())
            case ["tables", name]:
                tables = status.tables()
                if (table := tables.get(unquote(name))) is not None:
                    self._json(HTTPStatus.OK, table)
                else:
                    self._json(
                        HTTPStatus.NOT_FOUND, {"error": "no such table", "tables": [*tables]}
                    )
            case _:
                self._reply(HTTPStatus.NOT_FOUND, f"Not found. Try {_PATHS}.\n".encode())

    do_HEAD = do_GET  # noqa: N815 (the base class looks for this name)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and would bury the log."""

    def version_string(self) -> str:
        return "streamred"

    def _verdict(self, problem: str | None) -> None:
        code = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
        self._reply(code, f"{problem or 'ok'}\n".encode())

    def _json(self, code: HTTPStatus, document: Mapping[str, Any]) -> None:
        self._reply(code, msgspec.json.encode(document) + b"\n", "application/json")

    def _reply(
        self, code: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8"
    ) -> None:
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
