"""Read-only endpoints for probes, Prometheus and people, as an ASGI application."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import msgspec
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from streamred.service.monitoring.metrics import Metrics
from streamred.service.web.status import Status

_PATHS = "/, /metrics, /healthz, /readyz, /tables, /tables/NAME"


class Endpoints:
    """These run on the server's own thread, so a probe never waits behind a person's question."""

    def __init__(self, metrics: Metrics, status: Status, page: Sequence[Route]) -> None:
        self._registry, self._status = metrics.registry, status
        routes = [
            Route("/metrics", self._metrics),
            Route("/healthz", self._health),
            Route("/readyz", self._readiness),
            Route("/tables", self._tables),
            Route("/tables/{name:path}", self._table),
            *page,
        ]
        self._app = Starlette(routes=routes, exception_handlers={HTTPStatus.NOT_FOUND: _not_found})
        self._app.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in ("GET", "HEAD"):
            refusal = "Only GET and HEAD are served.\n"
            return await PlainTextResponse(refusal, HTTPStatus.NOT_IMPLEMENTED)(
                scope, receive, send
            )
        # A slash at the end means nothing, unless it is encoded as part of a table's name.
        path = unquote(scope["raw_path"].decode().rstrip("/")) or "/"
        return await self._app({**scope, "path": path}, receive, send)

    async def _metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=content_type)

    async def _health(self, _: Request) -> Response:
        return _verdict(self._status.unhealthy())

    async def _readiness(self, _: Request) -> Response:
        return _verdict(self._status.unready())

    async def _tables(self, _: Request) -> Response:
        return _json(HTTPStatus.OK, self._status.tables())

    async def _table(self, request: Request) -> Response:
        tables = self._status.tables()
        if (table := tables.get(request.path_params["name"])) is not None:
            return _json(HTTPStatus.OK, table)
        return _json(HTTPStatus.NOT_FOUND, {"error": "no such table", "tables": [*tables]})


async def _not_found(_request: Request, _error: Exception) -> Response:
    return PlainTextResponse(f"Not found. Try {_PATHS}.\n", HTTPStatus.NOT_FOUND)


def _verdict(problem: str | None) -> Response:
    code = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
    return PlainTextResponse(f"{problem or 'ok'}\n", code)


def _json(code: HTTPStatus, document: Mapping[str, Any]) -> Response:
    return Response(msgspec.json.encode(document) + b"\n", code, media_type="application/json")
