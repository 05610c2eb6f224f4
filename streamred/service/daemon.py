"""The daemon's loop. It decides which tables run here and starts their jobs, and never blocks."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from streamred.config.model import Config, HttpConfig
from streamred.service.events import Event
from streamred.service.memory import Room
from streamred.service.tables.table import Host, Table
from streamred.service.workers import Workers

if TYPE_CHECKING:
    from streamred.service.fleet import Fleet
    from streamred.service.watcher import Link

_TURN_SECONDS = 0.05
_REST_PER_TABLE_SECONDS = 0.000_04  # a turn asks every table, so many must not turn for each job
_STUCK_SECONDS = 60

log = logging.getLogger(__name__)


class Daemon:
    """Kafka's and Prometheus's libraries are slow to load, so they load only where needed."""

    def __init__(
        self, config: Config, show: Callable[[Event], None], *, until_end: bool = False
    ) -> None:
        self._config = config
        self._wake = threading.Event()
        self._workers = Workers(self._wake.set)
        self._tables: dict[str, Table] = {}
        self._leases: dict[str, int] = {}  # under which the fleet's tables came here
        self._link: Link | None = None
        self._fleet: Fleet | None = None
        self._stopping = False
        self._turned_at = time.monotonic()
        self._shares = any(table.output for table in config.tables.values())
        self._http = config.http or (HttpConfig() if self._shares else None)
        metrics = None
        if self._http:
            from streamred.service.telemetry.metrics import Metrics

            metrics = Metrics()
            for name in config.tables:
                metrics.state(name, "standby")
        self._host = Host(show, metrics, until_end, Room(len(config.tables)))

    def run(self) -> None:
        """Return when stopped or when no work is left. Raises what ended the work, if anything."""
        with ExitStack() as stack:
            self._start(stack)
            while not (self._stopping or self._failure() or self._out_of_work()):
                self._follow_fleet()
                self._turn()
            errors = [] if self._stopping else [table.error for table in self._tables.values()]
            self._stopping = True
            for table in self._tables.values():
                table.leaving = True
            while not all(table.finished for table in self._tables.values()):
                self._turn()
        if error := self._failure() or next(filter(None, errors), None):
            raise error

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True

    def unhealthy(self) -> str | None:
        seconds = time.monotonic() - self._turned_at
        return f"the loop has not turned for {seconds:.0f} s" if seconds > _STUCK_SECONDS else None

    def unready(self) -> str | None:
        """A stopped table does not count: it waits for a person, and must not block a rollout."""
        if self._stopping:
            return "stopping"
        if self._link and not self._link.answers:
            return "the broker does not answer"
        if self._fleet and not (self._fleet.joined and self._fleet.leases == self._leases):
            return "joining the fleet"
        for table in self._tables.copy().values():
            if table.state in ("recovering", "waiting"):
                return f"table {table.name!r} is {table.state}: {table.problem or 'not yet ready'}"
        return None

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        here = self._tables.copy()
        return {
            name: here[name].document() if name in here else {"table": name, "state": "standby"}
            for name in self._config.tables
        }

    def _start(self, stack: ExitStack) -> None:
        config, host = self._config, self._host
        if any(table.input.topic for table in config.tables.values()):
            from streamred.service.watcher import Link

            self._link = Link(config, self._wake.set)
        if self._link and self._shares:
            from streamred.service.fleet import Fleet

            self._fleet = Fleet(config, self._link, self._wake.set)
            self._fleet.store.probe()
        for name, table in config.tables.items():
            if self._link and table.input.topic and not table.output:
                from streamred.service.tables.topics import TopicTable

                self._tables[name] = TopicTable(name, table, host, self._link)
            elif table.input.file:
                from streamred.service.tables.files import FileTable

                self._tables[name] = FileTable(name, table, host)
        # The port is taken first: a second copy that cannot have it must not unseat the first.
        if self._http and host.metrics:
            from streamred.service.web.server import serve

            stack.enter_context(serve(self._http.host, self._http.port, host.metrics, self))
        for part in filter(None, [self._link, self._fleet]):
            part.start()
            stack.callback(part.close)

    def _turn(self) -> None:
        self._workers.run(lambda: [job for table in self._tables.values() for job in table.due()])
        time.sleep(len(self._tables) * _REST_PER_TABLE_SECONDS)
        self._wake.wait(_TURN_SECONDS)
        self._wake.clear()
        self._turned_at = time.monotonic()

    def _follow_fleet(self) -> None:
        if not self._fleet:
            return
        from streamred.service.tables.owner import OwnedTable

        leases = self._fleet.leases
        for name, lease in list(self._leases.items()):
            table = self._tables[name]
            if leases.get(name) != lease:
                table.leaving = True
                if table.finished:
                    table.forget()
                    del self._tables[name], self._leases[name]
        for name in leases.keys() - self._leases.keys():
            self._tables[name] = OwnedTable(name, self._config, self._host, self._fleet)
            self._leases[name] = leases[name]

    def _failure(self) -> Exception | None:
        """What ends the whole process, as against one table."""
        return next((part.error for part in (self._link, self._fleet) if part and part.error), None)

    def _out_of_work(self) -> bool:
        if not all(table.finished or table.error for table in self._tables.values()):
            return False
        if self._fleet and self._fleet.leases != self._leases:
            return False
        if self._host.until_end and self._fleet and self._fleet.settled_on == self._leases:
            return True
        # While others run some of the tables, this instance is their standby.
        return len(self._tables) == len(self._config.tables)
