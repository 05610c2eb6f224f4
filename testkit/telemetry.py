"""A made-up plant: its raw readings in three shapes, its maintenance log, and the right windows.

Each kind of fault moves one sensor, and the other sensors are noise. This module imports nothing
from streamred, so `windows` can judge it.
"""

import json

import numpy as np
import pandas as pd

START = 1_798_761_600  # 2027-01-01
SENSORS = ["flow", "heat", "shake", "current", "voltage", "pressure", "level", "speed"]
FAULTS = {"leak": "flow", "friction": "heat", "imbalance": "shake"}
HEALTHY = "none"
SHIFT = 4.0  # of a faulty sensor, in standard deviations of its drift


def plant(machines, seconds, seed=0, start=START):
    """A scan of every machine each second, in time order, and the log of its faults.

    Scans have `machine`, `time`, the sensors and `state`. The log has `id`, `machine`, `start`,
    `end` and `fault`. Times are seconds since 1970. A machine is faulty a third of the time.
    """
    random = np.random.default_rng(seed)
    names = np.array([f"pump{number}" for number in range(machines)], object)
    drift = random.normal(size=(seconds // 60 + 1, machines, len(SENSORS)))
    values = drift[np.arange(seconds) // 60]
    values += random.normal(scale=0.3, size=values.shape)
    states, log = np.full((seconds, machines), HEALTHY, object), []
    for machine, name in enumerate(names):
        end = 0
        while (first := end + int(random.integers(100, 1100))) < seconds:
            end, fault = first + int(random.integers(150, 450)), str(random.choice([*FAULTS]))
            values[first:end, machine, SENSORS.index(FAULTS[fault])] += SHIFT
            states[first:end, machine] = fault
            log.append((f"order{len(log)}", name, start + first, start + end, fault))
    times = start + np.arange(seconds).repeat(machines)
    sensors = dict(zip(SENSORS, values.reshape(-1, len(SENSORS)).round(3).T, strict=True))
    scans = {"machine": np.tile(names, seconds), "time": times, **sensors, "state": states.ravel()}
    return pd.DataFrame(scans), pd.DataFrame(
        log, columns=["id", "machine", "start", "end", "fault"]
    )


def windows(scans, every, log=None, default=HEALTHY, sensors=SENSORS, decision="state"):
    """The objects as a pandas group-by makes them: by id, each sensor's bounds and `decision`.

    The class comes from `log`, whose spans must not touch one another, or else from the scans.
    """
    groups = scans.groupby(["machine", scans["time"] // every * every])
    table = groups[sensors].agg(["min", "max"])
    table.columns = [f"{sensor}_{side}" for sensor in sensors for side in ("lo", "hi")]
    machines, starts = (table.index.get_level_values(level) for level in (0, 1))
    if log is None:
        table["decision"] = groups[decision].first().where(groups[decision].nunique() == 1)
    else:
        classes = np.full(len(table), default, object)
        for span in log.itertuples():
            own = machines == span.machine
            classes[own & (span.start < starts + every) & (starts < span.end)] = None
            classes[own & (span.start <= starts) & (starts + every <= span.end)] = span.fault
        table["decision"] = classes
    stamps = pd.to_datetime(starts, unit="s").strftime("%Y-%m-%dT%H:%M:%SZ")
    table.index = pd.Index(machines + "@" + stamps, name="id")
    return table.dropna(subset="decision").sort_index()


def one_per_sensor(scans):
    """A row for each reading, with `machine`, `ts` in milliseconds, `tag` and `value`."""
    rows = scans.assign(ts=1000 * scans["time"]).melt(
        ["machine", "ts"], SENSORS, "tag", ignore_index=False
    )
    return rows.sort_index(kind="stable").reset_index(drop=True)


def flat_messages(rows):
    """Each row of a frame as one JSON object. It suits scans, `one_per_sensor` and the log."""
    return [json.dumps(row).encode() for row in rows.to_dict("records")]


def telegraf_messages(scans):
    """As Telegraf's JSON serializer writes them: `fields`, `name`, `tags` and `timestamp`."""
    fields = ",".join(f'"{sensor}":%r' for sensor in SENSORS)
    form = f'{{"fields":{{{fields}}},"name":"pump","tags":{{"machine":"%s","state":"%s"}},'
    form += '"timestamp":%d}'
    columns = (scans[name].tolist() for name in (*SENSORS, "machine", "state", "time"))
    return [(form % scan).encode() for scan in zip(*columns, strict=True)]
