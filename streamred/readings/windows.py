"""The windows, a row each, in the order in which their first readings came.

Only a window that is not in the table has its values here, in a *slot*. The row of one that is
held says no more than the table cannot: when each category was read, and how its readings voted.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.jit.kernels import inlined, kernel
from streamred.model.arrays import NO_ROWS, Floats, Ints
from streamred.model.group import Group
from streamred.readings.grid import Grid, Places, places
from streamred.readings.names import Names

Arrays = dict[str, NDArray[Any]]
Rows = NDArray[np.void]

# A window's state. One that is GONE has left the table's `window`, and its row will be dropped.
STATES = OPEN, WAITING, LEFT_OUT, HELD, GONE = range(5)
UNLABELLED, MIXED = -1, -2  # in place of a class's code
NO_SLOT = _VACANT = -1
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)  # for Fibonacci hashing

ROW = np.dtype(
    [
        ("index", np.int64),
        ("stream_lead", np.float64),  # these two are the clock's
        ("real_lead", np.float64),
        ("state", np.int8),
        ("waited", np.bool_),  # `wait` is over for it
        ("changed", np.bool_),  # since the table last got it
        ("key", np.int32),
        ("slot", np.int32),
        ("vote", np.int32),  # the class of its readings
        ("label", np.int32),  # its class in the table
    ],
    align=True,
)
_NEW_ROW = np.array((0, -np.inf, -np.inf, OPEN, 0, 0, 0, NO_SLOT, UNLABELLED, UNLABELLED), ROW)
_SAVED = [name for name in ROW.names or () if name != "slot"]


@kernel
def _locate(buckets: Ints, rows: Rows, size: int, keys: Ints, indexes: Ints, out: Ints) -> int:
    """Find each window's row in a hash table, or give it the next. Returns the rows in use."""
    mask = len(buckets) - 1
    for reading in range(len(keys)):
        key, index = keys[reading], indexes[reading]
        mixed = (np.uint64(index) ^ np.uint64(key) << _HALF) * _GOLDEN
        bucket = np.int64((mixed ^ mixed >> _HALF) * _GOLDEN >> _HALF) & mask
        row = buckets[bucket]
        while row != _VACANT and (rows[row]["index"] != index or rows[row]["key"] != key):
            bucket = (bucket + 1) & mask
            row = buckets[bucket]
        if row == _VACANT:
            row, size = size, size + 1
            buckets[bucket], rows[row]["key"], rows[row]["index"] = row, key, index
        out[reading] = row
    return size


@inlined
def _widen(values: Floats, slot: int, attribute: int, lo: float, hi: float) -> bool:
    lower, higher = not values[slot, attribute, 0] <= lo, not values[slot, attribute, 1] >= hi
    # Adding zero makes 0 of -0, or whichever of the two came first would stay.
    if lower:
        values[slot, attribute, 0] = lo + 0.0
    if higher:
        values[slot, attribute, 1] = hi + 0.0
    return lower | higher


@kernel
def _merge(
    rows: Rows,
    values: Floats,
    category_times: Floats,
    categories: Ints,
    targets: Ints,
    lo: Floats,
    hi: Floats,
    sensors: Ints,
    times: Floats,
) -> None:
    for reading in range(len(targets)):
        row, time = targets[reading], times[reading]
        slot, changed = rows[row]["slot"], False
        if slot == NO_SLOT:
            continue
        first = sensors[reading] if len(sensors) else 0
        for column in range(lo.shape[1]):
            attribute, low, high = first + column, lo[reading, column], hi[reading, column]
            category = categories[attribute]
            if np.isnan(low) or np.isnan(high):
                continue
            if category < 0:
                changed |= _widen(values, slot, attribute, low, high)
                continue
            # Of two values from one moment the greater code wins, whichever came first.
            latest, code = category_times[row, category], values[slot, attribute, 0]
            if time > latest or (time == latest and low > code):
                category_times[row, category] = time
                values[slot, attribute, 0] = values[slot, attribute, 1] = low
                changed |= low != code
        if changed:
            rows[row]["changed"] = True


@kernel
def _vote(rows: Rows, targets: Ints, classes: Ints, blank: int) -> None:
    for reading in range(len(targets)):
        window, vote = rows[targets[reading]], classes[reading]
        if vote != blank and vote != window["vote"]:
            window["vote"] = vote if window["vote"] == UNLABELLED else MIXED


def _grown(array: NDArray[Any], used: int, needed: int) -> NDArray[Any]:
    if needed <= len(array):
        return array
    larger = np.empty((max(needed, 2 * used), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def union(*parts: Ints) -> Ints:
    """Of rows, in rising order. numpy's own hashes them first, which is slow for sorted ones."""
    rows = np.sort(np.concatenate(parts), kind="stable")
    return rows[np.diff(rows, prepend=-1) > 0]


class Windows:
    def __init__(
        self, grid: Grid, keys: Names, attributes: Sequence[str], categories: Sequence[str]
    ) -> None:
        self.grid, self.keys = grid, keys
        self.attributes = list(attributes)
        self.categories = [name for name in attributes if name in categories]
        numbers = {name: number for number, name in enumerate(self.categories)}
        self._category_numbers = np.array([numbers.get(name, -1) for name in attributes])
        self._use(
            np.empty(0, ROW), np.empty((0, len(self.categories))), np.empty((0, len(attributes), 2))
        )

    def _use(self, rows: Rows, category_times: Floats, values: Floats) -> None:
        """`values` are those of the rows that are neither held nor gone, in their order."""
        self._rows, self._category_times, self._values = rows, category_times, values
        self.size, self._free_slots = len(rows), NO_ROWS
        rows["slot"] = NO_SLOT
        rows["slot"][rows["state"] < HELD] = np.arange(len(values))
        self.tally = np.bincount(rows["state"], minlength=len(STATES))  # of windows, by state
        self._buckets = NO_ROWS

    def __getitem__(self, field: str) -> NDArray[Any]:
        return self.rows[field]

    @property
    def rows(self) -> Rows:
        return self._rows[: self.size]

    @property
    def nbytes(self) -> int:
        return sum(
            a.nbytes for a in (self._rows, self._category_times, self._values, self._buckets)
        )

    def ids(self, rows: Ints) -> NDArray[np.object_]:
        keys, starts = self.keys.decode(self["key"][rows]), self.grid.texts(self["index"][rows])
        names = zip(keys, starts, strict=True)
        return np.array([f"{key}@{start}" if key else start for key, start in names], object)

    def places(self, rows: Ints) -> Places:
        return places(self["key"][rows], self["index"][rows])

    def moments(self, rows: Ints, delay: float) -> tuple[Rows, Floats]:
        """The rows themselves, and the time that is so long after each one's end."""
        windows = self.rows.take(rows)
        return windows, self.grid.starts(windows["index"] + 1) + delay

    def locate(self, keys: Ints, indexes: Ints) -> Ints:
        """Each reading's row. A window that is new gets one at the end, open and with no slot."""
        start, most = self.size, self.size + len(keys)
        self._rows = _grown(self._rows, start, most)
        if len(self._buckets) < most + most // 2:
            self._buckets = np.full(1 << (2 * most).bit_length(), _VACANT, np.int32)
            known = np.ascontiguousarray(self["key"]), np.ascontiguousarray(self["index"])
            _locate(self._buckets, self._rows, 0, *known, np.empty(start, np.int32))
        found = np.empty(len(keys), np.int32)
        self.size = _locate(self._buckets, self._rows, start, keys, indexes, found)
        for field in set(ROW.names or ()) - {"key", "index"}:
            self[field][start:] = _NEW_ROW[field]
        self._category_times = _grown(self._category_times, start, self.size)
        self._category_times[start : self.size] = -np.inf
        self.tally[OPEN] += self.size - start
        return found

    def merge(self, targets: Ints, readings: Group, times: Floats) -> None:
        """Take each reading into its row, if that has a slot."""
        sensors = NO_ROWS if readings.sensors is None else readings.sensors.astype(np.int32)
        # One layout, so that the kernel is compiled once.
        lo = np.require(readings.lo, np.float64, ["C", "W"])
        hi = lo if readings.hi is readings.lo else np.require(readings.hi, np.float64, ["C", "W"])
        own = self._rows, self._values, self._category_times, self._category_numbers
        _merge(*own, targets, lo, hi, sensors, times)

    def vote(self, targets: Ints, classes: Ints, blank: int) -> None:
        """`blank` is the code of a reading that has no class."""
        _vote(self._rows, targets, classes, blank)

    def values(self, rows: Ints) -> Floats:
        return np.asarray(self._values[self["slot"][rows]])

    def fill(self, rows: Ints, values: Floats | float) -> None:
        """Give slots to rows that have none."""
        if (lacking := len(rows) - len(self._free_slots)) > 0:
            used = len(self._values)
            self._values = _grown(self._values, used, used + lacking)
            spare = np.arange(used, len(self._values), dtype=np.int32)
            self._free_slots = np.concatenate([self._free_slots, spare])
        slots, self._free_slots = np.split(self._free_slots, [len(rows)])
        self["slot"][rows], self._values[slots] = slots, values

    def put(self, rows: Ints, attribute: int, codes: Floats) -> None:
        """Give rows that have slots a category each."""
        self._values[self["slot"][rows], attribute] = codes[:, None]

    def mark(self, rows: Ints, state: int) -> None:
        """Put distinct rows in a state. Those that are then held or gone lose their slots."""
        if not len(rows):
            return
        self.tally -= np.bincount(self["state"][rows], minlength=len(STATES))
        self.tally[state] += len(rows)
        self["state"][rows] = state
        if state >= HELD:
            slots = self["slot"][rows]
            self._free_slots = np.concatenate([slots[slots != NO_SLOT], self._free_slots])
            self["slot"][rows], self["changed"][rows] = NO_SLOT, False

    def in_state(self, *states: int) -> Ints:
        return np.flatnonzero(np.isin(self["state"], states))

    def still(self, rows: Ints, state: int) -> Ints:
        return rows.compress(self["state"][rows] == state)

    def category_codes(self) -> Floats:
        slots = self["slot"][self["slot"] != NO_SLOT]
        codes = np.unique(self._values[slots[:, None], self._category_numbers >= 0, 0])
        return codes[~np.isnan(codes)]

    def _copy(self, rows: Ints) -> tuple[Rows, Floats, Floats]:
        unheld = rows[self["state"][rows] < HELD]
        return self._rows.take(rows), self._category_times[rows], self.values(unheld)

    def compact(self) -> None:
        """Drop the rows that are gone, and the spare slots."""
        self._use(*self._copy(np.flatnonzero(self["state"] != GONE)))

    def freeze(self) -> Callable[[], Arrays]:
        rows, times, values = self._copy(np.arange(self.size))
        own = {"category_times": times, "values": values}
        return lambda: {name: rows[name].copy() for name in _SAVED} | own

    def load(
        self, saved: Mapping[str, NDArray[Any]], attributes: list[str], categories: list[str]
    ) -> None:
        """From windows that had these attributes. They have no value for any other."""
        rows = np.zeros(len(saved["index"]), ROW)
        for name in _SAVED:
            rows[name] = saved[name]
        times = _by_name(saved["category_times"], categories, self.categories, -np.inf)
        self._use(rows, times, _by_name(saved["values"], attributes, self.attributes, np.nan))


def _by_name(columns: Floats, old: list[str], new: list[str], absent: float) -> Floats:
    arranged = np.full((len(columns), len(new), *columns.shape[2:]), absent)
    numbers = {name: number for number, name in enumerate(old)}
    shared = [number for number, name in enumerate(new) if name in numbers]
    arranged[:, shared] = columns[:, [numbers[new[number]] for number in shared]]
    return arranged
