"""The made-up plant's messages, the settings that read them, and a comparison with pandas."""

import numpy as np
import pandas as pd

from testkit import telemetry
from testkit.telemetry import SENSORS

EVERY = 60
LABELS = {"by": "machine", "decision": "fault", "id": "id", "default": telemetry.HEALTHY}
SHAPES = {
    "scans": {"attributes": SENSORS, "time": "time", "readings": {"by": "machine"}},
    "telegraf": {
        "attributes": {sensor: f"fields.{sensor}" for sensor in SENSORS},
        "time": "timestamp",
        "readings": {"by": "tags.machine"},
    },
    "tags": {
        "attributes": SENSORS,
        "time": "ts",
        "readings": {"by": "machine", "name": "tag", "value": "value"},
    },
}


def plant(seed=0, machines=3, seconds=1500, step=12):
    """With a scan only every `step` seconds, to keep it small."""
    scans, log = telemetry.plant(machines, seconds, seed)
    return scans[scans["time"] % step == 0].reset_index(drop=True), log


def messages(shape, scans):
    if shape == "telegraf":
        return telemetry.telegraf_messages(scans)
    return telemetry.flat_messages(telemetry.one_per_sensor(scans) if shape == "tags" else scans)


def settings(shape, labels, **more):
    """`labels` is the log's input. With None, each reading has its class."""
    given = SHAPES[shape] | {"id": None, "window": None}
    given["readings"] = given["readings"] | {"every": EVERY} | more.pop("readings", {})
    if labels is None:
        return given | {"decision": "tags.state" if shape == "telegraf" else "state"} | more
    return given | {"labels": LABELS | {"input": labels} | more.pop("log", {})} | more


def frame_of(held):
    """What `held_objects` gives, as `telemetry.windows` lays it out."""
    group = held.group
    bounds = np.stack([group.lo, group.hi], axis=2).reshape(len(group), 2 * group.lo.shape[1])
    names = [f"{name}_{side}" for name in held.schema.attributes for side in ("lo", "hi")]
    frame = pd.DataFrame(bounds, pd.Index(held.names, name="id"), names)
    return frame.assign(decision=group.classes).sort_index()


def assert_same(found, expected):
    assert len(expected) > 10 and expected["decision"].nunique() > 1, "too plain to prove anything"
    options = {"check_dtype": False, "check_index_type": False, "check_exact": True}
    pd.testing.assert_frame_equal(found, expected, check_like=True, **options)
