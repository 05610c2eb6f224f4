"""A table that keeps its own reduct."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamred.engine import intake
from streamred.engine.causes import Turnover, change_from, of_silence
from streamred.engine.evaluation.predictions import Predictions
from streamred.engine.holdings import Holdings
from streamred.engine.repair import allowed_loss
from streamred.engine.silence import Signs
from streamred.engine.state import Meta, convert, unpacked, usable_reduct
from streamred.engine.storage.store import Columns, Store
from streamred.model.arrays import NO_PAIRS, NO_ROWS, Bools, Ints
from streamred.model.group import Group
from streamred.model.results import (
    Cause,
    Change,
    ObjectName,
    Scale,
    Work,
)
from streamred.model.settings.declarations import settings_of, with_keywords
from streamred.model.settings.reduct import Settings
from streamred.model.verdicts import Tenure


class Reducer(Holdings):
    """Holds labelled interval objects, and after every group a true reduct of them.

    >>> reducer = Reducer(["temperature", "pressure"], alpha=0.8)
    >>> reducer.add([[20, 1], [60, 1]], [[25, 2], [70, 2]], ["ok", "hot"]).witnesses
    {'temperature': (1, 2)}

    The same groups always give the same changes. Use a reducer from one thread at a time.
    """

    @with_keywords(settings_of(Settings))
    def __init__(self, attributes: Iterable[str], **given: Any) -> None:
        settings = Settings.of(attributes, **given)
        self.work, self._announced, self.tenure = Work(), None, Tenure()
        self._assemble(Store(settings), settings.keep, {"pairs": NO_PAIRS}, {})

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(**vars(settings))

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

    # Recovering it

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
