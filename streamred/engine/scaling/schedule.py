"""When a stream's choice of attributes is reviewed.

A review is due when the table has been renewed, and sooner for the sake of one class: when the
class is new and growing, or when its newest objects are confused far more often than its others.
"""

import numpy as np

from streamred.engine.regions import Regions
from streamred.engine.scaling.stored import StoredSchedule
from streamred.engine.selection.sample import OBJECTS
from streamred.engine.storage.store import Store
from streamred.jit.kernels import kernel
from streamred.model.arrays import NO_ROWS, Bools, Floats, Ints

LEAST_RENEWAL = 32  # objects
# Past this size a review's sample is full, and more objects of the same kind tell it nothing new.
AMPLE = 4 * OBJECTS
MILESTONES = np.array([16, 32, 64, 96])  # of a class's size; the last is within its first hundred
# A CUSUM chart for each class: an object adds 1 if it is confused, less an allowance.
SLACK = 0.2  # the allowance is this far from the class's usual rate towards 1
FIRST_ALARM = 12.0  # about 16 confused objects in a row; each later alarm takes twice as many
MOST_FOCUS = 128  # rows of one alarm
# Alarms are rationed, since a drifting table could raise one for every few objects.
MOST_ALARMS = 16
ALARMS_PER_RENEWAL = 32


_ALLOWANCE, _SUM, _ALARM, _SINCE = range(4)  # a chart's columns; the last is an object's number


class ReviewSchedule:
    def __init__(self, store: Store, regions: Regions, stored: StoredSchedule | None) -> None:
        self._store, self._regions = store, regions
        stored = stored or StoredSchedule(0, [], [], MOST_ALARMS, 0, 0)
        # Both are as of the last review.
        self._seen, self._sizes = stored.seen, np.array(stored.sizes, np.int64)
        self._charts = np.array(stored.charts, np.float64).reshape(-1, 4)
        self._alarms_left = stored.alarms_left
        self._renew_at, self._held = stored.renew_at, stored.held

    def save(self) -> StoredSchedule:
        by_class = self._sizes.tolist(), self._charts.tolist()
        return StoredSchedule(self._seen, *by_class, self._alarms_left, self._renew_at, self._held)

    def is_renewed(self) -> bool:
        """Whether as many objects have come as were held, or half of them have gone.

        An ample table that keeps its old objects is given three times as many new ones.
        """
        store, held = self._store, self._held
        is_growing = held >= AMPLE and 2 * store.held > 3 * held
        return store.seen >= self._renew_at + 2 * held * is_growing or 2 * store.held < held

    def has_grown_class(self) -> bool:
        store = self._store
        if store.seen - self._seen < len(self._sizes):  # or very many classes would never rest
            return False
        now = self._class_sizes()
        before = np.append(self._sizes, np.zeros(len(now) - len(self._sizes), np.int64))
        passed = np.digitize(now, MILESTONES) > np.digitize(before, MILESTONES)
        # The whole table's growth is a renewal, so a class has to outgrow it.
        growth = max(3, 1.5 * store.held / max(before.sum(), 1))
        return bool((passed | ((before >= MILESTONES[-1]) & (now >= growth * before))).any())

    def alarm(self, new_rows: Ints) -> Ints:
        """The newest rows of a class that the reduct has begun to confuse, or else none."""
        store = self._store
        rows = new_rows[store.alive[new_rows]]
        self._add_charts()
        confused = ~self._regions.in_reduct_region(rows)
        label = _chart(self._charts, store.labels[rows], confused, store.numbers[rows])
        earned = ALARMS_PER_RENEWAL * len(rows) / max(store.held, 1)
        self._alarms_left = min(self._alarms_left + earned, MOST_ALARMS)
        if label < 0 or self._alarms_left < 1:
            return NO_ROWS
        self._alarms_left -= 1
        self._charts[label, _ALARM] = 2 * self._charts[label, _SUM]
        rows = store.living()
        recent = store.numbers[rows] >= self._charts[label, _SINCE]
        return np.compress(recent & (store.labels[rows] == label), rows)[-MOST_FOCUS:]

    def note_review(self) -> None:
        store = self._store
        if self.is_renewed():
            self._renew_at, self._held = store.seen + max(store.held, LEAST_RENEWAL), store.held
        self._seen, self._sizes = store.seen, self._class_sizes().copy()

    def note_usual_rates(self) -> None:
        """Take each class's present share of confused objects as its usual one."""
        store, rows, sizes = self._store, self._store.living(), self._class_sizes()
        confused = rows[~self._regions.in_reduct_region(rows)]
        rates = np.bincount(store.labels[confused], minlength=len(sizes)) / np.maximum(sizes, 1)
        self._add_charts()
        self._charts[:, _ALLOWANCE] = rates + SLACK * (1 - rates)

    def _add_charts(self) -> None:
        """A new class has no usual rate yet, so its chart is silent. Its size brings a review."""
        if new := len(self._store.classes.names) - len(self._charts):
            self._charts = np.concatenate([self._charts, np.tile([1, 0, FIRST_ALARM, 0], (new, 1))])

    def _class_sizes(self) -> Ints:
        return self._store.counts[: len(self._store.classes.names)]


@kernel
def _chart(charts: Floats, labels: Ints, confused: Bools, numbers: Ints) -> int:
    """Enter new objects. Returns a class of theirs whose chart is at its alarm, or -1."""
    for place in range(len(labels)):
        chart = charts[labels[place]]
        if chart[_SUM] == 0:
            chart[_ALARM], chart[_SINCE] = FIRST_ALARM, numbers[place]
        chart[_SUM] = max(chart[_SUM] + confused[place] - chart[_ALLOWANCE], 0)
    for label in labels:
        if charts[label, _SUM] >= charts[label, _ALARM]:
            return int(label)
    return -1
