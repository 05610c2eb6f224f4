"""The spans that stand, and the class that they give each window."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf

import numpy as np

from streamred.model.arrays import Ints
from streamred.model.settings.readings import Span
from streamred.readings.grid import Grid, Places, microseconds, places
from streamred.readings.names import Names
from streamred.readings.windows import MIXED, UNLABELLED, Rows

Identity = str | tuple[str, float, str]


def _identity(span: Span) -> Identity:
    """Without an id, a span that is sent again with its end must still close the open one."""
    return span.id or (span.key, span.start, span.decision)


class Spans:
    def __init__(self, grid: Grid, keys: Names, classes: Names, *, have_keys: bool) -> None:
        self.have_keys = have_keys  # otherwise each holds for every key
        self._grid, self._keys, self._classes = grid, keys, classes
        self._spans: dict[Identity, Span] = {}
        self._by_key: dict[str, dict[Identity, Span]] = {}
        # From each edge until the next, windows have its label. The first is before every key.
        self._edges, self._labels = places([-1], [0]), np.array([UNLABELLED], np.int32)

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans.values())

    def excess(self, spans: Iterable[Span], limit: int) -> list[int]:
        """The numbers of those that would take it past the limit."""
        added = (
            (n, _identity(span)) for n, span in enumerate(self._keyed(spans)) if not span.deleted
        )
        new = {number: name for number, name in added if name not in self._spans}
        refused = set(list(dict.fromkeys(new.values()))[max(limit - len(self), 0) :])
        return [number for number, name in new.items() if name in refused]

    def _keyed(self, spans: Iterable[Span]) -> Iterable[Span]:
        return spans if self.have_keys else (span._replace(key="") for span in spans)

    def apply(self, spans: Iterable[Span]) -> Ints:
        """Add, correct and withdraw. Returns the codes of the keys whose spans have changed."""
        changed: set[str] = set()
        for span in self._keyed(spans):
            old = self._spans.get(name := _identity(span))
            if span == old or (old and not span.id and not span.deleted and _outranks(old, span)):
                continue
            if old:
                del self._spans[name], self._by_key[old.key][name]
                changed.add(old.key)
            if not span.deleted:
                self._spans[name] = self._by_key.setdefault(span.key, {})[name] = span
                changed.add(span.key)
        keys = self._keys.encode(sorted(changed))
        if changed:
            self._redraw(keys)
        return keys

    def places_of(self, windows: Rows) -> Places:
        """Where the spans of these windows are."""
        return places(windows["key"] if self.have_keys else self._keys.code(""), windows["index"])

    def labels(self, windows: Rows) -> Ints:
        """Each window's class, or UNLABELLED or MIXED."""
        return self._labels[self._edges.searchsorted(self.places_of(windows), "right") - 1]

    def codes(self) -> tuple[Ints, Ints]:
        """Those of the keys, and of the classes, that are in use here."""
        classes = self._classes.encode([span.decision for span in self])
        return self._keys.encode(list(self._by_key)), classes

    def _redraw(self, keys: Ints) -> None:
        steps: list[tuple[int, int, int]] = []
        for code in np.sort(keys).tolist():
            key = self._keys.texts[code] or ""
            if self._by_key[key]:
                steps += [(code, *step) for step in self._steps(self._by_key[key].values())]
            else:
                del self._by_key[key]
        codes, indexes, labels = np.array(steps, np.int64).reshape(-1, 3).T
        others, edges = ~np.isin(self._edges.real, keys), places(codes, indexes)
        before = self._edges[others].searchsorted(edges)
        self._edges = np.insert(self._edges[others], before, edges)
        self._labels = np.insert(self._labels[others], before, labels)

    def _steps(self, spans: Iterable[Span]) -> Iterator[tuple[int, int]]:
        """One key's edges, as a window's index and the label from there on."""
        touching: Counter[int] = Counter()  # changes in the number of stretches that touch
        covering: Counter[int] = Counter()  # and in the sum of 1 + class of those that cover
        for decision, start, end in _stretches(spans):
            code = self._classes.code(decision)
            first, stop = self._grid.touched(start, end)
            touching[first] += 1
            touching[stop] -= 1
            first, stop = self._grid.covered(start, end)
            if first < stop:
                covering[first] += 1 + code
                covering[stop] -= 1 + code
        count = total = 0
        for index in sorted(touching.keys() | covering.keys()):
            count, total = count + touching[index], total + covering[index]
            yield index, total - 1 if count == 1 and total else MIXED if count else UNLABELLED


def _outranks(old: Span, new: Span) -> bool:
    """Of two without an id, whatever their order: one that has ended, and then the longer."""
    return old.end < inf and not old.end < new.end < inf


def _stretches(spans: Iterable[Span]) -> Iterator[tuple[str, int, int]]:
    """Spans of one class that meet or overlap make one stretch. Times are in microseconds."""
    ordered = sorted(spans, key=lambda span: (span.decision, span.start))
    times = microseconds([(span.start, span.end) for span in ordered]).tolist()
    decision, (start, end) = ordered[0].decision, times[0]
    for span, (next_start, next_end) in zip(ordered, times, strict=True):
        if span.decision != decision or next_start > end:
            yield decision, start, end
            decision, start, end = span.decision, next_start, next_end
        end = max(end, next_end)
    yield decision, start, end
