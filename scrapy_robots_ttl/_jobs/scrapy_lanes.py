"""The lanes of a job whose disk queue class has storage of its own, which we cannot look into."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue

from .._pace.lanes import origin_in
from .._pace.link import QueueLink
from .._text import shown

#: An open lane takes a file or two for each of its priorities, and a job may have thousands.
_MAX_OPEN_LANES = 16
#: A push that fails leaves an empty queue in its lane, which one pop finds and removes. A lane
#: that gives nothing this many times in a row is damaged.
_MAX_EMPTY_POPS = 1000


class ScrapyLanes:
    """Each lane is what Scrapy's default queue, *stock*, would have for a download slot."""

    def __init__(self, link: QueueLink, stock: DownloaderAwarePriorityQueue, saved: Any) -> None:
        self._link = link
        self._new_lane = stock.pqfactory
        #: The one that was used last comes last.
        self._open: dict[str, ScrapyPriorityQueue] = {}
        #: The priorities of each other lane, as in ``active.json``.
        self._closed: dict[str, list[int]] = dict(saved or {})
        self._lengths: dict[str, int] = {}
        for name in list(self._closed):
            self._recount(name)

    def names(self) -> list[str]:
        return list(self._lengths)

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0)

    def rank(self, name: str) -> float:
        return self._lane(name).curprio or 0

    def push(self, name: str, request: Request) -> None:
        try:
            self._lane(name).push(request)
        finally:  # also when it cannot be serialised
            self._recount(name)

    set_aside = push

    def pop(self, name: str) -> Request | None:
        lane = self._lane(name)
        try:
            for _ in range(_MAX_EMPTY_POPS):
                request = lane.pop()
                if request is not None or not lane:
                    return request
        except ValueError as error:  # such as a callback that the spider no longer has
            self._link.lose_unreadable(origin_in(name), error)
            return None
        finally:
            self._recount(name)
        message = f"The job's queue for {shown(name)} is damaged. Requests lost: {len(lane)}."
        self._link.lose({origin_in(name): len(lane)}, "the job directory was damaged", message)
        self._drop(name)
        return None

    def peek(self, name: str) -> Request | None:
        return self._lane(name).peek()

    def close(self) -> object:
        return self._closed | {name: lane.close() for name, lane in self._open.items()}

    def _lane(self, name: str) -> ScrapyPriorityQueue:
        if name not in self._open:
            if len(self._open) == _MAX_OPEN_LANES:
                oldest = next(iter(self._open))
                self._closed[oldest] = self._open.pop(oldest).close()
            self._open[name] = self._new_lane(name, self._closed.get(name, ()))
            self._closed.pop(name, None)
        self._open[name] = self._open.pop(name)
        return self._open[name]

    def _recount(self, name: str) -> None:
        self._lengths[name] = len(self._lane(name))
        if not self._lengths[name]:
            self._drop(name)

    def _drop(self, name: str) -> None:
        del self._lengths[name]
        lane = self._open.pop(name)
        lane.close()
        with suppress(OSError):
            Path(lane.key).rmdir()
