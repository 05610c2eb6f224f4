"""scikit-rough's DAAR. It needs an older numpy, so it runs this file in its own interpreter."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

BINS = 5


@contextmanager
def daar(python):
    """Yields a function that chooses attributes. DAAR takes categories, so it gets quintiles."""

    def choose(features, labels):
        middles = features.mean(axis=2)
        edges = np.quantile(middles, np.arange(1, BINS) / BINS, axis=0)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "table.npz")
            np.savez(path, table=(middles[:, None] > edges).sum(axis=1), labels=labels)
            print(path, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

    pipe = subprocess.PIPE
    with subprocess.Popen([python, "-P", __file__], stdin=pipe, stdout=pipe, text=True) as peer:
        yield choose


def serve():
    from skrough.algorithms.reducts import get_approx_reduct_daar_heuristic
    from skrough.disorder_measures import entropy

    for path in sys.stdin:
        saved = np.load(path.strip())
        [found] = get_approx_reduct_daar_heuristic(saved["table"], saved["labels"], entropy, seed=0)
        print(json.dumps([int(column) for column in found.attrs]), flush=True)


if __name__ == "__main__":
    serve()
