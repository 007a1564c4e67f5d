"""Crawls in processes of their own, and the robots.txt files that they read."""

import base64
import functools
import gzip
import json
import multiprocessing
import os
import random
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import TextResponse

REAL_FILES = Path(__file__).parents[2] / "shared" / "data" / "real-robots.jsonl.gz"
STOCK = {"ROBOTSTXT_OBEY": True}
OURS = {"ADDONS": {"scrapy_robots_ttl.Addon": 100}}
CRAMPED = {**OURS, "ROBOTS_TTL_CACHE_BYTES": 1024 * 1024}
QUIET = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}


def alone(position):
    return {"DOWNLOADER_MIDDLEWARES": {"scrapy_robots_ttl.RobotsTTLMiddleware": position}}


@functools.cache
def robots_files():
    """Real files where present, else generated ones. Any delay is cut to a second."""
    if REAL_FILES.exists():
        with gzip.open(REAL_FILES) as lines:
            files = [base64.b64decode(json.loads(line)["robots_b64"]) for line in lines]
    else:
        dice = random.Random(1)
        files = [
            b"User-agent: *\n"
            + b"Crawl-delay: 1\n" * (n % 8 == 0)
            + b"".join(b"Disallow: /d%d/\n" % dice.randrange(10**9) for _ in range(n % 100))
            for n in range(1000)
        ]
    return [re.sub(rb"(?i)(crawl-delay|request-rate):.*", b"Crawl-delay: 1", f) for f in files]


class NoSockets:
    """A download handler: host ``h<n>.invalid`` serves file n, made distinct by a comment."""

    lazy = False

    def __init__(self, files):
        self.files = files

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.spider.files)

    async def download_request(self, request):
        body = b"A page"
        if request.url.endswith("/robots.txt"):
            number = int(request.url.partition(".")[0].removeprefix("http://h"))
            body = self.files[number % len(self.files)] + b"\n# %d\n" % number
        return TextResponse(request.url, body=body, encoding="utf-8")

    async def close(self):
        pass


NO_SOCKETS = {"DOWNLOAD_HANDLERS": {"http": NoSockets}}


class AllAtOnce(scrapy.Spider):
    """Queues its requests before the first is sent."""

    name = "benchmark"
    requests = ()

    async def start(self):
        for request in self.requests:
            self.crawler.engine.crawl(request)
        return
        yield

    def parse(self, response):
        pass


def crawl(spider, settings, **attributes):
    process = AsyncCrawlerProcess({**QUIET, **settings})
    crawler = process.create_crawler(spider)
    process.crawl(crawler, **attributes)
    process.start()
    if process.bootstrap_failed or crawler.stats.get_value("log_count/ERROR"):
        raise RuntimeError("the crawl failed")
    return crawler


def together(*jobs, one_core=False):
    """Run each (function, *arguments) in a new process, all at once.

    On *one_core* the kernel interleaves them every few milliseconds, so that
    whatever slows the machine slows each one's CPU time alike.
    """
    context = multiprocessing.get_context("spawn")
    pools = [ProcessPoolExecutor(1, context, _pin if one_core else None) for _ in jobs]
    try:
        futures = [pool.submit(*job) for pool, job in zip(pools, jobs, strict=True)]
        return [future.result() for future in futures]
    finally:
        for pool in pools:
            pool.shutdown()


@contextmanager
def running(*jobs):
    """Each (function, *arguments) in a new process, which is killed at the end of the block."""
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=function, args=arguments) for function, *arguments in jobs]
    for process in processes:
        process.start()
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()


def _pin():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def resident_mib():
    """It reads /proc, so it needs Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def report(what, value, target=""):
    print(f"  {what:<62} {value}" + (f"   [{target}]" if target else ""), flush=True)


def at_most(value, limit):
    return f"at most {limit}: {'met' if value <= limit else 'MISSED'}"


def at_least(value, limit):
    return f"at least {limit}: {'met' if value >= limit else 'MISSED'}"
