"""Under `alpha: auto`, every step is a true reduct at its own scale, whoever owns the table."""

import json
import random

import pytest

from streamred.config.model import Grouping
from streamred.model.settings.reduct import Window
from tests.support.judge import ATTRIBUTES
from tests.support.rig import JOURNAL, shown

SETTINGS = {"alpha": "auto", "window": Window(objects=60), "group": Grouping(size=20, wait=0)}


def send(rig, count, cause):
    """Objects whose class follows one attribute, but for some noise."""
    dice = random.Random(first := rig.broker.end("in", 0))
    for number in range(first, first + count):
        lows = {name: round(dice.gauss(0, 1), 3) for name in ATTRIBUTES}
        item = {name: [low, low + dice.random()] for name, low in lows.items()}
        item |= {"id": f"o{number}", "decision": int(lows[cause] + dice.gauss(0, 0.2) > 0)}
        rig.broker.produce(json.dumps(item).encode(), 1000, 0)


@pytest.mark.parametrize("ending", ["killed", "stopped", "journal cut"])
def test_a_new_owner_goes_on_at_the_journalled_scale(rig, ending):
    table = rig.start(**SETTINGS)
    for cause in "aabbcc":
        send(rig, 60, cause)
        before, events = shown(rig.run(table, 12)), rig.read("out")
        if ending == "stopped":
            rig.stop(table)
        if ending == "journal cut" and len(events) > 1 and cause == "c":
            rig.broker.truncate(JOURNAL, 0, 4)
            rig.start(**SETTINGS)
            break
        table = rig.run(rig.make(**SETTINGS), 4)
        keys = "version", "reduct", "scale", "positive", "kept"
        assert [shown(table)[key] for key in keys] == [before[key] for key in keys]
        assert rig.read("out") == events
    rig.judge()
    scales = {json.dumps(step["scale"]) for step in rig.steps() if step["kind"] == "group"}
    assert len(events) > 1 and (ending == "journal cut" or len(scales) > len(events))
    assert any(event["scale"]["radius"] for event in events)


def test_a_stated_alpha_becomes_auto_with_every_object(rig):
    send(rig, 60, "a")
    rig.stop(rig.start(**SETTINGS | {"alpha": 0.8}))
    table = rig.start(**SETTINGS)
    assert rig.steps()[-1]["kind"] == "settings" and shown(table)["scale"]["alpha"] != 0.8
    assert [item["id"] for item in rig.judge().held] == rig.held(table)
    assert len(rig.held(rig.start(**SETTINGS))) == 60
