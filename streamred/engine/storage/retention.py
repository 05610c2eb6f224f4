"""Which objects a table holds, after each group's upserts, deletions and windows."""

from collections.abc import Callable, Sequence
from math import inf, isnan, nan
from typing import Any

import numpy as np

from streamred.engine.state import Meta
from streamred.engine.storage.aside import Aside
from streamred.engine.storage.clock import NO_LEAPS
from streamred.engine.storage.lookup import Names
from streamred.engine.storage.store import NOBODY, Columns, Store
from streamred.engine.storage.upserts import Upserts
from streamred.engine.storage.window import AgeWindow, CountWindow
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.errors import UsageError
from streamred.model.group import Group
from streamred.model.results import Work


def most_rows(held: int) -> int:
    """Beyond so many, a third of the rows are dead, and it pays to compact them."""
    return held + held // 2 + 64


class Retention:
    def __init__(self, store: Store, work: Work) -> None:
        settings, window = store.settings, store.settings.window
        self._store, self._work, self._names = store, work, Names(store, work)
        self.unknown_deletions = self.late_records = 0
        self._now = nan  # the last real time that was known
        self._upserts = Upserts(store, {}) if settings.upsert else None
        self._per_class = bool(window and window.per_class)
        self._ages = self._aside = self._counts = None
        if window and window.age:
            self._ages = AgeWindow(store, window.age, work, per_class=window.per_class)
            self._aside = Aside(store, self._ages, work)
        if window and window.objects:
            self._counts = CountWindow(store, window.objects, work, per_class=window.per_class)

    @property
    def nbytes(self) -> int:
        indexes = self._upserts, self._names, self._ages, self._counts
        return sum(index.nbytes for index in indexes if index)

    @property
    def aside_bytes(self) -> int:
        return 0 if self._aside is None else self._aside.nbytes

    @property
    def now(self) -> float | None:
        """The last real time that was known."""
        return None if isnan(self._now) else self._now

    def replaced_by(self, group: Group) -> Ints | None:
        """The row that holds each of the group's ids, or NOBODY. None without upserts."""
        if not self._upserts or group.ids is None:
            return None
        return self._upserts.rows_of([*map(str, group.ids.tolist())])

    def holds(self, ids: Sequence[str]) -> Bools:
        """Whether each id's object is in the table, or aside and so may come back."""
        found: Bools = self._rows_of(ids) != NOBODY
        if self._aside:
            found |= self._aside.rows_of(ids) != NOBODY
        return found

    def values_of(self, ids: Sequence[str]) -> Floats:
        """Of objects that it `holds`."""
        rows = self._rows_of(ids)
        values = np.empty((len(ids), *self._store.values.shape[1:]))
        values[rows != NOBODY] = self._store.values[rows[rows != NOBODY]]
        if self._aside:
            others = np.flatnonzero(rows == NOBODY)
            values[others] = self._aside.values_of([ids[at] for at in others.tolist()])
        return values

    def _rows_of(self, ids: Sequence[str]) -> Ints:
        if not self._upserts:
            raise UsageError("Objects can be looked up by id only with upsert.")
        return self._upserts.rows_of(ids)

    def take_in(self, group: Group, now: float) -> tuple[Ints, Ints]:
        """Append the group's objects to the store, and any that come back with it.

        Returns the rows that it has replaced or deleted, and those that the windows have evicted.
        """
        store, start, deleted = self._store, self._store.size, group.deleted
        objects = group[~deleted] if deleted is not None and deleted.any() else group
        if len(objects):
            store.append(objects)
        if not isnan(now):
            self._now = now
        if not self._ages or self._aside is None:
            return self._replace(group, start, NO_ROWS, now), self._evict()[1]

        aside, settled, stop = self._aside, self._ages.clock.position.settled, store.size
        is_late, turns = self._ages.admit(start, now, objects.clock_times)
        if self._upserts and turns.back_to < inf:
            self._upserts.departures.rewind(turns.back_to)
        gone = self._replace(group, start, start + np.flatnonzero(is_late), now)
        copies, back = aside.recall(turns, settled)
        too_old, too_many, misdated = self._evict(back)
        left = np.concatenate([too_old, too_many])
        self.late_records += int(np.count_nonzero(is_late))
        if len(misdated):
            self.late_records += int(np.count_nonzero((start <= misdated) & (misdated < stop)))
        if len(back):
            aside.drop(copies[store.alive[back]])
        aside.add(left[left < stop] if len(back) else left)
        aside.trim()
        return gone, left

    def _replace(self, group: Group, start: int, late: Ints, now: float) -> Ints:
        """Apply the upserts and deletions, and return the rows that they kill."""
        store, aside, gone = self._store, self._aside, NO_ROWS
        if self._upserts and len(group):
            outcome = self._upserts.apply(group, start, set(late.tolist()), now, self._horizon())
            replaced, refused, unknown = outcome
            self.unknown_deletions += unknown
            store.kill(gone := np.concatenate([replaced, refused]))
            if aside is not None:
                aside.add(refused)
                aside.supersede(group, start, refused)
        elif group.deleted is not None and group.deleted.any() and group.ids is not None:
            names = set(group.ids[group.deleted].tolist())
            store.kill(gone := self._names.take(names))
            found = {str(store.name(row)) for row in gone}
            self.unknown_deletions += len(set(map(str, names)) - found)
            if aside:
                aside.delete(names)
        return gone

    def _horizon(self) -> float:
        return self._ages.horizon(self._now) if self._ages else inf

    def _evict(self, back: Ints = NO_ROWS) -> tuple[Ints, Ints, Ints]:
        """Apply the windows. The store's last rows, `back`, have come back and are not indexed.

        Returns the rows that the age window kills, those that the count window does, and the
        misdated among the latter.
        """
        store, upserts = self._store, self._upserts
        clock = self._ages.clock.plus(0) if self._ages else inf
        store.kill(too_old := self._ages.take_expired(self._now) if self._ages else NO_ROWS)
        if upserts:
            # An older version of what is too old is late anyway, unless its class is another.
            indexed = too_old[too_old < back[0]] if len(back) else too_old
            upserts.evict(indexed, clock, remember=self._per_class)
            if len(back):
                store.kill(losers := upserts.readmit(back[store.alive[back]], self._horizon()))
                too_old = np.concatenate([too_old, losers])
        if not self._counts:
            return too_old, NO_ROWS, NO_ROWS
        if len(back):
            self._counts.note_return()
        too_many, misdated = self._counts.kill_excess(self._ages)
        if upserts:
            upserts.evict(too_many, clock, remember=True)
        return too_old, too_many, misdated

    def compact(self) -> Ints | None:
        """Drop the dead rows if it is time, and return the renumbering."""
        if self._store.size <= most_rows(self._store.held):
            return None
        renumbered, self._names = self._store.compact(), Names(self._store, self._work)
        if self._ages:
            self._ages.renumber()
        if self._counts:
            self._counts.renumber()
        if self._upserts:
            self._upserts.reindex()
        return renumbered

    def save(self, *, values: bool) -> tuple[dict[str, Any], Callable[[], Columns]]:
        """What it knows beside the store: some fields of `Meta`, and a function for the arrays."""
        fields: dict[str, Any] = {
            "unknown_deletions": self.unknown_deletions,
            "late_records": self.late_records,
            "real_time": self.now,
            "clock": self._ages.clock.save() if self._ages else None,
        }
        arrays = self._upserts.departures.save() if self._upserts else {}
        if self._ages:
            arrays["leaps"] = self._ages.clock.leaps
        aside = self._aside.save() if self._aside is not None and values else dict
        return fields, lambda: arrays | aside()

    def load(self, meta: Meta, arrays: Columns) -> Ints:
        """Returns the rows that have died, as some do if the settings are new."""
        self.unknown_deletions, self.late_records = meta.unknown_deletions, meta.late_records
        self._now, gone = nan if meta.real_time is None else meta.real_time, NO_ROWS
        if self._upserts:
            self._upserts = Upserts(self._store, arrays)
            self._store.kill(gone := self._upserts.reindex())
        if self._counts:
            self._counts.renumber()
        if self._ages and self._aside is not None and meta.clock:
            self._ages.resume(meta.clock, arrays.get("leaps", NO_LEAPS))
            self._aside.load(arrays)
            if meta.format == 1:
                self._ages.check_format_1()
        elif self._ages:
            self._ages.admit(0, self._now)
        return np.concatenate([gone, *self._evict()[:2]])
