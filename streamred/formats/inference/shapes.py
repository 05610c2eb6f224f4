"""Recognises raw readings and changes of a database, and proposes the settings that read them.

Settings go by their flat names, as on the command line. What the user has given is never changed.
A `decision` of "" says that the class will come from a log that cannot be read yet.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamred.formats.cells import MISSING_TEXTS, Kind, read_cells
from streamred.formats.inference.pairing import find_pairs
from streamred.formats.inference.readings import (
    KEY_NAMES,
    SENSOR_NAMES,
    TIME_NAMES,
    column_named,
    plain_name,
)
from streamred.formats.times import FIRST_REAL_TIME, seconds
from streamred.model.arrays import Floats, Ints

RECORD_KEY, RECORD_TIME = "@record-key", "@record-time"  # columns that a sample of a topic gains
NO_WINDOWS = "none"  # as `every`: each row is an object

_TIME_NAMES = *TIME_NAMES, "eventtime", "measuredat", "recordedat", "sourcetimestamp", "at", "tsms"
_KEY_NAMES = *KEY_NAMES, "unit", "unitid", "pump", "station", "run", "host"
_VALUE_NAMES = "value", "val", "v", "reading"
_CLASS_NAMES = "decision", "fault", "class", "label", "failure", "target", "state", "condition"
_BOOKKEEPING = {"id", "seq", "sequence", "offset", "partition", "index", *_TIME_NAMES}

_ROUND_SECONDS = 0.01, 0.1, 1, 5, 10, 30, 60, 300, 600, 1800, 3600, 21600, 86400
_USUAL_WINDOW = 60
_READINGS_PER_WINDOW = 10  # fewer make a poor interval
_WINDOWS_PER_RUN = 4  # or else most windows would straddle a change of class
_SLOWEST_STEP = 3600  # rows that come more seldom are records, not readings
_LEAST_ALTERNATION = 0.2  # machines take turns to send, where a state lasts
_MOST_CLASSES = 50


@dataclass
class Sample:
    """The first rows of a table, or of messages with their nested fields as dotted columns."""

    cells: Mapping[str, Sequence[str]]  # "" where a row has no value
    is_nested: bool = False  # or in an envelope
    operations: frozenset[str] = frozenset()  # Debezium's

    def codes(self, column: str | None) -> Ints:
        """Equal for equal cells. No column is one of equal cells."""
        if column is None or column not in self.cells:
            return np.zeros(len(next(iter(self.cells.values()), ())), np.int64)
        index = {text: code for code, text in enumerate(dict.fromkeys(self.cells[column]))}
        return np.array([*map(index.__getitem__, self.cells[column])], np.int64)

    def values(self, column: str) -> set[str]:
        return {*self.cells[column]} - MISSING_TEXTS

    def holds(self, column: str, *kinds: Kind) -> bool:
        """Whether most of its first values are of these kinds, with either decimal mark."""
        texts = [*filter(None, self.cells[column])][:100]
        found = (np.isin(read_cells(texts, mark, ())[2], kinds) for mark in (".", ","))
        return any(2 * matches.sum() > len(texts) for matches in found)

    def times(self, column: str) -> Floats:
        known = {text: seconds(text, "day first") for text in {*self.cells[column]}}
        return np.array([*map(known.__getitem__, self.cells[column])], np.float64)

    @cached_property
    def texts(self) -> list[str]:
        """The columns of text."""
        others = Kind.NUMBER, Kind.RANGE, Kind.MISSING
        return [name for name in self.cells if self.values(name) and not self.holds(name, *others)]

    def is_bookkeeping(self, column: str) -> bool:
        """Whether it numbers or dates the messages, and so measures nothing."""
        if column in (RECORD_KEY, RECORD_TIME) or plain_name(column) in _BOOKKEEPING:
            return True
        first = next(filter(None, self.cells.get(column, ())), "")
        return column in self.texts and seconds(first, "day first") > FIRST_REAL_TIME

    @property
    def hidden_json(self) -> str | None:
        """A column of JSON inside strings, if hardly a number lies outside it."""
        others = [c for c in self.cells if c not in self.texts and not self.is_bookkeeping(c)]
        holders = (c for c in self.texts if all(t.startswith(("{", "[{")) for t in self.values(c)))
        return next(holders, None) if len(others) < 2 else None

    @property
    def is_topic(self) -> bool:
        return RECORD_TIME in self.cells

    @property
    def is_telegraf(self) -> bool:
        return "timestamp" in self.cells and any(name.startswith("fields.") for name in self.cells)


@dataclass
class Shape:
    settings: dict[str, Any] = field(default_factory=dict)
    description: str = ""  # a sentence on what was recognised
    lacks_class: bool = False


def time_candidates(columns: Sequence[str]) -> list[str]:
    """The likeliest comes first."""
    named = (column_named(columns, [name]) for name in _TIME_NAMES)
    return [*filter(None, named), *filter(RECORD_TIME.__eq__, columns)]


def recognise(sample: Sample, given: Mapping[str, Any], has_log: bool) -> Shape:
    time = given.get("time") or next(_real_times(sample), None)
    if given.get("every") != NO_WINDOWS and (shape := _readings(sample, given, time, has_log)):
        return shape
    if not (sample.is_nested or sample.is_topic):
        return Shape()
    settings = {"time": time if time != RECORD_TIME else None, "decision": _named_class(sample)}
    if not sample.operations:
        return Shape(settings)
    id_like = [name for name in sample.cells if name.lower().endswith("_id")]
    keys = sample.cells.get(RECORD_KEY)
    own_keys = (
        name for name, cells in sample.cells.items() if cells == keys and name != RECORD_KEY
    )
    if id_column := given.get("id") or next(own_keys, None) or column_named(sample.cells, ["id"]):
        settings |= {"id": id_column, "upsert": True}
    elif RECORD_KEY in sample.cells or id_like:
        settings |= {"id": RECORD_KEY if RECORD_KEY in sample.cells else id_like[0], "upsert": True}
    return Shape(settings, "These are Debezium's changes to the rows of a database.")


def _real_times(sample: Sample) -> Iterator[str]:
    for column in time_candidates([*sample.cells]):
        times = sample.times(column)
        if 2 * np.count_nonzero(times > FIRST_REAL_TIME) > len(times):
            yield column


def _readings(
    sample: Sample, given: Mapping[str, Any], time: str | None, has_log: bool
) -> Shape | None:
    is_asked = (
        has_log
        or given.get("decision") == ""
        or any(given.get(name) for name in ("every", "by", "name", "value"))
    )
    name, value = _sensor_columns(sample, given)
    is_flat = not (name or sample.is_telegraf)
    is_plain = is_flat and not is_asked  # then they are readings only if all speaks for it
    if not is_asked and (time is None or given.get("id") or sample.operations - {"c", "r"}):
        return None
    if is_plain and (time == RECORD_TIME or _holds_objects(sample)):
        return None

    times = (
        sample.times(time) if time and time in sample.cells else np.zeros(len(sample.codes(None)))
    )
    taken = {time, name, value, given.get("decision")}
    by = given.get("by") or _key_column(sample, times, name, taken | {_named_class(sample)})
    guess = None if has_log else _class_column(sample, by, taken, is_flat)
    decision = given.get("decision", guess) or None
    series = sample.codes(by) * (len(times) + 1) + sample.codes(name)
    step, run = _pace(times, series, sample.codes(decision))
    if is_plain and not (0 < step <= _SLOWEST_STEP and run >= _WINDOWS_PER_RUN * 2 * step):
        return None

    settings = {"every": _window(step, run), "by": by, "time": time, "name": name, "value": value}
    kind = "Telegraf's readings" if sample.is_telegraf else "raw readings"
    kind += ", of one sensor each" * bool(name) + f", about one in {step:.3g} s" * bool(step)
    return Shape(settings | {"decision": decision}, f"These are {kind}.", not (has_log or decision))


def _holds_objects(sample: Sample) -> bool:
    """Whether its rows are intervals already, or flat rows with names of their own."""
    has_ids = not sample.is_nested and "id" in map(str.lower, sample.cells)
    has_ranges = any(sample.holds(name, Kind.RANGE) for name in sample.cells)
    return has_ids or has_ranges or bool(find_pairs([*sample.cells]))


def _sensor_columns(sample: Sample, given: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """Those with a sensor's name and its value, if a row holds one reading."""
    name = given.get("name") or column_named(sample.texts, SENSOR_NAMES)
    value = given.get("value") or column_named(sample.cells, _VALUE_NAMES)
    if given.get("name") or given.get("value"):
        return name, value
    if not (name and value and len(sample.values(name)) > 1):
        return None, None
    others = [
        c for c in sample.cells if c not in (value, *sample.texts) and not sample.is_bookkeeping(c)
    ]
    measured = [c for c in others if any("." in text for text in sample.cells[c][:100])]
    return (None, None) if measured else (name, value)


def _key_column(
    sample: Sample, times: Floats, name: str | None, taken: set[str | None]
) -> str | None:
    """One that is called so, or else the name that changes most from one reading to the next."""
    columns = [column for column in sample.cells if column not in taken]
    if named := column_named(columns, _KEY_NAMES):
        return named
    in_time = np.lexsort((times, sample.codes(name)))

    def alternation(column: str) -> float:
        return float(np.mean(np.diff(sample.codes(column)[in_time]) != 0))

    names = [c for c in columns if c in sample.texts or c == RECORD_KEY or c.lower().endswith("id")]
    repeating = [column for column in names if 1 < len(sample.values(column)) <= len(times) / 2]
    best = max(repeating, key=alternation, default=None)
    return best if best and alternation(best) > _LEAST_ALTERNATION else None


def _named_class(sample: Sample) -> str | None:
    column = column_named(sample.cells, _CLASS_NAMES)
    return column if column and len(sample.values(column)) <= _MOST_CLASSES else None


def _class_column(
    sample: Sample, by: str | None, taken: set[str | None], is_flat: bool
) -> str | None:
    """One that is called so, or else a flat table's last column, if it has few values."""
    if (named := _named_class(sample)) and named not in (by, *taken):
        return named
    last = next(reversed([*sample.cells]), "")
    if not is_flat or last in (by, *taken) or len(sample.values(last)) > _MOST_CLASSES:
        return None
    return None if any("." in text.strip(".") for text in sample.values(last)) else last


def _pace(times: Floats, series: Ints, classes: Ints) -> tuple[float, float]:
    """The usual seconds between a series' readings, and for which its class stays the same."""
    order = np.lexsort((times, series))
    steps, follows = np.diff(times[order]), np.diff(series[order]) == 0
    if not (timed := follows & (steps > 0)).any():
        return 0.0, np.inf
    step, changes = (
        float(np.median(steps[timed])),
        int((follows & (np.diff(classes[order]) != 0)).sum()),
    )
    return step, step * int(follows.sum()) / changes if changes else np.inf


def _window(step: float, run: float) -> float:
    """A minute, unless that holds too few readings or is too long for the classes."""
    wanted = max(_USUAL_WINDOW, 0.99 * _READINGS_PER_WINDOW * step)
    length = next((size for size in _ROUND_SECONDS if size >= wanted), _ROUND_SECONDS[-1])
    return shortened(length, run)


def shortened(length: float, run: float) -> float:
    """A window's length, for classes that usually last `run` seconds."""
    fitting = [size for size in _ROUND_SECONDS if size <= min(length, run / _WINDOWS_PER_RUN)]
    return max(fitting, default=_ROUND_SECONDS[0])


def measurements(sample: Sample, columns: Mapping[str, Sequence[str]], by: str | None) -> list[str]:
    """Those of a layout's attributes that a sensor gives."""

    def is_measured(column: str) -> bool:
        if sample.is_telegraf and not column.startswith("fields."):
            return False
        if column not in sample.cells:
            return True
        if (
            by
            and by in sample.cells
            and not any(map(all, zip(sample.cells[by], sample.cells[column], strict=True)))
        ):
            return False  # it is of another measurement on the same topic
        is_constant = column in sample.texts and len(sample.values(column)) == 1
        return not (sample.is_bookkeeping(column) or (is_constant and not sample.is_telegraf))

    return [name for name, own in columns.items() if is_measured(own[0])]


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Each path under its last name, where no other has that."""
    lasts = [path.rpartition(".")[2] for path in paths]
    return {
        last if last and lasts.count(last) == 1 else path: path
        for last, path in zip(lasts, paths, strict=True)
    }
