"""What comes of decoding: the accepted objects and the rejections."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from streamred.model.arrays import Ints
from streamred.model.group import Group

Reason = Literal[
    "malformed",
    "too_large",
    "tombstone",
    "unknown_schema",
    "no_class",
    "no_id",
    "no_sensor",
    "bad_time",
    "bad_value",
    "not_finite",
    "reversed",
    "too_many_missing",
    "too_many_classes",
    "too_many_keys",
    "too_many_spans",
]
REASONS: tuple[Reason, ...] = get_args(Reason)

# More than a person reads, and a few megabytes at most.
_KEPT_PER_REASON = 1000
_KEPT_RAW_BYTES = 1000


@dataclass(frozen=True)
class Rejection:
    """An object, or a whole message, that was left out."""

    reason: Reason
    message: str  # users' text in it is quoted, escaped and cut short
    record: int  # the index of its message, from 0; in a file its line or row, from 1
    position: int | None = None  # its index in the message's array
    raw: bytes = b""  # the object's JSON, or the whole message if that could not be split
    unit: Literal["record", "line", "row"] = "record"
    id: str = field(default="", compare=False)  # the object's, if it could be read

    def __str__(self) -> str:
        within = "" if self.position is None else f", objects[{self.position}]"
        return f"{self.unit} {self.record}{within}: {self.message}"


class Rejections:
    """Any number of rejections in bounded memory.

    `len` and `counts` are exact. Iterating and indexing give those that were kept: the first
    thousand of each reason, in the order of the input.
    """

    def __init__(self, rejections: Iterable[Rejection] = ()) -> None:
        self.counts: Counter[Reason] = Counter()
        self._kept: list[Rejection] = []
        self.extend(rejections)

    def extend(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            self.counts[rejection.reason] += 1
            if self.counts[rejection.reason] <= _KEPT_PER_REASON:
                self._kept.append(replace(rejection, raw=rejection.raw[:_KEPT_RAW_BYTES]))

    def merge(self, rejections: Iterable[Rejection]) -> None:
        """As `extend`, for those that were found in a later pass over the input."""
        self.extend(rejections)
        self._kept.sort(key=lambda rejection: rejection.record)

    def __len__(self) -> int:
        return self.counts.total()

    def __iter__(self) -> Iterator[Rejection]:
        return iter(self._kept)

    def __getitem__(self, index: int | slice) -> Any:
        return self._kept[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rejections | list):
            return NotImplemented
        return len(self) == len(other) and self._kept == list(other)

    def __repr__(self) -> str:
        return f"Rejections({dict(self.counts)})"


def skipped(rejections: Rejections | list[Rejection], what: str) -> str:
    """A note that counts them, and shows the first few."""
    first = " ".join(map(str, rejections[:3]))
    return f"Skipped {len(rejections):,} of the {what}, such as {first}"


@dataclass(frozen=True)
class Entry:
    """An object as plain values, for input that is too sparse to need arrays."""

    values: dict[str, Any]  # by field; one that is absent or null is left out
    deleted: bool
    record: int  # this and the next two are as in `Rejection`
    position: int | None = None
    raw: bytes = b""
    hints: dict[str, str] = field(default_factory=dict)  # why a field may be absent, if known

    def reject(self, reason: Reason, message: str, missing: str = "") -> Rejection:
        """`missing` names the field whose absence is the cause."""
        message = f"{message} {self.hints.get(missing, '')}".rstrip()
        return Rejection(reason, message, self.record, self.position, self.raw)


@dataclass(frozen=True)
class Decoded:
    """Accepted rows and rejections, both in the order of the input.

    Classes and ids are object arrays of `str`. Where no attribute has a width, `group.lo`
    and `group.hi` may be one array.
    """

    group: Group
    rejections: list[Rejection]
    records: Ints  # for each row, as in `Rejection.record`
    texts: dict[float, str] = field(default_factory=dict)  # of the categories met, by code
    # What the registry said of each schema id: a digest, or 0 for unknown. A replay needs it.
    schemas: dict[int, int] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)  # in place of rows, from `EntryDecoder`
    positions: Ints | None = None  # from a decoder: each row's index in its array, or else -1
    unlisted: int = 0  # readings of no listed sensor, which give neither a row nor a rejection

    @staticmethod
    def join(parts: Sequence["Decoded"]) -> "Decoded":
        positions = [part.positions for part in parts if part.positions is not None]
        return Decoded(
            Group.join([part.group for part in parts]),
            [rejection for part in parts for rejection in part.rejections],
            np.concatenate([part.records for part in parts]),
            {code: text for part in parts for code, text in part.texts.items()},
            {number: digest for part in parts for number, digest in part.schemas.items()},
            [entry for part in parts for entry in part.entries],
            np.concatenate(positions) if len(positions) == len(parts) else None,
            sum(part.unlisted for part in parts),
        )
