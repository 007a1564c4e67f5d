"""The promise, against a model.

The real middleware, cache, policy, gate and drift code run on a virtual clock.
The sites and the downloader are the model's, and it judges by its own simple
record of what each site answered and when.
"""

import math
import os
from collections import Counter, defaultdict
from typing import NamedTuple

import scrapy
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import Clock

from scrapy_robots_ttl import RobotsDisallowed, RobotsTTLMiddleware, RobotsUnavailable, signals
from scrapy_robots_ttl._core.answer import Denied, Failed
from scrapy_robots_ttl._core.origin import host_of, origin_of
from scrapy_robots_ttl._core.record import Copy
from scrapy_robots_ttl._crawl import pace
from scrapy_robots_ttl._crawl.fetch import Fetched
from scrapy_robots_ttl._crawl.parts import Parts
from scrapy_robots_ttl._crawl.runtime import Runtime, Wait

TTL, MAX_STALE, HOLD = 8, 32, 4
ORIGINS = ["http://one", "https://one", "http://two", "http://three"]
PATHS = ["/a", "/b/1", "/b/2", "/shut"]
SURFACES = [
    {"name": "a", "template": "/a"},
    {"name": "b", "template": "/b/{n}", "example": {"n": 1}},
    {"name": "shut", "template": "/shut", "allowed": False},
]


class File(NamedTuple):
    disallowed: frozenset
    delay: int


class Answer(NamedTuple):
    at: float
    what: object  # a File, 403 or 503


FILES = st.builds(File, st.frozensets(st.sampled_from(PATHS)), st.sampled_from([0, 0, 1, 16]))
ANSWERS = FILES | st.sampled_from([403, 503, 503])
SECONDS = st.sampled_from([0, 0.125, 1, 4, 8, 64])


class VirtualRuntime(Runtime):
    def __init__(self, crawler):
        super().__init__(crawler)
        self.clock = Clock()
        self.clock.advance(1000)
        self.time = self.monotonic = self.clock.seconds
        self._call_later = self.clock.callLater
        self._as_deferred = Deferred.fromCoroutine
        self._as_awaitable = lambda deferred: deferred
        self._engine_is_closing = self.wake_engine = lambda: False
        self._watch = lambda: None
        self.active = set()
        self.is_in_downloader = self.active.__contains__


class Promise(RuleBasedStateMachine):
    seen = Counter()

    @initialize(
        policy=st.sampled_from(["rfc9309", "open", "closed"]),
        min_delay=st.sampled_from([0, 0, 2]),
        answers=st.tuples(*[ANSWERS] * len(ORIGINS)),
    )
    def start(self, policy, min_delay, answers):
        self.policy, self.min_delay = policy, min_delay
        own = {"SECONDS": TTL, "MAX_STALE": MAX_STALE, "HOLD": HOLD, "SURFACES": SURFACES}
        own |= {"FAILURE_POLICY": policy, "MIN_DELAY": min_delay}
        crawler = Crawler(scrapy.Spider, {f"ROBOTS_TTL_{k}": v for k, v in own.items()})
        crawler.stats = MemoryStatsCollector(crawler)
        self.runtime = VirtualRuntime(crawler)
        self.parts = Parts(self.runtime)
        self.parts.loader.fetcher = self
        self.middleware = RobotsTTLMiddleware(self.parts)
        crawler.signals.connect(self.drifted, signals.surface_drifted)
        crawler.signals.connect(self.restored, signals.surface_restored)

        self.serving = {origin: (what, 0) for origin, what in zip(ORIGINS, answers, strict=True)}
        self.last, self.last_good, self.forgotten, self.fetching = {}, {}, set(), set()
        self.last_ended = defaultdict(lambda: -math.inf)
        self.queued, self.waiting, self.flying, self.outcomes = [], {}, [], {}
        self.drifts, self.broken = set(), []
        # Those that go by a download slot, and those in one, with the answer that they passed on.
        self.by_slot, self.in_slot = set(), {}

    @property
    def now(self):
        return self.runtime.time()

    def require(self, holds, promise):
        """Not an assert: much of this runs inside callbacks that would swallow one."""
        if not holds:
            self.broken.append(f"{promise}, at {self.now}")

    # The sites

    async def fetch(self, origin, route, previous):
        self.require(origin not in self.fetching, "one fetch at a time")
        self.fetching.add(origin)
        await self.runtime.wait(Wait(None, self.serving[origin][1]))
        self.fetching.remove(origin)
        what = self.serving[origin][0]
        self.last[origin] = Answer(self.now, what)
        if not isinstance(what, File):
            return Fetched(Denied("403") if what == 403 else Failed("503"), None)
        self.last_good[origin] = self.last[origin]
        self.forgotten.discard(origin)
        rules = "".join(f"Disallow: {path}\n" for path in sorted(what.disallowed))
        body = f"User-agent: *\nCrawl-delay: {what.delay}\n{rules}".encode()
        return Fetched(Copy(body, origin, 200, self.now), None)

    # The four promises

    def judge(self, origin, path, passed_on):
        """Whether the request may leave now, and the gap that it owes."""
        last, good = self.last.get(origin), self.last_good.get(origin)
        if passed_on is not None and passed_on.what != 503 and self.now - passed_on.at < TTL:
            last = passed_on  # still in date, though an eviction may have brought a newer one
        if last is None or path == "/shut":
            return False, 0
        if last.what != 503:
            in_date = self.now - last.at < TTL
            if last.what == 403:
                return in_date and self.policy != "closed", 0
            return in_date and path not in last.what.disallowed, last.what.delay
        if self.policy == "closed" or self.now - last.at > 300:
            return False, 0
        if origin in self.forgotten and self.policy == "open":
            return True, 0
        if good is not None and self.now - good.at < TTL + MAX_STALE:
            self.seen["stale"] += 1
            return path not in good.what.disallowed, good.what.delay
        return self.policy == "open", 0

    def let_out(self, request):
        origin = origin_of(request.url)
        host = host_of(origin)
        path, passed_on = request.url.removeprefix(origin), self.in_slot.pop(request, None)
        may, delay = self.judge(origin, path, passed_on)
        self.require(may, f"{request.url} left against the rules or the policy")
        if gap := max(delay, self.min_delay):
            self.seen["paced"] += 1
            is_alone = not any(host_of(origin_of(other.url)) == host for other in self.flying)
            self.require(is_alone and self.now - self.last_ended[host] >= gap, "a gap was short")
        self.flying.append(request)

    def passed(self, result, request):
        if result is not None or request not in self.by_slot:
            self.ended(result, request)
            return
        del self.waiting[request]
        self.in_slot[request] = self.last.get(origin_of(request.url))
        self.parts.traffic.reached_downloader(request)

    def left_slot(self, failure, request):
        if failure is not None:
            self.seen["stopped in the slot"] += 1
            del self.in_slot[request]
            self.parts.traffic.left_downloader(request)
            failure = self.middleware.process_exception(request, failure.value) or failure
        self.ended(failure, request)

    def ended(self, result, request):
        del self.waiting[request]
        if result is not None:
            self.runtime.active.remove(request)
        if result is request:
            self.seen["returned"] += 1
            self.queued.append(request)
            return
        kind = "out" if result is None else result.type
        expected = ("out", RobotsDisallowed, RobotsUnavailable, CancelledError)
        self.require(kind in expected, f"{request.url} ended in {result}")
        self.seen[kind] += 1
        self.outcomes[request].append(kind)
        if result is None:
            self.let_out(request)

    def drifted(self, drift):
        key = (drift.origin, drift.surface.name, drift.kind)
        self.require(key not in self.drifts, f"{key} started twice")
        self.seen[drift.kind] += 1
        self.drifts.add(key)

    def restored(self, drift):
        key = (drift.origin, drift.surface.name, drift.kind)
        self.require(key in self.drifts, f"{key} ended without a start")
        self.seen["restored"] += 1
        self.drifts.discard(key)

    # The engine

    def process(self, request):
        self.runtime.active.add(request)
        self.waiting[request] = Deferred.fromCoroutine(self.middleware.process_request(request))
        self.waiting[request].addBoth(self.passed, request)

    def turn(self):
        for request in list(self.queued):
            origin = origin_of(request.url)
            if origin not in self.parts.parking and self.parts.traffic.is_due(host_of(origin)):
                self.queued.remove(request)
                self.parts.traffic.popped(request, host_of(origin))
                self.process(request)
        self.runtime.clock.advance(0)
        assert not self.broken, self.broken

    def run_for(self, seconds):
        clock, end = self.runtime.clock, self.now + seconds
        while (due := min((c.getTime() for c in clock.getDelayedCalls()), default=math.inf)) < end:
            clock.advance(due - self.now)
            self.turn()
        clock.advance(end - self.now)
        self.turn()

    # What may happen

    @rule(
        origin=st.sampled_from(ORIGINS),
        paths=st.lists(st.sampled_from(PATHS), min_size=1, max_size=3),
        scheduled=st.booleans(),
        by_slot=st.booleans(),
    )
    def request(self, origin, paths, scheduled, by_slot=False):
        for path in paths:
            request = scrapy.Request(origin + path, headers={"User-Agent": "bot"})
            self.outcomes[request] = []
            if by_slot:
                self.by_slot.add(request)
            (self.queued.append if scheduled else self.process)(request)
        self.turn()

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
                self.downloads_end("downloaded")

    @rule(origin=st.sampled_from(ORIGINS), first=FILES, second=ANSWERS, seconds=SECONDS)
    def site_changes_while_requests_are_in_the_slot(self, origin, first, second, seconds):
        self.site_changes(origin, first, latency=0, then=TTL)
        self.request(origin, PATHS[:3], scheduled=True, by_slot=True)
        self.site_changes(origin, second, latency=0, then=seconds)
        self.slots_open()

    @rule()
    def slots_open(self):
        for request in [one for one in self.in_slot if one not in self.waiting]:
            self.waiting[request] = Deferred.fromCoroutine(self.middleware._leaving(request))
            self.waiting[request].addBoth(self.left_slot, request)
        self.turn()

    @rule(how=st.sampled_from(["downloaded", "raised", "replaced"]))
    def downloads_end(self, how):
        flying, self.flying = self.flying, []
        for request in flying:
            self.last_ended[host_of(origin_of(request.url))] = self.now
            self.runtime.active.remove(request)
            if how == "downloaded" or request in self.by_slot:
                self.parts.traffic.reached_downloader(request)
                self.parts.traffic.left_downloader(request)
            elif how == "raised":
                self.middleware.process_exception(request, RuntimeError())
        self.turn()

    @rule(from_store_too=st.booleans())
    def eviction(self, from_store_too):
        self.parts.cache._entries.clear()
        if from_store_too:
            self.parts.records._store.close()
            self.forgotten.update(ORIGINS)

    @rule(which=st.integers(0, 5))
    def cancellation(self, which):
        if self.waiting:
            list(self.waiting.values())[which % len(self.waiting)].cancel()
            self.turn()

    def teardown(self):
        if not hasattr(self, "broken") or self.broken:
            return
        for _ in range(10 + 4 * len(self.outcomes)):
            if not (self.queued or self.waiting or self.in_slot or self.flying):
                break
            self.slots_open()
            self.downloads_end("downloaded")
            self.run_for(32)
        open_ends = {r.url: ends for r, ends in self.outcomes.items() if len(ends) != 1}
        assert not open_ends, "each request ends in exactly one outcome"


async def test_the_promise_holds_whatever_happens(monkeypatch, caplog):
    caplog.set_level("ERROR")
    monkeypatch.setattr(pace, "_MAX_IDLE_HOSTS", 0)  # forget hosts as early as the code will
    monkeypatch.setattr(pace, "_SWEEP_SECONDS", 2)
    examples = int(os.environ.get("PROMISE_EXAMPLES", 200))
    run_state_machine_as_test(
        Promise, settings=settings(max_examples=examples, stateful_step_count=60)
    )
    reached = {"out", "stale", "paced", "returned", "narrowed", "widened", "partial", "restored"}
    reached.add("stopped in the slot")
    assert set(Promise.seen) == reached | {RobotsDisallowed, RobotsUnavailable, CancelledError}
