"""A second process that compiles the slowest kernels into the cache, while this one does the rest.

numba compiles one function at a time in a process. Nothing depends on the assistant: what it has
not started, or fails at, is compiled here. This module loads without numba.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Condition, Thread

LONGEST_WAIT = 30  # seconds; ten times what the slowest kernel takes
FIRST, SPARE = "first", "spare"  # the jobs

# Each is called with the name of a kernel that the cache lacks, before the cache is asked again.
on_cache_miss: list[Callable[[str], None]] = []


class Assistant:
    """Runs `module`, which calls `assist`, once a kernel is missing from the cache.

    Its argument is the job. A wait leaves a core idle, so the first one starts the spare job.
    """

    def __init__(self, module: str) -> None:
        self._module = module
        self._in_hand: dict[str, set[str]] = {}  # by the job of each process that was started
        self._changed = Condition()

    def wait_for(self, kernel: str) -> None:
        """Returns at once, unless the assistant is compiling that kernel."""
        with self._changed:
            job = SPARE if self._has(kernel) else FIRST
            if job not in self._in_hand:
                self._in_hand[job] = set()
                with suppress(OSError):
                    self._start(job)
            self._changed.wait_for(lambda: not self._has(kernel), LONGEST_WAIT)

    def _has(self, kernel: str) -> bool:
        return any(kernel in kernels for kernels in self._in_hand.values())

    def _start(self, job: str) -> None:
        from streamred.jit.threads import CORES

        if CORES < 2:
            return
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module, job],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            text=True,
        )
        atexit.register(process.kill)
        Thread(target=self._follow, args=[job, process], name="assistant", daemon=True).start()

    def _follow(self, job: str, process: "subprocess.Popen[str]") -> None:
        with process:
            for line in process.stdout or ():
                self._note(job, line.strip())
            self._note(job, "")

    def _note(self, job: str, kernel: str) -> None:
        with self._changed:
            self._in_hand[job] = self._in_hand[job] | {kernel} if kernel else set()
            self._changed.notify_all()


def assist(*calls: Callable[[], object]) -> None:
    """The assistant's side. It names each kernel that a call compiles, and then a blank line."""
    on_cache_miss.append(lambda kernel: print(kernel, flush=True))
    for call in calls:
        call()
        print(flush=True)
