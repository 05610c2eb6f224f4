"""What a time means, in a message or in a cell. A time without a zone is in UTC."""

import math
import re
from bisect import bisect
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from streamred.formats.cells import cell_text, tidy
from streamred.formats.validation import quoted
from streamred.model.arrays import Floats
from streamred.model.errors import DataError

# How a whole column writes what one value leaves open. "hours" is 2027013109.
DateOrder = Literal["day first", "month first", "hours"]

FIRST_REAL_TIME = 1e8  # 1973; a smaller count is a duration, or a date in some other unit
_FIRST_YEAR = 1900  # a smaller count is no date in any spelling
_SHEET_DAY_0 = datetime(1899, 12, 30, tzinfo=UTC)
_SHEET_DAYS = 25_569, 73_051  # 1970 and 2100
_LAST_SECOND = 1e11  # the year 5138; a larger count is of milliseconds or finer
_PER_SECOND = 1.0, 1e3, 1e6, 1e9
# 20270131 with minutes, seconds or milliseconds. As counts these are in the 1970s, or past 2500.
_DIGIT_DATES = [year * 10.0**more for more in (4, 8, 10, 13) for year in (1900, 2200)]
_DIGITS = re.compile(r"(\d+)(\.\d*)?", re.ASCII)
_COUNT = re.compile(r"\d+([.,]\d*)?", re.ASCII)
_HOUR = re.compile(r"20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])", re.ASCII)
_SHORT_DATE = re.compile(  # 093000, 202701, 270131, 31012027
    r"0\d{5,}|20\d\d[01]\d|\d\d(0[1-9]|1[0-2])[0-3]\d|[0-3]\d[0-3]\d(19|20)\d\d", re.ASCII
)

_LOCAL = re.compile(
    r"(\d{1,2}|\d{4})([./-])(\d{1,2})\2(\d{1,2}|\d{4})"
    r"(?:(?:,? +|[T:])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(?:([ap])\.?m\.?)?)?"
    r"(?: *(?:UTC|GMT)?(Z|[-+]\d\d(?::?\d\d)?))?",
    re.IGNORECASE | re.ASCII,
)
# Java's "[Europe/Oslo]", a plain "UTC", and Go's name after an offset.
_ZONE = re.compile(r"(?i)\[!?([\w/+:-]+)\]$| ?(?:UTC|GMT)$|(?<=[-+]\d{4}) [a-z]{3,5}$")
_WEEKDAY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_DAY_AND_NAME = re.compile(r"(?i)(?P<day>\d{1,2})[ /-](?P<month>[a-z]{3})[a-z.]*[ /-]")
_NAME_AND_DAY = re.compile(r"(?i)(?P<month>[a-z]{3})[a-z.]* (?P<day>\d{1,2}),? ")
_LONGEST_TIME = 100  # characters


def needs_order(text: str) -> bool:
    """Whether only the other values of its column can tell what it means."""
    text = _ZONE.sub("", tidy(text))
    return bool(_HOUR.fullmatch(text) or ((found := _LOCAL.fullmatch(text)) and len(found[1]) <= 2))


def date_order(texts: Iterable[str], place: str) -> DateOrder:
    """By the first date that can be read only one way. A wrong guess would misplace every label."""
    doubtful, are_hours = "", True
    for text in filter(None, map(tidy, texts)):
        if _DIGITS.fullmatch(text):
            are_hours = are_hours and bool(_HOUR.fullmatch(text))
        elif needs_order(text):
            first, second = map(int, re.findall(r"\d+", text)[:2])
            if first > 12 >= second or re.match(r"\d+\.", text):  # nobody writes month.day.year
                return "day first"
            if second > 12 >= first:
                return "month first"
            doubtful = doubtful or (text if first != second else "")
    if doubtful:
        raise DataError(
            f"{place}: {quoted(doubtful)} may have the day or the month first, and no other date "
            "tells. Save the times as 2027-01-31 09:30:00."
        )
    return "hours" if are_hours else "day first"


def seconds(value: object, order: DateOrder | None = None) -> float:
    """Seconds since 1970, or NaN. With no `order`, as for a message, what is open is no time."""
    if not isinstance(value, str):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return _of_digits(str(value)) if is_number else math.nan
    if value[4:5] == "-" and not math.isnan(time := _of_iso(value, UTC)):  # the usual text
        return time
    if len(text := tidy(value)) > _LONGEST_TIME:
        return math.nan
    if order == "hours" and _HOUR.fullmatch(text):
        return _of_digits(f"{text}00")
    if _DIGITS.fullmatch(text):
        is_open = order is None and bool(_HOUR.fullmatch(text) or _SHORT_DATE.fullmatch(text))
        is_open = is_open and not _is_digit_date(float(text))
        return math.nan if is_open else _of_digits(text)
    if "_" not in text and not math.isnan(time := iso_or_count(text)):  # float takes 1_000
        return time
    return _of_text(text, order)


def are_times(texts: Collection[str]) -> bool:
    """Whether most are dates or times of day, written as such. "1.2.10" is rather a version."""
    clock = re.compile(r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|UTC|Z)?|\d{4} UTC").fullmatch
    other = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?(?<!\.\d{4})|\d+[.,]\d+|(\d\d?-){2}\d").fullmatch

    def is_time(text: str) -> bool:
        times = (seconds(text, order) for order in ("day first", "month first"))
        return bool(clock(text)) or not (other(text) or all(map(math.isnan, times)))

    return 2 * sum(is_time(tidy(text)) for text in texts) > len(texts)


def check_counts(
    place: str, column: str, texts: Iterable[str], order: DateOrder, window_seconds: float = 0
) -> str:
    """Refuse a spreadsheet's day numbers, and return a note on other counts that may be dates."""
    times = (seconds(text, order) for text in texts if _COUNT.fullmatch(text))
    early = sorted(time for time in times if time < FIRST_REAL_TIME)
    if not early or early[0] < _FIRST_YEAR:  # they count from a start of their own
        return ""
    found = f"{quoted(cell_text(early[0]))} in {column!r}"
    note = f"Times such as {found} were read as seconds since 1970. "
    if early[0] < _SHEET_DAYS[0] or early[-1] >= _SHEET_DAYS[1]:
        return note + "If they are dates, save them as 2027-01-31 09:30:00."
    meaning = f"a spreadsheet's number for {_SHEET_DAY_0 + timedelta(days=early[0]):%Y-%m-%d}"
    remedy = "format the column as dates and save it again."
    # Seconds since midnight lie in the same range, but do not have the decimals of 1/1440.
    is_on_minutes = all(abs(math.remainder(time * 24 * 60, 1)) < 0.01 for time in early)
    if is_on_minutes and any(round(time, 4) != time for time in early):
        raise DataError(f"{place}: {found} is {meaning}, so {remedy}")
    if window_seconds >= timedelta(days=1).total_seconds():  # as seconds, the range is 13 hours
        raise DataError(
            f"{place}: {found} looks like {meaning}. If it is, {remedy} If the times are seconds, "
            "shorten the window, which would hold them all, or write them as 2027-01-31 09:30:00."
        )
    return note + f"If that is {meaning}, {remedy}"


def iso_or_count(value: object) -> float:
    """As `seconds`, for the two forms that programs write."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return math.nan
    try:
        count = float(value)
    except ValueError:
        return _of_iso(str(value).strip(), UTC)
    for per_second in _PER_SECOND:
        if abs(count) < _LAST_SECOND * per_second:
            return count / per_second
    return math.nan


def epoch_seconds(counts: Floats) -> Floats | None:
    """`seconds` for an array of numbers; None if some are dates."""
    if (np.searchsorted(_DIGIT_DATES, counts, side="right") % 2).any():
        return None
    units = np.searchsorted(_LAST_SECOND * np.array(_PER_SECOND), np.abs(counts), side="right")
    return counts / np.array([*_PER_SECOND, math.nan], np.float64).take(units)


def _is_digit_date(count: float) -> bool:
    return bisect(_DIGIT_DATES, count) % 2 == 1


def _of_digits(text: str) -> float:
    if not ((found := _DIGITS.fullmatch(text)) and _is_digit_date(float(text))):
        return iso_or_count(text)
    digits, fraction = found[1].ljust(14, "0"), (found[2] or ".")[1:]
    if fraction.strip("0") and len(found[1]) != 14:
        return iso_or_count(text)
    return _of_iso(f"{digits[:8]}T{digits[8:14]}.{digits[14:] or fraction or 0}", UTC)


def _of_iso(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def _of_text(text: str, order: DateOrder | None) -> float:
    zone: tzinfo | None = UTC
    if suffix := _ZONE.search(text):
        text, zone = text[: suffix.start()], _zone(suffix[1] or "UTC")
    text = _WEEKDAY.sub("", text)
    named = _DAY_AND_NAME.match(text) or _NAME_AND_DAY.match(text)
    if named and (name := named["month"].lower()) in _MONTHS:
        text = f"{named['day']}.{_MONTHS.index(name) + 1}.{text[named.end() :]}"
    if found := _LOCAL.fullmatch(text):
        text = _as_iso(found, "day first" if order is None and found[2] == "." else order, named)
    elif re.fullmatch(r"\d+,\d+", text):
        return _of_digits(text.replace(",", ".")) if order else math.nan
    if zone is None and not re.search(r"(?i)(Z|[-+]\d\d:?\d\d)$", text):
        return math.nan
    return _of_iso(text.upper(), zone or UTC)


def _zone(name: str) -> tzinfo | None:
    with suppress(KeyError, ValueError, OSError):
        return UTC if name == "UTC" else ZoneInfo(name)
    return None


def _as_iso(found: re.Match[str], order: DateOrder | None, named: object) -> str:
    """Empty if the order matters and is not known."""
    first, second, last, hour, minute = (int(found[part] or 0) for part in (1, 3, 4, 5, 6))
    if len(found[1]) > 2:
        year, month, day = first, second, last
    elif order or named:
        month, day = (first, second) if order == "month first" and not named else (second, first)
        year = last if len(found[4]) > 2 else last + (1900 if last >= 69 else 2000)  # as in POSIX
    else:
        return ""
    if found[8]:
        hour = hour % 12 + 12 * (found[8].lower() == "p")
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{found[7] or '00'}{found[9] or ''}"
