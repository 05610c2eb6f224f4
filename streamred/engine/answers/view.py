"""A table at one moment, small enough to take often, and safe to read on any thread."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamred.engine.evaluation.nearest import balanced_sample
from streamred.engine.evaluation.objects import Objects, task_of
from streamred.engine.selection.sample import draw
from streamred.engine.storage.store import Store
from streamred.model.arrays import Attributes
from streamred.model.results import Scale
from streamred.model.settings.reduct import AUTO, Settings
from streamred.model.verdicts import Value, WitnessPair

MOST_VALUES, FEWEST_OBJECTS = 500_000, 128  # 8 MB, so a very wide table gives fewer objects
SHOWN_ATTRIBUTES = (
    12  # of one pair of witnesses; all pairs would else grow with the reduct's square
)

TextOf = Callable[[float], str | None]  # a category's, by its code


@dataclass(frozen=True, eq=False)
class TableView:
    settings: Settings
    reduct: list[str]
    silent: list[str]
    scale: Scale
    held: int
    classes: list[str]  # by code
    objects: Objects  # a sample, in order of arrival, under settings that exclude what is silent

    @property
    def is_exact(self) -> bool:
        """Whether the reduct keeps the positive region at a scale that was not fitted to it."""
        return self.settings.alpha != AUTO or self.scale == self.settings.stated_scale()

    @property
    def columns(self) -> list[int]:
        return [self.settings.column("", name) for name in self.reduct]

    def names(self, columns: Attributes | list[int]) -> list[str]:
        return [self.settings.attributes[column] for column in sorted(columns)]


def view_of(store: Store, reduct: list[str], silent: list[str], classes: list[str]) -> TableView:
    """Rare classes come whole, and the others share the rest evenly."""
    settings, rows = store.settings, store.living()
    if len(rows):
        random, size = np.random.default_rng(0), MOST_VALUES // len(settings.attributes)
        rows = draw(task_of(store.values, store.labels, rows, settings), random).rows
        rows = balanced_sample(store.labels, rows, max(size, FEWEST_OBJECTS), random)
    rows = rows[np.argsort(store.numbers[rows], kind="stable")]
    arriving = without(settings, [name for name in silent if name not in settings.keep])
    objects = Objects(store.values[rows], store.labels[rows], np.arange(len(rows)), arriving)
    return TableView(settings, reduct, silent, store.scale, store.held, classes, objects)


def without(settings: Settings, names: list[str]) -> Settings:
    if not names:
        return settings
    keep = tuple(name for name in settings.keep if name not in names)
    return replace(settings, keep=keep, exclude=tuple(dict.fromkeys([*settings.exclude, *names])))


def witness_pair(
    store: Store, rows: tuple[int, int], apart: int, reduct: Attributes, text_of: TextOf | None
) -> WitnessPair:
    """A category whose text is not known is shown as its code."""
    names, categories = store.settings.attributes, store.settings.categories

    def value(row: int, column: int) -> Value:
        lo, hi = store.values[row, column].tolist()
        if lo != lo:
            return None
        return (text_of(lo) if text_of and names[column] in categories else None) or (lo, hi)

    shown = [apart, *(a for a in reduct if a != apart)][:SHOWN_ATTRIBUTES]
    return WitnessPair(
        [(store.name(row), store.classes.names[store.labels[row]]) for row in rows],
        [int(store.numbers[row]) for row in rows],
        {names[a]: (value(rows[0], a), value(rows[1], a)) for a in shown},
    )
