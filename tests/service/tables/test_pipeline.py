"""Stages between the source and the reducer."""

import json
from collections import Counter

import numpy as np
import pytest

from streamred.config.model import Grouping
from streamred.engine.state import State
from streamred.model.settings.reduct import MAX_CLASSES
from streamred.service.tables import pipeline
from tests.support.rig import DEAD_LETTERS, shown


class EveryThird:
    """Rejects every third object of the stream, so it has to remember how far it has counted."""

    def __init__(self, _reducer):
        self.groups, self.count = 0, np.zeros(1, int)

    def process(self, group):
        numbers = self.count + np.arange(len(group.objects))
        self.groups, self.count = self.groups + 1, self.count + len(numbers)
        return group.reject(numbers % 3 == 2, "bad_value", "it is a third")

    def state(self):
        count = self.count
        return State({"groups": self.groups}, lambda: {"count": count})

    def restore(self, meta, arrays):
        self.groups, self.count = meta["groups"], arrays["count"]


@pytest.mark.parametrize("ending", ["snapshot", "replay"])
def test_a_stages_state_survives_a_restart(rig, monkeypatch, ending):
    monkeypatch.setitem(pipeline.STAGES, "every_third", EveryThird)
    ids = rig.send(10, partition=0)
    table = rig.start()
    if ending == "snapshot":
        rig.stop(table)
    assert bool(rig.snapshots()) == (ending == "snapshot")
    ids += rig.send(10, partition=0)
    assert rig.held(rig.start()) == [name for n, name in enumerate(ids) if n % 3 != 2]
    assert [letter["id"] for letter in rig.read(DEAD_LETTERS)] == ids[2::3]

    monkeypatch.delitem(pipeline.STAGES, "every_third")
    assert "a stage from a later release, 'every_third'" in shown(rig.start())["problem"]


def test_classes_beyond_the_limit_are_dead_letters_and_the_table_goes_on(rig):
    settings = {"attributes": ("a",), "group": Grouping(size=5000, wait=0)}
    items = [{"id": n, "a": n, "decision": f"c{n}"} for n in range(MAX_CLASSES + 3)]
    items.append({"id": "known", "a": -1, "decision": "c0"})
    for start in range(0, len(items), 1001):
        rig.broker.produce(json.dumps(items[start : start + 1001]).encode(), 1000, 0)
    for _ in "first run", "replay":
        now = shown(rig.start(**settings))
        assert (now["state"], now["objects"]) == ("running", MAX_CLASSES + 1)
    assert rig.read(DEAD_LETTERS) == items[MAX_CLASSES:-1]
    reasons = Counter(dict(r.headers)["streamred_reason"] for r in rig.broker.read(DEAD_LETTERS))
    assert reasons == {b"too_many_classes": 3}
    assert {step["kind"] for step in rig.steps()} == {"start", "group"}
