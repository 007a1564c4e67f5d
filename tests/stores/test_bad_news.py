"""Workers share an outage, a pause and a raised delay through their store."""

import itertools
from contextlib import closing

import scrapy

from scrapy_robots_ttl.stores._redis import RedisStore
from tests.support.crawling import crawl, crawl_together, logged, sleep, until
from tests.support.site import RULES, in_turn, paced, status


async def test_a_failing_robots_txt_gets_one_worker_s_retries(site, store_url):
    site.robots = in_turn(status(503), status(503), RULES)
    runs = await crawl_together(*(crawl([f"{site.url}/{n}"], store=store_url) for n in range(4)))
    waits = [b.time - a.time for a, b in itertools.pairwise(site.robots_hits)]
    assert len(waits) == 2
    assert waits[0] > 0.95
    assert waits[1] > 1.95
    assert sorted(site.pages) == ["/0", "/1", "/2", "/3"]
    assert [len(run.events["rules_unavailable"]) for run in runs] == [1] * 4


async def test_a_pause_holds_for_a_worker_that_was_not_told_by_the_site(site, store_url):
    site.routes["/told"] = in_turn(status(429, Retry_After="1.5"), "fine")

    async def told(spider):
        await until(lambda: site.pages)
        await spider.get(site.url + "/told")

    async def other(spider):
        await spider.get(site.url + "/before")
        await until(lambda: "/told" in site.pages)
        await sleep(0.8)
        await spider.get(site.url + "/after")

    async def late():
        await until(lambda: "/told" in site.pages)
        await sleep(0.3)
        await crawl([site.url + "/late"], store=store_url)

    await crawl_together(crawl(told, store=store_url), crawl(other, store=store_url), late())
    assert site.pages[:2] == ["/before", "/told"]
    assert len(site.pages) == 5
    assert site.gaps[1] >= 1.5


async def test_a_raised_delay_reaches_a_worker_whose_copy_is_in_date(site, store_url):
    async def patient(spider):
        await spider.get(site.url + "/before")
        site.robots = paced(0.3)
        await sleep(0.1)
        await crawl([site.url + "/finder"], store=store_url, seconds=0.1)
        fetches = len(site.robots_hits)
        await sleep(0.8)
        await spider.get(*site.urls("/after", 3))
        assert len(site.robots_hits) == fetches

    run = await crawl(patient, store=store_url)
    assert min(site.gaps[1:]) >= 0.3
    assert len(run.events["rules_changed"]) == 1


async def test_a_fleet_s_paced_hosts_wait_while_redis_is_away(
    sites, fleet, redis_server, client, caplog
):
    site, free = sites(paced(0.2)), sites()
    started = []

    async def work(spider):
        async def download(url):  # past the queue, as a media pipeline does
            await spider.crawler.engine.download_async(scrapy.Request(url))

        await download(site.url + "/before")
        started.append(spider)
        await until(lambda: redis_server.process.poll())
        await download(free.url)
        for url in site.urls("/after", 2):
            await download(url)

    async def outage():
        await until(lambda: len(started) == 3)
        client.save()
        redis_server.stop()
        await until(lambda: len(free.pages) == 3)
        await sleep(1)
        pages = list(site.pages)
        redis_server.start()
        return pages

    *_, pages_in_outage = await crawl_together(*(crawl(work, **fleet) for _ in range(3)), outage())
    assert pages_in_outage == ["/before"] * 3
    assert len(site.pages) == 9
    assert min(site.gaps) >= 0.2
    assert sum("hosts that have a pace wait" in line for line in logged(caplog, "WARNING")) == 3


def test_leases_and_pauses_work_in_a_full_redis(redis_server, client):
    with closing(RedisStore(redis_server.url)) as store:
        client.config_set("maxmemory", 1)
        assert store.acquire("pace a", "me", 60) == 0
        store.release("pace a", "me", 30)
        assert 20 < store.acquire("pace a", "you", 60) < 31
        store.post(b"pause", 60)
        assert [data for data, _ in store.notices()] == [b"pause"]
