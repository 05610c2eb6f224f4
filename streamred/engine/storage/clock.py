"""The stream's clock, by which an age window goes: the newest record time that can be believed.

It never passes the real time. It follows a step of up to half a window at once, and a longer one
when VOTES records in a row agree. A false run and a true pause look alike until more has come, so
every *leap*, which is any step over STEP, stays open until it is borne out. The clock goes back

  - when VOTES records carry on from where an open leap began, or
  - when late records outnumber the objects, as they do if the stream opened with a false run.
    Against an opening burst, VOTES are enough.

A time is *live* if it is inside the window by the real time. A leap from one live time to another
is final, and a live clock that is past the table's first records heeds no late ones.
"""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

MAX_SKEW = 60.0  # seconds by which sound machines' clocks may differ
VOTES = 5  # so that a few stray times decide nothing
LIVE_RECORDS = 100  # show that a stream is live; fewer may be a trial before a replay
PROOF_RECORDS = 1000  # bear out a leap at least, since keeping so many objects costs little
# Shares of a window.
STEP = 1 / 8  # ordinary streams take smaller steps all the time, and should not pay for them
FAR = 1 / 2
SPAN = 1 / 4  # records that span less are a burst, which says little about the stream

UNSET = -np.inf  # as a time of the clock
UNSTAMPED = np.inf

# The columns of an open leap. The table as it was after the record NUMBER can be had back. A vote
# to undo a leap has such a row too, with no ORIGIN.
NUMBER, ORIGIN, TARGET = range(3)
NO_LEAPS = np.empty((0, 3))

Doubt = tuple[int, float]  # a record's number and its time


class StoredClock(msgspec.Struct, frozen=True):
    now: float | None  # the stream's time
    doubts: list[Doubt]
    position: dict[str, float] = {}  # the rest of it, where that is not the default


class Position(NamedTuple):
    """All are floats, so that the kernel is compiled once."""

    time: float = UNSET
    began: float = UNSET  # the time that it was first set to
    was_live: float = 0.0  # when it last followed a record
    settled: float = 0.0  # the records after this number wait for their stamps
    wary_until: float = UNSET
    front: float = UNSET  # how far the producer that it last overruled had come
    target: float = UNSET  # where it last leapt to
    returning: float = 0.0  # votes to undo a leap
    late: float = 0.0  # votes of late records; the next three are as of the first of them
    quorum: float = 0.0
    first_late: float = 0.0
    late_since: float = UNSET


class Turns(NamedTuple):
    """What the clock did in a group, other than follow it."""

    leapt_from: float  # by votes, since it last went back; or infinity
    back_to: float  # the last time that it went back to, or infinity
    lowest: float  # the earliest of those
    back_at: int  # the number of the record that last took it back
    overruled: bool  # some records that were ahead turned out to be wrong


class Reading(NamedTuple):
    """What the clock made of the records that were in doubt, and then of the new ones."""

    numbers: Ints
    stamps: Floats  # the clock at the first record in step from there on, or UNSTAMPED
    late: Bools
    turns: Turns


@kernel
def _advance(
    position: Position,
    numbers: Ints,
    times: Floats,
    age: float,
    now: float,
    origin: float,
    held: int,
    stamps: Floats,
    late: Bools,
) -> tuple[Position, Turns, Floats, int]:
    """Also returns the leaps that it opened, and the row at which the run in doubt starts."""
    clock, began, was_live, settled, wary_until, front, target = position[:7]
    returning, votes, quorum, first, since = position[7:]
    leaps, opened = np.empty((2 * len(times), 3)), 0
    row = run_start = doubts = back_at = 0
    earliest = leapt_from = back_to = lowest = np.inf
    latest, step, overruled = -np.inf, STEP * age, False
    while True:
        is_wary = clock < wary_until  # or two producers would take the clock to and fro
        is_proven = not is_wary or latest - earliest >= SPAN * age
        if doubts >= VOTES and (
            is_proven or (latest > now - age and numbers[row - 1] - settled >= LIVE_RECORDS)
        ):
            if clock == UNSET:
                began = earliest
            elif not (was_live and earliest > now - age):
                leaps[opened], opened = (settled, clock, earliest), opened + 1
                origin, target = min(origin, clock), earliest
            leapt_from, wary_until, front = min(leapt_from, clock), UNSET, UNSET
            clock, row = earliest, run_start  # and the run is judged again
            doubts, earliest, latest = 0, np.inf, -np.inf
            continue
        if row == len(times):
            break
        time, number, is_judged = times[row], numbers[row], late[row]
        row += 1
        if time > clock + (step if is_wary else FAR * age):
            doubts, earliest, latest = doubts + 1, min(earliest, time), max(latest, time)
            continue
        if np.isnan(time) or is_judged:
            continue

        is_late, is_live = time <= clock - age, clock > now - age
        # Once it has gone back, mere disorder must not take it to and fro.
        if is_late or time < (min(clock, target) if is_wary else clock) - step:
            if time > origin - step:
                returning += 1
                # The false clock might expel it before the others have come.
                leaps[opened], opened = (float(number), np.inf, time), opened + 1
            is_early = number <= LIVE_RECORDS
            if votes:
                votes += 1
            elif (is_late and is_early) if is_live else (is_late or is_early):
                is_burst = clock < began + SPAN * age and not is_live
                quorum = 0.0 if is_burst else held + row - 1.0
                votes, first, since = 1.0, float(number), clock
            if returning >= VOTES or votes > max(quorum, VOTES - 1):
                wary_until = time + age if returning else UNSET
                clock, back_to, lowest, back_at = time, time, min(lowest, time), number
                target = min(target, time)
                returning, votes, doubts, front, leapt_from = 0.0, 0.0, 0, UNSET, np.inf
        if time <= clock - age:
            late[row - 1] = True
            if number == settled + 1:
                stamps[row - 1], settled, run_start = clock, float(number), row
            continue

        if time > clock + step and not (was_live and time > now - age):
            leaps[opened], opened = (settled, clock, time), opened + 1
            origin, target = min(origin, clock), time
        clock = max(clock, time)
        if doubts:
            front, wary_until = earliest, clock + age if is_wary else wary_until
        if origin == np.inf and clock >= since + age:
            votes = 0.0
        overruled |= number > settled + 1
        stamps[run_start:row], settled = clock, float(number)
        was_live = 1.0 if clock > now - age else 0.0
        run_start, doubts, earliest, latest = row, 0, np.inf, -np.inf
    course = clock, began, was_live, settled, wary_until, front, target
    position = Position(*course, returning, votes, quorum, first, since)
    turns = Turns(leapt_from, back_to, lowest, back_at, overruled)
    return position, turns, leaps[:opened], run_start


class Clock:
    def __init__(self, age: float) -> None:
        self.age, self.position = age, Position()
        self.doubts: list[Doubt] = []  # they count even if their objects have gone
        self.leaps: Floats = NO_LEAPS  # those that are open; never changed in place

    @classmethod
    def restore(cls, age: float, saved: StoredClock, leaps: Floats) -> Self:
        clock = cls(age)
        clock.position = Position(UNSET if saved.now is None else saved.now, **saved.position)
        clock.doubts, clock.leaps = saved.doubts, leaps
        return clock

    def save(self) -> StoredClock:
        defaults, fields = Position._field_defaults, self.position._asdict()
        rest = {name: value for name, value in fields.items() if value != defaults[name]}
        return StoredClock(rest.pop("time", None), self.doubts, rest)

    @property
    def time(self) -> float:
        return self.position.time

    @property
    def origin(self) -> float:
        """The earliest time that an open leap began at, or infinity."""
        return float(self.leaps[:, ORIGIN].min()) if len(self.leaps) else np.inf

    def plus(self, share: float) -> float:
        """The time so much of a window ahead. Nothing is ahead of a clock that is not set."""
        return np.inf if self.time == UNSET else self.time + share * self.age

    def unset(self) -> None:
        self.position, self.doubts = Position(settled=self.position.settled), []

    def advance(self, numbers: Ints, times: Floats, now: float, held: int) -> Reading:
        """Go over new records, which were read at the real time `now`. That is NaN if unknown."""
        if self.position.quorum > held:
            self.position = self.position._replace(quorum=float(held))
        if self.doubts:
            held -= len(self.doubts)  # the kernel counts them with the group
            old_numbers, old_times = zip(*self.doubts, strict=True)
            numbers, times = np.append(old_numbers, numbers), np.append(old_times, times)
        times = np.where(times > now + MAX_SKEW, np.nan, np.where(times > now, now, times))
        stamps, late = np.full(len(times), UNSTAMPED), np.zeros(len(times), np.bool_)
        was_unset = self.time == UNSET
        self.position, turns, leaps, start = _advance(
            self.position, numbers, times, self.age, now, self.origin, held, stamps, late
        )
        if was_unset and self.time != UNSET and len(self.leaps):  # it had been misled
            turns = turns._replace(back_to=self.time, lowest=self.time, back_at=numbers[0])
        if len(leaps) or turns.back_to < np.inf:
            leaps = np.concatenate([self.leaps, leaps])
            undone = leaps[:, NUMBER] <= turns.back_at
            leaps[undone, TARGET] = np.minimum(leaps[undone, TARGET], turns.back_to)
            self.leaps = leaps
        self.doubts = []
        if start < len(times):
            run = start + np.flatnonzero(times[start:] > self.time)
            self.doubts = _summary(numbers[run], times[run])
        return Reading(numbers, stamps, late, turns)

    def undone_after(self, time: float) -> float:
        """The number after which the records were false, now that the stream is back at `time`."""
        undone = self.leaps[:, ORIGIN] < time + STEP * self.age
        return float(self.leaps[undone, NUMBER].min(initial=np.inf))

    def ripe(self, seen: int) -> Bools:
        """The open leaps that the stream has run on from, for a window and PROOF_RECORDS."""
        has_run = self.leaps[:, TARGET] + self.age <= self.time
        return has_run & (self.leaps[:, NUMBER] + PROOF_RECORDS <= seen)

    def close(self, borne_out: Bools) -> None:
        self.leaps = self.leaps[~borne_out]
        if self.origin == np.inf:
            self.position = self.position._replace(returning=0.0)


def _summary(numbers: Ints, times: Floats) -> list[Doubt]:
    """A run that is still in doubt, in bounded memory."""
    if len(times) > VOTES:  # then they span so little that they stand or fall together
        numbers = np.repeat(numbers[[0, -1]], [1, VOTES - 1])
        times = np.repeat([times.min(), times.max()], [1, VOTES - 1])
    return list(zip(numbers.tolist(), times.tolist(), strict=True))
