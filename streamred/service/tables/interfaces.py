"""What a table asks of its source and its sink."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from streamred.model.arrays import Bools
from streamred.model.decoded import Reason, Rejection
from streamred.model.group import Group
from streamred.model.schema import Schema

if TYPE_CHECKING:
    from streamred.service.tables.pipeline import Outcome, Pipeline

Job = Callable[[], None]
Cancelled = Callable[[], bool]


class InputGroup(Protocol):
    """The objects that apply together, and what was rejected among them."""

    @property
    def objects(self) -> Group: ...

    @property
    def rejections(self) -> list[Rejection]: ...

    @property
    def read_at(self) -> float | None:
        """The real time, in seconds since 1970. No record can truly be from later."""

    @property
    def written_at(self) -> float | None:
        """The time of its oldest record, if records have times."""

    @property
    def offsets(self) -> dict[int, int] | None:
        """For a topic, the next to read in each partition."""

    def details(self, rejection: Rejection) -> tuple[str, dict[str, int | None]]:
        """A line for the log, and fields that say where to find the object."""

    def reject(self, rows: Bools, reason: Reason, message: str) -> Self:
        """The same group, with these objects among the rejections."""


Input = TypeVar("Input", bound=InputGroup)
Given = TypeVar("Given", bound=InputGroup, covariant=True)
Taken = TypeVar("Taken", bound=InputGroup, contravariant=True)


@dataclass(frozen=True)
class Cursor:
    """Where a recovered table stands in its input topic."""

    topic: str
    topic_id: str
    schema: Schema
    offsets: dict[int, int]
    epochs: Mapping[int, int]  # the leader epoch before each offset, where it is known
    caught_up_at: float  # all records written before this time have been applied


class Source(Protocol[Given]):
    """All but `open`, `groups` and the jobs run on the daemon's loop, and must not block."""

    @property
    def widening(self) -> Mapping[str, float] | None:
        """The radii that `widen` came to, once it is open."""

    def open(self, cursor: Cursor | None) -> Schema:
        """Start reading at the cursor, or else at the beginning."""

    def due(self) -> list[Job]:
        """Its own jobs, which read ahead while the table applies a group."""

    def has_groups(self) -> bool: ...

    def groups(self, is_leaving: Cancelled) -> Iterator[Given]:
        """Those that one job is to apply."""

    def is_exhausted(self) -> bool:
        """Whether it has given all the groups that it ever will."""

    def is_reachable(self) -> bool: ...

    def obstacle(self) -> str | None:
        """Why some or all of the input cannot be read at the moment."""

    def lag(self, offsets: Mapping[int, int]) -> dict[int, float]: ...

    def close(self) -> None: ...


class Sink(Protocol[Taken]):
    def restore(self, is_leaving: Cancelled) -> "tuple[Pipeline, Cursor] | None":
        """The table as it was last delivered. None if the sink keeps nothing."""

    def deliver(self, group: Taken, outcome: "Outcome") -> None:
        """After a retriable error, it is called again with the same group."""

    def is_due(self) -> bool:
        """Whether `maintain` has work. It must not block."""

    def maintain(self) -> None:
        """Work between groups, such as snapshots."""

    def stop(self, error: Exception) -> Exception:
        """The table cannot go on. Returns the error with its remedy."""

    def can_resume(self) -> bool:
        """Whether an operator has acted on the stopped table."""

    def close(self) -> None: ...
