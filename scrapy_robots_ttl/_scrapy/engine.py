"""Our hooks in Scrapy's engine and downloader, each with the reason why no public API serves."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

import scrapy
from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .._settings.values import ConfigError
from .headers import lines_of
from .pools import FetchPools

Download = Callable[["Request"], Awaitable["Response"]]


class Steps(Protocol):
    """What the hooks call, in the order of a request's way."""

    def entered(self, request: Request, from_scheduler: bool) -> Request: ...
    async def to_slot(self, enqueue: Download, request: Request) -> Response | Request: ...
    async def to_wire(self, download: Download, request: Request) -> Response: ...
    def left(self, result: object, request: Request) -> object: ...


def incompatible(what: object) -> ConfigError:
    return ConfigError(
        f"Scrapy {scrapy.__version__} lacks {what}, without which robots.txt cannot be enforced. "
        "Upgrade scrapy-robots-ttl, or install an earlier Scrapy."
    )


def probe(settings: BaseSettings) -> None:
    """Refuse to start if a method has moved. :meth:`Engine.attach` tries the attributes."""
    for owner, names in (
        (load_object(settings["DOWNLOADER"]), ("fetch", "_enqueue_request", "needs_backout")),
        (DownloadHandlers, ("download_request_async", "_get_handler")),
        (DownloaderAwarePriorityQueue, ("pqfactory",)),
    ):
        for name in names:
            if not hasattr(owner, name):
                raise incompatible(f"{owner.__name__}.{name}")
    if not (issubclass(Headers, dict) and lines_of(Headers({"a": "b"}), b"A") == [b"b"]):
        raise incompatible("Headers in the form of a dict")


def set_frozen(settings: BaseSettings, name: str, value: object) -> None:
    """Settings are frozen when middlewares are built, but the scheduler has not yet read them."""
    was_frozen, settings.frozen = settings.frozen, False
    settings.set(name, value, "addon")
    settings.frozen = was_frozen


class Engine:
    """The engine does not exist yet when a middleware is built, so this attaches to it later."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.is_attached = False
        self._downloader: Any = None
        self._dequeued: Request | None = None
        #: Have the engine ask the scheduler now, not at its five-second heartbeat. The public
        #: way is to schedule a dummy request, which every request_scheduled handler would see.
        self._ask_scheduler: Callable[[], None] = lambda: None

    def wake(self) -> None:
        self._ask_scheduler()

    def concurrency(self) -> int:
        """CONCURRENT_REQUESTS, which some projects change on the downloader in mid-crawl."""
        return int(self._downloader.total_concurrency)

    def attach(
        self,
        steps: Steps,
        uncounted: Callable[[], int],
        is_backed_up: Callable[[], bool],
        closing: Callable[[], None],
    ) -> None:
        """Raises AttributeError if something has moved."""
        engine: Any = self._crawler.engine
        downloader, scheduler = engine.downloader, engine._slot.scheduler
        fetch, needs_backout = downloader.fetch, downloader.needs_backout
        next_request, close_spider = scheduler.next_request, engine.close_spider_async
        self._downloader, self._ask_scheduler = downloader, engine._slot.nextcall.schedule
        _ = downloader.total_concurrency, downloader.slots

        # Nothing on a request says whether it has a scheduler to go back to.
        def noting_next_request() -> Any:
            self._dequeued = next_request()
            return self._dequeued

        # No signal marks a request's entry, nor its end if a middleware replaces or drops it.
        def watched_fetch(request: Request, *spider: object) -> Any:
            from_scheduler, self._dequeued = request is self._dequeued, None
            request = steps.entered(request, from_scheduler)
            return fetch(request, *spider).addBoth(steps.left, request)

        # The downloader counts every request that it holds, also one that only waits.
        def needs_backout_without_waiters() -> bool:
            extra = uncounted() if downloader.total_concurrency > 0 else 0
            downloader.total_concurrency += extra
            try:
                return bool(needs_backout()) or is_backed_up()
            finally:
                downloader.total_concurrency -= extra

        # No signal marks the start of a close, and the close waits for our waiting requests.
        async def announced_close(**reason: str) -> None:
            closing()
            await close_spider(**reason)

        # No hook follows the last middleware, or lies between the download slot and the wire.
        handlers = downloader.handlers
        self._pools, self._to_wire = FetchPools(self._crawler, handlers), steps.to_wire
        handlers.download_request_async = partial(steps.to_wire, handlers.download_request_async)
        downloader._enqueue_request = partial(steps.to_slot, downloader._enqueue_request)
        scheduler.next_request = noting_next_request
        downloader.fetch = watched_fetch
        downloader.needs_backout = needs_backout_without_waiters
        engine.close_spider_async = announced_close
        self.is_attached = True

    async def download_past_slots(self, request: Request) -> Response:
        """For robots.txt, which must not queue behind the pages that wait for it."""
        if (own := self._pools.handler_for(request)) is not None:
            return await self._to_wire(own.download_request, request)
        response: Response = await self._downloader.handlers.download_request_async(request)
        return response

    def take_from_slot(
        self, head: Request, which: Callable[[Request], bool], error: type[Exception]
    ) -> None:
        """Fail some of the requests that queue behind *head* in its download slot."""
        slot = self._downloader.slots.get(head.meta.get("download_slot"))
        for request, waiting in [item for item in slot.queue if which(item[0])] if slot else ():
            slot.queue.remove((request, waiting))
            self._crawler.signals.send_catch_log(
                scrapy.signals.request_left_downloader, request=request, spider=self._crawler.spider
            )
            waiting.errback(error())

    def guard_enqueue(self, guard: Callable[[Callable[[Request], bool], Request], bool]) -> None:
        """A queue class is not asked until the duplicates filter has been, which may fail."""
        engine: Any = self._crawler.engine
        scheduler = engine._slot.scheduler
        scheduler.enqueue_request = partial(guard, scheduler.enqueue_request)

    def others_around(self, ours: object) -> tuple[bool, bool]:
        """Whether a ``process_request`` that is not Scrapy's own runs before *ours*, and after."""
        middlewares = self._downloader.middleware.middlewares
        is_other = [
            hasattr(one, "process_request") and not type(one).__module__.startswith("scrapy.")
            for one in middlewares
        ]
        position = middlewares.index(ours)
        return any(is_other[:position]), any(is_other[position + 1 :])
