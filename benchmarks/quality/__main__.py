"""How useful the default reduct is, beside other ways to choose attributes.

python -m benchmarks.quality causes speed
python -m benchmarks.quality accuracy --tables TABLE ... [--blocks] [--peer PYTHON]
python -m benchmarks.quality shuffled --tables TABLE ...

A TABLE is a file of numbers or intervals with the class last, or the name of one of scikit-learn's.
"""

import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import groups_of, print_table
from benchmarks.quality.arguments import BUNDLED, parser_for, run
from benchmarks.quality.daar import daar
from benchmarks.quality.rivals import RIVALS, matrix
from streamred import Reducer, reduce
from streamred.formats.files.opening import read_table
from streamred.model.settings.table import ReadOptions
from testkit import planted

GROUP = 100
MOST_OBJECTS = 3000  # or forward selection would take hours
SMALL = 500  # objects; a smaller table's score is noisy, so it is split five times as often
FEWEST_IN_CLASS = 4
BLOCKS = 60


def reduced(lo, hi, labels, **options):
    return reduce((lo, hi), labels, names=range(lo.shape[1]), **options)


def streamed(lo, hi, labels):
    reducer = Reducer(map(str, range(lo.shape[1])))
    for group in groups_of(lo, hi, labels, GROUP):
        reducer.add(*group)
    return reducer.summary()


def load(table):
    """Its name, and lo, hi and class codes."""
    if table in BUNDLED:
        values, labels = getattr(datasets, f"load_{table}")(return_X_y=True)
        return table, (values, values, labels)
    group = read_table(Path(table), ReadOptions()).group
    labels = np.unique(group.classes.astype(str), return_inverse=True)[1]
    return Path(table).name.partition(".")[0], (group.lo, group.hi, labels)


def split(labels, seed, in_blocks):
    """Rows to choose on, in the table's order, and rows to test on."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(labels))[:MOST_OBJECTS])
    rows = rows[np.bincount(labels[rows])[labels[rows]] >= FEWEST_IN_CLASS]
    splitter = GroupShuffleSplit if in_blocks else StratifiedShuffleSplit
    blocks = rows * BLOCKS // len(labels) if in_blocks else None
    parts = splitter(test_size=0.3, random_state=seed).split(rows, labels[rows], blocks)
    return [np.sort(rows[part]) for part in next(parts)]


def accuracies(lo, hi, labels, seed, in_blocks, peer):
    """For each method, the judges' mean balanced accuracy, and its number of attributes."""
    train, test = split(labels, seed, in_blocks)
    default = [int(name) for name in reduced(lo[train], hi[train], labels[train]).reduct]
    bounds = np.dstack([lo] if np.array_equal(lo, hi, equal_nan=True) else [lo, hi])
    scaler = StandardScaler().fit(matrix(bounds[train]))
    features = np.nan_to_num(scaler.transform(matrix(bounds))).reshape(bounds.shape)
    train = np.random.default_rng(seed).permutation(train)  # or ties would follow the file's order
    known = features[train], labels[train]
    choices = {
        "default": default,
        **{name: rival(*known, len(default)) for name, rival in RIVALS.items()},
        **({"DAAR": peer(*known)} if peer else {}),
        "all": range(lo.shape[1]),
    }

    def accuracy(judge, chosen):
        if not len(chosen):
            return 1 / len(set(labels[test]))
        points = matrix(features, sorted(chosen))
        guesses = judge.fit(points[train], labels[train]).predict(points[test])
        return balanced_accuracy_score(labels[test], guesses)

    trees = ExtraTreesClassifier(40, min_samples_leaf=2, class_weight="balanced", random_state=0)
    judges = KNeighborsClassifier(), trees
    return {
        method: (100 * np.mean([accuracy(judge, chosen) for judge in judges]), len(chosen))
        for method, chosen in choices.items()
    }


def print_accuracy(options):
    means = {}
    with daar(options.peer) if options.peer else nullcontext() as peer:
        for name, table in map(load, options.tables):
            seeds = range(options.splits * (5 if len(table[2]) < SMALL else 1))
            splits = [accuracies(*table, seed, options.blocks, peer) for seed in seeds]
            means[name] = np.mean([list(methods.values()) for methods in splits], axis=0)
    means["**Mean**"] = np.mean(list(means.values()), axis=0)

    def cells(row):
        for method, (accuracy, size) in zip(splits[0], row, strict=True):
            yield f"{accuracy:.1f}" + f" ({size:.1f})" * (method not in RIVALS)

    print_table(["Table", *splits[0]], ([name, *cells(row)] for name, row in means.items()))


def print_causes(_):
    ways = {
        "default, `reduce`": reduced,
        f"default, streamed in groups of {GROUP}": streamed,
        "`car`": partial(reduced, algorithm="car"),
    }
    causes = planted.CAUSAL * planted.SEEDS
    rows = ([way, *planted.causes_kept(find)] for way, find in ways.items())
    print_table(["Method", f"Causal sensors kept, of {causes}", "Mean length"], rows)


def print_speed(_):
    """Both choose as many attributes, from the same plain numbers."""
    lo, hi, labels = planted.plant(3000, attributes=45)
    middle = (lo + hi) / 2
    size = len(reduced(middle, middle, labels).reduct)  # it compiles too
    rival = SequentialFeatureSelector(KNeighborsClassifier(), n_features_to_select=size)
    moments = [time.process_time()]
    for choose in partial(reduced, middle), rival.fit:
        choose(middle, labels)
        moments.append(time.process_time())
    ours, theirs = np.diff(moments)
    heads = ["Attributes chosen", "`reduce`", "SequentialFeatureSelector", "Ratio"]
    print_table(heads, [[size, f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}"]])


def print_shuffled(options):
    def verdicts(lo, hi, labels):
        for classes in labels, np.random.default_rng(0).permutation(labels):
            for find in reduced, streamed:
                result = find(lo, hi, classes)
                flagged = any("no better than chance" in warning for warning in result.warnings)
                found = result.evidence
                figures = f"{found.accuracy:.2f} / {found.chance:.2f}" if found else "none"
                yield figures + " **flagged**" * flagged

    heads = [f"{kind}, {way}" for kind in ("Real", "Shuffled") for way in ("`reduce`", "stream")]
    rows = ([name, *verdicts(*table)] for name, table in map(load, options.tables))
    print_table(["Accuracy / chance", *heads], rows)


PARTS = {
    "causes": print_causes,
    "speed": print_speed,
    "accuracy": print_accuracy,
    "shuffled": print_shuffled,
}


def main():
    parser = parser_for(__doc__, PARTS)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--blocks", action="store_true", help="hold out blocks of adjacent rows")
    parser.add_argument("--peer", help="a Python that has scikit-rough")
    run(parser, PARTS)


if __name__ == "__main__":
    main()
