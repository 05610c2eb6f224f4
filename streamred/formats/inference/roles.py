"""Which columns are the class, the id and the attributes."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain
from math import ceil

from streamred.formats.cells import Mark
from streamred.formats.inference.notes import OWN_CLASSES, notes_on
from streamred.formats.inference.readings import (
    KEY_NAMES,
    column_named,
    name_and_value,
    sensors_in,
    time_column,
)
from streamred.formats.inference.table_profile import TableProfile
from streamred.formats.inference.unusable import unusable_columns
from streamred.formats.schema import Layout
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.missing import USUAL_MAX_MISSING
from streamred.model.schema import DELETED, KEY, TEXT_ID, Schema
from streamred.model.settings.reduct import MAX_ATTRIBUTES

Columns = dict[str, tuple[str, ...]]  # each attribute's one or two


def infer_layout(table: TableProfile) -> tuple[Layout, dict[str, Mark]]:
    """The layout, and the decimal mark of each column of numbers in it."""
    source, options, profiles = table.source, table.options, table.profiles
    intervals, schema = table.intervals(), _with_roles(table)
    if schema.sensor and schema.value:
        schema, columns = _by_sensor(table, schema, schema.sensor, schema.value)
        unusable = dict.fromkeys(table.names, "no sensor's name or value")
    else:
        schema, columns, unusable = _by_column(table, schema, intervals)

    numeric = {name: bounds for name, bounds in columns.items() if name not in schema.categories}
    measured = [*chain(*numeric.values()), *filter(None, [schema.value])]
    marks = {column: table.decimal_mark(column) for column in dict.fromkeys(measured)}
    # A window makes an interval of every number.
    wide = (a for a in numeric if schema.raw or len(columns[a]) == 2 or schema.path(a) in intervals)
    used = {*chain(*columns.values()), *_roles(schema)}
    usual = "not in `attributes`" if options.attributes else "another attribute has its name"
    ignored = {name: unusable.get(name, usual) for name in _real(table) if name not in used}
    layout = Layout(source.name, source.format, schema, columns, tuple(wide), ignored)
    _check_attributes(layout)

    widened = {*options.radius, *options.exclude}
    points = [name for name in layout.numbers if name not in widened and not options.widen]
    continuous = tuple(name for name in points if profiles[columns[name][0]].is_continuous)
    layout = replace(layout, continuous=continuous)
    # The profile of a column that all sensors share says nothing of any one.
    notes = () if schema.sensor else notes_on(layout, profiles, options, not source.holds_features)
    return replace(layout, notes=(*table.notes, *notes)), marks


def _with_roles(table: TableProfile) -> Schema:
    """The stated schema, with the columns that have a role other than the class's."""
    options, schema = table.options, table.options.schema()

    def find(setting: str, name: str | None) -> str | None:
        return name and table.find(setting, name, table.profiles)

    time = find("time", options.time)
    if not schema.raw:
        schema = replace(schema, id=_id(table), time=time)
        if options.upsert and schema.id is None:
            raise UsageError(f"upsert: {table.source.name} has no column 'id'. Name one with `id`.")
        return schema
    if schema.id is None and (key := column_named(table.names, KEY_NAMES)):
        table.note(f"A window takes in the readings of every {key!r}. --by keeps them apart.")
    if schema.sensor is None and (found := name_and_value(table)):
        name, value = found
        remedy = f"--name {shlex.quote(name)} --value {shlex.quote(value)}"
        table.note(f"If {name!r} names each row's sensor, {remedy} says so.")
    key = _role(table, "key", None) if schema.id == KEY else None
    return replace(
        schema,
        id=key or find("by", schema.id),
        time=time or time_column(table),
        sensor=find("name", schema.sensor),
        value=find("value", schema.value),
    )


def _id(table: TableProfile) -> str | None:
    """Among features, a column that is merely called so must also name each row."""
    name = _role(table, "id", table.options.id)
    if name and table.options.id == TEXT_ID:
        return name if table.profiles[name].is_name else None
    if name and table.source.holds_features and not (table.options.id or table.options.upsert):
        profile = table.profiles[name]
        return name if profile.is_name or 0 < profile.distinct == profile.sampled else None
    return name


def _roles(schema: Schema) -> set[str | None]:
    deleted = DELETED if schema.upsert else None
    return {schema.decision, schema.id, schema.time, schema.sensor, schema.value, deleted}


def _with_class(table: TableProfile, schema: Schema, used: Iterable[str]) -> Schema:
    if not schema.decision:
        return schema
    taken = {*_roles(replace(schema, decision="")), *used}
    decision = _role(table, "decision", table.options.decision) or _last_column(table, taken)
    return replace(schema, decision=decision)


def _by_column(
    table: TableProfile, schema: Schema, intervals: Columns
) -> tuple[Schema, Columns, dict[str, str]]:
    """The attributes, where each has columns of its own, and why other columns make none."""
    options, profiles = table.options, table.profiles
    if options.hold_out:  # it is among the attributes and categories too, though not as typed
        table.find("hold_out", schema.path(options.hold_out), profiles)
    known = {name: pair.columns for name, pair in table.pairs.items()}
    known |= {name: (name,) for name in table.names} | intervals
    columns = {
        a: known[table.find("attributes", schema.path(a), known)] for a in options.attributes
    }
    nominal = {table.find("categories", schema.path(name), profiles) for name in options.categories}
    schema = _with_class(table, schema, chain(*(intervals | columns).values()))
    if (schema.decision,) in columns.values():
        raise UsageError(f"attributes: {schema.decision!r} is the class. Leave it out.")
    roles = _roles(schema) - ({schema.id} & nominal if schema.raw else set())
    named = (getattr(options, setting, ()) for setting in ("keep", "radius", "cost", "exclude"))
    asked = {*chain(*named)} - {*intervals}
    unusable = unusable_columns(table, intervals, roles | nominal | asked)
    if not options.attributes:
        taken = {schema.decision, *nominal, *unusable}
        columns = {n: own for n, own in intervals.items() if taken.isdisjoint(own)}
        taken = {*filter(None, roles), *unusable, *columns, *chain(*columns.values())}
        columns |= {name: (name,) for name in table.names if name not in taken}
        place = {name: at for at, name in enumerate(table.names)}
        columns = dict(sorted(columns.items(), key=lambda item: place[item[1][0]]))
        schema = _sparing_rows(table, schema, columns, intervals)
    single = {n: c[0] for n, c in columns.items() if len(c) == 1 and n not in options.intervals}
    categories = tuple(n for n, c in single.items() if c in nominal or profiles[c].is_category)
    return replace(schema, attributes=tuple(columns), categories=categories), columns, unusable


def _sparing_rows(
    table: TableProfile, schema: Schema, columns: Columns, intervals: Columns
) -> Schema:
    """Beside others, a column that is mostly empty, as remarks are, must cost no row."""
    plain = [table.profiles[own[0]] for name, own in columns.items() if name not in intervals]
    sparse = sum(2 * profile.filled < profile.rows for profile in plain)
    if not (0 < sparse < len(columns) and schema.max_missing is None):
        return schema
    allowed = sparse + USUAL_MAX_MISSING * (len(columns) - sparse)
    places = 10 ** len(str(10 * len(columns)))  # enough to allow no further column
    return replace(schema, max_missing=ceil(places * allowed / len(columns)) / places)


def _by_sensor(
    table: TableProfile, schema: Schema, name: str, value: str
) -> tuple[Schema, Columns]:
    """The attributes, where a row holds one sensor's name and its value."""
    sensors, nominal = sensors_in(table, name, value)
    if (key := table.options.hold_out) and key == table.options.schema().id:
        sensors = [*sensors, key]  # each window gets it from its own key
    for wanted in schema.categories if not schema.attributes else schema.attributes:
        if (sensor := schema.path(wanted)) not in sensors:
            hint = suggestion(sensor, sensors)
            table.note(f"{table.source.name} has no reading of {sensor!r} in {name!r}. {hint}")
    attributes = schema.attributes or tuple(sensors)
    categories = tuple(a for a in attributes if a in schema.categories or schema.path(a) in nominal)
    schema = replace(_with_class(table, schema, ()), attributes=attributes, categories=categories)
    return schema, dict.fromkeys(attributes, (value,))


def _role(table: TableProfile, setting: str, given: str | None) -> str | None:
    """The column that the user has named, or else the one that is called as the setting is."""
    if given not in (None, KEY, TEXT_ID):
        return table.find(setting, str(given), table.profiles)
    alike = [name for name in table.names if name.lower() == setting]
    return setting if setting in alike else next(iter(alike), None)


def _real(table: TableProfile) -> list[str]:
    """The columns that the user would count as such."""
    return [
        name for name in table.names if name not in table.unnamed or table.profiles[name].filled
    ]


def _last_column(table: TableProfile, taken: Collection[str | None]) -> str:
    """The last column that can be the class."""
    real = _real(table)
    declared = {table.names[place] for place in table.source.left_out}
    unnamed = {name: table.profiles[name] for name in table.unnamed}
    remarks = {name for name, own in unnamed.items() if 2 * own.filled < own.rows}
    real = [name for name in real if name not in declared and name not in remarks]
    free = [name for name in real if name not in taken]
    if not free and table.has_row_names:
        table.note(OWN_CLASSES)
        return table.names[0]
    if not free:
        raise DataError(
            f"{table.source.name} has no column left for the class. Add one named 'decision', "
            "or name one with --decision."
        )
    if free[-1] != real[-1]:
        table.note(f"The last column cannot be the class, so {free[-1]!r} is. See --decision.")
    return free[-1]


def _check_attributes(layout: Layout) -> None:
    if not layout.columns:
        causes = "; ".join(f"{n!r}: {cause}" for n, cause in list(layout.ignored.items())[:3])
        raise DataError(
            f"{layout.source} has no attribute beside its class {layout.schema.decision!r}"
            f"{f' ({causes})' if causes else ''}. Name some with --attributes."
        )
    if len(layout.columns) > MAX_ATTRIBUTES:
        count = f"{len(layout.columns):,} attributes, and the limit is {MAX_ATTRIBUTES:,}"
        raise DataError(f"{layout.source} has {count}. Choose some with --attributes.")
