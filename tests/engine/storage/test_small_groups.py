"""A small group costs the same in a table of any size."""

import tracemalloc

import numpy as np
import pytest

from streamred import Reducer, Window
from streamred.engine.index import matching
from streamred.engine.storage import lookup
from streamred.engine.storage.heaps import Heaps
from streamred.engine.storage.lookup import Multimap
from streamred.engine.storage.store import Store
from streamred.model.group import Group
from streamred.model.results import Work
from tests.engine.tables import add_at

HELD, CALLS = 100_000, 60
CASES = {
    "by id": None,
    "by number": None,
    "count": Window(objects=HELD),
    "count per class": Window(objects=HELD // 2, per_class=True),
    "age": Window(age=HELD),
    "age per class": Window(age=HELD, per_class=True),
    "both per class": Window(age=2 * HELD, objects=HELD // 2, per_class=True),
}


def add(reducer, start, stop, *, with_ids):
    """Neighbours are rivals. One pair in five is in the boundary, and `a` loses another."""
    numbers = np.arange(start, stop)
    pairs, sides = np.divmod(numbers, 2)
    a, b = pairs + sides / 2 * (pairs % 5 > 1), sides * (pairs % 5 == 1)
    points = np.column_stack([a, b])
    reducer.add(points, points, sides, numbers + 1 if with_ids else None, numbers)


@pytest.mark.parametrize("case", CASES)
def test_objects_leave_without_a_scan(case, monkeypatch):
    """The counter sees only the loops that report to it. But a scan also allocates a byte a row."""
    reducer = Reducer(["a", "b"], alpha=0.5, tolerance=0.3, keep=["a"], window=CASES[case])
    add(reducer, 0, HELD, with_ids=case == "by id")
    peaks = []

    def search(*arguments, real=matching.search):
        """It reserves room for every pair, and touches none of it."""
        peaks.append(tracemalloc.get_traced_memory()[1])
        pairs, *counts = real(*arguments)
        pairs = pairs.copy()
        tracemalloc.reset_peak()
        return pairs, *counts

    def call(number):
        peaks.clear()
        add(reducer, reducer.seen, reducer.seen + 1, with_ids=case == "by id")
        if case.startswith("by"):
            reducer.remove(1 + 1001 * number)
        return max([*peaks, tracemalloc.get_traced_memory()[1]])

    for number in range(4):  # the first may build an index
        call(number)
    monkeypatch.setattr(matching, "search", search)
    visited, allocated = reducer.work.rows_visited, []
    for number in range(4, 4 + CALLS):
        tracemalloc.start()
        allocated.append(call(number))
        tracemalloc.stop()
    summary = reducer.summary()
    assert summary.objects == HELD and 0.7 < summary.kept < 0.8 and summary.dependency < 0.81
    assert CALLS <= reducer.work.rows_visited - visited < 10 * CALLS
    assert np.percentile(allocated, 80) < HELD / 2


def test_a_table_that_never_deletes_keeps_no_index():
    reducer = Reducer(["a", "b"], alpha=0.5, tolerance=0.3, keep=["a"])
    add(reducer, 0, 2000, with_ids=True)
    assert reducer.work.rows_visited == 0
    before = reducer.memory_bytes()
    reducer.remove("no such id")
    assert 2000 * 16 <= reducer.memory_bytes() - before <= 2000 * 32


def test_ids_that_share_a_hash_are_deleted_apart(monkeypatch):
    monkeypatch.setattr(lookup, "hash", lambda _: 1, raising=False)
    reducer = Reducer(["a"])
    add_at(reducer, [0])
    add_at(reducer, [0] * 4, ["x", "y", "x", "z"])
    for name, left in ("x", [1, "y", "z"]), (2**70, [1, "y", "z"]), ("y", [1, "z"]), (1, ["z"]):
        reducer.remove(name)
        assert reducer.names() == left


def test_a_multimap_against_a_dict():
    random, multimap, naive = np.random.default_rng(0), Multimap(), {}
    for _ in range(300):
        keys = 64 * random.integers(-40, 40, random.integers(12))  # many share a bucket
        rows = random.integers(1000, size=len(keys))
        if random.random() < 0.6:
            multimap.add(keys, rows)
            for key, row in zip(keys, rows, strict=True):
                naive.setdefault(key, []).append(row)
        else:
            expected = {row for key in keys for row in naive.pop(key, [])}
            assert multimap.take(keys).tolist() == sorted(expected)


def test_heaps_against_sorting():
    random, store = np.random.default_rng(0), Store(Reducer(["a"]).settings)
    heaps, keys = Heaps(store, Work(), per_class=True), np.empty(0)
    for turn in range(60):
        start, points = store.size, np.zeros((count := random.choice([3, 20, 900]), 1))
        store.append(Group(points, points, np.arange(count) % 3))
        keys = np.append(keys, start + np.arange(count) + turn % 2 * random.normal(0, 500, count))
        heaps.push(np.arange(start, store.size, dtype=np.int32), keys[start:])
        store.kill(store.living()[random.random(store.held) < 0.1])
        queues = [
            sorted((row for row in store.living() if store.labels[row] == label), key=keys.item)
            for label in range(3)
        ]
        assert heaps.first().tolist() == [queue[0] for queue in queues if queue]
        counts, limits = random.integers(400, size=3), start + random.normal(0, 500, 3)
        firsts = zip(queues, counts, limits, strict=True)
        expected = [row for queue, n, limit in firsts for row in queue[:n] if keys[row] <= limit]
        rows = heaps.pop(limits, counts)
        assert rows.tolist() == expected
        store.kill(rows)
