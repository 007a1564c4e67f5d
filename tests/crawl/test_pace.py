import time

import pytest
import scrapy
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro

from tests.support.crawling import ADDON, Recorder, at, crawl, logged, sleep, until, with_middleware
from tests.support.site import RULES, Reply, in_turn, paced, redirect, status

DELAY = 0.2


class Stalls:
    """Blocks the reactor after the gate, for every other request."""

    count = 0

    def process_request(self, request):
        self.count += 1
        time.sleep(1.5 * DELAY * (self.count % 2))


@pytest.mark.parametrize(
    "hazard",
    ["autothrottle", "jitter", "slots", "redirects", "retries", "slow", "stalls", "media", "ports"],
)
async def test_no_gap_is_under_the_delay(sites, setup, tmp_path, hazard):
    site = sites(paced(DELAY))
    work, settings, expected = site.urls("/", 5), {}, 5
    if hazard == "autothrottle":
        settings = {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0}
    elif hazard == "jitter":
        settings = {"DOWNLOAD_DELAY": DELAY}
    elif hazard == "slots":
        work = [scrapy.Request(url, meta={"download_slot": url}) for url in work]
    elif hazard == "redirects":
        other = sites()
        other.page = lambda hit: redirect(site.url + hit.path)
        work = other.urls("/", 5)
    elif hazard == "retries":
        site.page, expected = in_turn(status(503), status(503), "fine"), 7
    elif hazard == "slow":
        site.page = in_turn(Reply(delay=3 * DELAY), "fine")
    elif hazard == "stalls":
        setup = with_middleware(setup, Stalls, 990)
    elif hazard == "ports":
        other = sites(paced(DELAY), host=site.host)
        other.hits = site.hits
        work = work[:2] + other.urls("/", 3)
    elif hazard == "media":

        class Files(Recorder):
            def parse(self, response):
                yield {"file_urls": site.urls("/file", 4)}

        pipelines = {"scrapy.pipelines.files.FilesPipeline": 1}
        settings = {"spider": Files, "ITEM_PIPELINES": pipelines, "FILES_STORE": str(tmp_path)}
        expected = 9
    await crawl(work, setup, **settings)
    assert len(site.pages) == expected
    assert min(site.gaps) >= DELAY
    assert site.most_in_flight == 1


@pytest.mark.parametrize(
    ("robots", "settings"),
    [
        (RULES + "Request-rate: 5/1s\nCrawl-delay: 0.05\n", {}),
        (paced(0.05), {"min_delay": DELAY}),
        (status(404), {"hosts": {"127.0.0.1": {"min_delay": DELAY}}}),
        (status(503), {"min_delay": DELAY, "failure_policy": "open"}),
        (paced(1000), {"min_delay": DELAY, "crawl_delay": False}),
    ],
)
async def test_the_largest_of_the_delays_is_kept(site, robots, settings):
    site.robots = robots
    run = await crawl(site.urls("/", 4), **settings)
    assert min(site.gaps) >= DELAY
    assert run.stats["robots_ttl/paced"] == len(site.pages) == 4


async def test_a_request_that_is_exempt_from_the_rules_keeps_the_pace(site, setup):
    site.robots = paced(DELAY)

    async def work(spider):
        await spider.get(site.url)
        meta = {"dont_obey_robotstxt": True}
        await spider.get(*(scrapy.Request(url, meta=meta) for url in site.urls("/private", 3)))

    await crawl(work, setup)
    assert len(site.gaps) == 3
    assert min(site.gaps) >= DELAY


async def test_a_site_that_asks_for_too_long_a_gap_is_refused_by_that_line(site, setup):
    site.robots = paced(301)
    run = await crawl(site.urls("/", 3), setup)
    assert site.pages == []
    assert [(e.decision.reason, e.decision.rule.line) for e in run.errors] == [("max_delay", 3)] * 3
    assert '"Crawl-delay: 301" (line 3)' in str(run.errors[0])


async def test_a_refreshed_file_changes_the_pace(site, setup, caplog):
    async def work(spider):
        await spider.get(site.url)
        site.robots = paced(0.6)
        await sleep(0.2)
        await spider.get(*site.urls("/slow", 2))
        site.robots, site.page = RULES, Reply(delay=0.3)
        await sleep(0.2)
        await spider.get(*site.urls("/fast", 4))

    await crawl(work, setup, seconds=0.2)
    assert min(site.gaps[:2]) >= 0.6
    assert site.most_in_flight > 1
    assert sum("asks for 0.6 s" in line for line in logged(caplog, "INFO")) == 1


async def test_a_request_that_waited_is_judged_by_the_rules_in_force_when_it_leaves(site, setup):
    site.robots = lambda hit: paced(0.6) + "Disallow: /page" * bool(site.pages)
    run = await crawl(site.urls("/page", 4), setup, seconds=0.5)
    assert (len(site.pages), len(run.errors)) == (1, 3)


class Interferes:
    def process_request(self, request):
        if "raise" in request.url:
            raise RuntimeError("a later middleware")
        if "answer" in request.url:
            return Response(request.url)
        if "moved" in request.url:
            return Response(request.url, status=302, headers={"Location": "/arrived"})
        if "replace" in request.url:
            return request.replace(url=request.url.replace("replace", "other"))
        if "again" in request.url and not request.meta.get("again"):
            request.meta["again"] = True
            return request
        return None


@pytest.mark.parametrize("position", [60, 990])
async def test_no_other_middleware_leaves_the_gate_shut(site, setup, position):
    site.robots = paced(0.05)
    paths = ["/raise", "/answer", "/moved", "/replace", "/again"]

    async def work(spider):
        for path in paths:
            await spider.get(site.url + path)
        for path in ("/replace", "/again"):
            await spider.crawler.engine.download_async(scrapy.Request(site.url + path))
        await spider.get(site.url + "/last")

    await crawl(work, with_middleware(setup, Interferes, position))
    assert site.pages == ["/arrived", *["/other", "/again"] * 2, "/last"]
    assert min(site.gaps) >= 0.05


async def test_cache_hits_at_100_do_not_use_up_the_pace(site, tmp_path):
    cache = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}
    await crawl(site.urls("/", 5), at(100), **cache)
    site.robots = paced(200)
    run = await crawl(site.urls("/", 5), at(100), **cache)
    assert (len(run.responses), len(site.pages)) == (5, 5)


async def test_a_cancelled_request_neither_shuts_nor_opens_the_gate(site, setup):
    site.robots = paced(DELAY)
    site.routes["/slow"] = Reply(delay=3 * DELAY)

    async def work(spider):
        download = spider.crawler.engine.download_async
        flying = deferred_from_coro(download(scrapy.Request(site.url + "/slow")))
        await until(lambda: site.pages)
        waiting = deferred_from_coro(download(scrapy.Request(site.url + "/never")))
        await sleep(0.05)
        for one in (waiting, flying):
            one.addErrback(lambda _: None).cancel()
        await spider.get(site.url + "/last")

    await crawl(work, setup)
    assert (site.pages, site.most_in_flight) == (["/slow", "/last"], 1)


async def test_one_warning_names_the_queue_when_waiters_crowd_other_hosts_out(sites, caplog):
    slow, fast = sites(paced(0.1)), sites()
    urls = [*slow.urls("/", 10), *fast.urls("/", 10)]
    await crawl(urls, ADDON, CONCURRENT_REQUESTS=4)
    await crawl(urls, at(950), CONCURRENT_REQUESTS=4)
    own = at(950) | {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}
    await crawl(slow.urls("/", 10), own, CONCURRENT_REQUESTS=4)
    assert logged(caplog, "WARNING") == []
    await crawl(
        lambda spider: spider.get(*fast.urls("/", 10), *urls[:10]), own, CONCURRENT_REQUESTS=4
    )
    (warning,) = logged(caplog, "WARNING")
    assert "SCHEDULER_PRIORITY_QUEUE = 'scrapy_robots_ttl.HostPriorityQueue'" in warning


async def test_the_gap_is_kept_across_the_resume_of_a_job(site, setup, tmp_path):
    site.robots = paced(1.5)
    for page in site.urls("/", 2):
        await crawl([page], setup, JOBDIR=str(tmp_path))
    assert site.gaps[0] >= 1.5
