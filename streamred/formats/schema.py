"""What reading a file gives. Stored pickles name this module."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamred.model.arrays import Ints
from streamred.model.decoded import Rejection as Rejection  # stored pickles look for it here
from streamred.model.decoded import Rejections
from streamred.model.group import Group
from streamred.model.schema import Schema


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
    radii: Mapping[str, float] | None = None  # what `widen` came to; the values are as read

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
    rejections: Rejections
    texts: Mapping[float, str]  # a category's code -> its text, for every attribute alike
    places: Ints | None = None  # each object's, as in `Rejection.record`, if it came from one
    unit: str = "row"  # of `places`


Table = LoadedTable  # its name in stored pickles
