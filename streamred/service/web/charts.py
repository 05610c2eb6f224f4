"""The geometry of the page's charts, in percent of their width and height.

They run along the objects that have come. By the clock, a backlog would take no room at all.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import floor

from streamred.service.events import Event
from streamred.service.tables.answers import Accuracy

_TREND_POINTS = 40  # a class's line is too small to show more


@dataclass(frozen=True)
class Term:
    """An unbroken stay in the reduct."""

    start: float
    end: float
    entered: Event
    left: Event | None


class Timeline:
    def __init__(self, events: Sequence[Event], seen: int) -> None:
        """`seen` is the present count."""
        *places, _ = _places([*(event.seen for event in events), seen])
        self.marks = list(zip(places, events, strict=True))
        terms: dict[str, list[Term]] = {}
        open_terms: dict[str, tuple[float, Event]] = {}
        for place, event in self.marks:
            for name in open_terms.keys() - set(event.reduct):
                start, entered = open_terms.pop(name)
                terms[name].append(Term(start, place, entered, event))
            for name in event.reduct:
                terms.setdefault(name, [])
                open_terms.setdefault(name, (place, event))
        for name, (start, entered) in open_terms.items():
            terms[name].append(Term(start, 100, entered, None))
        # Those that are in the reduct come first, and then those that left it last.
        self.terms = dict(sorted(terms.items(), key=lambda item: _recency(item[1][-1])))


class AccuracyChart:
    def __init__(self, points: Sequence[Accuracy]) -> None:
        self._places = _places([point.seen for point in points])
        self._evidence = [point.evidence for point in points]
        lowest = min(min(e.accuracy, e.accuracy_all, e.chance) for e in self._evidence)
        self.floor = max(floor(10 * lowest - 0.5), 0) / 10  # with room below the lowest line

    def line(self, measure: str) -> str:
        values = (getattr(evidence, measure) for evidence in self._evidence)
        return _points(zip(self._places, values, strict=True), self.floor)

    def trend(self, name: str) -> str:
        """A class's recall with the reduct, from none to all."""
        known = zip(self._places, self._evidence, strict=True)
        points = [(x, e.classes[name].recall) for x, e in known if name in e.classes]
        return _points(points[:: -(len(points) // _TREND_POINTS + 1)], 0)


def _places(counts: Sequence[int]) -> list[float]:
    """A count that falls has started again from nothing, after a reset."""
    steps = (after - before if after >= before else after for before, after in pairwise(counts))
    totals = list(accumulate(steps, initial=0))
    return [round(100 * total / (totals[-1] or 1), 2) for total in totals]


def _recency(term: Term) -> tuple[int, int]:
    return (1, -term.left.version) if term.left else (0, 0)


def _points(points: Iterable[tuple[float, float]], bottom: float) -> str:
    return " ".join(f"{x:g},{100 * (1 - y) / (1 - bottom):.1f}" for x, y in points)
