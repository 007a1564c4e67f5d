"""A request that waits takes no place, passes each middleware once, and survives a close."""

import json
import signal
import threading

import pytest
import scrapy
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.pipelines.files import FilesPipeline
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import CancelledError

from scrapy_robots_ttl import RobotsDisallowed
from tests.support.crawling import (
    Recorder,
    at,
    crawl,
    logged,
    sleep,
    until,
    with_middleware,
)
from tests.support.project import finish, wait_for
from tests.support.site import RULES, SILENCE, Reply, in_turn, paced, status

BLIND = {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}


def stop(spider):
    deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))


def with_files(tmp_path, urls):
    class Files(Recorder):
        def parse(self, response):
            super().parse(response)
            if response.url.endswith("/item"):
                yield {"file_urls": urls}

    return {"spider": Files, "ITEM_PIPELINES": {FilesPipeline: 1}, "FILES_STORE": str(tmp_path)}


@pytest.mark.parametrize(
    "robots", [paced(200), SILENCE, status(503)], ids=["slow", "silent", "failing"]
)
async def test_more_waiting_hosts_than_places_do_not_hold_up_a_fast_one(sites, setup, robots):
    waiting, fast = [sites(robots) for _ in range(6)], sites()

    async def work(spider):
        for url in (url for site in waiting for url in site.urls("/", 5)):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: all(site.hits for site in waiting))
        for url in fast.urls("/", 20):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: len(fast.pages) == 20)
        stop(spider)

    run = await crawl(work, setup, CONCURRENT_REQUESTS=2, timeout=100, hold=100)
    assert max(len(site.pages) for site in waiting) <= 1
    assert run.errors == []


@pytest.mark.parametrize("queue", [{}, BLIND], ids=["ours", "blind"])
async def test_media_on_a_slow_host_do_not_hold_up_a_fast_one(sites, setup, tmp_path, queue):
    slow, fast = sites(paced(0.3)), sites()

    async def work(spider):
        await spider.get(fast.url + "/item")
        await until(lambda: slow.pages)
        await spider.get(*fast.urls("/", 10))

    files = with_files(tmp_path, slow.urls("/", 8))
    await crawl(work, setup, CONCURRENT_REQUESTS=2, **files, **queue)
    assert len(slow.pages) == 8
    assert fast.page_hits[-1].time < slow.page_hits[4].time


async def test_pages_in_flight_never_exceed_the_setting(sites, setup, tmp_path):
    """Waiters that wake together, and media, which Scrapy itself does not limit."""
    many = [sites(Reply(RULES, delay=0.3)) for _ in range(8)]
    lock, flying, most = threading.Lock(), [0], [0]

    def page():
        with lock:
            flying[0] += 1
            most[0] = max(most[0], flying[0])
        many[0].closing.wait(0.05)
        with lock:
            flying[0] -= 1
        yield b"fine"

    for site in many:
        site.page = Reply(page)
    files = with_files(tmp_path, [url for site in many for url in site.urls("/file", 2)])
    urls = [many[0].url + "/item", *(url for site in many for url in site.urls("/", 2))]
    await crawl(urls, setup, CONCURRENT_REQUESTS=3, **files)
    assert (sum(len(site.pages) for site in many), most[0]) == (33, 3)


async def test_fetches_of_robots_txt_have_a_limit_of_their_own(sites):
    many = [sites(Reply(RULES, delay=0.3)) for _ in range(6)]
    await crawl([site.url for site in many], concurrent_fetches=2, CONCURRENT_REQUESTS=1)
    began = sorted(site.robots_hits[0].time for site in many)
    assert began[1] - began[0] < 0.3
    assert min(later - earlier for earlier, later in zip(began, began[2:], strict=False)) >= 0.3


async def test_healthy_fetches_do_not_time_out_in_line_for_a_connection(sites):
    """With no reactor, Scrapy's handler has only CONCURRENT_REQUESTS connections."""
    many = [sites(Reply(RULES, delay=0.3)) for _ in range(12)]
    run = await crawl([site.url for site in many], timeout=2, hold=0, CONCURRENT_REQUESTS=1)
    assert [(len(site.robots_hits), len(site.pages)) for site in many] == [(1, 1)] * 12
    assert run.errors == []


async def test_a_refresh_does_not_wait_for_a_slow_page_s_connection(site):
    site.routes["/slow"] = Reply(delay=1.5)

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(site.url + "/slow"))
        await until(lambda: site.pages)
        await sleep(0.3)
        spider.crawler.engine.crawl(spider.request(site.url + "/next"))
        await until(lambda: len(site.robots_hits) > 1)
        assert spider.responses == []

    await crawl(work, seconds=0.2, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert site.pages == ["/slow", "/next"]


async def test_a_queue_that_cannot_skip_a_host_is_not_drained_into_memory(site):
    site.robots = paced(200)

    async def work(spider):
        for url in site.urls("/", 100):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: site.pages)
        await sleep(0.3)
        stop(spider)

    run = await crawl(work, CONCURRENT_REQUESTS=4, **BLIND)
    assert run.stats["scheduler/dequeued"] == 1 + 1 + 4  # fetched, waiting free, in each place


class Counts:
    def process_request(self, request):
        request.meta["passes"] = request.meta.get("passes", 0) + 1
        request.headers.appendlist("X-Pass", "1")


async def test_a_request_that_waits_passes_each_middleware_and_is_counted_once(site, setup):
    site.robots = in_turn(Reply(RULES, delay=0.4), status(503), paced(0.3))
    slot = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 0.1, "seconds": 0.4}
    setup = with_middleware(setup, Counts, 50)
    run = await crawl(site.urls("/", 9), setup, failure_policy="closed", **slot)
    assert [response.meta["passes"] for response in run.responses] == [1] * 9
    assert run.stats["scheduler/enqueued"] == run.stats["scheduler/dequeued"] == 9
    assert run.stats["downloader/request_count"] == 9 + len(site.robots_hits)
    assert run.stats["downloader/exception_count"] == 0


async def test_a_request_that_goes_back_at_a_close_is_stored_as_it_came(site, setup, tmp_path):
    site.robots, setup = SILENCE, with_middleware(setup, Counts, 50)

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(site.url + "/1", headers={"X-Mine": "1"}))
        await until(lambda: site.hits)
        stop(spider)

    await crawl(work, setup, JOBDIR=str(tmp_path))
    site.robots = RULES
    run = await crawl([], setup, JOBDIR=str(tmp_path), USER_AGENT="newbot/1")
    (hit,) = site.page_hits
    assert (hit.headers.get_all("X-Pass"), hit.headers["X-Mine"]) == (["1"], "1")
    assert (hit.headers["User-Agent"], run.responses[0].meta["passes"]) == ("newbot/1", 1)


class Bots:
    def process_request(self, request):
        request.headers["User-Agent"] = request.meta.get("bot", "alpha/1.0")


async def test_no_page_goes_out_as_one_agent_on_another_s_rules(site):
    site.robots = Reply("User-agent: beta\nDisallow: /\n", delay=0.2)

    async def work(spider):
        await spider.get(site.url + "/first")
        await spider.get(
            scrapy.Request(site.url + "/header", headers={"User-Agent": "beta/1.0"}),
            scrapy.Request(site.url + "/meta", meta={"bot": "beta/1.0"}),
        )

    run = await crawl(work, with_middleware(at(950), Bots, 960), USER_AGENT="alpha/1.0")
    assert {hit.headers["User-Agent"] for hit in site.page_hits} == {"alpha/1.0"}
    # The first of the two goes out as alpha, or is refused by its own header if beta's rules came.
    refused = {"/meta", "/header"} - set(site.pages)
    assert "/meta" in refused
    assert {(e.decision.url, e.decision.agent) for e in run.errors} == {
        (site.url + path, "beta") for path in refused
    }


@pytest.mark.logs_errors
async def test_our_close_during_scrapy_s_own_ends_the_crawl(site, setup, tmp_path, caplog):
    site.routes["/item"] = Reply(delay=0.3)
    files = with_files(tmp_path, [site.url + "/private", *site.urls("/file", 3)])
    limits = {"CLOSESPIDER_PAGECOUNT": 2, "close_on": ["disallowed"]}
    run = await crawl([site.url + "/item"], setup, **files, **limits)
    assert run.stats["finish_reason"] == "closespider_pagecount"
    not_sent = [line for line in logged(caplog, "WARNING") if "was not sent" in line]
    assert (len(site.pages) + len(not_sent), run.stats["robotstxt/forbidden"]) == (4, 1)


MEDIA_SPIDER = """
import scrapy

class Spider(scrapy.Spider):
    name = "media"
    start_urls = {pages!r}

    def parse(self, response):
        yield {{"file_urls": [{files!r} + "/" + response.url.rpartition("/")[2]]}}
"""


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_finishes_media_at_their_pace_and_a_second_one_ends_it(sites, project, presses):
    pages, files = sites(), sites(paced(0.3 if presses == 1 else 200))
    source = MEDIA_SPIDER.format(pages=pages.urls("/", 10), files=files.url)
    (project.path / "proj" / "spiders" / "media.py").write_text(source)
    pipelines = {"scrapy.pipelines.files.FilesPipeline": 1}
    project.configure(ADDONS={}, **at(950), ITEM_PIPELINES=pipelines, FILES_STORE="files")
    log = project.path / "log"
    process = project.start("crawl", "media", "-O", "items.jsonl", "--logfile", log)
    wait_for(lambda: len(pages.pages) == 10 and files.pages)
    process.send_signal(signal.SIGINT)
    wait_for(lambda: "Ctrl-C again ends it" in log.read_text())
    if presses == 2:
        process.send_signal(signal.SIGINT)
    finish(process)
    assert log.read_text().count("are finished at their hosts' pace") == 1
    if presses == 1:
        items = map(json.loads, (project.path / "items.jsonl").read_text().splitlines())
        assert [len(item["files"]) for item in items] == [1] * 10
        assert min(files.gaps) >= 0.3
    assert len(files.pages) == (10 if presses == 1 else 1)


async def test_start_requests_that_are_read_lazily_stop_at_a_thousand(site, setup):
    site.robots, read = paced(0.2), []

    class Lazy(Recorder):
        async def start(self):
            for url in site.urls("/", 5000):
                if self.crawler.engine.needs_backout():
                    try:
                        await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
                    except CancelledError:  # at the close; without asyncio Scrapy would log it
                        return
                read.append(url)
                yield scrapy.Request(url)

        def parse(self, response):
            if len(read) >= 1003:
                stop(self)

    await crawl([], setup, spider=Lazy)
    assert 1003 <= len(read) <= 1003 + len(site.pages)


async def test_a_fast_host_that_comes_late_in_an_eager_start_is_not_starved(sites, setup):
    slow, fast = sites(paced(200)), sites()

    class Eager(Recorder):
        def parse(self, response):
            if len(fast.pages) == 20:
                stop(self)

    await crawl([*slow.urls("/", 1500), *fast.urls("/", 20)], setup, spider=Eager)
    assert (len(slow.pages), len(fast.pages)) == (1, 20)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("owner", "name"),
    [(DownloadHandlers, "download_request_async"), (Downloader, "needs_backout")],
)
async def test_it_does_not_start_on_a_scrapy_that_lacks_a_hook(site, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(ValueError, match=f"Scrapy {scrapy.__version__} lacks .*{name}"):
        await crawl([site.url])
    assert site.hits == []


class Renamed(Downloader):
    """Has an attribute under another name, as a later Scrapy might."""

    def __init__(self, crawler):
        super().__init__(crawler)
        self.limit = vars(self).pop("total_concurrency")

    def needs_backout(self):
        return len(self.active) >= self.limit


class Direct(Downloader):
    """Still has the hook on the way to the wire, and no longer calls it for pages."""

    async def _download(self, slot, request):
        return await DownloadHandlers.download_request_async(self.handlers, request)


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("settings", "pages"),
    [
        ({"DOWNLOADER": Renamed}, 0),
        ({"DOWNLOADER": Direct}, 1),
    ],
    ids=["attribute", "not called"],
)
async def test_a_page_that_goes_round_the_check_closes_the_crawl(site, caplog, settings, pages):
    run = await crawl(site.urls("/", 15), at(950), CONCURRENT_REQUESTS=1, **settings)
    assert (len(site.pages), run.stats["finish_reason"]) == (pages, "robots_unjudged")
    (error,) = logged(caplog, "ERROR")
    assert f"Scrapy {scrapy.__version__}" in error


@pytest.mark.parametrize("queue", [{}, BLIND], ids=["ours", "blind"])
async def test_a_download_before_the_spider_has_opened_is_checked(site, queue):
    class Early:
        @classmethod
        def from_crawler(cls, crawler):
            cls.engine = property(lambda self: crawler.engine)
            return cls()

        async def open_spider(self):
            with pytest.raises(RobotsDisallowed):
                await self.engine.download_async(scrapy.Request(site.url + "/private"))
            await self.engine.download_async(scrapy.Request(site.url + "/login"))

    # Scrapy 2.14's offsite middleware fails on such a download.
    offsite = {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None}
    await crawl([site.url + "/1"], at(950, **offsite), ITEM_PIPELINES={Early: 1}, **queue)
    assert site.pages == ["/login", "/1"]


async def test_one_request_object_can_be_under_way_twice(site):
    # The answers come apart, since Scrapy's scraper cannot hold one request twice.
    site.routes["/twice"] = in_turn(Reply(delay=0.1), Reply(delay=0.6))

    async def work(spider):
        await spider.get(site.url + "/warm")
        request = spider.request(site.url + "/twice")
        for _ in range(2):
            spider.crawler.engine.crawl(request)
        await until(lambda: len(spider.responses) == 3)

    await crawl(work)
    assert site.pages == ["/warm", "/twice", "/twice"]


class Rewrites:
    def process_request(self, request):
        if "to" in request.meta:
            request._set_url(request.meta["to"])


@pytest.mark.parametrize("position", [60, 990])
async def test_a_url_that_a_middleware_rewrites_in_place_is_judged_anew(sites, setup, position):
    first, other = sites(""), sites(paced(0.1))
    paths = ["/private", "/1", "/2"]
    work = [scrapy.Request(first.url + path, meta={"to": other.url + path}) for path in paths]
    run = await crawl(work, with_middleware(setup, Rewrites, position))
    assert (first.pages, sorted(other.pages), len(run.errors)) == ([], ["/1", "/2"], 1)
    assert other.gaps[0] >= 0.1


class GetsToken:
    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.crawler = crawler
        return middleware

    async def process_request(self, request):
        if "/page" in request.url:
            await self.crawler.engine.download_async(
                scrapy.Request(request.url.replace("page", "token"))
            )


@pytest.mark.parametrize("limit", ["pace", "pause"])
async def test_a_later_middleware_can_download_from_a_host_whose_turn_its_page_has(site, limit):
    if limit == "pace":
        site.robots = paced(0.1)
    else:
        site.page = in_turn("fine", "fine", status(429, Retry_After="0.2"), "fine")
    run = await crawl(site.urls("/page", 4), with_middleware(at(100), GetsToken, 600))
    assert (len(run.responses), run.errors) == (4, [])
    assert limit == "pause" or min(site.gaps) >= 0.1


async def test_a_silent_declared_origin_holds_up_no_other_at_the_start(sites):
    silent, fine = sites(SILENCE), sites()

    async def work(spider):
        await spider.get(fine.url)
        stop(spider)

    await crawl(work, surfaces=[{"name": "a", "template": silent.url + "/a"}], timeout=100)
    assert fine.pages == ["/"]
