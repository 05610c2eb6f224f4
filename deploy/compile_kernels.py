"""Take the daemon's every path once, so that numba's cache holds its kernels.

The Dockerfile runs this. Elsewhere, run it once as the user that the daemon runs as.
"""

import json
from dataclasses import replace
from itertools import product

import numpy as np

from streamred import Reducer, Window
from streamred.formats import plain_rows
from streamred.formats.files.opening import read_table
from streamred.formats.messages.decoder import decoder_for
from streamred.formats.messages.registry import avro_scanner
from streamred.formats.messages.registry.avro_program import program_of
from streamred.formats.messages.scanner import field_table
from streamred.jit.blobs import Blobs
from streamred.kafka.batches import unpack
from streamred.model.schema import Schema
from streamred.model.settings.readings import Readings
from streamred.readings.aggregator import Aggregator
from streamred.sample import WEATHER

NAMES = tuple("abcdefghijkl")
random = np.random.default_rng(1)
decoder = decoder_for(Schema(NAMES, id="id", upsert=True))


def group(size):
    messages = [b'{"id": 1, "deleted": true}', b"bad"]
    for lows in random.normal(size=(size, len(NAMES))).round(1).tolist():
        values = {name: [low, low + 3] for name, low in zip(NAMES, lows, strict=True)}
        labels = {"id": int(random.integers(20_000)), "decision": sum(lows) > 0}
        messages.append(json.dumps(values | labels).encode())
    return decoder.decode(messages, timestamps=[0] * len(messages)).group


# These kernels take the same types whatever the input holds.
unpack([], [])
decoder.estimate_objects([b"[{}]"])
plain_rows.read(b"1\n", np.arange(1), ",", ".", 1, []).column(0, "labels")
programs = {1: program_of({"type": "record", "fields": []}, {}, "")}
one = np.ones(1, np.int64)
avro_scanner.split(Blobs.of([b""]), 0, one, programs, field_table([]), one, bytes)

for alpha, (tolerance, per_class) in product((0.2, 0.8, "auto"), ((None, False), (0.05, True))):
    window = Window(objects=5000, age=60, per_class=per_class)
    reducer = Reducer(NAMES, alpha=alpha, tolerance=tolerance, window=window, upsert=True)
    for size in 1, 50, 4000, 1, 4000:
        reducer.apply(group(size))
    state, summary = reducer.state(), reducer.summary()
    reducer = Reducer.restore(state.meta, state.arrays())
    reducer.replay(group(50))
    reducer.adopt(summary.reduct, summary.witnesses, summary.scale)
    reducer.reconfigure(replace(reducer.settings, relation="dominance"))
    reducer.apply(group(50))
    gaps = group(50)
    gaps.lo[:, 0] = np.nan
    reducer.apply(gaps)
    reducer.verdicts(), reducer.what_if(reducer.reduct[:1])

# Raw readings, with every sensor in a message and with one.
for sensor, value in (None, None), ("tag", "value"):
    schema = Schema(
        NAMES, id="key", time="time", max_missing=1, raw=True, sensor=sensor, value=value
    )
    scan = {"key": "k", "decision": 1, "tag": "a", "value": 1, **dict.fromkeys(NAMES, 1)}
    reducer = Reducer(NAMES, upsert=True)
    windows = Aggregator(Readings(60, "key"), None, reducer)
    for bounds in 1, [1, 2]:
        scans = [scan | {"time": 30 * n, "a": bounds, "value": bounds} for n in range(100)]
        readings = decoder_for(schema).decode([json.dumps(scan).encode() for scan in scans])
        reducer.apply(windows.process(readings.group, now=0.0))

# A file's arrays, and slices of them, lie differently in memory, and a kernel is compiled for each.
sample = read_table(WEATHER)
for rows, alpha in product((slice(None), slice(100)), (0.8, "auto")):
    Reducer(sample.layout.schema.attributes, alpha=alpha).apply(sample.group[rows])
