"""What a table with `alpha: auto` remembers from group to group, as its state holds it."""

from typing import Any

import msgspec


class StoredSchedule(msgspec.Struct, frozen=True):
    seen: int
    sizes: list[int]
    charts: list[list[float]]
    alarms_left: float
    renew_at: int
    held: int


class StoredSteering(msgspec.Struct, frozen=True):
    """Attributes are named, so that a change of settings can keep `chosen`."""

    chosen: list[Any] = []
    ranking: list[Any] = []
    focus: list[int] = []
    fitted_at: int = 0
    confused: float = 0.0
    resolution: dict[Any, float] = {}
    schedule: StoredSchedule | None = None
    chosen_among: int | None = None  # objects, when a search last began from nothing
    is_guessed: bool = False  # the scale was fitted to a table too small to measure
