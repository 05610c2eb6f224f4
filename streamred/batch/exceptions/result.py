"""A table's exceptions, in the user's names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.covers.table import DecisionTable
from streamred.batch.dataset import Dataset
from streamred.batch.exceptions.approximations import outsiders
from streamred.batch.exceptions.doubts import doubts_of
from streamred.batch.verification import as_claimed
from streamred.formats.writing import csv_text
from streamred.model.arrays import Ints
from streamred.model.errors import UsageError
from streamred.model.results import ObjectName

Kind = Literal["boundary", "given_up", "outvoted"]
KINDS: tuple[Kind, ...] = "boundary", "given_up", "outvoted"
_BOUNDARY, _GIVEN_UP, _OUTVOTED, _ORDINARY = range(4)


@dataclass(frozen=True)
class Suspect:
    """An object whose class is in doubt, and one of another class that it resembles."""

    object: ObjectName
    place: int | None  # its line or row in the input, from 1; None for a window or a stored object
    decision: str
    suggested: str  # by its neighbours; its own class if they bear it out
    doubt: float  # from 0 to 1; above a half, they suggest another class
    kind: Kind
    rival: ObjectName
    rival_place: int | None
    rival_decision: str


@dataclass(frozen=True)
class Approximation:
    """Of one class, by the reduct's attributes."""

    objects: int
    lower: list[ObjectName]  # similar to objects of this class only
    upper: list[ObjectName]  # similar to some object of this class
    accuracy: float  # the size of the first over that of the second


class Exceptions:
    """What a set of attributes gives up, and whose labels to check first.

    The objects that are neither boundary nor given up are the set's positive region: it tells each
    of them from every object of another class, and that is true of no further object. If no
    attribute is `redundant`, the set and those objects are a bireduct.
    """

    def __init__(
        self,
        data: Dataset,
        algorithm: Algorithm,
        reduct: Iterable[str] | None = None,
        result: Any = None,
    ) -> None:
        """The set is `reduct` or that of `result`, or else the one that `algorithm` finds."""
        self._unscaled = data
        if result is not None:
            data, claim = as_claimed(data, result)
            reduct = claim.reduct
        columns = suspected = [] if reduct is None else data.columns(reduct, "reduct")
        if result is None and (reduct is None or algorithm.fits_scale(data)):
            solution = algorithm.solve(data)
            data = data.at(solution.scale or data.scale)
            if reduct is None:
                columns = sorted(solution.reduct)
                suspected = data.keep if algorithm.measure is POSITIVE_REGION else columns
        self._data, self._columns, self._suspected = data, columns, suspected
        self.reduct, self.scale, self.cuts = data.named(columns), data.scale, data.cuts
        self.attributes, self.unit = data.names, data.source.unit
        self._sort_out(data.table)
        self.objects = len(self._kinds)
        self.counts = dict(zip(KINDS, np.bincount(self._kinds, None, 4).tolist(), strict=False))
        self.positive = self.objects - self.counts["boundary"]
        self.doubted = int(np.count_nonzero(self._doubts.doubt > 0.5))  # they lead the rank
        self.status = data.status(self.positive)

    def _sort_out(self, table: DecisionTable) -> None:
        """Give each row its kind and its rival."""
        self._doubts = doubts = doubts_of(self._unscaled)
        kinds = np.where(doubts.doubt > 0.5, _OUTVOTED, _ORDINARY)
        rivals, cover = doubts.opponent.copy(), table.cover(self._columns)
        kinds[cover.boundary], rivals[cover.boundary] = _GIVEN_UP, cover.blockers
        if len(rows := np.sort(cover.boundary)):
            finest = table.take(rows).finest  # a row's rivals are in the boundary too
            kinds[rows[finest.boundary]] = _BOUNDARY
            rivals[rows[finest.boundary]] = rows[finest.blockers]
        self._kinds, self._rivals, self._unsure = kinds, rivals, rows

    def __repr__(self) -> str:
        counts = ", ".join(f"{kind}={count}" for kind, count in self.counts.items())
        return f"Exceptions(reduct={self.reduct}, objects={self.objects}, {counts})"

    def first(self, limit: int | None = None) -> list[Suspect]:
        """So many exceptions, or with 0 all, the most doubtful label first."""
        if limit and limit < 0:
            raise UsageError(f"limit: {limit} will not do. Use 1 or more, or 0 for all.")
        rows, doubt = np.flatnonzero(self._kinds != _ORDINARY), self._doubts.doubt
        rows = rows[np.lexsort((self._kinds[rows], -doubt[rows]))][: limit or None]
        rivals = self._rivals[rows]
        backers = np.where(doubt[rows] > 0.5, self._doubts.opponent[rows], rows)
        verdicts = doubt[rows].round(4).tolist(), [KINDS[kind] for kind in self._kinds[rows]]
        columns = *self._about(rows), self._classes(backers), *verdicts, *self._about(rivals)
        return [Suspect(*values) for values in zip(*columns, strict=True)]

    @cached_property
    def ranked(self) -> list[Suspect]:
        """Every exception, the most doubtful label first."""
        return self.first()

    @property
    def boundary(self) -> list[ObjectName]:
        """The objects that even all attributes confuse with one of another class."""
        return self._data.object_names(np.flatnonzero(self._kinds == _BOUNDARY))

    @property
    def given_up(self) -> list[ObjectName]:
        """The objects that only the reduct confuses with one of another class."""
        return self._data.object_names(np.flatnonzero(self._kinds == _GIVEN_UP))

    @cached_property
    def undecided_without_doubted(self) -> int:
        """How many objects the attributes would leave undecided, if those in doubt were gone.

        One wrong label takes all that are similar out of the positive region, so in a dense table
        a few can account for nearly all that is given up.
        """
        rows = self._unsure[self._doubts.doubt[self._unsure] <= 0.5]
        return len(self._data.table.take(rows).cover(self._columns).boundary) if len(rows) else 0

    @cached_property
    def redundant(self) -> list[str]:
        """The attributes of which any one can go, and no further object be given up."""

        def is_spare(column: int) -> bool:
            rest = self._data.table.cover(other for other in self._columns if other != column)
            return len(rest.boundary) == len(self._unsure)

        return self._data.named(filter(is_spare, self._suspected))

    @cached_property
    def approximations(self) -> dict[str, Approximation]:
        """By class, in the order in which they first appear."""
        return {
            name: Approximation(
                size,
                self._data.object_names(lower),
                self._data.object_names(upper),
                len(lower) / len(upper),
            )
            for name, size, lower, upper in self._approximated()
        }

    @property
    def sizes(self) -> dict[str, tuple[int, int, int]]:
        """Of each class, its lower approximation and its upper one."""
        return {name: (size, len(low), len(up)) for name, size, low, up in self._approximated()}

    def _approximated(self) -> Iterator[tuple[str, int, Ints, Ints]]:
        table, rows = self._data.table, self._unsure
        # No attribute at all is as good as one that never varies.
        lo, hi = (
            side[rows[:, None], self._columns] if self._columns else np.zeros((len(rows), 1))
            for side in (table.lo, table.hi)
        )
        others = dict(
            outsiders(DecisionTable(lo, hi, table.labels[rows], table.relation, table.alpha))
        )
        by_class = np.argsort(table.labels, kind="stable")
        for label, own in enumerate(np.split(by_class, np.bincount(table.labels).cumsum()[:-1])):
            upper = np.sort(np.append(own, rows[others[label]])) if label in others else own
            yield self._data.class_of(own[0]), len(own), own[self._kinds[own] > _GIVEN_UP], upper

    def as_dict(self, limit: int | None = None) -> dict[str, Any]:
        """What `streamred exceptions --json` prints. `limit` shortens only `exceptions`."""
        plain = "reduct", "status", "objects", "positive", "counts", "doubted", "redundant", "unit"
        return {
            **{name: getattr(self, name) for name in plain},
            "undecided_without_doubted": self.undecided_without_doubted,
            "scale": asdict(self.scale),
            "exceptions": [vars(suspect) for suspect in self.first(limit)],
            "approximations": {name: vars(one) for name, one in self.approximations.items()},
            **self._data.reading(),
        }

    def to_csv(self, limit: int | None = None) -> str:
        """The ranked exceptions. No cell is a formula."""
        header = [field.name for field in fields(Suspect)]
        return csv_text(header, ([*vars(suspect).values()] for suspect in self.first(limit)))

    def _about(self, rows: Ints) -> tuple[Sequence[Any], ...]:
        places = self._data.source.places
        where = [None] * len(rows) if places is None else places[rows].tolist()
        return self._data.object_names(rows), where, self._classes(rows)

    def _classes(self, rows: Ints) -> list[str]:
        return [*map(str, self._data.source.group.classes[rows].tolist())]
