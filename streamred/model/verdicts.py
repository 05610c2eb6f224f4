"""What a running table answers: which sensors can go, and what would follow if one failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from streamred.model.results import ObjectName

VerdictName = Literal["essential", "replaceable", "unused", "silent"]
Value = tuple[float, float] | str | None  # an interval, a category's text, or missing


@dataclass(frozen=True)
class Substitute:
    """How the rest of the reduct predicts together with these attributes."""

    attributes: list[str]
    accuracy: float | None = None  # None if they are only known to restore the positive region
    worst_class: str | None = None  # whose recall falls most
    worst_loss: float = 0.0  # by how much


@dataclass(frozen=True)
class AttributeVerdict:
    verdict: VerdictName
    share: float  # of the table's time that it has spent in the reduct
    since: str | None  # when it entered the reduct, left it, or fell silent, if the time was known
    needed_by: dict[str, float] = field(default_factory=dict)  # as in `Need`, with the next two
    substitutes: list[Substitute] = field(default_factory=list)
    refused: Substitute | None = None
    tested: bool = True  # if not, `essential` is only the safe answer, and `unused` no advice


@dataclass(frozen=True)
class Need:
    """What an attribute of the reduct does for the table."""

    needed_by: dict[str, float]  # the recall that each class loses without it, the greatest first
    substitutes: list[Substitute]  # the best first; one of no attributes says the rest is enough
    refused: Substitute | None = None  # where all were poor, the least so


@dataclass(frozen=True)
class Assessment:
    """The costly part of the verdicts. It lacks the attributes that the data cannot test."""

    reduct: list[Any]
    needs: dict[Any, Need]
    doubted: bool = False  # whether the data fails to show that the reduct predicts


@dataclass(frozen=True)
class WhatIf:
    """What would follow if some attributes failed, as a sample of the table shows it."""

    failed: list[str]
    reduct: list[str]
    added: list[str]
    removed: list[str]
    accuracy: float | None  # None where the data cannot show it
    accuracy_now: float | None
    classes: dict[str, tuple[float, float]]  # each one's recall now and then, the worst hit first


@dataclass(frozen=True)
class WitnessPair:
    objects: list[tuple[ObjectName, str]]  # each one's name and class
    numbers: list[int]  # in order of acceptance, which tells a corrected object from its successor
    values: dict[str, tuple[Value, Value]]  # the attribute that tells them apart, and then others


@dataclass(frozen=True)
class Moment:
    """A point of a stream, or the length of a part of it."""

    seconds: float | None  # None where nobody tells the table the time
    objects: int


@dataclass(frozen=True)
class Tenure:
    """How long each attribute has been in the reduct, and since when it is what it is."""

    start: Moment | None = None  # of the first reduct
    reduct: list[Any] = field(default_factory=list)
    silent: dict[Any, float | None] = field(default_factory=dict)  # since when
    changed: dict[Any, Moment] = field(default_factory=dict)  # when it last entered or left
    served: dict[Any, Moment] = field(default_factory=dict)  # in the reduct, before that

    def after(self, reduct: Sequence[str], silent: Sequence[str], now: Moment) -> "Tenure":
        if self.start and self.start.seconds is None and now.seconds is not None:
            return Tenure().after(reduct, silent, now)  # the two measures do not add up
        if self.start and reduct == self.reduct and silent == list(self.silent):
            return self
        left = [name for name in self.reduct if name not in reduct]
        entered = [name for name in reduct if name not in self.reduct]
        return Tenure(
            self.start or now,
            list(reduct),
            {name: self.silent.get(name, now.seconds) for name in silent},
            self.changed | dict.fromkeys(left + entered, now),
            self.served | {name: self._served(name, now) for name in left},
        )

    def share(self, name: str, now: Moment) -> float:
        """By the clock, or else by the objects that have come."""
        served, whole = self._served(name, now), _between(self.start or now, now)
        if whole.seconds:
            return min((served.seconds or 0) / whole.seconds, 1.0)
        return served.objects / whole.objects if whole.objects else float(name in self.reduct)

    def since(self, name: str) -> float | None:
        moment = self.changed.get(name, self.start)
        return self.silent.get(name, moment.seconds if moment else None)

    def _served(self, name: str, now: Moment) -> Moment:
        before = self.served.get(name, Moment(0, 0))
        if name not in self.reduct:
            return before
        term = _between(self.changed[name], now)
        return Moment((before.seconds or 0) + (term.seconds or 0), before.objects + term.objects)


def _between(start: Moment, end: Moment) -> Moment:
    if start.seconds is None or end.seconds is None:
        return Moment(None, end.objects - start.objects)
    return Moment(max(end.seconds - start.seconds, 0), end.objects - start.objects)


def verdicts(
    attributes: Iterable[str], tenure: Tenure, assessment: Assessment | None, now: Moment
) -> dict[str, AttributeVerdict]:
    """An assessment of another reduct is passed over, and so is a substitute that is silent."""
    if not (assessment and assessment.reduct == tenure.reduct):
        assessment = Assessment(tenure.reduct, {})
    found, reduct = {}, set(tenure.reduct)
    for name in attributes:
        since = tenure.since(name)
        when = None if since is None or now.seconds is None else timestamp(since)
        one = AttributeVerdict("unused", round(tenure.share(name, now), 4), when)
        if name in tenure.silent:
            one = replace(one, verdict="silent")
        elif name in reduct and (need := assessment.needs.get(name)):
            good = [s for s in need.substitutes if not tenure.silent.keys() & s.attributes]
            verdict: VerdictName = "replaceable" if good else "essential"
            one = AttributeVerdict(verdict, one.share, when, need.needed_by, good, need.refused)
        elif name in reduct:
            one = replace(one, verdict="essential", tested=False)
        elif assessment.doubted:
            one = replace(one, tested=False)
        found[name] = one
    return found


def timestamp(seconds: float) -> str:
    """RFC 3339 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
