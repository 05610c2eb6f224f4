"""What subscribers receive. The names here are public; docs/event.schema.json describes them."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from streamred.model.results import Cause, Evidence, ObjectName, Scale, Status, Summary
from streamred.model.verdicts import timestamp

if TYPE_CHECKING:
    from streamred.readings.aggregator import Counts
    from streamred.service.tables.interfaces import Offsets

EVENT_TYPE = "streamred.reduct.changed.v1"
KEPT_VERSIONS = 100  # of a table's history


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    table: str
    version: int
    time: str
    reduct: list[str]
    added: list[str]
    removed: list[str]
    status: Status
    seen: int
    objects: int
    positive: int
    dependency: float
    kept: float
    witnesses: dict[str, tuple[ObjectName, ObjectName]]
    evidence: Evidence | None
    warnings: list[str]
    scale: Scale | None = None  # None only in events of release 0.1.0
    resolution: dict[str, float] = {}
    cause: Cause | None = None  # None only in events of release 0.1.0
    silent: list[str] = []
    offsets: dict[int, int] | None = None  # per partition, the next to read; topics only
    label_offsets: dict[int, int] | None = None  # the same for a topic of labels
    readings: int | None = None  # accepted so far, where the input is raw readings

    @classmethod
    def of(
        cls,
        table: str,
        version: int,
        summary: Summary,
        offsets: "Offsets",
        counts: "Counts | None",
    ) -> "Event":
        """The event for a change. A plain summary gives the same shape for the present moment."""
        fields: dict[str, Any] = {"added": [], "removed": [], **vars(summary)}
        fields |= {"offsets": offsets.get("input"), "label_offsets": offsets.get("labels")}
        fields["readings"] = counts.readings if counts else None
        return cls(table=table, version=version, time=now(), **fields)

    @classmethod
    def decode(cls, value: bytes) -> "Event":
        """Raises `msgspec.DecodeError` if `value` is no event."""
        return msgspec.json.decode(value, type=cls)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def outline(self) -> "Event":
        """For a long history: without what grows with the table's width, or names an object."""
        evidence = self.evidence and replace(self.evidence, classes={}, untested=[])
        silent = [name for name in self.silent if name in self.removed]
        emptied: dict[str, Any] = {"witnesses": {}, "warnings": [], "scale": None, "offsets": None}
        return msgspec.structs.replace(self, evidence=evidence, silent=silent, **emptied)

    def headers(self, topic: str) -> list[tuple[str, bytes]]:
        """CloudEvents 1.0 in binary mode. Source and id together are unique."""
        headers = {
            "ce_specversion": "1.0",
            "ce_id": str(self.version),
            "ce_source": f"/streamred/{topic}/{quote(self.table, safe='')}",
            "ce_type": EVENT_TYPE,
            "ce_time": self.time,
            "content-type": "application/json",
        }
        return [(name, value.encode()) for name, value in headers.items()]


def now() -> str:
    return timestamp(time.time())  # the clock of the journal's steps too
