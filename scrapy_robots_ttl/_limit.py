"""A semaphore that works under each reactor, and whose limit may change."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable

from ._runtime import Event, Runtime, Wait


class ConcurrencyLimit:
    """First come, first served. A limit of 0 is no limit."""

    def __init__(self, runtime: Runtime, limit: Callable[[], int]) -> None:
        self._runtime = runtime
        self._limit = limit
        self._in_use = 0
        self._line: OrderedDict[object, Event] = OrderedDict()
        #: When a place last came free while somebody was waiting.
        self.released_at = 0.0

    def try_acquire(self) -> bool:
        """Acquire if that takes no wait."""
        if self._line or 0 < self._limit() <= self._in_use:
            return False
        self._in_use += 1
        return True

    async def acquire(self, who: object = None) -> None:
        if self.try_acquire():
            return
        who = who or object()
        turn = self._line[who] = Event()
        try:
            while who in self._line and self._next_in_line() is not who:
                await self._runtime.wait(Wait(turn))
            self._in_use += 1
        finally:
            self._line.pop(who, None)
            self._wake_next()

    def let_past(self, who: object) -> None:
        """If *who* is waiting, let it exceed the limit."""
        if who in self._line:
            self._line.pop(who).fire()

    def release(self) -> None:
        self._in_use -= 1
        if self._line:
            self.released_at = self._runtime.monotonic()
            self._wake_next()

    def _next_in_line(self) -> object:
        """None while there is no room."""
        if 0 < self._limit() <= self._in_use:
            return None
        return next(iter(self._line), None)

    def _wake_next(self) -> None:
        if (who := self._next_in_line()) is not None:
            self._line[who].fire()
