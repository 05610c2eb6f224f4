"""Which columns are the class, the id and the attributes."""

from collections.abc import Collection
from dataclasses import replace

from streamred.formats.cells import Mark
from streamred.formats.inference.notes import notes_on
from streamred.formats.inference.table_profile import ROW_NAMES, TableProfile, is_marker
from streamred.formats.schema import Layout
from streamred.model.errors import DataError, UsageError
from streamred.model.schema import DELETED, KEY
from streamred.model.settings import MAX_ATTRIBUTES


def infer_layout(table: TableProfile) -> tuple[Layout, dict[str, Mark]]:
    """The layout, and the decimal mark of each column of numbers in it."""
    source, options, profiles = table.source, table.options, table.profiles
    intervals = table.intervals()
    id_column = _role(table, "id", options.id)
    time = table.find("time", options.time, profiles) if options.time else None
    if options.upsert and id_column is None:
        raise UsageError(f"upsert: {source.name} has no column 'id'. Name one with `id`.")
    roles = {id_column, time, DELETED if options.upsert else None}

    known = {name: pair.columns for name, pair in table.pairs.items()}
    known |= {name: (name,) for name in table.names} | intervals
    columns = {a: known[table.find("attributes", a, known)] for a in options.attributes}
    nominal = {table.find("categories", name, profiles) for name in options.categories}
    used = {column for bounds in (intervals | columns).values() for column in bounds}
    decision = _role(table, "decision", options.decision) or _last_column(table, roles | used)
    if (decision,) in columns.values():
        raise UsageError(f"attributes: {decision!r} is the class. Leave it out.")
    roles.add(decision)
    unusable = _unusable(table, roles | nominal)
    if not options.attributes:
        columns = {n: c for n, c in intervals.items() if c != (decision,) and c[0] not in nominal}
        plain = (name for name in table.names if name not in roles and name not in unusable)
        others = [name for name in plain if not columns or name in nominal]
        columns |= {name: (name,) for name in others if name not in columns}
        place = {name: at for at, name in enumerate(table.names)}
        columns = dict(sorted(columns.items(), key=lambda item: place[item[1][0]]))

    single = {n: c[0] for n, c in columns.items() if len(c) == 1 and n not in options.intervals}
    categories = tuple(n for n, c in single.items() if c in nominal or profiles[c].is_category)
    numeric = {name: bounds for name, bounds in columns.items() if name not in categories}
    marks = {column: table.decimal_mark(column) for bounds in numeric.values() for column in bounds}
    schema = replace(options.schema(), attributes=tuple(columns), categories=categories)
    schema = replace(schema, decision=decision, id=id_column, time=time)
    wide = tuple(name for name in numeric if len(columns[name]) == 2 or name in intervals)

    used = {column for bounds in columns.values() for column in bounds}
    usual = "not in `attributes`" if options.attributes else "no interval; see --attributes"
    ignored = {n: unusable.get(n, usual) for n in _real(table) if n not in used and n not in roles}
    layout = Layout(source.name, source.format, schema, columns, wide, ignored)
    _check_attributes(layout)

    widened = {*options.radius, *options.exclude}
    points = [name for name in layout.numbers if name not in widened and not options.widen]
    continuous = tuple(name for name in points if profiles[columns[name][0]].is_continuous)
    layout = replace(layout, continuous=continuous)
    return replace(layout, notes=(*table.notes, *notes_on(layout, profiles, options))), marks


def _role(table: TableProfile, setting: str, given: str | None) -> str | None:
    """The column that the user has named, or else the one that is called as the setting is."""
    if given not in (None, KEY):
        return table.find(setting, str(given), table.profiles)
    alike = [name for name in table.names if name.lower() == setting]
    return setting if setting in alike else next(iter(alike), None)


def _real(table: TableProfile) -> list[str]:
    """The columns that the user would count as such."""
    names = (name for name in table.names if not is_marker(name))
    return [name for name in names if name not in table.unnamed or table.profiles[name].filled]


def _last_column(table: TableProfile, taken: Collection[str | None]) -> str:
    """The last column that can be the class."""
    real = _real(table)
    free = [name for name in real if name not in taken]
    if not free and table.source.names[0] in ROW_NAMES:
        table.note(
            "There is no class column, so each row is a class of its own, and a reduct tells "
            "the rows apart. --decision names a class."
        )
        return table.names[0]
    if not free:
        raise DataError(
            f"{table.source.name} has no column left for the class. Add one named 'decision', "
            "or name one with --decision."
        )
    if free[-1] != real[-1]:
        table.note(f"The last column cannot be the class, so {free[-1]!r} is. See --decision.")
    return free[-1]


def _unusable(table: TableProfile, wanted: Collection[str | None]) -> dict[str, str]:
    """The columns that make no attribute, each with its cause."""
    causes = {}
    for place, (name, profile) in enumerate(table.profiles.items()):
        if name in wanted:
            continue
        if is_marker(name):
            causes[name] = "a mark of the format"
        elif not profile.filled:
            causes[name] = "empty"
        elif place == 0 and table.source.names[0] in ROW_NAMES:
            causes[name] = "row names"
        elif profile.is_name:
            causes[name] = "text whose values all differ"
    return causes


def _check_attributes(layout: Layout) -> None:
    if not layout.columns:
        causes = "; ".join(f"{n!r} is {cause}" for n, cause in list(layout.ignored.items())[:3])
        raise DataError(
            f"{layout.source} has no attribute beside its class {layout.schema.decision!r}"
            f"{f' ({causes})' if causes else ''}. Name some with --attributes."
        )
    if len(layout.columns) > MAX_ATTRIBUTES:
        count = f"{len(layout.columns):,} attributes, and the limit is {MAX_ATTRIBUTES:,}"
        raise DataError(f"{layout.source} has {count}. Choose some with --attributes.")
