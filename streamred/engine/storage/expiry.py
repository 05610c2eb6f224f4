"""The windows' passes over some of the rows."""

from streamred.engine.storage.clock import FAR, MAX_SKEW, STEP, UNSTAMPED
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bools, Floats, Ints

# Where a window ends for the objects that age by their own time, their stamp, and the real time.
BY_TIME, BY_STAMP, BY_REAL_TIME = range(3)


@kernel
def mark_timely(times: Floats, stamps: Floats, clock: float, age: float, out: Bools) -> None:
    """These age by their own time, for as long as the clock does not go back."""
    for row in range(len(out)):
        out[row] = stamps[row] != UNSTAMPED and times[row] <= min(clock, stamps[row] + STEP * age)


@kernel
def newest_by_class(
    labels: Ints,
    times: Floats,
    stamps: Floats,
    read_at: Floats,
    clock: float,
    age: float,
    ends: Floats,
) -> None:
    """An object that came ahead of the clock moves no window for those that did not."""
    for row in range(len(labels)):
        label, arrival = labels[row], min(times[row], stamps[row], clock)
        ends[label, BY_STAMP] = max(ends[label, BY_STAMP], arrival)
        if times[row] <= min(clock, stamps[row] + STEP * age):
            ends[label, BY_TIME] = max(ends[label, BY_TIME], arrival)
        if read_at[row] > ends[label, BY_REAL_TIME]:
            ends[label, BY_REAL_TIME] = read_at[row]


@kernel
def mark_expired(
    labels: Ints,
    times: Floats,
    stamps: Floats,
    read_at: Floats,
    clock: float,
    front: float,
    now: float,
    age: float,
    ends: Floats,
    out: Bools,
) -> None:
    """`ends` has a row for each class, or one for all. A real time that is unknown is NaN."""
    for row in range(len(out)):
        label, time = labels[row] if len(ends) > 1 else 0, times[row]
        if time <= clock or now - age < time <= now + MAX_SKEW:
            by = BY_TIME if time <= stamps[row] + STEP * age else BY_STAMP
            expired = time <= ends[label, by] - age
        else:
            is_old = stamps[row] <= ends[label, BY_STAMP] - age
            if time > now:
                expired = is_old or read_at[row] <= ends[label, BY_REAL_TIME] - age
            else:  # by its producer's own time too, or a clock that stands would keep them all
                expired = time > clock + FAR * age and (is_old or stamps[row] < time <= front - age)
        out[row] = expired


@kernel
def mark_misdated(
    times: Floats, stamps: Floats, read_at: Floats, clock: float, age: float, out: Bools
) -> None:
    """A row that is still in doubt is not."""
    for row in range(len(out)):
        is_skewed = read_at[row] < times[row] <= read_at[row] + MAX_SKEW
        time = read_at[row] if is_skewed else times[row]
        is_ahead = time > min(stamps[row], clock) + FAR * age
        out[row] = is_ahead & (stamps[row] != UNSTAMPED)


@kernel
def oldest_rows(alive: Bools, labels: Ints, excess: Ints, per_class: bool, out: Ints) -> int:
    """Put in `out` the first living rows: `excess[label]` of each, or of all.

    Returns how many it found, and takes them off `excess`.
    """
    found = row = 0
    while found < len(out) and row < len(alive):
        label = labels[row] if per_class else 0
        if alive[row] and excess[label] > 0:
            excess[label] -= 1
            out[found] = row
            found += 1
        row += 1
    return found
