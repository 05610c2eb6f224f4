"""Spreads kernels over the cores. Results keep their order, whatever the timing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import getpid
from typing import TypeVar

from numba import config

Task = TypeVar("Task")
Result = TypeVar("Result")

CORES: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="engine")


def spread(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """The caller works too, so a pool that is busy with another table never holds it up."""
    if len(tasks) < 2 or CORES < 2:
        return [work(task) for task in tasks]
    results: dict[int, Result] = {}
    waiting = iter(range(len(tasks)))

    def drain() -> None:
        for number in waiting:
            results[number] = work(tasks[number])

    helpers = [_pool(getpid()).submit(drain) for _ in range(min(CORES, len(tasks)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[number] for number in range(len(tasks))]


def slices(size: int, least: int) -> list[slice]:
    """Equal parts of a range, a few for each core, of at least `least` where there are several."""
    parts = max(1, min(size // least, 2 * CORES))
    return [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
