"""Times in a table's cells, where a spreadsheet may have written them as its country does."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from streamred.formats.cells import tidy
from streamred.formats.validation import quoted, seconds
from streamred.model.errors import DataError

DateOrder = Literal["day first", "month first"]

_LOCAL = re.compile(
    r"(\d{1,2}|\d{4})([./-])(\d{1,2})\2(\d{1,2}|\d{4})"
    r"(?:,? +(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(?:([ap])\.?m\.?)?)?",
    re.IGNORECASE | re.ASCII,
)
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_DAY_AND_NAME = re.compile(r"(?i)(?P<day>\d{1,2})[ -](?P<month>[a-z]{3})[a-z.]*[ -]")
_NAME_AND_DAY = re.compile(r"(?i)(?P<month>[a-z]{3})[a-z.]* (?P<day>\d{1,2}),? ")


def needs_order(text: str) -> bool:
    """Whether it is a date whose year comes last."""
    return bool((found := _LOCAL.fullmatch(tidy(text))) and len(found[1]) <= 2)


def date_order(texts: Iterable[str], place: str) -> DateOrder:
    """By the first date that can be read only one way. A wrong guess would misplace every label."""
    doubtful = ""
    for text in filter(needs_order, texts):
        first, second = map(int, re.findall(r"\d+", text)[:2])
        if first > 12 >= second or re.match(r"\s*\d+\.", text):  # no country writes month.day.year
            return "day first"
        if second > 12 >= first:
            return "month first"
        doubtful = doubtful or (text if first != second else "")
    if doubtful:
        raise DataError(
            f"{place}: {quoted(doubtful)} may have the day or the month first, and no other date "
            "tells. Save the times as 2027-01-31 09:30:00."
        )
    return "day first"


def read_time(text: str, order: DateOrder) -> float:
    """Seconds since 1970, or NaN. A time without a zone is in UTC."""
    if not math.isnan(time := seconds(text)):
        return time
    text = tidy(text).removesuffix(" UTC")
    named = _DAY_AND_NAME.match(text) or _NAME_AND_DAY.match(text)
    if named and (name := named["month"].lower()) in _MONTHS:
        text, order = f"{named['day']}.{_MONTHS.index(name) + 1}.{text[named.end() :]}", "day first"
    if not (found := _LOCAL.fullmatch(text)):
        return seconds(text.replace(",", "."))
    first, second, last, hour, minute = (int(found[part] or 0) for part in (1, 3, 4, 5, 6))
    if len(found[1]) > 2:
        year, month, day = first, second, last
    else:
        month, day = (first, second) if order == "month first" else (second, first)
        year = last if len(found[4]) > 2 else last + (1900 if last >= 69 else 2000)  # as in POSIX
    if found[8]:
        hour = hour % 12 + 12 * (found[8].lower() == "p")
    try:
        moment = datetime(year, month, day, hour, minute, tzinfo=UTC)
    except ValueError:
        return math.nan
    return moment.timestamp() + float((found[7] or "0").replace(",", "."))
