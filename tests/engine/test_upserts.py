"""Which version of an id a table holds."""

import numpy as np
import pytest

from streamred import Reducer, Window
from streamred.engine.storage import departures
from streamred.model.group import Group
from tests.engine.tables import add_at, reopened

NOW = 1.8e9


def send(reducer, label, time, partition, now=None):
    """One version of the id "m". Without a label it is a deletion."""
    columns = map(np.array, ([label], ["m"], [float(time)], [not label], [partition]))
    reducer.apply(Group(np.zeros((1, 1)), np.zeros((1, 1)), *columns), now)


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
    reducer = Reducer(["a"], upsert=True)
    for label, time, partition, held in [
        ("wild", 4e9, 0, ["wild"]),
        ("corrected", 5, 0, ["corrected"]),
        ("older", 4, 1, ["corrected"]),
        ("", 4e9, 0, []),
        ("back", 6, 0, ["back"]),
    ]:
        send(reducer := reopened(reducer), label, time, partition)
        assert reducer.classes == held


@pytest.mark.parametrize("ahead", [1800, 1e9])
def test_a_time_in_the_future_blocks_no_other_partition(ahead):
    reducer = Reducer(["a"], upsert=True)
    for label, time, partition, held in [
        ("wild", ahead, 0, ["wild"]),
        ("less wild", ahead - 1, 1, ["wild"]),  # it may be the real time that is wrong
        ("corrected", -9, 1, ["corrected"]),
        ("wild", ahead, 0, ["wild"]),
        ("", -8, 1, []),
        ("", ahead, 0, []),
        ("back", -7, 1, ["back"]),
        ("slightly ahead", 2, 0, ["slightly ahead"]),
        ("older", -1, 1, ["slightly ahead"]),
    ]:
        send(reducer := reopened(reducer), label, NOW + time, partition, NOW)
        assert reducer.classes == held


def test_a_late_version_does_not_take_its_object_out_of_the_window():
    reducer = Reducer(["a"], upsert=True, window={"age": 100})
    add_at(reducer, [NOW] * 5, list("vwxyz"), now=NOW)
    send(reducer, "current", NOW, 0, NOW)
    send(reducer, "late", NOW - 200, 0, NOW)
    assert (reducer.classes, reducer.late_records) == (["x", "current"], 1)
    send(reducer, "", NOW - 200, 0, NOW)
    assert reducer.classes == ["x"]


@pytest.mark.parametrize("window", [Window(2), Window(age=2, per_class=True)])
@pytest.mark.parametrize("restored", [False, True])
def test_an_older_version_stays_out_after_its_id_has_left_the_window(window, restored):
    reducer = Reducer(["a"], upsert=True, window=window)
    add_at(reducer, range(10, 20), list("mnopqrstuv"))
    reducer = reopened(reducer) if restored else reducer
    add_at(reducer, [9], ["m"], "older")
    assert reducer.held().ids.tolist() == ["u", "v"]
    add_at(reducer, [19], ["m"])
    assert "m" in reducer.held().ids


def test_the_memory_of_ids_is_bounded_and_a_window_does_not_flush_deletions(monkeypatch):
    monkeypatch.setattr(departures, "REMEMBERED", 50)
    monkeypatch.setattr(departures, "MOST_BYTES", 150 * 25)
    reducer = Reducer(["a"], upsert=True, window=5)
    send(reducer, "", 1, 0)
    for start in range(10, 1000, 10):
        add_at(reducer, range(start, start + 10), range(start, start + 10))
        assert len(reducer.state().arrays()["deleted_digests"]) <= 150
    add_at(reducer, [0] * 52, ["m", *range(945, 995), 10])
    assert reducer.held().ids.tolist() == ["996", "997", "998", "999", "10"]
