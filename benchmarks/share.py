"""The share of their own rate that five fast hosts keep in bad company, by the servers' clock."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.project import wait_for
from tests.support.site import RULES, SILENCE, Reply, Site, paced, status

from .harness import OURS, SPAWN, AllAtOnce, crawl

SECONDS = 12
RESPONSE_SECONDS = 0.1
#: The robots.txt of each host that is crawled beside the fast ones. Each has 200 URLs.
COMPANIES = {"slow": [paced(10)] * 20, "silent": [SILENCE] * 40, "failing": [status(503)] * 60}


def fetch(urls, folder):
    tempfile.tempdir = folder  # this process is killed, so its parent removes the project
    crawl(AllAtOnce, {**OURS, "LOG_LEVEL": "CRITICAL"}, urls=urls)


def close(sites):
    with ThreadPoolExecutor(len(sites)) as pool:  # each takes up to half a second
        list(pool.map(Site.close, sites))


def fast_rate(company, seconds):
    """Pages a second of the fast hosts, from the first request that any server saw."""
    with ExitStack() as stack:
        sites = [
            Site(f"127.0.0.{n}", robots, poll_seconds=0.5)
            for n, robots in enumerate([*company, *[RULES] * 5], 1)
        ]
        stack.callback(close, sites)
        others, fast = sites[:-5], sites[-5:]
        for site in sites:
            site.page = Reply(delay=RESPONSE_SECONDS)
        # Each fast host has enough pages for its part of Scrapy's 16 downloads at a time.
        pages = int(seconds / RESPONSE_SECONDS * 16 / len(fast) * 1.25)
        urls = [url for site in others for url in site.urls("/", 200)]
        urls += [url for site in fast for url in site.urls("/", pages)]
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        process = SPAWN.Process(target=fetch, args=(urls, folder))
        process.start()
        try:
            wait_for(lambda: any(site.hits for site in sites))
            time.sleep(seconds + 0.1)
        finally:
            process.kill()
            process.join()
    start = min(hit.time for site in sites for hit in site.hits)
    return sum(hit.time - start <= seconds for site in fast for hit in site.page_hits) / seconds


def one_round(core, scale):
    alone = fast_rate([], SECONDS * scale)
    shares = {name: fast_rate(hosts, SECONDS * scale) / alone for name, hosts in COMPANIES.items()}
    beside = ", ".join(f"{name} {share:.2f}" for name, share in shares.items())
    return shares, f"{alone:.0f} pages a second alone; beside {beside}"
