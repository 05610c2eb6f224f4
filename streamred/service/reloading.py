"""Reads the configuration again, off the daemon's loop, and refuses what cannot be applied."""

import logging
import time
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any

from streamred.config.loader import load
from streamred.config.model import Config, HttpConfig, TableConfig
from streamred.model.errors import ConfigError, StreamredError, TransientError, placed
from streamred.model.schema import STANDARD_INPUT
from streamred.service.names import journalled
from streamred.service.sources.file import can_reread, check_files
from streamred.service.tables.interfaces import Job

if TYPE_CHECKING:
    from streamred.service.monitoring.metrics import Metrics

_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Reloader:
    """A file is taken whole or not at all. Its job leaves a good one for the loop to `take`."""

    def __init__(self, config: Config, metrics: "Metrics | None") -> None:
        self.problem: str | None = None  # why the file is not in force
        self._config, self._metrics = config, metrics
        self._serves_http = config.served_http() is not None
        self._accepted: Config | None = None
        self._due_at = inf
        self._has_read_stdin = _reads_stdin(config)
        if metrics:
            metrics.reloaded(succeeded=True)

    def request(self) -> None:
        """Safe in a signal handler."""
        self._due_at = -inf

    def due(self) -> list[Job]:
        return [self._read] * (time.monotonic() >= self._due_at and self._accepted is None)

    def take(self) -> Config | None:
        """The tables that are unchanged are the very same objects as before."""
        if config := self._accepted:
            self._accepted = None
        return config

    def _read(self) -> None:
        self._due_at, old = inf, self._config
        try:
            new = self._checked(load(old.path))
            _prepare(old, new)
        except Exception as error:  # the tables go on, whatever is wrong with the file
            self._refuse(error)
            return
        self._config = self._accepted = new
        self._has_read_stdin |= _reads_stdin(new)
        self._report(None)
        stayed = (name for name in new.tables if name in old.tables)
        details = {
            "added": [name for name in new.tables if name not in old.tables],
            "changed": [name for name in stayed if new.tables[name] is not old.tables[name]],
            "removed": [name for name in old.tables if name not in new.tables],
        }
        log.info("configuration reloaded", extra=details)

    def _checked(self, new: Config) -> Config:
        old, tables = self._config, dict(new.tables)
        with placed(f"{old.path}: "):
            if new.served_http() and not self._serves_http:
                raise ConfigError(
                    "http: only a start can open the endpoints, which `http` or a table with an "
                    "`output` asks for. Restart."
                )
            if fixed := [*_differences(_servers(old), _servers(new), "")]:
                raise ConfigError(
                    f"{', '.join(fixed)}: only a start can change this. Restart, or set it back."
                )
            for name, table in new.tables.items():
                if table == old.tables.get(name):
                    tables[name] = old.tables[name]
                else:
                    self._check_table(name, table, old.tables.get(name))
        return replace(new, tables=tables)

    def _check_table(self, name: str, new: TableConfig, old: TableConfig | None) -> None:
        """One that is added or changed."""
        if old and not can_reread(old):
            raise ConfigError(
                f"{', '.join(_differences(old, new, f'tables.{name}'))}: the table's input is a "
                "pipe, so its objects cannot be read again. Restart, or set it back."
            )
        if new.input.file == STANDARD_INPUT and self._has_read_stdin:
            raise ConfigError(f"tables.{name}.input: standard input has had its reader. Restart.")
        check_files(name, new)

    def _refuse(self, error: Exception) -> None:
        known = isinstance(error, StreamredError | OSError)
        reason = str(error) if known else f"unexpected {type(error).__name__}: {error}"
        problem = reason
        if isinstance(error, TransientError):
            self._due_at = min(self._due_at, time.monotonic() + _RETRY_SECONDS)
            problem += " The reload will be tried again."
        if problem != self.problem or not isinstance(error, TransientError):
            details = {"reason": reason}
            log.error("reload failed", extra=details, exc_info=None if known else error)
        self._report(problem)

    def _report(self, problem: str | None) -> None:
        self.problem = problem
        if self._metrics:
            self._metrics.reloaded(succeeded=problem is None)


def _prepare(old: Config, new: Config) -> None:
    """What would end the process if the fleet or the watcher were the first to fail at it."""
    known = {names.journal for names in journalled(old).values()}
    added = [names for names in journalled(new).values() if names.journal not in known]
    if not added and (_reads_topics(old) or not _reads_topics(new)):
        return
    from streamred.kafka.cluster import Cluster
    from streamred.service.durability.journal import create_topics
    from streamred.service.snapshots.store import SnapshotStore

    if added and not known:
        SnapshotStore(new.snapshots.path, new.snapshots.options).probe()
    with Cluster.connect(new.kafka) as cluster:
        create_topics(cluster, added)


def _reads_topics(config: Config) -> bool:
    return any(table.input.topic for table in config.tables.values())


def _servers(config: Config) -> dict[str, Any]:
    """What all tables share, so that none could change without the others."""
    return vars(config) | {"tables": None, "http": config.http or HttpConfig()}


def _reads_stdin(config: Config) -> bool:
    return any(table.input.file == STANDARD_INPUT for table in config.tables.values())


def _differences(old: Any, new: Any, place: str) -> Iterator[str]:
    """The names of the settings that differ, and never their values, which may be secrets."""
    if is_dataclass(old) and is_dataclass(new):
        old, new = ({f.name: getattr(each, f.name) for f in fields(each)} for each in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{place}.{key}".lstrip("."))
    elif old != new:
        yield place
