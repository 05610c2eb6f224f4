"""Threads for the tables' jobs: a few while jobs are quick, and one more for each slow job."""

import threading
import time
from collections.abc import Callable, Iterable

from streamred.service.tables.interfaces import Job

_SLOTS = 8  # most of a small group's time is spent waiting for the broker
_SLOW_SECONDS = 1.0


class Workers:
    """A job that runs long gives up its slot, so slow tables cannot hold up the rest."""

    def __init__(self, on_done: Callable[[], None]) -> None:
        self._on_done = on_done
        self._running: dict[Job, float] = {}
        self._waiting: list[Job] = []

    def run(self, due: Callable[[], Iterable[Job]]) -> None:
        """Start as many of the due jobs as there is room for, the longest waiting first."""
        # Taken before asking, or a job that ends just now would run again on old news.
        running = self._running.copy()
        ready = dict.fromkeys(job for job in due() if job not in running)
        queue = list(dict.fromkeys(job for job in self._waiting if job in ready) | ready)
        now = time.monotonic()
        free = _SLOTS - sum(now - started < _SLOW_SECONDS for started in running.values())
        for job in queue[:free]:
            self._running[job] = now
            threading.Thread(target=self._perform, args=[job], name="job", daemon=True).start()
        self._waiting = queue[free:]

    def _perform(self, job: Job) -> None:
        try:
            job()
        finally:
            del self._running[job]
            self._on_done()
