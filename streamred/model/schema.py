"""The fields that make an object, and the limits on them."""

from dataclasses import dataclass

STANDARD_INPUT = "-"  # as a file's name
KEY = "@key"  # as an id: the Kafka key
DELETED = "deleted"  # with upserts, the field that marks a deletion

MAX_MESSAGE_BYTES = 16 << 20
MAX_NESTING = 32
MAX_OBJECTS_PER_MESSAGE = 100_000
MAX_TEXT_LENGTH = 1024  # characters of an id, a class or a category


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
