"""What readings and spans become, by the definition. This module imports nothing from streamred.

Times are whole seconds. A reading is (key, time, {attribute: (lo, hi)}, class), and a span is
(key, start, end, class).
"""

from collections import defaultdict
from datetime import UTC, datetime


def label(key, start, every, spans, default):
    own = [span for span in spans if span[0] in (key, "")]
    seconds = [
        {decision for _, first, end, decision in own if first <= second < end}
        for second in range(start, start + every)
    ]
    if not any(seconds):
        return default
    return min(seconds[0]) if all(len(s) == 1 and s == seconds[0] for s in seconds) else None


def table(readings, every, categories=(), spans=None, default=None):
    """By id, each object's values and class."""
    windows, objects = defaultdict(list), {}
    for reading in readings:
        windows[reading[0], reading[1] // every * every].append(reading)
    for (key, start), inside in windows.items():
        values = {}
        for name in {name for _, _, read, _ in inside for name in read}:
            found = [(time, read[name]) for _, time, read, _ in inside if name in read]
            lows, highs = zip(*(bounds for _, bounds in found), strict=True)
            values[name] = max(found)[1] if name in categories else (min(lows), max(highs))
        if spans is None:
            votes = {decision for *_, decision in inside}
            decision = min(votes) if len(votes) == 1 else None
        else:
            decision = label(key, start, every, spans, default)
        if decision and values:
            stamp = datetime.fromtimestamp(start, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            objects[f"{key}@{stamp}" if key else stamp] = values, decision
    return objects
