"""The positive regions of all attributes, C, and of the reduct, B, kept by paper 1's theorems.

An object is outside POS_C exactly when it has a *blocker*, and outside POS_B exactly when it has a
*confuser* (see `Store`). One with a confuser but no blocker is *lost*: B fails it.
"""

import numpy as np

from streamred.engine.index.confirm import BOTH_WAYS, ONE_WAY
from streamred.engine.index.matching import Index, PoorFilterError, ask
from streamred.engine.relation import apart
from streamred.engine.storage.store import NOBODY, Store
from streamred.model.arrays import NO_ROWS, Attributes, Ints
from streamred.model.results import Work

LARGE_GROUP = 512


class Regions:
    def __init__(self, store: Store, reduct: Attributes, work: Work) -> None:
        settings = store.settings
        self.attributes = tuple(
            a for a, name in enumerate(settings.attributes) if name not in settings.exclude
        )
        self.reduct = reduct
        self.pending: list[Ints] = []  # rows that have yet to look for partners
        self.disturbed = True  # whether an object's region may have changed, for others to reset
        self._store, self._work = store, work
        self._reindex()

    @property
    def positive(self) -> int:
        return self._store.held - self._boundary

    def warm_up_sizes(self) -> list[int]:
        """Growing prefixes of a large group that `catch_up` may take one by one.

        Every living row beyond a prefix must be pending, or the two would never meet.
        """
        store = self._store
        if sum(map(len, self.pending)) < LARGE_GROUP:
            return []
        settled = store.alive[: store.size].copy()
        settled[np.concatenate(self.pending)] = False
        start = max(self._indexed, int(np.flatnonzero(settled).max(initial=-1)) + 1)
        lengths = ((store.size - start) >> shift for shift in (12, 9, 6, 3))
        return [start + length for length in lengths if length >= 64]

    def renumber(self, renumbered: Ints) -> None:
        pending = renumbered[np.concatenate([NO_ROWS, *self.pending])]
        self.pending = [pending[pending >= 0]] if len(pending) else []
        self._reindex()

    def _reindex(self) -> None:
        """Derive everything anew from the store's columns."""
        store = self._store
        self._index, self._wide_index = Index(self._work), Index(self._work)
        self._indexed = 0
        alive, blocked = store.alive[: store.size], store.blockers[: store.size] >= 0
        self._boundary = int((alive & blocked).sum())
        confused = store.confusers[: store.size] >= 0
        self.lost = np.flatnonzero(alive & confused & ~blocked).astype(np.int32)

    def release(self, dead: Ints) -> None:
        """Objects whose partner has just died must look for another."""
        if not len(dead):
            return
        store, self.disturbed = self._store, True
        # A settled object without a partner is nobody's partner either.
        if not (any(map(len, self.pending)) or (store.confusers[dead] >= 0).any()):
            return
        self._boundary -= int((store.blockers[dead] >= 0).sum())
        rows = np.flatnonzero(store.confusers[: store.size] >= 0).astype(np.int32)
        orphans = rows[store.alive[rows] & ~store.alive[store.confusers[rows]]]
        if unblocked := int((store.blockers[orphans] >= 0).sum()):
            self._boundary -= unblocked
            self._index.shelf.forget_settled()
            self._wide_index.shelf.forget_settled()
        store.blockers[orphans] = store.confusers[orphans] = NOBODY
        self.pending += [orphans] if len(orphans) else []
        self._note_lost([])

    def catch_up(self, size: int) -> None:
        """Settle the pending rows below `size` against the other rows below it."""
        store, self._indexed = self._store, size
        if not any(map(len, self.pending)):
            self.pending = []
            return
        parts, self.pending = self.pending, []
        rows = parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
        if size < store.size:
            self.pending, rows = [rows[rows >= size]], rows[rows < size]

        # Theorems 1 and 3 on B. Where that finds nothing, Theorem 2 says that all is well.
        confused: list[Ints] = []
        queries = None if len(rows) == size > LARGE_GROUP else rows  # None: join all with all
        self._ready().match(queries, ask(BOTH_WAYS, self.reduct, store.confusers), confused)
        if not (confused or self._boundary or len(self.lost)):
            return
        # What is similar on C is similar on B, so only these rows can be in a new pair on C.
        if len(suspects := rows[store.confusers[rows] >= 0]):
            self._find_blockers(suspects)
            self._note_lost(confused)

    def _find_blockers(self, suspects: Ints) -> None:
        store = self._store
        blocked: list[Ints] = []
        question = ask(BOTH_WAYS, self.attributes, store.blockers)
        try:
            self._ready().match(suspects, question, blocked, insist=False)
        except PoorFilterError:  # B is small, as it is where nearly everything is boundary
            wide = self._wide_index
            wide.shelf.update(store.table, self._indexed, store.blockers, self.attributes)
            wide.match(suspects, question, blocked)
        for rows in blocked:
            store.confusers[rows] = store.blockers[rows]  # holds for whatever B may become
            self._boundary += len(rows)
            self.disturbed = True

    def lost_pairs(self, most: int) -> Ints:
        """Lost rows beside their confusers, evenly spread if there are more than `most`."""
        rows = self.lost[:: len(self.lost) // most + 1]
        return np.column_stack([rows, self._store.confusers[rows]])

    def extend(self, added: Attributes) -> None:
        """Add attributes to B, which frees the lost objects that have no other confuser."""
        store, pairs = self._store, self.lost_pairs(len(self.lost) + 1)
        self.reduct = tuple(sorted({*self.reduct, *added}))
        freed = self.lost[apart(store.table, pairs, np.array(added, np.int64)).any(axis=1)]
        store.confusers[freed] = NOBODY
        self._ready().match(freed, ask(ONE_WAY, self.reduct, store.confusers), [])
        self._note_lost([])

    def losses_without(self, attribute: int, known: Ints, enough: int) -> Ints:
        """Pairs that begin with distinct objects of POS_B and are similar on the rest of B.

        `known` are such pairs. The result has `enough` at least, or else all that there are.
        """
        store, confusers = self._store, self._store.confusers
        rest = [a for a in self.reduct if a != attribute]
        confusers[known[:, 0]] = known[:, 1]
        closed = [known[:, 0]]
        # A self-join meets each pair once, but cannot pass over the objects that are closed.
        if 4 * (self.positive - len(self.lost)) < store.held:
            newest_first = store.living()[::-1]
            rows = newest_first[confusers[newest_first] < 0]
            self._ready().match(rows, ask(ONE_WAY, rest, confusers, enough), closed)
        else:
            self._ready().match(None, ask(BOTH_WAYS, rest, confusers, enough), closed)
        rows = np.concatenate(closed)
        pairs = np.column_stack([rows, confusers[rows]])
        confusers[rows] = NOBODY
        self._work.witness_searches += 1
        self._work.whole_joins += len(rows) < enough
        return pairs

    def drop(self, attribute: int, losses: Ints) -> None:
        """`losses` are all that `losses_without` finds."""
        self.reduct = tuple(a for a in self.reduct if a != attribute)
        self._store.confusers[losses[:, 0]] = losses[:, 1]
        self._note_lost([losses[:, 0]])

    def replace(self, reduct: Attributes) -> None:
        """Take any other B. Every object will look for its confuser again."""
        store, self.reduct = self._store, reduct
        store.confusers[self.lost] = NOBODY
        self.lost, self.pending, self.disturbed = NO_ROWS, [store.living()], True

    def _ready(self) -> Index:
        store = self._store
        self._index.shelf.update(store.table, self._indexed, store.blockers, self.reduct)
        return self._index

    def _note_lost(self, closed: list[Ints]) -> None:
        store, rows = self._store, np.concatenate([self.lost, *closed])
        failed = (store.confusers[rows] >= 0) & (store.blockers[rows] < 0)
        self.lost = rows[store.alive[rows] & failed]
        self.disturbed = True
