"""Each way in which a project could extend or call a release."""

import contextvars
import sys
import threading

import pytest
import scrapy
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import DeferredQueue

from scrapy_robots_ttl import (
    Addon,
    HostPriorityQueue,
    RobotsDisallowed,
    RobotsTTLExtension,
    RobotsTTLMiddleware,
    UsageMiddleware,
)
from scrapy_robots_ttl._gate import deadlocks
from tests.crawl.test_waiting import BLIND
from tests.support.crawling import STOCK, at, audited, crawl, logged, with_middleware
from tests.support.site import DROP, Reply, paced


def with_subclass(subclass, position=950, **others):
    return {"DOWNLOADER_MIDDLEWARES": {STOCK: None, subclass: position, **others}}


class SkipsOwnPages(RobotsTTLMiddleware):
    async def process_request(self, request):
        if "own" in request.url:
            return None
        return await super().process_request(request)


class SkipsWithoutAwaiting(RobotsTTLMiddleware):
    def process_request(self, request):
        return None if "own" in request.url else super().process_request(request)


PATHS = ["/1", "/private/other", "/private/own", "/own"]


@pytest.mark.parametrize("position", [100, 950])
@pytest.mark.parametrize("subclass", [SkipsOwnPages, SkipsWithoutAwaiting])
async def test_pages_that_a_subclass_skips_go_out_as_exempt(site, tmp_path, subclass, position):
    site.robots, log = paced(0.05), tmp_path / "audit"
    urls = [site.url + path for path in PATHS]
    run = await crawl(urls, with_subclass(subclass, position), audit_log=log)
    assert sorted(site.pages) == ["/1", "/own", "/private/own"]
    assert min(site.gaps) >= 0.05
    assert run.stats["finish_reason"] == "finished"
    assert run.stats["robots_ttl/unchecked/meta"] == 2
    assert [r.meta["robots_ttl"]["reason"] for r in run.responses if "own" in r.url] == ["meta"] * 2
    assert sorted(line["reason"] for line in audited(log)) == [
        "allowed",
        "disallowed",
        "meta",
        "meta",
    ]


async def test_strict_mode_refuses_pages_that_a_subclass_skips(site):
    urls = [site.url + path for path in PATHS]
    run = await crawl(urls, with_subclass(SkipsOwnPages), strict=True)
    assert site.pages == ["/1"]
    assert run.stats["finish_reason"] == "finished"
    reasons = {error.decision.url: error.decision.reason for error in run.errors}
    assert reasons == dict(zip(urls[1:], ["disallowed"] * 2 + ["skipped_check"], strict=True))


async def test_another_component_can_ask_and_takes_no_turn(site, setup):
    site.robots = paced(100)

    async def work(spider):
        middleware = spider.crawler.get_downloader_middleware(RobotsTTLMiddleware)
        for path in ("/1", "/2"):
            assert await middleware.process_request(scrapy.Request(site.url + path)) is None
        with pytest.raises(RobotsDisallowed):
            await middleware.process_request(scrapy.Request(site.url + "/private"))
        exempt = scrapy.Request(site.url + "/private", meta={"dont_obey_robotstxt": True})
        assert await middleware.process_request(exempt) is None
        await spider.get(site.url + "/page")

    run = await crawl(work, setup)
    assert [hit.path for hit in site.hits] == ["/robots.txt", "/page"]
    assert (run.stats["robots_ttl/allowed"], run.stats["finish_reason"]) == (1, "finished")


async def test_a_pipeline_can_ask_before_the_spider_has_opened(site):
    answers = []

    class Asks:
        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        async def open_spider(self):
            middleware = self.crawler.get_downloader_middleware(RobotsTTLMiddleware)
            answers.append(await middleware.process_request(scrapy.Request(site.url)))

    # Scrapy 2.14's offsite middleware fails on a download at that time.
    offsite = {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None}
    await crawl([], at(950, **offsite), ITEM_PIPELINES={Asks: 1})
    assert answers == [None]
    assert len(site.robots_hits) == 1


async def test_every_component_can_be_subclassed_and_its_public_methods_called(site, tmp_path):
    calls = set()

    def noting(base, *methods):
        def wrap(name):
            def method(self, *args, **kwargs):
                calls.add(f"{base.__name__}.{name}")
                return getattr(base, name)(self, *args, **kwargs)

            return method

        return type(f"My{base.__name__}", (base,), {name: wrap(name) for name in methods})

    hooks = ("__init__", "process_request")
    queue_methods = ("__init__", "push", "pop", "close", "__len__")
    site.routes["/broken"] = DROP
    await crawl(
        [site.url + path for path in ("/1", "/private", "/broken")],
        {"ADDONS": {noting(Addon, "update_settings"): 100}},
        DOWNLOADER_MIDDLEWARES={
            noting(RobotsTTLMiddleware, *hooks): 950,
            noting(UsageMiddleware, "process_response"): 570,
        },
        EXTENSIONS={noting(RobotsTTLExtension, "__init__"): 500},
        SCHEDULER_PRIORITY_QUEUE=noting(HostPriorityQueue, *queue_methods),
        RETRY_ENABLED=False,
        JOBDIR=str(tmp_path),
        purpose="search",
    )
    assert set(site.pages) == {"/1", "/broken"}
    assert calls == {
        "Addon.update_settings",
        "RobotsTTLExtension.__init__",
        "UsageMiddleware.process_response",
        *(f"RobotsTTLMiddleware.{name}" for name in hooks),
        *(f"HostPriorityQueue.{name}" for name in queue_methods),
    }


class ViaService(BaseDownloadHandler):
    """Gets each https page from a service, through the engine, as service clients do."""

    async def download_request(self, request):
        if request.url.endswith("/robots.txt"):
            return Response(request.url, status=404)
        asked = scrapy.Request(f"{self.crawler.settings['SERVICE']}/{request.url[-1]}")
        return Response(request.url, body=(await self.ask(asked)).body)

    async def ask(self, request):
        return await self.crawler.engine.download_async(request)


class ViaServiceWorker(ViaService):
    """Its calls are made by a task that no page has started."""

    def __init__(self, crawler):
        super().__init__(crawler)
        self.calls, self.answers = DeferredQueue(), DeferredQueue()
        crawler.signals.connect(self.opened, scrapy.signals.spider_opened)

    def opened(self):
        self.calls.get().addCallback(self.call)

    def call(self, request):
        deferred_from_coro(super().ask(request)).addCallback(self.answers.put)
        self.opened()

    async def ask(self, request):
        self.crawler.spider.hand_over(self.calls.put, request)
        return await maybe_deferred_to_future(self.answers.get())


@pytest.mark.parametrize("page_host", ["pages.invalid", "127.0.0.1"], ids=["other", "same host"])
async def test_a_download_handler_can_download_through_the_engine(site, setup, page_host):
    site.robots, site.page = paced(0.01), Reply("from the service", delay=0.02)
    urls = [f"https://{page_host}/{n}" for n in range(6)]
    handlers = {"DOWNLOAD_HANDLERS": {"https": ViaService}, "SERVICE": site.url}
    run = await crawl(urls, setup, CONCURRENT_REQUESTS=2, **handlers)
    assert [response.body for response in run.responses] == [b"from the service"] * 6
    assert sorted(site.pages) == [f"/{n}" for n in range(6)]


async def test_so_can_one_that_downloads_from_a_task_of_its_own(site, monkeypatch):
    monkeypatch.setattr(deadlocks, "_WIRE_SECONDS", 0.1)
    handlers = {"DOWNLOAD_HANDLERS": {"https": ViaServiceWorker}, "SERVICE": site.url}
    urls = [f"https://pages.invalid/{n}" for n in range(4)]
    attributes = {"hand_over": contextvars.Context().run}
    run = await crawl(urls, CONCURRENT_REQUESTS=2, attributes=attributes, **handlers)
    assert (len(run.responses), len(site.pages)) == (4, 4)


class LogsInEarly:
    """Downloads before the spider has opened, and again as it opens."""

    @classmethod
    def from_crawler(cls, crawler):
        component = cls()
        component.crawler = crawler
        crawler.signals.connect(component.open_spider, scrapy.signals.spider_opened)
        return component

    async def open_spider(self):
        await self.crawler.engine.download_async(scrapy.Request(self.crawler.settings["LOGIN"]))


@pytest.mark.parametrize("queue", [{}, BLIND], ids=["ours", "blind"])
async def test_several_components_can_download_before_the_crawl_begins(site, queue):
    pipelines = {LogsInEarly: 1, type("Another", (LogsInEarly,), {}): 2}
    offsite = {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None}
    settings = {"ITEM_PIPELINES": pipelines, "LOGIN": site.url + "/login", **queue}
    run = await crawl([site.url + "/1"], at(950, **offsite), **settings)
    assert site.pages == ["/login"] * 4 + ["/1"]
    assert run.stats["finish_reason"] == "finished"


class WaitsForLogin:
    """Keeps each page until a login that it has scheduled is done."""

    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()

    async def process_request(self, request):
        if request.url.endswith("/page"):
            spider = self.crawler.spider
            await spider.get(request.url.replace("/page", "/login"))


async def test_an_earlier_middleware_can_keep_a_page_until_a_scheduled_login_is_done(site):
    await crawl([site.url + "/page"], with_middleware(at(950), WaitsForLogin, 500))
    assert site.pages == ["/login", "/page"]


@pytest.mark.logs_errors
async def test_a_request_that_fails_on_its_way_into_the_slot_does_not_block_its_host(site):
    site.robots = paced(0.01)
    await crawl([scrapy.Request(site.url, meta={"download_slot": ["x"]}), site.url + "/1"])
    assert site.pages == ["/1"]


class FailsToStart:
    @classmethod
    def from_crawler(cls, crawler):
        raise ValueError("another component cannot start")


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    "mistake",
    [{"audit_log": "/dev/null/log"}, {"ITEM_PIPELINES": {FailsToStart: 1}}],
    ids=["ours", "another's"],
)
async def test_an_error_at_start_up_leaves_no_thread_and_no_hook(site, store_url, mistake):
    threads, hook = set(threading.enumerate()), sys.excepthook
    with pytest.raises(ValueError, match="cannot"):
        await crawl([site.url], store=store_url, **mistake)
    assert [t.name for t in set(threading.enumerate()) - threads if "robots" in t.name] == []
    assert sys.excepthook is hook


@pytest.mark.logs_errors
async def test_it_does_not_start_if_scrapy_s_slots_have_no_queue(site, monkeypatch):
    monkeypatch.setattr("scrapy.core.downloader.Slot", lambda *arguments: object())
    with pytest.raises(ValueError, match=r"lacks Slot\.queue"):
        await crawl([site.url])


@pytest.mark.logs_errors
@pytest.mark.parametrize("broken", ["_rules.fetch.outcome_of", "_rules.parser.Group"])
async def test_an_error_in_our_own_code_is_not_the_site_s(site, monkeypatch, caplog, broken):
    monkeypatch.setattr(f"scrapy_robots_ttl.{broken}", lambda *arguments: 1 / 0)
    run = await crawl(site.urls("/", 3), failure_policy="open")
    assert [hit.path for hit in site.hits] == ["/robots.txt"]
    assert [type(error.__cause__) for error in run.errors] == [ZeroDivisionError] * 3
    assert run.events["rules_unavailable"] == []
    (error,) = logged(caplog, "ERROR")
    assert "through no fault of the site's" in error
    assert "Traceback" in caplog.text
