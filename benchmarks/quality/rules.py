"""The default rules beside scikit-learn's decision tree, on rows that were held out.

python -m benchmarks.quality.rules accuracy --tables TABLE ... [--on-reduct]

A TABLE is a file with the class last, or the name of one of scikit-learn's.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.tree import DecisionTreeClassifier

import streamred
from benchmarks.harness import print_table
from benchmarks.quality.__main__ import FEWEST_IN_CLASS, SMALL
from benchmarks.quality.arguments import BUNDLED, parser_for, run
from streamred.formats.files.opening import read_table
from streamred.formats.writing import objects_frame


def load(table):
    """Its name, its attributes as a frame, and its classes."""
    if table in BUNDLED:
        values, labels = getattr(datasets, f"load_{table}")(return_X_y=True)
        return table, pl.DataFrame(values, orient="row"), labels
    read = read_table(Path(table))
    frame = objects_frame(read.layout.schema, read.group, range(len(read.group)), read.texts)
    for name in read.layout.numbers:
        frame = frame.drop(f"{name}_hi").rename({f"{name}_lo": name})
    frame = frame.filter(pl.len().over(frame.columns[-1]) >= FEWEST_IN_CLASS)
    return Path(table).name.partition(".")[0], frame[:, 1:-1], frame[:, -1].to_numpy()


def trials(frame, labels, options):
    """For each split, the figures of a row. The tree gets both bounds, and categories one-hot."""
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    numbers = (frame.to_dummies(texts) if texts else frame).to_numpy()
    count = options.splits * (5 if len(labels) < 2 * SMALL else 1)
    splitter = StratifiedShuffleSplit(count, test_size=0.3, random_state=options.seed)
    for train, test in splitter.split(labels, labels):
        known = frame[train], labels[train]
        chosen = streamred.reduce(*known).reduct if options.on_reduct else None
        found = streamred.rules(*known, attributes=chosen or None, categories=_among(texts, chosen))
        score = found.test(frame[test], labels[test])
        tree = DecisionTreeClassifier(random_state=0).fit(numbers[train], labels[train])
        yield (
            100 * score.accuracy,
            100 * tree.score(numbers[test], labels[test]),
            len(found.rules),
            tree.get_n_leaves(),
            np.mean([len(rule.tests) for rule in found.rules]),
            100 * np.mean([rule.confidence for rule in found.rules]),
            100 * score.coverage,
        )


def _among(names, chosen):
    return [name for name in names if not chosen or name in chosen]


def print_accuracy(options):
    means = {
        name: np.mean(list(trials(frame, labels, options)), axis=0)
        for name, frame, labels in map(load, options.tables)
    }
    means["**Mean**"] = np.mean(list(means.values()), axis=0)
    heads = "Table", "Rules, %", "Tree, %", "Rules", "Leaves", "Tests a rule", "Confidence, %"
    rows = ([name, *(f"{figure:,.1f}" for figure in row)] for name, row in means.items())
    print_table([*heads, "Coverage, %"], rows)


PARTS = {"accuracy": print_accuracy}


def main():
    parser = parser_for(__doc__, PARTS)
    parser.add_argument("--splits", type=int, default=4, help="five times as many if it is small")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--on-reduct", action="store_true", help="use only the default reduct")
    run(parser, PARTS)


if __name__ == "__main__":
    main()
