"""What the aggregator forgets under a table's window, and what it does at its limits."""

from math import inf

import pytest

from streamred.model.settings.readings import Span
from streamred.readings import aggregator, departures
from tests.readings.rig import Rig, scan

WINDOWS = [20, {"age": 3600}, {"objects": 10, "per_class": True}]


@pytest.fixture(autouse=True)
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr(aggregator, "FEWEST_TO_SWEEP", 8)


def saved_bytes(rig):
    return sum(array.nbytes for array in rig.aggregator.state()[1]().values())


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("default", ["none", None])
def test_memory_does_not_grow_with_time_under_a_window(window, default, monkeypatch):
    monkeypatch.setattr(departures, "REMEMBERED", 10)
    rig, sizes = Rig(labels={"default": default}, window=window), []
    for start in range(0, 120_000, 600):
        keys = "a", f"batch{start}"
        spans = [Span(key, start + 30, start + 300, "leak") for key in keys]
        rig.send([scan(key, start + s) for s in range(0, 600, 30) for key in keys], spans)
        sizes.append(saved_bytes(rig))
    assert max(sizes[100:]) < 1.2 * max(sizes[:100])
    assert rig.counts.spans < 40
    assert rig.counts.expired_readings == 0
    assert "leak" in rig.classes().values()


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("minutes", [70, 200])
def test_a_reading_for_an_object_that_has_left_is_counted_and_dropped(window, minutes):
    rig = Rig(window=window)
    for minute in range(minutes):
        rig.send([scan("a", 60 * minute)])
    before = rig.held()
    assert rig.send([scan("a", 5, 9.0), scan("a", 6, 9.0)], final=False) == []
    assert rig.held() == before
    assert rig.counts.expired_readings == 2


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("error", [-(10**6), 10**9])
def test_a_wrong_clock_costs_no_key_its_readings_or_its_labels(window, error):
    rig = Rig(labels={"default": "none"}, window=window)
    spans = [Span("a", 60 * minute + 30, 60 * minute + 120, "leak") for minute in range(0, 99, 3)]
    rig.send([scan("a", 0), scan("b", 0), scan("a", error)], spans)
    for second in range(0, 6000, 30):
        rig.send([scan("a", second), scan("b", second), scan("z", second + error)])
    assert rig.counts.expired_readings <= 200 * (error < 0)  # z's own are older than the window
    rig.send(spans=[Span("a", 5760, 5820, "leak")])
    assert {"a@36": "leak", "a@37": "leak", "b@37": "none"}.items() <= rig.classes().items()


def test_held_objects_values_are_not_kept_twice():
    rig = Rig()
    rig.send([scan("a", 60 * minute) for minute in range(100)])
    assert len(rig.table) == 98
    assert len(rig.aggregator.state()[1]()["values"]) == 2


def test_open_windows_beyond_the_limit_close_early_and_lose_nothing(monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_OPEN", 3)
    rig = Rig()
    rig.send([scan("a", 0), scan("b", 0), scan("c", 0), scan("z", 10**9)])
    assert [*rig.classes()] == ["z@46"]
    rig.send([scan("d", 1), scan("a", 1, 2.0)])
    assert rig.held()["a@1970-01-01T00:00:00Z"][0] == {"flow": (1.0, 2.0)}
    assert (rig.counts.open, rig.counts.closed_early) == (3, 2)


def test_beyond_the_limit_the_oldest_wait_no_longer(monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_WAITING", 3)
    rig = Rig(labels={"default": "none", "wait": "1d"})
    for minute in range(7):
        rig.send([scan("a", 60 * minute)])
    assert rig.classes() == {"a@00": "none", "a@01": "none"}
    assert (rig.counts.waiting, rig.counts.closed_early, rig.counts.dropped) == (3, 2, 0)


def test_without_a_default_they_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_WAITING", 3)
    rig = Rig(labels={})
    rig.send([scan("a", 60 * minute) for minute in range(7)])
    rig.send(spans=[Span("a", 0, inf, "leak")])
    assert [*rig.classes()] == ["a@02", "a@03", "a@04"]
    assert rig.counts.dropped == 2


def test_only_new_keys_and_new_spans_are_beyond_their_limits(monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_KEYS", 2)
    monkeypatch.setattr(aggregator, "MAX_SPANS", 2)
    rig, span = Rig(labels={}), Span("a", 0, 9, "leak", "w1")
    rig.send([scan("a", 0)], [span])
    excess = rig.aggregator.excess_keys(rig.group([scan(key, 0) for key in "bcab"]))
    assert excess.tolist() == [False, True, False, False]
    spans = [span._replace(id=name) for name in ("w2", "w3", "w1", "w2")]
    assert rig.aggregator.excess_spans([*spans, span._replace(id="w4", deleted=True)]) == [1]
