"""A semaphore that works under each reactor, and whose limit may change."""

import math
from collections import deque
from collections.abc import Callable

from ._runtime import Event, Runtime, Wait


class ConcurrencyLimit:
    """First come, first served. A limit of 0 is no limit."""

    def __init__(self, runtime: Runtime, limit: Callable[[], int]) -> None:
        self._runtime = runtime
        self._limit = limit
        self._in_use = 0
        self._line: deque[Event] = deque()
        self._releases = 0

    def try_acquire(self) -> bool:
        """Acquire if that takes no wait."""
        if self._line or self._is_full():
            return False
        self._in_use += 1
        return True

    async def acquire(self, patience: float = math.inf) -> None:
        """If nobody releases for *patience* seconds, exceed the limit."""
        if self.try_acquire():
            return
        turn = Event()
        self._line.append(turn)
        try:
            while self._line[0] is not turn or self._is_full():
                if await self._stands_still(turn, patience):
                    break
            self._in_use += 1
        finally:
            self._line.remove(turn)
            self._wake_first()

    def release(self) -> None:
        self._in_use -= 1
        self._releases += 1
        self._wake_first()

    async def _stands_still(self, turn: Event, seconds: float) -> bool:
        releases, until = self._releases, self._runtime.monotonic() + seconds
        await self._runtime.wait(Wait(turn, seconds))
        return self._releases == releases and self._runtime.monotonic() >= until

    def _is_full(self) -> bool:
        return 0 < self._limit() <= self._in_use

    def _wake_first(self) -> None:
        if self._line and not self._is_full():
            self._line[0].fire()
