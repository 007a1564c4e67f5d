"""HostPriorityQueue for scrapy-redis: a lane for each origin, and when each host is next due."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from cachetools import LRUCache
from scrapy import Request, Spider, signals
from scrapy.exceptions import DontCloseSpider

from .._jobs.equality import DUPLICATES_STAT, is_new_start_request
from .._jobs.scrapy_hooks import scheduler_of
from .._pace.lanes import lane_of
from .._pace.link import QueueLink
from .._pace.waiting import Queued, WaitReason
from .._text import shown
from .redis_backlog import Backlog, Write
from .redis_heartbeat import Heartbeat
from .redis_holds import FREE, Holds
from .redis_index import Index, cluster_error
from .redis_lanes import RedisLanes, impatient
from .redis_members import Member, RequestCodec, new_id

#: With nothing due, a worker asks this often whether another has pushed something.
_POLL_SECONDS = 0.4
_MAX_START_KEYS = 10_000
_PAGE_SIZE = 500


class _Popped(NamedTuple):
    """The script's reply to a pop."""

    has_stock_requests: int = 0
    #: -1 if no host will fall due by itself.
    due_in_ms: int = -1
    is_held: int = 0
    host: bytes = b""
    origin: bytes = b""
    member: bytes = b""


class RedisQueue:
    """A pop takes a request of a host that is due. Unless the host is known to have no pace,
    the worker then holds it, and on letting go says when it is due again.

    Redis remembers each request that is taken until it goes on the wire or ends. If a worker
    dies, the others put its requests back and let go of its hosts.
    """

    def __init__(self, link: QueueLink, server: Any, spider: Spider, key: str, serializer: Any):
        if not hasattr(server, "connection_pool"):
            raise cluster_error()
        self._link = link
        self._policy = link.policy
        self._spider = spider
        self._crawler = spider.crawler
        self._codec = RequestCodec(spider, serializer, server.get_encoder())
        own_client = impatient(server, decode_responses=False)
        self._lanes = RedisLanes(own_client, key, link.runtime.name, self._report_failure)
        self._index = Index(link, self._lanes, self._codec)
        self._backlog = Backlog(link, self._lanes)
        self._holds = Holds(link.policy, self._lanes, self._wake_in)
        self._heartbeat = Heartbeat(link, self._lanes, self._index, self._each_beat)

        #: The id of each request that is popped and not yet sent.
        self._taken: dict[Request, bytes] = {}
        self._already_stored: WeakSet[Request] = WeakSet()
        #: The keys of the requests that our spider's start() has yielded.
        self._start_keys: LRUCache[bytes, bool] = LRUCache(_MAX_START_KEYS)
        #: The hosts with CONCURRENT_REQUESTS_PER_DOMAIN requests in our downloader.
        self._busy: set[str] = set()
        self._per_host = self._crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        self._enqueued = 0
        self._last_pop_was_empty = False
        self._started_at = link.runtime.monotonic()
        self._idle_since: float | None = None
        self._wake_at = math.inf

        self._index.open()
        for origin in self.kept():  # each run judges them again
            self.release(origin)
        link.join(self)
        link.keep_in(self)
        link.engine.guard_enqueue(self._enqueue)
        self._crawler.signals.connect(self._open, signals.spider_opened)
        self._crawler.signals.connect(self._spider_idle, signals.spider_idle)
        self._crawler.signals.connect(self._close, signals.spider_closed)

    # For scrapy-redis's scheduler

    def __len__(self) -> int:
        stored = self._lanes.ask("length")
        if stored is None:
            stored = 1  # an outage must not look like the end
        length = int(stored) + len(self._backlog)
        if length:
            self._idle_since = None
        return length

    def push(self, request: Request) -> None:
        if request in self._already_stored:
            self._already_stored.remove(request)
            return
        # With the same id, a push that is repeated stores nothing twice.
        arguments = self._push_arguments(request)
        push = partial(self._store, "push", arguments)
        self._backlog.submit(Write(push, push, partial(self._store, "force_push", arguments)))

    def pop(self, timeout: float = 0) -> Request | None:
        """It never blocks. The engine is woken when there may be something to take."""
        reply = self._lanes.ask("pop", int(self._policy.can_load_rules()), *self._busy)
        popped = _Popped(*reply or ())
        self._last_pop_was_empty = not popped.member
        if popped.has_stock_requests:
            self._lanes.attempt(self._index.take_over)
            self._wake_in(0)
        if popped.member:
            self._idle_since = None
            return self._accept(popped)
        if popped.due_in_ms < 0:
            self._wake_in(_POLL_SECONDS)
        else:
            self._wake_in(popped.due_in_ms / 1000)
        return None

    def clear(self) -> None:
        self._lanes.clear()
        self._backlog.clear()

    # For the crawl

    #: Requests in Redis take none of this process's memory.
    backlog = 0

    def has_due(self) -> bool:
        return True

    def done(self, request: Request) -> None:
        if request in self._taken:
            self._lanes.change("done", self._taken.pop(request))

    def host_changed(self, name: str) -> None:
        host = self._policy.host(name)
        if host is None:
            return
        if host.load >= self._per_host:
            self._busy.add(name)
        else:
            self._busy.discard(name)
        self._holds.update(host)

    def set_aside(self, origin: str, request: Request) -> None:
        try:
            member = Member(new_id(), self._codec.key_of(request), self._codec.dumps(request))
        except Exception as error:  # each serializer has errors of its own
            raise ValueError(error) from error
        if self._lanes.change("set_aside", origin, -request.priority, member.stored()):
            self._crawler.stats.inc_value(DUPLICATES_STAT)
        self._already_stored.add(request)

    def release(self, origin: str) -> None:
        self._lanes.change("release", origin, self._policy.name_for(origin))
        self._link.engine.wake()

    def kept(self) -> dict[str, int]:
        fields = self._lanes.ask("kept") or []
        pairs = zip(map(self._lanes.text, fields[::2]), fields[1::2], strict=True)
        return {origin: int(count) for origin, count in pairs if not origin.startswith("#")}

    def queued(self) -> dict[str, Queued]:
        by_origin, cursor = {}, None
        while cursor != b"0":
            cursor, rows = self._lanes.ask("queued", cursor or 0, _PAGE_SIZE) or (b"0", [])
            for origin, count, why, due_in_ms in rows:
                by_origin[self._lanes.text(origin)] = _queued(count, why.decode(), due_in_ms)
        by_host: dict[str, Queued] = {}
        for origin, queued in by_origin.items():
            name = self._policy.name_for(origin)
            others = by_host.get(name, Queued(0))
            total = others.requests + queued.requests
            if queued.reason is None:
                queued = others
            by_host[name] = queued._replace(requests=total)
        return by_host

    # Pushing

    def _enqueue(self, enqueue: Callable[[Request], bool], request: Request) -> bool:
        """scrapy-redis's duplicates filter fails while Redis is away or full, which would lose
        the request."""

        def repeat() -> None:
            if not enqueue(request):  # the filter may know it only from the attempt that failed
                self.push(request)

        def force() -> None:
            self._store("force_push", self._push_arguments(request))

        self._enqueued += 1
        if request in self._already_stored:
            return enqueue(request)
        return self._backlog.submit(Write(partial(enqueue, request), repeat, force)) is not False

    def _push_arguments(self, request: Request) -> tuple[object, ...]:
        origin, key, source = lane_of(request), b"", ""
        is_start = is_new_start_request(request)
        # The duplicates filter has stopped any other request that equals a kept one.
        if request.dont_filter or is_start:
            key = self._codec.key_of(request)
        if is_start:
            source = "first start"
            if key in self._start_keys:
                source = "start"
            self._start_keys[key] = True
        host, data = self._policy.name_for(origin), self._codec.dumps(request)
        return origin, host, -request.priority, new_id(), key, data, source

    def _store(self, step: str, arguments: tuple[object, ...]) -> None:
        age_ms = (self._link.runtime.monotonic() - self._started_at) * 1000
        is_duplicate = self._lanes.run(step, *arguments, age_ms)
        if is_duplicate:
            self._crawler.stats.inc_value(DUPLICATES_STAT)

    # Popping

    def _accept(self, popped: _Popped) -> Request | None:
        member = Member.parse(popped.member)
        origin, stored_name = self._lanes.text(popped.origin), self._lanes.text(popped.host)
        name = self._policy.name_for(origin)
        if name != stored_name:  # it was queued under another ROBOTS_TTL_PACE_BY or pace_group
            self._lanes.change("regroup", member.id, stored_name, name)
            self._wake_in(0)
            return None
        try:
            request = self._codec.loads(member.data)
        except Exception:  # such as a callback that the spider no longer has
            self._lanes.change("done", member.id)
            self._wake_in(0)
            raise
        self._taken[request] = member.id
        self._policy.note_popped(origin)
        if popped.is_held:
            self._holds.note_popped(name, origin)
        return request

    def _wake_in(self, seconds: float) -> None:
        seconds = min(seconds, _POLL_SECONDS)
        moment = self._link.runtime.monotonic() + seconds
        if moment < self._wake_at:
            self._wake_at = moment
            self._link.runtime.later(seconds, partial(self._wake, moment))

    def _wake(self, moment: float) -> None:
        if moment != self._wake_at:  # an earlier timer has replaced this one
            return
        self._wake_at = math.inf
        self._backlog.flush()
        self._read_start_urls()
        self._link.engine.wake()

    def _read_start_urls(self) -> None:
        """RedisSpider reads its start URLs only when idle, which a slow host would prevent."""
        spider: Any = self._spider
        if not hasattr(spider, "schedule_next_requests") or self._backlog:
            return
        if not len(self) or self._crawler.engine.needs_backout():
            return
        before = self._enqueued
        self._lanes.attempt(spider.schedule_next_requests)
        if self._enqueued > before:  # its MAX_IDLE_TIME_BEFORE_CLOSE counts from the last read
            spider.spider_idle_start_time = int(self._link.runtime.time())

    # From the spider's opening to its close

    def _open(self) -> None:
        # scrapy-redis builds its duplicates filter after the queue, with a client of its own.
        dupefilter = getattr(scheduler_of(self._crawler), "df", None)
        if hasattr(getattr(dupefilter, "server", None), "connection_pool"):
            dupefilter.server = impatient(dupefilter.server)  # type: ignore[union-attr]
        self._heartbeat.start()

    def _each_beat(self) -> None:
        self._heartbeat.reconcile(self._holds.names(), list(self._taken.values()))
        self._backlog.flush()
        if self._last_pop_was_empty:  # perhaps only because Redis has evicted a key
            self._lanes.attempt(self._index.check_some)

    def _spider_idle(self) -> None:
        """scrapy-redis's own queues wait for SCHEDULER_IDLE_BEFORE_CLOSE in a blocking pop."""
        now = self._link.runtime.monotonic()
        if self._idle_since is None:
            self._idle_since = now
        if now < self._idle_since + self._crawler.settings.getint("SCHEDULER_IDLE_BEFORE_CLOSE"):
            raise DontCloseSpider

    def _report_failure(self, error: Exception) -> None:
        self._link.log(
            logging.WARNING,
            f"The queue's Redis failed: {shown(error).rstrip('.')}. The crawl waits for it.",
        )

    def _close(self) -> None:
        self._heartbeat.stop()
        if self._lanes.is_down:
            self._lanes.reconnect()
        self._backlog.flush_even_if_full()
        self._lanes.ask("reconcile", 0, 0)  # we have nothing, so whatever we had goes back
        lost = len(self._backlog) + sum(step == "set_aside" for step, *_ in self._lanes.unsent)
        if lost:
            self._link.log(
                logging.ERROR,
                f"Redis is still away, so {lost} requests could not be queued. Any of them that "
                "came from Redis are still there; the others are lost.",
            )


def _queued(count: bytes, why: str, due_in_ms: int) -> Queued:
    if why == FREE:
        return Queued(int(count))
    if due_in_ms < 0:
        return Queued(int(count), WaitReason(why))
    return Queued(int(count), WaitReason(why), due_in_ms / 1000)
