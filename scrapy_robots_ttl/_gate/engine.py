"""Our hooks in Scrapy's engine and downloader, each with the reason why no public API serves."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any, Protocol

import scrapy
from scrapy import Request
from scrapy.core import downloader as downloader_module
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.pqueues import DownloaderAwarePriorityQueue
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from .._settings.values import ConfigError
from .pools import FetchPools

Download = Callable[["Request"], Awaitable["Response"]]


class Hooks(Protocol):
    """What Scrapy calls once we are attached. The first five are in the order of a request."""

    def entered(self, request: Request, from_scheduler: bool) -> Request:
        """It has come into the downloader."""

    async def to_slot(self, enqueue: Download, request: Request) -> Response | Request:
        """It has passed the last middleware, and is about to queue in its download slot."""

    async def to_wire(self, download: Download, request: Request) -> Response:
        """It has left its download slot, and is about to be downloaded."""

    async def answered(self, request: Request, response: Response) -> Response | Request:
        """It has a response, from the site or a middleware. No middleware has seen that yet."""

    def left(self, result: object, request: Request) -> object:
        """It is out of the downloader, however it ended. This may return a Deferred."""

    def uncounted(self) -> int:
        """How many requests in the downloader do not count against CONCURRENT_REQUESTS."""


def incompatible(what: object) -> ConfigError:
    return ConfigError(
        f"Scrapy {scrapy.__version__} lacks {what}, without which robots.txt cannot be enforced. "
        "Upgrade scrapy-robots-ttl, or install an earlier Scrapy."
    )


def probe(settings: BaseSettings) -> None:
    """Refuse to start if a part has moved. :meth:`Engine.attach` tries those of running objects."""
    for owner, names in (
        (load_object(settings["DOWNLOADER"]), ("fetch", "_enqueue_request", "needs_backout")),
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

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._pools = FetchPools(crawler)
        self._hooks: Hooks | None = None
        self._dequeued: Request | None = None
        self._entered_early: set[Request] = set()
        #: Whether a ``process_request`` that is not Scrapy's own runs before ours, and after it.
        self.others_precede = self.others_follow = False

    @property
    def is_attached(self) -> bool:
        return self._hooks is not None

    @cached_property
    def _engine(self) -> Any:
        return self._crawler.engine

    def attach(
        self,
        middleware: object,
        hooks: Hooks,
        is_backed_up: Callable[[], bool],
        on_closing: Callable[[], None],
    ) -> None:
        """Raises AttributeError if something has moved."""
        engine, downloader = self._engine, self._engine.downloader
        # These are used later, and must fail now.
        _ = downloader.total_concurrency, downloader.slots, engine._slot.nextcall.schedule

        self._entered_early.update(downloader.active)
        self._note_neighbours(middleware, downloader.middleware.middlewares)
        self._watch_entry_and_exit(hooks, engine._slot.scheduler, downloader)
        self._leave_waiters_uncounted(hooks, is_backed_up, downloader)
        self._announce_close(on_closing, engine)

        # No hook follows the last middleware, or lies between the download slot and the wire.
        handlers = downloader.handlers
        downloader._enqueue_request = partial(hooks.to_slot, downloader._enqueue_request)
        handlers.download_request_async = partial(hooks.to_wire, handlers.download_request_async)
        # The user chooses our position, and a middleware after it could hide a response from us.
        downloader.middleware.methods["process_response"].appendleft(hooks.answered)
        self._hooks = hooks

    def _note_neighbours(self, ours: object, middlewares: list[object]) -> None:
        is_other = [
            hasattr(one, "process_request") and not type(one).__module__.startswith("scrapy.")
            for one in middlewares
        ]
        position = middlewares.index(ours)
        self.others_precede = any(is_other[:position])
        self.others_follow = any(is_other[position + 1 :])

    def _watch_entry_and_exit(self, hooks: Hooks, scheduler: Any, downloader: Any) -> None:
        """No signal marks a request's entry, nor its end if a middleware replaces or drops it.
        And nothing on a request says whether it has a scheduler to go back to."""
        next_request, fetch = scheduler.next_request, downloader.fetch

        def noting_next_request() -> Any:
            self._dequeued = next_request()
            return self._dequeued

        def watched_fetch(request: Request, *spider: object) -> Any:
            from_scheduler = request is self._dequeued
            self._dequeued = None
            request = hooks.entered(request, from_scheduler)
            return fetch(request, *spider).addBoth(hooks.left, request)

        scheduler.next_request = noting_next_request
        downloader.fetch = watched_fetch

    def _leave_waiters_uncounted(
        self, hooks: Hooks, is_backed_up: Callable[[], bool], downloader: Any
    ) -> None:
        """The downloader counts every request that it holds, also one that only waits."""
        needs_backout = downloader.needs_backout

        def needs_backout_without_waiters() -> bool:
            extra = hooks.uncounted() if downloader.total_concurrency > 0 else 0
            downloader.total_concurrency += extra
            try:
                return bool(needs_backout()) or is_backed_up()
            finally:
                downloader.total_concurrency -= extra

        downloader.needs_backout = needs_backout_without_waiters

    def _announce_close(self, on_closing: Callable[[], None], engine: Any) -> None:
        """No signal marks the start of a close, and the close waits for our waiting requests."""
        close_spider = engine.close_spider_async

        async def announced_close(**arguments: object) -> None:
            on_closing()
            await close_spider(**arguments)

        engine.close_spider_async = announced_close

    def drop_response_method(self, method: Callable[..., Response]) -> None:
        """Scrapy calls every ``process_response`` that exists, even one that does nothing."""
        methods = self._engine.downloader.middleware.methods
        # A new chain, since a download from a pipeline's open_spider may be partway through it.
        chain = methods["process_response"]
        methods["process_response"] = deque(one for one in chain if one != method)

    def wake(self) -> None:
        """Have the engine ask the scheduler now, not at its five-second heartbeat.

        The public way is to schedule a dummy request, which request_scheduled handlers would see.
        """
        if self.is_attached and self._engine._slot is not None:
            self._engine._slot.nextcall.schedule()

    def concurrency(self) -> int:
        """CONCURRENT_REQUESTS, which some projects change on the downloader in mid-crawl."""
        return int(self._engine.downloader.total_concurrency)

    def entered_before_hooks(self, request: Request) -> bool:
        """True once for each request that was already in the downloader when we attached."""
        if request not in self._entered_early:
            return False
        self._entered_early.remove(request)
        return True

    async def download_past_slots(self, request: Request) -> Response:
        """For robots.txt, which must not queue behind the pages that wait for it."""
        assert self._hooks is not None
        handlers = self._engine.downloader.handlers
        own_handler = self._pools.handler_for(request, handlers)
        if own_handler is not None:
            return await self._hooks.to_wire(own_handler.download_request, request)
        response: Response = await handlers.download_request_async(request)
        return response

    def take_from_slot(
        self, head: Request, which: Callable[[Request], bool], error: type[Exception]
    ) -> None:
        """Fail some of the requests that queue behind *head* in its download slot."""
        slot = self._engine.downloader.slots.get(head.meta.get("download_slot"))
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

    def guard_enqueue(self, guard: Callable[[Callable[[Request], bool], Request], bool]) -> None:
        """Wrap the scheduler's enqueue: the duplicates filter runs before a queue, and can fail."""
        scheduler = self._engine._slot.scheduler
        scheduler.enqueue_request = partial(guard, scheduler.enqueue_request)
