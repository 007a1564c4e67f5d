"""The start and the end of a crawl."""

from contextlib import ExitStack
from dataclasses import dataclass

from scrapy.exceptions import CloseSpider, DontCloseSpider

from .._alarms.alarms import Alarms
from .._channels import Channels
from .._gate.engine import Engine, incompatible
from .._pace.link import QueueLink
from .._pace.pacer import Pacer
from .._reporting.setup import SetupReport
from .._rules.rules import Rules
from .._runtime import Runtime
from ..stores._client import StoreClient
from .closing import KEPT, UNJUDGED, Closer
from .down_sites import DownSites
from .keep import KeptRequests
from .notices import Notices
from .path import Path
from .tracker import Tracker
from .waiting import Waiters
from .waiting_report import WaitingReport

_DRAIN_TICK_SECONDS = 0.1


@dataclass(eq=False)
class Drain:
    """From the moment that the engine begins to close, until it has."""

    _runtime: Runtime
    _closer: Closer
    _pacer: Pacer
    _waiters: Waiters
    _rules: Rules
    _down_sites: DownSites
    _report: SetupReport
    _has_told: bool = False

    def begin(self) -> None:
        self._closer.engine_is_closing()
        self._runtime.later(_DRAIN_TICK_SECONDS, self._tick)

    def cancel_fetches(self) -> None:
        """The engine waits for every download, also for a robots.txt that nobody needs now."""
        self._rules.cancel_unwanted()
        self._down_sites.cancel_checks()

    def _tick(self) -> None:
        self.cancel_fetches()
        if self._waiters.outside and not self._has_told:
            self._has_told = True
            seconds = max(self._seconds_for(*item) for item in self._waiters.outside.items())
            self._report.finishing(self._waiters.outside.total(), seconds)
        self._runtime.later(_DRAIN_TICK_SECONDS, self._tick)

    def _seconds_for(self, host: str, requests: int) -> float:
        throttle = self._pacer.hosts[host].throttle
        return throttle.paused_for(self._runtime.monotonic()) + requests * throttle.gap


@dataclass(eq=False)
class CrawlStart:
    _runtime: Runtime
    _engine: Engine
    _closer: Closer
    _path: Path
    _tracker: Tracker
    _queues: QueueLink
    _drain: Drain
    #: None for ``scrapy robots``, which requests no page.
    _notices: Notices | None
    _waiting: WaitingReport
    _alarms: Alarms
    _report: SetupReport

    def attach(self, middleware: object) -> None:
        """Hook into the engine, or close the crawl. Only the first call does anything."""
        if self._engine.is_attached or self._closer.is_closing:
            return
        try:
            self._engine.attach(
                middleware, self._path, self._queues.is_backed_up, self._drain.begin
            )
        except AttributeError as error:
            self._report.error(str(incompatible(f"an attribute ({error})")))
            self._closer.halt(UNJUDGED)

    def spider_opened(self) -> None:
        """Background work starts only now, so that an error at start-up leaves none running."""
        self._alarms.start()
        self._waiting.start_logging()
        if self._engine.others_precede:
            self._tracker.watch_for_stuck_requests()
        if self._notices is not None:
            self._runtime.spawn(self._notices.listen())


@dataclass(eq=False)
class CrawlEnd:
    _runtime: Runtime
    _channels: Channels
    _closer: Closer
    _drain: Drain
    _queues: QueueLink
    _kept: KeptRequests
    _alarms: Alarms
    _report: SetupReport
    _store: StoreClient
    #: Closes the audit log and the table of sites.
    _files: ExitStack

    def spider_idle(self) -> None:
        if self._kept.has_work_left():
            raise DontCloseSpider
        self._alarms.announce_shut_out()
        if self._queues.kept():
            raise CloseSpider(KEPT)

    async def spider_closed(self) -> None:
        self._alarms.announce_shut_out()
        self._alarms.log_summary()
        if still_kept := sum(self._queues.kept().values()):
            self._report.still_kept(still_kept)
        await self._channels.handlers_done()
        self._closer.engine_has_closed()
        self._drain.cancel_fetches()
        await self._runtime.close()
        await self._store.close()
        self._files.close()
