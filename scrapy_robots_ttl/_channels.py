"""The three ways to tell a crawl something: stats, signals and the log."""

import inspect
import logging
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache
from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred

from ._runtime import Runtime, logger

#: How many topics are remembered as told. In a broader crawl one may be told again.
_MAX_TOPICS = 20_000
#: A broad crawl has something to say of thousands of sites. Past this, such lines are DEBUG.
_MAX_LINES_AN_HOUR = 50


class Channels:
    def __init__(self, crawler: Crawler, runtime: Runtime) -> None:
        self._crawler = crawler
        self._runtime = runtime
        self._increase: Callable[[str, int], None] = crawler.stats.inc_value
        self._told: LRUCache[int, bool] = LRUCache(_MAX_TOPICS)
        self._lines_by_kind: Counter[str] = Counter()
        self._hour_began = runtime.monotonic()
        self._running_handlers: set[Deferred[Any]] = set()

    # Stats

    def count(self, name: str, change: int = 1) -> None:
        self._increase("robots_ttl/" + name, change)

    def count_stock(self, name: str) -> None:
        """One of the stats that Scrapy's own middleware has."""
        self._increase("robotstxt/" + name, 1)

    def counted(self, name: str) -> int:
        return int(self._crawler.stats.get_value("robots_ttl/" + name, 0))

    # The log

    def log(self, level: int, message: str, error: Exception | None = None) -> None:
        logger.log(level, "%s", message, exc_info=error, extra={"spider": self._crawler.spider})

    def log_limited(self, level: int, kind: str, message: str) -> None:
        """For a line that any site can cause. *kind* names such lines, in the plural."""
        if self._runtime.monotonic() > self._hour_began + 3600:
            self._hour_began = self._runtime.monotonic()
            self._lines_by_kind.clear()
        self._lines_by_kind[kind] += 1
        lines = self._lines_by_kind[kind]
        self.log(level if lines <= _MAX_LINES_AN_HOUR else logging.DEBUG, message)
        if lines == _MAX_LINES_AN_HOUR + 1:
            self.log(
                logging.INFO,
                f"More than {_MAX_LINES_AN_HOUR} {kind} within an hour: further ones are logged "
                "at DEBUG. The stats count them all.",
            )

    def log_once(self, level: int, kind: str, topic: Hashable, message: str) -> None:
        """At *level* the first time for this *topic*, such as an origin, and then at DEBUG."""
        if self.is_first(kind, topic):
            self.log_limited(level, kind, message)
        else:
            self.log(logging.DEBUG, message)

    def is_first(self, *topic: Hashable) -> bool:
        if self._told.get(hash(topic)):
            return False
        self._told[hash(topic)] = True
        return True

    # Signals

    def send(self, signal: object, **arguments: object) -> None:
        """A handler that is a coroutine runs in the background, and the close waits for it."""
        results = self._crawler.signals.send_catch_log(
            signal, spider=self._crawler.spider, **arguments
        )
        for _, result in results:
            if inspect.iscoroutine(result):
                task = self._runtime.spawn(result, until_close=False)
                self._running_handlers.add(task)
                task.addBoth(lambda _, done: self._running_handlers.discard(done), task)

    async def handlers_done(self) -> None:
        for task in list(self._running_handlers):
            await self._runtime.finished(task)
