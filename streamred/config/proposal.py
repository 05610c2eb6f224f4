"""A table's settings for a sample of data: those that the user gave, and the rest recognised."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import Any

from streamred.formats.files.logs import read_log
from streamred.formats.files.opening import open_file
from streamred.formats.files.sampling import sample_of
from streamred.formats.inference.shapes import (
    NO_WINDOWS,
    RECORD_KEY,
    RECORD_TIME,
    Sample,
    measurements,
    recognise,
    short_names,
    shortened,
)
from streamred.formats.schema import Layout
from streamred.formats.validation import quoted
from streamred.model.errors import DataError, UsageError
from streamred.model.schema import KEY, PAIR_SUFFIXES
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.inputs import Input
from streamred.model.settings.readings import Readings, with_sections
from streamred.model.settings.table import ReadOptions, TableOptions

_HEALTHY = "none", "ok", "normal", "healthy", "good"  # the first is proposed as the default class
_NAMING = "categories", "exclude", "radius", "keep", "cost", "intervals", "hold_out"


def sample_for(path: str, given: Mapping[str, Any]) -> Sample:
    of_files: Any = {name: given.get(name) for name in [*settings_of(ReadOptions, "file"), "time"]}
    return sample_of(path, ReadOptions(**of_files))


def propose(
    path: str, sample: Sample, given: Mapping[str, Any], unwritten: str | None = None
) -> tuple[TableOptions, str]:
    """The settings, and a sentence on the shape if it has one. `given` goes by flat names.

    `path` holds the sample's rows, and perhaps more. Readings with no class are labelled from the
    topic `unwritten`, which need not exist yet.
    """
    stated = {name: value for name, value in given.items() if value is not None}
    if not given.get("attributes") and (column := sample.hidden_json):
        raise DataError(
            f"{path}: {quoted(column)} holds JSON inside a string. Send it as an object."
        )
    if sample.is_topic:
        stated |= {name: RECORD_KEY for name in ("id", "by") if stated.get(name) == KEY}
    shape = recognise(sample, stated, has_log="labels" in stated)
    if stated.get("decision") == "":
        del stated["decision"]
    if shape.lacks_class and not unwritten:
        raise UsageError(
            f"{shape.description} None of their fields looks like a class. Give the log of faults "
            "with --labels, or name the field with --decision. If each row is an object already, "
            f"give --every {NO_WINDOWS}."
        )
    if stated.get("every") == NO_WINDOWS:
        del stated["every"]
    if shape.lacks_class:
        key = shape.settings["by"] and "machine"
        usual = {"start": "start", "end": "end", "class": "fault", "id": "id", "by": key}
        own = {f"label_{name}": field for name, field in usual.items()}
        stated = own | {"labels": unwritten, "default_class": _HEALTHY[0]} | stated
    table = TableOptions(**with_sections(shape.settings | stated))
    if shape.lacks_class:
        table = with_log_topic(table, str(unwritten))
    elif table.readings:
        table = _with_log(table, table.readings, is_fixed="every" in stated)
    if not table.attributes and (table.readings or sample.is_nested or sample.is_topic):
        table = _with_attributes(table, open_file(path, table).layout, sample)
    return table, shape.description


def with_log_topic(table: TableOptions, topic: str) -> TableOptions:
    return replace(table, labels=table.labels and replace(table.labels, input=Input(topic=topic)))


def for_topic(table: TableOptions) -> TableOptions:
    return replace(
        table, readings=table.readings and replace(table.readings, by=_called(table.readings.by))
    )


def layout_for_topic(layout: Layout) -> Layout:
    schema = replace(layout.schema, id=_called(layout.schema.id), time=_called(layout.schema.time))
    ignored = {name: why for name, why in layout.ignored.items() if _called(name) == name}
    is_topic = RECORD_TIME in (layout.schema.time, *layout.ignored)
    form = layout.format.replace("JSON Lines", "messages") if is_topic else layout.format
    return replace(layout, format=form, schema=schema, ignored=ignored)


def _called(column: str | None) -> str | None:
    """The columns that stood for a record's key and timestamp, as a table calls them."""
    return {RECORD_KEY: KEY, RECORD_TIME: None}.get(column or "", column)


def _with_log(table: TableOptions, readings: Readings, *, is_fixed: bool) -> TableOptions:
    """With the log's columns. One that lists only faults leaves the rest of the time healthy."""
    if not (table.labels and table.labels.input):
        return table
    log = read_log(table.labels.input.file, table.labels, readings.by)
    labels, lengths = log.labels, [span.end - span.start for span in log.spans if not span.deleted]
    if lengths and not is_fixed:
        readings = replace(readings, every=shortened(readings.every, median(lengths)))
    if labels.default is None and {name.lower() for name in labels.classes}.isdisjoint(_HEALTHY):
        labels = replace(labels, default=_HEALTHY[0])
    return replace(table, readings=readings, labels=labels)


def _with_attributes(table: TableOptions, layout: Layout, sample: Sample) -> TableOptions:
    schema, columns = layout.schema, layout.columns
    if schema.sensor:
        return table
    if schema.raw:
        names = measurements(sample, columns, schema.id)
    else:
        names = [name for name in columns if not sample.is_bookkeeping(name)]
    named = {name for setting in _NAMING for name in _names(getattr(table, setting))}
    names = [name for name in columns if name in names or name in named] or [*columns]
    if sample.is_topic:  # where two fields make an interval only by their usual suffixes
        names = [part for name in names for part in _on_a_topic(name, columns[name])]
    # Settings that name attributes do so by their paths.
    attributes: Any = short_names(names) if sample.is_nested and not named else names
    return replace(table, attributes=attributes, decision=schema.decision or None)


def _on_a_topic(name: str, columns: tuple[str, ...]) -> tuple[str, ...]:
    is_usual = columns in [(name + lower, name + upper) for lower, upper in PAIR_SUFFIXES]
    return (name,) if is_usual else columns


def _names(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
