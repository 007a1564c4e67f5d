"""The promise, against a model.

The real middleware, queue, hooks, cache, policy, pacer and drift code run on a
virtual clock. The sites and the engine are the model's, and it judges by its own
simple record of what each site answered, to whom and when.
"""

import itertools
import math
import os
from collections import Counter, defaultdict
from typing import NamedTuple

import scrapy
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.squeues import FifoMemoryQueue
from scrapy.statscollectors import MemoryStatsCollector
from twisted.internet.defer import CancelledError, Deferred

from scrapy_robots_ttl import (
    HostPriorityQueue,
    RobotsDisallowed,
    RobotsTTLMiddleware,
    RobotsUnavailable,
    _features,
    signals,
)
from scrapy_robots_ttl._alarms.check import CHECK_KEY
from scrapy_robots_ttl._gate import crawl, deadlocks
from scrapy_robots_ttl._origin import host_of, origin_of
from scrapy_robots_ttl._pace import pacer
from scrapy_robots_ttl._rules.outcome import Denied, Failed
from scrapy_robots_ttl._rules.record import RobotsFile
from scrapy_robots_ttl._runtime import Wait
from scrapy_robots_ttl._settings.config import config_for_crawl
from tests.model.engine import Downloader, Engine, LaterMiddleware, VirtualRuntime

TTL, MAX_STALE, HOLD, MAX_DELAY, PLACES = 8, 32, 4, 20, 3
ORIGINS = ["http://one", "https://one", "http://two", "http://three"]
AGENTS = ["alpha", "beta"]
PATHS = ["/a", "/b/1", "/b/2", "/shut"]
SURFACES = [
    {"name": "a", "template": "/a"},
    {"name": "b", "template": "/b/{n}", "example": {"n": 1}},
    {"name": "shut", "template": "/shut", "allowed": False},
]


class File(NamedTuple):
    #: Pairs of an agent and a path.
    disallowed: frozenset
    delay: int


class Answer(NamedTuple):
    at: float
    what: object  # a File, 403 or 503


DISALLOWED = st.frozensets(st.sampled_from(list(itertools.product(AGENTS, PATHS))))
FILES = st.builds(File, DISALLOWED, st.sampled_from([0, 0, 1, 16]))
ANSWERS = FILES | st.sampled_from([403, 503, 503])
SECONDS = st.sampled_from([0, 0.125, 1, 4, 8, 64])
SELDOM = st.sampled_from([False, False, False, True])


class Promise(RuleBasedStateMachine):
    seen = Counter()

    @initialize(
        policy=st.sampled_from(["rfc9309", "open", "closed"]),
        min_delay=st.sampled_from([0, 0, 2]),
        answers=st.tuples(*[ANSWERS] * len(ORIGINS)),
        keep=st.sampled_from([[], ["unavailable"], ["drift"], ["unavailable", "disallowed"]]),
    )
    def start(self, policy, min_delay, answers, keep):
        self.policy, self.min_delay, self.keep = policy, min_delay, keep
        own = {"SECONDS": TTL, "MAX_STALE": MAX_STALE, "HOLD": HOLD, "SURFACES": SURFACES}
        own |= {"FAILURE_POLICY": policy, "MIN_DELAY": min_delay, "CONCURRENT_FETCHES": 2}
        own |= {"KEEP": keep, "MAX_DELAY": MAX_DELAY, "STORE": "memory"}
        job = {"JOBDIR": "never made", "SCHEDULER_PRIORITY_QUEUE": HostPriorityQueue}
        named = {f"ROBOTS_TTL_{name}": value for name, value in own.items()}
        crawler = Crawler(scrapy.Spider, {**job, **named, "LOGSTATS_INTERVAL": 0})
        crawler.stats = MemoryStatsCollector(crawler)
        self.runtime = VirtualRuntime()
        self.downloader = Downloader(PLACES, self.on_the_wire)
        self.engine = crawler.engine = Engine(self.downloader, self.runtime.clock, self.ended)
        self.crawl = crawl.Crawl(crawler, config_for_crawl(crawler), self.runtime)
        self.crawl.rules.fetch = self.fetch
        _features.switch_on(self.crawl)
        self.downloader.middleware.middlewares = [
            RobotsTTLMiddleware(self.crawl),
            LaterMiddleware(),
        ]
        self.queue = self.engine.queue = HostPriorityQueue.from_crawler(
            crawler, FifoMemoryQueue, ""
        )
        self.crawl.queues.keep_in(self.queue)  # as if it were on disk
        self.crawl.attach(self.downloader.middleware.middlewares[0])
        crawler.signals.connect(self.drifted, signals.surface_drifted)
        crawler.signals.connect(self.restored, signals.surface_restored)

        self.serving = {origin: (what, 0) for origin, what in zip(ORIGINS, answers, strict=True)}
        #: By origin and agent.
        self.answers, self.last_good = defaultdict(list), {}
        self.forgotten, self.fetching = set(), set()
        self.last_ended = defaultdict(lambda: -math.inf)
        self.paused_until = defaultdict(lambda: -math.inf)
        self.flying, self.outcomes, self.queued = {}, {}, set()
        self.once_kept, self.failed = set(), set()
        self.drifts, self.broken, self.is_halted = Counter(), [], False

    @property
    def now(self):
        return self.runtime.time()

    def require(self, holds, promise):
        """Not an assert: much of this runs inside callbacks that would swallow one."""
        if not holds:
            self.broken.append(f"{promise}, at {self.now}")

    # The sites

    async def fetch(self, load):
        origin = load.query.origin
        key = (origin, load.context.user_agent)
        self.require(key not in self.fetching, "one fetch at a time")
        self.fetching.add(key)
        try:
            await self.runtime.wait(Wait(None, self.serving[origin][1]))
        finally:
            self.fetching.remove(key)
        what = self.serving[origin][0]
        # A 403 is believed only where no copy can stand in. Otherwise it is a failure.
        is_failure = what == 403 and self.has_copy(key) and key not in self.forgotten
        self.answers[key].append(Answer(self.now, 503 if is_failure else what))
        if not isinstance(what, File):
            return Denied("403") if what == 403 else Failed("503")
        self.last_good[key] = self.answers[key][-1]
        self.forgotten.discard(key)
        body = "".join(
            f"User-agent: {agent}\nCrawl-delay: {what.delay}\nDisallow:\n"
            + "".join(
                f"Disallow: {path}\n" for who, path in sorted(what.disallowed) if who == agent
            )
            for agent in AGENTS
        )
        return RobotsFile(body.encode(), origin, 200, self.now)

    # The promises

    def has_copy(self, key):
        return key in self.last_good and self.now - self.last_good[key].at < TTL + MAX_STALE

    def permissions(self, key, path):
        """The gap that the request owes, under each answer by which it may leave now."""
        answers, good = self.answers[key], self.last_good.get(key)
        if not answers or path == "/shut":
            return
        # After an eviction two answers can be in date, and a request may have passed on either.
        for at, what in answers:
            if self.now - at < TTL and what == 403 and self.policy != "closed":
                yield 0
            if (
                self.now - at < TTL
                and isinstance(what, File)
                and (key[1], path) not in what.disallowed
            ):
                yield what.delay
        last = answers[-1]
        may_have_failed = last.what == 503 or (last.what == 403 and key in self.forgotten)
        if not may_have_failed or self.policy == "closed" or self.now - last.at > 300:
            return
        if any(what == 403 and self.now - at < TTL + MAX_STALE for at, what in answers):
            yield 0  # the last answer stands in, also if it meant "no rules"
        has_copy = self.has_copy(key)
        if has_copy and (key[1], path) not in good.what.disallowed:
            self.seen["stale"] += 1
            yield good.what.delay
        if self.policy == "open" and (key in self.forgotten or not has_copy):
            yield 0

    async def on_the_wire(self, request):
        origin, agent = origin_of(request.url), request.headers["User-Agent"].decode()
        host = host_of(origin)
        gaps = list(self.permissions((origin, agent), request.url.removeprefix(origin)))
        self.require(gaps, f"{request.url} left against the rules or the policy")
        self.require(not self.is_halted, "a request left after our own close")
        self.require(self.now >= self.paused_until[host], "a request left during a pause")
        self.require(len(self.flying) < PLACES, "too many pages were in flight")
        if gap := max(min(gaps, default=0), self.min_delay):
            self.seen["paced"] += 1
            is_alone = not any(host_of(origin_of(other.url)) == host for other in self.flying)
            self.require(is_alone and self.now - self.last_ended[host] >= gap, "a gap was short")
        if CHECK_KEY in request.meta:  # after a page has failed: is the whole site down?
            self.seen["checked"] += 1
            self.last_ended[host] = self.now
            return Response(request.url, status=503 if self.serving[origin][0] == 503 else 404)
        self.seen["as another agent"] += agent == "beta" and bool(request.meta["becomes"])
        self.seen["finished in a close"] += self.engine.is_closing and not request.meta["scheduled"]
        self.flying[request] = Deferred()
        return await self.flying[request]

    def ended(self, result, request):
        self.queued.discard(request)
        if isinstance(result, scrapy.Request) and result is not request:
            self.seen["tried again after a pause"] += 1
            self.outcomes[result] = self.outcomes.pop(request)
            self.start_request(result)
            return
        if result is request:
            self.require(request.meta["scheduled"], "one from outside the scheduler was sent back")
            before = len(self.queue)
            self.queued.add(request)
            self.engine.crawl(request)
            is_kept = len(self.queue) == before
            is_closing = self.engine.is_closing or self.is_halted
            if request in self.failed and "unavailable" in self.keep:
                self.failed.remove(request)
                self.seen["failed on a site that is down"] += not is_closing
                return
            self.require(self.keep if is_kept else is_closing, "one went back for no reason")
            self.seen["kept" if is_kept else "returned"] += 1
            if is_kept:
                self.once_kept.add(request)
            return
        self.seen["let go"] += request in self.once_kept and isinstance(result, Response)
        kind = "answered" if isinstance(result, Response) else result.type
        expected = ["answered", RobotsDisallowed, RobotsUnavailable, CancelledError, OSError]
        if self.is_halted and not request.meta["scheduled"]:
            expected.append(IgnoreRequest)
        self.require(kind in expected, f"{request.url} ended in {result}")
        if kind is RobotsUnavailable:
            self.seen[result.value.decision.reason] += 1
            is_keepable = request.meta["scheduled"] and not request.url.endswith("/shut")
            self.require(not (is_keepable and "unavailable" in self.keep), "one was not kept")
        self.seen[kind] += 1
        self.outcomes[request].append(kind)

    def drifted(self, drift):
        key = (drift.origin, drift.surface.name, drift.kind)
        self.drifts[key] += 1
        agents = sum((drift.origin, agent) in self.last_good for agent in AGENTS)
        self.require(self.drifts[key] <= agents, f"{key} started twice")
        self.seen[drift.kind] += 1

    def restored(self, drift):
        key = (drift.origin, drift.surface.name, drift.kind)
        self.require(self.drifts[key], f"{key} ended without a start")
        self.seen["restored"] += 1
        self.drifts[key] -= 1

    def run_for(self, seconds):
        clock, end = self.runtime.clock, self.now + seconds
        while (due := min((c.getTime() for c in clock.getDelayedCalls()), default=math.inf)) < end:
            clock.advance(due - self.now)
        clock.advance(end - self.now)
        assert not self.broken, self.broken

    # What may happen

    @rule(
        origin=st.sampled_from(ORIGINS),
        paths=st.lists(st.sampled_from(PATHS), min_size=1, max_size=3),
        scheduled=st.booleans(),
        by_slot=st.booleans(),
        agent=st.sampled_from(["alpha", *AGENTS]),
        becomes=st.sampled_from([None, None, *AGENTS]),
        answered=SELDOM,
    )
    def request(self, origin, paths, scheduled, agent="alpha", **meta):
        meta = {"scheduled": scheduled, "by_slot": False, "becomes": None, **meta}
        for path in paths:
            request = scrapy.Request(origin + path, headers={"User-Agent": agent}, meta=meta)
            self.outcomes[request] = []
            self.start_request(request)
        self.run_for(0)

    def start_request(self, request):
        if request.meta["scheduled"]:
            self.queued.add(request)
            self.engine.crawl(request)
        else:
            self.engine.download(request)

    @rule(seconds=SECONDS)
    def time_passes(self, seconds):
        self.run_for(seconds)

    @rule(origin=st.sampled_from(ORIGINS), what=ANSWERS, latency=SECONDS, then=SECONDS)
    def site_changes(self, origin, what, latency, then):
        self.serving[origin] = (what, min(latency, 8))
        self.run_for(then)

    @rule(origins=st.permutations(ORIGINS), first=FILES, second=ANSWERS, scheduled=st.booleans())
    def site_changes_between_two_visits(self, origins, first, second, scheduled):
        for what in (first, second):
            self.site_changes(origins[0], what, latency=0, then=TTL)
            for origin in origins[:2]:  # the other may push the first host's state out
                self.request(origin, PATHS[:3], scheduled)
                self.downloads_end(fail=False)

    @rule(origin=st.sampled_from(ORIGINS), first=FILES, second=ANSWERS, seconds=SECONDS)
    def site_changes_while_requests_are_in_the_slot(self, origin, first, second, seconds):
        self.site_changes(origin, first, latency=0, then=TTL)
        self.request(origin, PATHS[:3], scheduled=True, by_slot=True)
        self.site_changes(origin, second, latency=0, then=seconds)
        self.slots_open()

    @rule(origin=st.sampled_from(ORIGINS), first=FILES)
    def site_goes_down_under_its_pages(self, origin, first):
        self.site_changes(origin, first, latency=0, then=TTL)
        self.request(origin, PATHS[:3], scheduled=True)
        self.site_changes(origin, 503, latency=0, then=0)
        self.downloads_end(fail=True)

    @rule()
    def slots_open(self):
        starts, self.downloader.in_slot = self.downloader.in_slot, []
        for start in starts:
            start()
        self.run_for(0)

    @rule(fail=SELDOM, retry_after=st.sampled_from([0, 0, 0, 2, 40]))
    def downloads_end(self, fail, retry_after=0):
        for request in list(self.flying):
            host, download = host_of(origin_of(request.url)), self.flying.pop(request)
            self.last_ended[host] = self.now
            if fail:
                self.failed.add(request)
                download.errback(OSError())
                continue
            self.paused_until[host] = max(self.paused_until[host], self.now + retry_after)
            status, headers = (429, {"Retry-After": retry_after}) if retry_after else (200, {})
            download.callback(Response(request.url, status=status, headers=headers))
        self.run_for(0)

    @rule(from_store_too=st.booleans())
    def eviction(self, from_store_too):
        memory = self.crawl.rules._memory
        while memory.ordinary:
            memory.evict_oldest(memory.ordinary)
        if from_store_too:
            self.crawl.store.abandon()
            self.forgotten.update(itertools.product(ORIGINS, AGENTS))

    @rule(which=st.integers(0, 5))
    def cancellation(self, which):
        if downloading := list(self.engine.downloading.values()):
            downloading[which % len(downloading)].cancel()
            self.run_for(0)

    @rule(really=SELDOM, by_us=SELDOM)
    def close(self, really, by_us):
        if really and by_us:
            self.is_halted = True
            self.crawl.closer.halt("robots_drift")
        elif really and not self.engine.is_closing:
            Deferred.fromCoroutine(self.engine.close_spider_async(reason="shutdown"))
        self.run_for(0)

    @rule(really=SELDOM, by_us=SELDOM, origin=st.sampled_from(ORIGINS))
    def close_while_requests_wait(self, really, by_us, origin):
        for scheduled in (True, False):
            self.request(origin, PATHS[:2], scheduled)
        self.close(really, by_us)

    def teardown(self):
        if not hasattr(self, "broken") or self.broken:
            return
        for _ in range(10 + 4 * len(self.outcomes)):
            is_queue_done = self.engine.is_closing or not len(self.queue)
            if is_queue_done and not (self.engine.downloading or self.downloader.in_slot):
                break
            self.slots_open()
            self.downloads_end(fail=False)
            self.run_for(32)
        assert not self.engine.downloading, "nothing waits for ever"
        kept = sum(self.queue.kept().values())
        assert len(self.queue) + kept == len(self.queued), "the queue holds what went back"
        assert self.engine.is_closing or not len(self.queue), "all but kept requests go on"
        ends = {r: len(kinds) + (r in self.queued) for r, kinds in self.outcomes.items()}
        assert set(ends.values()) <= {1}, "each request ends once: fetched, refused or kept"


async def test_the_promise_holds_whatever_happens(monkeypatch, caplog):
    caplog.set_level("ERROR")
    monkeypatch.setattr(pacer, "_MAX_IDLE_HOSTS", 0)  # forget hosts as early as the code will
    monkeypatch.setattr(deadlocks, "_TICK_SECONDS", 64)
    monkeypatch.setattr(crawl, "_DRAIN_TICK_SECONDS", 4)
    examples = int(os.environ.get("PROMISE_EXAMPLES", 200))
    run_state_machine_as_test(
        Promise, settings=settings(max_examples=examples, stateful_step_count=60)
    )
    assert set(+Promise.seen) == {
        *("answered", "stale", "paced", "returned", "as another agent", "finished in a close"),
        *("narrowed", "widened", "partial", "restored", "kept", "let go", "backoff", "unavailable"),
        *("checked", "tried again after a pause", "failed on a site that is down"),
        *(RobotsDisallowed, RobotsUnavailable, CancelledError, OSError, IgnoreRequest),
    }
