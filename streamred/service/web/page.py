"""The live page. The server draws all of it, and its script only asks again."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import quote, unquote

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from streamred.model.errors import UsageError
from streamred.report import versions
from streamred.report.drawing import environment
from streamred.service.web.access import Access, Guard
from streamred.service.web.budget import Budget, BusyError
from streamred.service.web.status import Status
from streamred.service.web.tables import Details, Overview, far_worse

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",  # no proxy may keep values, or the browser a deleted object's
    "referrer-policy": "no-referrer",
}
_STATIC = files(__package__) / "static"
_ASSETS = {
    "/page.css": ("text/css", [files("streamred.report") / "style.css", _STATIC / "page.css"]),
    "/page.js": ("text/javascript", [_STATIC / "page.js"]),
    "/icon.svg": ("image/svg+xml", [_STATIC / "icon.svg"]),
}
# A page asks again after this many times the work that it took, so it costs a hundredth of a core.
_REFRESH_REST, _REFRESH_SECONDS, _SLOWEST_REFRESH_SECONDS = 100, 2.0, 10.0
_BUSY = "Too many questions are being asked. Try again in a moment."


class Page:
    def __init__(self, status: Status, guard: Guard) -> None:
        self._status, self._guard = status, guard
        self._drawing, self._asking = Budget(), Budget()
        self._templates = environment(__package__, "templates")
        self._templates.filters |= {
            "quoted": _quoted,
            "moment": _moment,
            "percent": "{:.0%}".format,
        }
        self._templates.globals |= {"versions": versions, "far_worse": far_worse}

    def routes(self) -> list[Route]:
        assets = (
            Route(path, Response(b"".join(f.read_bytes() for f in parts), 200, _HEADERS, kind))
            for path, (kind, parts) in _ASSETS.items()
        )
        return [Route("/", self._page), *assets]

    async def _page(self, request: Request) -> Response:
        query = request.query_params
        asked = await self._ask(query) if "ask" in query or "failed" in query else {}
        try:
            return await self._drawing.run(
                partial(self._draw, query, self._guard.access(request), asked)
            )
        except BusyError:
            return PlainTextResponse(f"{_BUSY}\n", HTTPStatus.TOO_MANY_REQUESTS)

    def _chosen(self, query: QueryParams) -> str | None:
        """A lone table needs no list."""
        names = list(self._status.monitors())
        return query.get("table", names[0] if len(names) == 1 else None)

    async def _ask(self, query: QueryParams) -> dict[str, Any]:
        # The form quotes the names once more, since a browser rewrites line breaks in a value.
        failed = [unquote(name) for name in query.getlist("failed")]
        if not (monitor := self._status.monitors().get(self._chosen(query) or "")):
            return {}
        if not failed:
            return {"refusal": "Tick at least one sensor."}
        asked = {"failed": failed, "version": monitor.version}
        try:
            answer = await self._asking.run(partial(monitor.answers.what_if, failed))
        except UsageError as error:
            return {**asked, "refusal": str(error)}
        except BusyError:
            return {**asked, "refusal": _BUSY}
        return {**asked, "answer": answer}

    def _draw(self, query: QueryParams, access: Access, asked: dict[str, Any]) -> Response:
        status, name = self._status, self._chosen(query)
        monitors, owners = status.monitors(), status.owners()
        template = self._templates.get_template("table.html" if name in monitors else "tables.html")
        shown: dict[str, Any] = {
            "instance": status.instance(),
            "reload_problem": status.reload_problem,
            "is_alone": len(monitors) == 1,
            "refresh": _refresh_clock(),
        }
        if name is None or name not in monitors:
            tables = [Overview(n, monitor, owners.get(n)) for n, monitor in monitors.items()]
            shown |= {"tables": tables, "missing": name}
        else:
            monitor, owner = monitors[name], owners.get(name)
            shown |= {"access": access, "has_token": self._guard.has_token}
            shown |= {"asked": asked, "wanted": query.get("version")}
            shown["table"] = (
                Details(monitor, owner, shows_values=access == "granted")
                if monitor
                else Overview(name, None, owner)
            )
        code = HTTPStatus.OK if name is None or name in monitors else HTTPStatus.NOT_FOUND
        body = template.render(shown).lstrip().encode(errors="backslashreplace")
        return Response(body, code, _HEADERS, "text/html")


def _refresh_clock() -> Callable[[], float]:
    """Started before a page is drawn, and read at its foot."""
    started = time.thread_time()

    def seconds() -> float:
        rest = _REFRESH_REST * (time.thread_time() - started)
        return round(min(max(rest, _REFRESH_SECONDS), _SLOWEST_REFRESH_SECONDS), 1)

    return seconds


def _quoted(name: str) -> str:
    return quote(name, safe="", errors="backslashreplace")


def _moment(when: str | float) -> datetime:
    if isinstance(when, str):
        return datetime.fromisoformat(when)
    return datetime.fromtimestamp(when, UTC)
