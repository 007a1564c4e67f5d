"""The lanes of a job whose disk queue class has storage of its own, which we cannot look into."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import DownloaderAwarePriorityQueue

from .._runtime import logger
from .._text import shown

#: A push that fails leaves an empty queue in its lane, which one pop finds and removes. A lane
#: that gives nothing this many times in a row is damaged.
_MAX_EMPTY_POPS = 1000


class ScrapyLanes:
    """Each lane is what Scrapy's default queue would have for a download slot."""

    def __init__(
        self, crawler: Crawler, queue_class: Any, directory: str, saved: Any, **kwargs: Any
    ) -> None:
        self._stock = DownloaderAwarePriorityQueue(crawler, queue_class, directory, saved, **kwargs)
        self._lanes = self._stock.pqueues
        for name in self.names():
            self._drop_if_empty(name)

    def names(self) -> list[str]:
        return list(self._lanes)

    def length(self, name: str) -> int:
        return len(self._lanes.get(name, ()))

    def rank(self, name: str) -> float:
        return self._lanes[name].curprio or 0

    def push(self, name: str, request: Request) -> None:
        if name not in self._lanes:
            self._lanes[name] = self._stock.pqfactory(name)
        try:
            self._lanes[name].push(request)
        finally:  # also when it cannot be serialised
            self._drop_if_empty(name)

    set_aside = push

    def pop(self, name: str) -> Request | None:
        lane = self._lanes[name]
        try:
            for _ in range(_MAX_EMPTY_POPS):
                request = lane.pop()
                if request is not None or not lane:
                    return request
        finally:  # also when the request names a callback that the spider no longer has
            self._drop_if_empty(name)
        logger.error(
            "The job's queue for %s is damaged, so its %d requests are lost. The rest goes on.",
            shown(name),
            len(lane),
        )
        self._lanes.pop(name).close()
        return None

    def peek(self, name: str) -> Request | None:
        return self._lanes[name].peek()

    def close(self) -> object:
        return self._stock.close()

    def _drop_if_empty(self, name: str) -> None:
        if not self._lanes[name]:
            lane = self._lanes.pop(name)
            lane.close()
            with suppress(OSError):
                Path(lane.key).rmdir()
