"""The table that readings and spans make, against the definition."""

import random
from dataclasses import replace
from math import inf

import numpy as np
import pytest

from streamred.model.group import Group
from streamred.model.settings.readings import Span
from streamred.readings import aggregator
from tests.readings import naive
from tests.readings.rig import ATTRIBUTES, Rig, scan, short


def random_readings(rng, keys):
    readings = []
    for _ in range(rng.randrange(1, 150)):
        time, values = rng.randrange(-20, 100), {}
        for name in rng.sample(ATTRIBUTES, rng.randrange(4)):
            low = float(rng.randrange(5))
            values[name] = low, low + (name != "mode") * rng.choice([0, 0, 1.5])
        time += rng.choices([0, 10**9, -(10**6)], [30, 1, 1])[0]
        decision = "ab"[(time // 25 + (rng.random() < 0.05)) % 2]
        readings.append((rng.choice(keys), time, values, decision))
    if rng.random() < 0.5:
        readings.sort(key=lambda reading: reading[1] + rng.randrange(10))
    return readings


def random_log(rng, keys):
    """Spans with corrections and withdrawals, and those that stand in the end."""
    log, standing = [], {}
    for _ in range(rng.randrange(12)):
        start, name = rng.randrange(-20, 100, rng.choice([1, 10])), f"w{rng.randrange(6)}"
        end = rng.choice([start + rng.randrange(1, 50), start + 20, inf])
        log.append(Span(rng.choice(keys), start, end, rng.choice("ab"), name, rng.random() < 0.2))
        standing[name] = log[-1]
    return log, [span[:4] for span in standing.values() if not span.deleted]


def steps_of(rng, readings, log):
    readings, log, now = readings + rng.choices(readings, k=20), list(log), 50.0
    while readings or log:
        count, spans = rng.choice([0, 1, 3, 40]), rng.choice([0, 0, 1, 3])
        now += rng.choice([0, 1, 30])
        yield readings[:count], log[:spans], now
        del readings[:count], log[:spans]


def random_case(seed):
    rng = random.Random(seed)
    keys = rng.choice([[""], ["p"], ["p", "q", "r"]])
    settings = {"every": 10, "by": keys[0] or None, "grace": rng.choice([0, None, 25])}
    readings, log, spans, default = random_readings(rng, keys), [], None, None
    if rng.random() < 0.75:
        by, default = rng.choice([settings["by"], None]), rng.choice([None, "a", "none"])
        settings["labels"] = {"by": by, "default": default, "wait": rng.choice([0, 30])}
        log, spans = random_log(rng, keys if by else [""])
    expected = naive.table(readings, 10, ["mode"], spans, default)
    return settings, list(steps_of(rng, readings, log)), expected


@pytest.fixture
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr(aggregator, "FEWEST_TO_SWEEP", 1)


@pytest.mark.usefixtures("frequent_sweeps")
def test_the_table_follows_the_definition_in_any_order_and_grouping():
    relabelled = late = 0
    for seed in range(80):
        settings, steps, expected = random_case(seed)
        rig = Rig(**settings)
        for step in steps:
            rig.send(*step)
        rig.send(final=True)
        assert rig.held() == expected, seed
        relabelled, late = relabelled + rig.counts.relabelled, late + rig.counts.late_readings
    assert relabelled > 100
    assert late > 1000


@pytest.mark.usefixtures("frequent_sweeps")
@pytest.mark.parametrize("window", [None, 5, {"age": 40}])
def test_a_restored_aggregator_gives_the_same_groups(window):
    for seed in range(100, 112):
        settings, steps, _ = random_case(seed)
        steady, restarted = (Rig(**settings, window=window, restarts=r) for r in (False, True))
        for step in steps:
            assert steady.send(*step) == restarted.send(*step), seed
            assert steady.counts == restarted.counts
            assert steady.aggregator.due_at == restarted.aggregator.due_at
        assert steady.held() == restarted.held()


@pytest.mark.usefixtures("frequent_sweeps")
@pytest.mark.parametrize("window", [{"objects": 5}, {"age": 40}])
@pytest.mark.parametrize("per_class", [False, True])
def test_under_a_window_every_object_that_is_held_is_whole_and_rightly_labelled(window, per_class):
    held = 0
    for seed in range(200, 215):
        settings, steps, expected = random_case(seed)
        rig = Rig(**settings, window=window | {"per_class": per_class})
        for readings, spans, _ in steps:
            rig.send(readings, spans)
        rig.send(final=True)
        assert rig.held() == {name: expected.get(name) for name in rig.held()}, seed
        held += len(rig.table)
    assert held > 30


def test_a_state_is_not_affected_by_later_readings():
    rig = Rig(labels={"default": "none"})
    rig.send([scan("a", 0)], [Span("a", 0, 60, "leak", "w")])
    (meta, arrays), (_, at_once) = rig.aggregator.state(), rig.aggregator.state()
    before = {name: array.copy() for name, array in at_once().items()}
    rig.send([scan("a", 1, 7.0), scan("b", 200)], [Span("a", 0, 0, "", "w", deleted=True)])
    np.testing.assert_equal(arrays(), before)
    assert meta["totals"]["readings"] == 1


def test_a_late_reading_widens_the_held_object_and_a_repeat_changes_nothing():
    rig = Rig()
    assert rig.send([scan("a", 0, 2.0), scan("a", 89)]) == []
    assert rig.send([scan("a", 90)]) == [("a@1970-01-01T00:00:00Z", "ok")]
    assert rig.send([scan("a", 0, 2.0)]) == []
    assert len(rig.send([scan("a", 59, 5.0)])) == 1
    assert rig.held() == {"a@1970-01-01T00:00:00Z": ({"flow": (2.0, 5.0)}, "ok")}
    assert rig.counts.late_readings == 2


def test_readings_of_one_sensor_each_fill_their_own_attributes():
    rig = Rig()
    values, keys = np.array([[1.0], [7.0], [3.0], [9.0]]), np.full(4, "a", object)
    readings = Group(values, values, keys, keys, np.arange(4.0), sensors=np.array([0, 2, 0, 2]))
    rig.table.replay(rig.aggregator.process(readings, final=True))
    assert [*rig.held().values()] == [({"flow": (1.0, 3.0), "mode": (9.0, 9.0)}, "a")]


def test_windows_shorter_than_a_second_start_exactly_on_their_edges():
    rig = Rig(every="100ms", by=None)
    rig.send([scan("", 1_798_761_600 + tenth / 10) for tenth in range(10)], final=True)
    assert [*rig.held()] == [f"2027-01-01T00:00:00.{tenth}00Z" for tenth in range(10)]


def test_a_span_relabels_brings_back_and_removes_windows():
    rig = Rig(labels={"default": "none"})
    rig.send([scan("a", 60 * minute) for minute in range(5)])
    assert rig.classes() == {"a@00": "none", "a@01": "none", "a@02": "none"}
    rig.send(spans=[Span("a", 30, inf, "leak", "w")])
    assert rig.classes() == {"a@01": "leak", "a@02": "leak"}
    assert rig.counts.left_out == 1
    rig.send(spans=[Span("a", 0, 150, "leak", "w")])
    assert rig.classes() == {"a@00": "leak", "a@01": "leak"}
    rig.send(spans=[Span("", 0, 0, "", "w", deleted=True)])
    assert rig.classes() == {"a@00": "none", "a@01": "none", "a@02": "none"}


@pytest.mark.parametrize("ends", [(inf, 60), (60, inf), (30, 60), (60, 30)])
def test_a_span_without_an_id_is_closed_by_its_repeat_in_either_order(ends):
    rig = Rig(labels={"default": "none"})
    spans = [Span("a", 0, end, "leak") for end in ends]
    rig.send([scan("a", 0), scan("a", 60)], spans, final=True)
    assert rig.classes() == {"a@00": "leak", "a@01": "none"}


def test_the_default_waits_and_a_span_does_not():
    rig = Rig(labels={"default": "none", "wait": "10m"})
    assert rig.send([scan("a", 0), scan("a", 60), scan("a", 659)]) == []
    assert rig.counts.waiting == 2
    rig.send(spans=[Span("a", 60, 120, "leak")])
    assert rig.classes() == {"a@01": "leak"}
    rig.send([scan("a", 660)])
    assert rig.classes() == {"a@00": "none", "a@01": "leak"}


def reconfigure(rig, settings, **labels):
    rig.table.reconfigure(settings, replay=True)
    rig.aggregator.reconfigure(rig.readings, replace(rig.labels, **labels))


def test_new_settings_apply_to_the_windows_that_are_stored():
    rig = Rig(labels={"default": "none"})
    rig.send([scan("a", 0), scan("a", 100, 4.0)])
    settings = replace(rig.table.settings, attributes=("speed", "flow"), categories=())
    reconfigure(rig, settings, default="fine")
    assert rig.aggregator.due_at == -inf
    assert [(short(name), decision) for name, decision in rig.send()] == [("a@00", "fine")]
    rig.send([("a", 101, {"speed": (8.0, 9.0)}, "")], final=True)
    assert rig.held()["a@1970-01-01T00:01:00Z"][0] == {"speed": (8.0, 9.0), "flow": (4.0, 4.0)}


def test_it_names_the_categories_that_only_it_holds():
    rig = Rig()
    rig.send([("a", 0, {"mode": (5.0, 5.0)}, "ok"), ("a", 99, {"mode": (6.0, 6.0)}, "ok")])
    assert rig.aggregator.category_codes().tolist() == [6.0]
