"""Windows, upserts, deletions, new settings and recovery, against a plain dict of objects."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from streamred import Reducer, Window, reduce
from streamred.model.errors import ConfigError, DataError
from streamred.model.group import Group
from tests.engine.tables import as_objects, check, names, random_table, similar_pairs
from tests.support import naive

WINDOWS = st.sampled_from(
    [
        None,
        Window(9),
        Window(4, per_class=True),
        Window(age=12),
        Window(8, 20),
        Window(age=8, per_class=True),
    ]
)
SEEDS = st.integers(0, 10**6)


def reopened(reducer):
    state = reducer.state()
    arrays = {name: array.copy() for name, array in state.arrays().items()}
    assert all(array.dtype.kind in "iuf" for array in arrays.values())
    return Reducer.restore(json.loads(json.dumps(state.meta, allow_nan=False)), arrays)


class ChangingTable(RuleBasedStateMachine):
    @initialize(window=WINDOWS, tolerance=st.sampled_from([0, 0, 0.3]))
    def start(self, window, tolerance):
        self.reducer = Reducer(names(4), alpha=0.4, window=window, upsert=True, tolerance=tolerance)
        self.held, self.times, self.now, self.fresh = {}, {}, 0, 4
        self.add(seed=0, size=6, recovered=False)

    def expire(self):
        window = self.reducer.settings.window
        if window is None:
            return

        def peers(name):
            return [
                n
                for n, x in self.held.items()
                if not window.per_class or x[1] == self.held[name][1]
            ]

        def newest(name):
            return max(self.times[n] for n in peers(name)) if window.per_class else self.now

        if window.age:
            self.held = {
                n: x for n, x in self.held.items() if self.times[n] > newest(n) - window.age
            }
        if window.objects:
            self.held = {n: x for n, x in self.held.items() if n in peers(n)[-window.objects :]}

    @rule(seed=SEEDS, size=st.integers(1, 12), recovered=st.booleans())
    def add(self, seed, size, recovered):
        random = np.random.default_rng(seed)
        lo, hi, classes = random_table(seed, size, len(self.reducer.settings.attributes))
        ids = np.array([f"m{number}" for number in random.integers(30, size=size)])
        times = self.now + 1.0 + np.arange(size)
        group = Group(lo, hi, classes, ids, times)
        successor = reopened(self.reducer) if recovered else None
        before = self.reducer.reduct
        change = self.reducer.apply(group)
        assert (change is None) == (self.reducer.reduct == before and self.now > 0)
        if successor is not None:
            successor.replay(group)
            successor.adopt(self.reducer.reduct, self.reducer.summary().witnesses)
            self.reducer = reopened(successor) if seed % 2 else successor
        for name, new, time in zip(ids.tolist(), as_objects(lo, hi, classes), times, strict=True):
            self.held.pop(name, None)
            self.held[name], self.times[name], self.now = new, time, time
        self.expire()

    @rule(numbers=st.sets(st.integers(0, 35), min_size=1, max_size=8))
    def remove(self, numbers):
        ids, unknown = [f"m{number}" for number in numbers], self.reducer.unknown_deletions
        self.reducer.remove(ids)
        assert self.reducer.unknown_deletions - unknown == len(set(ids) - set(self.held))
        self.held = {name: x for name, x in self.held.items() if name not in ids}

    @rule(alpha=st.sampled_from([0, 0.4, 0.7]), relation=st.sampled_from(["jaccard", "dominance"]))
    def change_relation(self, alpha, relation):
        self.reducer.reconfigure(replace(self.reducer.settings, alpha=alpha, relation=relation))

    @rule(objects=st.integers(1, 15))
    def change_window(self, objects):
        self.reducer.reconfigure(replace(self.reducer.settings, window=Window(objects)))
        self.expire()

    @rule(seed=SEEDS, new=st.booleans(), dropped=st.booleans(), kept=st.booleans())
    def change_attributes(self, seed, new, dropped, kept):
        old, self.fresh = self.reducer.settings.attributes, self.fresh + 1
        chosen = np.random.default_rng(seed).permutation(old).tolist()[dropped and len(old) > 2 :]
        chosen += [f"a{self.fresh}"] * new
        keep = tuple(chosen[:kept])
        self.reducer.reconfigure(
            replace(self.reducer.settings, attributes=tuple(chosen), keep=keep)
        )
        self.held = {
            name: ([values[old.index(a)] if a in old else None for a in chosen], label)
            for name, (values, label) in self.held.items()
        }

    @invariant()
    def holds_a_reduct_of_the_right_objects(self):
        assert self.reducer.held().ids.tolist() == list(self.held)
        check(self.reducer, self.held)


TestChangingTable = ChangingTable.TestCase
TestChangingTable.settings = settings(
    max_examples=60, stateful_step_count=30, deadline=None, derandomize=True, database=None
)


def add_at(reducer, times, ids=None, label="x"):
    points = np.zeros((len(times), 1))
    return reducer.add(points, points, [label] * len(times), ids, times)


@pytest.mark.parametrize("place", [0, 3, 30, 59])
def test_a_wild_time_neither_empties_the_window_nor_stays_in_it(place):
    reducer, times = Reducer(["a"], window={"age": 20}), np.arange(200.0)
    times[place] = 4e9
    for time in times[:60]:
        add_at(reducer, [time])
    assert len(reducer) in (20, 21)
    add_at(reducer, times[60:])
    assert reducer.held().times.tolist() == list(range(180, 200))


def test_the_window_follows_a_real_gap_and_recovers_from_a_false_one():
    reducer = Reducer(["a"], window={"age": 20})
    add_at(reducer, np.arange(50.0))
    add_at(reducer, 1e6 + np.arange(10.0))
    assert reducer.held().times.min() == 1e6
    add_at(reducer, np.arange(50.0, 1200))
    assert reducer.held().times.tolist() == list(range(1180, 1200))


def test_a_rare_class_outlasts_the_common_one():
    reducer = Reducer(["a"], window={"objects": 5, "per_class": True})
    add_at(reducer, [0], label="fault")
    add_at(reducer, range(500))
    assert reducer.held().classes.tolist() == ["fault"] + ["x"] * 5


def test_the_later_time_wins_even_over_a_deletion_and_a_restart():
    reducer = Reducer(["a"], upsert=True)
    add_at(reducer, [5], ["m"], "new")
    add_at(reducer, [4], ["m"], "old")
    assert reducer.classes == ["new"]
    blank = np.zeros((1, 1))
    reducer.apply(
        Group(blank, blank, np.array([""]), np.array(["m"]), np.array([7.0]), np.array([True]))
    )
    reducer = reopened(reducer)
    add_at(reducer, [6], ["m"])
    assert len(reducer) == 0
    add_at(reducer, [8], ["m"])
    assert len(reducer) == 1


def test_within_a_partition_the_later_record_wins_whatever_its_time():
    reducer, blank = Reducer(["a"], upsert=True), np.zeros((1, 1))
    for label, time, partition, held in [
        ("wild", 4e9, 0, ["wild"]),
        ("corrected", 5, 0, ["corrected"]),
        ("older", 4, 1, ["corrected"]),
        ("", 4e9, 0, []),
        ("back", 6, 0, ["back"]),
    ]:
        columns = map(np.array, ([label], ["m"], [float(time)], [not label], [partition]))
        reducer = reopened(reducer)
        reducer.apply(Group(blank, blank, *columns))
        assert reducer.classes == held


def test_deleted_data_is_not_in_a_later_state_but_is_in_an_earlier_one():
    reducer = Reducer(["a"])
    reducer.add([[1], [1234.5]], [[1], [1234.5]], ["x", "secret-class"], ["m", "secret-id"])
    earlier = reducer.state()
    assert reducer.remove(["secret-id", "nobody"]).removed == ["a"]
    assert reducer.unknown_deletions == 1
    for state, there in (earlier, True), (reducer.state(), False):
        stored = json.dumps(state.meta).encode() + b"".join(
            a.tobytes() for a in state.arrays().values()
        )
        secrets = b"secret-class", b"secret-id", np.float64(1234.5).tobytes()
        assert [secret in stored for secret in secrets] == [there] * 3


def test_objects_without_ids_are_removed_by_number():
    reducer = Reducer(["a"])
    add_at(reducer, [10, 20, 30])
    reducer.remove([2])
    assert reducer.held().times.tolist() == [10, 30]


def test_what_the_objects_cannot_serve_is_refused():
    reducer = Reducer(["a"])
    reducer.add([[0]], [[0]], ["x"])
    for change in {"upsert": True}, {"window": Window(age=5)}:
        with pytest.raises(ConfigError, match="some objects held have no"):
            reducer.reconfigure(replace(reducer.settings, **change))
    with pytest.raises(DataError, match="no id"):
        add_at(Reducer(["a"], upsert=True), [1])


def test_a_restored_reducer_searches_for_nothing():
    reducer = Reducer(names(8), alpha=0.3)
    reducer.add(*random_table(1, 900, 8, bound=30))
    restored = reopened(reducer)
    assert restored.reduct == reducer.reduct == list(restored.summary().witnesses)
    assert (restored.work.pairs_compared, restored.work.witness_searches) == (0, 0)


def test_the_reduct_follows_the_class_within_one_window():
    random, reducer = np.random.default_rng(0), Reducer(names(6), window=1000)
    for causes in [0, 1], [3, 4]:
        for _ in range(10):
            points = random.integers(3, size=(100, 6))
            reducer.add(points, points, points[:, causes].sum(axis=1) % 3)
        assert reducer.reduct == [f"a{cause}" for cause in causes]


def crowded(random, size):
    points = random.integers(7, size=(size, 2)).astype(float)
    return points, points, random.integers(2, size=size)


def test_a_compaction_under_an_empty_reduct_loses_no_pair():
    random, reducer = np.random.default_rng(0), Reducer(names(2), window=1000)
    for size in [100] * 20 + [700] * 3:
        reducer.add(*crowded(random, size))
        held = reducer.held()
        rivals = similar_pairs(held.lo, held.hi, [0, 1], 0.8, "jaccard")
        rivals &= held.classes[:, None] != held.classes
        assert reducer.summary().positive == (~rivals.any(axis=1)).sum()


def test_replay_notices_the_death_of_a_partner_that_had_lost_its_own():
    reducer = Reducer(["a"], window=3)
    reducer.add([[0]] * 3, [[0]] * 3, [0, 1, 0])
    for value in 5.0, 6.0:
        reducer.replay(Group(np.array([[value]]), np.array([[value]]), np.array([0])))
    assert reducer.summary().positive == 3


@pytest.mark.parametrize("seed", range(10))
def test_the_clock_does_not_depend_on_snapshots(seed):
    random = np.random.default_rng(seed)
    live, restored = (Reducer(["a"], window={"age": 100}, upsert=True) for _ in range(2))
    for time in np.cumsum(random.choice([1, 1, 1, 900, -900], size=60)):
        name, restored = [f"m{random.integers(6)}"], reopened(restored)
        for reducer in live, restored:
            add_at(reducer, [time], name)
        assert live.held().times.tolist() == restored.held().times.tolist()


def test_the_smallest_reduct_of_a_window_agrees_with_exhaustive_search():
    reducer = Reducer(names(6), alpha=0.3, window=20)
    for seed in range(6):
        reducer.add(*random_table(seed, 9, 6, bound=7, missing=0))
        held = reducer.held()
        reducts = naive.all_reducts(as_objects(held.lo, held.hi, held.classes), 0.3)
        assert tuple(map(names(6).index, reducer.reduct)) in reducts
        found = reduce(
            np.stack([held.lo, held.hi], axis=2), held.classes, algorithm="smallest", alpha=0.3
        )
        assert len(found.reduct) == min(map(len, reducts))
