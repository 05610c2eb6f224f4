"""The stream's clock, by which an age window goes: the newest record time that can be believed.

It never goes back for a record, and never passes the real time. A record is one of these:

  future    More than MAX_SKEW after the real time. The clock ignores it.
  late      Already outside the window. The clock ignores it.
  in step   At most half a window after the clock, which follows it at once.
  in doubt  Further ahead. After LEAP_RECORDS in a row, the clock leaps to the earliest of them, if
            they span LEAP_SPAN of a window or are *live*: inside the window by the real time, and
            the last of their group. A record in step shows that they were wrong, and ends the run.

A burst from a producer whose clock is ahead spans little time, however many records it has, while
a stream that goes on after a pause soon spans enough. The first records set the clock by a leap.
"""

from typing import NamedTuple

import numpy as np

from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

MAX_SKEW = 60.0  # seconds by which sound machines' clocks may differ
LEAP_RECORDS = 5  # so that a few stray times decide nothing
LEAP_SPAN = 0.25  # also the longest that objects outstay the window after a pause in a replay
UNSET = -np.inf  # as the clock's time
UNSTAMPED = np.inf

Doubt = tuple[int, float]  # a record's number and its time


class Reading(NamedTuple):
    """What the clock made of the records that were in doubt, and then of the new ones."""

    numbers: Ints
    stamps: Floats  # the clock at the first record in step from there on, or UNSTAMPED
    late: Bools
    opening: int  # so many of them were a burst that came before the clock was set


@kernel
def _advance(
    clock: float, times: Floats, age: float, now: float, stamps: Floats, late: Bools
) -> tuple[float, int, int]:
    """Returns the clock, where the run in doubt starts, and `Reading.opening`."""
    row = run_start = doubts = opening = 0
    earliest, latest = np.inf, -np.inf
    while row < len(times):
        time = times[row]
        row += 1
        if time > clock + age / 2:
            doubts, earliest, latest = doubts + 1, min(earliest, time), max(latest, time)
        elif time > clock - age:
            clock = max(clock, time)
            for judged in range(run_start, row):
                stamps[judged] = clock
            run_start, doubts, earliest, latest = row, 0, np.inf, -np.inf
        else:
            late[row - 1] = not np.isnan(time)
        # In a backlog a wrong time can look live, so the rest of the group has its say first.
        live = earliest > now - age and (clock == UNSET or row == len(times))
        if doubts >= LEAP_RECORDS and (live or latest - earliest >= LEAP_SPAN * age):
            if clock == UNSET and doubts > LEAP_RECORDS:
                opening = row - 1
            clock, row = earliest, run_start  # and the run is judged again
            doubts, earliest, latest = 0, np.inf, -np.inf
    return clock, run_start, opening


class Clock:
    def __init__(self, age: float, time: float = UNSET, doubts: list[Doubt] | None = None) -> None:
        self._age, self.time = age, time
        self.doubts = doubts or []  # they count even if their objects have gone

    def advance(self, numbers: Ints, times: Floats, now: float) -> Reading:
        """Go over new records, which were read at the real time `now`. That is NaN if unknown."""
        if self.doubts:
            old_numbers, old_times = zip(*self.doubts, strict=True)
            numbers, times = np.append(old_numbers, numbers), np.append(old_times, times)
        times = np.where(times > now + MAX_SKEW, np.nan, np.fmin(times, now))
        stamps, late = np.full(len(times), UNSTAMPED), np.zeros(len(times), np.bool_)
        self.time, start, opening = _advance(self.time, times, self._age, now, stamps, late)
        self.doubts = []
        if start < len(times):
            run = start + np.flatnonzero(times[start:] > self.time)
            self.doubts = _summary(numbers[run], times[run])
        return Reading(numbers, stamps, late, opening)


def _summary(numbers: Ints, times: Floats) -> list[Doubt]:
    """A run that is still in doubt, in bounded memory."""
    if len(times) > LEAP_RECORDS:  # then they span so little that they stand or fall together
        numbers = np.repeat(numbers[[0, -1]], [1, LEAP_RECORDS - 1])
        times = np.repeat([times.min(), times.max()], [1, LEAP_RECORDS - 1])
    return list(zip(numbers.tolist(), times.tolist(), strict=True))
