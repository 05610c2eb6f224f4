"""The settings that say how a table's objects are read, and all of a table's settings together."""

# ruff: noqa: RUF009 (`setting` makes a dataclass field)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from streamred.model.errors import ConfigError
from streamred.model.schema import NO_CLASS, Schema
from streamred.model.settings.declarations import (
    non_negative,
    number,
    one_of,
    per_attribute,
    section,
    setting,
    text,
    texts,
)
from streamred.model.settings.readings import Labels, Readings
from streamred.model.settings.reduct import CommonOptions, ReductOptions, Settings

_fraction = number(lambda value: 0 <= value <= 1, "0 to 1")
_line = number(
    lambda value: 0 <= value < 1e9 and value % 1 == 0, "a line from 1, or 0 for none", int
)


def _bounds(name: str, value: Any) -> tuple[str, ...]:
    if len(columns := texts(name, value)) != 2:
        raise ConfigError(f"{name}: name two columns, as in [low, high].")
    return columns


@dataclass(frozen=True, kw_only=True)
class ReadOptions(CommonOptions):
    """How to read a table. In a file, what is left unset is inferred."""

    # A name's columns: the lower and the upper bound, or one column twice for ranges in cells.
    intervals: Mapping[str, tuple[str, ...]] = setting(
        {},
        per_attribute(_bounds, "[low, high]"),
        "columns",
        "NAME=LO,HI",
        "An interval's columns, or one column of ranges.",
    )
    widen: float | None = setting(
        None, non_negative, "columns", "W", "Make each number v the interval v ± W·σ."
    )
    max_missing: float | None = setting(
        None,
        _fraction,
        "columns",
        "0..1",
        "An object that lacks more is rejected.",
        "A share of the attributes that still arrive. Default: half, unless it has the reduct.",
    )
    decision: str | None = setting(
        None,
        text,
        "file",
        "NAME",
        "The field that holds the class.",
        "Default: 'decision', else the last column.",
    )
    id: str | None = setting(
        None, text, "file", "NAME", "Names the objects in witnesses.", "Default: 'id'."
    )
    time: str | None = setting(None, text, "stream", "NAME", "The field with an object's time.")
    missing: tuple[str, ...] = setting(
        (), texts, "file", "TEXT", "Another spelling of a missing value."
    )
    encoding: str | None = setting(None, text, "file", "NAME", "Such as utf-8, cp1252 or gbk.")
    separator: str | None = setting(None, text, "file", "CHAR", "One character, or tab or space.")
    decimal: str | None = setting(
        None, one_of(".", ","), "file", "CHAR", "The decimal mark: . or ,"
    )
    header: int | None = setting(None, _line, "file", "LINE", "The header's line; 0 for none.")
    sheet: str | None = setting(None, text, "file", "NAME", "A workbook's sheet.")
    readings: Readings | None = setting(
        None, section(Readings), "stream", "", "One key's readings in one window make an object."
    )
    labels: Labels | None = setting(
        None, section(Labels), "stream", "", "A log of spans of time gives each window its class."
    )
    # What is left of `attributes` where that maps names to paths.
    paths: tuple[tuple[str, str], ...] = field(default=(), metadata={"setting": False})

    def __post_init__(self) -> None:
        if isinstance(given := self.attributes, Mapping):
            paths = tuple((str(name), str(path)) for name, path in given.items() if name != path)
            object.__setattr__(self, "paths", paths)
        super().__post_init__()
        object.__setattr__(self, "categories", texts("categories", self.categories))
        if self.hold_out is not None and self.attributes:
            self._include("attributes", self.hold_out)
        self._check_readings()

    def _check_readings(self) -> None:
        readings, labels = self.readings, self.labels
        if labels and not readings:
            raise ConfigError("labels: they are for windows of readings. Set `readings` too.")
        if not readings:
            return
        if self.id is not None:
            raise ConfigError("id: a window is named by its key and time. Use `readings.by`.")
        if self.upsert:
            raise ConfigError("upsert: a later reading widens its window anyway. Remove this.")
        if labels and self.decision is not None:
            raise ConfigError("decision: the class comes from `labels`. Use `labels.decision`.")
        if labels and labels.by and not readings.by:
            raise ConfigError("labels.by: the readings have no key to match. Set `readings.by`.")
        if readings.name and len({*map(self.schema().path, self.attributes)}) < len(
            self.attributes
        ):
            raise ConfigError("attributes: a sensor is named twice. Name each once.")

    def schema(self) -> Schema:
        """As stated, with nothing inferred: what is unset has the default of a topic."""
        values = {part.name: getattr(self, part.name, None) for part in fields(Schema)}
        if readings := self.readings:
            values |= {"raw": True, "id": readings.by, "max_missing": 1.0}
            values |= {"sensor": readings.name, "value": readings.value}
        if self.labels or self.decision == NO_CLASS:
            values["decision"] = ""
        return Schema(**{name: value for name, value in values.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class TableOptions(ReadOptions, ReductOptions):
    """Every setting of a table: the readers' and the engine's."""

    def settings(self, schema: Schema, widening: Mapping[str, float] | None = None) -> Settings:
        """A window that widens or is relabelled replaces its object, so readings need upserts."""
        settings = super().settings(schema, widening)
        return replace(settings, upsert=True) if self.readings else settings
