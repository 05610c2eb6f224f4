"""How many objects a table may hold when it sets no `max_objects`."""

import os
from contextlib import suppress
from pathlib import Path

from streamred.engine.storage.memory import bytes_per_object

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class Room:
    """Half of the memory, shared by the tables of one process."""

    def __init__(self, tables: int = 1) -> None:
        self._bytes = _memory_bytes() // 2
        # Each table can count on this much, so that a runaway neighbour does not stop it too.
        self._reserve = self._bytes // (2 * tables)
        self._used: dict[str, int] = {}

    def limit(self, table: str, attributes: int) -> int:
        others = sum(used for name, used in self._used.copy().items() if name != table)
        return max(self._bytes - others, self._reserve) // bytes_per_object(attributes)

    def hold(self, table: str, objects: int, attributes: int) -> None:
        self._used[table] = objects * bytes_per_object(attributes)

    def free(self, table: str) -> None:
        self._used.pop(table, None)


def _memory_bytes() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
