import pickle
from dataclasses import replace

import numpy as np
import pytest

import streamred
from streamred import ReadingReducer, Reducer
from streamred.model.errors import DataError
from streamred.model.group import Group
from tests.engine.scaling.tables import check_at_scale
from tests.support import naive
from tests.support.pump import COST, SENSORS, SPARES, Pump


def feed(reducer, pump, groups, size=50, out=()):
    changes = (reducer.add(*pump.objects(size, out)) for _ in range(groups))
    return [change for change in changes if change]


def running(seed=0, size=400, **settings):
    reducer, pump = Reducer(SENSORS, cost=COST, **settings), Pump(seed)
    reducer.add(*pump.objects(size))
    return reducer, pump


def assert_exact(reducer):
    """Of the attributes that still arrive, by the definition."""
    held, names = reducer.held(), [name for name in SENSORS if name not in reducer.silent]
    columns = [SENSORS.index(name) for name in names]
    table = [
        ([None if np.isnan(lo[a]) else (lo[a], hi[a]) for a in columns], label)
        for lo, hi, label in zip(held.lo.tolist(), held.hi.tolist(), held.classes, strict=True)
    ]
    alpha = reducer.settings.alpha
    assert naive.is_reduct(table, [names.index(name) for name in reducer.reduct], alpha)
    assert reducer.summary().positive == len(naive.positive(table, range(len(names)), alpha))


@pytest.mark.parametrize("size", [10, 60])
@pytest.mark.parametrize("tolerance", [None, 0.02])
def test_a_fitted_reduct_moves_to_what_still_arrives_and_holds_among_all_attributes(
    size, tolerance
):
    reducer, pump = running(tolerance=tolerance)
    assert reducer.reduct == ["flow", "heat"]
    changes = []
    for _ in range(180 // size):
        changes += feed(reducer, pump, 1, size, out=["heat"])
        check_at_scale(reducer)
    [last] = [change for change in changes if change.cause == "silence"]
    assert last is changes[-1] and last.silent == ["heat"] and "heat" in last.removed
    assert reducer.reduct == ["flow", "casing"] and reducer.silent == ["heat"]


@pytest.mark.parametrize("size", [1, 40])
def test_an_exact_reduct_moves_to_what_still_arrives(size):
    reducer, pump = running(size=60, alpha=0.3)
    dead = reducer.reduct[0]
    changes = feed(reducer, pump, 120 // size, size, out=[dead])
    told = [change for change in changes if dead in change.removed]
    assert told and all(change.cause == "silence" and change.silent == [dead] for change in told)
    assert reducer.silent == [dead] and dead not in reducer.reduct
    assert_exact(reducer)
    feed(reducer, pump, 1, 10)
    assert reducer.silent == []
    assert_exact(reducer)


@pytest.mark.parametrize("settings", [{}, {"tolerance": 0.0}, {"size": 1}])
@pytest.mark.parametrize("seed", range(3))
def test_categories_that_cannot_replace_a_silent_one_give_up_tolerance(seed, settings):
    random, names = np.random.default_rng(seed), ["a", "b", "c"]
    reducer = Reducer(names, categories=names, **settings)
    for group in range(6):
        codes = random.integers(3, size=(60, 3)).astype(float)
        classes = codes[:, 0] + 3 * (codes[:, 1] > 0) * (seed > 0)
        classes[codes[:, 2] == 2] = 9 if seed == 2 else classes[codes[:, 2] == 2]
        codes[:, 0] = np.nan if group > 2 else codes[:, 0]
        reducer.add(codes, codes, classes)
    summary, held = reducer.summary(), reducer.held()
    table = [
        ([None if np.isnan(v) else (v, v) for v in row], label)
        for row, label in zip(held.lo.tolist(), held.classes, strict=True)
    ]
    whole = naive.positive(table, range(3), summary.scale.alpha)
    kept = naive.positive(table, [*map(names.index, summary.reduct)], summary.scale.alpha)
    assert summary.silent == ["a"] and "a" not in summary.reduct
    assert summary.positive == len(whole)
    assert len(whole - kept) <= summary.scale.tolerance * len(whole) + 1e-9


@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_unplugging_the_spares_changes_nothing_and_they_are_never_chosen(alpha):
    reducer, pump = running(alpha=alpha, size=100)
    spares = [name for name in SPARES if name not in reducer.reduct]
    changes = feed(reducer, pump, 12, out=spares)
    assert spares and reducer.silent == spares
    assert not any(
        set(change.added) & set(spares) or change.cause == "silence" for change in changes
    )


def test_a_silent_sensor_is_not_chosen_even_where_its_old_values_are_the_best():
    reducer, pump = running(exclude=["heat"])
    feed(reducer, pump, 3, out=["casing"])
    assert reducer.silent == ["casing"]
    reducer.reconfigure(replace(reducer.settings, size=3))
    assert "casing" not in reducer.reduct


@pytest.mark.parametrize("size", [20, 300, 1000])
def test_one_group_without_a_sensor_is_no_silence(size):
    reducer, pump = running(size=3 * size + 300)
    changes = feed(reducer, pump, 1, size, out=["heat"])
    assert reducer.silent == []
    changes += feed(reducer, pump, 3, size)
    assert not any(change.removed for change in changes) and len(changes) <= 1


def test_a_backlog_that_mostly_lacks_a_sensor_is_a_silence_at_once():
    reducer, pump = running()
    [change] = feed(reducer, pump, 1, 1100, out=["heat"])
    assert (change.cause, change.silent) == ("silence", ["heat"])


@pytest.mark.parametrize("rate", [0.5, 0.1, 0.03])
def test_a_sparse_sensor_is_never_silent(rate):
    reducer, pump = running(alpha=0.8, size=20, window=20)
    for _ in range(150):
        lo, hi, classes = pump.objects(20)
        lo[pump.random.random(20) > rate, 3] = np.nan
        reducer.add(lo, hi, classes)
        assert reducer.silent == []


def test_a_sensor_that_comes_and_goes_earns_patience():
    reducer, pump = running(alpha=0.8, size=20, window=20)
    silences = []
    for _ in range(4):
        feed(reducer, pump, 6, out=["s1"])
        silences.append(reducer.silent == ["s1"])
        feed(reducer, pump, 1)
    assert silences == [True, False, False, False]


def test_a_stray_value_does_not_end_a_silence_and_a_return_can_be_chosen():
    reducer, pump = running(window=400)
    feed(reducer, pump, 3, out=["flow"])
    feed(reducer, pump, 1, 1)
    assert reducer.silent == ["flow"] and "flow" not in reducer.reduct
    feed(reducer, pump, 12)
    assert reducer.silent == [] and "flow" in reducer.reduct
    check_at_scale(reducer)


def test_the_event_of_a_silence_has_the_accuracy_of_what_is_left():
    reducer, pump = running(size=3000)
    [*_, change] = feed(reducer, pump, 3, out=["flow"])
    assert change.cause == "silence" and change.evidence.accuracy < 0.75


def test_a_kept_sensor_stays_and_is_warned_of():
    reducer, pump = running(keep="s1", alpha=0.8, size=30)
    feed(reducer, pump, 3, out=["s1"])
    assert "s1" in reducer.reduct and reducer.verdicts()["s1"].verdict == "silent"
    assert "stopped arriving: 's1'" in reducer.summary().warnings[-1]


def test_relabelling_old_objects_neither_ends_nor_starts_a_silence():
    reducer, pump = Reducer(SENSORS, alpha=0.8, upsert=True), Pump()
    groups = [pump.objects(60, out) for out in ([], ["s1"], ["s1"], [], ["s2"], ["s2"])]
    for number, group in enumerate(groups):
        reducer.add(*group, ids=60 * number + np.arange(60))
    for number, (lo, hi, classes) in [*enumerate(groups[:3])] + 8 * [(1, groups[1])]:
        reducer.add(lo, hi, classes[::-1], ids=60 * number + np.arange(60))
        assert reducer.silent == ["s2"]


def test_a_refused_group_counts_for_nothing():
    reducer, pump = running(alpha=0.8, size=30)
    lo, hi, classes = pump.objects(200, out=["s1"])
    for _ in range(3):
        with pytest.raises(DataError):
            reducer.add(hi, lo, classes)
    assert reducer.state().meta["silence"] == {}


@pytest.mark.parametrize("alpha", ["auto", 0.3])
def test_a_pickle_and_a_replay_go_on_as_the_original_does(alpha):
    reducer, pump = running(alpha=alpha, size=100)
    dead, replayed = reducer.reduct[:1], pickle.loads(pickle.dumps(reducer))
    for number, out in enumerate([dead] * 4 + [[]]):
        twin, group = pickle.loads(pickle.dumps(reducer)), Group(*pump.objects(40, out))
        reducer.apply(group, now=number)
        twin.apply(group, now=number)
        replayed.replay(group, now=number)
        replayed.note_reduct(reducer.reduct)
        assert (
            twin.silent == replayed.silent == reducer.silent == (dead if number in (2, 3) else [])
        )
        assert replayed.tenure == reducer.tenure
        if number == 2:
            summary = reducer.summary()
            replayed.adopt(summary.reduct, summary.witnesses, summary.scale)
            assert replayed.settle() is None and replayed.summary().positive == summary.positive


def test_raw_readings_lose_no_window_and_show_a_silence():
    stream, pump = (
        ReadingReducer(SENSORS, every=60, decision="decision", time="time", cost=COST),
        Pump(),
    )
    changes = []
    for out in [[]] * 3 + [SPARES] * 3 + [[*SPARES, "heat"]] * 3:
        rows = [
            {
                name: value[0] if name in SENSORS else value
                for name, value in row.items()
                if name != "id"
            }
            | {"time": 60 * int(row["id"][1:])}
            for row in pump.rows(80, out)
        ]
        changes += filter(None, [stream.add(rows)])
    stream.flush()
    assert len(stream.reducer) == pump.count and stream.reduct == ["flow", "casing"]
    assert (changes[-1].cause, changes[-1].silent) == ("silence", ["heat", *SPARES])


@pytest.mark.parametrize("tail", [12, 300])
def test_a_whole_table_keeps_what_came_after_the_unplugging_but_no_broken_row(tail):
    pump = Pump()
    parts = [(150, ()), (2, SENSORS[1:]), (50, ()), (1, SENSORS), (tail, SPARES), (1, SENSORS[1:])]
    lo, hi, classes = map(np.concatenate, zip(*(pump.objects(*p) for p in parts), strict=True))
    with pytest.warns(UserWarning, match="Skipped 4 of the rows, such as row 151.*152.*203"):
        found = streamred.reduce((lo, hi), classes, names=SENSORS)
    assert found.objects == 200 + tail
