"""A file's table outside the daemon, for a caller that shows each step itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from streamred.config.model import TableConfig
from streamred.engine.reducer import Reducer
from streamred.service.events import Event
from streamred.service.memory.allowance import MemoryBudget
from streamred.service.sinks.console import ConsoleSink
from streamred.service.sources.file import FileSource
from streamred.service.tables.monitor import Monitor
from streamred.service.tables.table import Table


@dataclass(frozen=True)
class AppliedGroup:
    event: Event | None
    reducer: Reducer


def stream_file(
    name: str, config: TableConfig, monitor: Monitor | None = None
) -> Iterator[AppliedGroup]:
    events: list[Event] = []
    monitor = monitor or Monitor(name)
    sink = ConsoleSink(events.append, monitor)
    for pipeline in Table(config, FileSource(name, config), sink, monitor, MemoryBudget()).steps():
        yield AppliedGroup(events.pop() if events else None, pipeline.reducer)
