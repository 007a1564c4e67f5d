"""Clocks, timers and waiting, the same under each reactor and without one."""

from __future__ import annotations

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.threads import deferToThread
from twisted.python.failure import Failure

logger = logging.getLogger("scrapy_robots_ttl")
T = TypeVar("T")
Cancel = Callable[[], object]


class Event:
    """Wakes all who wait for it. It carries no result, so each of them must look again."""

    __slots__ = ("listeners",)

    def __init__(self) -> None:
        self.listeners: dict[Callable[[], None], None] = {}

    def fire(self) -> None:
        for listener in list(self.listeners):
            listener()


class Wait(NamedTuple):
    """Until the event fires or the seconds pass."""

    event: Event | None
    seconds: float = math.inf


class Runtime:
    monotonic = staticmethod(time.monotonic)
    time = staticmethod(time.time)
    _call_later = staticmethod(call_later)
    _as_deferred = staticmethod(deferred_from_coro)
    _as_awaitable = staticmethod(maybe_deferred_to_future)

    def __init__(self) -> None:
        #: Ends every wait early, so that each waiter sees that the crawl is closing.
        self.interrupt = Event()
        #: Tells this run from any other.
        self.name = secrets.token_hex(8)
        self._timers: dict[object, Any] = {}
        self._tasks: set[Deferred[Any]] = set()
        self._is_closed = False

    def later(self, seconds: float, callback: Callable[[], object]) -> Cancel:
        """A timer that does not outlive the crawl."""
        if self._is_closed:
            return lambda: None
        key = object()  # if fire() held the timer itself, each would be a reference cycle

        def fire() -> None:
            del self._timers[key]
            callback()

        def cancel() -> None:
            if key in self._timers:
                self._timers.pop(key).cancel()

        self._timers[key] = self._call_later(max(seconds, 0), fire)
        return cancel

    async def wait(self, wait: Wait) -> None:
        """It ends on a later event-loop iteration, never inside the code that fires the event."""
        waiter = _Waiter(self, wait)
        try:
            await self._as_awaitable(waiter.over)
        finally:
            waiter.stop_listening()

    async def result(self, future: Future[T]) -> T:
        """The result of work in another thread."""
        if is_asyncio_available():
            return await asyncio.shield(asyncio.wrap_future(future))
        result: T = await deferToThread(future.result)
        return result

    def spawn(self, work: Coroutine[Any, Any, Any], *, until_close: bool = True) -> Deferred[Any]:
        """Run in the background, logging any error; with *until_close*, cancel it at the close."""
        task: Deferred[Any] = self._as_deferred(work)
        if until_close:
            self._tasks.add(task)
        return task.addBoth(self._task_ended, task)

    async def finished(self, task: Deferred[Any]) -> None:
        """Wait for a task from :meth:`spawn`."""
        done: Deferred[None] = Deferred()
        task.addBoth(done.callback)
        await self._as_awaitable(done)

    async def within(
        self, seconds: float, work: Awaitable[T], is_excused: Callable[[], bool] = lambda: False
    ) -> T:
        """The result of *work*. After *seconds* it is cancelled, and TimeoutError is raised.

        A span at whose start or end it *is_excused* does not count, and another begins.
        """
        has_timed_out = False
        cancel_timer: Cancel

        def span_ended(was_excused: bool = False) -> None:
            nonlocal has_timed_out, cancel_timer
            if was_excused or is_excused():
                cancel_timer = self.later(seconds, partial(span_ended, is_excused()))
            else:
                has_timed_out = True
                task.cancel()

        task: Deferred[T] = self._as_deferred(work)
        cancel_timer = self.later(seconds, span_ended)
        try:
            result: T = await self._as_awaitable(task)
        except (Exception, asyncio.CancelledError):
            if has_timed_out:
                raise TimeoutError(f"it took longer than {seconds:.3g} s") from None
            task.cancel()  # in case it is we who were cancelled
            raise
        finally:
            cancel_timer()
        return result

    async def together(self, works: Iterable[Coroutine[Any, Any, Any]]) -> None:
        for task in [self.spawn(work) for work in works]:
            await self.finished(task)

    def _task_ended(self, result: object, task: Deferred[Any]) -> None:
        self._tasks.discard(task)
        if isinstance(result, Failure) and not result.check(CancelledError, asyncio.CancelledError):
            logger.error("Error in a background task or signal handler", exc_info=result.value)

    async def close(self) -> None:
        self.interrupt.fire()
        for task in list(self._tasks):
            task.cancel()
        if self._timers:
            await self.wait(Wait(None, 0))  # so that the waiters just woken can leave
        self._is_closed = True
        while self._timers:
            self._timers.popitem()[1].cancel()


class _Waiter:
    __slots__ = ("_cancel_timer", "_events", "_runtime", "over")

    def __init__(self, runtime: Runtime, wait: Wait) -> None:
        self.over: Deferred[None] = Deferred()
        self._runtime = runtime
        self._events = [runtime.interrupt]
        if wait.event is not None:
            self._events.append(wait.event)
        for event in self._events:
            event.listeners[self._woken] = None
        self._cancel_timer: Cancel | None = None
        if wait.seconds < math.inf:
            self._cancel_timer = runtime.later(wait.seconds, self._end)

    def stop_listening(self) -> None:
        while self._events:
            del self._events.pop().listeners[self._woken]
        if self._cancel_timer is not None:
            self._cancel_timer()
            self._cancel_timer = None

    def _woken(self) -> None:
        self.stop_listening()
        self._cancel_timer = self._runtime.later(0, self._end)

    def _end(self) -> None:
        self.stop_listening()
        if not self.over.called:  # or the waiting task was cancelled a moment ago
            self.over.callback(None)
