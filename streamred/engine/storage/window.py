"""Which objects have fallen out of the window.

An age window goes by the *stream's clock*, the newest record time that can be believed. A step of
up to half the window is believed at once. A longer leap takes LEAP_VOTES records in a row, and a
record that is outvoted is *stamped* with the clock instead of its own time. Should the clock be
misled even so, REWIND_VOTES records in a row from before the window bring it back.
"""

from dataclasses import dataclass, field

import numpy as np

from streamred.engine.storage.store import Store
from streamred.jit.kernels import kernel
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.settings import Window

LEAP_VOTES = 5
REWIND_VOTES = 1000


@dataclass
class Clock:
    now: float | None = None
    behind: int = 0  # records in a row from before the window
    doubts: list[tuple[int, float]] = field(default_factory=list)  # those far ahead: number, time


@kernel
def _stamp(stamps: Floats, age: float, now: float, behind: int) -> tuple[float, int, int, float]:
    """Advance the clock over these times.

    Returns its time, the records in a row ahead and behind, and the earliest that it went back to.
    """
    row, ahead, rewound = 0, 0, np.inf
    while row < len(stamps):
        time = stamps[row]
        row += 1
        if time > now + age / 2:
            ahead, behind = ahead + 1, 0
            if ahead == LEAP_VOTES:  # believe the most modest of them, and judge them all again
                row, ahead, now = row - LEAP_VOTES, 0, np.inf
                for voter in range(row, row + LEAP_VOTES):
                    now = min(now, stamps[voter])
            continue
        now = max(now, time)
        for outvoted in range(row - 1 - ahead, row - 1):
            stamps[outvoted] = now
        ahead, behind = 0, behind + 1 if time < now - age else 0
        if behind == REWIND_VOTES:
            now, behind, rewound = time, 0, min(rewound, time)
            for earlier in range(row):
                stamps[earlier] = min(stamps[earlier], now)
    return now, ahead, behind, rewound


@kernel
def _oldest(alive: Bools, labels: Ints, excess: Ints, per_class: bool, row: int, out: Ints) -> None:
    """Fill `out` with the first living rows from `row` on: `excess[label]` of each, or of all."""
    found = 0
    while found < len(out):
        label = labels[row] if per_class else 0
        if alive[row] and excess[label] > 0:
            excess[label] -= 1
            out[found] = row
            found += 1
        row += 1


class Expiry:
    def __init__(self, window: Window, store: Store) -> None:
        self._window, self._store = window, store
        self.clock = Clock()
        self.first = 0  # no row before it is alive

    def _advance(self, start: int, age: float) -> float:
        """Stamp the rows from `start` on. A record in doubt votes even if its object has gone."""
        store, clock, doubted = self._store, self.clock, len(self.clock.doubts)
        stamps, numbers = store.column("stamps")[: store.size], store.numbers[: store.size]
        times = np.append(
            [time for _, time in clock.doubts], store.column("times")[start : store.size]
        )
        voters = np.append(np.array([n for n, _ in clock.doubts], np.int64), numbers[start:])
        before = -np.inf if clock.now is None else clock.now
        now, ahead, behind, rewound = _stamp(times, age, before, clock.behind)
        if rewound < np.inf:
            np.minimum(stamps[:start], rewound, out=stamps[:start])
        for number, stamp in zip(voters[:doubted], times, strict=False):
            stamps[numbers.searchsorted(number) : numbers.searchsorted(number + 1)] = stamp
        stamps[start:] = times[doubted:]
        last = slice(len(times) - ahead, None)
        doubts = list(zip(voters[last].tolist(), times[last].tolist(), strict=True))
        self.clock = Clock(now if np.isfinite(now) else None, behind, doubts)
        return now

    def late(self, start: int) -> int:
        store, age, clock = self._store, self._window.age, self.clock.now
        if age is None or clock is None or self._window.per_class:
            return 0
        return int((store.column("times")[start : store.size] <= clock - age).sum())

    def too_old(self, start: int) -> Ints:
        """Stamp the rows from `start` on, and list the living rows that are past the age."""
        store, age = self._store, self._window.age
        if age is None:
            return NO_ROWS
        now = self._advance(start, float(age))
        stamps, alive = store.column("stamps")[: store.size], store.alive[: store.size]
        if not self._window.per_class:
            return np.flatnonzero(alive & (stamps <= now - age)).astype(np.int32)
        rows = store.living()
        labels, newest = store.labels[rows], np.full(len(store.classes.names), -np.inf)
        np.maximum.at(newest, labels, np.minimum(stamps[rows], now))
        return np.compress(stamps[rows] <= newest[labels] - age, rows)

    def too_many(self) -> Ints:
        store, limit, per_class = self._store, self._window.objects, self._window.per_class
        if limit is None or store.held <= limit:
            return NO_ROWS
        held = store.counts[: len(store.classes.names)] if per_class else np.array([store.held])
        excess = np.maximum(held - limit, 0)
        rows = np.empty(excess.sum(), np.int32)
        _oldest(store.alive, store.labels, excess, per_class, self.first, rows)
        if not per_class:
            self.first = int(rows[-1]) + 1
        return rows
