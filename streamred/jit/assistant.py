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

# Each is called with the name of a kernel that the cache lacks, before the cache is asked again.
on_cache_miss: list[Callable[[str], None]] = []


class Assistant:
    """Runs `module`, which calls `assist`, once a kernel is missing from the cache."""

    def __init__(self, module: str) -> None:
        self._module, self._is_started = module, False
        self._in_hand: set[str] = set()
        self._changed = Condition()

    def wait_for(self, kernel: str) -> None:
        """Returns at once, unless the assistant is compiling that kernel."""
        with self._changed:
            if not self._is_started:
                self._is_started = True
                with suppress(OSError):
                    self._start()
            self._changed.wait_for(lambda: kernel not in self._in_hand, LONGEST_WAIT)

    def _start(self) -> None:
        from streamred.jit.threads import CORES

        if CORES < 2:
            return
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            text=True,
        )
        atexit.register(process.kill)
        Thread(target=self._follow, args=[process], name="assistant", daemon=True).start()

    def _follow(self, process: "subprocess.Popen[str]") -> None:
        with process:
            for line in process.stdout or ():
                self._note(line.strip())
            self._note("")

    def _note(self, kernel: str) -> None:
        with self._changed:
            self._in_hand = self._in_hand | {kernel} if kernel else set()
            self._changed.notify_all()


def assist(*calls: Callable[[], object]) -> None:
    """The assistant's side. It names each kernel that a call compiles, and then a blank line."""
    on_cache_miss.append(lambda kernel: print(kernel, flush=True))
    for call in calls:
        call()
        print(flush=True)
