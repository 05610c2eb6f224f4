"""Which objects have fallen out of a window.

An object leaves an age window once the stream's clock is `age` past its time. One whose time is
far ahead of the clock would then stay for too long, so it ages from its *stamp*, which is the clock
at its arrival. If its time is in the future, it also leaves once `age` of real time has passed.

Nearly every object is *timely*: the clock has reached it, and it was not ahead at its arrival.
These wait in heaps, so a group looks only at those that leave. It judges all the others anew.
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
    BY_TIME,
    mark_expired,
    mark_misdated,
    mark_timely,
    newest_by_class,
    oldest_rows,
)
from streamred.engine.storage.heaps import Heaps
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.results import Work


def _columns(store: Store, rows: Ints | None = None) -> tuple[Floats, Floats, Floats]:
    """Views of all the rows, or copies of some."""
    column, which = store.column, slice(store.size) if rows is None else rows
    return column("times")[which], column("stamps")[which], column("read_at")[which]


class AgeWindow:
    def __init__(self, store: Store, age: float, work: Work, *, per_class: bool) -> None:
        self._store, self._age, self._work, self._per_class = store, age, work, per_class
        self.clock = Clock(age)
        self.renumber()

    @property
    def nbytes(self) -> int:
        return sum(heaps.nbytes for heaps in (self._oldest, self._last_come, self._last_read))

    def renumber(self) -> None:
        """Sort the rows anew, after a compaction or a change to the stamps of timely ones."""
        # The last two give the ends of each class's window.
        self._oldest, self._last_come, self._last_read = (
            Heaps(self._store, self._work, per_class=self._per_class) for _ in range(3)
        )
        self._untimely, self._sorted, self._sorted_at = NO_ROWS, 0, UNSET

    def _sort(self, stop: int) -> Ints:
        """Put the timely rows below `stop` in the heaps, and return the other living ones."""
        store, clock = self._store, self.clock.time
        if clock < self._sorted_at:
            self.renumber()
        if self._sorted < stop or len(self._untimely):
            rows = np.concatenate([self._untimely, np.arange(self._sorted, stop, dtype=np.int32)])
            self._work.rows_visited += len(rows)
            is_timely = np.empty(len(rows := rows[store.alive[rows]]), np.bool_)
            times, stamps, read_at = _columns(store, rows)
            mark_timely(times, stamps, clock, self._age, is_timely)
            self._untimely, timely = rows[~is_timely], rows[is_timely]
            self._oldest.push(timely, times[is_timely])
            if self._per_class:
                self._last_come.push(timely, -np.minimum(times, stamps)[is_timely])
                self._last_read.push(timely, np.fmin(-read_at[is_timely], np.inf))
        self._sorted, self._sorted_at = stop, clock
        return self._untimely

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
        self._store.note_rewritten(0)
        self.renumber()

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
            waiting = self._sort(start)
            waiting = waiting[stamps[waiting] == UNSTAMPED]
            places = reading.numbers.searchsorted(store.numbers[waiting])
            stamps[waiting] = np.append(reading.stamps, UNSTAMPED)[places]
            stamps[new] = reading.stamps[doubted:]
            if len(waiting):
                store.note_rewritten(waiting[0])
            self.restamp(store, reading.turns)
        late = reading.late[doubted:]
        if late.any():
            late = late & self._are_expired(np.arange(start, store.size), self._ends(now), now)
        return late, reading.turns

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
        if store is self._store:
            store.note_rewritten(0)
            self.renumber()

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

    def misdated(self) -> Ints:
        """The living rows whose times are, or were at their arrival, far ahead of the clock."""
        rows = self._sort(self._store.size)
        is_misdated = np.empty(len(rows), np.bool_)
        mark_misdated(*_columns(self._store, rows), self.clock.plus(0), self._age, is_misdated)
        return rows[is_misdated]

    def take_expired(self, now: float) -> Ints:
        """The living rows that are past the age, which the caller must kill."""
        ends = self._ends(now)
        rows, untimely = self._oldest.pop(ends[:, BY_TIME] - self._age), self._untimely
        if len(untimely):
            rows = np.append(rows, untimely[self._are_expired(untimely, ends, now)])
        return np.sort(rows)

    def _ends(self, now: float) -> Floats:
        store, clock, untimely = self._store, self.clock.time, self._sort(self._store.size)
        if not self._per_class:
            return np.array([[clock, clock, now]])
        rows = np.concatenate([untimely, self._last_come.first(), self._last_read.first()])
        ends = np.full((len(store.classes.names), 3), UNSET)
        newest_by_class(store.labels[rows], *_columns(store, rows), clock, self._age, ends)
        return ends

    def _are_expired(self, rows: Ints, ends: Floats, now: float) -> Bools:
        store, position, expired = self._store, self.clock.position, np.empty(len(rows), np.bool_)
        objects = store.labels[rows], *_columns(store, rows)
        mark_expired(*objects, position.time, position.front, now, self._age, ends, expired)
        return expired


class CountWindow:
    def __init__(self, store: Store, limit: int, work: Work, *, per_class: bool) -> None:
        self._store, self._limit, self._work, self._per_class = store, limit, work, per_class
        self.renumber()

    @property
    def nbytes(self) -> int:
        return self._oldest.nbytes

    def renumber(self) -> None:
        """Follow a compaction."""
        store = self._store
        self._oldest = Heaps(store, self._work, per_class=self._per_class)
        self._queued = 0  # the living rows before it are in the heaps
        self._is_queue = not self._per_class and (np.diff(store.numbers[: store.size]) > 0).all()

    def note_return(self) -> None:
        """Rows that come back are appended after newer ones, so their order no longer serves."""
        self._is_queue = False

    def kill_excess(self, ages: AgeWindow | None) -> tuple[Ints, Ints]:
        """Returns the rows that were beyond the limit, and the misdated of them.

        The misdated go first, and then the oldest.
        """
        store, misdated = self._store, NO_ROWS
        if store.held <= self._limit:
            return NO_ROWS, NO_ROWS
        if ages and len(rows := ages.misdated()):
            rows = rows[np.argsort(store.numbers[rows], kind="stable")]
            misdated = rows[self._first_of(store.alive[rows], store.labels[rows])]
            store.kill(misdated)
        if self._is_queue:  # which needs no heap
            start = self._queued
            rows = start + self._first_of(store.alive[start : store.size], store.labels[start:])
            self._queued = int(rows[-1]) + 1 if len(rows) else start
            self._work.rows_visited += self._queued - start
        else:
            new = np.arange(self._queued, store.size, dtype=np.int32)
            self._oldest.push(new, store.numbers[new])
            self._queued, rows = store.size, self._oldest.pop(counts=self._excess())
            rows = rows[np.argsort(store.numbers[rows], kind="stable")]
        store.kill(rows)
        return np.append(misdated, rows) if len(misdated) else rows, misdated

    def _excess(self) -> Ints:
        store = self._store
        held = store.counts[: len(store.classes.names)] if self._per_class else [store.held]
        return np.maximum(np.subtract(held, self._limit), 0)

    def _first_of(self, alive: Bools, labels: Ints) -> Ints:
        """The places of the first living rows, as many as are in excess."""
        places = np.empty((excess := self._excess()).sum(), np.int32)
        return places[: oldest_rows(alive, labels, excess, self._per_class, places)]
