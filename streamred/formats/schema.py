"""What to read, and what comes of reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from streamred.engine.arrays import Ints
from streamred.engine.group import Group

KEY = "@key"  # as an id: the Kafka key
DELETED = "deleted"  # with upserts, the field that marks a deletion

MAX_MESSAGE_BYTES = 16 << 20
MAX_NESTING = 32
MAX_OBJECTS_PER_MESSAGE = 100_000
MAX_TEXT_LENGTH = 1024  # characters of an id, a class or a category

Reason = Literal[
    "malformed",
    "too_large",
    "tombstone",
    "no_class",
    "no_id",
    "bad_time",
    "bad_value",
    "not_finite",
    "reversed",
    "too_many_missing",
]
REASONS: tuple[Reason, ...] = get_args(Reason)


@dataclass(frozen=True)
class Schema:
    """The fields that make an object."""

    attributes: tuple[str, ...]
    categories: tuple[str, ...] = ()
    decision: str = "decision"
    id: str | None = None
    time: str | None = None
    upsert: bool = False
    max_missing: float = 0.5
    exclude: tuple[str, ...] = ()  # still read, but never the cause of a rejection


@dataclass(frozen=True)
class Rejection:
    """An object, or a whole message, that was left out."""

    reason: Reason
    message: str  # users' text in it is quoted, escaped and cut short
    record: int  # the index of its message, from 0; in a file its line or row, from 1
    position: int | None = None  # its index in the message's array
    raw: bytes = b""  # the object's JSON, or the whole message if that could not be split
    unit: Literal["record", "line", "row"] = "record"

    def __str__(self) -> str:
        within = "" if self.position is None else f", objects[{self.position}]"
        return f"{self.unit} {self.record}{within}: {self.message}"


@dataclass(frozen=True)
class Decoded:
    """Accepted rows and rejections, both in the order of the input.

    Classes and ids are object arrays of `str`. Where no attribute has a width, `group.lo`
    and `group.hi` may be one array.
    """

    group: Group
    rejections: list[Rejection]
    records: Ints  # for each row, as in `Rejection.record`

    @staticmethod
    def join(parts: Sequence["Decoded"]) -> "Decoded":
        return Decoded(
            Group.join([part.group for part in parts]),
            [rejection for part in parts for rejection in part.rejections],
            np.concatenate([part.records for part in parts]),
        )


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is left unset is inferred from the file."""

    attributes: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # besides those inferred
    decision: str | None = None
    id: str | None = None  # "@key" means nothing in a file, and counts as unset
    time: str | None = None
    upsert: bool = False
    max_missing: float = 0.5
    exclude: tuple[str, ...] = ()
    # A name's columns: the lower and the upper bound, or one column twice for ranges in cells.
    intervals: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    widen: float | None = None
    radius: tuple[str, ...] = ()  # attributes that the engine will widen, so need no notice
    missing: tuple[str, ...] = ()  # further spellings of a missing value
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None  # the header's line; 0 if there is none
    sheet: str | None = None


@dataclass(frozen=True)
class Layout:
    """How a file was understood."""

    source: str  # its name
    format: str  # such as "CSV (';', cp1252)"
    schema: Schema
    columns: Mapping[str, tuple[str, ...]]  # each attribute's one or two columns
    intervals: tuple[str, ...] = ()  # the attributes that the file gives as intervals
    ignored: Mapping[str, str] = field(default_factory=dict)  # column -> why
    notes: tuple[str, ...] = ()  # sentences that the user should see
    continuous: tuple[str, ...] = ()  # attributes of many different numbers, with no width

    @property
    def numbers(self) -> list[str]:
        """The attributes that are neither intervals nor categories."""
        others = {*self.intervals, *self.schema.categories}
        return [name for name in self.schema.attributes if name not in others]


@dataclass(frozen=True)
class Table:
    """A whole file or frame."""

    layout: Layout
    group: Group
    rejections: list[Rejection]
    texts: Mapping[float, str]  # a category's code -> its text, for every attribute alike
