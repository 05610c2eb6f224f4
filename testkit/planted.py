"""Synthetic streams: a few hidden causes drive every sensor and the class."""

import msgspec
import numpy as np
import polars as pl

BATCH = 250_000
CAUSES = 6
WRONG_LABELS = 0.02
SHAPES = ("plain", "drift", "repeats", "gaps", "points")
CAUSAL, SENSORS, SEEDS = 3, 40, 10  # for `causes_kept`


def batches(objects, attributes=24, classes=4, seed=1, shape="plain", missing=0.03):
    """Yield lo and hi, both (objects, attributes), and each object's class number."""
    if shape not in SHAPES:
        raise ValueError(f"no shape {shape!r}; choose from {', '.join(SHAPES)}")
    random = np.random.default_rng(seed)
    sensors = random.normal(size=(CAUSES, attributes)) / CAUSES**0.5
    verdicts = random.normal(size=(CAUSES, classes))
    originals = None
    for start in range(0, objects, BATCH):
        count = min(BATCH, objects - start)
        size = (count, attributes)
        causes = random.normal(size=(count, CAUSES))
        centre = causes @ sensors + random.normal(scale=0.3, size=size)
        radius = 0.75 * random.lognormal(sigma=0.25, size=size)
        labels = np.argmax(causes @ verdicts, axis=1)
        may_be_wrong = np.ones(count, bool)

        match shape:
            case "drift":
                elapsed = np.arange(start, start + count)[:, None] / max(objects - 1, 1)
                centre += 40 * elapsed
                radius *= 1 + 3 * elapsed
            case "repeats":
                originals = originals or (centre, radius, labels)
                original = random.integers(min(objects, 2000), size=count)
                centre, radius, labels = (column[original] for column in originals)
                may_be_wrong = original % 2 == 0  # or no object would stay positive
            case "gaps":
                centre[random.random(size) < missing] = np.nan
            case "points":
                idle = random.random(size) < 0.8
                idle[:, np.arange(attributes) % 3 > 0] = False
                centre[idle] = radius[idle] = 0

        wrong = (random.random(count) < WRONG_LABELS) & may_be_wrong
        labels = np.where(wrong, random.integers(classes, size=count), labels)
        yield (centre - radius).round(3), (centre + radius).round(3), labels


def plant(*arguments, **options):
    """The whole of `batches`."""
    return tuple(map(np.concatenate, zip(*batches(*arguments, **options), strict=True)))


def among_noise(seed, objects=3000):
    """Sensors of mixed widths, of which three decide the class. Returns those three too."""
    random = np.random.default_rng(seed)
    centre = random.normal(size=(objects, SENSORS))
    radius = np.geomspace(0.1, 2, SENSORS) * random.lognormal(sigma=0.1, size=centre.shape)
    causal = random.choice(SENSORS, CAUSAL, replace=False)
    labels = np.digitize(centre[:, causal].sum(axis=1), [-0.75, 0.75])
    return centre - radius, centre + radius, labels, set(causal.tolist())


def causes_kept(find):
    """How many causal sensors `find` keeps over all seeds, and its reducts' mean length.

    `find(lo, hi, labels)` returns a result whose reduct names the columns by their numbers.
    """
    kept, lengths = 0, []
    for *table, causal in map(among_noise, range(SEEDS)):
        reduct = [int(name) for name in find(*table).reduct]
        kept += len(causal.intersection(reduct))
        lengths.append(len(reduct))
    return kept, np.mean(lengths)


def names(attributes):
    return [f"a{number}" for number in range(1, attributes + 1)]


def write_csv(file, lo, hi, labels, start=0):
    """With a `start`, these rows follow that many others in an open file."""
    columns = {"id": [f"x{start + row}" for row in range(len(labels))]}
    for column, name in enumerate(names(lo.shape[1])):
        columns |= {f"{name}_lo": lo[:, column], f"{name}_hi": hi[:, column]}
    columns["decision"] = [f"c{label}" for label in labels]
    pl.DataFrame(columns, nan_to_null=True).write_csv(file, include_header=not start)


def messages(lo, hi, labels):
    """One JSON object for each row."""
    attributes, encode = names(lo.shape[1]), msgspec.json.Encoder().encode
    encoded = []
    for row, label in enumerate(labels):
        intervals = zip(attributes, lo[row].tolist(), hi[row].tolist(), strict=True)
        values = {name: [low, high] if low == low else None for name, low, high in intervals}
        encoded.append(encode({"id": f"x{row}", "decision": f"c{label}", **values}))
    return encoded
