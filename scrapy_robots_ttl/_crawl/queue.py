"""The priority queue that keeps requests in the scheduler until their host is due."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.pqueues import DownloaderAwarePriorityQueue

from .._core.origin import host_of, origin_of
from . import jobdir
from .components import is_turned_off
from .internals import Lanes, keep_spider_state
from .middleware import parts_of
from .values import ConfigError

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler

#: Below any load. A host whose rules just came goes first, while they are still in the cache.
_FIRST = -1
#: How many times, once the cache overflows. In strict turns each request would load them again.
_BURST = 16


class HostPriorityQueue:
    """One lane for each origin. Of the hosts that are due, the least busy goes next, in turn.

    A host that is not due is filed nowhere, and is filed again when the gate or
    the cache says so; the cost of a request does not depend on how many wait.
    """

    @classmethod
    def from_crawler(
        cls,
        crawler: Crawler,
        downstream_queue_cls: Any,
        key: str,
        startprios: Any = None,
        **kwargs: Any,
    ) -> Any:
        queue_class = DownloaderAwarePriorityQueue if is_turned_off(crawler.settings) else cls
        return queue_class(crawler, downstream_queue_cls, key, startprios, **kwargs)

    def __init__(
        self, crawler: Crawler, downstream_queue_cls: Any, key: str, startprios: Any, **kwargs: Any
    ) -> None:
        try:
            parts = parts_of(crawler, "HostPriorityQueue")
        except ConfigError:
            keep_spider_state(crawler)
            raise
        self._directory = key
        self._traffic = parts.traffic
        self._parking = parts.parking
        self._cache = parts.cache
        self._lanes = Lanes(crawler, downstream_queue_cls, key, startprios, **kwargs)
        self._lanes_of: dict[str, list[str]] = {}
        self._by_load: dict[int, OrderedDict[str, None]] = {}
        self._filed_at: dict[str, int] = {}
        self._first_turns: dict[str, int] = {}
        self._length = 0
        for name in self._lanes.names():
            if length := len(self._lanes.get(name)):
                self._length += length
                self._add_lane(name)
            else:
                self._lanes.drop(name)
        self._traffic.listeners.append(self._refile)
        self._parking.listeners.append(self._rules_came)

    def __len__(self) -> int:
        return self._length

    def push(self, request: Request) -> None:
        name = _lane_of(request)
        lane = self._lanes.get(name)
        is_new = name not in self._lanes_of.get(_host_of(name), ())
        try:
            lane.push(request)
        except ValueError:  # it cannot be serialised; the scheduler keeps it in memory instead
            if is_new:
                self._close_lane(name)
            raise
        self._length += 1
        if is_new:
            self._add_lane(name)

    def pop(self) -> Request | None:
        name = self._next_lane()
        if name is None and self._length and self._traffic.sweep():
            name = self._next_lane()
        if name is None:
            return None
        lane, host = self._lanes.get(name), _host_of(name)
        before = len(lane)
        try:
            request = lane.pop()
        finally:  # also when the request names a callback that the spider no longer has
            left = len(lane)
            self._length -= before - left
            if not left:
                self._remove_lane(name)
        if request is not None:
            self._traffic.popped(request, _host_of(_lane_of(request)))
        if (turns := self._first_turns.pop(host, 0)) > 1:
            self._first_turns[host] = turns - 1
        self._unfile(host)
        self._refile(host)
        return request

    def peek(self) -> Request | None:
        name = self._next_lane()
        return None if name is None else self._lanes.get(name).peek()

    def close(self) -> dict[str, list[int]]:
        if self._directory:
            jobdir.mark(self._directory)
        return self._lanes.close()

    def _next_lane(self) -> str | None:
        while self._by_load:
            host = next(iter(self._by_load[min(self._by_load)]))
            lanes = [name for name in self._lanes_of[host] if name not in self._parking]
            if lanes and self._traffic.is_due(host):
                return lanes[0] if len(lanes) == 1 else min(lanes, key=self._lanes.rank)
            self._unfile(host)
        return None

    def _add_lane(self, name: str) -> None:
        self._lanes_of.setdefault(_host_of(name), []).append(name)
        self._refile(_host_of(name))

    def _remove_lane(self, name: str) -> None:
        host = _host_of(name)
        self._close_lane(name)
        self._lanes_of[host].remove(name)
        if not self._lanes_of[host]:
            del self._lanes_of[host]
            self._first_turns.pop(host, None)
            self._unfile(host)

    def _close_lane(self, name: str) -> None:
        directory = self._lanes.drop(name)
        if self._directory:
            with suppress(OSError):
                Path(directory).rmdir()

    def _rules_came(self, origin: str) -> None:
        host = host_of(origin)
        if host in self._lanes_of:
            if self._cache.has_overflowed:
                self._first_turns[host] = _BURST
            elif not self._traffic.load(host):
                self._first_turns[host] = 1
            self._refile(host)

    def _refile(self, host: str) -> None:
        if host not in self._lanes_of:
            return
        load = self._traffic.load(host)
        if not load and host in self._first_turns:
            load = _FIRST
        if load != self._filed_at.get(host):
            self._unfile(host)
            self._filed_at[host] = load
            self._by_load.setdefault(load, OrderedDict())[host] = None

    def _unfile(self, host: str) -> None:
        load = self._filed_at.pop(host, None)
        if load is not None:
            del self._by_load[load][host]
            if not self._by_load[load]:
                del self._by_load[load]


def _lane_of(request: Request) -> str:
    try:
        return origin_of(request.url)
    except ValueError:
        return "(no origin)"


def _host_of(lane: str) -> str:
    # A lane resumed from Scrapy's default queue is named after its download slot.
    return host_of(lane) if "://" in lane else lane
