"""Which objects a table holds, after each group's upserts, deletions and window."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from streamred.engine import intake
from streamred.engine.storage.store import Columns, Store
from streamred.engine.storage.upserts import Upserts
from streamred.engine.storage.window import Clock, Expiry
from streamred.model.arrays import NO_ROWS, Ints
from streamred.model.group import Group


class Holdings:
    def __init__(self, store: Store) -> None:
        settings = store.settings
        self.store = store
        self.unknown_deletions = self.late_records = 0
        self._upserts = Upserts(store) if settings.upsert else None
        self._expiry = Expiry(settings.window, store) if settings.window else None

    def take_in(self, group: Group) -> Ints:
        """Append the group's objects to the store. Returns the rows that have died of it."""
        store, start = self.store, self.store.size
        intake.check(group, store.settings)
        deleted = group.deleted
        objects = group[~deleted] if deleted is not None and deleted.any() else group
        if len(objects):
            store.append(objects)
        if self._expiry:
            self.late_records += self._expiry.late(start)
        gone = NO_ROWS
        if self._upserts and len(group):
            gone, unknown = self._upserts.apply(group, start)
            self.unknown_deletions += unknown
        elif objects is not group and group.ids is not None:
            names = set(group.ids[deleted].tolist())
            gone = store.named(names)
            found = {str(store.name(row)) for row in gone}
            self.unknown_deletions += len(set(map(str, names)) - found)
        return self._let_go(gone, start)

    def _let_go(self, gone: Ints, start: int) -> Ints:
        """Kill these rows, then those outside the window once the rows from `start` count."""
        store, expiry = self.store, self._expiry
        store.kill(gone)
        if not expiry:
            return gone
        store.kill(too_old := expiry.too_old(start))
        store.kill(too_many := expiry.too_many())
        if self._upserts:
            self._upserts.forget(np.concatenate([too_old, too_many]))
        return np.concatenate([gone, too_old, too_many])

    def compact(self) -> Ints | None:
        """Once a third of the rows are dead, drop them and return the renumbering."""
        store = self.store
        if store.size - store.held <= store.held // 2 + 64:
            return None
        renumbered = store.compact()
        if self._expiry:
            self._expiry.first = 0
        if self._upserts:
            self._upserts.reindex()
        return renumbered

    def save(self) -> tuple[dict[str, Any], Columns]:
        """What it knows beside the store."""
        deletions = self._upserts.deletions if self._upserts else {}
        clock = asdict(self._expiry.clock) if self._expiry else None
        return {"clock": clock, "unknown_deletions": self.unknown_deletions}, {
            "deleted_digests": np.fromiter(deletions, np.int64),
            "deleted_versions": np.array([*deletions.values()], np.float64),
        }

    def load(self, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> Ints:
        """Returns the rows that have died, as some do if the settings are new."""
        self.unknown_deletions, gone = meta["unknown_deletions"], NO_ROWS
        if self._upserts:
            versions = map(tuple, arrays["deleted_versions"].tolist())
            self._upserts.deletions.update(
                zip(arrays["deleted_digests"].tolist(), versions, strict=True)
            )
            gone = self._upserts.reindex()
        if self._expiry and meta["clock"]:
            self._expiry.clock = Clock(**meta["clock"])
        return self._let_go(gone, self.store.size if meta["clock"] else 0)
