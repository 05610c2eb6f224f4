"""The aggregator's state apart from its arrays.

Snapshots hold it, so a field is never renamed, and a new one has a default.
"""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from streamred.model.settings.readings import Labels, Readings
from streamred.readings.clock import Position

FORMAT = 1


class Rules(msgspec.Struct, frozen=True):
    """As much of the settings as matters here."""

    every: float
    grace: float
    has_keys: bool
    has_spans: bool
    spans_have_keys: bool
    default: str | None
    wait: float

    @classmethod
    def of(cls, readings: Readings, labels: Labels | None) -> Self:
        log, has_keys = labels or Labels(), readings.by is not None
        spans = labels is not None, has_keys and log.by is not None
        return cls(readings.every, readings.delay, has_keys, *spans, log.default, log.wait)


@dataclass
class Totals:
    readings: int = 0
    late_readings: int = 0  # they came for a window that had closed
    expired_readings: int = 0  # dropped, since their object had left the table's `window`
    relabelled: int = 0  # objects that changed their class in the table, or lost it
    closed_early: int = 0  # windows that a limit closed, or gave the default class
    dropped: int = 0  # windows without a class that a limit discarded


class Meta(msgspec.Struct, frozen=True):
    format: int
    rules: Rules
    attributes: list[Any]
    categories: list[Any]
    clock: Position
    totals: Totals
    sweep_at: int
    is_stale: bool  # the rules have changed, and the windows have yet to be judged by them
