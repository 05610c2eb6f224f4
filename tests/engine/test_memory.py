"""What a table says of its memory, against what the process takes."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from streamred import Reducer
from streamred.engine.pages import reserve
from tests.engine.tables import names

MB = 1 << 20
linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def resident(field):
    [line] = [x for x in Path("/proc/self/status").read_text().splitlines() if x.startswith(field)]
    return int(line.split()[1]) * 1024


def measure(width, held, total, id_length, settings):
    """Run a stream in a new process, with a snapshot always being written, and restore it."""
    random, size = np.random.default_rng(0), 100 if width > 100 else 1000

    def add(reducer, start):
        lo, numbers = random.normal(size=(size, width)), np.arange(start, start + size)
        keys = random.integers(held, size=size) if start >= held else numbers
        ids = np.array([f"{key:0{id_length}}" for key in keys], object)
        reducer.add(lo, lo + 1, lo[:, :3].sum(axis=1) > 0, ids, numbers)

    # Kernels are no part of a table. A window loads its own once objects leave it.
    reducer = Reducer(names(width), **settings | ({"window": size} if "window" in settings else {}))
    for start in 0, size, 2 * size:
        add(reducer, start)
    reducer = Reducer(names(width), **settings)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    for start in range(0, total, size):
        add(reducer, start)
        if start % (held // 2) == 0:
            snapshot = None
            snapshot = reducer.state().arrays()
    del snapshot
    found = {"now": resident("VmRSS") - before, "memory_bytes": reducer.memory_bytes()}
    found["peak_bytes"], state = reducer.peak_bytes(), reducer.state()
    meta, arrays = state.meta, state.arrays()
    del reducer, state
    add(Reducer.restore(meta, arrays), total)
    print(json.dumps(found | {"peak": resident("VmHWM") - before}))


@linux
@pytest.mark.parametrize(
    ("width", "held", "total", "id_length", "settings", "copies"),
    [
        (1000, 6000, 16_000, 8, {"window": 6000}, 3),
        pytest.param(1000, 8000, 8000, 8, {}, 2.4, marks=pytest.mark.slow),
        pytest.param(8, 60_000, 160_000, 1000, {"upsert": True}, 4, marks=pytest.mark.slow),
        pytest.param(40, 20_000, 600_000, 12, {"window": 20_000}, 5, marks=pytest.mark.slow),
    ],
)
def test_the_peak_is_low_and_foreseen(width, held, total, id_length, settings, copies):
    call = f"from {__name__} import measure; measure{width, held, total, id_length, settings}"
    root = Path(__file__).parents[2]
    found = json.loads(subprocess.check_output([sys.executable, "-c", call], cwd=root))
    assert found["peak"] < copies * held * (16 * width + id_length)
    assert found["peak_bytes"] / 2 < found["peak"] < found["peak_bytes"] + 8 * MB
    assert found["memory_bytes"] * 0.8 < found["now"] < found["memory_bytes"] * 1.5 + 16 * MB


@pytest.mark.parametrize("settings", [{}, {"window": 3000}, {"upsert": True}])
@pytest.mark.parametrize("read_early", [False, True])
def test_a_state_keeps_its_values_when_the_table_gives_its_pages_back(settings, read_early):
    random, reducer = np.random.default_rng(0), Reducer(names(20), **settings)
    states = []
    for _ in range(20):
        points = random.random((1000, 20)) + 1
        reducer.add(points, points, [0] * 1000, random.integers(4000, size=1000))
        arrays = reducer.state().arrays
        # Only a view of a view is left of an early reading.
        values = arrays()["values"][:, :, 0].copy if read_early else arrays
        states.append((values, reducer.held().lo))
        del arrays
    for values, expected in states:
        assert np.array_equal(values() if read_early else values()["values"][:, :, 0], expected)


def test_ids_count_by_their_length():
    sizes = []
    for length in 8, 32, 100, 1100:
        reducer, points = Reducer(["a"]), np.zeros((1000, 1))
        reducer.add(points, points, [0] * 1000, [f"{n:0{length}}" for n in range(1000)])
        sizes.append(reducer.memory_bytes())
    assert sizes[1] - sizes[0] == 1000 * 24
    assert sizes[3] - sizes[2] == 1000 * 1000


@linux
@pytest.mark.skipif(
    sys.platform == "linux" and Path("/proc/sys/vm/overcommit_memory").read_text() == "2\n",
    reason="the system sets memory aside for every page",
)
def test_spare_rows_may_exceed_the_memory_of_the_machine():
    spare = reserve((2 * psutil.virtual_memory().total + psutil.swap_memory().total,), np.uint8)
    spare[-1] = 7
    assert spare[-1] == 7
