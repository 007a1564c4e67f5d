"""Lanes made of Scrapy's own queues: in memory, or on disk in a class that we cannot look into."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue
from scrapy.utils.misc import build_from_crawler

from .._runtime import logger
from .._text import shown

#: Each takes one or two files. Scrapy has one for each origin and priority, and closes none.
_MAX_OPEN_QUEUES = 32
#: A push that fails leaves an empty queue in its lane, which one pop finds and removes. A lane
#: that gives nothing this many times in a row is damaged.
_MAX_EMPTY_POPS = 1000


class ScrapyLanes:
    """Named priority queues, laid out on disk as Scrapy's default queue lays out its slots."""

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
        self._lanes: dict[str, ScrapyPriorityQueue] = self._stock.pqueues
        #: Scrapy's queue adds up its parts each time that it is asked for its length.
        self._lengths: dict[str, int] = {}
        for name in self.names():
            self._recount(name)

    def names(self) -> list[str]:
        return list(self._lanes)

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0)

    def rank(self, name: str) -> float:
        return self._lanes[name].curprio or 0

    def push(self, name: str, request: Request) -> None:
        if name not in self._lanes:
            self._lanes[name] = self._stock.pqfactory(name)
        try:
            self._lanes[name].push(request)
        finally:  # also when it cannot be serialised
            self._recount(name)

    def set_aside(self, name: str, request: Request) -> None:
        self.push(name, request)

    def pop(self, name: str) -> Request | None:
        lane = self._lanes[name]
        try:
            for _ in range(_MAX_EMPTY_POPS):
                request = lane.pop()
                if request is not None or not lane:
                    return request
        finally:  # also when the request names a callback that the spider no longer has
            self._recount(name)
        logger.error(
            "The job's queue for %s is damaged, so its %d requests are lost. The rest goes on.",
            shown(name),
            self._lengths.pop(name),
        )
        self._lanes.pop(name).close()
        return None

    def peek(self, name: str) -> Request | None:
        return self._lanes[name].peek()

    def close(self) -> object:
        saved = self._stock.close()
        for queue in list(self._open):  # Scrapy 2.14 forgets the empty ones that it opens
            queue.close()
        return saved

    def _recount(self, name: str) -> None:
        """An empty lane is dropped."""
        self._lengths[name] = len(self._lanes[name])
        if self._lengths[name]:
            return
        del self._lengths[name]
        lane = self._lanes.pop(name)
        lane.close()
        if self._is_on_disk:
            with suppress(OSError):
                Path(lane.key).rmdir()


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
