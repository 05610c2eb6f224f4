"""What the assistant compiles at first use: slow kernels that nearly every command needs late."""

import sys

import numpy as np

from streamred.engine.evaluation.nearest import KnnSample
from streamred.engine.index.confirm import BOTH_WAYS
from streamred.engine.index.matching import Index, ask
from streamred.engine.relation import TableArrays
from streamred.jit.assistant import SPARE, assist
from streamred.jit.simd import BITS
from streamred.model.arrays import Ints
from streamred.model.results import Work

ROWS = np.arange(2, dtype=np.int32)  # and their classes


def _indexed(size: int) -> tuple[Index, Ints]:
    """An index of so many objects, and their partners."""
    values = np.arange(2.0 * size).reshape(size, 1, 2)
    table = TableArrays(values, np.resize(ROWS, size), np.ones(size, bool), np.zeros(1), 0.5, False)
    index, partners = Index(lambda: table, Work()), np.full(size, -1, np.int32)
    index.update(size, partners, (0,))
    return index, partners


def search() -> None:
    index, partners = _indexed(len(ROWS))
    index.match(ROWS, ask(BOTH_WAYS, [0], partners), [])


def build() -> None:
    _indexed(4 * BITS)  # enough for a tree of several leaves


def guess() -> None:
    sample = KnnSample(np.eye(2), ROWS, np.zeros(1, np.bool_), np.random.default_rng(0))
    sample.guess_each_other([0])


if __name__ == "__main__":
    assist(*([build] if SPARE in sys.argv else [search, guess]))
