"""Our hooks in Scrapy's engine and downloader, each with the reason why no public API serves."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import scrapy
from scrapy import Request
from scrapy.core import downloader as downloader_module
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .._settings.values import ConfigError

if TYPE_CHECKING:
    from .crawl import Crawl
    from .gate import Gate

Download = Callable[["Request"], Awaitable["Response"]]
#: While an item is in the pipelines: the URL of its page, or "" if it has none.
PAGE_OF_ITEM: ContextVar[str | None] = ContextVar("robots_ttl_item_page", default=None)


def incompatible(what: object) -> ConfigError:
    return ConfigError(
        f"Scrapy {scrapy.__version__} lacks {what}, without which robots.txt cannot be enforced. "
        "Upgrade scrapy-robots-ttl, or install an earlier Scrapy."
    )


def probe(settings: BaseSettings) -> None:
    """Refuse to start if a part has moved. :meth:`Engine.attach` tries those of running objects."""
    for owner, names in (
        (load_object(settings["DOWNLOADER"]), ("needs_backout",)),
        (DownloaderMiddlewareManager, ("download_async",)),
        (DownloadHandlers, ("download_request_async", "_get_handler")),
        (DownloaderAwarePriorityQueue, ("pqfactory",)),
    ):
        for name in names:
            if not hasattr(owner, name):
                raise incompatible(f"{owner.__name__}.{name}")
    try:
        downloader_module.Slot(1, 0, 0).queue.clear()
    except (AttributeError, TypeError):
        raise incompatible("Slot.queue") from None


def set_frozen(settings: BaseSettings, name: str, value: object) -> None:
    """Settings are frozen when middlewares are built, but the scheduler has not yet read them."""
    was_frozen, settings.frozen = settings.frozen, False
    settings.set(name, value, "addon")
    settings.frozen = was_frozen


class Engine:
    """The engine does not exist yet when a middleware is built, so this attaches to it later."""

    #: Scrapy's own pass through the downloader middlewares, which ends in the given download.
    run_middlewares: Callable[[Any, Request], Awaitable[Response | Request]]
    #: Scrapy's own call of the download handler.
    download_unjudged: Download
    downloader: Any

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        #: The requests that were already in the downloader when we attached.
        self.entered_early: set[Request] = set()
        self.is_attached = False
        #: Whether a ``process_request`` that is not Scrapy's own runs before ours, and after it.
        self.others_precede = self.others_follow = False
        #: Whether there is such a middleware at all, or such a download handler.
        self.has_other_components = False

    def attach(self, middleware: object, crawl: Crawl) -> None:
        """Raises AttributeError if something has moved."""
        engine: Any = self._crawler.engine
        self._engine = engine
        downloader = self.downloader = engine.downloader
        # These are used later, and must fail now.
        _ = downloader.total_concurrency, downloader.slots, engine._slot.nextcall.schedule

        self.entered_early.update(downloader.active)
        self._note_neighbours(middleware, crawl.config.has_other_handlers)
        self._send_through_gate(crawl.gate)
        self._leave_waiters_uncounted(crawl.waiters.uncounted, crawl.queues.is_backed_up)
        self._announce_close(crawl.engine_is_closing)
        if self._crawler.settings.getdict("ITEM_PIPELINES"):
            self._note_page_of_each_item()
        self.is_attached = True

    def _note_neighbours(self, ours: object, has_other_handlers: bool) -> None:
        middlewares = self.downloader.middleware.middlewares
        is_other = [
            hasattr(one, "process_request") and not type(one).__module__.startswith("scrapy.")
            for one in middlewares
        ]
        position = middlewares.index(ours)
        self.others_precede = any(is_other[:position])
        self.others_follow = any(is_other[position + 1 :])
        self.has_other_components = self.others_precede or self.others_follow or has_other_handlers

    def _send_through_gate(self, gate: Gate) -> None:
        # Nothing on a request says whether it has a scheduler to go back to.
        scheduler, dequeued = self._engine._slot.scheduler, None
        next_request = scheduler.next_request

        def noting_next_request() -> Any:
            nonlocal dequeued
            dequeued = next_request()
            if dequeued in gate.passages:  # a spider can have one object under way twice
                dequeued = dequeued.copy()
            return dequeued

        def through_gate(enqueue: Download, request: Request) -> Awaitable[Response | Request]:
            nonlocal dequeued
            from_scheduler, dequeued = request is dequeued, None
            return gate.enter(enqueue, request, from_scheduler)

        scheduler.next_request = noting_next_request
        # No signal marks a request's entry, nor its end if a middleware replaces or drops it.
        manager, handlers = self.downloader.middleware, self.downloader.handlers
        self.run_middlewares, manager.download_async = manager.download_async, through_gate
        # No hook lies between the download slot and the wire.
        self.download_unjudged = handlers.download_request_async
        handlers.download_request_async = partial(gate.send, self.download_unjudged)
        # The user chooses our position, and a middleware after it could hide a response from us.
        # It is a new chain, since a download from open_spider may be partway through the old one.
        chain = manager.methods["process_response"]
        manager.methods["process_response"] = deque([gate.answered, *chain])

    def _leave_waiters_uncounted(
        self, uncounted: Callable[[], int], is_backed_up: Callable[[], bool]
    ) -> None:
        """The downloader counts every request that it holds, also one that only waits."""
        downloader = self.downloader
        needs_backout = downloader.needs_backout

        def needs_backout_without_waiters() -> bool:
            extra = uncounted() if downloader.total_concurrency > 0 else 0
            downloader.total_concurrency += extra
            try:
                return bool(needs_backout()) or is_backed_up()
            finally:
                downloader.total_concurrency -= extra

        downloader.needs_backout = needs_backout_without_waiters

    def _announce_close(self, on_closing: Callable[[str, bool], str]) -> None:
        """No signal marks the start of a close, and the close waits for our waiting requests."""
        close_spider = self._engine.close_spider_async

        async def announced_close(*, reason: str = "cancelled", **others: object) -> None:
            at_once = others.get("mode") == "fast"  # Scrapy 2.20's second Ctrl-C
            await close_spider(reason=on_closing(reason, at_once), **others)

        self._engine.close_spider_async = announced_close

    def _note_page_of_each_item(self) -> None:
        """Nothing on a media request says which page it is for."""
        scraper = self._engine.scraper
        start_pipelines = scraper.start_itemproc_async

        async def start_noting_page(item: object, *, response: object) -> None:
            PAGE_OF_ITEM.set(response.url if isinstance(response, Response) else "")
            try:
                await start_pipelines(item, response=response)
            finally:
                PAGE_OF_ITEM.set(None)

        scraper.start_itemproc_async = start_noting_page

    def wake(self) -> None:
        """Have the engine ask the scheduler now, not at its five-second heartbeat.

        The public way is to schedule a dummy request, which request_scheduled handlers would see.
        """
        if self.is_attached and self._engine._slot is not None:
            self._engine._slot.nextcall.schedule()

    def concurrency(self) -> int:
        """CONCURRENT_REQUESTS, which some projects change on the downloader in mid-crawl."""
        return int(self.downloader.total_concurrency)

    def own_delay(self, request: Request) -> Awaitable[None] | None:
        """Scrapy 2.20's sleep for ``meta["delay"]``, if the request has that before it.

        The downloader would sleep on its way into the slot, where the request has its host's turn.
        """
        if "delay" not in request.meta and "_delay_deadline" not in request.meta:
            return None
        sleep = getattr(self.downloader, "_delay_request", None)
        return sleep(request) if sleep else None

    def put_first_in_slot(self, request: Request) -> None:
        """It still keeps the slot's delay."""
        slot = self.downloader.slots.get(request.meta.get("download_slot"))
        for entry in list(slot.queue) if slot else ():
            if entry[0] is request:
                slot.queue.remove(entry)
                slot.queue.appendleft(entry)

    def take_from_slot(
        self, head: Request, which: Callable[[Request], bool], error: type[Exception]
    ) -> None:
        """Fail some of the requests that queue behind *head* in its download slot."""
        slot = self.downloader.slots.get(head.meta.get("download_slot"))
        if slot is None:
            return
        for request, waiting in list(slot.queue):
            if waiting.called or not which(request):  # one that is called has been cancelled
                continue
            slot.queue.remove((request, waiting))
            self._crawler.signals.send_catch_log(
                scrapy.signals.request_left_downloader, request=request, spider=self._crawler.spider
            )
            waiting.errback(error())
