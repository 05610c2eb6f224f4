"""A group that comes from no topic: a file's rows or spans, or only the passing of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from streamred.config.model import MAX_GROUP_SIZE, Grouping
from streamred.model.arrays import NO_ROWS, Bools
from streamred.model.decoded import Decoded, Reason, Rejection
from streamred.model.group import Group
from streamred.model.schema import Schema
from streamred.model.settings.readings import Span
from streamred.service.tables.interfaces import Offsets

# A reading costs a small part of what an object does, so with as few a commit would take longest.
READINGS_PER_OBJECT = 10


def rows_per_group(grouping: Grouping, schema: Schema) -> int:
    return min(grouping.size * READINGS_PER_OBJECT, MAX_GROUP_SIZE) if schema.raw else grouping.size


def no_rows(rejections: Sequence[Rejection] = ()) -> Decoded:
    values = np.empty((0, 0))
    return Decoded(Group(values, values, np.empty(0, object)), list(rejections), NO_ROWS)


@dataclass(frozen=True)
class PlainGroup:
    read_at: float | None
    decoded: Decoded = field(default_factory=no_rows)
    spans: Sequence[Span] = ()
    is_last: bool = False
    source: str = ""  # of its rejections, unless that is the table's input
    written_at = None

    @property
    def objects(self) -> Group:
        return self.decoded.group

    @property
    def texts(self) -> Mapping[float, str]:
        return {}  # only a stored table needs them

    @property
    def unlisted(self) -> int:
        return self.decoded.unlisted

    @property
    def rejections(self) -> list[Rejection]:
        return self.decoded.rejections

    @property
    def read_to(self) -> Offsets:
        return {}

    def details(self, rejection: Rejection) -> tuple[str, dict[str, int | None]]:
        place = f"{self.source}, " if self.source else ""
        return f"rejected {place}{rejection if rejection.record else rejection.message}", {}

    def reject(self, rows: Bools, reason: Reason, message: str) -> Self:
        if self.spans:  # they are a file's differences, and so have no line
            more = [Rejection(reason, f"{s}: {message}", 0) for s in compress(self.spans, rows)]
            spans = [*compress(self.spans, ~rows)]
            return replace(self, decoded=no_rows(self.rejections + more), spans=spans)
        records = self.decoded.records
        more = [Rejection(reason, message, line, unit="line") for line in records[rows].tolist()]
        kept = Decoded(self.objects[~rows], self.rejections + more, records[~rows])
        return replace(self, decoded=replace(kept, unlisted=self.unlisted))
