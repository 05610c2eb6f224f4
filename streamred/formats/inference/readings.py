"""What a table of raw readings holds: its times, its sensors, and columns that tell the class."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from streamred.formats.cells import MISSING_TEXTS, Kind, read_label, unmarked
from streamred.formats.inference.table_profile import TableProfile
from streamred.model.errors import UsageError, suggestion
from streamred.model.settings.readings import FoundLabels
from streamred.model.settings.reduct import MAX_ATTRIBUTES

# The likeliest come first.
TIME_NAMES = "time", "timestamp", "datetime", "ts", "date"
SENSOR_NAMES = "tag", "tagname", "sensor", "metric", "signal", "variable", "parameter", "name"
KEY_NAMES = "machine", "machineid", "asset", "assetid", "device", "deviceid", "equipment", "key"


def plain_name(name: str) -> str:
    """Without its path, its unit, its case and the marks that join words."""
    return re.sub(r"\(.*\)|[\W_]", "", name.rpartition(".")[2]).casefold()


def column_named(columns: Iterable[str], names: Iterable[str]) -> str | None:
    plain = {plain_name(column): column for column in reversed([*columns])}
    return next((plain[name] for name in map(plain_name, names) if name in plain), None)


def time_column(table: TableProfile) -> str:
    if column := column_named(table.names, TIME_NAMES):
        return column
    raise UsageError(
        f"time: {table.source.name} has no column called 'time' or the like, and readings need "
        f"their times. Name it with --time. {suggestion('time', table.names)}"
    )


def name_and_value(table: TableProfile) -> tuple[str, str] | None:
    """The two columns, if it looks as if each row held one reading. Their values must not mix."""
    name, value = column_named(table.names, SENSOR_NAMES), column_named(table.names, ["value"])
    return (name, value) if name and value and len(table.profiles[name].texts) > 1 else None


def class_columns(table: TableProfile) -> list[str]:
    """Those that repeat what the log says. One of them alone would be the reduct."""
    if not isinstance(labels := table.options.labels, FoundLabels):
        return []
    classes, found = {*labels.classes, labels.default}, []
    for name, profile in table.profiles.items():
        texts = {read_label(unmarked(text), MISSING_TEXTS) for text in profile.texts}
        has_classes = profile.is_category and 2 * len(texts & classes) > len(texts)
        if has_classes or plain_name(name) in ("decision", plain_name(labels.decision or "")):
            found.append(name)
    return found


def sensors_in(table: TableProfile, name: str, value: str) -> tuple[list[str], Collection[str]]:
    """Where a row holds one reading: the sensors, and those of them that give mostly text."""
    names_at, values_at = table.names.index(name), table.names.index(value)
    mark, missing = table.decimal_mark(value), table.options.missing
    balance: Counter[str] = Counter()  # of words over numbers
    for chunk in table.source.chunks({values_at: mark}):
        names, cells = chunk.column(names_at, "labels"), chunk.column(values_at, mark)
        lo, _, kinds = cells.bounds(mark, missing)
        weights = np.where(np.isnan(lo), 0, -1)
        if cells.codes is not None:
            weights[np.isin(cells.codes, np.flatnonzero(kinds >= Kind.DASHED))] = 1
        sums = np.bincount(np.asarray(names.codes, np.intp), weights, len(names.texts))
        for text, total in zip(names.texts, sums.tolist(), strict=True):
            balance[unmarked(text)] += int(total)
        if len(balance) > MAX_ATTRIBUTES + 1:  # the column is not one of names
            break
    sensors = sorted(filter(None, balance), key=_naturally)
    return sensors, {sensor for sensor in sensors if balance[sensor] > 0}


def _naturally(name: str) -> tuple[str, str]:
    """So that s2 comes before s10, whatever the order of the readings."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
