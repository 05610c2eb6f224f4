"""A table that keeps its own reduct."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import ArrayLike, NDArray

from streamred.engine import intake, memory
from streamred.engine.answers import questions
from streamred.engine.answers.view import TableView, TextOf, view_of, witness_pair
from streamred.engine.causes import Turnover, change_from, of_silence
from streamred.engine.discards import discarded
from streamred.engine.evaluation.predictions import Predictions
from streamred.engine.regions import NO_PAIRS, Regions
from streamred.engine.repair import Repair, allowed_loss, moved
from streamred.engine.scaling.steering import Steering
from streamred.engine.scaling.stored import StoredSteering
from streamred.engine.silence import Signs, Silence, StoredSilence, lacking_warnings
from streamred.engine.state import FORMAT, Meta, State, convert, unpacked, usable_reduct
from streamred.engine.storage.retention import Retention
from streamred.engine.storage.store import Columns, FrozenRows, Store, renumbering
from streamred.model.arrays import NO_ROWS, Attributes, Bools, Floats, Ints
from streamred.model.group import Group
from streamred.model.results import (
    Cause,
    Change,
    Discarded,
    ObjectName,
    Scale,
    Status,
    Summary,
    Work,
)
from streamred.model.settings.declarations import settings_of, with_keywords
from streamred.model.settings.reduct import AUTO, Settings
from streamred.model.settings.stored import StoredSettings
from streamred.model.verdicts import AttributeVerdict, Moment, Tenure, WhatIf, WitnessPair, verdicts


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
        self.tenure = Tenure()
        self._assemble(Store(settings), settings.keep, {"pairs": NO_PAIRS}, {})

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(**vars(settings))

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

    # What it holds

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

        `now` is the real time, in seconds since 1970. It tells an age window which times are false.

        Returns a change for the first group, and later whenever the reduct changes.
        Bad input raises DataError and changes nothing.
        """
        return self.apply(intake.as_group(self.settings, lo, hi, classes, ids, times), now)

    def apply(
        self, group: Group, now: float | None = None, *, in_order: bool = True
    ) -> Change | None:
        """As `add`, for a group that may also delete. Rows not `in_order` show no silence."""
        store, regions, held = self._store, self._regions, len(self)
        start, was_empty, before, ignored = store.size, not held, regions.reduct, regions.ignored
        turnover = self._take_in(group, now, in_order)
        is_same_silence = self.silent == list(self.tenure.silent)
        # The real time alone can expire objects, and rejected ones can show a silence.
        if not len(group) and len(self) == held and (is_same_silence or was_empty):
            return None
        objects = store.values, store.labels
        if not was_empty:
            held_rows = partial(store.living, start)
            self._predictions.observe(*objects, held_rows, turnover.new, before)
        proofs = self._repair.pairs() if len(self.departed) else NO_PAIRS
        cause, grounds = self._restore_reduct(turnover.new), self._repair.take_grounds()
        if regions.reduct != before:
            cause = of_silence(before, regions.reduct, ignored, regions.ignored) or turnover.cause(
                store, before, regions.reduct, grounds, proofs, cause
            )
        changes = len(group)
        self._predictions.review(
            *objects, store.living, regions.reduct, changes, is_first=was_empty
        )
        self._compact()
        return self._announce(cause or "objects")

    def screen(self, group: Group, max_missing: float | None) -> Bools | None:
        """The rows that lack too many values, or None. Give the others to `apply` or `replay` next.

        All the rows count towards which attributes are silent.
        """
        if (signs := self._signs(group)) is None:
            return None
        self._is_screened, reduct = True, self._columns(self.tenure.reduct)
        refused = self._silence.screen(group, signs, len(self), reduct, max_missing)
        return refused if refused.any() else None

    def remove(self, ids: Iterable[ObjectName] | ObjectName) -> Change | None:
        """Delete objects by id, or by number if they have none. Unknown ones are counted."""
        names = intake.as_object_names(ids)
        blank = np.empty((len(names), len(self.settings.attributes)))
        return self.apply(Group(blank, blank, names, names, deleted=np.ones(len(names), np.bool_)))

    def settle(self) -> Change | None:
        """Make an adopted reduct a true one, where it may not fit the objects that are held."""
        return self._announce(self._restore_reduct() or "objects")

    def trim(self) -> Change | None:
        """Drop all that the full tolerance allows. A stream stops at half, so as not to flap."""
        self._restore_reduct()
        self._repair.shrink(allowed_loss(self._store.scale.tolerance, self._regions.positive))
        return self._announce("review")

    def reconfigure(
        self, settings: Settings, now: float | None = None, *, replay: bool = False
    ) -> Change | None:
        """Go on under other settings. Held objects have no value for a new attribute.

        With `replay`, it leaves the reduct to `adopt`.
        """
        meta, rows, others = self._freeze(values=True)
        self._load(*convert(meta, rows.take() | others(), settings))
        if replay or self._announced is None:
            return None
        self._restore_reduct()
        return self._announce("settings", now)

    def _take_in(self, group: Group, now: float | None, in_order: bool) -> Turnover:
        """Objects that come back with the group are appended after its own rows."""
        intake.check(group, self.settings)
        store, regions = self._store, self._regions
        start, seen, held = store.size, store.seen, store.held
        signs = self._signs(group) if in_order and not self._is_screened else None
        corrected, evicted = self._retention.take_in(group, intake.as_real_time(now))
        new_rows = np.arange(start, store.size, dtype=np.int32)
        dead = np.concatenate([corrected, evicted]) if len(corrected) else evicted
        regions.update(new_rows, dead)
        self.departed, self._is_screened = store.numbers[dead], False
        if group.retracts is not None and group.retracts.any():
            self._predictions.void()
        if signs is not None:  # only now, since a group with bad values must change nothing
            self._silence.observe(signs, held)
        if regions.ignored != self._ignored():
            self._regions.ignore(self._ignored())
        return Turnover(new_rows[: self.seen - seen], corrected, evicted)

    def _signs(self, group: Group) -> Signs | None:
        if not self._silence.is_moved_by(group):
            return None
        return self._silence.signs(group, self._store.values, self._retention.replaced_by(group))

    def _ignored(self) -> Attributes:
        """An exact reduct is one of the attributes that still arrive. A fitted one is of all."""
        return () if self.settings.alpha == AUTO else self._silence.barred

    def _compact(self) -> None:
        if (renumbered := self._retention.compact()) is not None:
            self._regions.renumber(renumbered)
            self._repair.renumber(renumbered)

    def _restore_reduct(self, new_rows: Ints = NO_ROWS) -> Cause | None:
        self._repair.take_grounds()
        if self._steering:
            return self._steering.restore_reduct(new_rows)
        self._repair.restore(self._store.scale.tolerance)
        return None

    def _announce(self, cause: Cause, now: float | None = None) -> Change | None:
        old, new = self._announced, self.reduct
        self.note_reduct(new, now)
        if old is not None and set(new) == set(old):
            return None
        faltering = self._named(self._silence.faltering)
        return change_from(old, self.summary(), cause, faltering, self.settings.attributes)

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

    # Saving and recovering it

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

    @classmethod
    def restore(cls, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Continue from a state, whose proofs still stand. The index is rebuilt when needed.

        It holds the same objects as the original, but may later choose another of their reducts.
        """
        parsed = Meta.parse(meta)
        reducer = cls.from_settings(parsed.live_settings())
        reducer._load(parsed, unpacked(arrays))
        return reducer

    def _load(self, meta: Meta, arrays: Columns) -> None:
        store = Store(meta.live_settings(), arrays, meta.classes, meta.seen, meta.scale)
        self._assemble(store, meta.reduct, arrays, meta.silence, meta.steering)
        self._regions.update(NO_ROWS, self._retention.load(meta, arrays))
        self._announced, self.tenure = meta.announced, meta.tenure
        if meta.announced is not None and meta.tenure.start is None:  # as release 0.1.0 stored it
            self.note_reduct(meta.announced)
        if meta.predictions:
            self._predictions = Predictions.restore(meta.predictions, store.settings)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the state, not the spare rows, the index or what was deleted."""
        state = self.state()
        return type(self).restore, (state.meta, state.arrays())

    def replay(self, group: Group, now: float | None = None, *, in_order: bool = True) -> None:
        """Take in a group whose outcome is already known, and leave the reduct to `adopt`."""
        self._take_in(group, now, in_order)
        self._compact()

    def note_reduct(self, reduct: Iterable[str], now: float | None = None) -> None:
        """This is the announced reduct. A replay says so after each group, and proves nothing."""
        self._announced = list(reduct)
        self.tenure = self.tenure.after(self._announced, self.silent, self._moment(now))

    def adopt(
        self,
        reduct: Iterable[str],
        witnesses: Mapping[str, Sequence[ObjectName]] | None = None,
        scale: Scale | None = None,
    ) -> None:
        """Take a reduct that was proven, and announced, for the objects now held.

        With `alpha: auto`, `scale` is the one at which it was proven.
        """
        self.note_reduct(reduct)
        columns = self._columns(usable_reduct(self.tenure.reduct, self.settings))
        columns = tuple(a for a in columns if a not in self._regions.ignored)
        is_changed = columns != self._regions.reduct
        if self._steering and scale and self._store.rescale(scale):
            self._repair.start_from(columns, scale)
            is_changed = True
        elif is_changed:
            self._regions.replace(columns)
        if self._steering:
            self._steering.adopt(is_changed=is_changed)
        if witnesses:
            self._repair.hint(witnesses.values())
        if self._predictions.is_void:
            store = self._store
            self._predictions.review(store.values, store.labels, store.living, columns, 0)


def _among_living(links: Columns, alive: Bools) -> Columns:
    """Arrays of rows, as they would be after a compaction."""
    if alive.all():
        return links
    renumbered, pending = renumbering(alive), links["pending"]
    partners = {name: renumbered[links[name][alive]] for name in ("blockers", "confusers")}
    partners["pending"] = renumbered[pending[alive[pending]]]
    return partners | {"pairs": moved(links["pairs"], renumbered)}
