"""Real crawls in the test process, under whichever reactor the run has chosen."""

import json
from collections import defaultdict

import scrapy
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from scrapy_robots_ttl import signals

MIDDLEWARE = "scrapy_robots_ttl.RobotsTTLMiddleware"
STOCK = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
ADDON = {"ADDONS": {"scrapy_robots_ttl.Addon": 100}}
#: conftest.py adds the reactor's settings.
BASE = {
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "USER_AGENT": "acmebot/1.0",
    "CLOSESPIDER_TIMEOUT": 60,  # so that a fault fails its test instead of hanging it
}
SIGNALS = [name for name in vars(signals) if not name.startswith("_")]


def at(position, **others):
    return {"DOWNLOADER_MIDDLEWARES": {STOCK: None, MIDDLEWARE: position, **others}}


SETUPS = {"addon": ADDON, "950": at(950), "100": at(100)}


def with_middleware(setup, middleware, position):
    mine = setup.get("DOWNLOADER_MIDDLEWARES", {})
    return {**setup, "DOWNLOADER_MIDDLEWARES": {**mine, middleware: position}}


async def sleep(seconds):
    over = Deferred()
    call_later(seconds, over.callback, None)
    await maybe_deferred_to_future(over)


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await sleep(0.01)
    raise AssertionError("it never happened")


class Recorder(scrapy.Spider):
    """Requests its work, a list of URLs and requests, or runs it if it is a coroutine function."""

    name = "recorder"
    work = ()

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.responses, self.failures, self.events = [], [], defaultdict(list)
        self.script_error = None

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        for name in SIGNALS:
            crawler.signals.connect(spider.heard, getattr(signals, name))
        return spider

    def heard(self, signal, sender, spider, **arguments):
        assert spider is self
        name = next(name for name in SIGNALS if getattr(signals, name) is signal)
        self.events[name].append(
            next(iter(arguments.values())) if len(arguments) == 1 else arguments
        )

    def request(self, item):
        if isinstance(item, str):
            item = scrapy.Request(item, dont_filter=True)
        return item.replace(errback=self.failed)

    async def start(self):
        if not callable(self.work):
            for item in self.work:
                yield self.request(item)
            return
        try:
            await self.work(self)
        except Exception as error:
            self.script_error = error

    async def get(self, *items):
        """Schedule the requests together, and wait for the outcome of each."""
        expected = len(self.responses) + len(self.failures) + len(items)
        for item in items:
            self.crawler.engine.crawl(self.request(item))
        await until(lambda: len(self.responses) + len(self.failures) >= expected)

    def parse(self, response):
        self.responses.append(response)

    def failed(self, failure):
        self.failures.append(failure)

    @property
    def errors(self):
        return [failure.value for failure in self.failures]

    @property
    def stats(self):
        return defaultdict(int, self.crawler.stats.get_stats())


class Follower(Recorder):
    """Also follows each link of each page."""

    def parse(self, response):
        super().parse(response)
        yield from response.follow_all(css="a", errback=self.failed)


class ViaProxy:
    """Sends every request to one loopback server, so that no host name is resolved."""

    def __init__(self, proxy):
        self.proxy = proxy

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings["TEST_PROXY"])

    def process_request(self, request):
        request.meta["proxy"] = self.proxy


def via_proxy(setup, proxy):
    return {**with_middleware(setup, ViaProxy, 10), "TEST_PROXY": proxy.url}


def with_usage_middleware(setup):
    """What a purpose needs where the add-on does not see to it."""
    if "ADDONS" in setup:
        return setup
    return with_middleware(setup, "scrapy_robots_ttl.UsageMiddleware", 570)


def http_cache(directory):
    return {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(directory / "cache")}


def links(*urls):
    return "".join(f'<a href="{url}">a link</a>' for url in urls)


def audited(log, kind="decision"):
    """The lines of that type in an audit log."""
    entries = map(json.loads, log.read_text().splitlines())
    return [entry for entry in entries if entry["type"] == kind]


async def crawl(work, setup=ADDON, *, spider=Recorder, attributes=None, **settings):
    """Settings in lower case are short for ours: ``hold=0`` is ROBOTS_TTL_HOLD."""
    named = {k if k.isupper() else f"ROBOTS_TTL_{k.upper()}": v for k, v in settings.items()}
    values = {**BASE, **setup, **named}
    if "ITEM_PIPELINES" not in values:
        values.setdefault("CONCURRENT_ITEMS", 2)  # Scrapy starts this many tasks for each response
    crawler = Crawler(spider, values)
    arguments = {"work": work, **(attributes or {})}
    if BASE.get("TWISTED_REACTOR_ENABLED") is False:
        await crawler.crawl_async(**arguments)
    else:
        await maybe_deferred_to_future(crawler.crawl(**arguments))
    if crawler.spider.script_error:
        raise crawler.spider.script_error
    if "CLOSESPIDER_TIMEOUT" not in settings:
        assert crawler.spider.stats["finish_reason"] != "closespider_timeout"
    return crawler.spider


async def crawl_together(*crawls):
    running = [deferred_from_coro(one) for one in crawls]
    return [await maybe_deferred_to_future(one) for one in running]


def logged(caplog, level):
    """Our own log lines at that level, but for the one that each crawl starts with."""
    ours = [r for r in caplog.records if r.name == "scrapy_robots_ttl" and r.levelname == level]
    return [r.getMessage() for r in ours if not r.getMessage().startswith("The store is ")]
