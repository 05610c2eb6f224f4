"""Reads new objects as those were read from which the rules came."""

from collections.abc import Mapping, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamred.batch.dataset import Dataset
from streamred.batch.discretization.ranges import cut_table
from streamred.batch.loading import OPTIONS, load, numbered, read_objects
from streamred.formats.schema import LoadedTable
from streamred.model.errors import DataError, UsageError
from streamred.model.schema import NO_CLASS, Schema
from streamred.model.settings.declarations import plain, refuse_unknown, texts
from streamred.model.settings.readings import FLAT_NAMES, duration, with_sections
from streamred.model.settings.table import TableOptions
from streamred.model.settings.whole import Cuts

_FORMAT = "encoding", "separator", "decimal", "header", "sheet"
_WINDOWS = "every", "by", "name", "value"
# What new objects may have otherwise than the first ones. The rules fix the rest.
OVERRIDABLE = (*_FORMAT, "missing", "decision", "id", "intervals", *FLAT_NAMES)
# Where a table lacks the column that a setting names, these serve instead.
_SECOND_TRY: dict[str, dict[str, Any]] = {
    "id": {"id": None},
    "interval": {"intervals": None},
    "decision": {"decision": Schema.decision},
}


class Reading(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    columns: dict[str, tuple[str, ...]]  # each attribute's one or two
    decision: str
    categories: tuple[str, ...] = ()
    id: str | None = None
    missing: tuple[str, ...] = ()
    windows: dict[str, str | float] = {}  # how raw readings make objects
    suffix: str = ""  # of the file's name. Only a file of the same kind is read by `format`
    format: dict[str, str | int] = {}  # what the user stated of it
    cuts: Cuts = {}  # of the attributes that were discretised
    width: int = 0  # how many columns the table had, if they went by number

    @classmethod
    def of(cls, data: Dataset, stated: Mapping[str, Any]) -> "Reading":
        """`stated` has the options with which the table was read."""
        layout = data.uncut.source.layout
        schema, columns = layout.schema, layout.columns
        windows: dict[str, Any] = {}
        if stated.get("every") is not None:
            windows = {"every": duration("every", stated["every"]), "time": schema.time}
            windows |= {"by": schema.id, "name": schema.sensor, "value": schema.value}
            if schema.sensor:
                columns = {name: (schema.path(name),) for name in schema.attributes}
        of_file = _given({name: plain(stated.get(name)) for name in _FORMAT})
        missing = stated.get("missing")
        heads = {*chain(*columns.values()), *layout.ignored}
        places = {*numbered(len(heads) + 2)} & {*heads, schema.decision, schema.id}
        return cls(
            {name: columns.get(name, (name,)) for name in schema.attributes},
            schema.decision,
            schema.categories,
            None if schema.raw else schema.id,
            () if missing is None else texts("missing", missing),
            _given(windows),
            _suffix(layout.source) if of_file else "",
            of_file,
            data.cuts,
            len(places) if heads <= places else 0,
        )

    def stray_options(self) -> list[str]:
        """What a stored reading must not hold, since it is passed on as options."""
        return sorted({*self.windows} - {*_WINDOWS, "time"} | {*self.format} - {*_FORMAT})

    def read(
        self, data: Any, needed: Sequence[str], given: Mapping[str, Any], classes: Any = None
    ) -> LoadedTable:
        """The `needed` attributes. `given` has the user's options, such as `decision`."""
        refuse_unknown(given, ["names", *OPTIONS])
        data, given = _as_table(data), _given(given)
        if fixed := [name for name in given if name not in ("names", *OVERRIDABLE)]:
            raise UsageError(f"{fixed[0]}: the rules have settled this. Leave it out.")
        options = self._options(data, needed or [*self.columns][:1], given) | given
        if "missing" in given:
            options["missing"] = (*self.missing, *texts("missing", given["missing"]))
        if options["decision"] == NO_CLASS and len(shape := _array_shape(data)) == 3:
            classes = np.zeros(shape[0], int)  # `load` insists on them
        if classes is not None or "labels" in given:
            options["decision"] = None
        failures: dict[str, UsageError] = {}
        while True:
            try:
                return self._checked(_read(data, classes, options))
            except UsageError as error:
                setting, _, cause = str(error).partition(": ")
                if setting in _SECOND_TRY and setting not in {*failures, *given}:
                    failures[setting] = error
                    options |= _SECOND_TRY[setting]
                elif setting in ("attributes", "categories"):
                    cause = str(failures.get("interval", error)).partition(": ")[2]
                    raise DataError(f"The rules need a column that is absent: {cause}") from None
                else:
                    raise failures.get(setting, error) from None

    def _options(
        self, data: Any, needed: Sequence[str], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        columns = {name: self.columns[name] for name in needed}
        options: dict[str, Any] = {"decision": self.decision, "id": self.id, **self.windows}
        if isinstance(data, str | PathLike):
            options |= self.format if _suffix(data) == self.suffix else {}
        elif (shape := _array_shape(data)) and "names" not in given:
            columns = {name: (name,) for name in needed}
            options["names"] = self._array_names(shape[1])
        # Stating a number's columns keeps it a number, whatever text some new rows hold.
        numbers = {a: (c[0], c[-1]) for a, c in columns.items() if a not in self.categories}
        by_sensor = "name" in self.windows
        return options | {
            "attributes": {
                a: a if a in numbers and not by_sensor else c[0] for a, c in columns.items()
            },
            "categories": [name for name in needed if name not in numbers],
            "intervals": None if by_sensor else numbers,
            "missing": self.missing,
            "max_missing": None if self.windows else 1.0,
        }

    def _array_names(self, width: int) -> tuple[str, ...]:
        if width == len(self.columns):
            return tuple(self.columns)
        # It may also have those that were left out, with or without a last one for the class.
        if self.width in (width, width + (self.decision == f"x{width}")):
            return numbered(width)
        raise DataError(
            f"The array has {width:,} columns, and the rules came from {len(self.columns):,} "
            "attributes. Give one column for each, in their order, or give `names`."
        )

    def _checked(self, table: LoadedTable) -> LoadedTable:
        layout = table.layout
        if wrong := [name for name in layout.schema.categories if name not in self.categories]:
            raise DataError(
                f"{layout.source}: {wrong[0]!r} holds text, and the rules need numbers."
            )
        return cut_table(table, self.cuts) if self.cuts else table


def _read(data: Any, classes: Any, options: Mapping[str, Any]) -> LoadedTable:
    if isinstance(data, str | PathLike) and "names" not in options:
        table = TableOptions(**with_sections(_given(options)))
        return read_objects(data, table, classes, options.get("labels"))
    return load(data, classes, options).source


def _as_table(data: Any) -> Any:
    """New objects often come singly, as a dict, or as a list of rows."""
    if isinstance(data, Mapping) and any(v is None or np.isscalar(v) for v in data.values()):
        data = [data]
    if not (isinstance(data, list) and data):
        return data
    if all(isinstance(row, Mapping) for row in data):
        return {name: [row.get(name) for row in data] for name in dict.fromkeys(chain(*data))}
    return np.array(data, object)


def _array_shape(data: Any) -> tuple[int, ...]:
    """Empty for a table whose columns have names."""
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 2:
        return (*np.shape(data[0]), 2)
    if isinstance(data, str | PathLike | Mapping) or hasattr(data, "columns"):
        return ()
    shape: tuple[int, ...] = getattr(data, "shape", None) or np.array(data, object).shape
    return shape if len(shape) > 1 else ()


def _suffix(path: str | PathLike[str]) -> str:
    return Path(str(path).removesuffix(".gz")).suffix.lower()


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
