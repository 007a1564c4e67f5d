"""Hosts that share a server, and servers that state a quota."""

import math
import time
from itertools import pairwise

import pytest
import scrapy

from scrapy_robots_ttl import waiting
from tests.support.crawling import SETUPS, audited, crawl, until, via_proxy
from tests.support.redis_server import on_redis
from tests.support.site import RULES, Quota, Reply, in_turn, paced, status


def times(proxy, *hosts):
    return [hit.time for hit in proxy.page_hits if hit.headers["Host"] in hosts]


def least_gap(proxy, *hosts):
    return min(later - earlier for earlier, later in pairwise(times(proxy, *hosts)))


def pages_of(*hosts, count=3):
    return [f"http://{host}/{n}" for n in range(count) for host in hosts]


@pytest.fixture(params=["addon", "950", "redis"])
def proxied(request, site):
    if request.param == "redis":
        return via_proxy(SETUPS["950"], site) | on_redis(
            request.getfixturevalue("redis_server").url
        )
    return via_proxy(SETUPS[request.param], site)


GROUP = ("a.example.co.uk", "b.example.co.uk")


async def test_the_hosts_of_a_domain_keep_the_strictest_pace_between_them(site, proxied):
    site.robots = lambda hit: paced(0.2 if hit.headers["Host"] == GROUP[0] else 0.1)
    site.page = Reply(delay=0.05)
    apart = ("other.co.uk", "127.0.0.8", "127.0.0.9")

    async def work(spider):
        await spider.get(f"http://{GROUP[0]}/first")
        await spider.get(*pages_of(*GROUP, *apart))

    run = await crawl(work, proxied, pace_by="domain")
    assert len(run.responses) == 16
    assert least_gap(site, *GROUP) >= 0.2
    assert max(times(site, *apart)) < max(times(site, *GROUP))
    assert least_gap(site, *apart) < 0.1


async def test_a_pause_of_one_host_holds_its_group_and_is_named(site, proxied, tmp_path):
    site.routes["/limit"] = in_turn(status(429, Retry_After="0.6"), "fine")
    log = tmp_path / "audit"

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(f"http://{GROUP[0]}/limit"))
        await until(lambda: spider.events["host_paused"] and waiting(spider.crawler))
        (row,) = waiting(spider.crawler)
        assert (row.host, row.asked_by) == ("example.co.uk", f"Retry-After from http://{GROUP[0]}")
        await spider.get(*pages_of(GROUP[1], "other.co.uk", count=1))

    run = await crawl(work, proxied, pace_by="domain", audit_log=log)
    paused_at = times(site, GROUP[0])[0]
    assert times(site, GROUP[1])[0] - paused_at >= 0.6
    assert times(site, "other.co.uk")[0] < times(site, GROUP[1])[0]
    (event,) = run.events["host_paused"]
    expected = ("example.co.uk", f"http://{GROUP[0]}", "Retry-After")
    assert (event["host"], event["origin"], event["asked_by"]) == expected
    (line,) = audited(log, "pause")
    assert (line["pace_group"], line["origin"], line["asked_by"]) == expected


async def test_hosts_that_the_user_groups_share_a_pace_and_others_do_not(site, proxied):
    site.robots = paced(0.15)
    hosts = {"shop.example": {"pace_group": "one"}, "*.cdn.example": {"pace_group": "one"}}
    await crawl(pages_of("shop.example", "a.cdn.example", *GROUP), proxied, hosts=hosts)
    assert least_gap(site, "shop.example", "a.cdn.example") >= 0.15
    assert least_gap(site, *GROUP) < 0.15


async def test_a_large_group_does_not_hold_up_another_host(site, proxied):
    site.robots = lambda hit: paced(100) if "blogs" in hit.headers["Host"] else RULES

    async def work(spider):
        for url in pages_of(*(f"b{n}.blogs.example" for n in range(200)), count=1):
            spider.crawler.engine.crawl(scrapy.Request(url))
        await spider.get(*pages_of("fast.example", count=20))
        await until(lambda: len(spider.responses) == 21)
        await spider.crawler.engine.close_spider_async(reason="seen enough")

    await crawl(work, proxied, pace_by="domain", CONCURRENT_REQUESTS=2)
    assert len(site.pages) == 21
    assert len(site.robots_hits) < 12


SPELLINGS = {
    "draft 12": lambda left, reset: {"RateLimit": f'"api";a={left};w={math.ceil(reset)}'},
    "seconds": lambda left, reset: {"RateLimit-Remaining": left, "RateLimit-Reset": f"{reset:f}"},
    "Unix time": lambda left, reset: {
        "X-RateLimit-Remaining": left,
        "X-RateLimit-Reset": f"{time.time() + reset:f}",
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_a_stated_quota_is_kept_from_the_first_reply_on(site, setup, spelling):
    site.page = quota = Quota(10, 1 if spelling == "draft 12" else 0.5, SPELLINGS[spelling])
    run = await crawl(site.urls("/", 35), setup)
    assert len(run.responses) == len(quota.served) == 35
    assert [at for at in quota.refused if at > quota.served[0] + quota.seconds] == []


async def test_requests_in_flight_count_against_what_remains(site, lasting):
    site.page = Reply(headers=SPELLINGS["seconds"](3, 60), delay=0.05)

    async def work(spider):
        await spider.get(site.url)
        await spider.get(*site.urls("/", 12))

    await crawl(work, **lasting)
    assert site.most_in_flight in (2, 3)


async def test_a_reset_past_the_maximum_is_too_long_a_pause(site):
    site.page = Reply(headers=SPELLINGS["seconds"](0, 900))
    run = await crawl(site.urls("/", 3), CONCURRENT_REQUESTS=1)
    assert len(site.pages) == len(run.responses) == 1
    assert [error.decision.reason for error in run.errors] == ["backoff"] * 2


async def test_a_quota_on_a_cache_s_old_copy_is_ignored(site):
    site.page = Reply(headers={**SPELLINGS["seconds"](0, 3600), "Age": 40})
    run = await crawl(site.urls("/", 3), CONCURRENT_REQUESTS=1)
    assert len(run.responses) == 3


async def test_two_agents_on_one_host_keep_the_delay_of_the_one_that_has_it(site, setup):
    site.robots = "User-agent: slowbot\nCrawl-delay: 0.2\nDisallow: /private\n"
    agents = ["slowbot", "quickbot"] * 3
    work = [
        scrapy.Request(f"{site.url}/{agent}/{n}", headers={"User-Agent": agent})
        for n, agent in enumerate(agents)
    ]
    run = await crawl(work, setup, DOWNLOAD_DELAY=0.1, CLOSESPIDER_TIMEOUT=10)
    assert len(run.responses) == 6
    slow = [hit.time for hit in site.page_hits if "slowbot" in hit.path]
    assert min(later - earlier for earlier, later in pairwise(slow)) >= 0.2
