"""The daemon's loop. It decides which tables run here and starts their jobs, and never blocks."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from streamred.config.model import Config
from streamred.service.errors import UnapprovedChangeError
from streamred.service.events import Event
from streamred.service.memory.allowance import MemoryBudget
from streamred.service.names import journalled
from streamred.service.reloading import Reloader
from streamred.service.sinks.console import ConsoleSink
from streamred.service.tables.answers import Allowance
from streamred.service.tables.interfaces import Job, Sink, Source
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.table import Table
from streamred.service.workers import Workers

if TYPE_CHECKING:
    from streamred.service.fleet import Fleet
    from streamred.service.watcher import Watcher

    Parts = list[Watcher | Fleet]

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
        self._changing: set[str] = set()  # by a reload, until all that ran here have left
        self._reloaded: set[str] = set()  # every table that a reload has added or changed
        self._printed: dict[str, Event] = {}  # each table's latest on standard output
        self._stack = ExitStack()
        self._turned_at = time.monotonic()
        self._http = config.served_http()
        self._metrics = None
        if self._http:
            from streamred.service.monitoring.metrics import Metrics

            self._metrics = Metrics()
        self._reloader = Reloader(config, self._metrics)

    def run(self) -> None:
        """Return when stopped or when no work is left. Raises what ended the work, if anything."""
        with self._stack:
            self._start()
            while not (self._stopping or self._failure() or self._out_of_work()):
                self._follow_config()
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

    def reload(self) -> None:
        """Read the configuration's file again. Safe in a signal handler."""
        self._reloader.request()

    @property
    def reload_problem(self) -> str | None:
        return self._reloader.problem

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
        shared = {"reload_problem": problem} if (problem := self.reload_problem) else {}
        return {
            name: (here.get(name) or {"table": name, "state": "standby"}) | shared
            for name in self._config.tables
        }

    def monitors(self) -> Mapping[str, Monitor | None]:
        here = {name: table.monitor for name, table in self._tables.copy().items()}
        return {name: here.get(name) for name in self._config.tables}

    def owners(self) -> Mapping[str, str]:
        """The instance that has each of the fleet's tables, as last seen."""
        return self._fleet.owners() if self._fleet else {}

    def instance(self) -> str | None:
        return self._fleet.instance if self._fleet else None

    def _start(self) -> None:
        parts = self._make_parts()
        if self._fleet:
            self._fleet.store.probe()
        self._open_unshared(self._config.tables)
        # The port is taken first: a second copy that cannot have it must not unseat the first.
        if (http := self._http) and self._metrics:
            from streamred.service.web.server import serve

            self._stack.enter_context(serve(http.host, http.port, self._metrics, self, http.token))
        self._start_parts(parts)

    def _make_parts(self) -> "Parts":
        """Those that the configuration needs, and that are not there yet."""
        config = self._config
        parts: Parts = []
        if not self._watcher and any(table.input.topic for table in config.tables.values()):
            from streamred.service.watcher import Watcher

            self._watcher = Watcher(config.kafka, self._wake.set)
            parts.append(self._watcher)
        if self._watcher and not self._fleet and journalled(config):
            from streamred.service.fleet import Fleet

            self._fleet = Fleet(config, self._watcher, self._wake.set)
            parts.append(self._fleet)
        return parts

    def _start_parts(self, parts: "Parts") -> None:
        for part in parts:
            part.start()
            self._stack.callback(part.close)

    def _open_unshared(self, names: Iterable[str]) -> None:
        """The fleet decides where the others run."""
        for name in names:
            if not self._config.tables[name].output:
                self._tables[name] = self._table(name)
            elif self._metrics:
                self._metrics.state(name, "standby")

    def _table(self, name: str) -> Table:
        """Put a table together from the source and the sink that its configuration names."""
        config, monitor = self._config.tables[name], Monitor(name, self._metrics, self._allowance)
        source: Source
        sink: Sink = ConsoleSink(self._print, monitor, self._printed.get(name))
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

    def _print(self, event: Event) -> None:
        self._show(event)
        self._printed[event.table] = event

    def _due(self) -> list[Job]:
        jobs = [job for table in self._tables.values() for job in table.due()]
        return jobs if self._stopping else jobs + self._reloader.due()

    def _turn(self) -> None:
        self._workers.run(self._due)
        time.sleep(len(self._tables) * _REST_PER_TABLE_SECONDS)
        self._wake.wait(_TURN_SECONDS)
        self._wake.clear()
        self._turned_at = time.monotonic()

    def _follow_config(self) -> None:
        """Tables that a reload has changed or removed leave, and then the new ones come."""
        if config := self._reloader.take():
            old, new, self._config = self._config.tables, config.tables, config
            self._changing |= {name for name in old | new if old.get(name) is not new.get(name)}
            self._reloaded |= self._changing
            self._budget.share_among(len(new))
        for name in self._changing & self._tables.keys():
            self._dismiss(name)
        if not self._changing or self._changing & self._tables.keys():
            return
        parts = self._make_parts()
        if self._fleet:  # only now, so that no successor comes before a table's last snapshot
            self._fleet.follow(self._config)
        self._start_parts(parts)
        self._open_unshared(name for name in self._config.tables if name in self._changing)
        for name in self._changing - self._config.tables.keys():
            self._printed.pop(name, None)
            if self._metrics:
                self._metrics.forget(name)
        self._changing = set()

    def _follow_fleet(self) -> None:
        leases = self._fleet.leases if self._fleet else {}
        for name, lease in list(self._leases.items()):
            if leases.get(name) != lease:
                self._dismiss(name)
        for name in leases.keys() - self._leases.keys() - self._changing:
            self._tables[name], self._leases[name] = self._table(name), leases[name]

    def _dismiss(self, name: str) -> None:
        """Called at each turn until the table has gone."""
        table = self._tables[name]
        table.leave()
        if table.finished:
            table.monitor.remove()
            del self._tables[name]
            self._leases.pop(name, None)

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
        if self._changing or (self._fleet and self._fleet.leases != self._leases):
            return False
        stopped = {name for name, table in self._tables.items() if table.error}
        if stopped & self._reloaded and not self._until_end:
            return False  # the next reload may put it right
        if self._until_end and self._fleet and self._fleet.settled_on == self._leases:
            return True
        # While others run some of the tables, this instance is their standby.
        return len(self._tables) == len(self._config.tables)
