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


class ConsoleSink:
    def __init__(self, show: Callable[[Event], None], monitor: Monitor) -> None:
        self._show, self._monitor = show, monitor

    def restore(self, is_leaving: Cancelled) -> None:
        return None

    def deliver(self, group: InputGroup, outcome: "Outcome") -> None:
        monitor = self._monitor
        for rejection in group.rejections:
            line, place = group.details(rejection)
            details = {"table": monitor.name, **place, "reason": rejection.reason}
            log.warning("%s", line, extra=details)
        if outcome.changed:
            event = Event.of(monitor.name, monitor.version + 1, outcome.summary, group.offsets)
            self._show(event)
            monitor.published(event, group.written_at)

    def is_due(self) -> bool:
        return False

    def maintain(self) -> None:
        pass

    def stop(self, error: Exception) -> Exception:
        return error

    def can_resume(self) -> bool:
        return False

    def close(self) -> None:
        pass
