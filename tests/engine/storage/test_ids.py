"""Ids come back as they were given, whether or not they are packed."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from streamred import Reducer

SPELLINGS = ["{}", "{} ", "pump-{:012}", "{:064}", "{:065}", "é{}", "{}\0", "a\0{}"]


@pytest.mark.parametrize("seed", range(12))
def test_ids_of_every_kind_outlast_deletions_windows_and_restores(seed):
    random, held, seen = np.random.default_rng(seed), [], 0
    reducer = Reducer(["a"], alpha=0.8, window=150)
    for step in range(10):
        # The plain spellings come first, so that the column is packed before it cannot be.
        spelling = SPELLINGS[random.integers(min(1 + step, 4 + seed % 2 * 4))]
        numbers = range(seen + 1, (seen := seen + 60) + 1)
        ids = None if random.random() < 0.2 else [spelling.format(n) for n in numbers]
        points = np.array(numbers, float)[:, None]
        reducer.add(points, points, [n % 2 for n in numbers], ids)
        held = [*held, *(ids or numbers)][-150:]
        gone = [held[at] for at in random.choice(len(held), 5, replace=False)]
        reducer.remove(gone)
        held = [name for name in held if name not in gone]
        if step % 3 == 2:
            reducer = pickle.loads(pickle.dumps(reducer))
        assert reducer.names() == held and not reducer.unknown_deletions
        if (kept := reducer.held().ids) is not None:
            assert kept.tolist() == [name if isinstance(name, str) else "" for name in held]


def test_packed_ids_serve_once_upsert_is_turned_on():
    reducer, points = Reducer(["a"], alpha=0.8), np.array([[1.0], [2.0]])
    reducer.add(points, points, [0, 1], ["p", "q"])
    reducer.reconfigure(replace(reducer.settings, upsert=True))
    reducer.add(points[:1] + 5, points[:1] + 5, [0], ["p"])
    assert reducer.names() == ["q", "p"]
