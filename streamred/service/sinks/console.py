"""Standard output as a table's sink. It keeps nothing, so each run starts from the beginning."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamred.service.events import Event
from streamred.service.tables.interfaces import Cancelled, InputGroup
from streamred.service.tables.monitor import Monitor

if TYPE_CHECKING:
    from streamred.service.tables.pipeline import Outcome

log = logging.getLogger(__name__)


def log_rejections(table: str, group: InputGroup) -> None:
    for rejection in group.rejections:
        line, place = group.details(rejection)
        log.warning("%s", line, extra={"table": table, **place, "reason": rejection.reason})


class ConsoleSink:
    def __init__(self, show: Callable[[Event], None], monitor: Monitor) -> None:
        self._show, self._monitor = show, monitor

    def restore(self, is_leaving: Cancelled) -> None:
        return None

    def deliver(self, group: InputGroup, outcome: "Outcome") -> None:
        monitor = self._monitor
        log_rejections(monitor.name, group)
        if outcome.changed:
            read = monitor.offsets | group.read_to, outcome.readings
            event = Event.of(monitor.name, monitor.version + 1, outcome.summary, *read)
            self._show(event)
            monitor.published(event, group.written_at)

    def is_due(self) -> bool:
        return False

    def maintain(self) -> None:
        pass

    def report_outage(self, outage: str) -> None:
        pass

    def stop(self, error: Exception) -> Exception:
        return error

    def can_resume(self) -> bool:
        return False

    def close(self) -> None:
        pass
