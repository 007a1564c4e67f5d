"""One paced name with many origins, on both queues. A proxy serves them all."""

import pytest
import scrapy
from scrapy.utils.defer import deferred_from_coro

from scrapy_robots_ttl._pace.host import MAX_ORIGINS_LOADING
from scrapy_robots_ttl._pace.host_lanes import HostLanes
from tests.support.crawling import crawl, sleep, until
from tests.support.site import RULES, SILENCE, paced, status

ORIGINS = [f"http://blog{n}.example.com" for n in range(30)]
BY_DOMAIN = {"pace_by": "domain", "CONCURRENT_REQUESTS": 100}


def queue_all(spider, proxy, urls):
    for url in urls:
        spider.crawler.engine.crawl(scrapy.Request(url, meta={"proxy": proxy.url}))


def stop(spider):
    deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))


async def test_only_a_few_origins_of_a_name_wait_for_their_rules_at_once(site, lasting):
    async def work(spider):
        queue_all(spider, site, ORIGINS[:1])
        await until(lambda: spider.responses)  # the name is now known to have no pace
        site.robots = SILENCE
        site.hits.clear()
        queue_all(spider, site, ORIGINS[1:])
        await until(lambda: len(site.hits) >= MAX_ORIGINS_LOADING)
        await sleep(0.2)
        stop(spider)

    run = await crawl(work, **BY_DOMAIN, **lasting)
    assert len(site.robots_hits) == MAX_ORIGINS_LOADING
    dequeued = run.stats["scheduler/dequeued"] + run.stats["scheduler/dequeued/redis"]
    assert dequeued == 1 + MAX_ORIGINS_LOADING


async def test_origins_in_an_outage_leave_room_for_the_others(site, lasting):
    down, healthy = ORIGINS[:20], ORIGINS[20:]
    site.robots = lambda hit: status(503) if hit.target.startswith(tuple(down)) else RULES

    async def work(spider):
        queue_all(spider, site, [f"{origin}/{n}" for n in range(3) for origin in ORIGINS])
        await until(lambda: len(spider.responses) == 3 * len(healthy))
        site.robots = RULES

    run = await crawl(work, hold=100, **BY_DOMAIN, **lasting)
    assert len(run.responses) == 3 * len(ORIGINS)


def leaving(proxy, urls):
    async def work(spider):
        spider.crawler.engine.pause()
        queue_all(spider, proxy, urls)
        stop(spider)

    return work


async def test_a_queue_filled_by_host_resumes_whole_at_one_pace_for_the_domain(site, lasting):
    site.robots = paced(0.03)
    urls = [f"{origin}/{n}" for origin in ORIGINS[:8] for n in range(2)]
    await crawl(leaving(site, urls), **lasting)
    await crawl([], **BY_DOMAIN, **lasting)
    assert sorted(hit.target for hit in site.page_hits) == urls
    assert min(site.gaps) >= 0.03


async def test_a_queue_filled_by_domain_resumes_whole_at_each_host_s_own_pace(site, lasting):
    slow, urls = ORIGINS[0], [f"{origin}/{n}" for origin in ORIGINS[:4] for n in range(3)]
    site.robots = lambda hit: paced(0.5) if hit.target.startswith(slow) else RULES
    await crawl(leaving(site, urls), **BY_DOMAIN, **lasting)
    await crawl([], **lasting)
    assert sorted(hit.target for hit in site.page_hits) == urls
    assert all(hit.target.startswith(slow) for hit in site.page_hits[-2:])


async def test_a_quota_keeps_a_name_s_requests_in_the_queue_until_it_resets(site, lasting):
    window = {"ends": 0, "left": 0}

    def five_a_second(hit):
        if hit.time >= window["ends"]:
            window.update(ends=hit.time + 1, left=5)
        window["left"] -= 1
        if window["left"] < 0:
            return status(429)
        return status(200, RateLimit_Remaining=window["left"], RateLimit_Reset=1)

    async def work(spider):
        queue_all(spider, site, [ORIGINS[0] + "/first"])
        await until(lambda: spider.responses)
        queue_all(spider, site, [f"{origin}/{n}" for origin in ORIGINS[:2] for n in range(4)])

    site.page = five_a_second
    run = await crawl(work, **BY_DOMAIN, **lasting)
    assert len(run.responses) == len(site.pages) == 9


@pytest.mark.parametrize("count", [10, 1000])
def test_a_pop_looks_at_one_lane_however_many_wait(count):
    lanes, looked_at = HostLanes(), []

    def must_wait(lane):
        looked_at.append(lane)
        return lane.startswith("down")

    for name in [*(f"down {n}" for n in range(count)), *(f"up {n}" for n in range(count))]:
        lanes.place(name, 0)
    lanes.first(must_wait)
    looked_at.clear()
    for _ in range(3 * count):
        lanes.place(lanes.first(must_wait), 0)
    assert looked_at == [f"up {n}" for n in range(count)] * 3
