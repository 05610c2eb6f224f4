"""Which objects have fallen out of a window.

An object leaves an age window once the stream's clock is `age` past its time. One whose time is
ahead of the clock would then stay for too long, so it ages from its *stamp*, which is the clock at
its arrival. If its time is in the future, it also leaves once `age` of real time has passed.

Where the clock has gone back, the records that it now follows may be a backlog after all. So the
objects that it left ahead of it are *spared*: their stamp is their own time.
"""

import numpy as np

from streamred.engine.state import StoredClock
from streamred.engine.storage.clock import LEAP_SPAN, MAX_SKEW, UNSET, UNSTAMPED, Clock, Position
from streamred.engine.storage.expiry import mark_expired, newest_by_class, oldest_rows
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints


class AgeWindow:
    def __init__(self, store: Store, age: float, *, per_class: bool) -> None:
        self._store, self._age, self._per_class = store, age, per_class
        self.clock = Clock(age, Position(), [])

    def save(self) -> StoredClock:
        position = self.clock.position
        times = position.time, position.leapt_from, position.went_back_from
        time, *former = (None if time == UNSET else time for time in times)
        return StoredClock(time, self.clock.doubts, position.rate, *former)

    def resume(self, saved: StoredClock) -> None:
        times = saved.now, saved.leapt_from, saved.went_back_from
        time, *former = (UNSET if time is None else time for time in times)
        self.clock = Clock(self._age, Position(time, saved.rate, *former), saved.doubts)

    def resume_from_format_1(self, saved: StoredClock) -> None:
        """That clock could be misled by five records. It stands if it has run for a while."""
        self.resume(saved)
        store, time, doubts = self._store, self.clock.time, saved.doubts
        stamps = store.column("stamps")[: store.size]
        stamps[np.isin(store.numbers[: store.size], [number for number, _ in doubts])] = UNSTAMPED
        if not ((time - self._age < stamps) & (stamps <= time - LEAP_SPAN * self._age)).any():
            self._distrust(after=UNSET)

    def _columns(self) -> tuple[Floats, Floats, Floats]:
        column, size = self._store.column, self._store.size
        return column("times")[:size], column("stamps")[:size], column("read_at")[:size]

    def _distrust(self, after: float) -> None:
        """Leave it to the coming records to set the clock again. No object leaves for that."""
        stamps = self._store.column("stamps")[: self._store.size]
        stamps[stamps > after] = UNSTAMPED
        self.clock = Clock(self._age, Position(), [])

    def admit(self, start: int, now: float) -> Bools:
        """Advance the clock over the rows from `start` on, and say which of them came late."""
        store, new = self._store, slice(start, self._store.size)
        times, stamps, read_at = self._columns()
        stamps[new], read_at[new] = UNSTAMPED, now
        if self.clock.time > now + MAX_SKEW:  # it was misled, or the real time has stepped back
            self._distrust(after=now)
            read_at[read_at > now] = now
        doubted = len(self.clock.doubts)
        reading = self.clock.advance(store.numbers[new], times[new], now)
        if len(reading.stamps) and reading.stamps[0] != UNSTAMPED:
            waiting = np.flatnonzero(stamps[:start] == UNSTAMPED)
            places = reading.numbers.searchsorted(store.numbers[waiting])
            stamps[waiting] = np.append(reading.stamps, UNSTAMPED)[places]
            stamps[new] = reading.stamps[doubted:]
            if reading.opening:
                # Either the burst is ahead or what followed is late. In doubt, keep the burst.
                first, stop = reading.numbers[[0, reading.opening]]
                rows = np.arange(*store.numbers[: store.size].searchsorted([first, stop]))
                rows = rows[~(times[rows] > now + MAX_SKEW)]
                stamps[rows] = times[rows]
            if (left := self.clock.position.went_back_from) > self.clock.time:
                np.maximum(stamps, times, out=stamps, where=abs(times - left) < self._age)
        late = reading.late[doubted:]
        return late & self._expired(now)[start:] if late.any() else late

    def spared(self) -> Bools:
        stamps, clock = self._store.column("stamps")[: self._store.size], self.clock.time
        return (clock != UNSET) & (clock < stamps) & (stamps < UNSTAMPED)

    def expired(self, now: float) -> Ints:
        """The living rows that are past the age."""
        return np.flatnonzero(self._expired(now)).astype(np.int32)

    def _expired(self, now: float) -> Bools:
        store, clock = self._store, self.clock.time
        rows = store.alive[: store.size], store.labels, *self._columns()
        if self._per_class:
            ends = np.full((len(store.classes.names), 3), UNSET)
            newest_by_class(*rows, clock, ends)
        else:
            ends = np.array([[clock, clock, now]])
        expired = np.empty(store.size, np.bool_)
        mark_expired(*rows, clock, now, self._age, ends, expired)
        return expired


class CountWindow:
    def __init__(self, store: Store, limit: int, *, per_class: bool) -> None:
        self._store, self._limit, self._per_class = store, limit, per_class
        self._first = 0  # no row before it is alive

    def renumber(self) -> None:
        self._first = 0

    def take_excess(self, ages: AgeWindow | None) -> Ints:
        """The living rows beyond the limit, which the caller must kill.

        They are the oldest, except that those which the age window spares go last.
        """
        store, per_class = self._store, self._per_class
        if store.held <= self._limit:
            return NO_ROWS
        held = store.counts[: len(store.classes.names)] if per_class else np.array([store.held])
        excess = np.maximum(held - self._limit, 0)
        rows = np.empty(excess.sum(), np.int32)
        alive, labels, first = store.alive[: store.size], store.labels, self._first
        if ages and (spared := ages.spared()).any():
            found = oldest_rows(alive & ~spared, labels, excess, per_class, first, rows)
            oldest_rows(alive & spared, labels, excess, per_class, first, rows[found:])
        elif oldest_rows(alive, labels, excess, per_class, first, rows) and not per_class:
            self._first = int(rows[-1]) + 1
        return rows
