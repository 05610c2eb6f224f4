"""Objects that are out of the table, but come back if the clock turns out to have been wrong.

These are kept, and nothing else:

  - the table as it was before each open leap, and before the records that are still in doubt;
  - late records, while their votes stand;
  - objects that are ahead of the clock, until it reaches them: the newest, a table's worth.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streamred.engine.state import packed, unpacked
from streamred.engine.storage.clock import (
    MAX_SKEW,
    NUMBER,
    PROOF_RECORDS,
    STEP,
    UNSET,
    Clock,
    Turns,
)
from streamred.engine.storage.lookup import Names
from streamred.engine.storage.store import NOBODY, WINDOW_COLUMNS, Columns, Store
from streamred.engine.storage.upserts import outlasts
from streamred.engine.storage.values import rearranged
from streamred.engine.storage.window import AgeWindow
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.group import Group
from streamred.model.results import ObjectName, Work

_PREFIX = "aside_"  # of its arrays in a state
_AHEAD = np.inf  # as `left_at`, which is otherwise how many records had come when an object left
_ID_BYTES = 200  # of an entry in the index of ids


class Aside:
    def __init__(self, table: Store, ages: AgeWindow, work: Work) -> None:
        self._table, self._ages, self._work = table, ages, work
        self._store = Store(table.settings)
        self._names = Names(self._store, work)
        self._rows: dict[str, list[int]] = {}  # by id, with upserts; some may be dead
        self._room = PROOF_RECORDS  # for objects that are ahead
        self._nearest = -np.inf  # no object that is ahead has an earlier time
        self._trimmed_for: object = None  # the reasons at the last `trim`; None forces the next

    def __len__(self) -> int:
        return self._store.held

    @property
    def nbytes(self) -> int:
        store = self._store
        row_bytes: int = 2 * store.values.itemsize * store.values.shape[1] + store.row_bytes()
        return store.size * row_bytes + store.id_bytes() + _ID_BYTES * len(self._rows)

    @property
    def _clock(self) -> Clock:
        return self._ages.clock

    def _column(self, name: str) -> Floats:
        return self._store.column(name)[: self._store.size]

    def rows_of(self, ids: Sequence[str]) -> Ints:
        """The row with each id's last version here, or NOBODY."""
        alive = self._store.alive
        versions = ([row for row in self._rows.get(name, ()) if alive[row]] for name in ids)
        return np.array([rows[-1] if rows else NOBODY for rows in versions], np.int32)

    def values_of(self, ids: Sequence[str]) -> Floats:
        return self._store.values[self.rows_of(ids)]

    def add(self, rows: Ints) -> None:
        """Take those of the table's rows, which have just died, that may yet be wanted."""
        table, store, clock = self._table, self._store, self._clock
        if not len(rows) or clock.time == UNSET:
            return
        times = table.column("times")[rows]
        has_reasons = len(clock.leaps) or clock.position.late or self._is_waiting()
        if not has_reasons and times.max() <= clock.plus(STEP):
            return
        left_at = np.where(times > clock.plus(STEP), _AHEAD, table.seen)
        is_future = times > table.column("read_at")[rows] + MAX_SKEW
        wanted = self._wanted(table, rows, left_at) & ~(is_future & (left_at == _AHEAD))
        start, rows, left_at = store.size, rows[wanted], left_at[wanted]
        left_at = left_at[_copy(table, rows, store)]
        self._column("left_at")[start:] = left_at
        stamps = self._column("stamps")[start:]
        stamps[stamps == np.inf] = clock.time
        self._index(start)
        if (left_at == _AHEAD).any():
            self._nearest, self._trimmed_for = -np.inf, None

    def _is_waiting(self) -> bool:
        """Whether records that are in doubt may have pushed objects out of a count window."""
        window = self._table.settings.window
        return bool(window and window.objects) and self._clock.position.settled < self._table.seen

    def _wanted(self, store: Store, rows: Ints, left_at: Floats) -> Bools:
        clock, position = self._clock, self._clock.position
        numbers, times = store.numbers[rows], store.column("times")[rows]
        moments = np.append(clock.leaps[:, NUMBER], [position.settled] * self._is_waiting())
        moments.sort()
        wanted: Bools = moments.searchsorted(numbers) < moments.searchsorted(left_at, "right")
        wanted &= self._ages.inside(store, rows, min(clock.origin, clock.time))
        if position.late:
            arrivals = np.minimum(store.column("stamps")[rows], clock.time)
            wanted |= (times < arrivals - STEP * clock.age) & (numbers >= position.first_late)
        return wanted | np.isposinf(left_at)

    def recall(self, turns: Turns, settled: float) -> tuple[Ints, Ints]:
        """Append to the table the objects that may belong there again, and leave a copy here.

        `settled` is the clock's from before the group. Returns their rows here, and in the table.
        """
        table, store, reach = self._table, self._store, self._clock.plus(STEP)
        went_back, window = turns.back_to < np.inf, table.settings.window
        overruled = turns.overruled and window and window.objects
        if went_back:
            self._room = max(self._room, table.held)
        if not len(self) or self._clock.time == UNSET:
            return NO_ROWS, NO_ROWS
        self._ages.restamp(store, turns)
        if self._nearest <= reach:
            ahead = store.alive[: store.size] & (self._column("left_at") == _AHEAD)
            self._nearest = self._column("times")[ahead].min(initial=np.inf)
        if not (went_back or overruled or self._nearest <= reach):
            return NO_ROWS, NO_ROWS
        rows = store.by_arrival()
        times, left_at = self._column("times")[rows], self._column("left_at")[rows]
        due = left_at == _AHEAD
        if went_back:
            due |= self._ages.inside(store, rows, turns.lowest)
        elif overruled:
            due |= (store.numbers[rows] <= settled) & (settled < left_at)
        # Those that do not stay in the table have left it again, with this group.
        self._column("left_at")[rows[due]] = np.where(times[due] > reach, _AHEAD, table.seen)
        due &= (times <= reach) & self._ages.inside(store, rows, self._clock.time)
        rows, start = rows[due], table.size
        self._nearest, self._trimmed_for = -np.inf, None
        return rows[_copy(store, rows, table)], np.arange(start, table.size, dtype=np.int32)

    def drop(self, rows: Ints) -> None:
        self._store.kill(rows)

    def delete(self, names: set[ObjectName]) -> None:
        if len(self):
            self.drop(self._names.take(names))

    def supersede(self, group: Group, start: int, refused: Ints) -> None:
        """Drop the versions that a group, which the table has from `start` on, has overtaken."""
        if not len(self) or group.ids is None:
            return
        table, store, horizon = self._table, self._store, self._clock.plus(STEP)
        deleted = np.zeros(len(group), np.bool_) if group.deleted is None else group.deleted
        rows: Ints = start + np.cumsum(~deleted) - ~deleted  # for a deletion, the next object's
        counts, gone = deleted | ~np.isin(rows, refused), set()
        for place, name in enumerate(map(str, group.ids.tolist())):
            if name not in self._rows or not counts[place]:
                continue
            row = int(rows[place])
            self._rows[name] = [old for old in self._rows[name] if store.alive[old]]
            for old in self._rows[name]:
                if store.numbers[old] <= table.seen - (table.size - row) and (
                    deleted[place]
                    or not outlasts(store, old, table.column("partitions")[row], horizon)
                ):
                    gone.add(old)
        self.drop(np.array(sorted(gone), np.int32))

    def _reasons(self) -> object:
        position = self._clock.position
        votes, waiting = position.late and position.first_late, self._is_waiting()
        return len(self._clock.leaps), votes, waiting and position.settled, position.time == UNSET

    def trim(self) -> None:
        """Close the leaps that are borne out, and let go of what is no longer wanted."""
        store, clock, seen = self._store, self._clock, self._table.seen
        if len(clock.leaps) and (ripe := clock.ripe(seen)).any():
            # It also takes as many records as there are objects aside from before the leap.
            moments = clock.leaps[:, NUMBER]
            older = store.numbers[store.by_arrival()].searchsorted(moments, "right")
            if (borne_out := ripe & (older <= seen - moments)).any():
                clock.close(borne_out)
                self._trimmed_for = None
        before, self._trimmed_for = self._trimmed_for, self._reasons()
        if len(self) and before != self._trimmed_for and clock.time != UNSET:
            rows = store.by_arrival()
            left_at = self._column("left_at")[rows]
            self.drop(rows[~self._wanted(store, rows, left_at)])
            self.drop(rows[left_at == _AHEAD][: -max(self._room, self._table.held)])
        if 2 * store.held < store.size:
            store.compact()
            self._index(0)

    def _index(self, start: int) -> None:
        if not start:
            self._rows, self._names = {}, Names(self._store, self._work)
        if self._table.settings.upsert:
            for row, name in enumerate(self._column("ids")[start:].tolist(), start):
                self._rows.setdefault(name, []).append(row)

    def save(self) -> Callable[[], Columns]:
        """A function that returns its arrays as they are now, on any thread."""
        store = self._store
        fixed: Columns = {"room": np.array([self._room])}
        if not len(self):
            return lambda: _prefixed(fixed)
        columns = store.freeze(values=True)
        classes = np.array(store.classes.names, object)
        used = np.where(store.counts[: len(classes)], classes, "")
        fixed["left_at"] = self._column("left_at")[store.living()]
        fixed["classes"] = packed({"ids": used})["ids"]
        fixed["attributes"] = packed({"ids": np.array(store.settings.attributes, object)})["ids"]
        return lambda: _prefixed(packed(columns.take()) | fixed)

    def load(self, arrays: Columns) -> None:
        """They may have been saved under other settings."""
        settings = self._table.settings
        saved = {n.removeprefix(_PREFIX): a for n, a in arrays.items() if n.startswith(_PREFIX)}
        self._room = int(saved.get("room", [self._room])[0])
        self._trimmed_for = self._reasons()
        if "values" not in saved:
            return
        saved = unpacked(saved)
        classes, old = (unpacked({"ids": saved[n]})["ids"] for n in ("classes", "attributes"))
        saved["values"] = rearranged(saved["values"], tuple(old), settings.attributes)
        self._store = Store(settings, saved, classes.tolist())
        self._column("left_at")[:] = saved["left_at"]
        if settings.upsert:
            self.drop(np.flatnonzero(self._column("ids") == "").astype(np.int32))
        self._index(0)


def _prefixed(arrays: Columns) -> Columns:
    return {_PREFIX + name: array for name, array in arrays.items()}


def _copy(source: Store, rows: Ints, target: Store) -> Bools:
    """Append rows under their own numbers. Returns which did not bring a class too many."""
    group, start = source.group(rows), target.size
    refused = target.classes.excess(group.classes, target.counts)
    fits = np.ones(len(rows), np.bool_) if refused is None else ~refused
    if len(rows := rows[fits]):
        target.append(group if refused is None else group[fits], source.numbers[rows])
        for name in "partitions", *WINDOW_COLUMNS:
            target.column(name)[start : target.size] = source.column(name)[rows]
    return fits
