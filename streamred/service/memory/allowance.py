"""How much memory each table may use, where it sets no `max_objects`."""

from typing import TYPE_CHECKING

from streamred.model.errors import DataError
from streamred.service.memory.limit import memory_limit

if TYPE_CHECKING:
    from streamred.service.tables.pipeline import Pipeline

_USABLE_SHARE = 0.8  # the rest is for the allocator's waste and for the machine's other work
_PROCESS_BYTES = 450 << 20  # the libraries, compiling the kernels, and the groups on their way


class MemoryBudget:
    """Shared by the tables of one process. A table counts with its peak, as in a snapshot."""

    def __init__(self, tables: int = 1) -> None:
        limit = memory_limit()
        self._bytes = max(int(limit * _USABLE_SHARE) - _PROCESS_BYTES, limit // 8)
        self._used: dict[str, int] = {}
        self.share_among(tables)

    def share_among(self, tables: int) -> None:
        # Each table can count on this much, so that a runaway neighbour does not stop it too.
        self._reserve = self._bytes // (2 * tables)

    def limit(self, table: str, pipeline: "Pipeline", max_objects: int | None) -> int:
        """How many objects the table may hold, if further ones are like those that it has.

        It is below zero if the stages alone need more than the table's share.
        """
        reducer, stages = pipeline.reducer, pipeline.stage_bytes
        peak = reducer.peak_bytes()
        self._used[table] = peak + stages
        others = sum(self._used.copy().values()) - peak - stages
        least = 16 * len(reducer.settings.attributes)  # an object's values alone
        per_object = max(peak / len(reducer), least) if len(reducer) else least
        share = max(self._bytes - others, self._reserve)
        return max_objects or int((share - stages) // per_object)

    def check(self, table: str, pipeline: "Pipeline", max_objects: int | None) -> None:
        held = len(pipeline.reducer)
        if held <= (limit := self.limit(table, pipeline, max_objects)):
            return
        beside = ""
        if (counts := pipeline.aggregation.counts()) and not max_objects:
            beside = f", beside {counts.open:,} open windows and {counts.waiting:,} without a label"
        raise DataError(
            f"it is full: the next group would leave {held:,} objects, and the limit is "
            f"{max(limit, 0):,}{beside}. Nothing of that group was published, and no input is "
            "lost. Set a `window`, or raise `max_objects` if the memory allows, and start again."
        )

    def release(self, table: str) -> None:
        self._used.pop(table, None)
