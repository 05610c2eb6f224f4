"""The daemon's loop. It decides which tables run here and starts their jobs, and never blocks."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from streamred.config.model import Config, HttpConfig
from streamred.service.errors import UnapprovedChangeError
from streamred.service.events import Event
from streamred.service.memory import MemoryBudget
from streamred.service.sinks.console import ConsoleSink
from streamred.service.tables.answers import Allowance
from streamred.service.tables.interfaces import Sink, Source
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.table import Table
from streamred.service.workers import Workers

if TYPE_CHECKING:
    from streamred.service.fleet import Fleet
    from streamred.service.watcher import Watcher

_TURN_SECONDS = 0.05  # the longest that the loop sleeps when nothing wakes it
_REST_PER_TABLE_SECONDS = 0.000_04  # a turn asks every table, so many must not turn for each job
_STUCK_SECONDS = 60


class Daemon:
    """Kafka's and Prometheus's libraries are slow to load, so they load only where needed."""

    def __init__(
        self, config: Config, show: Callable[[Event], None], *, until_end: bool = False
    ) -> None:
        self._config, self._show, self._until_end = config, show, until_end
        self._wake = threading.Event()
        self._workers = Workers(self._wake.set)
        self._budget, self._allowance = MemoryBudget(len(config.tables)), Allowance()
        self._tables: dict[str, Table] = {}
        self._leases: dict[str, int] = {}  # under which the fleet's tables came here
        self._watcher: Watcher | None = None
        self._fleet: Fleet | None = None
        self._stopping = False
        self.reload_problem: str | None = None
        self._turned_at = time.monotonic()
        self._shares = any(table.output for table in config.tables.values())
        self._http = config.http or (HttpConfig() if self._shares else None)
        self._metrics = None
        if self._http:
            from streamred.service.telemetry.metrics import Metrics

            self._metrics = Metrics()
            for name in config.tables:
                self._metrics.state(name, "standby")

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
                table.leave()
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
        """A table that waits for a person does not count, since it must not block a rollout."""
        if self._stopping:
            return "stopping"
        if self._watcher and not self._watcher.is_reachable:
            return "the broker does not answer"
        if self._fleet and not (self._fleet.joined and self._fleet.leases == self._leases):
            return "joining the fleet"
        for table in self._tables.copy().values():
            state, problem = table.monitor.status()
            if state in ("recovering", "waiting") and not table.needs_operator:
                return f"table {table.name!r} is {state}: {problem or 'not yet ready'}"
        return None

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        here = {name: table.monitor.document() for name, table in self._tables.copy().items()}
        return {n: here.get(n) or {"table": n, "state": "standby"} for n in self._config.tables}

    def monitors(self) -> Mapping[str, Monitor]:
        """Of the tables that are here."""
        return {name: table.monitor for name, table in self._tables.copy().items()}

    def owners(self) -> Mapping[str, str]:
        """The instance that has each of the fleet's tables, as last seen."""
        return self._fleet.owners() if self._fleet else {}

    def instance(self) -> str | None:
        return self._fleet.instance if self._fleet else None

    def _start(self, stack: ExitStack) -> None:
        config = self._config
        if any(table.input.topic for table in config.tables.values()):
            from streamred.service.watcher import Watcher

            self._watcher = Watcher(config.kafka, self._wake.set)
        if self._watcher and self._shares:
            from streamred.service.fleet import Fleet

            self._fleet = Fleet(config, self._watcher, self._wake.set)
            self._fleet.store.probe()
        self._tables = {
            name: self._table(name) for name, t in config.tables.items() if not t.output
        }
        # The port is taken first: a second copy that cannot have it must not unseat the first.
        if self._http and self._metrics:
            from streamred.service.web.server import serve

            http = self._http
            stack.enter_context(serve(http.host, http.port, self._metrics, self, token=http.token))
        for part in filter(None, [self._watcher, self._fleet]):
            part.start()
            stack.callback(part.close)

    def _table(self, name: str) -> Table:
        """Put a table together from the source and the sink that its configuration names."""
        config, monitor = self._config.tables[name], Monitor(name, self._metrics, self._allowance)
        source: Source
        sink: Sink = ConsoleSink(self._show, monitor)
        if self._watcher and config.input.topic:
            from streamred.service.sources.topic import TopicSource

            source = TopicSource(self._config, self._watcher, monitor, until_end=self._until_end)
        else:
            from streamred.service.sources.file import FileSource

            source = FileSource(name, config)
        if self._fleet and config.output:
            from streamred.service.sinks.topic import TopicSink

            sink = TopicSink(self._config, self._fleet, monitor, until_end=self._until_end)
        return Table(config, source, sink, monitor, self._budget)

    def _turn(self) -> None:
        self._workers.run(lambda: [job for table in self._tables.values() for job in table.due()])
        time.sleep(len(self._tables) * _REST_PER_TABLE_SECONDS)
        self._wake.wait(_TURN_SECONDS)
        self._wake.clear()
        self._turned_at = time.monotonic()

    def _follow_fleet(self) -> None:
        leases = self._fleet.leases if self._fleet else {}
        for name, lease in list(self._leases.items()):
            table = self._tables[name]
            if leases.get(name) != lease:
                table.leave()
                if table.finished:
                    table.monitor.remove()
                    del self._tables[name], self._leases[name]
        for name in leases.keys() - self._leases.keys():
            self._tables[name], self._leases[name] = self._table(name), leases[name]

    def _failure(self) -> Exception | None:
        """What ends the whole process, as against one table."""
        errors = [part.error for part in (self._watcher, self._fleet) if part]
        # A lone daemon's refused settings are a fault of its configuration, like any other.
        stops = filter(None, (table.error for table in self._tables.values()))
        errors += [error for error in stops if isinstance(error.__cause__, UnapprovedChangeError)]
        return next(filter(None, errors), None)

    def _out_of_work(self) -> bool:
        if not all(table.finished or table.error for table in self._tables.values()):
            return False
        if self._fleet and self._fleet.leases != self._leases:
            return False
        if self._until_end and self._fleet and self._fleet.settled_on == self._leases:
            return True
        # While others run some of the tables, this instance is their standby.
        return len(self._tables) == len(self._config.tables)
