"""What the assistant compiles at first use: slow kernels that nearly every command needs late."""

import numpy as np

from streamred.engine.evaluation.nearest import KnnSample
from streamred.engine.index.confirm import BOTH_WAYS
from streamred.engine.index.matching import Index, ask
from streamred.engine.relation import TableArrays
from streamred.jit.assistant import assist
from streamred.model.results import Work

ROWS = np.arange(2, dtype=np.int32)  # and their classes


def search() -> None:
    table = TableArrays(np.zeros((2, 1, 2)), ROWS, np.ones(2, np.bool_), np.zeros(1), 0.5, False)
    index, partners = Index(lambda: table, Work()), np.full(2, -1, np.int32)
    index.update(len(ROWS), partners, (0,))
    index.match(ROWS, ask(BOTH_WAYS, [0], partners), [])


def guess() -> None:
    sample = KnnSample(np.eye(2), ROWS, np.zeros(1, np.bool_), np.random.default_rng(0))
    sample.guess_each_other([0])


if __name__ == "__main__":
    assist(search, guess)
