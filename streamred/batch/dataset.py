"""A table with its settings, and the way between its names and its numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamred.batch.covers.codes import dense_codes
from streamred.batch.covers.table import DecisionTable
from streamred.batch.discretization.ranges import cut_table, fit_cuts
from streamred.formats.schema import LoadedTable
from streamred.model.arrays import Floats, Ints
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.results import ObjectName, Scale, Status
from streamred.model.settings.reduct import AUTO, MAX_CLASSES, Settings
from streamred.model.settings.whole import Cuts, Discretize

Value = str | int | float | tuple[float, float] | None


@dataclass(frozen=True)
class Dataset:
    """Excluded attributes are gone from `table` and `names`, and radii are applied."""

    source: LoadedTable
    settings: Settings
    cuts: Cuts = field(default_factory=dict)  # of the attributes whose values became ranges
    as_read: LoadedTable | None = None  # `source` before that

    def __post_init__(self) -> None:
        if not len(self.source.group):
            first = "".join(f" The first: {r}" for r in self.source.rejections[:1])
            raise DataError(f"{self.source.layout.source}: no row is usable.{first}")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out `table`, whose partitions and index are built again when needed."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(source=state["source"], settings=state["settings"])
        vars(self).update(cuts=state.get("cuts", {}), as_read=state.get("as_read"))

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.settings.attributes if name not in self.settings.exclude]

    @cached_property
    def scale(self) -> Scale:
        """Of `table`."""
        return self.settings.stated_scale()

    def at(self, scale: Scale) -> "Dataset":
        """The same table at a scale that was fitted."""
        if scale == self.scale and self.settings.alpha != AUTO:
            return self
        return replace(self, settings=replace(self.settings, size=None, **vars(scale)))

    @property
    def uncut(self) -> "Dataset":
        """The same table with its numbers as they were read."""
        if self.as_read is None:
            return self
        categories = self.as_read.layout.schema.categories
        return Dataset(self.as_read, replace(self.settings, categories=categories))

    def cut(self, how: Discretize | None) -> "Dataset":
        """With ranges in place of numbers. MDL leaves alone an attribute that has a radius."""
        if not how:
            return self
        data = self.uncut
        settings, source = data.settings, data.source
        if source.layout.radii:
            raise UsageError("discretize: `widen` is another way to match numbers. Choose one.")
        if isinstance(how, dict):
            cuts = {name: how[name] for name in how if name not in settings.exclude}
            data.columns(cuts, "discretize")
            for name in cuts:
                if name in settings.categories or name in settings.radius:
                    cause = "has a radius" if name in settings.radius else "is a category"
                    raise UsageError(f"discretize: {name!r} {cause}, and so cannot be cut.")
        else:
            whole = {*settings.categories, *settings.radius}
            cuts = fit_cuts(source, data._labels(), [a for a in data.names if a not in whole])
        if not cuts:
            return data
        ranges = cut_table(source, cuts)
        settings = replace(settings, categories=ranges.layout.schema.categories)
        return Dataset(ranges, settings, cuts, source)

    @cached_property
    def table(self) -> DecisionTable:
        settings, lo, hi = self.settings, self.source.group.lo, self.source.group.hi
        if settings.exclude:
            active = ~np.isin(settings.attributes, settings.exclude)
            lo, hi = (lo[:, active],) * 2 if hi is lo else (lo[:, active], hi[:, active])
        radius = np.array([self.scale.radius.get(name, 0.0) for name in self.names], np.float64)
        if radius.any():
            lo, hi = lo - radius, hi + radius
        return DecisionTable(lo, hi, self._labels(), settings.relation, self.scale.alpha)

    def _labels(self) -> Ints:
        classes = self.source.group.classes
        if classes.dtype.kind in "iub":
            codes, count = dense_codes(classes)
            labels = codes.view(np.int32)
        else:
            texts = classes.tolist()
            numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
            labels, count = np.fromiter(map(numbers.get, texts), np.int32), len(numbers)
        if count > MAX_CLASSES:
            layout = self.source.layout
            raise DataError(
                f"{layout.source}: the class {layout.schema.decision!r} has {count:,} values, and "
                f"the limit is {MAX_CLASSES:,}. Name another column as the decision, or group them."
            )
        return labels

    @property
    def keep(self) -> list[int]:
        return self.columns(self.settings.keep, "keep")

    @property
    def costs(self) -> Floats:
        return np.array([self.settings.cost.get(name, 1.0) for name in self.names], np.float64)

    def columns(self, names: Iterable[str], setting: str) -> list[int]:
        """The sorted numbers, in `table`, of the attributes that a setting names."""
        numbers, columns = {name: number for number, name in enumerate(self.names)}, set()
        for name in names:
            if name in self.settings.exclude:
                raise UsageError(f"{setting}: {name!r} is also excluded. Choose one of the two.")
            if name not in numbers:
                hint = suggestion(name, numbers)
                raise UsageError(f"{setting}: {name!r} is not an attribute. {hint}")
            columns.add(numbers[name])
        return sorted(columns)

    def named(self, columns: Iterable[int]) -> list[str]:
        return [self.names[column] for column in columns]

    def status(self, positive: int) -> Status:
        if not self.table.labels.any():
            return "one_class"
        return "ok" if positive else "no_positive_region"

    def reading(self) -> dict[str, Any]:
        """What was taken and what was left out, for JSON."""
        layout = self.source.layout
        return {
            "attributes": self.names,
            "decision": layout.schema.decision,
            "id": layout.schema.id,
            "ignored": {**layout.ignored, **dict.fromkeys(self.settings.exclude, "excluded")},
            "rejected": len(self.source.rejections),
            "notes": list(layout.notes),
            **({"cuts": self.cuts} if self.cuts else {}),
        }

    def object_name(self, row: int) -> ObjectName:
        ids = self.source.group.ids
        return str(ids[row]) if ids is not None and ids[row] else int(row) + 1

    def object_names(self, rows: Ints) -> list[ObjectName]:
        ids, numbers = self.source.group.ids, (rows + 1).tolist()
        if ids is None:
            return list(numbers)
        return [name or number for name, number in zip(ids[rows].tolist(), numbers, strict=True)]

    def pair(self, rows: Sequence[int]) -> tuple[ObjectName, ObjectName]:
        return self.object_name(rows[0]), self.object_name(rows[1])

    def witnesses(
        self, pairs: Mapping[int, Sequence[int]]
    ) -> dict[str, tuple[ObjectName, ObjectName]]:
        return {self.names[column]: self.pair(rows) for column, rows in pairs.items()}

    def class_of(self, row: int) -> str:
        return str(self.source.group.classes[row])

    def value(self, row: int, column: int) -> Value:
        """As a user would write it."""
        lo, hi = self.table.lo.item(row, column), self.table.hi.item(row, column)
        if lo != lo:
            return None
        if self.names[column] in self.source.layout.schema.categories:
            return self.source.texts[lo]
        if lo != hi:
            return lo, hi
        return int(lo) if abs(lo) < 2**53 and lo == int(lo) else float(lo)
