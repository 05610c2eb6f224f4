"""A pump with eight sensors. Only `flow` shows a leak, and `heat` or `casing` shows overheating."""

import json

import numpy as np

SENSORS = ("flow", "heat", "casing", "s1", "s2", "s3", "s4", "s5")
SPARES = SENSORS[3:]
COST = {"casing": 3}  # so that it is the second choice


class Pump:
    def __init__(self, seed=0):
        self.random, self.count = np.random.default_rng(seed), 0

    def objects(self, size, out=()):
        """lo, hi and classes. The sensors that are `out` give nothing."""
        classes = self.random.choice(["ok", "leak", "hot"], size)
        middle = self.random.normal(size=(size, len(SENSORS)))
        middle[:, 0] -= 7 * (classes == "leak")
        middle[:, 1:3] += np.outer(classes == "hot", [7, 5.5])
        middle[:, [SENSORS.index(name) for name in out]] = np.nan
        self.count += size
        return middle.round(3) - 1, middle.round(3) + 1, classes

    def rows(self, size, out=()):
        first, (lo, hi, classes) = self.count, self.objects(size, out)
        for row in range(size):
            values = zip(SENSORS, lo[row].tolist(), hi[row].tolist(), strict=True)
            found = {name: [low, high] for name, low, high in values if name not in out}
            yield {"id": f"p{first + row}", **found, "decision": str(classes[row])}

    def messages(self, size, out=()):
        return [json.dumps(row).encode() for row in self.rows(size, out)]
