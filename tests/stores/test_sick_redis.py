"""RedisHostQueue when Redis is full, evicts keys, hangs or is old, and when a worker stalls."""

import re
import signal
import time

import pytest
import redis
import scrapy
from scrapy.utils.defer import deferred_from_coro
from scrapy_redis.dupefilter import RFPDupeFilter

from scrapy_robots_ttl._fleet import queue
from scrapy_robots_ttl._fleet.script import QueueScript
from tests.support.crawling import Recorder, crawl, crawl_together, logged, sleep, until
from tests.support.project import finish, wait_for
from tests.support.redis_server import on_redis
from tests.support.site import RULES, SILENCE, paced, status

KEY = "recorder:requests"
PREFIX = f"{KEY}:robots_ttl:v2:"


def stop(spider):
    deferred_from_coro(spider.crawler.engine.close_spider_async(reason="seen enough"))


def leaving(requests):
    async def work(spider):
        spider.crawler.engine.pause()
        for request in requests:
            spider.crawler.engine.crawl(request)
        stop(spider)

    return work


@pytest.fixture
def worker(redis_server):
    """With no store, whose own troubles are another test's."""
    return on_redis(redis_server.url)


class OwnFilter(RFPDupeFilter):
    def request_seen(self, request):
        return not self.server.sadd(self.key, request.url)


FILTERS = {"stock": "scrapy_redis.dupefilter.RFPDupeFilter", "own": f"{__name__}.OwnFilter"}


@pytest.mark.parametrize(("dupefilter", "dont_filter"), [("stock", 0), ("stock", 1), ("own", 0)])
async def test_a_full_redis_is_drained_and_the_crawl_goes_on(
    site, worker, client, caplog, dupefilter, dont_filter
):
    worker["DUPEFILTER_CLASS"] = FILTERS[dupefilter]

    class Parent(Recorder):
        def parse(self, response):
            if not response.url.endswith("child"):
                for _ in range(1 if dont_filter else 2):
                    yield scrapy.Request(response.url + "/child", dont_filter=dont_filter)

    padding = {"padding": "x" * 100_000}
    await crawl(leaving(scrapy.Request(url, meta=padding) for url in site.urls("/", 40)), **worker)
    client.config_set("maxmemory", client.info("memory")["used_memory"] - 3_000_000)
    await crawl([], spider=Parent, CONCURRENT_REQUESTS=2, **worker)
    assert len(site.pages) == len(set(site.pages)) == 80
    (warning,) = logged(caplog, "WARNING")
    assert "reached its maxmemory" in warning


async def test_a_redis_full_of_other_data_holds_start_back_until_it_has_room(
    site, fleet, client, caplog, monkeypatch
):
    """The store is in that Redis too, and a paced host needs it."""
    site.robots = paced(0.01)
    monkeypatch.setattr(queue, "_WARN_EVERY_SECONDS", 0.3)
    client.config_set("maxmemory", 1)
    read = []

    def urls():
        for url in site.urls("/", 20):
            read.append(url)
            yield url

    async def make_room():
        await until(lambda: len(logged(caplog, "WARNING")) >= 2)
        read_while_full = len(read)
        client.config_set("maxmemory", 0)
        return read_while_full

    _, read_while_full = await crawl_together(crawl(urls(), **fleet), make_room())
    assert read_while_full == 1
    assert len(site.pages) == len(set(site.pages)) == 20
    assert all("reached its maxmemory" in line for line in logged(caplog, "WARNING"))


@pytest.mark.logs_errors
@pytest.mark.parametrize("how", ["restart", "old snapshot", "flush"])
async def test_a_redis_that_loses_its_data_stops_the_crawl_and_says_what_is_lost(
    site, worker, redis_server, client, caplog, how
):
    site.robots = paced(100)

    async def work(spider):
        await spider.get(scrapy.Request(site.url + "/first"))
        if how == "old snapshot":
            await until(lambda: not client.keys(PREFIX + "taken:*"))
            client.save()
        for url in site.urls("/", 30):
            spider.crawler.engine.crawl(scrapy.Request(url))
        if how == "flush":
            client.flushall()
        else:
            redis_server.stop()
            redis_server.start()

    run = await crawl(work, **worker)
    assert run.stats["finish_reason"] == "robots_job_failed"
    (error,) = logged(caplog, "ERROR")
    assert re.search("has lost data.* should hold about 3[01] requests, and holds 0", error)
    assert run.stats["robots_ttl/lost/given_up"] in (30, 31)


async def test_another_worker_s_flush_is_not_taken_for_a_loss(site, worker):
    async def stay(spider):
        await spider.get(site.url + "/first")
        await crawl([], **{**worker, "SCHEDULER_PERSIST": False})
        await spider.get(site.url + "/second")

    run = await crawl(stay, **worker)
    assert run.stats["finish_reason"] == "finished"
    assert site.pages == ["/first", "/second"]


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    "acl", ["-@scripting", "-time", f"resetkeys ~{KEY} ~{KEY}:robots_ttl:format"]
)
async def test_a_redis_that_refuses_the_script_stops_the_start(site, worker, client, acl):
    client.execute_command(f"ACL SETUSER default {acl}")
    with pytest.raises(
        ValueError, match=r"Redis refuses RedisHostQueue: .*(permissions|can't|ACL)"
    ):
        await crawl([site.url], **worker)
    assert site.hits == []


@pytest.mark.logs_errors
async def test_a_redis_that_refuses_one_command_stops_the_crawl(site, worker, client, caplog):
    client.execute_command("ACL SETUSER default -zpopmin")
    run = await crawl([site.url], **worker)
    assert run.stats["finish_reason"] == "robots_job_failed"
    assert "Redis refuses RedisHostQueue" in logged(caplog, "ERROR")[0]
    client.execute_command("ACL SETUSER default +zpopmin")
    await crawl([], **worker)
    assert site.pages == ["/"]


async def test_a_worker_starts_on_a_full_redis_that_is_its_store_and_drains_it(site, fleet, client):
    site.robots = paced(0.01)
    await crawl(leaving(scrapy.Request(url) for url in site.urls("/", 5)), **fleet)
    client.config_set("maxmemory", 1)
    await crawl([], **fleet)
    assert len(site.pages) == 5


async def test_a_stop_stores_what_a_full_redis_has_refused(site, worker, client):
    await crawl([site.url + "/first"], **worker)
    client.config_set("maxmemory", 1)
    requests = [scrapy.Request(site.url + f"/{n}", dont_filter=bool(n)) for n in range(2)]
    await crawl(leaving(requests), **worker)
    await crawl([], CONCURRENT_REQUESTS=1, **worker)
    assert site.pages == ["/first", "/0", "/1"]


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("key", "when"),
    [
        ("due", "between runs"),
        ("lane:{origin}", "between runs"),
        ("counts", "between runs"),
        ("hosts", "in a run"),
        ("origins:{host}", "in a run"),
        ("lane:{origin}", "in a run"),
        ("counts", "in a run"),
    ],
)
async def test_an_evicted_key_is_repaired_and_any_loss_is_named(
    sites, worker, client, caplog, key, when
):
    site, other = sites(), sites()
    requests = [scrapy.Request(url) for url in site.urls("/", 5) + other.urls("/", 3)]

    async def evict(spider=None):
        assert client.delete(PREFIX + key.format(origin=site.url, host=site.host))

    await crawl(leaving(requests), **worker)
    if when == "between runs":
        await evict()
        run = await crawl([], **worker)
    else:
        run = await crawl(evict, **worker)
    assert len(other.pages) == 3
    if key.startswith("lane"):
        (said,) = logged(caplog, "ERROR")
        assert f"Requests lost: 5 of {site.url}." in said
        assert run.stats["robots_ttl/lost"] == 5
    else:
        (said,) = logged(caplog, "ERROR") + logged(caplog, "WARNING")
        assert len(site.pages) == 5
        assert "No request is known to be lost" in said


@pytest.mark.logs_errors
@pytest.mark.parametrize(
    ("key", "fetched", "message"),
    [
        ("kept", 3, "No request is known to be lost"),
        ("kept:{origin} starts", 0, "Requests lost: 3 of"),
    ],
)
async def test_evicted_kept_requests_are_found_or_named(
    site, worker, client, caplog, key, fetched, message
):
    site.robots = status(503)
    await crawl(site.urls("/", 3), keep=["unavailable"], hold=0, **worker)
    assert client.delete(PREFIX + key.format(origin=site.url))
    site.robots = RULES
    caplog.clear()
    await crawl([], **worker)
    assert len(site.pages) == fetched
    (said,) = logged(caplog, "ERROR") or logged(caplog, "WARNING")
    assert message in said


@pytest.mark.parametrize(
    ("policy", "maxmemory", "warnings"),
    [("allkeys-lru", 0, 0), ("volatile-lru", 10**9, 1), ("noeviction", 10**9, 0)],
)
async def test_a_policy_that_evicts_gets_a_warning_at_the_start(
    worker, client, caplog, policy, maxmemory, warnings
):
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", maxmemory)
    await crawl([], **worker)
    assert [policy in line for line in logged(caplog, "WARNING")] == [True] * warnings


def test_a_hung_redis_is_reported_and_ctrl_c_ends_the_worker(site, project, fleet, redis_server):
    site.robots = paced(0.05)
    project.spider(site.urls("/", 500), LOG_FILE="log", **fleet)
    process = project.start("crawl", "one")
    wait_for(lambda: len(site.pages) > 2)
    redis_server.process.send_signal(signal.SIGSTOP)
    hung_at = time.monotonic()
    wait_for(lambda: "The queue's Redis failed" in (project.path / "log").read_text())
    signalled_at = time.monotonic()
    process.send_signal(signal.SIGINT)
    finish(process)
    assert signalled_at - hung_at < 5
    assert time.monotonic() - signalled_at < 15


@pytest.mark.parametrize("dupefilter", FILTERS)
async def test_a_request_that_a_hung_redis_has_marked_as_seen_is_not_lost(
    site, worker, redis_server, caplog, dupefilter
):
    worker["DUPEFILTER_CLASS"] = FILTERS[dupefilter]

    async def work(spider):
        await spider.get(scrapy.Request(site.url + "/first"))
        redis_server.process.send_signal(signal.SIGSTOP)
        spider.crawler.engine.crawl(scrapy.Request(site.url + "/second"))
        redis_server.process.send_signal(signal.SIGCONT)

    await crawl(work, **worker)
    assert site.pages == ["/first", "/second"]
    assert len(logged(caplog, "WARNING")) == 1
    assert "The queue's Redis is back." in logged(caplog, "INFO")


async def test_a_worker_whose_reactor_stalls_still_shows_that_it_is_alive(site, worker, client):
    site.robots = SILENCE

    def alive_until():
        return client.zrange(PREFIX + "workers", 0, 0, withscores=True)[0][1]

    async def work(spider):
        spider.crawler.engine.crawl(scrapy.Request(site.url))
        await until(lambda: site.hits)
        before = alive_until()
        time.sleep(1.5)
        after = alive_until()
        stop(spider)
        assert after > before

    await crawl(work, **worker)


async def test_after_an_outage_the_other_workers_get_time_to_show_that_they_are_alive(
    site, worker, client, caplog
):
    await crawl(leaving([scrapy.Request(site.url + "/theirs")]), **worker)
    other_worker = QueueScript(client, KEY, "other")
    assert len(other_worker.run("pop", 1, -1)) > 2

    async def work(spider):
        client.config_set("min-replicas-to-write", 1)
        await until(lambda: "The queue's Redis failed" in caplog.text)
        client.config_set("min-replicas-to-write", 0)
        client.zadd(PREFIX + "workers", {"other": 0})  # as after a long outage
        await until(lambda: "The queue's Redis is back" in caplog.text)
        await sleep(0.1)
        stop(spider)

    await crawl(work, **worker)
    assert client.hlen(PREFIX + "taken:other") == 1
    assert site.hits == []


async def test_the_store_and_the_queue_need_no_hello_command(site, fleet, redis_server, caplog):
    """Redis 5 lacks it. scrapy-redis's own client needs telling, on redis-py 8.0 and 8.1."""
    redis_server.stop()
    redis_server.start("--rename-command", "HELLO", "")
    site.robots = paced(0.01)
    await crawl(site.urls("/", 2), REDIS_PARAMS={"protocol": 2}, **fleet)
    assert len(site.pages) == 2
    assert logged(caplog, "WARNING") == []
    with redis.Redis.from_url(redis_server.url, protocol=2) as client:
        assert client.keys("robots_ttl:record:*")


@pytest.mark.logs_errors
@pytest.mark.parametrize("user", ["the store", "the queue"])
async def test_a_cluster_is_refused_by_name(redis_server, client, user):
    if client.info()["redis_version"] < "7":
        pytest.skip("an older Redis cannot be told which port its cluster bus is to take")
    redis_server.restart_as_cluster()
    url = redis_server.url
    settings = {"the store": {"store": url}, "the queue": on_redis(url)}[user]
    with pytest.raises(ValueError, match=r"(part of a|cannot use a Redis) cluster"):
        await crawl([], **settings)
