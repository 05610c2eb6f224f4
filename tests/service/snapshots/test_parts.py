"""Snapshots that share parts: what they write, what they give back, and what they let go of."""

import struct
import time
from dataclasses import replace

import numpy as np
import pytest

from streamred import Reducer, Window
from streamred.model.group import Group
from streamred.service.snapshots import parts
from streamred.service.snapshots.store import StoreError
from tests.service.snapshots.tables import PART_BYTES, Memory, add, assert_same, mark, save, table

pytestmark = pytest.mark.usefixtures("small_parts")

SETTINGS = {
    "growing": {},
    "upserts": {"upsert": True},
    "count": {"window": 400},
    "age": {"window": Window(age=400)},
    "all": {"window": Window(age=300, objects=200, per_class=True), "upsert": True},
}


def holds(memory, number):
    return any(struct.pack("<d", mark(number)) in body for body in memory.files.values())


def grown(memory, objects=300, **settings):
    """A table with a snapshot on each chain, and the arrays of those, the newest first."""
    snapshots, reducer = memory.snapshots(), table(objects, **settings)
    older = save(snapshots, reducer)
    add(reducer, 20)
    return snapshots, reducer, [save(snapshots, reducer), older]


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_both_snapshots_are_their_states_whatever_happens_to_the_table(settings):
    random, memory = np.random.default_rng(1), Memory()
    snapshots, reducer, saved, clock, shared = memory.snapshots(), table(**settings), [], 0, 0
    for sequence in range(1, 70):
        count, keep = random.choice([1, 3, 10, 40, 120]), 2
        ahead = random.choice([0, 100, 5000, -200], p=[0.8, 0.05, 0.1, 0.05])
        times = (clock := clock + count) + ahead + random.normal(size=count)
        is_timed = sequence > 12 or reducer.settings.window  # so a column appears late
        add(reducer, count, random.integers(900, size=count), times if is_timed else None)
        if random.random() < 0.15:
            reducer.remove(random.integers(900, size=2))
            keep = 1
        if sequence == 50:
            reducer.reconfigure(replace(reducer.settings, attributes=("b", "a")))
        before = memory.written
        saved = [save(snapshots, reducer, sequence, keep), *saved][:keep]
        for snapshot, arrays in zip(snapshots.load(), saved, strict=True):
            assert_same(snapshot, arrays)
        shared += memory.written - before < saved[0]["values"].nbytes
    assert shared or "window" in settings, "no snapshot spared itself any rows"


def test_a_table_comes_back_from_a_folder_and_from_s3(place):
    snapshots, reducer = place.table("t", "j"), table(300, upsert=True)
    for _ in range(3):
        add(reducer, 30, ids=range(reducer.seen - 295, reducer.seen, 10))
        arrays = save(snapshots, reducer)
    snapshot = next(place.table("t", "j").load())
    assert_same(snapshot, arrays)
    assert Reducer.restore(snapshot.meta, snapshot.arrays).summary() == reducer.summary()
    assert sum(name.endswith(".part") for name in snapshots.names()) > 8
    snapshots.clear()
    assert snapshots.names() == []


def test_any_text_is_an_id():
    snapshots, reducer = Memory().snapshots(), table(window=200)
    for sequence in 1, 2, 3:
        count = 200 if sequence == 1 else 3
        ids = np.array([f'{n}\n"],泵' + "\ud800" * (n % 70 == 9) for n in range(count)], object)
        reducer.apply(Group(np.zeros((count, 2)), np.ones((count, 2)), np.zeros(count), ids))
        save(snapshots, reducer, sequence)
    snapshot = next(snapshots.load())
    assert Reducer.restore(snapshot.meta, snapshot.arrays).names() == reducer.names()


def test_a_state_is_stored_as_it_was_taken():
    snapshots, reducer = Memory().snapshots(), table(400, window=400)
    add(reducer, 50)
    expected, state = reducer.state().arrays(), reducer.state()
    add(reducer, 1000)  # which compacts the table
    assert snapshots.save(1, {}, state).result()
    assert_same(next(snapshots.load()), expected)


@pytest.mark.parametrize("case", ["growing", "count", "age", "upserts", "deletions"])
def test_what_is_written_follows_the_change_and_not_the_table(case, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 10 * PART_BYTES)
    random, memory, held = np.random.default_rng(2), Memory(), 20_000
    window = {"count": held, "age": Window(age=held)}.get(case)
    snapshots, reducer = memory.snapshots(), table(window=window, upsert=case == "upserts")
    costs = []
    for count in [held] + [100] * 41:
        ids = random.integers(held, size=count) if case == "upserts" and costs else None
        add(reducer, count, ids, reducer.seen + np.arange(count))
        if case == "deletions":
            reducer.remove(1 + random.integers(held))
        before = memory.written
        save(snapshots, reducer, keep=1 if case == "deletions" else 2)
        costs.append(memory.written - before)
    assert np.mean(costs[2:]) < costs[0] / 8


def test_parts_and_dead_weight_stay_bounded():
    random, memory = np.random.default_rng(3), Memory()
    snapshots, reducer = memory.snapshots(), table(1000, upsert=True)
    save(snapshots, reducer)
    whole, size = len(memory.of_kind(".part")), memory.written
    for _ in range(100):
        add(reducer, 40, ids=1 + random.integers(1000, size=40))
        save(snapshots, reducer)
        assert sum(len(memory.files[path]) for path in memory.of_kind(".part")) < 2 * size * 3 / 2
        assert len(memory.of_kind(".part")) <= 2 * whole * 8 / 3


def test_no_one_damaged_or_missing_file_costs_both_snapshots(caplog):
    snapshots, reducer, saved = grown(memory := Memory())
    for _ in range(3):
        add(reducer, 40)
        saved = [save(snapshots, reducer), saved[0]]
    sound, lost = dict(memory.files), set()
    for path, body in sound.items():
        other = next(body for name, body in sound.items() if name != path and "part" in name)
        for damaged in None, body[:-1], body[:-1] + bytes([body[-1] ^ 1]), other:
            memory.files[path] = damaged
            [snapshot] = memory.snapshots().load()
            lost.add(is_newest := snapshot.sequence == reducer.seen)
            assert_same(snapshot, saved[not is_newest])
        memory.files[path] = body
    assert lost == {True, False}
    assert any("is missing" in record.reason for record in caplog.records)


def test_a_flipped_bit_in_the_version_is_damage():
    snapshots, _, saved = grown(memory := Memory())
    newest, at = memory.of_kind(".snapshot")[-1], len(b"streamred snapshot\n")
    sound = memory.files[newest]
    assert sound[at] == 2
    for bit in range(32):
        memory.files[newest] = sound[:at] + struct.pack("<I", 2 ^ 1 << bit) + sound[at + 4 :]
        assert_same(next(snapshots.load()), saved[1])


def test_a_missing_part_is_written_again_at_once_and_a_rotten_one_within_a_day(monkeypatch):
    snapshots, reducer, _ = grown(memory := Memory())

    def sound_after_two_more():
        for _ in range(2):
            add(reducer, 1)
            save(snapshots, reducer)
        return len(list(snapshots.load()))

    del memory.files[memory.of_kind(".part")[0]]
    assert sound_after_two_more() == 2
    memory.files[memory.of_kind(".part")[0]] = b"rot"
    assert sound_after_two_more() == 1
    monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 24 * 3600)
    assert sound_after_two_more() == 2


def test_a_deletion_erases_every_version_of_the_object_from_every_file():
    snapshots, reducer, _ = grown(memory := Memory(), upsert=True)
    add(reducer, 1, ids=[7])
    versions = 7, reducer.seen
    for _ in range(2):
        add(reducer, 60)
        save(snapshots, reducer)
    assert all(holds(memory, version) for version in versions)
    reducer.remove(7)
    save(snapshots, reducer, reducer.seen + 1, keep=1)
    assert not any(holds(memory, version) for version in versions)
    assert holds(memory, 8) and len(memory.of_kind(".snapshot")) == 1


def test_an_object_that_a_window_drops_leaves_the_store_in_an_hour(monkeypatch):
    snapshots, reducer, _ = grown(memory := Memory(), window=320)
    for hours, is_there in (0, True), (1, False):
        later = time.monotonic() + 3600 * hours
        monkeypatch.setattr(time, "monotonic", lambda: later)  # noqa: B023
        for _ in range(2):
            add(reducer, 1)
            save(snapshots, reducer)
        assert holds(memory, 1) == is_there


@pytest.mark.parametrize("times", [1, 100])
def test_a_reader_follows_an_owner_that_deletes_what_it_reads(times, caplog, monkeypatch):
    monkeypatch.setattr("streamred.service.snapshots.reader.PARALLEL_FILES", 1)
    snapshots, reducer, _ = grown(memory := Memory())
    saved = []

    def delete_an_object(request, path):
        if (request, path[-5:]) == ("read", ".part") and len(saved) < times:
            reducer.remove(range(1 + len(saved), 320, 30))
            saved.append(save(snapshots, reducer, 1000 + len(saved), keep=1))

    reader = Memory(memory.files, delete_an_object).snapshots().load()
    if times == 1:
        assert_same(next(reader), saved[0])
    else:  # which is not to say that there is no snapshot
        with pytest.raises(StoreError, match="faster than they can be read"):
            next(reader)
    assert not caplog.records
