"""Scrapy's own queues and their layout in a job directory, which is undocumented."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.extensions.spiderstate import SpiderState
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue
from scrapy.utils.misc import build_from_crawler

#: Each takes one or two files. Scrapy has one for each origin and priority, and closes none.
_MAX_OPEN_QUEUES = 32


def queue_state_file(jobdir: str) -> Path:
    """Where the scheduler saves what its queue's close() returned. It reads it too late for us."""
    return Path(jobdir, "requests.queue", "active.json")


def keep_spider_state(crawler: Crawler) -> None:
    """Call before raising in the scheduler's opening. Scrapy then closes a spider that it
    never opened, and would overwrite the job's ``spider.state`` with nothing."""
    extension = crawler.get_extension(SpiderState)
    if extension is not None and crawler.spider is not None:
        extension.spider_opened(crawler.spider)


class _OpenFiles:
    """Stands in for a class of disk queue, and keeps only the queues last used open."""

    def __init__(self, queue_class: Any, open_queues: OrderedDict[_DiskQueue, Any]) -> None:
        self._queue_class = queue_class
        self._open = open_queues

    def from_crawler(self, crawler: Crawler, path: str) -> _DiskQueue:
        return _DiskQueue(partial(build_from_crawler, self._queue_class, crawler, path), self._open)


class _DiskQueue:
    __slots__ = ("_length", "_open", "_reopen")

    def __init__(
        self, reopen: Callable[[], Any], open_queues: OrderedDict[_DiskQueue, Any]
    ) -> None:
        self._reopen = reopen
        self._open = open_queues
        self._length = len(self._queue())

    def _queue(self) -> Any:
        if self not in self._open:
            self._close_all_but(_MAX_OPEN_QUEUES - 1)
            try:
                self._open[self] = self._reopen()
            except OSError:  # sockets may have used up the process's files
                self._close_all_but(0)
                self._open[self] = self._reopen()
        self._open.move_to_end(self)
        return self._open[self]

    def _close_all_but(self, count: int) -> None:
        while len(self._open) > count:
            self._open.popitem(last=False)[1].close()

    def push(self, request: Request) -> None:
        self._queue().push(request)
        self._length += 1

    def pop(self) -> Any:
        queue = self._queue()
        try:
            return queue.pop()
        finally:
            self._length = len(queue)

    def peek(self) -> Any:
        return self._queue().peek()

    def close(self) -> None:
        if self in self._open:
            self._open.pop(self).close()

    def __len__(self) -> int:
        return self._length


class OriginQueues:
    """Named priority queues, or lanes. Scrapy's default queue lays them out on disk, so that
    either queue can resume the other's job directory."""

    def __init__(
        self, crawler: Crawler, queue_class: Any, directory: str, saved: Any, **kwargs: Any
    ) -> None:
        self._is_on_disk = bool(directory)
        self._open: OrderedDict[_DiskQueue, Any] = OrderedDict()
        if directory:
            queue_class = _OpenFiles(queue_class, self._open)
            if kwargs.get("start_queue_cls"):
                kwargs["start_queue_cls"] = _OpenFiles(kwargs["start_queue_cls"], self._open)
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
        saved = self._stock.close()
        for queue in list(self._open):  # Scrapy 2.14 forgets the empty ones that it opens
            queue.close()
        return saved
