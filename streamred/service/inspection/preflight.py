"""`streamred run --check`: whether all that a configuration names is there, and may be used."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from streamred.config.model import Config
from streamred.formats.messages.registry.client import Client
from streamred.model.errors import StreamredError
from streamred.model.settings.inputs import RegistryConfig
from streamred.service.names import journalled
from streamred.service.snapshots.store import SnapshotStore
from streamred.service.sources.file import can_reread, check_files
from streamred.service.sources.span_file import label_file

SECONDS = 25.0  # for all checks; the Kafka client itself gives up on a broker after ten
_SECONDS_PER_TABLE = 0.5
_FILE_SECONDS = 300.0  # the first look at a file may have to compile its reader

Check = tuple[str, Callable[[], str]]  # its subject, and what says how that stands, or raises


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str  # of a failure, with its remedy
    exit_code: int = 0


News = SimpleQueue[Finding | str | None]  # each subject, then its finding, and None at the end


def check(config: Config) -> Iterator[Finding]:
    """Each server is asked on a thread of its own, so that a silent one hides no other's fault."""
    started, series = time.monotonic(), list[Iterable[Check]]()
    if any(table.input.topic for table in config.tables.values()):
        from streamred.service.inspection.broker import checks

        series.append(checks(config))
    if config.schema_registry:
        series.append([("schema registry", partial(_registry, config.schema_registry))])
    if journalled(config):
        series.append([("snapshots", partial(_snapshots, config))])
    files, servers = _begin(_files(config)), [*map(_begin, series)]
    yield from _await(files, started, _FILE_SECONDS, "Check the disk or the mount.")
    seconds = SECONDS + _SECONDS_PER_TABLE * len(config.tables)
    for news in servers:
        remedy = "Check its address, and that nothing on the way drops the traffic."
        yield from _await(news, started, seconds, remedy)


def _await(news: News, started: float, seconds: float, remedy: str) -> Iterator[Finding]:
    subject = "check"
    try:
        while item := news.get(timeout=max(started + seconds - time.monotonic(), 0)):
            if isinstance(item, Finding):
                yield item
            else:
                subject = item
    except Empty:
        yield Finding(subject, f"no answer within {seconds:.0f} s. {remedy}", 1)


def _begin(checks: Iterable[Check]) -> News:
    news: News = SimpleQueue()

    def run() -> None:
        for subject, attempt in checks:
            news.put(subject)
            try:
                news.put(Finding(subject, attempt()))
            except StreamredError as error:
                news.put(Finding(subject, str(error), error.exit_code))
            except Exception as error:
                news.put(Finding(subject, f"unexpected {type(error).__name__}: {error}", 1))
        news.put(None)

    threading.Thread(target=run, name="check", daemon=True).start()
    return news


def _files(config: Config) -> Iterator[Check]:
    def attempt(name: str) -> str:
        check_files(name, table := config.tables[name])
        files = table.input.file if can_reread(table) else None, label_file(table)
        if readable := " and ".join(map(str, filter(None, files))):
            return f"{readable} can be read with these settings"
        return "it reads a pipe, which is left unread"

    for name, table in config.tables.items():
        if table.input.file or label_file(table):
            yield f"table {name}, files", partial(attempt, name)


def _registry(settings: RegistryConfig) -> str:
    Client(settings).check()
    return f"{settings.url} answers"


def _snapshots(config: Config) -> str:
    store = SnapshotStore(config.snapshots.path, config.snapshots.options)
    store.check()
    return f"{config.snapshots.path} can be written"
