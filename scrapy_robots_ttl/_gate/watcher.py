"""Checks of a site that repeat until they have seen what they wait for.

Kept requests wait for other rules or the end of a pause, a site that is down is tried again, and
declared surfaces are compared with each new copy of the rules.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from twisted.internet.defer import Deferred

from .._runtime import Event, Runtime
from .closing import Closer

#: Returns the seconds until it is to run again, or None if it is done.
Check = Callable[[], Awaitable[float | None]]

_SHORTEST_REST_SECONDS = 0.05


@dataclass(slots=True, eq=False)
class Watch:
    check: Check
    due_at: float = 0.0
    task: Deferred[Any] | None = None
    has_run: bool = False
    ran: Event = field(default_factory=Event)


class Watcher:
    """Each watch has a timer of its own, so that no site's check waits for another's."""

    def __init__(self, runtime: Runtime, closer: Closer, wake_engine: Callable[[], None]) -> None:
        self._runtime = runtime
        self._closer = closer
        self._wake_engine = wake_engine
        self._watches: dict[tuple[str, Hashable], Watch] = {}
        self._idle_since: float | None = None

    def add(self, origin: str, topic: Hashable, seconds: float, check: Check) -> Watch:
        """Run *check* after *seconds*, unless the origin is already watched for that *topic*."""
        key = (origin, topic)
        if key not in self._watches:
            self._watches[key] = Watch(check)
            self._run_in(seconds, key)
        return self._watches[key]

    def is_busy(self) -> bool:
        """For an idle spider: whether a check that was due when it fell idle has yet to end."""
        if self._idle_since is None:
            self._idle_since = self._runtime.monotonic()
        return any(watch.due_at <= self._idle_since for watch in self._watches.values())

    def seconds_until_checks(self) -> dict[str, float]:
        """By origin, the time until its next check."""
        now = self._runtime.monotonic()
        soonest_last = sorted(self._watches.items(), key=lambda item: -item[1].due_at)
        return {origin: max(watch.due_at - now, 0) for (origin, _), watch in soonest_last}

    def cancel(self) -> None:
        for watch in list(self._watches.values()):
            task, watch.task = watch.task, None
            if task is not None:
                task.cancel()

    def _run_in(self, seconds: float, key: tuple[str, Hashable]) -> None:
        def start() -> None:
            if not self._closer.is_closing:
                watch.task = self._runtime.spawn(self._run(key))

        watch = self._watches[key]
        watch.due_at = self._runtime.monotonic() + seconds
        self._runtime.later(seconds, start)

    async def _run(self, key: tuple[str, Hashable]) -> None:
        watch, seconds = self._watches[key], None
        try:
            seconds = await watch.check()
        finally:
            watch.task, watch.has_run = None, True
            if seconds is None:
                del self._watches[key]
                self._idle_since = None  # the spider may have work again, and fall idle anew
            else:
                self._run_in(max(seconds, _SHORTEST_REST_SECONDS), key)
            watch.ran.fire()
            self._wake_engine()
