"""A dataset from whatever a Python user holds: a path, a frame or arrays."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from streamred.batch.dataset import Dataset
from streamred.formats.cells import EXACT_INTEGERS
from streamred.formats.files.frames import column_names, flat_classes
from streamred.formats.files.opening import read_table
from streamred.formats.schema import LoadedTable
from streamred.formats.terms import in_python, worded
from streamred.jit.heap import trim_heap
from streamred.model.decoded import Rejections, skipped
from streamred.model.errors import UsageError
from streamred.model.group import Group
from streamred.model.settings.declarations import refuse_unknown, settings_of, texts
from streamred.model.settings.readings import FLAT_NAMES, declaration, with_sections
from streamred.model.settings.reduct import AUTO
from streamred.model.settings.table import ReadOptions, TableOptions
from streamred.model.settings.whole import WholeOptions

OPTIONS = settings_of(TableOptions, "reduct", "columns", "file")  # a whole table is no stream
OPTIONS |= {name: declaration(name, TableOptions) for name in FLAT_NAMES}
OPTIONS |= settings_of(WholeOptions)
LEAST_TRIMMED_BYTES = 32 << 20
SAMPLE_ROWS = 500  # of a long table of integers, from which the reader tells its layout


@worded(in_python)
def load(data: Any, classes: Any, options: Mapping[str, Any]) -> Dataset:
    """`options` are a table's settings, and `names` for an array's columns. None means unset."""
    refuse_unknown(options, ["names", *OPTIONS])
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"names", "attributes", "keep", "exclude"}:
        if not isinstance(given[name], Mapping):
            given[name] = texts(name, given[name])  # the reader makes text of numbered columns
    names, spans = given.pop("names", None), given.get("labels")
    whole = WholeOptions(**{name: given.pop(name, None) for name in settings_of(WholeOptions)})
    table = TableOptions(**with_sections(given))
    data = data.toarray() if hasattr(data, "toarray") else data  # sparse
    classes = None if classes is None else flat_classes(classes)
    if table.readings:
        source = read_objects(data, for_reader(table, whole), classes, spans)
    else:
        source = _read(data, classes, names, for_reader(table, whole))
    layout = replace(source.layout, notes=tuple(map(in_python, source.layout.notes)))
    return as_dataset(replace(source, layout=layout), table).cut(whole.discretize)


def for_reader(table: TableOptions, whole: WholeOptions) -> TableOptions:
    """Under a stated alpha the reader warns of numbers with no width, but ranges need none."""
    return replace(table, alpha=AUTO) if whole.discretize else table


def as_dataset(source: LoadedTable, options: TableOptions) -> Dataset:
    settings = options.settings(source.layout.schema, source.layout.radii)
    if source.group.lo.nbytes >= LEAST_TRIMMED_BYTES:
        trim_heap()  # the reader's pieces, as large as the table, are free but stuck in it
    return Dataset(source, replace(settings, upsert=False))  # its windows are final


def read_objects(
    data: Any, options: TableOptions, classes: Any = None, spans: Any = None
) -> LoadedTable:
    """A table's rows or, if they are raw readings, their windows."""
    if not options.readings:
        return read_table(data, options, classes)
    from streamred.batch.windows import read_windows  # it needs numba, and many tables do not

    return read_windows(data, options, options.readings, classes, spans)


def numbered(columns: int) -> tuple[str, ...]:
    """The names that the reader gives an array's columns."""
    return tuple(f"x{place}" for place in range(columns))


def warn_of_reading(data: Dataset, options: Mapping[str, Any], *, layout_too: bool = True) -> None:
    """A function has no terminal, so what the user must not miss becomes a warning."""
    rejections, ignored = data.source.rejections, data.source.layout.ignored
    notes = list(data.source.layout.notes) if layout_too else []
    if ignored and options.get("attributes") is None:  # otherwise the user has left them out
        causes = ", ".join(f"{name!r} ({cause})" for name, cause in islice(ignored.items(), 5))
        notes.append(f"Left out {len(ignored):,} of the columns, such as {causes}")
    if rejections:
        notes.append(in_python(skipped(rejections, "rows")))
    for note in notes:
        warnings.warn(note, stacklevel=4)


def _read(
    data: Any, classes: Any, names: tuple[str, ...] | None, options: ReadOptions
) -> LoadedTable:
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 2:
        if np.shape(data[0]) != np.shape(data[1]):
            shapes = " and ".join(str(np.shape(side)) for side in data)
            raise UsageError(f"lo and hi have the shapes {shapes}. Give both the same.")
        if names is None and hasattr(data[0], "columns"):
            names = tuple(column_names(data[0]))
        data = np.stack([np.asarray(side, np.float64).T for side in data]).T
    if getattr(data, "ndim", 2) == 3:
        if classes is None:
            raise UsageError("Intervals hold no class. Give `classes`, one for each row.")
        every = names or numbered(data.shape[1])  # also a column that happens to hold only points
        options = replace(options, attributes=options.attributes or every)
    if names is None:
        return _whole_numbers(data, classes, options) or read_table(data, options, classes)
    one_each = isinstance(data, np.ndarray) and data.shape[1:2] == (len(names),)
    if not one_each or len({*names}) < len(names):
        raise UsageError("names: they are for arrays. Give one for each column, all different.")
    return read_table(dict(zip(names, data.swapaxes(0, 1), strict=True)), options, classes)


def _whole_numbers(data: Any, classes: Any, options: ReadOptions) -> LoadedTable | None:
    """A long table of integers as it stands, without the reader's copy in floats.

    No integer is missing or malformed, so the reader needs only a sample, to name the columns.
    """
    shape: tuple[int, ...] = getattr(data, "shape", (0,))
    if len(shape) != 2 or shape[0] < 4 * SAMPLE_ROWS or options.widen or options.missing:
        return None
    if classes is not None and np.shape(classes) != shape[:1]:
        return None
    some = slice(0, None, shape[0] // SAMPLE_ROWS)
    positional = getattr(data, "iloc", data)
    if np.asarray(positional[some, :1]).dtype.kind not in "iu":
        return None
    some_classes = None if classes is None else np.asarray(classes)[some]
    layout = read_table(positional[some], options, some_classes).layout
    schema = layout.schema
    if layout.intervals or layout.notes or schema.categories or schema.id:
        return None

    is_array = isinstance(data, np.ndarray)
    heads = numbered(shape[1]) if is_array else tuple(column_names(data))
    width = len(schema.attributes)
    if heads[:width] != schema.attributes:
        return None
    if classes is None:
        if schema.decision not in heads:
            return None
        classes = positional[:, heads.index(schema.decision)]
    lo = np.asarray(positional[:, :width])
    if lo.dtype.kind not in "iu" or max(int(lo.max()), -int(lo.min())) >= EXACT_INTEGERS:
        return None
    if (labels := np.asarray(classes)).dtype.kind not in "iu":
        read = read_table(lo[:, :1], classes=classes if hasattr(classes, "iloc") else labels)
        if read.rejections:
            return None
        labels = read.group.classes
    return LoadedTable(layout, Group(lo, lo, labels), Rejections(), {}, np.arange(1, len(lo) + 1))
