"""Requests that wait in the downloader, mostly without counting against CONCURRENT_REQUESTS."""

from collections import Counter

from .._gate.engine import Engine
from .._pace.link import QueueLink
from .._pace.pacer import Pacer
from .._reporting.setup import SetupReport
from .._runtime import Runtime, Wait
from .closing import Closer
from .state import RequestState

#: Past this many, a waiter counts against CONCURRENT_REQUESTS again, which bounds their memory.
_MAX_UNCOUNTED = 5000


class CrawlClosing(Exception):
    """The request must not wait, or leave, because the crawl is closing."""


class Waiters:
    def __init__(
        self,
        runtime: Runtime,
        engine: Engine,
        closer: Closer,
        pacer: Pacer,
        queues: QueueLink,
        report: SetupReport,
    ) -> None:
        self._runtime = runtime
        self._engine = engine
        self._closer = closer
        self._pacer = pacer
        self._queues = queues
        self._report = report
        #: By host, those from the scheduler and those from outside it, such as media requests.
        self._scheduled: Counter[str] = Counter()
        self.outside: Counter[str] = Counter()
        self._total = self._outside_total = 0
        self._were_a_crowd = False

    async def wait(self, state: RequestState, wait: Wait) -> None:
        """Raises CrawlClosing if the request should go back to the scheduler instead."""
        if self._closer.is_halted or (self._closer.is_closing and state.from_scheduler):
            raise CrawlClosing
        host = state.host.name
        self._count(host, state.from_scheduler, +1)
        if 0 < self._engine.concurrency() <= self._total - self.uncounted():
            self._were_a_crowd = True
            self.warn_if_crowded()
        self._engine.wake()  # it no longer counts, so the engine can start another request
        try:
            await self._runtime.wait(wait)
        finally:
            self._count(host, state.from_scheduler, -1)

    def uncounted(self) -> int:
        """How many do not count against CONCURRENT_REQUESTS."""
        if not self._total or self._queues.can_skip_hosts():
            return min(self._total, _MAX_UNCOUNTED)
        # With another queue class, leave one waiter a host uncounted. More would drain
        # a slow host's whole queue into memory.
        return min(len(self._scheduled) + self._outside_total, _MAX_UNCOUNTED)

    def warn_if_crowded(self) -> None:
        """Waiters that fill the downloader do harm only if the crawl has another host."""
        if self._were_a_crowd and len(self._pacer.hosts) > 1:
            self._report.crowded()

    def _count(self, host: str, from_scheduler: bool, change: int) -> None:
        by_host = self._scheduled if from_scheduler else self.outside
        by_host[host] += change
        if not by_host[host]:
            del by_host[host]
        self._total += change
        if not from_scheduler:
            self._outside_total += change
