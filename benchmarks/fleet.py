"""Workers on scrapy-redis, and the queue's script with bare clients."""

import os
import random
import shutil
import statistics
import threading
import time
from contextlib import closing
from pathlib import Path

import redis
import scrapy
from scrapy_redis.queue import PriorityQueue

from scrapy_robots_ttl._fleet.script import ID_LENGTH, QueueScript, new_id
from scrapy_robots_ttl._origin import host_of, origin_of
from tests.support.project import wait_for
from tests.support.redis_server import on_redis
from tests.support.site import Site, paced, status

from .harness import alone, at_least, at_most, crawl, report, running, together
from .pace import FAST_PAGES, NOBODY, Company, neighbourhood, rate_of, redis_url

KEY = "fleet:requests"
#: Four workers must not be limited by this machine's CPU.
RESPONSE_SECONDS = 0.3


class Worker(scrapy.Spider):
    """Opens, reports, and stays open. The queue is filled once every worker is there."""

    name = "fleet"

    async def start(self):
        self.crawler.signals.connect(self.stay, scrapy.signals.spider_idle)
        redis.Redis.from_url(self.settings["REDIS_URL"]).incr("ready")
        return
        yield

    def stay(self):
        raise scrapy.exceptions.DontCloseSpider

    def parse(self, response):
        pass


def work(url, ours=True):
    queue = on_redis(url) if ours else on_redis(url, queue=None)
    crawl(Worker, {**alone(950), **queue, "ROBOTS_TTL_STORE": url, "LOG_LEVEL": "CRITICAL"})


def push(lanes, origin, host, score, data):
    lanes.change("push", origin, host, score, new_id(), "", data, "", 0)


def fill(url, workers, urls, ours=True):
    """Shuffled, and all in one transaction."""
    client, dice = redis.Redis.from_url(url), random.Random(1)
    with client.pipeline() as together_with:
        stock, lanes = (
            PriorityQueue(together_with, Worker(), KEY),
            QueueScript(together_with, KEY, "", print),
        )
        for one in urls:
            request = scrapy.Request(one, priority=dice.randrange(10**6))
            if ours:
                origin, data = origin_of(one), stock.serializer.dumps(request.to_dict())
                push(lanes, origin, host_of(origin), -request.priority, data)
            else:
                stock.push(request)
        wait_for(lambda: client.get("ready") == b"%d" % workers)
        together_with.execute()


def fast_rate(workers, company, ours=True):
    with redis_url() as url, neighbourhood(company, RESPONSE_SECONDS) as (fast, others):
        urls = [
            u
            for site in fast + others
            for u in site.urls("/", FAST_PAGES if site in fast else company.urls)
        ]
        filler = threading.Thread(target=fill, args=(url, workers, urls, ours))
        filler.start()
        return rate_of(fast, others, *[(work, url, ours)] * workers)


def neighbours(workers):
    rate = fast_rate(workers, NOBODY)
    report(f"{workers} workers: five fast hosts alone", f"{rate:.0f} pages/s")
    for what, company in (
        ("20 slow hosts", Company([paced(10)] * 20)),
        ("one slow host with 10,000 URLs", Company([paced(10)], 10_000)),
    ):
        share = fast_rate(workers, company) / rate
        stock = fast_rate(workers, company, ours=False) / rate
        report(
            f"  beside {what}; with the stock queue",
            f"{share:.2f}; {stock:.2f}",
            at_least(share, 0.9),
        )


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def pace_and_idling(workers):
    delay = 0.2
    with (
        redis_url() as url,
        closing(Site("127.0.0.1", paced(delay))) as site,
        closing(Site("127.0.0.2", paced(200))) as slow,
        closing(Site("127.0.0.3", status(503))) as down,
        running(*[(work, url)] * workers) as processes,
    ):
        fill(url, workers, site.urls("/", 40) + slow.urls("/", 40))
        wait_for(lambda: len(site.pages) == 40)
        over = sorted((gap - delay) * 1e3 for gap in site.gaps)
        met = at_most(over[-1], 100) + "; " + at_least(over[0], 0)
        report("  gaps over the delay: least, most", f"{over[0]:.0f}, {over[-1]:.0f} ms", met)

        before = list(map(cpu_seconds, processes))
        time.sleep(10)
        share = max(cpu_seconds(p) - b for p, b in zip(processes, before, strict=True)) * 10
        report("  CPU of a worker with nothing due", f"{share:.1f}%", at_most(share, 2))

        lags = []
        for n in range(5):
            time.sleep(0.3 + 0.07 * n)
            fill(url, workers, [f"{site.url}/pushed{n}"])
            pushed = time.monotonic()
            wait_for(lambda: len(site.pages) == 41 + n)  # noqa: B023
            lags.append(site.hits[-1].time - pushed)
        report("  longest wait for another's push", f"{max(lags):.2f} s", at_most(max(lags), 1))

        fill(url, workers, down.urls("/", 300))
        wait_for(lambda: down.hits)
        time.sleep(8.5)  # one worker tries at 0, 1, 3 and 7 s
        report(
            "  tries of a failing robots.txt in 8.5 s", len(down.hits), at_most(len(down.hits), 4)
        )


def filled(client, key, origins, each, group=None):
    """Each origin is a host of its own, unless all are of one *group*."""
    with client.pipeline(transaction=False) as pipe:
        lanes = QueueScript(pipe, key, "filler", print)
        for n in range(origins):
            host = group or f"h{n}"
            lanes.change("set_pace", host, 0, "free", 0, "")
            for _ in range(each):
                push(lanes, f"http://h{n}", host, 0, bytes(300))
        pipe.execute()


def cost_of_a_pop():
    with redis_url() as url, redis.Redis.from_url(url) as client:
        filled(client, "few", 100, 50)
        filled(client, "many", 100_000, 2)
        filled(client, "group", 10_000, 2, "group")
        queues = [QueueScript(client, key, "worker", print) for key in ("few", "many", "group")]
        stock = PriorityQueue(client, Worker(), "stock")
        for n in range(4000):
            stock.push(scrapy.Request(f"http://h.invalid/{n}"))
        times = [[], [], [], []]
        client.config_resetstat()
        for _ in range(3000):
            for pop, spent in zip(
                [*(lambda q=q: q.ask("pop", 1)[5] for q in queues), stock.pop], times, strict=True
            ):
                start = time.perf_counter()
                pop()
                spent.append(time.perf_counter() - start)
        few, many, grouped, theirs = map(statistics.median, times)
        calls = client.info("commandstats")["cmdstat_evalsha"]["calls"] / 9000
    report("round trips a pop", f"{calls:.0f}", at_most(calls, 1))
    report(
        "a pop, 100,000 / 100 hosts",
        f"{many * 1e6:.0f} / {few * 1e6:.0f} us = {many / few:.2f}",
        at_most(many / few, 1.5),
    )
    report("  / the stock queue's pop, which also decodes", f"{many / theirs:.2f}")
    ratio = grouped / few
    report("a pop, one host of 10,000 origins / 100 hosts", f"{ratio:.2f}", at_most(ratio, 1.5))


def drain(url, first, count):
    """Bare clients, each with its own connection. They pop and confirm until nothing is left."""
    taken = []

    def client(name):
        lanes = QueueScript(redis.Redis.from_url(url), KEY, name, print)
        while len(reply := lanes.ask("pop", 1)) > 2:
            taken.append(reply[-1][:ID_LENGTH])
            lanes.change("done", reply[-1][:ID_LENGTH])

    threads = [
        threading.Thread(target=client, args=(f"w{n}",)) for n in range(first, first + count)
    ]
    start = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return taken, time.monotonic() - start


def hundred_workers():
    def redis_cpu():
        return client.info("cpu")["used_cpu_user"] + client.info("cpu")["used_cpu_sys"]

    with redis_url() as url, redis.Redis.from_url(url) as client:
        filled(client, KEY, 1000, 40)
        before = redis_cpu()
        results = together((drain, url, 0, 50), (drain, url, 50, 50))
        cpu = redis_cpu() - before
    taken = [one for ids, _ in results for one in ids]
    assert len(taken) == len(set(taken)) == 40_000
    rate = len(taken) / max(seconds for _, seconds in results)
    report("100 bare clients: pops a second, each once and confirmed", f"{rate:,.0f}")
    report("  for each second of Redis's own CPU", f"{len(taken) / cpu:,.0f}")


def run():
    if not shutil.which("redis-server"):
        report("skipped", "it needs redis-server")
        return
    for workers in (2, 4):
        neighbours(workers)
        pace_and_idling(workers)
    cost_of_a_pop()
    hundred_workers()
