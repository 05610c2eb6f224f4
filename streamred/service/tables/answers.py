"""What a running table can be asked. It is all committed state, and any thread may read it."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from streamred.model.arrays import Ints
from streamred.model.errors import UsageError
from streamred.model.results import Evidence
from streamred.model.verdicts import (
    Assessment,
    AttributeVerdict,
    Moment,
    Tenure,
    WhatIf,
    WitnessPair,
    verdicts,
)
from streamred.service.events import KEPT_VERSIONS, Event

if TYPE_CHECKING:
    from streamred.engine.answers.view import TableView, TextOf
    from streamred.engine.reducer import Reducer

_VIEW_SECONDS = 1.0  # the least between two views of one reduct
_VIEW_REST = 100  # times as long as a view took, before the next
_STALE_SHARE = 1 / 4  # of the table that has come or gone, from which it is assessed again
_ACCURACY_POINTS = 200
_CACHED_WHAT_IFS = 16

Pairs = dict[str, WitnessPair]


class Allowance:
    """The time that one process may spend on assessing its tables, so that streams come first."""

    _SAVED_SECONDS = 10.0  # of rest, so that a small table's first changes are assessed at once
    _BUSY_REST, _IDLE_REST = 40, 2  # times as long as it took

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._free_at = -inf

    def is_free(self) -> bool:
        return time.monotonic() >= self._free_at and not self.lock.locked()

    def charge(self, seconds: float, *, is_busy: bool) -> None:
        rest = seconds * (self._BUSY_REST if is_busy else self._IDLE_REST)
        self._free_at = max(self._free_at, time.monotonic() - self._SAVED_SECONDS) + rest


@dataclass(frozen=True)
class Version:
    event: Event
    witnesses: Pairs  # those that are still held


@dataclass(frozen=True)
class Accuracy:
    time: float
    seen: int
    evidence: Evidence


class Answers:
    """The table's `work` job tells it of commits, and its `assess` job does the costly part.

    Each public field is replaced whole and never changed, so readers need no lock.
    """

    def __init__(self, allowance: Allowance | None = None) -> None:
        self.view: TableView | None = None
        self.tenure, self.seen = Tenure(), 0
        self.assessment: Assessment | None = None
        self.versions: tuple[Version, ...] = ()
        self.witnesses: Pairs = {}
        self.accuracy: tuple[Accuracy, ...] = ()
        self._allowance = allowance or Allowance()
        self.attributes: list[str] = []
        self._text_of: TextOf | None = None
        self._is_live = True
        self._turnover = 0  # objects that have come or gone since the table opened
        self._viewed = self._assessed = 0  # the same, as of the view and of the assessment
        self._basis: object = None  # the reduct and the silent attributes that were last assessed
        self._view_at = -inf
        self._point_at, self._point_seconds = -inf, 1.0
        self._what_if = lru_cache(_CACHED_WHAT_IFS)(partial(_what_if, None))
        self._asking = threading.Lock()

    def verdicts(self) -> dict[str, AttributeVerdict]:
        now = Moment(time.time() if self._is_live else None, self.seen)
        return verdicts(self.attributes, self.tenure, self.assessment, now)

    def what_if(self, failed: Iterable[str]) -> WhatIf:
        """It can take seconds, on the caller's thread."""
        with self._asking:
            return self._what_if(tuple(sorted(set(failed))))

    # From the table's `work` job, while the reducer holds committed state only

    def resume(self, events: Sequence[Event], assessment: Assessment | None) -> None:
        """Another owner may have deleted any witness since, so none keeps its values."""
        self.versions, self.assessment = tuple(Version(event, {}) for event in events), assessment

    def published(self, event: Event) -> None:
        earlier = (known for known in self.versions if known.event.version < event.version)
        if not self.versions or self.versions[-1].event.version != event.version:
            self.versions = (*earlier, Version(event, {}))[-KEPT_VERSIONS:]

    def open(self, reducer: "Reducer", text_of: "TextOf", *, is_live: bool) -> None:
        """No time passes while a file is read, so there shares are of its objects."""
        settings = reducer.settings
        self.attributes = [name for name in settings.attributes if name not in settings.exclude]
        self._text_of, self._basis, self._is_live = text_of, None, is_live
        self.tenure, self.seen = reducer.tenure, reducer.seen
        self.renew(reducer)

    def applied(self, reducer: "Reducer", evidence: Evidence | None) -> None:
        if self.view is None:
            return
        self._turnover += reducer.seen - self.seen + len(reducer.departed)
        is_moved, self.tenure, self.seen = (
            reducer.tenure is not self.tenure,
            reducer.tenure,
            reducer.seen,
        )
        if len(reducer.departed):
            self._forget(reducer.departed)
        if evidence:
            self._note_accuracy(evidence)
        if is_moved or self.is_view_due():
            self.renew(reducer)

    def is_view_due(self) -> bool:
        return self._viewed != self._turnover and time.monotonic() >= self._view_at

    def renew_if_due(self, reducer: "Reducer") -> None:
        if self.is_view_due():
            self.renew(reducer)

    def renew(self, reducer: "Reducer") -> None:
        started = time.thread_time()
        self.witnesses = reducer.witness_pairs(self._text_of)
        self._show(reducer.view())
        self._viewed = self._turnover
        rest = max(_VIEW_SECONDS, _VIEW_REST * (time.thread_time() - started))
        self._view_at = time.monotonic() + rest
        if self.versions and (latest := self.versions[-1]).event.seen == reducer.seen:
            named = latest.event.witnesses
            own = {a: p for a, p in self.witnesses.items() if named.get(a) == _names(p)}
            self.versions = (*self.versions[:-1], Version(latest.event, latest.witnesses | own))

    def close(self) -> None:
        """It can no longer tell which objects are deleted, so it lets go of all their values."""
        self.resume([version.event for version in self.versions], self.assessment)
        self.witnesses, self._text_of, self._viewed = {}, None, self._turnover
        self._show(None)

    def _show(self, view: "TableView | None") -> None:
        self.view, self._what_if = view, lru_cache(_CACHED_WHAT_IFS)(partial(_what_if, view))

    def _forget(self, departed: Ints) -> None:
        every = [self.witnesses, *(version.witnesses for version in self.versions)]
        numbers = np.array([n for pairs in every for p in pairs.values() for n in p.numbers], int)
        if not (gone := set(numbers[np.isin(numbers, departed)].tolist())):
            return

        def held(pairs: Pairs) -> Pairs:
            return {name: pair for name, pair in pairs.items() if gone.isdisjoint(pair.numbers)}

        self.witnesses = held(self.witnesses)
        self.versions = tuple(Version(v.event, held(v.witnesses)) for v in self.versions)

    def _note_accuracy(self, evidence: Evidence) -> None:
        """When the points are too many, every other goes, and new ones come half as often."""
        points, now = self.accuracy, time.time()
        if len(points) >= _ACCURACY_POINTS:
            points, self._point_seconds = points[::-2][::-1], 2 * self._point_seconds
        if now >= self._point_at:
            self._point_at = now + self._point_seconds
        elif len(points) > 1:
            points = points[:-1]  # the last is always the present
        self.accuracy = (*points, Accuracy(now, self.seen, evidence))

    # The `assess` job

    def is_stale(self) -> bool:
        if (view := self.view) is None or not view.reduct:
            return False
        if self._basis != (view.reduct, view.silent):
            return True
        return self._viewed - self._assessed >= max(_STALE_SHARE * view.held, 1)

    def is_assessment_due(self) -> bool:
        return self.is_stale() and self._allowance.is_free()

    def assess(self, *, wait: bool = True) -> None:
        """One table at a time. A job that waited for its turn would keep a stream from a thread."""
        if self._allowance.lock.acquire(blocking=wait):
            try:
                self._assess()
            finally:
                self._allowance.lock.release()

    def _assess(self) -> None:
        from streamred.engine.answers.questions import assess

        turnover, viewed, view = self._turnover, self._viewed, self.view
        if view is None or not self.is_stale():
            return
        started = time.thread_time()
        try:
            self.assessment = assess(view)
        finally:  # a failure must not be tried again and again
            self._basis, self._assessed = (view.reduct, view.silent), viewed
            is_busy = self._turnover != turnover
            self._allowance.charge(time.thread_time() - started, is_busy=is_busy)


def _what_if(view: "TableView | None", failed: tuple[str, ...]) -> WhatIf:
    from streamred.engine.answers.questions import what_if

    if view is None:
        raise UsageError("The table is not running here, so it cannot be asked.")
    return what_if(view, failed)


def _names(pair: WitnessPair) -> tuple[object, ...]:
    return tuple(name for name, _ in pair.objects)
