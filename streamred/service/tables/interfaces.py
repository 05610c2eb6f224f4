"""What a table asks of its source and its sink."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeVar

from streamred.model.arrays import Bools
from streamred.model.decoded import Reason, Rejection
from streamred.model.group import Group
from streamred.model.schema import Schema
from streamred.model.settings.readings import Labels, Readings, Span

if TYPE_CHECKING:
    from streamred.service.tables.pipeline import Outcome, Pipeline

Job = Callable[[], None]
Cancelled = Callable[[], bool]
Role = Literal["input", "labels"]  # which of a table's topics
Offsets = dict[Role, dict[int, int]]  # the next to read in each partition


class InputGroup(Protocol):
    """The objects, readings or spans that apply together, and what was rejected among them."""

    @property
    def objects(self) -> Group:
        """Or readings. There are none in a group of spans."""

    @property
    def spans(self) -> Sequence[Span]: ...

    @property
    def texts(self) -> Mapping[float, str]:
        """Of its categories, by code."""

    @property
    def unlisted(self) -> int:
        """How many readings were passed over, since `attributes` lists none of their sensors."""

    @property
    def is_last(self) -> bool:
        """Whether the input has ended, so that no window can get more readings."""

    @property
    def rejections(self) -> list[Rejection]: ...

    @property
    def read_at(self) -> float | None:
        """The real time, in seconds since 1970. No record can truly be from later."""

    @property
    def written_at(self) -> float | None:
        """The time of its oldest record, if records have times."""

    @property
    def read_to(self) -> Offsets:
        """In the topic that it came from, if any."""

    def details(self, rejection: Rejection) -> tuple[str, dict[str, int | None]]:
        """A line for the log, and fields that say where to find the object."""

    def reject(self, rows: Bools, reason: Reason, message: str) -> Self:
        """The same group, with these objects or spans among the rejections."""


Input = TypeVar("Input", bound=InputGroup)


@dataclass(frozen=True)
class InputFormat:
    """How a table's input becomes objects."""

    schema: Schema
    readings: Readings | None = None
    labels: Labels | None = None
    widening: Mapping[str, float] | None = None  # in a file, the radii that `widen` came to
    texts: Mapping[float, str] | None = None  # of a file's categories; it grows as they are read


@dataclass(frozen=True)
class Cursor:
    """Where a recovered table stands in one of its topics."""

    topic: str
    topic_id: str
    offsets: dict[int, int]
    epochs: Mapping[int, int]  # the leader epoch before each offset, where it is known
    caught_up_at: float  # all records written before this time have been applied


@dataclass(frozen=True)
class Bookmark:
    """All that a source needs in order to go on."""

    form: InputFormat
    cursors: Mapping[Role, Cursor]
    spans: Sequence[Span] = ()  # those held, with which a file of labels is compared

    @property
    def offsets(self) -> Offsets:
        return {role: cursor.offsets for role, cursor in self.cursors.items()}


class Source(Protocol):
    """All but `open`, `groups` and the jobs run on the daemon's loop, and must not block."""

    def open(self, bookmark: Bookmark | None) -> InputFormat:
        """Start reading at the bookmark, or else at the beginning."""

    def due(self) -> list[Job]:
        """Its own jobs, which read ahead while the table applies a group."""

    def has_groups(self) -> bool: ...

    def is_idle(self) -> bool:
        """Whether it has given all that has been written so far."""

    def is_catching_up(self) -> bool:
        """Whether it is still reading the backlog that it found on opening."""

    def groups(self, is_leaving: Cancelled) -> Iterator[InputGroup | None]:
        """Those that one job is to apply, and None at moments when it is idle."""

    def is_exhausted(self) -> bool:
        """Whether it has given all the groups that it ever will."""

    def is_reachable(self) -> bool: ...

    def obstacle(self) -> str | None:
        """Why some or all of the input cannot be read at the moment."""

    def outage(self) -> str | None:
        """An obstacle that is not the broker's, so that `status` has to be told of it."""

    def lag(self, offsets: Offsets) -> dict[Role, dict[int, float]]: ...

    def close(self) -> None: ...


class Sink(Protocol):
    def restore(self, is_leaving: Cancelled) -> "tuple[Pipeline, Bookmark] | None":
        """The table as it was last delivered. None if the sink keeps nothing."""

    def deliver(self, group: InputGroup, outcome: "Outcome") -> None:
        """After a retriable error, it is called again with the same group."""

    def is_due(self) -> bool:
        """Whether `maintain` has work. It must not block."""

    def maintain(self) -> None:
        """Work between groups, such as snapshots."""

    def prepare_to_close(self) -> None:
        """No more groups will come. It may start what `close` would have to wait for."""

    def report_outage(self, outage: str) -> None:
        """The table cannot open for want of something other than the broker."""

    def stop(self, error: Exception) -> Exception:
        """The table cannot go on. Returns the error with its remedy."""

    def can_resume(self) -> bool:
        """Whether an operator has acted on the stopped table."""

    def close(self) -> None: ...
