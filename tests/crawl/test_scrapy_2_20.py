"""Changes of Scrapy 2.20 that touch the gate, each with a stand-in for the versions before it."""

import gzip

import pytest
import scrapy
from scrapy.core.downloader import Downloader
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future

from scrapy_robots_ttl import NofollowMiddleware, check
from tests.support.crawling import Follower, at, crawl, links, logged, sleep, until, with_middleware
from tests.support.site import RULES, Reply, in_turn, paced, status


class Delays(Downloader):
    """Sleeps for ``meta["delay"]`` on a request's way into its download slot."""

    async def _delay_request(self, request):
        if seconds := request.meta.pop("delay", 0):
            await sleep(seconds)

    async def _enqueue_request(self, request):
        await self._delay_request(request)
        return await super()._enqueue_request(request)


async def test_a_request_s_own_delay_does_not_hold_its_host_s_turn(site, setup):
    site.robots = paced(0.05)
    late = scrapy.Request(site.url + "/late", meta={"delay": 1.5}, priority=1)
    stand_in = {} if hasattr(Downloader, "_delay_request") else {"DOWNLOADER": Delays}
    await crawl([late, *site.urls("/", 3)], setup, **stand_in)
    assert site.pages[3:] == ["/late"]
    assert min(site.gaps) >= 0.05


@pytest.fixture
def headers_keep_their_case(monkeypatch):
    """A name is stored as it was first written, here in lower case. Lookups ignore its case."""

    def normkey(self, key):
        return self._tobytes(key).lower()

    if list(Headers({"a": "b"})) == [b"A"]:
        monkeypatch.setattr(Headers, "normkey", normkey)


@pytest.mark.parametrize(
    ("reply", "signal"),
    [
        (status(503, retry_after="0.05"), "host_paused"),
        (status(200, x_ratelimit_remaining=0, x_ratelimit_reset="0.05"), "host_paused"),
        (status(403, cf_mitigated="challenge"), "challenge_seen"),
    ],
    ids=["Retry-After", "quota", "challenge"],
)
async def test_a_reply_s_headers_count_in_any_case(site, headers_keep_their_case, reply, signal):
    site.page = in_turn(reply, "fine")
    run = await crawl([site.url])
    assert len(run.events[signal]) == 1


async def test_so_does_a_request_s_user_agent(site, headers_keep_their_case):
    site.robots = "User-agent: otherbot\nDisallow: /\n"
    await crawl([scrapy.Request(site.url, headers={"user-agent": "otherbot/2"})])
    assert site.pages == []


@pytest.mark.parametrize(
    "header",
    [
        {"x-robots-tag": "noai"},
        {"tdm-reservation": "1"},
        {"content-usage": "train-ai=n"},
        {"content-signal": "ai-train=no"},
        {"link": "</terms>; rel=license; type=application/rsl+xml"},
    ],
    ids=lambda header: next(iter(header)),
)
async def test_and_a_reservation(site, headers_keep_their_case, header):
    site.page, site.routes["/terms"] = Reply(headers=header), status(404)
    run = await crawl([site.url], purpose="ai-train")
    assert [error.decision.reason for error in run.errors] == ["reserved"]


async def test_and_nofollow(site, headers_keep_their_case):
    site.page = Reply(links("/a"), headers={"x-robots-tag": "nofollow"})
    await crawl([site.url], spider=Follower, nofollow=True)
    assert site.pages == ["/"]


async def test_an_errback_s_output_passes_the_spider_middleware_with_no_response(site):
    output, passed = [{"an": "item"}, scrapy.Request(site.url)], []

    async def work(spider):
        middleware = spider.crawler.get_spider_middleware(NofollowMiddleware)
        passed.extend(middleware.process_spider_output(None, output))

    await crawl(work, nofollow=True, purpose="ai-train", usage_action="drop_items")
    assert passed == output


async def test_a_second_ctrl_c_does_not_wait_for_media(site, monkeypatch):
    """It closes the spider in the mode "fast", and no longer stops the reactor."""
    engine_class = scrapy.core.engine.ExecutionEngine
    if not hasattr(engine_class, "_fast_stop_downloader"):
        close = engine_class.close_spider_async

        def close_in_a_mode(self, reason, mode="graceful"):
            return close(self, reason=reason)

        monkeypatch.setattr(engine_class, "close_spider_async", close_in_a_mode)
    site.robots = paced(100)

    async def work(spider):
        engine = spider.crawler.engine
        await engine.download_async(scrapy.Request(site.url + "/1"))
        waiting = deferred_from_coro(engine.download_async(scrapy.Request(site.url + "/2")))
        await until(lambda: engine.downloader.active)
        deferred_from_coro(engine.close_spider_async(reason="shutdown", mode="fast"))
        with pytest.raises(IgnoreRequest, match="the crawl stopped"):
            await maybe_deferred_to_future(waiting)

    await crawl(work)
    assert site.pages == ["/1"]


async def test_the_fetch_reads_and_strips_headers_in_any_case(sites, headers_keep_their_case):
    rules = Reply(gzip.compress(RULES.encode()), headers={"content-encoding": "gzip"})
    site, elsewhere = sites(), sites(rules)
    site.robots = status(301, location=elsewhere.url + "/robots.txt")
    headers = {"x-api-key": "secret", "accept-language": "de"}
    await crawl([site.url + "/1", site.url + "/private"], DEFAULT_REQUEST_HEADERS=headers)
    assert site.pages == ["/1"]
    assert [elsewhere.hits[0].headers[name] for name in headers] == [None, "de"]


async def test_robots_txt_goes_through_the_handler_that_its_page_names(site):
    named = []

    class NotesHandlers:
        def process_request(self, request):
            named.append(request.meta.pop("download_handler", None))

    page = scrapy.Request(site.url, meta={"download_handler": "browser"})
    await crawl([page], with_middleware(at(100), NotesHandlers, 200))
    assert (named, site.pages) == (["browser"] * 2, ["/"])


@pytest.mark.skipif(not hasattr(scrapy.signals, "robots_parsed"), reason="from Scrapy 2.18")
async def test_robots_parsed_comes_with_a_response(site):
    heard = []

    def parsed(response):
        heard.append((response.url, response.text))

    async def work(spider):
        spider.crawler.signals.connect(parsed, scrapy.signals.robots_parsed)
        await spider.get(site.url)

    await crawl(work)
    assert heard == [(site.url + "/robots.txt", RULES)]


async def test_a_download_that_a_closing_engine_refuses_is_no_outage(site, caplog):
    """Were it the site's failure, the open policy would allow the URL."""
    decisions = []

    async def refuse(request):
        raise RuntimeError("the engine is closing")

    async def ask_late(spider):
        spider.crawler.engine.download_async = refuse
        decisions.append(await check(spider.crawler, site.url + "/private"))

    class AsksLate:
        @classmethod
        def from_crawler(cls, crawler):
            pipeline = cls()
            pipeline.close_spider = lambda: ask_late(crawler.spider)
            return pipeline

    run = await crawl([], failure_policy="open", ITEM_PIPELINES={AsksLate: 1})
    assert [decision.reason for decision in decisions] == ["unavailable"]
    assert (run.events["rules_unavailable"], logged(caplog, "WARNING")) == ([], [])


async def test_a_limit_on_connections_does_not_hold_for_robots_txt(site):
    limits = []

    class BaseStreamingDownloadHandler:
        """The name of Scrapy's class for the handlers that make requests wait at the limit."""

        lazy = False

        @classmethod
        def from_crawler(cls, crawler):
            handler = cls()
            handler.limit = crawler.settings["CONCURRENT_CONNECTIONS_PER_HANDLER"]
            return handler

        async def download_request(self, request):
            limits.append(self.limit)
            return scrapy.http.Response(request.url, status=404)

        async def close(self):
            pass

    handlers = {"http": BaseStreamingDownloadHandler}
    await crawl([site.url], DOWNLOAD_HANDLERS=handlers, CONCURRENT_CONNECTIONS_PER_HANDLER=50)
    assert limits == [0, 50]
