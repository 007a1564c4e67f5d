"""Features that each hold alone must hold beside each other."""

import os
import random
from collections import Counter
from itertools import product

import pytest
import scrapy

from scrapy_robots_ttl import RobotsDisallowed, RobotsUnavailable
from scrapy_robots_ttl._middleware import crawl_of
from tests.support.crawling import (
    SETUPS,
    Recorder,
    audited,
    crawl,
    http_cache,
    until,
    with_middleware,
    with_usage_middleware,
)
from tests.support.redis_server import on_redis
from tests.support.site import RULES, SILENCE, Reply, in_turn, redirect, status

NEW_RULE = RULES + "Disallow: /b\n"
PATHS = ["/a1", "/a2", "/b1", "/b2", "/private", "/reserved"]
RESERVING = "Content-Signal: /reserved ai-train=no\n"
#: What the site does in the second of two runs: its robots.txt, and its routes.
SITES = {
    "rules": lambda: (RULES, {}),
    "outage": lambda: (status(503), {}),
    "new rule": lambda: (NEW_RULE, {}),
    "429": lambda: (RULES, {"/a2": in_turn(status(429, Retry_After="0.05"), "fine")}),
    "redirect": lambda: (RULES, {"/a2": redirect("/moved"), "/b2": redirect("/private/moved")}),
}
DIMENSIONS = {
    "enabled": list(SETUPS),
    "cache": [False, True],
    "purpose": [None, "ai-train"],
    "keep": [[], ["unavailable", "disallowed"]],
    "queue": ["memory", "job", "redis", "another"],
    "site": list(SITES),
}


def combinations():
    """A seeded sample, or with ALL_COMBINATIONS=1 every one that can start."""
    every = [dict(zip(DIMENSIONS, values, strict=True)) for values in product(*DIMENSIONS.values())]
    possible = [one for one in every if not one["keep"] or one["queue"] in ("job", "redis")]
    if os.environ.get("ALL_COMBINATIONS"):
        return possible
    return random.Random(19).sample(possible, 24)


def name_of(case):
    return "-".join(
        value if isinstance(value, str) else name for name, value in case.items() if value
    )


class Counting(Recorder):
    """Counts the requests that leave the scheduler, which is what the package sees."""

    @property
    def seen(self):
        return self.stats["scheduler/dequeued"] + self.stats["scheduler/dequeued/redis"]


@pytest.mark.parametrize("case", combinations(), ids=name_of)
async def test_each_request_has_one_fate_and_nothing_disallowed_is_sent(
    request, site, tmp_path, case
):
    setup = with_usage_middleware(SETUPS[case["enabled"]])
    settings = {"purpose": case["purpose"], "hold": 0}
    if case["cache"]:
        settings |= {**http_cache(tmp_path), "HTTPCACHE_IGNORE_HTTP_CODES": [429]}
        await crawl(
            [site.url + path for path in ("/a1", "/b1", "/reserved")], **http_cache(tmp_path)
        )
        site.hits.clear()
    settings |= queue_settings(case["queue"], request, tmp_path)
    robots, site.routes = SITES[case["site"]]()
    site.robots = robots + RESERVING if isinstance(robots, str) else robots

    log = tmp_path / "audit"
    urls = [site.url + path for path in PATHS]
    run = await crawl(urls, setup, spider=Counting, keep=case["keep"], audit_log=log, **settings)

    everything = audited(log)
    lines = [line for line in everything if not line.get("is_usage_file")]
    fates = Counter(line["fate"] for line in lines)
    assert run.seen == fates["sent"] + fates["cached"] + fates["refused"] + fates["kept"]
    sent = [line["url"].removeprefix(site.url) for line in lines if line["fate"] == "sent"]
    assert sorted(sent) == sorted(site.pages)
    assert len(audited(log, "reply")) == sum(line["fate"] == "sent" for line in everything)
    assert fates["refused"] == len(run.errors) == len(run.events["request_refused"])
    assert (
        fates["refused"] == run.stats["robotstxt/forbidden"] + run.stats["robots_ttl/unavailable"]
    )
    assert fates["kept"] == run.stats["robots_ttl/kept"]
    assert len(run.responses) + fates["refused"] + fates["kept"] == len(PATHS)
    assert not (case["keep"] and run.errors)

    forbidden = forbidden_prefixes(case)
    assert [path for path in site.pages if path.startswith(forbidden)] == []
    if case["purpose"] or case["enabled"] == "100":  # otherwise a cache hit needs no rules
        delivered = [response.url.removeprefix(site.url) for response in run.responses]
        assert [path for path in delivered if path.startswith(forbidden)] == []


def queue_settings(queue, request, tmp_path):
    if queue == "redis":
        return on_redis(request.getfixturevalue("redis_server").url)
    return {
        "memory": {},
        "job": {"JOBDIR": str(tmp_path / "job")},
        "another": {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"},
    }[queue]


def forbidden_prefixes(case):
    by_site = {"outage": ("/",), "new rule": ("/private", "/b")}.get(case["site"], ("/private",))
    return (*by_site, "/reserved") if case["purpose"] else by_site


@pytest.mark.parametrize(
    ("robots", "error"), [(NEW_RULE, RobotsDisallowed), (status(503), RobotsUnavailable)]
)
async def test_with_a_purpose_a_cached_page_gets_a_download_s_verdict(
    site, setup, tmp_path, robots, error
):
    await crawl([site.url + "/b"], **http_cache(tmp_path))
    site.robots = robots
    settings = {"purpose": "search", "hold": 0, **http_cache(tmp_path)}
    run = await crawl([site.url + "/b"], with_usage_middleware(setup), **settings)
    assert run.responses == []
    assert [type(one) for one in run.errors] == [error]


async def test_cached_pages_are_kept_through_an_outage(site, setup, lasting, tmp_path):
    await crawl(site.urls("/", 3), **http_cache(tmp_path))
    job = {"purpose": "search", "keep": "unavailable", "hold": 0, **lasting, **http_cache(tmp_path)}
    site.robots = status(503)
    first = await crawl(site.urls("/", 3), with_usage_middleware(setup), **job)
    assert (first.stats["robots_ttl/kept"], first.errors) == (3, [])
    site.robots = RULES
    second = await crawl([], with_usage_middleware(setup), **job)
    assert (len(second.responses), len(site.pages)) == (3, 3)


async def test_a_pause_s_end_releases_its_request_beside_one_kept_for_a_rule(site, lasting):
    site.page = in_turn(status(429, Retry_After="0.4"), "fine")

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(site.url + "/private"))
        await until(lambda: spider.stats["robots_ttl/kept"])
        await spider.get(site.url + "/paused")

    run = await crawl(work, keep="unavailable,disallowed", max_delay=0.2, **lasting)
    assert site.pages == ["/paused", "/paused"]
    assert (run.stats["robots_ttl/kept"], run.stats["finish_reason"]) == (2, "robots_kept")


async def test_requests_kept_under_different_rules_are_released_when_the_first_return(
    site, tmp_path
):
    site.robots = in_turn(NEW_RULE, RULES + "Disallow: /a\n", NEW_RULE)

    async def work(spider):
        spider.crawler.engine.crawl(spider.request(site.url + "/b"))
        await until(lambda: spider.stats["robots_ttl/kept"] == 1)
        # Another worker's notice makes the rules expire before the check of the kept request.
        crawl_of(spider.crawler, "").rules.expire(site.url, "acmebot")
        crawl_of(spider.crawler, "").store.abandon()
        spider.crawler.engine.crawl(spider.request(site.url + "/a"))
        await until(lambda: spider.stats["robots_ttl/kept"] == 2)
        crawl_of(spider.crawler, "").rules.expire(site.url, "acmebot")
        crawl_of(spider.crawler, "").store.abandon()
        await until(lambda: spider.responses)

    await crawl(work, keep="disallowed", seconds=1, JOBDIR=str(tmp_path))
    assert site.pages == ["/a"]


class Appends:
    def process_request(self, request):
        if "tags" in request.meta:
            request.headers.appendlist("X-Tag", "added")
            request.meta["tags"].append("added")


async def test_what_a_middleware_appends_is_there_once_after_the_request_was_kept(site, lasting):
    site.robots = in_turn(status(503), RULES)
    setup = with_middleware(SETUPS["950"], Appends, 50)
    request = scrapy.Request(site.url, headers={"X-Tag": "own"}, meta={"tags": ["own"]})
    await crawl([request], setup, keep="unavailable", hold=0, **lasting)
    run = await crawl([], setup, keep="unavailable", **lasting)
    (hit,) = site.page_hits
    assert ", ".join(hit.headers.get_all("X-Tag")) == "own, added"
    assert run.responses[0].meta["tags"] == ["own", "added"]


async def test_a_huge_file_evicts_no_other_and_a_silent_host_stalls_none(sites):
    huge = "User-agent: *\n" + "".join(f"Disallow: /d{n}/\n" for n in range(50_000))
    small, big, silent, late = sites(), sites(huge), sites(SILENCE), sites()

    async def work(spider):
        await spider.get(small.url + "/1")
        await spider.get(big.url + "/1")
        spider.crawler.engine.crawl(spider.request(silent.url))
        await until(lambda: silent.hits)
        await spider.get(small.url + "/2", late.url + "/1")
        await spider.crawler.engine.close_spider_async(reason="seen enough")

    run = await crawl(work, timeout=100)
    assert (run.stats["robots_ttl/cache/evicted"], len(small.robots_hits)) == (0, 1)
    assert late.pages == ["/1"]


async def test_a_silent_host_stalls_none_in_a_cache_that_overflows(sites):
    first, second, silent, late = sites(), sites(), sites(SILENCE), sites()

    async def work(spider):
        await spider.get(first.url, second.url)
        spider.crawler.engine.crawl(spider.request(silent.url))
        await until(lambda: silent.hits)
        await spider.get(late.url)
        await spider.crawler.engine.close_spider_async(reason="seen enough")

    await crawl(work, timeout=100, cache_bytes=1)
    assert late.pages == ["/"]


@pytest.mark.parametrize(("late", "least_gap"), [("0.8", 0.8), ("0.05", 0.4)])
async def test_a_reply_that_was_on_the_wire_only_lengthens_a_pause(site, late, least_gap):
    site.routes = {
        "/first": in_turn(Reply(status=429, headers={"Retry-After": "0.4"}, delay=0.1), "fine"),
        "/late": in_turn(Reply(status=429, headers={"Retry-After": late}, delay=0.2), "fine"),
    }

    async def work(spider):
        await spider.get(site.url + "/warm")
        await spider.get(site.url + "/first", site.url + "/late")

    run = await crawl(work)
    assert site.gaps[2] >= least_gap
    assert run.events["host_paused"][-1]["seconds"] == least_gap


async def test_a_cached_page_is_served_while_its_host_is_paused(site, tmp_path):
    await crawl([site.url + "/cached"], **http_cache(tmp_path))
    site.page = status(429, Retry_After=900)

    async def work(spider):
        await spider.get(site.url + "/live")
        await spider.get(site.url + "/cached")

    cache = {**http_cache(tmp_path), "HTTPCACHE_IGNORE_HTTP_CODES": [429]}
    run = await crawl(work, purpose="search", **cache)
    assert [response.url for response in run.responses] == [site.url + "/cached"]
