"""Turns readings and spans into the upserts and deletions that keep a table of windows right.

A window is OPEN until its time is up. From then on its state follows from its class, and is judged
again whenever a reading or a span touches it:

    it has a class                                   HELD, in the table
    no span touches it, and no default applies yet   WAITING
    it straddles an edge, or its readings disagree   LEFT_OUT

Minimum and maximum give the same result in any order and for any number of repeats, so nothing
is recorded of single readings.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints
from streamred.model.group import Group
from streamred.model.labels import category_code
from streamred.model.settings.readings import Labels, Readings, Span
from streamred.model.settings.reduct import Settings
from streamred.model.settings.stored import check_format
from streamred.readings.clock import Clock, Position
from streamred.readings.departures import Departures
from streamred.readings.expiry import outlived, spent_spans
from streamred.readings.grid import Grid
from streamred.readings.names import Names
from streamred.readings.spans import Spans
from streamred.readings.state import FORMAT, Meta, Rules, Totals
from streamred.readings.windows import (
    GONE,
    HELD,
    LEFT_OUT,
    MIXED,
    NO_SLOT,
    OPEN,
    UNLABELLED,
    WAITING,
    Arrays,
    Windows,
    union,
)

MAX_KEYS = 1_000_000
MAX_SPANS = 1_000_000
MAX_OPEN = 2_000_000  # windows: two for each key
MAX_WAITING = 10_000_000  # with those that are left out: a week of minutes from 1,000 machines
MAX_VALUES = 1 << 27  # 2 GiB of intervals. In a wide table it lowers each of those two limits.
FEWEST_TO_SWEEP = 256  # new windows, names and spans; fewer are not worth a pass over the rest
_NAME_BYTES, _SPAN_BYTES = 160, 500  # about, as Python's objects in their dicts


class Table(Protocol):
    """Where the objects go. It is the only holder of their values."""

    @property
    def settings(self) -> Settings: ...

    def holds(self, ids: Sequence[str]) -> Bools: ...

    def find(self, ids: Sequence[str]) -> Floats:
        """The values of held objects, as (objects, attributes, lo and hi)."""


@dataclass(kw_only=True)
class Counts(Totals):
    """The totals, and how many there are now of each of these."""

    keys: int
    spans: int
    open: int
    waiting: int
    left_out: int


class Aggregator:
    """The same calls always give the same groups. Apply each to the table before the next call."""

    def __init__(self, readings: Readings, labels: Labels | None, table: Table) -> None:
        self._table, self._by, self._totals = table, readings.by, Totals()
        self._sweep_at, self._is_stale = FEWEST_TO_SWEEP, False
        self._assemble(Rules.of(readings, labels), Position(), {})

    def _assemble(self, rules: Rules, position: Position, saved: Mapping[str, Any]) -> None:
        keys, classes, spans = json.loads(bytes(saved.get("texts", b"[[], [], []]")))
        self._rules, self._grid = rules, Grid(rules.every)
        self._keys, self._classes = Names(keys), Names(classes)
        self._clock = Clock(rules.every, rules.grace, position, saved)
        self._departures = Departures(saved)
        self._spans = Spans(self._grid, self._keys, self._classes, have_keys=rules.spans_have_keys)
        self._spans.apply(Span(*fields) for fields in spans)
        settings = self._table.settings
        self._windows = Windows(self._grid, self._keys, settings.attributes, settings.categories)
        # The attribute that holds each window's key. A message need not have it as a value.
        is_held_out = self._by is not None and self._by == settings.hold_out
        self._key_column = settings.column("hold_out", str(self._by)) if is_held_out else None
        self._list_pending()

    def _list_pending(self) -> None:
        """The rows that time alone can change, so that a group need not look at the rest."""
        self._open = self._windows.in_state(OPEN)
        self._waiting = self._windows.in_state(WAITING) if self._rules.default else NO_ROWS

    # What it holds

    def counts(self) -> Counts:
        tally = self._windows.tally.tolist()
        now = {"open": tally[OPEN], "waiting": tally[WAITING], "left_out": tally[LEFT_OUT]}
        keys = len(self._keys) - ("" in self._keys)
        return Counts(**vars(self._totals), keys=keys, spans=len(self._spans), **now)

    def spans(self) -> list[Span]:
        return list(self._spans)

    def category_codes(self) -> Floats:
        """Those in the windows that the table does not hold."""
        return self._windows.category_codes()

    def key_texts(self, readings: Group) -> dict[float, str]:
        """By code, the categories that it will make of these readings' keys."""
        if self._key_column is None or readings.ids is None:
            return {}
        return {category_code(key): key for key in dict.fromkeys(readings.ids.tolist())}

    @property
    def nbytes(self) -> int:
        names = _NAME_BYTES * (len(self._keys) + len(self._classes))
        arrays = self._windows.nbytes + self._departures.nbytes + self._clock.nbytes
        return arrays + names + _SPAN_BYTES * len(self._spans)

    @property
    def due_at(self) -> float:
        """The real time from which `process` has work even without readings or spans."""
        if self._is_stale:
            return -inf
        closing = self._clock.first_due(*self._windows.moments(self._open, self._rules.grace))
        waited = self._clock.first_due(*self._windows.moments(self._waiting, self._rules.wait))
        return min(closing, waited)

    def excess_keys(self, readings: Group) -> Bools | None:
        """The rows that would take it past MAX_KEYS, or None if there are none."""
        room = max(MAX_KEYS - len(self._keys), 0)
        if readings.ids is None or len(readings) <= room:
            return None
        keys = readings.ids.tolist()
        refused = set([key for key in dict.fromkeys(keys) if key not in self._keys][room:])
        return np.array([key in refused for key in keys]) if refused else None

    def excess_spans(self, spans: Sequence[Span]) -> list[int]:
        """The numbers of those that would take it past MAX_SPANS."""
        return self._spans.excess(spans, MAX_SPANS)

    # Changing it

    def process(
        self,
        readings: Group | None = None,
        spans: Sequence[Span] = (),
        now: float | None = None,
        *,
        final: bool = False,
    ) -> Group:
        """What the table must do about these. `final` closes every window and ends every wait.

        A reading's id is its key. `now` is the real time, in seconds since 1970.
        """
        if self._extent() >= self._sweep_at:
            self._sweep()
        self._clock.tick(now, is_idle=not readings and not spans)
        relabelled = self._take_spans(spans)
        widened = self.gather(readings) if readings else NO_ROWS
        timed_out = self._end_all() if final else self._time_out()
        objects = self._settle(union(relabelled, widened, timed_out))
        self._drop_excess()
        return objects

    def gather(self, readings: Group) -> Ints:
        """Take in readings and close nothing. Returns the closed rows that they touch."""
        windows, count = self._windows, len(readings)
        if readings.times is None:
            raise RuntimeError("Readings have come without their times.")
        times = np.array(readings.times, np.float64)
        if readings.ids is None or not self._rules.has_keys:
            keys = np.full(count, self._keys.code(""), np.int32)
        else:
            keys = self._keys.encode(readings.ids.tolist())
        start, targets = windows.size, windows.locate(keys, self._grid.indexes(times))
        self._admit(np.arange(start, windows.size))
        states = windows["state"][targets]
        self._recall(closed := union(targets[states != OPEN]))
        windows.merge(targets, readings, times)
        if not self._rules.has_spans:
            classes = self._classes.encode(readings.classes.tolist())
            windows.vote(targets, classes, self._classes.code(""))
        self._clock.follow(windows.rows, targets, times, len(self._keys.texts))
        expired = int(np.count_nonzero(windows["state"][targets] == GONE)) if len(closed) else 0
        self._totals.readings += count
        self._totals.expired_readings += expired
        self._totals.late_readings += int(np.count_nonzero(states != OPEN)) - expired
        return closed

    def _admit(self, new: Ints) -> None:
        windows = self._windows
        if len(new):
            has_left = self._departures.contain(windows.places(new))
            has_left |= self._departures.contain(self._spans.places_of(windows.rows.take(new)))
            windows.mark(new[has_left], GONE)
            windows.fill(opened := new[~has_left], np.nan)
            self._open = np.concatenate([self._open, opened])
            if self._key_column is not None:
                keys = self._keys.decode(windows["key"][opened])
                windows.put(opened, self._key_column, np.array([*map(category_code, keys)]))

    def _recall(self, rows: Ints) -> None:
        """Fetch the values of those that are held. Those that the table has let go are gone."""
        windows = self._windows
        rows = rows[(windows["state"][rows] == HELD) & (windows["slot"][rows] == NO_SLOT)]
        if len(rows):
            ids = windows.ids(rows)
            held = self._table.holds(ids.tolist())
            windows.mark(rows[~held], GONE)
            windows.fill(rows[held], self._table.find(ids[held].tolist()))

    def _take_spans(self, spans: Sequence[Span]) -> Ints:
        """Returns the closed rows whose class may have changed."""
        keys = self._spans.apply(spans)
        is_stale, self._is_stale = self._is_stale, False
        if not (len(keys) or is_stale):
            return NO_ROWS
        concerned = self._windows["state"] != OPEN
        if self._rules.spans_have_keys and not is_stale:
            concerned &= np.isin(self._windows["key"], keys)
        return np.flatnonzero(concerned)

    def _end_all(self) -> Ints:
        self._clock.poll(*self._windows.moments(self._open, self._rules.grace))
        self._windows["waited"][:] = True
        return np.concatenate([self._open, self._waiting])

    def _time_out(self) -> Ints:
        """The open and the waiting rows whose time is up, or that are beyond a limit."""
        windows, clock, rules = self._windows, self._clock, self._rules
        deadlines = windows.moments(self._open, rules.grace)
        clock.poll(*deadlines)
        closes = clock.has_passed(*deadlines)
        staying = np.flatnonzero(~closes)
        if (excess := len(staying) - self._limit(MAX_OPEN)) > 0:
            # Those that are out of step go first, so that a wrong clock harms only its own key.
            in_step = clock.is_in_step(windows.rows.take(self._open[staying]))
            closes[staying[np.argsort(in_step, kind="stable")[:excess]]] = True
            self._totals.closed_early += excess
        waited = clock.has_passed(*windows.moments(self._waiting, rules.wait))
        return np.concatenate([self._open[closes], self._waiting[waited]])

    def _limit(self, windows: int) -> int:
        return min(windows, MAX_VALUES // len(self._windows.attributes))

    def _settle(self, rows: Ints) -> Group:
        """Give each of these rows, which rise, the state that its class calls for."""
        windows = self._windows
        rows, labels = self._judge(rows[windows["state"][rows] != GONE])
        self._recall(rows[labels != windows["label"][rows]])
        is_there = windows["state"][rows] != GONE
        rows, labels = rows[is_there], labels[is_there]
        was_held, is_held = windows["state"][rows] == HELD, labels >= 0
        relabelled = was_held & (labels != windows["label"][rows])
        told = relabelled | (is_held & (~was_held | windows["changed"][rows]))
        objects = self._objects(rows[told], labels[told], was_held[told])
        self._totals.relabelled += int(np.count_nonzero(relabelled))
        windows["label"][rows] = labels
        windows.mark(rows[is_held], HELD)
        windows.mark(rows[labels == MIXED], LEFT_OUT)
        windows.mark(waiting := rows[labels == UNLABELLED], WAITING)
        self._open = windows.still(self._open, OPEN)
        if self._rules.default:
            self._waiting = union(windows.still(self._waiting, WAITING), waiting)
        return objects

    def _judge(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each row's label. It adds the rows whose wait the limit cuts short."""
        windows, rules, labels = self._windows, self._rules, self._labels(rows)
        if not rules.default:
            return rows, labels
        unlabelled, waited = rows[labels == UNLABELLED], windows["waited"]
        waited[unlabelled] |= self._clock.has_passed(*windows.moments(unlabelled, rules.wait))
        waiting = unlabelled[~waited[unlabelled]]
        states = windows["state"][rows]
        others = self._unheld() - np.count_nonzero((states == WAITING) | (states == LEFT_OUT))
        unheld = others + len(waiting) + np.count_nonzero(labels == MIXED)
        if (excess := unheld - self._limit(MAX_WAITING)) > 0:
            oldest = union(np.setdiff1d(self._waiting, rows, True), waiting)[:excess]
            waited[oldest] = True
            self._totals.closed_early += len(oldest)
            labels = self._labels(rows := union(rows, oldest))
        labels[(labels == UNLABELLED) & waited[rows]] = self._classes.code(rules.default)
        return rows, labels

    def _unheld(self) -> int:
        """How many windows have closed, and are not in the table."""
        return int(self._windows.tally[WAITING] + self._windows.tally[LEFT_OUT])

    def _labels(self, rows: Ints) -> Ints:
        windows = self._windows
        if self._rules.has_spans:
            labels = self._spans.labels(windows.rows.take(rows))
        else:
            labels = windows["vote"][rows]
        # An object with no value at all would be similar to every other.
        unheld = np.flatnonzero(windows["state"][rows] != HELD)
        is_missing = np.isnan(windows.values(rows[unheld])[:, :, 0])
        if self._key_column is not None:
            is_missing[:, self._key_column] = True
        labels[unheld[is_missing.all(axis=1)]] = MIXED
        return labels

    def _objects(self, rows: Ints, labels: Ints, was_held: Bools) -> Group:
        windows = self._windows
        retracts = was_held & (labels != windows["label"][rows])
        if (window := self._table.settings.window) and window.age:
            # An upsert that is too late for it replaces nothing, and would leave the old version.
            at = np.flatnonzero(was_held & (labels >= 0))
            rows, labels = np.insert(rows, at, rows[at]), np.insert(labels, at, UNLABELLED)
            retracts = np.insert(retracts, at, False)
        values, deleted = windows.values(rows), labels < 0
        classes = np.full(len(rows), "", object)
        classes[~deleted] = self._classes.decode(labels[~deleted])
        times = self._grid.starts(windows["index"][rows])
        objects = Group(
            values[:, :, 0], values[:, :, 1], classes, windows.ids(rows), times, deleted
        )
        clock_times = self._clock.age_by(windows.rows.take(rows), times)
        return replace(objects, clock_times=clock_times, retracts=retracts)

    def _drop_excess(self) -> None:
        windows = self._windows
        if (excess := self._unheld() - self._limit(MAX_WAITING)) > 0:
            windows.mark(windows.in_state(WAITING, LEFT_OUT)[:excess], GONE)
            self._totals.dropped += excess
            self._waiting = windows.still(self._waiting, WAITING)

    # Forgetting what has left the table

    def _extent(self) -> int:
        return self._windows.size + len(self._keys) + len(self._classes) + len(self._spans)

    def _sweep(self) -> None:
        windows, departures = self._windows, self._departures
        if window := self._table.settings.window:
            held = windows.in_state(HELD)
            windows.mark(held[~self._table.holds(windows.ids(held).tolist())], GONE)
            unheld = np.setdiff1d(windows.in_state(WAITING, LEFT_OUT), self._waiting, True)
            windows.mark(outlived(windows, unheld, window, self._clock), GONE)
        if windows.tally[GONE]:
            gone = windows.places(windows.in_state(GONE))
            windows.compact()
            departures.add(gone, gone + 1j, windows.size)
            self._list_pending()
        if window and self._spans:
            spent, firsts, stops = spent_spans(self._spans, windows, departures, self._clock.time)
            self._spans.apply(span._replace(deleted=True) for span in spent)
            departures.add(firsts, stops, windows.size)  # or a straggler would get the default
        keys, classes = self._spans.codes()
        self._keys.retain(windows["key"], departures.keys, keys)
        self._clock.retain(windows["key"])
        self._classes.retain(windows["vote"], windows["label"], classes)
        self._sweep_at = self._extent() + max(self._extent() // 2, FEWEST_TO_SWEEP)

    # Saving and recovering it

    def state(self) -> tuple[dict[str, Any], Callable[[], Arrays]]:
        """JSON, and a function for the arrays. Neither is affected by later calls."""
        windows = self._windows
        meta = Meta(
            format=FORMAT,
            rules=self._rules,
            attributes=windows.attributes,
            categories=windows.categories,
            clock=self._clock.position,
            totals=self._totals,
            sweep_at=self._sweep_at,
            is_stale=self._is_stale,
        )
        texts = list(self._keys.texts), list(self._classes.texts), self.spans()
        own, rows = (
            self._departures.save() | self._clock.save(),
            windows.freeze(),
        )

        def arrays() -> Arrays:
            return own | rows() | {"texts": np.frombuffer(json.dumps(texts).encode(), np.uint8)}

        return msgspec.to_builtins(meta), arrays

    def restore(self, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """Continue from a state, under the `readings` and `labels` that it was taken with."""
        check_format("The state of the table's readings", meta["format"], FORMAT)
        stored = msgspec.convert(meta, Meta)
        self._totals, self._sweep_at, self._is_stale = (
            stored.totals,
            stored.sweep_at,
            stored.is_stale,
        )
        self._assemble(stored.rules, stored.clock, arrays)
        self._windows.load(arrays, stored.attributes, stored.categories)
        self._list_pending()

    def reconfigure(self, readings: Readings, labels: Labels | None) -> None:
        """Go on under the table's new settings, and a new `grace`, `default` or `wait`.

        The next call of `process` returns what follows from them.
        """
        old, new = self._rules, Rules.of(readings, labels)
        if msgspec.structs.replace(old, grace=new.grace, default=new.default, wait=new.wait) != new:
            raise RuntimeError("The windows that are stored do not fit the new settings.")
        meta, arrays = self.state()
        changed = {"rules": msgspec.to_builtins(new), "is_stale": self._is_stale or new != old}
        self.restore(meta | changed, arrays())
