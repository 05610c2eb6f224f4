"""Runs of false times, against a plain list of the good records alone."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from streamred import Reducer, Window
from tests.engine.tables import add_at, as_objects, check, names, random_table, reopened

AGE, START, YEAR = 600, 1.7e9, 3.2e7


@dataclass(frozen=True)
class Record:
    number: int
    id: str
    time: float
    label: str
    is_good: bool


def after(held, record, window):
    """What a window holds after one more record that is in order, by the definition."""
    held = [*(other for other in held if other.id != record.id), record]
    peers = [other for other in held if other.label == record.label or not window.per_class]
    kept = [other for other in peers if other.time > record.time - AGE][-(window.objects or 0) :]
    gone = {other.number for other in peers} - {other.number for other in kept}
    return [other for other in held if other.number not in gone]


def owed(twin, false, window):
    """The ids and times that must be held, of those in a table that had no false records.

    A false record replaces an earlier one of its id, like any other. And once the stream is near
    its time it is as good as true: it moves a window, and outranks an older version.
    """
    now = twin[-1].time
    reached = [record for record in false if record.time <= now + AGE / 8]

    def may_go(one):
        versions = [r for r in false if r.id == one.id]
        peers = [r for r in reached if r.label == one.label or not window.per_class]
        is_replaced = any(r.number > one.number or one.time < r.time < now + AGE for r in versions)
        return is_replaced or any(r.time >= one.time + AGE for r in peers)

    return {(record.id, record.time) for record in twin if not may_go(record)}


def scenario(seed):
    """Good records and a false run, which come one after the other or mixed; then good ones."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    window = Window(pick(None, None, 25, 90), AGE, pick(False, True))
    ids, gap = pick(None, None, 30, 400), pick(4, 10, 30)
    time, count = START, 0

    def record(time, is_good):
        nonlocal count
        count += 1
        label = "rare" if random.random() < 0.06 else "usual"
        return Record(count, f"m{random.integers(ids) if ids else count}", time, label, is_good)

    def good(length):
        nonlocal time
        return [record(time := time + random.uniform(0.1, 1.9) * gap, True) for _ in range(length)]

    records = good(pick(0, 0, 3, 8, 60, 250))
    length, spread = pick(1, 4, 5, 6, 20, 100, 300), AGE * pick(0, 0.25, 1, 5, 500)
    # Up to half a window ahead, a record takes its place in a count window like any other.
    ahead = AGE * pick(*[0.3, 0.45] * (not window.objects), 0.8, 1.2, 3, 50, YEAR / AGE)
    offsets = pick(np.sort, np.sort, np.array)(random.uniform(0, spread, length))
    chunk = pick(length, length, 1, 7, 40)  # false records in a row
    for offset in range(0, length, chunk):
        records += good(pick(1, 3, 10) if offset else 0)
        records += [record(time + ahead + o, False) for o in offsets[offset : offset + chunk]]
    time += AGE * pick(0, 0, 0, 0.6, 2) * (ahead >= 3 * AGE)
    resumed = len(records)
    records += good(max(length, 5) + 120)
    sizes = pick([1], [1, 2, 9], [25], [5, 200])
    cuts = np.cumsum(random.choice(sizes, len(records)))
    return window, bool(ids), records, resumed, [*cuts[cuts < len(records)].tolist(), len(records)]


def missing(seed):
    """After each group since the good records resumed, the good objects that are not held."""
    window, upsert, records, resumed, cuts = scenario(seed)
    reducer = Reducer(["a"], alpha=0.5, window=window, upsert=upsert)
    now = [None, START + 3 * YEAR, START + YEAR / 2][seed % 3]
    twin, false = [], [record for record in records if not record.is_good]
    # Five records undo a leap. A run that opened the stream must be outnumbered.
    needed = max(5, len(false) + 1 if false[0].number <= 5 else 0)
    for step, (start, stop) in enumerate(zip([0, *cuts], cuts, strict=False)):
        group = records[start:stop]
        if start <= resumed < stop or step % 40 == seed % 40:
            reducer = reopened(reducer)
        times, ids, labels = zip(*((r.time, r.id, r.label) for r in group), strict=True)
        add_at(reducer, times, ids, labels, now)
        assert reducer.seen == stop
        for record in group:
            twin = after(twin, record, window) if record.is_good else twin
        since = stop - resumed - needed
        if since >= 0 and (since < 9 or step % 9 == 0 or len(group) > 9):
            held = reducer.held()
            pairs = zip(held.ids.tolist(), held.times.tolist(), strict=True)
            yield stop - resumed, owed(twin, false, window) - set(pairs)


@pytest.mark.parametrize(
    "seed", [*range(70), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(70, 600))]
)
def test_once_good_records_resume_every_good_object_is_held(seed):
    found = list(missing(seed))
    assert found and not any(ids for _, ids in found)


def table(**given):
    return Reducer(["a"], alpha=0.5, window=Window(given.pop("objects", None), AGE), **given)


def stored(reducer):
    """How many objects a snapshot has, in the table and aside."""
    arrays = reducer.state().arrays()
    return len(arrays["labels"]) + len(arrays.get("aside_labels", ()))


@pytest.mark.parametrize("seed", range(4))
def test_objects_come_back_with_their_numbers_and_values_and_the_reduct_is_theirs(seed):
    reducer, rows = Reducer(names(4), alpha=0.4, window={"age": AGE}), random_table(seed, 45, 4)
    objects, times = as_objects(*rows), START + 10 * np.arange(45.0)
    times[30:40] += YEAR
    for start, stop, first in (0, 30, 0), (30, 40, 30), (40, 45, 0):
        reducer.add(*(column[start:stop] for column in rows), times=times[start:stop])
        assert (reducer.seen, reducer.held().times.tolist()) == (stop, times[first:stop].tolist())
        check(reducer, dict(enumerate(objects[first:stop], start=first + 1)))
        reducer = reopened(reducer) if seed % 2 else reducer
    reducer.remove([2])
    assert times[1] not in reducer.held().times


@pytest.mark.parametrize("upsert", [False, True])
def test_what_is_deleted_while_it_is_aside_leaves_the_snapshots_and_stays_out(upsert):
    reducer = table(upsert=upsert)
    reducer.add([[1234.5]], [[1234.5]], ["secret-class"], ["secret-id"], [START])
    add_at(reducer, START + np.arange(5.0), list("abcde"))
    add_at(reducer, [START + YEAR] * 5, list("vwxyz"))
    earlier = reducer.state()
    reducer.remove("secret-id")
    for state, there in (earlier, True), (reducer.state(), False):
        saved = str(state.meta).encode() + b"".join(a.tobytes() for a in state.arrays().values())
        secrets = b"secret-id", b"secret-class", np.float64(1234.5).tobytes()
        assert [secret in saved for secret in secrets] == [there] * 3
    add_at(reducer, START + np.arange(5.0, 10), list("fghij"))
    assert "".join(reducer.held().ids) == "abcdevwxyzfghij"


def test_a_version_that_is_replaced_while_it_is_aside_stays_out():
    reducer = table(upsert=True)
    add_at(reducer, START + np.arange(5.0), list("abcde"), "old")
    add_at(reducer, [START + YEAR] * 6, list("vwxyza"), "new")
    reducer.remove("a")
    add_at(reducer, START + np.arange(5.0, 10), list("bghij"), "new")
    held = reducer.held()
    assert ("".join(held.ids), held.classes.tolist().count("old")) == ("cdevwxyzbghij", 3)


def test_what_is_aside_follows_new_settings():
    reducer = Reducer(["a", "b"], alpha=0.5, window={"age": AGE})
    for time in START, START + YEAR:
        reducer.add([[1, 2]] * 5, [[1, 2]] * 5, ["x"] * 5, times=[time] * 5)
    reducer.reconfigure(replace(reducer.settings, attributes=("b", "c")))
    reducer.add([[2, 3]] * 5, [[2, 3]] * 5, ["x"] * 5, times=[START] * 5)
    np.testing.assert_equal(reducer.held().lo, [[2, np.nan]] * 10 + [[2, 3]] * 5)


def test_a_false_run_that_fills_a_count_window_goes_first_and_is_counted_if_it_goes_on():
    reducer, good = table(objects=50), START + np.arange(100.0)
    add_at(reducer, good[:60])
    add_at(reducer, START + YEAR + np.arange(300.0))
    assert reducer.held().times.min() > good[-1]
    add_at(reducer, good[60:70])
    assert (reducer.held().times.tolist(), reducer.late_records) == (good[20:70].tolist(), 0)
    add_at(reducer, [START + YEAR, good[70]])
    assert (reducer.held().times.tolist(), reducer.late_records) == (good[21:71].tolist(), 1)


@pytest.mark.parametrize("live", [5, 99])
@pytest.mark.parametrize("size", [1, 40, 2000])
def test_live_records_before_a_replay_do_not_make_it_late(live, size):
    reducer, now, replay = table(), START + YEAR, START + 5 * np.arange(400.0)
    add_at(reducer, np.linspace(now - 300, now, live), now=now)
    for start in range(0, 400, size):
        add_at(reducer, replay[start : start + size], now=now)
    assert reducer.held().times[live:].tolist() == replay[-120:].tolist()
    assert reducer.late_records <= live


def test_stragglers_from_a_replay_hold_a_live_stream_back_for_100_records():
    reducer, now = table(), START + YEAR
    for times in START + np.arange(50.0), [now] * 5, START + np.arange(50.0, 55), [now] * 99:
        add_at(reducer, times, now=now)
    assert reducer.held().times.min() < now
    add_at(reducer := reopened(reducer), [now], now=now)
    assert reducer.held().times.tolist() == [now] * 105


@pytest.mark.parametrize("ahead", [0.3 * AGE, 3 * AGE, YEAR])
@pytest.mark.parametrize("ahead_opens", [False, True])
def test_two_producers_in_turn_do_not_flap_the_table_or_fill_the_memory(ahead, ahead_opens):
    reducer, times = table(), START + 4 * np.arange(2400.0)
    for stop in range(20, 2401, 20):
        for offset in [ahead, 0] if ahead_opens else [0, ahead]:
            add_at(reducer, times[stop - 20 : stop] + offset + 0.5 * bool(offset))
            if stop > 60:
                assert np.isin(times[max(stop - 150, 0) : stop - 20], reducer.held().times).all()
                assert len(reducer) < 500  # a window of each, and of those that were reached
    assert stored(reducer) < 1000 + 500


def test_a_producer_whose_clock_stands_does_not_keep_the_others_objects():
    reducer = table()
    add_at(reducer, [START] * 5)
    for start in range(0, 6000, 100):
        add_at(reducer, [*(START + YEAR + start + np.arange(100.0)), *[START] * 5])
    assert np.count_nonzero(reducer.held().times > START) <= AGE + 100


@pytest.mark.parametrize(("burst", "bursts"), [(1, 1500), (30, 120), (1500, 8)])
def test_a_stream_of_pauses_keeps_a_bounded_number_aside(burst, bursts):
    reducer, most = table(), 0
    for day in range(bursts):
        add_at(reducer, START + 86_400 * day + np.linspace(0, 100, burst))
        most = max(most, stored(reducer) - len(reducer)) if day % 7 == 0 else most
    assert 0 < most <= 1000 + burst


@pytest.mark.parametrize(("is_live", "records", "aside"), [(0, 900, 50), (0, 1100, 0), (1, 5, 0)])
def test_what_a_pause_expels_goes_for_good_once_it_is_borne_out(is_live, records, aside):
    reducer = table()
    for times in START + np.arange(50.0), START + YEAR + np.arange(records):
        add_at(reducer, times, now=times[-1] if is_live else None)
    assert stored(reducer) - len(reducer) == aside


@pytest.mark.parametrize("jitter", [0.3, 0.9])
def test_a_stream_in_disorder_settles_on_its_exact_window(jitter):
    reducer, random = table(), np.random.default_rng(0)
    times = START + np.arange(8000.0) - random.uniform(0, jitter * AGE, 8000)
    for group in np.split(times, 160):
        add_at(reducer, group)
    assert reducer.held().times.tolist() == times[times > times.max() - AGE].tolist()
    assert stored(reducer) == len(reducer)
