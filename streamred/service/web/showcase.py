"""One file's table behind the page, for a caller that shows each step itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from streamred.service.monitoring.metrics import Metrics
from streamred.service.tables.monitor import Monitor
from streamred.service.web.server import serve

_LOOPBACK = "127.0.0.1"


@contextmanager
def showcase(name: str, port: int) -> Iterator[tuple[str, Monitor]]:
    """Yields the page's address, and the monitor that it shows."""
    metrics = Metrics()
    monitor = Monitor(name, metrics)
    with serve(_LOOPBACK, port, metrics, _OneTable(monitor)) as taken:
        yield f"http://{_LOOPBACK}:{taken}/", monitor


class _OneTable:
    """It stands in for a daemon, which would exit at the end of the file."""

    reload_problem = None

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def unhealthy(self) -> None:
        return None

    def unready(self) -> None:
        return None

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        return {self._monitor.name: self._monitor.document()}

    def monitors(self) -> Mapping[str, Monitor]:
        return {self._monitor.name: self._monitor}

    def owners(self) -> Mapping[str, str]:
        return {}

    def instance(self) -> None:
        return None
