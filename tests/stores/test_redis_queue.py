"""RedisHostQueue under the real scrapy-redis scheduler."""

import ast
import threading
import time

import pytest
import scrapy
from scrapy.utils.defer import deferred_from_coro
from scrapy_redis.queue import FifoQueue, PriorityQueue
from scrapy_redis.spiders import RedisSpider

from scrapy_robots_ttl import waiting
from scrapy_robots_ttl._fleet.script import QueueScript
from tests.support.crawling import Recorder, at, crawl, crawl_together, logged, sleep, until
from tests.support.redis_server import on_redis
from tests.support.site import RULES, SILENCE, Reply, in_turn, paced, status

KEY = "recorder:requests"


def stop(spider):
    deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))


async def test_hosts_that_are_not_due_stay_in_redis_and_hold_up_no_other(sites, setup, fleet):
    slow, silent, down, fast = sites(paced(100)), sites(SILENCE), sites(status(503)), sites()
    expected = {(slow.host, 39, "pace"), (silent.host, 40, "rules"), (down.host, 40, "outage")}

    async def work(spider):
        for url in (url for site in (slow, silent, down, fast) for url in site.urls("/", 40)):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: len(spider.responses) == 41)
        await until(
            lambda: {(w.host, w.requests, w.reason) for w in waiting(spider.crawler)} == expected
        )
        stop(spider)

    run = await crawl(work, setup, CONCURRENT_REQUESTS=2, timeout=100, **fleet)
    assert run.stats["scheduler/dequeued/redis"] == 41 + 2
    assert run.errors == []


@pytest.mark.parametrize("has_store", [True, False])
async def test_workers_keep_one_pace_and_fetch_each_url_once_by_priority(site, fleet, has_store):
    site.robots = paced(0.1)
    settings = fleet if has_store else {**fleet, "ROBOTS_TTL_STORE": None}

    async def seed(spider):
        for n in (3, 9, 1, 7, 5, 8, 2, 0, 4, 6):
            spider.crawler.engine.crawl(scrapy.Request(f"{site.url}/{n}", priority=n))

    async def join(spider):
        await until(lambda: site.hits)

    await crawl_together(*(crawl(work, **settings) for work in (seed, join, join)))
    assert site.pages == [f"/{n}" for n in range(9, -1, -1)]
    assert min(site.gaps) >= 0.1
    assert site.most_in_flight == 1


@pytest.mark.parametrize("stock", [PriorityQueue, FifoQueue])
async def test_requests_under_the_stock_queue_s_key_are_taken_over(site, fleet, client, stock):
    async def work(spider):
        queue = stock(client, spider, KEY)
        for urls in (site.urls("/early", 250), site.urls("/late", 3)):
            for url in urls:
                queue.push(scrapy.Request(url))
            await until(lambda: urls[-1].removeprefix(site.url) in site.pages)  # noqa: B023

    await crawl(work, **fleet)
    assert len(site.pages) == len(set(site.pages)) == 253
    assert not client.exists(KEY)


@pytest.mark.logs_errors
async def test_a_newer_format_is_refused_untouched(site, fleet, client):
    client.mset(
        {f"{KEY}:robots_ttl:format": 4, f"{KEY}:robots_ttl:new": "x", "recorder:dupefilter": "x"}
    )
    with pytest.raises(ValueError, match="newer format"):
        await crawl([site.url], **{**fleet, "SCHEDULER_PERSIST": False})
    assert len(client.keys("recorder:*")) == 3
    assert site.hits == []


@pytest.mark.parametrize(
    "how", [{"SCHEDULER_FLUSH_ON_START": True}, {"SCHEDULER_PERSIST": False}], ids=str
)
async def test_a_flush_removes_this_spider_s_keys_and_no_others(site, fleet, client, how):
    site.robots = paced(200)

    async def leave_some(spider):
        for url in site.urls(f"/{spider.name}", 3):
            spider.crawler.engine.crawl(scrapy.Request(url))
        await sleep(0.3)
        stop(spider)

    async def leave_none(spider):
        await sleep(0.1)
        stop(spider)

    for name in ("r*", "recorder", "r*x"):
        await crawl(leave_some, attributes={"name": name}, **fleet)
    before = set(client.keys())
    await crawl(leave_none, attributes={"name": "r*"}, **{**fleet, **how})
    ours = {key for key in before if key.startswith(b"r*:")}
    assert {key for key in client.scan_iter() if not key.startswith(b"r*:")} == before - ours
    assert len(ours) > 6
    empty_index = {b"format", b"counts", b"kept", b"workers"}
    left = {key.rpartition(b":")[2] for key in ours if client.exists(key)}
    assert left == (empty_index if "SCHEDULER_FLUSH_ON_START" in how else set())


@pytest.mark.parametrize("trouble", ["restart", "script flush", "full"])
async def test_trouble_in_redis_loses_nothing(site, fleet, redis_server, client, trouble, caplog):
    persistent = ("--appendonly", "yes", "--appendfsync", "always")
    redis_server.stop()
    redis_server.start(*persistent)
    site.robots, site.page = (
        paced(0.02),
        in_turn(
            *["fine"] * 5, Reply(status=302, headers={"Location": "/moved"}, delay=0.2), "fine"
        ),
    )

    async def work(spider):
        for url in site.urls("/", 20):
            spider.crawler.engine.crawl(scrapy.Request(url))
        await until(lambda: len(site.pages) == 6)
        if trouble == "restart":
            redis_server.stop()
            await until(lambda: "The queue's Redis failed" in caplog.text)
            redis_server.start(*persistent)
        elif trouble == "full":
            client.config_set("maxmemory", 1)
            await until(lambda: "The queue's Redis failed" in caplog.text)
            client.config_set("maxmemory", 0)
        else:
            client.script_flush()

    run = await crawl(work, **fleet)
    assert sorted(site.pages) == sorted(["/moved", *(f"/{n}" for n in range(20))])
    assert len(run.responses) == 20
    assert min(site.gaps) >= 0.02


async def test_a_redis_spider_reads_new_start_urls_while_a_slow_host_waits(sites, fleet, client):
    slow, fast = sites(paced(200)), sites()

    class Fed(RedisSpider, Recorder):
        name = "recorder"

        def parse(self, response):
            if response.url.startswith(slow.url):
                client.rpush("recorder:start_urls", f'{{"url": "{fast.url}/late"}}')
            else:
                stop(self)

    client.rpush("recorder:start_urls", *(f'{{"url": "{url}"}}' for url in slow.urls("/", 3)))
    await crawl([], at(950), spider=Fed, **fleet)
    assert len(slow.pages) == 1
    assert fast.pages == ["/late"]


async def test_under_the_stock_queue_a_warning_names_ours(sites, redis_server, caplog):
    slow, fast = sites(paced(0.1)), sites()
    urls = [*fast.urls("/", 3), *slow.urls("/", 10)]
    await crawl(
        lambda spider: spider.get(*urls), CONCURRENT_REQUESTS=3, **on_redis(redis_server.url, None)
    )
    (warning,) = logged(caplog, "WARNING")
    assert "SCHEDULER_QUEUE_CLASS = 'scrapy_robots_ttl.RedisHostQueue'" in warning


async def test_a_redis_spider_s_idle_time_counts_from_its_last_start_url(site, fleet, client):
    site.robots = paced(0.7)

    class Fed(RedisSpider, Recorder):
        name, max_idle_time, read_at = "recorder", 1, []

        def make_request_from_data(self, data):
            self.read_at.append(int(time.time()))
            return scrapy.Request(data.decode())

        def parse(self, response):
            if len(site.pages) == 3:
                client.rpush("recorder:start_urls", site.url + "/late")

    client.rpush("recorder:start_urls", *site.urls("/", 4))
    run = await crawl([], spider=Fed, **fleet)
    assert len(site.pages) == 5
    assert run.spider_idle_start_time >= run.read_at[-1] - 1


@pytest.mark.parametrize("trouble", [status(503), SILENCE], ids=["503", "silence"])
async def test_an_origin_s_outage_does_not_hold_up_another_port_of_its_host(sites, fleet, trouble):
    down = sites(trouble)
    healthy = sites(host=down.host)

    async def work(spider):
        for url in down.urls("/", 10):
            spider.crawler.engine.crawl(spider.request(url))
        await until(lambda: down.hits)
        await spider.get(*healthy.urls("/", 10))
        stop(spider)

    run = await crawl(work, timeout=100, hold=100, **fleet)
    assert len(healthy.pages) == 10
    assert run.stats["scheduler/dequeued/redis"] == 10 + 1


async def test_a_request_that_waited_for_its_rules_waits_for_the_host_s_turn(site, fleet, client):
    """Meanwhile another worker has taken the host, for another origin. There is no store."""
    site.robots = Reply(paced(0.2), delay=0.2)
    other_worker = QueueScript(client, KEY, "other")
    ended = []

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(site.url))
        await until(lambda: site.hits)
        other_worker.run("hold", site.host, "pace")
        await sleep(0.5)
        ended.append(time.monotonic())
        other_worker.run("set_pace", site.host, 200, "pace", 200, "")

    await crawl(work, **{**fleet, "ROBOTS_TTL_STORE": None})
    assert site.page_hits[0].time >= ended[0] + 0.2


async def test_a_worker_keeps_the_delay_that_another_read_at_another_origin(site, fleet, client):
    other_worker = QueueScript(client, KEY, "other")
    other_worker.run("set_pace", site.host, 0, "pace", 150, f"https://{site.host}")
    await crawl(site.urls("/", 4), **fleet)
    assert min(site.gaps[1:]) >= 0.15  # the first request let go of the host to wait for rules


async def test_a_worker_waits_for_scheduler_idle_before_close(site, fleet, client):
    """The second request comes more than the idle time after the start, but not after the first."""
    queue = PriorityQueue(client, Recorder(), KEY)

    async def produce():
        for path in ("/first", "/second"):
            await sleep(1.2)
            queue.push(scrapy.Request(site.url + path))

    await crawl_together(crawl([], SCHEDULER_IDLE_BEFORE_CLOSE=2, **fleet), produce())
    assert site.pages == ["/first", "/second"]
    assert time.monotonic() - site.hits[-1].time >= 2


class TextSerializer:
    @staticmethod
    def dumps(fields):
        return ascii(fields) + " # \N{LATIN SMALL LETTER E WITH ACUTE}"

    @staticmethod
    def loads(text):
        assert text.endswith("\N{LATIN SMALL LETTER E WITH ACUTE}")
        return ast.literal_eval(text)


@pytest.mark.parametrize(
    "settings",
    [
        {"SCHEDULER_SERIALIZER": TextSerializer},
        {"SCHEDULER_SERIALIZER": TextSerializer, "REDIS_ENCODING": "latin-1"},
        {"SCHEDULER_QUEUE_KEY": "queue of %(spider)s", "SCHEDULER_DUPEFILTER_KEY": "seen"},
    ],
    ids=["text", "text in latin-1", "pickle and other keys"],
)
async def test_a_client_that_decodes_its_replies_works_in_every_run(site, fleet, settings):
    site.robots = RULES + "Disallow: /kept\n"
    job = {**fleet, **settings, "REDIS_DECODE_RESPONSES": True, "ROBOTS_TTL_STORE": None}
    first = await crawl([site.url + "/page", site.url + "/kept"], keep=["disallowed"], **job)
    assert first.stats["finish_reason"] == "robots_kept"
    site.robots = RULES
    await crawl([], **job)
    assert site.pages == ["/page", "/kept"]


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"SCHEDULER_SERIALIZER": "math"}, "lacks loads"),
        ({"ITEM_PIPELINES": {"tests.stores.test_redis_queue.FailsToOpen": 1}}, "cannot open"),
    ],
    ids=["in the queue", "after the queue"],
)
async def test_an_error_at_start_up_leaves_no_thread_of_the_queue(fleet, settings, message):
    with pytest.raises(ValueError, match=message):
        await crawl([], **fleet, **settings)
    assert "robots-ttl-queue" not in [thread.name for thread in threading.enumerate()]


class FailsToOpen:
    def open_spider(self):
        raise ValueError("it cannot open")


async def test_a_retry_that_asks_to_skip_the_filter_once_is_sent_and_its_copies_are_not(
    site, fleet
):
    """As Scrapy 2.20 marks a retry."""

    async def work(spider):
        await spider.get(scrapy.Request(site.url))
        await spider.get(scrapy.Request(site.url, meta={"skip_dupefilter_once": True}))
        spider.crawler.engine.crawl(spider.responses[-1].request.copy())

    await crawl(work, **fleet)
    assert site.pages == ["/", "/"]
