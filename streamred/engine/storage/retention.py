"""Which objects a table holds, after each group's upserts, deletions and windows."""

from math import isnan, nan
from typing import Any

import numpy as np

from streamred.engine.state import Meta
from streamred.engine.storage.store import Columns, Store
from streamred.engine.storage.upserts import Upserts
from streamred.engine.storage.window import AgeWindow, CountWindow
from streamred.model.arrays import NO_ROWS, Ints
from streamred.model.group import Group


def most_rows(held: int) -> int:
    """Beyond so many, a third of the rows are dead, and it pays to compact them."""
    return held + held // 2 + 64


class Retention:
    def __init__(self, store: Store) -> None:
        settings, window = store.settings, store.settings.window
        self._store = store
        self.unknown_deletions = self.late_records = 0
        self._now = nan  # the last real time that was known
        self._upserts = Upserts(store, {}) if settings.upsert else None
        self._per_class = bool(window and window.per_class)
        self._ages = self._counts = None
        if window and window.age:
            self._ages = AgeWindow(store, window.age, per_class=window.per_class)
        if window and window.objects:
            self._counts = CountWindow(store, window.objects, per_class=window.per_class)

    @property
    def nbytes(self) -> int:
        return self._upserts.nbytes if self._upserts else 0

    def take_in(self, group: Group, now: float) -> Ints:
        """Append the group's objects to the store. Returns the rows that have died of it."""
        store, start, deleted = self._store, self._store.size, group.deleted
        objects = group[~deleted] if deleted is not None and deleted.any() else group
        if len(objects):
            store.append(objects)
        if not isnan(now):
            self._now = now
        gone = late = NO_ROWS
        if self._ages:
            late = start + np.flatnonzero(self._ages.admit(start, now))
            self.late_records += len(late)
        if self._upserts and len(group):
            gone, unknown = self._upserts.apply(group, start, set(late.tolist()), now)
            self.unknown_deletions += unknown
        elif objects is not group and group.ids is not None:
            names = set(group.ids[deleted].tolist())
            gone = store.named(names)
            found = {str(store.name(row)) for row in gone}
            self.unknown_deletions += len(set(map(str, names)) - found)
        return self._let_go(gone)

    def _let_go(self, gone: Ints) -> Ints:
        """Kill these rows, and then those outside the windows. Returns them all."""
        store = self._store
        store.kill(gone)
        if not store.settings.window:
            return gone
        store.kill(too_old := self._ages.expired(self._now) if self._ages else NO_ROWS)
        store.kill(too_many := self._counts.take_excess(self._ages) if self._counts else NO_ROWS)
        if self._upserts:
            # An older version of what is too old is late anyway, unless its class is another.
            self._upserts.evict(too_old, remember=self._per_class)
            self._upserts.evict(too_many, remember=True)
        return np.concatenate([gone, too_old, too_many])

    def compact(self) -> Ints | None:
        """Drop the dead rows if it is time, and return the renumbering."""
        if self._store.size <= most_rows(self._store.held):
            return None
        renumbered = self._store.compact()
        if self._counts:
            self._counts.renumber()
        if self._upserts:
            self._upserts.reindex()
        return renumbered

    def save(self) -> tuple[dict[str, Any], Columns]:
        """What it knows beside the store: some fields of `Meta`, and arrays."""
        fields: dict[str, Any] = {
            "unknown_deletions": self.unknown_deletions,
            "late_records": self.late_records,
            "real_time": None if isnan(self._now) else self._now,
            "clock": self._ages.save() if self._ages else None,
        }
        return fields, self._upserts.departures.save() if self._upserts else {}

    def load(self, meta: Meta, arrays: Columns) -> Ints:
        """Returns the rows that have died, as some do if the settings are new."""
        self.unknown_deletions, self.late_records = meta.unknown_deletions, meta.late_records
        self._now, gone = nan if meta.real_time is None else meta.real_time, NO_ROWS
        if self._upserts:
            self._upserts = Upserts(self._store, arrays)
            gone = self._upserts.reindex()
        if self._ages and meta.clock:
            resume = self._ages.resume_from_format_1 if meta.format == 1 else self._ages.resume
            resume(meta.clock)
        elif self._ages:
            self._ages.admit(0, self._now)
        return self._let_go(gone)
