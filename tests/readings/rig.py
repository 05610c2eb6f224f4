"""An aggregator and its table, driven with the naive reference's readings."""

import json
from math import isnan, nan

import numpy as np

from streamred.engine.reducer import Reducer
from streamred.model.group import Group
from streamred.model.settings.readings import Labels, Readings
from streamred.readings.aggregator import Aggregator

ATTRIBUTES = "flow", "heat", "mode"  # the last is a category


def scan(key, time, flow=1.0, decision="ok"):
    return key, time, {"flow": (flow, flow)}, decision


class Rig:
    def __init__(self, labels=None, window=None, restarts=False, **readings):
        """With `restarts`, the aggregator is saved and restored before every step."""
        self.readings = Readings(**{"every": 60, "by": "machine"} | readings)
        self.labels = None if labels is None else Labels(**{"by": self.readings.by} | labels)
        self.table = Reducer(ATTRIBUTES, categories="mode", alpha=0.8, upsert=True, window=window)
        self.aggregator = Aggregator(self.readings, self.labels, self.table)
        self._restarts = restarts

    @property
    def counts(self):
        return self.aggregator.counts()

    def group(self, readings):
        names = self.table.settings.attributes
        bounds = [[read.get(name, (nan, nan)) for name in names] for _, _, read, _ in readings]
        lo, hi = np.array(bounds, float).reshape(-1, len(names), 2).transpose(2, 0, 1)
        keys, times, classes = ([reading[part] for reading in readings] for part in (0, 1, 3))
        return Group(lo, hi, np.array(classes, object), np.array(keys, object), np.array(times))

    def send(self, readings=(), spans=(), now=None, final=False):
        """Returns the upserts and deletions, as (id, class)."""
        if self._restarts:
            self.restart()
        objects = self.aggregator.process(self.group(readings), spans, now, final=final)
        self.table.replay(objects, now)
        return list(zip(objects.ids.tolist(), objects.classes.tolist(), strict=True))

    def restart(self):
        meta, arrays = self.aggregator.state()
        saved = {name: array.copy() for name, array in arrays().items()}
        for array in saved.values():
            assert array.dtype.kind in "biuf"
            array.flags.writeable = False
        self.aggregator = Aggregator(self.readings, self.labels, self.table)
        self.aggregator.restore(json.loads(json.dumps(meta, allow_nan=False)), saved)

    def held(self):
        """In the form of `naive.table`."""
        held, names, objects = self.table.held(), self.table.settings.attributes, {}
        for row in range(len(held)):
            bounds = zip(names, held.lo[row].tolist(), held.hi[row].tolist(), strict=True)
            values = {name: (lo, hi) for name, lo, hi in bounds if not isnan(lo)}
            objects[held.ids[row]] = values, held.classes[row]
        return objects

    def classes(self):
        """By key and minute, such as "a@02"."""
        return {short(name): decision for name, (_, decision) in self.held().items()}


def short(name):
    key, _, start = name.partition("@")
    return f"{key}@{start[14:16]}"
