"""Whether a window's time is up, in a stream where any key's clock may be wrong.

No key's time is ever compared with another key's window, unless most keys agree with it. A moment
has passed for a window once one of these is past it:

  its key       The newest time in the key's last group.
  most keys     The median of those times, if the window's readings were in step with the stream.
  its silence   The time of its last reading, plus the time that has elapsed since. That is measured
                both on the stream, for past data, and in real time, for a stream that has stopped.

The stream's time follows readings that are at most a *step* ahead of it, so a key that is far off
never moves it. It jumps only to where most keys are. A step or a jump adds at most a step to the
elapsed time, and a silence counts for one step less, so no single reading can end one.

Within a group, time has also elapsed if two keys have both moved on by that much. So disorder that
the stream's time cannot follow leaves no window open.

A key is *ahead* for as long as readings that are far behind it come between its own.

The table's age window does not go by the windows' own times. A run of a fast key's windows would
look to it like the end of a pause, and a run of relabelled ones like a step back.

A wrong answer costs little, because a reading for a window that has closed still widens it.
"""

from collections.abc import Mapping
from math import inf, isnan
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import Bools, Floats, Ints
from streamred.readings.windows import Rows

STEP = 2  # windows; partial windows from upstream come a whole window apart, and not punctually
# Seconds. A longer pause before new readings was probably the reader's own, and not a silence.
LONGEST_PAUSE = 10.0

# What is known of each key: its newest time, `walked` at its last reading, and the time of its own
# until which it is ahead.
_LATEST, _HEARD, _AHEAD_UNTIL = range(3)
_UNHEARD = -inf, inf, -inf
_Ranking = tuple[int, float, float]


class Position(msgspec.Struct):
    time: float | None = None  # the stream's
    elapsed: float = 0.0
    walked: float = 0.0  # the part of that which came in steps
    previous: float = 0.0  # the last reading's time
    real_time: float | None = None
    real_elapsed: float = 0.0
    front: float | None = None  # how far the table's age window has been moved


@kernel
def _follow(
    rows: Rows,
    targets: Ints,
    times: Floats,
    keys: Floats,
    position: tuple[float, float, float, float, float],
    step: float,
) -> tuple[float, float, float]:
    stream, elapsed, walked, real_elapsed, previous = position
    for row in targets:
        keys[rows[row]["key"], _LATEST] = -np.inf
    for reading in range(len(targets)):
        window, time = rows[targets[reading]], times[reading]
        key = window["key"]
        if stream < time <= stream + step:
            stream, elapsed, walked = time, elapsed + (time - stream), walked + (time - stream)
        elif stream < time and keys[key, _HEARD] < walked:
            keys[key, _AHEAD_UNTIL] = time + step
        if previous < time - step and keys[key, _HEARD] < np.inf:
            keys[key, _AHEAD_UNTIL] = time + step
        previous = time
        keys[key, _LATEST], keys[key, _HEARD] = max(keys[key, _LATEST], time), walked
        window["stream_lead"] = max(window["stream_lead"], time - elapsed)
        window["real_lead"] = max(window["real_lead"], time - real_elapsed)
    return stream, elapsed, walked


@inlined
def _rank(leader: int, first: float, second: float, key: int, value: float) -> _Ranking:
    """The two greatest values of different keys, given one more."""
    if key == leader:
        return leader, max(first, value), second
    return (key, value, first) if value > first else (leader, first, max(second, value))


@kernel
def _count_silences(rows: Rows, targets: Ints, times: Floats, keys: Floats, elapsed: float) -> None:
    """Let as much time have passed since each reading as two keys have covered after it."""
    newest = covered = (-1, -np.inf, -np.inf)
    for row in targets:
        key = rows[row]["key"]
        newest = _rank(newest[0], newest[1], newest[2], key, keys[key, _LATEST])
    for reading in range(len(targets) - 1, -1, -1):
        window, time = rows[targets[reading]], times[reading]
        reached, key = min(time + covered[2], newest[2]), window["key"]
        window["stream_lead"] = max(window["stream_lead"], reached - elapsed)
        covered = _rank(covered[0], covered[1], covered[2], key, keys[key, _LATEST] - time)


class Clock:
    def __init__(
        self, every: float, grace: float, position: Position, saved: Mapping[str, NDArray[Any]]
    ) -> None:
        self._step, self._grace, self.position = STEP * every, grace, position
        self._keys: Floats = np.array(saved.get("key_times", np.empty((0, len(_UNHEARD)))))
        self._every, self._median = every, -inf

    def save(self) -> dict[str, NDArray[Any]]:
        return {"key_times": self._keys.copy()}

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes

    @property
    def time(self) -> float:
        return -inf if self.position.time is None else self.position.time

    def tick(self, now: float | None, *, is_idle: bool) -> None:
        """Note the real time, if it is known."""
        position = self.position
        if now is None or isnan(now):
            return
        if position.real_time is not None:
            pause = max(now - position.real_time, 0)
            position.real_elapsed += pause if is_idle else min(pause, LONGEST_PAUSE)
        position.real_time = float(now)

    def follow(self, rows: Rows, targets: Ints, times: Floats, keys: int) -> None:
        """Go over readings, which belong to the rows `targets`. `keys` is how many codes exist."""
        if keys > len(self._keys):
            spare = np.tile(_UNHEARD, (2 * keys - len(self._keys), 1))
            self._keys = np.concatenate([self._keys, spare])
        at = self.position
        time = float(times[0]) if at.time is None else at.time
        start = time, at.elapsed, at.walked, at.real_elapsed, at.previous
        at.previous = float(times[-1])
        at.time, at.elapsed, at.walked = _follow(
            rows, targets, times, self._keys, start, self._step
        )
        _count_silences(rows, targets, times, self._keys, at.elapsed)

    def retain(self, keys: Ints) -> None:
        """Forget every other key, since its code may be used again."""
        self._keys[~self._among(keys)] = _UNHEARD

    def _among(self, keys: Ints) -> Bools:
        is_among = np.zeros(len(self._keys), np.bool_)
        is_among[keys] = True
        return is_among

    def poll(self, windows: Rows, moments: Floats) -> None:
        """Go to where most keys are, of those with an open window that the stream has not left."""
        keys = windows["key"][~self._has_elapsed(windows, moments)]
        times, position = np.sort(self._keys[self._among(keys), _LATEST]), self.position
        if not len(times):
            self._median = -inf
            return
        self._median, upper = float(times[(len(times) - 1) // 2]), float(times[len(times) // 2])
        if self._median > self.time:
            position.elapsed += min(self._median - self.time, self._step)
            position.time = self._median
        elif upper < self.time - self._step:
            position.time = upper

    def is_in_step(self, windows: Rows) -> Bools:
        own_time = windows["stream_lead"] + self.position.elapsed
        return np.asarray(abs(own_time - self.time) <= self._grace)

    def age_by(self, windows: Rows, starts: Floats) -> Floats:
        """For windows that go to the table, the times to which they move its age window."""
        position, keys = self.position, self._keys[windows["key"]]
        is_stray = keys[:, _LATEST] < starts  # its key's clock has gone back since
        own_time = windows["stream_lead"] + position.elapsed
        own_time = np.where(is_stray, own_time, np.minimum(own_time, keys[:, _LATEST]))
        lead = own_time - (self._median if self._median > -inf else self.time)
        # Any other that is far ahead may be the first after a pause, which the table will judge.
        is_wrong = is_stray | (starts <= keys[:, _AHEAD_UNTIL])
        is_fast = (lead > self._grace) & (is_wrong | (lead <= self._step))
        times = starts - np.where(is_fast, np.ceil(lead / self._every) * self._every, 0)
        if position.front is not None:
            times = np.maximum(times, min(position.front, self.time))
        if len(reached := times[times <= self.time]):
            position.front = float(reached.max())
        return times

    def has_passed(self, windows: Rows, moments: Floats) -> Bools:
        return np.asarray(
            (self._keys[windows["key"], _LATEST] >= moments)
            | (self.is_in_step(windows) & (self._median >= moments))
            | self._has_elapsed(windows, moments)
            | (windows["real_lead"] + self.position.real_elapsed >= moments)
        )

    def has_surely_passed(self, windows: Rows, moments: Floats) -> Bools:
        """For what cannot be undone. It takes both a late time and the progress up to it."""
        newest: Floats = np.maximum(self._keys[windows["key"], _LATEST], self.time)
        return (newest >= moments) & self._has_elapsed(windows, moments)

    def _has_elapsed(self, windows: Rows, moments: Floats) -> Bools:
        return np.asarray(windows["stream_lead"] + self.position.elapsed - self._step >= moments)

    def first_due(self, windows: Rows, moments: Floats) -> float:
        """The real time by which one of the moments will have passed, if nothing more comes."""
        position = self.position
        if position.real_time is None or not len(windows):
            return inf
        left = float((moments - windows["real_lead"]).min()) - position.real_elapsed
        return position.real_time + left + 0.001  # so that rounding cannot leave it just short
