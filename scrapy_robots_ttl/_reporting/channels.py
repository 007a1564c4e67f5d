"""The three ways to tell a crawl something: stats, signals and the log."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache
from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred

from .._scrapy.runtime import Runtime, logger

#: How many "said once" lines are remembered. In a broader crawl one may be said again.
_MAX_REMEMBERED = 20_000


class Channels:
    def __init__(self, crawler: Crawler, runtime: Runtime) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._increase: Callable[[str], None] = crawler.stats.inc_value
        self._said: LRUCache[int, bool] = LRUCache(_MAX_REMEMBERED)
        self._handlers: set[Deferred[Any]] = set()

    def count(self, name: str) -> None:
        self._increase("robots_ttl/" + name)

    def count_stock(self, name: str) -> None:
        self._increase("robotstxt/" + name)

    def counted(self, name: str) -> int:
        return int(self._crawler.stats.get_value("robots_ttl/" + name, 0))

    def log(self, level: int, message: str) -> None:
        logger.log(level, "%s", message, extra={"spider": self._crawler.spider})

    def is_first(self, *topic: Hashable) -> bool:
        if self._said.get(hash(topic)):
            return False
        self._said[hash(topic)] = True
        return True

    def send(self, signal: object, **arguments: object) -> None:
        results = self._crawler.signals.send_catch_log(
            signal, spider=self._crawler.spider, **arguments
        )
        for _, result in results:
            if inspect.iscoroutine(result):
                task = self._runtime.spawn(result, until_close=False)
                self._handlers.add(task)
                task.addBoth(lambda _, done: self._handlers.discard(done), task)

    async def handlers_done(self) -> None:
        for task in list(self._handlers):
            await self._runtime.finished(task)
