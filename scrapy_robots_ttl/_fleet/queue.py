"""HostPriorityQueue for scrapy-redis: a lane for each origin, and when each host is next due."""

import logging
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

from scrapy import Request, Spider, signals
from scrapy.exceptions import DontCloseSpider

from .._gate.errors import one_line_errors
from .._jobs.equality import DUPLICATES_STAT
from .._jobs.feeds import Feeds
from .._jobs.progress import call_when_finished, engine_slot
from .._middleware import attach_for_queue
from .._pace.lanes import NO_ORIGIN, is_start
from .._pace.waiting import Queued, WaitReason
from .._settings.values import ConfigError
from .._text import shown
from .holds import FREE, Holds
from .index import CLUSTER_REFUSED, Index, refusal
from .outbox import Outbox
from .script import STARTS, QueueScript, RequestCodec, new_id, with_short_timeouts

#: With nothing due, a worker asks this often whether another has pushed something.
_POLL_SECONDS = 0.4
#: A kill undoes at most this much of a worker's finished work, which another does again.
_COMMIT_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1.0
_WARN_EVERY_SECONDS = 60.0
#: After Redis has been away, every worker looks dead until its next heartbeat.
_GRACE_SECONDS = 5.0
#: A request that has outlived this many dead workers gets one more try, as the only request of
#: its worker. So a page that kills workers is given up, and takes no other with it.
_DEATHS_BEFORE_LAST_TRY = 2
#: How long a worker keeps to that. A request that takes longer may be waiting for another one.
_ALONE_SECONDS = 30.0
_PAGE_SIZE = 500
#: Inside a script, an error that an ACL caused has no type, only one of these texts.
_FORBIDDEN = re.compile("no permissions|user executing the script|ACL failure")


class _Taken(NamedTuple):
    id: bytes
    popped_at: float
    is_last_try: bool


class _Popped(NamedTuple):
    """The script's reply to a pop."""

    has_stock_requests: int = 0
    #: 0 with a request, and -1 if no host will fall due by itself.
    due_in_ms: int = -1
    is_held: int = 0
    deaths: int = 0
    host: bytes = b""
    origin: bytes = b""
    member: bytes = b""


class RedisHostQueue:
    """For scrapy-redis's SCHEDULER_QUEUE_CLASS.

    A pop takes a request of a host that is due. Unless the host is known to have no pace,
    the worker then holds it, and on letting go says when it is due again.

    Redis remembers each request that is taken until its results are safe. If a worker dies, the
    others put its requests back and let go of its hosts.
    """

    @one_line_errors()
    def __init__(self, server: Any, spider: Spider, key: str, serializer: Any = None) -> None:
        crawler = self._crawler = spider.crawler
        link = self._link = attach_for_queue(crawler, "RedisHostQueue")
        if not hasattr(server, "connection_pool"):
            raise ConfigError(CLUSTER_REFUSED)
        self._pacer = link.pacer
        self._codec = RequestCodec(spider, serializer, server.get_encoder())
        own_client = with_short_timeouts(server, decode_responses=False)
        self._script = QueueScript(own_client, key, link.runtime.name)
        self._index = Index(link, self._script, self._codec)
        self._outbox = Outbox(link, crawler, self._script, self._codec)
        self._holds = Holds(link, self._script, self._wake_in)
        self._feeds = Feeds(crawler)
        self._closed = threading.Event()
        # A thread, so that a worker whose reactor is stalled is not taken for dead.
        self._heartbeat = threading.Thread(
            target=self._show_alive, name="robots-ttl-queue", daemon=True
        )

        #: The requests that Redis lists as taken by this worker, in the order of their pops.
        self._taken: dict[Request, _Taken] = {}
        #: Those of them that Scrapy has finished with.
        self._finished: set[Request] = set()
        self._already_stored: WeakSet[Request] = WeakSet()
        #: The hosts with CONCURRENT_REQUESTS_PER_DOMAIN requests in our downloader.
        self._busy: set[str] = set()
        self._per_host = crawler.settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
        #: The queue's length at the last reconcile, less the pushes that we had made by then.
        self._length_less_pushes = 0
        self._last_pop_was_empty = False
        self._idle_since: float | None = None
        self._wake_at = math.inf
        self._reap_from = self._warn_at = -math.inf

        self._index.open()
        link.join(self)
        link.keep_in(self)
        call_when_finished(crawler, self._note_finished)
        # scrapy-redis tells a queue nothing of the close, and spider_closed comes after its flush.
        self._scheduler = engine_slot(crawler).scheduler
        self._scheduler.close = partial(self._close, self._scheduler.close)
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._spider_idle, signals.spider_idle)

    # For scrapy-redis's scheduler

    def __len__(self) -> int:
        # The scheduler builds its duplicates filter after the queue, and then asks this.
        self._outbox.take_over_filter(self._scheduler.df)
        stored = self._script.ask("length", self._outbox.confirmed)
        if stored is None:
            stored = 1  # an outage must not look like the end
        length = int(stored) + len(self._outbox)
        if length:
            self._idle_since = None
        return length

    def push(self, request: Request) -> None:
        if request in self._already_stored:
            self._already_stored.remove(request)
        else:
            self._outbox.push(request)

    def pop(self, timeout: float = 0) -> Request | None:
        """It never blocks. The engine is woken when there may be something to take."""
        last = next(reversed(self._taken.values()), None)
        if last and self._link.runtime.monotonic() > last.popped_at + _ALONE_SECONDS:
            last = None
        if last and last.is_last_try:
            self._wake_in(_POLL_SECONDS)
            return None
        # A last try must be the worker's only request, so a busy worker leaves it to others.
        unwanted_deaths = _DEATHS_BEFORE_LAST_TRY if last else -1
        can_load_rules = int(self._pacer.can_load_rules())
        reply = self._script.ask("pop", can_load_rules, unwanted_deaths, *self._busy)
        popped = _Popped(*reply or ())
        self._last_pop_was_empty = not popped.member
        if popped.has_stock_requests:
            self._script.attempt(self._index.take_over)
            self._wake_in(0)
        request = self._accept(popped) if popped.member else None
        if request is None:
            self._wake_in(_POLL_SECONDS if popped.due_in_ms < 0 else popped.due_in_ms / 1000)
        return request

    def clear(self) -> None:
        self._script.clear()
        self._outbox.clear()

    # For the crawl

    #: Requests in Redis take none of this process's memory.
    backlog = 0

    def has_due(self) -> bool:
        return True

    def with_requests(self, origins: Collection[str]) -> set[str]:
        """Also those that any worker has taken. While Redis is away or full, it is all."""
        found = self._script.ask("with_requests", *origins)
        if found is None or self._outbox:
            return set(origins)
        return set(map(self._script.text, found))

    def host_changed(self, name: str) -> None:
        host = self._pacer.hosts.get(name)
        if host is None:
            return
        if host.load >= self._per_host:
            self._busy.add(name)
        else:
            self._busy.discard(name)
        self._holds.update(host)

    def set_aside(self, origin: str, request: Request) -> None:
        try:
            member = b":".join((new_id(), self._codec.key_of(request), self._codec.dumps(request)))
        except Exception as error:  # each serializer has errors of its own
            raise ValueError(error) from error
        name = origin + STARTS if is_start(request) else origin
        if self._script.change("set_aside", origin, name, -request.priority, member):
            self._crawler.stats.inc_value(DUPLICATES_STAT)
        self._already_stored.add(request)

    def release(self, origin: str, *, starts: bool) -> bool:
        name = origin + STARTS if starts else origin
        # The reply is None while Redis is away, and then there may well be some.
        return bool(self._script.change("release", origin, name, self._pacer.name_for(origin)) != 0)

    def kept(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for name, count in self._script.ask("kept") or ():
            counts[self._script.text(name).removesuffix(STARTS)] += count
        return counts

    def queued(self) -> dict[str, Queued]:
        rows, cursor = {}, None
        while cursor != b"0":
            cursor, page = self._script.ask("queued", cursor or 0, _PAGE_SIZE) or (b"0", [])
            rows.update({origin: row for origin, *row in page})  # a scan can give one twice
        by_host: dict[str, Queued] = {}
        for origin, (count, why, due_in_ms) in rows.items():
            name = self._pacer.name_for(self._script.text(origin))
            total, reason, due_in = by_host.get(name, Queued(0))
            if why.decode() != FREE:
                reason = WaitReason(why.decode())
                due_in = due_in_ms / 1000 if due_in_ms >= 0 else None
            by_host[name] = Queued(total + count, reason, due_in)
        return by_host

    # From a request's pop until its results are safe

    def _accept(self, popped: _Popped) -> Request | None:
        self._idle_since = None
        id_, _, data = popped.member.split(b":", 2)
        origin, stored_name = self._script.text(popped.origin), self._script.text(popped.host)
        name = self._pacer.name_for(origin)
        if name != stored_name:  # it was queued under another ROBOTS_TTL_PACE_BY or pace_group
            self._script.change("regroup", id_, stored_name, name)
            return None
        request = self._load(data, origin, popped.deaths)
        if request is None:
            self._script.change("done", id_)
            self._script.change("let_go", name)
            return None
        is_last_try = popped.deaths == _DEATHS_BEFORE_LAST_TRY
        self._taken[request] = _Taken(id_, self._link.runtime.monotonic(), is_last_try)
        if popped.is_held:
            self._holds.note_popped(name, origin)
        return request

    def _load(self, data: bytes, origin: str, deaths: int) -> Request | None:
        """None if the request is given up."""
        try:
            request = self._codec.loads(data)
        except Exception as error:  # such as a callback that the spider no longer has
            self._link.lose_unreadable(origin, error)
            return None
        if deaths <= _DEATHS_BEFORE_LAST_TRY:
            return request
        self._link.lose(
            {origin: 1},
            "workers died while they had it",
            f"{shown(request.url)} is given up, and lost: {deaths} workers have died while they "
            "had it. See whether that page makes a worker crash or run out of memory.",
        )
        return None

    def _note_finished(self, request: Request) -> None:
        if request in self._taken:
            self._finished.add(request)
            if len(self._finished) == 1:
                self._link.runtime.later(_COMMIT_SECONDS, self._commit)

    def _commit(self) -> None:
        """Store what the finished requests gave, and then let Redis forget them.

        A full Redis must forget them even before it has their new requests, or it never drains.
        """
        self._outbox.flush()
        if self._script.failure or self._link.has_failed or not self._finished:
            return
        try:
            self._feeds.flush()
        except OSError as error:
            self._fail(
                f"A feed cannot be written: {shown(error)}. The pages whose items it may lack go "
                "back to the queue. Free some space or mend the disk."
            )
            return
        self._script.change("done", *(self._taken.pop(request).id for request in self._finished))
        self._finished.clear()
        self._link.engine.wake()

    # Waking the engine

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
        self._outbox.flush()
        self._read_start_urls()
        self._link.engine.wake()

    def _read_start_urls(self) -> None:
        """RedisSpider reads its start URLs only when idle, which a slow host would prevent."""
        spider: Any = self._crawler.spider
        if not hasattr(spider, "schedule_next_requests") or self._outbox:
            return
        if not len(self) or self._crawler.engine.needs_backout():
            return
        before = self._outbox.confirmed
        self._script.attempt(spider.schedule_next_requests)
        if self._outbox.confirmed > before:  # MAX_IDLE_TIME_BEFORE_CLOSE counts from the last read
            spider.spider_idle_start_time = int(self._link.runtime.time())

    # From the spider's opening to its close

    def _open(self) -> None:
        self._heartbeat.start()
        self._each_second()

    def _show_alive(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            self._script.show_alive()

    def _each_second(self) -> None:
        if self._closed.is_set():
            return
        script, now = self._script, self._link.runtime.monotonic()
        self._link.runtime.later(_HEARTBEAT_SECONDS, self._each_second)
        self._report_trouble()
        if script.failure and script.has_answered.is_set() and script.reconnect():
            self._reap_from, self._warn_at = now + _GRACE_SECONDS, now
            self._link.log(logging.INFO, "The queue's Redis is back.")
            self._link.engine.wake()
        self._commit()
        self._reconcile()
        if now >= self._reap_from:
            self._reap()
        if self._last_pop_was_empty:  # perhaps only because Redis has evicted a key
            script.attempt(self._index.check_some)

    def _reconcile(self) -> None:
        """Tell Redis what this worker has, and see whether Redis still has what it should."""
        pushes, held = self._outbox.confirmed, self._holds.names()
        ids = [taken.id for taken in self._taken.values()]
        reply = self._script.ask("reconcile", pushes, len(self._outbox), len(held), *held, *ids)
        if reply is None:
            return
        has_lost_data, needs_rebuild, length = reply
        if has_lost_data and not self._link.has_failed:
            expected = self._length_less_pushes + pushes
            self._link.count_lost({NO_ORIGIN: max(expected - length, 0)}, "Redis lost its data")
            self._fail(
                "The queue's Redis has lost data, as after a restart without its files or from an "
                f"old snapshot. It should hold about {expected} requests, and holds {length}; kept "
                "requests and the duplicates filter have suffered alike. Give Redis `appendonly "
                "yes`, and crawl from the start requests again."
            )
        self._length_less_pushes = length - pushes
        if needs_rebuild:
            self._script.attempt(self._index.rebuild)

    def _reap(self) -> None:
        returned, lost = self._script.ask("reap") or (0, 0)
        if returned:
            self._link.log(logging.INFO, f"A worker has died. Requests put back: {returned}.")
        if lost:
            self._link.lose(
                {NO_ORIGIN: lost},
                "a worker died while Redis was full",
                f"A worker has died while Redis was full. Requests lost: about {lost}, which "
                "waited in its memory for room. Raise maxmemory.",
            )

    def _spider_idle(self) -> None:
        """scrapy-redis's own queues wait for SCHEDULER_IDLE_BEFORE_CLOSE in a blocking pop."""
        now = self._link.runtime.monotonic()
        if self._idle_since is None:
            self._idle_since = now
        if now < self._idle_since + self._crawler.settings.getint("SCHEDULER_IDLE_BEFORE_CLOSE"):
            raise DontCloseSpider

    def _report_trouble(self) -> None:
        error, now = self._script.failure, self._link.runtime.monotonic()
        was_full, self._outbox.has_met_full_redis = self._outbox.has_met_full_redis, False
        if error and _FORBIDDEN.search(str(error)):
            self._fail(refusal(error, self._script.stock_key))
        elif (error or was_full) and now >= self._warn_at:
            self._warn_at = now + _WARN_EVERY_SECONDS
            cause = shown(error or "it has reached its maxmemory").rstrip(".")
            self._link.log(
                logging.WARNING,
                f"The queue's Redis failed: {cause}. The crawl waits for it. Meanwhile start() is "
                f"not read, and new requests wait in this process ({len(self._outbox)} now).",
            )

    def _fail(self, message: str) -> None:
        self._link.fail(f"{message} This worker stops.")

    def _close(self, close_scheduler: Callable[[str], object], reason: str) -> object:
        self._closed.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        self._report_trouble()
        if self._script.failure:
            self._script.reconnect()
        self._outbox.flush_even_if_full()
        self._commit()
        self._script.ask("leave")
        unstored = len(self._outbox) + sum(step == "set_aside" for step, *_ in self._script.unsent)
        if unstored:
            self._link.log(
                logging.ERROR,
                f"Redis is still away, so {unstored} requests could not be queued. The pages that "
                "led to them will be fetched again; any that came from no page are lost.",
            )
        return close_scheduler(reason)
