"""The positive regions of all attributes, C, and of the reduct, B, kept up to date.

Two objects of different classes are *rivals*. Each object records one rival of either kind:

  its *blocker* is similar to it on all of C, so it is outside POS_C, in the boundary;
  its *confuser* is similar to it on B, so it is outside POS_B.

These are its *partners*. An object with a confuser but no blocker is *lost*: B fails it. Theorems
are those of Bao Di and others, "Incremental attribute reduction algorithm of positive region in
interval-valued decision tables".
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from streamred.engine.index.confirm import BOTH_WAYS, ONE_WAY
from streamred.engine.index.matching import Index, PoorFilterError, ask
from streamred.engine.relation import apart, are_similar
from streamred.engine.storage.lookup import Multimap
from streamred.engine.storage.store import NOBODY, Columns, Store
from streamred.model.arrays import NO_PAIRS, NO_ROWS, Attributes, Bools, Ints
from streamred.model.results import Work

LARGE_GROUP = 512  # from here on, a self-join beats a query for each object
WARM_UP_SHIFTS = 12, 9, 6, 3  # each prefix is 8 times the last, so all cost a seventh of the whole
SHORTEST_WARM_UP = 64  # fewer objects say little about the attributes
SPARSEST = 0.03  # the share of the rows that are asked for a witness before a self-join
LEAST_SORTED = 8192  # in a shorter table, the join is too quick to gain by that


class Regions:
    _blockers: Ints  # these two are the rows of `_partners`, and may be longer than the store
    _confusers: Ints
    _gaps: Ints  # how many values each row lacks, as far as anyone has asked
    lost: int
    _lost: list[Ints]  # every lost row, among some that no longer are
    _dependents: Multimap | None  # rows by a confuser that they have or had; made at a death

    def __init__(
        self, store: Store, reduct: Attributes, work: Work, saved: Columns, ignored: Attributes = ()
    ) -> None:
        """Without partners in `saved`, every object will look for its own."""
        self._store, self._work, self.reduct = store, work, reduct
        self._leave_out(ignored)
        self.revision = 0  # rises whenever an object's region may have changed
        self.departures = 0  # rises by one at least for each object that leaves POS_B or the table
        self._most_index_bytes = 0
        if "blockers" in saved:
            self._partners = np.array([saved["blockers"], saved["confusers"]], np.int32)
            self._pending = [np.unique(saved["pending"])]  # rows yet to look for partners
        else:
            self._partners = np.full((2, store.size), NOBODY, np.int32)
            self._pending = [store.living()]
        self._reindex()

    @property
    def positive(self) -> int:
        return self._store.held - self._boundary

    def in_reduct_region(self, rows: Ints) -> Bools:
        return self._confusers[rows] < 0

    def save(self) -> Columns:
        """Copies, for every row of the store."""
        blockers, confusers = self._partners[:, : self._store.size].copy()
        pending = np.concatenate([NO_ROWS, *self._pending])
        return {"blockers": blockers, "confusers": confusers, "pending": pending}

    @property
    def nbytes(self) -> int:
        indexes = self._index, self._wide_index, self._dependents
        return self._partners.nbytes + sum(index.nbytes for index in indexes if index)

    def most_row_bytes(self) -> int:
        """What a row has cost at most so far, in partners and in the two indexes."""
        wide = self._wide_index.row_bytes() if self._wide_index.nbytes else 0
        self._most_index_bytes = max(self._most_index_bytes, self._index.row_bytes() + wide)
        return self._most_index_bytes + 4 * self._partners.itemsize

    def update(self, new: Ints, dead: Ints) -> None:
        """Take note of rows that the store has appended and killed. `catch_up` settles them."""
        if (size := self._store.size) > len(self._blockers):
            spare = np.full((2, size + size // 2 - len(self._blockers)), NOBODY, np.int32)
            self._blockers, self._confusers = self._partners = np.hstack([self._partners, spare])
        if len(dead):
            self._release(dead)
        if len(new):
            self._pending.append(new)

    def _release(self, dead: Ints) -> None:
        """Objects whose partner has just died must look for another."""
        store, blockers, confusers = self._store, self._blockers, self._confusers
        self.revision += 1
        self.departures += len(dead)
        # A settled object without a partner is nobody's partner either.
        if not (any(map(len, self._pending)) or (confusers[dead] >= 0).any()):
            return
        if self._dependents is None or self._dependents.size > 2 * store.size:
            self._dependents = Multimap()
            self._note_paired(np.flatnonzero(confusers[: store.size] >= 0))
            self._work.rows_visited += store.size
        rows = self._dependents.take(dead)
        self._work.rows_visited += len(rows)
        orphans = rows[store.alive[rows] & (confusers[rows] >= 0) & ~store.alive[confusers[rows]]]
        parted = np.concatenate([dead, orphans])
        blocked = blockers[parted] >= 0
        self._boundary -= int(blocked.sum())
        self.lost -= int(((confusers[parted] >= 0) & ~blocked).sum())
        if blocked[len(dead) :].any():
            self._index.forget_boundary()
            self._wide_index.forget_boundary()
        blockers[orphans] = confusers[orphans] = NOBODY
        self._pending += [orphans] if len(orphans) else []

    def _note_paired(self, rows: Ints) -> None:
        """These rows have new confusers."""
        if self._dependents is not None and len(rows):
            self._dependents.add(self._confusers[rows], rows)

    def renumber(self, renumbered: Ints) -> None:
        """Follow a compaction of the store."""
        self.most_row_bytes()  # a new index starts with one band
        self._partners = renumbered[self._partners.take(np.flatnonzero(renumbered >= 0), axis=1)]
        pending = renumbered[np.concatenate([NO_ROWS, *self._pending])]
        self._pending = [pending[pending >= 0]] if len(pending) else []
        self._reindex()

    def _reindex(self) -> None:
        """Derive everything anew from the partners. No dead row has any."""
        store = self._store
        self._blockers, self._confusers = self._partners
        self._index, self._wide_index = (Index(lambda: store.table, self._work) for _ in range(2))
        self._indexed, self._gaps = 0, NO_ROWS
        blocked = self._blockers >= 0
        self._boundary = int(blocked.sum())
        self._lost = [np.flatnonzero((self._confusers >= 0) & ~blocked).astype(np.int32)]
        self.lost, self._dependents = len(self._lost[0]), None

    def warm_up_sizes(self) -> list[int]:
        """Growing prefixes of a large group that `catch_up` may take one by one.

        Every living row beyond a prefix must be pending, or the two would never meet.
        """
        store = self._store
        if sum(map(len, self._pending)) < LARGE_GROUP:
            return []
        settled = store.alive[: store.size].copy()
        settled[np.concatenate(self._pending)] = False
        start = max(self._indexed, int(np.flatnonzero(settled).max(initial=-1)) + 1)
        lengths = ((store.size - start) >> shift for shift in WARM_UP_SHIFTS)
        return [start + length for length in lengths if length >= SHORTEST_WARM_UP]

    def catch_up(self, size: int) -> None:
        """Settle the pending rows below `size` against the other rows below it."""
        parts, self._pending, self._indexed = self._pending, [], size
        if not any(map(len, parts)):
            return
        rows = parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
        if size < self._store.size:
            self._pending, rows = [rows[rows >= size]], rows[rows < size]

        # Theorems 1 and 3 on B. Where that finds nothing, Theorem 2 says that all is well.
        confused: list[Ints] = []
        queries = None if len(rows) == size > LARGE_GROUP else rows  # None: join all with all
        goal, undisputed = BOTH_WAYS, self.positive - self.lost
        if len(rows) >= LARGE_GROUP and undisputed <= min(2 * len(rows), self._store.held // 4):
            # Nearly all are confused. The others ask for themselves, and each stops at its first.
            queries, goal = self._store.living(size), ONE_WAY
            queries = queries[self._confusers[queries] < 0]
        self._ready().match(queries, ask(goal, self.reduct, self._confusers), confused)
        if not (confused or self.lost):
            return
        # What is similar on C is similar on B, so only these rows can be in a new pair on C.
        if len(suspects := rows[self._confusers[rows] >= 0]):
            self._note_lost(lost := np.concatenate([NO_ROWS, *confused]))
            self._try_confusers(lost)
            if self.lost:
                self._find_blockers(suspects)

    def _try_confusers(self, lost: Ints) -> None:
        """A confuser is often similar on all of C, and then no blocker need be sought."""
        pairs = self._beside_confusers(lost)
        rows = lost[are_similar(self._store.table, pairs, np.array(self.attributes, np.int64))]
        self._blockers[rows] = self._confusers[rows]
        self._boundary, self.lost = self._boundary + len(rows), self.lost - len(rows)

    def _find_blockers(self, suspects: Ints) -> None:
        """Only a lost object can gain one, so the lost ask for themselves if they are fewer."""
        blocked: list[Ints] = []
        question = ask(BOTH_WAYS, self.attributes, self._blockers)
        if 2 * self.lost < len(suspects):
            suspects, question = np.sort(self._lost_rows()), question._replace(goal=ONE_WAY)
        try:
            self._ready().match(suspects, question, blocked, insist=False)
        except PoorFilterError:  # B is small, as it is where nearly everything is boundary
            self._wide_index.update(self._indexed, self._blockers, self.attributes)
            self._wide_index.match(suspects, question, blocked)
        for rows in blocked:
            self._confusers[rows] = self._blockers[rows]  # holds for whatever B may become
            self._boundary, self.lost = self._boundary + len(rows), self.lost - len(rows)
            self._note_paired(rows)

    def lost_pairs(self, most: int) -> Ints:
        """Lost rows beside their confusers, evenly spread if there are more than `most`."""
        return self._beside_confusers(self._lost_rows()[:: self.lost // most + 1])

    def confused_pairs(self, among: int) -> Ints:
        """The objects that have a confuser, beside it, of about `among` rows evenly spread."""
        rows = np.arange(0, self._store.size, self._store.size // among + 1)
        return self._beside_confusers(rows[self._store.alive[rows] & (self._confusers[rows] >= 0)])

    def extend(self, added: Attributes) -> None:
        """Add attributes to B, which frees the lost objects that have no other confuser."""
        pairs = self.lost_pairs(self.lost + 1)
        self.reduct = tuple(sorted({*self.reduct, *added}))
        freed = pairs[apart(self._store.table, pairs, np.array(added, np.int64)).any(axis=1), 0]
        self._confusers[freed] = NOBODY
        self._ready().match(freed, ask(ONE_WAY, self.reduct, self._confusers), [])
        self._note_paired(still := freed[self._confusers[freed] >= 0])
        self.lost -= len(freed) - len(still)
        self.revision += 1

    def search_losses_without(
        self, attribute: int, known: Ints, enough: int, suspects: Ints | None = None
    ) -> Ints:
        """Search for the objects of POS_B that would be lost without the attribute.

        Returns each beside a rival that is similar on the rest of B: `enough` at least, or else all
        that there are. `known` are such pairs, and `suspects` have all such objects among them.
        """
        rest, confusers = [a for a in self.reduct if a != attribute], self._confusers
        one_way, is_whole = ask(ONE_WAY, rest, confusers, enough), suspects is None
        with self._trying(known) as closed:
            if suspects is None and self._are_few_undisputed():
                suspects = self._store.living()[::-1]
            if suspects is not None:
                self._ready().match(suspects[confusers[suspects] < 0], one_way, closed)
            else:
                if len(sparse := self._sparsest()):
                    self._ready().match(sparse, one_way, closed)
                self._ready().match(None, one_way._replace(goal=BOTH_WAYS), closed)
            pairs = self._beside_confusers(np.concatenate(closed))
        self._work.witness_searches += 1
        self._work.whole_joins += is_whole and len(pairs) < enough
        return pairs

    def searched_together(self, attributes: list[int]) -> list[int]:
        """The first, and those others whose losses one self-join can find as quickly."""
        if self._indexed < LEAST_SORTED or self._are_few_undisputed() or len(self._sparsest()):
            return attributes[:1]
        return self._ready().joined_together(attributes)

    def search_losses_without_any(self, attributes: list[int], enough: int) -> tuple[Ints, bool]:
        """As `search_losses_without`, for any one of them. Says whether it has found all."""
        rest = [a for a in self.reduct if a not in attributes]
        question = ask(BOTH_WAYS, rest, self._confusers, enough, but_one_of=attributes)
        with self._trying(NO_PAIRS) as closed:
            try:
                self._ready().match(None, question, closed, insist=False)
            except PoorFilterError:
                enough = 0
            pairs = self._beside_confusers(np.concatenate(closed))
        self._work.witness_searches += 1
        self._work.whole_joins += len(pairs) < enough
        return pairs, len(pairs) < enough

    @contextmanager
    def _trying(self, known: Ints) -> Iterator[list[Ints]]:
        """A search passes over objects that have a confuser, and gives one to those it finds.

        It lists them in what this yields, and afterwards the regions are as they were.
        """
        closed = [known[:, 0]]
        try:
            self._confusers[known[:, 0]] = known[:, 1]
            yield closed
        finally:
            self._confusers[np.concatenate(closed)] = NOBODY

    def _are_few_undisputed(self) -> bool:
        """A self-join meets each pair once, but queries are cheaper if few objects need one."""
        return 4 * (self.positive - self.lost) < self._store.held

    def _beside_confusers(self, rows: Ints) -> Ints:
        return np.column_stack([rows, self._confusers[rows]])

    def _sparsest(self) -> Ints:
        """The few rows that lack the most values, and so are in most of the similar pairs."""
        store, size = self._store, self._indexed
        lows = store.values[:size, :, 0]
        if size < LEAST_SORTED or not np.isnan(lows[:: size // 256 + 1]).any():
            return NO_ROWS
        starts = range(len(self._gaps), size, LEAST_SORTED)
        new = (np.isnan(lows[start : start + LEAST_SORTED]).sum(axis=1) for start in starts)
        self._gaps = np.concatenate([self._gaps, *new], dtype=np.int16, casting="unsafe")
        usual = np.quantile(self._gaps[:: size // 4096 + 1], 1 - SPARSEST)
        rows = np.flatnonzero(self._gaps > usual).astype(np.int32)
        return rows[self._confusers[rows] < 0]

    def drop(self, attribute: int, losses: Ints) -> None:
        """`losses` are all that `search_losses_without` finds."""
        self.reduct = tuple(a for a in self.reduct if a != attribute)
        self._confusers[losses[:, 0]] = losses[:, 1]
        self._note_lost(losses[:, 0])

    def replace(self, reduct: Attributes) -> None:
        """Take any other B. Every object will look for its confuser again."""
        self._confusers[self._lost_rows()] = NOBODY
        self.reduct, self._pending = reduct, [self._store.living()]
        self._lost, self.lost, self._dependents = [NO_ROWS], 0, None
        self.revision += 1

    def restart(self, reduct: Attributes) -> None:
        """As `replace`, where the scale has changed too, so that no partner or index holds."""
        self._partners[:] = NOBODY
        self.reduct, self._pending = reduct, [self._store.living()]
        self.revision += 1
        self._reindex()

    def ignore(self, ignored: Attributes) -> None:
        """Leave these out of C and B, as if they were excluded, and take back those it left out."""
        self._leave_out(ignored)
        self.restart(tuple(a for a in self.reduct if a not in ignored))

    def _leave_out(self, ignored: Attributes) -> None:
        names, excluded = self._store.settings.attributes, set(self._store.settings.exclude)
        usable = {a for a, name in enumerate(names) if name not in excluded}
        self.ignored, self.attributes = ignored, tuple(sorted(usable - set(ignored)))

    def _ready(self) -> Index:
        self._index.update(self._indexed, self._blockers, self.reduct)
        return self._index

    def _note_lost(self, rows: Ints) -> None:
        """These rows had no confuser, and have one now."""
        self._note_paired(rows)
        self._lost.append(rows)
        self.lost += len(rows)
        self.departures += len(rows)
        self.revision += 1
        if len(self._lost) > 64 + self.lost // 8:
            self._lost_rows()

    def _lost_rows(self) -> Ints:
        """In the order in which they were last lost."""
        rows = np.concatenate(self._lost)[::-1]
        failed = (self._confusers[rows] >= 0) & (self._blockers[rows] < 0)
        rows = rows[self._store.alive[rows] & failed]
        if len(rows) > self.lost:
            rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
        self._lost = [rows[::-1]]
        return self._lost[0]
