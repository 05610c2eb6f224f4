"""The stream's clock, by which an age window goes: the newest record time that can be believed.

It never passes the real time. A time is *live* if it is inside the window by the real time. A
record is one of these:

  future    More than MAX_SKEW after the real time. The clock ignores it.
  late      Already outside the window. The clock ignores it.
  in step   At most half a window after the clock, which follows it at once.
  in doubt  Further ahead. The clock leaps to the earliest of a run of these, once there are enough
            and they span LEAP_SPAN of a window, or once LEAP_RECORDS live ones end their group.
            A record in step shows that they were wrong, and ends the run.
  resuming  Late, but it carries on from where the clock was before its last leap. Unless the clock
            is live, the leap was probably wrong, and the clock goes back.

A burst from a producer whose clock is ahead has few records or spans little time, while a stream
that goes on after a pause soon has enough of both. The first records set the clock by a leap.
"""

from typing import NamedTuple

import numpy as np

from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

MAX_SKEW = 60.0  # seconds by which sound machines' clocks may differ
LEAP_SPAN = 0.25  # also how long objects outstay the window after a pause in a replay
LEAP_SHARE = 0.1  # of a window's records; a stream at half its former rate has them by LEAP_SPAN
LEAP_RECORDS = 5  # at least, so that a few stray times decide nothing
MOST_LEAP_RECORDS = 100  # so that a stream that has become a trickle is still followed
UNSET = -np.inf  # as a time of the clock
UNSTAMPED = np.inf

Doubt = tuple[int, float]  # a record's number and its time


class Position(NamedTuple):
    time: float = UNSET
    rate: float = 0.0  # records in a window, as a moving average since the last leap
    leapt_from: float = UNSET
    went_back_from: float = UNSET


class Reading(NamedTuple):
    """What the clock made of the records that were in doubt, and then of the new ones."""

    numbers: Ints
    stamps: Floats  # the clock at the first record in step from there on, or UNSTAMPED
    late: Bools
    opening: int  # so many of them were a burst that came before the clock was set


@kernel
def _advance(
    position: Position, times: Floats, age: float, now: float, stamps: Floats, late: Bools
) -> tuple[Position, int, int, int]:
    """Also returns where the run in doubt starts, how long a run must be, and `Reading.opening`."""
    clock, rate, leapt_from, went_back_from = position
    row = run_start = doubts = opening = 0
    earliest, latest = np.inf, -np.inf
    while True:
        enough = min(max(int(LEAP_SHARE * rate), LEAP_RECORDS), MOST_LEAP_RECORDS)
        # In a backlog a wrong time can look live, so the rest of the group has its say first.
        live = earliest > now - age and (clock == UNSET or row == len(times))
        spread = doubts >= enough and latest - earliest >= LEAP_SPAN * age
        if spread or (live and doubts >= LEAP_RECORDS):
            if clock == UNSET and doubts > LEAP_RECORDS:
                opening = row - 1
            if leapt_from == UNSET or rate >= LEAP_RECORDS:  # scattered times leap again and again
                leapt_from = clock
            clock, rate, row = earliest, 0.0, run_start  # and the run is judged again
            doubts, earliest, latest = 0, np.inf, -np.inf
        if row == len(times):
            return Position(clock, rate, leapt_from, went_back_from), run_start, enough, opening
        time = times[row]
        row += 1
        resumes = leapt_from <= time <= min(leapt_from + age / 2, clock - age)
        if resumes and not clock > now - age:
            clock, leapt_from, went_back_from = leapt_from, UNSET, clock
        if time > clock + age / 2:
            doubts, earliest, latest = doubts + 1, min(earliest, time), max(latest, time)
        elif time > clock - age:
            clock, rate = max(clock, time), rate * (1 - max(time - clock, 0) / age) + 1
            for judged in range(run_start, row):
                stamps[judged] = clock
            run_start, doubts, earliest, latest = row, 0, np.inf, -np.inf
        else:
            late[row - 1] = not np.isnan(time)


class Clock:
    def __init__(self, age: float, position: Position, doubts: list[Doubt]) -> None:
        self._age, self.position = age, position
        self.doubts = doubts  # they count even if their objects have gone

    @property
    def time(self) -> float:
        return self.position.time

    def advance(self, numbers: Ints, times: Floats, now: float) -> Reading:
        """Go over new records, which were read at the real time `now`. That is NaN if unknown."""
        if self.doubts:
            old_numbers, old_times = zip(*self.doubts, strict=True)
            numbers, times = np.append(old_numbers, numbers), np.append(old_times, times)
        times = np.where(times > now + MAX_SKEW, np.nan, np.fmin(times, now))
        stamps, late = np.full(len(times), UNSTAMPED), np.zeros(len(times), np.bool_)
        self.position, start, enough, opening = _advance(
            self.position, times, self._age, now, stamps, late
        )
        run = start + np.flatnonzero(times[start:] > self.time)
        self.doubts = _summary(numbers[run], times[run], enough)
        return Reading(numbers, stamps, late, opening)


def _summary(numbers: Ints, times: Floats, enough: int) -> list[Doubt]:
    """A run that is still in doubt, in bounded memory."""
    if len(times) > enough:  # then they span so little that they stand or fall together
        numbers = np.repeat(numbers[[0, -1]], [1, enough - 1])
        times = np.repeat([times.min(), times.max()], [1, enough - 1])
    return list(zip(numbers.tolist(), times.tolist(), strict=True))
