"""ROBOTS_TTL_KEEP: a refused request stays in the scheduler, and the next run has it whole."""

import json
from collections import Counter

import pytest
import scrapy

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable, Surface, waiting
from tests.support.crawling import Recorder, crawl, logged, sleep, until
from tests.support.site import RULES, SILENCE, in_turn, status

BOOKS = [Surface("book", "/book/{id}", example={"id": 42})]
NINES = RULES + "Disallow: /book/9*\n"


class Shopper(Recorder):
    """Posts for each book. A second run asks for them again, and the job has seen them."""

    async def start(self):
        for url in self.work:
            yield scrapy.Request(
                url,
                self.book,
                errback=self.failed,
                method="POST",
                body=url,
                meta={"mine": url},
                cb_kwargs={"given": url},
            )

    def book(self, response, given):
        assert given == response.meta["mine"] == response.url
        assert not response.request.dont_filter
        assert not any("robots" in key for key in response.meta)
        self.responses.append(response)


#: What robots.txt turns into, the settings, and how many of 30 books the first run gets.
CASES = {
    "an outage in mid-crawl": (
        lambda site: status(503) if len(site.pages) >= 5 else RULES + "Crawl-delay: 0.06\n",
        {"keep": ["unavailable"], "failure_policy": "closed", "seconds": 0.05, "hold": 0.2},
        5,
    ),
    "a host that is down": (lambda site: status(503), {"keep": "unavailable", "hold": 0.2}, 0),
    "a drift": (lambda site: NINES, {"keep": ["drift"], "surfaces": BOOKS}, 20),
    "a rule": (lambda site: NINES, {"keep": ["disallowed"]}, 20),
}


@pytest.mark.parametrize("case", CASES)
async def test_a_second_run_fetches_exactly_what_is_missing(sites, setup, lasting, caplog, case):
    robots, settings, at_first = CASES[case]
    site, other = sites(), sites()
    site.robots = lambda hit: robots(site)
    books = [f"{site.url}/book/{n}" for n in range(70, 100)]
    job = {"spider": Shopper, **lasting, **settings}
    first = await crawl([*books, *other.urls("/book/", 9)], setup, **job)
    assert (len(site.pages), len(other.pages), first.errors) == (at_first, 9, [])
    assert (first.stats["finish_reason"], first.stats["robots_ttl/kept"]) == (
        "robots_kept",
        30 - at_first,
    )
    assert first.events["request_refused"] == []
    assert f"Requests kept in the scheduler: {30 - at_first}." in logged(caplog, "WARNING")[-1]

    site.robots = RULES
    second = await crawl(books, setup, **job)
    assert sorted((hit.method, hit.body) for hit in site.page_hits) == [
        ("POST", url) for url in books
    ]
    assert (len(second.responses), second.stats["finish_reason"]) == (30 - at_first, "finished")


@pytest.mark.parametrize("before", [status(503), NINES], ids=["outage", "rule"])
async def test_they_go_on_in_the_same_run_when_the_rules_change(site, setup, lasting, before):
    site.robots = before

    async def work(spider):
        for url in site.urls("/book/9", 5):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: spider.stats["robots_ttl/kept"] == 5)
        (row,) = waiting(spider.crawler)
        assert (row.host, row.requests, row.reason) == (site.host, 5, "kept")
        fetches = len(site.robots_hits)
        await until(lambda: len(site.robots_hits) > fetches)
        await sleep(0.05)
        assert spider.stats["downloader/request_count"] - len(site.robots_hits) in (0, 5)
        site.robots = RULES
        await until(lambda: len(spider.responses) == 5)

    run = await crawl(work, setup, keep="unavailable,disallowed", hold=0, seconds=0.3, **lasting)
    assert sorted(site.pages) == [f"/book/9{n}" for n in range(5)]
    assert (run.stats["finish_reason"], run.stats["robots_ttl/kept"]) == ("finished", 5)


async def test_what_is_still_refused_is_kept_again_and_audited_each_time(site, lasting, tmp_path):
    site.robots, log = NINES, tmp_path / "audit"
    job = {**lasting, "keep": ["drift"], "surfaces": BOOKS, "audit_log": log}
    for work in ([site.url + "/book/9"], [], []):
        run = await crawl(work, **job)
        assert (run.stats["finish_reason"], run.stats["robots_ttl/drift/partial"]) == (
            "robots_kept",
            1,
        )
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    assert [entry["reason"] for entry in entries if "reason" in entry] == ["disallowed"] * 3
    assert site.pages == []


async def test_what_cannot_or_should_not_be_kept_goes_to_its_errback(site, lasting):
    site.robots = NINES
    surfaces = [*BOOKS, Surface("shut", "/private/{x}", allowed=False)]

    async def work(spider):
        with pytest.raises(RobotsDisallowed):
            await spider.crawler.engine.download_async(scrapy.Request(site.url + "/book/90"))
        await spider.get(site.url + "/private", site.url + "/private/1")
        if "JOBDIR" in lasting:  # scrapy-redis would not have queued it at all
            await spider.get(scrapy.Request(site.url + "/book/91", meta={"f": lambda: 1}))

    run = await crawl(work, keep=["drift"], surfaces=surfaces, **lasting)
    assert [type(error) for error in run.errors] == [RobotsDisallowed] * (2 + ("JOBDIR" in lasting))
    assert not any("robots" in key for failure in run.failures for key in failure.request.meta)
    assert (run.stats["finish_reason"], run.stats["robots_ttl/kept"]) == ("robots_shut_out", 0)
    assert run.stats["robots_ttl/lost/drift"] == 1 + ("JOBDIR" in lasting)


async def test_a_refusal_that_closes_the_crawl_is_kept_too(site, lasting):
    site.robots = in_turn(status(503), RULES)
    job = {**lasting, "keep": ["unavailable"], "close_on": ["unavailable"], "hold": 0}
    assert (await crawl(site.urls("/", 4), **job)).stats["finish_reason"] == "robots_unavailable"
    await crawl([], **job)
    assert sorted(site.pages) == ["/0", "/1", "/2", "/3"]


async def test_requests_in_too_long_a_pause_are_kept_until_it_ends(site, lasting):
    site.page = in_turn(status(429, Retry_After="1"), "fine")

    async def work(spider):
        await spider.get(*site.urls("/", 4))

    job = {**lasting, "keep": ["unavailable"], "max_delay": 0.5, "CONCURRENT_REQUESTS": 1}
    run = await crawl(work, **job)
    assert len(run.responses) == 4
    assert run.stats["robots_ttl/kept"] == 4
    assert site.gaps[0] >= 1


@pytest.mark.logs_errors
@pytest.mark.parametrize("queue", [None, "scrapy.pqueues.ScrapyPriorityQueue"])
async def test_it_needs_a_scheduler_that_lasts(site, tmp_path, queue):
    settings = {"JOBDIR": str(tmp_path), "SCHEDULER_PRIORITY_QUEUE": queue} if queue else {}
    with pytest.raises(ValueError, match="ROBOTS_TTL_KEEP needs a scheduler that outlives the run"):
        await crawl([site.url], keep=["drift"], **settings)


async def test_a_crawl_that_lost_requests_says_so_at_its_close(sites, setup, caplog):
    down, drifted = sites(status(503)), sites(NINES)
    urls = [*down.urls("/", 3), *drifted.urls("/book/9", 2), drifted.url + "/private"]
    run = await crawl([*urls, drifted.url], setup, hold=0, surfaces=BOOKS)
    assert Counter(map(type, run.errors)) == {RobotsUnavailable: 3, RobotsDisallowed: 3}
    assert logged(caplog, "WARNING")[-1].startswith(
        f"Requests were lost: 3 on {down.host} (robots.txt could not be read), 2 on {drifted.host} "
        "(drift on surface 'book')."
    )


def test_our_command_exits_75_until_the_job_is_whole(site, project):
    site.robots = status(503)
    project.spider(site.urls("/", 3), JOBDIR="job", ROBOTS_TTL_HOLD=0, ROBOTS_TTL_STORE="memory")
    assert project.run("crawl", "one").returncode == 75
    site.robots = RULES
    assert (project.run("crawl", "one").returncode, sorted(site.pages)) == (0, ["/0", "/1", "/2"])


async def test_a_silent_origin_does_not_keep_another_s_requests_from_their_check(sites, tmp_path):
    silent = sites(in_turn(status(503), SILENCE))
    other = sites(in_turn(status(503, Retry_After="1.5"), RULES))
    run = await crawl(
        lambda spider: _both_kept(spider, silent, other),
        keep="unavailable",
        hold=0,
        timeout=2,
        JOBDIR=str(tmp_path),
    )
    assert (other.pages, run.stats["finish_reason"]) == (["/"], "robots_kept")


async def _both_kept(spider, silent, other):
    for site in (silent, other):
        spider.crawler.engine.crawl(scrapy.Request(site.url))
    await until(lambda: len(silent.hits) == 2)
