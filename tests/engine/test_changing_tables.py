"""Windows, upserts, deletions, new settings and recovery, against a plain dict of objects."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from streamred import Reducer, Window, reduce
from streamred.engine.state import IncompatibleSettingsError
from streamred.model.errors import DataError, NewerReleaseError
from streamred.model.group import Group
from streamred.model.results import Discarded
from tests.engine.tables import (
    add_at,
    as_objects,
    check,
    names,
    random_table,
    reopened,
    similar_pairs,
)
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
        new, before = replace(self.reducer.settings, window=Window(objects)), len(self.held)
        discarded = self.reducer.would_discard(new)
        self.reducer.reconfigure(new)
        self.expire()
        assert discarded == Discarded(before - len(self.held), {})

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
    max_examples=60,
    stateful_step_count=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)


def test_a_rare_class_outlasts_the_common_one():
    reducer = Reducer(["a"], window={"objects": 5, "per_class": True})
    add_at(reducer, [0], label="fault")
    add_at(reducer, range(500))
    assert reducer.held().classes.tolist() == ["fault"] + ["x"] * 5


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
        for method in reducer.would_discard, reducer.reconfigure:
            with pytest.raises(IncompatibleSettingsError, match="some objects held have no"):
                method(replace(reducer.settings, **change))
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


@pytest.mark.parametrize(
    ("change", "objects", "values"),
    [
        ({"alpha": 0.1, "window": None}, 0, {}),
        ({"window": Window(age=10)}, 30, {}),
        ({"window": Window(4, per_class=True)}, 31, {}),
        ({"upsert": True}, 9, {}),
        ({"attributes": ("a", "new")}, 0, {"b": 20}),
    ],
)
def test_what_new_settings_would_discard_is_known_beforehand(change, objects, values):
    reducer, rows = Reducer(["a", "b", "empty"], window={"age": 1000}), np.arange(40)
    points = np.column_stack([rows, np.where(rows % 2, np.nan, rows), rows * np.nan])
    reducer.add(points, points, rows % 2, [*(rows[:-1] % 30), "last"], rows)
    reducer.remove("last")
    new, before = replace(reducer.settings, **change), pickle.dumps(reducer)
    discarded = reducer.would_discard(new)
    assert (discarded, bool(discarded)) == (Discarded(objects, values), bool(objects or values))
    assert pickle.dumps(reducer) == before
    reducer.reconfigure(new)
    assert len(reducer) == 39 - objects


@pytest.mark.parametrize("adopted", [[], ["a0"], ["a1", "gone"], names(6)])
@pytest.mark.parametrize("seed", range(5))
def test_settle_makes_a_reduct_of_whatever_was_adopted(seed, adopted):
    table = random_table(seed, 30, 6, bound=7)
    reducer = Reducer(names(6), alpha=0.3, keep=["a5"], exclude=["a1"])
    reducer.add(*(column[:10] for column in table))
    reducer.replay(Group(*table)[10:])
    reducer.adopt(adopted, {"a0": (1, 2), "gone": (3, 99)})
    change = reducer.settle()
    check(reducer, dict(enumerate(as_objects(*table), start=1)))
    assert {*adopted, *change.added} - {*change.removed} == {*reducer.reduct}
    assert reducer.settle() is None


def test_state_from_a_later_release_is_refused_by_name():
    state = Reducer(["a"]).state()
    for later in {"format": 99}, {"settings": {**state.meta["settings"], "novelty": 1}}:
        with pytest.raises(NewerReleaseError, match="Upgrade streamred"):
            Reducer.restore(state.meta | later, state.arrays())


def test_only_the_rows_with_a_class_too_many_are_singled_out():
    def group(classes, deleted=None):
        points = np.arange(len(classes), dtype=float)[:, None]
        ids = np.array([f"of {name}" for name in classes], object)
        return Group(points, points, np.array(classes, object), ids, deleted=deleted)

    reducer, first = Reducer(["a"]), group([f"c{n}" for n in range(10_002)])
    assert np.flatnonzero(reducer.excess_classes(first)).tolist() == [10_000, 10_001]
    reducer.apply(first[:10_000])
    assert reducer.excess_classes(first[:10_000]) is None
    reducer.remove(["of c0", "of c1"])  # their codes linger here, but not after a restore
    second = group(["void", "1.0", "c5", "c1", "c0", "1", "new"], np.arange(7) == 0)
    for table in reducer, reopened(reducer):
        excess = table.excess_classes(second)
        assert np.flatnonzero(excess).tolist() == [4, 6]
        table.apply(second[~excess])
        assert len(table.classes) == 10_000
