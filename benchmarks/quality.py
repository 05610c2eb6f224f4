"""How useful the reducts are: held-out accuracy, finding causes, and flagging shuffled labels.

    python -m benchmarks.quality [--data FOLDER] [--peer PYTHON]

FOLDER holds interval tables, in itself or in interval/. PYTHON has scikit-rough 0.1.3; it needs
an older numpy, so it runs this file in its own interpreter.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

GROUP = 100
MOST_OBJECTS, SPLITS, BINS = 10_000, 5, 5


def reduced(lo, hi, labels, **options):
    from streamred.batch.library import reduce

    return reduce((lo, hi), labels, names=range(lo.shape[1]), **options)


def streamed(lo, hi, labels):
    from benchmarks.harness import groups_of
    from streamred import Reducer

    reducer = Reducer(map(str, range(lo.shape[1])))
    for group in groups_of(lo, hi, labels, GROUP):
        reducer.add(*group)
    return reducer.summary()


def columns(result):
    return [int(name) for name in result.reduct]


def daar(peer, features, labels):
    """scikit-rough takes categories, so it gets each midpoint's quintile."""
    middles = features.mean(axis=2)
    edges = np.quantile(middles, np.arange(1, BINS) / BINS, axis=0)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.npz")
        np.savez(path, table=(middles[:, None] > edges).sum(axis=1), labels=labels)
        print(path, file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())


def serve_daar():
    from skrough.algorithms.reducts import get_approx_reduct_daar_heuristic
    from skrough.disorder_measures import entropy

    for path in sys.stdin:
        saved = np.load(path.strip())
        [found] = get_approx_reduct_daar_heuristic(saved["table"], saved["labels"], entropy, seed=0)
        print(json.dumps([int(column) for column in found.attrs]), flush=True)


def most_informative(features, labels, size):
    """An interval scores the higher mutual information of its two bounds."""
    from sklearn.feature_selection import SelectKBest, mutual_info_classif

    def information(_, labels):
        bounds = features.transpose(2, 0, 1)
        return np.max([mutual_info_classif(b, labels, random_state=0) for b in bounds], axis=0)

    return SelectKBest(information, k=size).fit(features[:, :, 0], labels).get_support(True)


def accuracies(lo, hi, labels, peer, seed):
    """For each method, balanced 5-NN accuracy on a held-out 30%, and its number of attributes."""
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.model_selection import train_test_split
    from sklearn.neighbors import KNeighborsClassifier

    rows = np.random.default_rng(seed).permutation(len(labels))[:MOST_OBJECTS]
    train, test = train_test_split(rows, test_size=0.3, random_state=seed, stratify=labels[rows])
    bounds = np.stack([lo, hi], axis=2)
    spread = np.nanstd(bounds[train], axis=0)
    features = np.nan_to_num((bounds - np.nanmean(bounds[train], 0)) / np.where(spread, spread, 1))
    known = features[train], labels[train]
    default = columns(reduced(lo[train], hi[train], labels[train]))
    choices = {
        "default": default,
        "car": columns(reduced(lo[train], hi[train], labels[train], algorithm="car")),
        **({"DAAR": daar(peer, *known)} if peer else {}),
        "SelectKBest": most_informative(*known, len(default)),
        "all attributes": range(lo.shape[1]),
    }

    def accuracy(chosen):
        if not len(chosen):
            return 1 / len(set(labels))
        flat = features[:, chosen].reshape(len(labels), -1)
        guesses = KNeighborsClassifier().fit(flat[train], labels[train]).predict(flat[test])
        return balanced_accuracy_score(labels[test], guesses)

    return {method: (accuracy(chosen), len(chosen)) for method, chosen in choices.items()}


def verdicts(lo, hi, labels):
    for classes in labels, np.random.default_rng(0).permutation(labels):
        for find in reduced, streamed:
            result = find(lo, hi, classes)
            flagged = any("no better than chance" in warning for warning in result.warnings)
            evidence = result.evidence
            figures = f"{evidence.accuracy:.2f} / {evidence.chance:.2f}" if evidence else "none"
            yield figures + " **flagged**" * flagged


def real_tables(folder):
    from streamred.formats.files.opening import read_table
    from streamred.model.options import ReadOptions

    folder = folder / "interval" if (folder / "interval").is_dir() else folder
    for path in sorted(folder.glob("*.csv*")):
        group = read_table(path, ReadOptions()).group
        labels = np.unique(group.classes.astype(str), return_inverse=True)[1]
        yield path.name.partition(".")[0], (group.lo, group.hi, labels)


def print_table(heads, rows):
    for row in heads, ["---"] * len(heads), *rows:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def print_accuracies(tables, peer):
    means = {}
    for name, table in tables.items():
        splits = [accuracies(*table, peer, seed) for seed in range(SPLITS)]
        means[name] = np.mean([list(split.values()) for split in splits], axis=0)
    means["**Mean**"] = np.mean(list(means.values()), axis=0)
    rows = ([name, *(f"{a:.3f} ({size:.1f})" for a, size in mean)] for name, mean in means.items())
    print_table(["Accuracy (attributes)", *splits[0]], rows)


def main():
    from testkit.planted import CAUSAL, SEEDS, causes_kept

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder of interval tables")
    parser.add_argument("--peer", help="a Python that has scikit-rough")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    ways = {
        "default, `reduce`": reduced,
        f"default, streamed in groups of {GROUP}": streamed,
        "`car`": partial(reduced, algorithm="car"),
    }
    rows = ([way, *causes_kept(find)] for way, find in ways.items())
    print_table(["Method", f"Causal sensors kept, of {CAUSAL * SEEDS}", "Mean length"], rows)
    if not options.data:
        return
    tables = dict(real_tables(options.data))
    if not tables:
        parser.error(f"--data: {options.data} holds no CSV file")
    if options.peer:
        command, pipe = [options.peer, "-P", __file__, "--serve"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:
            print_accuracies(tables, peer)
    else:
        print_accuracies(tables, None)
    heads = [
        f"{labels}, {way}" for labels in ("Real", "Shuffled") for way in ("`reduce`", "stream")
    ]
    print_table(["Accuracy / chance", *heads], ([n, *verdicts(*t)] for n, t in tables.items()))


if __name__ == "__main__":
    serve_daar() if "--serve" in sys.argv else main()
