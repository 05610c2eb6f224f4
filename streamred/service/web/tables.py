"""What the page says of a table, read once so that one page does not contradict itself."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from streamred.model.results import ObjectName
from streamred.model.verdicts import AttributeVerdict, WhatIf, WitnessPair
from streamred.report.wording import GREAT_LOSS
from streamred.service.events import Event
from streamred.service.tables.monitor import Monitor
from streamred.service.web.charts import AccuracyChart, Timeline

# What there is to say in answer to "which sensors can I unplug?"
Finding = Literal[
    "empty", "one_class", "no_positive_region", "untested", "doubted", "all_needed", "spare"
]

SHOWN_PROOFS = 12  # of one version; `explain` has them all
_ORDER = ["essential", "replaceable", "silent", "unused"]


@dataclass(frozen=True)
class Proof:
    """Why a version needed an attribute."""

    attribute: str
    names: tuple[ObjectName, ObjectName] | None
    pair: WitnessPair | None  # None unless it is still held, and may be shown
    is_later: bool  # the version's own pair has gone, and this one shows the same


def far_worse(answer: WhatIf) -> list[str]:
    """The classes that a good mean would hide."""
    return [name for name, (now, then) in answer.classes.items() if now - then > GREAT_LOSS]


class Overview:
    """A table's line in the list. It is cheap, however wide the table."""

    def __init__(self, name: str, monitor: Monitor | None, owner: str | None) -> None:
        self.name, self.owner = name, owner
        self.state, self.problem = monitor.status() if monitor else ("standby", None)
        self.present = monitor.present if monitor else None
        self.lag = monitor.lag if monitor else None
        self.rejected = Counter(monitor.input.rejected if monitor else {})
        self.rejecting = monitor.input.rejecting if monitor and self.state == "running" else None
        self.attributes = monitor.answers.attributes if monitor else []
        self._assessment = monitor.answers.assessment if monitor else None
        self.reduct = self.present.reduct if self.present else []
        self.silent = self.present.silent if self.present else []
        taken = {*self.reduct, *self.silent}
        self.spare = [name for name in self.attributes if name not in taken]
        self._versions = monitor.answers.versions if monitor else ()
        self.events = [version.event for version in self._versions]

    @property
    def needs_attention(self) -> bool:
        return bool(self.problem or self.rejecting or self.lost)

    @cached_property
    def lost(self) -> list[str]:
        """The silent attributes that the reduct was using."""
        fell: dict[str, bool] = {}
        for event in self.events if self.silent else ():
            fell |= {name: name in event.silent for name in event.removed}
        return [name for name in self.silent if fell.get(name) or name in self.reduct]

    @property
    def finding(self) -> Finding:
        if not (self.present and self.present.objects):
            return "empty"
        if self.present.status != "ok":
            return self.present.status
        if self._assessment is None:
            return "untested"
        if self._assessment.doubted:
            return "doubted"
        return "spare" if self.spare else "all_needed"


class Details(Overview):
    """A table that is here. No value of an object gets past it unless `shows_values`."""

    def __init__(self, monitor: Monitor, owner: str | None, *, shows_values: bool) -> None:
        super().__init__(monitor.name, monitor, owner)
        answers = monitor.answers
        self.verdicts, self.accuracy = answers.verdicts(), answers.accuracy
        self.can_answer = answers.view is not None
        self._pairs = {v.event.version: v.witnesses for v in self._versions if shows_values}
        self._present_pairs = answers.witnesses if shows_values else {}

    def ranked(self) -> list[tuple[str, AttributeVerdict]]:
        """The most needed first."""
        return sorted(
            self.verdicts.items(), key=lambda v: (_ORDER.index(v[1].verdict), -v[1].share)
        )

    @cached_property
    def standbys(self) -> dict[str, list[str]]:
        """The spare attributes in the best substitutes, and those that they would replace."""
        found: dict[str, list[str]] = {}
        for name, one in self.verdicts.items():
            for other in one.substitutes[0].attributes if one.substitutes else ():
                found.setdefault(other, []).append(name)
        return {name: found[name] for name in self.spare if name in found}

    def event(self, version: str | None) -> Event | None:
        return next((event for event in self.events if str(event.version) == version), None)

    def timeline(self) -> Timeline:
        return Timeline(self.events, self.present.seen if self.present else self.events[-1].seen)

    def chart(self) -> AccuracyChart | None:
        has_moved = self.accuracy and self.accuracy[0].seen != self.accuracy[-1].seen
        return AccuracyChart(self.accuracy) if has_moved else None

    def proofs(self, event: Event) -> list[Proof]:
        """Those of the attributes that it added come first."""
        own = self._pairs.get(event.version, {})
        later = self._present_pairs if event is self.events[-1] else {}
        added = set(event.added)
        names = sorted(event.reduct, key=lambda name: name not in added)[:SHOWN_PROOFS]
        return [
            Proof(a, event.witnesses.get(a), own.get(a, later.get(a)), a in later and a not in own)
            for a in names
        ]
