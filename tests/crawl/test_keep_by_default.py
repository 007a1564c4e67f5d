"""With a job directory or in Redis and no other setting, a passing failure empties no queue."""

import socket
import time

import pytest
import scrapy
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ttl import RobotsUnavailable
from scrapy_robots_ttl._jobs import keep
from scrapy_robots_ttl._runtime import Runtime
from tests.crawl.test_outages import QUIET_RETRIES, goes_down_after
from tests.support.crawling import Follower, Recorder, crawl, links, logged, sleep, until
from tests.support.redis_server import on_redis
from tests.support.site import RULES, Reply, in_turn, status

FIVE = [f"/{n}" for n in range(5)]


@pytest.mark.parametrize("trouble", ["an outage", "a long pause"])
async def test_the_next_run_fetches_what_the_site_did_not_give(site, setup, lasting, trouble):
    site.routes["/"] = links(*FIVE)
    if trouble == "an outage":
        site.robots = status(503)
    else:
        site.page = status(503, Retry_After=600)
    # The default store would remember the pause, and the second run would wait for its end.
    job = {"spider": Follower, "hold": 0, "store": "memory", **lasting}
    first = await crawl([site.url + "/"], setup, **job)
    assert (first.stats["finish_reason"], first.errors) == ("robots_kept", [])

    site.robots, site.page = RULES, "fine"
    second = await crawl([], setup, **job)
    assert sorted(r.url for r in first.responses + second.responses) == [
        site.url + path for path in ("/", *FIVE)
    ]
    assert not any("kept" in key for response in second.responses for key in response.meta)
    assert second.stats["finish_reason"] == "finished"


@pytest.mark.parametrize(("settings", "kept"), [({}, 0), ({"keep": ["unavailable"]}, 1)])
async def test_a_link_to_another_site_is_kept_only_if_asked_for(sites, lasting, settings, kept):
    own, other = sites(), sites(status(503))
    own.page = links(other.url)
    run = await crawl([own.url], spider=Follower, hold=0, **lasting, **settings)
    assert (run.stats["robots_ttl/kept"], len(run.errors)) == (kept, 1 - kept)


async def test_nothing_is_kept_for_a_name_that_does_not_exist(tmp_path, monkeypatch):
    def no_such_name(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    monkeypatch.setattr(socket, "gethostbyname", no_such_name)
    run = await crawl(["http://gone.example/"], JOBDIR=str(tmp_path))
    assert (run.stats["robots_ttl/kept"], run.stats["robots_ttl/lost"]) == (0, 1)


@pytest.mark.parametrize("why", ["no persistence", "another queue", "turned off"])
async def test_where_nothing_can_or_may_be_kept_the_errback_hears(site, tmp_path, request, why):
    settings = {"JOBDIR": str(tmp_path / "job"), "keep": []}
    if why == "no persistence":
        settings = on_redis(request.getfixturevalue("redis_server").url)
        settings["SCHEDULER_PERSIST"] = False
    elif why == "another queue":
        settings["SCHEDULER_PRIORITY_QUEUE"] = "scrapy.pqueues.ScrapyPriorityQueue"
        del settings["keep"]
    site.robots = status(503)
    run = await crawl([site.url], hold=0, **settings)
    assert [type(error) for error in run.errors] == [RobotsUnavailable]


@pytest.mark.logs_errors
@pytest.mark.parametrize("trouble", ["an outage", "a long pause", "pages that fail"])
async def test_a_request_that_is_still_kept_a_week_later_is_lost(
    site, lasting, caplog, monkeypatch, trouble
):
    """Its week starts when it is first kept, however often it is sent and retried since."""
    job = {"hold": 0, **lasting, **QUIET_RETRIES}
    site.page = status(503, Retry_After=600) if trouble == "a long pause" else status(503)
    reasons = []
    for days in (0, 4, 8):
        site.robots = status(503) if trouble == "an outage" else in_turn(RULES, status(503))
        monkeypatch.setattr(Runtime, "time", staticmethod(lambda d=days: time.time() + d * 86400))
        run = await crawl([site.url], **job)
        reasons.append(run.stats["finish_reason"])
    assert reasons[:2] == ["robots_kept"] * 2
    assert (run.stats["robots_ttl/kept"], run.stats["robots_ttl/lost"]) == (0, 1)
    assert [type(error) for error in run.errors] == [RobotsUnavailable]
    assert sum("kept for a week" in line for line in logged(caplog, "WARNING")) == 1


@pytest.mark.parametrize(("settings", "lost"), [({}, 1), ({"keep": ["unavailable"]}, 0)])
async def test_the_week_also_ends_within_a_run_unless_the_setting_is_named(
    site, tmp_path, monkeypatch, settings, lost
):
    monkeypatch.setattr(keep, "_WEEK_SECONDS", 0.2)
    site.robots = status(503)

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(site.url))
        await until(lambda: spider.stats["robots_ttl/kept"])
        await sleep(0.4)

    run = await crawl(work, hold=0, JOBDIR=str(tmp_path), **settings)
    assert run.stats["robots_ttl/lost"] == lost


class Member(Recorder):
    """Logs in, in two steps, and then follows the links of the page that it lands on."""

    async def start(self):
        await sleep(0.05)
        yield scrapy.Request(self.work[0], self.form, dont_filter=True)

    def form(self, response):
        yield response.follow("/session", self.home, method="POST", dont_filter=True)

    def home(self, response):
        yield from response.follow_all(css="a", priority=1)


@pytest.mark.logs_errors
@pytest.mark.parametrize("runs_in_outage", [0, 1])
async def test_at_a_resume_kept_requests_wait_for_the_new_login(
    site, lasting, runs_in_outage, monkeypatch
):
    """A run in the outage keeps the login itself."""
    monkeypatch.setattr(keep, "_LOOK_AGAIN_SECONDS", 0.02)
    come_back = goes_down_after(site, 3, status(503))
    site.routes = {
        "/login": lambda hit: Reply(delay=0.1) if site.page(hit) == "fine" else status(503),
        "/session": status(302, Location="/home", Set_Cookie="member=yes"),
        "/home": Reply(links(*FIVE), delay=0.1),
    }
    job = {"spider": Member, "hold": 0, **lasting, **QUIET_RETRIES}
    for _ in range(1 + runs_in_outage):
        run = await crawl([site.url + "/login"], **job)
        assert run.stats["finish_reason"] == "robots_kept"
    come_back()
    site.hits.clear()
    await crawl([site.url + "/login"], **job)
    assert (site.pages[:3], sorted(site.pages[3:])) == (["/login", "/session", "/home"], FIVE)
    assert {hit.headers["Cookie"] for hit in site.page_hits[3:]} == {"member=yes"}


async def test_at_a_resume_they_do_not_wait_for_another_site(sites, lasting):
    site, slow = sites(status(503)), sites(RULES + "Crawl-delay: 100\n")
    await crawl([site.url], hold=0, **lasting)
    site.robots = RULES

    class Stopping(Recorder):
        def parse(self, response):
            if response.url.startswith(site.url):
                raise scrapy.exceptions.CloseSpider("it came")

    run = await crawl(slow.urls("/", 2), spider=Stopping, CLOSESPIDER_TIMEOUT=10, **lasting)
    assert run.stats["finish_reason"] == "it came"


async def test_nor_does_their_check_wait_for_another_site_s_crawl_delay(sites, lasting):
    """The slow site's check needs its tdmrep.json again, and for that its next turn."""
    slow, site = sites(RULES + "Crawl-delay: 100\n"), sites(in_turn(status(503), RULES))
    slow.routes["/.well-known/tdmrep.json"] = site.routes["/.well-known/tdmrep.json"] = "[]"

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(slow.url + "/private"))
        await until(lambda: spider.stats["robots_ttl/kept"])
        began = time.monotonic()
        await spider.get(site.url + "/page")
        assert time.monotonic() - began < 10
        assert (spider.stats["robots_ttl/kept"], len(spider.responses)) == (2, 1)
        deferred_from_coro(spider.crawler.engine.close_spider_async(reason="it came"))

    usage = {"purpose": "ai-train", "usage_files": ["tdmrep"], "seconds": 0.3}
    await crawl(work, keep="unavailable,disallowed", hold=0, **usage, **lasting)
