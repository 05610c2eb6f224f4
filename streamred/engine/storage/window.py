"""Which objects have fallen out of a window.

An object leaves an age window once the stream's clock is `age` past its time. One whose time is
far ahead of the clock would then stay for too long, so it ages from its *stamp*, which is the clock
at its arrival. If its time is in the future, it also leaves once `age` of real time has passed.
"""

import numpy as np

from streamred.engine.storage.clock import (
    MAX_SKEW,
    SPAN,
    STEP,
    UNSET,
    UNSTAMPED,
    Clock,
    StoredClock,
    Turns,
)
from streamred.engine.storage.expiry import (
    mark_expired,
    mark_misdated,
    newest_by_class,
    oldest_rows,
)
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints


def _columns(store: Store) -> tuple[Floats, Floats, Floats]:
    column, size = store.column, store.size
    return column("times")[:size], column("stamps")[:size], column("read_at")[:size]


class AgeWindow:
    def __init__(self, store: Store, age: float, *, per_class: bool) -> None:
        self._store, self._age, self._per_class = store, age, per_class
        self.clock = Clock(age)

    def resume(self, saved: StoredClock, leaps: Floats) -> None:
        self.clock = Clock.restore(self._age, saved, leaps)

    def check_format_1(self) -> None:
        """That clock kept nothing to go back to. It stands if it has run for a while."""
        store, time, doubts = self._store, self.clock.time, self.clock.doubts
        stamps = store.column("stamps")[: store.size]
        stamps[np.isin(store.numbers[: store.size], [number for number, _ in doubts])] = UNSTAMPED
        if not ((time - self._age < stamps) & (stamps <= time - SPAN * self._age)).any():
            self._distrust(after=UNSET)

    def _distrust(self, after: float) -> None:
        """Leave it to the coming records to set the clock again. No object leaves for that."""
        stamps = self._store.column("stamps")[: self._store.size]
        stamps[stamps > after] = UNSTAMPED
        self.clock.unset()

    def admit(
        self, start: int, now: float, clock_times: Floats | None = None
    ) -> tuple[Bools, Turns]:
        """Advance the clock over the rows from `start` on, and say which of them came late."""
        store, new = self._store, slice(start, self._store.size)
        times, stamps, read_at = _columns(store)
        stamps[new], read_at[new] = UNSTAMPED, now
        if self.clock.time > now + MAX_SKEW:  # it was misled, or the real time has stepped back
            self._distrust(after=now)
            read_at[read_at > now] = now
        doubted, held = len(self.clock.doubts), store.held - (store.size - start)
        believed = times[new] if clock_times is None else clock_times
        reading = self.clock.advance(store.numbers[new], believed, now, held)
        if len(reading.stamps) and reading.stamps[0] != UNSTAMPED:
            waiting = np.flatnonzero(stamps[:start] == UNSTAMPED)
            places = reading.numbers.searchsorted(store.numbers[waiting])
            stamps[waiting] = np.append(reading.stamps, UNSTAMPED)[places]
            stamps[new] = reading.stamps[doubted:]
            self.restamp(store, reading.turns)
        late = reading.late[doubted:]
        return late & self._expired(now)[start:] if late.any() else late, reading.turns

    def restamp(self, store: Store, turns: Turns) -> None:
        """A false run ages from the stream's return, until a leap to it shows that it was true."""
        if turns.back_to == turns.leapt_from == np.inf:
            return
        (times, stamps, _), numbers = _columns(store), store.numbers[: store.size]
        if turns.back_to < np.inf:
            run = (numbers > self.clock.undone_after(turns.back_to)) & (numbers < turns.back_at)
            np.minimum(stamps, turns.back_to, out=stamps, where=run)
        reached = (turns.leapt_from < times) & (times <= self.clock.plus(STEP))
        np.maximum(stamps, np.minimum(times, self.clock.time), out=stamps, where=reached)

    def inside(self, store: Store, rows: Ints, time: float) -> Bools:
        """Which of these rows would not be too old, were the clock at `time`."""
        times = store.column("times")[rows]
        if not self._per_class:
            return times > time - self._age
        labels, ends = store.labels[rows], np.full(len(store.classes.names), UNSET)
        sound = times <= np.minimum(time, store.column("stamps")[rows] + STEP * self._age)
        np.maximum.at(ends, labels[sound], times[sound])
        return np.asarray(times > ends[labels] - self._age)

    def horizon(self, now: float) -> float:
        """Later times than this are ahead of the clock by more than sound clocks differ."""
        horizon = self.clock.plus(STEP)
        return max(horizon, now + MAX_SKEW) if horizon >= now else horizon

    def misdated(self) -> Bools:
        """The rows whose times are, or were at their arrival, far ahead of the clock."""
        misdated = np.empty(self._store.size, np.bool_)
        mark_misdated(*_columns(self._store), self.clock.plus(0), self._age, misdated)
        return misdated

    def expired(self, now: float) -> Ints:
        """The living rows that are past the age."""
        return np.flatnonzero(self._expired(now)).astype(np.int32)

    def _expired(self, now: float) -> Bools:
        store, clock = self._store, self.clock.time
        rows = store.alive[: store.size], store.labels, *_columns(store)
        if self._per_class:
            ends = np.full((len(store.classes.names), 3), UNSET)
            newest_by_class(*rows, clock, self._age, ends)
        else:
            ends = np.array([[clock, clock, now]])
        expired = np.empty(store.size, np.bool_)
        mark_expired(*rows, clock, self.clock.position.front, now, self._age, ends, expired)
        return expired


class CountWindow:
    def __init__(self, store: Store, limit: int, *, per_class: bool) -> None:
        self._store, self._limit, self._per_class = store, limit, per_class
        self._first = 0  # no row before it is alive
        self._is_in_order = True  # rows that come back are appended after newer ones

    def renumber(self) -> None:
        """Follow any change to the rows other than new objects and deaths."""
        self._first = 0
        self._is_in_order = bool((np.diff(self._store.numbers[: self._store.size]) > 0).all())

    def take_excess(self, ages: AgeWindow | None) -> tuple[Ints, Ints]:
        """The living rows beyond the limit, which the caller must kill, and the misdated of them.

        The misdated go first, and then the oldest.
        """
        store, per_class = self._store, self._per_class
        if store.held <= self._limit:
            return NO_ROWS, NO_ROWS
        held = store.counts[: len(store.classes.names)] if per_class else np.array([store.held])
        excess = np.maximum(held - self._limit, 0)
        rows = np.empty(excess.sum(), np.int32)
        alive, labels = store.alive[: store.size], store.labels
        misdated = ages.misdated() & alive if ages else None
        if not self._is_in_order or (misdated is not None and misdated.any()):
            misdated = ~alive if misdated is None else misdated
            order = store.by_arrival()
            order = np.append(order[misdated[order]], order[~misdated[order]])
            oldest_rows(alive[order], labels[order], excess, per_class, 0, rows)
            rows = order[rows]
            return rows, rows[misdated[rows]]
        if oldest_rows(alive, labels, excess, per_class, self._first, rows) and not per_class:
            self._first = int(rows[-1]) + 1
        return rows, NO_ROWS
