"""The age window under late records and wrong clocks."""

import numpy as np
import pytest

from streamred import Reducer, Window
from streamred.model.errors import DataError
from tests.engine.tables import add_at, reopened

NOW, DAY, YEAR = 1.8e9, 86_400, 3.2e7


def table(age, per_class=False, objects=None):
    return Reducer(["a"], window=Window(objects, age, per_class))


def held_times(reducer):
    return reducer.held().times.tolist()


@pytest.mark.parametrize("now", [None, NOW])
@pytest.mark.parametrize("per_class", [False, True])
def test_no_number_of_late_records_costs_an_object(now, per_class):
    reducer = table(7 * DAY, per_class)
    add_at(reducer, np.linspace(NOW - 6 * DAY, NOW, 50_000), now=now)
    add_at(reducer, np.linspace(NOW - 40 * DAY, NOW - 8 * DAY, 60_000), now=now)
    assert np.count_nonzero(reducer.held().times >= NOW - 6 * DAY) == 50_000
    add_at(reducer, [NOW] * 5, now=now)
    # Without the real time, the clock goes back to them once they outnumber the objects.
    assert (len(reducer), reopened(reducer).late_records) == (50_005, 60_000 if now else 46_875)


@pytest.mark.parametrize("now", [None, NOW])
def test_nor_does_a_backlog_that_follows_the_first_burst(now):
    reducer = table(7 * DAY)
    add_at(reducer, [NOW] * 100, now=now)
    add_at(reducer, np.linspace(NOW - 40 * DAY, NOW - 8 * DAY, 2000), now=now)
    add_at(reducer, [NOW] * 5, now=now)
    assert held_times(reducer).count(NOW) == 105


# How far the stream is behind the real time, and how far the producer is ahead of the stream.
# What is left out cannot be told from a stream that is in order.
AHEAD = [(0, 200), (0, 1800), (0, YEAR), (7200, 1800), (7200, YEAR), (YEAR, 1800), (None, 1800)]


@pytest.mark.parametrize(("lag", "ahead"), AHEAD)
@pytest.mark.parametrize("count", [5, 50_000])
@pytest.mark.parametrize("place", [0, 17])
@pytest.mark.parametrize("per_class", [False, True])
def test_a_producer_that_is_ahead_costs_nothing_and_its_objects_leave(
    lag, ahead, count, place, per_class
):
    """Beside a twin that never hears from it. The class "rare" has only early objects."""
    reducer, twin = table(600, per_class), table(600, per_class)
    for step in range(50):
        times = NOW + 40 * step + np.arange(40.0)
        now = None if lag is None else times[-1] + lag
        if step == place:
            wrong = times[-1] + ahead + np.arange(count) / 5000
            add_at(reducer, wrong, ["wrong"] * count, now=now)
        for one in reducer, twin:
            add_at(one, times, ["good"] * 40, "rare" if step < 1 else "x", now)
        if step in (place, place + 2, place + 9, place + 16):
            held = reducer.held()
            assert held.times[held.ids == "good"].tolist() == held_times(twin)
    assert reducer.late_records == 0
    if place or (lag is not None and lag < ahead):  # else the others might be the late ones
        assert held_times(reducer) == held_times(twin)


def test_nor_one_whose_times_look_live_in_a_backlog():
    reducer, good = table(600), NOW - 1800 + np.arange(-600.0, 90)
    add_at(reducer, good[:600], now=NOW)
    add_at(reducer, [*[NOW] * 500, *good[600:]], now=NOW)
    assert [time for time in held_times(reducer) if time < NOW] == good[90:].tolist()


@pytest.mark.parametrize("ahead", [200, YEAR])
def test_nor_does_it_move_the_window_of_a_rare_class(ahead):
    reducer = table(600, per_class=True)
    add_at(reducer, [NOW - 500] * 3, label="rare", now=NOW - 500)
    add_at(reducer, NOW + np.arange(-500.0, 0), now=NOW)
    add_at(reducer, [NOW + ahead] * 5, label="rare", now=NOW)
    for now in NOW + np.arange(1, 2000, 100):
        add_at(reducer, [now], now=now)
    assert held_times(reducer)[:3] == [NOW - 500] * 3


def test_a_lone_producer_that_is_ahead_gets_a_window_of_real_time():
    reducer = table(600)
    add_at(reducer, [NOW] * 5, now=NOW)
    for now in NOW + np.arange(0, 3000, 100):
        add_at(reducer, [now + YEAR], now=now)
    assert held_times(reducer) == [NOW] * 5 + [NOW + YEAR + s for s in range(2400, 3000, 100)]


@pytest.mark.parametrize("error", [-2, 2, -3600, 3600, -NOW, YEAR])
@pytest.mark.parametrize("wrong_steps", [range(200), range(100), range(80, 90), range(80, 200)])
def test_a_wrong_real_time_costs_no_object(error, wrong_steps):
    reducer = table(600)
    for step in range(200):
        times = NOW + 10 * step + np.arange(10.0)
        add_at(reducer, times, now=times[-1] + error * (step in wrong_steps))
        inside = np.arange(max(NOW, times[-1] - 599), times[-1] + 1)
        assert np.isin(inside, reducer.held().times).all()
    assert len(reducer) <= 610


@pytest.mark.parametrize("now", [None, NOW])
@pytest.mark.parametrize("stray", [NOW, NOW + YEAR])
def test_a_replay_expires_by_its_own_times_over_a_pause_and_past_a_stray_record(now, stray):
    reducer, start = table(100), NOW - YEAR
    add_at(reducer, start + np.arange(300.0), now=now)
    add_at(reducer, [stray], now=now)
    assert len(reducer) == 101
    add_at(reducer, start + DAY + np.arange(1.0), now=now)
    add_at(reducer, start + DAY + np.arange(1.0, 30), now=now)
    assert [time - start - DAY for time in held_times(reducer) if time != stray] == [*range(30)]


def test_a_live_stream_is_followed_over_a_pause_after_five_records():
    reducer = table(600)
    add_at(reducer, [NOW] * 50, now=NOW)
    add_at(reducer, [NOW + DAY] * 4, now=NOW + DAY)
    assert len(reducer) == 54
    add_at(reducer, [NOW + DAY], now=NOW + DAY)
    assert len(reducer) == 5


@pytest.mark.parametrize("place", [0, 3, 30, 59])
def test_a_wild_time_neither_empties_the_window_nor_stays_in_it(place):
    reducer, times = table(20), np.arange(200.0)
    times[place] = 4e9
    for time in times[:60]:
        add_at(reducer, [time])
    assert len(reducer) in (20, 21)
    add_at(reducer, times[60:])
    assert held_times(reducer) == list(range(180, 200))


def test_a_live_window_follows_a_pause_and_does_not_go_back():
    reducer, now = table(20), 1e6 + 9
    add_at(reducer, np.arange(100.0), now=100)
    add_at(reducer, 1e6 + np.arange(10.0), now=now)
    assert reducer.held().times.min() == 1e6
    add_at(reducer, np.arange(100.0, 1200), now=now)
    assert held_times(reducer) == (1e6 + np.arange(10.0)).tolist()


def test_a_pause_that_a_backlog_made_look_false_loses_nothing():
    reducer = table(20)
    add_at(reducer, np.arange(50.0))
    add_at(reducer, 1e6 + np.arange(10.0))
    add_at(reducer, np.arange(100.0, 3000))
    assert held_times(reducer) == list(range(2980, 3000))
    add_at(reducer := reopened(reducer), 1e6 + np.arange(10.0, 16))
    assert held_times(reducer) == (1e6 + np.arange(16.0)).tolist()


@pytest.mark.parametrize("now", [None, NOW + YEAR])
@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("spread", [200, 3000, DAY])
@pytest.mark.parametrize(("count", "in_one_group"), [(5, False), (50, False), (5000, True)])
def test_false_times_that_are_spread_out_cost_nothing(count, in_one_group, spread, per_class, now):
    reducer, good = table(600, per_class), NOW + np.arange(1300.0)
    wrong = good[1200] + 1800 + np.linspace(0, spread, count)
    add_at(reducer, good[:1200], now=now)
    for times in [np.append(wrong, good[1200:])] if in_one_group else [wrong, good[1200:]]:
        reducer = reopened(reducer)
        add_at(reducer, times, now=now)
    assert [time for time in held_times(reducer) if time < wrong[0]] == good[700:].tolist()
    assert reducer.late_records == 0


@pytest.mark.parametrize("now", [None, NOW + 2 * YEAR])
@pytest.mark.parametrize("objects", [None, 1000])
@pytest.mark.parametrize("wrong", [1800 + np.arange(500.0), YEAR + DAY * np.arange(200.0)])
def test_a_stream_goes_on_after_false_times_that_were_believed(wrong, objects, now):
    reducer, good = table(600, objects=objects), NOW + np.arange(900.0)
    add_at(reducer, good[:600], now=now)
    add_at(reducer, good[600] + wrong, now=now)
    assert reducer.held().times.min() > good[-1]
    for times in np.split(good[600:], 3):
        add_at(reducer := reopened(reducer), times, now=now)
    assert (held_times(reducer)[-300:], reducer.late_records) == (good[600:].tolist(), 0)


@pytest.mark.parametrize("objects", [None, 400])
@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("before_pause", [0, 600])
def test_a_backlog_that_takes_the_clock_back_costs_no_object(before_pause, per_class, objects):
    reducer = table(600, per_class, objects)
    current = NOW + DAY + np.linspace(0, 300 if before_pause else 1, 300)
    add_at(reducer, NOW - np.arange(before_pause, 0.0, -1))
    add_at(reducer, current[:250])
    for backlog, more in zip(
        np.split(np.arange(5000.0), 5), np.split(current[250:], 5), strict=True
    ):
        add_at(reducer := reopened(reducer), NOW + backlog)
        add_at(reducer, more)
    assert np.isin(current if before_pause else current[:250], held_times(reducer)).all()
    assert len(reducer) <= (objects or 900)
    add_at(reducer, current[-1] + np.arange(1.0, 200))
    assert reducer.held().times.min() >= current[0]


def test_a_count_window_still_moves_while_the_real_time_is_far_behind():
    reducer = table(600, objects=50)
    add_at(reducer, NOW + np.arange(300.0), now=NOW + 300)
    add_at(reducer, [NOW + 500], now=NOW + 500)
    add_at(reducer, NOW + np.arange(501.0, 600), now=NOW + 300)
    assert held_times(reducer) == (NOW + np.arange(550.0, 600)).tolist()


def test_a_stream_that_has_become_a_trickle_is_followed_after_five_records():
    reducer = table(600)
    add_at(reducer, np.linspace(0, 599, 5000))
    add_at(reducer, DAY * np.arange(1.0, 5))
    assert len(reducer) == 5004
    add_at(reducer, [DAY * 5])
    assert len(reducer) == 5


def test_a_group_without_objects_repairs_the_reduct_if_objects_expire():
    reducer = table(600)
    reducer.add([[0]] * 5, [[0]] * 5, ["x"] * 5, times=[NOW] * 5, now=NOW)
    assert reducer.add([[1]], [[1]], ["y"], times=[NOW + YEAR], now=NOW).reduct == ["a"]
    nothing = np.empty((0, 1))
    assert reducer.add(nothing, nothing, [], times=[], now=NOW + 700).removed == ["a"]


def test_a_state_is_unaffected_by_a_real_time_that_steps_back():
    reducer = table(600)
    add_at(reducer, [NOW] * 5, now=NOW)
    state = reducer.state()
    add_at(reducer, [NOW], now=NOW - DAY)
    assert state.arrays()["read_at"].tolist() == [NOW] * 5


def test_a_shorter_age_is_judged_by_the_clock_as_it_stands():
    reducer = table(7 * DAY)
    add_at(reducer, [NOW - 2 * DAY] * 100 + [NOW - DAY] * 30, now=NOW)
    assert reducer.would_discard(table(420).settings).objects == 100


@pytest.mark.parametrize("lag", [None, 0, YEAR])
@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_stream_in_order_holds_exactly_its_window(seed, per_class, lag):
    random, reducer = np.random.default_rng(seed), table(100, per_class)
    times = NOW + np.cumsum(random.choice([0, 1, 3, 10], 400))
    labels = random.choice(3, 400, p=[0.8, 0.15, 0.05])
    for rows in np.split(np.arange(400), np.unique(random.integers(1, 400, 80))):
        add_at(
            reducer, times[rows], None, labels[rows], None if lag is None else times[rows[-1]] + lag
        )
        seen, classes = times[: rows[-1] + 1], labels[: rows[-1] + 1] * per_class
        newest = [seen[classes == label].max() for label in classes]
        assert held_times(reducer) == seen[seen > np.subtract(newest, 100)].tolist()


def test_records_far_apart_stay_four_records_longer():
    reducer = table(100)
    for count, time in enumerate(range(0, 20_000, 1000), start=1):
        add_at(reducer, [time])
        assert len(reducer) == min(count, 5)


@pytest.mark.parametrize("seed", range(24))
def test_a_stream_in_order_with_pauses_is_followed_five_records_after_each(seed):
    random, objects, per_class = np.random.default_rng(seed), [None, 12][seed % 2], seed % 4 > 1
    reducer, lag = table(100, per_class, objects), [None, 0, YEAR][seed % 3]
    steps = random.choice([0, 1, 3, 20, 45], 300)
    pauses = 10 * random.choice(range(1, 30), 8, replace=False)
    steps[pauses] = random.choice([60, 150, DAY], 8)
    times, labels = NOW + np.cumsum(steps), random.choice(2, 300, p=[0.9, 0.1])
    for rows in np.split(np.arange(300), np.unique(random.integers(1, 300, 120))):
        stop = rows[-1] + 1
        add_at(
            reducer, times[rows], rows, labels[rows], None if lag is None else times[stop - 1] + lag
        )
        expected, classes = [], labels[:stop] * per_class
        for peers in (np.flatnonzero(classes == label) for label in set(classes)):
            expected += peers[times[peers] > times[peers[-1]] - 100][-(objects or 0) :].tolist()
        held = reducer.held().ids.astype(int).tolist()
        is_in_doubt = stop < 5 or ((pauses < stop) & (stop < pauses + 5)).any()
        assert set(held) >= set(expected) if is_in_doubt else held == sorted(expected)


@pytest.mark.parametrize("seed", range(24))
def test_any_times_give_the_same_table_across_snapshots_and_live_objects_stay(seed):
    random, objects = np.random.default_rng(seed), [None, None, 15][seed % 3]
    upsert, knows_time = seed % 4 > 1, seed % 8 > 3
    window = Window(objects, 200, per_class=seed % 2 == 1)
    live, restored = (Reducer(["a"], alpha=0.5, window=window, upsert=upsert) for _ in range(2))
    stream, real_time, sent = NOW, NOW + random.choice([0, 700, YEAR]), np.empty(0)
    for _ in range(40):
        elapsed, size = random.choice([0, 5, 30, 30, 90, 900]), random.choice([1, 2, 4, 9, 60])
        stream, real_time = stream + elapsed, real_time + elapsed
        errors = [0, 0, 0, 0, 40, 80, 500, -150, -900, 2 * YEAR]
        times = stream + random.choice(errors, random.choice([1, size]))
        times = times - random.integers(0, random.choice([1, 70]), size)
        ids, labels = random.integers(80, size=size), random.integers(3, size=size)
        restored, sent, deleted = (
            reopened(restored),
            np.append(sent, times[times <= real_time]),
            random.integers(80),
        )
        for reducer in live, restored:
            add_at(reducer, times, ids, labels, real_time if knows_time else None)
            reducer.remove([str(deleted)] * (upsert or bool(objects)))
        names = live.held().ids.tolist()
        assert (names, held_times(live)) == (restored.held().ids.tolist(), held_times(restored))
        assert live.late_records == restored.late_records
        if upsert:
            assert len(set(names)) == len(names) and str(deleted) not in names
        elif knows_time and not objects:
            assert np.isin(sent[sent > real_time - 200], held_times(live)).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_clock_does_not_depend_on_snapshots(seed):
    random = np.random.default_rng(seed)
    live, restored = (Reducer(["a"], window={"age": 100}, upsert=True) for _ in range(2))
    for time in np.cumsum(random.choice([1, 1, 1, 900, -900], size=60)):
        name, restored = [f"m{random.integers(6)}"], reopened(restored)
        for reducer in live, restored:
            add_at(reducer, [time], name)
        assert held_times(live) == held_times(restored)


@pytest.mark.parametrize("now", [float("nan"), float("inf"), "noon"])
def test_a_real_time_that_is_no_time_is_refused(now):
    with pytest.raises(DataError, match="now: "):
        add_at(table(5), [1], now=now)
