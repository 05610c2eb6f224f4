"""Read-only endpoints for probes, Prometheus and people, as an ASGI application."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import msgspec
from prometheus_client.exposition import choose_encoder

from streamred.service.telemetry.metrics import Metrics

_PATHS = "/metrics, /healthz, /readyz, /tables, /tables/NAME"


class Status(Protocol):
    """What the daemon says of itself. Called on the server's one thread, so none may block."""

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, if it should."""

    def unready(self) -> str | None:
        """Why it cannot work at the moment, if it cannot."""

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        """For each table, a JSON document in the shape of an event."""


class _Response(NamedTuple):
    code: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class Endpoints:
    def __init__(self, metrics: Metrics, status: Status) -> None:
        self._metrics, self._status = metrics, status

    async def __call__(
        self, request: Any, _receive: Any, send: Callable[[Any], Awaitable[None]]
    ) -> None:
        code, body, content_type = self._respond(request)
        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": code.value, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _respond(self, request: Mapping[str, Any]) -> _Response:
        if request["method"] not in ("GET", "HEAD"):
            return _Response(HTTPStatus.NOT_IMPLEMENTED, b"Only GET and HEAD are served.\n")
        match request["raw_path"].decode().rstrip("/").split("/", 2)[1:]:
            case ["metrics"]:
                accepted = dict(request["headers"]).get(b"accept", b"").decode("latin-1")
                encode, content_type = choose_encoder(accepted)
                return _Response(HTTPStatus.OK, encode(self._metrics.registry), content_type)
            case ["healthz"]:
                return _verdict(self._status.unhealthy())
            case ["readyz"]:
                return _verdict(self._status.unready())
            case ["tables"]:
                return _json(HTTPStatus.OK, self._status.tables())
            case ["tables", name]:
                tables = self._status.tables()
                if (table := tables.get(unquote(name))) is not None:
                    return _json(HTTPStatus.OK, table)
                return _json(HTTPStatus.NOT_FOUND, {"error": "no such table", "tables": [*tables]})
        return _Response(HTTPStatus.NOT_FOUND, f"Not found. Try {_PATHS}.\n".encode())


def _verdict(problem: str | None) -> _Response:
    code = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
    return _Response(code, f"{problem or 'ok'}\n".encode())


def _json(code: HTTPStatus, document: Mapping[str, Any]) -> _Response:
    return _Response(code, msgspec.json.encode(document) + b"\n", "application/json")
