"""Where a request waits: back in the scheduler where it can, else in the middleware."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakSet

from scrapy.exceptions import IgnoreRequest

from .runtime import Wait

if TYPE_CHECKING:
    from scrapy import Request

    from .cache import Pending
    from .pace import Ticket, Traffic
    from .report import Reporter
    from .runtime import Runtime

#: In meta while a request is back in the scheduler, since disk queues do not keep identity.
RETURNED_KEY = "_robots_ttl_returned"
#: A wait this short costs less in the middleware than a second way through the scheduler.
_SHORT_SECONDS = 0.25


class Parking:
    """The origins whose requests stay in the scheduler because their rules are not there."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._origins: set[str] = set()
        #: Called with an origin whose wait is over.
        self.listeners: list[Callable[[str], None]] = []

    def __contains__(self, origin: str) -> bool:
        return origin in self._origins

    def park(self, origin: str, wait: Wait) -> None:
        if origin not in self._origins:
            self._origins.add(origin)
            self._runtime.when(wait, lambda: self._release(origin))

    def _release(self, origin: str) -> None:
        self._origins.remove(origin)
        for listener in self.listeners:
            listener(origin)
        self._runtime.wake_engine()


class Visit:
    """What is remembered of a request from one wait to the next."""

    __slots__ = ("was_held", "was_returned", "was_slow")

    def __init__(self, request: Request) -> None:
        note = restore(request)
        self.was_returned = note is not None
        self.was_held = note is not None and note["held"]
        self.was_slow = False


def restore(request: Request) -> dict[str, bool] | None:
    """Remove every trace of a return to the scheduler."""
    note: dict[str, bool] | None = request.meta.pop(RETURNED_KEY, None)
    if note is not None:
        request.dont_filter = note["dont_filter"]
    return note


class WaitingRoom:
    """Each method returns True when the request should go back to the scheduler instead."""

    def __init__(
        self, runtime: Runtime, traffic: Traffic, parking: Parking, report: Reporter
    ) -> None:
        self._runtime = runtime
        self._traffic = traffic
        self._parking = parking
        self._report = report
        self._returned_at_stop: WeakSet[Request] = WeakSet()
        self._concurrency = runtime.crawler.settings.getint("CONCURRENT_REQUESTS")
        self._waiters = 0
        self._was_full = False

    async def for_rules(self, ticket: Ticket, visit: Visit, origin: str, pending: Pending) -> bool:
        self._traffic.step_aside(ticket)
        if pending.is_held and not visit.was_held:
            visit.was_held = True
            self._report.count("held")
        if not ticket.from_queue or self._runtime.stopping:
            return await self._stay(ticket, pending.wait, is_long=pending.is_held)
        self._parking.park(origin, pending.wait)
        if pending.is_held or visit.was_slow:
            return True
        if visit.was_returned:
            # Its rules were evicted or ran out while it was queued. Going back could repeat that.
            return await self._stay(ticket, pending.wait)
        await self._stay(ticket, Wait(pending.wait.bell, _SHORT_SECONDS))
        visit.was_slow = pending.flight is None or pending.flight.ended_at is None
        return False

    async def for_turn(self, ticket: Ticket, wait: Wait) -> bool:
        if ticket.from_queue and wait.seconds > _SHORT_SECONDS:
            return True
        return await self._stay(ticket, wait, is_long=not ticket.from_queue)

    async def for_opening(self, ticket: Ticket, wait: Wait) -> bool:
        return await self._stay(ticket, wait)

    async def _stay(self, ticket: Ticket, wait: Wait, *, is_long: bool = False) -> bool:
        if self._runtime.stopping and ticket.request not in self._returned_at_stop:
            return True
        if self._runtime.stopped:
            raise self._given_up(ticket.request)
        self._waiters += is_long
        # One place may be a fetch's of robots.txt, and one waiter is no crowd.
        if self._concurrency and self._waiters >= max(self._concurrency - 1, 2):
            self._was_full = True
        self.warn_if_crowded()
        try:
            await self._runtime.wait(wait)
        finally:
            self._waiters -= is_long
        return False

    def warn_if_crowded(self) -> None:
        if self._was_full and self._traffic.hosts_seen > 1:
            self._report.crowded()

    def give_up_if_unscheduled(self, request: Request) -> None:
        """For a crawl that lets nothing more out. Raises unless the request can go back."""
        if request in self._returned_at_stop:
            raise self._given_up(request)

    def _given_up(self, request: Request) -> IgnoreRequest:
        return IgnoreRequest(self._report.given_up(request))

    def send_back(self, request: Request, visit: Visit) -> Request:
        if self._runtime.stopping:
            # One that is outside the scheduler comes straight back to us, and so gives itself away.
            self._returned_at_stop.add(request)
        request.meta[RETURNED_KEY] = {"dont_filter": request.dont_filter, "held": visit.was_held}
        request.dont_filter = True  # the duplicates filter has seen it
        return request
