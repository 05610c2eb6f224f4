"""Synthetic streams: a few hidden causes drive every sensor and the class."""

import msgspec
import numpy as np
import polars as pl

CAUSES = 6
WRONG_LABELS = 0.02
SHAPES = ("plain", "drift", "repeats", "gaps", "points")


def plant(objects, attributes=24, classes=4, seed=1, shape="plain", missing=0.03):
    """Return lo and hi, both (objects, attributes), and each object's class number."""
    random = np.random.default_rng(seed)
    size = (objects, attributes)
    sensors = random.normal(size=(CAUSES, attributes)) / CAUSES**0.5
    verdicts = random.normal(size=(CAUSES, classes))
    causes = random.normal(size=(objects, CAUSES))
    centre = causes @ sensors + random.normal(scale=0.3, size=size)
    radius = 0.75 * random.lognormal(sigma=0.25, size=size)
    labels = np.argmax(causes @ verdicts, axis=1)
    may_be_wrong = np.ones(objects, bool)

    match shape:
        case "drift":
            elapsed = np.linspace(0, 1, objects)[:, None]
            centre += 40 * elapsed
            radius *= 1 + 3 * elapsed
        case "repeats":
            original = random.integers(min(objects, 2000), size=objects)
            centre, radius, labels = centre[original], radius[original], labels[original]
            may_be_wrong = original % 2 == 0  # or no object would stay positive
        case "gaps":
            centre[random.random(size) < missing] = np.nan
        case "points":
            idle = random.random(size) < 0.8
            idle[:, np.arange(attributes) % 3 > 0] = False
            centre[idle] = radius[idle] = 0

    wrong = (random.random(objects) < WRONG_LABELS) & may_be_wrong
    labels = np.where(wrong, random.integers(classes, size=objects), labels)
    return (centre - radius).round(3), (centre + radius).round(3), labels


def names(attributes):
    return [f"a{number}" for number in range(1, attributes + 1)]


def write_csv(path, lo, hi, labels):
    columns = {"id": [f"x{row}" for row in range(len(labels))]}
    for column, name in enumerate(names(lo.shape[1])):
        columns |= {f"{name}_lo": lo[:, column], f"{name}_hi": hi[:, column]}
    columns["decision"] = [f"c{label}" for label in labels]
    pl.DataFrame(columns, nan_to_null=True).write_csv(path)


def messages(lo, hi, labels):
    """One JSON object for each row."""
    attributes, encode = names(lo.shape[1]), msgspec.json.Encoder().encode
    encoded = []
    for row, label in enumerate(labels):
        intervals = zip(attributes, lo[row].tolist(), hi[row].tolist(), strict=True)
        values = {name: [low, high] if low == low else None for name, low, high in intervals}
        encoded.append(encode({"id": f"x{row}", "decision": f"c{label}", **values}))
    return encoded
