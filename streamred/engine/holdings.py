"""What a reducer holds, and all that can be asked of it without changing its objects or reduct."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.dtypes import StringDType

from streamred.engine import memory
from streamred.engine.answers import questions
from streamred.engine.answers.view import TableView, TextOf, view_of, witness_pair
from streamred.engine.discards import discarded
from streamred.engine.evaluation.predictions import Predictions
from streamred.engine.regions import Regions
from streamred.engine.repair import Repair, moved
from streamred.engine.scaling.steering import Steering
from streamred.engine.scaling.stored import StoredSteering
from streamred.engine.silence import Silence, StoredSilence, lacking_warnings
from streamred.engine.state import FORMAT, Meta, State
from streamred.engine.storage.retention import Retention
from streamred.engine.storage.store import Columns, FrozenRows, Store, renumbering
from streamred.model.arrays import NO_ROWS, Attributes, Bools, Floats, Ints
from streamred.model.group import Group
from streamred.model.results import (
    Discarded,
    ObjectName,
    Status,
    Summary,
    Work,
)
from streamred.model.settings.reduct import AUTO, Settings
from streamred.model.settings.stored import StoredSettings
from streamred.model.verdicts import AttributeVerdict, Moment, Tenure, WhatIf, WitnessPair, verdicts


class Holdings:
    work: Work
    tenure: Tenure
    _announced: list[str] | None

    def _assemble(
        self,
        store: Store,
        reduct: Iterable[str],
        saved: Columns,
        silence: StoredSilence,
        steering: StoredSteering | None = None,
    ) -> None:
        self._store, self.settings = store, store.settings
        self.departed: Ints = NO_ROWS  # the numbers of the objects that left with the last group
        self._silence, self._is_screened = Silence(store.settings, silence), False
        columns = tuple(a for a in self._columns(reduct) if a not in self._ignored())
        self._regions = Regions(store, columns, self.work, saved, self._ignored())
        self._repair = Repair(store, self._regions, np.array(saved["pairs"]), self._silence)
        self._steering = None
        if store.settings.alpha == AUTO:
            stored = steering or StoredSteering()
            self._steering = Steering(store, self._regions, self._repair, self._silence, stored)
        self._retention = Retention(store, self.work)
        self._predictions = Predictions(store.settings)

    @property
    def reduct(self) -> list[str]:
        return self._named(self._regions.reduct)

    @property
    def silent(self) -> list[str]:
        """The attributes that have stopped arriving."""
        return self._named(self._silence.silent)

    @property
    def seen(self) -> int:
        return self._store.seen

    @property
    def unknown_deletions(self) -> int:
        return self._retention.unknown_deletions

    @property
    def late_records(self) -> int:
        """How many objects left at once, for being older than the age window or far ahead of it."""
        return self._retention.late_records

    @property
    def classes(self) -> list[str]:
        return [name for name in self._held_classes() if name]

    @property
    def scores(self) -> dict[str, float]:
        """How much each attribute helped to predict when `alpha: auto` last reviewed them."""
        if self._steering is None or (scores := self._steering.scores) is None:
            return {}
        return {self.settings.attributes[a]: float(scores[a]) for a in self._regions.attributes}

    def __len__(self) -> int:
        return self._store.held

    def held(self) -> Group:
        """A copy of the objects held, oldest first."""
        group = self._store.group(self._store.by_arrival())
        return group if group.ids is None else replace(group, ids=group.ids.astype(StringDType()))

    def names(self) -> list[ObjectName]:
        """Of the objects held, oldest first, as witnesses give them."""
        return [*map(self._store.name, self._store.by_arrival().tolist())]

    def values_of(self, attribute: str) -> Floats:
        """The lower bounds of the objects held."""
        store = self._store
        return np.asarray(store.values[store.living(), self.settings.column("", attribute), 0])

    def holds(self, ids: Sequence[str]) -> Bools:
        """Whether it holds an object with each id, or may get it back. It needs `upsert`."""
        return self._retention.holds(ids)

    def find(self, ids: Sequence[str]) -> Floats:
        """The values of objects that it holds, as (objects, attributes, lo and hi)."""
        return self._retention.values_of(ids)

    def summary(self) -> Summary:
        store, regions, names = self._store, self._regions, self.settings.attributes
        regions.catch_up(store.size)
        positive = regions.positive
        status: Status = "ok" if positive else "no_positive_region"
        return Summary(
            reduct=self.reduct,
            status=status if store.class_count > 1 else "one_class",
            seen=store.seen,
            objects=store.held,
            positive=positive,
            dependency=positive / store.held if store.held else 1.0,
            kept=1 - regions.lost / positive if positive else 1.0,
            witnesses={
                names[column]: (store.name(x), store.name(y))
                for column, (x, y) in self._repair.witnesses().items()
            },
            evidence=self._predictions.evidence(self._held_classes()),
            warnings=self._predictions.warnings(regions.reduct)
            + lacking_warnings(store, self.silent),
            scale=store.scale,
            resolution=dict(self._steering.resolution) if self._steering else {},
            silent=self.silent,
        )

    def verdicts(self, now: float | None = None) -> dict[str, AttributeVerdict]:
        """Whether each attribute is essential, replaceable, unused or silent."""
        names = [name for name in self.settings.attributes if name not in self.settings.exclude]
        return verdicts(names, self.tenure, questions.assess(self.view()), self._moment(now))

    def what_if(self, failed: Iterable[str] | str) -> WhatIf:
        """The reduct that would follow if these attributes fell silent, and how it predicts."""
        return questions.what_if(self.view(), [failed] if isinstance(failed, str) else failed)

    def view(self) -> TableView:
        return view_of(self._store, self.reduct, self.silent, self._held_classes())

    def witness_pairs(self, text_of: TextOf | None = None) -> dict[str, WitnessPair]:
        """The witnesses with their values."""
        store, reduct = self._store, self._regions.reduct
        self._regions.catch_up(store.size)
        return {
            self.settings.attributes[a]: witness_pair(store, rows, a, reduct, text_of)
            for a, rows in self._repair.witnesses().items()
        }

    def memory_bytes(self) -> int:
        """The memory that the table holds now."""
        return memory.in_use(self._store, self._regions, self._retention)

    def peak_bytes(self) -> int:
        """The most memory that the table will need while it holds as many objects as now."""
        return memory.peak(self._store, self._regions, self._retention)

    def excess_classes(self, group: Group) -> Bools | None:
        """The rows that would take the table past MAX_CLASSES, or None if there are none."""
        store = self._store
        rows = slice(None) if group.deleted is None else ~group.deleted
        if (refused := store.classes.excess(group.classes[rows], store.counts)) is None:
            return None
        excess = np.zeros(len(group), np.bool_)
        excess[rows] = refused
        return excess

    def would_discard(self, settings: Settings, now: float | None = None) -> Discarded:
        """What `reconfigure` would lose. It raises as that does, and changes nothing.

        Given the real time, it adds what a shorter age window would lose to the next live records.
        """
        meta, rows, others = self._freeze(values=False)
        return discarded(self._store, meta, rows.take() | others(), settings, now)

    def state(self) -> State:
        """Quick to take, and unaffected by later groups. It holds nothing of deleted objects."""
        meta, rows, others = self._freeze(values=True)
        return State(msgspec.to_builtins(meta), others, rows)

    def _freeze(self, *, values: bool) -> tuple[Meta, FrozenRows, Callable[[], Columns]]:
        store, (fields, retained) = self._store, self._retention.save(values=values)
        meta = Meta(
            format=FORMAT,
            settings=StoredSettings.of(self.settings).json(),
            seen=self.seen,
            classes=self._held_classes(),
            reduct=self.reduct,
            announced=self._announced,
            predictions=self._predictions.state(),
            scale=store.scale if self._steering else None,
            steering=self._steering.save() if self._steering else None,
            silence=self._silence.save(),
            tenure=self.tenure,
            **fields,
        )
        rows, links = store.freeze(values=values), self._regions.save()
        links["pairs"] = self._repair.pairs()
        return meta, rows, lambda: retained() | _among_living(links, rows.alive)

    def _ignored(self) -> Attributes:
        """An exact reduct is one of the attributes that still arrive. A fitted one is of all."""
        return () if self.settings.alpha == AUTO else self._silence.barred

    def _moment(self, now: float | None) -> Moment:
        return Moment(self._retention.now if now is None else now, self.seen)

    def _named(self, columns: Iterable[int]) -> list[str]:
        return [self.settings.attributes[column] for column in columns]

    def _columns(self, names: Iterable[str]) -> Attributes:
        return tuple(sorted(self.settings.column("reduct", name) for name in names))

    def _held_classes(self) -> list[str]:
        """By code; empty where no object has the class any more."""
        names = self._store.classes.names
        counts = self._store.counts[: len(names)].tolist()
        return [name if count else "" for name, count in zip(names, counts, strict=True)]


def _among_living(links: Columns, alive: Bools) -> Columns:
    """Arrays of rows, as they would be after a compaction."""
    if alive.all():
        return links
    renumbered, pending = renumbering(alive), links["pending"]
    partners = {name: renumbered[links[name][alive]] for name in ("blockers", "confusers")}
    partners["pending"] = renumbered[pending[alive[pending]]]
    return partners | {"pairs": moved(links["pairs"], renumbered)}
