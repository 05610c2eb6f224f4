"""Nominal tables beside scikit-rough 0.1.3, in process and from unencoded arrays.

    python -m venv /tmp/peer && /tmp/peer/bin/pip install scikit-rough==0.1.3 'scikit-learn==1.5.*'
    python -m benchmarks.peers --peer /tmp/peer/bin/python [--data FOLDER]

The peer needs an older numpy, so it runs this file in its own interpreter, and times itself.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

REAL_TABLES = "ticdata2000.csv", "letter.csv", "connect4.csv.gz"


def timed(work):
    clock = process_time if "--cpu" in sys.argv else perf_counter
    start = clock()
    size = len(work())
    return clock() - start, size


def serve_as_peer():
    """For each path on standard input, print the seconds taken and the reduct's length."""
    from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic as greedy
    from skrough.disorder_measures import entropy

    def reduct(table, labels):
        return greedy(table, labels, disorder_fun=entropy, epsilon=0.0, seed=0)[0].attrs

    reduct(np.eye(3, dtype=int), np.arange(3))
    for path in sys.stdin:
        saved = np.load(path.strip())
        print(*timed(partial(reduct, saved["table"], saved["labels"])), flush=True)


def tables(folder, seed):
    import polars as pl

    random = np.random.default_rng(seed)
    table = random.integers(4, size=(100_000, 40))
    labels = table[:, random.choice(40, 5, replace=False)].sum(axis=1) // 3 % 3
    yield "100,000 × 40", table, labels
    wrong = random.random(len(labels)) < 0.01
    yield "the same, 1% noise", table, np.where(wrong, random.integers(3, size=len(labels)), labels)
    for name in REAL_TABLES if folder else ():
        frame = pl.read_csv(folder / "nominal" / name, infer_schema=False)
        codes = frame.select(pl.all().rank("dense")).to_numpy().astype(np.int64)
        yield name.partition(".")[0], np.ascontiguousarray(codes[:, :-1]), codes[:, -1]


def compare(peer, path, table, labels, repeats):
    """The best time and the reduct's length for each contender."""
    import pandas as pd

    from streamred.batch.library import reduce

    def ours(data, algorithm):
        return timed(lambda: reduce(data, labels, algorithm=algorithm, alpha=0.8).reduct)

    def theirs():
        print(path, file=peer.stdin, flush=True)
        seconds, size = peer.stdout.readline().split()
        return float(seconds), int(size)

    np.savez(path, table=table, labels=labels)
    contenders = {
        "scikit-rough": theirs,
        "car": partial(ours, table, "car"),
        "car, from pandas": partial(ours, pd.DataFrame(table), "car"),
        "mag-qpr": partial(ours, table, "mag-qpr"),
        "auto": partial(ours, table, "auto"),
    }
    return {name: min(run() for _ in range(repeats)) for name, run in contenders.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", required=True, help="a Python that has scikit-rough")
    parser.add_argument("--data", type=Path, help=f"a folder with nominal/{REAL_TABLES[0]} etc.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3, help="the first may include compiling")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads, not elapsed")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [options.peer, "-P", __file__, "--serve", *["--cpu"] * options.cpu]
    with subprocess.Popen(command, **pipes) as peer, tempfile.TemporaryDirectory() as scratch:
        results = {
            name: compare(peer, Path(scratch, "table.npz"), table, labels, options.repeats)
            for name, table, labels in tables(options.data, options.seed)
        }

    names = list(next(iter(results.values())))
    print("| Table: time, speed-up, attributes |", " | ".join(names), "|")
    print("|---" * (len(names) + 1) + "|")
    for table, result in results.items():
        baseline = result["scikit-rough"][0]
        cells = (f"{s * 1000:,.0f} ms, {baseline / s:.1f}×, {size}" for s, size in result.values())
        print(f"| {table} |", " | ".join(cells), "|")
    means = (f"{np.mean([result[name][1] for result in results.values()]):.1f}" for name in names)
    print("| Mean length of the reduct |", " | ".join(means), "|")


if __name__ == "__main__":
    serve_as_peer() if "--serve" in sys.argv else main()
