"""Scrapy's own queues and their layout in a job directory, which is undocumented."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler
from scrapy.extensions.spiderstate import SpiderState
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue


def queue_state_file(jobdir: str) -> Path:
    """Where the scheduler saves what its queue's close() returned. It reads it too late for us."""
    return Path(jobdir, "requests.queue", "active.json")


def keep_spider_state(crawler: Crawler) -> None:
    """Call before raising in the scheduler's opening. Scrapy then closes a spider that it
    never opened, and would overwrite the job's ``spider.state`` with nothing."""
    extension = crawler.get_extension(SpiderState)
    if extension is not None and crawler.spider is not None:
        extension.spider_opened(crawler.spider)


class OriginQueues:
    """Named priority queues, or lanes. Scrapy's default queue lays them out on disk, so that
    either queue can resume the other's job directory."""

    def __init__(
        self, crawler: Crawler, queue_class: Any, directory: str, saved: Any, **kwargs: Any
    ) -> None:
        self._is_on_disk = bool(directory)
        self._stock = DownloaderAwarePriorityQueue(crawler, queue_class, directory, saved, **kwargs)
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

    def drop(self, name: str) -> None:
        """Remove an empty lane."""
        lane = self._lanes.pop(name)
        lane.close()
        if self._is_on_disk:
            with suppress(OSError):
                Path(lane.key).rmdir()

    def close(self) -> dict[str, list[int]]:
        return self._stock.close()
