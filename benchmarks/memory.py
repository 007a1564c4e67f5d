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
        for number in range(self.origins):
            if number == self.first_counted:
                before = resident_mib()
            if self.crawler.engine.needs_backout():
                await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
            yield scrapy.Request(f"http://h{number}.invalid/zq0", dont_filter=True)
        self.growth = resident_mib() - before

    def parse(self, response):
        pass


def growth(settings, files, first_counted, origins):
    attributes = {"files": files, "first_counted": first_counted, "origins": origins}
    crawler = crawl(Visitor, {**settings, **NO_SOCKETS}, **attributes)
    assert crawler.stats.get_value("response_received_count") >= 0.99 * 2 * origins
    return crawler.spider.growth


def one_round(core, scale):
    origins, files = int(ORIGINS * scale), robots_files()
    # Stock keeps each parsed file for good, so it grows in a straight line, and a tenth of the
    # origins gives the slope. That leaves out what it needs to get going; ours counts in full.
    tenth, skipped = origins // 10, origins // 50
    stock_job = growth, STOCK, files, skipped, skipped + tenth
    stock_tenth, ours = together(core, stock_job, (growth, OURS, files, 0, origins))
    stock = 10 * stock_tenth
    return {"memory": ours / stock}, f"stock {stock:.0f} MiB, ours {ours:.0f} MiB"
