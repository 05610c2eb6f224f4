"""Which windows and spans the table's `window` has made needless, so that memory stays bounded."""

import numpy as np

from streamred.model.arrays import Ints
from streamred.model.settings.readings import Span
from streamred.model.settings.reduct import Window
from streamred.readings.clock import Clock
from streamred.readings.departures import Departures
from streamred.readings.grid import Places, microseconds, places
from streamred.readings.spans import Spans
from streamred.readings.windows import HELD, Windows


def outlived(windows: Windows, unheld: Ints, window: Window, clock: Clock) -> Ints:
    """Of rows without a class, those that would have left the table by now if they had one."""
    is_old = np.zeros(len(unheld), np.bool_)
    if window.objects:
        held = windows.in_state(HELD)
        is_old |= len(held) - held.searchsorted(unheld) >= window.objects
    if window.age:
        is_old |= clock.has_surely_passed(*windows.moments(unheld, window.age))
    return unheld[is_old]


def spent_spans(
    spans: Spans, windows: Windows, departures: Departures, time: float
) -> tuple[list[Span], Places, Places]:
    """Those that had ended by `time`, of which no window is left, and after which one has left.

    Also returns the runs of windows that they touched.
    """
    ended = [span for span in spans if span.end <= time]
    keys = windows.keys.encode([span.key for span in ended])
    bounds = microseconds([(span.start, span.end) for span in ended]).reshape(-1, 2)
    first, stop = windows.grid.touched(*bounds.T)
    firsts, stops = places(keys, first), places(keys, stop)
    remaining = np.sort(spans.places_of(windows.rows))
    newest = departures.newest(len(windows.keys.texts))
    is_spent = (newest[keys] if spans.have_keys else newest.max()) >= stop
    is_spent &= remaining.searchsorted(firsts) == remaining.searchsorted(stops)
    runs = is_spent & (first < stop)
    return [ended[number] for number in np.flatnonzero(is_spent)], firsts[runs], stops[runs]
