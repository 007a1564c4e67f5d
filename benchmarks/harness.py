"""Crawls in processes and projects of their own, and the robots.txt files that they read."""

import base64
import functools
import gzip
import json
import multiprocessing
import os
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import TextResponse
from scrapy.utils.project import get_project_settings

REAL_FILES = Path(__file__).parents[2] / "shared" / "data" / "real-robots.jsonl.gz"
STOCK = {"ROBOTSTXT_OBEY": True}
OURS = {"ADDONS": {"scrapy_robots_ttl.Addon": 100}}
IN_MEMORY = {**OURS, "ROBOTS_TTL_STORE": "memory"}
NO_SOCKETS = {"DOWNLOAD_HANDLERS": {"http": "benchmarks.harness.NoSockets"}}
QUIET = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
SPAWN = multiprocessing.get_context("spawn")


@functools.cache
def robots_files():
    """Real files where present, else generated ones. Any delay is cut to a second.

    Only files that allow the pages are taken, so that both sides fetch the same.
    """
    from scrapy_robots_ttl import RobotsTxt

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
    files = [re.sub(rb"(?i)(crawl-delay|request-rate):.*", b"Crawl-delay: 1", f) for f in files]
    return [body for body in files if RobotsTxt(body).check("/zq0", "scrapy")]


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


class AllAtOnce(scrapy.Spider):
    """Queues its URLs before the first is sent."""

    name = "benchmark"

    async def start(self):
        self.cpu_at_start = time.process_time()
        for url in self.urls:
            self.crawler.engine.crawl(scrapy.Request(url))
        return
        yield

    def parse(self, response):
        pass


def crawl(spider, settings, **attributes):
    """In a new project, since only a project has the default store. Once for each process."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("SCRAPY_SETTINGS_MODULE", None)
        Path("scrapy.cfg").write_text("[settings]\ndefault = benchmark_settings\n")
        lines = [f"{name} = {value!r}\n" for name, value in {**QUIET, **settings}.items()]
        Path("benchmark_settings.py").write_text("".join(lines))
        process = AsyncCrawlerProcess(get_project_settings())
        crawler = process.create_crawler(spider)
        process.crawl(crawler, **attributes)
        process.start()
        if process.bootstrap_failed or crawler.stats.get_value("log_count/ERROR"):
            raise RuntimeError("the crawl failed")
        has_default_store = "ADDONS" in settings and "ROBOTS_TTL_STORE" not in settings
        if has_default_store and not any(Path().glob(".scrapy/**/*.*")):
            print("WRONG FIGURES: the crawl did not use the default store.", flush=True)
    return crawler


def cpu_for_a_page(settings, urls, files=()):
    """In seconds, on all threads, from the first request to the end of the close."""
    crawler = crawl(AllAtOnce, settings, urls=urls, files=files)
    seconds = time.process_time() - crawler.spider.cpu_at_start
    stats = crawler.stats.get_stats()
    pages = stats["response_received_count"] - stats["robotstxt/response_count"]
    assert pages >= 0.99 * len(urls)  # stock reads a few of the real files differently
    return seconds / pages


def together(core, *jobs):
    """Run each (function, *arguments) in a new process, all at once and on one core.

    The kernel interleaves them every few milliseconds, so that whatever slows the machine slows
    each one's CPU time alike.
    """
    with ExitStack() as stack:
        futures = []
        for job in jobs:
            pool = ProcessPoolExecutor(1, SPAWN, os.sched_setaffinity, (0, {core}))
            futures.append(stack.enter_context(pool).submit(*job))
        return [future.result() for future in futures]


def milliseconds(**seconds):
    return ", ".join(f"{name} {value * 1e3:.2f} ms" for name, value in seconds.items())
