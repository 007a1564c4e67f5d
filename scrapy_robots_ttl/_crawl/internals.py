"""Each use of an undocumented part of Scrapy, with the reason why no public API serves."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.extensions.spiderstate import SpiderState
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.core.engine import ExecutionEngine
    from scrapy.crawler import Crawler, CrawlerProcessBase
    from scrapy.http import Response


def is_closing(engine: ExecutionEngine) -> bool:
    """No signal marks the start of a close, and the close waits for our waiting requests."""
    return engine._slot is None or engine._slot.closing is not None


def wake(engine: ExecutionEngine) -> None:
    """Have the engine ask the scheduler now, not at its five-second heartbeat.

    The public way is to schedule a dummy request, which every
    ``request_scheduled`` handler of the project would see.
    """
    if engine._slot is not None and engine._slot.closing is None:
        engine._slot.nextcall.schedule()


def is_in_downloader(engine: ExecutionEngine, request: Request) -> bool:
    """A request that another middleware replaces, or that is cancelled, ends with no signal."""
    return request in engine.downloader.active


def add_last_step(engine: ExecutionEngine, ours: object, step: Callable[..., Any]) -> bool:
    """Run *step* after every ``process_request``, if any that follow *ours* is not Scrapy's.

    Such a middleware may change the User-Agent after our check, and a handler of
    ``request_reached_downloader`` cannot stop a request.
    """
    manager = engine.downloader.middleware
    later = manager.middlewares[manager.middlewares.index(ours) + 1 :]
    needed = any(
        hasattr(middleware, "process_request")
        and not type(middleware).__module__.startswith("scrapy.")
        for middleware in later
    )
    if needed:
        manager.methods["process_request"].append(step)
    return needed


def before_each_download(
    engine: ExecutionEngine, step: Callable[[Request], Awaitable[None]]
) -> None:
    """Run *step* between the download slot and the download handler, where there is no hook."""
    handlers = engine.downloader.handlers
    download = handlers.download_request_async

    async def step_and_download(request: Request) -> Response:
        await step(request)
        return await download(request)

    handlers.download_request_async = step_and_download  # type: ignore[method-assign]


def on_first_crawler(process: CrawlerProcessBase, prepare: Callable[[Crawler], None]) -> None:
    """Scrapy's commands make their crawler inside run(), with no hook for a subclass."""
    create_crawler = process.create_crawler

    def create_and_prepare(spider: Any) -> Crawler:
        del process.create_crawler  # not for crawls that the spider starts in its turn
        crawler = create_crawler(spider)
        prepare(crawler)
        return crawler

    process.create_crawler = create_and_prepare  # type: ignore[method-assign,assignment]


def queue_state_file(jobdir: str) -> Path:
    """Where the scheduler saves what its queue's close() returned. It reads it too late for us."""
    return Path(jobdir, "requests.queue", "active.json")


def keep_spider_state(crawler: Crawler) -> None:
    """Before an error in the scheduler's opening. Scrapy then closes a spider that it never
    opened, and would overwrite the job's ``spider.state`` with nothing."""
    extension = crawler.get_extension(SpiderState)
    if extension is not None and crawler.spider is not None:
        extension.spider_opened(crawler.spider)


class Lanes:
    """Named priority queues, laid out on disk by Scrapy's default queue itself.

    That layout is undocumented. Borrowing the code that writes it lets either
    queue resume the other's job directory.
    """

    def __init__(self, crawler: Crawler, *args: Any, **kwargs: Any) -> None:
        self._stock = DownloaderAwarePriorityQueue(crawler, *args, **kwargs)
        self._lanes = self._stock.pqueues

    def names(self) -> Iterable[str]:
        return list(self._lanes)

    def get(self, name: str) -> ScrapyPriorityQueue:
        if name not in self._lanes:
            self._lanes[name] = self._stock.pqfactory(name)
        return self._lanes[name]

    def rank(self, name: str) -> int:
        """Lower for the lane whose next request has the higher priority."""
        return self._lanes[name].curprio or 0

    def drop(self, name: str) -> str:
        """Close an empty lane, and return its directory."""
        lane = self._lanes.pop(name)
        lane.close()
        return lane.key

    def close(self) -> dict[str, list[int]]:
        return self._stock.close()
