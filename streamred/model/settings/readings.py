"""The settings that turn raw readings into objects, and the spans of time that label them."""

# ruff: noqa: RUF009 (`setting` makes a dataclass field)

import re
from collections.abc import Mapping
from dataclasses import Field, dataclass
from datetime import timedelta
from math import inf, isclose
from os import PathLike, fspath
from typing import Any, NamedTuple

from streamred.model.errors import ConfigError
from streamred.model.settings.declarations import (
    non_negative,
    run_checks,
    setting,
    settings_of,
    text,
)
from streamred.model.settings.inputs import Input
from streamred.model.settings.reduct import Seconds

# An id gives its window's start to the millisecond, and a window of years holds no stream.
SHORTEST_WINDOW, LONGEST_WINDOW = 0.001, 366 * 86400
_SECONDS_PER = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def duration(name: str, value: Any) -> float:
    """Seconds, from a number of them, a `timedelta`, or text such as 30s."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, str):
        return float(non_negative(name, value))
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", value)
    if not match or match[2] not in _SECONDS_PER or float(match[1]) == inf:
        raise ConfigError(f"{name}: expected a length of time, such as 250ms, 30s, 5m, 12h or 7d.")
    return float(match[1]) * _SECONDS_PER[match[2]]


def _window_length(name: str, value: Any) -> float:
    length = duration(name, value)
    if not SHORTEST_WINDOW <= length <= LONGEST_WINDOW:
        raise ConfigError(f"{name}: {length:g} seconds is out of range. Use 1ms to 366d.")
    if not isclose(length, round(length, 3)):
        raise ConfigError(f"{name}: give a whole number of milliseconds.")
    return round(length, 3)


def _class(name: str, value: Any) -> str:
    from streamred.model.labels import label_text  # it needs numpy, and --help must not

    if not (label := label_text(value)):
        raise ConfigError(f"{name}: it is empty. Name a class, such as none.")
    return label


@dataclass(frozen=True)
class Readings:
    """One key's readings in one window of time make one object."""

    every: Seconds = setting(None, _window_length, "stream", "TIME", "The length of a window.")
    by: str | None = setting(None, text, "stream", "NAME", "The field that names the machine.")
    grace: Seconds | None = setting(
        None, duration, "stream", "TIME", "How long a window stays open after its end."
    )
    name: str | None = setting(None, text, "stream", "NAME", "The field with a sensor's name.")
    value: str | None = setting(None, text, "stream", "NAME", "The field with that sensor's value.")

    def __post_init__(self) -> None:
        if self.every is None:
            raise ConfigError("every: missing. Give the length of a window, such as 1m.")
        run_checks(self)
        if (self.name is None) != (self.value is None):
            absent = "name" if self.name is None else "value"
            raise ConfigError(f"{absent}: missing. `name` and `value` go together.")

    @property
    def delay(self) -> float:
        """`grace`, or its default."""
        return self.every / 2 if self.grace is None else self.grace


@dataclass(frozen=True)
class Labels:
    """The fields of a log of spans. In a file, those that are left unset are found by name."""

    input: Input | None = None
    by: str | None = setting(None, text, "stream", "NAME", "The field that names the machine.")
    start: str | None = setting(None, text, "stream", "NAME", "When a span starts.")
    end: str | None = setting(None, text, "stream", "NAME", "When it ends; null while it lasts.")
    decision: str | None = setting(None, text, "stream", "NAME", "The field with its class.")
    id: str | None = setting(None, text, "stream", "NAME", "A repeated id corrects its span.")
    default: str | None = setting(None, _class, "stream", "CLASS", "The class outside every span.")
    wait: Seconds = setting(
        0.0, duration, "stream", "TIME", "How long to wait for a span before `default` applies."
    )

    def __post_init__(self) -> None:
        run_checks(self)


@dataclass(frozen=True)
class FoundLabels(Labels):
    """Those of a log that has been read: its columns as they were found, and its classes."""

    classes: frozenset[str] = frozenset()


class Span(NamedTuple):
    """From `start` until just before `end`, in seconds since 1970, a key is of one class."""

    key: str  # "" in a log without `by`, whose spans hold for every key
    start: float
    end: float  # infinite while it lasts
    decision: str
    id: str = ""
    deleted: bool = False  # it withdraws the span; with an id, its other fields are ignored


# The commands and the library have no sections. Their names, and the setting that each one gives.
FLAT_NAMES = {
    "every": "readings.every",
    "by": "readings.by",
    "time": "time",
    "name": "readings.name",
    "value": "readings.value",
    "labels": "labels",
    "default_class": "labels.default",
    "label_by": "labels.by",
    "label_start": "labels.start",
    "label_end": "labels.end",
    "label_class": "labels.decision",
    "label_id": "labels.id",
}


def declaration(flat_name: str, table: Any) -> Field[Any]:
    """`table` is the class of a table's settings."""
    section, _, name = FLAT_NAMES[flat_name].rpartition(".")
    return settings_of({"readings": Readings, "labels": Labels, "": table}[section])[name]


def with_sections(given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as a table takes them. `labels` is a path, or a log that the caller will read."""
    sections: dict[str, dict[str, Any]] = {"readings": {}, "labels": {}}
    for flat_name, place in FLAT_NAMES.items():
        section, _, name = place.partition(".")
        if name and given.get(flat_name) is not None:
            sections[section][name] = given[flat_name]
    if (log := given.get("labels")) is not None:
        is_path = isinstance(log, str | PathLike)
        sections["labels"]["input"] = Input(file=fspath(log)) if is_path else None
        sections["readings"].setdefault("every", None)  # so that its absence is what is reported
    elif sections["labels"]:
        raise ConfigError("labels: missing. Name the file that holds the log of spans.")
    others = {name: v for name, v in given.items() if FLAT_NAMES.get(name, name) == name}
    return others | {name: part or None for name, part in sections.items()}
