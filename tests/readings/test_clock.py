"""When windows close, with keys that fall silent and clocks that are wrong."""

from math import inf

import pytest

from streamred.model.settings.readings import Span
from tests.readings.rig import Rig, scan, short

START, DAY = 1_798_761_600, 86_400


def closings(rig, steps, live=False):
    """For each window, the true times at which the table got it."""
    told = {}
    for second, readings in steps:
        for name, _ in rig.send(readings, now=START + second if live else None):
            told.setdefault(name, []).append(second)
    return told


def on_time(keys, minutes):
    return {
        f"{key}@2027-01-01T00:{minute:02}:00Z": [60 * minute + 90]
        for key in keys
        for minute in range(minutes)
    }


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("keys", ["a", "abc"])
@pytest.mark.parametrize("error", [-START, -DAY, -100, 45, 100, DAY, 70 * 365 * DAY])
def test_a_key_with_a_wrong_clock_closes_no_other_window_early(error, keys, live):
    steps = [
        (second, [scan(key, START + second + error * (key == "z"), second)])
        for second in range(0, 220, 10)
        for key in "z" + keys
    ]
    told = closings(Rig(), steps, live)
    assert {name: at for name, at in told.items() if name[0] != "z"} == on_time(keys, 3)
    own = [at for name, at in told.items() if name[0] == "z"]
    assert len(own) >= 2
    # Its very first reading, a little behind the next, looks like that of a key that fell silent.
    assert all(len(at) == 1 for at in own[error == -100 :])


@pytest.mark.parametrize("error", [-DAY, 600, DAY])
def test_nor_does_a_burst_of_hours_from_it(error):
    steps = [(second, [scan("a", START + second, second)]) for second in range(0, 220, 10)]
    steps.insert(4, (30, [scan("z", START + error + second) for second in range(0, 7200, 10)]))
    told = closings(Rig(), steps)
    assert {name: at for name, at in told.items() if name[0] == "a"} == on_time("a", 3)


@pytest.mark.parametrize(("others", "by"), [("b", 200), ("bc", 90)])
def test_a_silent_key_is_closed_by_the_progress_of_the_others(others, by):
    steps = [
        (second, [scan(key, START + second) for key in others + "a" * (second < 30)])
        for second in range(0, 300, 10)
    ]
    [closed] = closings(Rig(), steps)["a@2027-01-01T00:00:00Z"]
    assert 90 <= closed <= by + 10


def test_a_stray_window_from_the_future_is_closed_too():
    rig = Rig()
    rig.send([scan("a", START), scan("b", START), scan("a", START + DAY)])
    for second in range(0, 400, 10):
        rig.send([scan("a", START + second), scan("b", START + second)])
    assert "a@2027-01-02T00:00:00Z" in rig.held()


def test_a_stream_that_stops_is_closed_by_the_real_time():
    rig = Rig(labels={"default": "none", "wait": "5m"})
    assert rig.aggregator.due_at == inf
    rig.send([scan("a", 50)], now=START)
    assert rig.aggregator.due_at == pytest.approx(START + 40, abs=0.01)
    rig.send(now=START + 39)
    assert rig.counts.open == 1
    rig.send(now=rig.aggregator.due_at)
    assert (rig.counts.open, rig.counts.waiting) == (0, 1)
    assert rig.aggregator.due_at == pytest.approx(START + 310, abs=0.01)
    assert [short(name) for name, _ in rig.send(now=rig.aggregator.due_at)] == ["a@00"]
    assert rig.aggregator.due_at == inf


def test_an_outage_of_the_reader_is_no_silence():
    rig = Rig()
    rig.send([scan("a", START), scan("b", START)], now=START)
    assert rig.send([scan("a", START + 1)], now=START + DAY) == []


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("pause", [0, DAY])
def test_keys_that_follow_one_another_are_closed_and_move_the_age_window(size, pause):
    rig, length = Rig(window={"age": 3600}, labels={"default": "none", "wait": 120}), 600 + pause
    readings = [
        scan(f"run{n}", START + n * length + s) for n in range(200) for s in range(0, 600, 20)
    ]
    for start in range(0, len(readings), size):
        rig.send(readings[start : start + size])
    assert rig.counts.open <= (size // 10 + 10 if pause else 3)
    rig.send(final=True)
    held = {name.partition("@")[0] for name in rig.held()}
    assert "run199" in held
    assert held <= {f"run{n}" for n in range(198 if pause else 194, 200)}


def test_late_labels_for_a_key_that_is_ahead_do_not_empty_the_age_window():
    rig = Rig(window={"age": 3600}, labels={"default": "none"})
    for second in range(0, 7200, 600):
        times = range(START + second, START + second + 600, 30)
        readings = [scan(key, time + DAY * (key == "z")) for time in times for key in "zab"]
        rig.send(readings, now=START + 9 * DAY)
    before = set(rig.held())
    assert len(rig.send(spans=[Span("z", 0, inf, "leak")], now=START + 9 * DAY)) > 100
    assert {name for name in before if name[0] != "z"} <= set(rig.held())


def others_held(keys, error, wait, live):
    """After each step, the objects of the keys whose clocks are right. Labels come late."""
    rig, held = Rig(labels={"default": "none", "wait": wait}, window={"age": 1500}), []
    for second in range(START, START + 3000, 60):
        times, now = range(second, second + 60, 20), second + 60 if live else START + 9 * DAY
        rig.send([scan(k, t + error * (k == "z")) for t in times for k in keys], now=now)
        if second % 600 == 300:
            own = second + error
            spans = Span("a", second - 900, second, str(second), "1"), Span("z", 0, own, "up", "2")
            rig.send(spans=spans, now=now)
        held.append({name for name in rig.classes() if name[0] != "z"})
    return held


@pytest.mark.parametrize(("wait", "live"), [(0, False), (600, True)])
@pytest.mark.parametrize(("keys", "errors"), [("abc", [60, 200, 1200, -1200]), ("a", [200, 1200])])
def test_a_wrong_clock_changes_nothing_of_the_others_age_window(keys, errors, wait, live):
    alone = others_held(keys, 0, wait, live)
    assert "a@00" not in alone[-1] and len(alone[-1]) > 15
    for error in errors:
        assert others_held("z" + keys, error, wait, live) == alone, error


def test_keys_that_follow_one_another_are_closed_though_partitions_scramble_them():
    readings = [scan(f"run{s // 3000}", START + s) for s in range(0, 30_000, 10)]
    chunks = [readings[start : start + 50] for start in range(0, len(readings), 50)]
    for start in range(0, len(chunks), 6):
        chunks[start : start + 6] = [chunks[start + n] for n in (0, 3, 1, 4, 2, 5)]
    rig = Rig()
    rig.send([reading for chunk in chunks for reading in chunk])
    assert sum(name[:4] < "run8" for name in rig.held()) == 8 * 50
