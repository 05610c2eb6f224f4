"""How to read a file, and how it was understood. Stored pickles name this module."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamred.model.decoded import Rejection
from streamred.model.group import Group
from streamred.model.schema import Schema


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
class LoadedTable:
    """A whole file or frame."""

    layout: Layout
    group: Group
    rejections: list[Rejection]
    texts: Mapping[float, str]  # a category's code -> its text, for every attribute alike
