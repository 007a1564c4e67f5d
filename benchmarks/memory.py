"""The growth of resident memory over many origins, each with a distinct file and one page."""

import os
from pathlib import Path

import scrapy

from .harness import NO_SOCKETS, OURS, STOCK, crawl, robots_files, together

ORIGINS = 100_000


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


class Visitor(scrapy.Spider):
    """Reads its start requests lazily, as Scrapy advises."""

    name = "memory"

    async def start(self):
        before = resident_mib()
        for number in range(self.origins):
            if self.crawler.engine.needs_backout():
                await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
            yield scrapy.Request(f"http://h{number}.invalid/zq0", dont_filter=True)
        self.growth = resident_mib() - before

    def parse(self, response):
        pass


def growth(settings, origins, files):
    crawler = crawl(Visitor, {**settings, **NO_SOCKETS}, files=files, origins=origins)
    assert crawler.stats.get_value("response_received_count") >= 0.99 * 2 * origins
    return crawler.spider.growth


def one_round(core, scale):
    jobs = [(growth, settings, int(ORIGINS * scale), robots_files()) for settings in (STOCK, OURS)]
    stock, ours = together(core, *jobs)
    return {"memory": ours / stock}, f"stock {stock:.0f} MiB, ours {ours:.0f} MiB"
