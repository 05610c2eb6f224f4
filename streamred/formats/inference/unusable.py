"""The columns that make no attribute unless they are asked for. Every other one does."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from streamred.formats.inference.pairing import fold, without_mean_word
from streamred.formats.inference.profiles import Profile
from streamred.formats.inference.readings import TIME_NAMES, class_columns, plain_name
from streamred.formats.inference.table_profile import TableProfile
from streamred.formats.times import FIRST_REAL_TIME, are_times, seconds

_ROW_NUMBER = re.compile(
    r"(?i:#|nr|no\.?|num|number|index|idx|row|record|seq|sequence|offset|(.*[\W_])?id)"
    r"|.*[a-z]I[dD]|Unnamed: 0"
).fullmatch
_TIME_WORD = re.compile(
    r"(?i)(.*[\W_])?(date|day|time|timestamp|ts|at)([\W_](ms|us|ns|utc))?"
).fullmatch
_LEAST_COUNTED = 5  # fewer rows count up by chance
_LONGEST_CYCLE = 61  # months, hours and minutes count up too, for a while


def unusable_columns(
    table: TableProfile, intervals: Mapping[str, tuple[str, ...]], wanted: Collection[str | None]
) -> dict[str, str]:
    """Each with its cause."""
    causes, classes = {}, class_columns(table)
    bounds = {column for columns in intervals.values() for column in columns}
    by_name = {fold(name): name for name in intervals}
    for place, (name, profile) in enumerate(table.profiles.items()):
        if name in wanted:
            continue
        if place in table.source.left_out:
            causes[name] = table.source.left_out[place]
        elif name in bounds:
            continue
        elif not profile.filled:
            causes[name] = "empty"
        elif place == 0 and table.has_row_names:
            causes[name] = "row names"
        elif name in classes:
            causes[name] = "it tells the class"
        elif table.options.readings and name.lower() == "id":
            causes[name] = "the reading's own id"
        elif profile.declared:
            continue
        elif profile.is_name:
            causes[name] = "text whose values all differ"
        elif _tells_time(name, profile, by_name=not table.source.holds_features):
            causes[name] = "it tells the time"
        elif _counts_rows(name, profile, place, bool(intervals)):
            if not table.source.holds_features:
                causes[name] = "it numbers the rows"
            elif not table.options.attributes:
                table.note(
                    f"{name!r} is an attribute, though it seems to number the rows. "
                    "If it does, drop it or name it in `exclude`."
                )
        elif name in intervals or _is_mean(table, name, intervals, by_name):
            causes[name] = "it restates an interval"
    return causes


def _tells_time(name: str, profile: Profile, *, by_name: bool) -> bool:
    if profile.words:
        return are_times(sorted(profile.texts)[:: len(profile.texts) // 20 + 1])
    if not (by_name and (plain_name(name) in TIME_NAMES or _TIME_WORD(name))):
        return False
    # A duration is called "time" as well. It is small, and it goes up and down.
    numbers = profile.numbers[np.isfinite(profile.numbers)].tolist()
    is_clock = plain_name(name) in (*TIME_NAMES, "day") and len(numbers) >= _LEAST_COUNTED
    is_clock = is_clock and all(earlier < later for earlier, later in pairwise(numbers))
    return is_clock or (bool(numbers) and all(seconds(n) > FIRST_REAL_TIME for n in numbers[:20]))


def _counts_rows(name: str, profile: Profile, place: int, beside_intervals: bool) -> bool:
    if profile.words or profile.fractional or not profile.distinct == profile.sampled > 0:
        return False
    with np.errstate(over="ignore"):  # an infinite step still has the right sign
        steps = np.diff(profile.numbers)
    if _ROW_NUMBER(name):
        return bool(profile.sampled >= _LEAST_COUNTED or (beside_intervals and (steps > 0).all()))
    is_long = beside_intervals and profile.sampled >= (_LONGEST_CYCLE if place else _LEAST_COUNTED)
    return is_long and bool((steps == profile.stride).all())


def _is_mean(
    table: TableProfile,
    name: str,
    intervals: Mapping[str, tuple[str, ...]],
    by_name: Mapping[str, str],
) -> bool:
    """Whether it is named as an interval's mean and lies within that."""
    own = table.profiles[name]
    stems = (by_name[stem] for stem in without_mean_word(name) if stem in by_name)
    for interval in stems if own.mostly_values else ():
        lower, upper = (table.profiles[intervals[interval][side]] for side in (0, -1))
        outside = (own.numbers < lower.numbers) | (own.numbers > upper.upper_numbers)
        if outside.mean() <= 0.1:  # rounding, or a few errors
            return True
    return False
