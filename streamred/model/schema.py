"""The fields that make an object, and the limits on them."""

from dataclasses import dataclass
from functools import cached_property

STANDARD_INPUT = "-"  # as a file's name
KEY = "@key"  # as an id: the Kafka key
NO_CLASS = "@none"  # as a decision: the rows are yet to be classified
TEXT_ID = "@text"  # as an id: `id` only if it is text, since an array's numbers are all features
DELETED = "deleted"  # with upserts, the field that marks a deletion
PAIR_SUFFIXES = ("_lo", "_hi"), ("_min", "_max")  # of two fields that make an interval

MAX_MESSAGE_BYTES = 16 << 20
MAX_PARSED_BYTES = 2 << 20  # of an envelope or a framed message, which is built whole in memory
MAX_NESTING = 32
MAX_OBJECTS_PER_MESSAGE = 100_000
MAX_TEXT_LENGTH = 1024  # characters of an id, a class or a category


@dataclass(frozen=True)
class Schema:
    """The fields that make an object. In a message, a field's name may be a dotted path."""

    attributes: tuple[str, ...]
    categories: tuple[str, ...] = ()
    decision: str = "decision"  # "" where raw readings get their class from label spans
    id: str | None = None
    time: str | None = None
    upsert: bool = False
    max_missing: float | None = None  # of the attributes that still arrive; see missing.py
    exclude: tuple[str, ...] = ()  # still read, but never the cause of a rejection
    paths: tuple[tuple[str, str], ...] = ()  # each attribute that is not named as its field is
    # Rows are readings. `id` then names their key, and any number of values may be missing.
    raw: bool = False
    # Where a message holds one reading: the fields with the sensor's name and with its value.
    sensor: str | None = None
    value: str | None = None

    # As in release 0.1.0, `max_missing` counts every attribute, so a decoder alone can apply it.
    counts_silent: bool = False
    # Text is compared as written, because the table holds texts that release 0.1.0 read so.
    verbatim: bool = False

    @property
    def needs_screening(self) -> bool:
        """Whether `max_missing` has yet to be applied to what a decoder accepts."""
        return not (self.raw or self.counts_silent or self.max_missing == 1)

    def path(self, attribute: str) -> str:
        """The attribute's field; with `sensor`, the name by which the messages call it."""
        return self._paths.get(attribute, attribute)

    @cached_property
    def _paths(self) -> dict[str, str]:
        return dict(self.paths)
