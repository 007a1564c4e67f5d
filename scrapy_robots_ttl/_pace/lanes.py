"""A lane is the queue of one origin, by priority. Kept requests have lanes of their own."""

from functools import partial
from typing import Any, Protocol

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import ScrapyPriorityQueue

from .._origin import origin_of

#: The lane of requests that are not HTTP, or whose host is not valid.
NO_ORIGIN = "(no origin)"


class Lanes(Protocol):
    """Where HostPriorityQueue stores its requests. A lane exists while it is not empty."""

    def names(self) -> list[str]: ...

    def length(self, name: str) -> int: ...

    def rank(self, name: str) -> float:
        """The priority of the lane's next request, negated."""

    def push(self, name: str, request: Request) -> None:
        """Raises ValueError if the request cannot be stored."""

    def set_aside(self, name: str, request: Request) -> None:
        """The same for a kept request."""

    def pop(self, name: str) -> Request | None:
        """None if the request is lost to damage. The lane is shorter in any case."""

    def peek(self, name: str) -> Request | None: ...

    def close(self) -> object:
        """Returns what Scrapy is to save in ``active.json``."""


class MemoryLanes:
    """Each lane is one of Scrapy's priority queues."""

    def __init__(self, crawler: Crawler, queue_class: Any, **kwargs: Any) -> None:
        self._new_lane = partial(ScrapyPriorityQueue, crawler, queue_class, "", **kwargs)
        self._lanes: dict[str, ScrapyPriorityQueue] = {}
        #: Scrapy's queue adds up its parts each time that it is asked for its length.
        self._lengths: dict[str, int] = {}

    def names(self) -> list[str]:
        return list(self._lanes)

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0)

    def rank(self, name: str) -> float:
        return self._lanes[name].curprio or 0

    def push(self, name: str, request: Request) -> None:
        if name not in self._lanes:
            self._lanes[name], self._lengths[name] = self._new_lane(), 0
        self._lanes[name].push(request)
        self._lengths[name] += 1

    set_aside = push

    def pop(self, name: str) -> Request | None:
        request = self._lanes[name].pop()
        self._lengths[name] -= 1
        if not self._lengths[name]:
            del self._lanes[name], self._lengths[name]
        return request

    def peek(self, name: str) -> Request | None:
        return self._lanes[name].peek()

    def close(self) -> object:
        return {name: lane.close() for name, lane in self._lanes.items()}


def lane_of(request: Request) -> str:
    try:
        return origin_of(request.url)
    except ValueError:
        return NO_ORIGIN


def is_start(request: Request) -> bool:
    """Whether no callback gave it. Of a site's kept requests these go first: one may log in."""
    return not request.meta.get("depth")


def kept_lane(origin: str, starts: bool, batch: str) -> str:
    """*batch* tells it from an earlier lane, which may be released and still hold requests."""
    return f"{origin} kept {batch} starts" if starts else f"{origin} kept {batch}"


def origin_in(lane: str) -> str:
    return lane.partition(" kept ")[0]


def kept_in(lane: str) -> tuple[str, bool] | None:
    """For a lane of kept requests, their origin and whether they are start requests."""
    origin, is_kept, rest = lane.partition(" kept ")
    return (origin, "starts" in rest) if is_kept else None
