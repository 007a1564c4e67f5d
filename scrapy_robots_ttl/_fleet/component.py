"""HostPriorityQueue for scrapy-redis: a lane for each origin, and when each host is next due."""

import logging
import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from cachetools import LRUCache
from scrapy import Request, Spider, signals
from scrapy.exceptions import DontCloseSpider

from .._gate.errors import one_line_errors
from .._jobs.equality import DUPLICATES_STAT, is_new_start_request
from .._jobs.results import engine_slot
from .._middleware import attach_for_queue
from .._pace.lanes import lane_of
from .._pace.waiting import Queued, WaitReason
from .._text import shown
from .holds import FREE, Holds
from .index import Index, cluster_error
from .outbox import Backlog, Write
from .script import Member, QueueScript, RequestCodec, new_id, with_short_timeouts

#: With nothing due, a worker asks this often whether another has pushed something.
_POLL_SECONDS = 0.4
_HEARTBEAT_SECONDS = 1.0
#: After Redis has been away, every worker looks dead until its next heartbeat.
_GRACE_SECONDS = 5.0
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


class RedisHostQueue:
    """For scrapy-redis's SCHEDULER_QUEUE_CLASS.

    A pop takes a request of a host that is due. Unless the host is known to have no pace,
    the worker then holds it, and on letting go says when it is due again.

    Redis remembers each request that is taken until it goes on the wire or ends. If a worker
    dies, the others put its requests back and let go of its hosts.
    """

    @one_line_errors()
    def __init__(self, server: Any, spider: Spider, key: str, serializer: Any = None) -> None:
        link = attach_for_queue(spider.crawler, "RedisHostQueue")
        if not hasattr(server, "connection_pool"):
            raise cluster_error()
        self._link = link
        self._policy = link.policy
        self._spider = spider
        self._crawler = spider.crawler
        self._codec = RequestCodec(spider, serializer, server.get_encoder())
        own_client = with_short_timeouts(server, decode_responses=False)
        self._script = QueueScript(own_client, key, link.runtime.name, self._report_failure)
        self._index = Index(link, self._script, self._codec)
        self._backlog = Backlog(link, self._script)
        self._holds = Holds(link.policy, self._script, self._wake_in)
        self._closed = threading.Event()
        # A thread, so that a worker whose reactor is stalled is not taken for dead.
        self._heartbeat = threading.Thread(
            target=self._show_alive, name="robots-ttl-queue", daemon=True
        )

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
        self._reap_from = -math.inf

        self._index.open()
        for origin in self.kept():  # each run judges them again
            self.release(origin)
        link.join(self)
        link.keep_in(self)
        # The duplicates filter runs before a queue's push, and fails when Redis does.
        scheduler = engine_slot(self._crawler).scheduler
        scheduler.enqueue_request = partial(self._enqueue, scheduler.enqueue_request)
        self._crawler.signals.connect(self._open, signals.spider_opened)
        self._crawler.signals.connect(self._spider_idle, signals.spider_idle)
        self._crawler.signals.connect(self._close, signals.spider_closed)

    # For scrapy-redis's scheduler

    def __len__(self) -> int:
        stored = self._script.ask("length")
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
        reply = self._script.ask("pop", int(self._policy.can_load_rules()), *self._busy)
        popped = _Popped(*reply or ())
        self._last_pop_was_empty = not popped.member
        if popped.has_stock_requests:
            self._script.attempt(self._index.take_over)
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
        self._script.clear()
        self._backlog.clear()

    # For the crawl

    #: Requests in Redis take none of this process's memory.
    backlog = 0

    def has_due(self) -> bool:
        return True

    def done(self, request: Request) -> None:
        if request in self._taken:
            self._script.change("done", self._taken.pop(request))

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
        if self._script.change("set_aside", origin, -request.priority, member.stored()):
            self._crawler.stats.inc_value(DUPLICATES_STAT)
        self._already_stored.add(request)

    def release(self, origin: str) -> None:
        self._script.change("release", origin, self._policy.name_for(origin))
        self._link.engine.wake()

    def kept(self) -> dict[str, int]:
        fields = self._script.ask("kept") or []
        pairs = zip(map(self._script.text, fields[::2]), fields[1::2], strict=True)
        return {origin: int(count) for origin, count in pairs if not origin.startswith("#")}

    def queued(self) -> dict[str, Queued]:
        by_origin, cursor = {}, None
        while cursor != b"0":
            cursor, rows = self._script.ask("queued", cursor or 0, _PAGE_SIZE) or (b"0", [])
            for origin, count, why, due_in_ms in rows:
                by_origin[self._script.text(origin)] = _queued(count, why.decode(), due_in_ms)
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
        is_duplicate = self._script.run(step, *arguments, age_ms)
        if is_duplicate:
            self._crawler.stats.inc_value(DUPLICATES_STAT)

    # Popping

    def _accept(self, popped: _Popped) -> Request | None:
        member = Member.parse(popped.member)
        origin, stored_name = self._script.text(popped.origin), self._script.text(popped.host)
        name = self._policy.name_for(origin)
        if name != stored_name:  # it was queued under another ROBOTS_TTL_PACE_BY or pace_group
            self._script.change("regroup", member.id, stored_name, name)
            self._wake_in(0)
            return None
        try:
            request = self._codec.loads(member.data)
        except Exception:  # such as a callback that the spider no longer has
            self._script.change("done", member.id)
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
        self._script.attempt(spider.schedule_next_requests)
        if self._enqueued > before:  # its MAX_IDLE_TIME_BEFORE_CLOSE counts from the last read
            spider.spider_idle_start_time = int(self._link.runtime.time())

    # From the spider's opening to its close

    def _open(self) -> None:
        # scrapy-redis builds its duplicates filter after the queue, with a client of its own.
        dupefilter = getattr(engine_slot(self._crawler).scheduler, "df", None)
        if hasattr(getattr(dupefilter, "server", None), "connection_pool"):
            dupefilter.server = with_short_timeouts(dupefilter.server)  # type: ignore[union-attr]
        self._heartbeat.start()
        self._each_second()

    def _show_alive(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            self._script.show_alive()

    def _each_second(self) -> None:
        """Tell Redis what this worker has, and put back what dead workers had."""
        if self._closed.is_set():
            return
        script, now = self._script, self._link.runtime.monotonic()
        self._link.runtime.later(_HEARTBEAT_SECONDS, self._each_second)
        if script.is_down and script.has_answered.is_set() and script.reconnect():
            self._reap_from = now + _GRACE_SECONDS
            self._link.log(logging.INFO, "The queue's Redis is back.")
            self._link.engine.wake()
        may_reap, held = int(now >= self._reap_from), self._holds.names()
        if script.ask("reconcile", may_reap, len(held), *held, *self._taken.values()):
            script.attempt(self._index.rebuild)
        self._backlog.flush()
        if self._last_pop_was_empty:  # perhaps only because Redis has evicted a key
            self._script.attempt(self._index.check_some)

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
        self._closed.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if self._script.is_down:
            self._script.reconnect()
        self._backlog.flush_even_if_full()
        self._script.ask("reconcile", 0, 0)  # we have nothing, so whatever we had goes back
        lost = len(self._backlog) + sum(step == "set_aside" for step, *_ in self._script.unsent)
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
