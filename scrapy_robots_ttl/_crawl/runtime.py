"""Clocks, timers and waiting, the same under each reactor and without one."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.threads import deferToThread
from twisted.python.failure import Failure

from . import internals

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

logger = logging.getLogger("scrapy_robots_ttl")
T = TypeVar("T")
Cancel = Callable[[], object]

_WATCH_SECONDS = 0.1
#: How long work that cannot go back to the scheduler may go on once the crawl is stopping.
_STOP_GRACE_SECONDS = 1.0


class Bell:
    """Wakes everyone who listens. It carries no result: they look again for themselves."""

    __slots__ = ("listeners",)

    def __init__(self) -> None:
        self.listeners: dict[Callable[[], None], None] = {}

    def ring(self) -> None:
        for listener in list(self.listeners):
            listener()


class Wait(NamedTuple):
    """Until the bell rings or the seconds pass."""

    bell: Bell | None
    seconds: float = math.inf


class Runtime:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        #: The crawl is closing: requests that can go back to the scheduler do.
        self.stopping = False
        #: And the grace is over: nothing waits any more.
        self.stopped = False
        self._stop = Bell()
        self._timers: set[Any] = set()
        self._tasks: set[Deferred[Any]] = set()
        self._watching = False
        self._closed = False

    monotonic = staticmethod(time.monotonic)
    time = staticmethod(time.time)
    _call_later = staticmethod(call_later)
    _as_deferred = staticmethod(deferred_from_coro)
    _as_awaitable = staticmethod(maybe_deferred_to_future)

    def wake_engine(self) -> None:
        internals.wake(self.crawler.engine)

    def is_in_downloader(self, request: Request) -> bool:
        return internals.is_in_downloader(self.crawler.engine, request)

    def _engine_is_closing(self) -> bool:
        return internals.is_closing(self.crawler.engine)

    def later(self, seconds: float, callback: Callable[[], object]) -> Cancel:
        """A timer that does not outlive the crawl."""
        if self._closed:
            return lambda: None

        def fire() -> None:
            self._timers.discard(timer)
            callback()

        def cancel() -> None:
            if timer in self._timers:
                self._timers.remove(timer)
                timer.cancel()

        timer = self._call_later(max(seconds, 0), fire)
        self._timers.add(timer)
        return cancel

    def when(self, wait: Wait, callback: Callable[[], object]) -> Cancel:
        """Call back once, in a turn of its own, when the wait is over or the crawl stops."""
        bells = [self._stop] if wait.bell is None else [self._stop, wait.bell]
        timers: list[Cancel] = []

        def cancel() -> None:
            for bell in bells:
                bell.listeners.pop(rung, None)
            while timers:
                timers.pop()()

        def over() -> None:
            cancel()
            callback()

        def rung() -> None:
            cancel()
            timers.append(self.later(0, over))

        for bell in bells:
            bell.listeners[rung] = None
        if wait.seconds < math.inf:
            timers.append(self.later(wait.seconds, over))
        self._watch()
        return cancel

    async def wait(self, wait: Wait) -> None:
        if self.stopped:
            return
        over: Deferred[None] = Deferred()
        cancel = self.when(wait, lambda: over.callback(None))
        try:
            await self._as_awaitable(over)
        finally:
            cancel()

    async def result(self, future: Future[T]) -> T:
        """The result of work in another thread."""
        if is_asyncio_available():
            return await asyncio.shield(asyncio.wrap_future(future))
        result: T = await deferToThread(future.result)
        return result

    def spawn(self, work: Coroutine[Any, Any, Any], *, until_stop: bool = True) -> Deferred[Any]:
        """Run in the background, logging any error; with *until_stop*, cancel it on a stop."""
        task: Deferred[Any] = self._as_deferred(work)
        if until_stop:
            self._tasks.add(task)
            self._watch()
        return task.addBoth(self._task_ended, task)

    async def finished(self, task: Deferred[Any]) -> None:
        """Wait for a task from :meth:`spawn`."""
        done: Deferred[None] = Deferred()
        task.addBoth(done.callback)
        await self._as_awaitable(done)

    async def together(self, works: Iterable[Coroutine[Any, Any, Any]]) -> None:
        for task in [self.spawn(work) for work in works]:
            await self.finished(task)

    def _task_ended(self, result: object, task: Deferred[Any]) -> None:
        self._tasks.discard(task)
        if isinstance(result, Failure) and not result.check(CancelledError, asyncio.CancelledError):
            logger.error(
                "Error in a background task or signal handler",
                exc_info=result.value,
                extra={"spider": self.crawler.spider},
            )

    def _watch(self) -> None:
        if not self._watching and not self.stopping:
            self._watching = True
            self.later(_WATCH_SECONDS, self._look_at_engine)

    def _look_at_engine(self) -> None:
        self._watching = False
        if self._engine_is_closing():
            self.begin_stop()
        elif self._stop.listeners or self._tasks:
            self._watch()

    def begin_stop(self) -> None:
        if not self.stopping:
            self.stopping = True
            self._stop.ring()
            self.later(_STOP_GRACE_SECONDS, self._end_all_waiting)

    def _end_all_waiting(self) -> None:
        self.stopping = self.stopped = True
        self._stop.ring()
        for task in list(self._tasks):
            task.cancel()

    async def close(self) -> None:
        self._end_all_waiting()
        if self._timers:
            # One more turn, in which those who were just woken leave.
            turn: Deferred[None] = Deferred()
            self.later(0, lambda: turn.callback(None))
            await self._as_awaitable(turn)
        self._closed = True
        while self._timers:
            self._timers.pop().cancel()
