"""By the servers' clock: what slow hosts cost the fast ones, and how closely a pace is kept."""

import itertools
import random
import shutil
import statistics
import tempfile
from contextlib import ExitStack, closing, contextmanager

import scrapy

from tests.support.redis_server import RedisServer
from tests.support.site import RULES, SILENCE, Reply, Site, paced

from .harness import (
    MIDDLEWARE_ALONE,
    OURS,
    STOCK,
    AllAtOnce,
    at_least,
    at_most,
    crawl,
    report,
    together,
)

WINDOW = 6
FAST_PAGES = 600
#: Long enough that free places in the downloader set the rate, and not this machine's CPU.
RESPONSE_SECONDS = 0.1


def fetch_all(urls, settings, shuffled=False):
    dice = random.Random(1)
    requests = [scrapy.Request(url, priority=dice.randrange(10**6) * shuffled) for url in urls]
    crawl(AllAtOnce, settings, requests=requests)


def fast_rate(settings, others, workers=1, shuffled=False):
    """Pages a second of five fast hosts, beside hosts that serve *others* as robots.txt."""
    with ExitStack() as stack:
        sites = [
            stack.enter_context(closing(Site(f"127.0.0.{n}", robots)))
            for n, robots in enumerate([*others, *[RULES] * 5], 1)
        ]
        fast = sites[-5:]
        for site in sites:
            site.page = Reply(delay=RESPONSE_SECONDS)
        urls = [u for site in sites for u in site.urls("/", FAST_PAGES if site in fast else 200)]
        limits = {"CLOSESPIDER_TIMEOUT": WINDOW + 4, "DOWNLOAD_TIMEOUT": 15, "RETRY_TIMES": 0}
        limits["LOG_LEVEL"] = "CRITICAL"
        together(*[(fetch_all, urls, {**settings, **limits}, shuffled)] * workers)
        start = min(hit.time for site in sites for hit in site.hits)
        times = [hit.time - start for site in fast for hit in site.page_hits]
        # If the pages run out early, the idle rest of the window must not lower the rate.
        seconds = min(max(times), WINDOW) if len(times) >= len(fast) * FAST_PAGES else WINDOW
        return sum(time <= seconds for time in times) / seconds


def neighbours():
    setups = {"add-on": OURS, "middleware alone": MIDDLEWARE_ALONE, "stock (keeps no pace)": STOCK}
    company = {
        "one slow host and one silent": [paced(10), SILENCE],
        "20 slow hosts": [paced(10)] * 20,
        "20 silent hosts": [SILENCE] * 20,
    }
    for name, settings in setups.items():
        alone = fast_rate(settings, [])
        report(f"{name}: five fast hosts alone", f"{alone:.0f} pages/s")
        for what, others in company.items():
            share = fast_rate(settings, others) / alone
            has_target = settings is OURS and "20 silent" not in what
            report(f"  beside {what}", f"{share:.2f}", at_least(share, 0.9) if has_target else "")


@contextmanager
def redis_url():
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder)
        try:
            yield server.url
        finally:
            server.stop()


def gaps():
    delay, response = 0.2, 0.02
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        setups = {"add-on": OURS, "middleware alone": MIDDLEWARE_ALONE}
        setups["add-on, SQLite"] = {**OURS, "ROBOTS_TTL_STORE": f"sqlite:///{folder}/store"}
        if shutil.which("redis-server"):
            setups["add-on, Redis"] = {**OURS, "ROBOTS_TTL_STORE": stack.enter_context(redis_url())}
        for name, settings in setups.items():
            with closing(Site("127.0.0.1", paced(delay))) as site:
                site.page = Reply(delay=response)
                together((fetch_all, site.urls("/", 50), settings))
            extra = sorted((gap - delay - response) * 1e3 for gap in site.gaps)
            figures = f"{extra[0]:.0f}, {statistics.median(extra):.0f}, {extra[-1]:.0f} ms"
            report(f"{name}: least, median, most over", figures, at_most(extra[-1], 50))


def fleet():
    if not shutil.which("redis-server"):
        report("skipped", "it needs redis-server")
        return
    rates = {}
    for concurrency, others in itertools.product((16, 128), ([], [paced(10)])):
        with redis_url() as url:
            settings = {
                **OURS,
                "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
                "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
                "SCHEDULER_PERSIST": True,
                "REDIS_URL": url,
                "ROBOTS_TTL_STORE": url,
                "CONCURRENT_REQUESTS": concurrency,
            }
            rates[bool(others)] = fast_rate(settings, others, workers=2, shuffled=True)
        if others:
            figures = (
                f"{rates[True]:.0f} / {rates[False]:.0f} pages/s = {rates[True] / rates[False]:.2f}"
            )
            report(f"scrapy-redis, {concurrency} at once: beside a slow host / alone", figures)
