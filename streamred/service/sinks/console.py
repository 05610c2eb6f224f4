"""Standard output as a table's sink. It keeps nothing, so each run starts from the beginning."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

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
    def __init__(
        self, show: Callable[[Event], None], monitor: Monitor, former: Event | None = None
    ) -> None:
        """`former` is the last event under other settings, from which the versions go on."""
        self._show, self._monitor, self._former = show, monitor, former
        if former:
            monitor.resume_at(former.version, [former], None)

    def restore(self, is_leaving: Cancelled) -> None:
        return None

    def deliver(self, group: InputGroup, outcome: "Outcome") -> None:
        monitor = self._monitor
        log_rejections(monitor.name, group)
        if outcome.changed:
            read = monitor.offsets | group.read_to, outcome.readings
            event = Event.of(monitor.name, monitor.version + 1, outcome.summary, *read)
            if former := self._former:
                added = [name for name in event.reduct if name not in former.reduct]
                removed = [name for name in former.reduct if name not in event.reduct]
                event = replace(event, cause="settings", added=added, removed=removed)
            self._former = None
            self._show(event)
            monitor.published(event, group.written_at)

    def is_due(self) -> bool:
        return False

    def maintain(self) -> None:
        pass

    def prepare_to_close(self) -> None:
        pass

    def report_outage(self, outage: str) -> None:
        pass

    def stop(self, error: Exception) -> Exception:
        return error

    def can_resume(self) -> bool:
        return False

    def close(self) -> None:
        pass
