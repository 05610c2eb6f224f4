"""A bound on the time that people's requests take from the stream."""

import asyncio
import time
from collections.abc import Callable
from math import inf
from typing import TypeVar

Result = TypeVar("Result")

_REST = 10  # times as long as the work took, so it gets at most a tenth of one core
_SAVED_SECONDS = 60.0  # of rest, so that one person never notices it
_LONGEST_CHARGE_SECONDS = 2.0  # longer work was compiling, which happens once
_PATIENCE_SECONDS = 4.0


class BusyError(Exception):
    """The request's turn would come too late."""


class Budget:
    """Runs work on a thread, one piece at a time."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._free_at = -inf

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS) as waiting, self._turn:
                await asyncio.sleep(max(self._free_at - time.monotonic(), 0))
                waiting.reschedule(None)
                return await asyncio.to_thread(self._charged, work)
        except TimeoutError:
            raise BusyError from None

    def _charged(self, work: Callable[[], Result]) -> Result:
        started = time.thread_time()
        try:
            return work()
        finally:
            rest = _REST * min(time.thread_time() - started, _LONGEST_CHARGE_SECONDS)
            self._free_at = max(self._free_at, time.monotonic() - _SAVED_SECONDS) + rest
