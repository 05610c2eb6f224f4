"""Which objects have fallen out of the window.

An age window goes by the *stream's clock*, the newest record time that can be believed. A step of
up to half the window is believed at once. A longer leap takes LEAP_VOTES records in a row, and a
record that is outvoted is *stamped* with the clock instead of its own time. Should the clock be
misled even so, REWIND_VOTES records in a row from before the window bring it back.
"""

import numpy as np

from streamred.engine.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.engine.compile import kernel
from streamred.engine.settings import Window
from streamred.engine.store import Store

LEAP_VOTES = 5
REWIND_VOTES = 1000


@kernel
def _stamp(
    stamps: Floats, start: int, age: float, now: float, ahead: int, behind: int
) -> tuple[float, int, int]:
    """Advance the clock over the rows from `start`, the last `ahead` before which are in doubt."""
    row, ahead = start - ahead, 0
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
            now, behind = time, 0
            for earlier in range(row):
                stamps[earlier] = min(stamps[earlier], now)
    return now, ahead, behind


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
        self.clock = -np.inf, 0, 0  # its time, and the records in a row far ahead and far behind
        self._first = 0  # no row before it is alive

    def saved_clock(self) -> list[float] | None:
        """The clock as it would be without the dead rows, once it has a time."""
        now, ahead, behind = self.clock
        in_doubt = self._store.alive[self._store.size - ahead : self._store.size]
        return [now, int(in_doubt.sum()), behind] if np.isfinite(now) else None

    def renumber(self, renumbered: Ints) -> None:
        now, ahead, behind = self.clock
        in_doubt = renumbered[len(renumbered) - 1 - ahead :]
        self.clock, self._first = (now, int((in_doubt >= 0).sum()), behind), 0

    def too_old(self, start: int) -> Ints:
        """Stamp the rows from `start` on, and list the living rows that are past the age."""
        store, age = self._store, self._window.age
        if age is None:
            return NO_ROWS
        stamps, alive = store.column("stamps")[: store.size], store.alive[: store.size]
        stamps[start:] = store.column("times")[start : store.size]
        now, _, _ = self.clock = _stamp(stamps, start, float(age), *self.clock)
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
        _oldest(store.alive, store.labels, excess, per_class, self._first, rows)
        if not per_class:
            self._first = int(rows[-1]) + 1
        return rows
