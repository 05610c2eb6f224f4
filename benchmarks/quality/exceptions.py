"""How well `exceptions` ranks labels that were flipped.

python -m benchmarks.quality.exceptions flipped [--tables TABLE ...] [--alpha ALPHA]

A TABLE is a file with the class last, or the name of one of scikit-learn's. Without any, the tables
are made up: blobs of numbers, of intervals and of categories.
"""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets

import streamred
from benchmarks.quality.arguments import parser_for, run
from streamred.formats.files.opening import read_table

FLIPPED = 0.02
ROWS_IN_ALL = 6000  # a short table is flipped again and again, until it has been so many rows
KINDS = "numbers", "intervals", "categories", "gaps"


def blobs(kind, rows, seed=0, classes=4, causes=4, noise=8):
    """Classes six standard deviations apart in `causes` attributes, and how to read them."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    values = random.normal(size=(rows, causes + noise))
    values[:, :causes] += 6 / np.sqrt(2) * np.eye(classes, causes)[labels]
    options = {}
    if kind == "categories":
        values = np.floor(values / 1.5)
        options["categories"] = [f"x{column}" for column in range(causes + noise)]
    if kind == "gaps":
        values[random.random(values.shape) < 0.02] = np.nan
    width = random.uniform(0.5, 1, values.shape) if kind == "intervals" else 0
    return (values - width, values + width), labels, options


def load(table):
    if not Path(table).exists():
        values, labels = getattr(datasets, f"load_{table}")(return_X_y=True)
        return (values, values), labels, {}
    read = read_table(Path(table))
    schema, labels = read.layout.schema, np.unique(read.group.classes, return_inverse=True)[1]
    options = {"names": schema.attributes, "categories": schema.categories}
    return (read.group.lo, read.group.hi), labels, options


def flip(labels, seed):
    """The labels with some given another class at random, and which rows those are."""
    random, classes, labels = np.random.default_rng(seed), labels.max() + 1, labels.copy()
    rows = random.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
    labels[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
    return labels, rows


def hits(bounds, labels, options, seed):
    """Of the first ranks, the shares that are flipped rows and that suggest the true class too."""
    wrong, rows = flip(labels, seed)
    first, truth = streamred.exceptions(bounds, wrong, **options).first(len(rows)), set(rows + 1)
    found = [one for one in first if one.place in truth]
    mended = [one for one in found if one.suggested == str(labels[one.place - 1])]
    return len(found) / len(rows), len(mended) / len(rows)


def flipped(options):
    tables = {Path(table).name.partition(".")[0]: partial(load, table) for table in options.tables}
    tables = tables or {
        f"{kind}, {rows:,}": partial(blobs, kind, rows)
        for kind in KINDS
        for rows in options.rows or (200, 5000, 100_000)
    }
    print("| Table | Rows | Trials | Flipped | Worst trial | Class mended |\n" + "|---" * 6 + "|")
    for name, make in tables.items():
        bounds, labels, reading = make()
        seeds, given = range(-(-ROWS_IN_ALL // len(labels))), reading | {"alpha": options.alpha}
        found, mended = np.transpose([hits(bounds, labels, given, seed + 100) for seed in seeds])
        shares = " | ".join(f"{share:.0%}" for share in (found.mean(), found.min(), mended.mean()))
        print(f"| {name} | {len(labels):,} | {len(seeds)} | {shares} |", flush=True)


PARTS = {"flipped": flipped}


def main():
    parser = parser_for(__doc__, PARTS, tables=())
    parser.add_argument("--rows", nargs="+", type=int)
    parser.add_argument("--alpha", type=float)
    run(parser, PARTS)


if __name__ == "__main__":
    main()
