"""A table that keeps its own reduct."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamred.engine import intake
from streamred.engine.evaluation.evidence import Predictions
from streamred.engine.regions import Regions
from streamred.engine.repair import NO_PAIRS, Repair
from streamred.engine.state import (
    State,
    convert,
    freeze,
    settings_from_json,
    settings_to_json,
    thaw,
)
from streamred.engine.storage.labels import Classes
from streamred.engine.storage.memory import bytes_per_object
from streamred.engine.storage.retention import Holdings
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_ROWS, Attributes, Bools, Ints
from streamred.model.declarations import settings_of, with_keywords
from streamred.model.group import Group
from streamred.model.results import Change, Discarded, ObjectName, Status, Summary, Work
from streamred.model.settings import Settings


class Reducer:
    """Holds labelled interval objects, and after every group a true reduct of them.

    >>> reducer = Reducer(["temperature", "pressure"], alpha=0.8)
    >>> reducer.add([[20, 1], [60, 1]], [[25, 2], [70, 2]], ["ok", "hot"]).witnesses
    {'temperature': (1, 2)}

    The same groups always give the same changes. Use a reducer from one thread at a time.
    """

    @with_keywords(settings_of(Settings))
    def __init__(self, attributes: Iterable[str], **given: Any) -> None:
        settings = Settings.of(attributes, **given)
        self.work = Work()
        self._announced: list[str] | None = None
        self._assemble(Store(settings), settings.keep, NO_PAIRS)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(**vars(settings))

    def _assemble(self, store: Store, reduct: Iterable[str], pairs: Ints) -> None:
        self._store, self.settings = store, store.settings
        self._regions = Regions(store, self._columns(reduct), self.work)
        self._repair = Repair(store, self._regions, pairs)
        self._holdings = Holdings(store)
        self._predictions = Predictions()

    # What it holds

    @property
    def reduct(self) -> list[str]:
        return [self.settings.attributes[column] for column in self._regions.reduct]

    @property
    def seen(self) -> int:
        return self._store.seen

    @property
    def unknown_deletions(self) -> int:
        return self._holdings.unknown_deletions

    @property
    def late_records(self) -> int:
        return self._holdings.late_records

    @property
    def classes(self) -> list[str]:
        return [name for name in self._held_classes() if name]

    def __len__(self) -> int:
        return self._store.held

    def held(self) -> Group:
        """A copy of the objects held, oldest first."""
        store, rows = self._store, self._store.living()
        ids, times = (
            store.columns[c][rows] if c in store.columns else None for c in ("ids", "times")
        )
        classes = np.array(store.classes.names, object)[store.labels[rows]]
        return Group(store.values[rows, :, 0], store.values[rows, :, 1], classes, ids, times)

    def summary(self) -> Summary:
        store, regions, names = self._store, self._regions, self.settings.attributes
        regions.catch_up(store.size)
        positive = regions.positive
        status: Status = "ok" if positive else "no_positive_region"
        return Summary(
            reduct=self.reduct,
            status=status if len(self.classes) > 1 else "one_class",
            seen=store.seen,
            objects=store.held,
            positive=positive,
            dependency=positive / store.held if store.held else 1.0,
            kept=1 - len(regions.lost) / positive if positive else 1.0,
            witnesses={
                names[column]: (store.name(x), store.name(y))
                for column, (x, y) in self._repair.witnesses().items()
            },
            evidence=self._predictions.evidence(),
            warnings=self._predictions.warnings(names, regions.reduct) + self._valueless_warning(),
        )

    def memory_bytes(self) -> int:
        """The memory that the table holds now."""
        return self._store.size * bytes_per_object(len(self.settings.attributes))

    def peak_bytes(self) -> int:
        """The most memory that the table will need while it holds as many objects as now."""
        return 3 * len(self) * bytes_per_object(len(self.settings.attributes))

    def excess_classes(self, group: Group) -> Bools | None:
        """The rows that would take the table past MAX_CLASSES, or None if there are none."""
        store = self._store
        rows = slice(None) if group.deleted is None else ~group.deleted
        if (refused := store.classes.excess(group.classes[rows], store.counts)) is None:
            return None
        excess = np.zeros(len(group), np.bool_)
        excess[rows] = refused
        return excess

    def would_discard(self, settings: Settings) -> Discarded:
        """What `reconfigure` would lose. It raises as that does, and changes nothing."""
        state = self.state()
        arrays = state.arrays()
        present = (~np.isnan(arrays["values"][:, :, 0])).sum(axis=0).tolist()
        convert(state.meta, arrays, settings)
        counts = zip(self.settings.attributes, present, strict=True)
        values = {name: n for name, n in counts if n and name not in settings.attributes}
        return Discarded(len(self) - len(self.restore(state.meta, arrays)), values)

    # Changing it

    def add(
        self,
        lo: ArrayLike,
        hi: ArrayLike,
        classes: ArrayLike,
        ids: ArrayLike | None = None,
        times: ArrayLike | None = None,
        now: float | None = None,
    ) -> Change | None:
        """Add a group: `lo` and `hi` are (objects, attributes), with NaN for a missing value.

        Returns a change for the first group, and later whenever the reduct changes.
        Bad input raises DataError and changes nothing.
        """
        return self.apply(intake.as_group(self.settings, lo, hi, classes, ids, times), now)

    def apply(self, group: Group, now: float | None = None) -> Change | None:
        """As `add`, for a group that may also delete."""
        store, regions, was_empty = self._store, self._regions, not len(self)
        start = store.size
        new_rows = self._take_in(group)
        if not len(group):
            return None
        objects, usable = (store.values, store.labels), regions.attributes
        if not was_empty:
            held_rows = partial(store.living, start)
            self._predictions.observe(*objects, held_rows, new_rows, regions.reduct, usable)
        self._settle()
        if was_empty:
            self._predictions.review(*objects, store.living(), regions.reduct, usable)
        self._compact()
        return self._announce()

    def remove(self, ids: Iterable[ObjectName] | ObjectName) -> Change | None:
        """Delete objects by id, or by number if they have none. Unknown ones are counted."""
        names = intake.as_object_names(ids)
        blank = np.empty((len(names), len(self.settings.attributes)))
        return self.apply(Group(blank, blank, names, names, deleted=np.ones(len(names), np.bool_)))

    def settle(self) -> Change | None:
        """Make an adopted reduct a true one, where it may not fit the objects that are held."""
        self._settle()
        return self._announce()

    def trim(self) -> Change | None:
        """Drop all that the full tolerance allows. A stream stops at half, so as not to flap."""
        self._settle()
        self._repair.shrink(self._allowed(self.settings.tolerance), ())
        return self._announce()

    def reconfigure(self, settings: Settings, *, replay: bool = False) -> Change | None:
        """Go on under other settings. Held objects have no value for a new attribute."""
        state = self.state()
        arrays = state.arrays()
        convert(state.meta, arrays, settings)
        self._load(state.meta, arrays)
        if replay or self._announced is None:
            return None
        self._settle()
        return self._announce()

    def _take_in(self, group: Group) -> Ints:
        start = self._store.size
        self._regions.release(self._holdings.take_in(group))
        new_rows = np.arange(start, self._store.size, dtype=np.int32)
        self._regions.pending += [new_rows] if len(new_rows) else []
        return new_rows

    def _compact(self) -> None:
        if (renumbered := self._holdings.compact()) is not None:
            self._regions.renumber(renumbered)
            self._repair.renumber(renumbered)

    def _settle(self) -> None:
        regions, size, tolerance = self._regions, self._store.size, self.settings.tolerance
        established = regions.reduct
        if len(established) == len(self.settings.keep):
            # Under so poor a B every object would be lost, so improve it on the first few.
            for stop in regions.warm_up_sizes():
                regions.catch_up(stop)
                self._repair.grow(int(tolerance * stop))
        regions.catch_up(size)
        self._repair.grow(self._allowed(tolerance))
        self._repair.shrink(self._allowed(tolerance / 2), established)

    def _allowed(self, loss: float) -> int:
        return int(loss * self._regions.positive)

    def _announce(self) -> Change | None:
        before, now = self._announced, self.reduct
        if before is not None and set(now) == set(before):
            return None
        self._announced, before = now, before or []
        added, removed = [a for a in now if a not in before], [a for a in before if a not in now]
        return Change(**vars(self.summary()), added=added, removed=removed)

    def _columns(self, names: Iterable[str]) -> Attributes:
        return tuple(sorted(self.settings.column("reduct", name) for name in names))

    def _valueless_warning(self) -> list[str]:
        unused = [a for a in self._store.valueless if a in self._regions.attributes]
        if not (unused and len(self)):
            return []
        named = ", ".join(repr(self.settings.attributes[column]) for column in unused[:5])
        more = f" and {len(unused) - 5:,} more" if len(unused) > 5 else ""
        return [f"No object has a value for {named}{more}. Check the spelling against the data."]

    def _held_classes(self) -> list[str]:
        """By code; empty where no object has the class any more."""
        store = self._store
        return [name if store.counts[code] else "" for code, name in enumerate(store.classes.names)]

    # Saving and recovering it

    def state(self) -> State:
        """Quick to take, and unaffected by later groups. It holds nothing of deleted objects."""
        meta, arrays = self._holdings.save()
        meta |= {
            "settings": settings_to_json(self.settings),
            "seen": self.seen,
            "classes": self._held_classes(),
            "reduct": self.reduct,
            "announced": self._announced,
            "predictions": self._predictions.state(),
        }
        pending = np.concatenate([NO_ROWS, *self._regions.pending])
        return State(meta, freeze(self._store, pending, self._repair.pairs(), arrays))

    @classmethod
    def restore(cls, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Continue from a state, whose proofs still stand. The index is rebuilt when needed.

        It holds the same objects as the original, but may later choose another of their reducts.
        """
        reducer = cls.from_settings(settings_from_json(meta["settings"]))
        reducer._load(meta, arrays)
        return reducer

    def _load(self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        store = Store(
            settings_from_json(meta["settings"]),
            thaw(arrays),
            Classes(meta["classes"]),
            meta["seen"],
        )
        self._assemble(store, meta["reduct"], np.array(arrays["pairs"]))
        self._regions.pending = [np.unique(arrays["pending"])]
        self._regions.release(self._holdings.load(meta, arrays))
        self._announced = meta["announced"]
        if meta["predictions"]:
            self._predictions = Predictions.restore(meta["predictions"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the state, not the spare rows, the index or what was deleted."""
        state = self.state()
        return type(self).restore, (state.meta, {k: v.copy() for k, v in state.arrays().items()})

    def replay(self, group: Group, now: float | None = None) -> None:
        """Take in a group whose outcome is already known, and leave the reduct to `adopt`."""
        self._take_in(group)
        self._compact()

    def adopt(
        self, reduct: Iterable[str], witnesses: Mapping[str, Sequence[ObjectName]] | None = None
    ) -> None:
        """Take a reduct that was proven, and announced, for the objects now held."""
        settings, self._announced = self.settings, list(reduct)
        usable = {*self._announced, *settings.keep} & {*settings.attributes} - {*settings.exclude}
        if (columns := self._columns(usable)) != self._regions.reduct:
            self._regions.replace(columns)
        if witnesses:
            self._repair.hints = list(witnesses.values())
