"""A new request's way into Redis: the duplicates filter, then the push.

While Redis is away or full the request waits here, and the spider's ``start()`` is not read.
"""

from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from scrapy import Request
from scrapy.crawler import Crawler

from .._jobs.equality import DUPLICATES_STAT, is_new_start_request
from .._pace.lanes import lane_of
from .._pace.link import QueueLink
from .._runtime import Wait
from .script import QueueScript, RequestCodec, new_id, redis_errors, with_short_timeouts

_LOOK_AGAIN_SECONDS = 0.2
_MAX_START_KEYS = 10_000


@dataclass(slots=True)
class _Push:
    request: Request
    #: For scrapy-redis's own filter: its key and the request's fingerprint, which the push adds.
    fingerprint: tuple[str, str] = ("", "")
    #: Whether a filter of the project's has yet to be asked.
    needs_filter: bool = False
    #: The script's. They hold the request's id, so a push that is repeated stores nothing twice.
    arguments: tuple[object, ...] = ()


class Outbox:
    """A full Redis is not an outage: pops go on, and make room for what waits here."""

    def __init__(self, link: QueueLink, crawler: Crawler, script: QueueScript, codec: RequestCodec):
        self._link = link
        self._crawler = crawler
        self._script = script
        self._codec = codec
        self._waiting: deque[_Push] = deque()
        self._dupefilter: Any = None
        #: The request that the filter was last asked about. If it is new, its push comes next.
        self._filtered: _Push | None = None
        #: The keys of the requests that our spider's start() has yielded.
        self._start_keys: LRUCache[bytes, bool] = LRUCache(_MAX_START_KEYS)
        self._started_at = link.runtime.monotonic()
        #: Whether Redis has refused a request for lack of room, since this was last set to False.
        self.has_met_full_redis = False
        #: How many pushes Redis has confirmed. It counts them too, so a loss of data shows.
        self.confirmed = 0
        # Scrapy has no way to pause start(), other than from within it.
        engine: Any = crawler.engine
        engine._start = self._paused_while_requests_wait(engine._start)

    def __len__(self) -> int:
        return len(self._waiting)

    async def _paused_while_requests_wait(
        self, start: AsyncIterator[object]
    ) -> AsyncIterator[object]:
        async for item_or_request in start:
            yield item_or_request
            while self._waiting:
                await self._link.runtime.wait(Wait(None, _LOOK_AGAIN_SECONDS))

    # The duplicates filter

    def take_over_filter(self, dupefilter: Any) -> None:
        """Replace its ``request_seen``, whose failure would lose the request."""
        if dupefilter is self._dupefilter:
            return
        self._dupefilter, self._own_request_seen = dupefilter, dupefilter.request_seen
        dupefilter.request_seen = self._request_seen
        #: Whether the script can do the filter's work, in one step with the push.
        self._script_filters = False
        if hasattr(getattr(dupefilter, "server", None), "connection_pool"):
            dupefilter.server = with_short_timeouts(dupefilter.server)
            is_stock = self._own_request_seen.__module__ == "scrapy_redis.dupefilter"
            is_beside_queue = _address(dupefilter.server) == _address(self._script.server)
            self._script_filters = is_stock and is_beside_queue

    def _request_seen(self, request: Request) -> bool:
        if request.meta.pop("skip_dupefilter_once", False):  # a retry, from Scrapy 2.20 on
            return False
        push = self._filtered = _Push(request, needs_filter=not self._script_filters)
        if push.needs_filter:
            return bool(self._attempt(self._ask_filter, push))
        # Only a look: a request that was marked now would be lost to a kill before its push.
        push.fingerprint = self._dupefilter.key, self._dupefilter.request_fingerprint(request)
        return bool(self._script.attempt(self._script.server.sismember, *push.fingerprint))

    def _ask_filter(self, push: _Push) -> bool:
        push.needs_filter = False  # a call that gets no answer may still have marked the request
        try:
            return bool(self._own_request_seen(push.request))
        except redis_errors().ResponseError:
            push.needs_filter = True
            raise

    # The push

    def push(self, request: Request) -> None:
        push, self._filtered = self._filtered, None
        is_filtered = push is not None and push.request is request
        if push is None or not is_filtered:
            push = _Push(request)
        push.arguments = self._arguments(request, is_filtered)
        self._waiting.append(push)
        if len(self._waiting) == 1:
            self.flush()

    def _arguments(self, request: Request, is_filtered: bool) -> tuple[object, ...]:
        origin, key, source = lane_of(request), b"", ""
        is_start = is_new_start_request(request)
        # The duplicates filter stops any other request that equals a kept one.
        if is_start or not is_filtered:
            key = self._codec.key_of(request)
        if is_start:
            source = "start" if key in self._start_keys else "first start"
            self._start_keys[key] = True
        host, data = self._link.pacer.name_for(origin), self._codec.dumps(request)
        return origin, host, -request.priority, new_id(), key, data, source

    def flush(self) -> None:
        """Store as many as Redis takes."""
        while self._waiting and self._attempt(self._filter_and_store, self._waiting[0]):
            self._waiting.popleft()

    def flush_even_if_full(self) -> None:
        """For the close, when the requests would otherwise be lost."""
        self.flush()
        while self._waiting and self._attempt(self._store, self._waiting[0], "force_push"):
            self._waiting.popleft()

    def clear(self) -> None:
        self._waiting.clear()

    def _filter_and_store(self, push: _Push) -> bool:
        return (push.needs_filter and self._ask_filter(push)) or self._store(push, "push")

    def _store(self, push: _Push, step: str) -> bool:
        age_ms = (self._link.runtime.monotonic() - self._started_at) * 1000
        equals_a_kept_one = self._script.run(step, *push.arguments, age_ms, *push.fingerprint)
        self.confirmed += 1
        if equals_a_kept_one:
            self._crawler.stats.inc_value(DUPLICATES_STAT)
        return True

    def _attempt(self, write: Callable[..., bool], *arguments: object) -> bool | None:
        """None if Redis is away or full."""
        return self._script.attempt(self._unless_full, write, *arguments)

    def _unless_full(self, write: Callable[..., bool], *arguments: object) -> bool | None:
        try:
            return write(*arguments)
        except redis_errors().ResponseError as error:
            # By the text, since Redis 6 gives a script's error no type of its own.
            if "used memory > 'maxmemory'" not in str(error):
                raise
            self.has_met_full_redis = True
            return None


def _address(client: Any) -> list[object]:
    options = client.connection_pool.connection_kwargs
    return [options.get(name) for name in ("host", "port", "path", "db")]
